//! Loop and Scan: how many trips each makes, and what it stacks.

use std::sync::Arc;

use super::body::Body;
use super::{leave_out, shape_error};
use crate::error::{Result, err};
use crate::ir::{Arg, Fact};
use crate::ops::onnx::support::{agree, check_length, inputs_from, optional};
use crate::ops::{Alias, Context, Operand, Outcome, Stop, shared};
use crate::sym::Expr;

/// Exporters write "no limit" on a loop as the largest integer of some width.
const ENDLESS: i64 = i32::MAX as i64;

/// What each trip gave, stacked along a new axis.
fn stacked(row: &Fact, axis: i64, trips: &Expr) -> Result<Fact> {
    let stack = |row: &Fact| {
        let mut fact = Fact { shape: row.shape.clone(), ..Fact::unranked(row.dtype) };
        if let Some(dims) = &mut fact.shape {
            dims.insert(shared::axis(axis, dims.len() + 1)?, trips.clone());
        }
        Ok(fact)
    };
    Ok(Fact::one_of(row.cases().iter().map(stack).collect::<Result<_>>()?))
}

/// The trips of a Loop, or unknown; and the most that it can make, or unknown. `limit` is absent if there is none.
fn count(cx: &mut Context, body: &Body, limit: Option<&Expr>, starts: &Expr) -> (Expr, Expr) {
    let conditions = body.conditions(cx);
    let parts = conditions.iter().flat_map(Expr::conjuncts);
    let allowed = parts.filter_map(|part| body.trips.allowed_by(&body.by_counter(part)));
    let may_start = if starts.is_known() { starts } else { &Expr::ONE };
    // A loop whose first condition is the one that its body goes on with reads best without a choice.
    let raised = |count: Expr| if *may_start == count.ge(1) { count.max(0) } else { may_start.select(count.max(1), 0) };
    let mut counts: Vec<Expr> = allowed.map(raised).collect();
    if counts.iter().any(|count| !count.is_known())
        && let Some(count) = body.count_trips(cx, &Expr::all(conditions.clone()), &limit.cloned().unwrap_or_default())
    {
        counts = vec![raised(count)];
    }
    // Without a first condition the specification ignores the body's, which ONNX Runtime heeds.
    if !cx.has(1) && limit.is_some() && !counts.is_empty() {
        counts = vec![Expr::UNKNOWN];
    }
    counts.extend(limit.map(|limit| may_start.select(limit, 0)));
    let most = counts.iter().filter(|count| count.is_known()).cloned().reduce(|a, b| a.min(b)).unwrap_or_default();
    let is_exact = most == 0 || (starts.is_known() && counts.iter().all(Expr::is_known));
    (if is_exact { most.clone() } else { Expr::UNKNOWN }, most)
}

/// The stacked results of a Loop whose body cannot run. ONNX Runtime gives them the dims that the body declares, with 0
/// for those that are open.
fn stack_nothing(cx: &mut Context, carried: usize) -> Outcome {
    let body = &cx.graph[cx.subgraph("body")?];
    for (index, output) in body.outputs.iter().skip(1).enumerate().skip(carried) {
        let declared = output.as_value().and_then(|row| cx.graph[row].declared.clone()).unwrap_or_default();
        let dims = declared.shape().unwrap_or_default().iter().map(|dim| dim.as_int().unwrap_or(0));
        cx.set(index, Fact::tensor(declared.dtype, std::iter::once(0).chain(dims)));
    }
    Ok(())
}

pub(in crate::ops::onnx) fn repeat(cx: &mut Context) -> Outcome {
    let limit = cx.has(0).then(|| cx.expr(0)).transpose()?.map(|limit| limit.max(0));
    let limit = limit.filter(|limit| limit.range().min < ENDLESS);
    let starts = if cx.has(1) { cx.expr(1)?.truth() } else { Expr::ONE };
    let runs = starts.and(limit.as_ref().map_or(Expr::ONE, |limit| limit.ge(1)));
    let initial: Vec<Fact> = inputs_from(cx, 2)?.iter().map(|fact| (**fact).clone()).collect();
    let carried = initial.len();
    let mut body = Body::new(cx, initial, None, &limit.clone().filter(Expr::is_known).unwrap_or_default(), runs == 1)?;
    let settled = body.settle(cx);
    if let Some(error) = shape_error(&settled).filter(|_| runs != 1) {
        body.skip(cx);
        stack_nothing(cx, carried)?;
        return leave_out(cx, "body", &runs, error);
    }
    settled?;
    let (exact, most) = if runs == 0 { (Expr::ZERO, Expr::ZERO) } else { count(cx, &body, limit.as_ref(), &starts) };
    let trips = if exact.is_known() { exact } else { cx.data_dependent(Expr::bool(runs == 1), &most) };
    if !trips.is_data_dependent() && trips != 0 {
        cx.exact_if(trips.ge(1));
    }
    if trips == 0 {
        body.skip(cx);
    } else {
        body.narrow(cx, &trips, &most)?;
        body.finish(cx, &trips);
    }
    for (index, row) in body.rows() {
        cx.set(index, stacked(&row, 0, &trips)?);
    }
    Ok(())
}

/// An attribute with an axis for each of `count` tensors, 0 where it is absent.
fn scan_axes(cx: &Context, attribute: &str, count: usize) -> Outcome<Vec<i64>> {
    let Some(axes) = optional(cx, attribute)? else { return Ok(vec![0; count]) };
    check_length(attribute, &axes, count)?;
    axes.iter().map(|axis| axis.as_int().ok_or(Stop::Unknown)).collect()
}

/// Takes an axis out of an input, and joins its size to that of the other inputs.
fn take_axis(cx: &mut Context, fact: &mut Fact, input: usize, axis: i64, shared: &mut (usize, Expr)) -> Outcome {
    fact.contents = None;
    if let Some(dims) = &mut fact.shape {
        let size = dims.remove(shared::axis(axis, dims.len())?);
        *shared = (input, if shared.1.is_missing() { size } else { agree(cx, (shared.0, &shared.1), (input, &size))? });
    }
    Ok(())
}

/// Whether an axis along which such rows are stacked is the first, so that each row lies in one piece.
fn is_outermost(axis: i64, row: &Fact) -> bool {
    axis == 0 || row.rank().is_some_and(|rank| axis == -1 - rank as i64)
}

/// Makes the body compute an output straight into its row of the stacked result, if no other output is that memory.
fn write_row_in_place(cx: &mut Context, index: usize) -> Outcome {
    let body = cx.subgraph("body")?;
    let owner = |output: &Arg| {
        let mut value = output.as_value()?;
        while let Some(&Alias::View(base)) = cx.alias_of(value).filter(|_| cx.graph[value].block == body) {
            value = base;
        }
        Some(value)
    };
    let outputs = &cx.graph[body].outputs;
    let Some((row, result)) = owner(&outputs[index]).zip(cx.node.outputs.get(index).copied().flatten()) else {
        return Ok(());
    };
    let is_own = cx.graph[row].block == body && cx.alias_of(row) == Some(&Alias::Fresh);
    if is_own && outputs.iter().filter(|output| owner(output) == Some(row)).count() == 1 {
        cx.set_inner_alias(row, Alias::View(result));
    }
    Ok(())
}

pub(in crate::ops::onnx) fn scan(cx: &mut Context) -> Outcome {
    // In opset 8 the first input holds lengths, and every other tensor has a batch axis in front.
    let first = usize::from(cx.op().version < 9);
    let mut inputs: Vec<Fact> = inputs_from(cx, first)?.iter().map(|fact| (**fact).clone()).collect();
    let scanned = cx.int("num_scan_inputs")?;
    let carried =
        usize::try_from(scanned).ok().filter(|&count| count > 0).and_then(|count| inputs.len().checked_sub(count));
    let carried = carried.ok_or_else(|| err!(Graph, "num_scan_inputs is {scanned}, of {} inputs", inputs.len()))?;
    let (mut batch, mut length) = ((0, Expr::UNKNOWN), (0, Expr::UNKNOWN));
    for (input, fact) in inputs.iter_mut().enumerate().filter(|_| first == 1) {
        take_axis(cx, fact, first + input, 0, &mut batch)?;
    }
    let mut slices = inputs.split_off(carried);
    let axes = scan_axes(cx, "scan_input_axes", slices.len())?;
    for ((input, fact), axis) in (first + carried..).zip(&mut slices).zip(axes.iter().copied()) {
        take_axis(cx, fact, input, axis, &mut length)?;
    }
    let trips = length.1;
    let always = first == 0 && trips.ge(1) == 1;
    let slice = |((input, fact), axis): ((usize, Fact), i64)| Operand {
        memory: cx.arg(input).as_value().filter(|_| first == 0 && is_outermost(axis, &fact)),
        fact: Arc::new(fact),
    };
    let slices = (first + carried..).zip(slices).zip(axes).map(slice).collect();
    let mut body = Body::new(cx, inputs, Some(slices), &trips, always)?;
    body.settle(cx)?;
    body.narrow(cx, &trips, &trips)?;
    body.finish(cx, &trips);
    let rows = body.rows();
    for ((index, row), axis) in rows.iter().zip(scan_axes(cx, "scan_output_axes", rows.len())?) {
        cx.set(*index, stacked(row, axis, &trips)?);
        if first == 0 && is_outermost(axis, row) && body.trips.invariants.hold(&row.numel()) && cx.effects.known {
            write_row_in_place(cx, *index)?;
        }
    }
    for result in cx.results.iter_mut().filter(|_| first == 1) {
        *result = stacked(result, 0, &batch.1)?;
    }
    Ok(())
}

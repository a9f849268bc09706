//! If, Loop and Scan. A loop's body is analysed on facts that hold in every round: what changes from one round to the
//! next is widened until nothing does.

use std::sync::Arc;

use super::sequence;
use super::support::{agree, check_length, inputs_from, optional, up_to};
use crate::error::{ErrorKind, Result, err};
use crate::ir::{DType, Fact, ValueKind};
use crate::ops::{Alias, Context, Operand, Outcome, Returned, Stop, shared};
use crate::sym::Expr;

/// After this many analyses of a body, nothing more is assumed of the shapes that it carries.
const MOST_ROUNDS: usize = 6;

/// Exporters write "no limit" on a loop as the largest integer of some width.
const ENDLESS: i64 = i32::MAX as i64;

/// Results are tensors of their own, but a sequence may hold any tensor that the node read.
fn set_result(cx: &mut Context, index: usize, fact: Fact) {
    if fact.kind != ValueKind::Tensor {
        cx.set_alias(index, Alias::Maybe(cx.node.inputs[..].into()));
    }
    cx.set(index, fact);
}

fn run(cx: &mut Context, name: &str, operands: &[Operand], always: bool, outputs: usize) -> Outcome<Vec<Returned>> {
    let block = cx.subgraph(name)?;
    let (takes, gives) = (cx.graph[block].inputs.len(), cx.graph[block].outputs.len());
    if takes != operands.len() || gives < outputs {
        let wanted = format!("{} and {outputs}", operands.len());
        return Err(err!(Graph, "{name} has {takes} inputs and {gives} outputs, but needs {wanted}").into());
    }
    Ok(cx.run(block, operands, always)?)
}

/// Whether shapes are at fault, which shows only that the subgraph does not run.
fn cannot_run<T>(outcome: &Outcome<T>) -> bool {
    matches!(outcome, Err(Stop::Fault(error)) if error.kind() == ErrorKind::Shape)
}

pub(super) fn branch(cx: &mut Context) -> Outcome {
    let (condition, outputs) = (cx.expr(0)?.truth(), cx.results.len());
    let take = |cx: &mut Context, holds: bool, always: bool| {
        run(cx, if holds { "then_branch" } else { "else_branch" }, &[], always, outputs)
    };
    let taken = match condition.as_bool() {
        Some(holds) => take(cx, holds, true)?,
        None => match (take(cx, true, false), take(cx, false, false)) {
            (Ok(then), Ok(otherwise)) => {
                for (index, (a, b)) in then.iter().zip(&otherwise).enumerate() {
                    let fact = match (a.fact.kind, b.fact.kind) {
                        (ValueKind::Sequence, ValueKind::Sequence) if a.fact != b.fact => {
                            sequence::mixed(&a.fact, &b.fact, condition.select(a.fact.item(), b.fact.item()))
                        }
                        _ => shared::either(cx, &condition, &a.fact, &b.fact),
                    };
                    set_result(cx, index, fact);
                }
                return Ok(());
            }
            (Ok(then), failed) if cannot_run(&failed) => cx.require(condition, String::new).map(|()| then)?,
            (failed, Ok(otherwise)) if cannot_run(&failed) => {
                cx.require(condition.not(), String::new).map(|()| otherwise)?
            }
            (then, otherwise) => then.and(otherwise)?,
        },
    };
    for (index, output) in taken.iter().enumerate() {
        set_result(cx, index, (*output.fact).clone());
    }
    Ok(())
}

/// One size of a fact.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Size {
    /// Of a tensor.
    Dim(usize),
    /// Of a sequence.
    Length,
}

impl Size {
    fn all(fact: &Fact) -> Vec<Self> {
        match fact.kind {
            ValueKind::Sequence => vec![Self::Length],
            _ => (0..fact.rank().unwrap_or(0)).map(Self::Dim).collect(),
        }
    }

    fn of(self, fact: &Fact) -> Expr {
        match self {
            Self::Dim(axis) => fact.shape().and_then(|dims| dims.get(axis)).cloned().unwrap_or_default(),
            Self::Length => fact.item(),
        }
    }

    fn set(self, fact: &mut Fact, size: Expr) {
        match (self, &mut fact.shape) {
            (Self::Dim(axis), Some(dims)) if axis < dims.len() => dims[axis] = size,
            (Self::Length, _) if fact.kind == ValueKind::Sequence => *fact = sequence::with_length(fact.clone(), size),
            _ => {}
        }
    }
}

/// A size of a carried value that changes from round to round.
struct Varying {
    first: Expr,
    /// What a round adds to it, if that is always the same.
    step: Option<Expr>,
    /// Its least and greatest size after any number of rounds.
    ends: [Expr; 2],
}

impl Varying {
    /// Learns from a round that turns `size` into `next`. Gives the ends for the start of any of `most` rounds.
    fn bound(&mut self, size: &Expr, next: &Expr, most: &Expr) -> Option<[Expr; 2]> {
        let fixed = |size: &Expr| size.is_known() && !size.is_data_dependent();
        let between = |other: Expr| [self.first.min(&other).max(0), self.first.max(other)];
        self.step = Some(next - size).filter(fixed);
        match &self.step {
            Some(step) if most.is_known() => return Some(between(&self.first + step * (most - 1).max(0))),
            _ if fixed(next) => self.ends = between(next.clone()),
            _ if next.le(size) == 1 => self.ends[1] = self.first.clone(),
            _ => return None,
        }
        Some(self.ends.clone())
    }
}

/// A body, with the values that it carries between those that it gets afresh.
struct Body<'a> {
    before: &'a [Fact],
    carried: Vec<Fact>,
    after: &'a [Fact],
    /// The outputs before the carried ones.
    skipped: usize,
    always: bool,
    /// By the position of the carried value.
    varying: Vec<Vec<(Size, Varying)>>,
}

impl<'a> Body<'a> {
    fn new(before: &'a [Fact], carried: Vec<Fact>, after: &'a [Fact], skipped: usize, always: bool) -> Self {
        Self { varying: carried.iter().map(|_| Vec::new()).collect(), before, carried, after, skipped, always }
    }

    fn run(&self, cx: &mut Context) -> Outcome<Vec<Returned>> {
        let facts = self.before.iter().chain(&self.carried).chain(self.after);
        let operands: Vec<_> = facts.map(|fact| Operand { fact: Arc::new(fact.clone()), memory: None }).collect();
        run(cx, "body", &operands, self.always, self.skipped + cx.results.len().max(self.carried.len()))
    }

    /// Makes a carried fact hold of `next` too, and says whether that changed it.
    fn widen(&mut self, cx: &mut Context, value: usize, next: &Fact) -> bool {
        let old = &self.carried[value];
        let mut new = match (old.kind, next.kind) {
            _ if old == next => return false,
            (ValueKind::Sequence, ValueKind::Sequence) => {
                let length = if old.item() == next.item() { old.item() } else { Expr::UNKNOWN };
                sequence::mixed(old, &sequence::from_any_round(next), length)
            }
            (ValueKind::Tensor, ValueKind::Tensor) => sequence::common(old, next),
            _ => Fact::of_kind(ValueKind::Opaque),
        };
        for size in Size::all(&new) {
            let first = size.of(old);
            if self.varying[value].iter().any(|known| known.0 == size) {
                size.set(&mut new, first);
            } else if size.of(&new) != first {
                self.varying[value].push((size, Varying { first, step: None, ends: [Expr::ZERO, Expr::UNKNOWN] }));
                size.set(&mut new, cx.data_dependent(0, Expr::UNKNOWN));
            }
        }
        std::mem::replace(&mut self.carried[value], new) != self.carried[value]
    }

    /// Analyses the body until the carried facts hold in every round.
    fn settle(&mut self, cx: &mut Context) -> Outcome<Vec<Returned>> {
        for _ in 0..MOST_ROUNDS {
            let (returned, mut changed) = (self.run(cx)?, false);
            for value in 0..self.carried.len() {
                changed |= self.widen(cx, value, &returned.get(self.skipped + value).ok_or(Stop::Unknown)?.fact);
            }
            if !changed {
                return Ok(returned);
            }
        }
        self.carried.iter_mut().for_each(|fact| *fact = Fact { kind: fact.kind, ..Fact::unranked(fact.dtype) });
        self.varying.iter_mut().for_each(Vec::clear);
        self.run(cx)
    }

    /// Bounds the varying dims for at most `most` rounds, and analyses the body again if any got a bound.
    fn bound(&mut self, cx: &mut Context, returned: Vec<Returned>, most: &Expr) -> Outcome<Vec<Returned>> {
        let mut bounded = false;
        for ((fact, output), sizes) in
            self.carried.iter_mut().zip(returned.iter().skip(self.skipped)).zip(&mut self.varying)
        {
            for (size, varying) in sizes {
                if let Some([least, greatest]) = varying.bound(&size.of(fact), &size.of(&output.fact), most) {
                    size.set(fact, cx.data_dependent(least, greatest));
                    bounded = true;
                }
            }
        }
        if bounded { self.run(cx) } else { Ok(returned) }
    }

    /// Sets the carried results, as they are after `trips` rounds.
    fn finish(self, cx: &mut Context, trips: &Expr) {
        for (index, (mut fact, sizes)) in self.carried.into_iter().zip(self.varying).enumerate() {
            for (size, Varying { first, step, ends: [least, most] }) in sizes {
                size.set(&mut fact, step.map_or_else(|| cx.data_dependent(least, most), |step| first + step * trips));
            }
            set_result(cx, index, fact);
        }
    }
}

/// What each round gave, stacked along a new axis.
fn stacked(row: &Fact, axis: i64, trips: &Expr) -> Result<Fact> {
    let mut fact = Fact { shape: row.shape.clone(), ..Fact::unranked(row.dtype) };
    if let Some(dims) = &mut fact.shape {
        dims.insert(shared::axis(axis, dims.len() + 1)?, trips.clone());
    }
    Ok(fact)
}

pub(super) fn repeat(cx: &mut Context) -> Outcome {
    let limit = if cx.has(0) { cx.expr(0)?.max(0) } else { Expr::UNKNOWN };
    let starts = if cx.has(1) { cx.expr(1)?.truth() } else { Expr::ONE };
    let most = if limit.range().min >= ENDLESS || !limit.is_known() { Expr::UNKNOWN } else { limit.clone() };
    let runs = starts.and(if cx.has(0) { limit.ge(1) } else { Expr::ONE });
    let round = up_to(cx, &(&most - 1).max(0));
    let one = |input: usize, dtype: DType, value: Expr| {
        // ONNX Runtime hands these on in the rank that the body declares.
        let body = &cx.graph[cx.subgraph("body")?];
        let declared = body.inputs.get(input).and_then(|arg| cx.graph[arg.as_value()?].declared.as_ref()?.rank());
        Outcome::Ok(Fact::tensor(dtype, (declared == Some(1)).then_some(1)).with_contents([value]))
    };
    let before = [one(0, DType::Int64, round)?, one(1, DType::Bool, Expr::ONE)?];
    let initial: Vec<Fact> = inputs_from(cx, 2)?.iter().map(|fact| (**fact).clone()).collect();
    let carried = initial.len();
    let mut body = Body::new(&before, initial.clone(), &[], 1, runs == 1);
    let settled = body.settle(cx);
    if runs != 1 && cannot_run(&settled) {
        initial.into_iter().enumerate().for_each(|(index, fact)| set_result(cx, index, fact));
        return cx.require(runs.not(), String::new);
    }
    let returned = body.bound(cx, settled?, &most)?;
    let goes_on = returned.first().is_some_and(|condition| condition.fact.item().truth() == 1);
    let trips = match starts.select(&limit, 0) {
        all if all == 0 || (goes_on && all.is_known()) => all,
        _ => cx.data_dependent(Expr::bool(runs == 1), &most),
    };
    body.finish(cx, &trips);
    for (index, row) in returned.iter().skip(1).enumerate().skip(carried) {
        cx.set(index, stacked(&row.fact, 0, &trips)?);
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

pub(super) fn scan(cx: &mut Context) -> Outcome {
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
    for ((input, fact), axis) in (first + carried..).zip(&mut slices).zip(axes) {
        take_axis(cx, fact, input, axis, &mut length)?;
    }
    let trips = length.1;
    let always = first == 0 && trips.ge(1) == 1;
    let mut body = Body::new(&[], inputs, &slices, 0, always);
    let settled = body.settle(cx)?;
    let returned = body.bound(cx, settled, &trips)?;
    body.finish(cx, &trips);
    let axes = scan_axes(cx, "scan_output_axes", returned.len().saturating_sub(carried))?;
    for ((index, row), axis) in returned.iter().enumerate().skip(carried).zip(axes) {
        cx.set(index, stacked(&row.fact, axis, &trips)?);
    }
    for result in cx.results.iter_mut().filter(|_| first == 1) {
        *result = stacked(result, 0, &batch.1)?;
    }
    Ok(())
}

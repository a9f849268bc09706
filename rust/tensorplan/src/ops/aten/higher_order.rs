//! Operators that run a subgraph or wrap a call of another operator. What the inner nodes do, the outer one does.

use std::sync::Arc;

use super::args::*;
use super::view::View;
use super::{RuleFn, scalar, strides};
use crate::error::err;
use crate::ir::{Arg, Argument, BlockId, DType, Fact, Node, OpName, ValueId, ValueKind};
use crate::ops::{Alias, Aliasing, Context, Effects, Operand, Operator, Outcome, Returned, Rule, shared};
use crate::sym::Expr;

pub(super) const NAMES: &[(&str, RuleFn)] = &[
    ("cond", cond),
    ("while_loop", while_loop),
    ("map_impl", map),
    ("scan", scan),
    ("wrap", |cx| call(cx, 0, 1)),
    ("strict_mode", |cx| call(cx, 0, 1)),
    ("tag_activation_checkpoint", |cx| call(cx, 0, 1)),
    ("invoke_subgraph", |cx| call(cx, 0, 2)),
    ("wrap_with_set_grad_enabled", |cx| call(cx, 1, 2)),
    ("wrap_with_autocast", autocast),
    ("with_effects", with_effects),
    ("auto_functionalized", auto_functionalized),
    ("auto_functionalized_v2", auto_functionalized_v2),
];

pub(super) fn lookup(name: &str) -> Option<Operator> {
    let &(_, rule) = NAMES.iter().find(|row| row.0 == name)?;
    Some(Operator { results: vec![Aliasing::Any], ..Operator::pure(Some(Rule::Table(rule))) })
}

fn operands<'a>(cx: &Context, args: impl IntoIterator<Item = &'a Arg>) -> Vec<Operand> {
    args.into_iter().flat_map(items).map(|arg| cx.operand(arg)).collect()
}

fn adopt(cx: &mut Context, returned: Vec<Returned>) -> Outcome {
    for (index, Returned { fact, alias, .. }) in returned.into_iter().enumerate() {
        cx.set(index, bare(&fact));
        cx.set_alias(index, alias);
    }
    Ok(())
}

/// Runs the graph at one position on the arguments from another on.
fn call(cx: &mut Context, graph: usize, first_operand: usize) -> Outcome {
    let operands = operands(cx, cx.positional().skip(first_operand));
    let returned = cx.run(cx.subgraph(graph)?, &operands, true)?;
    adopt(cx, returned)
}

fn autocast(cx: &mut Context) -> Outcome {
    // A region casts only the tensors on its own kind of device.
    let graph = cx.graph;
    let mut devices = graph[cx.subgraph(4)?].values.iter().filter_map(|&value| graph[value].device()).peekable();
    if devices.peek().is_some() && devices.all(|device| Some(&*device.kind) != cx.text(0)) {
        return call(cx, 4, 5);
    }
    let default = if cx.text(0) == Some("cpu") { DType::BFloat16 } else { DType::Float16 };
    let is_enabled = cx.flag(2).unwrap_or(true);
    let current = cx.autocast().unwrap_or(default);
    cx.set_autocast(dtype_or(cx, 1, current).filter(|_| is_enabled));
    call(cx, 4, 5)
}

fn cond(cx: &mut Context) -> Outcome {
    let (condition, operands) = (number(cx, 0)?.truth(), operands(cx, cx.positional().skip(3)));
    if let Some(holds) = condition.as_bool() {
        return call(cx, if holds { 1 } else { 2 }, 3);
    }
    let (then, otherwise) = (cx.run(cx.subgraph(1)?, &operands, false)?, cx.run(cx.subgraph(2)?, &operands, false)?);
    if then.len() != otherwise.len() {
        fault!("one branch has {} results and the other {}", then.len(), otherwise.len());
    }
    for (index, (a, b)) in then.iter().zip(&otherwise).enumerate() {
        let fact = shared::either(cx, &condition, &bare(&a.fact), &bare(&b.fact));
        cx.set(index, fact);
        cx.set_alias(index, a.alias.either(&b.alias));
    }
    Ok(())
}

/// What holds of a carried value both before and after a step. `free` lists the dims that already stand for any size.
fn widen(cx: &mut Context, before: &Fact, after: &Fact, free: &mut Vec<Expr>) -> Fact {
    let mut fact = before.clone();
    if !before.is_tensor() {
        return fact;
    }
    fact.dtype = before.dtype.filter(|_| before.dtype == after.dtype);
    match (&mut fact.shape, after.shape()) {
        (Some(shape), Some(next)) if shape.len() == next.len() => {
            for (dim, next) in shape.iter_mut().zip(next) {
                if dim != next && !free.contains(dim) {
                    *dim = cx.data_dependent(0, Expr::UNKNOWN);
                    free.push(dim.clone());
                }
            }
        }
        (shape, _) => *shape = None,
    }
    if fact.shape != after.shape || !crate::ir::layout::same_strides(before, after) {
        fact.strides = None;
    }
    if before.offset != after.offset {
        fact.offset = Expr::UNKNOWN;
    }
    fact
}

/// Analyses a loop's body until what is known of the carried values holds at every step, and sets them as the first
/// results. Gives the body's inputs and its other outputs.
fn carry(
    cx: &mut Context,
    body: BlockId,
    initial: &[Arg],
    rest: Vec<Operand>,
) -> Outcome<(Vec<Operand>, Vec<Returned>)> {
    let mut inputs = Vec::new();
    for arg in initial {
        let fact = cx.operand(arg).fact;
        let fact = if fact.kind == ValueKind::Scalar { scalar::any_number(cx, fact.dtype) } else { bare(&fact) };
        inputs.push(Operand { fact: Arc::new(fact), memory: None });
    }
    inputs.extend(rest);
    let mut free = Vec::new();
    // Each pass but the last forgets a dtype, rank, dim or layout for good, so this ends.
    let mut returned = loop {
        let (returned, mut is_stable) = (cx.run(body, &inputs, false)?, true);
        if returned.len() < initial.len() {
            fault!("the body returns {} values, but the loop carries {}", returned.len(), initial.len());
        }
        for (input, next) in inputs.iter_mut().zip(&returned).take(initial.len()) {
            let widened = widen(cx, &input.fact, &next.fact, &mut free);
            is_stable &= widened == *input.fact;
            input.fact = Arc::new(widened);
        }
        if is_stable {
            break returned;
        }
    };
    let others = returned.split_off(initial.len());
    // With no step at all a result is its initial value. One that is passed on from another may be whatever any is.
    let node = cx.node;
    let sources = |index: usize| {
        let start = initial[index].as_value().filter(|_| inputs[index].fact.kind != ValueKind::Scalar);
        let outer = returned[index].alias.bases().iter().filter(|base| node.inputs.contains(base));
        start.into_iter().chain(outer.copied())
    };
    for (index, step) in returned.iter().enumerate() {
        let mut bases: Vec<ValueId> = match step.passes.iter().all(|&passed| passed == index) {
            true => sources(index).collect(),
            false => (0..initial.len()).flat_map(sources).collect(),
        };
        bases.extend(step.alias.bases());
        cx.set(index, (*inputs[index].fact).clone());
        cx.set_alias(index, Alias::Maybe(bases.into()).either(&Alias::Fresh));
    }
    Ok((inputs, others))
}

fn while_loop(cx: &mut Context) -> Outcome {
    let (inputs, _) = carry(cx, cx.subgraph(1)?, items(cx.arg(2)), operands(cx, cx.positional().skip(3)))?;
    cx.run(cx.subgraph(0)?, &inputs, false)?;
    Ok(())
}

/// One row of each tensor at that position and then the arguments after it; and the number of rows.
fn rows(cx: &mut Context, position: usize) -> Outcome<(Vec<Operand>, Expr)> {
    let (mut inputs, mut count) = (operands(cx, [cx.arg(position)]), Expr::UNKNOWN);
    for input in &mut inputs {
        let mut row = Fact::unranked(input.fact.dtype);
        if let Ok(mut view) = View::of(&input.fact) {
            let Some(length) = view.shape.first() else { fault!("a tensor without dims has no rows") };
            cx.require(count.equals(length), || format!("one tensor has {count} rows and another {length}"))?;
            count = shared::plainer(&count, length);
            view.pick(0, &Expr::UNKNOWN);
            row = view.finish();
        }
        input.fact = Arc::new(row);
    }
    inputs.extend(operands(cx, cx.positional().skip(position + 1)));
    Ok((inputs, count))
}

/// Sets the results from `first` on to stacks of what each step returns.
fn stack(cx: &mut Context, first: usize, steps: &[Returned], count: &Expr) -> Outcome {
    for (index, Returned { fact, .. }) in (first..).zip(steps) {
        let stacked = |row: &[Expr]| {
            let shape = joined(std::slice::from_ref(count), row);
            if strides::is_row_major(fact) { fresh(fact.dtype, shape) } else { strided(fact.dtype, shape, None) }
        };
        cx.set(index, fact.shape().map_or(Fact::unranked(fact.dtype), stacked));
        cx.set_alias(index, Alias::Fresh);
    }
    Ok(())
}

fn map(cx: &mut Context) -> Outcome {
    let (inputs, count) = rows(cx, 1)?;
    let steps = cx.run(cx.subgraph(0)?, &inputs, false)?;
    stack(cx, 0, &steps, &count)
}

fn scan(cx: &mut Context) -> Outcome {
    let (initial, (rest, count)) = (items(cx.arg(1)), rows(cx, 2)?);
    let (_, steps) = carry(cx, cx.subgraph(0)?, initial, rest)?;
    stack(cx, initial.len(), &steps, &count)
}

fn wrapped(cx: &Context, position: usize) -> Outcome<Arc<Operator>> {
    match cx.arg(position) {
        Arg::Operator(name) | Arg::Str(name) => Ok(cx.lookup(&OpName::from_torch(name))),
        _ => Err(err!(Graph, "argument {position} must be an operator").into()),
    }
}

/// Analyses a call with these arguments and some of this node's outputs, and takes over its results.
fn delegate(
    cx: &mut Context,
    operator: &Operator,
    arguments: Box<[Argument]>,
    outputs: std::ops::Range<usize>,
) -> Outcome<Effects> {
    let inputs = arguments.iter().flat_map(|argument| argument.arg.values()).collect();
    let own = cx.node.outputs.get(outputs.clone()).unwrap_or_default().into();
    let (results, effects) = cx.delegate(&Node { arguments, inputs, outputs: own, ..cx.node.clone() }, operator)?;
    outputs.zip(results).for_each(|(index, result)| cx.set(index, result));
    Ok(effects)
}

/// A call that takes and gives a token, which keeps it in order with its like.
fn with_effects(cx: &mut Context) -> Outcome {
    let (operator, arguments) = (wrapped(cx, 1)?, cx.node.arguments.iter().skip(2).cloned().collect());
    let mut effects = delegate(cx, &operator, arguments, 1..cx.results.len())?;
    effects.aliases.insert(0, Alias::Fresh);
    effects.aliases.truncate(cx.results.len());
    cx.effects = Effects { updates: None, elementwise: false, metadata_only: false, ..effects };
    give(cx, [bare(&cx.operand(cx.arg(0)).fact)])
}

/// Calls an operator on copies of what it writes. The copies are the last results, and nothing else is written.
fn on_copies(cx: &mut Context, operator: &Operator, arguments: Box<[Argument]>, written: &[Arg]) -> Outcome {
    let first_copy = cx.results.len().saturating_sub(written.len());
    let inner = delegate(cx, operator, arguments, 0..first_copy)?;
    (cx.effects.random, cx.effects.assertion) = (inner.random, inner.assertion);
    cx.effects.aliases.fill(Alias::Fresh);
    for (index, original) in (first_copy..).zip(written) {
        if let Some(original) = cx.fact_of(original) {
            cx.set(index, strides::cloned_with_gaps(&original)?);
        }
    }
    Ok(())
}

fn auto_functionalized(cx: &mut Context) -> Outcome {
    let operator = wrapped(cx, 0)?;
    let params = operator.writes.iter().filter_map(|&position| operator.params.get(position));
    let written: Vec<Arg> = params.flat_map(|param| items(cx.arg(&*param.name))).cloned().collect();
    on_copies(cx, &operator, cx.node.arguments.iter().skip(1).cloned().collect(), &written)
}

/// Here a written argument `x` is given as `_x_base_index` into `_all_bases`, with more arguments if it is a part of that.
fn auto_functionalized_v2(cx: &mut Context) -> Outcome {
    let operator = wrapped(cx, 0)?;
    let bases = if cx.has("_all_bases") { items(cx.arg("_all_bases")) } else { &[] };
    let mut arguments: Vec<_> =
        cx.node.arguments.iter().skip(1).filter(|given| !given.name.starts_with('_')).cloned().collect();
    let mut is_whole = true;
    for param in operator.writes.iter().filter_map(|&position| operator.params.get(position)) {
        let part = |part: &str| cx.arg(&*format!("_{}_{part}", param.name));
        is_whole &= ["size", "slice_dim", "length"].iter().all(|name| *part(name) == Arg::None);
        if let Arg::Int(index) = part("base_index") {
            let base = usize::try_from(*index).ok().and_then(|index| bases.get(index));
            arguments.push(Argument {
                name: param.name.clone(),
                arg: base.cloned().unwrap_or_default(),
                keyword: true,
            });
        }
    }
    // No value of the graph stands for a part of a base, so the operator's rule cannot be asked about one.
    let operator = Operator { rule: operator.rule.clone().filter(|_| is_whole), ..(*operator).clone() };
    on_copies(cx, &operator, arguments.into(), bases)
}

//! If, Loop and Scan. A loop's body is analysed a few times, on facts that hold in every trip, and never trip by trip.

mod appends;
mod body;
mod loops;
mod trips;

pub(super) use loops::{repeat, scan};
pub(super) use trips::Invariants;

use crate::error::{Error, ErrorKind, err};
use crate::ir::{Fact, Members, ValueKind};
use crate::ops::{Alias, Context, Operand, Outcome, Returned, Stop, shared};
use crate::sym::Expr;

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

/// The error, if shapes are at fault. That shows only that the subgraph does not run.
fn shape_error<T>(outcome: &Outcome<T>) -> Option<&Error> {
    match outcome {
        Err(Stop::Fault(error)) if error.kind() == ErrorKind::Shape => Some(error),
        _ => None,
    }
}

/// Goes on without a subgraph that fails if `runs`. Where the input sizes decide that, a guard says so, and otherwise a
/// warning.
fn leave_out(cx: &mut Context, name: &str, runs: &Expr, error: &Error) -> Outcome {
    if !runs.is_known() || runs.is_data_dependent() {
        cx.warn(format!("its {name} is left out, since it cannot run: {}", error.message()));
    }
    cx.require(runs.not(), String::new)
}

fn either(cx: &mut Context, condition: &Expr, a: &Fact, b: &Fact) -> Fact {
    let on_data = !condition.is_known() || condition.is_data_dependent();
    let ranks_differ = a.rank() != b.rank() || a.cases.is_some();
    match (a.kind, b.kind) {
        _ if a == b => a.clone(),
        // Only an optional that is empty can meet a tensor.
        (ValueKind::Sequence, ValueKind::Tensor) if a.item() == 0 => b.clone(),
        (ValueKind::Tensor, ValueKind::Sequence) if b.item() == 0 => a.clone(),
        (ValueKind::Sequence, ValueKind::Sequence) => {
            Members::of(a).or_else(cx, condition, &Members::of(b)).into_fact(a.dtype)
        }
        (ValueKind::Tensor, ValueKind::Tensor) if on_data && ranks_differ => Fact::one_of(vec![a.clone(), b.clone()]),
        _ => shared::either(cx, condition, a, b),
    }
}

pub(super) fn branch(cx: &mut Context) -> Outcome {
    let condition = cx.expr(0)?.truth();
    let outputs = cx.results.len();
    let name = |holds: bool| if holds { "then_branch" } else { "else_branch" };
    let taken = match condition.as_bool() {
        Some(holds) => run(cx, name(holds), &[], true, outputs)?,
        None => match [true, false].map(|holds| run(cx, name(holds), &[], false, outputs)) {
            [Ok(then), Ok(otherwise)] => {
                for (index, (a, b)) in then.iter().zip(&otherwise).enumerate() {
                    let fact = either(cx, &condition, &a.fact, &b.fact);
                    set_result(cx, index, fact);
                }
                return Ok(());
            }
            [then, otherwise] => match (shape_error(&then), shape_error(&otherwise)) {
                (None, Some(error)) => leave_out(cx, name(false), &condition.not(), error).and(then)?,
                (Some(error), None) => leave_out(cx, name(true), &condition, error).and(otherwise)?,
                _ => then.and(otherwise)?,
            },
        },
    };
    for (index, output) in taken.iter().enumerate() {
        set_result(cx, index, (*output.fact).clone());
    }
    Ok(())
}

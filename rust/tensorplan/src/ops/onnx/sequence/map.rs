//! SequenceMap. Its body is analysed once, with a symbol for each dim in which members differ, and each result is then
//! read off run by run.

use std::sync::Arc;

use super::members::MOST_COPIED;
use super::{any_member, index, note_if_symbolic, with_dims};
use crate::ir::{Fact, Members, Run, ValueKind};
use crate::ops::onnx::control::Invariants;
use crate::ops::onnx::support::inputs_from;
use crate::ops::{Context, Operand, Outcome};
use crate::sym::{Expr, Symbol};

/// The runs of sequences of one length, cut so that they start at the same places.
fn aligned(sequences: &[Arc<Members>]) -> Vec<Vec<Run>> {
    let counts = |members: &Members| members.runs.iter().map(|run| run.count.clone()).collect::<Vec<_>>();
    if sequences.iter().all(|members| counts(members) == counts(&sequences[0])) {
        return sequences.iter().map(|members| members.runs.clone()).collect();
    }
    let singles = |members: &Arc<Members>| {
        let length = members.length().as_int().filter(|&length| length <= MOST_COPIED as i64)?;
        let single = |place: i64| {
            let (run, inner) = members.locate(&place.into())?;
            Some(Run { count: Expr::ONE, member: members.runs[run].at(&inner), ..members.runs[run].clone() })
        };
        (0..length).map(single).collect()
    };
    let each: Option<Vec<Vec<Run>>> = sequences.iter().map(singles).collect();
    each.unwrap_or_else(|| sequences.iter().map(|members| Vec::from_iter(members.covering())).collect())
}

pub(in crate::ops::onnx) fn map(cx: &mut Context) -> Outcome {
    let invariants = Invariants::of(cx);
    let mut operands = Vec::new();
    let mut sequences = Vec::new();
    // Each new symbol, with the sequence and the axis that it is a dim of.
    let mut open: Vec<(Symbol, usize, usize)> = Vec::new();
    for mut fact in inputs_from(cx, 0)? {
        if fact.kind == ValueKind::Sequence {
            let members = Members::of(&fact);
            fact =
                Arc::new(if members.runs.is_empty() { Fact::unranked(fact.dtype) } else { any_member(cx, &members) });
            let dims = fact.shape().unwrap_or_default().iter().enumerate().filter(|dim| !invariants.hold(dim.1));
            open.extend(dims.filter_map(|(axis, dim)| Some((dim.as_symbol()?.clone(), sequences.len(), axis))));
            sequences.push(members);
        }
        operands.push(Operand { fact, memory: None });
    }
    let returned = cx.run(cx.subgraph("body")?, &operands, false)?;
    let runs = aligned(&sequences);
    let Some(first) = runs.first() else { return Ok(()) };
    if sequences.len() > 1 {
        note_if_symbolic(cx, &sequences[0]);
    }
    for (result, output) in returned.iter().enumerate() {
        let mapped = |(place, run): (usize, &Run)| {
            let in_run = |symbol: &Symbol| match open.iter().find(|open| open.0 == *symbol) {
                Some(&(_, sequence, axis)) => Some(
                    runs[sequence]
                        .get(place)
                        .and_then(|run| run.member.shape()?.get(axis).cloned())
                        .unwrap_or_default(),
                ),
                None => (!invariants.hold(&symbol.into())).then_some(Expr::UNKNOWN),
            };
            let any = Run::single(&output.fact);
            let member = with_dims(&any.member, &mut |dim| dim.substitute(&in_run));
            let is_uniform = member.is_complete() && !member.numel().symbols().contains(&&index());
            Run { count: run.count.clone(), most: if is_uniform { member.clone() } else { any.most }, member }
        };
        cx.set(result, Members::new(first.iter().enumerate().map(mapped).collect()).into_fact(output.fact.dtype));
    }
    Ok(())
}

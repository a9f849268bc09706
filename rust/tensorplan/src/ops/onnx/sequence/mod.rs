//! Sequences and optionals. A sequence's own dtype and shape hold what all its members share, a dim on which they may
//! differ being unknown, and its contents hold its length. Its [`Members`] have the rest.

mod map;
mod members;

pub(super) use map::map;
pub(super) use members::{common, index, with_dims};

use super::contents::fill;
use super::support::{axis, check_parts, give, inputs_from};
use crate::error::err;
use crate::ir::{Dims, Fact, Members, Run};
use crate::ops::{Alias, Context, Outcome, Stop, shared};
use crate::sym::Expr;

fn set(cx: &mut Context, members: Members) -> Outcome {
    let dtype = cx.results.first().and_then(|result| result.dtype);
    cx.set(0, members.into_fact(dtype));
    Ok(())
}

/// The place that an input names among the members, or among their gaps. It may be unknown.
fn place(cx: &mut Context, input: usize, members: &Members, gaps: bool) -> Outcome<Expr> {
    let length = members.length();
    let given = if cx.has(input) { cx.expr(input)? } else { Expr::int(-1) };
    let inside = given.ge(-&length).and(given.lt(&length + i64::from(gaps)));
    cx.require(inside, || format!("position {given} is outside a sequence of {length}"))?;
    Ok(given.ge(0).select(&given, &given + length))
}

pub(super) fn empty(cx: &mut Context) -> Outcome {
    set(cx, Members::new(Vec::new()))
}

pub(super) fn construct(cx: &mut Context) -> Outcome {
    set(cx, Members::new(inputs_from(cx, 0)?.iter().map(|member| Run::single(member)).collect()))
}

pub(super) fn insert(cx: &mut Context) -> Outcome {
    let members = Members::of(&*cx.fact(0)?);
    let new = Members::new(vec![Run::single(&*cx.fact(1)?)]);
    let place = cx.has(2).then(|| place(cx, 2, &members, true)).transpose()?;
    set(cx, members.inserting(cx, &new, place.as_ref()))
}

pub(super) fn erase(cx: &mut Context) -> Outcome {
    let members = Members::of(&*cx.fact(0)?);
    let place = place(cx, 1, &members, false)?;
    set(cx, members.erasing(&place))
}

pub(super) fn at(cx: &mut Context) -> Outcome {
    let members = Members::of(&*cx.fact(0)?);
    let place = place(cx, 1, &members, false)?;
    let member = match members.locate(&place) {
        Some((run, inner)) => members.runs[run].filled(cx, members.runs[run].at(&inner)),
        None => any_member(cx, &members),
    };
    if !place.is_data_dependent() && member.numel().is_data_dependent() && place.is_known() {
        note_if_symbolic(cx, &members);
    }
    cx.set(0, member);
    Ok(())
}

fn any_member(cx: &mut Context, members: &Members) -> Fact {
    members.covering().map(|run| run.filled(cx, run.member.clone())).unwrap_or_default()
}

/// With a number for its length, more may be known of a sequence.
fn note_if_symbolic(cx: &mut Context, members: &Members) {
    let length = members.length();
    if length.as_int().is_none() && !length.is_data_dependent() {
        cx.exact_if(Expr::ZERO);
    }
}

pub(super) fn length(cx: &mut Context) -> Outcome {
    give(cx, 0, [])?;
    fill(cx, 0, [cx.fact(0)?.item()])
}

pub(super) fn split(cx: &mut Context) -> Outcome {
    let source = cx.fact(0)?;
    let unranked = Run { count: Expr::UNKNOWN, ..Run::single(&Fact::unranked(source.dtype)) };
    set(cx, Members { bytes: source.dense_bytes(), ..Members::new(vec![unranked]) })?;
    let dims = source.shape().ok_or(Stop::Unknown)?;
    let along = axis(cx, 0, dims.len())?;
    let size = &dims[along];
    let part = |length: Option<Expr>| {
        Fact::tensor(source.dtype, dims[..along].iter().cloned().chain(length).chain(dims[along + 1..].iter().cloned()))
    };
    let run = |count: Expr, length: Expr, most: Expr| Run { count, member: part(Some(length)), most: part(Some(most)) };
    let runs = if cx.has(1) && !cx.shape(1)?.is_empty() {
        match cx.exprs(1) {
            Ok(lengths) => {
                check_parts(cx, &lengths, size)?;
                let most = |length: &Expr| if length.is_known() { length } else { size }.clone();
                lengths.iter().map(|length| run(Expr::ONE, length.clone(), most(length))).collect()
            }
            Err(_) => vec![run(cx.fact(1)?.numel(), Expr::UNKNOWN, size.clone())],
        }
    } else {
        let each = if cx.has(1) { cx.expr(1)? } else { Expr::ONE };
        cx.require(each.ge(1), || format!("parts of {each} are too short"))?;
        // The specification ignores keepdims beside a split. ONNX Runtime heeds it beside a scalar one, and then fails
        // unless every part has length 1.
        if cx.int_or("keepdims", 1)? == 0
            && (each.is_missing() || cx.decide(each.min(size).le(1), each.range().min <= 1)?)
        {
            return set(cx, Members::new(vec![Run { count: size.clone(), ..Run::single(&part(None)) }]));
        }
        let length = match size.modulo(&each) == 0 {
            true => each.clone(),
            false => each.min(size - &each * Expr::from(&index())).max(0),
        };
        match each.is_known() {
            true => vec![run(size.ceil_div(&each), length, each.min(size))],
            false => vec![run(cx.data_dependent(size.min(1), size), Expr::UNKNOWN, size.clone())],
        }
    };
    let mut members = Members { bytes: source.dense_bytes(), ..Members::new(runs) };
    members.totals.iter_mut().for_each(|totals| totals[along] = size.clone());
    set(cx, members)
}

pub(super) fn concat(cx: &mut Context) -> Outcome {
    cx.set_alias(0, Alias::Fresh);
    cx.effects.copies = true;
    let members = Members::of(&*cx.fact(0)?);
    let stack = cx.flag("new_axis")?;
    let all = members.covering().ok_or_else(|| err!(Shape, "there is nothing to concatenate"))?;
    let along = cx.int("axis")?;
    // Each run that is sure to have a member shows the dims that all must share.
    let shown = members.runs.iter().filter(|run| members.runs.len() == 1 || run.count.ge(1) == 1);
    let mut shapes: Vec<Dims> = shown.filter_map(|run| run.at(&Expr::ZERO).shape).collect();
    shapes.extend(all.member.shape.clone());
    for dims in shapes.iter_mut().filter(|_| stack) {
        dims.insert(shared::axis(along, dims.len() + 1)?, Expr::ONE);
    }
    let mut dims = shared::concat(cx, shapes.first().map(|_| &shapes[..]).ok_or(Stop::Unknown)?, along)?;
    let along = shared::axis(along, dims.len())?;
    let mut most = all.most.shape.clone().ok_or(Stop::Unknown)?;
    if stack {
        dims[along] = members.length();
        most.insert(along, members.length());
    } else {
        let longest = |run: &Run| run.most.shape().map_or(Expr::UNKNOWN, |dims| &dims[along] * &run.count);
        dims[along] = members.totals.as_ref().map_or(Expr::UNKNOWN, |totals| totals[along].clone());
        most[along] = members.runs.iter().map(longest).sum();
    }
    if !dims.iter().all(Expr::is_known) {
        note_if_symbolic(cx, &members);
    }
    let dtype = cx.results.first().and_then(|result| result.dtype);
    let result = Run::single(&Fact::tensor(dtype, most)).filled(cx, Fact::tensor(dtype, dims));
    cx.set(0, result);
    Ok(())
}

/// An optional is described as what it holds when it holds something. One that never does is an empty sequence of no dtype.
pub(super) fn optional(cx: &mut Context) -> Outcome {
    if cx.has(0) {
        return super::reshape::identity(cx);
    }
    cx.set(0, Members::new(Vec::new()).into_fact(None));
    Ok(())
}

pub(super) fn has_element(cx: &mut Context) -> Outcome {
    give(cx, 0, [])?;
    if cx.has(0) { Ok(()) } else { fill(cx, 0, [Expr::ZERO]) }
}

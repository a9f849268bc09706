//! Sequences and optionals. A sequence lists its members where they are few and their number is known. Its own dtype
//! and shape hold what all members share, a dim on which they may differ being unknown, and its contents its length.

use std::sync::Arc;

use super::contents::fill;
use super::support::{axis, check_parts, give, inputs_from};
use crate::error::err;
use crate::ir::{DType, Dims, Fact, ValueKind};
use crate::ops::{Context, Operand, Outcome, Stop, shared};
use crate::sym::Expr;

/// Every insertion copies the list of members, so a longer sequence keeps only what they share.
const MOST_LISTED: usize = 256;

/// The dtype and the dims that two facts share.
pub(super) fn common(a: &Fact, b: &Fact) -> Fact {
    let mut fact = Fact::unranked(a.dtype.filter(|_| a.dtype == b.dtype));
    let shapes = a.shape().zip(b.shape()).filter(|(a, b)| a.len() == b.len());
    let dim = |(a, b): (&Expr, &Expr)| if a == b { a.clone() } else { Expr::UNKNOWN };
    fact.shape = shapes.map(|(a, b)| a.iter().zip(b).map(dim).collect());
    fact
}

/// The same sequence, of that length.
pub(super) fn with_length(sequence: Fact, length: Expr) -> Fact {
    if length.is_missing() { Fact { contents: None, ..sequence } } else { sequence.with_contents([length]) }
}

/// A sequence of members like this one.
fn many(member: &Fact, length: Expr) -> Fact {
    with_length(
        Fact { kind: ValueKind::Sequence, dtype: member.dtype, shape: member.shape.clone(), ..Fact::default() },
        length,
    )
}

fn of_items(dtype: Option<DType>, items: Vec<Fact>) -> Fact {
    let shared = items.iter().cloned().reduce(|a, b| common(&a, &b)).unwrap_or_else(|| Fact::unranked(dtype));
    let sequence = many(&shared, Expr::count(items.len()));
    Fact { items: (items.len() <= MOST_LISTED).then(|| items.into()), ..sequence }
}

/// Any one member. An unknown dim may stand for a different size in each, so it keeps no name.
fn member(sequence: &Fact) -> Fact {
    let nameless = |dim: &Expr| if dim.is_known() { dim.clone() } else { Expr::UNKNOWN };
    Fact { shape: sequence.shape().map(|dims| dims.iter().map(nameless).collect()), ..Fact::unranked(sequence.dtype) }
}

/// A sequence of that length whose members come from either of two.
pub(super) fn mixed(a: &Fact, b: &Fact, length: Expr) -> Fact {
    match (a, b) {
        (empty, other) | (other, empty) if empty.item() == 0 => many(other, length),
        _ => many(&common(a, b), length),
    }
}

/// A member that some round of a body gives. A size from data may differ from round to round.
pub(super) fn from_any_round(fact: &Fact) -> Fact {
    let forget = |dim: &Expr| if dim.is_data_dependent() { Expr::UNKNOWN } else { dim.clone() };
    Fact { shape: fact.shape().map(|dims| dims.iter().map(forget).collect()), ..Fact::unranked(fact.dtype) }
}

fn set(cx: &mut Context, fact: Fact) -> Outcome {
    cx.set(0, fact);
    Ok(())
}

/// The place that an input names among `length` members, or among their gaps; the last if it is left out.
fn position(cx: &Context, input: usize, length: usize, gaps: bool) -> Outcome<Option<usize>> {
    let places = length + usize::from(gaps);
    let given = if cx.has(input) { cx.expr(input)?.as_int() } else { Some(places as i64 - 1) };
    let Some(given) = given else { return Ok(None) };
    let place = usize::try_from(if given < 0 { given + length as i64 } else { given }).ok().filter(|&at| at < places);
    Ok(Some(place.ok_or_else(|| err!(Shape, "position {given} is outside a sequence of {length}"))?))
}

/// The members of the first input and the place that `input` names, if both are known.
fn located(cx: &Context, input: usize, gaps: bool) -> Outcome<Option<(Arc<[Fact]>, usize)>> {
    let Some(items) = cx.fact(0)?.items.clone() else { return Ok(None) };
    Ok(position(cx, input, items.len(), gaps)?.map(|place| (items, place)))
}

pub(super) fn empty(cx: &mut Context) -> Outcome {
    set(cx, of_items(cx.results.first().and_then(|result| result.dtype), Vec::new()))
}

pub(super) fn construct(cx: &mut Context) -> Outcome {
    set(cx, of_items(None, inputs_from(cx, 0)?.iter().map(|fact| (**fact).clone()).collect()))
}

pub(super) fn insert(cx: &mut Context) -> Outcome {
    let (sequence, new) = (cx.fact(0)?, cx.fact(1)?);
    let Some((items, place)) = located(cx, 2, true)? else {
        return set(cx, mixed(&sequence, &many(&new, Expr::ONE), sequence.item() + 1));
    };
    set(cx, of_items(new.dtype, [&items[..place], std::slice::from_ref(&*new), &items[place..]].concat()))
}

pub(super) fn erase(cx: &mut Context) -> Outcome {
    let sequence = cx.fact(0)?;
    let Some((items, place)) = located(cx, 1, false)? else { return set(cx, many(&sequence, sequence.item() - 1)) };
    set(cx, of_items(sequence.dtype, [&items[..place], &items[place + 1..]].concat()))
}

pub(super) fn at(cx: &mut Context) -> Outcome {
    let sequence = cx.fact(0)?;
    set(cx, located(cx, 1, false)?.map_or_else(|| member(&sequence), |(items, place)| items[place].clone()))
}

pub(super) fn length(cx: &mut Context) -> Outcome {
    give(cx, 0, [])?;
    fill(cx, 0, [cx.fact(0)?.item()])
}

pub(super) fn split(cx: &mut Context) -> Outcome {
    let source = cx.fact(0)?;
    cx.set(0, many(&Fact::unranked(source.dtype), Expr::UNKNOWN));
    let dims = source.shape().ok_or(Stop::Unknown)?;
    let along = axis(cx, 0, dims.len())?;
    let keep = cx.has(1) || cx.int_or("keepdims", 1)? != 0;
    let part = |length: Expr| {
        let middle = keep.then_some(length);
        Fact::tensor(source.dtype, dims[..along].iter().cloned().chain(middle).chain(dims[along + 1..].iter().cloned()))
    };
    cx.set(0, many(&part(Expr::UNKNOWN), Expr::UNKNOWN));
    let size = &dims[along];
    let lengths: Dims = if cx.has(1) && !cx.shape(1)?.is_empty() {
        let lengths = cx.exprs(1)?;
        check_parts(cx, &lengths, size)?;
        lengths
    } else {
        let each = if cx.has(1) { cx.expr(1)? } else { Expr::ONE };
        cx.require(each.ge(1), || format!("parts of {each} are too short"))?;
        let (parts, even) = (size.ceil_div(&each), size.modulo(&each) == 0);
        cx.set(0, many(&part(if even { each.clone() } else { Expr::UNKNOWN }), parts.clone()));
        let parts = parts.as_int().filter(|&parts| parts <= MOST_LISTED as i64);
        (0..parts.ok_or(Stop::Unknown)?).map(|index| each.min(size - &each * index)).collect()
    };
    set(cx, of_items(source.dtype, lengths.into_iter().map(part).collect()))
}

pub(super) fn concat(cx: &mut Context) -> Outcome {
    let (sequence, along, stack) = (cx.fact(0)?, cx.int("axis")?, cx.flag("new_axis")?);
    let shape = |item: &Fact| -> Outcome<Dims> {
        let mut dims = item.shape.clone().ok_or(Stop::Unknown)?;
        if stack {
            dims.insert(shared::axis(along, dims.len() + 1)?, Expr::ONE);
        }
        Ok(dims)
    };
    let dims = match &sequence.items {
        Some(items) => shared::concat(cx, &items.iter().map(shape).collect::<Outcome<Vec<_>>>()?, along)?,
        None => {
            let mut dims = shape(&member(&sequence))?;
            let along = shared::axis(along, dims.len())?;
            dims[along] = &dims[along] * sequence.item();
            dims
        }
    };
    give(cx, 0, dims)
}

/// The body is analysed once, for any member.
pub(super) fn map(cx: &mut Context) -> Outcome {
    let inputs = inputs_from(cx, 0)?;
    let operand = |fact: &Arc<Fact>| Operand {
        fact: if fact.kind == ValueKind::Sequence { Arc::new(member(fact)) } else { fact.clone() },
        memory: None,
    };
    let returned = cx.run(cx.subgraph("body")?, &inputs.iter().map(operand).collect::<Vec<_>>(), false)?;
    let length = cx.fact(0)?.item();
    for (index, output) in returned.iter().enumerate() {
        cx.set(index, many(&member(&from_any_round(&output.fact)), length.clone()));
    }
    Ok(())
}

/// An optional is described as what it holds when it holds something.
pub(super) fn optional(cx: &mut Context) -> Outcome {
    if cx.has(0) { super::reshape::identity(cx) } else { Ok(()) }
}

pub(super) fn has_element(cx: &mut Context) -> Outcome {
    give(cx, 0, [])?;
    if cx.has(0) { Ok(()) } else { fill(cx, 0, [Expr::ZERO]) }
}

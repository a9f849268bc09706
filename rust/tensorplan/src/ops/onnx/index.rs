//! Operators that pick or replace elements by index, and those whose size depends on what they find.

use super::contents::{Array, count, fill, followed, rearrange, room, sizes, tabulate};
use super::support::{agree, at_least, axis, check_sizes, dims, give, give_from_data, of_rank, same_shape, up_to};
use crate::error::err;
use crate::ir::{Dims, show_dims};
use crate::ops::{Context, Outcome, Stop, shared};
use crate::sym::Expr;

pub(super) fn gather(cx: &mut Context) -> Outcome {
    let (data, indices) = (cx.fact(0)?, cx.fact(1)?);
    let (dims, picks) = data.shape().zip(indices.shape()).ok_or(Stop::Unknown)?;
    let along = axis(cx, 0, dims.len())?;
    give(cx, 0, dims[..along].iter().chain(picks).chain(&dims[along + 1..]).cloned())?;
    let indices = Array::of(&indices)?;
    let constants = || indices.elements.iter().filter_map(Expr::as_int);
    // An index of -n needs as much room as one of n - 1.
    if let Some(farthest) = constants().max_by_key(|&index| index.max(!index)) {
        let inside = dims[along].gt(farthest.max(!farthest));
        cx.require(inside, || format!("index {farthest} is outside axis {along} of shape {}", show_dims(dims)))?;
    }
    rearrange(cx, 0, |source, index| {
        let pick = source.position(along, &indices.at(|axis| Some(index[along + axis])));
        source.at(|axis| {
            if axis == along { pick } else { Some(index[if axis < along { axis } else { axis + picks.len() - 1 }]) }
        })
    })
}

pub(super) fn gather_elements(cx: &mut Context) -> Outcome {
    let dims = cx.shape(1)?;
    let along = axis(cx, 0, of_rank(cx, 0, dims.len())?.len())?;
    give(cx, 0, dims)?;
    cx.fact(0)?.contents.as_ref().ok_or(Stop::Unknown)?;
    let indices = Array::of(&*cx.fact(1)?)?;
    rearrange(cx, 0, |source, index| {
        let pick = source.position(along, &indices.broadcast_to(index));
        source.at(|axis| if axis == along { pick } else { Some(index[axis]) })
    })
}

pub(super) fn gather_nd(cx: &mut Context) -> Outcome {
    let (data, mut dims) = (cx.shape(0)?, at_least(cx, 1, 1)?);
    let depth = dims.pop().and_then(|depth| depth.as_int()).ok_or(Stop::Unknown)?;
    let (batch, lead) = (usize::try_from(cx.int_or("batch_dims", 0)?).unwrap_or(usize::MAX), dims.len());
    let used = usize::try_from(depth).unwrap_or(usize::MAX).saturating_add(batch);
    if batch > lead || used > data.len() {
        let (indices, data) = (show_dims(&cx.shape(1)?), show_dims(&data));
        return Err(err!(Shape, "indices of shape {indices} do not fit data of shape {data}").into());
    }
    give(cx, 0, dims.into_iter().chain(data[used..].iter().cloned()))?;
    cx.fact(0)?.contents.as_ref().ok_or(Stop::Unknown)?;
    let indices = Array::of(&*cx.fact(1)?)?;
    rearrange(cx, 0, |source, index| {
        source.at(|axis| match axis {
            _ if axis < batch => Some(index[axis]),
            _ if axis >= used => Some(index[lead + axis - used]),
            _ => source.position(axis, &indices.at(|own| Some(if own < lead { index[own] } else { axis - batch }))),
        })
    })
}

/// Fills the result of a scatter without reduction. `place` says where the update at an index goes.
fn scatter(cx: &mut Context, place: impl Fn(&Array, &Array, &[usize]) -> Option<usize>) -> Outcome {
    same_shape(cx)?;
    let (data, indices, updates) = (cx.fact(0)?, cx.fact(1)?, cx.fact(2)?);
    room(cx, 0)?;
    if cx.text("reduction").is_some_and(|how| how != "none") || (data.contents.is_none() && updates.contents.is_none())
    {
        return Ok(());
    }
    let (indices, data, updates) = (Array::of(&indices)?, Array::or_blank(cx, &data)?, Array::or_blank(cx, &updates)?);
    let (mut elements, mut written) = (data.elements.to_vec(), vec![false; data.elements.len()]);
    for (target, update) in
        tabulate(&updates.sizes, |index| place(&data, &indices, index)).into_iter().zip(&*updates.elements)
    {
        let target = target.filter(|&target| target < elements.len()).ok_or(Stop::Unknown)?;
        // Which of two updates to one element wins is not specified.
        elements[target] = if std::mem::replace(&mut written[target], true) { Expr::UNKNOWN } else { update.clone() };
    }
    fill(cx, 0, elements)
}

pub(super) fn scatter_elements(cx: &mut Context) -> Outcome {
    let rank = cx.shape(0)?.len();
    let along = axis(cx, 0, rank)?;
    for (a, b) in of_rank(cx, 1, rank)?.iter().zip(&of_rank(cx, 2, rank)?) {
        agree(cx, (1, a), (2, b))?;
    }
    scatter(cx, |data, indices, index| {
        let pick = data.position(along, &indices.broadcast_to(index));
        data.place(|axis| if axis == along { pick } else { index.get(axis).copied() })
    })
}

pub(super) fn scatter_nd(cx: &mut Context) -> Outcome {
    scatter(cx, |data, indices, index| {
        let (&depth, lead) = indices.sizes.split_last().map(|(depth, lead)| (depth, lead.len()))?;
        data.place(|axis| match axis.checked_sub(depth) {
            Some(inner) => index.get(lead + inner).copied(),
            None => {
                data.position(axis, &indices.at(|own| if own < lead { index.get(own).copied() } else { Some(axis) }))
            }
        })
    })
}

pub(super) fn one_hot(cx: &mut Context) -> Outcome {
    let (mut dims, depth) = (cx.shape(0)?, cx.expr(1)?);
    let depth = if depth.is_float() { depth.trunc() } else { depth };
    let along = axis(cx, -1, dims.len() + 1)?;
    dims.insert(along, depth);
    check_sizes(cx, &dims)?;
    give_from_data(cx, dims)?;
    let sizes = room(cx, 0)?;
    let (indices, values) = (Array::of(&*cx.fact(0)?)?, Array::of(&*cx.fact(2)?)?);
    let depth = Expr::count(sizes[along]);
    let element = |at: &[usize]| {
        let index = indices.at(|axis| Some(at[axis + usize::from(axis >= along)]));
        // An index may count from the end, which opsets before 11 leave open.
        let Some(index) = index.as_int().filter(|&index| index >= 0 || cx.op().version >= 11) else {
            return Expr::UNKNOWN;
        };
        let hot = Expr::count(at[along]) == if index < 0 { &depth + index } else { index.into() };
        values.at(|_| Some(hot.into()))
    };
    let elements = tabulate(&sizes, element);
    fill(cx, 0, elements)
}

pub(super) fn top_k(cx: &mut Context) -> Outcome {
    let mut dims = cx.shape(0)?;
    let along = axis(cx, -1, dims.len())?;
    let k = if cx.has("k") { cx.expr("k")? } else { cx.expr(1)? };
    check_sizes(cx, std::slice::from_ref(&k))?;
    cx.require(k.le(&dims[along]), || format!("k is {k}, more than axis {along} of shape {}", show_dims(&dims)))?;
    dims[along] = if k.is_missing() { up_to(cx, &dims[along]) } else { k };
    give(cx, 1, dims.iter().cloned())?;
    give(cx, 0, dims)
}

/// Which elements of an input are other than zero, if that is known of all.
fn truths(cx: &Context, input: usize) -> Option<Vec<bool>> {
    cx.contents(input).ok()?.iter().map(|element| element.truth().as_bool()).collect()
}

fn count_true(truths: &[bool]) -> Expr {
    Expr::count(truths.iter().filter(|&&truth| truth).count())
}

pub(super) fn non_zero(cx: &mut Context) -> Outcome {
    let (fact, truths) = (cx.fact(0)?, truths(cx, 0));
    let found = truths.as_deref().map_or_else(|| up_to(cx, &fact.numel()), count_true);
    let rows = match fact.rank() {
        Some(0) => cx.disputed("the first axis of NonZero of a scalar", &Expr::ZERO, &Expr::ONE),
        rank => rank.map_or(Expr::UNKNOWN, Expr::count),
    };
    give(cx, 0, [rows, found])?;
    room(cx, 0)?;
    let (sizes, truths) = (followed(cx, &fact)?, truths.ok_or(Stop::Unknown)?);
    if sizes.is_empty() || count(&sizes) != truths.len() {
        return Ok(());
    }
    let row = |axis: usize| tabulate(&sizes, |index| Expr::count(index[axis])).into_iter().zip(&truths);
    fill(cx, 0, (0..sizes.len()).flat_map(row).filter_map(|(index, &found)| found.then_some(index)))
}

/// The dims of the first input and its `axis`; without one, the input is flattened.
fn along_or_flat(cx: &Context) -> Outcome<(Dims, usize)> {
    if !cx.has("axis") {
        return Ok((smallvec::smallvec![cx.fact(0)?.numel()], 0));
    }
    let dims = cx.shape(0)?;
    let along = axis(cx, 0, dims.len())?;
    Ok((dims, along))
}

pub(super) fn compress(cx: &mut Context) -> Outcome {
    let ((mut dims, along), [length]) = (along_or_flat(cx)?, dims(cx, 1)?);
    let considered = length.min(&dims[along]);
    let known = truths(cx, 1).zip(considered.as_int());
    dims[along] = match known.as_ref().and_then(|(truths, length)| truths.get(..usize::try_from(*length).ok()?)) {
        Some(truths) => count_true(truths),
        None if considered.is_missing() => up_to(cx, &shared::plainer(&length, &dims[along])),
        None => up_to(cx, &considered),
    };
    give(cx, 0, dims)
}

/// The number of distinct slices of a constant along an axis of `length`, after `outer` rows.
fn distinct_slices(elements: &[Expr], outer: usize, length: usize) -> Option<usize> {
    let inner = elements.len().checked_div(outer.checked_mul(length)?).filter(|&inner| inner > 0)?;
    elements.iter().all(|element| element.as_f64().is_some_and(|value| !value.is_nan())).then(|| {
        let slice = |index: usize| elements.chunks(inner).skip(index).step_by(length).collect::<Vec<_>>();
        (0..length).map(slice).collect::<rustc_hash::FxHashSet<_>>().len()
    })
}

pub(super) fn unique(cx: &mut Context) -> Outcome {
    let (mut dims, along) = along_or_flat(cx)?;
    let length = dims[along].clone();
    let constant = cx.contents(0).ok().zip(sizes(&dims));
    dims[along] = match constant.and_then(|(all, sizes)| distinct_slices(&all, count(&sizes[..along]), sizes[along])) {
        Some(found) => Expr::count(found),
        None if length.range().max <= 1 => length.clone(),
        None => cx.data_dependent(if length.is_known() { length.min(1) } else { Expr::ZERO }, &length),
    };
    give(cx, 1, [dims[along].clone()])?;
    give(cx, 2, [length])?;
    give(cx, 3, [dims[along].clone()])?;
    give(cx, 0, dims)
}

pub(super) fn non_max_suppression(cx: &mut Context) -> Outcome {
    let ([batch, boxes, _], [other_batch, classes, scores]) = (dims(cx, 0)?, dims(cx, 1)?);
    let (batch, boxes) = (agree(cx, (0, &batch), (1, &other_batch))?, agree(cx, (0, &boxes), (1, &scores))?);
    let limit = if cx.has(2) { cx.expr(2)?.max(0) } else { Expr::ZERO };
    let found = up_to(cx, &(batch * classes * if limit.is_known() { boxes.min(limit) } else { boxes }));
    give(cx, 0, [found, Expr::int(3)])
}

//! Operators that give the same elements another shape, as a view where the strides allow it and else as a copy.

use super::args::*;
use super::strides::{self, is_never_view, layout_of, view_strides};
use crate::ir::{Dims, Fact, MemoryFormat, ValueId, layout, show_dims};
use crate::ops::{Alias, Context, Outcome, shared};
use crate::sym::Expr;

/// A storage is looked for behind this many views, so that a long chain of resizes costs linear time.
const MOST_VIEWS: usize = 256;

rules! {
    reshape => |cx| reshape(cx, target);
    reshape_as => |cx| reshape(cx, |cx, from| cx.shape(1).and_then(|to| shared::reshape(cx, Some(from), &to)));
    flatten => |cx| reshape(cx, flattened);
    ravel => ravel;
    _reshape_copy => |cx| target(cx, &cx.shape(0)?).and_then(|shape| give(cx, [fresh(cx.dtype(0), shape)]));
    view_as => view_as;
    unflatten => unflatten;
    contiguous => contiguous;
    resize_ => |cx| sizes(cx, 1).and_then(|shape| resize(cx, shape));
    resize_as_ => |cx| resize(cx, cx.shape(1)?);
}

/// Sets the result of an operator that returns a view of its first argument under a condition, and else a copy.
pub(super) fn view_if(cx: &mut Context, condition: &Expr, view: Fact, copy: Fact) -> Outcome {
    let base = cx.value(0)?;
    let (alias, fact) = match condition.as_bool() {
        Some(true) => (Alias::View(base), view),
        Some(false) => (Alias::Fresh, copy),
        None if condition.is_known() => (Alias::Sometimes(base), copy),
        None => (Alias::Maybe([base].into()), Fact { strides: None, offset: Expr::UNKNOWN, ..copy }),
    };
    cx.effects.copies &= condition.as_bool() != Some(true);
    cx.set_alias(0, alias);
    give(cx, [fact])
}

fn target(cx: &mut Context, from: &[Expr]) -> Outcome<Dims> {
    let wanted = per_dim(cx, 1)?;
    shared::reshape(cx, Some(from), &wanted)
}

fn flattened(cx: &mut Context, from: &[Expr]) -> Outcome<Dims> {
    let (Some(first), Some(last)) = (axis_or_scalar(cx, 1, from)?, axis_or_scalar(cx, 2, from)?) else {
        return Ok(ones(1));
    };
    if first > last {
        fault!("axis {first} comes after axis {last}");
    }
    let merged = from[first..=last].iter().product();
    Ok(from[..first].iter().cloned().chain([merged]).chain(from[last + 1..].iter().cloned()).collect())
}

/// `input` under another shape. Adding and dropping dims of 1 or splitting a dim never copies, whatever the strides.
fn viewed(input: &Fact, shape: Dims) -> Fact {
    let strides = view_strides(input, &shape);
    Fact { offset: input.offset.clone(), ..strided(input.dtype, shape, strides) }
}

/// Whether every axis of `from` is a run of the axes of `to`, so that any strides allow a view.
fn only_splits(from: &[Expr], to: &[Expr]) -> bool {
    let mut rest = to.iter();
    from.iter().all(|size| {
        let mut covered = Expr::ONE;
        while covered != *size {
            let Some(next) = rest.next() else { return false };
            covered = covered * next;
        }
        !size.is_missing()
    })
}

fn reshape(cx: &mut Context, shape: fn(&mut Context, &[Expr]) -> Outcome<Dims>) -> Outcome {
    let input = cx.fact(0)?;
    let from = dims(&input)?;
    let shape = shape(cx, from)?;
    let view = viewed(&input, shape.clone());
    if view.strides.is_some() || only_splits(from, &shape) {
        return view_if(cx, &Expr::ONE, view, Fact::default());
    }
    let is_static =
        |(shape, strides): (&[Expr], &[Expr])| shape.iter().chain(strides).all(|dim| dim.as_int().is_some());
    let never = layout_of(&input).map(|layout| {
        (is_static(layout) && is_static((&shape, &[]))) || is_never_view(&input, &shape).unwrap_or(false)
    });
    let copy = fresh(input.dtype, shape);
    match never {
        Some(false) => {
            cx.set_alias(0, Alias::Sometimes(cx.value(0)?));
            give(cx, [copy])
        }
        Some(true) => view_if(cx, &Expr::ZERO, view, copy),
        None => view_if(cx, &Expr::UNKNOWN, view, copy),
    }
}

pub(super) fn view(cx: &mut Context) -> Outcome {
    let (input, wanted) = (cx.fact(0)?, per_dim(cx, 1)?);
    let shape = shared::reshape(cx, input.shape(), &wanted)?;
    must_view(cx, &input, shape)
}

fn view_as(cx: &mut Context) -> Outcome {
    let (input, wanted) = (cx.fact(0)?, cx.shape(1)?);
    let shape = shared::reshape(cx, input.shape(), &wanted)?;
    must_view(cx, &input, shape)
}

fn must_view(cx: &mut Context, input: &Fact, shape: Dims) -> Outcome {
    let view = viewed(input, shape);
    if let (None, Some((from, strides)), Some(to)) = (&view.strides, layout_of(input), view.shape())
        && cx.effects.aliases.first().is_some_and(|alias| *alias != Alias::Fresh)
        && is_never_view(input, to)?
    {
        let (from, strides, to) = (show_dims(from), show_dims(strides), show_dims(to));
        fault!("shape {from} with strides {strides} cannot be viewed as {to}");
    }
    give(cx, [view])
}

fn unflatten(cx: &mut Context) -> Outcome {
    let (input, wanted) = (cx.fact(0)?, per_dim(cx, 2)?);
    let mut shape = owned(dims(&input)?);
    let axis = axis_of(cx, 1, &shape)?;
    let parts = shared::reshape(cx, Some(&[shape.remove(axis)]), &wanted)?;
    shape.insert_many(axis, parts);
    give(cx, [viewed(&input, shape)])
}

fn ravel(cx: &mut Context) -> Outcome {
    let input = cx.fact(0)?;
    let copy = fresh(input.dtype, [input.numel()].into_iter().collect());
    let view = Fact { offset: input.offset.clone(), ..copy.clone() };
    view_if(cx, &strides::is_contiguous(&input, MemoryFormat::Contiguous), view, copy)
}

fn contiguous(cx: &mut Context) -> Outcome {
    let (input, format) = (cx.fact(0)?, memory_format(cx, MemoryFormat::Contiguous));
    let tested = if format == MemoryFormat::Preserve { MemoryFormat::Contiguous } else { format };
    let (already, copy) = (strides::is_contiguous(&input, tested), strides::like(&input, input.dtype, tested)?);
    let layout = copy.strides.clone();
    view_if(cx, &already, bare(&input), copy)?;
    // Copied or not, its elements are then in that order.
    cx.results.iter_mut().for_each(|result| result.strides = result.strides.take().or_else(|| layout.clone()));
    Ok(())
}

/// A tensor that grows may move, so it is a view only if it provably fits.
fn resize(cx: &mut Context, shape: Dims) -> Outcome {
    cx.reads_layout();
    let input = cx.fact(0)?;
    let format = Some(memory_format(cx, MemoryFormat::Contiguous)).filter(|format| *format != MemoryFormat::Preserve);
    let resized = match input.shape() == Some(&shape) && !cx.has("memory_format") {
        true => bare(&input),
        false => Fact { offset: input.offset.clone(), ..strides::formatted(input.dtype, shape, format)? },
    };
    cx.set_alias(0, resized_alias(cx, cx.value(0)?, &input, &resized));
    give(cx, [resized])
}

/// A tensor that is resized keeps its storage, and so do its earlier views. A plan gives a storage that the block itself
/// allocates its largest size. It cannot grow any other, so a result that may not fit one gets a buffer too.
pub(super) fn resized_alias(cx: &Context, base: ValueId, before: &Fact, after: &Fact) -> Alias {
    let fits = layout_of(before).is_some() && layout::extent(after).le(layout::extent(before)) == 1;
    let end = &after.offset + layout::extent(after);
    let viewed = |value: &ValueId| if let Some(Alias::View(base)) = cx.alias_of(*value) { Some(*base) } else { None };
    let mut chain = std::iter::successors(Some(base), viewed).take(MOST_VIEWS);
    let mut is_allocated_here = || chain.any(|value| cx.alias_of(value) == Some(&Alias::Fresh));
    match fits || (end.is_known() && !end.is_data_dependent() && is_allocated_here()) {
        true => Alias::View(base),
        false => Alias::Maybe([base].into()),
    }
}

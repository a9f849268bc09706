//! Reductions and losses.

use super::contents::{Array, count, fill, room, stored_as, tabulate};
use super::support::{agree, at_least, axis, give, integers, listed, of_rank, same_shape, unknown_dims};
use crate::ir::Dims;
use crate::ops::{Context, Outcome, Stop, shared};
use crate::sym::Expr;

/// The specification gives a meaning to 0 and 1. ONNX Runtime takes any other number for 0.
fn keeps_dims(cx: &Context) -> Outcome<bool> {
    Ok(cx.int_or("keepdims", 1)? == 1)
}

/// Sets the result's shape, and says which axes are reduced.
fn reduced_axes(cx: &mut Context) -> Outcome<smallvec::SmallVec<[bool; 8]>> {
    let (fact, keep) = (cx.fact(0)?, keeps_dims(cx)?);
    if let (Some(rank), true) = (fact.rank(), keep) {
        give(cx, 0, unknown_dims(rank))?;
    }
    let axes = listed(cx, "axes", 1)?.unwrap_or_default();
    let all = axes.is_empty() && !cx.flag("noop_with_empty_axes")?;
    if all && !keep {
        give(cx, 0, [])?;
    }
    let dims = fact.shape().ok_or(Stop::Unknown)?;
    let mut chosen = shared::axis_set(&integers(&axes).ok_or(Stop::Unknown)?, dims.len())?;
    chosen.iter_mut().for_each(|chosen| *chosen |= all);
    give(cx, 0, shared::reduce(dims, &chosen, keep))?;
    Ok(chosen)
}

pub(super) fn reduce(cx: &mut Context) -> Outcome {
    reduced_axes(cx).map(drop)
}

/// A reduction that is followed through known elements. `empty` is what it makes of none.
pub(super) fn fold(cx: &mut Context, empty: Expr, combine: fn(&Expr, &Expr) -> Expr) -> Outcome {
    let chosen = reduced_axes(cx)?;
    let (sizes, source) = (room(cx, 0)?, Array::of(&*cx.fact(0)?)?);
    let dtype = cx.dtype(0).ok_or(Stop::Unknown)?;
    // A sum of floats depends on its order, which is not specified.
    if source.elements.iter().any(|element| element.is_float()) {
        return Ok(());
    }
    let mut totals: Vec<Option<Expr>> = tabulate(&sizes, |_| None);
    let places = tabulate(&source.sizes, |index| {
        let kept = index.iter().zip(&source.sizes).zip(&chosen).filter(|(_, chosen)| !**chosen);
        kept.fold(0, |place, ((index, size), _)| place * size + index)
    });
    for (place, element) in places.into_iter().zip(&*source.elements) {
        let total = totals.get_mut(place).ok_or(Stop::Unknown)?;
        let exact = total.as_ref().map_or_else(|| element.clone(), |total| combine(total, element));
        let stored = stored_as(cx, exact.clone(), dtype);
        *total = Some(if stored == exact { stored } else { Expr::UNKNOWN });
    }
    fill(cx, 0, totals.into_iter().map(|total| total.unwrap_or_else(|| empty.clone())))
}

/// ArgMax and ArgMin.
pub(super) fn arg_extreme(cx: &mut Context) -> Outcome {
    let mut dims = cx.shape(0)?;
    let along = axis(cx, 0, dims.len())?;
    dims[along] = Expr::ONE;
    if !keeps_dims(cx)? {
        dims.remove(along);
    }
    give(cx, 0, dims)
}

/// A loss of scores `(N, C, ...)` and labels `(N, ...)`. A second result has the shape of the scores.
pub(super) fn loss(cx: &mut Context) -> Outcome {
    let each = cx.text("reduction") == Some("none");
    if !each {
        give(cx, 0, [])?;
    }
    let mut dims = at_least(cx, 0, 2)?;
    give(cx, 1, dims.iter().cloned())?;
    dims.remove(1);
    let labels = of_rank(cx, 1, dims.len())?;
    let dims = dims.iter().zip(&labels).map(|(a, b)| agree(cx, (0, a), (1, b))).collect::<Outcome<Dims>>()?;
    give(cx, 0, dims.into_iter().filter(|_| each))
}

pub(super) fn cum_sum(cx: &mut Context) -> Outcome {
    same_shape(cx)?;
    let dtype = cx.dtype(0).filter(|dtype| dtype.is_integer()).ok_or(Stop::Unknown)?;
    let along = shared::axis(cx.int(1)?, cx.shape(0)?.len())?;
    let (exclusive, reverse) = (cx.flag("exclusive")?, cx.flag("reverse")?);
    let (sizes, source) = (room(cx, 0)?, Array::of(&*cx.fact(0)?)?);
    let (mut sums, inner) = (source.elements.to_vec(), count(&sizes[along + 1..]));
    for step in 0..sums.len() {
        let place = if reverse { sums.len() - 1 - step } else { step };
        if step / inner % sizes[along] > 0 {
            sums[place] = &sums[place] + &sums[if reverse { place + inner } else { place - inner }];
        }
    }
    let each = sums.into_iter().zip(&*source.elements).map(|(sum, own)| if exclusive { sum - own } else { sum });
    let stored: Vec<Expr> = each.map(|sum| stored_as(cx, sum, dtype)).collect();
    fill(cx, 0, stored)
}

//! Operators that read a shape, or give the same elements another one.

use super::contents::{fill, rearrange};
use super::support::{
    assume, check_length, check_sizes, dims, distinct_axes, divided, give, give_from_data, integers, listed, positive,
    unknown_dims,
};
use crate::error::err;
use crate::ir::{Dims, Fact, show_dims};
use crate::ops::{Context, Outcome, Stop, shared};
use crate::sym::Expr;

pub(super) fn identity(cx: &mut Context) -> Outcome {
    cx.set(0, (*cx.fact(0)?).clone());
    Ok(())
}

/// The result is the first input's elements in this shape.
fn view(cx: &mut Context, dims: impl IntoIterator<Item = Expr>) -> Outcome {
    let source = cx.fact(0)?;
    if let Some(result) = cx.results.first_mut() {
        result.contents.clone_from(&source.contents);
    }
    give(cx, 0, dims)
}

pub(super) fn shape(cx: &mut Context) -> Outcome {
    let fact = cx.fact(0)?;
    let Some(dims) = fact.shape() else { return give(cx, 0, [Expr::UNKNOWN]) };
    let rank = dims.len() as i64;
    let clamp = |axis: i64| (if axis < 0 { axis + rank } else { axis }).clamp(0, rank) as usize;
    let part = dims.get(clamp(cx.int_or("start", 0)?)..clamp(cx.int_or("end", rank)?)).unwrap_or_default();
    give(cx, 0, [Expr::count(part.len())])?;
    fill(cx, 0, part.iter().cloned())
}

pub(super) fn size(cx: &mut Context) -> Outcome {
    give(cx, 0, [])?;
    fill(cx, 0, [cx.fact(0)?.numel()])
}

pub(super) fn reshape(cx: &mut Context) -> Outcome {
    let (source, mut target) = (cx.fact(0)?, cx.exprs(1)?);
    if target.iter().any(Expr::is_float) {
        check_sizes(cx, &target)?;
    }
    if !cx.flag("allowzero")? {
        for (axis, entry) in target.iter_mut().enumerate().filter(|(_, entry)| entry.range().contains(0)) {
            match source.shape().map_or(Some(&Expr::UNKNOWN), |dims| dims.get(axis)) {
                Some(copied) if *entry == 0 => *entry = copied.clone(),
                Some(copied) if entry != copied && !assume(cx, entry.differs(0)) => {
                    *entry = entry.equals(0).select(copied, &*entry);
                }
                None if *entry == 0 => {
                    let from = show_dims(source.shape().unwrap_or_default());
                    return Err(
                        err!(Shape, "a 0 at axis {axis} of the new shape copies nothing of shape {from}").into()
                    );
                }
                _ => {}
            }
        }
    }
    for entry in target.iter_mut().filter(|entry| entry.range().max < 0 && entry.as_int().is_none()) {
        cx.require(entry.equals(-1), || format!("{entry} is no size"))?;
        *entry = Expr::int(-1);
    }
    // Whatever one unknown entry holds, the number of elements fixes it.
    let mut open = target.iter_mut().filter(|entry| entry.range().min < 1);
    if let (Some(entry), None) = (open.next(), open.next())
        && entry.is_missing()
        && source.numel().is_known()
    {
        *entry = Expr::int(-1);
    }
    let dims = shared::reshape(cx, source.shape(), &target)?;
    view(cx, dims)
}

pub(super) fn flatten(cx: &mut Context) -> Outcome {
    let fact = cx.fact(0)?;
    let Some(dims) = fact.shape() else { return give(cx, 0, unknown_dims(2)) };
    let axis = cx.int_or("axis", 1)?;
    let (outer, inner) = dims.split_at(shared::axis(axis, dims.len() + usize::from(axis >= 0))?);
    view(cx, [outer.iter().product(), inner.iter().product()])
}

pub(super) fn squeeze(cx: &mut Context) -> Outcome {
    let dims = cx.shape(0)?;
    let dropped = match listed(cx, "axes", 1)?.filter(|axes| !axes.is_empty()) {
        Some(axes) => shared::axis_set(&integers(&axes).ok_or(Stop::Unknown)?, dims.len())?,
        None if dims.iter().any(|dim| dim.is_data_dependent() && dim.equals(1).as_bool().is_none()) => {
            return squeeze_by_data(cx, &dims);
        }
        // The rank is unknown while any dim may or may not be 1.
        None => dims.iter().map(|dim| dim.equals(1).as_bool().ok_or(Stop::Unknown)).collect::<Outcome<_>>()?,
    };
    for (axis, dim) in dims.iter().enumerate().filter(|&(axis, _)| dropped[axis]) {
        cx.require(dim.equals(1), || format!("axis {axis} of shape {} is not 1", show_dims(&dims)))?;
    }
    view(cx, shared::reduce(&dims, &dropped, false))
}

/// The result has a case for each choice of the dims that may or may not be 1.
fn squeeze_by_data(cx: &mut Context, dims: &[Expr]) -> Outcome {
    let mut shapes = vec![Dims::new()];
    for dim in dims.iter().filter(|dim| dim.equals(1) != 1) {
        let is_one = dim.equals(1);
        let without = if is_one == 0 { Vec::new() } else { shapes.clone() };
        shapes.iter_mut().for_each(|shape| shape.push(dim.clone()));
        shapes.extend(without);
        if is_one != 0 && !dim.is_data_dependent() {
            cx.exact_if(Expr::ZERO);
        }
        if shapes.len() > 16 {
            return Err(Stop::Unknown);
        }
    }
    let dtype = cx.dtype(0);
    cx.set(0, Fact::one_of(shapes.into_iter().map(|shape| Fact::tensor(dtype, shape)).collect()));
    Ok(())
}

pub(super) fn unsqueeze(cx: &mut Context) -> Outcome {
    let axes = listed(cx, "axes", 1)?.ok_or_else(|| err!(Graph, "the axes are missing"))?;
    let mut kept = cx.shape(0)?.into_iter();
    let rank = kept.len() + axes.len();
    cx.limits().check_rank(rank)?;
    give(cx, 0, unknown_dims(rank))?;
    let new = distinct_axes(Some(&axes), rank)?;
    view(cx, (0..rank).map(|axis| if new.contains(&axis) { Expr::ONE } else { kept.next().unwrap_or_default() }))
}

pub(super) fn transpose(cx: &mut Context) -> Outcome {
    let fact = cx.fact(0)?;
    let order = match cx.has("perm") {
        true => cx.ints("perm")?,
        false => (0..fact.rank().ok_or(Stop::Unknown)? as i64).rev().collect(),
    };
    let Some(dims) = fact.shape() else { return give(cx, 0, unknown_dims(order.len())) };
    give(cx, 0, shared::permute(dims, &order)?)?;
    let moved_to = |axis: usize| order.iter().position(|&from| shared::axis(from, dims.len()).ok() == Some(axis));
    rearrange(cx, 0, |source, index| source.at(|axis| Some(index[moved_to(axis)?])))
}

pub(super) fn expand(cx: &mut Context) -> Outcome {
    let (dims, target) = (cx.shape(0)?, cx.exprs(1)?);
    check_sizes(cx, &target)?;
    let dims = shared::broadcast(cx, &dims, &target)?;
    give_from_data(cx, dims)?;
    rearrange(cx, 0, |source, index| source.broadcast_to(index))
}

pub(super) fn tile(cx: &mut Context) -> Outcome {
    let dims = cx.shape(0)?;
    give(cx, 0, unknown_dims(dims.len()))?;
    let repeats = cx.exprs(1)?;
    check_length("repeats", &repeats, dims.len())?;
    check_sizes(cx, &repeats)?;
    give_from_data(cx, dims.iter().zip(&repeats).map(|(dim, times)| dim * times))?;
    rearrange(cx, 0, |source, index| source.at(|axis| index[axis].checked_rem(source.sizes[axis])))
}

pub(super) fn depth_to_space(cx: &mut Context) -> Outcome {
    let ([batch, channels, height, width], block) = (dims(cx, 0)?, positive(cx, "blocksize", None)?);
    let channels = divided(cx, &channels, Expr::int(block) * block)?;
    give(cx, 0, [batch, channels, height * block, width * block])
}

pub(super) fn space_to_depth(cx: &mut Context) -> Outcome {
    let ([batch, channels, height, width], block) = (dims(cx, 0)?, positive(cx, "blocksize", None)?);
    let dims = [batch, channels * block * block, divided(cx, &height, block)?, divided(cx, &width, block)?];
    give(cx, 0, dims)
}

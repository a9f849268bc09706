//! Operators that read or replace elements by index or mask, and those whose sizes depend on the elements.

use std::sync::Arc;

use super::args::*;
use super::strides::{self, broadcast_strides, cloned, cloned_with_gaps, layout_of};
use super::view::{self, View};
use crate::ir::DType::{self, Bool, Int32, Int64};
use crate::ir::{Arg, Dims, Fact, show_dims};
use crate::ops::{Context, Outcome, Stop, shared};
use crate::sym::Expr;

rules! {
    _unsafe_masked_index => |cx| index(cx, 2).map(|()| cx.results.iter_mut().for_each(|result| result.strides = None));
    index _unsafe_index => |cx| index(cx, 1);
    index_select => index_select;
    gather => gather;
    take => |cx| give(cx, [fresh(cx.dtype(0), cx.shape(1)?)]);
    take_along_dim => take_along;
    embedding => embedding;
    embedding_dense_backward embedding_backward => embedding_backward;
    _embedding_bag _embedding_bag_forward_only embedding_bag => embedding_bag;
    index_put _unsafe_index_put _index_put_impl index_fill put embedding_renorm => |cx| give(cx, [cloned(&*cx.fact(0)?)?]);
    index_copy index_add index_reduce scatter scatter_add scatter_reduce => same_contiguous;
    masked_scatter => |cx| shared::broadcast(cx, &cx.shape(0)?, &cx.shape(1)?).and_then(|shape| give(cx, [fresh(cx.dtype(0), shape)]));
    slice_scatter => slice_scatter;
    select_scatter diagonal_scatter => scattered;
    as_strided_scatter => |cx| scattered(on_layout(cx));
    one_hot => one_hot;
    bucketize => |cx| positions(cx, 0);
    searchsorted => |cx| positions(cx, 1);
    isin => |cx| give(cx, [fresh(Bool, shape_or_scalar(cx, 0)?)]);
    nonzero argwhere => nonzero;
    nonzero_numpy => nonzero_columns;
    nonzero_static => |cx| at_least(cx, 1, 0).and_then(|rows| give(cx, [strided(Int64, owned(&[rows, Expr::count(cx.shape(0)?.len())]), None)]));
    masked_select => masked_select;
    _unique _unique2 unique_dim unique_consecutive unique_dim_consecutive => unique;
    bincount => bincount;
    histc => |cx| at_least(cx, 1, 1).and_then(|bins| give(cx, [fresh(cx.dtype(0), owned(&[bins]))]));
}

fn scattered(cx: &mut Context) -> Outcome {
    give(cx, [cloned_with_gaps(&*cx.fact(0)?)?])
}

fn shape_or_scalar(cx: &Context, position: usize) -> Outcome<Dims> {
    if is_tensor(cx, position) { cx.shape(position) } else { Ok(Dims::new()) }
}

/// numpy's advanced indexing. The indices' common shape takes their place if they are adjacent, and else comes first.
fn index(cx: &mut Context, position: usize) -> Outcome {
    let input = cx.fact(0)?;
    let from = dims(&input)?;
    let (mut is_indexed, mut indices) = (smallvec::SmallVec::<[bool; 8]>::new(), Facts::new());
    for item in items(cx.arg(position)) {
        let Some(index) = cx.fact_of(item) else {
            is_indexed.push(false);
            continue;
        };
        if !matches!(index.dtype.ok_or(Stop::Unknown)?, Bool | DType::UInt8) {
            is_indexed.push(true);
            indices.push(index);
            continue;
        }
        let mask = dims(&index)?;
        if mask.is_empty() {
            return Err(Stop::Unknown);
        }
        let Some(masked) = from.get(is_indexed.len()..is_indexed.len() + mask.len()) else {
            fault!("a mask of shape {} has too many dims for shape {}", show_dims(mask), show_dims(from));
        };
        same_shape(cx, masked, mask)?;
        is_indexed.extend(mask.iter().map(|_| true));
        indices.push(Arc::new(fresh(Int64, owned(&[cx.data_dependent(0, index.numel())]))));
    }
    if is_indexed.len() > from.len() {
        fault!("shape {} cannot take {} indices", show_dims(from), is_indexed.len());
    }
    is_indexed.resize(from.len(), false);
    let common = indices.iter().try_fold(Dims::new(), |shape, index| shared::broadcast(cx, &shape, dims(index)?))?;
    let first = is_indexed.iter().position(|&indexed| indexed).unwrap_or(0);
    let is_split = is_indexed[first..].windows(2).any(|pair| !pair[0] && pair[1]);
    let place = if is_split { 0 } else { first };
    let spliced = |outer: &[Expr], inner: Dims| {
        let mut all: Dims =
            outer.iter().zip(&is_indexed).filter(|(_, indexed)| !**indexed).map(|(dim, _)| dim.clone()).collect();
        all.insert_many(place, inner);
        all
    };
    let shape = spliced(from, common.clone());
    cx.limits().check_rank(shape.len())?;
    let source = layout_of(&input).map(|(_, strides)| spliced(strides, Dims::from_elem(Expr::ZERO, common.len())));
    let steps = indices.iter().map(|index| {
        let expanded = strided(None, common.clone(), broadcast_strides(index, &common));
        let padded = spliced(&ones(from.len()), common.clone());
        let strides = strides::view_strides(&expanded, &padded);
        broadcast_strides(&strided(None, padded, strides), &shape)
    });
    let operands: Option<Vec<Dims>> = [source].into_iter().chain(steps).collect();
    let strides = operands.and_then(|operands| strides::following(&shape, &operands));
    give(cx, [strided(input.dtype, shape, strides)])
}

fn index_select(cx: &mut Context) -> Outcome {
    let mut shape = cx.shape(0)?;
    if let Some(axis) = axis_or_scalar(cx, 1, &shape)? {
        shape[axis] = cx.fact(2)?.numel();
    }
    give(cx, [fresh(cx.dtype(0), shape)])
}

fn gather(cx: &mut Context) -> Outcome {
    give(cx, [fresh(cx.dtype(0), cx.shape(2)?)])
}

fn take_along(cx: &mut Context) -> Outcome {
    if !cx.has(2) {
        return give(cx, [fresh(cx.dtype(0), owned(&[cx.fact(1)?.numel()]))]);
    }
    let mut from = cx.shape(0)?;
    if let Some(axis) = axis_or_scalar(cx, 2, &from)? {
        from[axis] = Expr::ONE;
    }
    let shape = shared::broadcast(cx, &from, &cx.shape(1)?)?;
    give(cx, [fresh(cx.dtype(0), shape)])
}

fn embedding(cx: &mut Context) -> Outcome {
    let (table, mut shape) = (cx.fact(0)?, cx.shape(1)?);
    shape.push(ranked::<2>(&table)?[1].clone());
    give(cx, [fresh(table.dtype, shape)])
}

fn embedding_backward(cx: &mut Context) -> Outcome {
    let (gradient, rows) = (cx.shape(0)?, at_least(cx, 2, 0)?);
    give(cx, [fresh(cx.dtype(0), joined(&[rows], split_last(&gradient, 1)?.1))])
}

/// The sizes of the three helper results differ by device, mode and whether gradients are wanted.
fn embedding_bag(cx: &mut Context) -> Outcome {
    let (table, offsets) = (cx.fact(0)?, cx.fact(2)?);
    let bags = offsets.numel() - i64::from(cx.flag("include_last_offset")?);
    let helper = Fact::unranked(cx.dtype(1).zip(offsets.dtype).and_then(|(a, b)| super::dtypes::promote(a, b)));
    give(
        cx,
        [fresh(table.dtype, owned(&[bags, ranked::<2>(&table)?[1].clone()])), helper.clone(), helper.clone(), helper],
    )
}

fn slice_scatter(cx: &mut Context) -> Outcome {
    let input = cx.fact(0)?;
    cx.set(0, cloned_with_gaps(&input)?);
    let mut part = View::of(&input)?;
    view::slice(cx, &mut part, 2)?;
    same_shape(cx, &part.shape, &cx.shape(1)?).map(drop)
}

fn one_hot(cx: &mut Context) -> Outcome {
    let (mut shape, classes) = (cx.shape(0)?, cx.expr(1)?);
    shape.push(if cx.decide(classes.equals(-1), false)? {
        cx.data_dependent(1, Expr::UNKNOWN)
    } else {
        at_least(cx, 1, 0)?
    });
    give(cx, [fresh(Int64, shape)])
}

fn positions(cx: &mut Context, sought: usize) -> Outcome {
    give(cx, [fresh(if cx.flag("out_int32")? { Int32 } else { Int64 }, shape_or_scalar(cx, sought)?)])
}

fn nonzero(cx: &mut Context) -> Outcome {
    let input = cx.fact(0)?;
    let (rows, rank) = (cx.data_dependent(0, input.numel()), input.rank().map_or(Expr::UNKNOWN, Expr::count));
    give(cx, [strided(Int64, owned(&[rows.clone(), rank]), Some(owned(&[Expr::ONE, rows])))])
}

/// The columns of `nonzero`. They do not overlap, so each counts as a tensor of its own.
pub(super) fn nonzero_columns(cx: &mut Context) -> Outcome {
    let rows = cx.data_dependent(0, cx.fact(0)?.numel());
    cx.results.fill(fresh(Int64, owned(&[rows])));
    Ok(())
}

fn masked_select(cx: &mut Context) -> Outcome {
    let shape = shared::broadcast(cx, &cx.shape(0)?, &cx.shape(1)?)?;
    let count = cx.data_dependent(0, shape.iter().product::<Expr>());
    give(cx, [fresh(cx.dtype(0), owned(&[count]))])
}

/// The values, the place of each input among them, and their counts. Devices differ in what they give for one of the
/// last two that is not asked for.
fn unique(cx: &mut Context) -> Outcome {
    let input = cx.fact(0)?;
    let mut shape = if cx.has("dim") { owned(dims(&input)?) } else { owned(&[input.numel()]) };
    let axis = if cx.has("dim") { axis_of(cx, "dim", &shape)? } else { 0 };
    let total = shape[axis].clone();
    shape[axis] = cx.data_dependent(total.min(1), &total);
    let places = if cx.has("dim") { owned(std::slice::from_ref(&total)) } else { owned(dims(&input)?) };
    let mut if_asked = |flag: &str, shape: Dims| match cx.arg(flag) {
        Arg::Bool(true) => fresh(Int64, shape),
        _ => fresh(Int64, owned(&[cx.data_dependent(0, &total)])),
    };
    let (inverse, counts) = (if_asked("return_inverse", places), if_asked("return_counts", owned(&shape[axis..=axis])));
    give(cx, [if axis == 0 { fresh(input.dtype, shape) } else { strided(input.dtype, shape, None) }, inverse, counts])
}

fn bincount(cx: &mut Context) -> Outcome {
    let weighted = |dtype: DType| if dtype == DType::Float32 { dtype } else { DType::Float64 };
    let dtype = if cx.has(1) {
        cx.dtype(1).map(weighted).filter(|_| cx.fact(0).is_ok_and(|input| input.numel() != 0))
    } else {
        Some(Int64)
    };
    let least = at_least(cx, 2, 0)?;
    let count = cx.data_dependent(least, Expr::UNKNOWN);
    give(cx, [fresh(dtype, owned(&[count]))])
}

//! Operators that work along axes: reductions, running totals, softmax and sorting.

use super::args::*;
use super::dtypes::{accumulated, floating, real};
use super::{pointwise, strides};
use crate::ir::DType::{self, Bool, Int64};
use crate::ir::{Dims, MemoryFormat, show_dims};
use crate::ops::{Context, Outcome, shared};
use crate::sym::Expr;

rules! {
    sum nansum prod => |cx| reduce(cx, accumulated);
    mean nanmean amax amin aminmax _aminmax => |cx| reduce(cx, |dtype| dtype);
    var std => |cx| reduce(cx, real);
    norm linalg_vector_norm linalg_norm linalg_matrix_norm frobenius_norm => norm;
    logsumexp special_logsumexp => |cx| reduce(cx, floating);
    argmax argmin count_nonzero => |cx| reduce(cx, |_| Int64);
    any all => any;
    _is_all_true _is_any_true => |cx| reduce(cx, |_| Bool);
    var_mean std_mean => |cx| pair(cx, cx.dtype(0).map(real), cx.dtype(0));
    max min => |cx| if cx.has("other") { pointwise::binary(cx) } else { pair(cx, cx.dtype(0), Some(Int64)) };
    median nanmedian mode kthvalue => |cx| pair(cx, cx.dtype(0), Some(Int64));
    trace => |cx| give(cx, [fresh(cx.dtype(0).map(accumulated), Dims::new())]);
    cumsum cumprod => |cx| along(cx, dtype_or(cx, "dtype", cx.dtype(0).map(accumulated)));
    softmax log_softmax special_softmax special_log_softmax _safe_softmax logcumsumexp _logcumsumexp cummax cummin
        => |cx| along(cx, dtype_or(cx, "dtype", cx.dtype(0)));
    _softmax _log_softmax => |cx| along(cx, if cx.flag(2)? { Some(DType::Float32) } else { cx.dtype(0) });
    _softmax_backward_data _log_softmax_backward_data => |cx| along(cx, dtype_or(cx, 3, None));
    sort msort => |cx| sort(cx, cx.dtype(0));
    argsort => |cx| sort(cx, Some(Int64));
    topk => top;
    glu => glu;
    cosine_similarity => |cx| compare_rows(cx, reduced);
    pairwise_distance => |cx| compare_rows(cx, without_last);
}

/// `shape` without the axes of the argument `dim`. No axes means all.
fn reduced(cx: &Context, shape: &[Expr]) -> Outcome<Dims> {
    let axes = if cx.has("dim") { cx.ints("dim")? } else { Default::default() };
    let mut chosen = shared::axis_set(&axes, shape.len().max(1))?;
    if axes.is_empty() {
        chosen.fill(true);
    }
    Ok(shared::reduce(shape, &chosen, cx.flag("keepdim")?))
}

fn reduce(cx: &mut Context, dtype: fn(DType) -> DType) -> Outcome {
    let dtype = dtype_or(cx, "dtype", cx.dtype(0).map(dtype));
    pair(cx, dtype, dtype)
}

fn pair(cx: &mut Context, first: Option<DType>, second: Option<DType>) -> Outcome {
    let shape = reduced(cx, dims(&*cx.fact(0)?)?)?;
    if cx.results.len() > 1 {
        cx.set(1, fresh(second, shape.clone()));
    }
    give(cx, [fresh(first, shape)])
}

fn norm(cx: &mut Context) -> Outcome {
    pair(cx, dtype_or(cx, "dtype", cx.dtype(0)).map(real), None)
}

fn any(cx: &mut Context) -> Outcome {
    let dtype = cx.dtype(0).map(|dtype| if dtype == DType::UInt8 { dtype } else { Bool });
    // Here, unlike in other reductions, an empty list means no axes.
    if items(cx.arg("dim")).is_empty() {
        return give(cx, [plain(dtype, cx.shape(0)?, &[cx.fact(0)?])]);
    }
    pair(cx, dtype, None)
}

/// A result of the input's shape, and indices where there is a second.
fn along(cx: &mut Context, dtype: Option<DType>) -> Outcome {
    let shape = cx.shape(0)?;
    axis_or_scalar(cx, "dim", &shape)?;
    if cx.results.len() > 1 {
        cx.set(1, fresh(Int64, shape.clone()));
    }
    give(cx, [fresh(dtype, shape)])
}

fn sort(cx: &mut Context, dtype: Option<DType>) -> Outcome {
    let input = cx.fact(0)?;
    give(
        cx,
        [strides::like(&input, dtype, MemoryFormat::Preserve)?, strides::like(&input, Int64, MemoryFormat::Preserve)?],
    )
}

fn top(cx: &mut Context) -> Outcome {
    let (mut shape, count) = (cx.shape(0)?, at_least(cx, 1, 0)?);
    if let Some(axis) = axis_or_scalar(cx, 2, &shape)? {
        cx.require(count.le(&shape[axis]), || {
            format!("axis {axis} of shape {} has no {count} elements", show_dims(&shape))
        })?;
        shape[axis] = count;
    }
    give(cx, [fresh(cx.dtype(0), shape.clone()), fresh(Int64, shape)])
}

fn glu(cx: &mut Context) -> Outcome {
    let input = cx.fact(0)?;
    let mut shape = owned(dims(&input)?);
    let axis = axis_of(cx, 1, &shape)?;
    cx.require(shape[axis].modulo(2).equals(0), || format!("axis {axis} of shape {} is odd", show_dims(&shape)))?;
    shape[axis] = shape[axis].floor_div(2);
    let strides = strides::layout_of(&input).and_then(|(_, strides)| strides::following(&shape, &[owned(strides)]));
    give(cx, [strided(input.dtype, shape, strides)])
}

fn without_last(cx: &Context, shape: &[Expr]) -> Outcome<Dims> {
    let chosen = shared::axis_set(&[-1], shape.len().max(1))?;
    Ok(shared::reduce(shape, &chosen, cx.flag("keepdim")?))
}

fn compare_rows(cx: &mut Context, reduced: fn(&Context, &[Expr]) -> Outcome<Dims>) -> Outcome {
    let shape = shared::broadcast(cx, &cx.shape(0)?, &cx.shape(1)?)?;
    give(
        cx,
        [fresh(super::dtypes::result_type(&[cx.fact(0)?, cx.fact(1)?]).map(floating).map(real), reduced(cx, &shape)?)],
    )
}

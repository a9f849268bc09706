//! Copies and casts, and the operators that return their argument itself when there is nothing to do.

use super::args::*;
use super::reshape::view_if;
use super::strides::{self, cloned, like};
use crate::ir::{Arg, DType, Fact, Layout, MemoryFormat, ValueId};
use crate::ops::{Context, Outcome, Stop};
use crate::sym::Expr;

rules! {
    clone _to_copy => copy_as;
    lift_fresh_copy => same_contiguous;
    to => to;
    type_as => |cx| cast(cx, cx.dtype(1), Expr::ONE);
    chalf => |cx| cast(cx, Some(DType::Complex32), Expr::ONE);
    copy => copy;
    resolve_conj => |cx| unless_flagged(cx, DType::is_complex);
    resolve_neg => |cx| unless_flagged(cx, |dtype| dtype.is_complex() || dtype.is_float());
    conj_physical => conj_physical;
    dropout alpha_dropout feature_dropout feature_alpha_dropout => dropout;
    native_dropout => native_dropout;
    sum_to_size => sum_to_size;
}

pub(super) fn copy_as(cx: &mut Context) -> Outcome {
    let input = cx.fact(0)?;
    cx.effects.elementwise &= same_device(cx) != Some(false);
    give(cx, [like(&input, dtype_or(cx, "dtype", input.dtype), memory_format(cx, MemoryFormat::Preserve))?])
}

fn copy(cx: &mut Context) -> Outcome {
    let (target, source) = (cx.fact(0)?, cx.fact(1)?);
    if let (Some(to), Some(from)) = (target.shape(), source.shape()) {
        expands_to(cx, from, to)?;
    }
    give(cx, [strides::cloned_with_gaps(&target)?])
}

/// Whether the result is on the first argument's device, if the file records both.
fn same_device(cx: &Context) -> Option<bool> {
    let device = |value: Option<ValueId>| cx.graph[value?].device();
    Some(device(cx.arg(0).as_value())? == device(*cx.node.outputs.first()?)?)
}

fn to(cx: &mut Context) -> Outcome {
    let stays = if cx.has("device") && same_device(cx).is_none() { Expr::UNKNOWN } else { Expr::ONE };
    let is_strided = matches!(cx.arg("layout"), Arg::None | Arg::Layout(Layout::Strided));
    let dtype = if is_tensor(cx, 1) { cx.dtype(1) } else { dtype_or(cx, "dtype", cx.dtype(0)) };
    cast(cx, dtype, if cx.flag("copy")? || !is_strided { Expr::ZERO } else { stays })
}

/// A cast that copies unless device, dtype and format are already right and `may_stay` holds.
fn cast(cx: &mut Context, dtype: Option<DType>, may_stay: Expr) -> Outcome {
    let (input, format) = (cx.fact(0)?, memory_format(cx, MemoryFormat::Preserve));
    let same_dtype = input.dtype.zip(dtype).map_or(Expr::UNKNOWN, |(from, to)| Expr::bool(from == to));
    let same_format = match format {
        MemoryFormat::Preserve => Expr::ONE,
        // With symbolic sizes the suggestion may change where one of them is 1.
        _ if input.static_shape().is_none()
            && matches!(input.rank(), Some(4 | 5))
            && !strides::is_row_major(&input) =>
        {
            Expr::UNKNOWN
        }
        _ => strides::suggested_format(&input).map_or(Expr::UNKNOWN, |suggested| Expr::bool(suggested == format)),
    };
    let moves = same_device(cx) == Some(false);
    cx.effects.elementwise &= !moves;
    let conditions = [may_stay, Expr::bool(!moves), same_dtype, same_format];
    let stays = if conditions.contains(&Expr::ZERO) { Expr::ZERO } else { Expr::all(conditions) };
    view_if(cx, &stays, bare(&input), like(&input, dtype, format)?)
}

/// An operator that copies only a tensor with a lazy flag, which facts do not follow.
fn unless_flagged(cx: &mut Context, can_be_flagged: fn(DType) -> bool) -> Outcome {
    let input = cx.fact(0)?;
    let stays = if input.dtype.is_none_or(can_be_flagged) { Expr::UNKNOWN } else { Expr::ONE };
    view_if(cx, &stays, bare(&input), cloned(&input)?)
}

fn conj_physical(cx: &mut Context) -> Outcome {
    let input = cx.fact(0)?;
    let stays = input.dtype.map_or(Expr::UNKNOWN, |dtype| Expr::bool(!dtype.is_complex()));
    view_if(cx, &stays, bare(&input), cloned(&input)?)
}

fn dropout(cx: &mut Context) -> Outcome {
    let input = cx.fact(0)?;
    let is_off = !cx.flag(2)? || cx.float(1)? == 0.0;
    cx.effects.random = !is_off;
    let stays = if is_off { Expr::ONE } else { input.numel().equals(0) };
    // The feature variants multiply by a contiguous mask, whose strides may take part in the result's.
    let strides = strides::is_row_major(&input).then(|| input.strides.clone()).flatten();
    view_if(cx, &stays, bare(&input), Fact { strides, ..cloned(&input)? })
}

fn native_dropout(cx: &mut Context) -> Outcome {
    let input = cx.fact(0)?;
    cx.effects.random = !cx.has(2) || cx.flag(2)?;
    give(cx, [cloned(&input)?, like(&input, DType::Bool, MemoryFormat::Preserve)?])
}

fn sum_to_size(cx: &mut Context) -> Outcome {
    let (input, shape) = (cx.fact(0)?, sizes(cx, 1)?);
    let from = dims(&input)?;
    expands_to(cx, &shape, from)?;
    let same = Expr::all(from.iter().zip(&shape).map(|(a, b)| a.equals(b)));
    let stays = if from.len() == shape.len() && !from.is_empty() { same } else { Expr::ZERO };
    let summed = input.dtype.map(super::dtypes::accumulated);
    if stays.as_bool().is_none() && summed != input.dtype {
        return Err(Stop::Unknown);
    }
    view_if(cx, &stays, bare(&input), fresh(summed, shape))
}

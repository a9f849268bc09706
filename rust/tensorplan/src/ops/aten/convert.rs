//! Copies and casts, and the operators that return their argument itself when there is nothing to do.

use super::args::*;
use super::reshape::view_if;
use super::strides::{self, cloned, like};
use crate::ir::{Arg, DType, Device, Fact, Layout, MemoryFormat};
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
    give(cx, [like(&input, dtype_or(cx, "dtype", input.dtype), memory_format(cx, MemoryFormat::Preserve))?])
}

fn copy(cx: &mut Context) -> Outcome {
    let (target, source) = (cx.fact(0)?, cx.fact(1)?);
    if let (Some(to), Some(from)) = (target.shape(), source.shape()) {
        expands_to(cx, from, to)?;
    }
    give(cx, [strides::cloned_with_gaps(&target)?])
}

/// Where the first argument is. Facts do not say, but an export asserts it just ahead of each `to`.
fn asserted_device<'a>(cx: &Context<'a>) -> Option<&'a Device> {
    let graph = cx.graph;
    let previous = &graph.nodes[*graph.blocks[cx.node.block].nodes.get(cx.node.position().checked_sub(1)?)?];
    let is_assertion = graph.ops[previous.op].name.starts_with("_assert_tensor_metadata");
    (is_assertion && previous.arguments.first()?.arg == *cx.arg(0)).then_some(())?;
    previous
        .arguments
        .iter()
        .find_map(|argument| if let Arg::Device(device) = &argument.arg { Some(&**device) } else { None })
}

fn to(cx: &mut Context) -> Outcome {
    let stays = match (cx.arg("device"), asserted_device(cx)) {
        (Arg::None, _) => Expr::ONE,
        (Arg::Device(to), Some(from)) => {
            Expr::bool(to.kind == from.kind && to.index.zip(from.index).is_none_or(|(a, b)| a == b))
        }
        _ => Expr::UNKNOWN,
    };
    let is_strided = matches!(cx.arg("layout"), Arg::None | Arg::Layout(Layout::Strided));
    let dtype = if is_tensor(cx, 1) { cx.dtype(1) } else { dtype_or(cx, "dtype", cx.dtype(0)) };
    cast(cx, dtype, if cx.flag("copy")? || !is_strided { Expr::ZERO } else { stays })
}

/// A cast that copies unless dtype and format are already right and `may_stay` holds.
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
    let conditions = [may_stay, same_dtype, same_format];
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

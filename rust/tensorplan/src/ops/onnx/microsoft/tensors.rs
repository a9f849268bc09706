//! Operators that cut, pad, move or search tensors. Most are older than the standard's forms of them.

use super::{SAME, count, shaped};
use crate::ir::{DType, Fact, ValueKind};
use crate::ops::onnx::row::Class::{Copy, Plain, View};
use crate::ops::onnx::row::Type::{Is, Like};
use crate::ops::onnx::row::{Row, row};
use crate::ops::onnx::support::{check_length, dims, optional, positive, unknown_dims};
use crate::ops::onnx::{create, resize, slice};
use crate::ops::{Alias, Context, Outcome, shared};
use crate::sym::Expr;

pub(super) const ROWS: &[Row] = &[
    row("Pad", Copy, SAME, slice::pad),
    row("Range", Plain, SAME, create::range),
    row("ExpandDims", View, SAME, expand_dims),
    row("UnfoldTensor", Copy, SAME, unfold),
    row("CropAndResize", Plain, SAME, |cx| resize::regions(cx, cx.exprs(3)?)),
    row("Unique", Plain, &[Like(0), Is(DType::Int64)], |cx| {
        let [length] = dims(cx, 0)?;
        let distinct = cx.data_dependent(0, &length);
        shaped(cx, 0, [&distinct])?;
        shaped(cx, 1, [length])?;
        shaped(cx, 2, [distinct])
    }),
    row("DynamicTimeWarping", Plain, &[Is(DType::Int32)], warping_path),
];

/// A copy to or from another device.
pub(super) fn transfer(cx: &mut Context) -> Outcome {
    let source = cx.fact(0)?;
    if source.kind != ValueKind::Tensor {
        cx.set_alias(0, Alias::Maybe([cx.value(0)?].into()));
    }
    cx.set(0, Fact::clone(&source));
    Ok(())
}

/// `border` is left, top, right and bottom. `scale` is a height and a width that replace the last two.
pub(super) fn crop(cx: &mut Context) -> Outcome {
    let [batch, channels, height, width] = dims(cx, 0)?;
    if let Some(scale) = optional(cx, "scale")?.filter(|scale| !scale.is_empty()) {
        check_length("scale", &scale, 2)?;
        return shaped(cx, 0, [batch, channels].into_iter().chain(scale));
    }
    let border = cx.exprs("border")?;
    check_length("border", &border, 4)?;
    shaped(cx, 0, [batch, channels, height - &border[1] - &border[3], width - &border[0] - &border[2]])
}

fn expand_dims(cx: &mut Context) -> Outcome {
    let mut shape = cx.shape(0)?;
    shaped(cx, 0, unknown_dims(shape.len() + 1))?;
    shape.insert(shared::axis(cx.int(1)?, shape.len() + 1)?, Expr::ONE);
    shaped(cx, 0, shape)
}

/// Windows along one dim, as `torch.Tensor.unfold` gives them.
fn unfold(cx: &mut Context) -> Outcome {
    let mut shape = cx.shape(0)?;
    let along = shared::axis(cx.int_or("dim", -1)?, shape.len())?;
    let (size, length) = (count(cx, "size")?, &shape[along]);
    cx.require(size.le(length), || format!("a window of {size} is longer than the dim of {length}"))?;
    shape[along] = (length - &size).floor_div(positive(cx, "step", 1)?) + 1;
    shaped(cx, 0, shape.into_iter().chain([size]))
}

/// A path from one corner of a matrix to the other, whose steps go down, right or both.
fn warping_path(cx: &mut Context) -> Outcome {
    let (rows, columns) = match cx.shape(0)?.len() {
        3 => dims(cx, 0).map(|[_, rows, columns]| (rows, columns))?,
        _ => dims(cx, 0).map(|[rows, columns]| (rows, columns))?,
    };
    let steps = cx.data_dependent(0, (rows + columns - 1).max(0));
    shaped(cx, 0, [2.into(), steps])
}

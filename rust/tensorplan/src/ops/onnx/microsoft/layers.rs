//! Activations, normalisations, embeddings and their quantised forms.

use super::{FLOAT, SAME, agree, count, mirror, shaped, split_last, tensors};
use crate::ir::{DType, Dims};
use crate::ops::onnx::row::Class::{Copy, Elementwise, Plain};
use crate::ops::onnx::row::Type::{Coded, Is, Like, LikeOr};
use crate::ops::onnx::row::{Row, row};
use crate::ops::onnx::support::{at_least, dims, divided, same_shape};
use crate::ops::onnx::{elementwise, index, resize, slice};
use crate::ops::{Context, Outcome, Stop, shared};
use crate::sym::Expr;

/// ONNX Runtime puts these in the standard's domain, though the standard does not have them, or has dropped them.
pub(super) const IN_STANDARD_DOMAIN: &[Row] = &[
    row(
        "SimplifiedLayerNormalization",
        Plain,
        &[Like(1), Coded("stash_type", &FLOAT)],
        elementwise::layer_normalization,
    ),
    row("Affine ParametricSoftplus Scale ScaledTanh", Elementwise, SAME, same_shape),
    row("ImageScaler", Plain, SAME, same_shape),
    row("Crop", Copy, SAME, tensors::crop),
    row("DynamicSlice", Copy, SAME, slice::slice),
    row("MemcpyFromHost MemcpyToHost", Copy, SAME, tensors::transfer),
];

pub(super) const ROWS: &[Row] = &[
    row("Gelu", Elementwise, SAME, same_shape),
    row(
        "QuickGelu ScaledSiLU BiasSoftmax BiasAdd GatedAdd GatedRMSNorm GroupNorm Inverse Trilu",
        Plain,
        SAME,
        same_shape,
    ),
    row("RotaryEmbedding MRotaryEmbedding MoE QMoE", Plain, SAME, same_shape),
    row("QLinearLeakyRelu QLinearSigmoid QLinearSoftmax", Plain, SAME, same_shape),
    row("BiasGelu FastGelu", Plain, SAME, |cx| {
        same_shape(cx)?;
        if cx.has(1) { as_wide(cx, 1) } else { Ok(()) }
    }),
    row("BiasSplitGelu", Plain, SAME, |cx| {
        let (rows, width) = split_last(cx, 0)?;
        let half = divided(cx, &width, 2)?;
        shaped(cx, 0, rows.into_iter().chain([half]))
    }),
    row("SkipGroupNorm EngramGate LinearAttentionGate", Plain, SAME, |cx| {
        mirror(cx, 0, 0).and_then(|()| mirror(cx, 1, 0))
    }),
    row("GemmaRotaryEmbedding", Plain, &[Like(1)], |cx| mirror(cx, 0, 1).and_then(|()| mirror(cx, 1, 3))),
    row("NGramRepeatBlock", Plain, &[Like(1)], |cx| mirror(cx, 0, 1)),
    row("SkipLayerNormalization SkipSimplifiedLayerNormalization", Plain, &[Like(0), FLOAT, FLOAT, Like(0)], skip_norm),
    row("EmbedLayerNormalization", Plain, &[Like(2), Is(DType::Int32), Like(2)], embed_norm),
    row("QEmbedLayerNormalization", Plain, &[Like(8), Is(DType::Int32)], embed_norm),
    row("GatherBlockQuantized", Plain, &[Like(2)], gather_blocks),
    row("GatherPacked", Plain, &[Coded("output_dtype", &Is(DType::BFloat16))], |cx| {
        shaped(cx, 0, cx.shape(1)?.into_iter().chain([count(cx, "K")?]))
    }),
    row("BranchwiseRMSNorm HyperConnectionPostMix SampleOp", Plain, SAME, same_shape),
    row("HyperConnectionPreMix", Plain, SAME, mix_streams),
    row("MoEGroupRouter", Plain, &[Like(0), FLOAT], route),
    row("GatherND", Plain, SAME, index::gather_nd),
    row("GridSample", Plain, SAME, resize::grid_sample),
    row("QuantizeLinear", Plain, &[LikeOr(2, &Is(DType::UInt8))], same_shape),
    row("DequantizeLinear", Plain, &[Like(1)], same_shape),
    row("QLinearAdd QLinearMul", Plain, SAME, |cx| elementwise::broadcast_with(cx, [3])),
    row("QLinearWhere", Plain, &[Like(1)], |cx| elementwise::broadcast_with(cx, [1, 4])),
    row("QLinearConcat", Plain, &[Like(1)], |cx| {
        // Each tensor comes with its scale and zero point.
        let parts = (2..cx.positional().count()).step_by(3).map(|input| cx.shape(input));
        let (parts, axis) = (parts.collect::<Outcome<Vec<_>>>()?, cx.int("axis")?);
        let joined = shared::concat(cx, &parts, axis)?;
        shaped(cx, 0, joined)
    }),
];

/// Requires that an input ends in the same size as the first.
fn as_wide(cx: &mut Context, input: usize) -> Outcome {
    let ((_, width), (_, other)) = (split_last(cx, 0)?, split_last(cx, input)?);
    agree(cx, "hidden size", &width, &other)
}

fn skip_norm(cx: &mut Context) -> Outcome {
    mirror(cx, 0, 0)?;
    mirror(cx, 3, 0)?;
    let (mut rows, _) = split_last(cx, 0)?;
    rows.push(Expr::ONE);
    shaped(cx, 1, &rows)?;
    shaped(cx, 2, &rows)?;
    as_wide(cx, 1)
}

fn embed_norm(cx: &mut Context) -> Outcome {
    let ([batch, length], [_, hidden]) = (dims(cx, 0)?, dims(cx, 2)?);
    shaped(cx, 0, [&batch, &length, &hidden])?;
    shaped(cx, 1, [&batch])?;
    shaped(cx, 2, [batch, length, hidden])
}

fn gather_blocks(cx: &mut Context) -> Outcome {
    let (mut data, last) = split_last(cx, 0)?;
    // Only uint8 holds several values in an element; the narrower dtypes count values.
    let per_element = match (cx.dtype(0), cx.int_or("bits", 4)?) {
        (Some(DType::UInt8), bits @ (2 | 4 | 8)) => 8 / bits,
        (Some(DType::UInt8) | None, _) => return Err(Stop::Unknown),
        _ => 1,
    };
    data.push(last * per_element);
    let (axis, indices) = (shared::axis(cx.int_or("gather_axis", 0)?, data.len())?, cx.shape(1)?);
    let shape: Dims = data.iter().take(axis).chain(&indices).chain(data.iter().skip(axis + 1)).cloned().collect();
    shaped(cx, 0, shape)
}

/// Streams are summed into one. They have a dim of their own, or lie side by side in the last.
fn mix_streams(cx: &mut Context) -> Outcome {
    if !cx.flag("num_branches")? {
        let mut shape = at_least(cx, 0, 2)?;
        shape.remove(shape.len() - 2);
        return shaped(cx, 0, shape);
    }
    let (rows, width) = split_last(cx, 0)?;
    let each = divided(cx, &width, count(cx, "num_branches")?)?;
    shaped(cx, 0, rows.into_iter().chain([each]))
}

/// Each result has a score for every token and expert.
fn route(cx: &mut Context) -> Outcome {
    let tokens: Expr = split_last(cx, 0)?.0.iter().product();
    let [experts] = dims(cx, 1)?;
    (0..3).try_for_each(|result| shaped(cx, result, [&tokens, &experts]))
}

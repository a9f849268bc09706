//! Activations, normalisations, embeddings and their quantised forms.

use super::{Row, agree, dims, mirror, retype, shaped, share, split_last, typed, typed_as};
use crate::ir::{DType, Dims};
use crate::ops::onnx::dtype_of;
use crate::ops::{Context, Outcome, Stop, shared};
use crate::sym::Expr;

pub(super) const ROWS: &[Row] = &[
    ("Gelu QuickGelu ScaledSiLU BiasSoftmax BiasAdd GatedAdd GatedRMSNorm GroupNorm Inverse Trilu", same),
    ("RotaryEmbedding MRotaryEmbedding MoE QMoE QLinearLeakyRelu QLinearSigmoid QLinearSoftmax", same),
    ("BiasGelu FastGelu", |cx| {
        same(cx)?;
        if cx.has(1) { as_wide(cx, 1) } else { Ok(()) }
    }),
    ("BiasSplitGelu", |cx| {
        typed_as(cx, 0);
        let (rows, width) = split_last(cx, 0)?;
        let half = share(cx, &width, &2.into())?;
        shaped(cx, 0, rows.into_iter().chain([half]))
    }),
    ("SkipGroupNorm", |cx| same(cx).and_then(|()| mirror(cx, 1, 0))),
    ("GemmaRotaryEmbedding", |cx| mirror(cx, 0, 1).and_then(|()| mirror(cx, 1, 3))),
    ("NGramRepeatBlock", |cx| mirror(cx, 0, 1)),
    ("SimplifiedLayerNormalization", simplified_norm),
    ("SkipLayerNormalization SkipSimplifiedLayerNormalization", skip_norm),
    ("EmbedLayerNormalization", |cx| embed_norm(cx, 2)),
    ("QEmbedLayerNormalization", |cx| embed_norm(cx, 8)),
    ("GatherBlockQuantized", gather_blocks),
    ("QuantizeLinear", |cx| converted(cx, if cx.has(2) { cx.dtype(2) } else { Some(DType::UInt8) })),
    ("DequantizeLinear", |cx| converted(cx, cx.dtype(1))),
    ("QLinearAdd QLinearMul", |cx| broadcast(cx, 0, &[3])),
    ("QLinearWhere", |cx| broadcast(cx, 1, &[0, 4])),
    ("QLinearConcat", |cx| {
        typed_as(cx, 1);
        // Each tensor comes with its scale and zero point.
        let parts = (2..cx.positional().count()).step_by(3).map(|input| cx.shape(input));
        let (parts, axis) = (parts.collect::<Outcome<Vec<_>>>()?, cx.int("axis")?);
        let joined = shared::concat(cx, &parts, axis)?;
        shaped(cx, 0, joined)
    }),
];

fn same(cx: &mut Context) -> Outcome {
    mirror(cx, 0, 0)
}

/// Requires that an input ends in the same size as the first.
fn as_wide(cx: &mut Context, input: usize) -> Outcome {
    let ((_, width), (_, other)) = (split_last(cx, 0)?, split_last(cx, input)?);
    agree(cx, "hidden size", &width, &other)
}

fn converted(cx: &mut Context, dtype: Option<DType>) -> Outcome {
    typed(cx, dtype);
    shaped(cx, 0, cx.shape(0)?)
}

fn broadcast(cx: &mut Context, first: usize, others: &[usize]) -> Outcome {
    typed_as(cx, first);
    let mut shape = cx.shape(first)?;
    for &other in others {
        shape = shared::broadcast(cx, &shape, &cx.shape(other)?)?;
    }
    shaped(cx, 0, shape)
}

fn simplified_norm(cx: &mut Context) -> Outcome {
    typed_as(cx, 1);
    retype(cx, 1, dtype_of(cx.int_or("stash_type", 1)?));
    let mut shape = cx.shape(0)?;
    shaped(cx, 0, &shape)?;
    let first = shared::axis(cx.int_or("axis", -1)?, shape.len())?;
    shape.iter_mut().skip(first).for_each(|dim| *dim = Expr::ONE);
    shaped(cx, 1, shape)
}

fn skip_norm(cx: &mut Context) -> Outcome {
    typed(cx, Some(DType::Float32));
    mirror(cx, 0, 0)?;
    mirror(cx, 3, 0)?;
    let (mut rows, _) = split_last(cx, 0)?;
    rows.push(Expr::ONE);
    shaped(cx, 1, &rows)?;
    shaped(cx, 2, &rows)?;
    as_wide(cx, 1)
}

fn embed_norm(cx: &mut Context, typed_like: usize) -> Outcome {
    typed_as(cx, typed_like);
    retype(cx, 1, Some(DType::Int32));
    let ([batch, length], [_, hidden]) = (dims(cx, 0)?, dims(cx, 2)?);
    shaped(cx, 0, [&batch, &length, &hidden])?;
    shaped(cx, 1, [&batch])?;
    shaped(cx, 2, [batch, length, hidden])
}

fn gather_blocks(cx: &mut Context) -> Outcome {
    typed_as(cx, 2);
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

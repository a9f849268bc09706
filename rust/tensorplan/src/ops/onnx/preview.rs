//! The operators of `ai.onnx.preview` and `ai.onnx.preview.training`.

use super::row::Class::Plain;
use super::row::Type::{Like, Open};
use super::row::{Row, row};
use super::support::{dims, give};
use crate::error::err;
use crate::ir::Fact;
use crate::ops::{Context, Outcome};

pub(super) const ROWS: &[Row] = &[row("FlexAttention", Plain, &[Like(0)], flex_attention)];

pub(super) const TRAINING: &[Row] = &[row("Adagrad Adam Momentum", Plain, &[Open], optimiser)];

fn flex_attention(cx: &mut Context) -> Outcome {
    let ([batch, heads, queries, _], [_, _, _, size]) = (dims(cx, 0)?, dims(cx, 2)?);
    give(cx, 0, [batch, heads, queries, size])
}

/// After the rate and the step come the tensors, their gradients and their state. All but the gradients come back.
fn optimiser(cx: &mut Context) -> Outcome {
    let gradients = cx.positional().count().checked_sub(2 + cx.results.len());
    let gradients = gradients.ok_or_else(|| err!(Graph, "it has more outputs than tensors to update"))?;
    for index in 0..cx.results.len() {
        let old = cx.fact(2 + index + if index < gradients { 0 } else { gradients })?;
        cx.set(index, Fact { shape: old.shape.clone(), ..Fact::unranked(old.dtype) });
    }
    Ok(())
}

//! Layers that carry a state from one token to the next.

use super::{FLOAT, SAME, agree, captured_steps, mirror, packed_requests, shaped, split_last};
use crate::ops::onnx::linear::recurrent_results;
use crate::ops::onnx::row::Class::Plain;
use crate::ops::onnx::row::Type::Like;
use crate::ops::onnx::row::{Row, row};
use crate::ops::onnx::support::{at_least, dims, divided};
use crate::ops::{Context, Outcome};

pub(super) const ROWS: &[Row] = &[
    row("AttnLSTM", Plain, SAME, |cx| recurrent_results(cx, dims(cx, 2).map(|[_, _, hidden]| hidden)?)),
    row("DynamicQuantizeLSTM", Plain, SAME, quantized_lstm),
    row("GatedDeltaNet", Plain, &[Like(0), FLOAT], delta_net),
    row("VarlenCausalConvWithState", Plain, SAME, |cx| {
        mirror(cx, 0, 0)?;
        mirror(cx, 1, 4)?;
        let [_, channels] = dims(cx, 0)?;
        shaped(cx, 2, [packed_requests(cx, 2)?, captured_steps(cx)?, channels])
    }),
];

/// The weights are those of an LSTM, transposed.
fn quantized_lstm(cx: &mut Context) -> Outcome {
    let [_, _, features] = dims(cx, 0)?;
    let [_, inputs, _] = dims(cx, 1)?;
    let [_, hidden, _] = dims(cx, 2)?;
    agree(cx, "input size", &features, &inputs)?;
    recurrent_results(cx, hidden)
}

/// Tokens have one dim, or two for batch and length. Without a key, the query holds keys and values too.
fn delta_net(cx: &mut Context) -> Outcome {
    let (tokens, [key_heads, key_size, heads, size]) = if cx.has(1) {
        let (query, value) = (at_least(cx, 0, 3)?, at_least(cx, 2, 3)?);
        let (tokens, key) = query.split_at(query.len() - 2);
        let value = &value[value.len() - 2..];
        (tokens.into(), [&key[0], &key[1], &value[0], &value[1]].map(Clone::clone))
    } else {
        let (tokens, width) = split_last(cx, 0)?;
        let [_, heads, size, key_size] = dims(cx, 6)?;
        let key_heads = divided(cx, &(width - &heads * &size), &key_size * 2)?;
        (tokens, [key_heads, key_size, heads, size])
    };
    shaped(cx, 0, tokens.iter().chain([&heads, &size]))?;
    let batch = match &tokens[..] {
        _ if cx.has(3) => packed_requests(cx, 3)?,
        [batch, _] => batch.clone(),
        _ => dims(cx, 6).map(|[batch, _, _, _]| batch)?,
    };
    shaped(cx, 1, [&batch, &heads, &size, &key_size])?;
    let decays_by_key = cx.has(4) && cx.shape(4)?.len() == tokens.len() + 2;
    let decays = if decays_by_key { &heads * &key_size } else { heads.clone() };
    shaped(cx, 2, [batch, captured_steps(cx)? * (decays + key_heads * key_size + heads * size)])
}

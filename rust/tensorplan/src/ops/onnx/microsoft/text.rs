//! Operators on strings and on the ids of tokens.

use super::{SAME, captured_steps, count, mirror, packed_requests, shaped};
use crate::ir::{DType, Fact};
use crate::ops::onnx::row::Class::Plain;
use crate::ops::onnx::row::Type::{Is, Like, Open};
use crate::ops::onnx::row::{Row, row};
use crate::ops::onnx::support::{dims, same_shape};
use crate::ops::{Context, Outcome};
use crate::sym::Expr;

pub(super) const ROWS: &[Row] = &[
    row("Tokenizer", Plain, SAME, |cx| {
        let texts = cx.shape(0)?;
        let tokens = cx.data_dependent(0, Expr::UNKNOWN);
        shaped(cx, 0, texts.into_iter().chain([tokens]))
    }),
    row("MurmurHash3", Plain, &[Open], |cx| {
        cx.set(0, Fact::unranked(if cx.int_or("positive", 1)? == 1 { DType::UInt32 } else { DType::Int32 }));
        same_shape(cx)
    }),
    row("WordConvEmbedding", Plain, &[Like(1)], |cx| {
        let ([words, _], [filters, _, _, _]) = (dims(cx, 0)?, dims(cx, 1)?);
        shaped(cx, 0, [words, filters])
    }),
    row("NGramHashMapping", Plain, SAME, |cx| {
        let [batch, length] = dims(cx, 0)?;
        let [history, hashes] = n_grams(cx)?;
        shaped(cx, 0, [&batch, &length, &hashes])?;
        shaped(cx, 1, [batch, history])
    }),
    row("VarlenNGramHashMapping", Plain, &[Like(0), Like(0), Is(DType::Int32), Like(0)], packed_n_grams),
    row("BifurcationDetector", Plain, SAME, bifurcation),
];

/// How many earlier ids a token's n-grams reach, and how many hashes they give.
fn n_grams(cx: &Context) -> Outcome<[Expr; 2]> {
    let history = count(cx, "max_ngram_size")? - 1;
    let hashes = &history * count(cx, "n_head_per_ngram")?;
    Ok([history, hashes])
}

fn packed_n_grams(cx: &mut Context) -> Outcome {
    let [tokens] = dims(cx, 0)?;
    let [history, hashes] = n_grams(cx)?;
    let requests = packed_requests(cx, 3)?;
    shaped(cx, 0, [tokens, hashes])?;
    shaped(cx, 1, [&requests, &history])?;
    shaped(cx, 2, [&requests, &history])?;
    shaped(cx, 3, [requests, captured_steps(cx)?, history])
}

/// The tokens so far, and then the predicted ones up to the first that differs from the source.
fn bifurcation(cx: &mut Context) -> Outcome {
    mirror(cx, 1, 2)?;
    if !cx.has(3) {
        return mirror(cx, 0, 1);
    }
    let ([current], [predicted]) = (dims(cx, 1)?, dims(cx, 3)?);
    let accepted = cx.data_dependent(1, predicted.max(1));
    shaped(cx, 0, [current + accepted])
}

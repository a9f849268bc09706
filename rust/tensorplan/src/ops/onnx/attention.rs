//! The attention operators of the standard domain.

use super::support::{agree, dims, divided, give, positive};
use crate::ops::{Context, Outcome};
use crate::sym::Expr;

/// An input as batch, heads, length and head size. One of rank 3 has its heads packed into the last axis.
fn by_head(cx: &mut Context, input: usize, packed: bool, heads: &str) -> Outcome<[Expr; 4]> {
    if !packed {
        return dims(cx, input);
    }
    let ([batch, length, hidden], heads) = (dims(cx, input)?, positive(cx, heads, None)?);
    Ok([batch, heads.into(), length, divided(cx, &hidden, heads)?])
}

pub(super) fn attention(cx: &mut Context) -> Outcome {
    let packed = cx.shape(0)?.len() == 3;
    let [batch, heads, queries, size] = by_head(cx, 0, packed, "q_num_heads")?;
    let [key_batch, key_heads, keys, key_size] = by_head(cx, 1, packed, "kv_num_heads")?;
    let [_, _, values, value_size] = by_head(cx, 2, packed, "kv_num_heads")?;
    let (batch, size) = (agree(cx, (0, &batch), (1, &key_batch))?, agree(cx, (0, &size), (1, &key_size))?);
    let mut total = agree(cx, (1, &keys), (2, &values))?;
    if cx.has(4) {
        let [_, _, past, _] = dims(cx, 4)?;
        total = total + past;
    }
    give(cx, 1, [&batch, &key_heads, &total, &size].map(Expr::clone))?;
    give(cx, 2, [&batch, &key_heads, &total, &value_size].map(Expr::clone))?;
    give(cx, 3, [&batch, &heads, &queries, &total].map(Expr::clone))?;
    if packed {
        give(cx, 0, [batch, queries, heads * value_size])
    } else {
        give(cx, 0, [batch, heads, queries, value_size])
    }
}

pub(super) fn linear_attention(cx: &mut Context) -> Outcome {
    let (value_heads, output_heads) =
        if cx.flag("v_num_heads")? { ("v_num_heads", "v_num_heads") } else { ("kv_num_heads", "q_num_heads") };
    let [batch, _, length, key_size] = by_head(cx, 0, true, "q_num_heads")?;
    let [_, heads, _, value_size] = by_head(cx, 2, true, value_heads)?;
    give(cx, 1, [&batch, &heads, &key_size, &value_size].map(Expr::clone))?;
    give(cx, 2, [&batch, &length, &heads, &key_size, &value_size].map(Expr::clone))?;
    give(cx, 0, [batch, length, value_size * positive(cx, output_heads, None)?])
}

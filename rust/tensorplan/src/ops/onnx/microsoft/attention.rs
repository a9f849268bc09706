//! Attention, with and without a cache of keys and values. A cache has the dims batch, heads, length and head size.

use super::{SAME, agree, count, mirror, shaped};
use crate::error::err;
use crate::ir::{DType, Fact, show_dims};
use crate::ops::onnx::row::Class::Plain;
use crate::ops::onnx::row::Type::{Is, Like, LikeOr, Open};
use crate::ops::onnx::row::{Row, Type, row};
use crate::ops::onnx::support::{dims, divided, same_shape};
use crate::ops::{Alias, Context, Outcome, Stop};
use crate::sym::Expr;

/// The scores may have any float type.
const WITH_SCORES: &[Type] = &[Like(0), Like(0), Like(0), Open];

pub(super) const ROWS: &[Row] = &[
    row("Attention DecoderMaskedSelfAttention", Plain, SAME, |cx| projected(cx, 4)),
    row("QAttention", Plain, &[Like(2)], |cx| projected(cx, 8)),
    row("MultiHeadAttention", Plain, WITH_SCORES, |cx| multi_head(cx, 6, cx.has(8))),
    row("DecoderMaskedMultiHeadAttention", Plain, WITH_SCORES, |cx| {
        multi_head(cx, 5, cx.flag("past_present_share_buffer")?)
    }),
    row("GroupQueryAttention", Plain, &[Like(0), LikeOr(3, &Like(0)), LikeOr(4, &Like(0)), Like(0)], group_query),
    row("SparseAttention", Plain, SAME, sparse),
    row("PagedAttention", Plain, &[Like(0), Like(3), Like(4)], paged),
    row("PackedAttention", Plain, SAME, packed),
    row("PackedMultiHeadAttention", Plain, SAME, packed_multi_head),
    row("LinearAttention", Plain, &[Like(0), LikeOr(3, &Like(0))], linear),
    row("LongformerAttention", Plain, SAME, same_shape),
    row("RelativePositionBias", Plain, SAME, |cx| {
        let [_, heads] = dims(cx, 0)?;
        shaped(cx, 0, [Expr::ONE, heads, cx.expr(1)?, cx.expr(2)?])
    }),
    row("GatedRelativePositionBias", Plain, SAME, |cx| {
        let [batch, length] = if cx.has(6) { dims(cx, 6)? } else { dims(cx, 0).map(|[b, s, _]| [b, s])? };
        shaped(cx, 0, [batch, count(cx, "num_heads")?, length.clone(), length])
    }),
    row("RemovePadding", Plain, &[Like(0), Is(DType::Int32)], remove_padding),
    row("RestorePadding", Plain, SAME, |cx| {
        let ([_, hidden], [batch, length]) = (dims(cx, 0)?, dims(cx, 1)?);
        shaped(cx, 0, [batch, length, hidden])
    }),
];

/// A cache that the kernel updates where it lies, if the runtime gives the result that memory.
fn shares_buffer(cx: &mut Context, result: usize, past: usize) -> Outcome {
    let Some(value) = cx.arg(past).as_value() else { return Ok(()) };
    cx.effects.writes.push(value);
    cx.set_alias(result, Alias::Maybe([value].into()));
    mirror(cx, result, past)
}

/// The widths of the keys and of the values, in a weight that projects to queries, keys and values at once.
fn projection(cx: &mut Context, width: &Expr) -> Outcome<[Expr; 2]> {
    let [rows, columns] = dims(cx, 1)?;
    agree(cx, "hidden size", width, &rows)?;
    if !cx.has("qkv_hidden_sizes") {
        return divided(cx, &columns, 3).map(|third| [third.clone(), third]);
    }
    match &cx.exprs("qkv_hidden_sizes")?[..] {
        [_, keys, values] => Ok([keys.clone(), values.clone()]),
        sizes => Err(err!(Shape, "qkv_hidden_sizes is {}, but must be three sizes", show_dims(sizes)).into()),
    }
}

/// Self-attention with its input projection. Keys and values are stacked in one cache.
fn projected(cx: &mut Context, past: usize) -> Outcome {
    let shared = cx.has(past) && cx.flag("past_present_share_buffer")?;
    if shared {
        shares_buffer(cx, 1, past)?;
    }
    let [batch, length, width] = dims(cx, 0)?;
    let [keys, values] = projection(cx, &width)?;
    shaped(cx, 0, [&batch, &length, &values])?;
    if shared {
        return Ok(());
    }
    let heads = count(cx, "num_heads")?;
    let (head, mut total) = (divided(cx, &keys, &heads)?, length);
    if cx.has(past) {
        let [_, past_batch, _, before, _] = dims(cx, past)?;
        agree(cx, "batch size", &batch, &past_batch)?;
        total = total + before;
    }
    shaped(cx, 1, [2.into(), batch, heads, total, head])
}

/// The keys of the cache are input `past`, its values the next, and the length in use the one after.
fn multi_head(cx: &mut Context, past: usize, shared: bool) -> Outcome {
    let shared = shared && cx.has(past);
    if shared {
        shares_buffer(cx, 1, past)?;
        shares_buffer(cx, 2, past + 1)?;
    }
    let (heads, query) = (count(cx, "num_heads")?, cx.shape(0)?);
    let (batch, length, head) = match &query[..] {
        [batch, length, _, _, head] => (batch, length, head.clone()),
        [batch, length, width] => (batch, length, divided(cx, width, &(&heads * if cx.has(1) { 1 } else { 3 }))?),
        _ => return Err(err!(Shape, "the query has shape {}, but must have 3 or 5 dims", show_dims(&query)).into()),
    };
    let (mut total, value_head) = if cx.has(1) { new_keys(cx, &heads)? } else { (length.clone(), head.clone()) };
    shaped(cx, 0, [batch, length, &(&heads * &value_head)])?;
    if cx.has(past) {
        let [past_batch, _, room, _] = dims(cx, past)?;
        agree(cx, "batch size", batch, &past_batch)?;
        total = total + if shared { given_or(cx, past + 2, Expr::ZERO, room)? } else { room };
    }
    if !shared {
        shaped(cx, 1, [batch, &heads, &total, &head])?;
        shaped(cx, 2, [batch, &heads, &total, &value_head])?;
    }
    shaped(cx, 3, [batch, &heads, length, &total])
}

/// How many keys come with the query, and the head size of their values.
fn new_keys(cx: &mut Context, heads: &Expr) -> Outcome<(Expr, Expr)> {
    match &cx.shape(1)?[..] {
        [_, length, _] => {
            let [_, _, width] = dims(cx, 2)?;
            Ok((length.clone(), divided(cx, &width, heads)?))
        }
        [_, _, length, _] => dims(cx, 2).map(|[_, _, _, head]| (length.clone(), head)),
        [_, length, _, _, head] => Ok((length.clone(), head.clone())),
        key => Err(err!(Shape, "the key has shape {}, but must have 3 to 5 dims", show_dims(key)).into()),
    }
}

/// The number in an input, or else one that depends on data and lies between the bounds.
fn given_or(cx: &mut Context, input: usize, least: Expr, most: Expr) -> Outcome<Expr> {
    let given = cx.expr(input)?;
    Ok(if given.is_known() { given } else { cx.data_dependent(least, most) })
}

/// The number of query heads, of key heads, and their size. With no key, the query holds keys and values too.
fn grouped_heads(cx: &mut Context, width: &Expr) -> Outcome<[Expr; 3]> {
    let (heads, key_heads) = (count(cx, "num_heads")?, count(cx, "kv_num_heads")?);
    let head = divided(cx, width, &(&heads + &key_heads * if cx.has(1) { 0 } else { 2 }))?;
    Ok([heads, key_heads, head])
}

fn group_query(cx: &mut Context) -> Outcome {
    let [batch, length, width] = dims(cx, 0)?;
    let [heads, key_heads, head] = grouped_heads(cx, &width)?;
    shaped(cx, 0, [&batch, &length, &(&heads * &head)])?;
    let added = if cx.has(1) { dims(cx, 1).map(|[_, added, _]| added)? } else { length.clone() };
    if !cx.has(3) {
        let total = Some(cx.expr(6)?).filter(Expr::is_known).unwrap_or(added);
        for result in [1, 2] {
            shaped(cx, result, [&batch, &key_heads, &total, &head])?;
            // A quantised cache has a dtype of its own, and at four bits half the head size.
            if cx.has(12) || cx.has(13) {
                cx.set(result, Fact::default());
            }
        }
        return shaped(cx, 3, [batch, heads, length, total]);
    }
    let ([past_batch, _, room, key_head], [_, _, _, value_head]) = (dims(cx, 3)?, dims(cx, 4)?);
    agree(cx, "batch size", &batch, &past_batch)?;
    // The cache either has room already or grows by the new keys. Padded chunks and windows state looser totals.
    let windowed = cx.flag("sliding_window_cache")?;
    let most = if windowed || cx.has(16) { Expr::UNKNOWN } else { &room + added };
    let kept = match cx.expr(6)? {
        _ if windowed => room,
        total if total.is_known() => total.max(room),
        _ => cx.data_dependent(room, &most),
    };
    shaped(cx, 1, [&batch, &key_heads, &kept, &key_head])?;
    shaped(cx, 2, [&batch, &key_heads, &kept, &value_head])?;
    if cx.results.len() > 3 {
        let total = given_or(cx, 6, Expr::ZERO, most)?;
        shaped(cx, 3, [batch, heads, length, total])?;
    }
    Ok(())
}

fn sparse(cx: &mut Context) -> Outcome {
    shares_buffer(cx, 1, 3)?;
    shares_buffer(cx, 2, 4)?;
    let [batch, length, width] = dims(cx, 0)?;
    let [heads, _, head] = grouped_heads(cx, &width)?;
    shaped(cx, 0, [batch, length, heads * head])
}

fn paged(cx: &mut Context) -> Outcome {
    shares_buffer(cx, 1, 3)?;
    shares_buffer(cx, 2, 4)?;
    let [tokens, width] = dims(cx, 0)?;
    if cx.int_or("v_head_size", 0)? > 0 {
        return shaped(cx, 0, [tokens, count(cx, "num_heads")? * count(cx, "v_head_size")?]);
    }
    let [heads, _, head] = grouped_heads(cx, &width)?;
    shaped(cx, 0, [tokens, heads * head])
}

fn packed(cx: &mut Context) -> Outcome {
    let [tokens, width] = dims(cx, 0)?;
    let [_, values] = projection(cx, &width)?;
    shaped(cx, 0, [tokens, values])
}

fn packed_multi_head(cx: &mut Context) -> Outcome {
    if cx.has(2) {
        return mirror(cx, 0, 2);
    }
    let [tokens, heads, _, head] = dims(cx, 0)?;
    shaped(cx, 0, [tokens, heads * head])
}

fn linear(cx: &mut Context) -> Outcome {
    let (heads, key_heads) = (count(cx, "q_num_heads")?, count(cx, "kv_num_heads")?);
    let ([batch, length, queries], [_, _, values]) = (dims(cx, 0)?, dims(cx, 2)?);
    let (key_head, value_head) = (divided(cx, &queries, &heads)?, divided(cx, &values, &key_heads)?);
    shaped(cx, 0, [&batch, &length, &(heads.max(&key_heads) * &value_head)])?;
    if cx.flag("state_window")? {
        return Err(Stop::Unknown);
    }
    shaped(cx, 1, [batch, key_heads, key_head, value_head])
}

fn remove_padding(cx: &mut Context) -> Outcome {
    let [batch, length, hidden] = dims(cx, 0)?;
    let tokens = cx.data_dependent(0, &batch * &length);
    shaped(cx, 0, [tokens, hidden])?;
    shaped(cx, 1, [&batch, &length])?;
    shaped(cx, 2, [batch + 1])?;
    shaped(cx, 3, [1])
}

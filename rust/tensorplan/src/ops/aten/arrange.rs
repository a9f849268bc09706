//! Operators that copy elements into a new arrangement: joining, repeating, padding, flipping and shuffling.

use std::sync::Arc;

use super::args::*;
use super::dtypes::promote;
use super::strides::{self, cloned, formatted, suggested_format};
use super::view::View;
use crate::ir::{Dims, Fact, MemoryFormat, show_dims};
use crate::ops::{Alias, Context, Outcome, Stop, shared};
use crate::sym::Expr;

rules! {
    cat concat concatenate => |cx| join(cx, cx.int(1)?, |_| Ok(()));
    stack _stack => stack;
    hstack => hstack;
    vstack row_stack => |cx| join(cx, 0, |view| view.raise_to(2));
    dstack => |cx| join(cx, 2, |view| view.raise_to(3));
    column_stack => |cx| join(cx, 1, |view| (view.shape.len()..2).try_for_each(|_| view.unsqueeze(-1)));
    repeat => |cx| repeat(cx, false);
    tile => |cx| repeat(cx, true);
    repeat_interleave => repeat_interleave;
    flip fliplr flipud => |cx| give(cx, [cloned(&*cx.fact(0)?)?]);
    roll fft_fftshift fft_ifftshift => same_plain;
    rot90 => rotate;
    tril triu => same_contiguous;
    constant_pad_nd => |cx| pad(cx, true);
    pad => |cx| pad(cx, cx.text(2) == Some("constant"));
    reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d replication_pad2d replication_pad3d _pad_circular
        => |cx| pad(cx, false);
    pixel_shuffle => |cx| pixel_shuffle(cx, true);
    pixel_unshuffle => |cx| pixel_shuffle(cx, false);
    channel_shuffle native_channel_shuffle => same_plain;
    diag => diag;
    diag_embed => diag_embed;
    diff => diff;
    cartesian_prod => cartesian_product;
    select_backward slice_backward diagonal_backward unfold_backward
        => |cx| sizes(cx, 1).and_then(|shape| give(cx, [fresh(cx.dtype(0), shape)]));
}

fn concatenated(cx: &mut Context, inputs: &[Arc<Fact>], axis: i64) -> Outcome<Fact> {
    let dtype = inputs.iter().map(|input| input.dtype).reduce(|a, b| promote(a?, b?)).flatten();
    cx.set(0, Fact::unranked(dtype));
    let mut shapes = inputs.iter().map(|input| dims(input).map(owned)).collect::<Outcome<Vec<_>>>()?;
    // A tensor of shape (0,) may stand beside tensors of any rank.
    if shapes.iter().any(|shape| shape.len() > 1) {
        for shape in shapes.iter().filter(|shape| shape.len() == 1) {
            cx.require(shape[0].equals(0), || format!("shape {} differs in rank from the others", show_dims(shape)))?;
        }
        shapes.retain(|shape| shape.len() != 1);
    }
    let is_empty = |shape: &Dims| matches!(&shape[..], [size] if *size == 0);
    let shape = shared::concat(cx, &shapes, if shapes.iter().all(is_empty) { 0 } else { axis })?;
    let formats = inputs.iter().map(|input| suggested_format(input));
    let format = formats.reduce(|a, b| match (a, b) {
        _ if a == b => a,
        (Some(MemoryFormat::Contiguous), _) | (_, Some(MemoryFormat::Contiguous)) => Some(MemoryFormat::Contiguous),
        _ => None,
    });
    formatted(dtype, shape, format.flatten())
}

/// Concatenates the tensors of the first argument, each viewed as `prepare` says.
fn join(cx: &mut Context, axis: i64, prepare: impl Fn(&mut View) -> Outcome) -> Outcome {
    let mut inputs = tensors(cx, 0)?;
    for input in inputs.iter_mut().filter(|input| input.rank().is_some()) {
        let mut view = View::of(input)?;
        prepare(&mut view)?;
        if Some(view.shape.len()) != input.rank() {
            *input = Arc::new(view.finish());
        }
    }
    let result = concatenated(cx, &inputs, axis)?;
    give(cx, [result])
}

fn stack(cx: &mut Context) -> Outcome {
    let (axis, inputs) = (cx.int(1)?, tensors(cx, 0)?);
    join(cx, axis, |view| view.unsqueeze(axis))?;
    // PyTorch may join first and add the axis afterwards, which keeps another layout.
    if !inputs.iter().all(|input| strides::is_row_major(input)) && inputs.iter().any(|input| input.rank() > Some(2)) {
        cx.results.iter_mut().for_each(|result| result.strides = None);
    }
    Ok(())
}

fn hstack(cx: &mut Context) -> Outcome {
    let rank = tensors(cx, 0)?.first().map_or(Some(0), |first| first.rank()).ok_or(Stop::Unknown)?;
    join(cx, i64::from(rank > 1), |view| view.raise_to(1))
}

fn repeat(cx: &mut Context, allows_fewer: bool) -> Outcome {
    let (mut shape, times) = (cx.shape(0)?, sizes(cx, 1)?);
    if times.len() < shape.len() && !allows_fewer {
        fault!("shape {} has more dims than the repeats {}", show_dims(&shape), show_dims(&times));
    }
    shape.insert_many(0, ones(times.len().saturating_sub(shape.len())));
    shape.iter_mut().rev().zip(times.iter().rev()).for_each(|(size, times)| *size = &*size * times);
    give(cx, [fresh(cx.dtype(0), shape)])
}

fn repeat_interleave(cx: &mut Context) -> Outcome {
    let input = cx.fact(0)?;
    let mut shape = if cx.has("dim") { owned(dims(&input)?) } else { [input.numel()].into_iter().collect() };
    let axis = if cx.has("dim") { axis_of(cx, "dim", &shape)? } else { 0 };
    shape[axis] = match (is_tensor(cx, "repeats"), cx.has("output_size")) {
        (false, _) => &shape[axis] * at_least(cx, "repeats", 0)?,
        (true, true) => at_least(cx, "output_size", 0)?,
        (true, false) => cx.data_dependent(0, Expr::UNKNOWN),
    };
    give(cx, [fresh(input.dtype, shape)])
}

fn rotate(cx: &mut Context) -> Outcome {
    let mut view = View::of(&*cx.fact(0)?)?;
    if let ([first, second], true) = (&cx.ints(2)?[..], cx.int(1)? % 2 != 0) {
        view.transpose(*first, *second)?;
    }
    give(cx, [strided(cx.dtype(0), view.shape, None)])
}

fn pad(cx: &mut Context, is_constant: bool) -> Outcome {
    let (input, amounts) = (cx.fact(0)?, cx.exprs(1)?);
    let mut shape = owned(dims(&input)?);
    if amounts.len() % 2 == 1 || amounts.len() > 2 * shape.len() {
        fault!("shape {} cannot be padded by {}", show_dims(&shape), show_dims(&amounts));
    }
    shape.iter_mut().rev().zip(amounts.chunks_exact(2)).for_each(|(size, ends)| *size = &*size + &ends[0] + &ends[1]);
    not_negative(cx, &shape)?;
    // Constant padding that only crops clones a narrowed view instead.
    let grows = amounts.iter().any(|amount| amount.range().min > 0);
    let result = match is_constant && grows {
        true => formatted(input.dtype, shape, suggested_format(&input))?,
        false if is_constant && amounts.iter().all(|amount| *amount == 0) => cloned(&input)?,
        false => plain(input.dtype, shape, &[&input]),
    };
    give(cx, [result])
}

fn pixel_shuffle(cx: &mut Context, spreads: bool) -> Outcome {
    let (input, factor) = (cx.fact(0)?, at_least(cx, 1, 1)?);
    let (batch, image) = split_last(dims(&input)?, 3)?;
    let mut shape = owned(batch);
    for (axis, size) in image.iter().enumerate() {
        let by = if axis == 0 { &factor * &factor } else { factor.clone() };
        if (axis == 0) == spreads {
            cx.require(size.modulo(&by).equals(0), || {
                format!("{size} in shape {} is no multiple of {by}", show_dims(image))
            })?;
        }
        shape.push(if (axis == 0) == spreads { size.floor_div(by) } else { size * by });
    }
    give(cx, [image_like(&input, 2, shape)?])
}

fn diag(cx: &mut Context) -> Outcome {
    let shift = cx.expr(1)?;
    let shape = match &cx.shape(0)?[..] {
        [length] => owned(&[length + shift.abs(), length + shift.abs()]),
        [rows, columns] => owned(&[(rows + shift.min(0)).min(columns - shift.max(0)).max(0)]),
        other => fault!("shape {} is neither a vector nor a matrix", show_dims(other)),
    };
    give(cx, [fresh(cx.dtype(0), shape)])
}

fn diag_embed(cx: &mut Context) -> Outcome {
    let from = cx.shape(0)?;
    let (batch, last) = split_last(&from, 1)?;
    let (first, second) = (shared::axis(cx.int(2)?, from.len() + 1)?, shared::axis(cx.int(3)?, from.len() + 1)?);
    if first == second {
        fault!("a diagonal needs two different axes");
    }
    let (mut shape, side) = (owned(batch), &last[0] + cx.expr(1)?.abs());
    shape.insert(first.min(second), side.clone());
    shape.insert(first.max(second), side);
    give(cx, [fresh(cx.dtype(0), shape)])
}

fn diff(cx: &mut Context) -> Outcome {
    let order = at_least(cx, 1, 0)?;
    if cx.decide(order.equals(0), false)? {
        return give(cx, [Fact::tensor(cx.dtype(0), cx.shape(0)?)]);
    }
    cx.set_alias(0, Alias::Fresh);
    let parts = [3, 0, 4].into_iter().filter(|&part| part == 0 || cx.has(part));
    let parts = parts.map(|part| cx.fact(part)).collect::<Outcome<Facts>>()?;
    let whole = concatenated(cx, &parts, cx.int(2)?)?;
    let mut shape = owned(dims(&whole)?);
    let axis = axis_of(cx, 2, &shape)?;
    shape[axis] = (&shape[axis] - order).max(0);
    give(cx, [plain(whole.dtype, shape, &parts)])
}

fn cartesian_product(cx: &mut Context) -> Outcome {
    let inputs = tensors(cx, 0)?;
    if let ([only], [base]) = (&inputs[..], &cx.arg(0).values()[..]) {
        cx.set_alias(0, Alias::View(*base));
        return give(cx, [bare(only)]);
    }
    cx.set_alias(0, Alias::Fresh);
    let shape = [inputs.iter().map(|input| input.numel()).product(), Expr::count(inputs.len())];
    give(cx, [fresh(inputs.first().and_then(|first| first.dtype), owned(&shape))])
}

//! Attention, recurrent layers and Fourier transforms.

use super::args::*;
use super::dtypes::{complex, floating, real};
use super::view::View;
use crate::ir::{DType, Dims, Fact, show_dims};
use crate::ops::{Context, Outcome, Stop, shared};
use crate::sym::Expr;

rules! {
    scaled_dot_product_attention => attention;
    _scaled_dot_product_attention_math => explicit_attention;
    _scaled_dot_product_flash_attention_for_cpu => fused_attention;
    _scaled_dot_product_flash_attention _scaled_dot_product_efficient_attention _scaled_dot_product_cudnn_attention
    _scaled_dot_product_fused_attention_overrideable
        => |cx| attended(cx).and_then(|shape| give(cx, [strided(cx.dtype(0), shape, None)]));
    _scaled_dot_product_flash_attention_for_cpu_backward _scaled_dot_product_flash_attention_backward
    _scaled_dot_product_efficient_attention_backward _scaled_dot_product_cudnn_attention_backward
        => attention_backward;
    _native_multi_head_attention _transformer_encoder_layer_fwd => same_contiguous;
    lstm gru rnn_tanh rnn_relu => recurrent;
    lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell => cell;
    fft_fft fft_ifft fft_fft2 fft_ifft2 fft_fftn fft_ifftn _fft_c2c => |cx| fourier(cx, Half::Neither);
    fft_rfft fft_rfft2 fft_rfftn fft_ihfft fft_ihfft2 fft_ihfftn => |cx| fourier(cx, Half::Output);
    _fft_r2c => |cx| fourier(cx, if cx.flag("onesided")? { Half::Output } else { Half::Neither });
    fft_irfft fft_irfft2 fft_irfftn fft_hfft fft_hfft2 fft_hfftn _fft_c2r => |cx| fourier(cx, Half::Input);
    stft => short_time_fourier;
}

/// The shape of attention's result. It draws random numbers only for dropout.
fn attended(cx: &mut Context) -> Outcome<Dims> {
    cx.effects.random = !matches!(cx.float("dropout_p"), Ok(0.0));
    let (query, key, value) = (cx.fact(0)?, cx.fact(1)?, cx.fact(2)?);
    let (query, key, value) = (dims(&query)?, dims(&key)?, dims(&value)?);
    let ((batch, rows), (key_batch, keys), (value_batch, values)) =
        (split_last(query, 2)?, split_last(key, 2)?, split_last(value, 2)?);
    shared::same_dim(cx, &rows[1], &keys[1], [query, key])?;
    shared::same_dim(cx, &keys[0], &values[0], [key, value])?;
    // Kernels with no such flag always let several query heads share one key head.
    let shares_heads = !cx.has("enable_gqa") || cx.flag("enable_gqa")?;
    let mut shape = owned(batch);
    for other in [key_batch, value_batch].into_iter().filter(|other| *other != batch) {
        let mut other = owned(other);
        if let (true, Some(heads), Some(shared)) = (shares_heads, batch.last(), other.last_mut()) {
            cx.require(heads.modulo(&*shared).equals(0), || {
                format!("{heads} query heads cannot share {shared} key heads")
            })?;
            *shared = heads.clone();
        }
        shape = shared::broadcast(cx, &shape, &other)?;
    }
    shape.extend([rows[0].clone(), values[1].clone()]);
    Ok(shape)
}

/// Each device picks its own kernel, and each kernel its own layout, so only the file can say which one was meant.
fn attention(cx: &mut Context) -> Outcome {
    let shape = attended(cx)?;
    let result = match recorded(cx, 0).and_then(|recorded| super::strides::ordered_as(recorded, &shape)) {
        Some(strides) => strided(cx.dtype(0), shape, Some(strides)),
        None => plain(cx.dtype(0), shape, &[cx.fact(0)?]),
    };
    give(cx, [result])
}

fn explicit_attention(cx: &mut Context) -> Outcome {
    let shape = attended(cx)?;
    give(cx, [fresh(cx.dtype(0), shape)])
}

/// The second result is the log of each row's sum, stored by position and then by head.
fn fused_attention(cx: &mut Context) -> Outcome {
    let (shape, query) = (attended(cx)?, cx.fact(0)?);
    let [batch, heads, rows, _] = ranked(&query)?;
    let dtype = query.dtype.map(|dtype| if dtype == DType::Float64 { dtype } else { DType::Float32 });
    let mut sums = View::of(&fresh(dtype, owned(&[batch.clone(), rows.clone(), heads.clone()])))?;
    sums.transpose(1, 2)?;
    let strides = super::strides::cloned(&query)?.strides.filter(|_| query.shape() == Some(&shape));
    give(cx, [strided(query.dtype, shape, strides), sums.finish()])
}

fn attention_backward(cx: &mut Context) -> Outcome {
    for index in 0..3 {
        cx.set(index, strided(cx.dtype(index + 1), cx.shape(index + 1)?, None));
    }
    Ok(())
}

/// Sets the results from `first` on to new states.
fn states(cx: &mut Context, first: usize) -> Outcome {
    for (index, state) in (first..).zip(tensors(cx, "hx")?) {
        cx.set(index, plain(state.dtype, owned(dims(&state)?), &[&state]));
    }
    Ok(())
}

fn recurrent(cx: &mut Context) -> Outcome {
    cx.effects.random = cx.flag("train")? && cx.float("dropout")? != 0.0;
    let (input, hidden) = (cx.fact(0)?, tensors(cx, "hx")?);
    let [_, _, width] = ranked(hidden.first().ok_or(Stop::Unknown)?)?;
    let steps = split_last(dims(&input)?, 1)?.0;
    let mut shape = joined(steps, &[width * if cx.flag("bidirectional")? { 2 } else { 1 }]);
    // The result is computed step by step, and only then transposed.
    let is_transposed = cx.flag("batch_first")? && shape.len() == 3;
    shape.swap(0, usize::from(is_transposed));
    let mut output = View::of(&fresh(input.dtype, shape))?;
    output.transpose(0, i64::from(is_transposed))?;
    cx.set(0, output.finish());
    states(cx, 1)
}

fn cell(cx: &mut Context) -> Outcome {
    states(cx, 0)
}

/// Which side of a transform holds only the non-negative frequencies of its last axis.
#[derive(Clone, Copy, PartialEq)]
enum Half {
    Neither,
    Input,
    Output,
}

fn fourier(cx: &mut Context, half: Half) -> Outcome {
    let mut shape = cx.shape(0)?;
    let lengths = ["n", "s"].into_iter().find(|key| cx.has(*key)).map(|key| cx.exprs(key)).transpose()?;
    let count = lengths.as_ref().map_or(shape.len(), Dims::len) as i64;
    let axes = if cx.has("dim") { cx.ints("dim")? } else { (-count..0).collect() };
    let Some(&last) = axes.last() else { return Err(Stop::Unknown) };
    let last = shared::axis(last, shape.len())?;
    if half == Half::Input {
        shape[last] = number_or(cx, "last_dim_size", (&shape[last] - 1) * 2)?;
    }
    for (&axis, length) in axes.iter().zip(lengths.iter().flatten()).filter(|(_, length)| **length != -1) {
        let axis = shared::axis(axis, shape.len())?;
        shape[axis] = length.clone();
    }
    not_negative(cx, &shape)?;
    if half == Half::Output {
        shape[last] = shape[last].floor_div(2) + 1;
    }
    let dtype = cx
        .dtype(0)
        .map(floating)
        .and_then(|dtype| if half == Half::Input { Some(real(dtype)) } else { complex(dtype) });
    give(cx, [strided(dtype, shape, None)])
}

fn short_time_fourier(cx: &mut Context) -> Outcome {
    let (input, width) = (cx.fact(0)?, at_least(cx, "n_fft", 1)?);
    let (batch, length) = split_last(dims(&input)?, 1)?;
    let hop = number_or(cx, "hop_length", width.floor_div(4))?;
    let room = &length[0] + if cx.flag("center")? { width.floor_div(2) * 2 } else { Expr::ZERO } - &width;
    cx.require(room.ge(0).and(hop.gt(0)), || format!("shape {} has no frames of {width} by {hop}", show_dims(length)))?;
    let is_complex = |fact: &Fact| fact.dtype.map(DType::is_complex).ok_or(Stop::Unknown);
    let is_complex = is_complex(&input)? || (cx.has("window") && is_complex(&*cx.fact("window")?)?);
    let flag_or = |key: &str, default: bool| cx.int_or(key, default.into()).map(|value| value != 0);
    let bins = if flag_or("onesided", !is_complex)? { width.floor_div(2) + 1 } else { width };
    let mut shape = joined(batch, &[bins, room.floor_div(hop) + 1]);
    let stays_complex = flag_or("return_complex", is_complex)?;
    shape.extend((!stays_complex).then_some(Expr::int(2)));
    give(cx, [strided(if stays_complex { input.dtype.and_then(complex) } else { input.dtype.map(real) }, shape, None)])
}

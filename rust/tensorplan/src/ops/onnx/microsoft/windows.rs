//! Convolutions and pools that are fused, quantised, or have their channels last.

use super::{SAME, agree, shaped};
use crate::error::err;
use crate::ir::{Dims, show_dims};
use crate::ops::onnx::row::Class::Plain;
use crate::ops::onnx::row::Type::Like;
use crate::ops::onnx::row::{Row, row};
use crate::ops::onnx::support::{assume, optional, same_shape};
use crate::ops::onnx::window::{self, Padding};
use crate::ops::shared::Window;
use crate::ops::{Context, Outcome, Stop};
use crate::sym::Expr;

pub(super) const ROWS: &[Row] = &[
    row("FusedConv", Plain, SAME, |cx| window::conv(cx, 1)),
    row("NhwcConv NhwcFusedConv", Plain, SAME, |cx| convolution(cx, 1, true)),
    row("QLinearConv", Plain, &[Like(7)], |cx| convolution(cx, 3, false)),
    row("QLinearAveragePool MaxpoolWithMask", Plain, SAME, |cx| pool(cx, cx.flag("channels_last")?)),
    row("NhwcMaxPool", Plain, SAME, |cx| pool(cx, true)),
    row("QLinearGlobalAveragePool", Plain, SAME, |cx| {
        let mut image = Image::of(cx, 0, cx.flag("channels_last")?)?;
        image.sizes.fill(Expr::ONE);
        image.give(cx)
    }),
    row("ConvTransposeWithDynamicPads", Plain, SAME, |cx| window::conv_transpose(cx, optional(cx, 2)?)),
    row("CausalConvWithState", Plain, SAME, causal),
];

/// The shape of a batch of images, or of a convolution's filters.
struct Image {
    batch: Expr,
    channels: Expr,
    sizes: Dims,
    channels_last: bool,
}

impl Image {
    fn of(cx: &Context, input: usize, channels_last: bool) -> Outcome<Self> {
        let shape = cx.shape(input)?;
        let (([batch, sizes @ .., channels], true) | ([batch, channels, sizes @ ..], false)) =
            (&shape[..], channels_last)
        else {
            return Err(err!(Shape, "input {input} has shape {}, with no batch and channels", show_dims(&shape)).into());
        };
        Ok(Self { batch: batch.clone(), channels: channels.clone(), sizes: sizes.into(), channels_last })
    }

    fn give(self, cx: &mut Context) -> Outcome {
        let mut shape = self.sizes;
        shape.insert(if self.channels_last { shape.len() } else { 0 }, self.channels);
        shape.insert(0, self.batch);
        shaped(cx, 0, shape)
    }
}

/// Replaces each size by the number of places that the kernel has in it.
fn slide(cx: &mut Context, sizes: &mut [Expr], kernel: &[Expr]) -> Outcome {
    agree(cx, "number of spatial dims", &Expr::count(sizes.len()), &Expr::count(kernel.len()))?;
    let is_same = window::padding(cx)? == Padding::Same;
    let ceil = cx.flag("ceil_mode")?;
    for (size, window) in sizes.iter_mut().zip(window::windows(cx, kernel)?) {
        let Window { before, after, stride, dilation, .. } = &window;
        cx.require(before.ge(0).and(after.ge(0)), || format!("pads of {before} and {after} must not be negative"))?;
        let slack = window.slack(size);
        *size = match is_same {
            true if *dilation == 1 => size.ceil_div(stride),
            // With a dilation, the kernels pad in another way than the standard says.
            true => Expr::UNKNOWN,
            false if ceil || assume(cx, slack.ge(0)) => window.count(size, ceil),
            // The division is C's, so a kernel that hangs over by less than a stride still has one place.
            false => slack.trunc_div(stride) + 1,
        };
    }
    Ok(())
}

/// With `all_last`, the filters too have their channels last.
pub(super) fn convolution(cx: &mut Context, weight: usize, all_last: bool) -> Outcome {
    let mut image = Image::of(cx, 0, all_last || cx.flag("channels_last")?)?;
    // NhwcFusedConv has its filters in either order, by execution provider; `kernel_shape` holds for both.
    let mut filters = Image::of(cx, weight, all_last)?;
    if cx.has("kernel_shape") {
        filters.sizes = window::per_axis(cx, "kernel_shape", image.sizes.len(), 1)?;
    } else if &*cx.op().name == "NhwcFusedConv" {
        return Err(Stop::Unknown);
    }
    if !all_last {
        agree(cx, "number of channels", &image.channels, &(filters.channels * cx.int_or("group", 1)?))?;
    }
    slide(cx, &mut image.sizes, &filters.sizes)?;
    Image { channels: filters.batch, ..image }.give(cx)
}

pub(super) fn pool(cx: &mut Context, channels_last: bool) -> Outcome {
    let mut image = Image::of(cx, 0, channels_last)?;
    slide(cx, &mut image.sizes, &cx.exprs("kernel_shape")?)?;
    image.give(cx)
}

/// Only the plain form: one spatial dim, and a state of just the inputs that the next step needs.
fn causal(cx: &mut Context) -> Outcome {
    for extension in ["input_channels", "channels_last", "state_channels_last", "state_window", "state_length"] {
        if cx.flag(extension)? {
            return Err(Stop::Unknown);
        }
    }
    if cx.int_or("ndim", 1)? == 1 { window::causal_conv_with_state(cx) } else { same_shape(cx) }
}

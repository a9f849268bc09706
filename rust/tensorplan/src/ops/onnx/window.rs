//! Convolutions and pools: a window that slides over the axes after batch and channels.

use super::support::{
    agree, assume, at_least, check_length, check_sizes, dims, divided, give, of_rank, optional, positive, shaped,
    unknown_dims,
};
use crate::error::err;
use crate::ir::{Dims, show_dims};
use crate::ops::shared::Window;
use crate::ops::{Context, Outcome, Stop};
use crate::sym::Expr;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Padding {
    Stated,
    Valid,
    Same,
}

pub(super) fn padding(cx: &Context) -> Outcome<Padding> {
    match cx.text("auto_pad") {
        None | Some("" | "NOTSET") => Ok(Padding::Stated),
        Some("VALID") => Ok(Padding::Valid),
        Some("SAME_UPPER" | "SAME_LOWER") => Ok(Padding::Same),
        Some(other) => Err(err!(Graph, "auto_pad is {other:?}, not NOTSET, VALID, SAME_UPPER or SAME_LOWER").into()),
    }
}

/// An attribute with `length` entries, each `default` if it is absent.
pub(super) fn per_axis(cx: &Context, attribute: &str, length: usize, default: i64) -> Outcome<Dims> {
    match optional(cx, attribute)?.filter(|given| !given.is_empty()) {
        Some(given) => Ok(check_length(attribute, &given, length).map(|()| given)?),
        None => Ok(smallvec::smallvec![Expr::int(default); length]),
    }
}

pub(super) fn windows(cx: &mut Context, kernel: &[Expr]) -> Outcome<Vec<Window>> {
    let rank = kernel.len();
    let (strides, dilations) = (per_axis(cx, "strides", rank, 1)?, per_axis(cx, "dilations", rank, 1)?);
    for (what, list) in [("kernel", kernel), ("strides", &strides), ("dilations", &dilations)] {
        let valid = Expr::all(list.iter().map(|entry| if entry.is_float() { Expr::ZERO } else { entry.ge(1) }));
        cx.require(valid, || format!("each of {what} {} must be at least 1", show_dims(list)))?;
    }
    let stated = padding(cx)? == Padding::Stated;
    let pads = if stated { per_axis(cx, "pads", 2 * rank, 0)? } else { smallvec::smallvec![Expr::ZERO; 2 * rank] };
    let window = |axis: usize| Window {
        kernel: kernel[axis].clone(),
        stride: strides[axis].clone(),
        dilation: dilations[axis].clone(),
        before: pads[axis].clone(),
        after: pads[rank + axis].clone(),
    };
    Ok((0..rank).map(window).collect())
}

/// The shapes of the input and the weights, which have one rank, and the windows.
fn operands(cx: &mut Context, weights: usize) -> Outcome<(Dims, Dims, Vec<Window>)> {
    let rank = at_least(cx, 0, 3)
        .or_else(|stop| if matches!(stop, Stop::Unknown) { at_least(cx, weights, 3) } else { Err(stop) })?
        .len();
    let (input, filter) = (of_rank(cx, 0, rank)?, of_rank(cx, weights, rank)?);
    let kernel =
        optional(cx, "kernel_shape")?.filter(|kernel| !kernel.is_empty()).unwrap_or_else(|| filter[2..].into());
    check_length("kernel_shape", &kernel, rank - 2)?;
    for (stated, actual) in kernel.iter().zip(&filter[2..]) {
        let fault = || format!("kernel_shape {} is not that of weights {}", show_dims(&kernel), show_dims(&filter));
        cx.require(stated.equals(actual), fault)?;
    }
    let windows = windows(cx, &kernel)?;
    Ok((input, filter, windows))
}

/// A convolution of the first input with the input at `weights`.
pub(super) fn conv(cx: &mut Context, weights: usize) -> Outcome {
    let (input, filter, windows) = operands(cx, weights)?;
    agree(cx, (0, &input[1]), (weights, &(&filter[1] * positive(cx, "group", 1)?)))?;
    let (same, mut dims) = (padding(cx)? == Padding::Same, input.clone());
    dims[1] = filter[0].clone();
    for (size, window) in dims[2..].iter_mut().zip(&windows) {
        if !same {
            let fault = || format!("shape {} is too small for weights {}", show_dims(&input), show_dims(&filter));
            cx.require(window.slack(size).ge(0), fault)?;
        }
        *size = if same { size.ceil_div(&window.stride) } else { window.count(size, false) };
    }
    give(cx, 0, dims)
}

/// `pads` replace the attribute of that name.
pub(super) fn conv_transpose(cx: &mut Context, pads: Option<Dims>) -> Outcome {
    let (mut dims, filter, mut windows) = operands(cx, 1)?;
    if let Some(pads) = pads.filter(|_| matches!(padding(cx), Ok(Padding::Stated))) {
        check_length("pads", &pads, 2 * windows.len())?;
        let (before, after) = pads.split_at(windows.len());
        for (window, (before, after)) in windows.iter_mut().zip(before.iter().zip(after)) {
            (window.before, window.after) = (before.clone(), after.clone());
        }
    }
    agree(cx, (0, &dims[1]), (1, &filter[0]))?;
    dims[1] = &filter[1] * positive(cx, "group", 1)?;
    if let Some(stated) = optional(cx, "output_shape")?.filter(|stated| !stated.is_empty()) {
        let spatial = if stated.len() == dims.len() { &stated[2..] } else { &stated };
        check_length("output_shape", spatial, windows.len())?;
        dims[2..].clone_from_slice(spatial);
    } else {
        let (same, extra) = (padding(cx)? == Padding::Same, per_axis(cx, "output_padding", windows.len(), 0)?);
        for ((size, window), extra) in dims[2..].iter_mut().zip(&windows).zip(&extra) {
            let (whole, scaled) = (window.transposed(size, extra), &*size * &window.stride);
            // ONNX Runtime pads down to the size that SAME asks for, but never up.
            *size = if same {
                cx.disputed("a transposed convolution with SAME padding", &scaled, &scaled.min(whole))
            } else {
                whole
            };
        }
    }
    shaped(cx, 0, dims)
}

/// The shape of the input, and the windows of `kernel_shape`.
fn pooled(cx: &mut Context) -> Outcome<(Dims, Vec<Window>)> {
    let kernel = cx.exprs("kernel_shape")?;
    cx.limits().check_rank(kernel.len())?;
    Ok((of_rank(cx, 0, kernel.len() + 2)?, windows(cx, &kernel)?))
}

pub(super) fn pool(cx: &mut Context) -> Outcome {
    let ((mut dims, windows), padding, ceil) = (pooled(cx)?, padding(cx)?, cx.flag("ceil_mode")?);
    for (size, window) in dims[2..].iter_mut().zip(&windows) {
        if padding == Padding::Same {
            // ONNX Runtime pads for the kernel as it is before dilation.
            let count = size.ceil_div(&window.stride);
            let unpadded = window.span() - &window.kernel;
            let slack = (&count - 1) * &window.stride - &unpadded;
            let runtime = if ceil { slack.ceil_div(&window.stride) } else { slack.trunc_div(&window.stride) } + 1;
            *size =
                if unpadded == 0 { count } else { cx.disputed("a dilated pool with SAME padding", &count, &runtime) };
            continue;
        }
        let slack = window.slack(size);
        let count = window.count(size, ceil);
        *size = if ceil && padding == Padding::Valid {
            cx.disputed("a pool with VALID padding and ceil_mode", &window.count(size, false), &count)
        } else if ceil || window.stride == 1 || assume(cx, slack.ge(0)) {
            count
        } else {
            cx.disputed("a pool whose window overhangs its input", &count, &(slack.trunc_div(&window.stride) + 1))
        };
    }
    check_sizes(cx, &dims)?;
    give(cx, 1, dims.iter().cloned())?;
    give(cx, 0, dims)
}

pub(super) fn global_pool(cx: &mut Context) -> Outcome {
    let mut dims = at_least(cx, 0, 2)?;
    dims[2..].fill(Expr::ONE);
    give(cx, 0, dims)
}

pub(super) fn max_unpool(cx: &mut Context) -> Outcome {
    let (mut dims, windows) = pooled(cx)?;
    give(cx, 0, unknown_dims(dims.len()))?;
    if let Some(stated) = optional(cx, 2)? {
        check_length("output_shape", &stated, dims.len())?;
        dims = stated;
    } else {
        dims[2..].iter_mut().zip(&windows).for_each(|(size, window)| *size = window.transposed(size, &Expr::ZERO));
    }
    shaped(cx, 0, dims)
}

pub(super) fn col2im(cx: &mut Context) -> Outcome {
    let ([batch, columns, _], image, block) = (dims(cx, 0)?, cx.exprs(1)?, cx.exprs(2)?);
    check_length("block_shape", &block, image.len())?;
    check_sizes(cx, &[&image[..], &block[..]].concat())?;
    let channels = divided(cx, &columns, block.iter().product::<Expr>())?;
    give(cx, 0, [batch, channels].into_iter().chain(image))
}

pub(super) fn causal_conv_with_state(cx: &mut Context) -> Outcome {
    let ([batch, channels, length], [filters, _, kernel]) = (dims(cx, 0)?, dims(cx, 1)?);
    let channels = agree(cx, (0, &channels), (1, &filters))?;
    let state = [batch.clone(), channels.clone(), (kernel - 1) * positive(cx, "dilation", 1)?];
    check_sizes(cx, &state)?;
    give(cx, 1, state)?;
    give(cx, 0, [batch, channels, length])
}

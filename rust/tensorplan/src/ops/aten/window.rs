//! Operators over the spatial axes of images: convolutions, pools, resampling and patches.

use super::args::*;
use super::strides::{formatted, is_row_major, suggested_format};
use crate::ir::{DType, Dims, Fact, MemoryFormat, show_dims};
use crate::ops::shared::{self, Window};
use crate::ops::{Context, Outcome};
use crate::sym::Expr;

rules! {
    conv1d conv2d conv3d _convolution_mode => |cx| convolve(cx, false);
    conv_transpose1d conv_transpose2d conv_transpose3d => |cx| convolve(cx, true);
    convolution _convolution convolution_overrideable => |cx| convolve(cx, cx.flag("transposed")?);
    convolution_backward => convolve_backward;
    max_pool1d max_pool1d_with_indices avg_pool1d => |cx| pool(cx, 1);
    max_pool2d max_pool2d_with_indices avg_pool2d => |cx| pool(cx, 2);
    max_pool3d max_pool3d_with_indices avg_pool3d => |cx| pool(cx, 3);
    adaptive_avg_pool1d adaptive_max_pool1d => |cx| resize(cx, 1);
    adaptive_avg_pool2d _adaptive_avg_pool2d adaptive_max_pool2d max_unpool2d => |cx| resize(cx, 2);
    adaptive_avg_pool3d _adaptive_avg_pool3d adaptive_max_pool3d max_unpool3d => |cx| resize(cx, 3);
    upsample_nearest1d _upsample_nearest_exact1d upsample_linear1d => |cx| upsample(cx, 1);
    upsample_nearest2d _upsample_nearest_exact2d upsample_bilinear2d _upsample_bilinear2d_aa upsample_bicubic2d
    _upsample_bicubic2d_aa _upsample_lanczos2d_aa
        => |cx| upsample(cx, 2);
    upsample_nearest3d _upsample_nearest_exact3d upsample_trilinear3d => |cx| upsample(cx, 3);
    max_pool2d_with_indices_backward max_pool2d_backward max_pool3d_with_indices_backward avg_pool2d_backward
    avg_pool3d_backward _adaptive_avg_pool2d_backward _adaptive_avg_pool3d_backward adaptive_max_pool2d_backward
    adaptive_max_pool3d_backward reflection_pad1d_backward reflection_pad2d_backward reflection_pad3d_backward
    replication_pad1d_backward replication_pad2d_backward replication_pad3d_backward glu_backward
        => |cx| give(cx, [plain(cx.dtype(1), cx.shape(1)?, &[cx.fact(1)?])]);
    upsample_nearest1d_backward upsample_nearest2d_backward upsample_nearest3d_backward upsample_linear1d_backward
    upsample_bilinear2d_backward upsample_bicubic2d_backward upsample_trilinear3d_backward
    _upsample_nearest_exact1d_backward _upsample_nearest_exact2d_backward _upsample_nearest_exact3d_backward
    _upsample_bilinear2d_aa_backward _upsample_bicubic2d_aa_backward
        => |cx| sizes(cx, "input_size").and_then(|shape| give(cx, [plain(cx.dtype(0), shape, &[cx.fact(0)?])]));
    grid_sampler grid_sampler_2d grid_sampler_3d => grid_sample;
    affine_grid_generator => affine_grid;
    im2col => image_to_columns;
    col2im => columns_to_image;
}

/// An argument with a number for each of `count` axes, or one for all, or none for `default`.
fn per_axis(cx: &Context, key: &str, count: usize, default: &[Expr]) -> Outcome<Dims> {
    let given = if cx.has(key) && cx.text(key).is_none() { cx.exprs(key)? } else { Dims::new() };
    match if given.is_empty() { default } else { &given[..] } {
        [all] => Ok(Dims::from_elem(all.clone(), count)),
        each if each.len() == count => Ok(owned(each)),
        other => fault!("{key} is {}, but there are {count} spatial axes", show_dims(other)),
    }
}

fn windows(cx: &mut Context, kernel: &[Expr], default_stride: &[Expr]) -> Outcome<smallvec::SmallVec<[Window; 2]>> {
    let count = kernel.len();
    let (strides, dilations) =
        (per_axis(cx, "stride", count, default_stride)?, per_axis(cx, "dilation", count, &[Expr::ONE])?);
    let paddings = per_axis(cx, "padding", count, &[Expr::ZERO])?;
    let is_valid = Expr::all(
        strides.iter().chain(&dilations).map(|step| step.gt(0)).chain(paddings.iter().map(|padding| padding.ge(0))),
    );
    cx.require(is_valid, || "strides and dilations must be positive, and padding not negative".into())?;
    let axes = kernel.iter().cloned().zip(strides).zip(dilations).zip(paddings);
    Ok(axes
        .map(|(((kernel, stride), dilation), before)| Window {
            kernel,
            stride,
            dilation,
            after: before.clone(),
            before,
        })
        .collect())
}

/// The leading dims of an image, which are its channels and perhaps a batch before them, and its spatial dims.
fn image(shape: &[Expr], spatial: usize) -> Outcome<(&[Expr], &[Expr])> {
    if !(spatial + 1..=spatial + 2).contains(&shape.len()) {
        fault!("shape {} is no image with {spatial} spatial axes", show_dims(shape));
    }
    Ok(split_last(shape, spatial)?)
}

fn not_empty(cx: &mut Context, size: Expr, input: &[Expr], kernel: &[Expr]) -> Outcome<Expr> {
    cx.require(size.gt(0), || {
        format!("shape {} is too small for a kernel of {}", show_dims(input), show_dims(kernel))
    })?;
    Ok(size)
}

/// A convolution is channels-last if its input or weight is. Beyond batches of 2D images that depends on the kernel.
fn convolved(input: &Fact, weight: &Fact, shape: Dims) -> Outcome<Fact> {
    let formats = [suggested_format(input), suggested_format(weight)];
    let format = match (input.rank(), weight.rank()) {
        _ if is_row_major(input) && is_row_major(weight) => Some(MemoryFormat::Contiguous),
        (_, Some(3)) => is_row_major(weight).then_some(MemoryFormat::Contiguous),
        (Some(4), Some(4)) if formats.contains(&Some(MemoryFormat::ChannelsLast)) && input.numel() != 0 => {
            Some(MemoryFormat::ChannelsLast)
        }
        (a, b) => (a == b && formats == [Some(MemoryFormat::Contiguous); 2]).then_some(MemoryFormat::Contiguous),
    };
    formatted(input.dtype, shape, format)
}

fn convolve(cx: &mut Context, is_transposed: bool) -> Outcome {
    let (input, weight, groups) = (cx.fact(0)?, cx.fact(1)?, at_least(cx, "groups", 1)?);
    let (from, filters) = (dims(&input)?, dims(&weight)?);
    let [first, second, kernel @ ..] = filters else {
        fault!("a weight of shape {} has no kernel", show_dims(filters))
    };
    let (leading, spatial) = image(from, kernel.len())?;
    let (batch, channels) = split_last(leading, 1)?;
    let (taken, given) =
        if is_transposed { (first.clone(), second * groups) } else { (second * groups, first.clone()) };
    shared::same_dim(cx, &channels[0], &taken, [from, filters])?;
    let extra =
        if is_transposed { per_axis(cx, "output_padding", kernel.len(), &[Expr::ZERO])? } else { ones(kernel.len()) };
    let mut shape = joined(batch, &[given]);
    for ((window, size), extra) in windows(cx, kernel, &[Expr::ONE])?.iter().zip(spatial).zip(&extra) {
        let count = match cx.text("padding") {
            Some("same") => size.clone(),
            _ if is_transposed => window.transposed(size, extra),
            _ => window.count(size, false),
        };
        shape.push(not_empty(cx, count, from, kernel)?);
    }
    give(cx, [convolved(&input, &weight, shape)?])
}

fn convolve_backward(cx: &mut Context) -> Outcome {
    let (input, weight) = (cx.fact(1)?, cx.fact(2)?);
    let filters = owned(dims(&weight)?);
    let channels = cx.shape(0)?.get(1).cloned().unwrap_or_default();
    let inputs = [input.clone(), weight.clone()];
    give(
        cx,
        [
            plain(input.dtype, owned(dims(&input)?), &inputs),
            plain(weight.dtype, filters, &inputs),
            fresh(weight.dtype, owned(&[channels])),
        ],
    )
}

/// Sets a result, and the indices of its elements where the node has a second.
fn with_indices(cx: &mut Context, result: Fact) -> Outcome {
    if cx.results.len() > 1 {
        cx.set(1, Fact { dtype: Some(DType::Int64), ..result.clone() });
    }
    give(cx, [result])
}

fn pool(cx: &mut Context, axes: usize) -> Outcome {
    let (input, kernel, ceil) = (cx.fact(0)?, per_axis(cx, "kernel_size", axes, &[])?, cx.flag("ceil_mode")?);
    let from = dims(&input)?;
    let (leading, spatial) = image(from, axes)?;
    let mut shape = owned(leading);
    for (window, size) in windows(cx, &kernel, &kernel)?.iter().zip(spatial) {
        shape.push(not_empty(cx, window.count(size, ceil), from, &kernel)?);
    }
    with_indices(cx, image_like(&input, axes, shape)?)
}

fn resize(cx: &mut Context, axes: usize) -> Outcome {
    let (input, spatial) = (cx.fact(0)?, per_axis(cx, "output_size", axes, &[])?);
    not_negative(cx, &spatial)?;
    let shape = joined(split_last(dims(&input)?, axes)?.0, &spatial);
    with_indices(cx, image_like(&input, axes, shape)?)
}

fn upsample(cx: &mut Context, axes: usize) -> Outcome {
    let input = cx.fact(0)?;
    let (leading, spatial) = image(dims(&input)?, axes)?;
    let spatial = match cx.has("output_size") {
        true => per_axis(cx, "output_size", axes, &[])?,
        false => spatial
            .iter()
            .zip(per_axis(cx, "scale_factors", axes, &[])?)
            .map(|(size, by)| (size * by).floor())
            .collect(),
    };
    cx.require(Expr::all(spatial.iter().map(|size| size.gt(0))), || {
        format!("the new size {} is empty", show_dims(&spatial))
    })?;
    give(cx, [formatted(input.dtype, joined(leading, &spatial), suggested_format(&input))?])
}

fn grid_sample(cx: &mut Context) -> Outcome {
    let (from, grid) = (cx.shape(0)?, cx.shape(1)?);
    let ([batch, channels, ..], [other, spatial @ .., _], true) = (&from[..], &grid[..], from.len() == grid.len())
    else {
        fault!("shape {} cannot be sampled by a grid of shape {}", show_dims(&from), show_dims(&grid));
    };
    let batch = shared::same_dim(cx, batch, other, [&from, &grid])?;
    give(cx, [fresh(cx.dtype(0), joined(&[batch, channels.clone()], spatial))])
}

fn affine_grid(cx: &mut Context) -> Outcome {
    let size = sizes(cx, 1)?;
    let [batch, _, spatial @ ..] = &size[..] else { fault!("{} is not the shape of an image", show_dims(&size)) };
    let shape = [batch].into_iter().chain(spatial).cloned().chain([Expr::count(spatial.len())]);
    give(cx, [fresh(cx.dtype(0), shape.collect())])
}

/// The elements of one patch of one channel, and the number of patches.
fn patches(cx: &mut Context, spatial: &[Expr]) -> Outcome<(Expr, Expr)> {
    let (kernel, mut count) = (per_axis(cx, "kernel_size", 2, &[])?, Expr::ONE);
    cx.require(Expr::all(kernel.iter().map(|size| size.gt(0))), || {
        format!("the kernel {} is empty", show_dims(&kernel))
    })?;
    for (window, size) in windows(cx, &kernel, &[Expr::ONE])?.iter().zip(spatial) {
        count = count * not_empty(cx, window.count(size, false), spatial, &kernel)?;
    }
    Ok((kernel.iter().product(), count))
}

fn image_to_columns(cx: &mut Context) -> Outcome {
    let from = cx.shape(0)?;
    let (leading, spatial) = image(&from, 2)?;
    let ((batch, channels), (area, count)) = (split_last(leading, 1)?, patches(cx, spatial)?);
    give(cx, [fresh(cx.dtype(0), joined(batch, &[&channels[0] * area, count]))])
}

fn columns_to_image(cx: &mut Context) -> Outcome {
    let (from, spatial) = (cx.shape(0)?, per_axis(cx, "output_size", 2, &[])?);
    not_negative(cx, &spatial)?;
    let ((batch, columns), (area, count)) = (split_last(&from, 2)?, patches(cx, &spatial)?);
    cx.require(columns[0].modulo(&area).equals(0).and(columns[1].equals(count)), || {
        format!("shape {} is not the patches of an image of {}", show_dims(&from), show_dims(&spatial))
    })?;
    give(cx, [fresh(cx.dtype(0), joined(&joined(batch, &[columns[0].floor_div(area)]), &spatial))])
}

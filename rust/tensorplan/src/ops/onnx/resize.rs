//! Operators that sample an image at a new size.

use super::contents::stored_as;
use super::support::{
    agree, at_least, check_length, check_sizes, dims, distinct_axes, give, give_from_data, listed, of_rank, optional,
    positive,
};
use crate::error::err;
use crate::ir::{DType, Dims};
use crate::ops::{Context, Outcome};
use crate::sym::Expr;

/// `floor(size * scale)`. ONNX Runtime multiplies in float32, and ONNX's reference in float64.
fn scaled(cx: &mut Context, size: &Expr, scale: &Expr) -> Outcome<Expr> {
    cx.require(scale.gt(0), || format!("a scale of {scale} is not above 0"))?;
    let exact = size * scale;
    // A product with a power of two is exact.
    if scale.as_dyadic().is_some_and(|(top, _)| top.as_int().is_some_and(|top| top.count_ones() == 1)) {
        return Ok(exact.floor());
    }
    let single = stored_as(cx, exact.clone(), DType::Float32);
    cx.disputed("a resized axis", &exact.floor(), &single.floor());
    Ok(size.scaled(scale))
}

/// The sizes that fit inside or around `target` at one scale for all axes.
fn keeping_aspect(sizes: &[Expr], target: &[Expr], inside: bool) -> Dims {
    let scales = target.iter().zip(sizes).map(|(to, from)| to.true_div(from).to_f32());
    let scale = scales.reduce(|a, b| if inside { a.min(b) } else { a.max(b) }).unwrap_or_default();
    sizes.iter().map(|size| ((size * &scale).to_f32() + Expr::float(0.5)).floor()).collect()
}

/// Resize and Upsample.
pub(super) fn resize(cx: &mut Context) -> Outcome {
    let mut dims = cx.shape(0)?;
    let axes = distinct_axes(optional(cx, "axes")?.as_deref(), dims.len())?;
    let old: Dims = axes.iter().map(|&axis| std::mem::take(&mut dims[axis])).collect();
    give(cx, 0, dims.iter().cloned())?;
    let new = if let Some(target) = optional(cx, 3)?.filter(|target| !target.is_empty()) {
        check_length("sizes", &target, axes.len())?;
        check_sizes(cx, &target)?;
        match cx.text("keep_aspect_ratio_policy") {
            Some(policy @ ("not_larger" | "not_smaller")) => keeping_aspect(&old, &target, policy == "not_larger"),
            _ => target,
        }
    } else {
        let input = if cx.op().version < 11 || &*cx.op().name == "Upsample" { 1 } else { 2 };
        let scales = listed(cx, "scales", input)?.ok_or_else(|| err!(Graph, "it has neither scales nor sizes"))?;
        check_length("scales", &scales, axes.len())?;
        old.iter().zip(&scales).map(|(size, scale)| scaled(cx, size, scale)).collect::<Outcome<_>>()?
    };
    axes.into_iter().zip(new).for_each(|(axis, size)| dims[axis] = size);
    give_from_data(cx, dims)
}

pub(super) fn grid_sample(cx: &mut Context) -> Outcome {
    let grid = at_least(cx, 1, 3)?;
    let input = of_rank(cx, 0, grid.len())?;
    let batch = agree(cx, (0, &input[0]), (1, &grid[0]))?;
    give(cx, 0, [batch, input[1].clone()].into_iter().chain(grid[1..grid.len() - 1].iter().cloned()))
}

pub(super) fn affine_grid(cx: &mut Context) -> Outcome {
    let size = cx.exprs(1)?;
    check_length("size", &size, size.len().clamp(4, 5))?;
    check_sizes(cx, &size)?;
    let [batch, _, _] = dims(cx, 0)?;
    let batch = if size[0].is_known() { size[0].clone() } else { batch };
    give(cx, 0, [batch].into_iter().chain(size[2..].iter().cloned()).chain([Expr::count(size.len() - 2)]))
}

/// One pooled image for each region.
pub(super) fn regions(cx: &mut Context, pooled: Dims) -> Outcome {
    let ([_, channels, _, _], [regions, _]) = (dims(cx, 0)?, dims(cx, 1)?);
    check_length("pooled_shape", &pooled, 2)?;
    check_sizes(cx, &pooled)?;
    give(cx, 0, [regions, channels].into_iter().chain(pooled))
}

pub(super) fn roi_align(cx: &mut Context) -> Outcome {
    let pooled = [positive(cx, "output_height", 1)?, positive(cx, "output_width", 1)?];
    regions(cx, pooled.into_iter().map(Expr::int).collect())
}

pub(super) fn max_roi_pool(cx: &mut Context) -> Outcome {
    regions(cx, cx.exprs("pooled_shape")?)
}

pub(super) fn image_decoder(cx: &mut Context) -> Outcome {
    let channels = if cx.text("pixel_format") == Some("Grayscale") { 1 } else { 3 };
    give_from_data(cx, [Expr::UNKNOWN, Expr::UNKNOWN, Expr::int(channels)])
}

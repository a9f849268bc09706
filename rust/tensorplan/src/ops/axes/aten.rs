//! The axis rules of PyTorch's operators. An in-place variant shares its operator's rule.

use std::sync::LazyLock;

use super::shared::*;
use super::{Axes, AxisRow, Change, ELEMENTWISE, Effort, Site, Split, Window, heavy, light};
use crate::ir::{OpName, ValueId};
use crate::ops::Operator;
use crate::ops::index::Index;
use crate::sym::Expr;

const ROWS: &[AxisRow] = &[
    light("alias detach contiguous to _to_copy type_as dropout", same_axis),
    light("full_like zeros_like ones_like empty_like", same_axis),
    light("relu relu6 hardtanh leaky_relu silu gelu hardswish hardsigmoid sigmoid tanh elu clamp clamp_min", broadcast),
    light("add sub mul div masked_fill", broadcast),
    light("prelu _native_batch_norm_legit_no_training", |site, axis| {
        same_axis(site, axis).filter(|_| axis != 1 && has_known_statistics(site))
    }),
    light("batch_norm", |site, axis| {
        same_axis(site, axis).filter(|_| axis != 1 && site.int_or("training", 1) == Some(0))
    }),
    light("layer_norm native_layer_norm rms_norm", |site, axis| {
        let normalised = site.numbers("normalized_shape")?.len();
        Some(
            same_axis(site, axis)
                .filter(|_| axis + normalised < site.result.len() && has_known_statistics(site))?
                .for_all_results(),
        )
    }),
    light("group_norm", |site, axis| batch_only(site, axis).filter(|_| site.result.len() > 2)),
    light("softmax _softmax _safe_softmax log_softmax _log_softmax cumsum glu slice narrow", |site, axis| {
        other_axis(site, axis, "dim", 0)
    }),
    light("split split_with_sizes chunk", |site, axis| Some(other_axis(site, axis, "dim", 0)?.for_all_results())),
    light("sum mean amax amin var logsumexp linalg_vector_norm any argmax select", |site, axis| {
        reduced(site, axis, &site.axes("dim", site.rank(0)?)?)
    }),
    light("unbind", |site, axis| reduced(site, axis, &[site.axis_or("dim", 0, site.rank(0)?)?])),
    light("view _unsafe_view reshape unflatten squeeze", |site, axis| {
        reshaped(site, axis).filter(|_| site.arg("dtype").is_none())
    }),
    light("flatten unsqueeze", regrouped),
    light("expand", expanded),
    light("permute", |site, axis| from_axis(site, axis, *site.axes("dims", site.result.len())?.get(axis)?)),
    light("transpose", |site, axis| {
        let rank = site.result.len();
        let pair = [site.axis_or("dim0", 0, rank)?, site.axis_or("dim1", 0, rank)?];
        from_axis(site, axis, pair.iter().position(|&one| one == axis).map_or(axis, |place| pair[1 - place]))
    }),
    light("cat", |site, axis| concatenated(site, axis, site.axis_or("dim", 0, site.result.len())?)),
    light("stack", |site, axis| {
        let along = site.axis_or("dim", 0, site.result.len())?;
        let needs = site.operands(0).map(|operand| rows(site, axis, operand, axis - usize::from(axis > along)));
        needs.collect::<Option<Vec<_>>>().filter(|_| axis != along).map(Split::of)
    }),
    light("roll", |site, axis| {
        let rolled = site.axes("dims", site.result.len())?;
        same_axis(site, axis).filter(|_| !rolled.is_empty() && !rolled.contains(&axis))
    }),
    light("embedding", |site, axis| gathered(site, axis, 0, 1, 0).filter(|_| axis + 1 < site.result.len())),
    light("pad constant_pad_nd", pad),
    light("adaptive_avg_pool2d _adaptive_avg_pool2d", |site, axis| {
        batch_only(site, axis).filter(|_| site.result.len() == 4)
    }),
    light("upsample_nearest2d", |site, axis| upsample(site, axis, 0)),
    light("upsample_bilinear2d", |site, axis| upsample(site, axis, 1)),
    light("pixel_shuffle", |site, axis| match site.result.len() - axis {
        1 | 2 => enlarged(site, axis, 0),
        3 => None,
        _ => same_axis(site, axis),
    }),
    heavy(
        "linear",
        |site, axis| leading(site, axis).filter(|_| site.rank("bias").unwrap_or(0) <= 1),
        |site| last_dim(site, 0),
    ),
    heavy("matmul mm bmm", |site, axis| product(site, axis, 0, 1), |site| last_dim(site, 0)),
    heavy("addmm baddbmm", added_product, |site| last_dim(site, 1)),
    heavy("einsum", |site, axis| einsum(site, axis, site.text(0)?), |site| einsum_depth(site, site.text(0)?)),
    heavy("conv1d conv2d conv3d convolution", |site, axis| convolution(site, axis, false), |site| filter_size(site, 1)),
    heavy("conv_transpose1d conv_transpose2d", |site, axis| convolution(site, axis, true), |site| filter_size(site, 1)),
    heavy("max_pool2d max_pool2d_with_indices avg_pool2d", pool, |site| {
        Some(Effort::of_depth(site.numbers("kernel_size")?.iter().product()))
    }),
    heavy(
        "scaled_dot_product_attention",
        |site, axis| attention(site, axis, "attn_mask", site.int_or("is_causal", 0)? != 0),
        |site| Some(Effort::of_depth(site.shape(1)?.iter().nth_back(1)? * 2)),
    ),
];

const QUANTIZED: &[AxisRow] = &[light("quantize_per_tensor dequantize_per_tensor", same_axis)];

static INDEX: LazyLock<Index<Axes>> =
    LazyLock::new(|| Index::new(&[("aten", ROWS), ("quantized_decomposed", QUANTIZED)]));

pub(crate) fn find(op: &OpName, operator: &Operator) -> Option<Axes> {
    let name = op.name.split('.').next()?;
    let functional = name.strip_suffix('_').filter(|_| !name.ends_with("__")).unwrap_or(name);
    // No file records the shapes of pieces, so a rule must give them. Only batch norms are elementwise with more results.
    let broadcasts =
        &*op.domain == "aten" && operator.elementwise && operator.rule.is_some() && operator.results.len() == 1;
    INDEX.get(&op.domain, functional).copied().or(broadcasts.then_some(ELEMENTWISE))
}

/// In half precision, the dtype of the statistics that a norm also returns depends on the device, so a piece's is unknown.
fn has_known_statistics(site: &Site) -> bool {
    let is_wide = |&input: &ValueId| site.facts[input].dtype.is_some_and(|dtype| dtype.bits() >= 32);
    site.node.outputs.len() == 1 || site.node.inputs.first().is_some_and(is_wide)
}

fn pad(site: &Site, axis: usize) -> Option<Split> {
    let pads = site.numbers("pad")?;
    let place = 2 * (site.result.len() - 1 - axis);
    let end = |place: usize| pads.get(place).map_or(Some(0), Expr::as_int);
    let is_batch = place > pads.len();
    match ([end(place)?, end(place + 1)?], site.text("mode").unwrap_or("constant")) {
        // These kernels take no empty axis but the batch.
        ([0, 0], "reflect" | "replicate") if !is_batch => enlarged(site, axis, 0),
        (ends, mode) => padded(site, axis, ends, mode),
    }
}

fn added_product(site: &Site, axis: usize) -> Option<Split> {
    Some(product(site, axis, 1, 2)?.and(broadcast_of(site, axis, &[0])?.needs))
}

fn convolution(site: &Site, axis: usize, is_transposed: bool) -> Option<Split> {
    let weight = site.shape(1).filter(|weight| weight.len() == site.result.len())?;
    let Some(place) = axis.checked_sub(2) else { return batch_only(site, axis) };
    let extent = extent(weight[axis].as_int()?, site.along("dilation", place, 1)?)?;
    let stride = site.along("stride", place, 1)?;
    let [before, after] = match site.text("padding") {
        Some("same") => [(extent - 1) / 2, extent / 2],
        Some(_) => [0, 0],
        None => [site.along("padding", place, 0)?; 2],
    };
    if !is_transposed && site.int_or("transposed", 0)? == 0 {
        return slid(site, axis, extent, stride, before, after);
    }
    let after = after.checked_sub(site.along("output_padding", place, 0)?)?;
    windowed(site, axis, Window::transposed(extent, stride, before, after)?)
}

fn pool(site: &Site, axis: usize) -> Option<Split> {
    let Some(place) = (axis + 2).checked_sub(site.result.len()) else {
        return batch_only(site, axis).filter(|_| site.result.len() == 4);
    };
    let kernel = site.along("kernel_size", place, 0)?;
    let extent = extent(kernel, site.along("dilation", place, 1)?)?;
    let stride = site.along("stride", place, kernel)?;
    let padding = site.along("padding", place, 0)?;
    slid(site, axis, extent, stride, padding, overhang(site, stride, padding)?)
}

fn upsample(site: &Site, axis: usize, reach: i64) -> Option<Split> {
    if axis < 2 {
        return batch_only(site, axis);
    }
    // Other factors have no exact float reciprocal, so a row's source would depend on where its piece starts.
    let factor = growth(site, axis)?;
    let has_own_scale = site.arg("scales_h").or(site.arg("scales_w")).is_some()
        || (site.arg("scale_factors").is_some() && site.along("scale_factors", axis - 2, 0) != Some(factor));
    if factor.count_ones() != 1 || has_own_scale || site.int_or("align_corners", 0)? != 0 {
        return None;
    }
    let change = if site.arg("output_size").is_some() { Change::Sizes { position: 1, from: 2 } } else { Change::None };
    Some(enlarged(site, axis, reach)?.with(change))
}

//! The axis rules of ONNX's operators, and of ONNX Runtime's own. Those that quantise by the range of a whole tensor have
//! none.

use std::sync::LazyLock;

use super::shared::*;
use super::{Axes, AxisRow, Change, ELEMENTWISE, Effort, Site, Split, Window, heavy, light};
use crate::ir::OpName;
use crate::ops::Operator;
use crate::ops::index::Index;
use crate::sym::Expr;

const STANDARD: &[AxisRow] = &[
    light("Identity Dropout", |site, axis| Some(same_axis(site, axis)?.for_all_results())),
    light("CastLike Clip", same_axis),
    light("BatchNormalization", |site, axis| same_axis(site, axis).filter(|_| axis != 1 && is_inference(site))),
    light("LayerNormalization RMSNormalization SimplifiedLayerNormalization", |site, axis| {
        let first = site.axis_or("axis", -1, site.result.len())?;
        Some(broadcast(site, axis).filter(|_| axis < first)?.for_all_results())
    }),
    light("InstanceNormalization", batch_only),
    light("GroupNormalization", |site, axis| batch_only(site, axis).map(Split::never_empty)),
    light("Softmax LogSoftmax Hardmax", |site, axis| {
        // Before opset 13 they flatten every axis from the named one on.
        let along = site.axis_or("axis", if site.version < 13 { 1 } else { -1 }, site.result.len())?;
        same_axis(site, axis).filter(|_| axis < along || (axis > along && site.version >= 13))
    }),
    light("LpNormalization", |site, axis| other_axis(site, axis, "axis", -1)),
    light("Split", |site, axis| Some(other_axis(site, axis, "axis", 0)?.for_all_results())),
    light(
        "ReduceSum ReduceMean ReduceMax ReduceMin ReduceProd ReduceL1 ReduceL2 ReduceLogSumExp ReduceSumSquare",
        |site, axis| reduced(site, axis, &site.axes("axes", site.rank(0)?).or_else(|| site.axes(1, site.rank(0)?))?),
    ),
    light("ArgMax ArgMin", |site, axis| reduced(site, axis, &[site.axis_or("axis", 0, site.rank(0)?)?])),
    light("GlobalAveragePool GlobalMaxPool", unpooled),
    light("Reshape Squeeze", reshaped),
    light("Flatten Unsqueeze", regrouped),
    light("Expand", expanded),
    light("Transpose", |site, axis| {
        let rank = site.result.len();
        let of = if site.arg("perm").is_some() { *site.axes("perm", rank)?.get(axis)? } else { rank - 1 - axis };
        from_axis(site, axis, of)
    }),
    light("Concat", |site, axis| concatenated(site, axis, site.axis_or("axis", 0, site.result.len())?)),
    light("Slice", |site, axis| {
        let is_cut = match site.arg(3) {
            Some(_) => site.axes(3, site.result.len())?.contains(&axis),
            None => axis < site.shape(1)?.first()?.as_int()? as usize,
        };
        same_axis(site, axis).filter(|_| !is_cut)
    }),
    light("Gather", |site, axis| gathered(site, axis, 0, 1, site.axis_or("axis", 0, site.rank(0)?)?)),
    light("Pad", |site, axis| {
        let pads = site.numbers("pads").or_else(|| site.numbers(1)).filter(|_| site.arg(3).is_none())?;
        let ends = [pads.get(axis)?.as_int()?, pads.get(axis + site.result.len())?.as_int()?];
        let mode = site.text("mode").unwrap_or("constant");
        padded(site, axis, ends, mode).map(|split| Split { refuses_empty: mode == "wrap", ..split })
    }),
    light("Resize", resize),
    light("DepthToSpace", |site, axis| if axis < 2 { batch_only(site, axis) } else { enlarged(site, axis, 0) }),
    light("QuantizeLinear DequantizeLinear", quantized),
    heavy("MatMul", |site, axis| product(site, axis, 0, 1), |site| last_dim(site, 0)),
    heavy("MatMulInteger", |site, axis| integer_product(site, axis, 1, &[2], &[3]), |site| last_dim(site, 0)),
    heavy(
        "QLinearMatMul",
        |site, axis| integer_product(site, axis, 3, &[1, 2, 6, 7], &[4, 5]),
        |site| last_dim(site, 0),
    ),
    heavy("Gemm", gemm, |site| last_dim(site, 0)),
    heavy(
        "Einsum",
        |site, axis| einsum(site, axis, site.text("equation")?).map(Split::never_empty),
        |site| einsum_depth(site, site.text("equation")?),
    ),
    heavy("Conv ConvInteger", |site, axis| convolution(site, axis, 1), |site| filter_size(site, 1)),
    heavy("QLinearConv", |site, axis| convolution(site, axis, 3), |site| filter_size(site, 3)),
    heavy("ConvTranspose", transposed, |site| filter_size(site, 1)),
    heavy("MaxPool AveragePool LpPool", pool, |site| {
        Some(Effort::of_depth(site.numbers("kernel_shape")?.iter().product()))
    }),
    heavy("Attention", standard_attention, |site| scores(site, site.shape(1)?.iter().nth_back(1)?, "q_num_heads")),
];

const MICROSOFT: &[AxisRow] = &[
    light("Gelu QuickGelu BiasGelu FastGelu", broadcast),
    light("SkipLayerNormalization SkipSimplifiedLayerNormalization", |site, axis| {
        Some(leading(site, axis)?.and(broadcast_of(site, axis, &[1])?.needs).for_all_results())
    }),
    light("EmbedLayerNormalization", |site, axis| {
        let given = [0, 1, 7, 8].into_iter().filter_map(|position| site.operand(position));
        let needs = given.filter(|&operand| site.shapes[operand].first().is_none_or(|dim| *dim != 1));
        let needs = needs.map(|operand| rows(site, axis, operand, 0)).collect::<Option<Vec<_>>>();
        Some(Split::of(needs.filter(|_| axis == 0)?).for_all_results())
    }),
    light("QuantizeLinear DequantizeLinear", quantized),
    light("QLinearSigmoid QLinearLeakyRelu", same_axis),
    light("QLinearAdd QLinearMul", |site, axis| broadcast_of(site, axis, &[0, 3])),
    light("QLinearGlobalAveragePool", batch_only),
    heavy("FusedMatMul", fused_product, |site| last_dim(site, 0)),
    heavy(
        "MatMulIntegerToFloat",
        |site, axis| integer_product(site, axis, 1, &[2, 4], &[3, 5]),
        |site| last_dim(site, 0),
    ),
    heavy("MatMulNBits", leading, |site| last_dim(site, 0)),
    heavy("FusedGemm", gemm, |site| last_dim(site, 0)),
    heavy("FusedConv", fused_convolution, |site| filter_size(site, 1)),
    heavy("Attention", packed_attention, |site| {
        let own = scores(site, site.result.get(1)?, "num_heads")?;
        let projected = site.result.iter().take(2).product::<Expr>() * site.shape(1)?.last()?;
        Some(Effort { depth: own.depth + site.shape(1)?.last()?, workspace: own.workspace + projected * 4 })
    }),
    heavy("MultiHeadAttention", multi_head_attention, |site| {
        scores(site, site.shape(1).unwrap_or(site.result).get(1)?, "num_heads")
    }),
];

static INDEX: LazyLock<Index<Axes>> = LazyLock::new(|| Index::new(&[("", STANDARD), ("com.microsoft", MICROSOFT)]));

pub(crate) fn find(op: &OpName, operator: &Operator) -> Option<Axes> {
    INDEX.get(&op.domain, &op.name).copied().or(operator.elementwise.then_some(ELEMENTWISE))
}

fn is_inference(site: &Site) -> bool {
    site.node.outputs.len() == 1 && site.int_or("training_mode", 0) == Some(0) && site.int_or("spatial", 1) == Some(1)
}

fn is_single(site: &Site, position: usize) -> bool {
    site.shape(position).is_none_or(|shape| shape.iter().all(|dim| *dim == 1))
}

fn quantized(site: &Site, axis: usize) -> Option<Split> {
    let split = if is_single(site, 1) { same_axis(site, axis) } else { other_axis(site, axis, "axis", 1) };
    split.filter(|_| site.int_or("block_size", 0) == Some(0))
}

/// The scales and zero points at `single` must be one number each, and those at `by_column` at most a vector.
fn integer_product(site: &Site, axis: usize, right: usize, single: &[usize], by_column: &[usize]) -> Option<Split> {
    let is_plain = single.iter().all(|&position| is_single(site, position))
        && by_column.iter().all(|&position| site.rank(position).unwrap_or(0) <= 1);
    product(site, axis, 0, right).filter(|_| is_plain)
}

fn fused_product(site: &Site, axis: usize) -> Option<Split> {
    let is_plain = ["transA", "transBatchA", "transBatchB"].iter().all(|&flag| site.int_or(flag, 0) == Some(0));
    product(site, axis, 0, 1).filter(|_| is_plain)
}

fn gemm(site: &Site, axis: usize) -> Option<Split> {
    let of = usize::from(site.int_or("transA", 0)? != 0);
    Some(
        from_axis(site, axis, of)
            .filter(|_| axis == 0 && site.result.len() == 2)?
            .and(broadcast_of(site, axis, &[2])?.needs),
    )
}

fn pads(site: &Site, place: usize) -> Option<[i64; 2]> {
    Some([site.along("pads", place, 0)?, site.along("pads", place + site.result.len() - 2, 0)?])
}

fn spatial(site: &Site, axis: usize, kernel: i64) -> Option<Split> {
    let place = axis - 2;
    let extent = extent(kernel, site.along("dilations", place, 1)?)?;
    let stride = site.along("strides", place, 1)?;
    let [before, after] = match site.text("auto_pad").unwrap_or("NOTSET") {
        "NOTSET" | "" => pads(site, place)?,
        "VALID" => [0, 0],
        // The padding depends on the length only modulo the stride, which every piece keeps. These are its greatest.
        _ if extent >= stride => {
            let window = Window::sliding(extent, stride, extent / 2, extent / 2)?;
            return windowed(site, axis, Window { shortfall: stride - 1, ..window });
        }
        _ => return None,
    };
    slid(site, axis, extent, stride, before, overhang(site, stride, after)?)
}

fn convolution(site: &Site, axis: usize, weight: usize) -> Option<Split> {
    let kernel = site.shape(weight)?.get(axis)?.as_int();
    if axis < 2 { batch_only(site, axis) } else { spatial(site, axis, kernel?) }
}

fn fused_convolution(site: &Site, axis: usize) -> Option<Split> {
    let added = site.operand(3).map_or(Some(None), |operand| rows(site, axis, operand, axis).map(Some))?;
    Some(convolution(site, axis, 1)?.and(added))
}

/// The batch and the channels of a pool, whose kernel takes an empty batch but not empty channels.
fn unpooled(site: &Site, axis: usize) -> Option<Split> {
    same_axis(site, axis).filter(|_| axis < 2).map(|split| Split { refuses_empty: axis == 1, ..split })
}

/// The indices that MaxPool can give count through the whole tensor, so this is for the first result alone.
fn pool(site: &Site, axis: usize) -> Option<Split> {
    // ONNX Runtime pads for the kernel as it is before dilation, and so gives other rows than the specification.
    let is_dilated = site.ints("dilations").is_some_and(|all| all.iter().any(|&dilation| dilation != 1));
    if is_dilated && site.text("auto_pad").is_some_and(|pad| pad.starts_with("SAME")) {
        return None;
    }
    if axis < 2 { unpooled(site, axis) } else { spatial(site, axis, *site.ints("kernel_shape")?.get(axis - 2)?) }
}

fn transposed(site: &Site, axis: usize) -> Option<Split> {
    if axis < 2 || site.arg("output_shape").is_some() || site.text("auto_pad").is_some_and(|pad| pad != "NOTSET") {
        return batch_only(site, axis);
    }
    let place = axis - 2;
    let extent = extent(site.shape(1)?.get(axis)?.as_int()?, site.along("dilations", place, 1)?)?;
    let [before, after] = pads(site, place)?;
    let after = after.checked_sub(site.along("output_padding", place, 0)?)?;
    windowed(site, axis, Window::transposed(extent, site.along("strides", place, 1)?, before, after)?)
}

fn resize(site: &Site, axis: usize) -> Option<Split> {
    let coordinates = site.text("coordinate_transformation_mode").unwrap_or("half_pixel");
    let is_plain = site.version >= 11 && site.arg("axes").is_none() && site.int_or("antialias", 0)? == 0;
    if !is_plain
        || coordinates == "tf_crop_and_resize"
        || site.text("keep_aspect_ratio_policy").is_some_and(|policy| policy != "stretch")
    {
        return None;
    }
    let by_sizes = site.arg(3).is_some();
    let factor = match by_sizes {
        true => growth(site, axis)?,
        false => site.numbers(2)?.get(axis)?.as_int()?,
    };
    // Other factors have no exact float reciprocal, so a row's source would depend on where its piece starts.
    let is_shift_free = factor.count_ones() == 1 && matches!(coordinates, "half_pixel" | "asymmetric");
    let reach = match site.text("mode").unwrap_or("nearest") {
        "cubic" => 2,
        "nearest" if coordinates == "asymmetric" && site.text("nearest_mode") == Some("floor") => 0,
        _ => 1,
    };
    let window = match factor {
        // The kernel takes no empty tensor.
        1 if axis < 2 => Window::spreading(1, 0),
        _ => Window::spreading(factor, reach).filter(|_| is_shift_free),
    };
    let change = if by_sizes { Change::Sizes { position: 3, from: 0 } } else { Change::None };
    Some(windowed(site, axis, window?)?.with(change))
}

/// ONNX Runtime's kernels hold every score, in float32.
fn scores(site: &Site, keys: &Expr, heads: &str) -> Option<Effort> {
    let heads = if site.result.len() == 4 { 1 } else { site.int_or(heads, 1)? };
    let rows: Expr = site.result.iter().rev().skip(1).product();
    Some(Effort { depth: keys * 2, workspace: rows * keys * heads * 4 })
}

fn has_none_from(site: &Site, first: usize) -> bool {
    site.node
        .arguments
        .iter()
        .enumerate()
        .skip(first)
        .all(|(position, given)| given.keyword || site.arg(position).is_none())
}

fn standard_attention(site: &Site, axis: usize) -> Option<Split> {
    let causal = site.int_or("is_causal", 0)? != 0;
    let is_windowed = site.node.arguments.iter().any(|argument| argument.name.contains("window"));
    attention(site, axis, 3, causal || is_windowed)
        .map(Split::never_empty)
        .filter(|_| site.result.len() == 4 && has_none_from(site, 4))
}

/// The batch axis of the arguments at these places, and of a bias, which may be broadcast.
fn batches(site: &Site, axis: usize, positions: &[usize], bias: usize) -> Option<Split> {
    let given = positions.iter().filter_map(|&position| site.operand(position));
    let bias = site.operand(bias).filter(|&operand| site.shapes[operand].first().is_none_or(|dim| *dim != 1));
    let needs = given.chain(bias).map(|operand| rows(site, axis, operand, 0)).collect::<Option<Vec<_>>>();
    needs.filter(|_| axis == 0 && has_none_from(site, 6)).map(Split::of)
}

fn packed_attention(site: &Site, axis: usize) -> Option<Split> {
    batches(site, axis, &[0, 3], 5).filter(|_| site.arg(4).is_none())
}

fn multi_head_attention(site: &Site, axis: usize) -> Option<Split> {
    if axis != 1 {
        return batches(site, axis, &[0, 1, 2, 4], 5);
    }
    let is_plain = site.int_or("unidirectional", 0)? == 0 && site.rank(1)? == 3 && site.rank(4).unwrap_or(2) == 2;
    let bias = site.operand(5).map_or(Some(None), |operand| rows(site, axis, operand, 2).map(Some))?;
    Some(same_axis(site, axis).filter(|_| is_plain && has_none_from(site, 6))?.and(bias))
}

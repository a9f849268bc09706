//! The axis rules of TFLite's operators. Images are NHWC. The file states every shape, so each rule checks that those of
//! its node agree.

use std::sync::LazyLock;

use super::shared::*;
use super::{Axes, AxisRow, ELEMENTWISE, Effort, Site, Split, heavy, light};
use crate::ir::{DType, OpName};
use crate::ops::Operator;
use crate::ops::index::Index;
use crate::sym::Expr;

const CHANNELS: usize = 3;

const ROWS: &[AxisRow] = &[
    heavy("CONV_2D", convolution, |site| filter_size(site, 1)),
    heavy("DEPTHWISE_CONV_2D", depthwise, |site| Some(Effort::of_depth(site.shape(1)?.get(1..3)?.iter().product()))),
    heavy("FULLY_CONNECTED", dense, |site| last_dim(site, 1)),
    heavy("BATCH_MATMUL", |_, _| None, product_depth),
    heavy("TRANSPOSE_CONV", |_, _| None, transposed_effort),
    light("AVERAGE_POOL_2D L2_POOL_2D MAX_POOL_2D", image),
    light("PAD PADV2", pad),
    light("CONCATENATION", |site, axis| concatenated(site, axis, site.axis_or("axis", 0, site.result.len())?)),
    light("TRANSPOSE", |site, axis| from_axis(site, axis, *site.axes(1, site.result.len())?.get(axis)?)),
    light("EXPAND_DIMS RESHAPE SQUEEZE", reshaped),
    light("MEAN REDUCE_MAX REDUCE_MIN SUM", |site, axis| reduced(site, axis, &site.axes(1, site.rank(0)?)?)),
    light("SOFTMAX", leading),
];

static INDEX: LazyLock<Index<Axes>> = LazyLock::new(|| Index::new(&[("", ROWS)]));

pub(crate) fn find(op: &OpName, operator: &Operator) -> Option<Axes> {
    INDEX.get(&op.domain, &op.name).copied().or(operator.elementwise.then_some(ELEMENTWISE))
}

/// How a convolution or pooling moves along one spatial axis.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sliding {
    pub extent: i64,
    pub stride: i64,
    /// The rows by which its windows reach past the input's start and end. The second is negative if rows are left over.
    pub padding: [i64; 2],
}

impl Sliding {
    pub(crate) fn of(site: &Site, axis: usize) -> Option<Self> {
        let [stride, dilation, size] = match axis {
            1 => ["stride_h", "dilation_h_factor", "filter_height"],
            2 => ["stride_w", "dilation_w_factor", "filter_width"],
            _ => return None,
        };
        let size = if site.arg(size).is_some() { site.int_or(size, 0) } else { site.shape(1)?.get(axis)?.as_int() };
        let extent = extent(size.filter(|&size| size > 0)?, site.int_or(dilation, 1)?)?;
        let stride = site.int_or(stride, 0).filter(|&stride| stride > 0 && extent > 0)?;
        let input = site.shape(0).filter(|shape| shape.len() == 4 && site.result.len() == 4)?[axis].as_int()?;
        let (result, before) = match site.text("padding")? {
            "SAME" => Self::same(extent, stride, input),
            _ => (Self::valid(extent, stride, input), 0),
        };
        let padding = [before, (result - 1) * stride + extent - before - input];
        (result > 0 && site.result[axis] == result).then_some(Self { extent, stride, padding })
    }

    /// The rows of the result under SAME padding, and the padding before the input.
    pub(crate) fn same(extent: i64, stride: i64, input: i64) -> (i64, i64) {
        let result = (input + stride - 1) / stride;
        (result, ((result - 1) * stride + extent - input).max(0) / 2)
    }

    pub(crate) fn valid(extent: i64, stride: i64, input: i64) -> i64 {
        (input - extent).div_euclid(stride) + 1
    }
}

/// A window on the spatial axes, and the same rows of the others.
fn image(site: &Site, axis: usize) -> Option<Split> {
    if !matches!(axis, 1 | 2) {
        return same_axis(site, axis);
    }
    let Sliding { extent, stride, padding: [before, after] } = Sliding::of(site, axis)?;
    slid(site, axis, extent, stride, before, after)
}

/// That axis of the filter, and the bias if there is one.
fn weights(site: &Site, axis: usize, of_filter: usize) -> Option<Split> {
    let bias = site.operand(2).map(|bias| rows(site, axis, bias, 0).filter(|_| site.shapes[bias].len() == 1));
    let needs = [rows(site, axis, site.operand(1)?, of_filter)].into_iter().chain(bias);
    needs.collect::<Option<Vec<_>>>().map(Split::of)
}

fn convolution(site: &Site, axis: usize) -> Option<Split> {
    let has_one_group = site.shape(0)?.last() == site.shape(1)?.last();
    if axis == CHANNELS { weights(site, axis, 0).filter(|_| has_one_group) } else { image(site, axis) }
}

fn depthwise(site: &Site, axis: usize) -> Option<Split> {
    let split = image(site, axis)?;
    Some(if axis == CHANNELS { split.and(weights(site, axis, CHANNELS)?.needs) } else { split })
}

/// An input of any other shape is flattened.
fn dense(site: &Site, axis: usize) -> Option<Split> {
    let input = site.shape(0)?;
    if axis + 1 == site.result.len() {
        return weights(site, axis, 0).filter(|_| site.int_or("weights_format", 0) == Some(0));
    }
    same_axis(site, axis)
        .filter(|_| input.split_last().map(|parts| parts.1) == site.result.split_last().map(|parts| parts.1))
}

fn pad(site: &Site, axis: usize) -> Option<Split> {
    let amounts = site.ints(1).filter(|amounts| amounts.len() == 2 * site.result.len())?;
    let [before, after] = [amounts[2 * axis], amounts[2 * axis + 1]];
    padded(site, axis, [before, after], "constant").filter(|_| {
        site.shape(0).and_then(|shape| shape.get(axis)).is_some_and(|rows| rows + before + after == site.result[axis])
    })
}

fn product_depth(site: &Site) -> Option<Effort> {
    site.shape(0)?.iter().rev().nth(usize::from(site.int_or("adj_x", 0)? != 0)).cloned().map(Effort::of_depth)
}

/// A quantised kernel sums its whole result in wider integers.
fn transposed_effort(site: &Site) -> Option<Effort> {
    let steps = site.int_or("stride_h", 1)?.checked_mul(site.int_or("stride_w", 1)?).filter(|&steps| steps > 0)?;
    let width = match site.facts[site.node.results().next()?].dtype? {
        DType::Int8 => 4,
        DType::Int16 => 8,
        _ => 0,
    };
    let depth = filter_size(site, 1)?.depth.ceil_div(steps);
    Some(Effort { depth, workspace: site.result.iter().product::<Expr>() * width })
}

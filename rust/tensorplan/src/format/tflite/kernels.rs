//! What TFLite Micro's reference kernels take from the arena beyond their tensors, on a 64-bit host: scratch in the head,
//! and data that lasts in the tail. Tests compare these figures with the interpreter's.

use super::file::{File, OperatorDef, Subgraph, TensorDef};
use super::schema::{quantization, tensor};
use crate::ir::DType;

/// The tail of each tensor, constants too.
pub(crate) const TENSOR_BYTES: u64 = 24;

/// The tail of one call. The convolutions, and a dense layer with a scale for each channel, need more for each channel.
const OPERATOR_BYTES: &[(&str, u64)] = &[
    ("CEIL COS EXP FLOOR FLOOR_DIV FLOOR_MOD LOG MAXIMUM MINIMUM NEG ROUND SIN SLICE SQRT SQUARE TRANSPOSE", 64),
    ("CAST RESIZE_NEAREST_NEIGHBOR", 72),
    ("LOGISTIC RELU6 TANH", 80),
    ("ABS DEQUANTIZE EQUAL GREATER GREATER_EQUAL HARD_SWISH LESS LESS_EQUAL NOT_EQUAL PRELU QUANTIZE RELU RSQRT", 96),
    ("DIV LEAKY_RELU RESHAPE", 100),
    ("MIRROR_PAD MUL", 116),
    ("PAD PADV2", 128),
    ("ADD AVERAGE_POOL_2D L2_POOL_2D MAX_POOL_2D MEAN REDUCE_MAX REDUCE_MIN SUB SUM", 136),
    ("SOFTMAX", 148),
    ("CONCATENATION", 152),
    ("CONV_2D DEPTHWISE_CONV_2D", 172),
    ("TRANSPOSE_CONV", 188),
    ("FULLY_CONNECTED SQUARED_DIFFERENCE", 176),
    ("STRIDED_SLICE", 184),
    ("ELU", 320),
];

/// A generous figure for any other.
const OTHER_BYTES: u64 = 256;

/// What the tail holds for any model, with room for padding.
const ALLOCATOR_BYTES: u64 = 528;

/// The two tables of an int16 softmax.
const SOFTMAX_TABLE_BYTES: u64 = 2080;

/// The tail of one call.
#[derive(Clone, Copy)]
pub(crate) struct Tail {
    own: u64,
    has_multipliers: bool,
}

impl Tail {
    /// `dtype` is the result's, and `by_channel` says whether the second input has a scale for each channel.
    pub(crate) fn of(name: &str, dtype: Option<DType>, by_channel: bool) -> Self {
        let tables = if (name, dtype) == ("SOFTMAX", Some(DType::Int16)) { SOFTMAX_TABLE_BYTES } else { 0 };
        let has_multipliers =
            name.ends_with("CONV_2D") || name == "TRANSPOSE_CONV" || (name == "FULLY_CONNECTED" && by_channel);
        Self { own: measured(name).unwrap_or(OTHER_BYTES) + tables, has_multipliers }
    }

    /// For a result of that shape. Each channel has a multiplier and a shift, in two aligned arrays.
    pub(crate) fn bytes(self, shape: &[i64]) -> u64 {
        let channels = shape.last().filter(|_| self.has_multipliers).map_or(0, |channels| channels.unsigned_abs());
        self.own + 2 * (4 * channels).next_multiple_of(16)
    }
}

fn measured(name: &str) -> Option<u64> {
    OPERATOR_BYTES.iter().find(|row| row.0.split(' ').any(|listed| listed == name)).map(|row| row.1)
}

fn operand<'a>(subgraph: &'a Subgraph, list: &[Option<usize>], position: usize) -> Option<&'a TensorDef> {
    subgraph.tensors.get((*list.get(position)?)?)
}

fn dim(tensor: &TensorDef, axis: usize) -> u64 {
    tensor.shape.get(axis).map_or(1, |size| size.unsigned_abs())
}

fn elements(tensor: &TensorDef) -> u64 {
    tensor.shape.iter().fold(1, |count, size| count.saturating_mul(size.unsigned_abs()))
}

pub(super) fn is_scaled_by_channel(file: &File, tensor: &TensorDef) -> bool {
    let table = file.table(tensor.position).table(tensor::QUANTIZATION).ok().flatten();
    table.is_some_and(|table| table.span(quantization::SCALE, 1).is_ok_and(|scales| scales.len() > 1))
}

/// The part of the tail that depends on which tensors and operators there are.
pub(super) fn tail(file: &File) -> u64 {
    let of_subgraph = |subgraph: &Subgraph| {
        let of_operator = |operator: &OperatorDef| {
            let result = operand(subgraph, &operator.outputs, 0);
            let by_channel =
                operand(subgraph, &operator.inputs, 1).is_some_and(|weight| is_scaled_by_channel(file, weight));
            Tail::of(file.builtin(operator), result.and_then(|result| result.dtype), by_channel)
                .bytes(result.map_or(&[], |result| &result.shape))
        };
        TENSOR_BYTES * subgraph.tensors.len() as u64 + subgraph.operators.iter().map(of_operator).sum::<u64>()
    };
    file.subgraphs.iter().map(of_subgraph).sum()
}

/// The rest of the tail: the allocator itself, and a fuller record of each input and output. There is no figure for a model
/// with variables, subgraphs, or an operator whose tail has not been measured.
pub(super) fn rest_of_tail(file: &File) -> Option<u64> {
    let [subgraph] = &file.subgraphs[..] else { return None };
    let is_measured = subgraph.operators.iter().all(|operator| measured(file.builtin(operator)).is_some())
        && !subgraph.tensors.iter().any(|tensor| tensor.is_variable);
    let record = |&index: &usize| if subgraph.tensors[index].dtype == Some(DType::Float32) { 72 } else { 104 };
    is_measured.then(|| ALLOCATOR_BYTES + subgraph.inputs.iter().chain(&subgraph.outputs).map(record).sum::<u64>())
}

/// The scratch buffers of one call. Those of a custom operator are not known.
pub(super) fn scratch(file: &File, subgraph: &Subgraph, operator: &OperatorDef) -> Vec<u64> {
    let input = |position| operand(subgraph, &operator.inputs, position);
    let sizes = || {
        let result = operand(subgraph, &operator.outputs, 0)?;
        let is_quantized = matches!(result.dtype, Some(DType::Int8 | DType::Int16));
        let sums = |width: u64| if is_quantized { elements(result).saturating_mul(width) } else { 0 };
        let counters = 4 * input(0)?.shape.len() as u64;
        let unpacked = || input(1).filter(|filter| filter.dtype == Some(DType::Int4)).map_or(0, elements);
        Some(match file.builtin(operator) {
            "CONV_2D" | "DEPTHWISE_CONV_2D" | "FULLY_CONNECTED" => vec![unpacked()],
            "MEAN" | "SUM" => vec![sums(4), counters, input(1)?.bytes],
            "REDUCE_ALL" | "REDUCE_MAX" | "REDUCE_MIN" => vec![counters, input(1)?.bytes],
            "TRANSPOSE_CONV" => vec![sums(if result.dtype == Some(DType::Int16) { 8 } else { 4 })],
            "ADD_N" => vec![8 * operator.inputs.len() as u64],
            "MIRROR_PAD" => vec![counters; 2],
            "SVDF" => vec![(4 * dim(input(0)?, 0)).saturating_mul(dim(input(1)?, 0)), sums(4)],
            "UNIDIRECTIONAL_SEQUENCE_LSTM" => vec![input(19)?.bytes; 4],
            _ => Vec::new(),
        })
    };
    sizes().unwrap_or_default()
}

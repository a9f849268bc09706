//! The facts of TFLite's `schema.fbs` that are used here: the numbers of fields, operators and types, and the options
//! that become a node's keyword arguments.

use flatbuffers::VOffsetT;

use crate::ir::{DType, OpName};

pub(super) const IDENTIFIER: &str = "TFL3";

/// The name of the metadata entry that holds an offline plan.
pub(super) const OFFLINE_PLAN: &str = "OfflineMemoryAllocation";

/// The name of the entry that lists tensors whose buffers are compressed, by their indices.
pub(super) const COMPRESSION: &str = "COMPRESSION_METADATA";

/// How a field is stored, which is all that copying it needs.
#[derive(Clone, Copy)]
pub(super) enum Stored {
    Byte,
    Word,
    Long,
    Offset,
}

macro_rules! tables {
    ($($table:ident { $($field:ident: $stored:ident),* })*) => {$(
        #[allow(dead_code, reason = "a field that is only copied is not named")]
        pub(super) mod $table {
            use super::{Stored, VOffsetT};

            #[allow(non_camel_case_types, clippy::upper_case_acronyms, reason = "it only numbers the constants")]
            enum Slot { $($field),* }
            $(pub const $field: VOffsetT = Slot::$field as VOffsetT;)*
            pub const LAYOUT: &[Stored] = &[$(Stored::$stored),*];
        }
    )*};
}

tables! {
    model {
        VERSION: Word, CODES: Offset, SUBGRAPHS: Offset, DESCRIPTION: Offset, BUFFERS: Offset, METADATA_BUFFER: Offset,
        METADATA: Offset, SIGNATURES: Offset, EXTERNAL_GROUPS: Offset, EXTERNAL_BUFFERS: Offset
    }
    subgraph { TENSORS: Offset, INPUTS: Offset, OUTPUTS: Offset, OPERATORS: Offset, NAME: Offset, DEBUG: Word }
    tensor {
        SHAPE: Offset, TYPE: Byte, BUFFER: Word, NAME: Offset, QUANTIZATION: Offset, IS_VARIABLE: Byte, SPARSITY: Offset,
        SHAPE_SIGNATURE: Offset, HAS_RANK: Byte, VARIANTS: Offset, EXTERNAL_BUFFER: Word
    }
    quantization {
        MIN: Offset, MAX: Offset, SCALE: Offset, ZERO_POINT: Offset, DETAILS_TYPE: Byte, DETAILS: Offset, AXIS: Word
    }
    operator {
        CODE: Word, INPUTS: Offset, OUTPUTS: Offset, OPTIONS_TYPE: Byte, OPTIONS: Offset, CUSTOM_OPTIONS: Offset,
        CUSTOM_FORMAT: Byte, MUTATING: Offset, INTERMEDIATES: Offset, LARGE_OPTIONS_OFFSET: Long,
        LARGE_OPTIONS_SIZE: Long, OPTIONS_2_TYPE: Byte, OPTIONS_2: Offset, DEBUG: Word
    }
    code { OLD_BUILTIN: Byte, CUSTOM: Offset, VERSION: Word, BUILTIN: Word }
    buffer { DATA: Offset, OFFSET: Long, SIZE: Long }
    metadata { NAME: Offset, BUFFER: Word }
    signature { INPUTS: Offset, OUTPUTS: Offset, KEY: Offset, OLD_TAG: Offset, SUBGRAPH: Word }
    tensor_map { NAME: Offset, TENSOR: Word }
}

/// By their codes. Resources and variants have no dtype.
pub(super) const TYPES: [Option<DType>; 23] = {
    use DType::*;
    [
        Some(Float32),
        Some(Float16),
        Some(Int32),
        Some(UInt8),
        Some(Int64),
        Some(String),
        Some(Bool),
        Some(Int16),
        Some(Complex64),
        Some(Int8),
        Some(Float64),
        Some(Complex128),
        Some(UInt64),
        None,
        None,
        Some(UInt32),
        Some(UInt16),
        Some(Int4),
        Some(BFloat16),
        Some(Int2),
        Some(UInt4),
        Some(Float8E4M3Fn),
        Some(Float8E5M2),
    ]
};

/// In the order of their codes.
const BUILTINS: &str = "\
    ADD AVERAGE_POOL_2D CONCATENATION CONV_2D DEPTHWISE_CONV_2D DEPTH_TO_SPACE DEQUANTIZE EMBEDDING_LOOKUP FLOOR \
    FULLY_CONNECTED HASHTABLE_LOOKUP L2_NORMALIZATION L2_POOL_2D LOCAL_RESPONSE_NORMALIZATION LOGISTIC LSH_PROJECTION \
    LSTM MAX_POOL_2D MUL RELU RELU_N1_TO_1 RELU6 RESHAPE RESIZE_BILINEAR RNN SOFTMAX SPACE_TO_DEPTH SVDF TANH \
    CONCAT_EMBEDDINGS SKIP_GRAM CALL CUSTOM EMBEDDING_LOOKUP_SPARSE PAD UNIDIRECTIONAL_SEQUENCE_RNN GATHER \
    BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND TRANSPOSE MEAN SUB DIV SQUEEZE UNIDIRECTIONAL_SEQUENCE_LSTM STRIDED_SLICE \
    BIDIRECTIONAL_SEQUENCE_RNN EXP TOPK_V2 SPLIT LOG_SOFTMAX DELEGATE BIDIRECTIONAL_SEQUENCE_LSTM CAST PRELU MAXIMUM \
    ARG_MAX MINIMUM LESS NEG PADV2 GREATER GREATER_EQUAL LESS_EQUAL SELECT SLICE SIN TRANSPOSE_CONV SPARSE_TO_DENSE \
    TILE EXPAND_DIMS EQUAL NOT_EQUAL LOG SUM SQRT RSQRT SHAPE POW ARG_MIN FAKE_QUANT REDUCE_PROD REDUCE_MAX PACK \
    LOGICAL_OR ONE_HOT LOGICAL_AND LOGICAL_NOT UNPACK REDUCE_MIN FLOOR_DIV REDUCE_ANY SQUARE ZEROS_LIKE FILL \
    FLOOR_MOD RANGE RESIZE_NEAREST_NEIGHBOR LEAKY_RELU SQUARED_DIFFERENCE MIRROR_PAD ABS SPLIT_V UNIQUE CEIL \
    REVERSE_V2 ADD_N GATHER_ND COS WHERE RANK ELU REVERSE_SEQUENCE MATRIX_DIAG QUANTIZE MATRIX_SET_DIAG ROUND \
    HARD_SWISH IF WHILE NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 SCATTER_ND SELECT_V2 DENSIFY SEGMENT_SUM \
    BATCH_MATMUL PLACEHOLDER_FOR_GREATER_OP_CODES CUMSUM CALL_ONCE BROADCAST_TO RFFT2D CONV_3D IMAG REAL COMPLEX_ABS \
    HASHTABLE HASHTABLE_FIND HASHTABLE_IMPORT HASHTABLE_SIZE REDUCE_ALL CONV_3D_TRANSPOSE VAR_HANDLE READ_VARIABLE \
    ASSIGN_VARIABLE BROADCAST_ARGS RANDOM_STANDARD_NORMAL BUCKETIZE RANDOM_UNIFORM MULTINOMIAL GELU \
    DYNAMIC_UPDATE_SLICE RELU_0_TO_1 UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_SUM ATAN2 \
    UNSORTED_SEGMENT_MIN SIGN BITCAST BITWISE_XOR RIGHT_SHIFT STABLEHLO_LOGISTIC STABLEHLO_ADD STABLEHLO_DIVIDE \
    STABLEHLO_MULTIPLY STABLEHLO_MAXIMUM STABLEHLO_RESHAPE STABLEHLO_CLAMP STABLEHLO_CONCATENATE \
    STABLEHLO_BROADCAST_IN_DIM STABLEHLO_CONVOLUTION STABLEHLO_SLICE STABLEHLO_CUSTOM_CALL STABLEHLO_REDUCE \
    STABLEHLO_ABS STABLEHLO_AND STABLEHLO_COSINE STABLEHLO_EXPONENTIAL STABLEHLO_FLOOR STABLEHLO_LOG \
    STABLEHLO_MINIMUM STABLEHLO_NEGATE STABLEHLO_OR STABLEHLO_POWER STABLEHLO_REMAINDER STABLEHLO_RSQRT \
    STABLEHLO_SELECT STABLEHLO_SUBTRACT STABLEHLO_TANH STABLEHLO_SCATTER STABLEHLO_COMPARE STABLEHLO_CONVERT \
    STABLEHLO_DYNAMIC_SLICE STABLEHLO_DYNAMIC_UPDATE_SLICE STABLEHLO_PAD STABLEHLO_IOTA STABLEHLO_DOT_GENERAL \
    STABLEHLO_REDUCE_WINDOW STABLEHLO_SORT STABLEHLO_WHILE STABLEHLO_GATHER STABLEHLO_TRANSPOSE DILATE \
    STABLEHLO_RNG_BIT_GENERATOR REDUCE_WINDOW STABLEHLO_COMPOSITE STABLEHLO_SHIFT_LEFT STABLEHLO_CBRT STABLEHLO_CASE";

pub(super) fn builtin_name(code: i32) -> Option<&'static str> {
    BUILTINS.split_ascii_whitespace().nth(code.try_into().ok()?)
}

pub(super) fn builtin_code(name: &str) -> Option<i32> {
    BUILTINS.split_ascii_whitespace().position(|builtin| builtin == name)?.try_into().ok()
}

/// The type of an option, with its default.
#[derive(Clone, Copy)]
pub(super) enum Kind {
    Int(i32),
    Byte,
    Bool(bool),
    Float,
    /// A byte that is one of these.
    Choice(&'static [&'static str]),
    Text,
    /// The index of a subgraph.
    Subgraph,
    /// A field that is no longer used.
    Retired,
}

/// One table of options.
pub(super) struct Options {
    /// The operators that take it, separated by spaces.
    operators: &'static str,
    /// Its number in the union of all options.
    pub tag: u8,
    pub fields: &'static [(&'static str, Kind)],
}

const OPTIONS: &[Options] = {
    use Kind::{Bool, Byte, Choice, Float, Int, Retired, Subgraph, Text};
    type Field = (&'static str, Kind);
    const PADDING: Field = ("padding", Choice(&["SAME", "VALID"]));
    const ACTIVATION: Field =
        ("fused_activation_function", Choice(&["NONE", "RELU", "RELU_N1_TO_1", "RELU6", "TANH", "SIGN_BIT"]));
    const STRIDE_W: Field = ("stride_w", Int(0));
    const STRIDE_H: Field = ("stride_h", Int(0));
    const DILATION_W: Field = ("dilation_w_factor", Int(1));
    const DILATION_H: Field = ("dilation_h_factor", Int(1));
    const BIAS_TYPE: Field = ("quantized_bias_type", Byte);
    const AXIS: Field = ("axis", Int(0));
    const ASYMMETRIC: Field = ("asymmetric_quantize_inputs", Bool(false));
    const ALIGN: Field = ("align_corners", Bool(false));
    const HALF_PIXEL: Field = ("half_pixel_centers", Bool(false));
    const POWER_OF_TWO: Field = ("pot_scale_int16", Bool(true));
    const fn row(operators: &'static str, tag: u8, fields: &'static [Field]) -> Options {
        Options { operators, tag, fields }
    }
    &[
        row("CONV_2D", 1, &[PADDING, STRIDE_W, STRIDE_H, ACTIVATION, DILATION_W, DILATION_H, BIAS_TYPE]),
        row(
            "DEPTHWISE_CONV_2D",
            2,
            &[PADDING, STRIDE_W, STRIDE_H, ("depth_multiplier", Int(0)), ACTIVATION, DILATION_W, DILATION_H],
        ),
        row(
            "AVERAGE_POOL_2D L2_POOL_2D MAX_POOL_2D",
            5,
            &[PADDING, STRIDE_W, STRIDE_H, ("filter_width", Int(0)), ("filter_height", Int(0)), ACTIVATION],
        ),
        row("SVDF", 6, &[("rank", Int(0)), ACTIVATION, ASYMMETRIC]),
        row(
            "FULLY_CONNECTED",
            8,
            &[ACTIVATION, ("weights_format", Byte), ("keep_num_dims", Bool(false)), ASYMMETRIC, BIAS_TYPE],
        ),
        row("SOFTMAX", 9, &[("beta", Float)]),
        row("CONCATENATION", 10, &[AXIS, ACTIVATION]),
        row("ADD", 11, &[ACTIVATION, POWER_OF_TWO]),
        row("RESIZE_BILINEAR", 15, &[("", Retired), ("", Retired), ALIGN, HALF_PIXEL]),
        row("SPACE_TO_DEPTH", 19, &[("block_size", Int(0))]),
        row("MUL", 21, &[ACTIVATION]),
        row("GATHER", 23, &[AXIS, ("batch_dims", Int(0))]),
        row("MEAN REDUCE_ALL REDUCE_ANY REDUCE_MAX REDUCE_MIN REDUCE_PROD SUM", 27, &[("keep_dims", Bool(false))]),
        row("SUB", 28, &[ACTIVATION, POWER_OF_TWO]),
        row("DIV", 29, &[ACTIVATION]),
        row(
            "STRIDED_SLICE",
            32,
            &[
                ("begin_mask", Int(0)),
                ("end_mask", Int(0)),
                ("ellipsis_mask", Int(0)),
                ("new_axis_mask", Int(0)),
                ("shrink_axis_mask", Int(0)),
                ("offset", Bool(false)),
            ],
        ),
        row("SPLIT", 35, &[("num_splits", Int(0))]),
        row("TRANSPOSE_CONV", 49, &[PADDING, STRIDE_W, STRIDE_H, ACTIVATION, BIAS_TYPE]),
        row("PACK", 59, &[("values_count", Int(0)), AXIS]),
        row("UNPACK", 64, &[("num", Int(0)), AXIS]),
        row("RESIZE_NEAREST_NEIGHBOR", 74, &[ALIGN, HALF_PIXEL]),
        row("LEAKY_RELU", 75, &[("alpha", Float)]),
        row("MIRROR_PAD", 77, &[("mode", Choice(&["REFLECT", "SYMMETRIC"]))]),
        row("SPLIT_V", 79, &[("num_splits", Int(0))]),
        row("IF", 92, &[("then_subgraph", Subgraph), ("else_subgraph", Subgraph)]),
        row("WHILE", 93, &[("cond_subgraph", Subgraph), ("body_subgraph", Subgraph)]),
        row("DEPTH_TO_SPACE", 94, &[("block_size", Int(0))]),
        row("BATCH_MATMUL", 101, &[("adj_x", Bool(false)), ("adj_y", Bool(false)), ASYMMETRIC]),
        row("CALL_ONCE", 103, &[("init_subgraph", Subgraph)]),
        row("VAR_HANDLE", 111, &[("container", Text), ("shared_name", Text)]),
    ]
};

/// The options of a builtin operator, if they are read. Any others stay in the file, and are copied with their operator.
pub(super) fn options_of(op: &OpName) -> Option<&'static Options> {
    OPTIONS.iter().find(|options| op.domain.is_empty() && options.operators.split(' ').any(|name| *name == *op.name))
}

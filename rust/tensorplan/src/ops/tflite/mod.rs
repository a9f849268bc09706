//! TFLite's builtin operators. Inputs are positional and options keywords. The file gives every shape, so a row states
//! effects alone, and those of TFLite Micro's reference kernels. Custom and StableHLO operators have no row.

mod state;

use std::sync::LazyLock;

use super::index::{Index, Listed};
use super::{Alias, Aliasing, Context, Operator, Outcome, Rule};
use crate::ir::OpName;

/// The domain of custom operators, which keeps one that is called `ADD` apart from the builtin.
pub(crate) const CUSTOM: &str = "custom";

#[derive(Clone, Copy)]
enum Class {
    Plain,
    /// The kernel reads each element before it writes the same one, so it may run in place.
    Elementwise,
    Copy,
    /// It keeps its state in the inputs at these positions.
    Writes(&'static [usize]),
    /// It draws random numbers or uses a hash table.
    Ordered,
    /// The rule decides whether its result is its first input.
    Reshape,
    Ruled(fn(&mut Context) -> Outcome),
}

const ROWS: &[Listed<Class>] = &[
    (
        "ABS ADD ATAN2 BITWISE_XOR CAST CEIL COS DEQUANTIZE DIV ELU EQUAL EXP FLOOR FLOOR_DIV FLOOR_MOD GELU GREATER \
         GREATER_EQUAL HARD_SWISH LEAKY_RELU LESS LESS_EQUAL LOG LOGICAL_AND LOGICAL_NOT LOGICAL_OR LOGISTIC MAXIMUM \
         MINIMUM MUL NEG NOT_EQUAL POW PRELU QUANTIZE RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 RIGHT_SHIFT ROUND RSQRT \
         SELECT_V2 SIGN SIN SQRT SQUARE SQUARED_DIFFERENCE SUB TANH",
        Class::Elementwise,
    ),
    (
        "BATCH_TO_SPACE_ND BITCAST BROADCAST_TO CONCATENATION DEPTH_TO_SPACE DYNAMIC_UPDATE_SLICE EXPAND_DIMS \
         MIRROR_PAD PACK PAD PADV2 REVERSE_V2 SLICE SPACE_TO_BATCH_ND SPACE_TO_DEPTH SPLIT SPLIT_V SQUEEZE \
         STRIDED_SLICE TILE TRANSPOSE UNPACK",
        Class::Copy,
    ),
    (
        "ADD_N ARG_MAX ARG_MIN AVERAGE_POOL_2D BATCH_MATMUL BROADCAST_ARGS BUCKETIZE COMPLEX_ABS CONCAT_EMBEDDINGS \
         CONV_2D CONV_3D CONV_3D_TRANSPOSE CUMSUM DENSIFY DEPTHWISE_CONV_2D DILATE EMBEDDING_LOOKUP \
         EMBEDDING_LOOKUP_SPARSE FAKE_QUANT FILL FULLY_CONNECTED GATHER GATHER_ND HASHTABLE_LOOKUP IMAG \
         L2_NORMALIZATION L2_POOL_2D LOCAL_RESPONSE_NORMALIZATION LOG_SOFTMAX LSH_PROJECTION MATRIX_DIAG \
         MATRIX_SET_DIAG MAX_POOL_2D MEAN NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 ONE_HOT RANGE RANK REAL \
         REDUCE_ALL REDUCE_ANY REDUCE_MAX REDUCE_MIN REDUCE_PROD REDUCE_WINDOW RESIZE_BILINEAR \
         RESIZE_NEAREST_NEIGHBOR REVERSE_SEQUENCE RFFT2D SCATTER_ND SEGMENT_SUM SELECT SHAPE SKIP_GRAM SOFTMAX \
         SPARSE_TO_DENSE SUM TOPK_V2 TRANSPOSE_CONV UNIQUE UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN \
         UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_SUM WHERE ZEROS_LIKE",
        Class::Plain,
    ),
    ("RESHAPE", Class::Reshape),
    ("RNN SVDF UNIDIRECTIONAL_SEQUENCE_RNN", Class::Writes(&[4])),
    ("BIDIRECTIONAL_SEQUENCE_RNN", Class::Writes(&[4, 8])),
    ("LSTM", Class::Ruled(state::lstm)),
    ("UNIDIRECTIONAL_SEQUENCE_LSTM", Class::Writes(&[18, 19])),
    ("BIDIRECTIONAL_SEQUENCE_LSTM", Class::Writes(&[35, 36, 37, 38])),
    ("VAR_HANDLE", Class::Ruled(state::handle)),
    ("READ_VARIABLE", Class::Copy),
    ("ASSIGN_VARIABLE", Class::Writes(&[0])),
    ("CALL_ONCE IF WHILE", Class::Ruled(state::call)),
    (
        "HASHTABLE HASHTABLE_FIND HASHTABLE_IMPORT HASHTABLE_SIZE MULTINOMIAL RANDOM_STANDARD_NORMAL RANDOM_UNIFORM",
        Class::Ordered,
    ),
];

static INDEX: LazyLock<Index<Class>> = LazyLock::new(|| Index::new(&[("", ROWS)]));

pub(crate) fn lookup(op: &OpName) -> Option<Operator> {
    let plain = Operator::pure(None);
    Some(match *INDEX.get(&op.domain, &op.name)? {
        Class::Plain => plain,
        Class::Elementwise => Operator { elementwise: true, ..plain },
        Class::Copy => Operator { copies: true, ..plain },
        Class::Writes(positions) => Operator { writes: positions.into(), ..plain },
        Class::Ordered => Operator { random: true, ..plain },
        Class::Reshape => Operator { results: vec![Aliasing::MaybeView(0)], rule: Some(Rule::Table(reshape)), ..plain },
        Class::Ruled(rule) => Operator::pure(Some(Rule::Table(rule))),
    })
}

pub(super) fn catalogue() -> Vec<(String, bool)> {
    INDEX.names().map(|name| (name, false)).collect()
}

/// The kernel copies unless both tensors lie at one address. Sharing is the same as copying only if neither is ever
/// written, and an offline plan can place no tensor over a weight.
fn reshape(cx: &mut Context) -> Outcome {
    let input = cx.value(0)?;
    let read = cx.fact(0)?;
    let made = cx.node.results().next().and_then(|result| cx.graph[result].declared.as_deref());
    let fits = made.is_some_and(|made| read.is_complete() && made.dtype == read.dtype && made.numel() == read.numel());
    let shares = fits && cx.graph[input].weight.is_none() && cx.graph.ops.iter().all(|(_, op)| cx.lookup(op).known);
    cx.effects.aliases.fill(Alias::Fresh);
    cx.effects.copies = !shares;
    if shares {
        cx.set_alias(0, Alias::View(input));
    }
    Ok(())
}

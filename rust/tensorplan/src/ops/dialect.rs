//! What each dialect is like, in one table. Other modules ask for the property that they rely on, never for a dialect
//! by name, so a new dialect is a new row.

use super::axes::{self, Axes};
use super::{Operator, aten, onnx, tflite};
use crate::ir::{Dialect, OpName};

/// The conventions that a graph's operators follow.
pub(crate) struct Conventions {
    /// As users write it.
    pub name: &'static str,
    /// Tensors have strides, and a fact without them means that they are unknown. Otherwise every tensor is row-major
    /// from the start of its storage, and facts do not say so.
    pub strided: bool,
    /// The file's shapes are what the framework found, and win over the rules. Otherwise they are annotations, which may
    /// be stale and only fill in what the rules leave unknown.
    pub records_win: bool,
    /// A subgraph sees the values around it, so it cannot reuse their names. Otherwise it sees only its own inputs.
    pub subgraphs_capture: bool,
    /// Operators may write their inputs, and a subgraph's results may share memory.
    pub mutable: bool,
    /// Sizes are plain numbers, and literals stand among a node's named arguments. Otherwise every operand is a
    /// tensor, and literals are attributes.
    pub plain_numbers: bool,
    /// A weight has the name of its value, and rules may read its elements. Otherwise it has a qualified name of its
    /// own, and may be replaced after loading.
    pub weights_are_initializers: bool,
    /// What a plan assumes unless it is told otherwise.
    pub runtime: RuntimeRules,
    /// The description of an operator, if the table has one.
    pub lookup: fn(&OpName) -> Option<Operator>,
    /// Its axis rule, if it has one.
    pub axes: fn(&OpName, &Operator) -> Option<Axes>,
    /// Every operator in the table, as `(name, whether it has a shape rule)`.
    pub catalogue: fn() -> Vec<(String, bool)>,
}

/// The defaults of the plan options of the same names.
pub(crate) struct RuntimeRules {
    pub alignment: u64,
    pub inputs_in_arena: bool,
    pub in_place: bool,
}

/// Where many runtimes run a dialect, nothing is assumed of their kernels.
const ANY_RUNTIME: RuntimeRules = RuntimeRules { alignment: 64, inputs_in_arena: false, in_place: false };

const ATEN: Conventions = Conventions {
    name: "aten",
    strided: true,
    records_win: true,
    subgraphs_capture: false,
    mutable: true,
    plain_numbers: true,
    weights_are_initializers: false,
    runtime: ANY_RUNTIME,
    lookup: aten::lookup,
    axes: axes::aten::find,
    catalogue: aten::catalogue,
};

const ONNX: Conventions = Conventions {
    name: "onnx",
    strided: false,
    records_win: false,
    subgraphs_capture: true,
    mutable: false,
    plain_numbers: false,
    weights_are_initializers: true,
    runtime: ANY_RUNTIME,
    lookup: onnx::lookup,
    axes: axes::onnx::find,
    catalogue: onnx::catalogue,
};

const TFLITE: Conventions = Conventions {
    name: "tflite",
    strided: false,
    records_win: true,
    subgraphs_capture: true,
    mutable: true,
    plain_numbers: false,
    weights_are_initializers: true,
    runtime: RuntimeRules { alignment: 16, inputs_in_arena: true, in_place: true },
    lookup: tflite::lookup,
    axes: axes::tflite::find,
    catalogue: tflite::catalogue,
};

/// The opset of an ONNX call that names none.
const NEWEST_OPSET: i64 = 25;

impl Dialect {
    pub(crate) const ALL: [Self; 3] = [Self::Aten, Self::Onnx, Self::Tflite];

    pub(crate) fn conventions(self) -> &'static Conventions {
        match self {
            Self::Aten => &ATEN,
            Self::Onnx => &ONNX,
            Self::Tflite => &TFLITE,
        }
    }

    /// The operator that a user's text names. It is ONNX's if it has an opset or no namespace, which PyTorch's all have,
    /// or if ONNX's table holds it.
    pub(crate) fn of_operator(text: &str, opset: Option<i64>) -> (Self, OpName) {
        let text = OpName::plain(text);
        let (domain, name) = text.rsplit_once('.').unwrap_or(("", &text));
        let as_onnx = OpName::new(domain, name, opset.unwrap_or(if domain.is_empty() { NEWEST_OPSET } else { 1 }));
        match opset.is_some() || domain.is_empty() || (ONNX.lookup)(&as_onnx).is_some() {
            true => (Self::Onnx, as_onnx),
            false => (Self::Aten, OpName::from_torch(&text)),
        }
    }
}

impl crate::ir::Graph {
    pub(crate) fn conventions(&self) -> &'static Conventions {
        self.dialect.conventions()
    }
}

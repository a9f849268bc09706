//! What each operator does: its parameters and their defaults, what it aliases and writes, and its shape rule.

mod aten;
mod context;
mod effects;
pub(crate) mod onnx;
mod operator;
mod registry;
mod shared;

pub(crate) use aten::is_row_major;
pub(crate) use context::{Context, Host, Key, Operand, Outcome, Returned, Stop, literal_fact};
pub(crate) use effects::{Alias, Assumption, Effects};
pub(crate) use operator::{Aliasing, Operator, Param, Rule};
pub(crate) use registry::Registry;

use crate::ir::{Dialect, OpName};

/// The description of an operator, if the table has one. Each model asks once for each operator that it uses.
pub(crate) fn lookup(dialect: Dialect, op: &OpName) -> Option<Operator> {
    match dialect {
        Dialect::Aten => aten::lookup(op),
        Dialect::Onnx => onnx::lookup(op),
    }
}

/// Every operator in the table, as `(name, whether it has a shape rule)`.
pub(crate) fn catalogue(dialect: Dialect) -> Vec<(String, bool)> {
    match dialect {
        Dialect::Aten => aten::catalogue(),
        Dialect::Onnx => onnx::catalogue(),
    }
}

//! The operators of ONNX.

mod dtypes;
mod microsoft;

pub(crate) use dtypes::{code_of, dtype_of};

use super::Operator;
use crate::ir::OpName;

pub(super) fn lookup(op: &OpName) -> Option<Operator> {
    microsoft::lookup(op)
}

pub(super) fn catalogue() -> Vec<(String, bool)> {
    microsoft::catalogue()
}

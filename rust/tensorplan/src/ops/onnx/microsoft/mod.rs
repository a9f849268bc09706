//! ONNX Runtime's own operators.

use crate::ir::OpName;
use crate::ops::Operator;

pub(super) fn lookup(_op: &OpName) -> Option<Operator> {
    None
}

pub(super) fn catalogue() -> Vec<(String, bool)> {
    Vec::new()
}

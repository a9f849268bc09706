//! The operator table.

use super::Operator;
use crate::ir::OpName;

pub(super) fn lookup(_op: &OpName) -> Option<Operator> {
    None
}

pub(super) fn catalogue() -> Vec<(String, bool)> {
    Vec::new()
}

//! The operators of ONNX, from opset 7 on. Inputs are positional and attributes keywords; where an attribute became
//! an input, one rule reads either. Where ONNX Runtime and the specification differ, a size is the larger, with a warning.

mod attention;
mod contents;
mod control;
mod create;
mod dtypes;
mod elementwise;
mod index;
mod linear;
mod microsoft;
mod ml;
mod preview;
mod quantize;
mod reduce;
mod reshape;
mod resize;
mod row;
mod sequence;
mod signal;
mod slice;
mod support;
mod table;
mod window;

use std::sync::LazyLock;

pub(crate) use dtypes::{code_of, dtype_of};

use super::Operator;
use super::index::Index;
use crate::ir::OpName;

const STANDARD: [(&str, &[row::Row]); 4] = [
    ("", table::ROWS),
    ("ai.onnx.ml", ml::ROWS),
    ("ai.onnx.preview", preview::ROWS),
    ("ai.onnx.preview.training", preview::TRAINING),
];

static INDEX: LazyLock<Index<row::Entry>> = LazyLock::new(|| Index::new(&[&STANDARD[..], &microsoft::TABLES].concat()));

pub(super) fn lookup(op: &OpName) -> Option<Operator> {
    INDEX.get(&op.domain, &op.name).map(row::operator)
}

pub(super) fn catalogue() -> Vec<(String, bool)> {
    INDEX.names().map(|name| (name, true)).collect()
}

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

pub(crate) use dtypes::{code_of, dtype_of};

use super::Operator;
use crate::ir::OpName;

/// The domains of the standard beside `ai.onnx` itself.
const DOMAINS: [(&str, &[row::Row]); 3] =
    [("ai.onnx.ml", ml::ROWS), ("ai.onnx.preview", preview::ROWS), ("ai.onnx.preview.training", preview::TRAINING)];

pub(super) fn lookup(op: &OpName) -> Option<Operator> {
    match DOMAINS.iter().find(|domain| *domain.0 == *op.domain) {
        Some((_, rows)) => row::find(rows, &op.name),
        // ONNX Runtime registers a few operators of its own in the standard domain.
        None if op.domain.is_empty() => row::find(table::ROWS, &op.name).or_else(|| microsoft::lookup(op)),
        None => microsoft::lookup(op),
    }
}

pub(super) fn catalogue() -> Vec<(String, bool)> {
    let standard = row::names(table::ROWS).map(String::from);
    let others = DOMAINS.iter().flat_map(|(domain, rows)| row::names(rows).map(move |name| format!("{domain}.{name}")));
    standard.chain(others).map(|name| (name, true)).chain(microsoft::catalogue()).collect()
}

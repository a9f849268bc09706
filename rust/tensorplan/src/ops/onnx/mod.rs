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

const ML: &str = "ai.onnx.ml";

pub(super) fn lookup(op: &OpName) -> Option<Operator> {
    match &*op.domain {
        // ONNX Runtime registers a few operators of its own in the standard domain.
        "" => row::find(table::ROWS, &op.name).or_else(|| microsoft::lookup(op)),
        ML => row::find(ml::ROWS, &op.name),
        _ => microsoft::lookup(op),
    }
}

pub(super) fn catalogue() -> Vec<(String, bool)> {
    let standard = row::names(table::ROWS).map(String::from);
    let ml = row::names(ml::ROWS).map(|name| format!("{ML}.{name}"));
    standard.chain(ml).map(|name| (name, true)).chain(microsoft::catalogue()).collect()
}

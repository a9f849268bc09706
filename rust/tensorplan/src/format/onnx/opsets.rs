//! Which version of an operator a node means.

use std::cell::Cell;

use bytes::Bytes;
use rustc_hash::FxHashMap;

use super::proto::{self, text};
use crate::error::{Result, ensure};
use crate::ir::OpName;

/// The opsets of `ai.onnx` that the shape rules are written for.
const OLDEST: i64 = 7;
const NEWEST: i64 = 29;

/// Operators that took their arguments in another way before that opset.
const CHANGED: [(&str, i64); 8] =
    [("Cast", 6), ("Concat", 4), ("LpPool", 2), ("Pad", 2), ("Reshape", 5), ("Split", 2), ("Tile", 6), ("Upsample", 7)];

/// Before opset 7 these aligned their second operand with an `axis`.
const ALIGNED: [&str; 11] = ["Add", "And", "Div", "Equal", "Greater", "Less", "Mul", "Or", "Pow", "Sub", "Xor"];

/// `ai.onnx` is another name for the empty domain.
pub(super) fn canonical(domain: &Bytes) -> Bytes {
    if domain == "ai.onnx" { Bytes::new() } else { domain.clone() }
}

/// The version of each domain that a model or function imports.
pub(super) struct Opsets {
    versions: FxHashMap<Bytes, i64>,
    /// Whether a node of `ai.onnx` was read without an import of it.
    presumed: Cell<bool>,
}

impl Opsets {
    pub(super) fn new(imports: &[proto::Opset]) -> Self {
        let versions = imports.iter().map(|import| (canonical(&import.domain), import.version)).collect();
        Self { versions, presumed: Cell::new(false) }
    }

    pub(super) fn warning(&self) -> Option<String> {
        if self.presumed.get() {
            return Some(format!(
                "the model imports no opset of ai.onnx, so its operators are read as those of {NEWEST}"
            ));
        }
        let version = self.versions.get(&b""[..]).filter(|version| **version > NEWEST)?;
        Some(format!("opset {version} is newer than {NEWEST}, the last that is known; its operators may have changed"))
    }

    /// The node's operator. A function that does not import a domain gets the version that the `model` has.
    pub(super) fn operator(&self, node: &proto::Node, model: &Self) -> Result<OpName> {
        let domain = canonical(&node.domain);
        let name = text(&node.op_type)?;
        ensure!(!name.is_empty(), Format, "it names no operator");
        let version = match self.versions.get(&domain).or_else(|| model.versions.get(&domain)) {
            Some(version) => *version,
            None if !domain.is_empty() => 1,
            None => {
                // ONNX Runtime takes the newest too, so long as the model imports some domain.
                ensure!(!model.versions.is_empty(), Format, "the model imports no opset of ai.onnx; is it cut short?");
                model.presumed.set(true);
                NEWEST
            }
        };
        Ok(OpName::new(text(&domain)?, name, version))
    }
}

/// Refuses an operator of an early opset that today's rules would misread.
pub(super) fn check_age(op: &OpName, has_axis: impl Fn() -> bool) -> Result<()> {
    let OpName { domain, name, version } = op;
    if domain.is_empty() && *version < OLDEST {
        let changed = CHANGED.iter().any(|(changed, since)| *changed == &**name && version < since);
        ensure!(
            !(changed || ALIGNED.contains(&&**name) && has_axis()),
            Unsupported,
            "opset {version} is too old; bring the model to opset {OLDEST} or later with onnx.version_converter"
        );
    }
    Ok(())
}

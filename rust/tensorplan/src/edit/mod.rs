//! Graphs without files: a [`Builder`] that infers shapes as nodes are added, and the edits of a [`Model`](crate::Model).
//!
//! Both work on a draft of a graph, and end by copying it through the same checks that a file's graph passes.

mod builder;
mod copy;
mod draft;
mod fix;
mod fold;
mod overload;
mod patch;
mod prune;
mod revision;
mod sizes;
mod sweep;
#[cfg(test)]
mod tests;
mod trial;

pub use builder::{Builder, NodeSpec};
pub(crate) use draft::{Draft, DraftNode};
pub(crate) use fix::fix_sizes;
pub(crate) use fold::fold_shapes;
pub(crate) use patch::Batch;
pub(crate) use prune::prune;
pub(crate) use revision::{Edited, Revision, Subject, at_every_size};
pub(crate) use sweep::drop_unused;

use crate::ir::{DType, Fact, Operand, Value, ValueKind};
pub use crate::model::{Patch, Pruned};
use crate::sym::Expr;

/// Whether two facts state a kind, dtype or size that is not provably the same. What either leaves unknown may be.
fn disagree(a: &Fact, b: &Fact) -> bool {
    let differ = |a: &Expr, b: &Expr| a.is_known() && b.is_known() && a != b && a.proves_equal(b) != Some(true);
    let shapes_differ = |(a, b): (&[Expr], &[Expr])| a.len() != b.len() || a.iter().zip(b).any(|(a, b)| differ(a, b));
    a.kind != b.kind
        || a.dtype.zip(b.dtype).is_some_and(|(a, b)| a != b)
        || a.shape().zip(b.shape()).is_some_and(shapes_differ)
        || (a.kind == ValueKind::Scalar && differ(&a.item(), &b.item()))
}

/// A value as a signature names it.
fn operand(value: &Value, fact: &Fact) -> Operand {
    let name = value.name.clone();
    match (fact.kind, fact.dtype) {
        (ValueKind::Scalar, Some(DType::Bool)) => Operand::Bool(name),
        (ValueKind::Scalar, Some(DType::Float64)) => Operand::Float(name),
        (ValueKind::Scalar, _) => Operand::Int(name),
        _ => Operand::Tensor(name),
    }
}

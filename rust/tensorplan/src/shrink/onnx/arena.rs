//! Nodes that change no result, and keep ONNX Runtime's arena near what is live.
//!
//! On its second run the runtime allocates one block for all tensors of a graph, its memory pattern, while the pages of the
//! first run stay resident. It makes no pattern for a subgraph that reads a value of unknown shape, so the model's nodes go
//! into the branch of an `If` that reads one. Where they must stay at the top level, one short-lived tensor comes first
//! instead, so that the arena gets a single region that is large enough for both runs.

use std::sync::Arc;

use super::Onnx;
use crate::error::{Result, err};
use crate::ir::{Arg, BlockId, DType, Fact, Tensor, ValueId};
use crate::ops::onnx::code_of;
use crate::shrink::writer::{Nodes, Writer};
use crate::sym::Expr;

/// The key of the zero that the bounds of pieces depend on.
const ZERO: &str = "zero";

impl Onnx {
    /// An int64 zero of one element, whose value and shape the runtime learns only as it runs: it folds no node that has
    /// a subgraph, and infers no shape for what a loop carries.
    pub(super) fn run_time_zero(&self, writer: &mut Writer) -> Result<Arg> {
        let make = |writer: &mut Writer| {
            let zero = (self.vector(writer, &[0])?, Fact::tensor(DType::Int64, [1]));
            self.repeat(writer, &Expr::ONE, Some(zero), |writer, _, zero| self.call(writer, "Identity", &[zero]))
        };
        writer.once(ZERO.into(), make).map(Arg::Value)
    }

    /// Allocates and frees a tensor before any piece. `bytes` is the peak at the given sizes, and `size` grows with it.
    pub(super) fn prime(&self, writer: &mut Writer, bytes: u64, size: &Expr, given: i64) -> Result<()> {
        // A new region is the next power of two, and the pattern needs some space to spare.
        let region = (bytes + bytes / 4).next_power_of_two();
        let elements = (region / 2 / 8) as f64 + 1.0;
        let scale = (elements * 1024.0 / given.max(1) as f64).ceil() as i64;
        let count =
            if size.as_int().is_some() { Expr::int(elements as i64) } else { (size * scale).floor_div(1024) + 1 };
        let operands = [writer.number(&count)?, self.run_time_zero(writer)?];
        let shape = Arg::Value(self.call(writer, "Add", &operands)?);
        let zero = Arg::Tensor(Arc::new(Tensor::from_bytes(DType::Int64, &[1], [0; 8])?));
        let filled =
            Arg::Value(writer.call(&self.op("ConstantOfShape"), vec![shape.clone()], vec![("value", zero)])?);
        let operands = [Arg::Value(self.call(writer, "Shape", &[filled])?), shape];
        let zero = self.call(writer, "Sub", &operands)?;
        writer.shared.insert(ZERO.into(), zero);
        Ok(())
    }

    /// An `If` whose first branch runs if `size` is positive. In the other, each result is zeros of its shape here.
    pub(super) fn when_positive(
        &self,
        writer: &mut Writer,
        size: &Expr,
        results: &[(DType, Vec<Expr>)],
        then: impl FnOnce(&mut Writer) -> Result<Vec<ValueId>>,
    ) -> Result<Vec<ValueId>> {
        let operands = [writer.number(size)?, self.run_time_zero(writer)?];
        let condition = Arg::Value(self.call(writer, "Greater", &operands)?);
        let then = writer.subgraph(then)?;
        let otherwise = writer.subgraph(|writer| {
            let zeros = |(dtype, shape): &(DType, Vec<Expr>)| {
                // Without the zero, the runtime would keep a constant of that shape.
                let operands = [self.sizes(writer, shape)?, self.run_time_zero(writer)?];
                let shape = Arg::Value(self.call(writer, "Add", &operands)?);
                let floats = Arg::Value(self.call(writer, "ConstantOfShape", &[shape])?);
                let code = code_of(*dtype).ok_or_else(|| err!(Unsupported, "ONNX has no {}", dtype.name()))?;
                writer.call(&self.op("Cast"), vec![floats], vec![("to", Arg::Int(code))])
            };
            results.iter().map(zeros).collect()
        })?;
        let outputs = results.iter().map(|_| writer.value()).collect::<Result<Vec<_>>>()?;
        let branches = vec![("then_branch", then), ("else_branch", otherwise)];
        writer.define_all(&outputs, &self.op("If"), vec![condition], branches)?;
        Ok(outputs)
    }

    /// Has `fill` add the model's nodes to a branch that always runs. `outputs` are those that they make.
    pub(super) fn enclose(
        &self,
        writer: &mut Writer,
        outputs: &[(ValueId, DType)],
        fill: impl FnOnce(&mut Writer) -> Result<()>,
    ) -> Result<()> {
        let source = writer.source;
        let shape = |value: ValueId| source.facts.facts[value].shape().unwrap_or_default().to_vec();
        let results: Vec<_> = outputs.iter().map(|&(value, dtype)| (dtype, shape(value))).collect();
        let inner: Vec<ValueId> = outputs.iter().map(|output| output.0).collect();
        let outer = self.when_positive(writer, &Expr::ONE, &results, |writer| fill(writer).map(|()| inner.clone()))?;
        for (&inner, &outer) in inner.iter().zip(&outer) {
            writer.pass_on(inner, outer);
            let returned = writer.draft[BlockId::ROOT].outputs.iter_mut();
            returned.filter(|output| **output == Arg::Value(inner)).for_each(|output| *output = Arg::Value(outer));
        }
        Ok(())
    }
}

/// The runtime keeps a dead tensor for the next one that is declared with its shape, so the annotations go that the rules
/// can do without.
pub(super) fn drop_annotations(writer: &mut Writer) {
    let source = writer.source;
    let is_inner = |value: ValueId| source.graph[value].producer.is_some() && !source.uses.is_returned(value);
    for &value in source.graph.root().values.iter().filter(|&&value| is_inner(value)) {
        if matches!(source.facts.sources[value], crate::Source::Inferred | crate::Source::Both) {
            writer.draft[value].declared = None;
        }
    }
}

//! Sizes, slices and reshapes as ONNX nodes. Every size is an int64 tensor of one element.
//!
//! Pieces that are spelled out would repeat static shapes, for which ONNX Runtime keeps dead buffers, and it fuses constant
//! slices of one tensor into a split that makes all at once. So their bounds get a zero that it only learns as it runs.

use std::sync::Arc;

use super::{Onnx, SCAN};
use crate::error::{Result, bail};
use crate::ir::{Arg, BlockId, DType, OpName, Tensor, ValueId};
use crate::shrink::writer::{Nodes, Piece, Pieces, Writer, from_zero, is_indices};
use crate::sym::{Expr, Func};

/// The first opsets with `Min` and `Max` of integers, and with a `Reshape` to a dim of 0.
const INTEGER_EXTREMES: i64 = 12;
const ALLOW_ZERO: i64 = 14;

impl Onnx {
    pub(super) fn op(&self, name: &str) -> OpName {
        OpName::new("", name, self.opset)
    }

    pub(super) fn call(&self, writer: &mut Writer, name: &str, operands: &[Arg]) -> Result<ValueId> {
        writer.call(&self.op(name), operands.to_vec(), Vec::new())
    }

    pub(super) fn tensor(&self, writer: &mut Writer, dtype: DType, shape: &[i64], numbers: &[i64]) -> Result<Arg> {
        let make = |writer: &mut Writer| {
            let width = usize::from(dtype.bits() / 8);
            let bytes: Vec<u8> =
                numbers.iter().flat_map(|number| number.to_le_bytes().into_iter().take(width)).collect();
            let value = Arg::Tensor(Arc::new(Tensor::from_bytes(dtype, shape, bytes)?));
            writer.call(&self.op("Constant"), Vec::new(), vec![("value", value)])
        };
        writer.once(format!("{dtype:?} {shape:?} {numbers:?}"), make).map(Arg::Value)
    }

    pub(super) fn vector(&self, writer: &mut Writer, numbers: &[i64]) -> Result<Arg> {
        self.tensor(writer, DType::Int64, &[numbers.len() as i64], numbers)
    }

    pub(super) fn scalar(&self, writer: &mut Writer, size: &Expr) -> Result<Arg> {
        if let Some(number) = size.as_int() {
            return self.tensor(writer, DType::Int64, &[], &[number]);
        }
        let operands = [writer.number(size)?, self.vector(writer, &[])?];
        self.call(writer, "Reshape", &operands).map(Arg::Value)
    }
}

impl Nodes for Onnx {
    fn constant(&self, writer: &mut Writer, number: i64) -> Result<Arg> {
        self.vector(writer, &[number])
    }

    fn dim(&self, writer: &mut Writer, tensor: ValueId, axis: usize) -> Result<ValueId> {
        let shape = writer.once(format!("{tensor:?}"), |writer| self.call(writer, "Shape", &[Arg::Value(tensor)]))?;
        let operands = [Arg::Value(shape), self.constant(writer, axis as i64)?];
        self.call(writer, "Gather", &operands)
    }

    fn arithmetic(&self, writer: &mut Writer, func: Func, [a, b]: [Arg; 2], is_natural: bool) -> Result<ValueId> {
        let name = match func {
            Func::Add => "Add",
            Func::Mul => "Mul",
            Func::Mod => "Mod",
            Func::FloorDiv if is_natural => "Div",
            // `Div` rounds towards zero, and `Mod` has the divisor's sign.
            Func::FloorDiv => {
                let rest = self.call(writer, "Mod", &[a.clone(), b.clone()])?;
                let multiple = self.call(writer, "Sub", &[a, Arg::Value(rest)])?;
                return self.call(writer, "Div", &[Arg::Value(multiple), b]);
            }
            Func::Min | Func::Max if self.opset < INTEGER_EXTREMES => {
                let is_less = Arg::Value(self.call(writer, "Less", &[a.clone(), b.clone()])?);
                return self.call(writer, "Where", &if func == Func::Min { [is_less, a, b] } else { [is_less, b, a] });
            }
            Func::Min => "Min",
            Func::Max => "Max",
            _ => bail!(Unsupported, "no node works out {func:?} of sizes"),
        };
        self.call(writer, name, &[a, b])
    }

    fn sizes(&self, writer: &mut Writer, sizes: &[Expr]) -> Result<Arg> {
        if let Some(numbers) = sizes.iter().map(Expr::as_int).collect::<Option<Vec<_>>>() {
            return self.vector(writer, &numbers);
        }
        let parts = sizes.iter().map(|size| writer.number(size)).collect::<Result<_>>()?;
        writer.call(&self.op("Concat"), parts, vec![("axis", Arg::Int(0))]).map(Arg::Value)
    }

    fn restate(&self, writer: &mut Writer, value: ValueId, sizes: &[Expr]) -> Result<()> {
        let shape = writer.source.facts.facts[value].static_shape().unwrap_or_default();
        let operands = vec![self.sizes(writer, sizes)?, self.vector(writer, &shape)?];
        writer.define(value, &self.op("Reshape"), operands, Vec::new())
    }

    fn slice(
        &self,
        writer: &mut Writer,
        tensor: ValueId,
        axis: usize,
        [start, end]: [&Expr; 2],
        _: bool,
    ) -> Result<ValueId> {
        let mut first = writer.number(start)?;
        if is_indices(start) {
            // No analysis knows the value of what is scanned, but this has one row whatever it is.
            return writer.call(
                &self.op("Gather"),
                vec![Arg::Value(tensor), first],
                vec![("axis", Arg::Int(axis as i64))],
            );
        }
        if start.as_int().is_some() && end.as_int().is_some() || writer.block() == BlockId::ROOT {
            let operands = [self.run_time_zero(writer)?, first];
            first = Arg::Value(self.call(writer, "Add", &operands)?);
        }
        let operands = [Arg::Value(tensor), first, writer.number(end)?, self.constant(writer, axis as i64)?];
        self.call(writer, "Slice", &operands)
    }

    /// The target is a constant wherever 0, for a dim that stays, and -1 can say it.
    fn reshape(&self, writer: &mut Writer, tensor: ValueId, from: &[Expr], to: &[Expr]) -> Result<ValueId> {
        let stays = |axis: usize| to[axis].as_int().is_none() && from.get(axis) == Some(&to[axis]);
        let open: Vec<usize> = (0..to.len()).filter(|&axis| to[axis].as_int().is_none() && !stays(axis)).collect();
        let may_be_empty: Vec<usize> = (0..to.len()).filter(|&axis| to[axis].range().min < 1).collect();
        let inferred: Vec<usize> = match may_be_empty[..] {
            [] => Vec::from_iter(open.last().copied()),
            [_, _, ..] if self.opset >= ALLOW_ZERO => {
                let operands = vec![Arg::Value(tensor), self.sizes(writer, to)?];
                return writer.call(&self.op("Reshape"), operands, vec![("allowzero", Arg::Int(1))]);
            }
            _ => may_be_empty.iter().copied().filter(|axis| open.contains(axis)).collect(),
        };
        let open_or_kept = to.iter().filter(|dim| dim.as_int().is_none()).count();
        let dim = |axis: usize| match axis {
            _ if inferred.contains(&axis) && open_or_kept == 1 => Expr::int(-1),
            // Beside a dim that is empty, -1 says nothing. It stands only for a size of 0, which would keep a dim.
            _ if inferred.contains(&axis) => from_zero(&to[axis]) + (from_zero(&to[axis]) - 1).min(0),
            _ if stays(axis) => Expr::ZERO,
            _ => to[axis].clone(),
        };
        let target = self.sizes(writer, &(0..to.len()).map(dim).collect::<Vec<_>>())?;
        self.call(writer, "Reshape", &[Arg::Value(tensor), target])
    }

    fn copy(&self, _: &mut Writer, tensor: ValueId) -> Result<ValueId> {
        Ok(tensor)
    }

    fn join(&self, writer: &mut Writer, pieces: &Pieces, piece: Piece) -> Result<()> {
        if pieces.offer.style == SCAN {
            return self.scanned(writer, pieces, piece);
        }
        if pieces.offer.is_looped() {
            return self.looped(writer, pieces, piece);
        }
        let parts = pieces.shares().map(|extent| piece(writer, &extent).map(Arg::Value)).collect::<Result<_>>()?;
        writer.define(pieces.result, &self.op("Concat"), parts, vec![("axis", Arg::Int(pieces.axis as i64))])
    }
}

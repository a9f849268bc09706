//! The form that lowers PyTorch's peak. A loaded program runs its nodes in order and frees each tensor after its last use,
//! so pieces are spelled out, and each is copied into its place in the result as soon as it is there.

use super::body::Body;
use super::form::{Choice, Form, Habits, Offer};
use super::prices::Prices;
use super::region::Region;
use super::slabs;
use super::source::Source;
use super::usage::Usage;
use super::writer::{Nodes, Piece, Pieces, Writer};
use crate::edit::Revision;
use crate::error::{Result, bail};
use crate::ir::{Arg, OpName, ValueId};
use crate::sym::{Expr, Func};

const PRICES: Prices = Prices { byte: 2.0, reread: 1.0, node: 2e5, node_bytes: 20 << 10, joins_twice: false };

pub(super) struct Aten;

fn call(writer: &mut Writer, name: &str, operands: Vec<Arg>) -> Result<ValueId> {
    writer.call(&OpName::from_torch(name), operands, Vec::new())
}

fn define(writer: &mut Writer, result: ValueId, name: &str, operands: Vec<Arg>) -> Result<()> {
    writer.define(result, &OpName::from_torch(name), operands, Vec::new())
}

impl Form for Aten {
    fn habits(&self) -> Habits {
        Habits { extra_work: 0.05, slices_copy: false, exhaustive: false, most_depth: 2, lasting_weights: &[1.0] }
    }

    fn work(&self, body: &Body) -> f64 {
        PRICES.work(body)
    }

    fn offers(&self, _: &Source, _: &Body, region: &Region, usage: &Usage) -> Vec<Offer> {
        PRICES.unrolled(region, usage)
    }

    fn rewrite(&self, source: &Source, body: &Body, choices: &[Choice], revision: &mut Revision) -> Result<()> {
        slabs::rewrite(source, self, revision, |writer| slabs::write(writer, body, choices, &|_| false))
    }
}

impl Nodes for Aten {
    fn slices_copy(&self) -> bool {
        false
    }

    fn constant(&self, _: &mut Writer, number: i64) -> Result<Arg> {
        Ok(Arg::Int(number))
    }

    fn dim(&self, writer: &mut Writer, tensor: ValueId, axis: usize) -> Result<ValueId> {
        call(writer, "aten.sym_size.int", vec![Arg::Value(tensor), Arg::Int(axis as i64)])
    }

    fn arithmetic(&self, writer: &mut Writer, func: Func, pair: [Arg; 2], _: bool) -> Result<ValueId> {
        let name = match func {
            Func::Add => "_operator.add",
            Func::Mul => "_operator.mul",
            Func::FloorDiv => "_operator.floordiv",
            Func::Mod => "_operator.mod",
            Func::Min => "torch.sym_min",
            Func::Max => "torch.sym_max",
            _ => bail!(Unsupported, "no node works out {func:?} of sizes"),
        };
        call(writer, name, pair.into())
    }

    fn sizes(&self, writer: &mut Writer, sizes: &[Expr]) -> Result<Arg> {
        sizes.iter().map(|size| writer.number(size)).collect::<Result<_>>().map(Arg::List)
    }

    fn restate(&self, writer: &mut Writer, value: ValueId, sizes: &[Expr]) -> Result<()> {
        let size = writer.number(&sizes.first().cloned().unwrap_or_default())?;
        define(writer, value, "_operator.add", vec![size, Arg::Int(0)])
    }

    fn slice(
        &self,
        writer: &mut Writer,
        tensor: ValueId,
        axis: usize,
        [start, end]: [&Expr; 2],
        is_within: bool,
    ) -> Result<ValueId> {
        let (name, last) =
            if is_within { ("aten.narrow.default", end - start) } else { ("aten.slice.Tensor", end.clone()) };
        let operands = vec![Arg::Value(tensor), Arg::Int(axis as i64), writer.number(start)?, writer.number(&last)?];
        call(writer, name, operands)
    }

    /// Never a `view`, since a slice may lie in memory otherwise than the whole did.
    fn reshape(&self, writer: &mut Writer, tensor: ValueId, _: &[Expr], to: &[Expr]) -> Result<ValueId> {
        let operands = vec![Arg::Value(tensor), self.sizes(writer, to)?];
        call(writer, "aten.reshape.default", operands)
    }

    fn copy(&self, writer: &mut Writer, tensor: ValueId) -> Result<ValueId> {
        call(writer, "aten.clone.default", vec![Arg::Value(tensor)])
    }

    fn join(&self, writer: &mut Writer, pieces: &Pieces, piece: Piece) -> Result<()> {
        let Pieces { result, shape, order, axis, grain, .. } = pieces;
        for (index, extent) in pieces.shares().enumerate() {
            let rows = Arg::Value(piece(writer, &extent)?);
            if index == 0 {
                let in_memory: Vec<Expr> = order.iter().map(|&axis| shape[axis].clone()).collect();
                let operands = vec![rows.clone(), self.sizes(writer, &in_memory)?];
                if order.is_sorted() {
                    define(writer, *result, "aten.new_empty.default", operands)?;
                } else {
                    let dense = call(writer, "aten.new_empty.default", operands)?;
                    let places = (0..order.len()).filter_map(|axis| order.iter().position(|&other| other == axis));
                    let places = Arg::List(places.map(|place| Arg::Int(place as i64)).collect());
                    define(writer, *result, "aten.permute.default", vec![Arg::Value(dense), places])?;
                }
            }
            let place = self.slice(writer, *result, *axis, [&(extent.start * *grain), &(extent.end * *grain)], true)?;
            call(writer, "aten.copy_.default", vec![Arg::Value(place), rows])?;
        }
        Ok(())
    }
}

//! The forms that lower PyTorch's peak. A loaded program runs its nodes in order and frees each tensor after its last use.
//! Pieces along a result's first axis can be the trips of a `map`, which stacks them. Any others are spelled out, and each
//! is copied into its place in the result as soon as it is there.

use indexmap::IndexSet;

use super::body::Body;
use super::form::{Choice, Form, Habits, Offer};
use super::prices::Prices;
use super::region::Region;
use super::slabs;
use super::source::Source;
use super::usage::Usage;
use super::writer::{Extent, Nodes, Piece, Pieces, Writer, from_zero, is_indices};
use crate::edit::Revision;
use crate::error::{Result, bail};
use crate::ir::{Arg, OpName, ValueId};
use crate::sym::{Expr, Func};

const PRICES: Prices = Prices { byte: 2.0, reread: 1.0, node: 2e5, node_bytes: 20 << 10, joins_twice: false };
const MAP_PRICES: Prices = Prices { joins_twice: true, ..PRICES };

pub(super) struct Aten;

fn call(writer: &mut Writer, name: &str, operands: Vec<Arg>) -> Result<ValueId> {
    writer.call(&OpName::from_torch(name), operands, Vec::new())
}

fn define(writer: &mut Writer, result: ValueId, name: &str, operands: Vec<Arg>) -> Result<()> {
    writer.define(result, &OpName::from_torch(name), operands, Vec::new())
}

impl Form for Aten {
    fn habits(&self) -> Habits {
        // Nodes raise the peak too, by about 0.4 of their bytes: loading leaves holes in the heap, which small tensors touch.
        let lasting_share = Habits::USUAL.lasting_share + 0.4;
        Habits { slices_copy: false, most_depth: 2, lasting_share, ..Habits::USUAL }
    }

    fn work(&self, body: &Body) -> f64 {
        PRICES.work(body)
    }

    fn offers(&self, source: &Source, body: &Body, region: &Region, usage: &Usage) -> Vec<Offer> {
        let mut offers = PRICES.unrolled(region, usage);
        let has_plain_rows = (region.axis, region.grain, region.least) == (0, 1, 0) && !usage.has_wide_slices;
        let is_row_major = || source.dense_order(body[region.sink].value).is_some_and(|order| order.is_sorted());
        if body.depth == 0 && has_plain_rows && is_row_major() {
            let gathering = Usage { is_forced: usage.is_forced, ..Usage::of(source, body, region, true) };
            offers.extend(MAP_PRICES.looped(region, &gathering));
        }
        offers
    }

    fn rewrite(&self, source: &Source, body: &Body, choices: &[Choice], revision: &mut Revision) -> Result<()> {
        slabs::rewrite(source, self, revision, |writer| slabs::write(writer, body, choices, &|_| false))
    }
}

impl Nodes for Aten {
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
        if is_indices(start) {
            // Unlike `index_select`, this takes its indices from the CPU wherever the tensor is.
            let indices = std::iter::repeat_n(Arg::None, axis).chain([writer.number(start)?]);
            return call(writer, "aten.index.Tensor", vec![Arg::Value(tensor), Arg::List(indices.collect())]);
        }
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
        if pieces.offer.is_looped() {
            return self.mapped(writer, pieces, piece);
        }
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

impl Aten {
    /// Maps over a table with a row of unit numbers for each trip. The last unit fills up the last row.
    fn mapped(&self, writer: &mut Writer, pieces: &Pieces, piece: Piece) -> Result<()> {
        let units = from_zero(&pieces.units);
        let trips = pieces.trips();
        let (length, is_even) = pieces.common_length();
        let count = writer.number(&if is_even { units.clone() } else { &trips * &length })?;
        let mut numbers = call(writer, "aten.arange.default", vec![count])?;
        if !is_even {
            let last = writer.number(&(&units - 1))?;
            numbers = call(writer, "aten.clamp_max.default", vec![Arg::Value(numbers), last])?;
        }
        let table = self.reshape(writer, numbers, &[], &[trips, length.clone()])?;
        let mut operands = Vec::new();
        let body = writer.subgraph(|writer| {
            let row = writer.input(None)?;
            let start = writer.indices(Arg::Value(row));
            let rows = piece(writer, &Extent { end: &start + &length, start, length: length.clone() })?;
            let rows = call(writer, "aten.contiguous.default", vec![Arg::Value(rows)])?;
            operands = pass_in_captures(writer)?;
            Ok(vec![rows])
        })?;
        let operands = vec![body, Arg::List([Arg::Value(table)].into()), Arg::List(operands.into())];
        let stacked = call(writer, "higher_order.map_impl", operands)?;
        let mut joined = call(writer, "aten.flatten.using_ints", vec![Arg::Value(stacked), Arg::Int(0), Arg::Int(1)])?;
        if !is_even {
            joined = self.slice(writer, joined, 0, [&Expr::ZERO, &units], true)?;
        }
        writer.make_instead(joined, pieces.result);
        Ok(())
    }
}

/// A subgraph of a `.pt2` sees only its inputs. Gives the open one an input for each outer value that it reads, and lists those.
fn pass_in_captures(writer: &mut Writer) -> Result<Vec<Arg>> {
    let block = writer.block();
    let nodes = writer.draft[block].nodes.clone();
    let mut captures = IndexSet::new();
    for &node in &nodes {
        let is_outer = |value: &ValueId| writer.draft[*value].block != block;
        writer.draft[node].for_each_leaf(&mut |leaf| captures.extend(leaf.as_value().filter(is_outer)));
    }
    let mut inputs = Vec::new();
    for &outer in &captures {
        let input = writer.input(None)?;
        writer.draft[input].origin = writer.draft[outer].origin;
        inputs.push(Arg::Value(input));
    }
    for node in nodes {
        writer.draft[node].rewrite(&|leaf| Some(inputs[captures.get_index_of(&leaf.as_value()?)?].clone()))?;
    }
    Ok(captures.into_iter().map(Arg::Value).collect())
}

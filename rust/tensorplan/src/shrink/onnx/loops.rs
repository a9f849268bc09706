//! Pieces as the trips of a `Loop`, which gathers them in a sequence where the opset lets it carry one, and else stacks
//! them; or of a `Scan`, which writes each into its place.

use super::Onnx;
use crate::error::Result;
use crate::ir::{Arg, DType, Fact, ValueId, ValueKind};
use crate::ops::onnx::code_of;
use crate::shrink::writer::{Extent, Nodes, Piece, Pieces, Writer, from_zero};
use crate::sym::Expr;

/// The first opset in which a loop carries a sequence, and the last code of a type that one holds in ONNX Runtime.
const CARRIED_SEQUENCES: i64 = 13;
const LAST_SEQUENCE_TYPE: i64 = 13;

impl Onnx {
    /// A `Loop` of that many trips with one result. `body` gets the trip's number and the carried value, if there is one,
    /// and gives the next such value or else what is to be stacked.
    pub(super) fn repeat(
        &self,
        writer: &mut Writer,
        trips: &Expr,
        carried: Option<(Arg, Fact)>,
        body: impl FnOnce(&mut Writer, ValueId, Arg) -> Result<ValueId>,
    ) -> Result<ValueId> {
        let (first, fact) = carried.unzip();
        let mut operands = vec![self.scalar(writer, trips)?, self.tensor(writer, DType::Bool, &[], &[1])?];
        operands.extend(first);
        let subgraph = writer.subgraph(|writer| {
            let mut input = |fact| writer.input(fact);
            let trip = input(Fact::tensor(DType::Int64, [0; 0]))?;
            let goes_on = input(Fact::tensor(DType::Bool, [0; 0]))?;
            let carried = fact.map(input).transpose()?.map_or(Arg::None, Arg::Value);
            Ok(vec![self.call(writer, "Identity", &[Arg::Value(goes_on)])?, body(writer, trip, carried)?])
        })?;
        writer.call(&self.op("Loop"), operands, vec![("body", subgraph)])
    }

    /// The numbers from 0 up to `end`.
    fn count_to(&self, writer: &mut Writer, end: &Expr) -> Result<Arg> {
        let bounds = [self.scalar(writer, &Expr::ZERO)?, self.scalar(writer, end)?, self.scalar(writer, &Expr::ONE)?];
        self.call(writer, "Range", &bounds).map(Arg::Value)
    }

    /// Makes the trip's number a symbol of the open body.
    fn trip_symbol(&self, writer: &mut Writer, trip: ValueId) -> Result<Expr> {
        let operands = [Arg::Value(trip), self.vector(writer, &[1])?];
        let number = Arg::Value(self.call(writer, "Reshape", &operands)?);
        Ok(writer.given_symbol("trip", number))
    }

    pub(super) fn looped(&self, writer: &mut Writer, pieces: &Pieces, piece: Piece) -> Result<()> {
        let trips = pieces.trips();
        match code_of(pieces.dtype).filter(|&code| self.opset >= CARRIED_SEQUENCES && code <= LAST_SEQUENCE_TYPE) {
            Some(code) => self.gathered(writer, pieces, &trips, code, piece),
            None => self.stacked(writer, pieces, &trips, piece),
        }
    }

    /// One piece for each index of the first axis. The runtime scans no empty axis.
    pub(super) fn scanned(&self, writer: &mut Writer, pieces: &Pieces, piece: Piece) -> Result<()> {
        let Pieces { units, shape, .. } = pieces;
        let mut scan = |writer: &mut Writer| {
            let trips = self.count_to(writer, units)?;
            let body = writer.subgraph(|writer| {
                // The zero makes it a vector, and keeps the body from having a memory pattern.
                let operands =
                    [Arg::Value(writer.input(Fact::tensor(DType::Int64, [0; 0]))?), self.run_time_zero(writer)?];
                let number = Arg::Value(self.call(writer, "Add", &operands)?);
                let start = writer.indices(number);
                let row = piece(writer, &Extent { end: &start + 1, start, length: Expr::ONE })?;
                Ok(vec![self.reshape(writer, row, &[&[Expr::ONE], &shape[1..]].concat(), &shape[1..])?])
            })?;
            writer.call(&self.op("Scan"), vec![trips], vec![("body", body), ("num_scan_inputs", Arg::Int(1))])
        };
        let joined = match units.as_int() {
            Some(_) => scan(writer)?,
            None => self
                .when_positive(writer, units, &[(pieces.dtype, shape.clone())], |writer| Ok(vec![scan(writer)?]))?[0],
        };
        writer.make_instead(joined, pieces.result);
        Ok(())
    }

    /// The last piece is as short as the slices make it.
    fn gathered(&self, writer: &mut Writer, pieces: &Pieces, trips: &Expr, code: i64, piece: Piece) -> Result<()> {
        let (units, most) = (&pieces.units, pieces.offer.length);
        let empty = writer.call(&self.op("SequenceEmpty"), Vec::new(), vec![("dtype", Arg::Int(code))])?;
        let fact = Fact { kind: ValueKind::Sequence, ..Fact::unranked(pieces.dtype) };
        let sequence = self.repeat(writer, trips, Some((Arg::Value(empty), fact)), |writer, trip, sequence| {
            let start = self.trip_symbol(writer, trip)? * most;
            let is_even = units.as_int().is_some_and(|units| units % most == 0);
            let length = if is_even { most.into() } else { writer.local_symbol("rows", 1, (units - &start).min(most)) };
            let rows = piece(writer, &Extent { end: &start + most, start, length })?;
            self.call(writer, "SequenceInsert", &[sequence, Arg::Value(rows)])
        })?;
        let axis = vec![("axis", Arg::Int(pieces.axis as i64))];
        writer.define(pieces.result, &self.op("ConcatFromSequence"), vec![Arg::Value(sequence)], axis)
    }

    /// All pieces have one length, so the last may begin within the one before it.
    fn stacked(&self, writer: &mut Writer, pieces: &Pieces, trips: &Expr, piece: Piece) -> Result<()> {
        let Pieces { shape, axis, grain, .. } = pieces;
        let (units, axis) = (from_zero(&pieces.units), *axis);
        let is_single = pieces.offer.length == 1;
        let (length, is_even) = pieces.common_length();
        let mut joined = self.repeat(writer, trips, None, |writer, trip, _| {
            let trip = self.trip_symbol(writer, trip)?;
            let start = if is_single { trip } else { trip * &length };
            let start = if is_even { start } else { start.min(&units - &length) };
            let rows =
                if length.as_int().is_some() { length.clone() } else { writer.local_symbol("rows", 1, length.clone()) };
            let end = &start + if is_single { Expr::ONE } else { length.clone() };
            piece(writer, &Extent { start, end, length: rows })
        })?;
        let mut from = [std::slice::from_ref(trips), shape].concat();
        from[axis + 1] = &length * *grain;
        if shape[..axis].iter().any(|dim| *dim != 1) {
            let order = (1..=axis).chain([0]).chain(axis + 1..from.len()).map(|axis| Arg::Int(axis as i64));
            joined = writer.call(
                &self.op("Transpose"),
                vec![Arg::Value(joined)],
                vec![("perm", Arg::List(order.collect()))],
            )?;
            from[..=axis].rotate_left(1);
        }
        let mut to = shape.clone();
        if is_even {
            joined = self.reshape(writer, joined, &from, &to)?;
            writer.make_instead(joined, pieces.result);
            return Ok(());
        }
        to[axis] = trips * &length * *grain;
        joined = self.reshape(writer, joined, &from, &to)?;
        // The rows of the last piece lie further on by as many as it shares with the one before it.
        let rows = self.count_to(writer, &shape[axis])?;
        let operands = [rows.clone(), writer.number(&((trips - 1) * &length * *grain))?];
        let is_early = Arg::Value(self.call(writer, "Less", &operands)?);
        let operands = [rows.clone(), writer.number(&((trips * &length - &units) * *grain))?];
        let further = Arg::Value(self.call(writer, "Add", &operands)?);
        let places = Arg::Value(self.call(writer, "Where", &[is_early, rows, further])?);
        writer.define(
            pieces.result,
            &self.op("Gather"),
            vec![Arg::Value(joined), places],
            vec![("axis", Arg::Int(axis as i64))],
        )
    }
}

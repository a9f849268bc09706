//! The forms that lower ONNX Runtime's peak: a loop that gathers its pieces in a sequence, and pieces spelled out.
//!
//! A convolution in a subgraph loses the runtime's blocked layout, so regions with one are spelled out. Such pieces would
//! repeat static shapes, for which the runtime keeps dead buffers, and constant slices of one tensor are fused into a
//! split that makes all at once. So their bounds get a zero added that the runtime only learns as it runs.

use std::sync::Arc;

use super::body::Body;
use super::form::{Choice, Form, Habits, Offer};
use super::prices::{Prices, worthwhile};
use super::region::Region;
use super::slabs;
use super::source::Source;
use super::usage::Usage;
use super::writer::{Extent, Nodes, Piece, Pieces, Writer};
use crate::edit::Revision;
use crate::error::{Result, bail, err};
use crate::ir::{Arg, DType, Fact, Graph, OpName, Tensor, ValueId, ValueKind};
use crate::ops::onnx::code_of;
use crate::sym::{Expr, Func, Origin, Range};

const PRICES: Prices = Prices { byte: 2.0, reread: 0.5, node: 4e4, node_bytes: 6 << 10, joins_twice: true };
/// How much longer a product takes in a subgraph, if it is one that the runtime speeds up only at the top level.
const SLOWER_IN_A_LOOP: f64 = 1.3;
const LOOP: u32 = 1;

/// The first opsets with run-time bounds for `Slice`, with sequences, with `Min` and `Max` of integers, and with a
/// `Reshape` to a dim of 0.
const RUN_TIME_SLICES: i64 = 10;
const SEQUENCES: i64 = 11;
const INTEGER_EXTREMES: i64 = 12;
const ALLOW_ZERO: i64 = 14;

pub(super) struct Onnx {
    opset: i64,
}

impl Onnx {
    /// The error says why the graph has no form.
    pub(super) fn of(graph: &Graph) -> std::result::Result<Self, String> {
        match graph.ops.iter().find(|(_, op)| op.domain.is_empty()).map(|(_, op)| op.version) {
            Some(opset @ RUN_TIME_SLICES..) => Ok(Self { opset }),
            Some(opset) => Err(format!("pieces need opset {RUN_TIME_SLICES} or later, and it has opset {opset}")),
            None => Err("it uses no standard operator, so its opset is not known".into()),
        }
    }

    fn op(&self, name: &str) -> OpName {
        OpName::new("", name, self.opset)
    }

    fn call(&self, writer: &mut Writer, name: &str, operands: &[Arg]) -> Result<ValueId> {
        writer.call(&self.op(name), operands.to_vec(), Vec::new())
    }

    fn tensor(&self, writer: &mut Writer, dtype: DType, shape: &[i64], numbers: &[i64]) -> Result<Arg> {
        let make = |writer: &mut Writer| {
            let width = usize::from(dtype.bits() / 8);
            let bytes: Vec<u8> =
                numbers.iter().flat_map(|number| number.to_le_bytes().into_iter().take(width)).collect();
            let value = Arg::Tensor(Arc::new(Tensor::from_bytes(dtype, shape, bytes)?));
            writer.call(&self.op("Constant"), Vec::new(), vec![("value", value)])
        };
        writer.once(format!("{dtype:?} {shape:?} {numbers:?}"), make).map(Arg::Value)
    }

    fn vector(&self, writer: &mut Writer, numbers: &[i64]) -> Result<Arg> {
        self.tensor(writer, DType::Int64, &[numbers.len() as i64], numbers)
    }

    fn scalar(&self, writer: &mut Writer, size: &Expr) -> Result<Arg> {
        if let Some(number) = size.as_int() {
            return self.tensor(writer, DType::Int64, &[], &[number]);
        }
        let operands = [writer.number(size)?, self.vector(writer, &[])?];
        self.call(writer, "Reshape", &operands).map(Arg::Value)
    }

    /// A `Loop` of that many trips with one carried value. `body` gets the trip's number and that value, and gives the next.
    fn repeat(
        &self,
        writer: &mut Writer,
        trips: &Expr,
        (first, fact): (Arg, Fact),
        body: impl FnOnce(&mut Writer, ValueId, ValueId) -> Result<ValueId>,
    ) -> Result<ValueId> {
        let operands = vec![self.scalar(writer, trips)?, self.tensor(writer, DType::Bool, &[], &[1])?, first];
        let subgraph = writer.subgraph(|writer| {
            let mut input = |fact: Fact| {
                let (value, block) = (writer.value()?, writer.block());
                writer.draft[value].declared = Some(Arc::new(fact));
                writer.draft[block].inputs.push(Arg::Value(value));
                Ok::<_, crate::Error>(value)
            };
            let trip = input(Fact::tensor(DType::Int64, [0; 0]))?;
            let goes_on = input(Fact::tensor(DType::Bool, [0; 0]))?;
            let carried = input(fact)?;
            Ok(vec![self.call(writer, "Identity", &[Arg::Value(goes_on)])?, body(writer, trip, carried)?])
        })?;
        writer.call(&self.op("Loop"), operands, vec![("body", subgraph)])
    }

    /// The runtime folds no node that has a subgraph.
    fn run_time_zero(&self, writer: &mut Writer) -> Result<ValueId> {
        writer.once("zero".into(), |writer| {
            let zero = (self.vector(writer, &[0])?, Fact::tensor(DType::Int64, [1]));
            self.repeat(writer, &Expr::ONE, zero, |writer, _, zero| self.call(writer, "Identity", &[Arg::Value(zero)]))
        })
    }

    /// A loop over pieces of one length. An empty axis still gets one, so that there is something to join.
    fn looped(&self, writer: &mut Writer, pieces: &Pieces, piece: Piece) -> Result<()> {
        let (units, most) = (&pieces.units, pieces.offer.length);
        let code = code_of(pieces.dtype).ok_or_else(|| err!(Unsupported, "ONNX has no {}", pieces.dtype.name()))?;
        let empty = writer.call(&self.op("SequenceEmpty"), Vec::new(), vec![("dtype", Arg::Int(code))])?;
        let fact = Fact { kind: ValueKind::Sequence, ..Fact::unranked(pieces.dtype) };
        // The symbols' ranges start at 1, which would simplify the `max` away.
        let from_zero =
            |symbol: &crate::Symbol| Some(Expr::ranged(symbol.name(), Range::new(0, symbol.range.max), Origin::Input));
        let trips = units.substitute(&from_zero).ceil_div(most).max(1);
        let gathered = self.repeat(writer, &trips, (Arg::Value(empty), fact), |writer, trip, sequence| {
            let [trip_name, length_name] = ["trip", "rows"].map(|stem| format!("{stem} {}", writer.scopes.len()));
            let start = Expr::symbol(&trip_name) * most;
            let is_even = units.as_int().is_some_and(|units| units % most == 0);
            let length =
                if is_even { most.into() } else { Expr::ranged(&*length_name, Range::new(1, i64::MAX), Origin::Input) };
            let operands = [Arg::Value(trip), self.vector(writer, &[1])?];
            let trip = Arg::Value(self.call(writer, "Reshape", &operands)?);
            if let Some(scope) = writer.scopes.last_mut() {
                scope.numbers.insert(Expr::symbol(&trip_name), trip);
                scope.symbols.extend([(trip_name, Expr::UNKNOWN), (length_name, (units - &start).min(most))]);
            }
            let rows = piece(writer, &Extent { end: &start + most, start, length })?;
            self.call(writer, "SequenceInsert", &[Arg::Value(sequence), Arg::Value(rows)])
        })?;
        let axis = vec![("axis", Arg::Int(pieces.axis as i64))];
        writer.define(pieces.result, &self.op("ConcatFromSequence"), vec![Arg::Value(gathered)], axis)
    }
}

impl Form for Onnx {
    fn habits(&self) -> Habits {
        Habits { extra_work: 0.05, slices_copy: true, exhaustive: false, most_depth: 3, lasting_weights: &[1.0] }
    }

    fn work(&self, body: &Body) -> f64 {
        PRICES.work(body)
    }

    fn offers(&self, source: &Source, body: &Body, region: &Region, usage: &Usage) -> Vec<Offer> {
        // The runtime fuses a product with the dequantisation of its weight only within one graph.
        let is_dequantised = |tensor: &super::body::TensorId| {
            let producer = source.graph[body[*tensor].value].producer;
            producer.is_some_and(|node| &*source.graph.op(node).name == "DequantizeLinear")
        };
        let is_slower = |step: &&super::body::Step| {
            let is_planar =
                step.results[0].is_some_and(|result| body[result].shape.as_ref().is_some_and(|shape| shape.len() == 4));
            (is_planar && source.graph.op(step.node).name.contains("Conv")) || step.inputs.iter().any(is_dequantised)
        };
        let steps =
            region.members.iter().map(|member| &body.steps[member.step]).filter(|step| step.multiply_adds > 0.0);
        let slowed = SLOWER_IN_A_LOOP * steps.filter(is_slower).map(|step| step.multiply_adds).sum::<f64>();
        // The runtime's sequences hold no 8-bit or 16-bit floats of the newer kinds.
        let dtype = source.facts.facts[body[region.sink].value].dtype;
        let is_listed = dtype.and_then(code_of).is_some_and(|code| code <= 13);
        let may_loop = self.opset >= SEQUENCES && is_listed && region.halo == [0, 0] && region.least <= 1;
        let mut offers = Vec::new();
        if may_loop {
            let lengths =
                (0..40).rev().flat_map(|power| [3 << power >> 1, 1 << power]).filter(|&length| length < region.count);
            let mut lengths: Vec<i64> = lengths.collect();
            lengths.dedup();
            offers = worthwhile(lengths.into_iter().map(|length| {
                let offer = PRICES.offer(region, usage, (region.count + length - 1) / length, length, 1);
                Offer { style: LOOP, work: offer.work + slowed, ..offer }
            }));
        }
        // A loop beats pieces that are spelled out, unless it is slower or a test asks for them, with no usage. A reshape
        // can make only one of its dims empty.
        let may_be_empty = region.least == 0 && region.units.as_int().is_none();
        if (!may_loop || slowed > 0.0 || usage.sink == 0) && !(may_be_empty && body.depth > 0) {
            offers.extend(PRICES.unrolled(region, usage));
        }
        offers
    }

    fn rewrite(&self, source: &Source, body: &Body, choices: &[Choice], revision: &mut Revision) -> Result<()> {
        slabs::rewrite(source, self, body, choices, revision)
    }
}

/// Every size is an int64 tensor of one element.
impl Nodes for Onnx {
    fn slices_copy(&self) -> bool {
        true
    }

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
        if let Some((start, _)) = start.as_int().zip(end.as_int()) {
            let hide = |writer: &mut Writer| {
                let zero = Arg::Value(self.run_time_zero(writer)?);
                self.call(writer, "Add", &[zero, first])
            };
            first = Arg::Value(writer.once(format!("zero + {start}"), hide)?);
        }
        let operands = [Arg::Value(tensor), first, writer.number(end)?, self.constant(writer, axis as i64)?];
        self.call(writer, "Slice", &operands)
    }

    /// The target is a constant wherever 0, for a dim that stays, and one -1 can say it.
    fn reshape(&self, writer: &mut Writer, tensor: ValueId, from: &[Expr], to: &[Expr]) -> Result<ValueId> {
        let stays = |axis: usize| to[axis].as_int().is_none() && from.get(axis) == Some(&to[axis]);
        let open: Vec<usize> = (0..to.len()).filter(|&axis| to[axis].as_int().is_none() && !stays(axis)).collect();
        let may_be_empty: Vec<usize> = (0..to.len()).filter(|&axis| to[axis].range().min < 1).collect();
        let inferred = match may_be_empty[..] {
            [] => open.last().copied(),
            [only] => open.contains(&only).then_some(only),
            _ if self.opset >= ALLOW_ZERO => {
                let operands = vec![Arg::Value(tensor), self.sizes(writer, to)?];
                return writer.call(&self.op("Reshape"), operands, vec![("allowzero", Arg::Int(1))]);
            }
            _ => may_be_empty.iter().copied().find(|axis| open.contains(axis)),
        };
        let dim = |axis: usize| match axis {
            _ if inferred == Some(axis) => Expr::int(-1),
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
        if pieces.offer.style == LOOP {
            return self.looped(writer, pieces, piece);
        }
        let parts = pieces.shares().map(|extent| piece(writer, &extent).map(Arg::Value)).collect::<Result<_>>()?;
        writer.define(pieces.result, &self.op("Concat"), parts, vec![("axis", Arg::Int(pieces.axis as i64))])
    }
}

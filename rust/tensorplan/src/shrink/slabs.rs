//! The form that ONNX and PyTorch share. A piece runs the region's own nodes, padding and all, on a slab: its units with
//! the halo at either side. The rows that the slab's cut edges spoil lie in the halo, which is cropped off. No attribute
//! depends on a size, so the same nodes are right at every size.

use std::cell::Cell;

use rustc_hash::{FxHashMap, FxHashSet};

use super::body::{Body, Feed, Step, TensorId, length_name};
use super::form::Choice;
use super::region::Region;
use super::source::Source;
use super::writer::{Extent, Nodes, Pieces, Writer};
use crate::edit::{Revision, drop_unused};
use crate::error::{Result, err};
use crate::ir::{Arg, BlockId, ValueId};
use crate::ops::Alias;
use crate::ops::axes::Change;
use crate::sym::Expr;

/// Lists the top level anew: `arrange` adds what its form needs, and calls [`write`].
pub(super) fn rewrite(
    source: &Source,
    nodes: &dyn Nodes,
    revision: &mut Revision,
    arrange: impl FnOnce(&mut Writer) -> Result<()>,
) -> Result<()> {
    revision.graph[BlockId::ROOT].nodes.clear();
    arrange(&mut Writer::new(source, nodes, &mut revision.graph))?;
    drop_unused(source.facts, &source.uses, revision);
    Ok(())
}

/// Adds the model's nodes to the open block, with these regions in pieces. Those for which `is_outer` holds go to the top
/// level instead.
pub(super) fn write(
    writer: &mut Writer,
    body: &Body,
    choices: &[Choice],
    is_outer: &dyn Fn(usize) -> bool,
) -> Result<()> {
    let values = body.tensors.iter().map(|tensor| Some(tensor.value)).collect();
    Run { body, values, lengths: FxHashMap::default(), around: None }.steps(writer, choices, is_outer)
}

/// One writing of a body.
struct Run<'a> {
    body: &'a Body,
    /// The value that each tensor has, once it is there.
    values: Vec<Option<ValueId>>,
    /// What the symbols for the lengths of pieces stand for.
    lengths: FxHashMap<String, Expr>,
    around: Option<Around<'a>>,
}

/// Where a piece lies in the body around it.
struct Around<'a> {
    run: &'a Run<'a>,
    region: &'a Region,
    /// The slab's first unit, and how many follow its last.
    first: Expr,
    following: Expr,
    is_within: bool,
}

impl Run<'_> {
    fn resolve(&self, size: &Expr) -> Expr {
        size.substitute(&|symbol| self.lengths.get(symbol.name()).cloned())
    }

    fn shape(&self, tensor: TensorId) -> Result<Vec<Expr>> {
        let shape = self.body[tensor].shape.as_ref().ok_or_else(|| err!(Graph, "a tensor in pieces has no shape"))?;
        Ok(shape.iter().map(|dim| self.resolve(dim)).collect())
    }

    fn value(&mut self, writer: &mut Writer, tensor: TensorId) -> Result<ValueId> {
        let value = match (self.values[tensor.0], self.body.feeds.get(&tensor), &self.around) {
            (Some(value), ..) => value,
            (_, Some(feed), Some(around)) => around.feed(writer, feed, &self.shape(tensor)?)?,
            _ => return Err(err!(Graph, "a piece reads a tensor before it is made")),
        };
        Ok(*self.values[tensor.0].insert(value))
    }

    fn steps(&mut self, writer: &mut Writer, choices: &[Choice], is_outer: &dyn Fn(usize) -> bool) -> Result<()> {
        let body = self.body;
        let regions = choices.iter().map(|choice| choice.region(writer.source, body)).collect::<Result<Vec<_>>>()?;
        let members: FxHashSet<usize> =
            regions.iter().flat_map(|region| &region.members).map(|member| member.step).collect();
        let sinks: FxHashSet<TensorId> = regions.iter().map(|region| region.sink).collect();
        let made = members.iter().flat_map(|&step| body.steps[step].results.iter().flatten());
        let gone: FxHashSet<ValueId> =
            made.filter(|tensor| !sinks.contains(tensor)).map(|&tensor| body[tensor].value).collect();
        let mut regions = choices.iter().zip(&regions).peekable();
        for (place, step) in body.steps.iter().enumerate() {
            if let Some((choice, region)) = regions.next_if(|pair| pair.1.last() == place) {
                self.region(writer, choice, region)?;
            } else if members.contains(&place) {
                continue;
            } else if body.depth > 0 {
                self.copy_step(writer, step)?;
            } else if !writer.source.graph[step.node].inputs.iter().any(|input| gone.contains(input)) {
                let block = if is_outer(place) { BlockId::ROOT } else { writer.block() };
                writer.draft[block].nodes.push(step.node);
            } else {
                // It only read the sizes of a tensor that is now never whole, or checked its dtype.
                for result in writer.source.graph[step.node].results() {
                    let sizes = writer.source.facts.facts[result].contents().unwrap_or_default();
                    writer.nodes.restate(writer, result, &sizes)?;
                }
            }
        }
        Ok(())
    }

    fn copy_step(&mut self, writer: &mut Writer, step: &Step) -> Result<()> {
        let (body, source) = (self.body, writer.source);
        let first =
            step.results.first().copied().flatten().ok_or_else(|| err!(Graph, "a piece's node has no result"))?;
        let mut operands = step.inputs.iter().map(|&input| self.value(writer, input)).collect::<Result<Vec<_>>>()?;
        if step.change == Change::Reshape {
            let reshaped =
                writer.nodes.reshape(writer, operands[0], &self.shape(step.inputs[0])?, &self.shape(first)?)?;
            self.values[first.0] = Some(reshaped);
            return Ok(());
        }
        // Slabs overlap, so a slice or a view of one must not be written.
        let is_own = |place: usize| {
            let effects = &source.facts.effects[body.steps[place].node];
            effects.aliases[..] == [Alias::Fresh] || !effects.writes.is_empty()
        };
        if !source.facts.effects[step.node].writes.is_empty() && !body[step.inputs[0]].producer.is_some_and(is_own) {
            operands[0] = writer.nodes.copy(writer, operands[0])?;
        }
        let mut node = writer.draft[step.node].clone();
        let next = Cell::new(0);
        node.rewrite(&|leaf| leaf.as_value().map(|_| Arg::Value(operands[next.replace(next.get() + 1)])))?;
        if let Change::Sizes { position, from } = step.change {
            node.arguments[position].arg = writer.nodes.sizes(writer, &self.shape(first)?[from..])?;
        }
        for (output, result) in node.outputs.iter_mut().zip(&step.results) {
            let (Some(output), Some(result)) = (output, result) else { continue };
            let origin = writer.draft[*output].origin;
            *output = writer.value()?;
            writer.draft[*output].origin = origin;
            self.values[result.0] = Some(*output);
        }
        if source.graph.conventions().plain_numbers {
            node.name = Some(writer.name().into()).filter(|_| node.outputs.len() > 1);
        }
        writer.draft.add_node(writer.block(), node).map(drop)
    }

    fn region(&mut self, writer: &mut Writer, choice: &Choice, region: &Region) -> Result<()> {
        let (body, source) = (self.body, writer.source);
        let piece = body.piece(region, &choice.offer);
        let mut feeds: Vec<_> = piece.feeds.values().map(|feed| feed.tensor).collect();
        feeds.sort_unstable();
        feeds.into_iter().try_for_each(|tensor| self.value(writer, tensor).map(drop))?;
        let sink = body[region.sink].value;
        let shape = self.shape(region.sink)?;
        let pieces = Pieces {
            offer: choice.offer,
            units: self.resolve(&region.units),
            result: self.values[region.sink.0].map_or_else(|| writer.value(), Ok)?,
            dtype: source.facts.facts[sink].dtype.ok_or_else(|| err!(Graph, "a sink has no dtype"))?,
            order: source.dense_order(sink).unwrap_or_else(|| (0..shape.len()).collect()),
            shape,
            axis: region.axis,
            grain: region.grain,
        };
        let mut one = |writer: &mut Writer, extent: &Extent| self.piece(writer, choice, region, &piece, extent);
        writer.nodes.join(writer, &pieces, &mut one)?;
        self.values[region.sink.0] = Some(pieces.result);
        Ok(())
    }

    /// Adds the nodes of one piece, and gives the sink's rows for its units.
    fn piece(
        &self,
        writer: &mut Writer,
        choice: &Choice,
        region: &Region,
        piece: &Body,
        extent: &Extent,
    ) -> Result<ValueId> {
        let units = self.resolve(&region.units);
        let ([before, after], least) = (region.halo, region.least);
        // A loop's pieces have no halo, and its slices may clamp.
        let is_within = !choice.offer.is_looped();
        let (mut first, mut end, mut length) = (extent.start.clone(), extent.end.clone(), extent.length.clone());
        if is_within && least > 0 {
            // No piece starts past the last unit, so one with a halo has the fewest units that the kernels take.
            first = first - before;
            if before < least - 1 {
                first = first.min(&units - least);
            }
            first = first.max(0);
            end = end + after;
            if after < least {
                end = end.max(&first + least);
            }
            end = if extent.end == units { units.clone() } else { end.min(&units) };
            length = &end - &first;
        }
        let mut run = Run {
            body: piece,
            values: vec![None; piece.tensors.len()],
            lengths: self.lengths.clone(),
            around: Some(Around { run: self, region, following: &units - &end, first: first.clone(), is_within }),
        };
        run.lengths.insert(length_name(self.body.depth), length.clone());
        for (&tensor, feed) in &piece.feeds {
            let Some(cut) = feed.cut.as_ref().filter(|_| feed.or_one) else { continue };
            let Some(symbol) = piece[tensor].shape.as_ref().and_then(|shape| shape[cut.axis].as_symbol()) else {
                continue;
            };
            let whole = &self.shape(feed.tensor)?[cut.axis];
            let rows = (whole - (&units - &length) * self.resolve(&cut.scale)).max(1);
            run.lengths.insert(symbol.name().into(), rows);
        }
        run.steps(writer, &choice.inner, &|_| false)?;
        let sink = piece.tensors.iter().position(|tensor| tensor.returned).and_then(|sink| run.values[sink]);
        let sink = sink.ok_or_else(|| err!(Graph, "a piece has no result"))?;
        if (&first, &end) == (&extent.start, &extent.end) {
            return Ok(sink);
        }
        let rows = [&extent.start, &extent.end].map(|edge| (edge - &first) * region.grain);
        writer.nodes.slice(writer, sink, region.axis, [&rows[0], &rows[1]], true)
    }
}

impl Around<'_> {
    /// The slab of a tensor of the body around, which has that shape.
    fn feed(&self, writer: &mut Writer, feed: &Feed, shape: &[Expr]) -> Result<ValueId> {
        let run = self.run;
        let value =
            run.values[feed.tensor.0].ok_or_else(|| err!(Graph, "a region reads a tensor before it is made"))?;
        let Some(cut) = &feed.cut else { return Ok(value) };
        let (axis, scale, whole) = (cut.axis, run.resolve(&cut.scale), run.shape(feed.tensor)?);
        let rows = if cut.outer == 1 { whole[axis].clone() } else { run.resolve(&self.region.units) * &scale };
        let (start, end) = (&self.first * &scale, &rows - &self.following * &scale);
        if feed.or_one {
            return writer.nodes.slice(writer, value, axis, [&start.min(&rows - 1), &end.max(1)], false);
        }
        if cut.outer == 1 {
            return writer.nodes.slice(writer, value, axis, [&start, &end], self.is_within);
        }
        // The axis is several runs of units, each of which is cut.
        let outer = run.resolve(&cut.outer);
        let parted = |rows: Expr| [&whole[..axis], &[outer.clone(), rows], &whole[axis + 1..]].concat();
        let runs = writer.nodes.reshape(writer, value, &whole, &parted(rows))?;
        let sliced = writer.nodes.slice(writer, runs, axis + 1, [&start, &end], self.is_within)?;
        writer.nodes.reshape(writer, sliced, &parted(Expr::UNKNOWN), shape)
    }
}

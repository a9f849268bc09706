//! The written form of a block's plan once its offsets are known.

use std::sync::Arc;

use super::document::{Document, FORMAT_VERSION, Sizes};
use super::footprint::Resident;
use super::memory::Memory;
use super::unbounded;
use super::{BlockPlan, BoundSizes, Buffer, Job, Place, Placement, PlanOptions, SubgraphPlan};
use crate::error::listing;
use crate::ir::{ValueId, layout};
use crate::order::{BufferId, Rank};
use crate::pack;
use crate::schedule::Timeline;
use crate::sym::Expr;

/// A block with its order and offsets chosen.
pub(super) struct Solved<'a> {
    pub memory: &'a Memory,
    pub timeline: &'a Timeline,
    /// By buffer.
    pub offsets: &'a [u64],
    pub bytes: &'a [u64],
    pub lower_bound: u64,
    /// The plans of its subgraphs, in the order of their buffers.
    pub subgraphs: Vec<BlockPlan>,
}

/// Gives an expression at the sizes of the plan.
pub(super) type AtSizes<'a> = &'a mut dyn FnMut(&Expr) -> Expr;

fn placement(job: Job, memory: &Memory, value: ValueId, at: AtSizes) -> Option<Placement> {
    let analysis = job.analysis;
    let graph = job.graph();
    let fact = &analysis.facts[value];
    let placed = memory.placements[graph[value].slot as usize]?;
    let dtype = fact.dtype.filter(|_| fact.is_tensor())?;
    let shape = fact.shape().or(fact.cases.as_ref().map(|_| &[][..]))?;
    let mut ints = |dims: &[Expr]| Sizes(dims.iter().map(|dim| at(dim).as_int().unwrap_or(-1)).collect());
    let most = || shape.iter().map(|dim| analysis.at_most(dim)).collect::<Vec<_>>();
    let max_shape = shape.iter().any(Expr::is_data_dependent).then(|| Box::new(ints(&most())));
    let (strides, start) = match graph.conventions().strided {
        false => (Some(ints(&layout::contiguous_strides(shape))), Expr::ZERO),
        true if fact.offset.is_missing() && placed.storage == value => (fact.strides().map(&mut ints), Expr::ZERO),
        true => (fact.strides().map(&mut ints), fact.offset.clone()),
    };
    Some(Placement {
        dtype,
        shape: fact.shape().map(ints),
        max_shape,
        strides: strides.filter(|_| fact.cases.is_none()),
        place: Some(placed.place),
        storage: Some(graph[placed.storage].name.clone()),
        byte_offset: layout::bytes_of(&at(&start), dtype).as_int().and_then(|bytes| bytes.try_into().ok()),
        copy: placed.copy,
        may_alias: placed.may_alias,
        buffer: placed.buffer.map(|buffer| buffer.0),
    })
}

pub(super) fn block_plan(job: Job, solved: Solved, at: AtSizes) -> BlockPlan {
    let Solved { memory, timeline, offsets, bytes, lower_bound, subgraphs } = solved;
    let graph = job.graph();
    let block = &graph[memory.block];
    let name = |value: ValueId| graph[value].name.clone();
    let position = |rank: Rank| graph[block.sorted[rank.index()]].position;
    let buffers = (0..).map(BufferId).zip(&memory.buffers).map(|(id, buffer)| Buffer {
        offset: offsets[id.index()],
        bytes: bytes[id.index()],
        values: buffer.values.iter().copied().map(name).collect(),
        node: buffer.node.map(|node| graph[node].position),
        reuses: timeline.reuses[id].map(|donor| donor.0),
        first: timeline.spans[id].0.0,
        last: timeline.spans[id].1.0,
        output: buffer.lifetime.output,
        copied: buffer.copied,
    });
    let places = memory.buffers.iter().flat_map(|buffer| {
        buffer.subgraphs.iter().filter_map(|inner| {
            let node = &graph[buffer.node?];
            Some((node.position, node.subgraphs.iter().position(|&block| block == inner.block)? as u32))
        })
    });
    let unbounded = |value: &ValueId| {
        let varies = || job.analysis.facts[*value].static_shape().is_none();
        memory.placements[graph[*value].slot as usize]
            .is_some_and(|placed| placed.place == Place::Unbounded && (placed.storage == *value || varies()))
    };
    let mut plan = BlockPlan {
        order: timeline.order.iter().copied().map(position).collect(),
        arena_bytes: pack::height(offsets, bytes),
        peak_bytes: 0,
        lower_bound_bytes: lower_bound,
        buffers: buffers.collect(),
        values: Default::default(),
        unbounded: block.values.iter().copied().filter(unbounded).map(name).collect(),
        weight_only_nodes: memory.weight_only.iter().copied().map(position).collect(),
        subgraphs: places.zip(subgraphs).map(|((node, index), plan)| SubgraphPlan { node, index, plan }).collect(),
    };
    plan.values.reserve(block.values.len());
    for &value in &block.values {
        plan.values.extend(placement(job, memory, value, at).map(|placed| (name(value), placed)));
    }
    plan.peak_bytes = plan.live_bytes().into_iter().max().unwrap_or(bytes.iter().sum());
    plan
}

pub(super) fn document(job: Job, memory: &Memory, root: BlockPlan, sizes: BoundSizes, at: AtSizes) -> Document {
    let graph = job.graph();
    let mut warnings: Vec<String> =
        job.analysis.warnings.iter().cloned().chain(job.analysis.sized_by_later_checks()).collect();
    let declared_only = graph.root().values.iter().filter(|&&value| {
        graph[value].producer.is_some() && job.analysis.sources[value] == crate::shapes::Source::Declared
    });
    if !graph.conventions().records_win && declared_only.clone().next().is_some() {
        let names = listing(declared_only.map(|&value| Arc::clone(&graph[value].name)));
        warnings.push(format!("only the file's annotations give the shapes of {names}"));
    }
    let left_out = memory.unbounded();
    let made_by = unbounded::sizes_to_bound(job.analysis, &left_out);
    warnings.extend(unbounded::warning(job.analysis, &left_out, &made_by));
    let needs_bounds = made_by.keys().map(ToString::to_string).collect();
    let is_new = job.options.inputs_in_arena || !root.has_all_ranks() || memory.writes_rows(job);
    let format_version = if is_new { FORMAT_VERSION } else { 1 };
    let resident = Resident::new(job, memory);
    warnings.extend(resident.warning());
    let footprint = resident.footprint(root.arena_bytes, at);
    let options = PlanOptions { watch: Default::default(), order: Default::default(), ..job.options.clone() };
    Document { format_version, root, options, sizes, footprint, warnings, needs_bounds, made_by }
}

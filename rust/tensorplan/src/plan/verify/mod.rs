//! The verifier: it runs a plan on a model of a runtime, and names the first thing that would go wrong.
//!
//! # The model
//!
//! The runtime has one arena of bytes, and runs one node at each step. It finds a tensor by the plan's `place`,
//! `storage`, buffer and strides, and trusts them. A node reads its inputs, and then fills its results and its scratch.
//! A plan is right if every node reads what it would in the file's order with memory of its own for each result.
//! That is checked for each block in three parts:
//!
//! 1. [`descriptions`] and [`placements`]: each tensor is described truly, has enough bytes, and shares a buffer only
//!    with its own views.
//! 2. [`order`]: with a count of writes in the place of each storage's contents, every node meets the same counts in the
//!    plan's order as in the file's.
//! 3. [`arena`]: a buffer that is filled destroys whatever lay in its bytes, and nothing destroyed is read again.
//!
//! Each part fails with a [`Fault`]. The verifier takes the facts and effects of the nodes and nothing else from the
//! planner: no storages, hazards or lifetimes. A buffer's `first` and `last` and the footprint describe a plan to people,
//! and are not relied on.

mod arena;
mod descriptions;
mod fault;
mod order;
mod placements;

use fault::{Checked, Fault, Name, check};
use placements::Placements;
use rustc_hash::FxHashMap;

use super::workspace::workspace;
use super::{BlockPlan, Job, Plan};
use crate::error::Result;
use crate::ir::{Block, BlockId, Dims, Graph, NodeId, ValueId, show_dims};
use crate::sym::Expr;

/// The results that a plan marks as copies, with their strides. An analysis for the verifier must be told of them.
pub(crate) fn planned_copies(graph: &Graph, plan: &Plan) -> FxHashMap<ValueId, Dims> {
    let mut copies = FxHashMap::default();
    let mut open = vec![(BlockId::ROOT, &**plan)];
    while let Some((block, plan)) = open.pop() {
        for (name, placement) in plan.placements().filter(|placed| placed.1.copy) {
            if let (Some(value), Some(strides)) = (graph[block].find(name), placement.strides()) {
                copies.insert(
                    value,
                    strides.iter().map(|&stride| if stride < 0 { Expr::UNKNOWN } else { stride.into() }).collect(),
                );
            }
        }
        open.extend(plan.subgraphs.iter().filter_map(|inner| {
            let node = *graph[block].nodes.get(inner.node as usize)?;
            Some((*graph[node].subgraphs.get(inner.index as usize)?, &inner.plan))
        }));
    }
    copies
}

pub(crate) fn verify(job: Job, plan: &Plan) -> Result<()> {
    check_block(job, BlockId::ROOT, plan)?;
    Ok(check_sizes(plan)?)
}

/// A runtime compares its inputs with the sizes that the plan says it is for.
fn check_sizes(plan: &Plan) -> Checked {
    for (input, told) in plan.sizes().shapes() {
        let real = plan.placement(input).map_or(told, |placed| placed.shape());
        check!(real == told, Fault::OtherSizes { input: input.into(), real: show_dims(real), told: show_dims(told) });
    }
    Ok(())
}

/// One block and its plan.
struct Replay<'a> {
    job: Job<'a>,
    graph: &'a Graph,
    id: BlockId,
    block: &'a Block,
    plan: &'a BlockPlan,
    /// The nodes in the plan's order, and each one's step by its position in the file.
    run: Vec<NodeId>,
    steps: Vec<usize>,
}

impl<'a> Replay<'a> {
    /// Checks that the order has each node once.
    fn new(job: Job<'a>, id: BlockId, plan: &'a BlockPlan) -> Checked<Self> {
        let graph = job.graph();
        let block = &graph[id];
        let mut replay =
            Self { job, graph, id, block, plan, run: Vec::new(), steps: vec![usize::MAX; block.nodes.len()] };
        for (step, &position) in plan.order.iter().enumerate() {
            let node = replay.node_at(position)?;
            check!(replay.step(node) == usize::MAX, Fault::RunsTwice { node: graph.describe(node) });
            replay.steps[position as usize] = step;
            replay.run.push(node);
        }
        for &node in &block.nodes {
            check!(replay.step(node) != usize::MAX, Fault::NeverRuns { node: graph.describe(node) });
        }
        Ok(replay)
    }

    fn node_at(&self, position: u32) -> Checked<NodeId> {
        let nodes = &self.block.nodes;
        Ok(*nodes.get(position as usize).ok_or(Fault::NoSuchNode { position, nodes: nodes.len() })?)
    }

    fn step(&self, node: NodeId) -> usize {
        self.steps[self.graph[node].position()]
    }

    fn name(&self, value: ValueId) -> Name {
        self.graph[value].name.clone()
    }

    /// A buffer as a fault names it.
    fn buffer(&self, index: usize) -> String {
        let buffer = &self.plan.buffers[index];
        match buffer.values.first() {
            Some(owner) => format!("buffer {index} ({owner})"),
            None => format!("buffer {index} (scratch of node {})", buffer.node.unwrap_or(0)),
        }
    }

    /// Checks the plan of each subgraph that may run, and that its node's scratch holds it and the workspace.
    fn check_scratch(&self, placements: &Placements) -> Checked {
        let graph = self.graph;
        let mut plans = FxHashMap::default();
        for inner in &self.plan.subgraphs {
            let earlier = plans.insert((inner.node, inner.index as usize), &inner.plan);
            check!(earlier.is_none(), Fault::TwoSubgraphPlans { index: inner.index, position: inner.node });
        }
        for &id in self.block.nodes.iter().filter(|node| !placements.weight_only.contains(node)) {
            let node = || graph.describe(id);
            let runs = &self.job.analysis.effects[id].runs;
            let mut arena = 0;
            for (index, &subgraph) in graph[id].subgraphs.iter().enumerate().filter(|pair| runs.contains(pair.1)) {
                let plan = plans.get(&(graph[id].position, index));
                let plan = plan.ok_or_else(|| Fault::NoSubgraphPlan { index, node: node() })?;
                check_block(self.job, subgraph, plan).map_err(|fault| Fault::InSubgraph {
                    index,
                    node: node(),
                    fault,
                })?;
                arena = plan.arena_bytes.max(arena);
            }
            let workspace = workspace(self.job, id).map_err(|error| Fault::BadScratch { error })?;
            let needed = workspace.as_int().map_or(u64::MAX, i64::unsigned_abs).saturating_add(arena);
            let bytes = placements.scratch.get(&id).map_or(0, |&index| self.plan.buffers[index].bytes);
            check!(bytes >= needed, Fault::ScratchTooSmall { node: node(), needed, bytes });
        }
        Ok(())
    }
}

fn check_block(job: Job, id: BlockId, plan: &BlockPlan) -> Checked {
    let replay = Replay::new(job, id, plan)?;
    let placements = replay.check_placements()?;
    replay.check_order(&placements)?;
    replay.check_arena(&placements)?;
    replay.check_scratch(&placements)
}

//! Replays a plan against its graph, and names the first thing that would go wrong.
//!
//! It takes the facts and effects of the nodes and nothing else from the planner: no storages, edges or lifetimes. A
//! buffer's `first` and `last` and the footprint are descriptions, and are not relied on.

mod arena;
mod homes;
mod sequence;

use rustc_hash::FxHashMap;

use super::workspace::workspace;
use super::{BlockPlan, Job, Plan};
use crate::error::{Result, ensure, err};
use crate::ir::{Block, BlockId, Dims, Graph, NodeId, ValueId};
use crate::sym::Expr;

/// The results that a plan marks as copies, with their strides. An analysis for the verifier must be told of them.
pub(crate) fn planned_copies(graph: &Graph, plan: &Plan) -> FxHashMap<ValueId, Dims> {
    let (mut copies, mut open) = (FxHashMap::default(), vec![(BlockId::ROOT, &**plan)]);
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
    check_block(job, BlockId::ROOT, plan)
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

impl Replay<'_> {
    fn step(&self, node: NodeId) -> usize {
        self.steps[self.graph[node].position()]
    }

    fn name(&self, value: ValueId) -> &str {
        self.graph[value].name()
    }
}

fn check_block(job: Job, id: BlockId, plan: &BlockPlan) -> Result<()> {
    let (graph, block) = (job.graph(), &job.graph()[id]);
    let (mut run, mut steps) = (Vec::new(), vec![usize::MAX; block.nodes.len()]);
    for (step, &position) in plan.order.iter().enumerate() {
        let node = block.nodes.get(position as usize);
        let node =
            *node.ok_or_else(|| err!(Plan, "the order names node {position}, but there are {} nodes", steps.len()))?;
        ensure!(
            std::mem::replace(&mut steps[position as usize], step) == usize::MAX,
            Plan,
            "the order runs {} twice",
            graph.describe(node)
        );
        run.push(node);
    }
    if let Some(left_out) = steps.iter().position(|&step| step == usize::MAX) {
        return Err(err!(Plan, "the order leaves out {}", graph.describe(block.nodes[left_out])));
    }
    let replay = Replay { job, graph, id, block, plan, run, steps };
    let homes = replay.homes()?;
    replay.check_sequence(&homes)?;
    replay.check_arena(&homes)?;

    let inner: FxHashMap<_, _> =
        plan.subgraphs.iter().map(|inner| ((inner.node, inner.index as usize), &inner.plan)).collect();
    for &node in &block.nodes {
        let mut room = 0;
        for (index, subgraph) in
            graph[node].subgraphs.iter().enumerate().filter(|pair| job.analysis.effects[node].runs.contains(pair.1))
        {
            let plan = inner.get(&(graph[node].position, index));
            let plan = plan.ok_or_else(|| err!(Plan, "subgraph {index} of {} has no plan", graph.describe(node)))?;
            check_block(job, *subgraph, plan)
                .map_err(|error| error.at(format!("in subgraph {index} of {}", graph.describe(node))))?;
            room = room.max(plan.arena_bytes);
        }
        let workspace = if homes.weight_only.contains(&node) { Expr::ZERO } else { workspace(job, node)? };
        let workspace = workspace.as_int().map_or(u64::MAX, i64::unsigned_abs);
        let (needed, given) =
            (room.saturating_add(workspace), homes.scratch.get(&node).map_or(0, |&index| plan.buffers[index].bytes));
        ensure!(given >= needed, Plan, "{} needs {needed} bytes of scratch, but has {given}", graph.describe(node));
    }
    Ok(())
}

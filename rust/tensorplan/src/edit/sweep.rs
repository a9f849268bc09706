//! Drops the nodes and initializers that an edit has left without a use. What had none before stays.

use rustc_hash::FxHashSet;

use super::{Draft, Revision};
use crate::alias::Uses;
use crate::ir::{Arg, BlockId, NodeId, ValueId};
use crate::ops::Effects;
use crate::shapes::Analysis;

/// `analysis` and `used_before` are of the graph before the edit.
pub(crate) fn drop_unused(analysis: &Analysis, used_before: &Uses, revision: &mut Revision) {
    let graph = &*analysis.graph;
    let mut sweep = Sweep { analysis, used_before, used: FxHashSet::default() };
    sweep.block(&mut revision.graph, BlockId::ROOT);
    if graph.conventions().weights_are_initializers {
        let mutated: FxHashSet<String> = revision.signature.buffers_to_mutate().map(|pair| pair.1.into()).collect();
        revision.drop_weights(&|weight| sweep.became_unused(weight) && !mutated.contains(graph[weight].name()));
    }
}

pub(super) fn is_pure(effects: &Effects) -> bool {
    effects.known && effects.writes.is_empty() && !effects.random && !effects.assertion
}

struct Sweep<'a> {
    analysis: &'a Analysis,
    used_before: &'a Uses,
    used: FxHashSet<ValueId>,
}

impl Sweep<'_> {
    fn became_unused(&self, value: ValueId) -> bool {
        self.used_before.is_used(value) && !self.used.contains(&value)
    }

    fn is_dead(&self, draft: &Draft, id: NodeId) -> bool {
        let node = &draft[id];
        if node.results().any(|result| self.used.contains(&result)) {
            return false;
        }
        let holds = node.arguments.first().is_some_and(|condition| condition.arg == Arg::Bool(true));
        // New nodes are not in the analysis.
        let pure = self.analysis.effects.get(id).is_none_or(is_pure);
        (holds && draft.ops[node.op].is_called("aten._assert_scalar"))
            || (pure && node.results().any(|result| self.became_unused(result)))
    }

    fn block(&mut self, draft: &mut Draft, id: BlockId) {
        self.used.extend(draft[id].outputs.iter().flat_map(Arg::values));
        let mut kept = Vec::new();
        for node in std::mem::take(&mut draft.blocks[id].nodes).into_iter().rev() {
            if self.is_dead(draft, node) {
                continue;
            }
            let mut subgraphs = Vec::new();
            draft[node].for_each_leaf(&mut |leaf| match leaf {
                Arg::Graph(subgraph) => subgraphs.push(*subgraph),
                _ => self.used.extend(leaf.as_value()),
            });
            subgraphs.into_iter().for_each(|subgraph| self.block(draft, subgraph));
            kept.push(node);
        }
        kept.reverse();
        let block = &mut draft.blocks[id];
        block.nodes = kept;
        block.constants.retain(|&constant| !self.became_unused(constant));
    }
}

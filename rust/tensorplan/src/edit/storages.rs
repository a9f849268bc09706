//! Which values may share memory. It errs towards sharing, which only makes an edit keep more or refuse.

use petgraph::unionfind::UnionFind;
use rustc_hash::FxHashMap;

use crate::ir::ValueId;
use crate::ops::{Aliasing, Assumption};
use crate::shapes::Analysis;
use crate::shapes::computation::Computation;

pub(super) struct Storages(Vec<usize>);

impl Storages {
    pub(super) fn new(computation: &Computation, analysis: &Analysis) -> Self {
        let graph = &*computation.graph;
        let (mut sets, mut tied) = (UnionFind::new(graph.values.len()), FxHashMap::default());
        for (id, value) in graph.values.iter() {
            if let Some(key) = value.weight.as_ref().and_then(|tensor| tensor.storage_key()) {
                sets.union(*tied.entry(key).or_insert(id.index()), id.index());
            }
        }
        // Where the analysis does not hold at every size, what it found to be a copy may be a view at the others.
        let conditional = analysis.guards.values().any(|guard| guard.why == Assumption::Simplifying);
        let may_view = |op| {
            let operator = computation.registry.resolve(graph.dialect, op);
            operator.results.iter().any(|result| matches!(result, Aliasing::MaybeView(_)))
        };
        let in_doubt: Vec<bool> = graph.ops.iter().map(|(_, op)| conditional && may_view(op)).collect();
        for (id, node) in graph.nodes.iter() {
            let doubted = node.inputs.first().filter(|_| in_doubt[node.op.index()]);
            for (result, alias) in node.outputs.iter().zip(&analysis.effects[id].aliases) {
                for (result, base) in alias.bases().iter().chain(doubted).filter_map(|base| result.zip(Some(base))) {
                    sets.union(result.index(), base.index());
                }
            }
        }
        Self(sets.into_labeling())
    }

    /// A number below the count of values, equal for those that may share memory.
    pub(super) fn of(&self, value: ValueId) -> usize {
        self.0[value.index()]
    }
}

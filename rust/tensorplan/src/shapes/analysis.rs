//! The result of one pass over a graph: a fact for each value, the effects of each node, and what they rest on.

use std::sync::Arc;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::data_sizes::{DataSizes, LateCheck, data_dims};
use super::disputes::Dispute;
use super::{Conditions, Source};
use crate::ir::{Fact, Graph, NodeId, ValueId};
use crate::ops::{Effects, Stake};
use crate::sym::Expr;
use crate::table::Table;

#[derive(Clone, Debug)]
pub(crate) struct Analysis {
    pub graph: Arc<Graph>,
    pub facts: Table<ValueId, Arc<Fact>>,
    pub sources: Table<ValueId, Source>,
    /// For each value with an unknown part, the node that lost it.
    pub lost: FxHashMap<ValueId, NodeId>,
    pub effects: Table<NodeId, Effects>,
    pub conditions: Conditions,
    pub data_sizes: DataSizes,
    pub(super) late_checks: Vec<LateCheck>,
    pub(super) disputes: Vec<Dispute>,
    /// Inputs of subgraphs that are not some outer value's memory.
    pub carried: FxHashSet<ValueId>,
    pub warnings: IndexSet<String, FxBuildHasher>,
}

impl Analysis {
    pub(super) fn new(graph: &Arc<Graph>) -> Self {
        Self {
            graph: graph.clone(),
            facts: Table::filled(Arc::default(), graph.values.len()),
            sources: Table::filled(Source::Inferred, graph.values.len()),
            lost: FxHashMap::default(),
            effects: graph.nodes.keys().map(|_| Effects::default()).collect(),
            conditions: Conditions::default(),
            data_sizes: DataSizes::default(),
            late_checks: Vec::new(),
            disputes: Vec::new(),
            carried: FxHashSet::default(),
            warnings: IndexSet::default(),
        }
    }

    /// The conditions on the input sizes without which the model does not run.
    pub(crate) fn required(&self) -> impl Iterator<Item = &Expr> {
        self.conditions.of(Stake::Run)
    }

    /// The conditions that the model runs without, but with other shapes.
    pub(crate) fn assumed(&self) -> impl Iterator<Item = &Expr> {
        self.conditions.of(Stake::Shapes)
    }

    /// A value's fact, with the layout that its dialect implies spelled out.
    pub(crate) fn laid_out(&self, value: ValueId) -> Arc<Fact> {
        match self.graph.conventions().strided {
            false => Arc::new(Fact::clone(&self.facts[value]).contiguous()),
            true => self.facts[value].clone(),
        }
    }

    /// The least and the greatest that an expression can be whatever the data is. Either may be unknown.
    pub(crate) fn extremes(&self, expr: &Expr) -> [Expr; 2] {
        self.data_sizes.extremes(expr)
    }

    /// The most that a size can be whatever the data is, or unknown.
    pub(crate) fn at_most(&self, size: &Expr) -> Expr {
        self.data_sizes.at_most(size)
    }

    /// Whether each data-dependent size has, at any input sizes, the bound that an analysis of just those would give it.
    /// One that is divided, clamped or chosen may be written in another way there, and one with no bound may have one.
    pub(crate) fn has_exact_bounds(&self) -> bool {
        let mut dims = self.facts.iter().filter(|(_, fact)| fact.is_tensor()).flat_map(|(_, fact)| data_dims(fact));
        dims.all(|dim| {
            dim.is_polynomial_of_data() && self.extremes(&dim)[0].range().min >= 0 && self.at_most(&dim).is_known()
        })
    }

    /// A warning for each size whose buffers rest on a check that the graph makes only after one is filled.
    pub(crate) fn sized_by_later_checks(&self) -> impl Iterator<Item = String> {
        self.late_checks.iter().map(|LateCheck { symbol, node, most }| {
            format!(
                "{}: its result has room for {} <= {most} only, which the graph checks later; the runtime must check \
                 that before the node writes",
                self.graph.describe(*node),
                symbol.name()
            )
        })
    }
}

//! The result of one pass over a graph: a fact for each value, the effects of each node, and what they rest on.

use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::{Source, SymbolValues};
use crate::ir::{Fact, Graph, NodeId, Table, ValueId};
use crate::ops::{Assumption, Effects};
use crate::sym::{Expr, Func, Symbol};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Guard {
    /// The first node that needed it.
    pub node: NodeId,
    pub why: Assumption,
}

/// Conditions on the input sizes under which an analysis at fixed sizes finds what a symbolic one did. Unlike a guard,
/// one that fails says nothing against the sizes: they only need an analysis of their own.
#[derive(Clone, Debug, Default)]
pub(crate) struct Premises(IndexSet<Expr, FxBuildHasher>);

impl Premises {
    /// One that the input sizes do not decide never holds.
    pub(super) fn add(&mut self, condition: Expr) {
        if condition != 1 {
            self.0.insert(condition);
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn hold_at(&self, sizes: &SymbolValues) -> bool {
        // The algebra takes whole numbers to be exact as floats.
        let is_exact = |size: &Expr| size.as_int().is_none_or(|size| size.unsigned_abs() <= 1 << 53);
        sizes.values().all(is_exact) && self.0.iter().all(|premise| sizes.apply(premise) == 1)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Analysis {
    pub graph: Arc<Graph>,
    pub facts: Table<ValueId, Arc<Fact>>,
    pub sources: Table<ValueId, Source>,
    /// For each value with an unknown part, the node that lost it.
    pub lost: FxHashMap<ValueId, NodeId>,
    pub effects: Table<NodeId, Effects>,
    /// Conditions on the input sizes.
    pub guards: IndexMap<Expr, Guard, FxBuildHasher>,
    pub premises: Premises,
    /// The least and greatest value of data-dependent symbols, as expressions of the input sizes.
    pub bounds: FxHashMap<Arc<str>, [Expr; 2]>,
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
            effects: Table::filled(Effects::default(), graph.nodes.len()),
            guards: IndexMap::default(),
            premises: Premises::default(),
            bounds: FxHashMap::default(),
            carried: FxHashSet::default(),
            warnings: IndexSet::default(),
        }
    }

    /// The conditions on the input sizes without which the model does not run.
    pub(crate) fn required(&self) -> impl Iterator<Item = &Expr> {
        self.guards.iter().filter(|guard| guard.1.why == Assumption::Required).map(|guard| guard.0)
    }

    /// The conditions that the model runs without, but with other shapes.
    pub(crate) fn assumed(&self) -> impl Iterator<Item = &Expr> {
        self.guards.iter().filter(|guard| guard.1.why == Assumption::Simplifying).map(|guard| guard.0)
    }

    /// A value's fact, with the layout that its dialect implies spelled out.
    pub(crate) fn laid_out(&self, value: ValueId) -> Arc<Fact> {
        match self.graph.conventions().strided {
            false => Arc::new(Fact::clone(&self.facts[value]).contiguous()),
            true => self.facts[value].clone(),
        }
    }

    fn ends(&self, symbol: &Symbol) -> [Expr; 2] {
        let found = self.bounds.get(&symbol.name).cloned().unwrap_or_default();
        tighter(found, [symbol.range.min, symbol.range.max].map(Expr::range_end))
    }

    pub(crate) fn extremes(&self, expr: &Expr) -> [Expr; 2] {
        expr.extremes(&|symbol| self.ends(symbol))
    }

    /// The most that a size can be whatever the data is, or unknown.
    pub(crate) fn at_most(&self, size: &Expr) -> Expr {
        if size.is_data_dependent() { self.extremes(size)[1].max(0) } else { size.clone() }
    }

    /// Records that a data-dependent symbol lies between two ends, either of which may be unknown.
    pub(crate) fn bound(&mut self, symbol: &Symbol, least: &Expr, most: &Expr) {
        let ([least, _], [_, most]) = (self.extremes(least), self.extremes(most));
        let ends = tighter(self.ends(symbol), [least, most]);
        self.bounds.insert(symbol.name.clone(), ends);
    }

    /// Takes what bounds it can from a condition on data-dependent sizes that the graph checks.
    pub(crate) fn learn(&mut self, condition: &Expr) {
        for part in condition.as_call(Func::And).unwrap_or(std::slice::from_ref(condition)) {
            let not_negative = match (part.as_call(Func::NotNegative), part.as_call(Func::IsZero)) {
                (Some([x]), _) => vec![x.clone()],
                (_, Some([x])) => vec![x.clone(), -x],
                _ => continue,
            };
            for x in not_negative.iter().filter(|x| !x.is_float()) {
                for symbol in x.symbols().into_iter().filter(|symbol| symbol.is_data_dependent()) {
                    match x.linear_in(symbol.name()) {
                        Some((scale @ 1.., rest)) => self.bound(symbol, &(-rest).ceil_div(scale), &Expr::UNKNOWN),
                        Some((scale, rest)) => self.bound(symbol, &Expr::UNKNOWN, &rest.floor_div(-Expr::int(scale))),
                        None => {}
                    }
                }
            }
        }
    }
}

fn tighter([a, b]: [Expr; 2], [c, d]: [Expr; 2]) -> [Expr; 2] {
    let join = |x: Expr, y: Expr, func| match (x.is_known(), y.is_known()) {
        (true, true) => Expr::call(func, &[x, y]),
        (true, false) => x,
        (false, true) => y,
        (false, false) => Expr::UNKNOWN,
    };
    [join(a, c, Func::Max), join(b, d, Func::Min)]
}

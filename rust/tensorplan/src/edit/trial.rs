//! The analysis of one new node. It runs in a graph of its own, whose inputs stand for what the node reads, so it takes
//! the same time however large the draft is, and a fault leaves no trace.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::copy::{Assumed, Copier};
use super::{Draft, DraftNode};
use crate::error::Result;
use crate::ir::{Fact, OpName, ValueId};
use crate::limits::Limits;
use crate::ops::{Operator, Registry};
use crate::shapes::{Recorded, Setup, SymbolValues, analyse};
use crate::sym::{Expr, Origin};
use crate::table::Table;

/// Marks the symbols that earlier nodes made, since every trial names its own from 0.
const EARLIER: char = '^';

pub(super) struct Trial<'a> {
    pub draft: &'a Draft,
    pub facts: &'a Table<ValueId, Arc<Fact>>,
    pub assumed: &'a Assumed,
    pub symbols: &'a SymbolValues,
    pub registry: &'a Registry,
    pub limits: &'a Limits,
}

/// The same fact with other names for the symbols that nodes made.
fn renamed(fact: &Fact, name: &dyn Fn(&str) -> String) -> Fact {
    fact.map(&mut |expr| match expr.is_data_dependent() || !expr.is_known() {
        true => expr.substitute(&|symbol| {
            (symbol.origin != Origin::Input).then(|| Expr::ranged(name(&symbol.name), symbol.range, symbol.origin))
        }),
        false => expr.clone(),
    })
}

impl Trial<'_> {
    /// The facts of the results of a node that reads `inputs`. They will have these names, and it that position.
    pub(super) fn results(
        &self,
        node: &DraftNode,
        inputs: &[ValueId],
        position: usize,
        names: &[Arc<str>],
        resolve: &dyn Fn(&OpName) -> Arc<Operator>,
    ) -> Result<Vec<Fact>> {
        let mut copier = Copier::new(self.draft, self.assumed, self.limits);
        for &input in inputs {
            copier.stand_in(input, Arc::new(renamed(&self.facts[input], &|name| format!("{EARLIER}{name}"))))?;
        }
        let outputs = names.iter().map(|name| copier.fresh(name).map(Some)).collect::<Result<Vec<_>>>()?;
        let id = copier.node(node, &outputs)?;
        let copied = copier.finish(Vec::new())?;
        let graph = Arc::new(copied.graph);
        let setup = Setup {
            graph: &graph,
            registry: self.registry,
            operators: &graph.ops.iter().map(|(_, op)| resolve(op)).collect(),
            limits: self.limits,
            recorded: Recorded::Used,
            symbols: self.symbols,
            assumed: &copied.assumed,
            copies: &FxHashMap::default(),
            part: None,
        };
        let analysis = analyse(&setup).map_err(|error| error.of_trial(position, EARLIER))?;
        let (own, place) = (format!("data{}", id.index()), self.draft.nodes.len());
        let name = |name: &str| match (name.strip_prefix(EARLIER), name.strip_prefix(&own)) {
            (Some(earlier), _) => earlier.into(),
            (_, Some(rest)) if rest.is_empty() || rest.starts_with('_') => format!("data{place}{rest}"),
            _ => format!("{name}_in{place}"),
        };
        Ok(outputs.into_iter().flatten().map(|result| renamed(&analysis.facts[result], &name)).collect())
    }
}

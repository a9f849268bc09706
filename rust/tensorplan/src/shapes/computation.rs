//! A model's graph with all that an analysis of it starts from, and the analyses that are worth keeping.

use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;

use super::Bindings;
use super::interface::{Input, Interface};
use super::solve::{Goal, Solution};
use crate::error::{Error, Result};
use crate::format::Program;
use crate::ir::{Dims, Fact, Graph, InputRole, OpId, Signature, ValueId};
use crate::limits::Limits;
use crate::ops::{Operator, Registry};
use crate::shapes::{Analysis, Condition, Described, Facts, Recorded, Setup, SymbolValues, Symbols, analyse};
use crate::sym::{Range, Symbol};
use crate::table::Table;

pub(crate) struct Computation {
    pub graph: Arc<Graph>,
    pub signature: Arc<Signature>,
    pub interface: Interface,
    pub registry: Registry,
    /// The facts that the user has set.
    pub assumed: FxHashMap<ValueId, Fact>,
    pub limits: Limits,
    /// The top-level nodes that a shape program is for, if not all.
    pub(super) part: Option<std::ops::Range<usize>>,
    operators: OnceLock<Table<OpId, Arc<Operator>>>,
    symbolic: OnceLock<(Solution, Analysis)>,
}

impl Computation {
    pub(crate) fn new(program: Program, limits: Limits) -> Self {
        let Program { graph, signature, symbols, guards } = program;
        let (mut inputs, mut constants) = (Vec::new(), Vec::new());
        for (spec, input) in signature.inputs().iter().zip(&graph.root().inputs) {
            match (&spec.role, input.as_value()) {
                (InputRole::Constant(name), _) => constants.push((name.clone(), input.clone())),
                (InputRole::User, Some(value)) => {
                    inputs.push(Input {
                        name: graph[value].name.clone(),
                        value,
                        fact: graph[value].declared.clone().unwrap_or_default(),
                    });
                }
                _ => {}
            }
        }
        let described = symbols.into_iter().filter_map(|input| {
            let name = input.symbol.as_symbol()?.name.clone();
            Some((
                name,
                Described { symbol: input.symbol, label: input.label.unwrap_or_default(), example: input.example },
            ))
        });
        let interface = Interface::new(inputs, constants, Symbols(described.collect()), guards);
        let (registry, assumed, operators, symbolic) = Default::default();
        Self {
            graph: Arc::new(graph),
            signature: Arc::new(signature),
            interface,
            registry,
            assumed,
            limits,
            part: None,
            operators,
            symbolic,
        }
    }

    /// A copy to change, which has forgotten what was worked out.
    pub(crate) fn fork(&self) -> Self {
        Self {
            graph: self.graph.clone(),
            signature: self.signature.clone(),
            interface: self.interface.clone(),
            registry: self.registry.clone(),
            assumed: self.assumed.clone(),
            limits: self.limits,
            part: self.part.clone(),
            operators: OnceLock::new(),
            symbolic: OnceLock::new(),
        }
    }

    pub(crate) fn solve(&self, bindings: &Bindings, goal: Goal) -> Result<Solution> {
        self.interface.solve(bindings, goal, &self.limits)
    }

    pub(crate) fn analyse(&self, solution: &Solution) -> Result<Analysis> {
        let analysis = self.analyse_with(solution, Recorded::Used, &FxHashMap::default())?;
        self.check_bounds(&analysis, &solution.bounds).map(|()| analysis)
    }

    /// It passes over a bound that bounds nothing, which a saved plan may have.
    pub(crate) fn analyse_with(
        &self,
        solution: &Solution,
        recorded: Recorded,
        copies: &FxHashMap<ValueId, Dims>,
    ) -> Result<Analysis> {
        let (graph, registry) = (&self.graph, &self.registry);
        let operators = self
            .operators
            .get_or_init(|| graph.ops.iter().map(|(_, op)| registry.resolve(graph.dialect, op)).collect());
        let mut assumed = std::borrow::Cow::Borrowed(&self.assumed);
        if !solution.facts.is_empty() {
            solution.add_facts_to(assumed.to_mut());
        }
        let setup = Setup {
            graph,
            registry,
            operators,
            limits: &self.limits,
            recorded,
            symbols: &solution.values,
            assumed: &assumed,
            copies,
            part: self.part.clone(),
        };
        let mut analysis = analyse(&setup)?;
        analysis.apply_bounds(&solution.bounds);
        analysis.settle_disputes(&self.interface.symbols);
        Ok(analysis)
    }

    /// The error for sizes that break a node's condition.
    pub(crate) fn refusal(&self, condition: &Condition, sizes: &SymbolValues) -> Error {
        let needer = condition.node.map_or("the model".into(), |node| self.graph.describe(node).to_string());
        self.interface.refusal(&condition.holds, sizes, &needer)
    }

    /// The analysis with every size a symbol.
    pub(crate) fn symbolic(&self) -> Result<&(Solution, Analysis)> {
        if let Some(found) = self.symbolic.get() {
            return Ok(found);
        }
        // A user's rule may wait for a lock of its own, such as Python's, so none is held while it runs. Errors are not kept.
        let found = self.symbolic_at(&Bindings::new())?;
        Ok(self.symbolic.get_or_init(|| found))
    }

    /// The analysis with every size a symbol but those that `fixed` gives.
    pub(crate) fn symbolic_at(&self, fixed: &Bindings) -> Result<(Solution, Analysis)> {
        let solution = self.solve(fixed, Goal::Symbols)?;
        self.analyse(&solution).map(|analysis| (solution, analysis))
    }

    pub(crate) fn facts(&self, recorded: Recorded) -> Result<Facts> {
        let own;
        let analysis = match recorded {
            Recorded::Used => &self.symbolic()?.1,
            Recorded::Ignored => {
                own =
                    self.analyse_with(&self.solve(&Bindings::new(), Goal::Symbols)?, recorded, &FxHashMap::default())?;
                &own
            }
        };
        let ranges = self.interface.symbols.0.values().flat_map(|described| {
            let [least, most] = Interface::range_guards(described);
            [Some(least).filter(|_| described.symbol.range().min > 1), Some(most)]
        });
        let guards = ranges.flatten().chain(self.interface.guards.iter().chain(analysis.required()).cloned());
        let from_one = |symbol: &Symbol| {
            (symbol.range.min == 0 && self.interface.is_size(symbol.name()))
                .then(|| symbol.within(Range::new(1, i64::MAX)))
        };
        let mut seen = rustc_hash::FxHashSet::default();
        let guards =
            guards.filter(|guard| guard.substitute(&from_one) != 1 && seen.insert(guard.to_string())).collect();
        Ok(Facts::new(analysis, self.interface.symbols.clone(), guards))
    }
}

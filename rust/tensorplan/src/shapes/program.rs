//! The shape program: a straight line of integer instructions that takes input shapes, checks the guards and gives
//! every shape. Sizes that it was not built for, such as 0, are analysed afresh, so its answer is always the rules'.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use smallvec::SmallVec;

use super::computation::Computation;
use super::interface::{Input, Interface};
use super::solve::Goal;
use crate::error::{Result, ensure};
use crate::ir::{Fact, NodeId, ValueId};
use crate::ops::Stake;
use crate::shapes::{Bindings, Checks, Described, SymbolValues, Verdict};
use crate::sym::{Expr, Register, Registers, Tape, TapeBuilder};

/// Each tensor's dims, with `None` for one that depends on data or is unknown, or no dims if even the rank is.
pub type Shapes = Vec<(Arc<str>, Option<Vec<Option<i64>>>)>;

/// Gives the shapes of a model's tensors from those of its inputs, without planning.
#[derive(Clone)]
pub struct ShapeProgram {
    computation: Arc<Computation>,
    values: Vec<ValueId>,
    fixed: Bindings,
    /// What the symbols stood for when it was built.
    built_for: SymbolValues,
    tape: Tape,
    checks: Checks,
    outputs: Vec<Option<SmallVec<[Register; 4]>>>,
}

/// Whether numbers for all symbols are among those that an analysis of `general` stands for.
pub(crate) fn covers(general: &SymbolValues, numbers: &SymbolValues) -> bool {
    general.0.iter().all(|(name, stands_for)| match numbers.int(name) {
        Some(value) if stands_for.as_symbol().is_some_and(|symbol| symbol.name == *name) => {
            stands_for.range().contains(value)
        }
        Some(value) => numbers.apply(stands_for) == value,
        None => true,
    })
}

fn read_dims(registers: &Registers, dims: &[Register]) -> Result<Vec<Option<i64>>> {
    let mut sizes = Vec::with_capacity(dims.len());
    for &dim in dims {
        let size = registers.expr(dim);
        ensure!(size.range().max >= 0, Shape, "at these sizes a dim would be {size}");
        sizes.push(size.fault().map_or(Ok(size.as_int()), Err)?);
    }
    Ok(sizes)
}

impl ShapeProgram {
    pub(crate) fn of_graph(computation: &Arc<Computation>) -> Result<Self> {
        Self::build(computation.clone(), computation.graph.root().values.clone(), Bindings::new())
    }

    pub(crate) fn of_nodes(whole: &Computation, nodes: Range<usize>) -> Result<Self> {
        let (graph, analysis) = (&whole.graph, &whole.symbolic()?.1);
        let count = graph.root().nodes.len();
        ensure!(
            nodes.start <= nodes.end && nodes.end <= count,
            Usage,
            "the graph has nodes 0 to {count}, not {nodes:?}"
        );
        let chosen: &[NodeId] = &graph.root().nodes[nodes.clone()];
        let is_outer =
            |&value: &ValueId| graph[value].producer.is_none_or(|node| !nodes.contains(&graph[node].position()));
        let outer: IndexSet<ValueId> =
            chosen.iter().flat_map(|&node| graph[node].inputs.iter().copied()).filter(is_outer).collect();

        // Each distinct size of an outer value becomes a symbol of its own, unless it already is one.
        let (mut part, mut renamed) = (whole.fork(), IndexMap::<Expr, Expr>::new());
        let mut rename =
            |size: &Expr| match size.as_symbol().and_then(|symbol| whole.interface.symbols.0.get(&symbol.name)) {
                _ if size.term().is_none() => size.clone(),
                own => {
                    let fresh =
                        own.map_or_else(|| Expr::symbol(&format!("outer{}", renamed.len())), |own| own.symbol.clone());
                    renamed.entry(size.clone()).or_insert(fresh).clone()
                }
            };
        let mut inputs = Vec::new();
        for &value in &outer {
            let old = &analysis.facts[value];
            let mut fact = Fact {
                shape: old.shape().map(|dims| dims.iter().map(&mut rename).collect()),
                ..Fact::of_kind(old.kind)
            };
            if !old.is_tensor() {
                fact = fact.with_contents([rename(&old.item())]);
            }
            let input = Input { name: graph[value].name.clone(), value, fact: Arc::new(fact.clone()) };
            if input.numbers().iter().any(|size| size.term().is_some()) {
                inputs.push(input);
                part.assumed.insert(value, fact);
            }
        }
        let mut symbols = crate::shapes::Symbols::clone(&whole.interface.symbols);
        symbols.0.values_mut().for_each(|described| described.example = None);
        for symbol in renamed.values() {
            symbols.0.insert(
                symbol.to_string().into(),
                Described { symbol: symbol.clone(), label: String::new(), example: None },
            );
        }
        part.interface = Interface::new(inputs, Vec::new(), symbols, whole.interface.guards.clone());
        let results = chosen.iter().flat_map(|&node| graph[node].results()).collect();
        part.part = (nodes.len() < count).then_some(nodes);
        Self::build(Arc::new(part), results, Bindings::new())
    }

    fn build(computation: Arc<Computation>, mut values: Vec<ValueId>, fixed: Bindings) -> Result<Self> {
        let own = (fixed != Bindings::new()).then(|| computation.symbolic_at(&fixed)).transpose()?;
        let (solution, analysis) = own.as_ref().map_or_else(|| computation.symbolic(), Ok)?;
        let mut tape = TapeBuilder::default();
        // The nodes outside a part are analysed with it, and what is not known of them does not matter.
        let counts = |stake: Stake| stake != Stake::Layout && (stake != Stake::Detail || computation.part.is_none());
        let checks = Checks::new(analysis.conditions.iter().filter(|condition| counts(condition.stake)), &mut tape);
        values.retain(|&value| analysis.facts[value].is_tensor());
        let mut register = |dim: &Expr| match dim.is_known() && !dim.is_data_dependent() {
            true => tape.add(dim),
            false => tape.add(&Expr::UNKNOWN),
        };
        let outputs = values
            .iter()
            .map(|&value| Some(analysis.facts[value].shape()?.iter().map(&mut register).collect()))
            .collect();
        let built_for = solution.values.clone();
        Ok(Self { values, fixed, built_for, tape: tape.finish(), checks, outputs, computation })
    }

    /// Every shape at these sizes.
    ///
    /// # Errors
    /// If the sizes are incomplete, break a guard or overflow.
    pub fn run(&self, bindings: &Bindings) -> Result<Shapes> {
        let (computation, graph) = (&self.computation, &self.computation.graph);
        if let Some(passing) = computation.passing(bindings.inputs()) {
            return Self::build(Arc::new(passing), self.values.clone(), self.fixed.clone())?.run(bindings);
        }
        let solution = computation.solve(&self.fixed.and(bindings), Goal::Numbers)?;
        let registers = self.tape.run(|name| solution.values.int(name));
        let applies = solution.facts.is_empty() && covers(&self.built_for, &solution.values);
        let names = self.values.iter().map(|&value| graph[value].name.clone());
        match if applies { self.checks.verdict(&solution.values, &registers) } else { Verdict::Open } {
            Verdict::Fails(condition) => Err(computation.refusal(condition, &solution.values)),
            Verdict::Holds if solution.bounds.is_empty() => {
                let shape = |(name, dims): (Arc<str>, &Option<SmallVec<_>>)| {
                    let dims = dims.as_deref().map(|dims| read_dims(&registers, dims)).transpose();
                    dims.map_err(|error| error.at(&name)).map(|dims| (name, dims))
                };
                names.zip(&self.outputs).map(shape).collect()
            }
            _ => {
                let unmet = self.checks.unmet(&registers).filter(|_| applies);
                let worded = |error| unmet.map_or(error, |condition| computation.refusal(condition, &solution.values));
                let analysis = computation.analyse(&solution).map_err(worded)?;
                let shapes = self
                    .values
                    .iter()
                    .map(|&value| Some(analysis.facts[value].shape()?.iter().map(Expr::as_int).collect()));
                Ok(names.zip(shapes).collect())
            }
        }
    }

    /// The shorter program that remains when these sizes are fixed.
    ///
    /// # Errors
    /// If the sizes contradict each other or a guard.
    pub fn fix(&self, bindings: &Bindings) -> Result<Self> {
        let computation =
            self.computation.passing(bindings.inputs()).map_or_else(|| self.computation.clone(), Arc::new);
        Self::build(computation, self.values.clone(), self.fixed.and(bindings))
    }

    /// The number of its instructions.
    pub fn instruction_count(&self) -> usize {
        self.tape.len()
    }

    /// Each value that it takes, with its dims (for an integer, its one value) in terms of the symbols that the
    /// instructions read.
    pub fn inputs(&self) -> impl Iterator<Item = (&str, Vec<Expr>)> {
        let inputs = self.computation.interface.inputs.iter();
        inputs.map(|input| (&*input.name, input.numbers().iter().map(|size| self.built_for.apply(size)).collect()))
    }

    /// Each tensor that it gives, with the instruction whose result each dim is; none if the rank is unknown.
    pub fn outputs(&self) -> impl Iterator<Item = (&str, Option<Vec<usize>>)> {
        let names = self.values.iter().map(|&value| self.computation.graph[value].name());
        names
            .zip(self.outputs.iter().map(|dims| Some(dims.as_ref()?.iter().map(|register| register.index()).collect())))
    }
}

impl fmt::Display for ShapeProgram {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inputs().try_for_each(|(name, dims)| {
            writeln!(f, "take {}: {}", name.escape_debug(), crate::ir::show_dims(&dims))
        })?;
        let interface = &self.computation.interface;
        let ranges =
            interface.symbols.0.values().flat_map(Interface::range_guards).filter(|guard| guard.term().is_some());
        ranges.chain(interface.guards.iter().cloned()).try_for_each(|guard| writeln!(f, "given {guard}"))?;
        write!(f, "{}", self.tape)?;
        self.checks
            .iter()
            .try_for_each(|(condition, register)| writeln!(f, "check {register}  # {}", condition.holds))?;
        self.outputs().zip(&self.outputs).try_for_each(|((name, _), dims)| {
            writeln!(f, "give {}: {}", name.escape_debug(), dims.as_deref().map_or("?".into(), crate::ir::show_dims))
        })
    }
}

impl fmt::Debug for ShapeProgram {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ShapeProgram({} instructions for {} tensors)", self.tape.len(), self.values.len())
    }
}

//! From what a user gives to a value for each symbol. Every given size and every equality in the guards is an equation;
//! symbols are eliminated one at a time, and then everything is checked again with the values found.

mod check;
mod eliminate;
mod gather;
mod narrow;

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::interface::{Input, Interface};
use super::{Bindings, Size};
use crate::error::Result;
use crate::ir::{Fact, ValueId};
use crate::limits::Limits;
use crate::plan::BoundSizes;
use crate::shapes::SymbolValues;
use crate::sym::{Expr, Origin, Range};

/// What becomes of a symbol that nothing fixes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Goal {
    /// It is the example's. Every size ends as a number.
    Numbers,
    /// It stays a symbol if a range was given for it, and else is the example's.
    Ranges,
    /// It stays a symbol; as a dim, one of at least 1.
    Symbols,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Solution {
    /// Every symbol and variable, as a number or in terms of the symbols that stay.
    pub values: SymbolValues,
    /// Facts of inputs that symbols cannot express: a shape where the file has no rank, an ONNX input's value.
    pub facts: Vec<(ValueId, Fact)>,
    pub bounds: Vec<(String, Expr)>,
    pub from_example: Vec<Arc<str>>,
    /// The user's conditions that depend on symbols that stay.
    pub conditions: Vec<Expr>,
}

impl Solution {
    /// Adds what it says of inputs to the facts that the user has set.
    pub(crate) fn add_facts_to(&self, assumed: &mut FxHashMap<ValueId, Fact>) {
        for (value, given) in &self.facts {
            let fact = assumed.entry(*value).or_default();
            fact.shape = given.shape.clone().or(fact.shape.take());
            fact.contents = given.contents.clone().or(fact.contents.take());
        }
    }
}

/// Where the user gave a size: for an axis of an input, with all the sizes given for that input, or for a name.
#[derive(Clone, Copy)]
enum Given<'a> {
    Axis(&'a Input, usize, &'a [Size]),
    Name(&'a str),
}

struct Solver<'a> {
    interface: &'a Interface,
    limits: &'a Limits,
    earlier: Option<&'a SymbolValues>,
    /// What the model has there, and what the user gave for it.
    equations: Vec<(Expr, Expr, Given<'a>)>,
    ranges: Vec<(Expr, Range, Given<'a>)>,
    variables: Vec<Expr>,
    /// The places of the values found so far that are not numbers.
    open: Vec<usize>,
    work: u64,
    solution: Solution,
}

impl Interface {
    pub(crate) fn solve(&self, bindings: &Bindings, goal: Goal, limits: &Limits) -> Result<Solution> {
        Solver::new(self, limits, None).run(bindings, goal)
    }

    /// Numbers for the symbols that `ranged` left open. What it fixed or related need not be given again, and its
    /// variables can be named.
    pub(crate) fn solve_from(&self, bindings: &Bindings, ranged: &Solution, limits: &Limits) -> Result<Solution> {
        Solver::new(self, limits, Some(&ranged.values)).run(bindings, Goal::Numbers)
    }

    /// A solution in numbers, as a plan records it.
    pub(crate) fn bound_sizes(&self, solution: &Solution) -> BoundSizes {
        let mut sizes = BoundSizes::default();
        for input in &self.inputs {
            let fact = input.fact.map(&mut |expr| solution.values.apply(expr));
            let given = solution.facts.iter().filter(|given| given.0 == input.value).map(|given| &given.1);
            let mut facts = given.chain([&fact]);
            sizes.shapes.extend(
                facts
                    .clone()
                    .filter(|_| fact.is_tensor())
                    .find_map(Fact::static_shape)
                    .map(|shape| (input.name.clone(), shape)),
            );
            sizes.ints.extend(facts.find_map(|fact| fact.item().as_int()).map(|value| (input.name.clone(), value)));
        }
        sizes.dims.extend(solution.values.0.iter().filter_map(|(name, value)| Some((name.clone(), value.as_int()?))));
        sizes
            .bounds
            .extend(solution.bounds.iter().filter_map(|(name, most)| Some((name.as_str().into(), most.as_int()?))));
        sizes.from_example =
            solution.from_example.iter().filter_map(|name| Some(self.symbols.0.get(name)?.label.clone())).collect();
        sizes
    }
}

impl<'a> Solver<'a> {
    fn new(interface: &'a Interface, limits: &'a Limits, earlier: Option<&'a SymbolValues>) -> Self {
        let (equations, ranges, variables, open, solution) = Default::default();
        Self { interface, limits, earlier, equations, ranges, variables, open, work: 0, solution }
    }

    fn run(mut self, bindings: &'a Bindings, goal: Goal) -> Result<Solution> {
        self.gather(bindings, goal)?;
        self.eliminate()?;
        if goal != Goal::Symbols {
            self.take_examples()?;
        }
        if goal != Goal::Numbers {
            self.narrow(goal);
        }
        self.check(goal)?;
        let mut solution = self.solution;
        solution.bounds.iter_mut().for_each(|bound| bound.1 = solution.values.apply(&bound.1));
        solution.facts.iter_mut().for_each(|fact| fact.1 = fact.1.map(&mut |expr| solution.values.apply(expr)));
        Ok(solution)
    }
}

/// The symbol of that name with that range, or the one number in it.
pub(crate) fn symbol_in(name: &Arc<str>, range: Range) -> Expr {
    if range.min >= range.max { range.min.into() } else { Expr::ranged(name.clone(), range, Origin::Input) }
}

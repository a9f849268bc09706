//! From what a user gives to a value for each symbol. Every given size and every equality in the guards is an equation;
//! symbols are eliminated one at a time, and then everything is checked again with the values found.

mod check;
mod eliminate;
mod gather;
mod narrow;

use std::sync::Arc;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::interface::{Input, Interface};
use super::{Bindings, Size};
use crate::error::Result;
use crate::ir::{Fact, ValueId};
use crate::limits::Limits;
use crate::shapes::SymbolValues;
use crate::sym::{Expr, Range};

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
    variables: IndexSet<Expr, FxBuildHasher>,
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

//! The largest value of one variable at which a model fits a budget.
//!
//! Neither validity nor memory need be monotone in the size, so the answer is always a size that was planned. It is
//! proved largest when a bound that holds for all sizes from some ceiling up is over the budget, and every valid size
//! between has a lower bound over it too.

use std::collections::BTreeMap;

use crate::error::{Error, ErrorKind, Hint, Result, bail, ensure, listing};
use crate::model::Model;
use crate::plan::{self, Footprint, Job, Plan, PlanOptions};
use crate::shapes::Analysis;
use crate::shapes::solve::{Goal, Solution, symbol_in};
use crate::shapes::{Bindings, Size};
use crate::sym::{Expr, Range, parse};

/// How many sizes in a row may be invalid, or be planned in vain, before a search moves on.
const MOST_INVALID: i64 = 2048;
const MOST_FAILURES: u32 = 64;
/// How many sizes are tried one by one, below the ceiling and again above the answer.
const SINGLE_STEPS: usize = 6;

/// What counts against the budget beside the arena.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counted {
    /// The weights, and what is computed from them at load.
    pub weights: bool,
    /// The state.
    pub state: bool,
    /// The caller's inputs.
    pub inputs: bool,
    /// The outputs in the caller's memory.
    pub outputs: bool,
}

impl Counted {
    /// Everything that is resident.
    pub const ALL: Self = Self { weights: true, state: true, inputs: true, outputs: true };

    fn beside_arena(self, footprint: &Footprint) -> u64 {
        let Footprint { weights, precomputed, state, inputs, outputs, .. } = *footprint;
        let parts = [
            (self.weights, weights),
            (self.weights, precomputed),
            (self.state, state),
            (self.inputs, inputs),
            (self.outputs, outputs),
        ];
        parts.into_iter().filter(|part| part.0).fold(0, |sum, part| part.1.saturating_add(sum))
    }
}

/// The answer of [`Model::fit`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Fit {
    /// The variable's name.
    pub variable: String,
    /// The largest value of it that was found to fit.
    pub size: i64,
    /// The bytes that count against the budget at that size.
    pub bytes: u64,
    /// Whether it is proved that no plan fits at any larger valid size.
    pub proved: bool,
    /// The plan at that size.
    pub plan: Plan,
}

struct Search<'a> {
    model: &'a Model,
    bindings: &'a Bindings,
    variable: String,
    options: &'a PlanOptions,
    counted: Counted,
    budget: u64,
    /// What the rules require of the sizes: cheaper to check than to find by planning.
    required: Vec<Expr>,
    /// For each size planned: the bytes that count, the least that they could be, and the plan if it fits.
    planned: BTreeMap<i64, (u64, u64, Option<Plan>)>,
    refusal: Option<Error>,
}

impl Search<'_> {
    fn solve(&self, size: i64) -> Result<Solution> {
        self.model.computation()?.solve(&self.bindings.clone().dim(&self.variable, size), Goal::Numbers)
    }

    /// Plans the first valid size of `sizes`. Gives none if there is none, or says that it gave up looking.
    fn first_valid(&mut self, sizes: impl Iterator<Item = i64>) -> Result<Result<Option<i64>, ()>> {
        let mut failures = 0;
        for (tried, size) in (0..).zip(sizes) {
            if self.planned.contains_key(&size) {
                return Ok(Ok(Some(size)));
            }
            if tried >= MOST_INVALID || failures >= MOST_FAILURES {
                return Ok(Err(()));
            }
            let outcome = match self.solve(size) {
                Ok(solution) if size > 1 && self.required.iter().any(|guard| solution.values.apply(guard) == 0) => {
                    continue;
                }
                Ok(solution) => {
                    self.model.plan_solved(&solution, self.options, plan::plan).inspect_err(|_| failures += 1)
                }
                Err(error) => Err(error),
            };
            match outcome {
                Ok(plan) => {
                    let unbounded = listing(plan.unbounded());
                    ensure!(
                        plan.unbounded().len() == 0,
                        Shape => Hint::GiveBounds { names: vec!["NAME".into()] },
                        "no budget is sure to hold {unbounded}, whose size depends on data"
                    );
                    let beside = self.counted.beside_arena(plan.footprint());
                    let (bytes, least) =
                        (beside.saturating_add(plan.arena_bytes()), beside.saturating_add(plan.lower_bound_bytes()));
                    self.options.watch.report("fit", self.planned.len() as f64 / 64.0, bytes, self.budget)?;
                    self.planned.insert(size, (bytes, least, Some(plan).filter(|_| bytes <= self.budget)));
                }
                Err(error) if error.kind() == ErrorKind::Overflow => {
                    _ = self.planned.insert(size, (u64::MAX, u64::MAX, None))
                }
                Err(error) if matches!(error.kind(), ErrorKind::Binding | ErrorKind::Shape) => {
                    self.refusal.get_or_insert(error);
                    continue;
                }
                Err(error) => return Err(error),
            }
            return Ok(Ok(Some(size)));
        }
        Ok(Ok(None))
    }

    fn best(&self) -> Option<i64> {
        self.planned.iter().rev().find(|entry| entry.1.2.is_some()).map(|entry| *entry.0)
    }

    /// Looks for the largest size that fits from `least` to `most`, as if memory grew with the size.
    fn descend(&mut self, least: i64, mut most: i64, near: bool) -> Result<()> {
        for _ in 0..if near { SINGLE_STEPS } else { 0 } {
            match self.first_valid((least..=most).rev())? {
                Ok(Some(size)) if self.best() != Some(size) => most = size - 1,
                Ok(_) => return Ok(()),
                Err(()) => break,
            }
        }
        let mut low = self.best().map_or(least, |best| best + 1);
        while low <= most {
            let middle = low.midpoint(most).min(low.saturating_mul(16).max(1));
            match self.first_valid((low..=middle).rev())? {
                Ok(Some(size)) if self.best() < Some(size) => most = size - 1,
                Ok(_) => low = middle.saturating_add(1),
                Err(()) => most = middle - MOST_INVALID.min(middle - low).max(1),
            }
            if middle == i64::MAX {
                break;
            }
        }
        Ok(())
    }

    /// Goes on one size at a time above the best. Gives whether every valid size up to `most` is ruled out.
    fn climb(&mut self, least: i64, most: i64) -> Result<bool> {
        let (mut next, mut proved, mut steps) = (self.best().map_or(least, |best| best.saturating_add(1)), true, 0);
        loop {
            let before = self.planned.len();
            let Ok(found) = self.first_valid(next..=most)? else { return Ok(false) };
            let Some(size) = found.filter(|&size| size < i64::MAX) else { return Ok(proved) };
            proved = self.best() == Some(size) || (proved && self.planned[&size].1 > self.budget);
            (next, steps) = (size + 1, steps + self.planned.len() - before);
            if steps > 4 * SINGLE_STEPS {
                return Ok(false);
            }
        }
    }

    /// The largest size that a bound for all sizes from there up does not rule out, if there is such a bound.
    fn ceiling(&self, ranged: &Solution, analysis: &Analysis, range: Range) -> Option<i64> {
        let floor =
            plan::floor(Job { analysis, signature: &self.model.computation().ok()?.signature, options: self.options })?;
        let variable = ranged.values.0.get(
            self.model
                .computation()
                .ok()?
                .interface
                .symbols
                .find(&self.variable)
                .map_or(self.variable.clone(), |own| own.symbol.to_string())
                .as_str(),
        )?;
        let [symbol] = variable.symbols()[..] else { return None };
        let ruled_out = |from: i64| {
            let rest = symbol_in(&symbol.name, Range::new(from, symbol.range.max));
            let mut known = rustc_hash::FxHashMap::<Expr, Expr>::default();
            let least = |size: &Expr| match size.substitute(&|other| (other.name == symbol.name).then(|| rest.clone()))
            {
                size if size.fault().is_some() => Expr::int(i64::MAX),
                size => Expr::int(size.range().min.max(0)),
            };
            let footprint = floor(&mut |size| known.entry(size.clone()).or_insert_with(|| least(size)).clone());
            footprint.is_none_or(|footprint| {
                self.counted.beside_arena(&footprint).saturating_add(footprint.arena) > self.budget
            })
        };
        let (mut open, mut closed) = (symbol.range.min.saturating_sub(1), symbol.range.max);
        if !ruled_out(closed) {
            return Some(range.max);
        }
        while closed - open > 1 {
            let middle = open.midpoint(closed).min(open.saturating_mul(256).max(open + 1));
            *(if ruled_out(middle) { &mut closed } else { &mut open }) = middle;
        }
        // The variable's values while the symbol is below that.
        let below =
            variable.substitute(&|_| Some(symbol_in(&symbol.name, Range::new(symbol.range.min.min(open), open))));
        let rises = variable.substitute(&|_| Some(symbol.range.min.into())) == variable.range().min;
        rises.then(|| below.range().max.min(range.max))
    }
}

/// The one name in the sizes that nothing gives a value.
fn open_variable(model: &Model, bindings: &Bindings) -> Result<String> {
    let (computation, mut names) = (model.computation()?, indexmap::IndexSet::new());
    let sizes = bindings
        .shapes
        .iter()
        .flat_map(|shape| &shape.1)
        .chain(bindings.values.iter().chain(&bindings.dims).map(|pair| &pair.1));
    for size in sizes {
        match size {
            Size::Text(text) if computation.interface.symbols.find(text).is_some() => _ = names.insert(text.clone()),
            Size::Text(text) => {
                let parsed = parse(text, &computation.limits, &mut |name| {
                    Ok(names.insert(name.to_string())).map(|_| Expr::symbol(name))
                });
                parsed.map_err(|error| crate::error::err!(Usage, "{text:?} is not a size: {error}"))?;
            }
            _ => {}
        }
    }
    names.retain(|name| !bindings.dims.iter().any(|dim| dim.0 == *name));
    match (names.pop(), names.is_empty()) {
        (Some(name), true) => Ok(name),
        (None, _) => {
            bail!(Usage => Hint::LeaveSizeOpen, "no size is left open")
        }
        (Some(name), false) => bail!(
            Usage => Hint::GiveDims { names: names.iter().map(ToString::to_string).collect() },
            "{} and {name} are all unbound, but only one size can be searched",
            listing(&names)
        ),
    }
}

impl Model {
    /// The largest value of the one open variable in `bindings` at which the arena, with what is `counted` beside it,
    /// takes at most `budget` bytes.
    ///
    /// # Errors
    /// Of kind [`ErrorKind::NoFit`] if no size fits, saying what the smallest needs; otherwise as [`Self::plan`].
    pub fn fit(&self, budget: u64, bindings: &Bindings, counted: Counted, options: &PlanOptions) -> Result<Fit> {
        let (computation, variable) = (self.computation()?, open_variable(self, bindings)?);
        options.check(&computation.graph)?;
        let from = |least: i64| computation.solve(&bindings.clone().dim(&variable, least..=i64::MAX), Goal::Ranges);
        let name = computation.interface.symbols.find(&variable).map_or(variable.clone(), |own| own.symbol.to_string());
        let range =
            from(1)?.values.0.get(name.as_str()).map_or(Range::SIZE, Expr::range).intersect(Range::new(1, i64::MAX));
        // From 2 up, since at 1 views and ranks change.
        let ranged = from(2).and_then(|solution| Ok((computation.analyse(&solution)?, solution))).ok();
        let guards = ranged
            .iter()
            .flat_map(|ranged| &ranged.0.guards)
            .take_while(|guard| guard.1.why == crate::ops::Assumption::Required);
        let (required, planned) = (guards.map(|guard| guard.0.clone()).collect(), BTreeMap::new());
        let mut search =
            Search { model: self, bindings, variable, options, counted, budget, required, planned, refusal: None };
        let ceiling = ranged.and_then(|(analysis, solution)| search.ceiling(&solution, &analysis, range));
        let most = ceiling.unwrap_or(range.max).max(range.min);
        search.descend(range.min, most, ceiling.is_some())?;
        let proved = search.climb(range.min, most)?;
        if let Some((size, (bytes, _, Some(plan)))) = search.best().and_then(|best| search.planned.remove_entry(&best))
        {
            return Ok(Fit { variable: search.variable, size, bytes, proved, plan });
        }
        match (search.first_valid(range.min..=range.max)?, search.refusal) {
            (Ok(Some(size)), _) => {
                let (variable, bytes) = (search.variable, search.planned[&size].0);
                bail!(
                    NoFit,
                    "nothing fits in {budget} bytes: the smallest valid size, {variable} = {size}, needs {bytes} bytes"
                )
            }
            (_, Some(refusal)) => Err(refusal.at(format!("no valid value of {} was found", search.variable))),
            _ => bail!(Binding, "no valid value of {} was found", search.variable),
        }
    }
}

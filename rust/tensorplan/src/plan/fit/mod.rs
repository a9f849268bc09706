//! The largest value of one variable at which a model fits a budget.
//!
//! Neither validity nor memory need be monotone in the size, so the answer is always a size that was planned. It is
//! proved largest when a bound that holds for all sizes from some ceiling up is over the budget, and every valid size
//! between has a lower bound over it too.

mod outlook;

use std::collections::BTreeMap;

use outlook::Outlook;

use crate::error::{Error, ErrorKind, Hint, Result, bail, err, listing, show_bytes};
use crate::plan::{Footprint, Job, Plan, PlanOptions};
use crate::shapes::computation::Computation;
use crate::shapes::solve::{Goal, Solution};
use crate::shapes::{Bindings, Size};
use crate::sym::{Expr, Range, parse_size};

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

/// The answer of [`Model::fit`](crate::Model::fit).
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
    computation: &'a Computation,
    plan: &'a dyn Fn(&Solution) -> Result<Plan>,
    bindings: &'a Bindings,
    variable: String,
    options: &'a PlanOptions,
    counted: Counted,
    budget: u64,
    outlook: Option<Outlook>,
    /// For each size planned: the bytes that count, the least that they could be, and the plan if it fits.
    planned: BTreeMap<i64, (u64, u64, Option<Plan>)>,
    refusal: Option<Error>,
}

impl Search<'_> {
    fn report(&self) -> Result<()> {
        let best = self.best().map_or(0, |best| self.planned[&best].0);
        self.options.watch.report("fit", self.planned.len() as f64 / 64.0, best, self.budget)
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
            self.report()?;
            let solution = self.computation.solve(&self.bindings.clone().dim(&self.variable, size), Goal::Numbers);
            let outcome = solution.and_then(|solution| {
                match self.outlook.as_ref().and_then(|outlook| outlook.broken_at(&solution.values)) {
                    Some(condition) => Err(self.computation.refusal(condition, &solution.values)),
                    None => (self.plan)(&solution).inspect_err(|_| failures += 1),
                }
            });
            match outcome {
                Ok(plan) => {
                    check_complete(&plan)?;
                    let beside = self.counted.beside_arena(plan.footprint());
                    let bytes = beside.saturating_add(plan.arena_bytes());
                    let least = beside.saturating_add(plan.lower_bound_bytes());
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
                Err(()) if self.planned.is_empty() => low = middle.saturating_add(1),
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
        let mut next = self.best().map_or(least, |best| best.saturating_add(1));
        let mut proved = true;
        let mut steps = 0;
        loop {
            let before = self.planned.len();
            let Ok(found) = self.first_valid(next..=most)? else { return Ok(false) };
            let Some(size) = found.filter(|&size| size < i64::MAX) else { return Ok(proved) };
            proved = self.best() == Some(size) || (proved && self.planned[&size].1 > self.budget);
            next = size + 1;
            steps += self.planned.len() - before;
            if steps > 4 * SINGLE_STEPS {
                return Ok(false);
            }
        }
    }
}

/// What the arena leaves out, at the top level or in a subgraph, could pass any budget.
fn check_complete(plan: &Plan) -> Result<()> {
    let names = plan.needs_bounds();
    let mut left_out: Vec<&str> = plan.unbounded().collect();
    if left_out.is_empty() {
        left_out.extend(names.iter().map(String::as_str));
    }
    let shown = match left_out[..] {
        [] => return Ok(()),
        [only] => only.into(),
        [first, ..] => format!("{first} and {} more", left_out.len() - 1),
    };
    bail!(Shape => Hint::GiveBounds { names: names.to_vec() }, "no budget is sure to hold {shown}, whose size depends on data")
}

/// The one name in the sizes that nothing gives a value.
fn open_variable(computation: &Computation, bindings: &Bindings) -> Result<String> {
    let mut names = indexmap::IndexSet::new();
    let named = bindings.values.iter().chain(&bindings.dims).chain(&bindings.bounds).map(|pair| &pair.1);
    let sizes = bindings.shapes.iter().flat_map(|shape| &shape.1).chain(named);
    for size in sizes {
        match size {
            Size::Text(text) if computation.interface.symbols.find(text).is_some() => _ = names.insert(text.clone()),
            Size::Text(text) => {
                let parsed = parse_size(text, &computation.limits, &mut |name| {
                    Ok(names.insert(name.to_string())).map(|_| Expr::symbol(name))
                });
                parsed.map_err(|error| err!(Usage, "{text:?} is not a size: {error}"))?;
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

/// `plan` makes the plan at one size.
pub(crate) fn fit(
    computation: &Computation,
    plan: &dyn Fn(&Solution) -> Result<Plan>,
    budget: u64,
    bindings: &Bindings,
    counted: Counted,
    options: &PlanOptions,
) -> Result<Fit> {
    let variable = open_variable(computation, bindings)?;
    options.check(&computation.graph)?;
    let from = |least: i64| computation.solve(&bindings.clone().dim(&variable, least..=i64::MAX), Goal::Ranges);
    let name = computation.interface.symbols.find(&variable).map_or(variable.clone(), |own| own.symbol.to_string());
    let given =
        from(1)?.values.0.get(name.as_str()).map_or(Range::SIZE, Expr::range).intersect(Range::new(1, i64::MAX));
    // From 2 up, since at 1 views and ranks change.
    let outlook = from(2).ok().and_then(|solution| Outlook::new(computation.analyse(&solution).ok()?, solution, &name));
    let valid = outlook.as_ref().map_or(given, |outlook| outlook.valid().intersect(given));
    let ceiling = outlook.as_ref().and_then(|outlook| {
        outlook.ceiling(
            Job { analysis: &outlook.analysis, signature: &computation.signature, options },
            counted,
            budget,
        )
    });
    let most = ceiling.map_or(valid.max, |ceiling| ceiling.size.min(valid.max)).max(valid.min);
    let planned = BTreeMap::new();
    let mut search =
        Search { computation, plan, bindings, variable, options, counted, budget, outlook, planned, refusal: None };
    search.descend(valid.min, most, ceiling.is_some())?;
    let proved = search.climb(valid.min, most)? && ceiling.is_none_or(|ceiling| ceiling.is_certain);
    let smallest = match search.best() {
        Some(_) => None,
        None => search.first_valid((given.min..valid.min.min(2)).chain(valid.min..=valid.max))?.ok().flatten(),
    };
    let variable = search.variable.clone();
    if let Some((size, (bytes, _, Some(plan)))) = search.best().and_then(|best| search.planned.remove_entry(&best)) {
        return Ok(Fit { variable, size, bytes, proved, plan });
    }
    match (smallest, search.refusal) {
        (Some(size), _) => {
            let bytes = search.planned[&size].0;
            let hint = Hint::SmallestSize { variable: variable.clone(), size, bytes };
            let (budget, bytes) = (show_bytes(budget), show_bytes(bytes));
            bail!(NoFit => hint, "nothing fits in {budget}: the smallest valid size, {variable} = {size}, needs {bytes}")
        }
        (_, Some(refusal)) => Err(refusal.at(format!("no valid value of {variable} was found"))),
        _ => bail!(Binding, "no valid value of {variable} was found"),
    }
}

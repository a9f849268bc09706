//! From a dynamic plan to a plan at one size, by the widest analysis whose conditions hold there: that of the search, that
//! of the sizes which are 0, 1 or more as these are, or that of these sizes alone. The first two are kept, and then a plan
//! is a line of arithmetic.

use std::sync::{Arc, PoisonError};

use rustc_hash::FxHashMap;

use super::{DynamicPlan, Extent, Region, within};
use crate::error::{Error, ErrorKind, Hint, Result, bail, ensure, err};
use crate::ir::{Dims, ValueId};
use crate::ops::Alias;
use crate::plan::ranged::{Ranged, Source};
use crate::plan::{BoundSizes, Plan};
use crate::shapes::program::covers;
use crate::shapes::solve::Solution;
use crate::shapes::{Analysis, Bindings, Recorded, Verdict};
use crate::sym::Expr;

/// Each holds an analysis, so only so many are kept.
const MOST_DERIVED: usize = 64;

impl DynamicPlan {
    /// The plan at these sizes, without any search. Sizes that were fixed when this was made need not be given again.
    ///
    /// # Errors
    /// If the sizes are outside the ranges or break a guard, or shapes cannot agree at them.
    pub fn resolve(&self, bindings: &Bindings) -> Result<Plan> {
        let solution = self.locate(bindings)?;
        let covering = self.searched.iter().find(|region| covers(&region.solution.values, &solution.values));
        let searched =
            covering.or(self.searched.first()).ok_or_else(|| err!(Plan, "the dynamic plan has no region"))?;
        // No region was made for a bound that is given only now.
        if bindings.bounds.is_empty() {
            if let Some(plan) = covering.and_then(|region| self.evaluate(region, &solution)) {
                return plan;
            }
            if let Some(plan) = self.derived(searched, &solution).and_then(|region| self.evaluate(&region, &solution)) {
                return plan;
            }
        }
        let worded = |error: Error| match covering.map(|region| region.ranged.unmet(&solution.values)) {
            Some(Some(condition)) => self.computation.refusal(condition, &solution.values),
            None if error.kind() == ErrorKind::Shape => err!(Binding, "the model does not run at these sizes: {error}"),
            _ => error,
        };
        let analysis =
            self.computation.analyse_with(&solution, Recorded::Used, &FxHashMap::default()).map_err(worded)?;
        self.computation.check_bounds(&analysis, &solution.bounds[..bindings.bounds.len()])?;
        let ranged = self.with_choices_of(searched, analysis)?;
        ranged.resolve(ranged.run(&solution.values), solution.values.clone(), self.sizes(&solution))
    }

    /// Every symbol's value at these sizes, if they are in the ranges.
    fn locate(&self, bindings: &Bindings) -> Result<Solution> {
        let (interface, whole) = (&self.computation.interface, &self.whole);
        let mut solution = interface.solve_from(bindings, whole, &self.computation.limits)?;
        let label = |name: &Arc<str>| interface.symbols.0.get(name).map_or(name.to_string(), |own| own.label.clone());
        for (name, _) in &self.extent {
            let hint = || Hint::GiveDims { names: vec![label(name)] };
            ensure!(solution.values.int(name).is_some(), Binding => hint(), "the variable {} is not bound", label(name));
        }
        if !covers(&whole.values, &solution.values) {
            let outside = |(name, planned): (&Arc<str>, &Expr)| {
                let value = solution.values.int(name)?;
                let is_open = planned.as_symbol().is_some_and(|symbol| symbol.name == *name);
                let planned = if is_open { planned.range() } else { solution.values.apply(planned).range() };
                (!planned.contains(value)).then(|| {
                    format!("{} is {value}, but the plan is for {} to {}", label(name), planned.min, planned.max)
                })
            };
            bail!(Binding, "{}", whole.values.0.iter().find_map(outside).unwrap_or_default());
        }
        if let Some(broken) = whole.conditions.iter().find(|condition| solution.values.apply(condition) != 1) {
            return Err(interface.refusal(broken, &solution.values, "this plan"));
        }
        solution.bounds.extend(whole.bounds.iter().map(|(name, most)| (name.clone(), solution.values.apply(most))));
        solution.facts.clone_from(&whole.facts);
        Ok(solution)
    }

    /// Nothing, if the region's analysis does not speak for these sizes.
    fn evaluate(&self, region: &Region, solution: &Solution) -> Option<Result<Plan>> {
        let registers = region.ranged.run(&solution.values);
        match region.ranged.checks().verdict(&solution.values, &registers) {
            Verdict::Holds => Some(region.ranged.resolve(registers, solution.values.clone(), self.sizes(solution))),
            Verdict::Fails(condition) => Some(Err(self.computation.refusal(condition, &solution.values))),
            Verdict::Open => None,
        }
    }

    fn sizes(&self, solution: &Solution) -> impl FnOnce() -> BoundSizes + Send + 'static {
        let (computation, solution) = (self.computation.clone(), solution.clone());
        move || computation.interface.bound_sizes(&solution)
    }

    fn with_choices_of(&self, searched: &Region, analysis: Analysis) -> Result<Arc<Ranged>> {
        self.ranged(analysis, &self.options, Source::Saved(searched.ranged.choices()))
    }

    /// The region in which each symbol is negative, 0, 1 or greater as it is at these sizes.
    fn derived(&self, searched: &Region, sizes: &Solution) -> Option<Arc<Region>> {
        let alike = |(name, (min, max)): &(Arc<str>, (i64, i64))| {
            let range = match sizes.values.int(name)? {
                ..0 => (*min, (*max).min(-1)),
                small @ (0 | 1) => (small, small),
                _ => ((*min).max(2), *max),
            };
            Some((name.clone(), range))
        };
        let extent = self.extent.iter().map(alike).collect::<Option<Extent>>().filter(|own| *own != searched.extent)?;
        // A user's rule may wait for a lock of its own, so none is held during the analysis.
        let kept = || self.derived.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(region) = kept().get(&extent) {
            return region.clone();
        }
        let region = self.derive(searched, &extent).map(Arc::new);
        let mut kept = kept();
        if kept.len() >= MOST_DERIVED {
            kept.clear();
        }
        kept.insert(extent, region.clone());
        region
    }

    /// The rankings were tuned with the searched region's copies, so those stay copies while their shapes are the same.
    fn derive(&self, searched: &Region, extent: &Extent) -> Option<Region> {
        let (solution, old) = (within(&self.whole, extent), searched.ranged.analysis());
        let here = |dims: &[Expr]| dims.iter().map(|dim| solution.values.apply(dim)).collect::<Dims>();
        let results = old.graph.nodes.iter().flat_map(|(id, node)| node.outputs.iter().zip(&old.effects[id].aliases));
        let copied = results.filter_map(|(value, alias)| value.filter(|_| matches!(alias, Alias::Sometimes(_))));
        let copies: FxHashMap<ValueId, Dims> =
            copied.filter_map(|value| Some((value, here(old.facts[value].strides()?)))).collect();
        let analyse = |copies| self.computation.analyse_with(&solution, Recorded::Used, copies).ok();
        let same_shapes =
            |new: &Analysis| copies.keys().all(|&value| old.facts[value].shape().map(here) == new.facts[value].shape);
        let none = FxHashMap::default();
        let analysis = analyse(&copies).filter(same_shapes).or_else(|| analyse(&none))?;
        let ranged = self.with_choices_of(searched, analysis).ok()?;
        Some(Region { extent: extent.clone(), solution, ranged })
    }
}

//! From a dynamic plan to a plan at one size. That is a line of arithmetic wherever the region's analysis is known to be
//! the one that those sizes would get; anywhere else the verifier has to pass the result.

use std::sync::Arc;

use super::corners::ends;
use super::{DynamicPlan, Region};
use crate::error::{Result, bail};
use crate::ops::Assumption;
use crate::order::{Policy, steps_of};
use crate::plan::{self, Job, Plan, PlanOptions};
use crate::shapes::Bindings;
use crate::shapes::program::covers;
use crate::shapes::solve::Solution;
use crate::sym::Expr;

impl DynamicPlan {
    /// The plan at these sizes, without any search. Sizes that were fixed when this was made need not be given again.
    ///
    /// # Errors
    /// If the sizes are outside the ranges or break a guard, or shapes cannot agree at them.
    pub fn resolve(&self, bindings: &Bindings) -> Result<Plan> {
        let (region, solution) = self.locate(bindings, &self.regions)?;
        if region.ranged.analysis().premises.hold_at(&solution.values) && region.corners.allow(&solution.values) {
            return self.evaluate(region, solution);
        }
        let plan = self.evaluate(region, solution.clone())?;
        if self.computation.verify(&plan).is_ok() { Ok(plan) } else { self.pack_anew(plan.order(), &solution) }
    }

    /// The region that holds these sizes, and every symbol's value at them.
    fn locate<'a>(&self, bindings: &Bindings, regions: &'a [Region]) -> Result<(&'a Region, Solution)> {
        let computation = &self.computation;
        let mut solution = computation.interface.solve_from(bindings, &self.whole, &computation.limits)?;
        let Some(region) = regions.iter().find(|region| covers(&region.solution.values, &solution.values)) else {
            let outside = |(name, planned): (&Arc<str>, &Expr)| {
                let (label, value) = (&computation.interface.symbols.0.get(name)?.label, solution.values.int(name)?);
                let planned = if planned.as_symbol().is_some() {
                    planned.range()
                } else {
                    solution.values.apply(planned).range()
                };
                (!planned.contains(value))
                    .then(|| format!("{label} is {value}, but the plan is for {} to {}", planned.min, planned.max))
            };
            let reason = self.whole.values.0.iter().find_map(outside);
            bail!(Binding, "{}", reason.unwrap_or_else(|| "the model does not run at these sizes".into()));
        };
        let guards = region.ranged.analysis().guards.iter().map(|(condition, guard)| (condition, Some(guard)));
        for (condition, guard) in guards.chain(region.solution.conditions.iter().map(|condition| (condition, None))) {
            if solution.values.apply(condition) != 1 {
                let node = guard
                    .filter(|guard| guard.why == Assumption::Required)
                    .map(|guard| computation.graph.describe(guard.node));
                return Err(computation.interface.refusal(
                    condition,
                    &solution.values,
                    &node.map_or("this plan".into(), |node| node.to_string()),
                ));
            }
        }
        solution.bounds =
            region.solution.bounds.iter().map(|(name, most)| (name.clone(), solution.values.apply(most))).collect();
        solution.facts.clone_from(&region.solution.facts);
        Ok((region, solution))
    }

    fn evaluate(&self, region: &Region, solution: Solution) -> Result<Plan> {
        let computation = self.computation.clone();
        region.ranged.resolve(solution.values.clone(), move || computation.interface.bound_sizes(&solution))
    }

    fn pack_anew(&self, order: &[u32], solution: &Solution) -> Result<Plan> {
        let steps = steps_of(order).into_iter().map(f64::from).collect();
        let options = PlanOptions { order: Policy::Priority(steps), effort: 0.0, ..self.options.clone() };
        let (computation, analysis) = (&self.computation, self.computation.analyse(solution)?);
        let job = Job { analysis: &analysis, signature: &computation.signature, options: &options };
        plan::plan(job, computation.interface.bound_sizes(solution))
    }

    /// Verifies the region at the corners that [`ends`] reach.
    pub(super) fn try_corners(&self, region: &mut Region) {
        let mut tried = Vec::new();
        for point in ends(&region.extent) {
            let corner = region.corners.at(&point);
            if corner.is_empty() || tried.contains(&corner) {
                continue;
            }
            let sizes = point.0.keys().filter_map(|name| Some((name, point.int(name)?)));
            let bindings = sizes.fold(Bindings::new(), |all, (name, size)| all.dim(name, size));
            let Ok((_, solution)) = self.locate(&bindings, std::slice::from_ref(region)) else { continue };
            tried.push(corner.clone());
            if self.evaluate(region, solution).and_then(|plan| self.computation.verify(&plan)).is_ok() {
                region.corners.passed.push(corner);
            }
        }
    }
}

//! Plans at one size, and their verification.

use crate::error::{Error, ErrorKind, Result};
use crate::model::Model;
use crate::plan::{self, BoundSizes, Job, Plan, PlanOptions};
use crate::shapes::computation::Computation;
use crate::shapes::solve::{Goal, Solution};
use crate::shapes::{Bindings, Recorded};

impl Model {
    /// An execution order and an arena for the model at these sizes.
    ///
    /// # Errors
    /// If the sizes are incomplete or outside the model's ranges and guards, or a shape cannot be worked out at them.
    pub fn plan(&self, bindings: &Bindings, options: &PlanOptions) -> Result<Plan> {
        let model = self.passing(bindings.inputs());
        model.plan_solved(&model.computation()?.solve(bindings, Goal::Numbers)?, options, plan::plan)
    }

    pub(super) fn plan_solved(
        &self,
        solution: &Solution,
        options: &PlanOptions,
        make: impl FnOnce(Job, BoundSizes) -> Result<Plan>,
    ) -> Result<Plan> {
        let computation = self.computation()?;
        options.check(&computation.graph)?;
        let mut analysis = computation.analyse(solution)?;
        analysis.warnings.extend(self.warnings().iter().cloned());
        make(
            Job { analysis: &analysis, signature: &computation.signature, options },
            computation.interface.bound_sizes(solution),
        )
    }

    /// A plan with an order and offsets of the caller's own, for [`Self::verify`] to judge. Nodes are named by their
    /// position in the file. Each buffer needs an offset under the name of one of its tensors; scratch, under its node's
    /// position in decimal. With `in_place`, a result at the offset of an input that dies there overwrites it.
    ///
    /// # Errors
    /// As [`Self::plan`], and if the order is no permutation or an offset is missing.
    pub fn plan_from(
        &self,
        bindings: &Bindings,
        options: &PlanOptions,
        order: &[u32],
        offsets: &[(String, u64)],
    ) -> Result<Plan> {
        let model = self.passing(bindings.inputs());
        let solution = model.computation()?.solve(bindings, Goal::Numbers)?;
        model.plan_solved(&solution, options, |job, sizes| plan::from_offsets(job, sizes, order, offsets))
    }

    /// Replays a plan against the graph, with none of the planner's logic.
    ///
    /// # Errors
    /// Of kind [`ErrorKind::Plan`], naming the nodes or buffers at fault, unless a runtime that follows the plan computes
    /// what the file's order does.
    pub fn verify(&self, plan: &Plan) -> Result<()> {
        self.passing(plan.sizes().shapes().map(|shape| shape.0)).computation()?.verify(plan)
    }
}

impl Computation {
    fn verify(&self, plan: &Plan) -> Result<()> {
        let (sizes, mut bindings) = (plan.sizes(), Bindings::new());
        for input in &self.interface.inputs {
            if let Some(placed) = plan.placement(&input.name) {
                bindings = bindings.shape(&input.name, placed.shape().iter().copied());
            }
        }
        // Shapes and integers fix most symbols, whatever a release calls them. The rest are in strides.
        let in_strides = |name: &&str| self.interface.symbols.0.contains_key(*name) && !self.interface.is_size(name);
        bindings =
            sizes.dims().filter(|dim| in_strides(&dim.0)).fold(bindings, |all, (name, value)| all.dim(name, value));
        bindings = sizes.ints.iter().fold(bindings, |all, (name, value)| all.value(name, *value));
        bindings = sizes.bounds.iter().fold(bindings, |all, (name, most)| all.bound(name, *most));
        let foreign = |error: Error| Error::new(ErrorKind::Plan, format!("the plan is not for this model: {error}"));
        plan.options().check_saved(&self.graph).map_err(foreign)?;
        let solution = self.solve(&bindings, Goal::Numbers).map_err(foreign)?;
        let copies = plan::planned_copies(&self.graph, plan);
        let analysis = self.analyse_with(&solution, Recorded::Used, &copies).map_err(foreign)?;
        plan::verify(Job { analysis: &analysis, signature: &self.signature, options: plan.options() }, plan)
    }
}

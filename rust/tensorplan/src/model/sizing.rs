//! Questions about ranges of sizes: the shape program, dynamic plans and `fit`.

use std::ops::Range;

use super::Model;
use crate::edit::Edited;
use crate::error::Result;
use crate::plan::{self, Counted, DynamicPlan, Fit, PlanOptions, SavedDynamicPlan};
use crate::shapes::{Bindings, ShapeProgram};

impl Model {
    /// The model in which the caller passes these inputs, whether or not they have a default.
    pub(super) fn passing<'a>(&self, inputs: impl Iterator<Item = &'a str>) -> Self {
        let Some(computation) = self.computation.as_ref().and_then(|computation| computation.passing(inputs)) else {
            return self.clone();
        };
        let kept = self.weights().iter().filter(|(name, _)| computation.interface.input(name).is_none());
        let weights = kept.map(|(name, weight)| (name.into(), weight.clone())).collect();
        self.edited(Edited { computation, weights })
    }

    /// The shape program of the whole graph.
    ///
    /// # Errors
    /// If shapes cannot agree.
    pub fn shape_program(&self) -> Result<ShapeProgram> {
        ShapeProgram::of_graph(self.computation()?)
    }

    /// The shape program of the nodes at these positions. Its inputs are the values that they take from other nodes and
    /// from the caller, and it gives the shapes of their results.
    ///
    /// # Errors
    /// If the positions are not the graph's, or shapes cannot agree.
    pub fn shape_program_of(&self, nodes: Range<usize>) -> Result<ShapeProgram> {
        ShapeProgram::of_nodes(self.computation()?, nodes)
    }

    /// One plan for all the sizes in `ranges`, where a size may be a [`Size::Range`](crate::Size).
    ///
    /// # Errors
    /// As [`Self::plan`], and where a result that is written later is a view at only some sizes from 2 up.
    pub fn dynamic_plan(&self, ranges: &Bindings, options: &PlanOptions) -> Result<DynamicPlan> {
        DynamicPlan::search(self.passing(ranges.inputs()).computation()?, self.warnings(), ranges, options)
    }

    /// Reads what [`DynamicPlan::to_json`] of any release wrote, without any search.
    ///
    /// # Errors
    /// If the text is not a dynamic plan, or the plan was made for another model.
    pub fn load_dynamic_plan(&self, text: &str) -> Result<DynamicPlan> {
        let saved = SavedDynamicPlan::read(text)?;
        DynamicPlan::load(self.passing(saved.ranges.inputs()).computation()?, self.warnings(), &saved)
    }

    /// The largest value of the one open variable in `bindings` at which the arena, with what is `counted` beside it,
    /// takes at most `budget` bytes. The variable may stand for a size or for a bound.
    ///
    /// # Errors
    /// Of kind [`ErrorKind::NoFit`](crate::ErrorKind::NoFit) if no size fits, saying what the smallest needs; otherwise as
    /// [`Self::plan`].
    pub fn fit(&self, budget: u64, bindings: &Bindings, counted: Counted, options: &PlanOptions) -> Result<Fit> {
        let model = self.passing(bindings.inputs());
        let plan = |solution: &_| model.plan_solved(solution, options, plan::plan);
        plan::fit(model.computation()?, &plan, budget, bindings, counted, options)
    }
}

//! A model rewritten to need less working memory.

use super::Model;
use crate::error::Result;
use crate::order::Policy;
use crate::plan::{Plan, PlanOptions};
use crate::shapes::Bindings;
use crate::shapes::solve::Goal;
use crate::shrink::{Judge, Region, ShrinkOptions, Verdict, shrink};

/// The result of [`Model::shrink`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Shrunk {
    /// It has the original's inputs, outputs and weights, and gives its results at every size that the original takes.
    pub model: Model,
    /// Its plan at the given sizes. Save the model with it, since PyTorch follows the file's order.
    pub plan: Plan,
    /// The original's plan at those sizes.
    pub before: Plan,
    /// What now runs in pieces, in order.
    pub regions: Vec<Region>,
    /// The work that the pieces add, as a share of the original's. It ranks rewrites, and predicts no time.
    pub added_work: f64,
    /// Why the model is as it was, if it is.
    pub unchanged: Option<String>,
}

impl Model {
    /// A plan whose order a file can have: the file's own, if the best one is unsafe at other sizes.
    fn plan_to_store(&self, bindings: &Bindings, planning: &PlanOptions) -> Result<Plan> {
        let plan = self.plan(bindings, planning)?;
        match self.orders_for_every_size(&plan) {
            Ok(_) => Ok(plan),
            Err(_) => self.plan(bindings, &PlanOptions { order: Policy::File, ..planning.clone() }),
        }
    }

    /// Rewrites the model so that its peak is computed in pieces, for the least memory at these sizes. In a rewritten
    /// model, an input that was given a size has lost its default.
    ///
    /// # Errors
    /// As [`Self::plan`], and of kind [`NoFit`](crate::ErrorKind::NoFit) if no rewrite is within the budget.
    pub fn shrink(&self, bindings: &Bindings, planning: &PlanOptions, options: &ShrinkOptions) -> Result<Shrunk> {
        let model = self.passing(bindings.inputs());
        let solution = model.computation()?.solve(bindings, Goal::Numbers)?;
        let before = model.plan_to_store(bindings, planning)?;
        let realise = |edited| {
            let model = self.edited(edited);
            model.plan_to_store(bindings, planning).map(|plan| (model, plan))
        };
        let subject = model.subject()?;
        let run = |judge: Option<&Judge<Self>>| {
            shrink(subject, &solution, &before, options, &planning.watch, &realise, judge)
        };
        let verdict = match self.format() {
            #[cfg(feature = "tflite")]
            crate::Format::Tflite => self.with_tflite_judge(&before, run)?,
            _ => run(None)?,
        };
        Ok(match verdict {
            Verdict::Rewritten(new) => {
                new.model.verify(&new.plan)?;
                Shrunk {
                    model: new.model,
                    plan: new.plan,
                    before,
                    regions: new.regions,
                    added_work: new.added_work,
                    unchanged: None,
                }
            }
            Verdict::Unchanged(why) => Shrunk {
                model: self.clone(),
                plan: before.clone(),
                before,
                regions: Vec::new(),
                added_work: 0.0,
                unchanged: Some(why),
            },
        })
    }
}

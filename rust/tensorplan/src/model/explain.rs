//! Where a plan's memory goes: what its peak is made of, and how it grows.

use crate::error::{Hint, Result, bail};
use crate::model::Model;
use crate::plan::{Growth, Peak, Plan, PlanOptions};
use crate::shapes::{Bindings, Size};

impl Model {
    /// What is live at the fullest step of a plan of this model, unless nothing ever is.
    ///
    /// # Errors
    /// If a buffer at that step is not this model's.
    pub fn peak(&self, plan: &Plan) -> Result<Option<Peak>> {
        Peak::of(self.graph()?, plan)
    }

    /// The bytes that each part of the footprint gains per unit of a variable, such as a token of context. It is the
    /// slope from the variable's value in `bindings` to a valid one as far as 64 away.
    ///
    /// # Errors
    /// As [`Self::plan`], and if the variable has no number or no other value near it is valid.
    pub fn growth(&self, variable: &str, bindings: &Bindings, options: &PlanOptions) -> Result<Growth> {
        let Some(&(_, Size::Fixed(start))) = bindings.dims.iter().find(|dim| dim.0 == variable) else {
            bail!(Usage => Hint::GiveDims { names: vec![variable.into()] }, "growth is measured from a number")
        };
        let mut others = bindings.clone();
        others.dims.retain(|dim| dim.0 != variable);
        Growth::near(variable, start, |size| {
            Ok(self.plan(&others.clone().dim(variable, size), options)?.footprint().clone())
        })
    }
}

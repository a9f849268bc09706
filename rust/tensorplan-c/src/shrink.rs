//! A model rewritten to need less working memory.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use tensorplan::shrink::ShrinkOptions;

use crate::boundary::{answer, given, owned_text};
use crate::model::tp_model;
use crate::options::tp_options;
use crate::plan::tp_plan;
use crate::plan_options::planning;
use crate::sizes::tp_sizes;
use crate::status::tp_status;

/// Rewrites a model so that its peak at these sizes is computed in pieces: the cheapest way whose arena is within the
/// budget, or for 0 the one with the least memory. TP_ERROR_NO_FIT if none is within it. `extra_work` is the most work
/// to add, as a share of the model's, and a negative one is the default. NULL sizes and options are as for tp_plan_new.
///
/// Gives the new model and its plan, to pass to tp_model_save together. `unchanged` is NULL, or says why the model is
/// as it was. Owned: tp_model_free, tp_plan_free and tp_text_free.
#[unsafe(no_mangle)]
pub extern "C" fn tp_model_shrink(
    model: Option<&tp_model>,
    sizes: Option<&tp_sizes>,
    options: Option<&tp_options>,
    budget: u64,
    extra_work: f64,
    shrunk: Option<&mut MaybeUninit<*mut tp_model>>,
    plan: Option<&mut MaybeUninit<*mut tp_plan>>,
    unchanged: Option<&mut MaybeUninit<*mut c_char>>,
) -> tp_status {
    answer((shrunk, (plan, unchanged)), || {
        let mut aim = ShrinkOptions::default();
        aim.budget = (budget > 0).then_some(budget);
        aim.extra_work = if extra_work < 0.0 { None } else { Some(extra_work) };
        let model = &given(model, "model")?.model;
        let found = model.shrink(&sizes.unwrap_or(&tp_sizes::default()).0, &planning(options, model)?, &aim)?;
        let reason = found.unchanged.map(|reason| owned_text(reason.replace('\0', "\\0"))).transpose()?;
        Ok((tp_model::owned(found.model), (tp_plan::owned(found.plan), reason.unwrap_or_default())))
    })
}

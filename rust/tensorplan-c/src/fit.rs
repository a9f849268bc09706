//! The largest size that fits a budget.

use std::mem::MaybeUninit;

use tensorplan::{Counted, ErrorKind};

use crate::boundary::{answer, fail, given};
use crate::model::tp_model;
use crate::options::tp_options;
use crate::plan::tp_plan;
use crate::plan_options::planning;
use crate::sizes::tp_sizes;
use crate::status::tp_status;

/// What counts against a budget beside the arena: 0, or TP_COUNT constants joined with |.
pub type tp_counted = u32;

/// The weights, and what is computed from them at load.
pub const TP_COUNT_WEIGHTS: tp_counted = 1;
/// The state.
pub const TP_COUNT_STATE: tp_counted = 2;
/// The caller's inputs.
pub const TP_COUNT_INPUTS: tp_counted = 4;
/// The outputs in the caller's memory.
pub const TP_COUNT_OUTPUTS: tp_counted = 8;

/// Finds the largest value of the one open variable in the sizes at which the model takes at most `budget` bytes.
/// Gives that value, 1 if it is proved that no larger one fits, and the plan there. TP_ERROR_NO_FIT if none fits.
/// NULL options are the defaults. Owned: tp_plan_free.
#[unsafe(no_mangle)]
pub extern "C" fn tp_model_fit(
    model: Option<&tp_model>,
    budget: u64,
    sizes: Option<&tp_sizes>,
    counted: tp_counted,
    options: Option<&tp_options>,
    size: Option<&mut MaybeUninit<i64>>,
    proved: Option<&mut MaybeUninit<i32>>,
    plan: Option<&mut MaybeUninit<*mut tp_plan>>,
) -> tp_status {
    answer((size, (proved, plan)), || {
        if counted & !(TP_COUNT_WEIGHTS | TP_COUNT_STATE | TP_COUNT_INPUTS | TP_COUNT_OUTPUTS) != 0 {
            return fail(ErrorKind::Usage, format!("counted is {counted}, which is not made of TP_COUNT constants"));
        }
        let mut parts = Counted::default();
        parts.weights = counted & TP_COUNT_WEIGHTS != 0;
        parts.state = counted & TP_COUNT_STATE != 0;
        parts.inputs = counted & TP_COUNT_INPUTS != 0;
        parts.outputs = counted & TP_COUNT_OUTPUTS != 0;
        let model = &given(model, "model")?.model;
        let fit = model.fit(budget, &given(sizes, "sizes")?.0, parts, &planning(options, model)?)?;
        Ok((fit.size, (fit.proved.into(), tp_plan::owned(fit.plan))))
    })
}

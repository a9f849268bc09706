//! Writing a model to a file.

use std::ffi::c_char;

use crate::boundary::{c_str, given};
use crate::model::{as_path, tp_model};
use crate::plan::tp_plan;
use crate::status::{guard, tp_status};

/// Writes the model in its own format. Unless the plan is NULL, it is verified and the nodes are stored in its order.
/// The file appears whole or not at all, and never over one that the model was read from.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tp_model_save(
    model: Option<&tp_model>,
    path: *const c_char,
    plan: Option<&tp_plan>,
) -> tp_status {
    guard(|| {
        // SAFETY: the header's rule for text.
        let path = as_path(unsafe { c_str(path, "path") }?)?;
        given(model, "model")?.model.save(path, plan.map(tp_plan::whole).transpose()?)
    })
}

//! The `shrink` submodule.

use pyo3::prelude::*;
use tensorplan::shrink::{Forced, ShrinkOptions, Shrunk};

use crate::bridge::{usage, watched};
use crate::model::{Options, PyModel, PyPlan, Sizes};

/// The budget, the share of added work, and the regions that a test asks for.
type Aim = (Option<u64>, Option<f64>, Vec<(String, usize, i64, bool)>);

/// The model, its plan, the original's plan, and the rest of the result as JSON.
#[pyfunction]
fn shrink(
    py: Python<'_>,
    model: &PyModel,
    sizes: Sizes,
    planning: Options,
    aim: Aim,
    progress: Option<Py<PyAny>>,
) -> PyResult<(PyModel, PyPlan, PyPlan, String)> {
    let (budget, extra_work, forced) = aim;
    let mut options = ShrinkOptions::default();
    options.budget = budget;
    options.extra_work = extra_work;
    options.forced =
        forced.into_iter().map(|(result, axis, pieces, looped)| Forced { result, axis, pieces, looped }).collect();
    let Shrunk { model, plan, before, regions, added_work, unchanged, .. } =
        watched(py, progress, |watch| model.0.shrink(&sizes.0, &planning.watched(watch), &options))?;
    let rest = serde_json::to_string(&(regions, added_work, unchanged)).map_err(usage)?;
    Ok((PyModel(model), PyPlan(plan), PyPlan(before), rest))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(shrink, module)?)
}

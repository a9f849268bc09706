//! The `save` submodule.

use std::path::PathBuf;

use pyo3::prelude::*;

use crate::bridge::Raise;
use crate::model::{PyModel, PyPlan};

#[pyfunction]
fn save(py: Python<'_>, model: &PyModel, path: PathBuf, plan: Option<PyRef<'_, PyPlan>>) -> PyResult<()> {
    let plan = plan.as_ref().map(|plan| &plan.0);
    py.detach(|| model.0.save(path, plan)).raise()
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(save, module)?)
}

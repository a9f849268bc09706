//! The `tflite` submodule: what firmware needs of a model and its plan. Records cross as JSON.

use pyo3::prelude::*;
use tensorplan::ErrorKind;

use crate::bridge::{Raise, refusal, usage};
use crate::model::{PyModel, PyPlan};

#[pyfunction]
fn report(py: Python<'_>, model: &PyModel, plan: &PyPlan) -> PyResult<(String, Vec<String>)> {
    let report = py.detach(|| model.0.tflite_report(&plan.0)).raise()?;
    Ok((serde_json::to_string(&report).map_err(usage)?, report.resolver_lines()))
}

type Quantization = (Vec<f32>, Vec<i64>, Option<usize>);

#[pyfunction]
fn quantization(model: &PyModel, name: &str) -> PyResult<Option<Quantization>> {
    let missing = || refusal(ErrorKind::NotFound, format!("no value is called {name:?}"));
    let value = model.0.graph().raise()?.root().find(name).ok_or_else(missing)?;
    Ok(model.0.tflite_quantization(value).raise()?.map(|found| (found.scales, found.zero_points, found.axis)))
}

#[pyfunction]
fn signatures(model: &PyModel) -> PyResult<String> {
    serde_json::to_string(model.0.tflite_signatures().raise()?).map_err(usage)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(report, module)?)?;
    module.add_function(wrap_pyfunction!(quantization, module)?)?;
    module.add_function(wrap_pyfunction!(signatures, module)?)
}

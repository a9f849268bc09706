//! The `model` submodule: models, plans and shape programs, which the Python package wraps.

mod plans;
mod request;

use std::path::PathBuf;
use std::sync::Mutex;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyBytes;
use tensorplan::{BlockId, Counted, Limits, LoadOptions, Model};

use crate::bridge::{Raise, usage, watched};
use crate::graph::{PyFact, PyFacts, PyGraph, to_expr};
pub(crate) use plans::PyPlan;
use plans::{PyDynamicPlan, PyShapeProgram};
pub(crate) use request::{Options, Sizes};

#[pyclass(frozen, name = "Model", module = "tensorplan._core.model")]
pub struct PyModel(pub Model);

/// The fields of Python's `Peak`, in its order.
type PeakFields = (usize, u64, Vec<usize>, Vec<(String, u64)>, Vec<(String, u64)>);

pub fn to_limits(json: &str) -> PyResult<Limits> {
    serde_json::from_str(json).map_err(|error| usage(format!("the limits are not valid: {error}")))
}

fn load_options(program: Option<String>, limits: &str) -> PyResult<LoadOptions> {
    let mut options = LoadOptions::default();
    options.program = program;
    options.limits = to_limits(limits)?;
    Ok(options)
}

/// The limits as JSON, with those that `given` leaves out at their defaults.
#[pyfunction]
fn complete_limits(given: &str) -> PyResult<String> {
    serde_json::to_string(&to_limits(given)?).map_err(usage)
}

/// The alignment, in-place reuse and inputs in the arena that the graph's format has by default.
#[pyfunction]
fn default_options(graph: &PyGraph) -> PyResult<(u64, bool, bool)> {
    let options = graph.0.default_plan_options().raise()?;
    Ok((options.alignment, options.in_place, options.inputs_in_arena))
}

#[pymethods]
impl PyModel {
    #[staticmethod]
    fn open(py: Python<'_>, path: PathBuf, program: Option<String>, limits: &str) -> PyResult<Self> {
        let options = load_options(program, limits)?;
        py.detach(|| Model::open_with(path, &options)).raise().map(Self)
    }

    #[staticmethod]
    fn from_bytes(py: Python<'_>, data: PyBackedBytes, program: Option<String>, limits: &str) -> PyResult<Self> {
        let options = load_options(program, limits)?;
        py.detach(|| Model::from_bytes(data, &options)).raise().map(Self)
    }

    fn format(&self) -> &'static str {
        self.0.format().name()
    }

    fn producer(&self) -> &str {
        self.0.producer()
    }

    fn path(&self) -> Option<&std::ffi::OsStr> {
        self.0.path().map(std::path::Path::as_os_str)
    }

    fn files(&self) -> Vec<std::ffi::OsString> {
        self.0.files().into_iter().map(Into::into).collect()
    }

    fn warnings(&self) -> Vec<String> {
        self.0.warnings().to_vec()
    }

    fn weights(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        crate::weights::wrap_weights(py, self.0.weights().clone())
    }

    fn signature(&self, py: Python<'_>) -> PyResult<Option<Py<PyAny>>> {
        self.0.signature().ok().map(|signature| crate::weights::wrap_signature(py, signature.clone())).transpose()
    }

    fn module(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        crate::classes::wrap_object(py, py.detach(|| self.0.module()).raise()?)
    }

    fn graph(&self) -> PyResult<PyGraph> {
        self.0.graph().raise().map(|_| PyGraph(self.0.clone(), BlockId::ROOT))
    }

    fn written_inputs(&self, py: Python<'_>) -> PyResult<Vec<&str>> {
        let written = py.detach(|| self.0.written_inputs()).raise()?;
        let graph = self.0.graph().raise()?;
        Ok(written.into_iter().map(|value| graph[value].name()).collect())
    }

    fn show(&self, dim: &Bound<'_, PyAny>) -> PyResult<String> {
        Ok(self.0.show(&to_expr(dim)?))
    }

    fn facts(&self, py: Python<'_>, recorded: bool) -> PyResult<PyFacts> {
        py.detach(|| if recorded { self.0.facts() } else { self.0.inferred_facts() })
            .raise()
            .map(|facts| PyFacts(Mutex::new(facts)))
    }

    fn assume(&self, name: &str, fact: &PyFact) -> PyResult<Self> {
        self.0.assume(name, &fact.fact).raise().map(Self)
    }

    fn onnx_with_shapes<'py>(
        &self,
        py: Python<'py>,
        original: PyBackedBytes,
        facts: &PyFacts,
    ) -> PyResult<Bound<'py, PyBytes>> {
        let facts = facts.table().clone();
        let bytes = py.detach(|| self.0.onnx_with_shapes(original, &facts)).raise()?;
        Ok(PyBytes::new(py, &bytes))
    }

    fn plan(&self, py: Python<'_>, sizes: Sizes, options: Options, progress: Option<Py<PyAny>>) -> PyResult<PyPlan> {
        watched(py, progress, |watch| self.0.plan(&sizes.0, &options.watched(watch))).map(PyPlan)
    }

    fn plan_from(
        &self,
        py: Python<'_>,
        sizes: Sizes,
        options: Options,
        order: Vec<u32>,
        offsets: Vec<(String, u64)>,
    ) -> PyResult<PyPlan> {
        py.detach(|| self.0.plan_from(&sizes.0, &options.0, &order, &offsets)).raise().map(PyPlan)
    }

    fn verify(&self, py: Python<'_>, plan: &PyPlan) -> PyResult<()> {
        py.detach(|| self.0.verify(&plan.0)).raise()
    }

    fn save(&self, py: Python<'_>, path: PathBuf, plan: Option<&PyPlan>) -> PyResult<()> {
        py.detach(|| self.0.save(path, plan.map(|plan| &plan.0))).raise()
    }

    fn c_header(&self, py: Python<'_>, plan: &PyPlan, prefix: &str) -> PyResult<String> {
        py.detach(|| self.0.c_header(&plan.0, prefix)).raise()
    }

    fn peak(&self, py: Python<'_>, plan: &PyPlan) -> PyResult<Option<PeakFields>> {
        let peak = py.detach(|| self.0.peak(&plan.0)).raise()?;
        Ok(peak.map(|peak| (peak.step, peak.bytes, peak.buffers, peak.by_module, peak.by_operator)))
    }

    /// In the order of the footprint's parts.
    fn growth(
        &self,
        py: Python<'_>,
        variable: &str,
        sizes: Sizes,
        options: Options,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<[f64; 7]> {
        let it = watched(py, progress, |watch| self.0.growth(variable, &sizes.0, &options.watched(watch)))?;
        Ok([it.weights, it.precomputed, it.state, it.inputs, it.outputs, it.arena, it.total])
    }

    fn dynamic_plan(
        &self,
        py: Python<'_>,
        sizes: Sizes,
        options: Options,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<PyDynamicPlan> {
        watched(py, progress, |watch| self.0.dynamic_plan(&sizes.0, &options.watched(watch))).map(PyDynamicPlan)
    }

    fn load_dynamic_plan(&self, py: Python<'_>, text: &str) -> PyResult<PyDynamicPlan> {
        py.detach(|| self.0.load_dynamic_plan(text)).raise().map(PyDynamicPlan)
    }

    /// `count` says whether weights, state, inputs and outputs count.
    fn fit(
        &self,
        py: Python<'_>,
        budget: u64,
        sizes: Sizes,
        count: [bool; 4],
        options: Options,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<(String, i64, u64, bool, PyPlan)> {
        let mut counted = Counted::default();
        [counted.weights, counted.state, counted.inputs, counted.outputs] = count;
        let fit = watched(py, progress, |watch| self.0.fit(budget, &sizes.0, counted, &options.watched(watch)))?;
        Ok((fit.variable, fit.size, fit.bytes, fit.proved, PyPlan(fit.plan)))
    }

    fn shape_program(&self, py: Python<'_>, nodes: Option<(usize, usize)>) -> PyResult<PyShapeProgram> {
        py.detach(|| nodes.map_or_else(|| self.0.shape_program(), |(start, end)| self.0.shape_program_of(start..end)))
            .raise()
            .map(PyShapeProgram)
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.0)
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyModel>()?;
    module.add_class::<PyPlan>()?;
    module.add_class::<PyDynamicPlan>()?;
    module.add_class::<PyShapeProgram>()?;
    module.add_function(wrap_pyfunction!(default_options, module)?)?;
    module.add_function(wrap_pyfunction!(complete_limits, module)?)
}

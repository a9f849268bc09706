//! Plans, dynamic plans and shape programs.

use numpy::PyArray1;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use tensorplan::{DynamicPlan, Plan, ShapeProgram};

use super::request::Sizes;
use crate::bridge::{Raise, usage};
use crate::graph::dims_object;

#[pyclass(frozen, name = "Plan", module = "tensorplan._core.model")]
pub struct PyPlan(pub Plan);

#[pymethods]
impl PyPlan {
    #[staticmethod]
    fn from_json(py: Python<'_>, text: &str) -> PyResult<Self> {
        py.detach(|| Plan::from_json(text)).raise().map(Self)
    }

    fn to_json(&self, py: Python<'_>) -> String {
        py.detach(|| self.0.to_json())
    }

    fn to_csv(&self) -> String {
        self.0.to_csv()
    }

    fn order(&self) -> Vec<u32> {
        self.0.order().to_vec()
    }

    fn arena_bytes(&self) -> u64 {
        self.0.arena_bytes()
    }

    fn peak_bytes(&self) -> u64 {
        self.0.peak_bytes()
    }

    fn lower_bound_bytes(&self) -> u64 {
        self.0.lower_bound_bytes()
    }

    fn offsets<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<i64>> {
        PyArray1::from_iter(py, self.0.offsets().iter().map(|&offset| offset.cast_signed()))
    }

    fn offset_of(&self, name: &str) -> Option<u64> {
        self.0.offset_of(name)
    }

    fn needs_bounds(&self) -> Vec<(&str, Option<&str>)> {
        self.0.needs_bounds().iter().map(|size| (size.as_str(), self.0.made_by(size))).collect()
    }

    fn live_bytes(&self) -> Vec<u64> {
        self.0.live_bytes()
    }

    /// One key of its JSON, or with `name` one entry of `values`.
    #[pyo3(signature = (key, name=None))]
    fn part(&self, key: &str, name: Option<&str>) -> PyResult<String> {
        let plan = &self.0;
        match (key, name) {
            ("values", Some(name)) => serde_json::to_string(&plan.placement(name)),
            ("values", None) => serde_json::to_string(&plan.placements().map(|placed| placed.0).collect::<Vec<_>>()),
            ("buffers", _) => serde_json::to_string(plan.buffers()),
            ("unbounded", _) => serde_json::to_string(&plan.unbounded().collect::<Vec<_>>()),
            ("weight_only_nodes", _) => serde_json::to_string(plan.weight_only_nodes()),
            ("subgraphs", _) => serde_json::to_string(plan.subgraphs()),
            ("options", _) => serde_json::to_string(plan.options()),
            ("sizes", _) => serde_json::to_string(plan.sizes()),
            ("footprint", _) => serde_json::to_string(plan.footprint()),
            ("warnings", _) => serde_json::to_string(plan.warnings()),
            _ => return Err(usage(format!("a plan has no {key}"))),
        }
        .map_err(usage)
    }
}

#[pyclass(frozen, name = "DynamicPlan", module = "tensorplan._core.model")]
pub struct PyDynamicPlan(pub DynamicPlan);

#[pymethods]
impl PyDynamicPlan {
    fn resolve(&self, py: Python<'_>, sizes: Sizes) -> PyResult<PyPlan> {
        py.detach(|| self.0.resolve(&sizes.0)).raise().map(PyPlan)
    }

    fn ranges(&self) -> Vec<(String, i64, i64)> {
        self.0.ranges().into_iter().map(|(name, range)| (name, *range.start(), *range.end())).collect()
    }

    fn to_json(&self) -> String {
        self.0.to_json()
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.0)
    }
}

#[pyclass(frozen, name = "ShapeProgram", module = "tensorplan._core.model")]
pub struct PyShapeProgram(pub ShapeProgram);

#[pymethods]
impl PyShapeProgram {
    fn run<'py>(&self, py: Python<'py>, sizes: Sizes) -> PyResult<Bound<'py, PyDict>> {
        let shapes = PyDict::new(py);
        for (name, dims) in py.detach(|| self.0.run(&sizes.0)).raise()? {
            shapes.set_item(&*name, dims.map(|dims| PyTuple::new(py, dims)).transpose()?)?;
        }
        Ok(shapes)
    }

    fn fix(&self, py: Python<'_>, sizes: Sizes) -> PyResult<Self> {
        py.detach(|| self.0.fix(&sizes.0)).raise().map(Self)
    }

    fn inputs<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let inputs = PyDict::new(py);
        self.0.inputs().try_for_each(|(name, dims)| inputs.set_item(name, dims_object(py, Some(&dims))?))?;
        Ok(inputs)
    }

    fn outputs(&self) -> Vec<(&str, Option<Vec<usize>>)> {
        self.0.outputs().collect()
    }

    fn __len__(&self) -> usize {
        self.0.instruction_count()
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.0)
    }
}

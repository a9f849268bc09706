//! Plans, dynamic plans and shape programs.

use numpy::PyArray1;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict, PyTuple};
use tensorplan::{BlockPlan, Buffer, DynamicPlan, Placement, Plan, ShapeProgram};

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

    fn needs_bounds(&self) -> Vec<(&str, Option<&str>)> {
        self.0.needs_bounds().iter().map(|size| (size.as_str(), self.0.made_by(size))).collect()
    }

    fn live_bytes(&self) -> Vec<u64> {
        self.0.live_bytes()
    }

    fn buffers(&self) -> Vec<BufferFields<'_>> {
        self.0.buffers().iter().map(buffer_fields).collect()
    }

    fn names(&self) -> Vec<&str> {
        self.0.placements().map(|placed| placed.0).collect()
    }

    fn placement<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Option<Bound<'py, PyTuple>>> {
        self.0.placement(name).map(|placed| placement_fields(py, placed, self.0.offset_of(name))).transpose()
    }

    fn root<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        block_fields(py, &self.0)
    }

    fn unbounded(&self) -> Vec<&str> {
        self.0.unbounded().collect()
    }

    fn weight_only_nodes(&self) -> Vec<u32> {
        self.0.weight_only_nodes().to_vec()
    }

    fn warnings(&self) -> Vec<String> {
        self.0.warnings().to_vec()
    }

    fn sizes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let sizes = self.0.sizes();
        let parts = PyDict::new(py);
        parts.set_item("shapes", sizes.shapes().into_py_dict(py)?)?;
        parts.set_item("ints", sizes.ints().into_py_dict(py)?)?;
        parts.set_item("dims", sizes.dims().into_py_dict(py)?)?;
        parts.set_item("bounds", sizes.bounds().into_py_dict(py)?)?;
        parts.set_item("from_example", sizes.from_example())?;
        Ok(parts)
    }

    /// The figures of `Footprint` in its order, and the names and bytes of each state.
    fn footprint(&self) -> ([u64; 8], Vec<(Vec<String>, u64)>) {
        let it = self.0.footprint();
        let figures =
            [it.weights, it.precomputed, it.state, it.inputs, it.outputs, it.arena, it.total, it.presumed_tied];
        (figures, it.states.iter().map(|state| (state.names.clone(), state.bytes)).collect())
    }

    /// Python gives out the options and the subgraphs' plans in their JSON form.
    fn options_json(&self) -> PyResult<String> {
        serde_json::to_string(self.0.options()).map_err(usage)
    }

    fn subgraphs_json(&self) -> PyResult<String> {
        serde_json::to_string(self.0.subgraphs()).map_err(usage)
    }
}

/// The fields of Python's `Placement`, in its order.
fn placement_fields<'py>(py: Python<'py>, placed: &Placement, offset: Option<u64>) -> PyResult<Bound<'py, PyTuple>> {
    let sizes = |sizes: &[i64]| PyTuple::new(py, sizes.iter().map(|&size| (size != -1).then_some(size)));
    let fields = (
        placed.dtype().name(),
        placed.has_rank().then(|| sizes(placed.shape())).transpose()?,
        placed.strides().map(sizes).transpose()?,
        placed.place().name(),
        placed.storage(),
        placed.byte_offset(),
        offset,
        (placed.has_rank() && placed.shape().contains(&-1)).then(|| sizes(placed.max_shape())).transpose()?,
        placed.is_copy(),
        placed.may_alias(),
    );
    fields.into_pyobject(py)
}

/// All that a runtime follows in a block's plan, its subgraphs' included.
fn block_fields<'py>(py: Python<'py>, block: &BlockPlan) -> PyResult<Bound<'py, PyTuple>> {
    let buffers: Vec<_> = block.buffers().iter().map(buffer_fields).collect();
    let values =
        block.placements().map(|(name, placed)| Ok((name, placement_fields(py, placed, block.offset_of(name))?)));
    let values = values.collect::<PyResult<Vec<_>>>()?;
    let subgraphs = block.subgraphs().iter().map(|inner| Ok((inner.node, inner.index, block_fields(py, &inner.plan)?)));
    let subgraphs = subgraphs.collect::<PyResult<Vec<_>>>()?;
    (block.order(), block.arena_bytes(), buffers, values, block.weight_only_nodes(), subgraphs).into_pyobject(py)
}

/// The fields of Python's `Buffer`, in its order.
type BufferFields<'a> = (u64, u64, Vec<&'a str>, u32, u32, Option<u32>, Option<u32>, bool, bool);

fn buffer_fields(it: &Buffer) -> BufferFields<'_> {
    let values = it.values.iter().map(|name| &**name).collect();
    (it.offset, it.bytes, values, it.first, it.last, it.node, it.reuses, it.output, it.copied)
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

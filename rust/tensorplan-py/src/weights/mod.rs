//! Weights and signatures. A tensor's bytes go to numpy as a read-only address with an owner; `tensorplan._weights`
//! gives them their dtype and shape.

mod signature;

use bytes::Bytes;
use pyo3::prelude::*;
use pyo3::types::PyDict;
pub use signature::wrap_signature;
use tensorplan::{Tensor, Weights};

use crate::bridge::Raise;

/// Bytes that stay where they are while this lives. numpy makes it the base of an array, and since it has no
/// buffer to write to, refuses to make that array writeable.
#[pyclass(frozen, module = "tensorplan._core.weights")]
struct Memory(Bytes);

#[pymethods]
impl Memory {
    #[getter]
    fn __array_interface__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let interface = PyDict::new(py);
        interface.set_item("version", 3)?;
        interface.set_item("typestr", "|u1")?;
        interface.set_item("shape", (self.0.len(),))?;
        interface.set_item("data", (self.0.as_ptr().expose_provenance(), true))?;
        Ok(interface)
    }
}

/// Where a tensor's elements are.
#[pyclass(frozen, module = "tensorplan._core.weights")]
struct Stored(Tensor);

#[pymethods]
impl Stored {
    #[getter]
    fn dtype(&self) -> &'static str {
        self.0.dtype().name()
    }

    #[getter]
    fn bits(&self) -> u8 {
        self.0.dtype().bits()
    }

    #[getter]
    fn shape(&self) -> &[i64] {
        self.0.shape()
    }

    #[getter]
    fn strides(&self) -> &[i64] {
        self.0.strides()
    }

    #[getter]
    fn storage_offset(&self) -> i64 {
        self.0.offset()
    }

    #[getter]
    fn byte_range(&self) -> (u64, u64) {
        (self.0.byte_range().start, self.0.byte_range().end)
    }

    #[getter]
    fn file_range(&self) -> Option<(u64, u64)> {
        self.0.file_range().map(|range| (range.start, range.end))
    }

    #[getter]
    fn has_data(&self) -> bool {
        self.0.has_data()
    }

    fn data(&self, py: Python<'_>) -> PyResult<Memory> {
        py.detach(|| self.0.data()).map(Memory).raise()
    }

    fn unpacked(&self, py: Python<'_>) -> PyResult<Memory> {
        py.detach(|| self.0.unpacked()).map(|elements| Memory(elements.into())).raise()
    }

    fn strings(&self, py: Python<'_>) -> PyResult<Vec<Vec<u8>>> {
        py.detach(|| self.0.strings()).raise()
    }
}

#[pyclass(frozen, module = "tensorplan._core.weights")]
struct WeightTable(Weights);

#[pymethods]
impl WeightTable {
    fn __len__(&self) -> usize {
        self.0.len()
    }

    fn names(&self) -> Vec<&str> {
        self.0.iter().map(|(name, _)| name).collect()
    }

    /// The kind and the tensor of that name. A name that is not valid Unicode is no weight's.
    fn find(&self, name: &Bound<'_, PyAny>) -> Option<(&'static str, Stored)> {
        let weight = self.0.get(name.extract().ok()?)?;
        Some((weight.kind.name(), Stored(Tensor::clone(&weight.tensor))))
    }

    fn ties(&self) -> Vec<Vec<&str>> {
        let name = |place| self.0.get_index(place).map(|(name, _)| name);
        self.0.ties().into_iter().map(|set| set.into_iter().filter_map(name).collect()).collect()
    }
}

/// A read-only numpy view of a tensor.
pub fn tensor_view(py: Python<'_>, tensor: &Tensor) -> PyResult<Py<PyAny>> {
    Ok(py.import("tensorplan._weights")?.call_method1("view", (Stored(tensor.clone()),))?.unbind())
}

/// A `tensorplan.Weights`.
pub fn wrap_weights(py: Python<'_>, weights: Weights) -> PyResult<Py<PyAny>> {
    Ok(py.import("tensorplan._weights")?.call_method1("Weights", (WeightTable(weights),))?.unbind())
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Memory>()?;
    module.add_class::<signature::Signature>()?;
    module.add_class::<signature::Spec>()?;
    module.add_class::<Stored>()?;
    module.add_class::<WeightTable>()
}

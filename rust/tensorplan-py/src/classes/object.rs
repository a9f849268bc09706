//! Objects and resolved paths.

use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict, PyIterator};
use tensorplan::class as core;

use super::class_type::ClassType;
use super::slot_number;
use super::values::{from_python, to_python};
use crate::bridge::Raise;
use crate::weights::wrap_weights;

/// The Python face of a model's module tree.
pub fn wrap_object(py: Python<'_>, object: &core::Object) -> PyResult<Py<PyAny>> {
    Ok(Py::new(py, Object(object.clone()))?.into_any())
}

/// A dotted path, resolved to slots by `Object.resolve`. It serves every object with the same classes along the way.
#[pyclass(frozen, module = "tensorplan")]
pub struct SlotPath(core::SlotPath);

#[pymethods]
impl SlotPath {
    /// The slot in each object along the way.
    #[getter]
    fn slots(&self) -> Vec<usize> {
        self.0.slots()
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.0)
    }
}

/// An instance of a `ClassType`, which holds values by slot and checks their types.
///
/// `object[key]` takes a name, a dotted path or a resolved path. An int stands for its digits, as in `layers[0]`.
#[pyclass(frozen, eq, hash, mapping, module = "tensorplan")]
#[derive(PartialEq, Hash)]
pub struct Object(pub core::Object);

impl Object {
    fn at<T>(&self, key: &Bound<'_, PyAny>, act: impl FnOnce(&core::SlotPath) -> tensorplan::Result<T>) -> PyResult<T> {
        if let Ok(path) = key.cast::<SlotPath>() {
            return act(&path.get().0).raise();
        }
        self.0.resolve(key.str()?.to_str()?).and_then(|path| act(&path)).raise()
    }
}

#[pymethods]
impl Object {
    #[new]
    #[pyo3(signature = (r#type, values = None))]
    fn new(r#type: &ClassType, values: Option<&Bound<'_, PyDict>>) -> PyResult<Self> {
        let object = core::Object::new(&r#type.0);
        for (name, value) in values.map(PyDictMethods::copy).transpose()?.into_iter().flatten() {
            object.set(name.str()?.to_str()?, from_python(&value)?).raise()?;
        }
        Ok(Self(object))
    }

    #[getter]
    fn r#type(&self) -> ClassType {
        ClassType(self.0.class().clone())
    }

    /// Whether it refuses edits, as a model's objects do. `copy()` gives one that does not.
    #[getter]
    fn is_frozen(&self) -> bool {
        self.0.is_frozen()
    }

    fn get_slot<'py>(&self, py: Python<'py>, slot: i64) -> PyResult<Bound<'py, PyAny>> {
        to_python(py, &self.0.get_slot(slot_number(slot)?).raise()?)
    }

    fn set_slot(&self, slot: i64, value: &Bound<'_, PyAny>) -> PyResult<()> {
        self.0.set_slot(slot_number(slot)?, from_python(value)?).raise()
    }

    /// Resolves a dotted path once, for repeated access.
    fn resolve(&self, path: &str) -> PyResult<SlotPath> {
        self.0.resolve(path).raise().map(SlotPath)
    }

    /// A copy to edit, of this object and all those inside it. They share the originals' classes and tensors.
    fn copy(&self, py: Python<'_>) -> Self {
        Self(py.detach(|| self.0.copy()))
    }

    /// The names of the attributes that have values, in slot order.
    fn keys(&self) -> PyResult<Vec<String>> {
        Ok(self.0.items().raise()?.iter().map(|(attribute, _)| attribute.name.to_string()).collect())
    }

    /// The submodules that are attributes of this object, by name.
    fn children<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        self.0.children().raise()?.into_iter().map(|(name, child)| (name.to_string(), Self(child))).into_py_dict(py)
    }

    /// This object, with an empty path, and every submodule below it, by dotted path, parents first.
    fn modules<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        py.detach(|| self.0.modules()).raise()?.into_iter().map(|(path, module)| (path, Self(module))).into_py_dict(py)
    }

    /// The parameters that are tensors, by dotted path, in a lazy mapping like `Model.weights`.
    #[pyo3(signature = (*, recurse = true))]
    fn parameters(&self, py: Python<'_>, recurse: bool) -> PyResult<Py<PyAny>> {
        wrap_weights(py, py.detach(|| self.0.parameters(recurse)).raise()?)
    }

    /// Like `parameters`, for buffers.
    #[pyo3(signature = (*, recurse = true))]
    fn buffers(&self, py: Python<'_>, recurse: bool) -> PyResult<Py<PyAny>> {
        wrap_weights(py, py.detach(|| self.0.buffers(recurse)).raise()?)
    }

    /// Like `parameters`, for tensor attributes of every kind.
    #[pyo3(signature = (*, recurse = true))]
    fn tensors(&self, py: Python<'_>, recurse: bool) -> PyResult<Py<PyAny>> {
        wrap_weights(py, py.detach(|| self.0.tensors(recurse)).raise()?)
    }

    fn __getitem__<'py>(&self, key: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        to_python(key.py(), &self.at(key, |path| path.get(&self.0))?)
    }

    fn __setitem__(&self, key: &Bound<'_, PyAny>, value: &Bound<'_, PyAny>) -> PyResult<()> {
        let value = from_python(value)?;
        self.at(key, |path| path.set(&self.0, value))
    }

    fn __contains__(&self, key: &Bound<'_, PyAny>) -> PyResult<bool> {
        match self.at(key, |path| path.get(&self.0)) {
            Err(error) if error.is_instance_of::<pyo3::exceptions::PyKeyError>(key.py()) => Ok(false),
            found => found.map(|_| true),
        }
    }

    fn __iter__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyIterator>> {
        self.keys()?.into_pyobject(py)?.try_iter()
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.0)
    }
}

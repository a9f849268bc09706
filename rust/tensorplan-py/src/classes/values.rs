//! Values in both directions. A tensor goes to Python as its read-only view, and comes from it as a copy of an array.

use std::sync::Arc;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyComplex, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};
use tensorplan::class::{self as core, Value};
use tensorplan::{ErrorKind, Limits};

use super::object::Object;
use super::types::Type;
use crate::bridge::{hash_of, refusal};
use crate::weights::tensor_view;

/// A device, such as `Device("cuda:1")`.
#[pyclass(frozen, eq, hash, module = "tensorplan")]
#[derive(PartialEq, Hash)]
pub struct Device(Arc<str>);

#[pymethods]
impl Device {
    #[new]
    fn new(name: &str) -> Self {
        Self(name.into())
    }

    fn __str__(&self) -> &str {
        &self.0
    }

    fn __repr__(&self) -> String {
        format!("Device({})", Value::Str(Arc::clone(&self.0)))
    }
}

/// Something in a file that only running its code could build.
#[pyclass(frozen, eq, hash, module = "tensorplan")]
#[derive(PartialEq, Hash)]
pub struct Opaque(Arc<str>);

#[pymethods]
impl Opaque {
    /// What the file calls it.
    #[getter]
    fn name(&self) -> &str {
        &self.0
    }

    fn __repr__(&self) -> String {
        format!("<Opaque {}>", self.0)
    }
}

/// One member of an enum, from `Type.members`.
#[pyclass(frozen, eq, module = "tensorplan")]
#[derive(PartialEq)]
pub struct EnumMember(pub Arc<core::EnumMember>);

#[pymethods]
impl EnumMember {
    #[getter]
    fn r#type(&self) -> Type {
        Type(self.0.enumeration().clone())
    }

    #[getter]
    fn name(&self) -> &str {
        self.0.name()
    }

    #[getter]
    fn value<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        to_python(py, self.0.value())
    }

    fn __hash__(&self) -> u64 {
        hash_of(&self.0.name())
    }

    fn __repr__(&self) -> String {
        format!("<{}.{}: {}>", self.0.enumeration(), self.0.name(), self.0.value())
    }
}

pub fn to_python<'py>(py: Python<'py>, value: &Value) -> PyResult<Bound<'py, PyAny>> {
    let all = |items: &[Value]| items.iter().map(|item| to_python(py, item)).collect::<PyResult<Vec<_>>>();
    match value {
        Value::None => Ok(py.None().into_bound(py)),
        Value::Bool(flag) => flag.into_bound_py_any(py),
        Value::Int(number) => number.into_bound_py_any(py),
        Value::Float(number) => number.into_bound_py_any(py),
        Value::Complex(real, imaginary) => Ok(PyComplex::from_doubles(py, *real, *imaginary).into_any()),
        Value::Str(text) => (**text).into_bound_py_any(py),
        Value::Device(name) => Device(Arc::clone(name)).into_bound_py_any(py),
        Value::Tensor(tensor) => Ok(tensor_view(py, tensor)?.into_bound(py)),
        Value::List(items) => all(items)?.into_bound_py_any(py),
        Value::Tuple(items) => Ok(PyTuple::new(py, all(items)?)?.into_any()),
        Value::Dict(entries) => {
            let dict = PyDict::new(py);
            for (key, value) in &**entries {
                let unhashable = |_| refusal(ErrorKind::Unsupported, format!("{key} cannot be a key of a Python dict"));
                dict.set_item(to_python(py, key)?, to_python(py, value)?).map_err(unhashable)?;
            }
            Ok(dict.into_any())
        }
        Value::Enum(member) => EnumMember(Arc::clone(member)).into_bound_py_any(py),
        Value::Object(object) => Object(object.clone()).into_bound_py_any(py),
        Value::Opaque(what) => Opaque(Arc::clone(what)).into_bound_py_any(py),
        other => Opaque(other.to_string().into()).into_bound_py_any(py),
    }
}

pub fn from_python(value: &Bound<'_, PyAny>) -> PyResult<Value> {
    convert(value, Limits::default().nesting_depth)
}

fn convert(value: &Bound<'_, PyAny>, room: u64) -> PyResult<Value> {
    let inner = |item: Bound<'_, PyAny>| match room.checked_sub(1) {
        Some(room) => convert(&item, room),
        None => Err(refusal(ErrorKind::Limit, "the value nests too deeply, or contains itself".into())),
    };
    Ok(if value.is_none() {
        Value::None
    } else if let Ok(flag) = value.cast::<PyBool>() {
        Value::Bool(flag.is_true())
    } else if value.is_instance_of::<PyInt>() {
        Value::Int(value.extract().map_err(|_| refusal(ErrorKind::Overflow, "an int must fit in 64 bits".into()))?)
    } else if let Ok(number) = value.cast::<PyFloat>() {
        Value::Float(number.value())
    } else if let Ok(number) = value.cast::<PyComplex>() {
        Value::Complex(number.real(), number.imag())
    } else if let Ok(text) = value.cast::<PyString>() {
        Value::Str(text.to_str().map_err(|error| refusal(ErrorKind::Type, error.to_string()))?.into())
    } else if let Ok(items) = value.cast::<PyList>() {
        Value::List(items.iter().map(inner).collect::<PyResult<_>>()?)
    } else if let Ok(items) = value.cast::<PyTuple>() {
        Value::Tuple(items.iter().map(inner).collect::<PyResult<_>>()?)
    } else if let Ok(entries) = value.cast::<PyDict>() {
        Value::Dict(entries.copy()?.iter().map(|(key, item)| Ok((inner(key)?, inner(item)?))).collect::<PyResult<_>>()?)
    } else if let Ok(object) = value.cast::<Object>() {
        Value::Object(object.get().0.clone())
    } else if let Ok(device) = value.cast::<Device>() {
        Value::Device(Arc::clone(&device.get().0))
    } else if let Ok(member) = value.cast::<EnumMember>() {
        Value::Enum(Arc::clone(&member.get().0))
    } else if let Ok(opaque) = value.cast::<Opaque>() {
        Value::Opaque(Arc::clone(&opaque.get().0))
    } else {
        super::tensors::from_numpy(value)?
    })
}

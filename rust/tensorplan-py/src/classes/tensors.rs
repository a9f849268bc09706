//! Tensors that Python puts into objects.

use pyo3::prelude::*;
use tensorplan::class::Value;
use tensorplan::{DType, ErrorKind};

use crate::bridge::{Raise, refusal};

/// A copy of a numpy array, since its owner could change or free it.
pub fn from_numpy(value: &Bound<'_, PyAny>) -> PyResult<Value> {
    if !value.is_instance(&value.py().import("numpy")?.getattr("ndarray")?)? {
        let name = value.get_type().fully_qualified_name()?;
        return Err(refusal(ErrorKind::Type, format!("no slot can hold a {name}; a tensor is given as a numpy array")));
    }
    let element = value.getattr("dtype")?;
    let dtype: DType = element.getattr("name")?.extract::<String>()?.parse().raise()?;
    if dtype.bits() < 8 {
        return Err(refusal(ErrorKind::Unsupported, format!("an array of {dtype} cannot be stored; pack it as uint8")));
    }
    let little = value.call_method1("astype", (element.call_method1("newbyteorder", ("<",))?,))?;
    let bytes: pyo3::pybacked::PyBackedBytes = little.call_method0("tobytes")?.extract()?;
    Value::tensor(dtype, &value.getattr("shape")?.extract::<Vec<i64>>()?, bytes.to_vec()).raise()
}

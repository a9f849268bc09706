//! Python objects as the arguments of an operator, and literal arguments as Python objects.

use std::sync::Arc;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyComplex, PyDict, PyFloat, PyList, PyString, PyTuple};
use tensorplan::{Arg, Call, CallOperand, DType, Expr, Fact, Limits, Tensor};

use super::fact::to_dtype;
use super::{PyExpr, PyFact, to_expr};
use crate::bridge::{Raise, integer, usage};

/// Lists of arguments nest no deeper than this in any operator.
const DEEPEST_LIST: usize = 8;

/// The items of an argument that is a list, within `depth` others.
pub fn list_items<'py>(object: &Bound<'py, PyAny>, depth: usize) -> PyResult<Option<Vec<Bound<'py, PyAny>>>> {
    let is_list = object.is_instance_of::<PyList>()
        || (object.is_instance_of::<PyTuple>() && object.get_type().name()? != "Named");
    if !is_list {
        return Ok(None);
    }
    if depth >= DEEPEST_LIST {
        Err(usage("lists of arguments are nested too deeply"))
    } else {
        object.try_iter()?.collect::<PyResult<_>>().map(Some)
    }
}

fn is_array(object: &Bound<'_, PyAny>) -> PyResult<bool> {
    Ok(object.hasattr("__array_interface__")? && !object.is_instance_of::<pyo3::types::PyType>())
}

/// A copy of a numpy array.
pub fn to_tensor(array: &Bound<'_, PyAny>) -> PyResult<Tensor> {
    let dtype = to_dtype(&array.getattr("dtype")?)?;
    let shape = array.getattr("shape")?.extract::<Vec<i64>>()?;
    if dtype.bits() < 8 {
        return Err(usage(format!("an array of {dtype} cannot be a constant here")));
    }
    Tensor::from_bytes(dtype, &shape, array.call_method0("tobytes")?.extract::<Vec<u8>>()?).raise()
}

/// Anything that is neither a list nor a value of a graph.
pub fn to_literal(object: &Bound<'_, PyAny>) -> PyResult<Arg> {
    let class = object.get_type().name()?.to_string();
    Ok(if object.is_none() {
        Arg::None
    } else if let Ok(flag) = object.cast::<PyBool>() {
        Arg::Bool(flag.is_true())
    } else if let Ok(float) = object.cast::<PyFloat>() {
        Arg::Float(float.value())
    } else if let Ok(number) = object.cast::<PyComplex>() {
        Arg::Complex(number.real(), number.imag())
    } else if let Ok(text) = object.cast::<PyString>() {
        Arg::Str(text.to_string_lossy().into())
    } else if class == "Named" {
        let (kind, name): (String, String) = object.extract()?;
        Arg::named(&kind, &name).raise()?
    } else if ["dtype", "layout", "memory_format", "device"].contains(&&*class) {
        Arg::named(&class, object.to_string().trim_start_matches("torch.")).raise()?
    } else if class.ends_with("DType") || object.is_instance_of::<pyo3::types::PyType>() {
        Arg::DType(to_dtype(object)?)
    } else if class == "ndarray" {
        Arg::Tensor(Arc::new(to_tensor(object)?))
    } else {
        Arg::Int(integer(object)?)
    })
}

/// The other way. `named` makes the object for a literal that Python has no type for, from its kind and name.
pub fn literal_object(
    py: Python<'_>,
    arg: &Arg,
    named: impl Fn(&str, &str) -> PyResult<Py<PyAny>>,
) -> PyResult<Py<PyAny>> {
    match arg {
        Arg::Bool(value) => value.into_py_any(py),
        Arg::Int(value) => value.into_py_any(py),
        Arg::Float(value) => value.into_py_any(py),
        Arg::Complex(real, imaginary) => PyComplex::from_doubles(py, *real, *imaginary).into_py_any(py),
        Arg::Str(text) => (&**text).into_py_any(py),
        Arg::DType(dtype) => named("dtype", dtype.name()),
        Arg::Layout(layout) => named("layout", layout.name()),
        Arg::MemoryFormat(format) => named("memory_format", format.name()),
        Arg::Device(device) => named("device", &device.to_string()),
        Arg::Operator(name) => named("operator", name),
        Arg::Tensor(tensor) => crate::weights::tensor_view(py, tensor),
        _ => Ok(py.None()),
    }
}

fn to_operand(object: &Bound<'_, PyAny>, keyword: bool, depth: usize) -> PyResult<CallOperand> {
    Ok(if let Ok(fact) = object.cast::<PyFact>() {
        CallOperand::Fact(fact.get().fact.clone())
    } else if let Ok(size) = object.cast::<PyExpr>() {
        CallOperand::Fact(Fact::scalar(DType::Int64, size.get().0.clone()))
    } else if let Some(items) = list_items(object, depth)? {
        CallOperand::List(items.iter().map(|item| to_operand(item, keyword, depth + 1)).collect::<PyResult<_>>()?)
    } else if !keyword && is_array(object)? {
        let fact = Fact::tensor(to_dtype(&object.getattr("dtype")?)?, object.getattr("shape")?.extract::<Vec<i64>>()?);
        let small = object.getattr("size")?.extract::<u64>()? <= Limits::default().folded_elements;
        let listed = small.then(|| object.call_method0("ravel")?.call_method0("tolist")).transpose()?;
        let elements = listed.map(|listed| {
            listed.try_iter()?.map(|item| Ok(to_expr(&item?).unwrap_or(Expr::UNKNOWN))).collect::<PyResult<Vec<_>>>()
        });
        CallOperand::Fact(elements.transpose()?.map_or(fact.clone(), |elements| fact.with_contents(elements)))
    } else {
        CallOperand::Literal(to_literal(object)?)
    })
}

/// The results of one call, and its effects as JSON.
#[pyfunction]
pub fn infer(
    op: &str,
    args: &Bound<'_, PyTuple>,
    kwargs: &Bound<'_, PyDict>,
    opset: Option<i64>,
    outputs: usize,
) -> PyResult<(Vec<PyFact>, String)> {
    let mut call = Call::new(op);
    call.opset = opset;
    call.outputs = outputs;
    for arg in args {
        call = call.arg(to_operand(&arg, false, 0)?);
    }
    for (name, arg) in kwargs {
        call = call.keyword(&name.to_string(), to_operand(&arg, true, 0)?);
    }
    let (results, effects) = call.infer().raise()?;
    Ok((results.into_iter().map(PyFact::from).collect(), serde_json::to_string(&effects).map_err(usage)?))
}

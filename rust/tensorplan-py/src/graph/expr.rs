//! Symbolic sizes. Python sees a constant as a plain number, and an unknown as `None`.

use std::collections::HashMap;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyString, PyTuple};
use tensorplan::Expr;

use crate::bridge::{Raise, hash_of, integer, usage};

/// A size as an expression of symbols. `str` gives Python text, and two are equal when their text is.
#[pyclass(frozen, name = "Expr", module = "tensorplan")]
pub struct PyExpr(pub Expr);

pub fn dim_object(py: Python<'_>, expr: &Expr) -> PyResult<Py<PyAny>> {
    match (expr.as_int(), expr.as_f64()) {
        (Some(value), _) => value.into_py_any(py),
        (_, Some(value)) => value.into_py_any(py),
        _ if expr.is_known() => PyExpr(expr.clone()).into_py_any(py),
        _ => Ok(py.None()),
    }
}

pub fn dims_object<'py>(py: Python<'py>, dims: Option<&[Expr]>) -> PyResult<Option<Bound<'py, PyTuple>>> {
    dims.map(|dims| PyTuple::new(py, dims.iter().map(|dim| dim_object(py, dim)).collect::<PyResult<Vec<_>>>()?))
        .transpose()
}

/// From an `Expr`, a number, text, or `None` for an unknown.
pub fn to_expr(object: &Bound<'_, PyAny>) -> PyResult<Expr> {
    if let Ok(expr) = object.cast::<PyExpr>() {
        Ok(expr.get().0.clone())
    } else if let Ok(text) = object.cast::<PyString>() {
        text.to_string_lossy().parse().map_err(usage)
    } else if let Ok(float) = object.cast::<PyFloat>() {
        Ok(Expr::float(float.value()))
    } else if object.is_none() {
        Ok(Expr::UNKNOWN)
    } else {
        integer(object).map(Expr::from)
    }
}

impl PyExpr {
    fn with(&self, other: &Bound<'_, PyAny>, operation: fn(&Expr, Expr) -> Expr) -> PyResult<Py<PyAny>> {
        dim_object(other.py(), &operation(&self.0, to_expr(other)?))
    }
}

#[pymethods]
impl PyExpr {
    #[new]
    fn new(text: &Bound<'_, PyAny>) -> PyResult<Self> {
        to_expr(text).map(Self)
    }

    /// The names of its symbols, sorted.
    #[getter]
    fn symbols(&self) -> Vec<&str> {
        self.0.symbols().into_iter().map(|symbol| symbol.name()).collect()
    }

    /// Bounds on its value, both included, that follow from the ranges of its symbols.
    #[getter]
    fn bounds(&self) -> (i64, i64) {
        self.0.bounds().into_inner()
    }

    /// Whether it depends on the contents of a tensor.
    #[getter]
    fn data_dependent(&self) -> bool {
        self.0.is_data_dependent()
    }

    /// Its value, given those of its symbols.
    fn evaluate(&self, values: HashMap<String, Bound<'_, PyAny>>) -> PyResult<i64> {
        let values = values
            .iter()
            .map(|(name, value)| Ok((name.as_str(), integer(value)?)))
            .collect::<PyResult<HashMap<_, _>>>()?;
        self.0.evaluate(&|name| values.get(name).copied()).raise()
    }

    /// Whether the two are equal at all values, at none, or (`None`) neither can be proved.
    fn proves_equal(&self, other: &Bound<'_, PyAny>) -> PyResult<Option<bool>> {
        let own = self.0.symbols();
        let unranged = |symbol: &tensorplan::Symbol| {
            own.iter().find(|own| own.name() == symbol.name()).map(|&own| Expr::from(own))
        };
        Ok(self.0.proves_equal(&to_expr(other)?.substitute(&unranged)))
    }

    fn __add__(&self, other: &Bound<'_, PyAny>) -> PyResult<Py<PyAny>> {
        self.with(other, |a, b| a + b)
    }

    fn __radd__(&self, other: &Bound<'_, PyAny>) -> PyResult<Py<PyAny>> {
        self.__add__(other)
    }

    fn __sub__(&self, other: &Bound<'_, PyAny>) -> PyResult<Py<PyAny>> {
        self.with(other, |a, b| a - b)
    }

    fn __rsub__(&self, other: &Bound<'_, PyAny>) -> PyResult<Py<PyAny>> {
        self.with(other, |a, b| b - a)
    }

    fn __mul__(&self, other: &Bound<'_, PyAny>) -> PyResult<Py<PyAny>> {
        self.with(other, |a, b| a * b)
    }

    fn __rmul__(&self, other: &Bound<'_, PyAny>) -> PyResult<Py<PyAny>> {
        self.__mul__(other)
    }

    fn __floordiv__(&self, other: &Bound<'_, PyAny>) -> PyResult<Py<PyAny>> {
        self.with(other, |a, b| a.floor_div(b))
    }

    fn __mod__(&self, other: &Bound<'_, PyAny>) -> PyResult<Py<PyAny>> {
        self.with(other, |a, b| a.modulo(b))
    }

    fn __rfloordiv__(&self, other: &Bound<'_, PyAny>) -> PyResult<Py<PyAny>> {
        self.with(other, |a, b| b.floor_div(a))
    }

    fn __rmod__(&self, other: &Bound<'_, PyAny>) -> PyResult<Py<PyAny>> {
        self.with(other, |a, b| b.modulo(a))
    }

    fn __eq__(&self, other: &Self) -> bool {
        self.__str__() == other.__str__()
    }

    fn __hash__(&self) -> u64 {
        hash_of(&self.__str__())
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }

    fn __repr__(&self) -> String {
        self.__str__()
    }
}

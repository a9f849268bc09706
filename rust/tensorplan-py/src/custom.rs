//! The `custom` submodule: descriptions of operators, whose shape rule may be a Python callable.
//! A rule runs on whichever thread analyses the model, and takes the GIL for as long as it runs.

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyTuple};
use tensorplan::custom::{self, Arguments, Operator};
use tensorplan::{CallOperand, Error, ErrorKind, Expr, Fact, ValueKind};

use crate::bridge::Raise;
use crate::graph::{PyFact, dim_object, literal_object};
use crate::model::PyModel;

#[pyclass(frozen, name = "Description", module = "tensorplan._core.custom")]
struct Description(Operator);

fn to_object(py: Python<'_>, operand: &CallOperand) -> PyResult<Py<PyAny>> {
    match operand {
        CallOperand::Fact(fact) if fact.kind() == ValueKind::Scalar => {
            dim_object(py, fact.contents().as_deref().and_then(<[Expr]>::first).unwrap_or(&Expr::UNKNOWN))
        }
        CallOperand::Fact(fact) => PyFact::from(fact.clone()).into_py_any(py),
        CallOperand::List(items) => {
            PyList::new(py, items.iter().map(|item| to_object(py, item)).collect::<PyResult<Vec<_>>>()?)?
                .into_py_any(py)
        }
        CallOperand::Literal(arg) => literal_object(py, arg, |_, name| name.into_py_any(py)),
        _ => Ok(py.None()),
    }
}

fn call_rule(rule: &Bound<'_, PyAny>, call: &Arguments) -> PyResult<Vec<Fact>> {
    let py = rule.py();
    let mut args = Vec::new();
    let kwargs = PyDict::new(py);
    for (name, operand) in call.given() {
        match name {
            "" => args.push(to_object(py, operand)?),
            _ => kwargs.set_item(name, to_object(py, operand)?)?,
        }
    }
    let results = rule.call(PyTuple::new(py, args)?, Some(&kwargs))?;
    results.try_iter()?.map(|result| Ok(result?.cast::<PyFact>()?.get().fact.clone())).collect()
}

/// Only a `ShapeError` speaks of the model. Any other exception is a fault of the rule, which no record may overrule.
fn to_error(py: Python<'_>, raised: &PyErr) -> Error {
    let class = py.import("tensorplan._errors").and_then(|errors| errors.getattr("ShapeError"));
    if class.is_ok_and(|class| raised.is_instance(py, &class)) {
        return Error::new(ErrorKind::Shape, raised.value(py).to_string());
    }
    let kind = if raised.is_instance_of::<PyException>(py) { ErrorKind::Usage } else { ErrorKind::Interrupted };
    Error::new(kind, format!("its rule raised {raised}"))
}

#[pymethods]
impl Description {
    #[new]
    #[pyo3(signature = (name, params, *, pure, results, writes, random, elementwise, overwrites, rule))]
    #[allow(clippy::too_many_arguments, reason = "they are keywords")]
    fn new(
        name: &str,
        params: Vec<String>,
        pure: bool,
        results: Vec<String>,
        writes: Option<Vec<String>>,
        random: Option<bool>,
        elementwise: bool,
        overwrites: Vec<(usize, String)>,
        rule: Option<Py<PyAny>>,
    ) -> PyResult<Self> {
        let mut operator = Operator::new(name, params);
        for memory in results {
            operator = operator.result(memory.parse().raise()?);
        }
        if pure {
            operator = operator.pure();
        }
        if elementwise {
            operator = operator.elementwise();
        }
        operator = overwrites.iter().fold(operator, |operator, (result, param)| operator.overwrites(*result, param));
        operator = writes.into_iter().fold(operator, Operator::writes);
        operator = random.into_iter().fold(operator, Operator::random);
        if let Some(rule) = rule {
            operator = operator.rule(move |call| {
                Python::attach(|py| call_rule(rule.bind(py), call).map_err(|raised| to_error(py, &raised)))
            });
        }
        operator.check().raise().map(|()| Self(operator))
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.0)
    }
}

#[pyfunction]
fn from_toml(text: &str, source: &str) -> PyResult<Vec<Description>> {
    Ok(custom::from_toml(text).map_err(|error| error.at(source)).raise()?.into_iter().map(Description).collect())
}

#[pyfunction]
fn with_operators(model: &PyModel, descriptions: Vec<Py<Description>>) -> PyResult<PyModel> {
    model.0.with_operators(descriptions.iter().map(|description| &description.get().0)).raise().map(PyModel)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Description>()?;
    module.add_function(wrap_pyfunction!(from_toml, module)?)?;
    module.add_function(wrap_pyfunction!(with_operators, module)?)
}

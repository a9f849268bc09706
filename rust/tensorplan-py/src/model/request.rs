//! Sizes and options, from the forms that the Python package passes.

use pyo3::prelude::*;
use pyo3::types::{PyMapping, PyRange, PyRangeMethods, PyString};
use tensorplan::{Bindings, PlanOptions, Size, Watch};

use crate::bridge::{integer, usage};
use crate::graph::PyExpr;

/// From `(shapes, dims, bounds)`, each a mapping or `None`.
pub struct Sizes(pub Bindings);

fn size(object: &Bound<'_, PyAny>) -> PyResult<Size> {
    if object.is_instance_of::<PyString>() || object.is_instance_of::<PyExpr>() {
        return Ok(Size::Text(object.to_string()));
    }
    let Ok(range) = object.cast::<PyRange>() else { return integer(object).map(Size::Fixed) };
    if !range.is_truthy()? {
        return Err(usage(format!("{range} is empty")));
    }
    let first = range.start()? as i64;
    let last = integer(&range.get_item(-1)?)?;
    Ok(Size::Range(first.min(last), first.max(last)))
}

fn entries<'py>(object: Option<Bound<'py, PyAny>>) -> PyResult<Vec<(String, Bound<'py, PyAny>)>> {
    let Some(object) = object else { return Ok(Vec::new()) };
    let pairs = object.cast::<PyMapping>().ok().and_then(|mapping| mapping.items().ok()?.extract().ok());
    pairs.ok_or_else(|| usage(format!("sizes are given by name, as in {{'x': (4, 8)}}, not as {object:?}")))
}

impl<'py> FromPyObject<'_, 'py> for Sizes {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let [shapes, dims, bounds]: [Option<Bound<'py, PyAny>>; 3] = object.extract()?;
        let mut bindings = Bindings::new();
        for (name, given) in entries(shapes)? {
            let single = given.is_instance_of::<PyString>() || given.is_instance_of::<PyRange>();
            bindings = match (!single).then(|| given.try_iter().ok()).flatten() {
                Some(dims) => {
                    bindings.shape(&name, dims.take(1 << 16).map(|dim| size(&dim?)).collect::<PyResult<Vec<_>>>()?)
                }
                None => bindings.value(&name, size(&given)?),
            };
        }
        for (name, given) in entries(dims)? {
            bindings = bindings.dim(&name, size(&given)?);
        }
        for (name, given) in entries(bounds)? {
            bindings = bindings.bound(&name, size(&given)?);
        }
        Ok(Self(bindings))
    }
}

/// From `(the recorded options as JSON, a policy's name or priorities, effort)`.
pub struct Options(pub PlanOptions);

impl Options {
    pub fn watched(mut self, watch: Watch) -> PlanOptions {
        self.0.watch = watch;
        self.0
    }
}

impl<'py> FromPyObject<'_, 'py> for Options {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let (json, order, effort): (String, Bound<'py, PyAny>, Bound<'py, PyAny>) = object.extract()?;
        let mut options: PlanOptions =
            serde_json::from_str(&json).map_err(|error| usage(format!("an option is not valid: {error}")))?;
        options.effort = effort.extract().map_err(|_: PyErr| usage("effort must be a number"))?;
        options.order = crate::schedule::policy(&order)?;
        Ok(Self(options))
    }
}

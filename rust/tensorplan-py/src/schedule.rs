//! The `schedule` submodule: bare graphs, read from Python's named tuples.

use numpy::{IntoPyArray, PyArray1};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyInt, PyString};
use tensorplan::order::Policy;
use tensorplan::schedule::{self, Buffer, Graph, Node, Options};
use tensorplan::{Error, ErrorKind, Result};

use crate::bridge::{Raise, usage, watched};

type Array<'py> = Bound<'py, PyArray1<i64>>;

/// The order, the offsets, and each bank's size, peak and lower bound.
type Scheduled<'py> = (Array<'py>, Array<'py>, Vec<(u64, u64, u64)>);

/// An integer that is out of range is an error of `kind`.
fn number<T: TryFrom<u64>>(object: &Bound<'_, PyAny>, kind: ErrorKind) -> Result<T> {
    let Ok(number) = object.extract::<i128>() else {
        return Err(match object.is_instance_of::<PyInt>() {
            true => Error::new(kind, "a number is out of range"),
            false => Error::new(ErrorKind::Usage, format!("{object:?} is not an integer")),
        });
    };
    let fitting = u64::try_from(number).ok().and_then(|number| number.try_into().ok());
    fitting.ok_or_else(|| Error::new(kind, format!("{number} is out of range")))
}

fn index(object: &Bound<'_, PyAny>) -> Result<u32> {
    number(object, ErrorKind::Graph)
}

fn size(object: &Bound<'_, PyAny>) -> Result<u64> {
    number(object, if object.lt(0).unwrap_or(false) { ErrorKind::Graph } else { ErrorKind::Overflow })
}

fn pair(object: &Bound<'_, PyAny>) -> Result<(u32, u32)> {
    match each(object, "", index)?[..] {
        [result, read] => Ok((result, read)),
        _ => Err(Error::new(ErrorKind::Usage, format!("{object:?} is not a pair of a result and what it overwrites"))),
    }
}

fn misused(error: PyErr) -> Error {
    Error::new(ErrorKind::Usage, error.to_string())
}

/// Reads every item. Unless `noun` is empty, an error says which item it is about.
fn each<T>(items: &Bound<'_, PyAny>, noun: &str, read: impl Fn(&Bound<'_, PyAny>) -> Result<T>) -> Result<Vec<T>> {
    let one = |(at, item): (usize, PyResult<Bound<'_, PyAny>>)| {
        read(&item.map_err(misused)?)
            .map_err(|error| if noun.is_empty() { error } else { error.at(format!("{noun} {at}")) })
    };
    items.try_iter().map_err(misused)?.enumerate().map(one).collect()
}

fn field<T>(
    object: &Bound<'_, PyAny>,
    name: &Bound<'_, PyString>,
    read: impl Fn(&Bound<'_, PyAny>) -> Result<T>,
) -> Result<T> {
    read(&object.getattr(name).map_err(misused)?).map_err(|error| error.at(name))
}

fn indices(object: &Bound<'_, PyAny>, name: &Bound<'_, PyString>) -> Result<Vec<u32>> {
    field(object, name, |items| each(items, "", index))
}

fn buffer(object: &Bound<'_, PyAny>) -> Result<Buffer> {
    let py = object.py();
    if object.is_instance_of::<PyInt>() || !object.hasattr(intern!(py, "bank")).map_err(misused)? {
        return size(object).map(Buffer::new);
    }
    let mut buffer = Buffer::new(field(object, intern!(py, "size"), size)?);
    buffer.alignment = field(object, intern!(py, "alignment"), size)?;
    buffer.bank = field(object, intern!(py, "bank"), index)?;
    Ok(buffer)
}

fn node(object: &Bound<'_, PyAny>) -> Result<Node> {
    let py = object.py();
    let mut node = Node::new(indices(object, intern!(py, "reads"))?, indices(object, intern!(py, "writes"))?);
    node.after = indices(object, intern!(py, "after"))?;
    node.scratch = indices(object, intern!(py, "scratch"))?;
    node.overwrites = field(object, intern!(py, "overwrites"), |pairs| each(pairs, "", pair))?;
    Ok(node)
}

fn bare_graph(object: &Bound<'_, PyAny>) -> Result<Graph> {
    let py = object.py();
    let mut graph = Graph::default();
    graph.buffers = each(&object.getattr("buffers").map_err(misused)?, "buffer", buffer)?;
    graph.nodes = each(&object.getattr("nodes").map_err(misused)?, "node", node)?;
    graph.inputs = indices(object, intern!(py, "inputs"))?;
    graph.outputs = indices(object, intern!(py, "outputs"))?;
    graph.persistent = indices(object, intern!(py, "persistent"))?;
    Ok(graph)
}

/// From a policy's name, or one priority for each node.
pub fn policy(order: &Bound<'_, PyAny>) -> PyResult<Policy> {
    match order.cast::<PyString>() {
        Ok(name) => name.to_string_lossy().parse().raise(),
        Err(_) => match order.extract::<crate::bridge::Listed<f64>>() {
            Ok(priorities) => Ok(Policy::Priority(priorities.0)),
            Err(_) => Err(usage("order must be a policy's name, or one number for each node")),
        },
    }
}

#[pyfunction]
#[pyo3(name = "schedule")]
fn schedule_graph<'py>(
    py: Python<'py>,
    graph: &Bound<'py, PyAny>,
    order: &Bound<'py, PyAny>,
    effort: &Bound<'py, PyAny>,
    progress: Option<Py<PyAny>>,
) -> PyResult<Scheduled<'py>> {
    let graph = bare_graph(graph).raise()?;
    let mut options = Options::default();
    options.order = policy(order)?;
    options.effort = effort.extract().map_err(|_: PyErr| usage("effort must be a number"))?;
    let found = watched(py, progress, |watch| {
        options.watch = watch;
        schedule::schedule(&graph, &options)
    })?;
    let order: Vec<i64> = found.order.into_iter().map(i64::from).collect();
    // The packer refuses heights above `i64::MAX`.
    let offsets: Vec<i64> = found.offsets.into_iter().map(u64::cast_signed).collect();
    let banks = found.banks.iter().map(|bank| (bank.size, bank.peak, bank.lower_bound));
    Ok((order.into_pyarray(py), offsets.into_pyarray(py), banks.collect()))
}

#[pyfunction]
fn verify(
    py: Python<'_>,
    graph: &Bound<'_, PyAny>,
    order: &Bound<'_, PyAny>,
    offsets: &Bound<'_, PyAny>,
) -> PyResult<Vec<u64>> {
    let graph = bare_graph(graph).raise()?;
    let order: Vec<u32> = each(order, "step", |node| number(node, ErrorKind::Plan)).raise()?;
    let offsets: Vec<u64> = each(offsets, "offset", |offset| number(offset, ErrorKind::Plan)).raise()?;
    py.detach(|| schedule::verify(&graph, &order, &offsets)).raise()
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(schedule_graph, module)?)?;
    module.add_function(wrap_pyfunction!(verify, module)?)
}

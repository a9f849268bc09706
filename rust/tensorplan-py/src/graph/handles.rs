//! Graphs, nodes and values: each is a shared model and an id.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use tensorplan::{Arg, Block, BlockId, Fact, Graph, Model, NodeId, ValueId};

use super::PyFact;
use super::expr::{dim_object, dims_object};
use super::operand::literal_object;
use crate::bridge::Raise;

/// A model's graph, or one of its subgraphs.
#[pyclass(frozen, name = "Graph", module = "tensorplan")]
pub struct PyGraph(pub Model, pub BlockId);

/// One call of an operator.
#[pyclass(frozen, name = "Node", module = "tensorplan")]
pub struct PyNode(Model, NodeId);

/// A tensor, size or object that flows through a graph.
#[pyclass(frozen, name = "Value", module = "tensorplan")]
pub struct PyValue(Model, ValueId);

fn graph(model: &Model) -> PyResult<&Graph> {
    model.graph().raise()
}

fn helper<'py>(py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
    py.import("tensorplan._graph")?.getattr(name)
}

fn arg_object(py: Python<'_>, model: &Model, arg: &Arg) -> PyResult<Py<PyAny>> {
    let named = |kind: &str, name: &str| helper(py, "Named")?.call1((kind, name)).map(Bound::unbind);
    match arg {
        Arg::Value(value) => PyValue(model.clone(), *value).into_py_any(py),
        Arg::Graph(block) => PyGraph(model.clone(), *block).into_py_any(py),
        Arg::List(items) => arg_objects(py, model, items)?.into_py_any(py),
        Arg::Map(items) => {
            let map = PyDict::new(py);
            items.iter().try_for_each(|(name, item)| map.set_item(&**name, arg_object(py, model, item)?))?;
            map.into_py_any(py)
        }
        literal => literal_object(py, literal, named),
    }
}

fn arg_objects(py: Python<'_>, model: &Model, args: &[Arg]) -> PyResult<Vec<Py<PyAny>>> {
    args.iter().map(|arg| arg_object(py, model, arg)).collect()
}

fn same_graph(a: &Model, b: &Model) -> bool {
    a.graph().ok().zip(b.graph().ok()).is_some_and(|(a, b)| std::ptr::eq(a, b))
}

impl PyGraph {
    fn block(&self) -> PyResult<&Block> {
        Ok(&graph(&self.0)?[self.1])
    }
}

#[pymethods]
impl PyGraph {
    #[getter]
    fn name(&self) -> PyResult<&str> {
        Ok(self.block()?.name())
    }

    /// Values, and a literal for each constant input. At the top level the weights are among them.
    #[getter]
    fn inputs(&self, py: Python<'_>) -> PyResult<Vec<Py<PyAny>>> {
        arg_objects(py, &self.0, self.block()?.inputs())
    }

    /// Values, literals and `None`s.
    #[getter]
    fn outputs(&self, py: Python<'_>) -> PyResult<Vec<Py<PyAny>>> {
        arg_objects(py, &self.0, self.block()?.outputs())
    }

    /// The values of outer graphs that it reads.
    #[getter]
    fn captures(&self) -> PyResult<Vec<PyValue>> {
        Ok(self.block()?.captures().iter().map(|&value| PyValue(self.0.clone(), value)).collect())
    }

    /// Its nodes in the file's order, as a lazy sequence.
    #[getter]
    fn nodes<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        helper(this.py(), "Nodes")?.call1((this, this.get().block()?.nodes().len()))
    }

    /// The values that it defines, as a lazy mapping by name.
    #[getter]
    fn values<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        helper(this.py(), "Values")?.call1((this, this.get().block()?.values().len()))
    }

    fn _node(&self, position: usize) -> PyResult<Option<PyNode>> {
        Ok(self.block()?.nodes().get(position).map(|&node| PyNode(self.0.clone(), node)))
    }

    fn _value(&self, name: &str) -> PyResult<Option<PyValue>> {
        Ok(self.block()?.find(name).map(|value| PyValue(self.0.clone(), value)))
    }

    fn _names(&self) -> PyResult<Vec<&str>> {
        let graph = graph(&self.0)?;
        Ok(self.block()?.values().iter().map(|&value| graph[value].name()).collect())
    }

    fn __repr__(&self) -> PyResult<String> {
        let block = self.block()?;
        Ok(format!("Graph({:?}, {} nodes, {} values)", block.name(), block.nodes().len(), block.values().len()))
    }
}

impl PyNode {
    fn node(&self) -> PyResult<&tensorplan::Node> {
        Ok(&graph(&self.0)?[self.1])
    }
}

#[pymethods]
impl PyNode {
    /// `aten.add.Tensor`, `higher_order.cond`, `Conv` or `com.microsoft.Gelu`.
    #[getter]
    fn op(&self) -> PyResult<String> {
        Ok(graph(&self.0)?.op(self.1).to_string())
    }

    /// The version of an ONNX operator's domain, or 0.
    #[getter]
    fn opset(&self) -> PyResult<i64> {
        Ok(graph(&self.0)?.op(self.1).version)
    }

    #[getter]
    fn name(&self) -> PyResult<&str> {
        Ok(graph(&self.0)?.node_name(self.1))
    }

    /// Its place in its graph, in the file's order.
    #[getter]
    fn position(&self) -> PyResult<usize> {
        Ok(self.node()?.position())
    }

    /// Its arguments as the file gives them. Those left at their defaults are absent.
    #[getter]
    fn arguments<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let class = helper(py, "NodeArgument")?;
        let arguments = self.node()?.arguments().iter();
        arguments
            .map(|given| class.call1((&*given.name, arg_object(py, &self.0, &given.arg)?, given.keyword)))
            .collect()
    }

    /// Every value in its arguments, then the outer values that its subgraphs capture.
    #[getter]
    fn inputs(&self) -> PyResult<Vec<PyValue>> {
        Ok(self.node()?.inputs().iter().map(|&value| PyValue(self.0.clone(), value)).collect())
    }

    /// Its results, flattened. One that is left out is `None`.
    #[getter]
    fn outputs(&self) -> PyResult<Vec<Option<PyValue>>> {
        Ok(self.node()?.outputs().iter().map(|output| output.map(|value| PyValue(self.0.clone(), value))).collect())
    }

    #[getter]
    fn subgraphs(&self) -> PyResult<Vec<PyGraph>> {
        Ok(self.node()?.subgraphs().iter().map(|&block| PyGraph(self.0.clone(), block)).collect())
    }

    /// The dotted path of the innermost module that was running.
    #[getter]
    fn module_path(&self) -> PyResult<String> {
        Ok(self.node()?.provenance().module_path().into())
    }

    /// The path and class of each module that was running, outermost first.
    #[getter]
    fn modules(&self) -> PyResult<Vec<(String, String)>> {
        Ok(self.node()?.provenance().modules)
    }

    #[getter]
    fn stack_trace(&self) -> PyResult<Option<String>> {
        Ok(self.node()?.provenance().stack_trace)
    }

    fn __eq__(&self, other: &Self) -> bool {
        self.1 == other.1 && same_graph(&self.0, &other.0)
    }

    fn __hash__(&self) -> usize {
        self.1.index()
    }

    fn __repr__(&self) -> PyResult<String> {
        Ok(format!("Node({}, {:?}, {:?})", self.position()?, self.name()?, self.op()?))
    }
}

impl PyValue {
    fn known(&self, py: Python<'_>) -> PyResult<&Fact> {
        py.detach(|| self.0.fact(self.1)).raise()
    }
}

#[pymethods]
impl PyValue {
    #[getter]
    fn name(&self) -> PyResult<&str> {
        Ok(graph(&self.0)?[self.1].name())
    }

    /// The node that gives it, unless it is an input.
    #[getter]
    fn producer(&self) -> PyResult<Option<PyNode>> {
        Ok(graph(&self.0)?[self.1].producer().map(|node| PyNode(self.0.clone(), node)))
    }

    /// All that is known of it.
    #[getter]
    fn fact(&self, py: Python<'_>) -> PyResult<PyFact> {
        Ok(self.known(py)?.clone().into())
    }

    #[getter]
    fn dtype(&self, py: Python<'_>) -> PyResult<Option<&'static str>> {
        Ok(self.known(py)?.dtype().map(|dtype| dtype.name()))
    }

    /// Integers and expressions, with `None` for what is unknown.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyTuple>>> {
        dims_object(py, self.known(py)?.shape())
    }

    #[getter]
    fn strides<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyTuple>>> {
        dims_object(py, self.known(py)?.strides())
    }

    #[getter]
    fn storage_offset(&self, py: Python<'_>) -> PyResult<Option<Py<PyAny>>> {
        self.known(py)?.storage_offset().map(|offset| dim_object(py, offset)).transpose()
    }

    #[getter]
    fn contents<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyTuple>>> {
        dims_object(py, self.known(py)?.contents().as_deref())
    }

    fn __eq__(&self, other: &Self) -> bool {
        self.1 == other.1 && same_graph(&self.0, &other.0)
    }

    fn __hash__(&self) -> usize {
        self.1.index()
    }

    fn __repr__(&self) -> PyResult<String> {
        let fact = self.0.fact(self.1).map_or("?".into(), Fact::to_string);
        Ok(format!("Value({:?}, {fact})", self.name()?))
    }
}

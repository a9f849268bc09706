//! The `edit` submodule: the graph builder with its handles, and the edits of a model.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use tensorplan::edit::{Builder, NodeSpec};
use tensorplan::{Arg, BlockId, Fact, Tensor, ValueId, WeightKind};

use crate::bridge::{Raise, integer, usage};
use crate::graph::{PyExpr, PyFact, list_items, to_expr, to_literal, to_tensor};
use crate::model::{PyModel, Sizes, to_limits};

/// A value of a graph under construction, with what was inferred for it.
#[pyclass(frozen, module = "tensorplan")]
struct Handle {
    /// Its address tells builders apart.
    owner: Arc<()>,
    value: ValueId,
    #[pyo3(get)]
    name: String,
    #[pyo3(get)]
    fact: Py<PyFact>,
}

#[pymethods]
impl Handle {
    #[getter]
    fn dtype(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        self.fact.getattr(py, "dtype")
    }

    #[getter]
    fn shape(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        self.fact.getattr(py, "shape")
    }

    #[getter]
    fn strides(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        self.fact.getattr(py, "strides")
    }

    fn __repr__(&self) -> String {
        format!("Handle({:?}, {})", self.name, self.fact.get().fact)
    }
}

/// A finished subgraph, to pass to a node.
#[pyclass(frozen, module = "tensorplan")]
struct Subgraph {
    owner: Arc<()>,
    block: BlockId,
    /// How many outputs it has.
    #[pyo3(get)]
    outputs: usize,
}

#[pymethods]
impl Subgraph {
    fn __repr__(&self) -> String {
        format!("Subgraph({} outputs)", self.outputs)
    }
}

#[pyclass(name = "Builder", module = "tensorplan._core.edit")]
struct PyBuilder {
    builder: Builder,
    identity: Arc<()>,
}

fn to_kind(name: &str) -> PyResult<WeightKind> {
    Ok(match name {
        "parameter" => WeightKind::Parameter,
        "buffer" => WeightKind::Buffer,
        "non_persistent_buffer" => WeightKind::NonPersistentBuffer,
        "constant" => WeightKind::Constant,
        _ => {
            return Err(usage(format!(
                "a weight is a parameter, buffer, non_persistent_buffer or constant, not {name:?}"
            )));
        }
    })
}

impl PyBuilder {
    fn check_own(&self, owner: &Arc<()>, object: &Bound<'_, PyAny>) -> PyResult<()> {
        Arc::ptr_eq(owner, &self.identity)
            .then_some(())
            .ok_or_else(|| usage(format!("{object:?} is another builder's")))
    }

    fn value(&self, object: &Bound<'_, PyAny>) -> PyResult<ValueId> {
        let handle =
            object.cast::<Handle>().map_err(|_| usage(format!("{object:?} is not a value of the graph")))?.get();
        self.check_own(&handle.owner, object).map(|()| handle.value)
    }

    fn values(&self, objects: &[Bound<'_, PyAny>]) -> PyResult<Vec<ValueId>> {
        objects.iter().map(|object| self.value(object)).collect()
    }

    fn handle(&self, py: Python<'_>, value: ValueId) -> PyResult<Handle> {
        let name = self.builder.value(value).raise()?.name().into();
        let fact = self.builder.fact(value).raise()?;
        Ok(Handle { owner: self.identity.clone(), value, name, fact: Py::new(py, PyFact::from(fact.clone()))? })
    }

    fn handles(&self, py: Python<'_>, values: Vec<ValueId>) -> PyResult<Vec<Handle>> {
        values.into_iter().map(|value| self.handle(py, value)).collect()
    }

    fn arg(&self, object: &Bound<'_, PyAny>, depth: usize) -> PyResult<Arg> {
        if object.is_instance_of::<Handle>() {
            self.value(object).map(Arg::Value)
        } else if let Ok(subgraph) = object.cast::<Subgraph>() {
            self.check_own(&subgraph.get().owner, object).map(|()| Arg::Graph(subgraph.get().block))
        } else if object.is_instance_of::<PyExpr>() {
            Err(usage(format!(
                "the size {object} is symbolic, so pass a value that holds it, as from aten.sym_size.int"
            )))
        } else if let Some(items) = list_items(object, depth)? {
            items.iter().map(|item| self.arg(item, depth + 1)).collect::<PyResult<_>>().map(Arg::List)
        } else {
            to_literal(object)
        }
    }
}

fn facts(given: &[Bound<'_, PyAny>]) -> PyResult<Vec<Fact>> {
    let fact = |object: &Bound<'_, PyAny>| match object.cast::<Handle>() {
        Ok(handle) => Ok(handle.get().fact.get().fact.clone()),
        Err(_) => {
            Ok(object.cast::<PyFact>().map_err(|_| usage(format!("{object:?} is not a Fact")))?.get().fact.clone())
        }
    };
    given.iter().map(fact).collect()
}

fn text(object: &Bound<'_, PyAny>) -> PyResult<String> {
    object.extract().map_err(|_: PyErr| usage(format!("{object:?} is not a name")))
}

#[pymethods]
impl PyBuilder {
    /// Without opsets the graph is ATen.
    #[new]
    fn new(opsets: Option<Vec<(String, i64)>>, limits: &str) -> PyResult<Self> {
        let import = |builder: Builder, (domain, version): &(String, i64)| builder.import(domain, *version);
        let builder = opsets.map_or_else(Builder::aten, |opsets| opsets.iter().fold(Builder::onnx(1), import));
        Ok(Self { builder: builder.limits(to_limits(limits)?), identity: Arc::default() })
    }

    fn symbol(&mut self, name: &Bound<'_, PyAny>, numbers: [Option<Bound<'_, PyAny>>; 3]) -> PyResult<()> {
        let [least, most, example] = numbers.map(|number| number.as_ref().map(integer).transpose());
        self.builder.symbol(&text(name)?, least?.unwrap_or(i64::MIN)..=most?.unwrap_or(i64::MAX), example?).raise()
    }

    fn guard(&mut self, condition: &Bound<'_, PyAny>) -> PyResult<()> {
        self.builder.guard(&to_expr(condition)?).raise()
    }

    /// Without a fact it is an integer.
    fn input(&mut self, name: &Bound<'_, PyAny>, fact: Option<&PyFact>) -> PyResult<Handle> {
        let value = match fact {
            Some(fact) => self.builder.input(&text(name)?, &fact.fact),
            None => self.builder.int_input(&text(name)?),
        };
        self.handle(name.py(), value.raise()?)
    }

    fn weight(&mut self, name: &Bound<'_, PyAny>, source: &Bound<'_, PyAny>, kind: &str) -> PyResult<Handle> {
        let name = text(name)?;
        let kind = to_kind(kind)?;
        let value = if let Ok(fact) = source.cast::<PyFact>() {
            let fact = &fact.get().fact;
            let known = fact.dtype().zip(fact.static_shape()).filter(|_| fact.strides().is_none());
            let (dtype, shape) =
                known.ok_or_else(|| usage("a weight's fact has a dtype, fixed dims and no strides"))?;
            self.builder.meta_weight(&name, dtype, &shape, kind)
        } else if source.is_instance_of::<Handle>() {
            let tied: Option<Tensor> = self.builder.value(self.value(source)?).raise()?.weight().cloned();
            self.builder.weight(&name, tied.ok_or_else(|| usage(format!("{source:?} is not a weight")))?, kind)
        } else {
            self.builder.weight(&name, to_tensor(source)?, kind)
        };
        self.handle(source.py(), value.raise()?)
    }

    fn call(
        &mut self,
        op: &str,
        args: &Bound<'_, PyTuple>,
        kwargs: &Bound<'_, PyDict>,
        outputs: &Bound<'_, PyAny>,
        names: Vec<Bound<'_, PyAny>>,
        stated: Vec<Bound<'_, PyAny>>,
    ) -> PyResult<Vec<Handle>> {
        let mut node = NodeSpec::new(op);
        node.outputs = usize::try_from(integer(outputs)?).map_err(|_| usage("outputs cannot be negative"))?;
        node.names = names.iter().map(text).collect::<PyResult<_>>()?;
        node.facts = facts(&stated)?;
        for arg in args {
            node = node.arg(self.arg(&arg, 0)?);
        }
        for (name, arg) in kwargs {
            node = node.keyword(&text(&name)?, self.arg(&arg, 0)?);
        }
        let results = self.builder.call(node).raise()?;
        self.handles(args.py(), results)
    }

    fn begin_subgraph(&mut self, name: &Bound<'_, PyAny>, inputs: Vec<Bound<'_, PyAny>>) -> PyResult<Vec<Handle>> {
        let inputs = self.builder.begin_subgraph(&text(name)?, &facts(&inputs)?).raise()?;
        self.handles(name.py(), inputs)
    }

    fn end_subgraph(&mut self, outputs: Vec<Bound<'_, PyAny>>) -> PyResult<Subgraph> {
        let block = self.builder.end_subgraph(&self.values(&outputs)?).raise()?;
        Ok(Subgraph { owner: self.identity.clone(), block, outputs: outputs.len() })
    }

    fn abandon_subgraph(&mut self) {
        self.builder.abandon_subgraph();
    }

    fn mutate(&mut self, state: &Bound<'_, PyAny>, new_value: &Bound<'_, PyAny>) -> PyResult<()> {
        self.builder.mutate(self.value(state)?, self.value(new_value)?).raise()
    }

    fn build(&self, py: Python<'_>, outputs: Vec<Bound<'_, PyAny>>) -> PyResult<PyModel> {
        let outputs = self.values(&outputs)?;
        py.detach(|| self.builder.build(&outputs)).raise().map(PyModel)
    }
}

#[pyfunction]
fn rename(model: &PyModel, old: &Bound<'_, PyAny>, new: &Bound<'_, PyAny>) -> PyResult<PyModel> {
    let py = old.py();
    let old = text(old)?;
    let new = text(new)?;
    py.detach(|| model.0.rename(&old, &new)).raise().map(PyModel)
}

#[pyfunction]
fn replace_all_uses(model: &PyModel, old: &Bound<'_, PyAny>, new: &Bound<'_, PyAny>) -> PyResult<PyModel> {
    let py = old.py();
    let old = text(old)?;
    let new = text(new)?;
    py.detach(|| model.0.replace_all_uses(&old, &new)).raise().map(PyModel)
}

#[pyfunction]
fn fix_sizes(py: Python<'_>, model: &PyModel, sizes: Sizes) -> PyResult<PyModel> {
    py.detach(|| model.0.fix_sizes(&sizes.0)).raise().map(PyModel)
}

#[pyfunction]
fn fold_shapes(py: Python<'_>, model: &PyModel) -> PyResult<PyModel> {
    py.detach(|| model.0.fold_shapes()).raise().map(PyModel)
}

#[pyfunction]
fn prune(py: Python<'_>, model: &PyModel, outputs: Vec<Bound<'_, PyAny>>) -> PyResult<(PyModel, Vec<String>)> {
    let outputs = outputs.iter().map(text).collect::<PyResult<Vec<_>>>()?;
    py.detach(|| model.0.prune(&outputs)).raise().map(|pruned| (PyModel(pruned.model), pruned.unused_weights))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(rename, module)?)?;
    module.add_function(wrap_pyfunction!(replace_all_uses, module)?)?;
    module.add_function(wrap_pyfunction!(fix_sizes, module)?)?;
    module.add_function(wrap_pyfunction!(fold_shapes, module)?)?;
    module.add_function(wrap_pyfunction!(prune, module)?)?;
    module.add_class::<PyBuilder>()?;
    module.add_class::<Handle>()?;
    module.add_class::<Subgraph>()
}

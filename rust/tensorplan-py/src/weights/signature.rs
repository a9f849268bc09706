//! `tensorplan.Signature`. Its lists and maps have the names that `torch.export` gives them, and are made anew on each
//! access, so changing one changes nothing.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict};
use tensorplan::{Arg, Operand, WeightKind};

use crate::bridge::Raise;

fn literal(py: Python<'_>, operand: &Operand) -> PyResult<Py<PyAny>> {
    match operand {
        Operand::Literal(Arg::Bool(value)) => value.into_py_any(py),
        Operand::Literal(Arg::Int(value)) => value.into_py_any(py),
        Operand::Literal(Arg::Float(value)) => value.into_py_any(py),
        Operand::Literal(Arg::Str(value)) => (&**value).into_py_any(py),
        Operand::Other(text) => Ok(py.import("json")?.call_method1("loads", (&**text,))?.unbind()),
        _ => Ok(py.None()),
    }
}

/// One input or output of a graph, with its role.
#[pyclass(frozen, eq, module = "tensorplan")]
#[derive(PartialEq)]
pub struct Spec {
    /// Such as `user_input`, `parameter` or `buffer_mutation`.
    #[pyo3(get)]
    role: &'static str,
    /// The qualified name of the weight, or the name of the input, that the role refers to.
    #[pyo3(get)]
    target: Option<String>,
    operand: Operand,
}

impl Spec {
    fn new(role: &'static str, target: Option<&str>, operand: &Operand) -> Self {
        Self { role, target: target.map(String::from), operand: operand.clone() }
    }
}

#[pymethods]
impl Spec {
    /// Its name in the graph. A literal has none.
    #[getter]
    fn name(&self) -> Option<&str> {
        self.operand.name()
    }

    /// `tensor`, `int`, `float`, `bool`, `object`, `literal` or `other`.
    #[getter]
    fn kind(&self) -> &'static str {
        match self.operand {
            Operand::Tensor(_) => "tensor",
            Operand::Int(_) => "int",
            Operand::Float(_) => "float",
            Operand::Bool(_) => "bool",
            Operand::Object(..) => "object",
            Operand::Literal(_) => "literal",
            _ => "other",
        }
    }

    /// The value of a literal.
    #[getter]
    fn value(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        literal(py, &self.operand)
    }

    fn __repr__(&self) -> String {
        let target = self.target.as_ref().map(|target| format!(" {}", target.escape_debug())).unwrap_or_default();
        format!("<Spec {}: {}{target}>", self.operand, self.role)
    }
}

/// What each input and output of a graph is for. It never changes.
#[pyclass(frozen, eq, module = "tensorplan")]
#[derive(PartialEq)]
pub struct Signature(tensorplan::Signature);

type Map<'py> = PyResult<Bound<'py, PyDict>>;

const BUFFERS: &[WeightKind] = &[WeightKind::Buffer, WeightKind::NonPersistentBuffer];

impl Signature {
    fn pairs(&self, kinds: &[WeightKind]) -> impl Iterator<Item = (&str, &str)> {
        let chosen = self.0.weights().into_iter().filter(move |weight| kinds.contains(&weight.1));
        chosen.map(|(input, _, name)| (input, name))
    }

    fn names(&self, kinds: &[WeightKind]) -> Vec<&str> {
        self.pairs(kinds).map(|pair| pair.1).collect()
    }
}

#[pymethods]
impl Signature {
    /// Read the `signature` object of a `.pt2` archive's graph.
    #[staticmethod]
    fn from_json(text: &str) -> PyResult<Self> {
        tensorplan::Signature::from_json(text).map(Self).raise()
    }

    /// The `signature` object of a `.pt2` archive's graph, as text.
    fn to_json(&self) -> String {
        self.0.to_json()
    }

    /// One spec for each input of the graph, weights included.
    #[getter]
    fn inputs(&self) -> Vec<Spec> {
        self.0.inputs().iter().map(|spec| Spec::new(spec.role.name(), spec.role.target(), &spec.operand)).collect()
    }

    /// One spec for each output of the graph.
    #[getter]
    fn outputs(&self) -> Vec<Spec> {
        self.0.outputs().iter().map(|spec| Spec::new(spec.role.name(), spec.role.target(), &spec.operand)).collect()
    }

    /// Qualified names: parameters, persistent buffers, non-persistent buffers, then tensor constants.
    #[getter]
    fn weights(&self) -> Vec<&str> {
        self.0.weights().into_iter().map(|weight| weight.2).collect()
    }

    /// The qualified names of the parameters.
    #[getter]
    fn parameters(&self) -> Vec<&str> {
        self.names(&[WeightKind::Parameter])
    }

    /// The qualified names of the persistent buffers.
    #[getter]
    fn buffers(&self) -> Vec<&str> {
        self.names(&[WeightKind::Buffer])
    }

    /// The qualified names of the buffers that are no part of the state dict.
    #[getter]
    fn non_persistent_buffers(&self) -> Vec<&str> {
        self.names(&[WeightKind::NonPersistentBuffer])
    }

    /// The qualified names of the other tensors.
    #[getter]
    fn tensor_constants(&self) -> Vec<&str> {
        self.names(&[WeightKind::Constant])
    }

    /// The qualified names of the custom objects.
    #[getter]
    fn custom_objects(&self) -> Vec<&str> {
        self.0.custom_objects().map(|pair| pair.1).collect()
    }

    /// From graph input to qualified name.
    #[getter]
    fn inputs_to_parameters<'py>(&self, py: Python<'py>) -> Map<'py> {
        self.pairs(&[WeightKind::Parameter]).into_py_dict(py)
    }

    /// From graph input to qualified name, for buffers of both kinds.
    #[getter]
    fn inputs_to_buffers<'py>(&self, py: Python<'py>) -> Map<'py> {
        self.pairs(BUFFERS).into_py_dict(py)
    }

    /// From graph input to qualified name.
    #[getter]
    fn inputs_to_tensor_constants<'py>(&self, py: Python<'py>) -> Map<'py> {
        self.pairs(&[WeightKind::Constant]).into_py_dict(py)
    }

    /// From graph input to qualified name.
    #[getter]
    fn inputs_to_custom_objects<'py>(&self, py: Python<'py>) -> Map<'py> {
        self.0.custom_objects().into_py_dict(py)
    }

    /// The names of the values that the caller passes. Constant inputs are left out.
    #[getter]
    fn user_inputs(&self) -> Vec<&str> {
        self.0.user_inputs().collect()
    }

    /// What the caller gets: the name of each value, and `None` or another literal in its place.
    #[getter]
    fn user_outputs(&self, py: Python<'_>) -> PyResult<Vec<Py<PyAny>>> {
        let shown = |output: &Operand| output.name().map_or_else(|| literal(py, output), |name| name.into_py_any(py));
        self.0.user_outputs().map(shown).collect()
    }

    /// From graph output to the buffer that the file declares it the new value of.
    #[getter]
    fn buffers_to_mutate<'py>(&self, py: Python<'py>) -> Map<'py> {
        self.0.buffers_to_mutate().into_py_dict(py)
    }

    /// From graph output to the parameter that the file declares it the new value of.
    #[getter]
    fn parameters_to_mutate<'py>(&self, py: Python<'py>) -> Map<'py> {
        self.0.parameters_to_mutate().into_py_dict(py)
    }

    /// From graph output to the user input that the file declares it the new value of.
    #[getter]
    fn user_inputs_to_mutate<'py>(&self, py: Python<'py>) -> Map<'py> {
        self.0.user_inputs_to_mutate().into_py_dict(py)
    }

    /// From graph output to the parameter that it is the gradient of.
    #[getter]
    fn gradients_to_parameters<'py>(&self, py: Python<'py>) -> Map<'py> {
        self.0.gradients_to_parameters().into_py_dict(py)
    }

    /// From graph output to the user input that it is the gradient of.
    #[getter]
    fn gradients_to_user_inputs<'py>(&self, py: Python<'py>) -> Map<'py> {
        self.0.gradients_to_user_inputs().into_py_dict(py)
    }

    /// The name of the loss.
    #[getter]
    fn loss_output(&self) -> Option<&str> {
        self.0.loss_output()
    }

    /// Whether the graph gives a loss or a gradient.
    #[getter]
    fn has_backward(&self) -> bool {
        self.0.has_backward()
    }

    /// How the caller's inputs nest in `(args, kwargs)`, as text that PyTorch's `treespec_loads` reads.
    #[getter]
    fn in_spec(&self) -> Option<&str> {
        self.0.in_spec()
    }

    /// How the caller's outputs nest in the module's result, likewise.
    #[getter]
    fn out_spec(&self) -> Option<&str> {
        self.0.out_spec()
    }

    /// The names of the arguments of `forward`, positional ones first.
    #[getter]
    fn forward_arg_names(&self) -> Option<&[String]> {
        self.0.forward_arg_names()
    }

    /// Raise `GraphError`, naming what is missing or extra, unless it fits a graph with inputs and outputs of
    /// these names.
    fn lint(&self, inputs: &Bound<'_, PyAny>, outputs: &Bound<'_, PyAny>) -> PyResult<()> {
        let names =
            |all: &Bound<'_, PyAny>| all.try_iter()?.map(|name| name?.extract()).collect::<PyResult<Vec<String>>>();
        self.0.lint(names(inputs)?.iter().map(String::as_str), names(outputs)?.iter().map(String::as_str)).raise()
    }

    /// A signature with the value `old` called `new` in every output role. Inputs keep their names.
    fn rename_output(&self, old: &str, new: &str) -> Self {
        Self(self.0.rename_output(old, new))
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }

    fn __repr__(&self) -> String {
        let outputs = self.0.user_outputs().count();
        format!(
            "<Signature user_inputs={:?}, {outputs} user outputs, {} weights>",
            self.user_inputs(),
            self.weights().len()
        )
    }
}

/// A `tensorplan.Signature`.
pub fn wrap_signature(py: Python<'_>, signature: tensorplan::Signature) -> PyResult<Py<PyAny>> {
    Signature(signature).into_py_any(py)
}

//! What is known of one value, and the table of that for a whole graph.

use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyIterator, PyList, PyTuple};
use tensorplan::{DType, Entry, Error, ErrorKind, Expr, Fact, Facts, ValueKind};

use super::expr::{dim_object, dims_object, to_expr};
use crate::bridge::{Raise, usage};

/// What is known of a value. Whatever is not known is `None`, a single dim too.
#[pyclass(frozen, name = "Fact", module = "tensorplan")]
pub struct PyFact {
    pub fact: Fact,
    origin: Option<(&'static str, Option<String>)>,
}

impl From<Fact> for PyFact {
    fn from(fact: Fact) -> Self {
        Self { fact, origin: None }
    }
}

impl From<&Entry> for PyFact {
    fn from(entry: &Entry) -> Self {
        Self { fact: Fact::clone(&entry.fact), origin: Some((entry.source.name(), entry.lost_at.clone())) }
    }
}

const MOST_ITEMS: usize = 1 << 20;

fn exprs(items: &Bound<'_, PyAny>) -> PyResult<Vec<Expr>> {
    let listed = items.try_iter().ok().filter(|_| !items.is_instance_of::<pyo3::types::PyString>());
    let listed = listed.ok_or_else(|| usage(format!("{items:?} is not a sequence of sizes")))?;
    let found = listed.take(MOST_ITEMS + 1).map(|item| to_expr(&item?)).collect::<PyResult<Vec<_>>>()?;
    if found.len() > MOST_ITEMS {
        Err(usage(format!("a fact cannot list more than {MOST_ITEMS} numbers")))
    } else {
        Ok(found)
    }
}

/// From a name, a numpy dtype or scalar type, or a torch dtype.
pub fn to_dtype(object: &Bound<'_, PyAny>) -> PyResult<DType> {
    let name = object.getattr("__name__").map_or_else(|_| object.to_string(), |name| name.to_string());
    name.trim_start_matches("torch.").parse().raise()
}

#[pymethods]
impl PyFact {
    #[new]
    #[pyo3(signature = (dtype=None, shape=None, strides=None, contents=None, storage_offset=None))]
    fn new(
        dtype: Option<&Bound<'_, PyAny>>,
        shape: Option<&Bound<'_, PyAny>>,
        strides: Option<&Bound<'_, PyAny>>,
        contents: Option<&Bound<'_, PyAny>>,
        storage_offset: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Self> {
        let dtype = dtype.map(to_dtype).transpose()?;
        let mut fact = shape.map(exprs).transpose()?.map_or(Fact::unranked(dtype), |dims| Fact::tensor(dtype, dims));
        if let Some(strides) = strides {
            fact = fact.with_strides(exprs(strides)?, storage_offset.map_or(Ok(0.into()), to_expr)?);
        }
        if let Some(contents) = contents.map(exprs).transpose()? {
            let count = fact.shape().map(|dims| dims.iter().product::<Expr>());
            if let Some(count) = count.filter(|count| *count != contents.len() as i64) {
                return Err(usage(format!("{fact} has {count} elements, but {} are given", contents.len())));
            }
            fact = fact.with_contents(contents);
        }
        Ok(fact.into())
    }

    /// `tensor`, `scalar`, `sequence` or `opaque`.
    #[getter]
    fn kind(&self) -> &'static str {
        match self.fact.kind() {
            ValueKind::Tensor => "tensor",
            ValueKind::Scalar => "scalar",
            ValueKind::Sequence => "sequence",
            _ => "opaque",
        }
    }

    /// numpy's or ml_dtypes' name for the element type.
    #[getter]
    fn dtype(&self) -> Option<&'static str> {
        self.fact.dtype().map(DType::name)
    }

    #[getter]
    fn rank(&self) -> Option<usize> {
        self.fact.rank()
    }

    /// Integers and expressions.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyTuple>>> {
        dims_object(py, self.fact.shape())
    }

    /// In elements. ONNX tensors are row-major and state none.
    #[getter]
    fn strides<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyTuple>>> {
        dims_object(py, self.fact.strides())
    }

    /// In elements.
    #[getter]
    fn storage_offset(&self, py: Python<'_>) -> PyResult<Option<Py<PyAny>>> {
        self.fact.storage_offset().map(|offset| dim_object(py, offset)).transpose()
    }

    /// The elements of a small tensor in row-major order, or the one number of a scalar.
    #[getter]
    fn contents<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyTuple>>> {
        dims_object(py, self.fact.contents().as_deref())
    }

    /// `inferred`, `declared`, `both` or `assumed`, for a fact of a model.
    #[getter]
    fn source(&self) -> Option<&'static str> {
        self.origin.as_ref().map(|origin| origin.0)
    }

    /// The node that lost what is not known.
    #[getter]
    fn lost_at(&self) -> Option<&str> {
        self.origin.as_ref()?.1.as_deref()
    }

    /// The shape if every dim is an integer. With `one_unknown`, a single other dim is -1.
    #[pyo3(signature = (*, one_unknown=false))]
    fn static_shape<'py>(&self, py: Python<'py>, one_unknown: bool) -> PyResult<Option<Bound<'py, PyTuple>>> {
        let dims = if one_unknown { self.fact.static_shape_with_one_unknown() } else { self.fact.static_shape() };
        dims.map(|dims| PyTuple::new(py, dims)).transpose()
    }

    fn __repr__(&self) -> String {
        format!("Fact({})", self.fact)
    }
}

/// What one analysis found of each top-level value, by name. Editing it changes no model.
#[pyclass(frozen, mapping, name = "Facts", module = "tensorplan")]
pub struct PyFacts(pub Mutex<Facts>);

impl PyFacts {
    pub fn table(&self) -> MutexGuard<'_, Facts> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[pymethods]
impl PyFacts {
    fn __len__(&self) -> usize {
        self.table().iter().len()
    }

    fn __contains__(&self, name: &str) -> bool {
        self.table().get(name).is_some()
    }

    fn __getitem__(&self, name: &str) -> PyResult<PyFact> {
        let found = self.table().get(name).map(PyFact::from);
        found.ok_or_else(|| Error::new(ErrorKind::NotFound, format!("no value is called {name:?}"))).raise()
    }

    fn __iter__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyIterator>> {
        PyList::new(py, self.keys())?.try_iter()
    }

    fn keys(&self) -> Vec<String> {
        self.table().iter().map(|row| row.0.into()).collect()
    }

    fn items(&self) -> Vec<(String, PyFact)> {
        self.table().iter().map(|(name, entry)| (name.into(), entry.into())).collect()
    }

    /// For each input symbol, the name of the dim that it stands for: the author's, or `input.shape[axis]`.
    #[getter]
    fn dim_names<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let pairs: Vec<(String, String)> = self.table().dim_names().map(|(a, b)| (a.into(), b.into())).collect();
        pyo3::types::IntoPyDict::into_py_dict(pairs, py)
    }

    /// The symbol that stands for the dim of that name.
    fn symbol_of(&self, dim_name: &str) -> Option<String> {
        self.table().symbol_of(dim_name).map(Into::into)
    }

    #[getter]
    fn all_inputs_static(&self) -> bool {
        self.table().all_inputs_static()
    }

    /// What the facts take for granted, beyond sizes of at least 1. Without these the model runs, with other shapes.
    #[getter]
    fn assumptions(&self) -> Vec<super::PyExpr> {
        self.table().assumptions().iter().cloned().map(super::PyExpr).collect()
    }

    /// The conditions on the input sizes without which the model does not run.
    #[getter]
    fn guards(&self) -> Vec<super::PyExpr> {
        self.table().guards().iter().cloned().map(super::PyExpr).collect()
    }

    /// For each data-dependent size the most that it can be, or `None`.
    #[getter]
    fn bounds<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let bounds: Vec<(String, Expr)> =
            self.table().bounds().map(|(name, most)| (name.into(), most.clone())).collect();
        let found = PyDict::new(py);
        bounds.iter().try_for_each(|(name, most)| found.set_item(name, dim_object(py, most)?))?;
        Ok(found)
    }

    #[getter]
    fn warnings(&self) -> Vec<String> {
        self.table().warnings().to_vec()
    }

    /// Moves all facts of a value to a new name.
    fn rename(&self, old: &str, new: &str) -> PyResult<()> {
        let outcome = self.table().rename(old, new);
        outcome.raise()
    }

    /// Forgets a value, and gives what was known of it.
    fn erase(&self, name: &str) -> PyResult<PyFact> {
        let outcome = self.table().erase(name);
        Ok((&outcome.raise()?).into())
    }

    fn clear(&self) {
        self.table().clear();
    }

    fn __str__(&self) -> String {
        self.table().to_string()
    }

    fn __repr__(&self) -> String {
        format!("Facts({} values)", self.__len__())
    }
}

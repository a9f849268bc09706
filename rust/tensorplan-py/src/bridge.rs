//! What every binding needs: our errors as Python's, and long calls that release the GIL yet hear Ctrl-C.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::{Arc, Mutex};

use pyo3::prelude::*;
use tensorplan::{Error, ErrorKind, Watch};

/// The exception from `tensorplan._errors` that stands for `error`.
pub fn to_py_err(error: &Error) -> PyErr {
    Python::attach(|py| {
        let locations: Vec<String> = error.locations().iter().map(ToString::to_string).collect();
        let hint = error.hint().and_then(|hint| serde_json::to_string(hint).ok());
        let arguments = (format!("{:?}", error.kind()), error.message(), locations, hint);
        let made = py.import("tensorplan._errors").and_then(|errors| errors.call_method1("from_core", arguments));
        made.map_or_else(|failure| failure, PyErr::from_value)
    })
}

/// `result.raise()?` turns a core error into its Python exception.
pub trait Raise<T> {
    fn raise(self) -> PyResult<T>;
}

impl<T> Raise<T> for tensorplan::Result<T> {
    fn raise(self) -> PyResult<T> {
        self.map_err(|error| to_py_err(&error))
    }
}

/// Runs a search without the GIL. `progress(stage, spent, best_bytes, bound_bytes)` is called as it goes, and an
/// exception from it or from a signal handler stops the search and is raised here.
pub fn watched<T: Send>(
    py: Python<'_>,
    progress: Option<Py<PyAny>>,
    search: impl FnOnce(Watch) -> tensorplan::Result<T> + Send,
) -> PyResult<T> {
    let raised = Arc::new(Mutex::new(None));
    let slot = Arc::clone(&raised);
    let watch = Watch::new(move |now| {
        let outcome = Python::attach(|py| {
            py.check_signals()?;
            let arguments = (now.stage, now.spent, now.best_bytes, now.bound_bytes);
            progress.as_ref().map(|callback| callback.call1(py, arguments)).transpose()
        });
        outcome.map_err(|error| slot.lock().map(|mut slot| *slot = Some(error))).is_ok()
    });
    let result = py.detach(|| search(watch));
    raised.lock().ok().and_then(|mut raised| raised.take()).map_or_else(|| result.raise(), Err)
}

/// The exception for an error that the binding itself finds.
pub fn refusal(kind: ErrorKind, message: String) -> PyErr {
    to_py_err(&Error::new(kind, message))
}

/// A `UsageError`.
pub fn usage(message: impl std::fmt::Display) -> PyErr {
    refusal(ErrorKind::Usage, message.to_string())
}

/// A Python or numpy integer, with our own error for anything else.
pub fn integer(object: &Bound<'_, PyAny>) -> PyResult<i64> {
    object.extract().map_err(|_: PyErr| match object.is_instance_of::<pyo3::types::PyInt>() {
        true => refusal(ErrorKind::Overflow, "a size overflows 64 bits".into()),
        false => usage(format!("{object:?} is not an integer")),
    })
}

/// For `__hash__`.
pub fn hash_of(value: &impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

/// The items of an iterable other than a string. Extracting a `Vec` would allocate whatever length the object claims,
/// and panic on `range(2**62)`.
pub struct Listed<T>(pub Vec<T>);

impl<'py, T: FromPyObjectOwned<'py>> FromPyObject<'_, 'py> for Listed<T> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        if object.is_instance_of::<pyo3::types::PyString>() {
            return Err(pyo3::exceptions::PyTypeError::new_err("a list is needed, not a string"));
        }
        object.try_iter()?.map(|item| item?.extract().map_err(Into::into)).collect::<PyResult<_>>().map(Self)
    }
}

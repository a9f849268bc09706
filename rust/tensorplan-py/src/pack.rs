//! The `pack` submodule: the packer, and buffers as CSV.

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use tensorplan::pack::{self, Item, Options};

use crate::bridge::{Raise, watched};

/// The status, offsets, height and lower bound.
type Packed<'py> = (&'static str, Bound<'py, PyArray1<i64>>, u64, u64);

/// Items, with their ids if they came from a file.
#[pyclass(frozen, module = "tensorplan._core.pack")]
struct Buffers {
    ids: Vec<String>,
    items: Vec<Item>,
}

#[pymethods]
impl Buffers {
    #[staticmethod]
    fn from_columns(
        lower: PyReadonlyArray1<'_, i64>,
        upper: PyReadonlyArray1<'_, i64>,
        size: PyReadonlyArray1<'_, u64>,
    ) -> Self {
        let rows = lower.as_array().into_iter().zip(upper.as_array()).zip(size.as_array());
        Self { ids: Vec::new(), items: rows.map(|((&lower, &upper), &size)| Item::new(lower, upper, size)).collect() }
    }

    #[staticmethod]
    fn from_csv(py: Python<'_>, data: &[u8]) -> PyResult<Self> {
        let (ids, items) = py.detach(|| pack::read_csv(data)).raise()?;
        Ok(Self { ids, items })
    }

    fn to_csv(&self, py: Python<'_>, offsets: Vec<u64>) -> String {
        py.detach(|| pack::write_packed_csv(&self.ids, &self.items, &offsets))
    }

    fn pack<'py>(
        &self,
        py: Python<'py>,
        capacity: Option<u64>,
        alignment: u64,
        effort: f64,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<Packed<'py>> {
        let packing = watched(py, progress, |watch| {
            let mut options = Options::default();
            options.capacity = capacity;
            options.alignment = alignment;
            options.effort = effort;
            options.watch = watch;
            pack::pack(&self.items, &options)
        })?;
        // The packer refuses heights above `i64::MAX`.
        let offsets: Vec<i64> = packing.offsets.into_iter().map(u64::cast_signed).collect();
        Ok((packing.status.name(), offsets.into_pyarray(py), packing.height, packing.lower_bound))
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Buffers>()
}

//! The `order` submodule: the topological sort, on arrays that Python has already checked.

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use tensorplan::order::toposort_edges;

use crate::bridge::{Raise, to_py_err};

/// `ends` holds the two ends of each edge in turn. Nodes that have no entry in `ranks` sort by their index.
#[pyfunction]
fn toposort<'py>(
    py: Python<'py>,
    node_count: usize,
    ends: PyReadonlyArray1<'py, i64>,
    ranks: PyReadonlyArray1<'py, i64>,
) -> PyResult<Bound<'py, PyArray1<i64>>> {
    // Copies, since other threads may write to the arrays once the GIL is released.
    let edges: Vec<(u32, u32)> =
        ends.as_slice()?.as_chunks().0.iter().map(|&[from, to]| (from as u32, to as u32)).collect();
    let ranks = ranks.as_slice()?.to_vec();
    let rank = |node: u32| ranks.get(node as usize).copied().unwrap_or(node.into());
    match py.detach(|| toposort_edges(node_count, &edges, rank)).raise()? {
        Ok(order) => Ok(order.into_iter().map(i64::from).collect::<Vec<_>>().into_pyarray(py)),
        Err(cycle) => {
            let error = to_py_err(&cycle.clone().into());
            error.value(py).setattr("members", cycle.members)?;
            Err(error)
        }
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(toposort, module)?)
}

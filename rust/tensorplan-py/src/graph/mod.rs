//! The `graph` submodule: expressions, facts, and frozen handles to a model's values, nodes and subgraphs.

mod expr;
mod fact;
mod handles;
mod operand;

use pyo3::prelude::*;

pub use expr::{PyExpr, dim_object, dims_object, to_expr};
pub use fact::{PyFact, PyFacts};
pub use handles::PyGraph;
pub use operand::{list_items, literal_object, to_literal, to_tensor};

#[pyfunction]
fn supported_operators(operator_set: &str) -> PyResult<Vec<(String, bool)>> {
    crate::bridge::Raise::raise(tensorplan::supported_operators(operator_set))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyExpr>()?;
    module.add_class::<PyFact>()?;
    module.add_class::<PyFacts>()?;
    module.add_class::<PyGraph>()?;
    module.add_class::<handles::PyNode>()?;
    module.add_class::<handles::PyValue>()?;
    module.add_function(wrap_pyfunction!(supported_operators, module)?)?;
    module.add_function(wrap_pyfunction!(operand::infer, module)?)
}

//! The native module `tensorplan._core`. It converts between Python and the core crate, and decides nothing.

mod bridge;
mod classes;
mod custom;
mod edit;
mod graph;
mod model;
mod order;
mod pack;
mod schedule;
mod shrink;
mod tflite;
mod weights;

use pyo3::prelude::*;

type Register = fn(&Bound<'_, PyModule>) -> PyResult<()>;

const SUBMODULES: &[(&str, Register)] = &[
    ("classes", classes::register),
    ("custom", custom::register),
    ("edit", edit::register),
    ("graph", graph::register),
    ("model", model::register),
    ("order", order::register),
    ("pack", pack::register),
    ("schedule", schedule::register),
    ("shrink", shrink::register),
    ("tflite", tflite::register),
    ("weights", weights::register),
];

#[pymodule]
fn _core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let py = module.py();
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    let loaded = py.import("sys")?.getattr("modules")?;
    for &(name, register) in SUBMODULES {
        let path = format!("tensorplan._core.{name}");
        let submodule = PyModule::new(py, &path)?;
        register(&submodule)?;
        module.setattr(name, &submodule)?;
        loaded.set_item(path, submodule)?;
    }
    Ok(())
}

//! The `classes` submodule: types, schemas, classes and objects.

mod class_type;
mod object;
mod tensors;
mod types;
mod values;

use pyo3::prelude::*;
use tensorplan::ErrorKind;

pub use object::wrap_object;

use crate::bridge::{refusal, to_py_err};

/// Slots are not counted from the end, as a Python list's items are.
fn slot_number(slot: i64) -> PyResult<usize> {
    usize::try_from(slot).map_err(|_| refusal(ErrorKind::NotFound, format!("there is no slot {slot}")))
}

/// `None` for a check that passed, and the reason for one that did not.
fn reason(checked: tensorplan::Result<()>) -> PyResult<Option<String>> {
    match checked {
        Err(error) if error.kind() != ErrorKind::Type => Err(to_py_err(&error)),
        _ => Ok(checked.err().map(|error| error.to_string())),
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<class_type::Attribute>()?;
    module.add_class::<class_type::ClassType>()?;
    module.add_class::<class_type::CompilationUnit>()?;
    module.add_class::<class_type::Property>()?;
    module.add_class::<object::Object>()?;
    module.add_class::<object::SlotPath>()?;
    module.add_class::<types::Argument>()?;
    module.add_class::<types::Schema>()?;
    module.add_class::<types::Type>()?;
    module.add_class::<values::Device>()?;
    module.add_class::<values::EnumMember>()?;
    module.add_class::<values::Opaque>()
}

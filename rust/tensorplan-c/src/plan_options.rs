//! The options that only a model's plan heeds.

use std::ffi::c_char;

use tensorplan::{ErrorKind, Model, PlanOptions, Result};

use crate::boundary::{fail, utf8};
use crate::options::{change, change_by_name, tp_options};
use crate::status::tp_status;

/// The caller's options, or those of the runtime that the model's format is for.
pub(crate) fn planning(options: Option<&tp_options>, model: &Model) -> Result<PlanOptions> {
    options.map_or_else(|| model.default_plan_options(), |options| Ok(options.0.clone()))
}

/// # Safety
/// As [`change_by_name`].
unsafe fn append(
    options: Option<&mut tp_options>,
    name: *const c_char,
    list: fn(&mut PlanOptions) -> &mut Vec<String>,
) -> tp_status {
    let push = |options: &mut PlanOptions, name: &str| {
        list(options).push(name.into());
        Ok(())
    };
    // SAFETY: the caller's promise is the same.
    unsafe { change_by_name(options, name, push) }
}

/// A power of two that divides every buffer's offset and size. The default is 64.
#[unsafe(no_mangle)]
pub extern "C" fn tp_options_set_alignment(options: Option<&mut tp_options>, alignment: u64) -> tp_status {
    change(options, |options| options.alignment = alignment)
}

/// Unless 0, elementwise results may overwrite an input that dies at their node.
#[unsafe(no_mangle)]
pub extern "C" fn tp_options_set_in_place(options: Option<&mut tp_options>, on: i32) -> tp_status {
    change(options, |options| options.in_place = on != 0)
}

/// Names one more operator whose kernel allows that, such as "aten.softmax".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tp_options_allow_in_place(options: Option<&mut tp_options>, name: *const c_char) -> tp_status {
    // SAFETY: the header's rule for text.
    unsafe { append(options, name, |options| &mut options.in_place_add) }
}

/// Names an operator whose kernel does not.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tp_options_forbid_in_place(
    options: Option<&mut tp_options>,
    name: *const c_char,
) -> tp_status {
    // SAFETY: the header's rule for text.
    unsafe { append(options, name, |options| &mut options.in_place_remove) }
}

/// Workspace for an operator, for the node with that name, or for the top-level node at a position in decimal.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tp_options_set_scratch(
    options: Option<&mut tp_options>,
    name: *const c_char,
    bytes: u64,
) -> tp_status {
    // SAFETY: the header's rule for text.
    unsafe { change_by_name(options, name, |options, name| Ok(options.scratch.insert(name.into(), bytes))) }
}

/// Unless 0, a declared mutation is written straight into its state where no later node reads the old value.
#[unsafe(no_mangle)]
pub extern "C" fn tp_options_set_write_back(options: Option<&mut tp_options>, on: i32) -> tp_status {
    change(options, |options| options.write_back = on != 0)
}

/// The output with that name, or each that matches a pattern, lies in the caller's memory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tp_options_add_caller_output(
    options: Option<&mut tp_options>,
    name: *const c_char,
) -> tp_status {
    // SAFETY: the header's rule for text.
    unsafe { append(options, name, |options| &mut options.caller_outputs) }
}

/// What the runtime does with nodes that depend on weights alone: "run" (the default), "load" or "fuse".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tp_options_set_weight_nodes(
    options: Option<&mut tp_options>,
    name: *const c_char,
) -> tp_status {
    let set = |options: &mut PlanOptions, name: &str| {
        let parsed = serde_json::from_value(name.into()).or_else(|error| fail(ErrorKind::Usage, error.to_string()));
        parsed.map(|choice| options.weight_nodes = choice)
    };
    // SAFETY: the header's rule for text.
    unsafe { change_by_name(options, name, set) }
}

/// As tp_options_set_scratch, with a formula of the node's operands, such as "4 * inputs[0].shape[2] ** 2".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tp_options_set_scratch_formula(
    options: Option<&mut tp_options>,
    name: *const c_char,
    formula: *const c_char,
) -> tp_status {
    // SAFETY: the header's rule for text.
    unsafe {
        change_by_name(options, name, |options, name| {
            Ok(options.scratch_formulas.insert(name.into(), utf8(formula, "formula")?.into()))
        })
    }
}

/// Unless 0, the caller's inputs lie in the arena too, each until its last reader.
#[unsafe(no_mangle)]
pub extern "C" fn tp_options_set_inputs_in_arena(options: Option<&mut tp_options>, on: i32) -> tp_status {
    change(options, |options| options.inputs_in_arena = on != 0)
}

//! Failures as C sees them: a number for the kind, and a message for each thread. Every call goes through `guard`.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};

use tensorplan::{ErrorKind, Result};

/// TP_OK, or one of the TP_ERROR constants.
pub type tp_status = i32;

/// The call worked.
pub const TP_OK: tp_status = 0;
/// The call itself is wrong, whatever the model.
pub const TP_ERROR_USAGE: tp_status = 1;
/// Nothing has that name or index.
pub const TP_ERROR_NOT_FOUND: tp_status = 2;
/// A file could not be read or written.
pub const TP_ERROR_IO: tp_status = 3;
/// The bytes are damaged, or are not of the kind that they should be.
pub const TP_ERROR_FORMAT: tp_status = 4;
/// The input is valid, but needs something that this library does not do.
pub const TP_ERROR_UNSUPPORTED: tp_status = 5;
/// A graph or its signature breaks a rule.
pub const TP_ERROR_GRAPH: tp_status = 6;
/// A graph has a cycle.
pub const TP_ERROR_CYCLE: tp_status = 7;
/// Shapes cannot agree, or one that is needed is unknown.
pub const TP_ERROR_SHAPE: tp_status = 8;
/// Sizes are missing, contradict each other, or lie outside the model's ranges and guards.
pub const TP_ERROR_BINDING: tp_status = 9;
/// A size does not fit in 64 bits.
pub const TP_ERROR_OVERFLOW: tp_status = 10;
/// A cap on what a file may cost was passed.
pub const TP_ERROR_LIMIT: tp_status = 11;
/// An item is not of the kind that the call needs.
pub const TP_ERROR_TYPE: tp_status = 12;
/// A weight has no bytes that can be read.
pub const TP_ERROR_NO_DATA: tp_status = 13;
/// A plan is unsafe, or was made for another model.
pub const TP_ERROR_PLAN: tp_status = 14;
/// The progress callback asked for the work to stop.
pub const TP_ERROR_INTERRUPTED: tp_status = 15;
/// A bug in tensorplan.
pub const TP_ERROR_INTERNAL: tp_status = 16;
/// No valid size fits the budget.
pub const TP_ERROR_NO_FIT: tp_status = 17;

thread_local! {
    static LAST: RefCell<(tp_status, CString)> = RefCell::default();
}

fn status_of(kind: ErrorKind) -> tp_status {
    match kind {
        ErrorKind::Usage => TP_ERROR_USAGE,
        ErrorKind::NotFound => TP_ERROR_NOT_FOUND,
        ErrorKind::Io => TP_ERROR_IO,
        ErrorKind::Format => TP_ERROR_FORMAT,
        ErrorKind::Unsupported => TP_ERROR_UNSUPPORTED,
        ErrorKind::Graph => TP_ERROR_GRAPH,
        ErrorKind::Cycle => TP_ERROR_CYCLE,
        ErrorKind::Shape => TP_ERROR_SHAPE,
        ErrorKind::Binding => TP_ERROR_BINDING,
        ErrorKind::Overflow => TP_ERROR_OVERFLOW,
        ErrorKind::Limit => TP_ERROR_LIMIT,
        ErrorKind::Type => TP_ERROR_TYPE,
        ErrorKind::NoData => TP_ERROR_NO_DATA,
        ErrorKind::Plan => TP_ERROR_PLAN,
        ErrorKind::Interrupted => TP_ERROR_INTERRUPTED,
        ErrorKind::NoFit => TP_ERROR_NO_FIT,
        _ => TP_ERROR_INTERNAL,
    }
}

/// An error's message, with its hint in this interface's terms.
fn worded(error: &tensorplan::Error) -> String {
    use tensorplan::Hint;
    let call = match error.hint() {
        Some(Hint::GiveShape { .. }) => "tp_sizes_add_shape",
        Some(Hint::GiveValue { .. }) => "tp_sizes_add_value",
        Some(Hint::GiveDims { .. }) => "tp_sizes_add_dim",
        Some(Hint::GiveBounds { .. }) => "tp_sizes_add_bound",
        Some(Hint::LeaveSizeOpen) => "tp_sizes_add_shape_text",
        _ => return error.to_string(),
    };
    format!("{error}, with {call}")
}

/// Runs the body of a call, and records an error or a panic as this thread's last.
pub(crate) fn guard(body: impl FnOnce() -> Result<()>) -> tp_status {
    let (status, message) = match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => return TP_OK,
        Ok(Err(error)) => (status_of(error.kind()), worded(&error)),
        Err(panic) => {
            let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            (TP_ERROR_INTERNAL, format!("a bug in tensorplan: {}", text.unwrap_or("it panicked")))
        }
    };
    let message = CString::new(message.replace('\0', "\\0")).unwrap_or_default();
    // A call from a destructor of an ending thread may find no place for its message. It still gets the status.
    _ = LAST.try_with(|last| last.replace((status, message)));
    status
}

/// The message of this thread's last failure, or "". Borrowed until the thread's next failure.
#[unsafe(no_mangle)]
pub extern "C" fn tp_last_error() -> *const c_char {
    LAST.try_with(|last| last.borrow().1.as_ptr()).unwrap_or(c"".as_ptr())
}

/// The kind of this thread's last failure, or TP_OK if it has had none. Calls that work do not reset it.
#[unsafe(no_mangle)]
pub extern "C" fn tp_last_error_kind() -> tp_status {
    LAST.try_with(|last| last.borrow().0).unwrap_or(TP_OK)
}

/// The release of the library, such as "0.1.0". Borrowed for ever.
#[unsafe(no_mangle)]
pub extern "C" fn tp_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_an_error_of_its_own_thread() {
        assert_eq!(guard(|| panic!("lost \0 {}", 7)), TP_ERROR_INTERNAL);
        assert_eq!(guard(|| Ok(())), TP_OK);
        assert_eq!(LAST.with_borrow(Clone::clone), (TP_ERROR_INTERNAL, c"a bug in tensorplan: lost \\0 7".into()));
        assert_eq!(std::thread::spawn(|| tp_last_error_kind()).join().unwrap(), TP_OK);
    }
}

//! Arguments on their way in, and results on their way out. Handles arrive as `Option<&T>`, so raw pointers are read
//! only here, for text and arrays.

use std::ffi::{CStr, CString, c_char};
use std::mem::MaybeUninit;
use std::sync::OnceLock;

use tensorplan::{Error, ErrorKind, Result};

use crate::status::{guard, tp_status};

pub(crate) fn fail<T>(kind: ErrorKind, message: impl Into<Box<str>>) -> Result<T> {
    Err(Error::new(kind, message))
}

pub(crate) fn given<T>(argument: Option<T>, name: &str) -> Result<T> {
    argument.map_or_else(|| fail(ErrorKind::Usage, format!("{name} is NULL")), Ok)
}

pub(crate) fn at<'a, T>(items: &'a [T], index: usize, what: &str) -> Result<&'a T> {
    let missing = || fail(ErrorKind::NotFound, format!("there is no {what} {index}: the count is {}", items.len()));
    items.get(index).map_or_else(missing, Ok)
}

/// # Safety
/// `text` is null, or ends in NUL and is not changed during `'a`.
pub(crate) unsafe fn c_str<'a>(text: *const c_char, name: &str) -> Result<&'a CStr> {
    // SAFETY: it is not null here, and the caller vouches for the rest.
    given((!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }), name)
}

/// # Safety
/// As [`c_str`].
pub(crate) unsafe fn utf8<'a>(text: *const c_char, name: &str) -> Result<&'a str> {
    // SAFETY: the caller's promise is the same.
    unsafe { c_str(text, name) }?.to_str().or_else(|_| fail(ErrorKind::Usage, format!("{name} is not UTF-8")))
}

/// # Safety
/// `items` is null, or points to `count` items that are not changed during `'a`.
pub(crate) unsafe fn array<'a, T>(items: *const T, count: usize, name: &str) -> Result<&'a [T]> {
    if count == 0 {
        return Ok(&[]);
    }
    given((!items.is_null()).then_some(()), name)?;
    if count > isize::MAX as usize / size_of::<T>() || !items.is_aligned() {
        return fail(ErrorKind::Usage, format!("{name} cannot be an array of {count} items"));
    }
    // SAFETY: it is aligned, not null and not too long, and the caller vouches for the rest.
    Ok(unsafe { std::slice::from_raw_parts(items, count) })
}

/// The places of a call's results.
pub(crate) trait Results {
    type Values: Default;
    fn all_given(&self) -> bool;
    fn set(&mut self, values: Self::Values);
}

impl<T: Default> Results for Option<&mut MaybeUninit<T>> {
    type Values = T;

    fn all_given(&self) -> bool {
        self.is_some()
    }

    fn set(&mut self, value: T) {
        if let Some(place) = self {
            place.write(value);
        }
    }
}

impl<A: Results, B: Results> Results for (A, B) {
    type Values = (A::Values, B::Values);

    fn all_given(&self) -> bool {
        self.0.all_given() && self.1.all_given()
    }

    fn set(&mut self, values: Self::Values) {
        self.0.set(values.0);
        self.1.set(values.1);
    }
}

/// Runs the body of a call that has results. They are zero unless it works.
pub(crate) fn answer<R: Results>(mut results: R, body: impl FnOnce() -> Result<R::Values>) -> tp_status {
    guard(|| {
        results.set(Default::default());
        given(results.all_given().then_some(()), "the pointer for a result")?;
        results.set(body()?);
        Ok(())
    })
}

pub(crate) fn owned<T>(handle: T) -> *mut T {
    Box::into_raw(Box::new(handle))
}

pub(crate) fn release<T>(handle: Option<Box<T>>) {
    guard(|| {
        drop(handle);
        Ok(())
    });
}

pub(crate) fn span<T>(items: &[T]) -> (*const T, usize) {
    (if items.is_empty() { std::ptr::null() } else { items.as_ptr() }, items.len())
}

/// What `cell` holds, made now if need be. A failure is not kept.
pub(crate) fn cached<T>(cell: &OnceLock<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(made) => Ok(made),
        None => make().map(|made| cell.get_or_init(|| made)),
    }
}

/// Text with a NUL after it.
pub(crate) struct Text(Box<str>);

impl Text {
    pub(crate) fn new(text: impl std::fmt::Display) -> Self {
        Self(format!("{text}\0").into())
    }

    /// Messages for people, which lose nothing if a NUL is spelled out.
    pub(crate) fn messages(messages: &[String]) -> Vec<Self> {
        messages.iter().map(|message| Self::new(message.replace('\0', "\\0"))).collect()
    }

    pub(crate) fn as_str(&self) -> &str {
        self.0.strip_suffix('\0').unwrap_or_default()
    }

    /// Text that C would see cut short is refused, since its start could be the name of something else.
    pub(crate) fn pointer(&self) -> Result<*const c_char> {
        if self.as_str().contains('\0') {
            return fail(ErrorKind::Unsupported, format!("{:?} holds a NUL, so it is no C string", self.as_str()));
        }
        Ok(self.0.as_ptr().cast())
    }
}

pub(crate) fn owned_text(text: String) -> Result<*mut c_char> {
    CString::new(text).map(CString::into_raw).or_else(|error| fail(ErrorKind::Unsupported, error.to_string()))
}

/// Frees owned text. NULL is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tp_text_free(text: *mut c_char) {
    if !text.is_null() {
        // SAFETY: owned text comes from `owned_text`, and the header says to free it once.
        drop(unsafe { CString::from_raw(text) });
    }
}

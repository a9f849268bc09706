//! The sizes that a caller gives. They are only collected here, and are judged when a plan is made of them.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use tensorplan::{Bindings, Result, Size};

use crate::boundary::{answer, array, given, owned, release, utf8};
use crate::status::{guard, tp_status};

/// Sizes for a model's inputs. Those that are neither given nor implied by the guards are the example's.
#[derive(Default)]
pub struct tp_sizes(pub(crate) Bindings);

fn between(least: i64, most: i64) -> Size {
    if least == most { Size::Fixed(least) } else { Size::Range(least, most) }
}

/// # Safety
/// `name` follows the header's rule for text.
unsafe fn add<T>(
    sizes: Option<&mut tp_sizes>,
    name: *const c_char,
    what: impl FnOnce() -> Result<T>,
    how: impl FnOnce(Bindings, &str, T) -> Bindings,
) -> tp_status {
    guard(|| {
        // SAFETY: the caller's promise is the same.
        let (sizes, name, what) = (given(sizes, "sizes")?, unsafe { utf8(name, "name") }?, what()?);
        sizes.0 = how(std::mem::take(&mut sizes.0), name, what);
        Ok(())
    })
}

/// No sizes. Owned: tp_sizes_free.
#[unsafe(no_mangle)]
pub extern "C" fn tp_sizes_new(sizes: Option<&mut MaybeUninit<*mut tp_sizes>>) -> tp_status {
    answer(sizes, || Ok(owned(tp_sizes::default())))
}

/// NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn tp_sizes_free(sizes: Option<Box<tp_sizes>>) {
    release(sizes);
}

/// Forgets all that was added.
#[unsafe(no_mangle)]
pub extern "C" fn tp_sizes_clear(sizes: Option<&mut tp_sizes>) -> tp_status {
    guard(|| given(sizes, "sizes").map(|sizes| sizes.0 = Bindings::new()))
}

/// The shape of the input with that name, or of each that matches a pattern with * and ?.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tp_sizes_add_shape(
    sizes: Option<&mut tp_sizes>,
    name: *const c_char,
    dims: *const i64,
    rank: usize,
) -> tp_status {
    // SAFETY: the caller's promises are the same.
    unsafe { tp_sizes_add_shape_range(sizes, name, dims, dims, rank) }
}

/// For a dynamic plan: a shape in which each dim is from least to most, both included.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tp_sizes_add_shape_range(
    sizes: Option<&mut tp_sizes>,
    name: *const c_char,
    least: *const i64,
    most: *const i64,
    rank: usize,
) -> tp_status {
    // SAFETY: the header's rules for text and arrays.
    unsafe {
        let ends = || Result::<_>::Ok(array(least, rank, "the array of dims")?.iter().zip(array(most, rank, "most")?));
        add(sizes, name, || Ok(ends()?.map(|(least, most)| between(*least, *most))), Bindings::shape)
    }
}

/// A shape whose dims are expressions of variables, such as "8" or "P + 1".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tp_sizes_add_shape_text(
    sizes: Option<&mut tp_sizes>,
    name: *const c_char,
    dims: *const *const c_char,
    rank: usize,
) -> tp_status {
    // SAFETY: the header's rules for text and arrays.
    unsafe {
        let dims = || array(dims, rank, "dims")?.iter().map(|&dim| utf8(dim, "a dim")).collect::<Result<Vec<_>>>();
        add(sizes, name, dims, Bindings::shape)
    }
}

/// The value of an integer input. Least and most differ only for a dynamic plan.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tp_sizes_add_value(
    sizes: Option<&mut tp_sizes>,
    name: *const c_char,
    least: i64,
    most: i64,
) -> tp_status {
    // SAFETY: the header's rule for text.
    unsafe { add(sizes, name, || Ok(between(least, most)), Bindings::value) }
}

/// The value of a variable, or of a symbol of the model. Least and most differ only for a dynamic plan.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tp_sizes_add_dim(
    sizes: Option<&mut tp_sizes>,
    name: *const c_char,
    least: i64,
    most: i64,
) -> tp_status {
    // SAFETY: the header's rule for text.
    unsafe { add(sizes, name, || Ok(between(least, most)), Bindings::dim) }
}

/// The most that a size which depends on data will be. It is named by its symbol, or by a tensor that has it as a dim.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tp_sizes_add_bound(sizes: Option<&mut tp_sizes>, name: *const c_char, most: i64) -> tp_status {
    // SAFETY: the header's rule for text.
    unsafe { add(sizes, name, || Ok(most), Bindings::bound) }
}

//! The options of every search, with one setter each so that more can come. Values are judged when they are used.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;

use tensorplan::order::Policy;
use tensorplan::{PlanOptions, Result, Watch};

use crate::boundary::{Text, answer, array, given, owned, release, utf8};
use crate::status::{guard, tp_status};

/// How to plan. Every option that relies on the runtime is off by default.
#[derive(Default)]
pub struct tp_options(pub(crate) PlanOptions);

/// Hears of a search: its stage ("order", "pack", "fit" or "shrink", borrowed for the call), the share of its budget
/// that is spent, the best bytes so far and their bound. It returns 0 to go on, and must neither throw nor jump out.
pub type tp_progress =
    Option<unsafe extern "C" fn(context: *mut c_void, stage: *const c_char, spent: f64, best: u64, bound: u64) -> i32>;

pub(crate) fn change(options: Option<&mut tp_options>, how: impl FnOnce(&mut PlanOptions)) -> tp_status {
    guard(|| given(options, "options").map(|options| how(&mut options.0)))
}

/// # Safety
/// `name` follows the header's rule for text.
pub(crate) unsafe fn change_by_name<T>(
    options: Option<&mut tp_options>,
    name: *const c_char,
    how: impl FnOnce(&mut PlanOptions, &str) -> Result<T>,
) -> tp_status {
    // SAFETY: the caller's promise is the same.
    guard(|| how(&mut given(options, "options")?.0, unsafe { utf8(name, "name") }?).map(drop))
}

/// The default options. Owned: tp_options_free.
#[unsafe(no_mangle)]
pub extern "C" fn tp_options_new(options: Option<&mut MaybeUninit<*mut tp_options>>) -> tp_status {
    answer(options, || Ok(owned(tp_options::default())))
}

/// NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn tp_options_free(options: Option<Box<tp_options>>) {
    release(options);
}

/// "memory" (the default), "file", "depth_first" or "largest_first".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tp_options_set_order(options: Option<&mut tp_options>, name: *const c_char) -> tp_status {
    // SAFETY: the header's rule for text.
    unsafe { change_by_name(options, name, |options, name| name.parse().map(|order| options.order = order)) }
}

/// Orders by one number for each top-level node. The ready node with the smallest goes next.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tp_options_set_priorities(
    options: Option<&mut tp_options>,
    priorities: *const f64,
    count: usize,
) -> tp_status {
    guard(|| {
        // SAFETY: the header's rule for arrays.
        given(options, "options")?.0.order =
            Policy::Priority(unsafe { array(priorities, count, "priorities") }?.into());
        Ok(())
    })
}

/// Scales the searches' work budgets. The default is 1, and 0 searches nothing.
#[unsafe(no_mangle)]
pub extern "C" fn tp_options_set_effort(options: Option<&mut tp_options>, effort: f64) -> tp_status {
    change(options, |options| options.effort = effort)
}

/// Keeps the callback and its context, and calls it from within each call that plans with these options. NULL for the
/// callback removes it, and the context may be anything.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tp_options_set_progress(
    options: Option<&mut tp_options>,
    callback: tp_progress,
    context: *mut c_void,
) -> tp_status {
    let address = context.expose_provenance();
    let watch = callback.map(|callback| {
        Watch::new(move |now| {
            let (context, stage) = (std::ptr::with_exposed_provenance_mut(address), Text::new(now.stage));
            // SAFETY: the caller gave this callback for this context, and `stage` outlives the call.
            stage
                .pointer()
                .is_ok_and(|stage| unsafe { callback(context, stage, now.spent, now.best_bytes, now.bound_bytes) == 0 })
        })
    });
    change(options, |options| options.watch = watch.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use tensorplan::ErrorKind;
    use tensorplan::pack::{Item, Options, pack};

    use super::*;
    use crate::status::TP_OK;

    unsafe extern "C" fn stop(heard: *mut c_void, stage: *const c_char, _: f64, _: u64, _: u64) -> i32 {
        // SAFETY: the test's context is a `String`, and the stage is text.
        unsafe { *heard.cast::<String>() = utf8(stage, "stage").unwrap().into() };
        1
    }

    // No fixture is searched for long enough to report progress, so the packer is given the watch directly.
    #[test]
    fn the_callback_gets_its_context_and_stops_the_search() {
        let (mut options, mut heard) = (tp_options::default(), String::new());
        // SAFETY: `heard` outlives the search.
        assert_eq!(unsafe { tp_options_set_progress(Some(&mut options), Some(stop), (&raw mut heard).cast()) }, TP_OK);
        let item = |at: i64| Item::new(at, at + 1 + at * at % 61, 1 + (at * 7919 % 1009) as u64);
        let mut packing = Options::default();
        packing.watch = options.0.watch;
        let stopped = pack(&(0..1000).map(item).collect::<Vec<_>>(), &packing);
        assert_eq!((stopped.err().map(|error| error.kind()), &*heard), (Some(ErrorKind::Interrupted), "pack"));
    }
}

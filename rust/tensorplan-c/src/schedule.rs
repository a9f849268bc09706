//! An order and offsets for a bare graph, and the check of any planner's.

use std::mem::MaybeUninit;

use tensorplan::ErrorKind;
use tensorplan::schedule::{self, Schedule};

use crate::bare::tp_bare_graph;
use crate::boundary::{answer, array, at, fail, given, owned, release, span};
use crate::options::tp_options;
use crate::status::{guard, tp_status};

/// When each node of a bare graph runs, and where each buffer lies.
pub struct tp_schedule(Schedule);

/// Makes the banks together as small as can be found. Of the options, which may be NULL, only the order, the effort
/// and the progress callback count. Owned: tp_schedule_free.
#[unsafe(no_mangle)]
pub extern "C" fn tp_schedule_new(
    graph: Option<&tp_bare_graph>,
    options: Option<&tp_options>,
    schedule: Option<&mut MaybeUninit<*mut tp_schedule>>,
) -> tp_status {
    answer(schedule, || {
        let mut wanted = schedule::Options::default();
        if let Some(tp_options(options)) = options {
            wanted.order = options.order.clone();
            wanted.effort = options.effort;
            wanted.watch = options.watch.clone();
        }
        Ok(owned(tp_schedule(schedule::schedule(&given(graph, "graph")?.0, &wanted)?)))
    })
}

/// NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn tp_schedule_free(schedule: Option<Box<tp_schedule>>) {
    release(schedule);
}

/// The nodes' indices, in the order in which to run them. Borrowed from the schedule.
#[unsafe(no_mangle)]
pub extern "C" fn tp_schedule_order(
    schedule: Option<&tp_schedule>,
    order: Option<&mut MaybeUninit<*const u32>>,
    count: Option<&mut MaybeUninit<usize>>,
) -> tp_status {
    answer((order, count), || Ok(span(&given(schedule, "schedule")?.0.order)))
}

/// Where each buffer starts in its bank. Borrowed from the schedule.
#[unsafe(no_mangle)]
pub extern "C" fn tp_schedule_offsets(
    schedule: Option<&tp_schedule>,
    offsets: Option<&mut MaybeUninit<*const u64>>,
    count: Option<&mut MaybeUninit<usize>>,
) -> tp_status {
    answer((offsets, count), || Ok(span(&given(schedule, "schedule")?.0.offsets)))
}

/// One more than the highest bank that a buffer names, and at least 1.
#[unsafe(no_mangle)]
pub extern "C" fn tp_schedule_bank_count(
    schedule: Option<&tp_schedule>,
    count: Option<&mut MaybeUninit<usize>>,
) -> tp_status {
    answer(count, || Ok(given(schedule, "schedule")?.0.banks.len()))
}

/// The bytes to allocate for a bank, and what no order and no offsets can be below.
#[unsafe(no_mangle)]
pub extern "C" fn tp_schedule_bank_bytes(
    schedule: Option<&tp_schedule>,
    bank: usize,
    size: Option<&mut MaybeUninit<u64>>,
    lower_bound: Option<&mut MaybeUninit<u64>>,
) -> tp_status {
    answer((size, lower_bound), || {
        at(&given(schedule, "schedule")?.0.banks, bank, "bank").map(|bank| (bank.size, bank.lower_bound))
    })
}

/// Checks any planner's order, offsets and bytes for each bank. TP_ERROR_PLAN, naming what is at fault, unless they
/// are safe.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tp_bare_graph_verify(
    graph: Option<&tp_bare_graph>,
    order: *const u32,
    node_count: usize,
    offsets: *const u64,
    buffer_count: usize,
    bank_sizes: *const u64,
    bank_count: usize,
) -> tp_status {
    guard(|| {
        // SAFETY: the header's rule for arrays.
        let (order, offsets, sizes) = unsafe {
            (
                array(order, node_count, "order")?,
                array(offsets, buffer_count, "offsets")?,
                array(bank_sizes, bank_count, "bank_sizes")?,
            )
        };
        for (bank, needed) in schedule::verify(&given(graph, "graph")?.0, order, offsets)?.into_iter().enumerate() {
            let size = sizes.get(bank).copied().unwrap_or(0);
            if size < needed {
                return fail(ErrorKind::Plan, format!("bank {bank} has {size} bytes, but its buffers need {needed}"));
            }
        }
        Ok(())
    })
}

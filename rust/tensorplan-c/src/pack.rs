//! Offsets for buffers whose lifetimes the caller already knows.

use std::mem::MaybeUninit;

use tensorplan::pack::{self, Item, Packing};

use crate::boundary::{answer, array, given, owned, release, span};
use crate::options::tp_options;
use crate::status::tp_status;

/// The lowest packing found. Buffers that are live together share no byte.
pub struct tp_packing(Packing);

/// Packs `count` buffers, each live from its lower step up to, but not including, its upper one. Offsets are multiples
/// of the alignment. The search stops at the first packing within the capacity, or for 0 looks for the lowest. Of the
/// options, which may be NULL, only the effort and the progress callback count. Owned: tp_packing_free.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tp_packing_new(
    lower: *const i64,
    upper: *const i64,
    size: *const u64,
    count: usize,
    alignment: u64,
    capacity: u64,
    options: Option<&tp_options>,
    packing: Option<&mut MaybeUninit<*mut tp_packing>>,
) -> tp_status {
    answer(packing, || {
        // SAFETY: the header's rule for arrays.
        let rows = unsafe {
            array(lower, count, "lower")?.iter().zip(array(upper, count, "upper")?).zip(array(size, count, "size")?)
        };
        let items: Vec<_> = rows.map(|((&lower, &upper), &size)| Item::new(lower, upper, size)).collect();
        let mut wanted = pack::Options::default();
        wanted.alignment = alignment;
        wanted.capacity = (capacity > 0).then_some(capacity);
        if let Some(tp_options(options)) = options {
            wanted.effort = options.effort;
            wanted.watch = options.watch.clone();
        }
        Ok(owned(tp_packing(pack::pack(&items, &wanted)?)))
    })
}

/// NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn tp_packing_free(packing: Option<Box<tp_packing>>) {
    release(packing);
}

/// Where each buffer starts, in the order given. Borrowed from the packing.
#[unsafe(no_mangle)]
pub extern "C" fn tp_packing_offsets(
    packing: Option<&tp_packing>,
    offsets: Option<&mut MaybeUninit<*const u64>>,
    count: Option<&mut MaybeUninit<usize>>,
) -> tp_status {
    answer((offsets, count), || Ok(span(&given(packing, "packing")?.0.offsets)))
}

/// The end of the highest buffer, which may be above the capacity, and what no packing can be below.
#[unsafe(no_mangle)]
pub extern "C" fn tp_packing_bytes(
    packing: Option<&tp_packing>,
    height: Option<&mut MaybeUninit<u64>>,
    lower_bound: Option<&mut MaybeUninit<u64>>,
) -> tp_status {
    answer((height, lower_bound), || given(packing, "packing").map(|it| (it.0.height, it.0.lower_bound)))
}

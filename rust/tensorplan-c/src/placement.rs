//! Where one tensor of a plan lies. What the plan does not know is an error here, and never a number to add to a pointer.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use tensorplan::{ErrorKind, Placement, Result};

use crate::boundary::{Text, answer, fail, given, span};
use crate::status::tp_status;

/// The runtime must copy the tensor into its own buffer, even at sizes where the operator would give a view.
pub const TP_FLAG_COPY: u32 = 1;
/// The operator may return the memory of one of its inputs, and leave the buffer unused.
pub const TP_FLAG_MAY_ALIAS: u32 = 2;

/// Where one tensor lies, and how. Always borrowed from the plan.
pub struct tp_placement {
    placement: Placement,
    offset: Option<u64>,
    name: Text,
    dtype: Text,
    place: Text,
    storage: Option<Text>,
}

impl tp_placement {
    pub(crate) fn new(name: &str, placement: &Placement, offset: Option<u64>) -> Self {
        Self {
            placement: placement.clone(),
            offset,
            name: Text::new(name),
            dtype: Text::new(placement.dtype()),
            place: Text::new(placement.place().name()),
            storage: placement.storage().map(Text::new),
        }
    }

    fn ranked(&self) -> Result<&Placement> {
        self.known(self.placement.has_rank().then_some(&self.placement), "rank")
    }

    fn known<T>(&self, part: Option<T>, what: &str) -> Result<T> {
        part.map_or_else(|| fail(ErrorKind::NotFound, format!("the plan has no {what} for {}", self.name.as_str())), Ok)
    }
}

/// The name of its value. Borrowed from the plan.
#[unsafe(no_mangle)]
pub extern "C" fn tp_placement_name(
    placement: Option<&tp_placement>,
    name: Option<&mut MaybeUninit<*const c_char>>,
) -> tp_status {
    answer(name, || given(placement, "placement")?.name.pointer())
}

/// Whose memory it lies in: "arena", "input" (an input or weight; in a subgraph, something of the graph around it),
/// "constant", "output", "state", "load", "fused" or "unbounded". Borrowed from the plan.
#[unsafe(no_mangle)]
pub extern "C" fn tp_placement_place(
    placement: Option<&tp_placement>,
    place: Option<&mut MaybeUninit<*const c_char>>,
) -> tp_status {
    answer(place, || given(placement, "placement")?.place.pointer())
}

/// The offset in the arena of its first element. TP_ERROR_NOT_FOUND if it lies elsewhere, or that depends on data.
#[unsafe(no_mangle)]
pub extern "C" fn tp_placement_offset(
    placement: Option<&tp_placement>,
    offset: Option<&mut MaybeUninit<u64>>,
) -> tp_status {
    answer(offset, || given(placement, "placement").and_then(|it| it.known(it.offset, "offset in the arena")))
}

/// The index of its buffer among tp_plan_offsets. TP_ERROR_NOT_FOUND if it lies outside the arena.
#[unsafe(no_mangle)]
pub extern "C" fn tp_placement_buffer(
    placement: Option<&tp_placement>,
    index: Option<&mut MaybeUninit<usize>>,
) -> tp_status {
    answer(index, || given(placement, "placement").and_then(|it| it.known(it.placement.buffer(), "buffer")))
}

/// The name of the value whose memory it is: its own, or that of the first in a chain of views. TP_ERROR_NOT_FOUND if
/// the plan does not say. Borrowed from the plan.
#[unsafe(no_mangle)]
pub extern "C" fn tp_placement_storage(
    placement: Option<&tp_placement>,
    name: Option<&mut MaybeUninit<*const c_char>>,
) -> tp_status {
    answer(name, || given(placement, "placement").and_then(|it| it.known(it.storage.as_ref(), "storage")?.pointer()))
}

/// Where its first element lies in its buffer or other storage. TP_ERROR_NOT_FOUND if that depends on data.
#[unsafe(no_mangle)]
pub extern "C" fn tp_placement_byte_offset(
    placement: Option<&tp_placement>,
    offset: Option<&mut MaybeUninit<u64>>,
) -> tp_status {
    answer(offset, || given(placement, "placement").and_then(|it| it.known(it.placement.byte_offset(), "byte offset")))
}

/// Its element type, such as "float32". Borrowed from the plan.
#[unsafe(no_mangle)]
pub extern "C" fn tp_placement_dtype(
    placement: Option<&tp_placement>,
    dtype: Option<&mut MaybeUninit<*const c_char>>,
) -> tp_status {
    answer(dtype, || given(placement, "placement")?.dtype.pointer())
}

/// The size of each dim; -1 where it depends on data. TP_ERROR_NOT_FOUND if even the rank does. Borrowed from the plan.
#[unsafe(no_mangle)]
pub extern "C" fn tp_placement_shape(
    placement: Option<&tp_placement>,
    dims: Option<&mut MaybeUninit<*const i64>>,
    rank: Option<&mut MaybeUninit<usize>>,
) -> tp_status {
    answer((dims, rank), || Ok(span(given(placement, "placement")?.ranked()?.shape())))
}

/// The most that each dim can be; -1 where there is no bound. Borrowed from the plan.
#[unsafe(no_mangle)]
pub extern "C" fn tp_placement_max_shape(
    placement: Option<&tp_placement>,
    dims: Option<&mut MaybeUninit<*const i64>>,
    rank: Option<&mut MaybeUninit<usize>>,
) -> tp_status {
    answer((dims, rank), || Ok(span(given(placement, "placement")?.ranked()?.max_shape())))
}

/// The stride of each dim in elements; -1 where it depends on data. TP_ERROR_NOT_FOUND if the kernel may choose any
/// dense layout. Borrowed from the plan.
#[unsafe(no_mangle)]
pub extern "C" fn tp_placement_strides(
    placement: Option<&tp_placement>,
    strides: Option<&mut MaybeUninit<*const i64>>,
    rank: Option<&mut MaybeUninit<usize>>,
) -> tp_status {
    answer((strides, rank), || {
        given(placement, "placement").and_then(|it| it.known(it.placement.strides(), "strides").map(span))
    })
}

/// The sum of the TP_FLAG constants that hold for it.
#[unsafe(no_mangle)]
pub extern "C" fn tp_placement_flags(
    placement: Option<&tp_placement>,
    flags: Option<&mut MaybeUninit<u32>>,
) -> tp_status {
    answer(flags, || {
        let placement = &given(placement, "placement")?.placement;
        Ok(u32::from(placement.is_copy()) * TP_FLAG_COPY + u32::from(placement.may_alias()) * TP_FLAG_MAY_ALIAS)
    })
}

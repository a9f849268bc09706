//! Plans at one size. A subgraph's plan is a handle of the same type, so one loop in C runs any level.

use std::collections::HashMap;
use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::sync::OnceLock;

use tensorplan::{BlockPlan, Buffer, ErrorKind, Plan, Result};

use crate::boundary::{Text, answer, at, fail, given, owned, owned_text, release, span, utf8};
use crate::model::tp_model;
use crate::options::tp_options;
use crate::placement::tp_placement;
use crate::plan_options::planning;
use crate::sizes::tp_sizes;
use crate::status::{guard, tp_status};

/// An order of nodes, and a place in memory for every tensor.
pub struct tp_plan {
    plan: Plan,
    /// The way down to a subgraph's plan. Empty at the top level.
    path: Vec<usize>,
    details: OnceLock<Details>,
}

/// What a caller that reads only the arena's size and the offsets never pays for.
struct Details {
    offsets: Vec<u64>,
    placements: Vec<tp_placement>,
    by_name: HashMap<String, usize>,
    scratch: HashMap<usize, (u64, u64)>,
    subgraphs: HashMap<(usize, usize), tp_plan>,
    warnings: Vec<Text>,
    needs_bounds: Vec<Text>,
}

impl tp_plan {
    pub(crate) fn owned(plan: Plan) -> *mut Self {
        owned(Self { plan, path: Vec::new(), details: OnceLock::new() })
    }

    fn block(&self) -> &BlockPlan {
        self.path.iter().fold(&*self.plan, |block, &index| &block.subgraphs()[index].plan)
    }

    pub(crate) fn whole(&self) -> Result<&Plan> {
        if self.path.is_empty() {
            Ok(&self.plan)
        } else {
            fail(ErrorKind::Usage, "this is a subgraph's plan, and the call needs a whole one")
        }
    }

    fn buffer(&self, index: usize) -> Result<&Buffer> {
        at(self.block().buffers(), index, "buffer")
    }

    fn details(&self) -> &Details {
        self.details.get_or_init(|| {
            let block = self.block();
            let inner = |index| Self {
                plan: self.plan.clone(),
                path: [&self.path[..], &[index]].concat(),
                details: OnceLock::new(),
            };
            Details {
                offsets: block.buffers().iter().map(|buffer| buffer.offset).collect(),
                placements: block
                    .placements()
                    .map(|(name, it)| tp_placement::new(name, it, block.offset_of(name)))
                    .collect(),
                by_name: block.placements().map(|(name, _)| name.into()).zip(0..).collect(),
                scratch: block
                    .buffers()
                    .iter()
                    .filter_map(|it| Some((it.node? as usize, (it.offset, it.bytes))))
                    .collect(),
                subgraphs: (0..)
                    .zip(block.subgraphs())
                    .map(|(at, it)| ((it.node as usize, it.index as usize), inner(at)))
                    .collect(),
                warnings: Text::messages(self.whole().map_or(&[], Plan::warnings)),
                needs_bounds: self.whole().map_or(&[][..], Plan::needs_bounds).iter().map(Text::new).collect(),
            }
        })
    }
}

/// Plans a model. NULL sizes are the example's, and NULL options are the defaults, which for a .tflite model are TFLite
/// Micro's rules. Owned: tp_plan_free.
#[unsafe(no_mangle)]
pub extern "C" fn tp_plan_new(
    model: Option<&tp_model>,
    sizes: Option<&tp_sizes>,
    options: Option<&tp_options>,
    plan: Option<&mut MaybeUninit<*mut tp_plan>>,
) -> tp_status {
    answer(plan, || {
        let model = &given(model, "model")?.model;
        model.plan(&sizes.unwrap_or(&tp_sizes::default()).0, &planning(options, model)?).map(tp_plan::owned)
    })
}

/// Loads what tp_plan_to_json of any release wrote. Only tp_plan_verify says whether it is safe. Owned: tp_plan_free.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tp_plan_from_json(
    json: *const c_char,
    plan: Option<&mut MaybeUninit<*mut tp_plan>>,
) -> tp_status {
    // SAFETY: the header's rule for text.
    answer(plan, || Plan::from_json(unsafe { utf8(json, "json") }?).map(tp_plan::owned))
}

/// The saved form of a whole plan, with the sizes and options that it was made for. Owned: tp_text_free.
#[unsafe(no_mangle)]
pub extern "C" fn tp_plan_to_json(plan: Option<&tp_plan>, json: Option<&mut MaybeUninit<*mut c_char>>) -> tp_status {
    answer(json, || owned_text(given(plan, "plan")?.whole()?.to_json()))
}

/// Frees a plan, and all that is borrowed from it. NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn tp_plan_free(plan: Option<Box<tp_plan>>) {
    release(plan);
}

/// Replays a whole plan against a model. TP_ERROR_PLAN, naming the nodes or buffers at fault, unless it is safe.
#[unsafe(no_mangle)]
pub extern "C" fn tp_plan_verify(plan: Option<&tp_plan>, model: Option<&tp_model>) -> tp_status {
    guard(|| given(model, "model")?.model.verify(given(plan, "plan")?.whole()?))
}

/// The bytes to allocate, at an address that is a multiple of the alignment.
#[unsafe(no_mangle)]
pub extern "C" fn tp_plan_arena_bytes(plan: Option<&tp_plan>, bytes: Option<&mut MaybeUninit<u64>>) -> tp_status {
    answer(bytes, || {
        given(plan, "plan").map(|plan| plan.whole().map_or_else(|_| plan.block().arena_bytes(), Plan::arena_bytes))
    })
}

/// The alignment that it was made for.
#[unsafe(no_mangle)]
pub extern "C" fn tp_plan_alignment(plan: Option<&tp_plan>, alignment: Option<&mut MaybeUninit<u64>>) -> tp_status {
    answer(alignment, || Ok(given(plan, "plan")?.plan.options().alignment))
}

/// The most that is live at one step of its order.
#[unsafe(no_mangle)]
pub extern "C" fn tp_plan_peak_bytes(plan: Option<&tp_plan>, bytes: Option<&mut MaybeUninit<u64>>) -> tp_status {
    answer(bytes, || Ok(given(plan, "plan")?.block().peak_bytes()))
}

/// What no order of its buffers can be below.
#[unsafe(no_mangle)]
pub extern "C" fn tp_plan_lower_bound_bytes(plan: Option<&tp_plan>, bytes: Option<&mut MaybeUninit<u64>>) -> tp_status {
    answer(bytes, || Ok(given(plan, "plan")?.block().lower_bound_bytes()))
}

/// One part of a whole plan's resident memory: "weights", "precomputed", "state", "inputs", "outputs", "arena",
/// "total" or "presumed_tied".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tp_plan_footprint(
    plan: Option<&tp_plan>,
    part: *const c_char,
    bytes: Option<&mut MaybeUninit<u64>>,
) -> tp_status {
    answer(bytes, || {
        // SAFETY: the header's rule for text.
        let (plan, part) = (given(plan, "plan")?.whole()?, unsafe { utf8(part, "part") }?);
        let bytes = serde_json::json!(plan.footprint())[part].as_u64();
        bytes.map_or_else(|| fail(ErrorKind::NotFound, format!("the footprint has no part called {part:?}")), Ok)
    })
}

/// How many warnings it has, of unknown operators and the like. A subgraph's plan has none.
#[unsafe(no_mangle)]
pub extern "C" fn tp_plan_warning_count(plan: Option<&tp_plan>, count: Option<&mut MaybeUninit<usize>>) -> tp_status {
    answer(count, || Ok(given(plan, "plan")?.details().warnings.len()))
}

/// One of them. Borrowed from the plan.
#[unsafe(no_mangle)]
pub extern "C" fn tp_plan_warning(
    plan: Option<&tp_plan>,
    index: usize,
    warning: Option<&mut MaybeUninit<*const c_char>>,
) -> tp_status {
    answer(warning, || at(&given(plan, "plan")?.details().warnings, index, "warning")?.pointer())
}

/// For each step, the position in the file of the node to run. Borrowed from the plan.
#[unsafe(no_mangle)]
pub extern "C" fn tp_plan_order(
    plan: Option<&tp_plan>,
    positions: Option<&mut MaybeUninit<*const u32>>,
    count: Option<&mut MaybeUninit<usize>>,
) -> tp_status {
    answer((positions, count), || Ok(span(given(plan, "plan")?.block().order())))
}

/// The positions of the nodes that are run at load or fused, if the options ask for either. Borrowed from the plan.
#[unsafe(no_mangle)]
pub extern "C" fn tp_plan_weight_only_nodes(
    plan: Option<&tp_plan>,
    positions: Option<&mut MaybeUninit<*const u32>>,
    count: Option<&mut MaybeUninit<usize>>,
) -> tp_status {
    answer((positions, count), || Ok(span(given(plan, "plan")?.block().weight_only_nodes())))
}

/// Each buffer's offset. A resolved plan has these and its arena's size at once, and works the rest out on first use.
/// Borrowed from the plan.
#[unsafe(no_mangle)]
pub extern "C" fn tp_plan_offsets(
    plan: Option<&tp_plan>,
    offsets: Option<&mut MaybeUninit<*const u64>>,
    count: Option<&mut MaybeUninit<usize>>,
) -> tp_status {
    answer((offsets, count), || {
        given(plan, "plan").map(|plan| span(plan.whole().map_or_else(|_| &plan.details().offsets[..], Plan::offsets)))
    })
}

/// The size of a buffer, rounded up to the alignment.
#[unsafe(no_mangle)]
pub extern "C" fn tp_plan_buffer_bytes(
    plan: Option<&tp_plan>,
    index: usize,
    bytes: Option<&mut MaybeUninit<u64>>,
) -> tp_status {
    answer(bytes, || Ok(given(plan, "plan")?.buffer(index)?.bytes))
}

/// The first and the last step at which a buffer is live.
#[unsafe(no_mangle)]
pub extern "C" fn tp_plan_buffer_steps(
    plan: Option<&tp_plan>,
    index: usize,
    first: Option<&mut MaybeUninit<usize>>,
    last: Option<&mut MaybeUninit<usize>>,
) -> tp_status {
    answer((first, last), || given(plan, "plan")?.buffer(index).map(|it| (it.first as usize, it.last as usize)))
}

/// The index of the buffer that a buffer overwrites in place, or -1.
#[unsafe(no_mangle)]
pub extern "C" fn tp_plan_buffer_reuses(
    plan: Option<&tp_plan>,
    index: usize,
    donor: Option<&mut MaybeUninit<i64>>,
) -> tp_status {
    answer(donor, || Ok(given(plan, "plan")?.buffer(index)?.reuses.map_or(-1, i64::from)))
}

/// The buffer for the workspace and the subgraphs of the node at a position. Both are 0 if it has none.
#[unsafe(no_mangle)]
pub extern "C" fn tp_plan_scratch(
    plan: Option<&tp_plan>,
    position: usize,
    offset: Option<&mut MaybeUninit<u64>>,
    bytes: Option<&mut MaybeUninit<u64>>,
) -> tp_status {
    answer((offset, bytes), || {
        let plan = given(plan, "plan")?;
        at(plan.block().order(), position, "node")?;
        Ok(plan.details().scratch.get(&position).copied().unwrap_or_default())
    })
}

/// The plan of one subgraph of the node at a position. Its offsets count from the start of that node's scratch.
/// TP_ERROR_NOT_FOUND also for a subgraph that cannot run at these sizes. Borrowed from the plan.
#[unsafe(no_mangle)]
pub extern "C" fn tp_plan_subgraph(
    plan: Option<&tp_plan>,
    position: usize,
    index: usize,
    inner: Option<&mut MaybeUninit<*const tp_plan>>,
) -> tp_status {
    answer(inner, || match given(plan, "plan")?.details().subgraphs.get(&(position, index)) {
        Some(inner) => Ok(inner),
        None => fail(ErrorKind::NotFound, format!("there is no plan for subgraph {index} of node {position}")),
    })
}

/// How many tensors it places, inputs and weights included.
#[unsafe(no_mangle)]
pub extern "C" fn tp_plan_placement_count(plan: Option<&tp_plan>, count: Option<&mut MaybeUninit<usize>>) -> tp_status {
    answer(count, || Ok(given(plan, "plan")?.block().placements().len()))
}

/// One of them. Borrowed from the plan.
#[unsafe(no_mangle)]
pub extern "C" fn tp_plan_placement(
    plan: Option<&tp_plan>,
    index: usize,
    placement: Option<&mut MaybeUninit<*const tp_placement>>,
) -> tp_status {
    answer(placement, || Ok(at(&given(plan, "plan")?.details().placements, index, "placement")?))
}

/// Where the value with that name lies. TP_ERROR_NOT_FOUND for one that is no tensor, such as a size. Borrowed from
/// the plan.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tp_plan_find(
    plan: Option<&tp_plan>,
    name: *const c_char,
    placement: Option<&mut MaybeUninit<*const tp_placement>>,
) -> tp_status {
    answer(placement, || {
        // SAFETY: the header's rule for text.
        let (details, name) = (given(plan, "plan")?.details(), unsafe { utf8(name, "name") }?);
        match details.by_name.get(name) {
            Some(&index) => Ok(at(&details.placements, index, "placement")?),
            None => fail(ErrorKind::NotFound, format!("the plan has no tensor called {name:?}")),
        }
    })
}

/// How many sizes depend on data and have no bound. Unless it is 0, some tensors are not in the arena.
#[unsafe(no_mangle)]
pub extern "C" fn tp_plan_missing_bound_count(
    plan: Option<&tp_plan>,
    count: Option<&mut MaybeUninit<usize>>,
) -> tp_status {
    answer(count, || Ok(given(plan, "plan")?.whole()?.needs_bounds().len()))
}

/// The name of one, for tp_sizes_add_bound. Borrowed from the plan.
#[unsafe(no_mangle)]
pub extern "C" fn tp_plan_missing_bound(
    plan: Option<&tp_plan>,
    index: usize,
    name: Option<&mut MaybeUninit<*const c_char>>,
) -> tp_status {
    answer(name, || at(&given(plan, "plan")?.details().needs_bounds, index, "missing bound")?.pointer())
}

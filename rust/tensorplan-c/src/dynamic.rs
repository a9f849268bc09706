//! Plans for ranges of sizes. Resolving one searches nothing, and copies nothing that the caller has not asked for.

use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::ops::RangeInclusive;

use tensorplan::DynamicPlan;

use crate::boundary::{Text, answer, at, given, owned, owned_text, release, utf8};
use crate::model::tp_model;
use crate::options::tp_options;
use crate::plan::tp_plan;
use crate::plan_options::planning;
use crate::sizes::tp_sizes;
use crate::status::tp_status;

/// One plan that is valid at every size in some ranges.
pub struct tp_dynamic_plan {
    plan: DynamicPlan,
    ranges: Vec<(Text, RangeInclusive<i64>)>,
}

impl tp_dynamic_plan {
    fn owned(plan: DynamicPlan) -> *mut Self {
        owned(Self { ranges: plan.ranges().into_iter().map(|(name, range)| (Text::new(name), range)).collect(), plan })
    }
}

/// Plans for all sizes in the ranges. NULL options are the defaults. Owned: tp_dynamic_plan_free.
#[unsafe(no_mangle)]
pub extern "C" fn tp_dynamic_plan_new(
    model: Option<&tp_model>,
    ranges: Option<&tp_sizes>,
    options: Option<&tp_options>,
    dynamic: Option<&mut MaybeUninit<*mut tp_dynamic_plan>>,
) -> tp_status {
    answer(dynamic, || {
        let (model, ranges) = (&given(model, "model")?.model, &given(ranges, "ranges")?.0);
        model.dynamic_plan(ranges, &planning(options, model)?).map(tp_dynamic_plan::owned)
    })
}

/// Loads what tp_dynamic_plan_to_json of any release wrote. It refuses a model that the plan was not made for.
/// Owned: tp_dynamic_plan_free.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tp_dynamic_plan_from_json(
    model: Option<&tp_model>,
    json: *const c_char,
    dynamic: Option<&mut MaybeUninit<*mut tp_dynamic_plan>>,
) -> tp_status {
    answer(dynamic, || {
        // SAFETY: the header's rule for text.
        given(model, "model")?.model.load_dynamic_plan(unsafe { utf8(json, "json") }?).map(tp_dynamic_plan::owned)
    })
}

/// Its saved form. Owned: tp_text_free.
#[unsafe(no_mangle)]
pub extern "C" fn tp_dynamic_plan_to_json(
    dynamic: Option<&tp_dynamic_plan>,
    json: Option<&mut MaybeUninit<*mut c_char>>,
) -> tp_status {
    answer(json, || owned_text(given(dynamic, "dynamic")?.plan.to_json()))
}

/// NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn tp_dynamic_plan_free(dynamic: Option<Box<tp_dynamic_plan>>) {
    release(dynamic);
}

/// How many sizes are open.
#[unsafe(no_mangle)]
pub extern "C" fn tp_dynamic_plan_range_count(
    dynamic: Option<&tp_dynamic_plan>,
    count: Option<&mut MaybeUninit<usize>>,
) -> tp_status {
    answer(count, || Ok(given(dynamic, "dynamic")?.ranges.len()))
}

/// One of them, with its least and greatest value. The name is borrowed from the dynamic plan.
#[unsafe(no_mangle)]
pub extern "C" fn tp_dynamic_plan_range(
    dynamic: Option<&tp_dynamic_plan>,
    index: usize,
    name: Option<&mut MaybeUninit<*const c_char>>,
    least: Option<&mut MaybeUninit<i64>>,
    most: Option<&mut MaybeUninit<i64>>,
) -> tp_status {
    answer((name, (least, most)), || {
        let (name, range) = at(&given(dynamic, "dynamic")?.ranges, index, "range")?;
        Ok((name.pointer()?, range.clone().into_inner()))
    })
}

/// The plan at these sizes, without any search. Owned: tp_plan_free.
#[unsafe(no_mangle)]
pub extern "C" fn tp_dynamic_plan_resolve(
    dynamic: Option<&tp_dynamic_plan>,
    sizes: Option<&tp_sizes>,
    plan: Option<&mut MaybeUninit<*mut tp_plan>>,
) -> tp_status {
    answer(plan, || given(dynamic, "dynamic")?.plan.resolve(&given(sizes, "sizes")?.0).map(tp_plan::owned))
}

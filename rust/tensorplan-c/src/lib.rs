//! The C interface. It converts and decides nothing. Doc comments here become the header's, and the rules that every
//! call follows are in cbindgen.toml. Each borrowed handle is built on first use, owned by its parent and never moved.
#![allow(non_camel_case_types, reason = "the names are those that C sees")]
#![allow(clippy::missing_safety_doc, reason = "the header's rules for text, arrays and handles hold for every call")]
#![cfg_attr(not(feature = "model"), allow(dead_code, reason = "the boundary serves the calls on models too"))]

mod boundary;
mod status;

#[cfg(feature = "model")]
mod model;

#[cfg(feature = "model")]
mod graph;
#[cfg(feature = "model")]
mod item;
#[cfg(feature = "model")]
mod tensor;

mod options;
#[cfg(feature = "model")]
mod plan_options;
#[cfg(feature = "model")]
mod sizes;

#[cfg(feature = "model")]
mod dynamic;
#[cfg(feature = "model")]
mod fit;
#[cfg(feature = "model")]
mod placement;
#[cfg(feature = "model")]
mod plan;
#[cfg(feature = "model")]
mod save;
#[cfg(feature = "model")]
mod shrink;

mod bare;
mod pack;
mod schedule;

// The header promises that threads may share handles, and C does not check it.
const _: () = {
    const fn shareable<T: Send + Sync>() {}
    shareable::<(options::tp_options, bare::tp_bare_graph, schedule::tp_schedule, pack::tp_packing)>();
    #[cfg(feature = "model")]
    shareable::<(model::tp_model, model::tp_load_options, sizes::tp_sizes, plan::tp_plan, dynamic::tp_dynamic_plan)>();
};

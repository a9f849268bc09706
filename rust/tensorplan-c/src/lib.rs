//! The C interface. It converts and decides nothing. Doc comments here become the header's, and the rules that every
//! call follows are in cbindgen.toml. Each borrowed handle is built on first use, owned by its parent and never moved.
#![allow(non_camel_case_types, reason = "the names are those that C sees")]
#![allow(clippy::missing_safety_doc, reason = "the header's rules for text, arrays and handles hold for every call")]

mod boundary;
mod status;

mod model;

mod graph;
mod item;
mod tensor;

mod options;
mod sizes;

mod dynamic;
mod placement;
mod plan;

// The header promises that threads may share handles, and C does not check it.
const _: () = {
    const fn shareable<T: Send + Sync>() {}
    shareable::<(model::tp_model, model::tp_load_options, plan::tp_plan, dynamic::tp_dynamic_plan)>();
    shareable::<(sizes::tp_sizes, options::tp_options)>();
};

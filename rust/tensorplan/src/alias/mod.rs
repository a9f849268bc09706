//! Who shares memory with whom, what must run before what, and who reads each value: once, for the planner, the edits
//! and shrinking. The verifier works all this out anew and uses none of it.

mod hazards;
mod storages;
mod uses;

pub(crate) use hazards::{first_disturbed, hazards};
pub(crate) use storages::Storages;
pub(crate) use uses::Uses;

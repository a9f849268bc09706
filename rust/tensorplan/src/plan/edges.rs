//! What must run before what.

pub(super) use crate::alias::hazards as edges;

//! Propagation of shapes, layouts, contents and effects through a graph, and the tables that hold the result.

mod allowance;
mod analysis;
mod annotation;
mod bindings;
mod cases;
pub(crate) mod computation;
mod conditions;
mod data_sizes;
mod defaults;
mod disputes;
mod engine;
mod facts;
pub(crate) mod interface;
mod narrowing;
pub(crate) mod program;
mod promises;
mod record;
mod single;
pub(crate) mod solve;
mod subgraph;
mod symbols;
#[cfg(test)]
pub(crate) mod testing;

pub(crate) use analysis::Analysis;
pub use bindings::{Bindings, Size};
pub(crate) use conditions::{Checks, Condition, Conditions, Verdict};
pub(crate) use engine::{Setup, analyse};
pub use facts::{Entry, Facts, Source};
pub use program::{ShapeProgram, Shapes};
pub(crate) use record::Recorded;
pub use single::{Call, CallEffects, supported_operators};
pub(crate) use symbols::{Described, SymbolValues, Symbols};

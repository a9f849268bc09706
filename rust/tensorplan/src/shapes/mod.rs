//! Propagation of shapes, layouts, contents and effects through a graph, and the tables that hold the result.

mod allowance;
mod analysis;
mod engine;
mod facts;
mod record;
mod subgraph;
mod symbols;
#[cfg(test)]
pub(crate) mod testing;

pub(crate) use analysis::{Analysis, Guard, Premises};
pub(crate) use engine::{Setup, analyse};
pub use facts::{Entry, Facts, Source};
pub(crate) use record::Recorded;
pub(crate) use symbols::{Described, SymbolValues, Symbols};

//! The planner with no model: a graph of sized buffers in, an order and offsets out. It is for a runtime that plans its
//! own lowered graph. Models' plans are made by the same code.
//!
//! ```
//! use tensorplan::schedule::{Buffer, Graph, Node, Options, schedule, verify};
//!
//! // Two branches, each of which widens the input and narrows it again.
//! let mut graph = Graph::default();
//! graph.buffers = [16, 400, 400, 16, 16, 16].map(Buffer::new).into();
//! let nodes = [(0, 1), (0, 2), (1, 3), (2, 4)].map(|(read, written)| Node::new([read], [written]));
//! graph.nodes = nodes.into_iter().chain([Node::new([3, 4], [5])]).collect();
//! graph.inputs = vec![0];
//! graph.outputs = vec![5];
//!
//! let found = schedule(&graph, &Options::default())?;
//! assert_eq!((found.banks[0].size, found.banks[0].lower_bound), (432, 432));
//! assert_eq!(verify(&graph, &found.order, &found.offsets)?, [432]);
//! # Ok::<(), tensorplan::Error>(())
//! ```

#[cfg(any(test, feature = "fuzzing"))]
pub(crate) mod fuzz;
mod graph;
mod lower;
mod solve;
#[cfg(test)]
mod tests;
mod timeline;
mod verify;

pub use graph::{Buffer, Graph, Node};
pub use solve::Bank;
pub(crate) use solve::{Constraint, Search, Solution, solve};
pub(crate) use timeline::Timeline;
pub use verify::verify;

use crate::error::Result;
use crate::order::Policy;
use crate::{Watch, pack};

/// A runtime schedules while it loads, so the budget for the order stops growing at this many nodes.
const MOST_NODES_BUDGETED: f64 = 40_000.0;

/// How [`schedule`] searches.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// How to choose the order. [`Policy::File`] is the order in which the nodes are listed, as far as that is valid.
    pub order: Policy,
    /// Scales the searches' work budgets. The default is 1, and 0 searches nothing.
    pub effort: f64,
    /// Hears of progress, and can stop the searches.
    pub watch: Watch,
}

impl Default for Options {
    fn default() -> Self {
        Self { order: Policy::default(), effort: 1.0, watch: Watch::default() }
    }
}

/// When each node runs, and where each buffer lies.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Schedule {
    /// The nodes' indices, in the order in which to run them.
    pub order: Vec<u32>,
    /// Where each buffer starts in its bank. One with no bytes, or that nothing uses, is at 0.
    pub offsets: Vec<u64>,
    /// By bank number, up to the highest that a buffer names. There is always a bank 0.
    pub banks: Vec<Bank>,
}

/// Orders the nodes and gives each buffer an offset, so that the banks together are as small as can be found.
///
/// # Errors
/// `Graph` for an index out of range, or a buffer with two writers or none; `Cycle`; `Overflow` when the sizes add up to
/// more than `i64::MAX`; `Usage` for an option out of range; and `Interrupted` when the watch says so.
pub fn schedule(graph: &Graph, options: &Options) -> Result<Schedule> {
    let lowered = lower::lower(graph)?;
    let Options { effort, ref watch, .. } = *options;
    let packing = pack::Options::in_plan(effort, watch);
    let effort = effort * (MOST_NODES_BUDGETED / graph.nodes.len().max(1) as f64).min(1.0);
    let search = Search { policy: lowered.policy(&options.order)?, effort, packing };
    let solution = solve(&lowered.problem, &lowered.constraints, &search)?;
    let order = solution.timeline.order.iter().map(|&rank| lowered.nodes[rank]).collect();
    Ok(Schedule { order, offsets: solution.offsets, banks: solution.banks })
}

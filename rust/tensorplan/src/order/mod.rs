//! Execution orders: a topological sort by priority for any graph, and a scheduler that lowers peak memory.
//! This layer knows nodes, edges and buffers by number, and nothing of operators or tensors.

mod bound;
mod branch;
mod budget;
mod dag;
mod flow;
#[cfg(any(test, feature = "fuzzing"))]
pub(crate) mod fuzz;
mod greedy;
mod lists;
mod memory;
mod policy;
mod problem;
mod relax;
mod search;
mod sort;
#[cfg(test)]
mod tests;
mod window;

pub use policy::Policy;
pub(crate) use policy::check_priorities;
pub(crate) use problem::{Buffer, BufferId, Lifetimes, Problem, Rank, Schedule, Step, lifetimes, steps_of};
pub(crate) use sort::sort_edges;
pub use sort::{Cycle, toposort, toposort_edges};

use crate::error::Result;
use crate::watch::{Watch, check_effort};
use budget::Budget;
use dag::Dag;

/// Orders the nodes by `policy`. `effort` scales the work budget: 1 is the default, and 0 searches nothing.
pub(crate) fn schedule(problem: &Problem, policy: &Policy, effort: f64, watch: &Watch) -> Result<Schedule> {
    check_effort(effort)?;
    let dag = Dag::new(problem);
    let order = match policy {
        Policy::File => problem.file_order(),
        Policy::DepthFirst => policy::depth_first(&dag),
        Policy::LargestFirst => policy::largest_first(&dag)?,
        Policy::Priority(priorities) => policy::by_priority(&dag, priorities)?,
        Policy::Memory => {
            let mut found = memory::minimise(&dag, &mut Budget::for_search(&dag, effort, watch))?;
            // The search proves its bound on buffers at their full size.
            let slack: u64 = dag.buffers().map(|buffer| buffer.bytes.saturating_sub(buffer.least_bytes)).sum();
            if slack > 0 {
                let by_cuts = bound::by_cuts(&dag, &found.order, effort, watch)?;
                found.lower_bound = found.lower_bound.saturating_sub(slack).max(by_cuts);
            }
            return Ok(found);
        }
    };
    let lower_bound = bound::by_cuts(&dag, &order, effort, watch)?;
    Ok(Schedule { order, lower_bound, alternatives: Vec::new() })
}

/// A number of bytes that no order's peak is below. `order` only shows where to look: a good one saves time.
pub(crate) fn lower_bound(problem: &Problem, order: &[Rank], effort: f64) -> u64 {
    // Only a watch can stop it, and this one never does.
    bound::by_cuts(&Dag::new(problem), order, effort, &Watch::default()).unwrap_or(0)
}

//! Proofs on a relaxed problem. Side chains of small buffers can run at almost any step, and each multiplies the states
//! of a search. With those buffers free of charge no order's peak is higher, so what is proved there holds here too.

use super::budget::Budget;
use super::dag::Dag;
use super::memory::{firm_boundaries, segment_around};
use super::problem::{BufferId, Lifetimes, Problem, Rank, lifetimes, steps_of};
use super::search::{self, Outcome};
use super::window::{MAX_STEPS, Window};
use crate::error::Result;

/// At first, a buffer is small if the peak is more than this many times its size.
pub(super) const SMALL: u64 = 64;

/// Tries to raise the budget's bound to the peak of `order`, whose lifetimes are `life`. Buffers below
/// `least_charged` bytes are waived at first.
pub(super) fn prove_peak(
    dag: &Dag,
    order: &[Rank],
    life: &Lifetimes,
    mut least_charged: u64,
    budget: &mut Budget,
) -> Result<()> {
    let Some(step) = life.highest_step().filter(|_| !budget.is_optimal()) else { return Ok(()) };
    let segment = segment_around(&firm_boundaries(dag), step);
    let buffers = dag.problem.buffers.keys();
    while segment.len() <= MAX_STEPS && !budget.is_spent() {
        // Without all that is live at the peak, the relaxed peak would be lower.
        let is_waived = |id: BufferId| (1..least_charged).contains(&dag.buffer(id).bytes) && !life.is_live(id, step);
        if !buffers.clone().any(is_waived) {
            break;
        }
        let relaxed = waive(dag.problem, is_waived);
        let relaxed_life = lifetimes(&relaxed, order);
        let window = Window::new(&Dag::new(&relaxed), order, &steps_of(order), &relaxed_life, segment.clone());
        budget.spend(dag.size() + window.work)?;
        let found = match search::within(&window, budget.peak - 1, budget)? {
            Outcome::Found(found) => found,
            Outcome::AtLeast(bytes) => {
                budget.bound = budget.bound.max(bytes);
                break;
            }
            Outcome::GaveUp => break,
        };
        // That order is lower only by what was waived, so try again with the largest of that charged for.
        let mut other = order.to_vec();
        other[segment.clone()].copy_from_slice(&found);
        let other = lifetimes(dag.problem, &other);
        let highest = segment.clone().max_by_key(|&step| other.live[step]).unwrap_or(step);
        let blamed = buffers.clone().filter(|&id| is_waived(id) && other.is_live(id, highest));
        least_charged = blamed.map(|id| dag.buffer(id).bytes).max().unwrap_or(0);
    }
    Ok(())
}

fn waive(problem: &Problem, is_waived: impl Fn(BufferId) -> bool) -> Problem {
    let mut relaxed = problem.clone();
    for (id, buffer) in relaxed.buffers.iter_mut() {
        buffer.donors.retain(|donor| !is_waived(id) && !is_waived(*donor));
        if is_waived(id) {
            buffer.bytes = 0;
        }
    }
    relaxed
}

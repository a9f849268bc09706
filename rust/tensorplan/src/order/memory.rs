//! The `memory` policy.

use super::bound::{Cutter, by_operands, highest_steps};
use super::budget::Budget;
use super::dag::Dag;
use super::policy;
use super::problem::{Schedule, lifetimes};
use crate::error::Result;

pub(super) fn minimise(dag: &Dag, budget: &mut Budget) -> Result<Schedule> {
    let cutter = Cutter { dag, weight: |buffer| buffer.bytes };
    let mut order = policy::file(dag);
    let mut life = lifetimes(dag.problem, &order);
    for other in [policy::depth_first(dag), policy::largest_first(dag)?] {
        let other_life = lifetimes(dag.problem, &other);
        if other_life.peak() < life.peak() {
            (order, life) = (other, other_life);
        }
    }
    (budget.peak, budget.bound) = (life.peak(), by_operands(cutter));
    for (step, bytes) in highest_steps(&life.live, budget.bound) {
        if bytes <= budget.bound || budget.is_spent() {
            break;
        }
        budget.bound = budget.bound.max(cutter.at(order[step], bytes, budget)?.bytes);
    }
    Ok(Schedule { order, peak: budget.peak, lower_bound: budget.bound, alternatives: Vec::new() })
}

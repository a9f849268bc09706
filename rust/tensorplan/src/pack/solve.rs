//! Which packers run, and for how long.

use super::problem::Problem;
use super::{Options, greedy};
use crate::error::Result;

pub(super) struct Solution {
    pub offsets: Vec<u64>,
    pub height: u64,
    pub lower_bound: u64,
}

pub(super) fn solve(problem: &Problem, _options: &Options) -> Result<Solution> {
    let allowance = 4_000_000 + 64 * problem.blocks.len() as u64;
    let offsets = greedy::best_fit_by_size(problem, allowance).unwrap_or_else(|| greedy::best_fit_by_time(problem));
    Ok(Solution { height: problem.height(&offsets), offsets, lower_bound: problem.max_live() })
}

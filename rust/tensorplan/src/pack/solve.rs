//! Which packers run, at which capacities, and for how long. Budgets count work, so results never depend on a clock.

use super::problem::{MAX_BYTES, Problem};
use super::restarts::{ROUND, Restarts, common_divisor};
use super::search::Outcome;
use super::{Options, greedy};
use crate::error::Result;

/// The work at effort 1: about a tenth of a second within a plan, and a few seconds otherwise.
const WORK_IN_PLAN: u64 = 20_000_000;
const WORK_ALONE: u64 = 600_000_000;
/// Added to both, so that a run or two can end on any long, narrow problem.
const WORK_PER_BLOCK: u64 = 400;

pub(super) struct Solution {
    pub offsets: Vec<u64>,
    pub height: u64,
    pub lower_bound: u64,
}

impl Solution {
    fn report(&self, options: &Options, work: u64, budget: u64) -> Result<()> {
        options.watch.report("pack", work as f64 / budget as f64, self.height, self.lower_bound)
    }
}

pub(super) fn solve(problem: &Problem, options: &Options) -> Result<Solution> {
    let work = if options.in_plan { WORK_IN_PLAN } else { WORK_ALONE } + WORK_PER_BLOCK * problem.blocks.len() as u64;
    let lower_bound = problem.max_live();
    let report = |height| options.watch.report("pack", 0.0, height, lower_bound);
    let offsets = greedy::best_fit_by_size(problem, work / 8, report)?;
    let offsets = offsets.unwrap_or_else(|| greedy::best_fit_by_time(problem));
    let mut best = Solution { height: problem.height(&offsets), offsets, lower_bound };

    let budget = (work as f64 * options.effort) as u64;
    let goal = options.capacity.unwrap_or(lower_bound).min(MAX_BYTES);
    // A run that cannot even lay every block down once is not worth starting.
    if (lower_bound..best.height).contains(&goal) && problem.area() < budget {
        improve(problem, options, budget, &mut best)?;
    }
    Ok(best)
}

fn improve(problem: &Problem, options: &Options, budget: u64, best: &mut Solution) -> Result<()> {
    // With every block as low as it can go, any height is a multiple of this.
    let grain = common_divisor(problem.blocks.iter().flat_map(|block| [block.size, block.padding]));
    let mut restarts = Restarts::new(problem, None);
    let mut aims = Aims::default();
    while best.lower_bound < best.height.min(MAX_BYTES) && restarts.work() < budget {
        let (run, capacity) = aims.next(best, options.capacity, restarts.work() > budget / 8);
        let capacity = capacity.min(MAX_BYTES);
        match restarts.run(run, capacity, budget, |work| best.report(options, work, budget))? {
            Outcome::Packed => {
                (best.height, best.offsets) = (problem.height(restarts.offsets()), restarts.offsets().into())
            }
            Outcome::Impossible => best.lower_bound = (capacity / grain + 1) * grain,
            Outcome::Stuck | Outcome::Paused => continue,
        }
        if options.capacity.is_some() {
            break;
        }
        aims.misses = 0;
    }
    Ok(())
}

/// Takes turns between the lower bound, where the search prunes best, and heights between it and the best so far.
#[derive(Default)]
struct Aims {
    runs_at_bound: u64,
    runs_between: u64,
    /// Runs between, since a run last moved either end.
    misses: u64,
}

impl Aims {
    /// The number of the next run, and its capacity. Unless time is `short`, the bound has two rounds to itself.
    fn next(&mut self, best: &Solution, capacity: Option<u64>, short: bool) -> (u64, u64) {
        let head_start = if short { 0 } else { 2 * ROUND };
        if capacity.is_some() || self.runs_at_bound <= self.runs_between + head_start {
            self.runs_at_bound += 1;
            return (self.runs_at_bound - 1, capacity.unwrap_or(best.lower_bound));
        }
        // Five steps, which is prime to the length of a round, so that each meets every tactic.
        let step = (best.height - best.lower_bound) >> [1, 2, 3, 5, 63][(self.misses % 5) as usize];
        self.misses += 1;
        self.runs_between += 1;
        (self.runs_between - 1, best.height - step.max(1))
    }
}

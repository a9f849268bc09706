//! Runs the search again and again, with another tactic and another order of blocks each time.
//! Its patience grows without limit, so it is as complete as one run, and all its chance comes from a fixed seed.

use std::cmp::Reverse;

use super::problem::Problem;
use super::search::{Outcome, Search, Tactic};
use super::shadows::Shadows;
use crate::error::Result;
use crate::sym::gcd;

/// The work between two reports, which takes a few milliseconds.
const SLICE: u64 = 1 << 20;
/// The dead ends in a row that end the shortest runs.
const PATIENCE: u64 = 100;

/// What makes a block go first.
#[derive(Clone, Copy)]
enum Preference {
    Length,
    Area,
    /// The highest load in its lifetime, and then area.
    Load,
    Size,
}

const RUNS: [(Tactic, Preference); 8] = [
    (Tactic::Ranked, Preference::Length),
    (Tactic::Ranked, Preference::Load),
    (Tactic::Fewest, Preference::Area),
    (Tactic::Fewest, Preference::Load),
    (Tactic::Tightest, Preference::Length),
    (Tactic::Fewest, Preference::Size),
    (Tactic::Tightest, Preference::Load),
    (Tactic::Fewest, Preference::Length),
];

/// How many different runs there are before the patience changes.
pub(super) const ROUND: u64 = RUNS.len() as u64;

pub(super) struct Restarts<'a> {
    problem: &'a Problem,
    search: Search<'a>,
    /// Per block, the highest load in its lifetime.
    loads: Vec<u64>,
    /// Every size is a multiple of this.
    unit: u64,
    most_padding: u64,
    random: u64,
    next_report: u64,
}

impl<'a> Restarts<'a> {
    pub fn new(problem: &'a Problem, shadows: Option<Shadows>) -> Self {
        Self {
            problem,
            search: Search::new(problem, shadows),
            loads: highest_loads(problem),
            unit: common_divisor(problem.blocks.iter().map(|block| block.size)),
            most_padding: problem.blocks.iter().map(|block| block.padding).max().unwrap_or(0),
            random: 0x9E37_79B9_7F4A_7C15,
            next_report: SLICE,
        }
    }

    pub fn work(&self) -> u64 {
        self.search.skyline.work
    }

    /// The packing that the last run found.
    pub fn offsets(&self) -> &[u64] {
        &self.search.skyline.offsets
    }

    /// Makes run number `run` for a capacity from max live bytes to `MAX_BYTES`. It is `Paused` for good once the total
    /// work is `limit`. `report` hears of the total work now and then.
    pub fn run(&mut self, run: u64, capacity: u64, limit: u64, report: impl Fn(u64) -> Result<()>) -> Result<Outcome> {
        let (tactic, preference) = RUNS[(run % ROUND) as usize];
        let priority = self.priority(preference, run >= ROUND);
        self.search.restart(capacity, (capacity + self.most_padding) / self.unit * self.unit, tactic, priority);
        let patience = PATIENCE.saturating_mul(luby(run / ROUND + 1));
        loop {
            if self.work() >= self.next_report {
                self.next_report = self.work() + SLICE;
                report(self.work())?;
            }
            match self.search.run(limit.min(self.next_report), patience) {
                Outcome::Paused if self.work() < limit => {}
                outcome => return Ok(outcome),
            }
        }
    }

    /// Ties fall by chance: taken from left to right, they would make a long model's valleys shrink slowly.
    fn priority(&mut self, preference: Preference, shaken: bool) -> Vec<u32> {
        let mut keys = Vec::with_capacity(self.loads.len());
        for ((block, &load), index) in self.problem.blocks.iter().zip(&self.loads).zip(0u32..) {
            self.random = self.random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            let chance = (self.random >> 32) as u32;
            let factor = if shaken { 1.0 + f64::from(chance) / f64::from(u32::MAX) / 4.0 } else { 1.0 };
            let (length, size) = (f64::from(block.length()), block.size as f64);
            // Positive floats sort as their bits do.
            let key = match preference {
                Preference::Length => ((length * factor).to_bits(), block.size),
                Preference::Area => ((length * size * factor).to_bits(), 0),
                Preference::Load => (load, (length * size * factor).to_bits()),
                Preference::Size => ((size * factor).to_bits(), block.length().into()),
            };
            keys.push((Reverse(key), chance, index));
        }
        keys.sort_unstable();
        self.search.skyline.work += 16 * keys.len() as u64;
        let mut priority = vec![0; keys.len()];
        keys.iter().zip(0..).for_each(|(key, turn)| priority[key.2 as usize] = turn);
        priority
    }
}

/// The greatest one of numbers up to `MAX_BYTES`, or 1 if there is none.
pub(super) fn common_divisor(numbers: impl Iterator<Item = u64>) -> u64 {
    numbers.map(u64::cast_signed).fold(0, gcd).max(1).cast_unsigned()
}

/// Term `index` of Luby's sequence 1, 1, 2, 1, 1, 2, 4, ..., counting from 1.
fn luby(mut index: u64) -> u64 {
    while !(index + 1).is_power_of_two() {
        index -= (1 << index.ilog2()) - 1;
    }
    index.div_ceil(2)
}

fn highest_loads(problem: &Problem) -> Vec<u64> {
    let load = &problem.load;
    // The sections from `next` on whose load is above that of all before them, the latest first.
    let (mut records, mut next) = (Vec::<usize>::new(), load.len());
    let mut highest = vec![0; problem.blocks.len()];
    for (highest, block) in highest.iter_mut().zip(&problem.blocks).rev() {
        while next > block.span().start {
            next -= 1;
            while records.pop_if(|section| load[*section] <= load[next]).is_some() {}
            records.push(next);
        }
        *highest = load[records[records.partition_point(|&section| section >= block.span().end)]];
    }
    highest
}

//! The work that a search may do, counted in steps over nodes and edges, so that results do not depend on a clock.

use super::dag::Dag;
use crate::error::Result;
use crate::watch::Watch;

/// A unit is a few nanoseconds. These are for an effort of 1.
const SEARCH_UNITS: f64 = 14e6;
const BOUND_UNITS: f64 = 1e6;
/// Larger problems get this many passes more.
const SEARCH_PASSES: f64 = 200.0;
const BOUND_PASSES: f64 = 8.0;
/// What any effort gets: enough for the first cut.
const LEAST_UNITS: f64 = 1e5;
const LEAST_PASSES: f64 = 4.0;
const UNITS_PER_REPORT: u64 = 500_000;

pub(super) struct Budget<'a> {
    spent: u64,
    total: u64,
    /// Where the current phase must stop.
    limit: u64,
    next_report: u64,
    watch: &'a Watch,
    /// Whether there is more than the least that any effort gets.
    pub searches: bool,
    /// The lowest peak so far.
    pub peak: u64,
    /// The highest bound so far.
    pub bound: u64,
}

impl<'a> Budget<'a> {
    pub fn for_search(dag: &Dag, effort: f64, watch: &'a Watch) -> Self {
        Self::new(dag, effort * (SEARCH_UNITS + SEARCH_PASSES * dag.size() as f64), watch)
    }

    pub fn for_bound(dag: &Dag, effort: f64, watch: &'a Watch) -> Self {
        Self::new(dag, effort * (BOUND_UNITS + BOUND_PASSES * dag.size() as f64), watch)
    }

    fn new(dag: &Dag, units: f64, watch: &'a Watch) -> Self {
        let total = (units.max(0.0) + LEAST_UNITS + LEAST_PASSES * dag.size() as f64) as u64;
        let searches = units > 0.0;
        Self { spent: 0, total, limit: total, next_report: UNITS_PER_REPORT, watch, searches, peak: 0, bound: 0 }
    }

    /// Fails only when the watch asks to stop.
    pub fn spend(&mut self, units: usize) -> Result<()> {
        self.spent += units as u64;
        if self.spent >= self.next_report {
            self.next_report = self.spent + UNITS_PER_REPORT;
            self.watch.report("order", self.spent as f64 / self.total as f64, self.peak, self.bound)?;
        }
        Ok(())
    }

    pub fn is_spent(&self) -> bool {
        self.spent >= self.limit
    }

    pub fn is_optimal(&self) -> bool {
        self.peak <= self.bound
    }

    pub fn left(&self) -> u64 {
        self.limit.saturating_sub(self.spent)
    }

    /// Runs `phase` on at most one part in `parts` of what is left.
    pub fn share<T>(&mut self, parts: u64, phase: impl FnOnce(&mut Self) -> T) -> T {
        self.at_most(self.left() / parts, phase)
    }

    pub fn at_most<T>(&mut self, units: u64, phase: impl FnOnce(&mut Self) -> T) -> T {
        let limit = self.limit;
        self.limit = self.spent + units.min(self.left());
        let result = phase(self);
        self.limit = limit;
        result
    }
}

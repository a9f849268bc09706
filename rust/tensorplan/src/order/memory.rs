//! The `memory` policy: a portfolio, repair along minimum cuts, and then search, each only while the peak is above the
//! bound. The order changes only for a better one, and the bound rises only by a proof.

use std::ops::Range;

use super::bound::{CutLimits, Cutter, by_operands};
use super::budget::Budget;
use super::dag::Dag;
use super::problem::{Lifetimes, Rank, Schedule, lifetimes, steps_of};
use super::search::{self, Outcome};
use super::window::{MAX_STEPS, Window};
use super::{branch, greedy, policy, relax};
use crate::error::{Error, Result};
use crate::table::Table;

const MAX_ALTERNATIVES: usize = 3;
/// What each method gets in the first round, besides a few passes over the graph.
const FIRST_ROUND_UNITS: u64 = 1_200_000;
const WINDOW_STEPS: [usize; 3] = [64, 512, MAX_STEPS];

struct Minimiser<'a> {
    dag: &'a Dag<'a>,
    order: Vec<Rank>,
    life: Lifetimes,
    alternatives: Vec<Vec<Rank>>,
    cut_limits: CutLimits,
}

pub(super) fn minimise(dag: &Dag, budget: &mut Budget) -> Result<Schedule> {
    let order = dag.problem.file_order();
    let life = lifetimes(dag.problem, &order);
    let file_peak = life.peak();
    let cut_limits = CutLimits::new(&order, &life.live);
    let mut best = Minimiser { dag, order, cut_limits, life, alternatives: Vec::new() };
    budget.peak = file_peak;
    budget.bound = by_operands(Cutter::new(dag));
    best.improve(budget)?;

    let Minimiser { mut order, mut alternatives, .. } = best;
    if budget.peak == file_peak {
        alternatives.insert(0, std::mem::replace(&mut order, dag.problem.file_order()));
        alternatives.retain(|other| *other != order);
        alternatives.truncate(MAX_ALTERNATIVES);
    }
    Ok(Schedule { order, lower_bound: budget.bound, alternatives })
}

impl Minimiser<'_> {
    fn improve(&mut self, budget: &mut Budget) -> Result<()> {
        // Most files are in a best order already, and one cut shows it.
        budget.share(2, |budget| self.raise_bound(1, budget))?;
        if budget.is_optimal() {
            return Ok(());
        }
        self.offer(policy::depth_first(self.dag), budget)?;
        self.offer(policy::largest_first(self.dag)?, budget)?;
        self.offer(greedy::least_peak_first(self.dag), budget)?;
        if !budget.searches {
            return self.raise_bound(usize::MAX, budget);
        }
        // Branching settles deep graphs with a few clashes, and the search those with many branches side by side. They
        // take turns with growing allowances, so more effort costs nothing where either is enough.
        let mut allowance = FIRST_ROUND_UNITS + 10 * self.dag.size() as u64;
        while !budget.is_optimal() && !budget.is_spent() {
            let left = budget.left();
            budget.at_most(allowance.min(left.div_ceil(3)), |budget| self.repair(budget))?;
            budget.at_most(allowance / 2, |budget| budget.share(2, |budget| self.raise_bound(usize::MAX, budget)))?;
            budget.at_most(allowance.saturating_mul(3), |budget| self.search(budget))?;
            budget.at_most(allowance, |budget| {
                relax::prove_peak(self.dag, &self.order, &self.life, budget.peak / relax::SMALL, budget)
            })?;
            if left - budget.left() < allowance {
                break;
            }
            allowance = allowance.saturating_mul(3);
        }
        Ok(())
    }

    /// Takes `order` if its peak is lower, or as low and reached at fewer steps.
    fn offer(&mut self, mut order: Vec<Rank>, budget: &mut Budget) -> Result<()> {
        let life = lifetimes(self.dag.problem, &order);
        self.cut_limits.lower_to(&order, &life.live);
        let height = |life: &Lifetimes| {
            let peak = life.peak();
            (peak, life.live.iter().filter(|&&bytes| bytes == peak).count())
        };
        let new = height(&life);
        let old = height(&self.life);
        if new < old {
            std::mem::swap(&mut self.order, &mut order);
            self.life = life;
            budget.peak = new.0;
        }
        if new.0 < old.0 {
            self.alternatives.clear();
        } else if new.0 == old.0 && self.alternatives.len() < MAX_ALTERNATIVES {
            let is_known = order == self.order || self.alternatives.contains(&order);
            self.alternatives.extend((!is_known).then_some(order));
        }
        budget.spend(self.dag.size())
    }

    fn raise_bound(&mut self, count: usize, budget: &mut Budget) -> Result<()> {
        self.cut_limits.raise_bound(Cutter::new(self.dag), count, budget)
    }

    fn repair(&mut self, budget: &mut Budget) -> Result<()> {
        if budget.is_optimal() {
            return Ok(());
        }
        branch::repair(self.dag, self.order.clone(), budget, |order, budget| self.offer(order, budget))
    }

    /// Aims at the bound first, and then in turn just under the peak and halfway down to what has been missed.
    fn search(&mut self, budget: &mut Budget) -> Result<()> {
        if budget.is_optimal() {
            return Ok(());
        }
        let firm = firm_boundaries(self.dag);
        let mut missed = 0;
        for round in 0_u64.. {
            if budget.is_optimal() || budget.is_spent() {
                break;
            }
            let floor = budget.bound.max(missed).min(budget.peak - 1);
            let (ceiling, parts) = match round {
                0 => (floor, 2),
                _ if round % 2 == 1 => (budget.peak - 1, 1),
                _ => (floor.midpoint(budget.peak - 1), 3),
            };
            let before = (budget.peak, budget.bound);
            budget.share(parts, |budget| {
                while budget.peak > ceiling && self.sweep(ceiling, &firm, budget)? {}
                Ok::<_, Error>(())
            })?;
            if budget.peak > ceiling {
                missed = ceiling + 1;
                if parts == 1 && before == (budget.peak, budget.bound) {
                    break;
                }
            }
        }
        Ok(())
    }

    /// Reorders a window around each step that is above the ceiling, until one fails. Says whether any was lowered.
    fn sweep(&mut self, ceiling: u64, firm: &[usize], budget: &mut Budget) -> Result<bool> {
        let steps = steps_of(&self.order);
        let mut order = self.order.clone();
        budget.spend(steps.len())?;
        // Windows do not overlap, so `steps` and the lifetimes stay true of each.
        let mut start = 0;
        'steps: while let Some(step) = (start..order.len()).find(|&step| self.life.live[step] > ceiling) {
            let segment = segment_around(firm, step);
            let movable = start.max(segment.start)..segment.end;
            for length in WINDOW_STEPS {
                if budget.is_spent() || budget.bound > ceiling {
                    break 'steps;
                }
                let range = self.window_around(step, length, &movable);
                let window = Window::new(self.dag, &self.order, &steps, &self.life, range.clone());
                budget.spend(window.work)?;
                let is_last = range == movable || length == MAX_STEPS;
                match budget.share(if is_last { 1 } else { 8 }, |budget| search::within(&window, ceiling, budget))? {
                    Outcome::Found(found) => {
                        order[range.clone()].copy_from_slice(&found);
                        start = range.end;
                        continue 'steps;
                    }
                    Outcome::AtLeast(bytes) if range == segment => budget.bound = budget.bound.max(bytes),
                    Outcome::AtLeast(_) | Outcome::GaveUp => {}
                }
                if is_last {
                    break 'steps;
                }
            }
        }
        if start > 0 {
            self.offer_lowered(order, budget)?;
        }
        Ok(start > 0)
    }

    /// Takes an order with fewer steps above a ceiling, even if its peak is elsewhere and has not changed.
    fn offer_lowered(&mut self, order: Vec<Rank>, budget: &mut Budget) -> Result<()> {
        self.offer(order.clone(), budget)?;
        if self.order != order {
            self.alternatives.retain(|other| *other != order);
            self.life = lifetimes(self.dag.problem, &order);
            self.order = order;
        }
        Ok(())
    }

    /// At most `length` steps of `movable` around `step`. Its ends cannot be reordered across, so they go where it is low.
    fn window_around(&self, step: usize, length: usize, movable: &Range<usize>) -> Range<usize> {
        if movable.len() <= length {
            return movable.clone();
        }
        let lowest = |range: Range<usize>| range.min_by_key(|&step| self.life.live[step]).unwrap_or(step);
        let near = length / 4;
        let far = length / 2;
        let start = if step - movable.start <= far { movable.start } else { lowest(step - far..step - near) };
        let end = if movable.end - step <= far { movable.end } else { lowest(step + near..step + far) + 1 };
        start..end
    }
}

/// The steps between the two boundaries that are nearest to `step`.
pub(super) fn segment_around(firm: &[usize], step: usize) -> Range<usize> {
    let next = firm.partition_point(|&boundary| boundary <= step);
    firm[next - 1]..firm[next]
}

/// The places that have the same nodes before them in every order: both ends, and both sides of each node that is an
/// ancestor or a descendant of all others.
pub(super) fn firm_boundaries(dag: &Dag) -> Vec<usize> {
    let count = dag.problem.nodes;
    // A node leads to all later ones if each of those has a predecessor that is no earlier than it.
    let mut leads_to_all = Table::filled(false, count);
    let mut earliest = Some(Rank(u32::MAX));
    for node in dag.nodes().rev() {
        leads_to_all[node] = earliest >= Some(node);
        earliest = earliest.min(dag.predecessors(node).max());
    }
    let mut boundaries = vec![0];
    let mut latest = Rank(0);
    for node in dag.nodes() {
        if latest <= node && leads_to_all[node] {
            boundaries.extend([node.index(), node.index() + 1]);
        }
        latest = latest.max(dag.successors(node).min().unwrap_or(Rank(u32::MAX)));
    }
    boundaries.push(count);
    boundaries.dedup();
    boundaries
}

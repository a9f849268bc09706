//! The order first, then the offsets. All banks share the order, and each is packed alone.

use super::timeline::Timeline;
use crate::error::Result;
use crate::order::{self, BufferId, Policy, Problem, Rank};
use crate::pack;
use crate::table::Table;

/// Orders of equal peak pack differently, so this many are tried while the packing is above the peak.
const MOST_ORDERS: usize = 4;

/// Where a buffer may lie. Its bytes are a multiple of the alignment, and its donors are in the same bank.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Constraint {
    pub bank: u32,
    pub alignment: u64,
}

impl Default for Constraint {
    fn default() -> Self {
        Self { bank: 0, alignment: 1 }
    }
}

pub(crate) struct Search {
    pub policy: Policy,
    /// For the order.
    pub effort: f64,
    /// Its watch hears of the order's progress too.
    pub packing: pack::Options,
}

impl Search {
    pub(crate) fn order(&self, problem: &Problem) -> Result<order::Schedule> {
        order::schedule(problem, &self.policy, self.effort, &self.packing.watch)
    }
}

/// The bytes of one bank, with each buffer rounded up to its alignment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Bank {
    /// What to allocate.
    pub size: u64,
    /// The most that is live at once in the chosen order.
    pub peak: u64,
    /// What no order and no offsets can be below, when results overwrite as [`Node::overwrites`](super::Node) says.
    /// A size that equals it is proved optimal.
    pub lower_bound: u64,
}

pub(crate) struct Solution {
    pub timeline: Timeline,
    /// By buffer.
    pub offsets: Vec<u64>,
    /// At least one.
    pub banks: Vec<Bank>,
}

impl Solution {
    fn size(&self) -> u128 {
        self.banks.iter().map(|bank| u128::from(bank.size)).sum()
    }
}

pub(crate) fn solve(problem: &Problem, constraints: &Table<BufferId, Constraint>, search: &Search) -> Result<Solution> {
    let count = constraints.values().iter().map(|constraint| constraint.bank as usize).max().unwrap_or(0) + 1;
    let banked = Banked { problem, constraints, count };
    let Orders { best, alternatives, lower_bounds } = banked.orders(search)?;
    let mut packing = search.packing.clone();
    let mut best = banked.place(best, &packing)?;
    for order in alternatives.into_iter().take(MOST_ORDERS - 1) {
        if best.banks.iter().any(|bank| bank.size > bank.peak) {
            packing.effort /= 2.0;
            best = std::cmp::min_by_key(best, banked.place(order, &packing)?, Solution::size);
        }
    }
    // A lower peak is no gain if it packs worse than the order that was given.
    let is_loose = best.banks.iter().any(|bank| bank.size > bank.peak);
    if is_loose && search.policy == Policy::Memory && !best.timeline.order.is_sorted() {
        let peaks = banked.peaks(&Timeline::new(problem, problem.file_order()));
        if peaks.into_iter().map(u128::from).sum::<u128>() < best.size() {
            best = std::cmp::min_by_key(best, banked.place(problem.file_order(), &packing)?, Solution::size);
        }
    }
    // All inputs are there at once, even those that no node reads.
    let inputs = banked.totals(|buffer| if buffer.is_input() { buffer.least_bytes } else { 0 });
    for ((bank, bound), inputs) in best.banks.iter_mut().zip(lower_bounds).zip(inputs) {
        bank.lower_bound = bound.max(inputs);
    }
    Ok(best)
}

struct Orders {
    best: Vec<Rank>,
    /// Others that are as low.
    alternatives: Vec<Vec<Rank>>,
    /// By bank.
    lower_bounds: Vec<u64>,
}

struct Banked<'a> {
    problem: &'a Problem,
    constraints: &'a Table<BufferId, Constraint>,
    count: usize,
}

impl Banked<'_> {
    fn bank_of(&self, buffer: BufferId) -> usize {
        self.constraints[buffer].bank as usize
    }

    /// A sum over the buffers of each bank.
    fn totals(&self, bytes: impl Fn(&order::Buffer) -> u64) -> Vec<u64> {
        let mut totals = vec![0; self.count];
        for (id, buffer) in self.problem.buffers.iter() {
            totals[self.bank_of(id)] += bytes(buffer);
        }
        totals
    }

    /// The problem in which only one bank costs anything.
    fn alone(&self, bank: usize) -> Problem {
        let mut problem = self.problem.clone();
        for (_, buffer) in problem.buffers.iter_mut().filter(|&(id, _)| self.bank_of(id) != bank) {
            *buffer = order::Buffer::default();
        }
        problem
    }

    /// The search lowers one number, the bytes live in all banks together. But banks peak at different steps, so each
    /// is also searched alone, which gives its bound, and the order with the least sum of peaks wins.
    fn orders(&self, search: &Search) -> Result<Orders> {
        let Search { ref policy, effort, ref packing } = *search;
        let together = search.order(self.problem)?;
        let totals = self.totals(|buffer| buffer.bytes);
        let used: Vec<usize> = (0..self.count).filter(|&bank| totals[bank] > 0).collect();
        let mut lower_bounds = vec![0; self.count];
        if used.len() <= 1 {
            used.iter().for_each(|&bank| lower_bounds[bank] = together.lower_bound);
            return Ok(Orders { best: together.order, alternatives: together.alternatives, lower_bounds });
        }
        let mut orders = vec![self.problem.file_order(), together.order.clone()];
        orders.extend(together.alternatives);
        for &bank in &used {
            let found = order::schedule(&self.alone(bank), policy, effort / used.len() as f64, &packing.watch)?;
            lower_bounds[bank] = found.lower_bound;
            orders.push(found.order);
        }
        if *policy != Policy::Memory {
            return Ok(Orders { best: together.order, alternatives: Vec::new(), lower_bounds });
        }
        let peaks = |order: &Vec<Rank>| self.peaks(&Timeline::new(self.problem, order.clone())).iter().sum::<u64>();
        let sums: Vec<u64> = orders.iter().map(peaks).collect();
        let least = sums.iter().min();
        let lowest = orders.into_iter().zip(&sums).filter(|&(_, sum)| Some(sum) == least).map(|(order, _)| order);
        let mut distinct = lowest.collect::<indexmap::IndexSet<_, rustc_hash::FxBuildHasher>>().into_iter();
        Ok(Orders { best: distinct.next().unwrap_or(together.order), alternatives: distinct.collect(), lower_bounds })
    }

    /// By bank, the most that is live at once.
    fn peaks(&self, timeline: &Timeline) -> Vec<u64> {
        let ends = timeline.chains.iter().zip(&timeline.heads).map(|(life, &head)| (life.1, false, head));
        let starts = timeline.chains.iter().zip(&timeline.heads).map(|(life, &head)| (life.0, true, head));
        let mut events: Vec<_> = ends.chain(starts).collect();
        events.sort_unstable_by_key(|&(step, starts, _)| (step, starts));
        let mut live = vec![0; self.count];
        let mut peaks = vec![0; self.count];
        for (_, starts, head) in events {
            let bank = self.bank_of(head);
            let bytes = self.problem.buffers[head].bytes;
            live[bank] = if starts { live[bank] + bytes } else { live[bank] - bytes };
            peaks[bank] = live[bank].max(peaks[bank]);
        }
        peaks
    }

    /// Packs each bank under one order. The lower bounds are left at 0.
    fn place(&self, order: Vec<Rank>, options: &pack::Options) -> Result<Solution> {
        let timeline = Timeline::new(self.problem, order);
        let mut alignments = vec![1; timeline.chains.len()];
        for (buffer, &chain) in timeline.chain_of.iter() {
            alignments[chain] = self.constraints[buffer].alignment.max(alignments[chain]);
        }
        let bytes = |chain: usize| self.problem.buffers[timeline.heads[chain]].bytes;
        let mut members = vec![Vec::new(); self.count];
        for (chain, &head) in timeline.heads.iter().enumerate().filter(|&(chain, _)| bytes(chain) > 0) {
            members[self.bank_of(head)].push(chain);
        }
        let mut starts = vec![0; timeline.chains.len()];
        let mut banks = Vec::with_capacity(self.count);
        for (members, peak) in members.iter().zip(self.peaks(&timeline)) {
            let lifetimes: Vec<_> = members.iter().map(|&chain| timeline.chains[chain]).collect();
            let sizes: Vec<_> = members.iter().map(|&chain| bytes(chain)).collect();
            let aligned: Vec<_> = members.iter().map(|&chain| alignments[chain]).collect();
            let (offsets, size) = pack::pack_aligned(&lifetimes, &sizes, &aligned, options)?;
            members.iter().zip(offsets).for_each(|(&chain, offset)| starts[chain] = offset);
            banks.push(Bank { size, peak, lower_bound: 0 });
        }
        let offsets = timeline.by_buffer(&starts);
        Ok(Solution { timeline, offsets, banks })
    }
}

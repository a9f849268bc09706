//! Packers that never take a placement back. Their offsets saturate, so an overflow shows in the height.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use smallvec::SmallVec;

use super::problem::{Block, Problem};
use crate::error::Result;

/// The work between two reports, which takes a few milliseconds.
const SLICE: u64 = 1 << 18;

/// Byte ranges in rising order, with those that touch merged.
#[derive(Clone, Default)]
struct Ranges(SmallVec<[(u64, u64); 1]>);

impl Ranges {
    /// Whether the range added anything.
    fn add(&mut self, from: u64, to: u64) -> bool {
        let first = self.0.partition_point(|range| range.1 < from);
        let touched = self.0[first..].iter().take_while(|range| range.0 <= to).count();
        if touched == 0 {
            self.0.insert(first, (from, to));
            return true;
        }
        let merged = (from.min(self.0[first].0), to.max(self.0[first + touched - 1].1));
        if touched > 1 {
            self.0.drain(first + 1..first + touched);
        }
        std::mem::replace(&mut self.0[first], merged) != merged
    }
}

/// The bytes taken over time, as a segment tree that is only as tall as the longest lifetime needs.
struct Taken {
    /// Per node, the blocks that live through all of it and not through all of its parent.
    throughout: Vec<Ranges>,
    /// Per node, the blocks that start in it.
    starting: Vec<Ranges>,
    leaves: usize,
    levels: u32,
}

impl Taken {
    fn new(problem: &Problem) -> Self {
        let leaves = problem.load.len().next_power_of_two();
        let levels = problem.blocks.iter().map(Block::length).max().unwrap_or(1).ilog2() + 1;
        let nodes = vec![Ranges::default(); 2 * leaves];
        Self { throughout: nodes.clone(), starting: nodes, leaves, levels }
    }

    /// The nodes that hold the block's first section, from the leaf up.
    fn path(&self, block: &Block) -> impl Iterator<Item = usize> + use<> {
        let leaf = self.leaves + block.start as usize;
        (0..self.levels).map(move |level| leaf >> level)
    }

    /// Visits the fewest nodes that make up the block's lifetime.
    fn cover(leaves: usize, block: &Block, mut visit: impl FnMut(usize)) {
        let (mut left, mut right) = (leaves + block.start as usize, leaves + block.end as usize);
        while left < right {
            if left % 2 == 1 {
                visit(left);
            }
            if right % 2 == 1 {
                visit(right - 1);
            }
            (left, right) = (left.div_ceil(2), right / 2);
        }
    }

    /// What is in the block's way either is live at its start or starts during its life.
    fn collect(&self, block: &Block, ranges: &mut Vec<(u64, u64)>) {
        ranges.clear();
        self.path(block).for_each(|node| ranges.extend(self.throughout[node].0.iter().copied()));
        Self::cover(self.leaves, block, |node| ranges.extend(self.starting[node].0.iter().copied()));
        ranges.sort_unstable_by_key(|range| range.0);
    }

    /// Gives the work of moving ranges along, which the next blocks may never look at.
    fn add(&mut self, block: &Block, from: u64, to: u64) -> usize {
        Self::cover(self.leaves, block, |node| _ = self.throughout[node].add(from, to));
        // What a node has, its ancestors have too.
        self.path(block).all(|node| self.starting[node].add(from, to));
        self.path(block).map(|node| self.starting[node].0.len() / 64).sum()
    }
}

/// Largest first, each into the smallest gap that holds it. Gives up after looking at `allowance` ranges.
/// `report` hears of the height so far now and then.
pub(super) fn best_fit_by_size(
    problem: &Problem,
    allowance: u64,
    report: impl Fn(u64) -> Result<()>,
) -> Result<Option<Vec<u64>>> {
    let (mut work, mut next_report, mut height) = (0, SLICE, 0);
    let mut order: Vec<_> = problem.blocks.iter().zip(0u32..).map(|(block, at)| (Reverse(block.size), at)).collect();
    order.sort_unstable();
    let (mut taken, mut ranges, mut offsets) = (Taken::new(problem), Vec::new(), vec![0; order.len()]);
    for (_, index) in order {
        let block = &problem.blocks[index as usize];
        taken.collect(block, &mut ranges);
        let (mut top, mut best) = (0, None);
        for &(from, to) in &ranges {
            let gap = from.saturating_sub(top);
            if gap >= block.size && best.is_none_or(|(smallest, _)| gap < smallest) {
                best = Some((gap, top));
            }
            top = top.max(to);
        }
        let offset = best.map_or(top, |(_, offset)| offset);
        let end = offset.saturating_add(block.size);
        (offsets[index as usize], height) = (offset, end.max(height));
        work += (8 + ranges.len() + taken.add(block, offset, end)) as u64;
        if work > allowance {
            return Ok(None);
        }
        if work >= next_report {
            next_report = work + SLICE;
            report(height)?;
        }
    }
    Ok(Some(offsets))
}

/// The free list of an allocator.
#[derive(Default)]
struct Heap {
    by_offset: BTreeMap<u64, u64>,
    by_size: BTreeSet<(u64, u64)>,
    top: u64,
}

impl Heap {
    fn link(&mut self, offset: u64, size: u64) {
        self.by_offset.insert(offset, size);
        self.by_size.insert((size, offset));
    }

    fn unlink(&mut self, offset: u64) -> u64 {
        let size = self.by_offset.remove(&offset).unwrap_or(0);
        self.by_size.remove(&(size, offset));
        size
    }

    fn allocate(&mut self, size: u64) -> Option<u64> {
        let Some(&(gap, offset)) = self.by_size.range((size, 0)..).next() else {
            self.top = self.top.checked_add(size)?;
            return Some(self.top - size);
        };
        self.unlink(offset);
        if gap > size {
            self.link(offset + size, gap - size);
        }
        Some(offset)
    }

    fn free(&mut self, mut from: u64, size: u64) {
        let to = from + size + self.unlink(from + size);
        if let Some((&before, _)) = self.by_offset.range(..from).next_back().filter(|(at, gap)| *at + *gap == from) {
            self.unlink(before);
            from = before;
        }
        if to == self.top { self.top = from } else { self.link(from, to - from) }
    }
}

/// In order of time, as an allocator would. It takes n log n however many buffers are live together.
pub(super) fn best_fit_by_time(problem: &Problem) -> Vec<u64> {
    let blocks = &problem.blocks;
    let mut ends: Vec<_> = blocks.iter().zip(0u32..).map(|(block, at)| (block.end, at)).collect();
    ends.sort_unstable();
    let (mut ends, mut heap, mut offsets) = (ends.into_iter().peekable(), Heap::default(), Vec::new());
    for block in blocks {
        while let Some((_, dead)) = ends.next_if(|&(end, _)| end <= block.start) {
            heap.free(offsets[dead as usize], blocks[dead as usize].size);
        }
        let Some(offset) = heap.allocate(block.size) else { break };
        offsets.push(offset);
    }
    offsets.resize(blocks.len(), u64::MAX);
    offsets
}

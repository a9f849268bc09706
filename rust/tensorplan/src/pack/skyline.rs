//! A partial packing, built from the bottom up, and what can go next into each of its valleys.
//! In every section, the blocks still to place lie at or above the floor, and fit between it and the capacity.

use std::ops::Range;

use super::problem::{Block, BlockIndex, Problem};

/// In place of a block under a floor: the bottom of the arena, or room that is given up.
const GROUND: BlockIndex = BlockIndex(u32::MAX - 1);
const AIR: BlockIndex = BlockIndex(u32::MAX);

#[derive(Clone, Copy)]
struct Section {
    floor: u64,
    /// The bytes still to place.
    rest: u64,
    /// What is just under the floor.
    top: BlockIndex,
    /// How many blocks still to place are both here and in the section before.
    crossing: u32,
}

/// A level run of sections. What is still to place either stays inside it or reaches a higher floor.
#[derive(Clone, Copy)]
pub(super) struct Valley {
    pub start: usize,
    pub end: usize,
    pub floor: u64,
    /// The floors on both sides, or `u64::MAX` where no block reaches across.
    pub rims: [u64; 2],
}

impl Valley {
    pub fn rim(&self) -> u64 {
        self.rims[0].min(self.rims[1])
    }

    /// The sections on which every conclusion about this valley rests.
    pub fn extent(&self) -> Range<usize> {
        self.start - usize::from(self.rims[0] != u64::MAX)..self.end + usize::from(self.rims[1] != u64::MAX)
    }
}

/// One change to a level run of sections.
#[derive(Clone)]
pub(super) enum Move {
    Place(BlockIndex),
    /// Gives up the room in these sections below this offset.
    Raise(Range<usize>, u64),
}

pub(super) struct Skyline<'a> {
    pub blocks: &'a [Block],
    /// One more than there are, so that the last has a neighbour.
    sections: Vec<Section>,
    /// Per section, the first block that starts there or later.
    first: Vec<u32>,
    placed: Vec<bool>,
    /// The tops that moves have covered, as runs: the first section, and the top.
    covered: Vec<(u32, BlockIndex)>,
    pub offsets: Vec<u64>,
    pub unplaced: usize,
    /// The limit for a block's last byte, and for the end of its padding.
    pub capacity: u64,
    pub ceiling: u64,
    /// Sections and blocks looked at.
    pub work: u64,
}

impl<'a> Skyline<'a> {
    pub fn new(problem: &'a Problem) -> Self {
        let blocks = &problem.blocks[..];
        let mut ending = vec![0u32; problem.load.len() + 1];
        blocks.iter().for_each(|block| ending[block.end as usize] += 1);
        let (mut sections, mut first, mut started, mut ended) = (Vec::new(), Vec::new(), 0, 0);
        for (at, &rest) in problem.load.iter().chain([&0]).enumerate() {
            started += blocks[started..].iter().take_while(|block| (block.start as usize) < at).count();
            ended += ending[at];
            first.push(started as u32);
            sections.push(Section { floor: 0, rest, top: GROUND, crossing: started as u32 - ended });
        }
        let (placed, offsets, unplaced) = (vec![false; blocks.len()], vec![0; blocks.len()], blocks.len());
        Self { blocks, sections, first, placed, covered: vec![], offsets, unplaced, capacity: 0, ceiling: 0, work: 0 }
    }

    pub fn span(&self, action: &Move) -> Range<usize> {
        match action {
            Move::Place(block) => self.blocks[block.index()].span(),
            Move::Raise(span, _) => span.clone(),
        }
    }

    pub fn rest(&self, section: usize) -> u64 {
        self.sections[section].rest
    }

    /// Makes a move on sections whose floor is `floor`.
    pub fn apply(&mut self, action: &Move, floor: u64) {
        let span = self.span(action);
        let (top, size, raised) = match *action {
            Move::Place(id) => {
                (self.placed[id.index()], self.offsets[id.index()]) = (true, floor);
                self.unplaced -= 1;
                self.sections[span.start + 1..span.end].iter_mut().for_each(|section| section.crossing -= 1);
                let size = self.blocks[id.index()].size;
                (id, size, floor + size)
            }
            Move::Raise(_, to) => (AIR, 0, to),
        };
        self.work += span.len() as u64;
        let mut run = None;
        for (section, at) in self.sections[span.clone()].iter_mut().zip(span) {
            if run.replace(section.top) != Some(section.top) {
                self.covered.push((at as u32, section.top));
            }
            (section.floor, section.top, section.rest) = (raised, top, section.rest - size);
        }
    }

    /// Takes back the last move.
    pub fn undo(&mut self, action: &Move, floor: u64) {
        let (mut span, mut size) = (self.span(action), 0);
        if let Move::Place(id) = *action {
            (self.placed[id.index()], size) = (false, self.blocks[id.index()].size);
            self.unplaced += 1;
            self.sections[span.start + 1..span.end].iter_mut().for_each(|section| section.crossing += 1);
        }
        self.work += span.len() as u64;
        while let Some((from, top)) = self.covered.pop_if(|_| !span.is_empty()) {
            for section in &mut self.sections[from as usize..span.end] {
                (section.floor, section.top, section.rest) = (floor, top, section.rest + size);
            }
            span.end = from as usize;
        }
    }

    /// Whether a section continues the level run of the one before it.
    fn continues(&self, at: usize) -> bool {
        self.sections[at].crossing > 0 && self.sections[at].floor == self.sections[at - 1].floor
    }

    /// The first valley that holds or follows section `from`, unless it starts after section `last`.
    pub fn next_valley(&mut self, from: usize, last: usize) -> Option<Valley> {
        let mut start = (0..=from).rfind(|&at| !self.continues(at))?;
        while start < self.sections.len() - 1 && start <= last {
            let end = (start + 1..self.sections.len()).find(|&at| !self.continues(at))?;
            self.work += (end - start) as u64;
            let Section { floor, rest, crossing, .. } = self.sections[start];
            let before = if crossing > 0 { self.sections[start - 1].floor } else { u64::MAX };
            let after = if self.sections[end].crossing > 0 { self.sections[end].floor } else { u64::MAX };
            if rest > 0 && before > floor && after > floor {
                return Some(Valley { start, end, floor, rims: [before, after] });
            }
            start = end;
        }
        None
    }

    /// Visits the blocks still to place that stay inside the valley, and says of each whether it may go on the floor.
    ///
    /// It may not if it would hang in the air, or lie right on a block of the same lifetime whose turn is later. Any
    /// packing can be rid of both, by lowering and by swapping, without growing.
    pub fn visit_inside(&mut self, valley: &Valley, priority: &[u32], mut visit: impl FnMut(BlockIndex, &Block, bool)) {
        let indices = self.first[valley.start]..self.first[valley.end];
        self.work += (indices.len() + valley.end - valley.start) as u64 + 8;
        // The first section with something under it, from the block's start on. Starts only rise.
        let mut solid = valley.start;
        for id in indices.map(BlockIndex) {
            let block = &self.blocks[id.index()];
            if self.placed[id.index()] || block.end as usize > valley.end {
                continue;
            }
            solid = solid.max(block.start as usize);
            while solid < valley.end && self.sections[solid].top == AIR {
                solid += 1;
            }
            let under = self.sections[block.start as usize].top.index();
            let swapped = self.blocks.get(under).is_some_and(|other| {
                (other.start, other.end, other.padding) == (block.start, block.end, block.padding)
                    && priority[under] > priority[id.index()]
            });
            let fits = valley.floor + block.size - block.padding <= self.capacity;
            visit(id, block, solid < block.end as usize && !swapped && fits);
        }
    }
}

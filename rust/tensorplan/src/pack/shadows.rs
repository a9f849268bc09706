//! The packing under search as it would be at other sizes, with every block resting on those placed before it.
//! A placement is refused when it leaves too little room at any of them. Sizes are shares of max live bytes.

use std::ops::Range;

use super::problem::{BlockIndex, Problem};

/// Max live bytes, in the fixed point that lets all sampled points be worked on side by side.
pub(super) const WHOLE: i32 = 1 << 24;

pub(super) struct Shadows {
    points: usize,
    limit: i32,
    /// A row of `points` numbers per block.
    sizes: Vec<i32>,
    /// Such a row per section.
    floors: Vec<i32>,
    rests: Vec<i32>,
    /// The rows of `floors` that placements have overwritten.
    covered: Vec<i32>,
    offsets: Vec<i32>,
}

impl Shadows {
    /// `shares` has every item's size at each point, and no stack may be higher than `limit`.
    pub fn new(problem: &Problem, shares: &[&[i32]], limit: i32) -> Self {
        let points = shares.len();
        let mut sizes = Vec::new();
        let mut rests = vec![0; (problem.load.len() + 1) * points];
        for block in &problem.blocks {
            for (point, shares) in shares.iter().enumerate() {
                let size = shares[block.item.index()];
                sizes.push(size);
                rests[block.span().start * points + point] += size;
                rests[block.span().end * points + point] -= size;
            }
        }
        (points..rests.len()).for_each(|at| rests[at] += rests[at - points]);
        Self { points, limit, sizes, floors: vec![0; rests.len()], rests, covered: vec![], offsets: vec![0; points] }
    }

    /// The work of placing blocks in this many sections. It also bounds the memory that they take.
    pub fn cost(&self, sections: u64) -> u64 {
        sections * (1 + self.points as u64 / 4)
    }

    /// Places a block, or gives the section where that leaves too little room.
    pub fn place(&mut self, block: BlockIndex, span: Range<usize>) -> Result<(), usize> {
        let points = self.points;
        let cells = span.start * points..span.end * points;
        self.offsets.fill(0);
        for floors in self.floors[cells.clone()].chunks_exact(points) {
            self.offsets.iter_mut().zip(floors).for_each(|(offset, &floor)| *offset = floor.max(*offset));
        }
        for (rests, section) in self.rests[cells.clone()].chunks_exact(points).zip(span) {
            if rests.iter().zip(&self.offsets).fold(0, |most, (rest, offset)| most.max(rest + offset)) > self.limit {
                return Err(section);
            }
        }
        self.covered.extend_from_slice(&self.floors[cells.clone()]);
        let sizes = &self.sizes[block.index() * points..][..points];
        self.offsets.iter_mut().zip(sizes).for_each(|(offset, size)| *offset += size);
        self.floors[cells.clone()].chunks_exact_mut(points).for_each(|floors| floors.copy_from_slice(&self.offsets));
        for rests in self.rests[cells].chunks_exact_mut(points) {
            rests.iter_mut().zip(sizes).for_each(|(rest, size)| *rest -= size);
        }
        Ok(())
    }

    /// Takes back the last placement.
    pub fn remove(&mut self, block: BlockIndex, span: Range<usize>) {
        let points = self.points;
        let cells = span.start * points..span.end * points;
        let kept = self.covered.len() - cells.len();
        self.floors[cells.clone()].copy_from_slice(&self.covered[kept..]);
        self.covered.truncate(kept);
        let sizes = &self.sizes[block.index() * points..][..points];
        for rests in self.rests[cells].chunks_exact_mut(points) {
            rests.iter_mut().zip(sizes).for_each(|(rest, size)| *rest += size);
        }
    }
}

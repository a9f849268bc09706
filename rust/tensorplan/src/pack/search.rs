//! A complete depth-first search for a packing within a capacity. A choice is what lies on the floor of one section
//! of a valley: one of the blocks that can, or nothing. A dead end names the sections that prove it, and choices
//! that touched none of them are not tried again.

use std::cmp::Reverse;
use std::ops::Range;

use super::problem::{BlockIndex, Problem};
use super::shadows::Shadows;
use super::skyline::{Move, Skyline, Valley};

/// How many sections past the first valley are searched for a more pressing one.
const REACH: usize = 256;

/// Which section is decided next. Every tactic searches completely.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tactic {
    /// In the first valley, the tightest under the best-ranked block. The cheapest, and enough for most models.
    Ranked,
    /// The one with the fewest ways for the dead ends that it has caused.
    Fewest,
    /// The same, weighted towards sections with little room to spare.
    Tightest,
}

pub(super) enum Outcome {
    Packed,
    Impossible,
    /// Too many dead ends since the last progress.
    Stuck,
    /// The work limit was reached. The search can go on.
    Paused,
}

/// A section to decide. The lowest key goes first.
struct Pivot {
    key: (u64, u64, u64),
    valley: Valley,
    section: usize,
}

struct Choice {
    action: Move,
    floor: u64,
    /// Its other moves are `Search::untried` from here on.
    untried: usize,
    /// The sections that prove that the moves tried so far fail, and that there are no others.
    proof: Range<usize>,
    cursor: usize,
}

pub(super) struct Search<'a> {
    pub skyline: Skyline<'a>,
    pub shadows: Option<Shadows>,
    /// Per block, its turn among those that could take the same place. It must not change during a run.
    priority: Vec<u32>,
    tactic: Tactic,
    /// Per section, one more than the dead ends found there. It outlives restarts.
    blame: Vec<u64>,
    choices: Vec<Choice>,
    untried: Vec<Move>,
    /// No valley ends before this section.
    cursor: usize,
    fewest_unplaced: usize,
    dead_ends: u64,
    /// Scratch space: how the count of candidates and the bytes inside a valley change at each section.
    changes: Vec<(u64, u64)>,
    candidates: Vec<BlockIndex>,
}

impl<'a> Search<'a> {
    pub fn new(problem: &'a Problem, shadows: Option<Shadows>) -> Self {
        Self {
            skyline: Skyline::new(problem),
            shadows,
            priority: Vec::new(),
            tactic: Tactic::Ranked,
            blame: vec![1; problem.load.len()],
            choices: Vec::new(),
            untried: Vec::new(),
            cursor: 0,
            fewest_unplaced: 0,
            dead_ends: 0,
            changes: vec![(0, 0); problem.load.len() + 1],
            candidates: Vec::new(),
        }
    }

    /// Empties the arena. `ceiling` is the capacity with padding, and no section's load is above it.
    pub fn restart(&mut self, capacity: u64, ceiling: u64, tactic: Tactic, priority: Vec<u32>) {
        while self.retract().is_some() {}
        self.untried.clear();
        (self.skyline.capacity, self.skyline.ceiling) = (capacity, ceiling);
        (self.tactic, self.priority) = (tactic, priority);
        (self.cursor, self.fewest_unplaced, self.dead_ends) = (0, usize::MAX, 0);
    }

    /// Searches until the total work is `limit`, or `patience` dead ends in a row have brought no progress.
    pub fn run(&mut self, limit: u64, patience: u64) -> Outcome {
        while self.skyline.unplaced > 0 {
            if self.skyline.unplaced < self.fewest_unplaced {
                (self.fewest_unplaced, self.dead_ends) = (self.skyline.unplaced, 0);
            }
            if self.dead_ends >= patience {
                return Outcome::Stuck;
            }
            if self.skyline.work >= limit {
                return Outcome::Paused;
            }
            let Err(proof) = self.pick().and_then(|pivot| self.branch(&pivot)) else { continue };
            self.dead_ends += 1;
            if !self.backjump(proof) {
                return Outcome::Impossible;
            }
        }
        Outcome::Packed
    }

    /// Takes the next move of the latest choice that has one and bears on the failure.
    fn backjump(&mut self, mut proof: Range<usize>) -> bool {
        while let Some(choice) = self.retract() {
            let span = self.skyline.span(&choice.action);
            if span.start < proof.end && proof.start < span.end {
                proof = proof.start.min(choice.proof.start)..proof.end.max(choice.proof.end);
                if self.advance(choice.floor, choice.untried, proof.clone()) {
                    return true;
                }
            }
            self.untried.truncate(choice.untried);
        }
        false
    }

    fn retract(&mut self) -> Option<Choice> {
        let choice = self.choices.pop()?;
        self.skyline.undo(&choice.action, choice.floor);
        if let (Some(shadows), &Move::Place(id)) = (&mut self.shadows, &choice.action) {
            shadows.remove(id, self.skyline.span(&choice.action));
        }
        self.cursor = choice.cursor;
        Some(choice)
    }

    /// Takes one of the moves from `untried` on, if any is left.
    fn advance(&mut self, floor: u64, untried: usize, proof: Range<usize>) -> bool {
        while self.untried.len() > untried {
            let Some(action) = self.untried.pop() else { break };
            if let (Some(shadows), &Move::Place(id)) = (&mut self.shadows, &action) {
                let span = self.skyline.span(&action);
                self.skyline.work += shadows.cost(span.len() as u64);
                if let Err(section) = shadows.place(id, span) {
                    self.blame[section] += 1;
                    continue;
                }
            }
            self.skyline.apply(&action, floor);
            self.choices.push(Choice { action, floor, untried, proof, cursor: self.cursor });
            return true;
        }
        false
    }

    /// The section to decide next, or the sections that prove a dead end.
    fn pick(&mut self) -> Result<Pivot, Range<usize>> {
        let (mut best, mut from, mut last) = (None, self.cursor, usize::MAX);
        while let Some(valley) = self.skyline.next_valley(from, last) {
            if last == usize::MAX {
                // A move can make a valley of the run before its own, and of none before that.
                self.cursor = valley.start.saturating_sub(1);
                last = if self.tactic == Tactic::Ranked { valley.start } else { valley.end + REACH };
            }
            if let Err(sections) = self.survey(&valley, &mut best) {
                self.blame[sections].iter_mut().for_each(|blame| *blame += 1);
                return Err(valley.extent());
            }
            from = valley.end;
        }
        debug_assert!(best.is_some(), "the lowest section with bytes to place is in a valley");
        best.ok_or(0..self.blame.len())
    }

    /// Offers the valley's sections as pivots, or gives those that cannot be filled.
    fn survey(&mut self, valley: &Valley, best: &mut Option<Pivot>) -> Result<(), Range<usize>> {
        let (changes, priority) = (&mut self.changes, &self.priority);
        changes[valley.start..=valley.end].fill((0, 0));
        let (mut smallest, mut smallest_candidate, mut favourite) = (u64::MAX, u64::MAX, (u32::MAX, 0, 0));
        self.skyline.visit_inside(valley, priority, |id, block, is_candidate| {
            smallest = smallest.min(block.size);
            if is_candidate {
                smallest_candidate = smallest_candidate.min(block.size);
                favourite = favourite.min((priority[id.index()], block.start as usize, block.end as usize));
            }
            let (count, bytes) = &mut changes[block.start as usize];
            (*count, *bytes) = (count.wrapping_add(is_candidate.into()), bytes.wrapping_add(block.size));
            let (count, bytes) = &mut changes[block.end as usize];
            (*count, *bytes) = (count.wrapping_sub(is_candidate.into()), bytes.wrapping_sub(block.size));
        });

        let depth = valley.rim() - valley.floor;
        let barren = smallest_candidate == u64::MAX;
        // The room up to the rim would stay empty, and a block that could sink into it belongs lower down.
        if barren && (valley.rim() == u64::MAX || smallest <= depth) {
            return Err(valley.start..valley.end);
        }
        let (mut candidates, mut inside) = (0u64, 0u64);
        for (section, change) in (valley.start..valley.end).zip(&changes[valley.start..]) {
            (candidates, inside) = (candidates.wrapping_add(change.0), inside.wrapping_add(change.1));
            let rest = self.skyline.rest(section);
            let spare = self.skyline.ceiling - valley.floor - rest;
            let ways = candidates + u64::from(spare >= smallest_candidate.min(depth));
            // Blocks that leave the valley lie above its rim, so only those inside can fill the room below.
            if ways == 0 || (rest > inside && depth > spare + inside) {
                return Err(section..section + 1);
            }
            let key = match self.tactic {
                _ if candidates == 0 && !barren => continue,
                _ if ways == 1 => (0, candidates, 0),
                Tactic::Ranked if (favourite.1..favourite.2).contains(&section) => (1, spare, ways),
                Tactic::Ranked => continue,
                Tactic::Fewest => (1 + (ways << 20) / self.blame[section], spare, valley.floor),
                Tactic::Tightest => {
                    let looseness = (spare + self.skyline.ceiling / 64).saturating_mul(ways) / self.blame[section];
                    (looseness.saturating_add(1), ways, valley.floor)
                }
            };
            if best.as_ref().is_none_or(|best| key < best.key) {
                *best = Some(Pivot { key, valley: *valley, section });
            }
        }
        Ok(())
    }

    /// Lists what can happen at the pivot, and takes the most promising move.
    fn branch(&mut self, &Pivot { valley, section, .. }: &Pivot) -> Result<(), Range<usize>> {
        // If the pivot's floor stays empty, so does that of every section that no other candidate covers, up to the
        // first thing that a block could rest on.
        let (mut empty, mut raised) = (valley.start..valley.end, valley.rim());
        let candidates = &mut self.candidates;
        candidates.clear();
        self.skyline.visit_inside(&valley, &self.priority, |id, block, is_candidate| {
            if !is_candidate {
                return;
            }
            if block.span().contains(&section) {
                return candidates.push(id);
            }
            raised = raised.min(valley.floor + block.size);
            if block.end as usize <= section {
                empty.start = empty.start.max(block.end as usize);
            } else {
                empty.end = empty.end.min(block.start as usize);
            }
        });

        let (skyline, untried) = (&self.skyline, self.untried.len());
        let would_sink = candidates.iter().map(|&id| &skyline.blocks[id.index()]).any(|block| {
            empty.start <= block.span().start && block.span().end <= empty.end && valley.floor + block.size <= raised
        });
        if !would_sink && empty.clone().all(|section| raised <= skyline.ceiling - skyline.rest(section)) {
            self.untried.push(Move::Raise(empty, raised));
        }
        candidates.sort_unstable_by_key(|&id| {
            let block = &skyline.blocks[id.index()];
            let touches = [block.span().start == valley.start, block.span().end == valley.end];
            let snug =
                |side: usize| u8::from(touches[side]) << u8::from(valley.floor + block.size == valley.rims[side]);
            (if self.tactic == Tactic::Ranked { snug(0) + snug(1) } else { 0 }, Reverse(self.priority[id.index()]))
        });
        self.untried.extend(candidates.iter().copied().map(Move::Place));
        self.skyline.work += 20 + 4 * candidates.len() as u64;
        if self.advance(valley.floor, untried, valley.extent()) { Ok(()) } else { Err(valley.extent()) }
    }
}

#[cfg(any(test, feature = "fuzzing"))]
impl Search<'_> {
    /// Whether some move of every choice agrees with this packing, until all of it is placed.
    pub fn can_reach(&mut self, offsets: &[u64]) -> bool {
        while self.skyline.unplaced > 0 {
            if self.pick().and_then(|pivot| self.branch(&pivot)).is_err() {
                return false;
            }
            let blocks = self.skyline.blocks;
            let disagrees = |choice: &Choice| match &choice.action {
                Move::Place(id) => offsets[id.index()] != choice.floor,
                Move::Raise(span, to) => blocks.iter().zip(offsets).any(|(block, offset)| {
                    block.span().start < span.end
                        && span.start < block.span().end
                        && (choice.floor..*to).contains(offset)
                }),
            };
            while self.choices.last().is_some_and(disagrees) {
                if !self.retract().is_some_and(|choice| self.advance(choice.floor, choice.untried, choice.proof)) {
                    return false;
                }
            }
        }
        true
    }
}

//! Whether a window has an order that stays within a ceiling. A state is the set of finished nodes.
//!
//! States queue by how many choices they have made, and the queues take turns to expand their state with the fewest
//! live bytes. That is a beam search which widens for as long as the budget lasts, and is exhaustive if it runs dry.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::budget::Budget;
use super::problem::Rank;
use super::window::{Member, Window, contains};
use crate::error::Result;

/// A search gives up when its states take this much memory, whatever its budget.
const MAX_STATE_BYTES: usize = 1 << 29;

pub(super) enum Outcome {
    /// The window's nodes in their new order.
    Found(Vec<Rank>),
    /// No order of the window has a peak below this, which is above the ceiling.
    AtLeast(u64),
    GaveUp,
}

#[derive(Clone, Default)]
struct State {
    parent: Option<usize>,
    /// The choices made since the parent.
    moves: Vec<Member>,
    /// The choices made since the start.
    depth: usize,
    live: u64,
    ready: Vec<Member>,
}

struct Search<'a, 'b> {
    window: &'a Window,
    budget: &'a mut Budget<'b>,
    ceiling: u64,
    /// The lowest step that was refused. Any ceiling below it gives the same search.
    least_refused: u64,
    states: IndexMap<Box<[u64]>, State, FxBuildHasher>,
    state_bytes: usize,
    /// By depth: live bytes, and the state's number.
    queues: BTreeMap<usize, BinaryHeap<Reverse<(u64, usize)>>>,
    /// The set of finished nodes after the last call of `attempt`.
    trial: Vec<u64>,
}

pub(super) fn within(window: &Window, ceiling: u64, budget: &mut Budget) -> Result<Outcome> {
    let states = IndexMap::default();
    let queues = BTreeMap::new();
    let trial = window.empty_set();
    Search { window, budget, ceiling, least_refused: u64::MAX, states, state_bytes: 0, queues, trial }.run()
}

impl Search<'_, '_> {
    fn run(mut self) -> Result<Outcome> {
        let window = self.window;
        let ready = window.choices.iter().copied().filter(|&choice| window.waits_for[choice].is_empty()).collect();
        self.settle(window.empty_set(), State { live: window.entry_bytes, ready, ..State::default() })?;
        let mut depth = 0;
        loop {
            if let Some(&Reverse((_, last))) = self.queues.get(&window.choices.len()).and_then(BinaryHeap::peek) {
                return Ok(Outcome::Found(self.order_to(last)));
            }
            if self.budget.is_spent() || self.state_bytes > MAX_STATE_BYTES {
                return Ok(Outcome::GaveUp);
            }
            let Some((&turn, _)) = self.queues.range(depth..).next().or(self.queues.first_key_value()) else {
                return Ok(Outcome::AtLeast(self.least_refused));
            };
            depth = turn + 1;
            match self.queues.get_mut(&turn).and_then(BinaryHeap::pop) {
                Some(Reverse((_, number))) => self.expand(number)?,
                None => drop(self.queues.remove(&turn)),
            }
        }
    }

    fn expand(&mut self, number: usize) -> Result<()> {
        let Some((done, state)) = self.states.get_index_mut(number) else { return Ok(()) };
        let done = done.clone();
        let ready = std::mem::take(&mut state.ready);
        let base = State { parent: Some(number), moves: Vec::new(), depth: state.depth, live: state.live, ready };
        for (place, &choice) in base.ready.iter().enumerate() {
            if self.budget.is_spent() {
                break;
            }
            if let Some(live) = self.attempt(choice, &done, base.live)? {
                let mut child = base.clone();
                self.advance(&mut child, place, live);
                self.settle(self.trial.clone(), child)?;
            }
        }
        Ok(())
    }

    /// The bytes live after a choice, if its step is within the ceiling.
    fn attempt(&mut self, choice: Member, done: &[u64], live: u64) -> Result<Option<u64>> {
        self.trial.copy_from_slice(done);
        let mut work = 2 + done.len() / 4;
        let (step, after) = self.window.run(choice, &mut self.trial, live, |_| work += 2);
        self.budget.spend(work)?;
        if step > self.ceiling {
            self.least_refused = self.least_refused.min(step);
            return Ok(None);
        }
        Ok(Some(after))
    }

    /// Records the last attempt, which was that of `state.ready[place]`.
    fn advance(&self, state: &mut State, place: usize, live: u64) {
        let choice = state.ready.swap_remove(place);
        let is_ready = |&&next: &&Member| self.window.waits_for[next].iter().all(|&other| contains(&self.trial, other));
        state.ready.extend(self.window.enables[choice].iter().filter(is_ready));
        state.moves.push(choice);
        state.depth += 1;
        state.live = live;
    }

    /// Makes every choice that fits and leaves no more bytes live, and then queues the state if it is new. Live bytes
    /// are submodular in the set of finished nodes, so making such a choice now raises no later step.
    fn settle(&mut self, mut done: Vec<u64>, mut state: State) -> Result<()> {
        let mut place = 0;
        let mut passed = 0;
        while passed < state.ready.len() && !self.budget.is_spent() {
            place %= state.ready.len();
            match self.attempt(state.ready[place], &done, state.live)? {
                Some(live) if live <= state.live => {
                    self.advance(&mut state, place, live);
                    std::mem::swap(&mut done, &mut self.trial);
                    passed = 0;
                }
                _ => {
                    place += 1;
                    passed += 1;
                }
            }
        }
        self.budget.spend(40 + done.len())?;
        let bytes = 200 + 8 * (done.len() + state.ready.len() + state.moves.len());
        if let indexmap::map::Entry::Vacant(entry) = self.states.entry(done.into()) {
            self.queues.entry(state.depth).or_default().push(Reverse((state.live, entry.index())));
            self.state_bytes += bytes;
            entry.insert(state);
        }
        Ok(())
    }

    fn order_to(&self, last: usize) -> Vec<Rank> {
        let path: Vec<usize> = std::iter::successors(Some(last), |&number| self.states[number].parent).collect();
        let mut done = self.window.empty_set();
        let mut live = self.window.entry_bytes;
        let mut order = Vec::new();
        for &choice in path.iter().rev().flat_map(|&number| &self.states[number].moves) {
            live = self.window.run(choice, &mut done, live, |node| order.extend(self.window.ranks.get(node))).1;
        }
        order
    }
}

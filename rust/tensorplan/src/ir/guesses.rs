//! Guesses at the value that a name stands for. Files mention values soon after their nodes, or in the order that they
//! define them, so most lookups need not touch a block's index, which in a large graph is far from the processor.

use std::hash::BuildHasher;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use rustc_hash::FxBuildHasher;

use super::ValueId;

const RECENT: usize = 256;

pub(super) struct Guesses {
    /// The latest results, by the hash of their names.
    recent: Box<[ValueId; RECENT]>,
    /// The value after the last one found that was not recent.
    next: AtomicU32,
}

fn place(name: &str) -> usize {
    FxBuildHasher.hash_one(name) as usize % RECENT
}

impl Guesses {
    /// `is_it` is asked of ids that may be no value at all.
    pub(super) fn find(
        &self,
        name: &str,
        is_it: impl Fn(ValueId) -> bool,
        search: impl FnOnce() -> Option<ValueId>,
    ) -> Option<ValueId> {
        let (recent, next) = (self.recent[place(name)], ValueId(self.next.load(Relaxed)));
        if is_it(recent) {
            return Some(recent);
        }
        let found = if is_it(next) { next } else { search()? };
        self.next.store(found.0.wrapping_add(1), Relaxed);
        Some(found)
    }

    pub(super) fn produced(&mut self, name: &str, value: ValueId) {
        self.recent[place(name)] = value;
    }
}

impl Default for Guesses {
    fn default() -> Self {
        Self { recent: Box::new([ValueId(0); RECENT]), next: AtomicU32::new(0) }
    }
}

impl Clone for Guesses {
    fn clone(&self) -> Self {
        Self::default()
    }
}

//! From an attribute's name to its slot. The names lie end to end in one string, so a lookup follows no pointer of its
//! own, and the index of ten thousand attributes still fits the processor's cache.

use std::hash::{BuildHasher, RandomState};

use hashbrown::HashTable;

use crate::error::{Result, err};

#[derive(Clone, Copy)]
struct Entry {
    start: u32,
    end: u32,
    slot: u32,
}

#[derive(Clone, Default)]
pub(super) struct NameIndex {
    text: Vec<u8>,
    entries: HashTable<Entry>,
    hasher: RandomState,
}

impl Entry {
    fn name(self, text: &[u8]) -> &[u8] {
        &text[self.start as usize..self.end as usize]
    }
}

impl NameIndex {
    pub(super) fn find(&self, name: &str) -> Option<usize> {
        let name = name.as_bytes();
        let found = self.entries.find(self.hasher.hash_one(name), |entry| entry.name(&self.text) == name);
        found.map(|entry| entry.slot as usize)
    }

    /// Gives a new name the next slot.
    pub(super) fn push(&mut self, name: &str) -> Result<()> {
        let narrow = |count: usize| u32::try_from(count).map_err(|_| err!(Limit, "a class's names pass 4 GiB"));
        let (start, slot) = (narrow(self.text.len())?, narrow(self.entries.len())?);
        let entry = Entry { start, end: narrow(self.text.len() + name.len())?, slot };
        self.text.extend_from_slice(name.as_bytes());
        let hash = |entry: &Entry| self.hasher.hash_one(entry.name(&self.text));
        self.entries.insert_unique(hash(&entry), entry, hash);
        Ok(())
    }

    /// Forgets a name, and moves each later one down a slot.
    pub(super) fn remove(&mut self, name: &str) {
        let name = name.as_bytes();
        let found = self.entries.find_entry(self.hasher.hash_one(name), |entry| entry.name(&self.text) == name);
        let Ok((gone, _)) = found.map(|found| found.remove()) else { return };
        self.text.drain(gone.start as usize..gone.end as usize);
        for later in self.entries.iter_mut().filter(|entry| entry.slot > gone.slot) {
            let length = gone.end - gone.start;
            *later = Entry { start: later.start - length, end: later.end - length, slot: later.slot - 1 };
        }
    }
}

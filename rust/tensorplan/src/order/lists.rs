//! Lists of ids, one for each key, in one allocation.

use std::marker::PhantomData;
use std::ops::Index;

use crate::table::Id;

pub(super) struct Lists<K, V> {
    starts: Vec<u32>,
    items: Vec<V>,
    keys: PhantomData<K>,
}

impl<K: Id, V: Id> Lists<K, V> {
    /// Groups fewer than 2^32 `(key, item)` pairs by key. Each list keeps the order of the pairs.
    pub fn new(keys: usize, pairs: impl Iterator<Item = (K, V)> + Clone) -> Self {
        let mut starts = vec![0; keys + 2];
        pairs.clone().for_each(|(key, _)| starts[key.raw() as usize + 2] += 1);
        for key in 2..starts.len() {
            starts[key] += starts[key - 1];
        }
        let mut items = vec![V::from_raw(0); starts[keys + 1] as usize];
        pairs.for_each(|(key, item)| {
            let next = &mut starts[key.raw() as usize + 1];
            items[*next as usize] = item;
            *next += 1;
        });
        Self { starts, items, keys: PhantomData }
    }

    /// The items of all lists together.
    pub fn total(&self) -> usize {
        self.items.len()
    }
}

impl<K: Id, V> Index<K> for Lists<K, V> {
    type Output = [V];

    fn index(&self, key: K) -> &[V] {
        let key = key.raw() as usize;
        &self.items[self.starts[key] as usize..self.starts[key + 1] as usize]
    }
}

//! A list whose items have distinct names. Its index is built by the first lookup and takes five bytes a slot: in a graph
//! of a million values, the cache misses of a larger table that is filled eagerly cost more than all else.

use std::hash::BuildHasher;
use std::sync::{Arc, OnceLock};

use hashbrown::{DefaultHashBuilder, HashTable};
use serde::{Deserialize, Serialize};

#[derive(Clone)]
pub(crate) struct NamedList<T> {
    items: Vec<(Arc<str>, T)>,
    index: OnceLock<Index>,
}

/// The place of each name. The hash has a random seed, so that no file can choose names that collide.
#[derive(Clone, Default)]
struct Index {
    places: HashTable<u32>,
    hasher: DefaultHashBuilder,
}

impl Index {
    /// A loop this short overlaps its cache misses, and takes a tenth of the time of as many insertions among other work.
    fn of<T>(items: &[(Arc<str>, T)], capacity: usize) -> Self {
        let mut index = Self { places: HashTable::with_capacity(capacity), ..Self::default() };
        let name = |place: &u32| &*items[*place as usize].0;
        let hash = |place: &u32| index.hasher.hash_one(name(place));
        for place in 0..items.len() as u32 {
            index.places.entry(hash(&place), |other| name(other) == name(&place), hash).or_insert(place);
        }
        index
    }
}

impl<T> NamedList<T> {
    fn index(&self) -> &Index {
        self.index.get_or_init(|| Index::of(&self.items, self.items.capacity()))
    }

    fn place(&self, name: &str) -> Option<usize> {
        let Index { places, hasher } = self.index();
        places.find(hasher.hash_one(name), |&place| *self.items[place as usize].0 == *name).map(|&place| place as usize)
    }

    pub(crate) fn get(&self, name: &str) -> Option<&T> {
        self.place(name).map(|place| &self.items[place].1)
    }

    pub(crate) fn get_mut(&mut self, name: &str) -> Option<&mut T> {
        self.place(name).map(|place| &mut self.items[place].1)
    }

    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &T)> + Clone {
        self.items.iter().map(|(name, item)| (&**name, item))
    }

    pub(crate) fn reserve(&mut self, more: usize) {
        self.items.reserve(more);
        self.index.take();
    }

    /// Adds an item whose name is new. There must be fewer than 2^32.
    pub(crate) fn push(&mut self, name: Arc<str>, item: T) {
        if let Some(Index { places, hasher }) = self.index.get_mut() {
            let rehash = |&place: &u32| hasher.hash_one(&*self.items[place as usize].0);
            places.insert_unique(hasher.hash_one(&*name), self.items.len() as u32, rehash);
        }
        self.items.push((name, item));
    }

    /// Adds one of many items, which are then indexed together. Its name may be taken: ask [`Self::repeated`].
    pub(crate) fn append(&mut self, name: Arc<str>, item: T) {
        self.index.take();
        self.items.push((name, item));
    }

    /// The first item whose name an earlier one has too.
    pub(crate) fn repeated(&self) -> Option<&T> {
        (self.index().places.len() < self.items.len()).then_some(())?;
        self.iter().enumerate().find(|(place, item)| self.place(item.0) != Some(*place)).map(|(_, item)| item.1)
    }

    /// Gives an item a name that is new, or its own. Says whether there was such an item.
    pub(crate) fn rename(&mut self, old: &str, new: &str) -> bool {
        let Some(place) = self.place(old) else { return false };
        self.items[place].0 = new.into();
        if let Some(Index { places, hasher }) = self.index.get_mut() {
            _ = places.find_entry(hasher.hash_one(old), |&other| other as usize == place).map(|entry| entry.remove());
            let rehash = |&place: &u32| hasher.hash_one(&*self.items[place as usize].0);
            places.insert_unique(hasher.hash_one(new), place as u32, rehash);
        }
        true
    }

    pub(crate) fn remove(&mut self, name: &str) -> Option<T> {
        let gone = self.place(name)? as u32;
        if let Some(index) = self.index.get_mut() {
            index.places.retain(|place| {
                let stays = *place != gone;
                *place -= u32::from(*place > gone);
                stays
            });
        }
        Some(self.items.remove(gone as usize).1)
    }
}

impl<T> Default for NamedList<T> {
    fn default() -> Self {
        Vec::new().into()
    }
}

/// The names must be distinct.
impl<T> From<Vec<(Arc<str>, T)>> for NamedList<T> {
    fn from(items: Vec<(Arc<str>, T)>) -> Self {
        Self { items, index: OnceLock::new() }
    }
}

/// Order does not count, as it does not in a JSON object.
impl<T: PartialEq> PartialEq for NamedList<T> {
    fn eq(&self, other: &Self) -> bool {
        self.items.len() == other.items.len() && self.iter().all(|(name, item)| other.get(name) == Some(item))
    }
}

impl<T: std::fmt::Debug> std::fmt::Debug for NamedList<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

impl<T: Serialize> Serialize for NamedList<T> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for NamedList<T> {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Vec::from_iter(indexmap::IndexMap::<Arc<str>, T>::deserialize(deserializer)?).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_name_that_is_appended_twice_is_found() {
        let mut list = NamedList::default();
        for (name, repeated) in [("a", None), ("b", None), ("b", Some("b")), ("a", Some("b"))] {
            list.append(name.into(), name);
            assert_eq!(list.repeated().copied(), repeated);
        }
    }

    #[test]
    fn any_edits_leave_what_a_plain_list_has() {
        crate::seeded::run(200, 120, |data| {
            let (mut list, mut plain) = (NamedList::default(), Vec::<(String, usize)>::new());
            for (step, edit) in data.chunks(3).enumerate() {
                let [name, other] = [edit[1], edit[2]].map(|byte| (byte % 24).to_string());
                let [place, taken] = [&name, &other].map(|name| plain.iter().position(|item| item.0 == *name));
                match (edit[0] % 5, place) {
                    (0, _) => assert_eq!(list.remove(&name), place.map(|place| plain.remove(place).1)),
                    (1, _) => list.reserve(3),
                    (_, None) => {
                        list.push(name.as_str().into(), step);
                        plain.push((name, step));
                    }
                    (_, Some(place)) if taken.is_none() => {
                        assert!(list.rename(&name, &other) && list.get(&name).is_none());
                        plain[place].0 = other;
                    }
                    _ => {}
                }
            }
            assert!(list.iter().eq(plain.iter().map(|(name, item)| (&**name, item))));
            assert!(plain.iter().all(|(name, item)| list.get(name) == Some(item)));
        });
    }
}

//! Hands out names that differ from all before, in constant time however often one stem is asked for.

use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Default)]
pub(super) struct UniqueNames {
    taken: FxHashSet<String>,
    last_suffix: FxHashMap<String, u64>,
}

impl UniqueNames {
    /// `stem`, or else the first of `stem_2`, `stem_3` and so on that is free.
    pub(super) fn take(&mut self, stem: &str) -> String {
        let mut name = stem.to_owned();
        while !self.taken.insert(name.clone()) {
            let suffix = self.last_suffix.entry(stem.into()).or_insert(1);
            *suffix += 1;
            name = format!("{stem}_{suffix}");
        }
        name
    }
}

/// With these names taken.
impl<T: Into<String>> FromIterator<T> for UniqueNames {
    fn from_iter<I: IntoIterator<Item = T>>(taken: I) -> Self {
        Self { taken: taken.into_iter().map(Into::into).collect(), last_suffix: FxHashMap::default() }
    }
}

//! Finds a name in tables whose rows each list several.

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

/// Names, separated by spaces, and what they share.
pub(crate) type Listed<T> = (&'static str, T);

/// Rows by domain and name, in the tables' order.
pub(crate) struct Index<T: 'static>(IndexMap<(&'static str, &'static str), &'static T, FxBuildHasher>);

impl<T> Index<T> {
    /// Each table comes with its domain.
    pub(crate) fn new(tables: &[(&'static str, &'static [Listed<T>])]) -> Self {
        let mut rows = IndexMap::default();
        for &(domain, table) in tables {
            for (names, row) in table {
                for name in names.split_ascii_whitespace() {
                    let earlier = rows.insert((domain, name), row);
                    debug_assert!(earlier.is_none(), "{name} is listed twice");
                }
            }
        }
        Self(rows)
    }

    pub(crate) fn get(&self, domain: &str, name: &str) -> Option<&'static T> {
        self.0.get(&(domain, name)).copied()
    }

    /// Each name, after its domain if it has one.
    pub(crate) fn names(&self) -> impl Iterator<Item = String> {
        self.0.keys().map(|&(domain, name)| if domain.is_empty() { name.into() } else { format!("{domain}.{name}") })
    }
}

//! The operators of one model: the user's descriptions first, then the table's, and else the safe unknown.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Operator;
use crate::ir::{Dialect, OpName};

#[derive(Clone, Default)]
pub(crate) struct Registry(FxHashMap<String, Arc<Operator>>);

impl Registry {
    /// `name` is as [`OpName::is_called`] takes it.
    pub(crate) fn insert(&mut self, name: &str, operator: Operator) {
        self.0.insert(OpName::plain(name), Arc::new(operator));
    }

    pub(crate) fn resolve(&self, dialect: Dialect, op: &OpName) -> Arc<Operator> {
        let described = || op.spellings().find_map(|name| self.0.get(&name)).cloned();
        let own = if self.0.is_empty() { None } else { described() };
        let conventions = dialect.conventions();
        let with_axes = |operator: Operator| Operator { axes: (conventions.axes)(op, &operator), ..operator };
        own.unwrap_or_else(|| Arc::new((conventions.lookup)(op).map_or_else(Operator::unknown, with_axes)))
    }
}

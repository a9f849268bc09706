//! The operators of one model: the user's descriptions first, then the table's, and else the safe unknown.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Operator;
use super::axes::Axes;
use crate::ir::{Dialect, OpName};

#[derive(Clone, Default)]
pub(crate) struct Registry(FxHashMap<String, Arc<Operator>>);

impl Registry {
    /// `name` is as [`OpName::is_called`] takes it.
    pub(crate) fn insert(&mut self, name: &str, operator: Operator) {
        self.0.insert(OpName::plain(name), Arc::new(operator));
    }

    fn described(&self, op: &OpName) -> Option<&Arc<Operator>> {
        if self.0.is_empty() { None } else { op.spellings().find_map(|name| self.0.get(&name)) }
    }

    pub(crate) fn resolve(&self, dialect: Dialect, op: &OpName) -> Arc<Operator> {
        let listed = || Arc::new((dialect.conventions().lookup)(op).unwrap_or_else(Operator::unknown));
        self.described(op).cloned().unwrap_or_else(listed)
    }

    /// How an operator runs in pieces. Only the table's can.
    pub(crate) fn axes(&self, dialect: Dialect, op: &OpName) -> Option<Axes> {
        let conventions = dialect.conventions();
        (conventions.axes)(op, &(conventions.lookup)(op)?).filter(|_| self.described(op).is_none())
    }
}

//! The ranges of the symbols that stay open.

use std::sync::Arc;

use super::{Goal, Solver};
use crate::shapes::SymbolValues;
use crate::shapes::interface::Interface;
use crate::sym::{Expr, Symbol};

impl Solver<'_> {
    /// Gives each symbol that stays the narrowest range that the conditions on it alone allow.
    pub(super) fn narrow(&mut self, goal: Goal) {
        let interface = self.interface;
        let given = self.ranges.iter().flat_map(|(model, range, _)| [model.ge(range.min), model.le(range.max)]);
        let own = interface.symbols.0.values().flat_map(Interface::range_guards);
        let conditions: Vec<Expr> = given
            .chain(own)
            .chain(interface.guards.iter().cloned())
            .map(|condition| self.solution.values.apply(&condition))
            .collect();
        let mut on_symbol = rustc_hash::FxHashMap::<Arc<str>, Vec<&Expr>>::default();
        for condition in &conditions {
            if let [symbol] = condition.symbols()[..] {
                on_symbol.entry(symbol.name.clone()).or_default().push(condition);
            }
        }
        let mut narrowed = SymbolValues::default();
        for (name, described) in
            interface.symbols.0.iter().filter(|entry| !self.solution.values.0.contains_key(entry.0))
        {
            let mut range = described.symbol.range();
            if goal == Goal::Symbols && interface.is_size(name) {
                range.min = range.min.max(1).min(range.max);
            }
            on_symbol.get(name).into_iter().flatten().for_each(|condition| range = range.without_false_ends(condition));
            narrowed.0.insert(name.clone(), Symbol::input(name).within(range));
        }
        // A variable that no input has, such as an open bound.
        for variable in self.variables.iter().filter_map(Expr::as_symbol).filter(|_| goal == Goal::Ranges) {
            if !self.solution.values.0.contains_key(&variable.name) && !narrowed.0.contains_key(&variable.name) {
                let given = self.ranges.iter().filter(|given| given.0.as_symbol() == Some(variable));
                let range = given.fold(variable.range, |range, given| range.intersect(given.1));
                narrowed.0.insert(variable.name.clone(), variable.within(range));
            }
        }
        self.solution.values.0.values_mut().for_each(|value| *value = narrowed.apply(value));
        self.solution.values.0.extend(narrowed.0);
    }
}

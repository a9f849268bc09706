//! The symbols of a graph under construction, and the guards on them. A symbol's range is part of every expression that
//! has it, so it is settled when an input first uses it.

use std::ops::RangeInclusive;
use std::sync::Arc;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use crate::error::{Result, ensure};
use crate::format::InputSymbol;
use crate::ir::Fact;
use crate::shapes::SymbolValues;
use crate::sym::{Expr, Origin, Range, Symbol, is_identifier};

#[derive(Default)]
pub(super) struct Sizes {
    described: IndexMap<Arc<str>, (Range, Option<i64>), FxBuildHasher>,
    /// The symbols that inputs use, as analyses see them: a dim is at least 1.
    pub narrowed: SymbolValues,
    /// The same symbols with their whole ranges.
    whole: SymbolValues,
    pub guards: Vec<Expr>,
}

impl Sizes {
    pub(super) fn describe(&mut self, name: &str, range: RangeInclusive<i64>, example: Option<i64>) -> Result<()> {
        ensure!(is_identifier(name), Usage, "{name:?} cannot be the name of a symbol");
        ensure!(!self.whole.0.contains_key(name), Usage, "describe {name} before an input uses it");
        ensure!(!range.is_empty(), Usage, "the range of {name} is empty");
        ensure!(example.is_none_or(|size| range.contains(&size)), Usage, "the example of {name} is outside its range");
        self.described.insert(name.into(), (Range::new(*range.start(), *range.end()), example));
        Ok(())
    }

    /// The range of a symbol that an input is the first to use.
    fn range(&self, name: &str, is_size: bool) -> Range {
        let described = self.described.get(name).map_or(Range::ANY, |described| described.0);
        Range::new(if is_size { described.min.max(0) } else { described.min }, described.max)
    }

    /// An input's fact with the ranges of its symbols, new ones too. Nothing changes until [`Self::adopt`].
    pub(super) fn of_input(&self, fact: &Fact) -> Result<Fact> {
        for Symbol { name, origin, .. } in fact.symbols() {
            ensure!(origin == Origin::Input, Usage, "an input cannot have the size {name}, which a node computes");
            let range = self.range(&name, fact.is_tensor());
            ensure!(range.min <= range.max, Usage, "{name} is negative, so it cannot be a size");
        }
        let ranged = |symbol: &Symbol| {
            let new = || Expr::ranged(symbol.name.clone(), self.range(&symbol.name, fact.is_tensor()), Origin::Input);
            Some(self.whole.0.get(&symbol.name).cloned().unwrap_or_else(new))
        };
        Ok(fact.map(&mut |expr| expr.substitute(&ranged)))
    }

    pub(super) fn adopt(&mut self, input: &Fact) {
        for symbol in input.symbols() {
            let Range { min, max } = symbol.range;
            let range = Range::new(if input.is_tensor() { min.max(1).min(max) } else { min }, max);
            self.narrowed.0.entry(symbol.name.clone()).or_insert_with(|| symbol.within(range));
            self.whole.0.entry(symbol.name.clone()).or_insert_with(|| Expr::from(&symbol));
        }
    }

    /// A fact over the inputs' symbols, with their whole ranges.
    pub(super) fn of_result(&self, fact: &Fact) -> Result<Fact> {
        for Symbol { name, origin, .. } in fact.symbols() {
            ensure!(
                origin == Origin::Input && self.whole.0.contains_key(&name),
                Usage,
                "no input has a size called {name}"
            );
        }
        Ok(fact.map(&mut |expr| self.whole.apply(expr)))
    }

    /// A fact as analyses see it.
    pub(super) fn seen(&self, fact: &Fact) -> Fact {
        fact.map(&mut |expr| self.narrowed.apply(expr))
    }

    pub(super) fn guard(&mut self, condition: &Expr) -> Result<()> {
        ensure!(condition.is_known(), Usage, "a guard must be a condition on the inputs' sizes");
        let holds = self.of_result(&Fact::default().with_contents([condition.clone()]))?.item().truth();
        ensure!(holds != 0, Binding, "the guard {condition} holds for no size");
        self.guards.extend((holds != 1).then_some(holds));
        Ok(())
    }

    pub(super) fn symbols(&self) -> Vec<InputSymbol> {
        let describe = |(name, symbol): (&Arc<str>, &Expr)| InputSymbol {
            symbol: symbol.clone(),
            label: Some(name.to_string()),
            example: self.described.get(name).and_then(|described| described.1),
        };
        self.whole.0.iter().map(describe).collect()
    }
}

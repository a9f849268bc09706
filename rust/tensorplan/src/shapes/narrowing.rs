//! The ranges that the conditions so far leave to the symbols, and expressions simplified under them. Results are in
//! terms of the same symbols as before, so facts from before and after a condition still compare.

use rustc_hash::FxHashMap;

use crate::sym::{Expr, Range, Symbol};

#[derive(Default)]
pub(super) struct Narrowing {
    ranges: FxHashMap<Symbol, Range>,
    simplified: FxHashMap<Expr, Expr>,
}

impl Narrowing {
    fn range(&self, symbol: &Symbol) -> Range {
        self.ranges.get(symbol).copied().unwrap_or(symbol.range)
    }

    /// Takes a condition to hold from here on. A data-dependent size only gets a least value: the check of its greatest may
    /// not have run when a later node does.
    pub(super) fn learn(&mut self, condition: &Expr) {
        for part in condition.conjuncts() {
            let [symbol] = part.symbols()[..] else { continue };
            let old = self.range(symbol);
            let mut new = old.without_false_ends(part);
            if symbol.is_data_dependent() {
                new.max = old.max;
            }
            if new != old {
                self.ranges.insert(symbol.clone(), new);
                self.simplified.clear();
            }
        }
    }

    /// For a name that is given to another size, as in the next round of a loop.
    pub(super) fn forget(&mut self, name: &str) {
        if self.ranges.extract_if(|symbol, _| symbol.name() == name).count() > 0 {
            self.simplified.clear();
        }
    }

    pub(super) fn may_simplify(&self, expr: &Expr) -> bool {
        expr.has_cases() && !self.ranges.is_empty()
    }

    pub(super) fn simplify(&mut self, expr: &Expr) -> Expr {
        if !self.may_simplify(expr) {
            return expr.clone();
        }
        if let Some(known) = self.simplified.get(expr) {
            return known.clone();
        }
        let symbols = expr.symbols();
        let mut simple = expr.clone();
        if symbols.iter().any(|&symbol| self.ranges.contains_key(symbol)) {
            let narrow = expr.substitute(&|symbol| Some(symbol.within(*self.ranges.get(symbol)?)));
            let same =
                |narrow: &Symbol| symbols.iter().find(|own| own.name == narrow.name && own.origin == narrow.origin);
            let wide = narrow.substitute(&|narrow| same(narrow).map(|&own| own.into()));
            // Conditions may contradict each other, and the sizes that break an assumption must not be refused for that.
            if wide.size() < expr.size() && !wide.is_missing() && (wide.range().max >= 0 || expr.range().min < 0) {
                simple = wide;
            }
        }
        self.simplified.insert(expr.clone(), simple.clone());
        simple
    }
}

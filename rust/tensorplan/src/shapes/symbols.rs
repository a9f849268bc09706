//! A model's input symbols: what people call them, and what they stand for in one analysis.

use std::sync::Arc;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use crate::sym::{Expr, Origin, Symbol};

/// What each input symbol stands for: a number, or an expression of other symbols.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct SymbolValues(pub IndexMap<Arc<str>, Expr, FxBuildHasher>);

impl SymbolValues {
    pub(crate) fn apply(&self, expr: &Expr) -> Expr {
        expr.substitute(&|symbol| self.0.get(&symbol.name).filter(|_| symbol.origin == Origin::Input).cloned())
    }

    pub(crate) fn int(&self, name: &str) -> Option<i64> {
        self.0.get(name)?.as_int()
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = &Expr> {
        self.0.values()
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Described {
    /// The symbol itself, with the range in which the model runs.
    pub symbol: Expr,
    /// The author's name for it, or else the input axis that it stands for.
    pub label: String,
    pub example: Option<i64>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Symbols(pub IndexMap<Arc<str>, Described, FxBuildHasher>);

impl Symbols {
    pub(crate) fn label(&self, symbol: &Symbol) -> String {
        let described = self.0.get(&symbol.name).filter(|_| symbol.origin == Origin::Input);
        described.map_or(symbol.name(), |described| &described.label).into()
    }

    /// An expression as people read it.
    pub(crate) fn show(&self, expr: &Expr) -> String {
        let bracketed = |symbol: &Symbol| match self.label(symbol) {
            label if expr.as_symbol().is_none() && label.contains([' ', '+', '-', '*', '/']) => format!("({label})"),
            label => label,
        };
        // An input axis of 2*n shows as that axis, and not as twice its half.
        if let [symbol] = expr.symbols()[..]
            && let Some((scale @ 2.., rest)) = expr.linear_in(symbol.name())
            && let Some(axis) = self.label(symbol).strip_suffix(&format!("]//{scale}")).filter(|_| rest == 0)
        {
            return format!("{axis}]");
        }
        if expr.is_known() { expr.show(&bracketed) } else { "?".into() }
    }

    /// The symbol of that name or label.
    pub(crate) fn find(&self, name: &str) -> Option<&Described> {
        self.0.get(name).or_else(|| self.0.values().find(|described| described.label == name))
    }
}

//! Export takes every dynamic size to be at least 2, and so records that a sum of two is at least 4. Such a minimum
//! says nothing of the model, and would refuse one new token beside an empty cache. It is lifted.

use crate::format::InputSymbol;
use crate::sym::{Expr, Origin, Range};

/// Whether `least` is just what a sum of several sizes comes to when each of them is 2.
pub(super) fn follows_from_twos(sum: &Expr, least: i64) -> bool {
    let symbols = sum.symbols();
    symbols.len() > 1
        && symbols.iter().all(|symbol| symbol.range.min == 0)
        && sum.range().min >= 0
        && sum.substitute(&|_| Some(Expr::int(2))) == least
}

/// Lifts the minimum of each symbol that the guards make equal to such a sum.
pub(super) fn lift(symbols: &mut [InputSymbol], guards: &[Expr]) {
    let equalities = Expr::equalities(guards);
    for input in symbols.iter_mut().filter(|input| input.symbol.range().min > 2) {
        let Some(symbol) = input.symbol.as_symbol() else { continue };
        let mut sums = equalities.iter().filter_map(|gap| {
            let (scale, rest) = gap.linear_in(symbol.name())?;
            (-rest).exact_div(&scale.into())
        });
        if sums.any(|sum| follows_from_twos(&sum, symbol.range.min)) {
            input.symbol = Expr::ranged(symbol.name.clone(), Range::new(0, symbol.range.max), Origin::Input);
        }
    }
}

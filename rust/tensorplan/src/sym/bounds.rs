//! Bounds on an expression that hold whatever the data is, themselves expressions of the input sizes.

use super::{Expr, Func, Symbol, Term};

impl Expr {
    /// An end of a range as a bound. Past 2^48 it only shows how far 64 bits reach, so it is unknown.
    pub(crate) fn range_end(end: i64) -> Self {
        if end.unsigned_abs() < 1 << 48 { Self::int(end) } else { Self::UNKNOWN }
    }

    /// Whether its data-dependent symbols are only added and multiplied.
    pub(crate) fn is_polynomial_of_data(&self) -> bool {
        match self.term().filter(|_| self.is_data_dependent()) {
            None | Some(Term::Symbol(_)) => true,
            Some(Term::Sum(_, terms)) => terms.iter().all(|term| term.0.is_polynomial_of_data()),
            Some(Term::Product(factors)) => factors.iter().all(Self::is_polynomial_of_data),
            Some(Term::Call(..)) => false,
        }
    }

    /// The least and greatest value, given those of each data-dependent symbol. An end with no bound is unknown.
    pub(crate) fn extremes(&self, of_symbol: &dyn Fn(&Symbol) -> [Expr; 2]) -> [Self; 2] {
        let Some(term) = self.term().filter(|_| self.is_data_dependent()) else { return [self.clone(), self.clone()] };
        let each = |operands: &[Self]| operands.iter().map(|operand| operand.extremes(of_symbol)).collect::<Vec<_>>();
        let [least, most] = match term {
            Term::Symbol(symbol) => of_symbol(symbol),
            Term::Sum(constant, terms) => {
                terms.iter().fold([0, 1].map(|_| Self::int(*constant)), |[a, b], (term, n)| {
                    let [least, most] = term.extremes(of_symbol);
                    if *n > 0 { [a + least * *n, b + most * *n] } else { [a + most * *n, b + least * *n] }
                })
            }
            Term::Product(factors) => match each(factors) {
                ends if ends.iter().all(|end| end[0].range().min >= 0) => {
                    [0, 1].map(|side| ends.iter().map(|end| &end[side]).product())
                }
                _ => Default::default(),
            },
            Term::Call(func, operands) => Self::call_extremes(*func, &each(operands)),
        };
        let or_range = |end: Self, fixed: i64| if end.is_missing() { Self::range_end(fixed) } else { end };
        [or_range(least, self.range().min), or_range(most, self.range().max)]
    }

    /// Calls `found` with each data-dependent symbol that cannot pass some bound if this is at most `most`, and with that
    /// bound. `least` gives the least that an expression can be.
    pub(crate) fn cap_symbols(&self, most: &Self, least: &dyn Fn(&Self) -> Self, found: &mut dyn FnMut(&Symbol, Self)) {
        let Some(term) = self.term().filter(|_| self.is_data_dependent() && most.is_known()) else { return };
        let mut cap = |part: &Self, most: Self| part.cap_symbols(&most, least, found);
        let is_positive = |size: &Self| !size.is_data_dependent() && size.range().min > 0;
        match term {
            Term::Symbol(symbol) => found(symbol, most.clone()),
            Term::Sum(_, terms) => {
                for (term, scale) in terms.iter().filter(|term| term.1 > 0 && term.0.is_data_dependent()) {
                    cap(term, (most - least(&(self - term * *scale))).floor_div(*scale));
                }
            }
            Term::Product(factors) => {
                for factor in factors {
                    let others = self.exact_div(factor).map(|others| least(&others)).filter(is_positive);
                    others.inspect(|others| cap(factor, most.max(0).floor_div(others)));
                }
            }
            Term::Call(func, operands) => match (func, &**operands) {
                (Func::Max | Func::Ceil, _) => operands.iter().for_each(|operand| cap(operand, most.clone())),
                (Func::Min, _) => {
                    let mut open = operands.iter().filter(|operand| least(operand).gt(most) != 1);
                    if let (Some(only), None) = (open.next(), open.next()) {
                        cap(only, most.clone());
                    }
                }
                (Func::FloorDiv, [a, b]) if !self.is_float() && is_positive(b) => cap(a, (most + 1) * b - 1),
                (Func::Floor | Func::Round | Func::Scaled, [a]) => cap(a, most + i64::from(a.is_float())),
                // Rounding to 24 bits takes away less than one part in 2^23.
                (Func::Single, [a]) => cap(a, most + most.abs().floor_div(1 << 23) + i64::from(a.is_float())),
                (Func::TrueDiv, [a, b]) if !b.is_float() && is_positive(b) => {
                    cap(a, most * b + i64::from(a.is_float()))
                }
                (Func::Mul, [a, b] | [b, a]) if b.as_f64().is_some_and(|scale| scale > 0.0) => {
                    cap(a, most.true_div(b).ceil() + i64::from(a.is_float()));
                }
                _ => {}
            },
        }
    }

    fn call_extremes(func: Func, ends: &[[Self; 2]]) -> [Self; 2] {
        let side = |side: usize| ends.iter().map(|end| end[side].clone()).collect::<Vec<_>>();
        let known = |mut all: Vec<Self>| {
            all.retain(|end| !end.is_missing());
            all
        };
        let positive = ends.iter().all(|end| end[0].range().min >= 0);
        match (func, ends) {
            (Func::Min, _) => [Self::call(func, &side(0)), Self::call(func, &known(side(1)))],
            (Func::Max, _) => [Self::call(func, &known(side(0))), Self::call(func, &side(1))],
            (Func::If, [[least, most], a, b]) if least == most && least.is_known() => {
                [0, 1].map(|end| least.select(&a[end], &b[end]))
            }
            (Func::If, [_, a, b]) => [a[0].min(&b[0]), a[1].max(&b[1])],
            (Func::Mod, [_, b]) if b[0].range().min >= 0 => [Self::ZERO, (&b[1] - 1).max(0)],
            (Func::FloorDiv | Func::TrueDiv, [a, b]) if b[0] == b[1] && b[0].range().min > 0 => {
                a.clone().map(|end| Self::call(func, &[end, b[0].clone()]))
            }
            (Func::FloorDiv, [a, b]) if positive => [Self::ZERO, a[1].floor_div(b[0].max(1))],
            (Func::Mul, _) if positive => [0, 1].map(|end| Self::call(func, &side(end))),
            (Func::Add | Func::Floor | Func::Ceil | Func::Round | Func::Single | Func::Scaled, _) => {
                [0, 1].map(|end| Self::call(func, &side(end)))
            }
            _ => Default::default(),
        }
    }
}

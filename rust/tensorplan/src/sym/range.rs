//! Inclusive ranges of integers. Every value that an expression can evaluate to lies in its range.

use super::number::floor_div;
use super::real::WHOLE_IN_FLOAT32;
use super::{Expr, Func, Term};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Range {
    pub min: i64,
    pub max: i64,
}

impl Range {
    pub(crate) const ANY: Self = Self::new(i64::MIN, i64::MAX);
    pub(crate) const SIZE: Self = Self::new(0, i64::MAX);
    pub(crate) const BOOL: Self = Self::new(0, 1);

    pub(crate) const fn new(min: i64, max: i64) -> Self {
        Self { min, max }
    }

    pub(crate) fn contains(self, value: i64) -> bool {
        (self.min..=self.max).contains(&value)
    }

    pub(crate) fn intersect(self, other: Self) -> Self {
        Self::new(self.min.max(other.min), self.max.min(other.max))
    }

    pub(crate) fn hull(self, other: Self) -> Self {
        Self::new(self.min.min(other.min), self.max.max(other.max))
    }

    /// The range without the values at either end for which a condition on one symbol is provably false.
    pub(crate) fn without_false_ends(self, condition: &Expr) -> Self {
        self.trimmed(&mut |part| condition.substitute(&|symbol| Some(symbol.within(part))) == 0)
    }

    /// The range without the longest parts at its ends that `is_excluded` rules out. One value always stays.
    pub(crate) fn trimmed(self, is_excluded: &mut dyn FnMut(Self) -> bool) -> Self {
        let Self { mut min, mut max } = self;
        if min < max && is_excluded(Self::new(min, min)) {
            min = last_true(min, max, |end| is_excluded(Self::new(self.min, end))) + 1;
        }
        if min < max && is_excluded(Self::new(max, max)) {
            max = last_true(min, max, |end| !is_excluded(Self::new(end, self.max)));
        }
        Self::new(min, max)
    }

    /// Values past 64 bits are errors, not values, so cutting them off loses none.
    fn clamped(min: i128, max: i128) -> Self {
        let clamp = |value: i128| value.clamp(i64::MIN.into(), i64::MAX.into()) as i64;
        Self::new(clamp(min), clamp(max))
    }

    fn corners(self, other: Self, operation: impl Fn(i128, i128) -> i128) -> Self {
        let at = |a: i64, b: i64| operation(a.into(), b.into());
        let (a, b) = (at(self.min, other.min), at(self.min, other.max));
        let (c, d) = (at(self.max, other.min), at(self.max, other.max));
        Self::clamped(a.min(b).min(c).min(d), a.max(b).max(c).max(d))
    }

    pub(super) fn of(term: &Term) -> Self {
        match term {
            Term::Symbol(symbol) => symbol.range,
            Term::Sum(constant, terms) => {
                let (mut min, mut max) = (i128::from(*constant), i128::from(*constant));
                for (term, scale) in terms {
                    let ends = [term.range().min, term.range().max].map(|end| i128::from(end) * i128::from(*scale));
                    min = min.saturating_add(ends[0].min(ends[1]));
                    max = max.saturating_add(ends[0].max(ends[1]));
                }
                Self::clamped(min, max)
            }
            Term::Product(factors) => {
                factors.iter().fold(Self::new(1, 1), |range, factor| range.corners(factor.range(), |a, b| a * b))
            }
            Term::Call(func, operands) => Self::of_call(*func, operands),
        }
    }

    fn of_call(func: Func, operands: &[Expr]) -> Self {
        let ranges = operands.iter().map(Expr::range);
        let sign = if ranges.clone().all(|range| range.min >= 0) { Self::SIZE } else { Self::ANY };
        let whole = !operands.iter().any(Expr::is_float);
        match (func, operands) {
            (Func::IsZero | Func::NotZero | Func::NotNegative | Func::And | Func::Or, _) => Self::BOOL,
            (Func::If, [_, a, b]) => a.range().hull(b.range()),
            (Func::Min, _) => ranges.reduce(|a, b| a.corners(b, i128::min)).unwrap_or(Self::ANY),
            (Func::Max, _) => ranges.reduce(|a, b| a.corners(b, i128::max)).unwrap_or(Self::ANY),
            (Func::FloorDiv, [a, b]) if whole && b.range().min >= 0 => {
                a.range().corners(Self::new(b.range().min.max(1), b.range().max.max(1)), floor_div)
            }
            (Func::Mod, [a, b]) if whole && b.range().min >= 0 => {
                let below = b.range().max.max(1) - 1;
                Self::new(0, if a.range().min >= 0 { below.min(a.range().max) } else { below })
            }
            (Func::Floor | Func::Ceil | Func::Round, [a]) => a.range(),
            // Rounding to float32 passes no whole number that a float32 holds.
            (Func::Single | Func::Scaled, [a]) => {
                let Self { min, max } = a.range();
                let least = if min < -WHOLE_IN_FLOAT32 { i64::MIN } else { min.min(WHOLE_IN_FLOAT32) };
                Self::new(least, if max > WHOLE_IN_FLOAT32 { i64::MAX } else { max.max(-WHOLE_IN_FLOAT32) })
            }
            _ => sign,
        }
    }
}

/// A value at which `holds` and after which it does not, taking it to hold at `low` and not at `high`. The search gallops
/// up, since sizes are far smaller than their ranges allow.
fn last_true(mut low: i64, mut high: i64, mut holds: impl FnMut(i64) -> bool) -> i64 {
    let mut step = 1_i64;
    while low.abs_diff(high) > 1 {
        let middle = low.midpoint(high).min(low.saturating_add(step));
        *(if holds(middle) { &mut low } else { &mut high }) = middle;
        step = step.saturating_mul(16);
    }
    low
}

//! Comparisons, choices and proofs. A condition is an expression worth 1 or 0, and is that constant when the
//! ranges of its symbols decide it: `a.le(b) == 1` means proved, `== 0` disproved, and anything else undecided.

use super::number::Number;
use super::poly::Poly;
use super::{Expr, Func, Range, Term};

/// Steps that one proof may take.
const FUEL: u32 = 48;

/// A maximum or minimum of more operands is unknown, since each new one copies the list.
const MOST_EXTREMES: usize = 256;

impl Expr {
    /// The truth of a condition, if it is decided.
    pub fn as_bool(&self) -> Option<bool> {
        self.as_f64().map(|value| value != 0.0)
    }

    /// Whether the two are equal at all values of their symbols, at none, or neither can be proved.
    pub fn proves_equal(&self, other: &Self) -> Option<bool> {
        self.equals(other).as_bool()
    }

    pub(crate) fn ge(&self, other: impl Into<Self>) -> Self {
        let other = other.into();
        if self.is_missing() || other.is_missing() {
            return self + other;
        }
        let (a, b) = (self.range(), other.range());
        match (self.as_f64(), other.as_f64()) {
            (Some(a), Some(b)) if self.is_float() || other.is_float() => Self::bool(a >= b),
            _ if a.min >= b.max && (b.max < i64::MAX || !other.is_float()) => Self::ONE,
            _ if a.max < b.min => Self::ZERO,
            _ => (self - other).not_negative(),
        }
    }

    pub(crate) fn le(&self, other: impl Into<Self>) -> Self {
        other.into().ge(self)
    }

    pub(crate) fn lt(&self, other: impl Into<Self>) -> Self {
        self.ge(other).not()
    }

    pub(crate) fn gt(&self, other: impl Into<Self>) -> Self {
        self.le(other).not()
    }

    /// The condition `self == other`.
    pub(crate) fn equals(&self, other: impl Into<Self>) -> Self {
        let other = other.into();
        match (self.as_int(), other.as_int()) {
            (Some(a), Some(b)) => Self::bool(a == b),
            _ if *self == other && !self.is_missing() && self.as_f64().is_none_or(|value| !value.is_nan()) => Self::ONE,
            _ if self.range().max < other.range().min || other.range().max < self.range().min => Self::ZERO,
            _ => self
                .equals_extreme(&other)
                .or_else(|| other.equals_extreme(self))
                .unwrap_or_else(|| (self - other).is_zero()),
        }
    }

    /// `min(x, c) == x` is `x <= c`, and `min(x, 128) == 1` is `x == 1`.
    fn equals_extreme(&self, other: &Self) -> Option<Self> {
        let [x, limit] = self.as_call(Func::Min).filter(|_| !self.is_float())? else { return None };
        match other.as_int().zip(limit.as_int()) {
            _ if x == other => Some(x.le(limit)),
            Some((value, limit)) if value < limit => Some(x.equals(value)),
            _ => None,
        }
    }

    /// The condition `self != other`.
    pub(crate) fn differs(&self, other: impl Into<Self>) -> Self {
        self.equals(other).not()
    }

    pub(crate) fn not_negative(&self) -> Self {
        if self.is_float() || self.term().is_none() {
            return self.unary(Func::NotNegative);
        }
        let reduced = self.floor_div(Poly::of(self).content());
        if reduced.may_always(|value| value >= 0) && reduced.proves_not_negative(&mut { FUEL }) {
            Self::ONE
        } else if reduced.may_always(|value| value < 0) && (-&reduced - 1).proves_not_negative(&mut { FUEL }) {
            Self::ZERO
        } else {
            reduced.unary(Func::NotNegative)
        }
    }

    pub(super) fn is_zero(&self) -> Self {
        if self.is_float() || self.term().is_none() {
            return self.unary(Func::IsZero);
        }
        if self.is_condition() {
            return self.not();
        }
        let poly = Poly::of(self);
        let sign = poly.terms.first().map_or(1, |term| term.1.signum());
        let Some(reduced) = self.exact_div(&Self::int(poly.content() * sign)) else {
            return if poly.constant % poly.content() == 0 { self.unary(Func::IsZero) } else { Self::ZERO };
        };
        let apart = (reduced.may_always(|value| value > 0) && (&reduced - 1).proves_not_negative(&mut { FUEL }))
            || (reduced.may_always(|value| value < 0) && (-&reduced - 1).proves_not_negative(&mut { FUEL }));
        if apart { Self::ZERO } else { reduced.unary(Func::IsZero) }
    }

    /// Whether its value passes a test with its symbols small and with them large. A proof that must fail is the slowest.
    fn may_always(&self, test: fn(i64) -> bool) -> bool {
        [0, 1009].into_iter().all(|size| !matches!(self.sample(size), Number::Int(value) if !test(value)))
    }

    /// Its value with each symbol as near to `size` as its range allows.
    fn sample(&self, size: i64) -> Number {
        let combine = |func: Func, a: Number, b: Number| func.apply(a, b, b);
        let (func, operands) = match self.term() {
            None => return self.as_number().unwrap_or(Number::Int(0)),
            Some(Term::Symbol(symbol)) => return Number::Int(size.max(symbol.range.min).min(symbol.range.max)),
            Some(Term::Sum(constant, terms)) => {
                let each = terms.iter().map(|(term, scale)| combine(Func::Mul, term.sample(size), Number::Int(*scale)));
                return each.fold(Number::Int(*constant), |sum, term| combine(Func::Add, sum, term));
            }
            Some(Term::Product(factors)) => (Func::Mul, factors),
            Some(Term::Call(func, operands)) => (*func, operands),
        };
        match &operands[..] {
            [condition, a, b] if func == Func::If => func.apply(condition.sample(size), a.sample(size), b.sample(size)),
            [only] => {
                let value = only.sample(size);
                combine(func, value, value)
            }
            _ => {
                let each = operands.iter().map(|operand| operand.sample(size));
                each.reduce(|a, b| combine(func, a, b)).unwrap_or(Number::Int(0))
            }
        }
    }

    fn is_condition(&self) -> bool {
        use Func::{And, IsZero, NotNegative, NotZero, Or};
        matches!(self.term(), Some(Term::Call(IsZero | NotZero | NotNegative | And | Or, _)))
    }

    /// The condition `self != 0`.
    pub(crate) fn truth(&self) -> Self {
        if self.is_condition() { self.clone() } else { self.is_zero().not() }
    }

    pub(crate) fn not(&self) -> Self {
        match self.term() {
            Some(Term::Call(func, operands)) => match (func, &**operands) {
                (Func::IsZero, [x]) => x.unary(Func::NotZero),
                (Func::NotZero, [x]) => x.unary(Func::IsZero),
                (Func::NotNegative, [x]) if x.is_float() => self.unary(Func::IsZero),
                (Func::NotNegative, [x]) => (-x - 1).unary(Func::NotNegative),
                (Func::And, _) => Self::connect(Func::Or, operands.iter().map(Self::not)),
                (Func::Or, _) => Self::connect(Func::And, operands.iter().map(Self::not)),
                _ => self.is_zero(),
            },
            _ => self.is_zero(),
        }
    }

    pub(crate) fn and(&self, other: impl Into<Self>) -> Self {
        Self::connect(Func::And, [self.clone(), other.into()])
    }

    pub(crate) fn or(&self, other: impl Into<Self>) -> Self {
        Self::connect(Func::Or, [self.clone(), other.into()])
    }

    pub(crate) fn all(conditions: impl IntoIterator<Item = Self>) -> Self {
        Self::connect(Func::And, conditions)
    }

    /// The conditions that must all hold for this one to.
    pub(crate) fn conjuncts(&self) -> &[Self] {
        self.operands_of(Func::And)
    }

    /// The integer expressions that some conditions demand to be 0, outright or by two inequalities.
    pub(crate) fn equalities(conditions: &[Self]) -> Vec<Self> {
        let parts = conditions.iter().flat_map(Self::conjuncts);
        let not_negative: rustc_hash::FxHashSet<&Self> =
            parts.clone().filter_map(|part| part.as_call(Func::NotNegative)?.first()).collect();
        let gaps = parts.filter_map(|part| {
            let both_ways =
                part.as_call(Func::NotNegative).filter(|sides| sides.iter().all(|side| not_negative.contains(&-side)));
            part.as_call(Func::IsZero).or(both_ways)?.first().filter(|gap| !gap.is_float()).cloned()
        });
        gaps.collect()
    }

    pub(super) fn connect(func: Func, conditions: impl IntoIterator<Item = Self>) -> Self {
        let deciding = func == Func::Or;
        let mut open = Vec::new();
        for condition in conditions {
            match condition.as_bool() {
                Some(value) if value == deciding => return Self::bool(deciding),
                Some(_) => {}
                None => open.extend_from_slice(condition.truth().operands_of(func)),
            }
        }
        if open.iter().any(|condition| condition.as_bool() == Some(deciding)) {
            return Self::bool(deciding);
        }
        open.retain(|condition| condition.as_bool().is_none());
        Self::gather(func, open).unwrap_or(Self::bool(!deciding))
    }

    /// Those of a call of `func`, or else itself as the only one.
    fn operands_of(&self, func: Func) -> &[Self] {
        self.as_call(func).unwrap_or(std::slice::from_ref(self))
    }

    /// A call of an operation for which neither order nor repeats matter.
    fn gather(func: Func, mut operands: Vec<Self>) -> Option<Self> {
        operands.sort_by(Self::structural_cmp);
        operands.dedup();
        match operands.iter().find(|operand| operand.is_missing()) {
            Some(missing) => Some(missing.clone()),
            None if operands.len() < 2 => operands.pop(),
            None => Some(Self::from_term(Term::Call(func, operands.into()))),
        }
    }

    /// `then if self else otherwise`.
    pub(crate) fn select(&self, then: impl Into<Self>, otherwise: impl Into<Self>) -> Self {
        let (condition, then, otherwise) = (self.truth(), then.into(), otherwise.into());
        if let Some(holds) = condition.as_bool() {
            return if holds { then } else { otherwise };
        }
        if then == otherwise {
            return then;
        }
        if condition.is_missing() {
            return condition;
        }
        if condition.as_call(Func::NotZero).is_some_and(|operand| !operand.iter().any(Self::is_condition)) {
            return condition.not().select(otherwise, then);
        }
        let gap = &then - &otherwise;
        let is_gap = |x: &Self| !x.is_float() && (*x == gap || *x == -&gap);
        match (condition.as_call(Func::IsZero), condition.as_call(Func::NotNegative)) {
            _ if then.is_missing() || otherwise.is_missing() => Self::UNKNOWN,
            (Some([x]), _) if is_gap(x) => otherwise,
            (_, Some([x])) if is_gap(x) || is_gap(&(x + 1)) => {
                if *x == gap || x + 1 == gap {
                    then.max(otherwise)
                } else {
                    then.min(otherwise)
                }
            }
            _ => Self::from_term(Term::Call(Func::If, [condition, then, otherwise].into())),
        }
    }

    /// The smaller of the two.
    #[must_use]
    pub fn min(&self, other: impl Into<Self>) -> Self {
        self.extreme(Func::Min, &other.into())
    }

    /// The larger of the two.
    #[must_use]
    pub fn max(&self, other: impl Into<Self>) -> Self {
        self.extreme(Func::Max, &other.into())
    }

    pub(crate) fn abs(&self) -> Self {
        self.max(-self)
    }

    fn extreme(&self, func: Func, other: &Self) -> Self {
        Self::fold(func, self, other).unwrap_or_else(|| {
            let beats = |a: &Self, b: &Self| (if func == Func::Max { a.ge(b) } else { a.le(b) }) == 1;
            let mut kept = self.operands_of(func).to_vec();
            for candidate in other.operands_of(func).iter().cloned() {
                // Comparing every pair is quadratic, so a long list only loses its repeats.
                if kept.len() > 16 {
                    kept.push(candidate);
                } else if !kept.iter().any(|old| *old == candidate || beats(old, &candidate)) {
                    kept.retain(|old| !beats(&candidate, old));
                    kept.push(candidate);
                }
            }
            let is_short = |all: &Self| all.as_call(func).is_none_or(|operands| operands.len() <= MOST_EXTREMES);
            Self::gather(func, kept).filter(is_short).unwrap_or_default()
        })
    }

    /// The size that two dims broadcast to, given that they can.
    pub(crate) fn broadcast(&self, other: &Self) -> Self {
        let chooses = |a: &Self, b: &Self| {
            a.as_call(Func::If).is_some_and(|parts| match parts {
                [condition, then, otherwise] => *condition == otherwise.equals(1) && (then == b || otherwise == b),
                _ => false,
            })
        };
        match (self, other) {
            (a, b) if a == b || *b == 1 => a.clone(),
            (a, b) if *a == 1 => b.clone(),
            (a, _) | (_, a) if a.as_int().is_some() => a.clone(),
            (a, b) | (b, a) if !a.range().contains(1) || chooses(a, b) => a.clone(),
            (a, b) if a.range().min >= 1 && b.range().min >= 1 => a.max(b),
            (a, b) if a.structural_cmp(b).is_lt() => a.equals(1).select(b, a),
            (a, b) => b.equals(1).select(a, b),
        }
    }

    /// Ranges treat each term apart. This also sees through one call at a time, and relates terms that share factors.
    fn proves_not_negative(&self, fuel: &mut u32) -> bool {
        let Range { min, max } = self.range();
        if min >= 0 || max < 0 || *fuel == 0 || self.is_missing() {
            return min >= 0;
        }
        *fuel -= 1;
        let poly = Poly::of(self);
        poly.terms.iter().any(|(term, scale)| {
            let with = |value: Self| self + (value - term) * *scale;
            let mut holds = |value: &Self| with(value.clone()).proves_not_negative(fuel);
            match term.term() {
                Some(Term::Call(func, operands)) if !operands.iter().any(Self::is_float) => match (func, &**operands) {
                    (Func::Max, _) if *scale > 0 => operands.iter().any(holds),
                    (Func::Min, _) if *scale < 0 => operands.iter().any(holds),
                    (Func::Max | Func::Min, _) => operands.iter().all(holds),
                    (Func::If, [_, a, b]) => holds(a) && holds(b),
                    (Func::Mod, [_, b]) if *scale < 0 && b.range().min >= 0 => holds(&(b - 1)),
                    (Func::FloorDiv, [a, b]) if b.as_int().is_some_and(|by| by > 0) => {
                        // b*(a//b) lies from a - b + 1 to a. An integer above -1 is not negative.
                        let end = if *scale > 0 { a - b + 1 } else { a.clone() };
                        (with(Self::ZERO) * b + end * *scale + b - 1).proves_not_negative(fuel)
                    }
                    _ => false,
                },
                Some(Term::Product(factors)) if *scale > 0 && factors.iter().all(|factor| factor.range().min >= 0) => {
                    factors.iter().any(|factor| {
                        term.exact_div(factor).is_some_and(|others| holds(&(others * factor.range().min)))
                    })
                }
                _ => false,
            }
        })
    }
}

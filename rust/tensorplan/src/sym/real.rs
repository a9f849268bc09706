//! Sizes that pass through floats, as in `int(h * 0.5)`. Halves, quarters and so on are exact in floating point, so
//! they are kept as ratios and round to integer divisions. Other floats are evaluated as written.

use super::{Expr, Func, Term};

/// A float with a larger denominator is not taken for a ratio, since products with it would soon be rounded.
const FINEST: i64 = 1 << 10;

/// A float32 holds every whole number up to this one.
pub(super) const WHOLE_IN_FLOAT32: i64 = 1 << 24;

impl Expr {
    /// `self / divisor` in float64.
    pub(crate) fn true_div(&self, divisor: impl Into<Self>) -> Self {
        let divisor = divisor.into();
        if divisor == 1 {
            return self.clone();
        }
        Self::fold(Func::TrueDiv, self, &divisor).or_else(|| self.exact_div(&divisor)).unwrap_or_else(|| {
            match (self.as_dyadic(), divisor.as_dyadic()) {
                (Some((a, m)), Some((b, n))) if m > 1 || n > 1 => (a * n).true_div(b * m),
                _ => Self::plain(Func::TrueDiv, self, &divisor),
            }
        })
    }

    /// Numerator and denominator, if it is an integer or the quotient of two.
    pub(crate) fn as_ratio(&self) -> Option<(Self, Self)> {
        match (self.as_call(Func::TrueDiv), self.as_f64()) {
            _ if !self.is_float() => Some((self.clone(), Self::ONE)),
            (Some([a, b]), _) if !a.is_float() && !b.is_float() => Some((a.clone(), b.clone())),
            (_, Some(value)) => (1..=FINEST.ilog2())
                .map(|bits| 1 << bits)
                .find_map(|by: i64| Some((Self::int(Self::float(value * by as f64).as_int()?), Self::int(by)))),
            _ => None,
        }
    }

    /// [`Self::as_ratio`], where the denominator is a small power of two.
    pub(crate) fn as_dyadic(&self) -> Option<(Self, i64)> {
        let (numerator, denominator) = self.as_ratio()?;
        Some((numerator, denominator.as_int().filter(|by| (1..=FINEST).contains(by) && by.count_ones() == 1)?))
    }

    pub(super) fn float_add(&self, other: &Self) -> Self {
        match (self.as_dyadic(), other.as_dyadic()) {
            (Some((a, m)), Some((b, n))) => (a * (m.max(n) / m) + b * (m.max(n) / n)).true_div(m.max(n)),
            _ => Self::plain(Func::Add, self, other),
        }
    }

    pub(super) fn float_mul(&self, other: &Self) -> Self {
        match (self.as_dyadic(), other.as_dyadic()) {
            (Some((a, m)), Some((b, n))) => (a * b).true_div(m * n),
            _ => Self::plain(Func::Mul, self, other),
        }
    }

    pub(super) fn unary(&self, func: Func) -> Self {
        Self::fold(func, self, self).unwrap_or_else(|| Self::from_term(Term::Call(func, [self.clone()].into())))
    }

    pub(crate) fn floor(&self) -> Self {
        self.as_ratio().map_or_else(|| self.unary(Func::Floor), |(a, b)| a.floor_div(b))
    }

    pub(crate) fn ceil(&self) -> Self {
        self.as_ratio().map_or_else(|| self.unary(Func::Ceil), |(a, b)| a.ceil_div(b))
    }

    /// To an integer, toward zero.
    pub(crate) fn trunc(&self) -> Self {
        if self.range().min >= 0 { self.floor() } else { self.ge(0).select(self.floor(), self.ceil()) }
    }

    /// To the nearest integer, ties to even.
    pub(crate) fn round(&self) -> Self {
        if self.is_float() { self.unary(Func::Round) } else { self.clone() }
    }

    pub(crate) fn sqrt(&self) -> Self {
        self.pow(Self::float(0.5))
    }

    /// `floor(self * scale)`, with the product in float64 or in float32, whichever gives more.
    pub(crate) fn scaled(&self, scale: &Self) -> Self {
        let product = self * scale;
        if product.to_f32() == product { product.floor() } else { product.unary(Func::Scaled) }
    }

    /// Rounded to float32.
    pub(crate) fn to_f32(&self) -> Self {
        let fits = |(numerator, _): (Self, i64)| {
            numerator.range().min >= -WHOLE_IN_FLOAT32 && numerator.range().max <= WHOLE_IN_FLOAT32
        };
        let exact = self.as_dyadic().is_some_and(fits) || self.as_call(Func::Single).is_some();
        if exact { self.clone() } else { self.unary(Func::Single) }
    }
}

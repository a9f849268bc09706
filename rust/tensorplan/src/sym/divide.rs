//! Floor division and remainder, rounded as in Python. Whole multiples move out, common factors cancel, and
//! nested divisions by constants become one.

use super::poly::{Poly, gcd};
use super::{Expr, Func, Term};

impl Expr {
    /// `self // divisor`, rounded toward minus infinity.
    #[must_use]
    pub fn floor_div(&self, divisor: impl Into<Self>) -> Self {
        let divisor = divisor.into();
        Self::fold(Func::FloorDiv, self, &divisor).unwrap_or_else(|| match divisor.as_int() {
            Some(0) => Self::ONE.floor_div(0),
            _ if self.is_float() || divisor.is_float() => Self::plain(Func::FloorDiv, self, &divisor),
            Some(1) => self.clone(),
            Some(positive @ 2..) => self.divide_by_constant(positive),
            Some(_) => (-self).floor_div(-divisor),
            None => self.divide_by_expression(&divisor),
        })
    }

    /// `self / divisor`, rounded up.
    #[must_use]
    pub fn ceil_div(&self, divisor: impl Into<Self>) -> Self {
        let divisor = divisor.into();
        match self.exact_div(&divisor) {
            Some(exact) => exact,
            None if divisor.range().min >= 0 && !(self + &divisor).is_missing() => {
                (self - 1 + &divisor).floor_div(divisor)
            }
            None => -(-self).floor_div(divisor),
        }
    }

    /// `self / divisor`, rounded toward zero as in C.
    pub(crate) fn trunc_div(&self, divisor: impl Into<Self>) -> Self {
        let divisor = divisor.into();
        self.exact_div(&divisor).unwrap_or_else(|| {
            let same_sign = self.ge(0).and(divisor.ge(0)).or(self.le(0).and(divisor.le(0)));
            same_sign.select(self.floor_div(&divisor), self.ceil_div(&divisor))
        })
    }

    /// `self % divisor`, with the sign of the divisor.
    #[must_use]
    pub fn modulo(&self, divisor: impl Into<Self>) -> Self {
        let divisor = divisor.into();
        Self::fold(Func::Mod, self, &divisor).unwrap_or_else(|| match divisor.as_int() {
            Some(0) => Self::ONE.modulo(0),
            _ if self.is_float() || divisor.is_float() => Self::plain(Func::Mod, self, &divisor),
            Some(positive @ 1..) => {
                let (_, rest) = self.split_multiples(positive);
                match (rest.as_call(Func::Mod), rest.floor_div(positive).as_int()) {
                    (_, Some(times)) => &rest - &divisor * times,
                    (Some([inner, by]), _) if by.as_int().is_some_and(|by| by % positive == 0) => {
                        inner.modulo(positive)
                    }
                    _ => Self::plain(Func::Mod, &rest, &divisor),
                }
            }
            _ if self.exact_div(&divisor).is_some() => Self::ZERO,
            _ if self.range().min >= 0 && self.lt(&divisor) == 1 => self.clone(),
            _ => Self::plain(Func::Mod, self, &divisor),
        })
    }

    pub(super) fn plain(func: Func, a: &Self, b: &Self) -> Self {
        Self::fold(func, a, b).unwrap_or_else(|| Self::from_term(Term::Call(func, [a.clone(), b.clone()].into())))
    }

    /// `(q, r)` with `self == divisor*q + r`, where `q` takes every term that the divisor divides.
    fn split_multiples(&self, divisor: i64) -> (Self, Self) {
        let poly = Poly::of(self);
        let (whole, rest): (Vec<_>, Vec<_>) = poly.terms.into_iter().partition(|term| term.1 % divisor == 0);
        let gather = |terms: Vec<(Self, i64)>, by: i64, constant: i64| {
            Poly::collect(terms.into_iter().map(|(term, n)| (term, Some(n / by))).chain([(Self::ONE, Some(constant))]))
        };
        (gather(whole, divisor, poly.constant.div_euclid(divisor)), gather(rest, 1, poly.constant.rem_euclid(divisor)))
    }

    fn divide_by_constant(&self, divisor: i64) -> Self {
        let (whole, rest) = self.split_multiples(divisor);
        let poly = Poly::of(&rest);
        let common = gcd(poly.content(), divisor);
        if rest.is_missing() {
            return rest;
        }
        if poly.terms.is_empty() {
            return whole;
        }
        if common > 1 {
            return whole + rest.split_multiples(common).0.floor_div(divisor / common);
        }
        // (x//m + y)//k is (x + m*y)//(m*k).
        let nested = poly.terms.iter().find_map(|(term, scale)| match term.as_call(Func::FloorDiv)? {
            [inner, by] if *scale == 1 => {
                let by = by.as_int().filter(|by| *by > 0)?;
                let joined = (inner + (&rest - term) * by).floor_div(by.checked_mul(divisor)?);
                (!joined.is_missing()).then_some(joined)
            }
            _ => None,
        });
        whole + nested.unwrap_or_else(|| Self::plain(Func::FloorDiv, &rest, &Self::int(divisor)))
    }

    fn divide_by_expression(&self, divisor: &Self) -> Self {
        // A divisor is never 0, so neither is a factor of it, and that can be cancelled.
        let poly = Poly::of(divisor);
        let number = gcd(poly.content(), poly.constant);
        let first = poly.terms.first().map_or(&[][..], |term| term.0.factors());
        let primitive = divisor.exact_div(&Self::int(number));
        let shared = Self::int(gcd(number, gcd(Poly::of(self).content(), Poly::of(self).constant)));
        let cancel = |factor: &Self| Some((self.exact_div(factor)?, divisor.exact_div(factor)?));
        match primitive.iter().chain(first).chain([&shared]).filter(|factor| **factor != 1).find_map(cancel) {
            Some((a, b)) => a.floor_div(b),
            None => Self::plain(Func::FloorDiv, self, divisor),
        }
    }

    /// The quotient, if the divisor divides this as a polynomial, and so at every value.
    pub(crate) fn exact_div(&self, divisor: &Self) -> Option<Self> {
        if let (Some(a), Some(b)) = (self.as_int(), divisor.as_int()) {
            return (a.checked_rem(b)? == 0).then(|| Self::int(a / b));
        }
        if divisor.is_missing() || divisor.is_float() || self.is_float() {
            return None;
        }
        if *divisor == 1 && !self.is_missing() {
            return Some(self.clone());
        }
        let (lead, lead_scale) = Poly::of(divisor).all_terms().next()?;
        let (mut quotient, mut rest) = (Self::ZERO, self.clone());
        for _ in 0..256 {
            if rest.is_missing() || quotient.is_missing() {
                break;
            }
            let Some((term, scale)) = Poly::of(&rest).all_terms().next() else { return Some(quotient) };
            let mut factors = term.factors().to_vec();
            for factor in lead.factors() {
                factors.remove(factors.iter().position(|other| other == factor)?);
            }
            let step = Self::monomial(factors) * (scale.checked_rem(lead_scale)? == 0).then(|| scale / lead_scale)?;
            rest = rest - &step * divisor;
            quotient = quotient + step;
        }
        None
    }
}

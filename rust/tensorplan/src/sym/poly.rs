//! Sums and products. Integer expressions are kept as expanded polynomials, so equal polynomials are `==`.

use std::iter::{Product, Sum};
use std::ops::{Add, Mul, Neg, Sub};

use smallvec::SmallVec;

use super::expr::compare_lists;
use super::{Expr, Func, Term};

/// Multiplying sums out stops here.
const MOST_PRODUCTS: usize = 4096;

/// Each addition copies the sum so far, so from this size on the remaining terms are added at once.
const LONG_SUM: u32 = 32;

/// An integer expression as a constant plus multiples of monomials, highest first.
#[derive(Clone, Default)]
pub(super) struct Poly {
    pub constant: i64,
    pub terms: SmallVec<[(Expr, i64); 4]>,
}

impl Poly {
    pub(super) fn of(expr: &Expr) -> Self {
        match (expr.as_int(), expr.term()) {
            (Some(constant), _) => Self { constant, ..Self::default() },
            (_, Some(Term::Sum(constant, terms))) => {
                Self { constant: *constant, terms: terms.iter().cloned().collect() }
            }
            _ => Self { constant: 0, terms: [(expr.clone(), 1)].into_iter().collect() },
        }
    }

    /// Every term, with the constant as a multiple of 1.
    pub(super) fn all_terms(&self) -> impl Iterator<Item = (Expr, i64)> + Clone + '_ {
        self.terms.iter().cloned().chain((self.constant != 0).then_some((Expr::ONE, self.constant)))
    }

    /// The greatest common divisor of the coefficients, leaving out the constant.
    pub(super) fn content(&self) -> i64 {
        self.terms.iter().fold(0, |divisor, term| gcd(divisor, term.1))
    }

    pub(super) fn collect(terms: impl IntoIterator<Item = (Expr, Option<i64>)>) -> Expr {
        Self::try_collect(terms).unwrap_or(Expr::OVERFLOW)
    }

    fn try_collect(terms: impl IntoIterator<Item = (Expr, Option<i64>)>) -> Option<Expr> {
        let mut all = Self::default();
        for (term, scale) in terms {
            match term.as_int() {
                Some(value) => all.constant = all.constant.checked_add(value.checked_mul(scale?)?)?,
                None if term.is_missing() => return Some(term),
                None => all.terms.push((term, scale?)),
            }
        }
        all.terms.sort_by(|a, b| compare_lists(a.0.factors(), b.0.factors()));
        let mut merged: Vec<(Expr, i64)> = Vec::with_capacity(all.terms.len());
        for (term, scale) in all.terms {
            match merged.last_mut() {
                Some(last) if last.0 == term => last.1 = last.1.checked_add(scale)?,
                _ => merged.push((term, scale)),
            }
        }
        merged.retain(|term| term.1 != 0);
        Some(match (all.constant, merged.as_slice()) {
            (constant, []) => Expr::int(constant),
            (0, [(term, 1)]) => term.clone(),
            (constant, _) => Expr::from_term(Term::Sum(constant, merged.into())),
        })
    }
}

/// Never negative; 1 where the true divisor is 2^63.
pub(crate) fn gcd(a: i64, b: i64) -> i64 {
    let (mut a, mut b) = (a.unsigned_abs(), b.unsigned_abs());
    while b != 0 {
        (a, b) = (b, a % b);
    }
    i64::try_from(a).unwrap_or(1)
}

impl Expr {
    /// The factors of a monomial: none for 1.
    pub(super) fn factors(&self) -> &[Expr] {
        match self.term() {
            None => &[],
            Some(Term::Product(factors)) => factors,
            Some(_) => std::slice::from_ref(self),
        }
    }

    pub(super) fn monomial(mut factors: Vec<Expr>) -> Self {
        factors.sort_by(Self::structural_cmp);
        match factors.as_slice() {
            [] => Self::ONE,
            [only] => only.clone(),
            _ => Self::from_term(Term::Product(factors.into())),
        }
    }

    /// The result of `func` where it needs no algebra: on two numbers, or on a missing one.
    #[inline]
    pub(super) fn fold(func: Func, a: &Self, b: &Self) -> Option<Self> {
        match (a.as_number(), b.as_number()) {
            (Some(a), Some(b)) => Some(Self::number(func.apply(a, b, b))),
            _ => [a, b].into_iter().find(|operand| operand.is_missing()).cloned(),
        }
    }

    #[inline]
    fn plus(&self, other: &Self) -> Self {
        Self::fold(Func::Add, self, other).unwrap_or_else(|| match (self.as_int(), other.as_int()) {
            (Some(0), _) => other.clone(),
            (_, Some(0)) => self.clone(),
            _ if self.is_float() || other.is_float() => self.float_add(other),
            (Some(constant), _) => other.affine(1, constant),
            (_, Some(constant)) => self.affine(1, constant),
            _ => {
                let (a, b) = (Poly::of(self), Poly::of(other));
                Poly::collect(a.all_terms().chain(b.all_terms()).map(|(term, scale)| (term, Some(scale))))
            }
        })
    }

    #[inline]
    fn times(&self, other: &Self) -> Self {
        Self::fold(Func::Mul, self, other).unwrap_or_else(|| match (self.as_int(), other.as_int()) {
            (Some(1), _) => other.clone(),
            (_, Some(1)) => self.clone(),
            _ if self.is_float() || other.is_float() => self.float_mul(other),
            (Some(scale), _) => other.affine(scale, 0),
            (_, Some(scale)) => self.affine(scale, 0),
            _ => Self::expand(&Poly::of(self), &Poly::of(other)),
        })
    }

    /// `self*scale + shift` for a symbolic integer. Its terms keep their order, so nothing is sorted or merged.
    fn affine(&self, scale: i64, shift: i64) -> Self {
        let alone;
        let (constant, terms) = match self.term() {
            _ if scale == 0 => return Self::int(shift),
            Some(Term::Sum(constant, terms)) => (*constant, &terms[..]),
            _ => {
                alone = [(self.clone(), 1)];
                (0, &alone[..])
            }
        };
        let constant = constant.checked_mul(scale).and_then(|constant| constant.checked_add(shift));
        let Some(constant) = constant.filter(|_| terms.iter().all(|term| term.1.checked_mul(scale).is_some())) else {
            return Self::OVERFLOW;
        };
        match terms {
            [(only, times)] if constant == 0 && times * scale == 1 => only.clone(),
            _ => {
                Self::from_term(Term::Sum(constant, terms.iter().map(|(term, n)| (term.clone(), n * scale)).collect()))
            }
        }
    }

    fn expand(a: &Poly, b: &Poly) -> Self {
        let degree = |poly: &Poly| poly.terms.first().map_or(0, |term| term.0.factors().len());
        if a.terms.len() * b.terms.len() > MOST_PRODUCTS || degree(a) + degree(b) > 64 {
            return Self::UNKNOWN;
        }
        Poly::collect(a.all_terms().flat_map(|(x, m)| {
            b.all_terms().map(move |(y, n)| match (x == 1, y == 1) {
                (true, _) => (y, m.checked_mul(n)),
                (_, true) => (x.clone(), m.checked_mul(n)),
                _ => (Self::monomial([x.factors(), y.factors()].concat()), m.checked_mul(n)),
            })
        }))
    }

    #[inline]
    fn minus(&self, other: &Self) -> Self {
        match (self.as_int(), other.as_int()) {
            (Some(a), Some(b)) => a.checked_sub(b).map_or(Self::OVERFLOW, Self::int),
            _ => self.plus(&-other),
        }
    }

    /// `self ** power`.
    #[must_use]
    pub fn pow(&self, power: impl Into<Self>) -> Self {
        let power = power.into();
        Self::fold(Func::Pow, self, &power).unwrap_or_else(|| match power.as_int() {
            Some(count @ 0..=16) if !self.is_float() => (0..count).map(|_| self).product(),
            Some(count @ -16..0) => Self::ONE.true_div(self.pow(-count)),
            _ => Self::from_term(Term::Call(Func::Pow, [self.clone(), power].into())),
        })
    }

    /// `(a, b)` such that this is `a*symbol + b`, with `a` a constant other than 0 and `b` free of the symbol.
    pub(crate) fn linear_in(&self, name: &str) -> Option<(i64, Self)> {
        let is_it = |term: &Self| term.as_symbol().is_some_and(|symbol| symbol.name() == name);
        let (symbol, scale) = Poly::of(self).terms.into_iter().find(|term| is_it(&term.0))?;
        let rest = self - symbol * scale;
        rest.symbols().iter().all(|other| other.name() != name).then_some((scale, rest.clone()))
    }
}

macro_rules! operators {
    ($($name:ident $method:ident $work:ident),*) => {$(
        operators!(@pair $name $method $work: Expr, Expr; Expr, &Expr; &Expr, Expr; &Expr, &Expr);
        impl $name<i64> for Expr {
            type Output = Expr;
            fn $method(self, other: i64) -> Expr { self.$work(&Expr::int(other)) }
        }
        impl $name<i64> for &Expr {
            type Output = Expr;
            fn $method(self, other: i64) -> Expr { self.$work(&Expr::int(other)) }
        }
    )*};
    (@pair $name:ident $method:ident $work:ident: $($left:ty, $right:ty);*) => {$(
        impl $name<$right> for $left {
            type Output = Expr;
            #[inline]
            fn $method(self, other: $right) -> Expr { self.$work(&other) }
        }
    )*};
}

operators!(Add add plus, Sub sub minus, Mul mul times);

impl Neg for &Expr {
    type Output = Expr;
    fn neg(self) -> Expr {
        self * -1
    }
}

impl Neg for Expr {
    type Output = Self;
    fn neg(self) -> Self {
        -&self
    }
}

impl<T: std::borrow::Borrow<Expr>> Sum<T> for Expr {
    fn sum<I: Iterator<Item = T>>(mut items: I) -> Self {
        let mut sum = Self::ZERO;
        while sum.size() < LONG_SUM {
            let Some(item) = items.next() else { return sum };
            sum = sum.plus(item.borrow());
        }
        let rest: Vec<Self> = std::iter::once(sum).chain(items.map(|item| item.borrow().clone())).collect();
        if rest.iter().any(Self::is_float) {
            return rest.iter().fold(Self::ZERO, |sum, item| sum.plus(item));
        }
        let polys: Vec<Poly> = rest.iter().map(Poly::of).collect();
        Poly::collect(polys.iter().flat_map(Poly::all_terms).map(|(term, scale)| (term, Some(scale))))
    }
}

impl<T: std::borrow::Borrow<Expr>> Product<T> for Expr {
    fn product<I: Iterator<Item = T>>(items: I) -> Self {
        // Most dims are numbers. Those before a float are multiplied in at once, since floats round at each step.
        let (mut product, mut number) = (Self::ONE, 1_i64);
        for item in items {
            let item = item.borrow();
            match item
                .as_int()
                .filter(|&size| size > 0 && !product.is_float())
                .and_then(|size| number.checked_mul(size))
            {
                Some(larger) => number = larger,
                None if item.term().is_some() && !item.is_float() => product = product.times(item),
                None => product = (product * std::mem::replace(&mut number, 1)).times(item),
            }
        }
        product * number
    }
}

//! Sizes that are functions of a loop's counter: their simplest form, their extremes and their sum over all trips.
//! The trips are cut into spans on which a size is a polynomial, so the work does not grow with their number.

use std::cell::Cell;

use super::{Expr, Func, Symbol, Term};

/// The terms that one simplification may work on, in all and at once.
const FUEL: u32 = 768;
const MOST_TERMS: u32 = 48;

/// Spans for a size that is no polynomial on a few, such as a remainder: if it is of the counter alone, and otherwise.
const MOST_SPANS: [usize; 2] = [4096, 48];

/// A symbol that counts from 0 to below `trips`.
#[derive(Clone, Debug)]
pub(crate) struct Counter {
    pub symbol: Symbol,
    /// It may be unknown.
    pub trips: Expr,
    /// Symbols that stand for functions of the counter, each with its function.
    pub named: Vec<(Symbol, Expr)>,
}

impl Counter {
    pub(crate) fn new(symbol: Symbol, trips: Expr) -> Self {
        Self { symbol, trips, named: Vec::new() }
    }

    pub(crate) fn is_in(&self, size: &Expr) -> bool {
        size.is_data_dependent() && size.symbols().contains(&&self.symbol)
    }

    /// A size with each named function written out.
    pub(crate) fn expand(&self, size: &Expr) -> Expr {
        if self.named.is_empty() || !size.is_data_dependent() {
            return size.clone();
        }
        size.substitute(&|symbol| self.named.iter().find(|named| named.0 == *symbol).map(|named| named.1.clone()))
    }

    /// A size in one trip.
    pub(crate) fn at(&self, size: &Expr, trip: &Expr) -> Expr {
        size.substitute(&|symbol| (*symbol == self.symbol).then(|| trip.clone()))
    }

    /// The degree of a size in the counter, if it is a polynomial of it.
    pub(crate) fn degree(&self, size: &Expr) -> Option<i64> {
        match size.term().filter(|_| self.is_in(size)) {
            None => Some(0),
            Some(Term::Symbol(_)) => Some(1),
            Some(Term::Product(factors)) => factors.iter().map(|factor| self.degree(factor)).sum(),
            Some(Term::Sum(_, terms)) => terms.iter().try_fold(0, |most, term| Some(self.degree(&term.0)?.max(most))),
            Some(Term::Call(..)) => None,
        }
    }

    /// A size without the clamps and choices that go the same way in every trip.
    pub(crate) fn simplify(&self, size: &Expr) -> Expr {
        self.span(Expr::ZERO, &self.trips - 1).simplify(size)
    }

    /// The least and the greatest that a size is in any trip.
    pub(crate) fn extremes(&self, size: &Expr) -> [Expr; 2] {
        let numbered = self.trips.as_int().and_then(|_| self.spans(size, &self.trips, MOST_SPANS[1]));
        let ends = numbered.into_iter().flatten().map(|(span, size)| span.ends(&size));
        let hull = ends.reduce(|[a, b], [c, d]| [a.min(c), b.max(d)]);
        hull.unwrap_or_else(|| self.span(Expr::ZERO, &self.trips - 1).ends(size))
    }

    /// The sum of a size over the first `trips` trips, or unknown. Every other symbol must be the same in all of them.
    pub(crate) fn sum(&self, size: &Expr, trips: &Expr) -> Expr {
        if *trips == 0 {
            return Expr::ZERO;
        }
        if !self.is_in(size) {
            return size * trips;
        }
        let Some(spans) = self.spans(size, trips, MOST_SPANS[usize::from(size.symbols().len() > 1)]) else {
            return Expr::UNKNOWN;
        };
        let sum: Expr = spans.iter().map(|(span, size)| span.sum(size)).sum();
        if spans.len() == 1 { sum } else { trips.ge(1).select(sum, 0) }
    }

    fn span(&self, first: Expr, last: Expr) -> Span<'_> {
        Span { counter: self, first, last, fuel: Cell::new(FUEL) }
    }

    /// The trips as at most `most` spans, each with the polynomial that the size is there. The last trip is cut off
    /// first, as it is where a slice is clamped. Only spans with numbers for ends are cut further.
    fn spans(&self, size: &Expr, trips: &Expr, most: usize) -> Option<Vec<(Span<'_>, Expr)>> {
        let last = Some(trips - 1).filter(|last| last.is_known() && !size.is_float())?;
        let mut open = vec![(self.span(Expr::ZERO, last.clone()), size.clone())];
        let mut found = Vec::new();
        while let Some((span, size)) = open.pop() {
            let size = span.simplify(&size);
            if self.degree(&size).is_some_and(|degree| degree <= 8) {
                found.push((span, size));
                continue;
            }
            let cut = match span.last == last {
                true => &last - 1,
                false => Expr::int(span.first.as_int()?.midpoint(span.last.as_int()?)),
            };
            open.push((self.span(&cut + 1, span.last), size.clone()));
            open.push((self.span(span.first, cut), size));
            if found.len() + open.len() > most {
                return None;
            }
        }
        Some(found)
    }
}

/// The trips from `first` to `last`.
struct Span<'a> {
    counter: &'a Counter,
    first: Expr,
    last: Expr,
    fuel: Cell<u32>,
}

impl Span<'_> {
    fn ends(&self, size: &Expr) -> [Expr; 2] {
        size.extremes(&|symbol| match *symbol == self.counter.symbol {
            true => [self.first.clone(), self.last.clone()],
            false => [symbol.into(), symbol.into()],
        })
    }

    fn is_never_negative(&self, size: &Expr) -> bool {
        let range = size.range();
        if range.min >= 0 || range.max < 0 || !self.spend(size) {
            return range.min >= 0;
        }
        match self.branches(size) {
            Some((Func::Min, sizes)) => sizes.iter().all(|size| self.is_never_negative(size)),
            Some((_, sizes)) => sizes.iter().any(|size| self.is_never_negative(size)),
            None => self.ends(size)[0].ge(0) == 1,
        }
    }

    /// Whether there is fuel left for working on a size.
    fn spend(&self, size: &Expr) -> bool {
        let left = self.fuel.get().checked_sub(size.size()).filter(|_| size.size() <= MOST_TERMS);
        left.inspect(|&left| self.fuel.set(left)).is_some()
    }

    /// A size as the minimum or maximum of simpler ones: `min(a, b) + c` is that of `a + c` and `b + c`, in which the
    /// counter may cancel.
    fn branches(&self, size: &Expr) -> Option<(Func, Vec<Expr>)> {
        let whole = [(size.clone(), 1)];
        let terms = if let Some(Term::Sum(_, terms)) = size.term() { terms } else { &whole[..] };
        terms.iter().find_map(|(term, scale)| match term.term()? {
            Term::Call(func @ (Func::Min | Func::Max), operands) if self.counter.is_in(term) => {
                let rest = size - term * *scale;
                let func = if (*func == Func::Min) == (*scale > 0) { Func::Min } else { Func::Max };
                Some((func, operands.iter().map(|operand| operand * *scale + &rest).collect()))
            }
            _ => None,
        })
    }

    fn simplify(&self, size: &Expr) -> Expr {
        let Some(term) = size.term().filter(|_| self.counter.is_in(size)) else { return size.clone() };
        if self.first == self.last {
            return self.counter.at(size, &self.first);
        }
        match term {
            Term::Symbol(_) => size.clone(),
            Term::Product(factors) => factors.iter().map(|factor| self.simplify(factor)).product(),
            Term::Sum(constant, terms) => {
                self.lift(&(terms.iter().map(|(term, scale)| self.simplify(term) * *scale).sum::<Expr>() + *constant))
            }
            Term::Call(func, operands) => {
                let operands: Vec<Expr> = operands.iter().map(|operand| self.simplify(operand)).collect();
                match (func, &operands[..]) {
                    _ if operands.iter().any(Expr::is_float) => Expr::call(*func, &operands),
                    (Func::Min | Func::Max, _) => self.extreme(*func, operands),
                    (Func::NotNegative, [x]) if self.is_never_negative(x) => Expr::ONE,
                    (Func::NotNegative, [x]) if self.is_never_negative(&(-x - 1)) => Expr::ZERO,
                    (Func::IsZero | Func::NotZero, [x])
                        if self.is_never_negative(&(x - 1)) || self.is_never_negative(&(-x - 1)) =>
                    {
                        Expr::bool(*func == Func::NotZero)
                    }
                    _ => Expr::call(*func, &operands),
                }
            }
        }
    }

    /// A sum with its minima and maxima outermost.
    fn lift(&self, size: &Expr) -> Expr {
        match self.branches(size).filter(|_| self.spend(size)) {
            Some((func, sizes)) => self.extreme(func, sizes.iter().map(|size| self.lift(size)).collect()),
            None => size.clone(),
        }
    }

    /// A minimum or maximum, without the operands that another beats in every trip.
    fn extreme(&self, func: Func, operands: Vec<Expr>) -> Expr {
        let beats = |a: &Expr, b: &Expr| self.is_never_negative(&if func == Func::Max { a - b } else { b - a });
        let mut kept: Vec<Expr> = Vec::new();
        for operand in operands {
            if !kept.iter().any(|old| beats(old, &operand)) {
                kept.retain(|old| !beats(&operand, old));
                kept.push(operand);
            }
        }
        Expr::call(func, &kept)
    }

    /// The sum of a polynomial, by Newton's forward differences.
    fn sum(&self, polynomial: &Expr) -> Expr {
        let count = &self.last - &self.first + 1;
        let degree = self.counter.degree(polynomial).unwrap_or(0);
        let mut differences: Vec<Expr> =
            (0..=degree).map(|trip| self.counter.at(polynomial, &(&self.first + trip))).collect();
        let mut binomial = Expr::ONE;
        let mut sum = Expr::ZERO;
        for order in 0..=degree {
            binomial = (binomial * (&count - order)).floor_div(order + 1);
            sum = sum + &differences[0] * &binomial;
            differences = differences.windows(2).map(|pair| &pair[1] - &pair[0]).collect();
        }
        sum
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::limits::Limits;
    use crate::sym::{Origin, Range, parse};

    /// A counter `i` and a size, in which `n` is at least 1.
    fn counted(trips: &str, size: &str) -> (Counter, Expr) {
        let symbol = Symbol { origin: Origin::Data, name: "i".into(), range: Range::SIZE };
        let named = |name: &str| match name {
            "i" => Expr::from(&symbol),
            _ => Expr::ranged(name, Range::new(1, i64::MAX), Origin::Input),
        };
        let read = |text| parse(text, &Limits::default(), &mut |name| Ok(named(name))).unwrap();
        (Counter::new(symbol.clone(), read(trips)), read(size))
    }

    #[test]
    fn clamped_pieces_add_up_to_the_whole() {
        let (counter, piece) = counted("(n + 63)//64", "max(min(64*i + 64, n) - min(64*i, n), 0)");
        assert_eq!(counter.sum(&piece, &counter.trips).to_string(), "n");
        assert_eq!(counter.extremes(&counter.simplify(&piece))[1].to_string(), "min(n, 64)");
    }

    #[test]
    fn sums_and_extremes_agree_with_every_trip() {
        let sizes = [
            "i*i*i + 2",
            "min(i + 3, 20) - min(i, 20)",
            "i % 7",
            "(min(4*i + 5, 90) - max(4*i - 1, 0))//2",
            "9 if i == 5 else i//3",
        ];
        for (trips, size) in (1..40).flat_map(|trips| sizes.map(|size| (trips, size))) {
            let (counter, size) = counted(&trips.to_string(), size);
            let each: Vec<i64> = (0..trips).map(|trip| counter.at(&size, &trip.into()).as_int().unwrap()).collect();
            assert_eq!(counter.sum(&size, &counter.trips), each.iter().sum::<i64>(), "{size} over {trips}");
            let [least, most] = counter.extremes(&size).map(|end| end.as_int());
            assert_eq!((least.as_ref(), most.as_ref()), (each.iter().min(), each.iter().max()), "{size} over {trips}");
        }
    }
}

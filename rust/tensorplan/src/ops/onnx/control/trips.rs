//! What is the same in every trip of a loop, what follows from its counter, and what only has bounds.

use rustc_hash::FxHashSet;

use crate::ir::{Arg, Members, Run};
use crate::ops::Context;
use crate::ops::onnx::sequence::{index, with_dims};
use crate::ops::onnx::support::up_to;
use crate::sym::{Counter, Expr, Func, Symbol};

/// The data-dependent sizes that a node is given. Any other is made inside it, and may differ from trip to trip.
pub(in crate::ops::onnx) struct Invariants(FxHashSet<Symbol>);

impl Invariants {
    pub(in crate::ops::onnx) fn of(cx: &Context) -> Self {
        let mut symbols = FxHashSet::default();
        for fact in cx.node.inputs.iter().filter_map(|&input| cx.fact_of(&Arg::Value(input))) {
            fact.map(&mut |size| {
                if size.is_data_dependent() {
                    symbols.extend(size.symbols().into_iter().cloned());
                }
                Expr::UNKNOWN
            });
        }
        symbols.remove(&index());
        Self(symbols)
    }

    fn contain(&self, symbol: &Symbol) -> bool {
        !symbol.is_data_dependent() || self.0.contains(symbol)
    }

    /// Whether a size is known, and the same in every trip.
    pub(in crate::ops::onnx) fn hold(&self, size: &Expr) -> bool {
        size.is_known() && size.symbols().into_iter().all(|symbol| self.contain(symbol))
    }
}

pub(super) struct Trips {
    pub invariants: Invariants,
    /// It counts up to the most trips that there can be.
    pub counter: Counter,
    /// The counter as the body sees it: 0 where there is no second trip.
    pub trip: Expr,
}

impl Trips {
    pub(super) fn new(cx: &mut Context, most: &Expr) -> Self {
        let invariants = Invariants::of(cx);
        let (counter, trip) = Self::count(cx, most, most);
        Self { invariants, counter, trip }
    }

    fn count(cx: &mut Context, trips: &Expr, most: &Expr) -> (Counter, Expr) {
        let trip = up_to(cx, &(trips - 1).max(0));
        let unused = || Symbol { name: "trip".into(), ..index() };
        let symbol = trip.as_symbol().cloned().unwrap_or_else(unused);
        (Counter::new(symbol, if most.is_known() { most } else { trips }.clone()), trip)
    }

    /// Starts a counter for a number of trips that has been found since. `most` may be unknown.
    pub(super) fn recount(&mut self, cx: &mut Context, trips: &Expr, most: &Expr) {
        self.invariants.0.extend(trips.symbols().into_iter().cloned());
        (self.counter, self.trip) = Self::count(cx, trips, most);
    }

    /// A size as a function of the counter and of `state`; unknown if anything else in it changes from trip to trip.
    pub(super) fn exact(&self, size: &Expr, state: &[&Symbol]) -> Expr {
        let size = self.counter.expand(size);
        let followed = |symbol: &Symbol| {
            *symbol == self.counter.symbol || self.invariants.contain(symbol) || state.contains(&symbol)
        };
        if size.is_known() && size.symbols().into_iter().all(followed) { size } else { Expr::UNKNOWN }
    }

    /// The sum of a size over the trips, or unknown.
    pub(super) fn sum(&self, cx: &mut Context, size: &Expr, trips: &Expr) -> Expr {
        let exact = self.exact(size, &[]);
        let sum = self.counter.sum(&exact, trips);
        if exact.is_known() && !sum.is_known() && trips.as_int().is_none() && !trips.is_data_dependent() {
            cx.exact_if(Expr::ZERO);
        }
        sum
    }

    /// The least and the greatest that a size is in any trip, in terms that stay true when the body is analysed again.
    pub(super) fn ends(&self, cx: &Context, size: &Expr) -> [Expr; 2] {
        size.extremes(&|symbol| match self.invariants.contain(symbol) {
            true => [symbol.into(), symbol.into()],
            false => cx.extremes(&symbol.into()),
        })
    }

    /// The trips of a loop that starts, and goes on while `condition` holds after a trip, before they are raised to 1.
    /// There is none if it always holds, and the count is unknown if it is not one that a counter runs out of.
    pub(super) fn allowed_by(&self, condition: &Expr) -> Option<Expr> {
        let counter = &self.counter;
        let slope = |gap: &Expr| counter.at(gap, &Expr::ONE) - counter.at(gap, &Expr::ZERO);
        let start = |gap: &Expr| counter.at(gap, &Expr::ZERO);
        let is_linear = |gap: &Expr| !gap.is_float() && counter.degree(gap) == Some(1);
        // The loop goes on while the gap is not negative.
        let gap = match (condition.as_call(Func::NotNegative), condition.as_call(Func::NotZero)) {
            _ if *condition == 1 => return None,
            _ if *condition == 0 => return Some(Expr::ONE),
            (Some([gap]), _) if is_linear(gap) => gap.clone(),
            (_, Some([apart])) if is_linear(apart) => {
                let closing = [apart.clone(), -apart].into_iter().find(|gap| slope(gap) == -1 && start(gap).ge(0) == 1);
                closing.map_or(Expr::UNKNOWN, |gap| gap - 1)
            }
            _ => Expr::UNKNOWN,
        };
        Some(if slope(&gap).le(-1) == 1 { start(&gap).floor_div(-slope(&gap)) + 2 } else { Expr::UNKNOWN })
    }

    /// What `trips` trips append to a sequence, given what any one of them does.
    pub(super) fn repeated(&self, cx: &mut Context, each: &Members, trips: &Expr) -> Members {
        let length = each.length();
        let count = match self.sum(cx, &length, trips) {
            count if count.is_known() => count,
            _ => cx.data_dependent(0, trips * &length),
        };
        let run = match &each.runs[..] {
            [run] if run.count == 1 => {
                let by_index = |dim: &Expr| self.counter.at(&self.exact(dim, &[]), &Expr::from(&index()));
                let member = with_dims(&run.at(&Expr::ZERO), &mut |dim| by_index(dim));
                Some(Run { count, member, most: run.most.clone() })
            }
            runs => Run::covering(runs, count).map(|run| self.in_any_trip(run)),
        };
        let bytes = Some(self.sum(cx, &each.bytes, trips)).filter(Expr::is_known);
        Members {
            runs: run.into_iter().filter(|run| run.count != 0).collect(),
            totals: each.totals.as_ref().map(|totals| totals.iter().map(|total| self.sum(cx, total, trips)).collect()),
            bytes: bytes.unwrap_or_else(|| &each.bytes * trips),
        }
    }

    /// A run of which only that is exact which is the same in every trip.
    pub(super) fn in_any_trip(&self, run: Run) -> Run {
        let mut kept = |dim: &Expr| if self.invariants.hold(dim) { dim.clone() } else { Expr::UNKNOWN };
        Run { member: with_dims(&run.member, &mut kept), ..run }
    }
}

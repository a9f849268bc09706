//! What is known of a sequence's members, and how that changes as members come and go.
//! Totals are kept beside the runs, so they stay exact where the runs are merged into a coarser one.

use std::sync::Arc;

use crate::ir::{DType, Dims, Fact, Members, Run, ValueKind};
use crate::ops::{Context, shared};
use crate::sym::{Counter, Expr, Origin, Range, Symbol};

/// The most runs that a new sequence lists.
const MOST_RUNS: usize = 4096;

/// Every insertion copies the list of runs, so it keeps fewer.
pub(super) const MOST_COPIED: usize = 256;

/// The dtype and the dims that two facts share.
pub(crate) fn common(a: &Fact, b: &Fact) -> Fact {
    dimwise(a, b, |a, b| if a == b { a.clone() } else { Expr::UNKNOWN })
}

fn dimwise(a: &Fact, b: &Fact, merge: impl Fn(&Expr, &Expr) -> Expr) -> Fact {
    let mut fact = Fact::unranked(a.dtype.filter(|_| a.dtype == b.dtype));
    let shapes = a.shape().zip(b.shape()).filter(|(a, b)| a.len() == b.len());
    fact.shape = shapes.map(|(a, b)| a.iter().zip(b).map(|(a, b)| merge(a, b)).collect());
    fact
}

/// The least that is as large as both, with a case for each rank.
fn larger(a: &Fact, b: &Fact) -> Fact {
    let mut by_rank: Vec<Fact> = Vec::new();
    for case in a.cases().iter().chain(b.cases()) {
        match by_rank.iter_mut().find(|known| known.rank() == case.rank()) {
            Some(known) => *known = dimwise(known, case, |a, b| if a == b { a.clone() } else { a.max(b) }),
            None => by_rank.push(case.clone()),
        }
    }
    Fact::one_of(by_rank)
}

/// A fact's dtype and dims, each changed, without its contents.
pub(crate) fn with_dims(fact: &Fact, change: &mut dyn FnMut(&Expr) -> Expr) -> Fact {
    let changed = |case: &Fact| Fact {
        shape: case.shape().map(|dims| dims.iter().map(&mut *change).collect()),
        ..Fact::unranked(case.dtype)
    };
    Fact::one_of(fact.cases().iter().map(changed).collect())
}

/// The symbol for a member's index in its run.
pub(crate) fn index() -> Symbol {
    Symbol { origin: Origin::Data, name: "member".into(), range: Range::SIZE }
}

impl Run {
    pub(crate) fn single(member: &Fact) -> Self {
        let most = with_dims(member, &mut Expr::clone);
        let member = if member.shape.is_some() { member.clone() } else { Fact::unranked(member.dtype) };
        Self { count: Expr::ONE, member, most }
    }

    fn counter(&self) -> Counter {
        Counter::new(index(), self.count.clone())
    }

    /// What is exactly known of one member.
    pub(crate) fn at(&self, place: &Expr) -> Fact {
        self.member.map(&mut |size| self.counter().at(size, place))
    }

    /// What holds of every member.
    fn shared(&self) -> Fact {
        with_dims(&self.member, &mut |dim| {
            if dim.is_known() && !self.counter().is_in(dim) { dim.clone() } else { Expr::UNKNOWN }
        })
    }

    /// One run of that many members, each from any of these.
    pub(crate) fn covering<'a>(runs: impl IntoIterator<Item = &'a Self>, count: Expr) -> Option<Self> {
        let each = runs.into_iter().map(|run| (run.shared(), run.most.clone()));
        let (member, most) = each.reduce(|a, b| (common(&a.0, &b.0), larger(&a.1, &b.1)))?;
        Some(Self { count, member, most })
    }

    /// A member of which `exact` is known, with a new data-dependent size for each dim that this leaves open.
    pub(super) fn filled(&self, cx: &mut Context, exact: Fact) -> Fact {
        let mut open = |most: &Expr| {
            if most.is_known() || most.is_missing() { cx.data_dependent(0, most) } else { Expr::UNKNOWN }
        };
        let (Some(dims), Some(most)) = (exact.shape(), self.most.shape()) else {
            return with_dims(&self.most, &mut open);
        };
        let dims = dims.iter().zip(most).map(|(dim, most)| if dim.is_known() { dim.clone() } else { open(most) });
        Fact { shape: Some(dims.collect()), ..exact }
    }
}

impl Members {
    pub(crate) fn new(mut runs: Vec<Run>) -> Self {
        runs.retain(|run| run.count != 0);
        let rank = runs.first().and_then(|run| run.member.rank());
        let rank = rank.filter(|&rank| runs.iter().all(|run| run.member.rank() == Some(rank)));
        let total = |axis: usize| {
            let dims = runs.iter().filter_map(|run| Some((run, run.member.shape()?.get(axis)?)));
            dims.map(|(run, dim)| run.counter().sum(dim, &run.count)).sum()
        };
        let totals = rank.map(|rank| (0..rank).map(total).collect());
        let bytes = runs.iter().map(|run| match run.counter().sum(&run.member.dense_bytes(), &run.count) {
            exact if exact.is_known() => exact,
            _ => run.most.dense_bytes() * &run.count,
        });
        let bytes = bytes.sum();
        Self { runs, totals, bytes }.merged(MOST_RUNS)
    }

    /// Those of a sequence. One that the caller passes is known only by what its members share.
    pub(crate) fn of(sequence: &Fact) -> Arc<Self> {
        sequence.items.clone().unwrap_or_else(|| {
            let run = Run::single(&with_dims(sequence, &mut Expr::clone));
            Arc::new(Self::new(vec![Run { count: sequence.item(), member: run.shared(), most: run.most }]))
        })
    }

    /// With equal neighbours as one run, and all as one if more than `most` are left.
    fn merged(mut self, most: usize) -> Self {
        self.runs.dedup_by(|next, run| {
            let same = run.member == next.member && run.most == next.most && run.member == run.shared();
            if same {
                run.count = &run.count + &next.count;
            }
            same
        });
        if self.runs.len() > most {
            self.runs = self.covering().into_iter().collect();
        }
        self
    }

    pub(crate) fn length(&self) -> Expr {
        self.runs.iter().map(|run| &run.count).sum()
    }

    /// One run for all the members, unless there are none.
    pub(crate) fn covering(&self) -> Option<Run> {
        Run::covering(&self.runs, self.length())
    }

    /// The totals of two sequences, merged axis by axis. Those of an empty one are 0.
    fn merge_totals(&self, other: &Self, merge: impl Fn(&Expr, &Expr) -> Expr) -> Option<Dims> {
        let rank = self.totals.as_ref().or(other.totals.as_ref())?.len();
        let totals = |members: &Self| match members.runs.is_empty() {
            true => Some(smallvec::smallvec![Expr::ZERO; rank]),
            false => members.totals.clone().filter(|totals: &Dims| totals.len() == rank),
        };
        Some(totals(self)?.iter().zip(&totals(other)?).map(|(a, b)| merge(a, b)).collect())
    }

    /// The runs before a place and those from it on, if it is known which run it lies in.
    pub(super) fn split_at(&self, place: &Expr) -> Option<(Vec<Run>, Vec<Run>)> {
        if *place == self.length() && place.is_known() {
            return Some((self.runs.clone(), Vec::new()));
        }
        let (found, inner) = self.locate(place)?;
        let run = &self.runs[found];
        let head = Run { count: inner.clone(), ..run.clone() };
        let tail = Run { count: &run.count - &inner, member: run.at(&(inner + Expr::from(&index()))), ..run.clone() };
        let before = self.runs[..found].iter().cloned().chain((head.count != 0).then_some(head));
        Some((before.collect(), std::iter::once(tail).chain(self.runs[found + 1..].iter().cloned()).collect()))
    }

    /// The run that holds the member at a valid place, and the member's index in it.
    pub(super) fn locate(&self, place: &Expr) -> Option<(usize, Expr)> {
        let mut inner = Some(place.clone()).filter(Expr::is_known)?;
        for (found, run) in self.runs.iter().enumerate() {
            if found + 1 == self.runs.len() || inner.lt(&run.count).as_bool()? {
                return Some((found, inner));
            }
            inner = inner - &run.count;
        }
        None
    }

    /// With more members at a place, which may be unknown; without a place, at the end.
    pub(crate) fn inserting(&self, cx: &Context, new: &Self, place: Option<&Expr>) -> Self {
        let runs = match place.map_or_else(|| Some((self.runs.clone(), Vec::new())), |place| self.split_at(place)) {
            Some((before, after)) => [before, new.runs.clone(), after].concat(),
            None => Vec::from_iter(Run::covering(self.runs.iter().chain(&new.runs), self.length() + new.length())),
        };
        let add = |a: &Expr, b: &Expr| {
            Some(a + b).filter(|sum| cx.limits().check_expression_size(sum.size()).is_ok()).unwrap_or_default()
        };
        Self { runs, totals: self.merge_totals(new, add), bytes: add(&self.bytes, &new.bytes) }.merged(MOST_COPIED)
    }

    /// Without the member at a place, which may be unknown.
    pub(super) fn erasing(&self, place: &Expr) -> Self {
        let split = self.split_at(place).filter(|(_, after)| !after.is_empty());
        let Some((before, mut after)) = split else {
            let fewer = Self::new(Vec::from_iter(Run::covering(&self.runs, self.length() - 1)));
            return Self { bytes: fewer.bytes.min(&self.bytes), ..fewer };
        };
        let gone = Self::new(vec![Run { count: Expr::ONE, member: after[0].at(&Expr::ZERO), ..after[0].clone() }]);
        let is_exact = gone.runs[0].member.is_complete();
        after[0].member = after[0].at(&(Expr::from(&index()) + 1));
        after[0].count = &after[0].count - 1;
        let runs = before.into_iter().chain(after).filter(|run| run.count != 0).collect();
        let bytes = if is_exact { &self.bytes - &gone.bytes } else { self.bytes.clone() };
        Self { runs, totals: self.merge_totals(&gone, |a, b| a - b), bytes }.merged(MOST_COPIED)
    }

    /// These if `condition` holds, and else the others.
    pub(crate) fn or_else(&self, cx: &mut Context, condition: &Expr, other: &Self) -> Self {
        let count = shared::either_size(cx, condition, &self.length(), &other.length());
        let bytes = Some(condition.select(&self.bytes, &other.bytes)).filter(Expr::is_known);
        Self {
            runs: Vec::from_iter(Run::covering(self.runs.iter().chain(&other.runs), count)),
            totals: self.merge_totals(other, |a, b| condition.select(a, b)),
            bytes: bytes.unwrap_or_else(|| self.bytes.max(&other.bytes)),
        }
    }

    /// The fact of the sequence. `dtype` serves where the members do not tell it.
    pub(crate) fn into_fact(self, dtype: Option<DType>) -> Fact {
        let shared = self.runs.iter().map(Run::shared).reduce(|a, b| common(&a, &b)).unwrap_or_default();
        let length = self.length();
        let sequence = Fact {
            kind: ValueKind::Sequence,
            dtype: shared.dtype.or(dtype),
            shape: shared.shape,
            items: Some(Arc::new(self)),
            ..Fact::default()
        };
        if length.is_missing() { sequence } else { sequence.with_contents([length]) }
    }
}

//! What one analysis, over all values of the variable from 2 up, says of them without planning any: which are invalid,
//! and from which one on no plan can fit.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Counted;
use crate::ir::{BlockId, Fact, ValueId};
use crate::ops::{Alias, Stake};
use crate::order::{self, BufferId, Problem};
use crate::plan::footprint::Resident;
use crate::plan::memory::Memory;
use crate::plan::{Job, mutations};
use crate::shapes::program::covers;
use crate::shapes::solve::Solution;
use crate::shapes::{Analysis, Condition, SymbolValues, Verdict};
use crate::sym::{Expr, Range, Symbol};

pub(super) struct Outlook {
    pub analysis: Analysis,
    symbols: SymbolValues,
    /// The variable, in terms of `symbol`.
    variable: Expr,
    symbol: Symbol,
}

/// The largest size that may fit.
#[derive(Clone, Copy)]
pub(super) struct Ceiling {
    pub size: i64,
    /// Whether it is proved, and not only likely, that no larger one does.
    pub is_certain: bool,
}

impl Outlook {
    pub(super) fn new(analysis: Analysis, solution: Solution, name: &str) -> Option<Self> {
        let variable = solution.values.0.get(name)?.clone();
        let [symbol] = variable.symbols()[..] else { return None };
        Some(Self { symbol: symbol.clone(), analysis, symbols: solution.values, variable })
    }

    fn over(&self, range: Range, expr: &Expr) -> Expr {
        expr.substitute(&|symbol| (symbol.name == self.symbol.name).then(|| symbol.within(range)))
    }

    fn verdict(&self, value: impl Fn(&Expr) -> Expr) -> Verdict<'_> {
        Verdict::of(self.analysis.conditions.iter().map(|condition| (condition, value(&condition.holds))))
    }

    /// The condition that rules these sizes out, if one does.
    pub(super) fn broken_at(&self, sizes: &SymbolValues) -> Option<&Condition> {
        match covers(&self.symbols, sizes).then(|| self.verdict(|holds| sizes.apply(holds)))? {
            Verdict::Fails(condition) => Some(condition),
            _ => None,
        }
    }

    /// The values of the variable, less those at either end at which the model does not run.
    pub(super) fn valid(&self) -> Range {
        let mut fails = |range| matches!(self.verdict(|holds| self.over(range, holds)), Verdict::Fails(_));
        self.over(self.symbol.range.trimmed(&mut fails), &self.variable).range()
    }

    /// There is none where buffers come and go with the size.
    pub(super) fn ceiling(&self, job: Job, counted: Counted, budget: u64) -> Option<Ceiling> {
        let mut aliases = self.analysis.effects.iter().flat_map(|(_, effects)| &effects.aliases);
        if aliases.any(|alias| matches!(alias, Alias::Sometimes(_) | Alias::Maybe(_))) {
            return None;
        }
        let memory = Memory::new(job, BlockId::ROOT).ok()?;
        let resident = Resident::new(job, &memory);
        let problem = hopeful_problem(job, &memory)?;
        let optional = written_back(job);
        let whole = self.symbol.range;
        let is_too_large = |range: Range| {
            let mut known = FxHashMap::<Expr, Expr>::default();
            let least = |size: &Expr| match self.over(range, size) {
                size if size.fault().is_some_and(|fault| fault.kind() == crate::ErrorKind::Overflow) => i64::MAX.into(),
                size => Expr::int(size.range().min.max(0)),
            };
            let least = &mut |size: &Expr| known.entry(size.clone()).or_insert_with(|| least(size)).clone();
            let mut problem = problem.clone();
            let mut total = 0_u64;
            for ((_, buffer), planned) in problem.buffers.iter_mut().zip(&memory.buffers) {
                let is_certain = !planned.values.iter().any(|value| optional.contains(value));
                buffer.bytes = least(&planned.bytes).as_int().filter(|_| is_certain).unwrap_or(0) as u64;
                buffer.least_bytes = buffer.bytes;
                total = total.saturating_add(buffer.bytes);
            }
            i64::try_from(total).is_err() || {
                let arena = order::lower_bound(&problem, &problem.file_order(), 1.0);
                counted.beside_arena(&resident.footprint(arena, least)).saturating_add(arena) > budget
            }
        };
        let open = whole.trimmed(&mut |range| range.max == whole.max && is_too_large(range));
        let rises = self.over(Range::new(whole.min, whole.min), &self.variable) == self.variable.range().min;
        let size = self.over(open, &self.variable).range().max;
        if open.max == whole.max {
            return Some(Ceiling { size, is_certain: true });
        }
        let above = Range::new(open.max + 1, whole.max);
        let shapes_stand = self.analysis.conditions.of(Stake::Shapes).all(|holds| self.over(above, holds) == 1);
        let is_certain =
            !matches!(self.verdict(|holds| self.over(above, holds)), Verdict::Open) && self.analysis.has_exact_bounds();
        (rises && shapes_stand).then_some(Ceiling { size, is_certain })
    }
}

/// The results that a plan at fixed sizes may write straight into their state.
fn written_back(job: Job) -> FxHashSet<ValueId> {
    let declared = if job.options.write_back { mutations(job.graph(), job.signature) } else { Vec::new() };
    declared.into_iter().map(|(_, new)| new).collect()
}

/// Whether two tensors may be laid out alike at some size, though their dims are written differently.
fn may_coincide(a: &Fact, b: &Fact) -> bool {
    let (Some(first), Some(second)) = (a.shape(), b.shape()) else { return true };
    let differ = |a: &Expr, b: &Expr| a.proves_equal(b) == Some(false);
    let mut strides = a.strides().unwrap_or_default().iter().zip(b.strides().unwrap_or_default()).zip(first);
    first.len() == second.len()
        && a.dtype.map(|dtype| dtype.bits()) == b.dtype.map(|dtype| dtype.bits())
        && !first.iter().zip(second).any(|(a, b)| differ(a, b))
        && !strides.any(|((a, b), size)| size.range().min > 1 && differ(a, b))
}

/// The scheduler's view, without sizes, in which a result may overwrite whatever it may at any one size.
fn hopeful_problem(job: Job, memory: &Memory) -> Option<Problem> {
    let graph = job.graph();
    let analysis = job.analysis;
    let mut problem = memory.unsized_problem(job).ok()?;
    let buffers = &memory.buffers;
    let held = problem
        .buffers
        .keys()
        .zip(buffers)
        .flat_map(|(place, buffer)| buffer.values.iter().map(move |&value| (value, place)));
    let place_of: FxHashMap<ValueId, BufferId> = held.collect();
    for ((_, buffer), planned) in problem.buffers.iter_mut().zip(buffers).filter(|_| job.options.in_place) {
        let Some((result, node)) = planned.values.first().and_then(|&value| Some((value, graph[value].producer?)))
        else {
            continue;
        };
        let effects = &analysis.effects[node];
        if !job.options.may_overwrite(graph, node, effects.elementwise || !effects.overwrites.is_empty()) {
            continue;
        }
        for &input in
            graph[node].inputs.iter().filter(|&&input| may_coincide(&analysis.facts[input], &analysis.facts[result]))
        {
            let fits = |place: &BufferId| buffers[place.index()].bytes.proves_equal(&planned.bytes) != Some(false);
            let donor = place_of.get(&input).copied().filter(|place| fits(place) && !buffer.donors.contains(place));
            buffer.donors.extend(donor);
        }
    }
    Some(problem)
}

//! A region: steps whose one result, the sink, can be computed in pieces along an axis. It grows backwards from the sink.
//! A step joins when all its readers are inside and want the same rows of it; the others run whole, before the region.
//!
//! The sink's axis is counted in *units*. Every tensor of the region has a fixed number of rows for each unit, so a piece
//! is the whole region with some units dropped from each end of every tensor.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::body::{Body, Step, TensorId};
use super::source::Source;
use crate::ops::axes::{Change, Need, Split, Window};
use crate::sym::Expr;

/// Growth ends after this many steps in a row that stay outside.
const PATIENCE: usize = 256;
/// A unit is at most this many of the sink's rows.
const COARSEST: i64 = 1024;

/// Which rows of a tensor belong to a unit. The axis is `outer` runs of units, each with `scale` rows for a unit.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Cut {
    pub axis: usize,
    pub outer: Expr,
    pub scale: Expr,
}

#[derive(Clone, Debug)]
pub(crate) struct Member {
    pub step: usize,
    pub split: Split,
    /// Of its results.
    pub cut: Cut,
    /// One for each input; none for those that it needs whole.
    pub operands: SmallVec<[Option<Cut>; 3]>,
}

/// What decides a region, given its first step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Seed {
    pub sink: TensorId,
    pub axis: usize,
    /// The sink's rows for each unit.
    pub grain: i64,
}

/// Rows of a tensor that a piece needs beyond those of its own units, and how many it may lack of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Margins {
    before: i64,
    after: i64,
    shortfall: i64,
}

/// What the members so far want of a tensor.
struct Wanted {
    /// Absent if they disagree, or one wants it whole.
    cut: Option<Cut>,
    margins: Margins,
    readers: usize,
}

pub(crate) struct Region {
    pub sink: TensorId,
    pub axis: usize,
    pub grain: i64,
    /// The length of the sink's axis, and its value at the given sizes.
    pub units: Expr,
    pub count: i64,
    /// The sink's step first, and so on backwards.
    pub members: Vec<Member>,
    /// The units that a piece needs before and after its own, since its cut edges spoil the rows near them.
    pub halo: [i64; 2],
    /// The fewest units that the kernels take. Without a window, a piece may be empty.
    pub least: i64,
    /// A step failed to join, but would with a grain that many times as coarse.
    coarser: Option<i64>,
    wanted: FxHashMap<TensorId, Wanted>,
    /// The steps from here on have been looked at.
    next: usize,
}

fn ceil_div(a: i64, b: i64) -> i64 {
    -(-a).div_euclid(b)
}

impl Region {
    /// A region with no members yet.
    pub(crate) fn new(body: &Body, Seed { sink, axis, grain }: Seed) -> Option<Self> {
        let units = body[sink].shape.as_ref()?.get(axis)?.exact_div(&grain.into())?;
        // A step's other results would be lost.
        let step = &body.steps[body[sink].producer?];
        if step.results.iter().flatten().any(|&other| other != sink && body[other].is_used()) {
            return None;
        }
        let count = body.evaluate(&units).filter(|count| (2..1 << 40).contains(count))?;
        let cut = Some(Cut { axis, outer: Expr::ONE, scale: grain.into() });
        let wanted = Wanted { cut, margins: Margins::default(), readers: body[sink].readers.len() };
        Some(Self {
            sink,
            axis,
            grain,
            units,
            count,
            members: Vec::new(),
            halo: [0, 0],
            least: 0,
            coarser: None,
            wanted: [(sink, wanted)].into_iter().collect(),
            next: body[sink].producer? + 1,
        })
    }

    /// The region whose first member is that step.
    pub(crate) fn grown_to(source: &Source, body: &Body, seed: Seed, first: usize) -> Option<Self> {
        let mut region = Self::new(body, seed)?;
        while region.grow(source, body)? > first {}
        Some(region)
    }

    /// The seed to try next, if a step would have joined with more of the sink's rows to a unit.
    pub(crate) fn coarser_seed(&self) -> Option<Seed> {
        let grain =
            self.coarser?.checked_mul(self.grain).filter(|grain| (self.grain + 1..=COARSEST).contains(grain))?;
        Some(Seed { sink: self.sink, axis: self.axis, grain })
    }

    pub(crate) fn first(&self) -> usize {
        self.members.last().map_or(self.next, |member| member.step)
    }

    pub(crate) fn last(&self) -> usize {
        self.members.first().map_or(self.next, |member| member.step)
    }

    /// Takes in the next step that can join, and gives its place.
    pub(crate) fn grow(&mut self, source: &Source, body: &Body) -> Option<usize> {
        let stop = self.next.saturating_sub(if self.members.is_empty() { 1 } else { PATIENCE });
        while self.next > stop {
            self.next -= 1;
            if self.join(source, body, self.next).is_some() {
                return Some(self.next);
            }
        }
        None
    }

    /// The cut and margins that all readers of a step's results agree on, and whether they read only the first.
    fn demand(&self, body: &Body, step: &Step) -> Option<(Cut, Margins, bool)> {
        let mut found: Option<(&Cut, Margins)> = None;
        let mut only_first = true;
        for (index, result) in step.results.iter().enumerate() {
            let Some((id, tensor)) = result.map(|id| (id, &body[id])).filter(|pair| pair.1.is_used()) else { continue };
            let wanted = self.wanted.get(&id).filter(|wanted| wanted.readers == tensor.readers.len())?;
            let cut = wanted.cut.as_ref().filter(|_| !tensor.returned || id == self.sink)?;
            let (agreed, margins) = found.get_or_insert((cut, wanted.margins));
            *margins = margins.hull(wanted.margins);
            only_first &= index == 0;
            if *agreed != cut {
                return None;
            }
        }
        found.map(|(cut, margins)| (cut.clone(), margins, only_first))
    }

    fn join(&mut self, source: &Source, body: &Body, place: usize) -> Option<()> {
        let step = Some(&body.steps[place]).filter(|step| step.splittable)?;
        let (cut, margins, only_first) = self.demand(body, step)?;
        let rule = source.axes(step.node)?.split;
        let split = body.at_site(source, step, |site| site.result.get(cut.axis).and_then(|_| rule(site, cut.axis)))?;
        let is_firm = |need: &(usize, Need)| !matches!(need.1, Need::RowsOrOne(_));
        let has_length = split.needs.iter().any(is_firm) || matches!(split.change, Change::Sizes { .. });
        // Runtimes slice and join no elements that are smaller than a byte.
        let is_packed =
            |tensor: TensorId| source.facts.facts[body[tensor].value].dtype.is_none_or(|dtype| dtype.bits() < 8);
        let mut cut_tensors = split.needs.iter().map(|need| step.inputs[need.0]).chain(step.results[0]);
        if !has_length || !(only_first || split.all_results) || cut_tensors.any(is_packed) {
            return None;
        }
        let mut operands: SmallVec<[Option<(Cut, Margins)>; 3]> = step.inputs.iter().map(|_| None).collect();
        let mut least = self.least;
        for &(operand, need) in &split.needs {
            operands[operand] = Some(match need {
                Need::Rows(axis) => (Cut { axis, ..cut.clone() }, margins),
                Need::RowsOrOne(axis) if cut.outer == 1 => (Cut { axis, ..cut.clone() }, margins),
                Need::RowsOrOne(_) => return None,
                Need::Regrouped => (self.regrouped(body, step, operand, &cut, margins)?, margins),
                Need::Window(axis, window) => {
                    let scale = self.scale_under(&cut, window)?;
                    let margins = margins.under(window)?;
                    least = least.max(ceil_div(window.least + margins.shortfall, scale)).max(1);
                    (Cut { axis, outer: Expr::ONE, scale: scale.into() }, margins)
                }
            });
        }
        self.least = least;
        for (operand, (&input, asked)) in step.inputs.iter().zip(&operands).enumerate() {
            let margins = asked.as_ref().map_or(Margins::default(), |asked| asked.1);
            if let Some(scale) = asked.as_ref().and_then(|asked| asked.0.scale.as_int()) {
                self.halo[0] = self.halo[0].max(ceil_div(margins.before, scale));
                self.halo[1] = self.halo[1].max(ceil_div(margins.after, scale));
            }
            let is_loose = split.needs.iter().any(|need| need.0 == operand && !is_firm(need));
            let cut = asked.as_ref().filter(|_| !is_loose).map(|asked| asked.0.clone());
            let wanted = self.wanted.entry(input).or_insert_with(|| Wanted { cut: cut.clone(), margins, readers: 0 });
            wanted.cut = cut.filter(|cut| wanted.cut.as_ref() == Some(cut));
            wanted.margins = wanted.margins.hull(margins);
            wanted.readers += 1;
        }
        let operands = operands.into_iter().map(|asked| asked.map(|asked| asked.0)).collect();
        self.members.push(Member { step: place, split, cut, operands });
        Some(())
    }

    /// The rows for each unit of a window's operand.
    fn scale_under(&mut self, cut: &Cut, window: Window) -> Option<i64> {
        let rows = cut.scale.as_int().filter(|_| cut.outer == 1)?.checked_mul(window.stride)?;
        let rest = rows % window.spread;
        if rest != 0 {
            self.coarser = self.coarser.or((2..=window.spread).find(|factor| rest * factor % window.spread == 0));
            return None;
        }
        Some(rows / window.spread).filter(|scale| (1..1 << 31).contains(scale))
    }

    /// The cut of a reshape's operand that has the same elements as that of its result.
    fn regrouped(&mut self, body: &Body, step: &Step, operand: usize, cut: &Cut, margins: Margins) -> Option<Cut> {
        let result = body[step.results[0]?].shape.as_deref()?;
        let input = body[step.inputs[operand]].shape.as_deref()?;
        let product = |dims: &[Expr]| dims.iter().product::<Expr>();
        let (before, after) = (product(&result[..cut.axis]), product(&result[cut.axis + 1..]));
        let is_same = |&axis: &usize| input[axis] == result[cut.axis] && product(&input[..axis]) == before;
        if let Some(axis) = (0..input.len()).find(is_same) {
            return Some(Cut { axis, ..cut.clone() });
        }
        if margins != Margins::default() || result[cut.axis] != &cut.outer * &self.units * &cut.scale {
            return None;
        }
        let (before, after) = (before * &cut.outer, after * &cut.scale);
        let mut coarser = None;
        for axis in 0..input.len() {
            let Some(outer) = before.exact_div(&product(&input[..axis])) else { continue };
            let inner = product(&input[axis + 1..]);
            match after.exact_div(&inner).filter(|scale| *scale != 0) {
                Some(scale) if input[axis] == &outer * &self.units * &scale => return Some(Cut { axis, outer, scale }),
                None if outer == 1 => coarser = inner.exact_div(&after).and_then(|factor| factor.as_int()).or(coarser),
                _ => {}
            }
        }
        self.coarser = self.coarser.or(coarser);
        None
    }
}

impl Margins {
    fn hull(self, other: Self) -> Self {
        Self {
            before: self.before.max(other.before),
            after: self.after.max(other.after),
            shortfall: self.shortfall.max(other.shortfall),
        }
    }

    /// Those of a window's operand, given its result's.
    fn under(self, window: Window) -> Option<Self> {
        let widen = |rows: i64, more: i64| {
            Some(ceil_div(rows * window.stride, window.spread) + more).filter(|rows| rows.abs() < 1 << 31)
        };
        Some(Self {
            before: widen(self.before, window.before)?,
            after: widen(self.after, window.after)?,
            shortfall: widen(self.shortfall, window.shortfall)?,
        })
    }
}

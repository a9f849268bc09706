//! The regions of a body that are worth trying. Each is an edge from the gap before its first step to the gap after its
//! last, once for each offer that no other beats.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::body::{Body, Step, TensorId};
use super::form::{Choice, Offer};
use super::region::{Region, Seed};
use super::search::Search;
use super::usage::Usage;
use crate::error::Result;

/// A region begins at most this many open gaps before its sink, or `FAR` if both ends are narrow. Past that only the
/// longest region of its kind goes on, and is tried each time that it doubles, which keeps the time linear.
const NEAR: usize = 8;
const FAR: usize = 40;
/// Pieces are searched for regions of their own if they are one unit, or between these lengths and a power of two.
const NESTED_LENGTHS: std::ops::RangeInclusive<i64> = 64..=512;
/// A tensor of no more bytes is taken to hold sizes.
const TINY: u64 = 64;

pub(super) struct Edge {
    pub peak: u64,
    pub work: f64,
    pub lasting: u64,
    pub choice: Choice,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Gap {
    Closed,
    Open,
    /// No more is live here than at the open gaps on either side.
    Narrow,
}

/// Finds the edges of one body, from its last sink to its first.
struct Finder<'a> {
    search: &'a Search<'a>,
    body: &'a Body,
    /// Before each step, and after the last.
    gaps: Vec<Gap>,
    /// No rewrite has a lower peak.
    floor: u64,
    most_work: f64,
    most_depth: usize,
    /// The tensors, with an axis, that the longest region of a later sink has taken in.
    passed: FxHashSet<(TensorId, usize)>,
    found: Vec<Edge>,
}

/// By the gap at which they end.
pub(super) fn edges(search: &Search, body: &Body, most_work: f64, most_depth: usize) -> Result<Vec<Vec<Edge>>> {
    let largest =
        |step: &Step| step.inputs.iter().chain(step.results.iter().flatten()).map(|&id| body[id].charge).max();
    let unsplit = body.steps.iter().filter(|step| !step.splittable);
    let floor =
        unsplit.map(|step| largest(step).unwrap_or(0) + step.workspace).fold(body.between[body.steps.len()], u64::max);
    let (passed, found) = Default::default();
    let mut finder = Finder { search, body, gaps: gaps(search, body), floor, most_work, most_depth, passed, found };
    let mut edges: Vec<Vec<Edge>> = (0..=body.steps.len()).map(|_| Vec::new()).collect();
    let peak = body.peak();
    for place in (0..body.steps.len()).rev().filter(|&place| body.steps[place].splittable) {
        let Some(sink) = sink_of(search, body, place).filter(|&sink| body[sink].bytes < peak) else { continue };
        // The joined result must lie in memory as the sink did, for the views that are taken of it.
        if body.depth == 0 && search.source.dense_order(body[sink].value).is_none() {
            continue;
        }
        if body.depth == 0 {
            search.watch.report("shrink", 1.0 - place as f64 / body.steps.len() as f64, peak, floor)?;
        }
        for axis in 0..body[sink].shape.as_ref().map_or(0, |shape| shape.len()) {
            finder.try_axis(sink, axis)?;
        }
        edges[place + 1] = std::mem::take(&mut finder.found);
    }
    Ok(edges)
}

/// The one result of a step that is used, if a region may end in it.
fn sink_of(search: &Search, body: &Body, place: usize) -> Option<TensorId> {
    let mut used = body.steps[place].results.iter().flatten().copied().filter(|&result| body[result].is_used());
    let sink = used.next().filter(|&sink| used.next().is_none() && body[sink].bytes > TINY)?;
    let is_fused = match body[sink].readers[..] {
        [reader] => !body[sink].returned && search.source.operator(body.steps[reader].node).elementwise,
        _ => false,
    };
    Some(sink).filter(|_| search.habits.exhaustive || !is_fused)
}

fn gaps(search: &Search, body: &Body) -> Vec<Gap> {
    let is_open = |&gap: &usize| gap == 0 || sink_of(search, body, gap - 1).is_some();
    let open: Vec<usize> = (0..=body.steps.len()).filter(is_open).collect();
    let mut gaps = vec![Gap::Closed; body.steps.len() + 1];
    for (index, &gap) in open.iter().enumerate() {
        let around = &open[index.saturating_sub(1)..open.len().min(index + 2)];
        let is_narrow = around.iter().all(|&other| body.between[gap] <= body.between[other] + body.between[other] / 64);
        gaps[gap] = if is_narrow || search.habits.exhaustive { Gap::Narrow } else { Gap::Open };
    }
    gaps
}

impl Finder<'_> {
    fn try_axis(&mut self, sink: TensorId, axis: usize) -> Result<()> {
        let is_longest = !self.passed.contains(&(sink, axis));
        let mut seed = Seed { sink, axis, grain: 1 };
        let mut reached = 0;
        while let Some(mut region) = Region::new(self.body, seed) {
            self.grow(seed, &mut region, is_longest, reached)?;
            reached = reached.max(region.members.len());
            let Some(coarser) = region.coarser_seed() else { break };
            seed = coarser;
        }
        Ok(())
    }

    /// The gap before a step. Steps that only work out sizes do not part it from an earlier one.
    fn gap_before(&self, place: usize) -> Gap {
        let body = self.body;
        let is_idle = |place: usize| body.steps[place].results.iter().flatten().all(|&id| body[id].bytes <= TINY);
        (0..place).rev().take(64).find(|&place| !is_idle(place)).map_or(Gap::Narrow, |place| self.gaps[place + 1])
    }

    /// Adds the edges of a region as it grows past `reached` members.
    fn grow(&mut self, seed: Seed, region: &mut Region, is_longest: bool, reached: usize) -> Result<()> {
        let body = self.body;
        let mut seen = region.first();
        let reach = if self.gaps[seen] == Gap::Narrow || is_longest { FAR } else { NEAR };
        let mut cuts = 0;
        let mut doubled = 2 * FAR;
        let mut highest = 0;
        let mut is_tried = false;
        while let Some(first) = region.grow(self.search.source, body) {
            highest = body.during[first..seen].iter().copied().fold(highest, u64::max);
            seen = first;
            if let Some(member) = region.members.last().filter(|member| is_longest && member.cut.outer == 1) {
                self.passed.extend(body.steps[first].results.iter().flatten().map(|&result| (result, member.cut.axis)));
            }
            let gap = self.gap_before(first);
            cuts += usize::from(gap != Gap::Closed);
            is_tried = match gap {
                Gap::Closed => false,
                Gap::Open => cuts <= NEAR,
                Gap::Narrow => cuts <= reach || cuts >= doubled,
            };
            if is_tried && cuts >= doubled {
                doubled *= 2;
            }
            if is_tried && region.members.len() > reached {
                self.add(seed, region, highest, false)?;
            }
            if cuts > reach && !is_longest {
                return Ok(());
            }
        }
        if region.members.len() > reached && (is_longest || !is_tried) {
            self.add(seed, region, highest, is_longest)?;
        }
        Ok(())
    }

    /// `highest` is the peak of the region's span as it stands.
    fn add(&mut self, seed: Seed, region: &Region, highest: u64, may_nest: bool) -> Result<()> {
        let (search, body) = (self.search, self.body);
        if highest <= self.floor {
            return Ok(());
        }
        let usage = Usage::of(search.source, body, region, search.habits.slices_copy);
        let peak = |offer: &Offer, piece: u64| usage.before.max(offer.join).max(offer.beside + piece).max(self.floor);
        let choice = |offer: Offer, inner| Choice { seed, first: region.first(), offer, inner };
        let flat = Arc::<[Choice]>::default();
        let mut found = Vec::new();
        for offer in search.form.offers(search.source, body, region, &usage) {
            let Offer { work, lasting, length, pieces, .. } = offer;
            if work > self.most_work {
                continue;
            }
            found.push(Edge { peak: peak(&offer, offer.piece), work, lasting, choice: choice(offer, flat.clone()) });
            let is_round = length == 1 || (NESTED_LENGTHS.contains(&length) && length.count_ones() == 1);
            let could_gain = peak(&offer, 0) < peak(&offer, offer.piece).min(highest) / 10 * 9;
            if !may_nest || self.most_depth < 2 || region.least > 0 || !is_round || !could_gain {
                continue;
            }
            // Below a piece of many units, one more level is all that pays.
            let most_depth = if length == 1 { self.most_depth - 1 } else { 1 };
            let piece = body.piece(region, &offer);
            for inner in
                search.outcomes(&piece, (self.most_work - work) / pieces as f64, most_depth)?.into_iter().skip(1)
            {
                found.push(Edge {
                    peak: peak(&offer, inner.peak),
                    work: work + inner.work * pieces as f64,
                    lasting: lasting + inner.lasting * offer.copies as u64,
                    choice: choice(offer, inner.choices),
                });
            }
        }
        found.retain(|edge| edge.peak < highest);
        found.sort_by(|a, b| a.work.total_cmp(&b.work));
        let start = self.found.len();
        for edge in found {
            if !self.found[start..].iter().any(|other| other.peak <= edge.peak && other.lasting <= edge.lasting) {
                self.found.push(edge);
            }
        }
        Ok(())
    }
}

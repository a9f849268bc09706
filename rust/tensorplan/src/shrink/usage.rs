//! What a region holds and does at the given sizes if it runs in one piece, from which a form prices any number of them.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::body::{Body, Step, TensorId};
use super::region::Region;
use super::source::Source;
use crate::ops::axes::Need;

/// A product packs an operand that is no weight each time, which costs as much as reading it this often.
const REPACKED: f64 = 4.0;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Usage {
    /// The peak of the steps between its members that run whole, before it.
    pub before: u64,
    /// What is live when it starts, and what is left of that when it ends.
    pub held: u64,
    pub passing: u64,
    /// The most that its own tensors take at once: the sink among them, and the slices of its inputs if they are copies.
    pub own: u64,
    pub sink: u64,
    pub multiply_adds: f64,
    /// The bytes that its steps write.
    pub written: f64,
    pub slices_copy: bool,
    /// The bytes that slicing copies, and those of the operands that each piece's products read whole.
    pub sliced: f64,
    pub reread: f64,
    /// Some operand that it slices has other than one row for each unit.
    pub has_wide_slices: bool,
    /// A test chooses among the offers, so a form also makes those that do not pay.
    pub is_forced: bool,
}

pub(crate) fn bytes_written(body: &Body, step: &Step) -> f64 {
    step.results.iter().flatten().filter(|_| step.view_of.is_none()).map(|&result| body[result].bytes as f64).sum()
}

/// The bytes that are live as steps are run one by one.
struct Live<'a> {
    body: &'a Body,
    bytes: u64,
    peak: u64,
}

impl Live<'_> {
    /// Runs a step, and frees the storages that end with it and for which `may_free` holds.
    fn run(&mut self, place: usize, may_free: &dyn Fn(TensorId) -> bool) {
        let (body, step) = (self.body, &self.body.steps[place]);
        let results = step.results.iter().flatten().copied();
        self.bytes += results.clone().filter(|&id| body[id].storage == id).map(|id| body[id].charge).sum::<u64>();
        self.peak = self.peak.max(self.bytes + step.workspace);
        let mut storages: SmallVec<[TensorId; 4]> =
            step.inputs.iter().copied().chain(results).map(|id| body[id].storage).collect();
        storages.sort_unstable();
        storages.dedup();
        for id in storages.into_iter().filter(|&id| body[id].life.is_some_and(|life| life.1 == place) && may_free(id)) {
            self.bytes = self.bytes.saturating_sub(body[id].charge);
        }
    }
}

impl Usage {
    pub(crate) fn of(source: &Source, body: &Body, region: &Region, slices_copy: bool) -> Self {
        let (first, last) = (region.first(), region.last());
        let mut is_member = vec![false; last + 1 - first];
        region.members.iter().for_each(|member| is_member[member.step - first] = true);
        let is_made = |id: TensorId| body[id].producer.is_some_and(|place| place >= first && is_member[place - first]);
        let mut usage = Self { sink: body[region.sink].bytes, slices_copy, ..Self::default() };

        // Each slice lives from its first reader to its last.
        let mut slices = FxHashMap::<(TensorId, usize), (usize, usize)>::default();
        let mut read = FxHashSet::<TensorId>::default();
        for member in &region.members {
            let step = &body.steps[member.step];
            usage.multiply_adds += step.multiply_adds;
            usage.written += bytes_written(body, step);
            for (&input, cut) in step.inputs.iter().zip(&member.operands).filter(|pair| !is_made(*pair.0)) {
                read.insert(body[input].storage);
                let or_one = member.split.needs.iter().any(|need| matches!(need.1, Need::RowsOrOne(_)));
                usage.has_wide_slices |= cut.as_ref().is_some_and(|cut| cut.scale != 1 || cut.outer != 1 || or_one);
                match cut {
                    Some(cut) => slices.entry((input, cut.axis)).or_insert((member.step, member.step)).0 = member.step,
                    None if step.multiply_adds > 0.0 => {
                        usage.reread += body[input].bytes as f64
                            * if source.graph[body[input].value].weight.is_some() { 1.0 } else { REPACKED };
                    }
                    None => {}
                }
            }
        }
        let mut changes = vec![[0_u64; 2]; is_member.len()];
        for (&(input, _), &(from, to)) in slices.iter().filter(|_| slices_copy) {
            usage.sliced += body[input].bytes as f64;
            changes[from - first][0] += body[input].bytes;
            changes[to - first][1] += body[input].bytes;
        }

        let mut whole = Live { body, bytes: body.between[first], peak: 0 };
        let mut own = Live { body, bytes: 0, peak: 0 };
        for place in first..=last {
            if is_member[place - first] {
                own.bytes += changes[place - first][0];
                own.run(place, &is_made);
                own.bytes = own.bytes.saturating_sub(changes[place - first][1]);
            } else {
                whole.run(place, &|id| !read.contains(&id));
            }
        }
        let dying = read.iter().filter(|&&id| body[id].life.is_some_and(|life| life.1 <= last));
        let passing = whole.bytes.saturating_sub(dying.map(|&id| body[id].charge).sum());
        Self { before: whole.peak, held: whole.bytes, passing, own: own.peak, ..usage }
    }
}

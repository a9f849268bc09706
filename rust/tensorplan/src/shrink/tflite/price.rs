//! What a list of calls comes to: the live bytes as they run, the tail that they add, and the multiply-adds.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use super::pieces::{Action, Part, Pieces};
use crate::format::tflite::kernels::{TENSOR_BYTES, Tail};
use crate::shrink::body::Body;

/// Of SLICE, PAD, RESHAPE and CONCATENATION.
static MOVES: LazyLock<[Tail; 4]> =
    LazyLock::new(|| ["SLICE", "PAD", "RESHAPE", "CONCATENATION"].map(|name| Tail::of(name, None, false)));

pub(super) struct Price {
    /// While each piece runs, and last while they are joined.
    pub peaks: Vec<u64>,
    pub lasting: u64,
    pub work: f64,
}

impl Price {
    /// `held` bytes are live when the first piece starts.
    pub(super) fn of(pieces: &Pieces, body: &Body, held: u64, alignment: u64) -> Self {
        let Pieces { stages, parts, calls, .. } = pieces;
        let last_step = stages.all.last().map_or(0, |stage| stage.step);
        let size = |whole: usize, shape: &[i64]| {
            (shape.iter().product::<i64>().unsigned_abs() * stages.wholes[whole].element_bytes)
                .next_multiple_of(alignment)
        };
        // Views of one storage end together, and only if nothing after the region reads them.
        let mut storages = FxHashMap::default();
        let mut owners = Vec::with_capacity(parts.len());
        let mut bytes = Vec::with_capacity(parts.len());
        for (index, part) in parts.iter().enumerate() {
            let (owner, freed) = match part {
                Part::Whole(whole) => {
                    let id = body[stages.wholes[*whole].id].storage;
                    let ends = body[id].life.is_some_and(|life| life.1 <= last_step);
                    (*storages.entry(id).or_insert(index), if ends { body[id].charge } else { 0 })
                }
                Part::Made(whole, shape) => (index, size(*whole, shape)),
                Part::Weight { .. } | Part::Numbers(..) => (index, 0),
            };
            owners.push(owner);
            bytes.push(freed);
        }
        let mut last_reads = vec![0; parts.len()];
        for (place, call) in calls.iter().enumerate() {
            call.inputs.iter().for_each(|&input| last_reads[owners[input]] = place);
        }

        let mut peaks = vec![0; calls.last().map_or(0, |call| call.piece + 1)];
        let mut live = held;
        let mut tail = TENSOR_BYTES * parts.iter().filter(|part| !matches!(part, Part::Whole(_))).count() as u64;
        let mut work = 0.0;
        for (place, call) in calls.iter().enumerate() {
            let (whole, shape) = match &parts[call.result] {
                Part::Made(whole, shape) => (*whole, shape),
                _ => (stages.sink, &stages.wholes[stages.sink].shape),
            };
            let (own, in_place) = match call.action {
                Action::Stage { stage, .. } => {
                    let stage = &stages.all[stage];
                    work += stage.multiply_adds * shape[stage.axis] as f64;
                    (stage.tail, stage.in_place)
                }
                Action::Slice => (MOVES[0], false),
                Action::Pad => (MOVES[1], false),
                Action::Reshape => (MOVES[2], true),
                Action::Join => (MOVES[3], false),
            };
            tail += own.bytes(shape);
            let made = size(whole, shape);
            let mut freed = 0;
            let mut overwritten = 0;
            for owner in call.inputs.iter().map(|&input| owners[input]).filter(|&owner| last_reads[owner] == place) {
                overwritten = if in_place && bytes[owner] == made { made } else { overwritten };
                freed += std::mem::take(&mut bytes[owner]);
            }
            peaks[call.piece] = peaks[call.piece].max(live + made - overwritten);
            live = (live + made).saturating_sub(freed);
        }

        // The region's own operators go, and with them its inner tensors and the weights that are cut.
        let mut gone = 0;
        for stage in &stages.all {
            let shape = &stages.wholes[stage.result].shape;
            let cut_weights =
                stage.operands.iter().filter(|&&(whole, axis)| axis.is_some() && stages.wholes[whole].is_weight);
            gone += stage.tail.bytes(shape)
                + TENSOR_BYTES * (u64::from(stage.result != stages.sink) + cut_weights.count() as u64);
            work -= stage.multiply_adds * shape[stage.axis] as f64;
        }
        Self { peaks, lasting: tail.saturating_sub(gone), work: work.round() }
    }

    pub(super) fn peak(&self) -> u64 {
        self.peaks.iter().copied().max().unwrap_or(0)
    }

    /// The head and the tail's growth.
    pub(super) fn total(&self) -> u64 {
        self.peak() + self.lasting
    }
}

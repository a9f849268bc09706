//! Runs the order on a map of the arena. A buffer that comes to life destroys whatever lay in its bytes, and nothing
//! that is destroyed may be read again. No lifetime is taken on trust, or even computed first.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::Replay;
use super::descriptions::coincide;
use super::fault::{Checked, Fault, check};
use super::placements::Placements;
use crate::ir::{NodeId, ValueId};

struct Arena<'a> {
    replay: &'a Replay<'a>,
    placements: &'a Placements,
    /// The buffers whose contents are intact, by offset.
    intact: BTreeMap<u64, usize>,
    /// For each owner of memory that is destroyed: the buffer that it was in, and the one that did it.
    destroyed: FxHashMap<ValueId, (usize, usize)>,
    /// For each owner, the results that may really be its memory.
    dependants: FxHashMap<ValueId, Vec<ValueId>>,
}

impl Arena<'_> {
    /// Fills some buffers at once. `filler` says who does.
    fn fill(&mut self, filled: &[usize], filler: impl Fn() -> String) -> Checked {
        let replay = self.replay;
        let buffers = &replay.plan.buffers;
        for &new in filled.iter().filter(|&&new| buffers[new].bytes > 0) {
            let start = buffers[new].offset;
            let below = self.intact.range(..start + buffers[new].bytes).rev().map(|entry| *entry.1);
            let hit: Vec<usize> = below.take_while(|&old| buffers[old].offset + buffers[old].bytes > start).collect();
            for old in hit {
                check!(
                    !filled.contains(&old),
                    Fault::FilledTogether { one: replay.buffer(old), other: replay.buffer(new), filler: filler() }
                );
                self.intact.remove(&buffers[old].offset);
                let mut open = Vec::from_iter(self.placements.buffer_owners[old]);
                while let Some(owner) = open.pop() {
                    self.destroyed.entry(owner).or_insert((old, new));
                    open.extend(self.dependants.remove(&owner).unwrap_or_default());
                }
            }
            self.intact.insert(start, new);
        }
        Ok(())
    }

    fn read(&self, value: ValueId, reader: impl Fn() -> String) -> Checked {
        let owner = self.placements.owner(value);
        let Some(&(old, new)) = self.destroyed.get(&owner) else { return Ok(()) };
        let [old, new] = [old, new].map(|index| self.replay.buffer(index));
        Err(Fault::Destroyed { new, old, reader: reader(), value: self.replay.name(owner) }.into())
    }
}

impl Replay<'_> {
    pub(super) fn check_arena(&self, placements: &Placements) -> Checked {
        let graph = self.graph;
        let buffers = &self.plan.buffers;
        let owned =
            |value: ValueId| placements.buffer.get(&value).copied().filter(|_| placements.owner(value) == value);
        let mut dependants = FxHashMap::<_, Vec<_>>::default();
        placements.aliases.iter().for_each(|&(result, base)| dependants.entry(base).or_default().push(result));
        let mut arena =
            Arena { replay: self, placements, intact: BTreeMap::new(), destroyed: FxHashMap::default(), dependants };
        // By buffer, the steps that use it.
        let mut used = vec![0..0; buffers.len()];

        let given: Vec<usize> = self.block.input_values().filter_map(owned).collect();
        if let Some((index, donor)) = given.iter().find_map(|&index| Some((index, buffers[index].reuses?))) {
            return Err(Fault::NotAnOperand { buffer: self.buffer(index), donor }.into());
        }
        arena.fill(&given, || "the caller".into())?;
        for (step, &node) in self.run.iter().enumerate() {
            let inputs = if self.job.analysis.effects[node].metadata_only { &[][..] } else { &graph[node].inputs };
            let describe = || graph.describe(node).to_string();
            for &input in inputs {
                arena.read(input, describe)?;
                placements.buffer.get(&input).inspect(|&&index| used[index].end = step + 1);
            }
            let born: Vec<usize> =
                graph[node].results().filter_map(owned).chain(placements.scratch.get(&node).copied()).collect();
            let mut overwritten = Vec::new();
            for &index in &born {
                used[index] = step..step + 1;
                if let Some(donor) = buffers[index].reuses {
                    overwritten.push(self.check_reuse(placements, node, index, donor)?);
                    used[donor as usize].end = step;
                }
            }
            arena.fill(&born, describe)?;
            for &input in inputs.iter().filter(|&&input| !overwritten.contains(&placements.owner(input))) {
                arena.read(input, describe)?;
            }
        }
        let carried = self.block.input_values().filter(|input| self.job.analysis.carried.contains(input));
        for kept in self.block.output_values().chain(carried) {
            arena.read(kept, || "the end of the run".into())?;
            placements.buffer.get(&kept).inspect(|&&index| used[index].end = self.run.len());
        }
        self.check_figures(&used)
    }

    /// Gives the owner of the memory that is overwritten.
    fn check_reuse(&self, placements: &Placements, node: NodeId, index: usize, donor: u32) -> Checked<ValueId> {
        let graph = self.graph;
        let analysis = self.job.analysis;
        let effects = &analysis.effects[node];
        let buffer = || self.buffer(index);
        let in_donor = |input: &ValueId| placements.buffer.get(input) == Some(&(donor as usize));
        let operands: Vec<ValueId> = graph[node].inputs.iter().copied().filter(in_donor).collect();
        let result = placements.buffer_owners[index];
        let is_named = matches!((result, &operands[..]), (Some(result), &[input]) if effects.overwrites.contains(&(result, input)));
        // `elementwise` speaks of the first result alone.
        let is_first = result == graph[node].results().next();
        let may_overwrite = |elementwise| self.job.options.may_overwrite(graph, node, elementwise);
        let allowed =
            effects.known && ((is_named && may_overwrite(true)) || (is_first && may_overwrite(effects.elementwise)));
        check!(allowed, Fault::NotInPlace { buffer: buffer(), node: graph.describe(node) });
        let (Some(result), Some(&first)) = (result, operands.first()) else {
            return Err(Fault::NotAnOperand { buffer: buffer(), donor }.into());
        };
        let [own, donors] = [index, donor as usize].map(|index| self.plan.buffers[index].offset);
        check!(own == donors, Fault::NotOverDonor { buffer: buffer(), donor: self.buffer(donor as usize) });
        for &operand in &operands {
            let same = coincide(&analysis.laid_out(operand), &analysis.laid_out(result));
            check!(same, Fault::OtherLayout { result: self.name(result), operand: self.name(operand) });
        }
        Ok(placements.owner(first))
    }

    fn check_figures(&self, used: &[Range<usize>]) -> Checked {
        let mut changes = vec![0_i128; self.run.len() + 1];
        for (buffer, steps) in self.plan.buffers.iter().zip(used).filter(|(_, steps)| !steps.is_empty()) {
            changes[steps.start] += i128::from(buffer.bytes);
            changes[steps.end] -= i128::from(buffer.bytes);
        }
        let peak = self.plan.peak_bytes;
        let mut live = 0;
        for (change, &node) in changes.iter().zip(&self.run) {
            live += change;
            check!(live <= peak.into(), Fault::PeakTooLow { live, node: self.graph.describe(node), peak });
        }
        let bound = self.plan.lower_bound_bytes;
        let arena = self.plan.arena_bytes;
        check!(bound <= peak && peak <= arena, Fault::Disordered { bound, peak, arena });
        Ok(())
    }
}

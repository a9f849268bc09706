//! Runs the order on a map of the arena. A buffer that comes to life destroys whatever lay in its bytes, and nothing
//! that is destroyed may be read again. No lifetime is taken on trust, or even computed first.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::Replay;
use super::homes::{Homes, coincide};
use crate::error::{Result, bail, ensure};
use crate::ir::{NodeId, ValueId};

struct Arena<'a> {
    replay: &'a Replay<'a>,
    /// The buffers whose contents are intact, by offset.
    intact: BTreeMap<u64, usize>,
    /// For each owner of memory that is destroyed: the buffer that it was in, and the one that did it.
    destroyed: FxHashMap<ValueId, (usize, usize)>,
    /// For each owner, the results that may really be its memory.
    dependants: FxHashMap<ValueId, Vec<ValueId>>,
    owners: Vec<Option<ValueId>>,
}

impl Arena<'_> {
    /// Gives the buffers that it destroys.
    fn occupy(&mut self, index: usize) -> Vec<usize> {
        let buffers = &self.replay.plan.buffers;
        let (start, end) = (buffers[index].offset, buffers[index].offset + buffers[index].bytes);
        if start == end {
            return Vec::new();
        }
        let below = self.intact.range(..end).rev().map(|entry| *entry.1);
        let hit: Vec<usize> = below.take_while(|&old| buffers[old].offset + buffers[old].bytes > start).collect();
        for &old in &hit {
            self.intact.remove(&buffers[old].offset);
            let mut open: Vec<ValueId> = self.owners[old].into_iter().collect();
            while let Some(owner) = open.pop() {
                self.destroyed.entry(owner).or_insert((old, index));
                open.extend(self.dependants.remove(&owner).unwrap_or_default());
            }
        }
        self.intact.insert(start, index);
        hit
    }

    fn require_intact(&self, owner: ValueId, user: impl Fn() -> String) -> Result<()> {
        let Some(&(old, new)) = self.destroyed.get(&owner) else { return Ok(()) };
        bail!(
            Plan,
            "{} overlaps {} while {} still needs {}",
            self.replay.buffer(new),
            self.replay.buffer(old),
            user(),
            self.replay.name(owner)
        )
    }
}

impl Replay<'_> {
    pub(super) fn check_arena(&self, homes: &Homes) -> Result<()> {
        let (graph, buffers, last) = (self.graph, &self.plan.buffers, self.run.len());
        let owned = |value: ValueId| homes.buffer.get(&value).copied().filter(|_| homes.owner(value) == value);
        let (intact, destroyed, dependants) = Default::default();
        let mut arena = Arena { replay: self, intact, destroyed, dependants, owners: vec![None; buffers.len()] };
        self.block
            .values
            .iter()
            .for_each(|&value| owned(value).into_iter().for_each(|index| arena.owners[index] = Some(value)));
        homes.doubts.iter().for_each(|&(result, base)| arena.dependants.entry(base).or_default().push(result));
        // For each buffer, the first step that uses it and the one after the last.
        let mut used = vec![(0, 0); buffers.len()];
        let carried: Vec<ValueId> =
            self.block.input_values().filter(|input| homes.buffer.contains_key(input)).collect();
        carried.iter().filter_map(|&input| owned(input)).for_each(|index| _ = arena.occupy(index));

        for (step, &node) in self.run.iter().enumerate() {
            let inputs = if self.job.analysis.effects[node].metadata_only { &[][..] } else { &graph[node].inputs };
            let born: Vec<usize> =
                graph[node].results().filter_map(owned).chain(homes.scratch.get(&node).copied()).collect();
            let user = || graph.describe(node).to_string();
            for &input in inputs {
                arena.require_intact(homes.owner(input), user)?;
                homes.buffer.get(&input).inspect(|&&index| used[index].1 = step + 1);
            }
            let mut overwritten = None;
            for &index in &born {
                used[index] = (step, step + 1);
                if let Some(donor) = buffers[index].reuses {
                    overwritten = Some(self.check_reuse(homes, node, arena.owners[index], index, donor as usize)?);
                    used[donor as usize].1 = step;
                }
                if let Some(&other) =
                    arena.occupy(index).iter().find(|&&old| used[old].0 == step && born.contains(&old))
                {
                    bail!(Plan, "{} and {} overlap, and {} fills both", self.buffer(other), self.buffer(index), user());
                }
            }
            for owner in inputs.iter().map(|&input| homes.owner(input)).filter(|&owner| Some(owner) != overwritten) {
                arena.require_intact(owner, user)?;
            }
        }
        for kept in self.block.output_values().chain(carried) {
            arena.require_intact(homes.owner(kept), || "the end of the run".into())?;
            homes.buffer.get(&kept).inspect(|&&index| used[index].1 = last);
        }
        self.check_figures(&used)
    }

    /// Gives the owner of the memory that is overwritten.
    fn check_reuse(
        &self,
        homes: &Homes,
        node: NodeId,
        result: Option<ValueId>,
        index: usize,
        donor: usize,
    ) -> Result<ValueId> {
        let (graph, analysis, buffers) = (self.graph, self.job.analysis, &self.plan.buffers);
        let effects = &analysis.effects[node];
        let allowed = effects.known && self.job.options.may_overwrite(graph, node, effects.elementwise);
        ensure!(
            allowed,
            Plan,
            "{} reuses a buffer, but {} may not write over its input",
            self.buffer(index),
            graph.describe(node)
        );
        let operands: Vec<ValueId> =
            graph[node].inputs.iter().copied().filter(|input| homes.buffer.get(input) == Some(&donor)).collect();
        let (Some(result), Some(&first)) = (result, operands.first()) else {
            bail!(Plan, "{} reuses buffer {donor}, which holds none of its node's inputs", self.buffer(index));
        };
        ensure!(
            buffers[index].offset == buffers[donor].offset,
            Plan,
            "{} is not where {} is, which it reuses",
            self.buffer(index),
            self.buffer(donor)
        );
        for &operand in &operands {
            let same = coincide(&analysis.laid_out(operand), &analysis.laid_out(result));
            ensure!(
                same,
                Plan,
                "{} cannot overwrite {}, which is laid out differently",
                self.name(result),
                self.name(operand)
            );
        }
        Ok(homes.owner(first))
    }

    fn check_figures(&self, used: &[(usize, usize)]) -> Result<()> {
        let (plan, mut changes) = (self.plan, vec![0_i128; self.run.len() + 1]);
        for (buffer, &(from, to)) in plan.buffers.iter().zip(used).filter(|(_, used)| used.0 < used.1) {
            changes[from] += i128::from(buffer.bytes);
            changes[to] -= i128::from(buffer.bytes);
        }
        let (bound, peak, arena, mut live) = (plan.lower_bound_bytes, plan.peak_bytes, plan.arena_bytes, 0);
        for (change, &node) in changes.iter().zip(&self.run) {
            live += change;
            ensure!(
                live <= peak.into(),
                Plan,
                "{live} bytes are live at {}, but the peak is said to be {peak}",
                self.graph.describe(node)
            );
        }
        ensure!(
            bound <= peak && peak <= arena,
            Plan,
            "the lower bound {bound}, peak {peak} and arena {arena} are not in rising order"
        );
        Ok(())
    }
}

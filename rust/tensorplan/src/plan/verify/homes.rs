//! Checks that every tensor is described truly and has room, and that tensors share a buffer only where they are one.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Replay;
use crate::error::{Result, bail, ensure, err};
use crate::ir::{BlockId, Fact, NodeId, ValueId, ValueKind, show_dims};
use crate::ops::Alias;
use crate::plan::{Place, WeightNodes, mutations};
use crate::sym::Expr;

#[derive(Default)]
pub(super) struct Homes {
    /// The buffer that each value is listed in.
    pub buffer: FxHashMap<ValueId, usize>,
    pub scratch: FxHashMap<NodeId, usize>,
    /// For each view, the value that owns its memory.
    owners: FxHashMap<ValueId, ValueId>,
    /// Pairs of owners, of which the first may really be the second's memory.
    pub doubts: Vec<(ValueId, ValueId)>,
    /// Results that the plan copies though the operator may give a view, each with its base.
    pub copies: Vec<(ValueId, ValueId)>,
    /// For each result that is written back, its state.
    pub written_back: FxHashMap<ValueId, ValueId>,
    pub weight_only: FxHashSet<NodeId>,
}

impl Homes {
    pub(super) fn owner(&self, value: ValueId) -> ValueId {
        self.owners.get(&value).copied().unwrap_or(value)
    }
}

/// Whether two tensors have each element in the same bytes, counting from the start of their storages.
pub(super) fn coincide(a: &Fact, b: &Fact) -> bool {
    let (Some(shape), Some(first), Some(second)) = (a.shape(), a.strides(), b.strides()) else { return false };
    let strides_agree = shape.iter().zip(first.iter().zip(second)).all(|(size, (a, b))| *size == 1 || a == b);
    let width = |fact: &Fact| fact.dtype.map(|dtype| dtype.bits());
    a.shape == b.shape && width(a) == width(b) && (a.numel() == 0 || (strides_agree && a.offset == 0 && b.offset == 0))
}

impl Replay<'_> {
    pub(super) fn homes(&self) -> Result<Homes> {
        let (graph, mut homes) = (self.graph, Homes::default());
        for (index, buffer) in self.plan.buffers.iter().enumerate() {
            let (alignment, arena) = (self.job.options.alignment, self.plan.arena_bytes);
            ensure!(
                buffer.offset % alignment == 0,
                Plan,
                "{} starts at {}, which is not a multiple of {alignment}",
                self.buffer(index),
                buffer.offset
            );
            let inside = buffer.offset.checked_add(buffer.bytes).is_some_and(|end| end <= arena);
            ensure!(inside, Plan, "{} ends past the arena's {arena} bytes", self.buffer(index));
            for name in &buffer.values {
                let value = self
                    .block
                    .find(name)
                    .ok_or_else(|| err!(Plan, "buffer {index} holds {name:?}, which the model does not have"))?;
                ensure!(homes.buffer.insert(value, index).is_none(), Plan, "{name} is listed in a buffer twice");
            }
            if buffer.values.is_empty() {
                let node = buffer.node.and_then(|position| self.block.nodes.get(position as usize));
                let node =
                    *node.ok_or_else(|| err!(Plan, "buffer {index} holds no tensor and is no node's scratch"))?;
                ensure!(
                    homes.scratch.insert(node, index).is_none(),
                    Plan,
                    "{} has two scratch buffers",
                    graph.describe(node)
                );
            }
        }
        self.block.values.iter().try_for_each(|&value| self.check_description(value))?;
        self.check_weight_only(&mut homes)?;
        let mut owner_of_buffer = FxHashMap::default();
        let mut own = |homes: &Homes, value: ValueId| match homes
            .buffer
            .get(&value)
            .and_then(|&index| owner_of_buffer.insert(index, value))
        {
            Some(other) => {
                Err(err!(Plan, "{} and {} share a buffer, but are not one storage", self.name(other), self.name(value)))
            }
            None => Ok(()),
        };
        for &value in self.block.values.iter().filter(|&&value| graph[value].producer.is_none()) {
            let may_be_held =
                self.job.options.inputs_in_arena && self.id == BlockId::ROOT && graph[value].weight.is_none();
            if self.job.analysis.carried.contains(&value) || (may_be_held && homes.buffer.contains_key(&value)) {
                own(&homes, value)?;
                self.check_room(&homes, value, true)?;
            } else {
                ensure!(
                    !homes.buffer.contains_key(&value),
                    Plan,
                    "the input {} is not the arena's to hold",
                    self.name(value)
                );
            }
        }
        let returned: FxHashSet<ValueId> = self.block.output_values().collect();
        let mut moved = Vec::new();
        for &node in &self.block.sorted {
            let effects = &self.job.analysis.effects[node];
            for (value, alias) in
                graph[node].outputs.iter().zip(&effects.aliases).filter_map(|(output, alias)| Some(((*output)?, alias)))
            {
                if self.job.analysis.facts[value].kind == ValueKind::Scalar {
                    continue;
                }
                let placed = self.plan.placement(self.name(value));
                let together = |base: ValueId| {
                    graph[base].producer == Some(node) && homes.buffer.get(&base) == homes.buffer.get(&value)
                };
                match alias {
                    Alias::Fresh | Alias::Constant => {}
                    _ if matches!(alias, Alias::Maybe(_)) || placed.is_some_and(|placed| placed.may_alias) => {
                        let bases: Vec<_> = alias.bases().iter().map(|&base| (value, homes.owner(base))).collect();
                        homes.doubts.extend(bases);
                    }
                    Alias::Sometimes(base) if !together(*base) => homes.copies.push((value, *base)),
                    Alias::View(base) | Alias::Sometimes(base) => {
                        let same = homes.buffer.get(&value) == homes.buffer.get(base);
                        ensure!(
                            same,
                            Plan,
                            "{} is a view of {}, but is not in its buffer",
                            self.name(value),
                            self.name(*base)
                        );
                        homes.owners.insert(value, homes.owner(*base));
                        self.check_room(&homes, value, false)?;
                        continue;
                    }
                    Alias::Maybe(_) => {}
                }
                own(&homes, value)?;
                match placed.map(|placed| placed.place()).filter(|_| !homes.buffer.contains_key(&value)) {
                    _ if *alias == Alias::Constant => {}
                    Some(place @ (Place::Output | Place::State | Place::Load | Place::Fused)) => {
                        moved.push((node, value, place))
                    }
                    _ if homes.weight_only.contains(&node) => {}
                    _ => self.check_room(&homes, value, true)?,
                }
            }
        }
        self.check_moved(&mut homes, &moved, &returned)?;
        Ok(homes)
    }

    pub(super) fn buffer(&self, index: usize) -> String {
        match &self.plan.buffers[index] {
            buffer if buffer.values.is_empty() => {
                format!("buffer {index} (scratch of node {})", buffer.node.unwrap_or(0))
            }
            buffer => format!("buffer {index} ({})", buffer.values[0]),
        }
    }

    fn check_description(&self, value: ValueId) -> Result<()> {
        let (fact, name) = (self.job.analysis.laid_out(value), self.name(value));
        if fact.cases.is_some() && self.plan.placement(name).is_some_and(|placed| Some(placed.dtype) != fact.dtype) {
            bail!(Plan, "{name} is {fact}, and has another dtype in the plan");
        }
        let (true, Some(dtype), Some(shape)) = (fact.is_tensor(), fact.dtype, fact.shape()) else { return Ok(()) };
        let placed = self.plan.placement(name).ok_or_else(|| err!(Plan, "the plan does not describe {name}"))?;
        ensure!(placed.dtype == dtype, Plan, "{name} is {dtype}, not {}", placed.dtype);
        if !placed.has_rank() {
            return Ok(());
        }
        let agree = |real: &Expr, told: i64| {
            *real == told || (told == -1 && (real.as_int().is_none() || placed.max_shape.is_some()))
        };
        let same = shape.len() == placed.shape().len()
            && shape.iter().zip(placed.shape()).all(|(real, &told)| agree(real, told));
        ensure!(same, Plan, "{name} has shape {}, not {}", show_dims(shape), show_dims(placed.shape()));
        if fact.numel() == 0 || placed.may_alias {
            return Ok(());
        }
        if let (Some(real), Some(told)) = (fact.strides(), placed.strides()) {
            let fits =
                |((size, real), &told): ((&Expr, &Expr), &i64)| size.range().max <= 1 || told == -1 || *real == told;
            let same = real.len() == told.len() && shape.iter().zip(real).zip(told).all(fits);
            ensure!(same, Plan, "{name} has strides {}, not {}", show_dims(real), show_dims(told));
        }
        if let (Some(start), Some(told)) = (fact.offset.as_int(), placed.byte_offset) {
            let real = (i128::from(start) * i128::from(dtype.bits()) + 7) / 8;
            ensure!(real == i128::from(told), Plan, "{name} starts {real} bytes into its storage, not {told}");
        }
        Ok(())
    }

    /// The bytes up to the end of a tensor's last element, if there is a bound.
    fn reach(&self, fact: &Fact) -> Option<i128> {
        if let Some(members) = &fact.items {
            return self.job.analysis.at_most(&members.bytes).as_int().map(i128::from);
        }
        if let Some(cases) = &fact.cases {
            return cases.iter().try_fold(0, |most, case| Some(self.reach(case)?.max(most)));
        }
        let (shape, bits) = (
            fact.shape().filter(|_| fact.is_tensor() && !fact.sparse)?,
            fact.dtype.map(|dtype| dtype.bits()).filter(|&bits| bits > 0)?,
        );
        let elements = match fact.strides() {
            _ if fact.numel() == 0 => Expr::ZERO,
            Some(strides) => {
                let start = if fact.offset.is_known() { fact.offset.clone() } else { Expr::ZERO };
                shape.iter().zip(strides).fold(start + 1, |end, (size, stride)| end + (size - 1) * stride)
            }
            None => fact.numel(),
        };
        Some((i128::from(self.job.analysis.at_most(&elements).as_int()?) * i128::from(bits) + 7) / 8)
    }

    fn check_room(&self, homes: &Homes, value: ValueId, is_owner: bool) -> Result<()> {
        let (fact, name) = (&self.job.analysis.facts[value], self.name(value));
        // A view's bounds may be looser than its base's, though it never leaves the base.
        let exact = || fact.offset.as_int().is_some() && fact.static_shape().is_some();
        if matches!(fact.kind, ValueKind::Scalar | ValueKind::Opaque) || !(is_owner || exact()) {
            return Ok(());
        }
        let left_to_runtime = || self.plan.unbounded.iter().any(|listed| **listed == *name);
        // An earlier release may have known less of its size.
        let told_open =
            || self.plan.placement(name).is_none_or(|placed| !placed.has_rank() || placed.shape().contains(&-1));
        match (homes.buffer.get(&value), self.reach(fact)) {
            (Some(&index), Some(needed)) => {
                let room = self.plan.buffers[index].bytes;
                ensure!(
                    needed <= room.into(),
                    Plan,
                    "{name} needs {needed} bytes, but {} has {room}",
                    self.buffer(index)
                );
            }
            (Some(_), None) => bail!(Plan, "{name} is {fact}, which has no bound, so no buffer is sure to hold it"),
            (None, _) => ensure!(
                !is_owner || left_to_runtime() && (told_open() || self.reach(fact).is_none()),
                Plan,
                "{name} has no buffer"
            ),
        }
        Ok(())
    }

    fn check_weight_only(&self, homes: &mut Homes) -> Result<()> {
        let (graph, listed) = (self.graph, &self.plan.weight_only_nodes);
        let allowed = self.id == BlockId::ROOT && self.job.options.weight_nodes != WeightNodes::Run;
        ensure!(
            listed.is_empty() || allowed,
            Plan,
            "nodes are run at load or fused, but the plan's options do not say so"
        );
        homes.weight_only =
            listed.iter().filter_map(|&position| self.block.nodes.get(position as usize).copied()).collect();
        for &node in self.block.nodes.iter().filter(|node| homes.weight_only.contains(node)) {
            let effects = &self.job.analysis.effects[node];
            let from_weights = |&input: &ValueId| {
                graph[input]
                    .producer
                    .map_or(graph[input].weight.is_some(), |producer| homes.weight_only.contains(&producer))
            };
            let repeatable = effects.known && !effects.random && effects.writes.is_empty() && effects.runs.is_empty();
            ensure!(
                repeatable && graph[node].inputs.iter().all(from_weights),
                Plan,
                "{} does not depend on weights alone",
                graph.describe(node)
            );
        }
        Ok(())
    }

    /// Results that lie outside the arena because of an option.
    fn check_moved(
        &self,
        homes: &mut Homes,
        moved: &[(NodeId, ValueId, Place)],
        returned: &FxHashSet<ValueId>,
    ) -> Result<()> {
        let (options, facts) = (self.job.options, &self.job.analysis.facts);
        let chosen = |&output: &ValueId| {
            options.caller_outputs.iter().any(|pattern| wildmatch::WildMatch::new(pattern).matches(self.name(output)))
        };
        let callers: FxHashSet<ValueId> =
            returned.iter().copied().filter(chosen).map(|output| homes.owner(output)).collect();
        let declared = if options.write_back { mutations(self.graph, self.job.signature) } else { Vec::new() };
        let states: FxHashMap<_, _> =
            declared.into_iter().map(|(state, new)| ((homes.owner(new), self.name(state)), (state, new))).collect();
        let mut taken = FxHashSet::default();
        for &(node, value, place) in moved {
            let name = self.name(value);
            ensure!(self.id == BlockId::ROOT, Plan, "{name} has no buffer");
            match place {
                Place::Output => ensure!(
                    callers.contains(&value),
                    Plan,
                    "{name} is not an output that the options keep in the caller's memory"
                ),
                Place::State => {
                    let target = self.plan.placement(name).and_then(|placed| placed.storage()).unwrap_or_default();
                    let &(state, new) = states.get(&(value, target)).ok_or_else(|| {
                        err!(Plan, "{name} is not a mutation of {target:?} that the options write back")
                    })?;
                    let fits = coincide(&facts[state], &facts[new])
                        && facts[state].dtype == facts[new].dtype
                        && self.reach(&facts[value]) <= self.reach(&facts[state]);
                    ensure!(
                        fits && taken.insert(state),
                        Plan,
                        "{name} does not fit the layout of {target}, which it is written into"
                    );
                    homes.written_back.insert(value, state);
                }
                _ => ensure!(
                    homes.weight_only.contains(&node),
                    Plan,
                    "{name} has no buffer, but its node runs on every call"
                ),
            }
        }
        Ok(())
    }
}

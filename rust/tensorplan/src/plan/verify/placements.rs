//! Finds out whose memory each value is, and checks that the plan's buffers, `place` and `storage` say the same.

use rustc_hash::{FxHashMap, FxHashSet};
use wildmatch::WildMatch;

use super::Replay;
use super::descriptions::coincide;
use super::fault::{Checked, Fault, check};
use crate::ir::{BlockId, NodeId, ValueId, ValueKind};
use crate::ops::Alias;
use crate::plan::{Place, WeightNodes, is_stacked_by, mutations};

#[derive(Default)]
pub(super) struct Placements {
    /// The buffer that each value is listed in.
    pub buffer: FxHashMap<ValueId, usize>,
    pub scratch: FxHashMap<NodeId, usize>,
    /// By buffer, the value that owns its memory.
    pub buffer_owners: Vec<Option<ValueId>>,
    /// For each view, the value that owns its memory.
    owners: FxHashMap<ValueId, ValueId>,
    /// Where the results lie that own memory outside the arena.
    outside: FxHashMap<ValueId, Place>,
    /// Pairs of owners, of which the first may really be the second's memory.
    pub aliases: Vec<(ValueId, ValueId)>,
    /// Results that the plan copies though the operator may give a view, each with its base.
    pub copies: Vec<(ValueId, ValueId)>,
    /// For each result that is written back, its state.
    pub written_back: FxHashMap<ValueId, ValueId>,
    pub weight_only: FxHashSet<NodeId>,
}

impl Placements {
    pub(super) fn owner(&self, value: ValueId) -> ValueId {
        self.owners.get(&value).copied().unwrap_or(value)
    }
}

impl Replay<'_> {
    pub(super) fn check_placements(&self) -> Checked<Placements> {
        let mut found = Placements { buffer_owners: vec![None; self.plan.buffers.len()], ..Placements::default() };
        self.list_buffers(&mut found)?;
        self.block.values.iter().try_for_each(|&value| self.check_description(value))?;
        self.list_weight_only(&mut found)?;
        for &input in self.block.values.iter().filter(|&&value| self.graph[value].producer.is_none()) {
            self.place_input(&mut found, input)?;
        }
        for &node in &self.block.sorted {
            let aliases = &self.job.analysis.effects[node].aliases;
            for (output, alias) in self.graph[node].outputs.iter().zip(aliases) {
                let has_memory = |&value: &ValueId| self.job.analysis.facts[value].kind != ValueKind::Scalar;
                output.filter(has_memory).map_or(Ok(()), |value| self.place_result(&mut found, node, value, alias))?;
            }
        }
        self.check_outside(&mut found)?;
        self.block.values.iter().try_for_each(|&value| self.check_place(&found, value))?;
        for value in &self.plan.unbounded {
            let is_left = self.block.find(value).is_some_and(|value| !found.buffer.contains_key(&value));
            check!(is_left, Fault::NotUnbounded { value: value.clone() });
        }
        Ok(found)
    }

    fn list_buffers(&self, found: &mut Placements) -> Checked {
        let alignment = self.job.options.alignment;
        let arena = self.plan.arena_bytes;
        for (index, buffer) in self.plan.buffers.iter().enumerate() {
            let offset = buffer.offset;
            check!(offset % alignment == 0, Fault::Misaligned { buffer: self.buffer(index), offset, alignment });
            let inside = offset.checked_add(buffer.bytes).is_some_and(|end| end <= arena);
            check!(inside, Fault::PastTheEnd { buffer: self.buffer(index), arena });
            for name in &buffer.values {
                let value =
                    self.block.find(name).ok_or_else(|| Fault::NoSuchValue { buffer: index, value: name.clone() })?;
                check!(found.buffer.insert(value, index).is_none(), Fault::ListedTwice { value: name.clone() });
            }
            check!(buffer.node.is_some() || !buffer.values.is_empty(), Fault::Unused { buffer: index });
            if let Some(position) = buffer.node {
                check!(buffer.values.is_empty(), Fault::NotScratch { buffer: self.buffer(index) });
                let node = self.node_at(position)?;
                check!(
                    found.scratch.insert(node, index).is_none(),
                    Fault::TwoScratches { node: self.graph.describe(node) }
                );
            }
        }
        Ok(())
    }

    fn list_weight_only(&self, found: &mut Placements) -> Checked {
        let graph = self.graph;
        let listed = &self.plan.weight_only_nodes;
        let allowed = self.id == BlockId::ROOT && self.job.options.weight_nodes != WeightNodes::Run;
        check!(listed.is_empty() || allowed, Fault::NoWeightNodes {});
        found.weight_only = listed.iter().map(|&position| self.node_at(position)).collect::<Checked<_>>()?;
        for &node in self.block.nodes.iter().filter(|node| found.weight_only.contains(node)) {
            let effects = &self.job.analysis.effects[node];
            let from_weights = |&input: &ValueId| {
                graph[input]
                    .producer
                    .map_or(graph[input].weight.is_some(), |producer| found.weight_only.contains(&producer))
            };
            let repeatable = effects.known && !effects.random && effects.writes.is_empty() && effects.runs.is_empty();
            check!(
                repeatable && graph[node].inputs.iter().all(from_weights),
                Fault::NotWeightOnly { node: graph.describe(node) }
            );
        }
        Ok(())
    }

    fn place_input(&self, found: &mut Placements, input: ValueId) -> Checked {
        let is_held = found.buffer.contains_key(&input);
        let is_callers = self.id == BlockId::ROOT && self.graph[input].weight.is_none();
        let is_carried = self.job.analysis.carried.contains(&input);
        // Where nothing is written, a subgraph may as well be given a copy.
        let may_be_copied =
            self.id != BlockId::ROOT && !self.graph.conventions().mutable && self.graph[input].weight.is_none();
        let may_be_held = is_carried || may_be_copied || (is_callers && self.job.options.inputs_in_arena);
        check!(may_be_held || !is_held, Fault::HeldInput { value: self.name(input) });
        if is_held || is_carried { self.place_owner(found, input) } else { Ok(()) }
    }

    fn place_result(&self, found: &mut Placements, node: NodeId, value: ValueId, alias: &Alias) -> Checked {
        let placed = self.placement(value);
        let buffer = found.buffer.get(&value).copied();
        let together = |base: ValueId| found.buffer.get(&base).copied() == buffer;
        match *alias {
            // A row that has a buffer is copied into the stacked result after its trip.
            Alias::View(base) if buffer.is_some() && is_stacked_by(self.graph, base, self.id) => {}
            Alias::View(base) | Alias::Sometimes(base) if !placed.is_some_and(|placed| placed.may_alias) => {
                let is_sibling = self.graph[base].producer == Some(node) && together(base);
                if matches!(alias, Alias::View(_)) || is_sibling {
                    check!(together(base), Fault::ViewElsewhere { view: self.name(value), base: self.name(base) });
                    found.owners.insert(value, found.owner(base));
                    // A view's bounds may be looser than its base's, though it never leaves the base.
                    let fact = &self.job.analysis.facts[value];
                    let is_exact = fact.offset.as_int().is_some() && fact.static_shape().is_some();
                    return buffer.filter(|_| is_exact).map_or(Ok(()), |buffer| self.check_fit(value, buffer));
                }
                found.copies.push((value, base));
            }
            _ => {
                let bases: Vec<_> = alias.bases().iter().map(|&base| (value, found.owner(base))).collect();
                found.aliases.extend(bases);
            }
        }
        let is_weight_only = found.weight_only.contains(&node);
        let place = match placed.map(|placed| placed.place()) {
            _ if buffer.is_some() => {
                check!(!is_weight_only, Fault::NotKept { value: self.name(value) });
                return self.place_owner(found, value);
            }
            _ if *alias == Alias::Constant => Place::Constant,
            _ if is_weight_only && self.job.options.weight_nodes == WeightNodes::Load => Place::Load,
            _ if is_weight_only => Place::Fused,
            Some(Place::Load | Place::Fused) => return Err(Fault::RunsEveryCall { value: self.name(value) }.into()),
            Some(place @ (Place::Output | Place::State)) if self.id == BlockId::ROOT => place,
            _ => return self.place_owner(found, value),
        };
        found.outside.insert(value, place);
        Ok(())
    }

    /// A value that needs memory of its own has a buffer to itself, or else is left to the runtime for want of a bound.
    fn place_owner(&self, found: &mut Placements, value: ValueId) -> Checked {
        if let Some(&buffer) = found.buffer.get(&value) {
            return match found.buffer_owners[buffer].replace(value) {
                Some(other) => Err(Fault::NotOneStorage { value: self.name(value), other: self.name(other) }.into()),
                None => self.check_fit(value, buffer),
            };
        }
        let fact = &self.job.analysis.facts[value];
        // A plan of an earlier release, or for a range of sizes, may know less of the size.
        let is_open = self.reach(fact).is_none()
            || self.placement(value).is_none_or(|placed| !placed.has_rank() || placed.shape().contains(&-1));
        let is_left = is_open && self.plan.unbounded.contains(&self.name(value));
        check!(
            is_left || matches!(fact.kind, ValueKind::Scalar | ValueKind::Opaque),
            Fault::NoBuffer { value: self.name(value) }
        );
        found.outside.insert(value, Place::Unbounded);
        Ok(())
    }

    /// Checks that the options allow each result that lies in the caller's memory or in a state.
    fn check_outside(&self, found: &mut Placements) -> Checked {
        let options = self.job.options;
        let facts = &self.job.analysis.facts;
        let is_chosen = |&output: &ValueId| {
            options.caller_outputs.iter().any(|pattern| WildMatch::new(pattern).matches(self.graph[output].name()))
        };
        let callers: FxHashSet<_> =
            self.block.output_values().filter(is_chosen).map(|output| found.owner(output)).collect();
        let declared = if options.write_back { mutations(self.graph, self.job.signature) } else { Vec::new() };
        let states: FxHashMap<_, _> =
            declared.into_iter().map(|(state, new)| ((found.owner(new), self.name(state)), (state, new))).collect();
        let mut taken = FxHashSet::default();
        for &id in &self.block.values {
            let value = || self.name(id);
            match found.outside.get(&id) {
                Some(Place::Output) => check!(callers.contains(&id), Fault::NotCallers { value: value() }),
                Some(Place::State) => {
                    let told = self.placement(id).and_then(|placed| placed.storage.clone()).unwrap_or_default();
                    let &(state, new) = states
                        .get(&(id, told.clone()))
                        .ok_or_else(|| Fault::NotAMutation { value: value(), state: told })?;
                    let fits = coincide(&facts[state], &facts[new])
                        && facts[state].dtype == facts[new].dtype
                        && self.reach(&facts[id]) <= self.reach(&facts[state]);
                    check!(fits && taken.insert(state), Fault::UnlikeState { value: value(), state: self.name(state) });
                    found.written_back.insert(id, state);
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// A runtime finds a tensor by its `place` and `storage`. A plan may leave both out.
    fn check_place(&self, found: &Placements, value: ValueId) -> Checked {
        let Some(placed) = self.placement(value) else { return Ok(()) };
        let owner = found.owner(value);
        if let Some(told) = placed.place {
            let outside = found.outside.get(&owner).copied().unwrap_or(Place::Input);
            let real = if found.buffer.contains_key(&value) { Place::Arena } else { outside };
            check!(told == real, Fault::WrongPlace { value: self.name(value), real, told });
        }
        if let Some(told) = &placed.storage {
            let real = self.name(found.written_back.get(&owner).copied().unwrap_or(owner));
            check!(*told == real, Fault::WrongStorage { value: self.name(value), real, told: told.clone() });
        }
        Ok(())
    }
}

//! Checks that the order computes what the file's does. Both are run with a count of the writes to each storage in
//! place of its contents, and every node must meet the same counts.

use petgraph::unionfind::UnionFind;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Replay;
use super::descriptions::coincide;
use super::fault::{Checked, Fault, Hazard, check};
use super::placements::Placements;
use crate::ir::{BlockId, NodeId, ValueId, ValueKind};
use crate::plan::{is_stacked_by, mutations};

/// The values that may share memory, in groups, and the nodes that write each group in the file's order.
struct Groups<'a> {
    replay: &'a Replay<'a>,
    /// By slot, with a last one for all that a subgraph captures; as are `writers` by label.
    labels: Vec<usize>,
    writers: Vec<Vec<NodeId>>,
}

impl<'a> Groups<'a> {
    fn new(replay: &'a Replay<'a>, placements: &Placements) -> Self {
        let graph = replay.graph;
        let captured = replay.block.values.len();
        let mut groups = UnionFind::<usize>::new(captured + 1);
        let mut blobs = FxHashMap::default();
        for &value in &replay.block.values {
            let slot = replay.slot(value);
            groups.union(slot, replay.slot(placements.owner(value)));
            let is_given = graph[value].producer.is_none() && !replay.job.analysis.carried.contains(&value);
            if let Some(blob) = graph[value].weight().and_then(|weight| weight.storage_key()) {
                groups.union(slot, *blobs.entry(blob).or_insert(slot));
            } else if replay.id != BlockId::ROOT && is_given {
                groups.union(slot, captured);
            }
        }
        placements.aliases.iter().for_each(|&(a, b)| _ = groups.union(replay.slot(a), replay.slot(b)));
        Self { replay, labels: groups.into_labeling(), writers: vec![Vec::new(); captured + 1] }
    }

    fn of(&self, value: ValueId) -> usize {
        self.labels[self.replay.slot(value)]
    }

    fn writers(&self, value: ValueId) -> &[NodeId] {
        &self.writers[self.of(value)]
    }
}

impl Replay<'_> {
    fn slot(&self, value: ValueId) -> usize {
        let value = &self.graph[value];
        if value.block == self.id { value.slot as usize } else { self.block.values.len() }
    }

    /// The inputs whose elements a node looks at. One that only makes views looks at none, unless they are a sequence
    /// that it appends to or a row that it computes.
    fn elements_read(&self, placements: &Placements, id: NodeId) -> &[ValueId] {
        let node = &self.graph[id];
        let effects = &self.job.analysis.effects[id];
        let is_view = |result| {
            let owner = placements.owner(result);
            owner != result
                && !is_stacked_by(self.graph, owner, self.id)
                && self.job.analysis.facts[result].kind != ValueKind::Sequence
        };
        let makes_views = node.results().count() > 0 && node.results().all(is_view);
        let looks = !effects.writes.is_empty() || !effects.runs.is_empty() || !(effects.metadata_only || makes_views);
        if looks { &node.inputs } else { &[] }
    }

    /// Checks that `first`, if there is one, does not run after `then`.
    fn in_order(&self, first: Option<NodeId>, then: NodeId, why: impl FnOnce() -> Hazard) -> Checked {
        let Some(first) = first.filter(|&first| self.step(first) > self.step(then)) else { return Ok(()) };
        Err(Fault::Misordered { first: self.graph.describe(first), then: self.graph.describe(then), why: why() }.into())
    }

    pub(super) fn check_order(&self, placements: &Placements) -> Checked {
        let graph = self.graph;
        let mut groups = Groups::new(self, placements);
        let copies: FxHashMap<ValueId, ValueId> = placements.copies.iter().copied().collect();
        let mut copied = FxHashMap::<usize, ValueId>::default();
        let mut last_draw = None;
        // The file's run: each read, with how many writes it has seen.
        let mut seen = Vec::new();
        for &node in &self.block.sorted {
            let effects = &self.job.analysis.effects[node];
            for &input in graph[node].inputs.iter().filter(|&&input| graph[input].block == self.id) {
                self.in_order(graph[input].producer, node, || Hazard::Gives(self.name(input)))?;
            }
            if effects.random {
                self.in_order(last_draw.replace(node), node, || Hazard::Draws)?;
            }
            let reads = self.elements_read(placements, node);
            seen.extend(reads.iter().map(|&input| (node, input, groups.writers(input).len())));
            for &written in &effects.writes {
                let group = groups.of(written);
                if let Some(&copy) = copied.get(&group) {
                    return Err(Fault::WrittenCopy { copy: self.name(copy), writer: graph.describe(node) }.into());
                }
                groups.writers[group].push(node);
            }
            for (copy, base) in graph[node].results().filter_map(|result| Some((result, *copies.get(&result)?))) {
                copied.extend([(groups.of(copy), copy), (groups.of(base), copy)]);
            }
        }
        for (node, input, count) in seen {
            let (before, after) = groups.writers(input).split_at(count);
            self.in_order(before.last().copied(), node, || Hazard::Writes(self.name(input)))?;
            if let Some(&writer) = after.first() {
                self.in_order(Some(node), writer, || Hazard::Reads(self.name(input)))?;
            }
        }
        self.check_assertions()?;
        self.check_states(placements, &groups)?;
        self.check_write_back(placements, &groups)
    }

    fn check_assertions(&self) -> Checked {
        let graph = self.graph;
        let analysis = self.job.analysis;
        let is_number = |value: ValueId| analysis.facts[value].kind == ValueKind::Scalar;
        // Of the assertions so far that check a value, or check everything, the one that the plan runs last.
        let mut checked_by = FxHashMap::<ValueId, NodeId>::default();
        let mut all_checked_by = None;
        // The numbers that were read from a tensor's elements, or computed from such.
        let mut read_out = FxHashSet::default();
        for &node in &self.block.sorted {
            let inputs = &graph[node].inputs;
            for assertion in inputs.iter().filter_map(|input| checked_by.get(input).copied()).chain(all_checked_by) {
                self.in_order(Some(assertion), node, || Hazard::Checks)?;
            }
            let effects = &analysis.effects[node];
            let on_elements = inputs
                .iter()
                .any(|input| if is_number(*input) { read_out.contains(input) } else { !effects.metadata_only });
            read_out.extend(graph[node].results().filter(|&result| on_elements && is_number(result)));
            if effects.assertion && on_elements {
                all_checked_by = Some(node);
            } else if effects.assertion {
                let mut open = inputs.to_vec();
                while let Some(value) = open.pop() {
                    if checked_by.get(&value).is_none_or(|&other| self.step(other) < self.step(node)) {
                        checked_by.insert(value, node);
                        let source =
                            graph[value].producer.filter(|_| is_number(value) && graph[value].block == self.id);
                        open.extend(source.iter().flat_map(|&source| &graph[source].inputs));
                    }
                }
            }
        }
        Ok(())
    }

    /// What changes outlives the call, so it is neither an input in the arena nor used by a node that runs only at load.
    fn check_states(&self, placements: &Placements, groups: &Groups) -> Checked {
        let graph = self.graph;
        if self.id != BlockId::ROOT {
            return Ok(());
        }
        let mutated: FxHashSet<usize> =
            mutations(graph, self.job.signature).into_iter().map(|pair| groups.of(pair.0)).collect();
        let changes = |value: ValueId| !groups.writers(value).is_empty() || mutated.contains(&groups.of(value));
        for input in self.block.input_values().filter(|input| placements.buffer.contains_key(input)) {
            check!(!changes(input), Fault::HeldInput { value: self.name(input) });
        }
        for &node in self.block.nodes.iter().filter(|node| placements.weight_only.contains(node)) {
            for value in graph[node].inputs.iter().copied().chain(graph[node].results()) {
                check!(!changes(value), Fault::ChangingWeight { node: graph.describe(node), value: self.name(value) });
            }
        }
        Ok(())
    }

    fn check_write_back(&self, placements: &Placements, groups: &Groups) -> Checked {
        let graph = self.graph;
        let analysis = self.job.analysis;
        // The groups whose old value is gone, each with the node that wrote the new one.
        let mut replaced = FxHashMap::<usize, NodeId>::default();
        for &node in self.run.iter().filter(|_| !placements.written_back.is_empty()) {
            for &input in self.elements_read(placements, node) {
                if let Some(&writer) = replaced.get(&groups.of(input)) {
                    let [reader, writer] = [node, writer].map(|node| graph.describe(node));
                    return Err(Fault::StaleState { reader, value: self.name(input), writer }.into());
                }
            }
            for result in graph[node].results() {
                let Some(&state) = placements.written_back.get(&result) else { continue };
                let effects = &analysis.effects[node];
                let reads: Vec<_> =
                    graph[node].inputs.iter().filter(|&&input| groups.of(input) == groups.of(state)).collect();
                let harmless = |&&input: &&ValueId| {
                    let in_step = effects.elementwise || (effects.updates == Some(input) && reads.len() == 1);
                    in_step
                        && placements.owner(input) == state
                        && coincide(&analysis.facts[input], &analysis.facts[result])
                };
                let clear = reads.iter().all(harmless) && groups.writers(state).is_empty();
                check!(clear, Fault::ReadsState { node: graph.describe(node), state: self.name(state) });
                let earlier = replaced.insert(groups.of(state), node);
                check!(earlier.is_none(), Fault::StateWrittenTwice { state: self.name(state) });
            }
        }
        for output in self.block.output_values() {
            check!(!replaced.contains_key(&groups.of(output)), Fault::LostOutput { output: self.name(output) });
        }
        Ok(())
    }
}

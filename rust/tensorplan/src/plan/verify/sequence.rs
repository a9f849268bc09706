//! Checks that the order computes what the file's does. Both are run with a count of the writes to each storage in
//! place of its contents, and every node must meet the same counts.

use petgraph::unionfind::UnionFind;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Replay;
use super::homes::{Homes, coincide};
use crate::error::{Result, bail, ensure};
use crate::ir::{BlockId, NodeId, ValueId, ValueKind};
use crate::plan::mutations;

impl Replay<'_> {
    /// For each value, a number that is the same for all that may share memory with it.
    fn groups(&self, homes: &Homes) -> impl Fn(ValueId) -> usize {
        let (graph, captured) = (self.graph, self.block.values.len());
        let index =
            move |value: ValueId| if graph[value].block == self.id { graph[value].slot as usize } else { captured };
        let mut groups = UnionFind::<usize>::new(captured + 1);
        let mut blobs = FxHashMap::default();
        for &value in &self.block.values {
            groups.union(index(value), index(homes.owner(value)));
            if let Some(blob) = graph[value].weight().and_then(|weight| weight.storage_key()) {
                groups.union(index(value), *blobs.entry(blob).or_insert(index(value)));
            } else if self.id != BlockId::ROOT
                && graph[value].producer.is_none()
                && !self.job.analysis.carried.contains(&value)
            {
                groups.union(index(value), captured);
            }
        }
        homes.doubts.iter().for_each(|&(a, b)| _ = groups.union(index(a), index(b)));
        let labels = groups.into_labeling();
        move |value| labels[index(value)]
    }

    /// The inputs whose elements a node looks at.
    fn elements_read(&self, homes: &Homes, node: NodeId) -> &[ValueId] {
        let (effects, node) = (&self.job.analysis.effects[node], &self.graph[node]);
        let makes_views = node.results().count() > 0 && node.results().all(|result| homes.owner(result) != result);
        let looks = !effects.writes.is_empty() || !effects.runs.is_empty() || !(effects.metadata_only || makes_views);
        if looks { &node.inputs } else { &[] }
    }

    pub(super) fn check_sequence(&self, homes: &Homes) -> Result<()> {
        let (graph, effects, group) = (self.graph, &self.job.analysis.effects, self.groups(homes));
        let misordered = |a: NodeId, b: NodeId, why: &str| {
            crate::error::err!(Plan, "{} must run before {}: {why}", graph.describe(a), graph.describe(b))
        };
        // The file's run: the writers of each storage in turn, and how many of them each node has seen.
        let mut writers = vec![Vec::<NodeId>::new(); self.block.values.len() + 1];
        let (mut seen, mut last_draw) = (Vec::new(), None);
        let mut copied = FxHashMap::<usize, ValueId>::default();
        let copies: FxHashMap<ValueId, ValueId> = homes.copies.iter().copied().collect();
        for &node in &self.block.sorted {
            for &input in &graph[node].inputs {
                match graph[input].producer.filter(|_| graph[input].block == self.id) {
                    Some(producer) if self.step(producer) > self.step(node) => {
                        return Err(misordered(producer, node, &format!("it gives {}", self.name(input))));
                    }
                    _ => {}
                }
            }
            match effects[node].random.then(|| last_draw.replace(node)).flatten() {
                Some(earlier) if self.step(earlier) > self.step(node) => {
                    return Err(misordered(earlier, node, "both may draw random numbers"));
                }
                _ => {}
            }
            seen.extend(
                self.elements_read(homes, node).iter().map(|&input| (node, input, writers[group(input)].len())),
            );
            for &written in &effects[node].writes {
                if let Some(&copy) = copied.get(&group(written)) {
                    bail!(
                        Plan,
                        "{} is planned as a copy, but may be a view of memory that {} writes",
                        self.name(copy),
                        graph.describe(node)
                    );
                }
                writers[group(written)].push(node);
            }
            for (copy, base) in graph[node].results().filter_map(|result| Some((result, *copies.get(&result)?))) {
                copied.extend([(group(copy), copy), (group(base), copy)]);
            }
        }
        for (node, input, count) in seen {
            let (before, after) = writers[group(input)].split_at(count);
            if let Some(&writer) = before.last().filter(|&&writer| self.step(writer) > self.step(node)) {
                return Err(misordered(writer, node, &format!("it writes {}", self.name(input))));
            }
            if let Some(&writer) = after.first().filter(|&&writer| self.step(writer) < self.step(node)) {
                return Err(misordered(node, writer, &format!("it needs {} as it was", self.name(input))));
            }
        }
        self.check_assertions()?;
        self.check_write_back(homes, &group, &writers)?;
        if homes.weight_only.is_empty() {
            return Ok(());
        }
        let mutated: FxHashSet<usize> =
            mutations(graph, self.job.signature).into_iter().map(|pair| group(pair.0)).collect();
        for &node in self.block.nodes.iter().filter(|node| homes.weight_only.contains(node)) {
            let mut touched = graph[node].inputs.iter().copied().chain(graph[node].results());
            if let Some(value) =
                touched.find(|&value| !writers[group(value)].is_empty() || mutated.contains(&group(value)))
            {
                bail!(Plan, "{} is not run on every call, but {} changes", graph.describe(node), self.name(value));
            }
        }
        Ok(())
    }

    fn check_assertions(&self) -> Result<()> {
        let (graph, analysis) = (self.graph, self.job.analysis);
        let is_number = |value: ValueId| analysis.facts[value].kind == ValueKind::Scalar;
        // Of the assertions so far that check a value, or check everything, the one that the plan runs last.
        let (mut checked_by, mut all_checked_by) = (FxHashMap::<ValueId, NodeId>::default(), None);
        for &node in &self.block.sorted {
            let mut checks =
                graph[node].inputs.iter().filter_map(|input| checked_by.get(input).copied()).chain(all_checked_by);
            if let Some(assertion) = checks.find(|&assertion| self.step(assertion) > self.step(node)) {
                bail!(
                    Plan,
                    "{} must run before {}, which uses what it checks",
                    graph.describe(assertion),
                    graph.describe(node)
                );
            }
            let effects = &analysis.effects[node];
            if effects.assertion && !effects.metadata_only && !graph[node].inputs.iter().all(|&input| is_number(input))
            {
                all_checked_by = Some(node);
            } else if effects.assertion {
                let mut open = graph[node].inputs.to_vec();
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

    fn check_write_back(
        &self,
        homes: &Homes,
        group: &impl Fn(ValueId) -> usize,
        writers: &[Vec<NodeId>],
    ) -> Result<()> {
        let (graph, analysis) = (self.graph, self.job.analysis);
        let mut lost = FxHashMap::<usize, NodeId>::default();
        for &node in self.run.iter().filter(|_| !homes.written_back.is_empty()) {
            if let Some((&input, &writer)) =
                self.elements_read(homes, node).iter().find_map(|input| Some((input, lost.get(&group(*input))?)))
            {
                bail!(
                    Plan,
                    "{} reads {} after {} has written its new value there",
                    graph.describe(node),
                    self.name(input),
                    graph.describe(writer)
                );
            }
            for (result, state) in
                graph[node].results().filter_map(|result| Some((result, *homes.written_back.get(&result)?)))
            {
                let effects = &analysis.effects[node];
                let reads: Vec<_> = graph[node].inputs.iter().filter(|&&input| group(input) == group(state)).collect();
                let harmless = |&&input: &&ValueId| {
                    let in_step = effects.elementwise || (effects.updates == Some(input) && reads.len() == 1);
                    in_step && homes.owner(input) == state && coincide(&analysis.facts[input], &analysis.facts[result])
                };
                let clear = reads.iter().all(harmless) && writers[group(state)].is_empty();
                ensure!(
                    clear,
                    Plan,
                    "{} cannot write its result into {}, which it reads",
                    graph.describe(node),
                    self.name(state)
                );
                ensure!(
                    lost.insert(group(state), node).is_none(),
                    Plan,
                    "two results are written into {}",
                    self.name(state)
                );
            }
        }
        match self.block.output_values().find(|&output| lost.contains_key(&group(output))) {
            Some(output) => bail!(Plan, "the output {} is overwritten by a new value of its state", self.name(output)),
            None => Ok(()),
        }
    }
}

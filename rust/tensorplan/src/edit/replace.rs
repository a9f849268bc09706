//! Edits of one value: another name for it, or another value in its place.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::copy::map_leaves;
use super::disagree;
use super::draft::{Draft, at_every_size, find, spread};
use super::storages::Storages;
use crate::error::{Result, bail, ensure};
use crate::ir::{Arg, Block, BlockId, Fact, InputRole, NodeId, OutputRole, Signature, Spec, ValueId};
use crate::model::Model;
use crate::shapes::{Analysis, Source};

impl Model {
    /// A model in which the value `old`, an input or output too, is called `new`. An ONNX initializer is renamed among the
    /// weights as well; a PyTorch weight keeps its qualified name.
    ///
    /// # Errors
    /// If there is no such value, or the new name is empty or taken.
    pub fn rename(&self, old: &str, new: &str) -> Result<Self> {
        let (graph, mut draft) = (self.graph()?, Draft::of(self)?);
        let (id, is_onnx) = (find(graph, old)?, graph.conventions().weights_are_initializers);
        ensure!(!new.is_empty(), Usage, "a name cannot be empty");
        if old == new {
            return Ok(self.clone());
        }
        // ONNX does not let a subgraph hide a name that is around it.
        let mut scopes = graph.blocks.iter().filter(|(block, _)| is_onnx || *block == graph[id].block);
        let is_constant = self.computation()?.interface.constants.iter().any(|constant| *constant.0 == *new);
        ensure!(!is_constant && scopes.all(|(_, block)| block.find(new).is_none()), Graph, "the name {new:?} is taken");
        draft.graph.values[id].name = new.into();
        if let Some(producer) = graph[id].producer.filter(|&node| graph[node].name.as_deref() == Some(old)) {
            draft.graph.nodes[producer].name = Some(new.into());
        }
        if graph[id].block == BlockId::ROOT {
            draft.signature = draft.signature.rename_input(old, new);
            if is_onnx && graph[id].weight.is_some() {
                ensure!(draft.weights.get(new).is_none(), Graph, "the name {new:?} is taken by a weight");
                rename_weight(&mut draft, old, new);
            }
        }
        draft.finish()
    }

    /// A model in which every node, subgraph and output that read `old` reads `new`. The node that gives `old` stays, until
    /// [`Self::prune`] drops it. Nodes move down where they now need a later one.
    ///
    /// # Errors
    /// If the two are not provably of one dtype and shape, `new` is out of scope or computed from `old`, a node would have
    /// to move past a write or a random draw that matters to it, or a later node cannot take the layout of `new`.
    pub fn replace_all_uses(&self, old: &str, new: &str) -> Result<Self> {
        let (computation, mut draft) = (self.computation()?, Draft::of(self)?);
        let (graph, analysis) = (&*computation.graph, &computation.symbolic()?.1);
        let (from, to) = (find(graph, old)?, find(graph, new)?);
        if from == to {
            return Ok(self.clone());
        }
        let (was, is) = (&analysis.facts[from], &analysis.facts[to]);
        let show = |fact: &Fact| fact.show(&|dim| self.show(dim));
        ensure!(!disagree(was, is), Shape, "{old} is {}, but {new} is {}", show(was), show(is));
        let in_scope = graph.conventions().subgraphs_capture || graph[from].block == graph[to].block;
        ensure!(in_scope, Graph, "{new:?} is out of scope where {old:?} is used");

        let change = |leaf: &Arg| (*leaf == Arg::Value(from)).then_some(Arg::Value(to));
        for (node, _) in graph.nodes.iter().filter(|(_, node)| node.inputs.contains(&from)) {
            draft.rewrite(node, &change)?;
        }
        for (id, block) in graph.blocks.iter() {
            let outputs = block.outputs.iter();
            let outputs = outputs.map(|arg| map_leaves(arg, &mut |leaf| Ok(change(leaf).unwrap_or(leaf.clone()))));
            let outputs = outputs.collect::<Result<_>>()?;
            (draft.graph.blocks[id].outputs, draft.graph.blocks[id].nodes) = (outputs, block.sorted.clone());
        }
        if graph[from].block == BlockId::ROOT {
            draft.signature = draft.signature.rename_output(old, new);
        }
        if was != is {
            forget_records(&mut draft, analysis, from, to);
        }
        draft.finish()?.in_valid_order()
    }

    /// The same model with its nodes listed in a valid order, if that keeps their meaning.
    fn in_valid_order(self) -> Result<Self> {
        let computation = self.computation()?;
        let moved: Vec<_> = computation.graph.blocks.iter().filter(|(_, block)| block.nodes != block.sorted).collect();
        if moved.is_empty() {
            return Ok(self);
        }
        let (mut draft, analysis) = (Draft::of(&self)?, at_every_size(computation)?);
        let storages = Storages::new(computation, &analysis);
        for (id, Block { nodes, sorted, .. }) in moved {
            let (before, after) = (history(nodes, &analysis, &storages), history(sorted, &analysis, &storages));
            if let Some(&node) = nodes.iter().find(|node| before.get(node) != after.get(node)) {
                let node = computation.graph.describe(node);
                bail!(Graph, "the edit would change the order of {node} and a write or random draw that it depends on");
            }
            draft.graph.blocks[id].nodes.clone_from(sorted);
        }
        draft.finish()
    }
}

/// For each node, how many writes to each of its inputs come before it, and how many draws if it is random.
fn history(order: &[NodeId], analysis: &Analysis, storages: &Storages) -> FxHashMap<NodeId, Vec<usize>> {
    let (mut writes, mut draws) = (FxHashMap::<usize, usize>::default(), 0);
    let step = |&node: &NodeId| {
        let effects = &analysis.effects[node];
        let read = analysis.graph[node].inputs.iter().filter(|_| !effects.metadata_only);
        let earlier = read.map(|&input| writes.get(&storages.of(input)).copied().unwrap_or(0));
        let seen = earlier.chain(effects.random.then_some(draws)).collect();
        effects.writes.iter().for_each(|&written| *writes.entry(storages.of(written)).or_default() += 1);
        draws += usize::from(effects.random);
        (node, seen)
    };
    order.iter().map(step).collect()
}

/// Drops what the file says of the values after `from`, as far as it may not hold with `to` in its place.
fn forget_records(draft: &mut Draft, analysis: &Analysis, from: ValueId, to: ValueId) {
    let (was, is, graph) = (&analysis.facts[from], &analysis.facts[to], &*analysis.graph);
    let same_sizes = was.is_complete() && is.is_complete() && was.contents() == is.contents();
    if same_sizes && was.items == is.items && (&was.strides, &was.offset) == (&is.strides, &is.offset) {
        return;
    }
    let mut later = FxHashSet::from_iter([from]);
    spread(graph, &mut later, &|_| false);
    for (value, _) in graph.values.iter().filter(|(value, _)| *value != from && later.contains(value)) {
        // Only the layout has changed, so the record still serves where it knows a size that no rule does.
        let fact = &analysis.facts[value];
        let counted = fact.shape().unwrap_or_default().iter().chain([&fact.item()]).any(|dim| dim.is_data_dependent());
        let is_needed = counted || matches!(analysis.sources[value], Source::Declared | Source::Assumed);
        let declared = graph[value].declared.as_deref().filter(|_| same_sizes && is_needed);
        draft.graph.values[value].declared =
            declared.map(|record| Arc::new(Fact { strides: None, offset: Default::default(), ..record.clone() }));
    }
}

fn rename_weight(draft: &mut Draft, old: &str, new: &str) {
    let renamed = |name: &str| Arc::from(if name == old { new } else { name });
    let inputs = draft.signature.inputs().iter().cloned().map(|spec| match &spec.role {
        InputRole::Weight(kind, target) => Spec { role: InputRole::Weight(*kind, renamed(target)), ..spec },
        _ => spec,
    });
    let outputs = draft.signature.outputs().iter().cloned().map(|spec| match &spec.role {
        OutputRole::BufferMutation(target) => Spec { role: OutputRole::BufferMutation(renamed(target)), ..spec },
        _ => spec,
    });
    draft.signature = Signature::new(inputs.collect(), outputs.collect());
    draft.weights = draft.weights.iter().map(|(name, weight)| (renamed(name), weight.clone())).collect();
}

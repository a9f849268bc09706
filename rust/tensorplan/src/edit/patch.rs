//! A batch of small edits: new nodes, other values in the place of old ones, and new names. Each takes a time that does
//! not grow with the graph, and the graph is checked once, at the end.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::copy::map_leaves;
use super::revision::{find, spread};
use super::{Builder, Draft, Edited, NodeSpec, Revision, Subject, at_every_size, disagree};
use crate::alias::first_disturbed;
use crate::error::{Result, bail, ensure};
use crate::ir::{Arg, BlockId, Fact, InputRole, NodeId, OutputRole, Signature, Spec, ValueId};
use crate::shapes::{Analysis, Source};
use crate::table::Table;

pub(crate) struct Batch {
    builder: Builder,
    /// The nodes that it adds, under the top-level node that each goes after.
    added: FxHashMap<Option<NodeId>, Vec<NodeId>>,
    /// For each result of those, that node.
    anchors: FxHashMap<ValueId, Option<NodeId>>,
    /// The place of each top-level node in the valid order.
    ranks: Table<NodeId, usize>,
    redirects: FxHashMap<ValueId, ValueId>,
    /// The values that it has named.
    named: FxHashMap<Arc<str>, ValueId>,
}

impl Batch {
    pub(crate) fn new(subject: Subject) -> Result<Self> {
        let graph = &subject.computation.graph;
        let mut ranks = Table::filled(0, graph.nodes.len());
        graph.root().sorted.iter().enumerate().for_each(|(rank, &node)| ranks[node] = rank);
        Ok(Self {
            builder: Builder::extending(subject)?,
            added: FxHashMap::default(),
            anchors: FxHashMap::default(),
            ranks,
            redirects: FxHashMap::default(),
            named: FxHashMap::default(),
        })
    }

    pub(crate) fn builder(&self) -> &Builder {
        &self.builder
    }

    /// The value that now has this name.
    pub(crate) fn find(&self, subject: Subject, name: &str) -> Result<ValueId> {
        let value = self.named.get(name).copied().map_or_else(|| find(&subject.computation.graph, name), Ok)?;
        ensure!(self.builder.draft[value].name() == name, NotFound, "no value is called {name:?} any more");
        Ok(value)
    }

    pub(crate) fn call(&mut self, node: NodeSpec) -> Result<Vec<ValueId>> {
        let conventions = self.builder.draft.dialect.conventions();
        let is_operand = |keyword: bool| conventions.plain_numbers || !keyword;
        let mut has_weight = false;
        for argument in node.arguments.iter().filter(|argument| is_operand(argument.keyword)) {
            argument.arg.for_each_leaf(&mut |leaf| has_weight |= matches!(leaf, Arg::Tensor(_)));
        }
        ensure!(!has_weight, Usage, "a patch cannot add a weight: make the tensor with a node");
        let results = self.builder.call(node)?;
        let Some(id) = self.builder.draft[BlockId::ROOT].nodes.pop() else { bail!(Graph, "the node was lost") };
        let draft = &self.builder.draft;
        let anchor = |value: &ValueId| self.anchors.get(value).copied().unwrap_or(draft[*value].producer);
        let latest = self.builder.reads(&draft[id]).iter().filter_map(anchor).max_by_key(|node| self.ranks.get(*node));
        self.added.entry(latest).or_default().push(id);
        self.anchors.extend(results.iter().map(|&result| (result, latest)));
        self.named.extend(results.iter().map(|&result| (draft[result].name.clone(), result)));
        Ok(results)
    }

    fn resolve(&self, mut value: ValueId) -> ValueId {
        while let Some(&next) = self.redirects.get(&value) {
            value = next;
        }
        value
    }

    pub(crate) fn redirect(&mut self, subject: Subject, from: ValueId, to: ValueId) -> Result<()> {
        let (old, new) = (self.builder.value(from)?, self.builder.value(to)?);
        let (was, is) = (self.builder.fact(from)?, self.builder.fact(to)?);
        let show = |fact: &Fact| fact.show(&|dim| subject.computation.interface.symbols.show(dim));
        ensure!(!disagree(was, is), Shape, "{} is {}, but {} is {}", old.name, show(was), new.name, show(is));
        let in_scope = subject.computation.graph.conventions().subgraphs_capture || old.block == new.block;
        ensure!(in_scope, Graph, "{:?} is out of scope where {:?} is used", new.name, old.name);
        if from != to {
            ensure!(!self.redirects.contains_key(&from), Usage, "the uses of {:?} are replaced already", old.name);
            ensure!(self.resolve(to) != from, Usage, "{:?} and {:?} would replace each other", old.name, new.name);
            self.redirects.insert(from, to);
        }
        Ok(())
    }

    pub(crate) fn rename(&mut self, subject: Subject, id: ValueId, new: &str) -> Result<()> {
        let graph = &*subject.computation.graph;
        let conventions = graph.conventions();
        let value = self.builder.value(id)?;
        ensure!(!new.is_empty(), Usage, "a name cannot be empty");
        if value.name() == new {
            return Ok(());
        }
        // Where a subgraph sees the names around it, it cannot hide one.
        let in_way = |other: &ValueId| {
            let other = &self.builder.draft[*other];
            other.name() == new && (conventions.subgraphs_capture || other.block == value.block)
        };
        let mut others =
            graph.blocks.iter().filter_map(|(_, block)| block.find(new)).chain(self.named.get(new).copied());
        let is_constant = subject.computation.interface.constants.iter().any(|constant| *constant.0 == *new);
        ensure!(!is_constant && !others.any(|other| in_way(&other)), Graph, "the name {new:?} is taken");
        let is_initializer = conventions.weights_are_initializers && value.weight.is_some();
        let is_weights = is_initializer && graph.root().find(new).is_none() && subject.weights.get(new).is_some();
        ensure!(!is_weights, Graph, "the name {new:?} is taken by a weight");
        let (old, producer) = (value.name.clone(), value.producer);
        let draft = &mut self.builder.draft;
        if let Some(producer) = producer.filter(|&node| draft[node].name.as_ref() == Some(&old)) {
            draft[producer].name = Some(new.into());
        }
        draft[id].name = new.into();
        self.named.insert(new.into(), id);
        self.builder.taken.insert(new.into());
        Ok(())
    }

    pub(crate) fn apply(mut self, subject: Subject) -> Result<Edited> {
        let graph = &*subject.computation.graph;
        let draft = std::mem::replace(&mut self.builder.draft, Draft::new(graph.dialect));
        let mut revision = Revision::with(subject, draft);
        revision.assumed.clone_from(&self.builder.assumed);
        if self.redirects.is_empty() && self.added.is_empty() {
            graph.blocks.iter().for_each(|(id, block)| revision.graph[id].nodes.clone_from(&block.nodes));
        }
        let after = |anchor| self.added.get(&anchor).into_iter().flatten().copied();
        let old = std::mem::take(&mut revision.graph[BlockId::ROOT].nodes).into_iter();
        revision.graph[BlockId::ROOT].nodes =
            after(None).chain(old.flat_map(|node| [node].into_iter().chain(after(Some(node))))).collect();

        let change = |leaf: &Arg| Some(Arg::Value(self.resolve(leaf.as_value()?)));
        for (id, node) in graph.nodes.iter() {
            if node.inputs.iter().any(|input| self.redirects.contains_key(input)) {
                revision.graph[id].rewrite(&change)?;
            }
        }
        for (id, _) in graph.blocks.iter() {
            for output in &mut revision.graph[id].outputs {
                *output = map_leaves(output, &mut |leaf| Ok(change(leaf).unwrap_or(leaf.clone())))?;
            }
        }
        self.follow_names(subject, &mut revision);
        self.forget_records(&subject.computation.symbolic()?.1, &mut revision);
        let edited = revision.finish()?;
        if self.redirects.is_empty() { Ok(edited) } else { in_valid_order(edited) }
    }

    /// Gives the signature and the weights the names that the top level's inputs and outputs now have.
    fn follow_names(&self, subject: Subject, revision: &mut Revision) {
        let graph = &*subject.computation.graph;
        let now = |value: ValueId| revision.graph[value].name.clone();
        let changed =
            |old: ValueId, new: ValueId| Some((graph[old].name.clone(), now(new))).filter(|names| names.0 != names.1);
        let inputs: Vec<_> =
            graph.root().input_values().filter_map(|input| Some((input, changed(input, input)?))).collect();
        let outputs = graph.root().output_values().filter_map(|output| changed(output, self.resolve(output)));
        let outputs: FxHashMap<_, _> = outputs.collect();
        // By way of names that no value can have, since one may take the name that another gives up.
        let passing = |name: &str| format!("\0{name}");
        for (old, new) in &outputs {
            revision.signature = revision.signature.rename_output(old, &passing(new));
        }
        let steps = inputs.iter().map(|(input, (old, new))| (input, old.to_string(), passing(new)));
        let ends = inputs.iter().map(|(input, (_, new))| (input, passing(new), new.to_string()));
        for (&input, old, new) in steps.chain(ends) {
            revision.signature = revision.signature.rename_input(&old, &new);
            if graph.conventions().weights_are_initializers && graph[input].weight.is_some() {
                rename_weight(revision, &old, &new);
            }
        }
        for new in outputs.values() {
            revision.signature = revision.signature.rename_output(&passing(new), new);
        }
    }

    /// Drops what the file says of the values after a replaced one, as far as it may not hold any more.
    fn forget_records(&self, analysis: &Analysis, revision: &mut Revision) {
        let graph = &*analysis.graph;
        let mut laid_otherwise = FxHashSet::default();
        let mut sized_otherwise = FxHashSet::default();
        for &from in self.redirects.keys().filter(|value| !self.anchors.contains_key(value)) {
            let (was, is) = (&self.builder.facts[from], &self.builder.facts[self.resolve(from)]);
            if was == is {
                continue;
            } else if !was.is_complete() || !is.is_complete() || was.contents() != is.contents() {
                sized_otherwise.insert(from);
            } else if was.items != is.items || (&was.strides, &was.offset) != (&is.strides, &is.offset) {
                laid_otherwise.insert(from);
            }
        }
        let after = |replaced: FxHashSet<ValueId>| {
            let mut later = FxHashSet::default();
            if !replaced.is_empty() {
                spread(graph, &mut later, &|node| graph[node].inputs.iter().any(|input| replaced.contains(input)));
            }
            later
        };
        for value in after(laid_otherwise) {
            // Only the layout has changed, so the record still serves where it knows a size that no rule does.
            let fact = &analysis.facts[value];
            let counted =
                fact.shape().unwrap_or_default().iter().chain([&fact.item()]).any(|dim| dim.is_data_dependent());
            let is_needed = counted || matches!(analysis.sources[value], Source::Declared | Source::Assumed);
            let declared = graph[value].declared.as_deref().filter(|_| is_needed);
            revision.graph[value].declared =
                declared.map(|record| Arc::new(Fact { strides: None, offset: Default::default(), ..record.clone() }));
        }
        after(sized_otherwise).into_iter().for_each(|value| revision.graph[value].declared = None);
    }
}

/// The same model with its nodes listed in a valid order, if that keeps their meaning.
fn in_valid_order(edited: Edited) -> Result<Edited> {
    let computation = &edited.computation;
    let moved: Vec<_> = computation.graph.blocks.iter().filter(|(_, block)| block.nodes != block.sorted).collect();
    if moved.is_empty() {
        return Ok(edited);
    }
    let analysis = at_every_size(computation)?;
    for (id, block) in moved {
        if let Some(node) = first_disturbed(&analysis, id, &computation.registry, &block.nodes) {
            let node = computation.graph.describe(node);
            bail!(Graph, "the edit would change the order of {node} and a write or random draw that it depends on");
        }
    }
    let mut revision = Revision::of(edited.subject());
    revision.graph.sort_as(&computation.graph);
    revision.finish()
}

fn rename_weight(revision: &mut Revision, old: &str, new: &str) {
    let renamed = |name: &str| Arc::from(if name == old { new } else { name });
    let inputs = revision.signature.inputs().iter().cloned().map(|spec| match &spec.role {
        InputRole::Weight(kind, target) => Spec { role: InputRole::Weight(*kind, renamed(target)), ..spec },
        _ => spec,
    });
    let outputs = revision.signature.outputs().iter().cloned().map(|spec| match &spec.role {
        OutputRole::BufferMutation(target) => Spec { role: OutputRole::BufferMutation(renamed(target)), ..spec },
        _ => spec,
    });
    revision.signature = Signature::new(inputs.collect(), outputs.collect());
    revision.weights = revision.weights.iter().map(|(name, weight)| (renamed(name), weight.clone())).collect();
}

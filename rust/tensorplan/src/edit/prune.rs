//! The part of a model that chosen outputs need. They keep their values on every run, from the same state and seed.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::json;

use super::{Edited, Revision, Subject, at_every_size, operand};
use crate::alias::Storages;
use crate::error::{Result, ensure, err};
use crate::ir::{Arg, BlockId, DType, Graph, NodeId, OutputRole, Signature, Spec, ValueId, ValueKind};
use crate::shapes::Analysis;
use crate::table::Table;

pub(crate) fn prune(subject: Subject, outputs: &[impl AsRef<str>]) -> Result<Edited> {
    ensure!(!outputs.is_empty(), Usage, "name at least one output to keep");
    let computation = subject.computation;
    let mut revision = Revision::of(subject);
    let (graph, signature) = (&*computation.graph, &*computation.signature);
    let find =
        |name: &str| graph.root().find(name).ok_or_else(|| err!(NotFound, "no top-level value is called {name:?}"));
    let wanted = outputs.iter().map(|name| find(name.as_ref())).collect::<Result<Vec<_>>>()?;
    let analysis = at_every_size(computation)?;
    let storages = Storages::at_any_size(&analysis, BlockId::ROOT, &computation.registry);

    let weights: FxHashMap<&str, ValueId> =
        signature.weights().into_iter().filter_map(|(name, _, target)| Some((target, find(name).ok()?))).collect();
    let state_of = |role: &OutputRole| match role {
        OutputRole::BufferMutation(target)
        | OutputRole::ParameterMutation(target)
        | OutputRole::ParameterGradient(target) => weights.get(&**target).copied(),
        _ => None,
    };
    let returned = signature.outputs().iter().zip(&graph.root().outputs);
    let returned: Vec<_> = returned.filter_map(|(spec, arg)| Some((spec, arg.as_value()?))).collect();
    let is_mutation =
        |role: &OutputRole| matches!(role, OutputRole::BufferMutation(_) | OutputRole::ParameterMutation(_));

    let mut needs = Needs::new(&analysis, &storages);
    for (spec, value) in returned.iter().filter(|(spec, _)| is_mutation(&spec.role)) {
        state_of(&spec.role).inspect(|&state| needs.new_values.entry(storages.class(state)).or_default().push(*value));
    }
    needs.returned.extend(&wanted);
    needs.settle();

    // What the caller does not get comes first, as in PyTorch's graphs.
    let wanted_set: FxHashSet<_> = wanted.iter().copied().collect();
    let stays = |(spec, value): &&(&Spec<OutputRole>, ValueId)| match &spec.role {
        OutputRole::User => false,
        OutputRole::Token => needs.is_computed(*value),
        role if is_mutation(role) && state_of(role).is_some_and(|state| needs.is_read(state)) => true,
        _ => wanted_set.contains(value),
    };
    let mut kept: Vec<_> = returned.iter().filter(stays).map(|(spec, value)| ((*spec).clone(), *value)).collect();
    let users: FxHashMap<_, _> = returned
        .iter()
        .filter(|(spec, _)| spec.role == OutputRole::User)
        .map(|(spec, value)| (*value, *spec))
        .collect();
    let others: FxHashSet<_> = kept.iter().map(|output| output.1).collect();
    let states: FxHashSet<_> = kept.iter().filter_map(|output| state_of(&output.0.role)).collect();
    for &value in wanted.iter().filter(|value| users.contains_key(value) || !others.contains(value)) {
        let new = || Spec { role: OutputRole::User, operand: operand(&graph[value], &analysis.facts[value]) };
        kept.push((users.get(&value).map_or_else(new, |&spec| spec.clone()), value));
    }

    let root = &mut revision.graph.blocks[BlockId::ROOT];
    root.nodes = graph.root().sorted.iter().copied().filter(|&node| needs.kept[node]).collect();
    root.outputs = kept.iter().map(|output| Arg::Value(output.1)).collect();
    revision.signature = with_outputs(signature, kept.into_iter().map(|output| output.0).collect());
    revision.drop_weights(&|weight| !needs.used[weight] && !states.contains(&weight));
    revision.finish()
}

/// The same inputs with other outputs. Unless the caller gets what it got before, it gets a flat tuple.
fn with_outputs(old: &Signature, outputs: Vec<Spec<OutputRole>>) -> Signature {
    if old.outputs() == outputs {
        return old.clone();
    }
    let mut new = Signature::new(old.inputs().to_vec(), outputs);
    let leaves = vec![json!({"type": null, "context": null, "children_spec": []}); new.user_outputs().count()];
    let flat = json!([1, {"type": "builtins.tuple", "context": "null", "children_spec": leaves}]);
    let is_same = new.user_outputs().eq(old.user_outputs());
    new.call.clone_from(&old.call);
    if let Some(call) = new.call.as_mut().filter(|_| !is_same) {
        call.out_spec = Arc::from(flat.to_string());
    }
    new
}

/// The top-level nodes that must run. A step is a node's place in the order.
struct Needs<'a> {
    graph: &'a Graph,
    analysis: &'a Analysis,
    storages: &'a Storages<'a>,
    steps: Table<NodeId, usize>,
    kept: Table<NodeId, bool>,
    used: Table<ValueId, bool>,
    /// By storage, the writers that are not kept yet, the earliest last. Likewise the random nodes.
    writers: FxHashMap<usize, Vec<NodeId>>,
    draws: Vec<NodeId>,
    /// The storages of weights, with whether a kept node reads each.
    state: FxHashMap<usize, bool>,
    /// By storage, the outputs that are declared as its next contents.
    new_values: FxHashMap<usize, Vec<ValueId>>,
    /// Waiting to be followed.
    nodes: Vec<NodeId>,
    returned: Vec<ValueId>,
}

impl<'a> Needs<'a> {
    fn new(analysis: &'a Analysis, storages: &'a Storages<'a>) -> Self {
        let graph = &*analysis.graph;
        let (mut steps, mut writers, mut draws) =
            (Table::filled(0, graph.nodes.len()), FxHashMap::<_, Vec<_>>::default(), Vec::new());
        for (step, &node) in graph.root().sorted.iter().enumerate().rev() {
            let effects = &analysis.effects[node];
            steps[node] = step;
            effects.writes.iter().for_each(|&written| writers.entry(storages.class(written)).or_default().push(node));
            draws.extend(effects.random.then_some(node));
        }
        let weights = graph.root().input_values().filter(|&input| graph[input].weight.is_some());
        let state = weights.map(|weight| (storages.class(weight), false)).collect();
        let (kept, used) = (Table::filled(false, graph.nodes.len()), Table::filled(false, graph.values.len()));
        let (new_values, nodes, returned) = Default::default();
        Self { graph, analysis, storages, steps, kept, used, writers, draws, state, new_values, nodes, returned }
    }

    fn is_read(&self, weight: ValueId) -> bool {
        self.state.get(&self.storages.class(weight)) == Some(&true)
    }

    fn is_computed(&self, value: ValueId) -> bool {
        self.graph[value].producer.is_none_or(|node| self.kept[node])
    }

    fn take(&mut self, value: ValueId) {
        self.used[value] = true;
        self.nodes.extend(self.graph[value].producer);
    }

    /// Its elements are read at that step.
    fn read(&mut self, value: ValueId, mut step: usize) {
        let storage = self.storages.class(value);
        if let Some(is_read) = self.state.get_mut(&storage) {
            (*is_read, step) = (true, usize::MAX);
            self.returned.extend(self.new_values.remove(&storage).unwrap_or_default());
        }
        if let Some(writers) = self.writers.get_mut(&storage) {
            self.nodes.extend(std::iter::from_fn(|| writers.pop_if(|writer| self.steps[*writer] < step)));
        }
    }

    fn follow(&mut self, node: NodeId) {
        let (step, effects) = (self.steps[node], &self.analysis.effects[node]);
        for &input in &self.graph[node].inputs {
            self.take(input);
            if !effects.metadata_only {
                self.read(input, step);
            }
        }
        if effects.random {
            self.nodes.extend(std::iter::from_fn(|| self.draws.pop_if(|draw| self.steps[*draw] < step)));
        }
    }

    fn settle(&mut self) {
        loop {
            if let Some(value) = self.returned.pop() {
                self.take(value);
                self.read(value, usize::MAX);
            } else if let Some(node) = self.nodes.pop() {
                if !std::mem::replace(&mut self.kept[node], true) {
                    self.follow(node);
                }
            } else {
                self.nodes = self.assertions();
                if self.nodes.is_empty() {
                    return;
                }
            }
        }
    }

    /// The assertions not yet kept whose conditions follow from kept values and the caller's inputs, by no more than
    /// arithmetic on numbers and comparisons.
    fn assertions(&self) -> Vec<NodeId> {
        let (graph, mut conditions, mut found) = (self.graph, FxHashSet::default(), Vec::new());
        let is_condition = |value: ValueId| {
            let fact = &self.analysis.facts[value];
            fact.kind == ValueKind::Scalar || fact.dtype == Some(DType::Bool)
        };
        for &node in graph.root().sorted.iter().filter(|&&node| !self.kept[node]) {
            let at_hand = |&value: &ValueId| match graph[value].weight {
                Some(_) => self.used[value],
                None => self.is_computed(value) || conditions.contains(&value),
            };
            let effects = &self.analysis.effects[node];
            if graph[node].subgraphs.is_empty() && graph[node].inputs.iter().all(at_hand) {
                if effects.assertion {
                    found.push(node);
                } else if effects.writes.is_empty() && !effects.random {
                    conditions.extend(graph[node].results().filter(|&result| is_condition(result)));
                }
            }
        }
        found
    }
}

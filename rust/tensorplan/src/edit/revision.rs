//! A model under edit. An edit changes the parts here and calls [`Revision::finish`], which checks the graph, the signature
//! and the shapes anew. The model that it began with is never touched.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::Draft;
use super::copy::{Assumed, copy};
use crate::error::{Result, bail, listing};
use crate::ir::{BlockId, Graph, InputRole, NodeId, Signature, Tensor, ValueId, Weights};
use crate::shapes::computation::Computation;
use crate::shapes::interface::{Input, Interface};
use crate::shapes::solve::Goal;
use crate::shapes::{Analysis, Bindings, Symbols};
use crate::sym::{Expr, Origin, Range};

/// The parts of a model that an edit reads.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    pub computation: &'a Computation,
    pub weights: &'a Weights,
}

/// The parts that it gives.
pub(crate) struct Edited {
    pub computation: Computation,
    pub weights: Weights,
}

impl Edited {
    pub(crate) fn subject(&self) -> Subject<'_> {
        Subject { computation: &self.computation, weights: &self.weights }
    }
}

pub(crate) struct Revision {
    base: Computation,
    pub graph: Draft,
    pub signature: Signature,
    pub weights: Weights,
    pub assumed: Assumed,
    pub inputs: Vec<Input>,
    /// A symbol with an empty label is named after its input axis.
    pub symbols: Symbols,
    pub guards: Vec<Expr>,
}

impl Revision {
    pub(crate) fn of(subject: Subject) -> Self {
        Self::with(subject, Draft::of(&subject.computation.graph))
    }

    /// With a draft of the subject's graph that an edit has changed already.
    pub(crate) fn with(Subject { computation, weights }: Subject, graph: Draft) -> Self {
        let Interface { inputs, symbols, guards, .. } = computation.interface.clone();
        let (mut symbols, mut unlabelled) = (Symbols::clone(&symbols), Symbols::clone(&symbols));
        unlabelled.0.values_mut().for_each(|described| described.label.clear());
        let derived = Interface::new(inputs.clone(), Vec::new(), unlabelled, Vec::new()).symbols;
        let pairs = symbols.0.values_mut().zip(derived.0.values());
        pairs.filter(|(own, derived)| own.label == derived.label).for_each(|(own, _)| own.label.clear());
        Self {
            base: computation.fork(),
            graph,
            signature: Signature::clone(&computation.signature),
            weights: weights.clone(),
            assumed: computation.assumed.clone(),
            inputs,
            symbols,
            guards,
        }
    }

    /// Takes weights out of the graph's inputs and the signature.
    pub(super) fn drop_weights(&mut self, unused: &dyn Fn(ValueId) -> bool) {
        let root = &self.graph[BlockId::ROOT];
        let is_dropped = |place: &usize| {
            let is_weight = matches!(self.signature.inputs()[*place].role, InputRole::Weight(..));
            is_weight && root.inputs[*place].as_value().is_some_and(unused)
        };
        let kept: Vec<usize> = (0..root.inputs.len()).filter(|place| !is_dropped(place)).collect();
        let inputs = kept.iter().map(|&place| root.inputs[place].clone()).collect();
        self.signature = self.signature.keep_inputs(&kept);
        self.graph[BlockId::ROOT].inputs = inputs;
    }

    pub(crate) fn finish(self) -> Result<Edited> {
        let Self { base: mut computation, graph, signature, weights, assumed, mut inputs, symbols, guards } = self;
        let root = &graph[BlockId::ROOT];
        let copied = copy(&graph, &root.inputs, &root.outputs, &assumed, &computation.limits)?;
        signature.lint_graph(&copied.graph)?;
        for input in &mut inputs {
            let Some(&value) = copied.values.get(&input.value) else { bail!(Graph, "{} was lost", input.name) };
            (input.name, input.value) = (copied.graph[value].name.clone(), value);
        }
        let weights = still_used(&weights, &computation, &copied.graph, &signature);
        let constants = std::mem::take(&mut computation.interface.constants);
        computation.interface = Interface::new(inputs, constants, symbols, guards);
        (computation.graph, computation.signature) = (Arc::new(copied.graph), Arc::new(signature));
        computation.assumed = copied.assumed;
        computation.symbolic()?;
        Ok(Edited { computation, weights })
    }
}

/// Without the weights whose input or subgraph the edit has taken away.
fn still_used(weights: &Weights, before: &Computation, graph: &Graph, signature: &Signature) -> Weights {
    let targets = |signature: &Signature| -> FxHashSet<String> {
        signature.weights().into_iter().map(|weight| weight.2.into()).collect()
    };
    let inner = |graph: &Graph| -> FxHashSet<*const Tensor> {
        let constants = graph.blocks.iter().flat_map(|(_, block)| &block.constants);
        constants.filter_map(|&constant| graph[constant].weight.as_ref().map(Arc::as_ptr)).collect()
    };
    let gone_targets = &targets(&before.signature) - &targets(signature);
    let gone_inner = &inner(&before.graph) - &inner(graph);
    let kept = weights
        .iter()
        .filter(|(name, weight)| !gone_targets.contains(*name) && !gone_inner.contains(&Arc::as_ptr(&weight.tensor)));
    kept.map(|(name, weight)| (name.into(), weight.clone())).collect()
}

/// The top-level value of that name, or else the one value of a subgraph.
pub(super) fn find(graph: &Graph, name: &str) -> Result<ValueId> {
    let found: Vec<_> = graph.blocks.iter().filter_map(|(_, block)| block.find(name)).collect();
    match (graph.root().find(name), &found[..]) {
        (Some(value), _) | (_, &[value]) => Ok(value),
        (_, []) => bail!(NotFound, "no value is called {name:?}"),
        _ => {
            let blocks = listing(found.iter().map(|&value| graph[graph[value].block].name()));
            bail!(Usage, "several subgraphs have a value called {name:?}: {blocks}")
        }
    }
}

/// The analysis that holds at every size. That of [`Model::facts`](crate::Model::facts) takes dims to be at least 1, and an
/// input with a default to have that one's shape.
pub(crate) fn at_every_size(computation: &Computation) -> Result<Analysis> {
    let passing = computation.passing_any_shape();
    let computation = passing.as_ref().unwrap_or(computation);
    let mut solution = computation.solve(&Bindings::new(), Goal::Symbols)?;
    let from_zero = |symbol: &crate::Symbol| {
        let least = computation.interface.symbols.0.get(&symbol.name)?.symbol.range().min;
        (symbol.range.min == 1 && least < 1)
            .then(|| Expr::ranged(symbol.name.clone(), Range::new(0, symbol.range.max), Origin::Input))
    };
    solution.values.0.values_mut().for_each(|value| *value = value.substitute(&from_zero));
    computation.analyse(&solution)
}

/// The nodes of the whole graph, each after those whose results it reads. A node with subgraphs comes both before and
/// after their nodes.
fn in_order(graph: &Graph) -> Vec<NodeId> {
    let mut order = Vec::with_capacity(graph.nodes.len());
    let mut waiting: Vec<_> = graph.root().sorted.iter().rev().map(|&node| (node, true)).collect();
    while let Some((node, enter)) = waiting.pop() {
        order.push(node);
        if enter && !graph[node].subgraphs.is_empty() {
            waiting.push((node, false));
            let inner = graph[node].subgraphs.iter().flat_map(|&block| graph[block].sorted.iter().rev());
            waiting.extend(inner.map(|&node| (node, true)));
        }
    }
    order
}

/// Adds to `marked` every value that is computed from one in it, or by a node for which `starts` holds.
pub(super) fn spread(graph: &Graph, marked: &mut FxHashSet<ValueId>, starts: &dyn Fn(NodeId) -> bool) {
    // A loop carries a mark from the end of its body to the start, which takes one more pass.
    let order = in_order(graph);
    loop {
        let before = marked.len();
        for &id in &order {
            let (node, blocks) = (&graph[id], graph[id].subgraphs.iter().map(|&block| &graph[block]));
            let mut read = node.inputs.iter().copied().chain(blocks.clone().flat_map(|block| block.output_values()));
            if starts(id) || read.any(|value| marked.contains(&value)) {
                marked.extend(node.results().chain(blocks.flat_map(|block| block.input_values())));
            }
        }
        if marked.len() == before {
            return;
        }
    }
}

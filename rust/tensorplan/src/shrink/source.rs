//! The model that is to shrink: what holds of it at every size, and which of its nodes may run in pieces.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::body::{Body, Step, TensorId};
use super::form::Form;
use super::sizes::Inputs;
use crate::alias::{Storages, Uses};
use crate::edit::at_every_size;
use crate::error::{Result, ensure};
use crate::ir::{Arg, BlockId, Dims, Fact, Graph, NodeId, OpId, ValueId, ValueKind, layout};
use crate::ops::axes::{Axes, Change};
use crate::ops::{Alias, Operator};
use crate::plan::Plan;
use crate::shapes::computation::Computation;
use crate::shapes::{Analysis, SymbolValues};
use crate::sym::Expr;
use crate::table::Table;

/// Sums of sizes below this cannot overflow.
const MOST_BYTES: i64 = 1 << 50;

pub(crate) struct Source<'a> {
    pub graph: &'a Graph,
    /// With every size a symbol.
    pub facts: &'a Analysis,
    pub operators: Table<OpId, Arc<Operator>>,
    axes: Table<OpId, Option<Axes>>,
    pub inputs: Inputs,
    pub uses: Uses,
    /// The values whose facts do not hold where an input is empty, or has another shape than its default.
    doubtful: FxHashSet<ValueId>,
    storages: Storages<'a>,
}

/// The symbolic analysis takes dims to be at least 1, but a cache starts empty.
fn other_when_empty(computation: &Computation, facts: &Analysis) -> Result<FxHashSet<ValueId>> {
    let from_zero = at_every_size(computation)?;
    let plain = |fact: &Fact| fact.map(&mut |size| size.substitute(&|symbol| Some(Expr::symbol(symbol.name()))));
    let is_other = |value: ValueId| {
        let (usual, general) = (&facts.facts[value], &from_zero.facts[value]);
        usual != general && plain(usual) != plain(general)
    };
    Ok(facts.graph.root().values.iter().copied().filter(|&value| is_other(value)).collect())
}

impl<'a> Source<'a> {
    pub(crate) fn new(computation: &'a Computation) -> Result<Self> {
        let graph = &*computation.graph;
        let facts = &computation.symbolic()?.1;
        Ok(Self {
            graph,
            facts,
            operators: graph.ops.iter().map(|(_, op)| computation.registry.resolve(graph.dialect, op)).collect(),
            axes: graph.ops.iter().map(|(_, op)| computation.registry.axes(graph.dialect, op)).collect(),
            inputs: Inputs::new(&computation.interface, facts),
            uses: Uses::new(graph),
            // What the framework recorded holds throughout the ranges that it exported for.
            doubtful: if graph.conventions().records_win {
                FxHashSet::default()
            } else {
                other_when_empty(computation, facts)?
            },
            storages: Storages::at_any_size(facts, BlockId::ROOT, &computation.registry),
        })
    }

    pub(crate) fn axes(&self, node: NodeId) -> Option<Axes> {
        self.axes[self.graph[node].op]
    }

    pub(crate) fn operator(&self, node: NodeId) -> &Operator {
        &self.operators[self.graph[node].op]
    }

    fn shape(&self, value: ValueId) -> Option<Dims> {
        let fact = &self.facts.facts[value];
        match fact.kind {
            ValueKind::Scalar => Some(Dims::new()),
            ValueKind::Tensor if fact.dtype.is_some() && !self.doubtful.contains(&value) => {
                fact.shape.clone().filter(|shape| shape.iter().all(|dim| self.inputs.decide(dim)))
            }
            _ => None,
        }
    }

    /// The order of a tensor's axes in memory, if it is dense.
    pub(crate) fn dense_order(&self, value: ValueId) -> Option<Vec<usize>> {
        let fact = &self.facts.facts[value];
        let shape = fact.shape()?;
        let in_order = Vec::from_iter(0..shape.len());
        if !self.graph.conventions().strided {
            return Some(in_order);
        }
        [in_order, layout::axes_by_stride(fact.strides()?)].into_iter().find(|order| {
            let dense = Fact::clone(fact).with_layout(layout::strides_in_order(shape, order), Expr::ZERO);
            fact.offset == 0 && layout::same_strides(fact, &dense)
        })
    }

    /// Whether a node can do without its operand: it reads sizes that the model's inputs give too, or checks a dtype.
    pub(crate) fn is_detachable(&self, id: NodeId) -> bool {
        let (node, effects) = (&self.graph[id], &self.facts.effects[id]);
        if !effects.metadata_only || node.inputs.len() != 1 || self.doubtful.contains(&node.inputs[0]) {
            return false;
        }
        if effects.assertion {
            return !node.arguments.iter().any(|argument| matches!(argument.arg, Arg::List(_)));
        }
        let is_decided = |result| {
            let contents = self.facts.facts[result].contents();
            contents.is_some_and(|sizes| !sizes.is_empty() && sizes.iter().all(|size| self.inputs.decide(size)))
        };
        node.outputs.len() == 1 && node.results().all(is_decided)
    }

    /// Whether only one node sees a value's memory, so that writing it in place is as good as making a new one.
    fn is_private(&self, mut value: ValueId) -> bool {
        loop {
            let readers = self.uses.readers(value).iter().filter(|&&reader| !self.facts.effects[reader].metadata_only);
            let Some(producer) = self.graph[value].producer else { return false };
            if readers.count() != 1 || self.uses.is_returned(value) {
                return false;
            }
            match &self.facts.effects[producer].aliases[..] {
                [Alias::Fresh] => return true,
                [alias] if alias.bases().len() == 1 => value = alias.bases()[0],
                _ => return false,
            }
        }
    }

    fn writes_privately(&self, id: NodeId) -> bool {
        let effects = &self.facts.effects[id];
        let Some(&first) = self.graph[id].inputs.first() else { return false };
        effects.known
            && effects.writes[..] == [first]
            && effects.aliases[..] == [Alias::View(first)]
            && self.is_private(first)
    }

    /// The top level in the plan's order. `sized` is the analysis at the plan's sizes.
    pub(crate) fn body(&self, form: &dyn Form, plan: &Plan, sizes: &SymbolValues, sized: &Analysis) -> Result<Body> {
        let graph = self.graph;
        let sizes = sizes.0.iter().filter_map(|(name, size)| Some((name.clone(), size.as_int()?)));
        let mut body = Body { sizes: sizes.collect(), ..Body::default() };
        let order: Vec<NodeId> = plan.order().iter().map(|&position| graph.root().nodes[position as usize]).collect();
        let mut charges = FxHashMap::<&str, u64>::default();
        let mut scratch = FxHashMap::<usize, u64>::default();
        for buffer in plan.buffers() {
            charges.extend(buffer.values.first().map(|owner| (&**owner, buffer.bytes)));
            scratch.extend(buffer.node.map(|position| (position as usize, buffer.bytes)));
        }
        let total: u128 = plan.buffers().iter().map(|buffer| u128::from(buffer.bytes)).sum();
        ensure!(total < MOST_BYTES as u128, Overflow, "at these sizes the tensors take over a pebibyte");
        // A value's tensor is at its slot.
        let id = |value: ValueId| TensorId(graph[value].slot as usize);
        for &value in &graph.root().values {
            let fact = &sized.facts[value];
            let bytes = fact.dtype.and_then(|dtype| layout::bytes_of(&fact.numel(), dtype).as_int());
            let charge = charges.get(graph[value].name()).copied().unwrap_or(0);
            body.add_tensor(value, self.shape(value), bytes.unwrap_or(0).clamp(0, MOST_BYTES) as u64, charge);
        }
        let mut last_writes = FxHashMap::<usize, usize>::default();
        for (place, &node) in order.iter().enumerate().filter(|(_, node)| !self.writes_privately(**node)) {
            last_writes
                .extend(self.facts.effects[node].writes.iter().map(|&value| (self.storages.class(value), place)));
        }
        for (place, &node) in order.iter().enumerate() {
            let (effects, is_detached) = (&self.facts.effects[node], self.is_detachable(node));
            let inputs = if is_detached { &[] } else { &graph[node].inputs[..] };
            let mut touched = inputs.iter().copied().chain(graph[node].results());
            let is_written = touched.any(|value| last_writes.get(&self.storages.class(value)) >= Some(&place));
            let is_pure = effects.known && !effects.random && !effects.assertion && graph[node].subgraphs.is_empty();
            let view_of = match sized.effects[node].aliases.first() {
                Some(Alias::View(base)) => inputs.iter().position(|input| input == base),
                _ if effects.elementwise => inputs.iter().position(|&input| {
                    let maker = body[body[id(input)].storage].producer.map(|place| body.steps[place].node);
                    let is_alike = graph[node].results().all(|result| body[id(result)].bytes == body[id(input)].bytes);
                    is_alike && self.is_private(input) && maker.is_some_and(|maker| form.fuses_into(self, maker))
                }),
                _ => None,
            };
            let mut step = Step {
                node,
                inputs: inputs.iter().copied().map(id).collect(),
                results: graph[node].outputs.iter().map(|output| output.map(id)).collect(),
                view_of,
                splittable: is_pure && !is_written && !is_detached && self.axes(node).is_some(),
                change: Change::None,
                multiply_adds: 0.0,
                workspace: scratch.get(&graph[node].position()).copied().unwrap_or(0),
            };
            let effort = self.axes(node).filter(|_| !is_detached).and_then(|axes| {
                body.at_site(self, &step, |site| Some(((axes.effort)(site)?, site.result.iter().product::<Expr>())))
            });
            if let Some((effort, elements)) = effort {
                let number = |size: &Expr| body.evaluate(size).unwrap_or(0).clamp(0, MOST_BYTES);
                step.multiply_adds = number(&effort.depth) as f64 * number(&elements) as f64;
                step.workspace = step.workspace.max(number(&effort.workspace) as u64);
            }
            body.add_step(step);
        }
        graph.root().output_values().for_each(|output| body.tensors[id(output).0].returned = true);
        body.settle();
        // A result that overwrites an operand takes no memory of its own while its step runs.
        for buffer in plan.buffers().iter().filter(|buffer| buffer.reuses.is_some()) {
            let during = &mut body.during[buffer.first as usize];
            *during = during.saturating_sub(buffer.bytes);
        }
        Ok(body)
    }
}

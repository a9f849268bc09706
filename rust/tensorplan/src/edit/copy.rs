//! From a draft to a valid graph. What the draft's top level does not reach is left behind.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Draft, DraftNode};
use crate::error::{Result, err};
use crate::ir::{Arg, Argument, BlockId, Fact, Graph, GraphBuilder, NewNode, NodeId, OpId, ValueId};
use crate::limits::Limits;

/// Facts that the user has set.
pub(super) type Assumed = FxHashMap<ValueId, Fact>;

/// The same argument with `change` applied to everything in it that is not a list or a map.
pub(super) fn map_leaves(arg: &Arg, change: &mut dyn FnMut(&Arg) -> Result<Arg>) -> Result<Arg> {
    Ok(match arg {
        Arg::List(items) => Arg::List(items.iter().map(|item| map_leaves(item, change)).collect::<Result<_>>()?),
        Arg::Map(items) => Arg::Map(
            items.iter().map(|(key, item)| Ok((key.clone(), map_leaves(item, change)?))).collect::<Result<_>>()?,
        ),
        leaf => change(leaf)?,
    })
}

pub(super) struct Copied {
    pub graph: Graph,
    pub assumed: Assumed,
    /// The new id of each value of the draft that was reached.
    pub values: FxHashMap<ValueId, ValueId>,
}

pub(super) struct Copier<'a> {
    draft: &'a Draft,
    draft_assumed: &'a Assumed,
    builder: GraphBuilder,
    assumed: Assumed,
    values: FxHashMap<ValueId, ValueId>,
    ops: FxHashMap<OpId, OpId>,
}

/// The whole of a draft, with these inputs and outputs.
pub(super) fn copy(
    draft: &Draft,
    inputs: &[Arg],
    outputs: &[Arg],
    assumed: &Assumed,
    limits: &Limits,
) -> Result<Copied> {
    let mut copier = Copier::new(draft, assumed, limits);
    let outputs = copier.block(BlockId::ROOT, inputs, outputs)?;
    copier.finish(outputs)
}

impl<'a> Copier<'a> {
    pub(super) fn new(draft: &'a Draft, draft_assumed: &'a Assumed, limits: &Limits) -> Self {
        let (assumed, values, ops) = Default::default();
        Self { draft, draft_assumed, builder: GraphBuilder::new(draft.dialect, limits), assumed, values, ops }
    }

    /// Makes a value of the draft an input with this fact, unless it is one already.
    pub(super) fn stand_in(&mut self, old: ValueId, fact: Arc<Fact>) -> Result<()> {
        if self.values.contains_key(&old) {
            return Ok(());
        }
        let new = self.builder.define(self.draft[old].name())?;
        self.values.insert(old, new);
        self.builder.add_input(Arg::Value(new));
        self.builder.declare(new, fact)
    }

    fn define(&mut self, old: ValueId) -> Result<ValueId> {
        let value = &self.draft[old];
        let new = self.builder.define_shared(value.name.clone())?;
        self.values.insert(old, new);
        self.builder.set_value_origin(new, value.origin);
        self.assumed.extend(self.draft_assumed.get(&old).map(|fact| (new, fact.clone())));
        value.declared.clone().map(|fact| self.builder.declare(new, fact)).transpose()?;
        value.weight.clone().map(|tensor| self.builder.set_weight(new, tensor, value.constant)).transpose()?;
        value.input_type.iter().for_each(|fact| self.builder.allow_override(new, fact.clone()));
        Ok(new)
    }

    fn value(&self, old: ValueId) -> Result<ValueId> {
        self.values.get(&old).copied().ok_or_else(|| err!(Graph, "{:?} is out of scope", self.draft[old].name))
    }

    fn arg(&mut self, arg: &Arg) -> Result<Arg> {
        map_leaves(arg, &mut |leaf| match *leaf {
            Arg::Value(value) => self.value(value).map(Arg::Value),
            Arg::Graph(block) => {
                self.builder.open_block(&self.draft[block].name, true)?;
                let outputs = self.block(block, &self.draft[block].inputs, &self.draft[block].outputs)?;
                self.builder.close_block(outputs).map(Arg::Graph)
            }
            _ => Ok(leaf.clone()),
        })
    }

    /// Fills the open block, and gives its outputs.
    fn block(&mut self, id: BlockId, inputs: &[Arg], outputs: &[Arg]) -> Result<Vec<Arg>> {
        let (draft, block) = (self.draft, &self.draft[id]);
        self.builder.reserve(inputs.len() + block.nodes.len());
        self.values.reserve(inputs.len() + block.nodes.len());
        for input in inputs {
            let input = map_leaves(input, &mut |leaf| match *leaf {
                Arg::Value(value) => self.define(value).map(Arg::Value),
                _ => Ok(leaf.clone()),
            })?;
            self.builder.add_input(input);
        }
        for &constant in &block.constants {
            let new = self.define(constant)?;
            draft[constant].weight.clone().map(|tensor| self.builder.add_constant(new, tensor)).transpose()?;
        }
        for result in block.nodes.iter().flat_map(|&node| draft[node].results()) {
            self.define(result)?;
        }
        for &node in &block.nodes {
            let outputs = draft[node].outputs.iter().map(|output| output.map(|old| self.value(old)).transpose());
            let outputs = outputs.collect::<Result<Vec<_>>>()?;
            self.node(&draft[node], &outputs)?;
        }
        outputs.iter().map(|output| self.arg(output)).collect()
    }

    /// A new value that the draft does not have.
    pub(super) fn fresh(&mut self, name: &str) -> Result<ValueId> {
        self.builder.define(name)
    }

    /// Copies a node with its subgraphs. `outputs` are values of the copy.
    pub(super) fn node(&mut self, node: &DraftNode, outputs: &[Option<ValueId>]) -> Result<NodeId> {
        let arguments = node.arguments.iter().map(|Argument { name, arg, keyword }| {
            Ok(Argument { name: name.clone(), arg: self.arg(arg)?, keyword: *keyword })
        });
        let arguments = arguments.collect::<Result<_>>()?;
        let op = match self.ops.get(&node.op) {
            Some(&known) => known,
            None => *self.ops.entry(node.op).or_insert(self.builder.operator(self.draft.ops[node.op].clone())?),
        };
        let (name, metadata) = (node.name.clone(), node.metadata.clone());
        let id = self.builder.add_node(NewNode { op, name, arguments, outputs: outputs.into(), metadata })?;
        self.builder.set_node_origin(id, node.origin);
        Ok(id)
    }

    pub(super) fn finish(self, outputs: Vec<Arg>) -> Result<Copied> {
        Ok(Copied { graph: self.builder.finish(outputs)?, assumed: self.assumed, values: self.values })
    }
}

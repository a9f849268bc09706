//! A graph under edit. It holds only what an edit decides: each block's inputs, nodes and outputs, and each node's
//! arguments and results. Nothing is checked until it is copied into a [`Graph`], which leaves behind what the top level
//! does not reach. A draft of a graph keeps that graph's ids.

use std::sync::Arc;

use smallvec::SmallVec;

use super::copy::map_leaves;
use crate::error::Result;
use crate::ir::{Arg, Argument, BlockId, Dialect, Graph, Metadata, NodeId, OpId, OpName, Value, ValueId};
use crate::table::{Table, index};

#[derive(Clone)]
pub(crate) struct DraftNode {
    pub op: OpId,
    pub name: Option<Arc<str>>,
    pub arguments: Box<[Argument]>,
    pub outputs: SmallVec<[Option<ValueId>; 2]>,
    pub metadata: Metadata,
    pub origin: Option<NodeId>,
}

impl DraftNode {
    /// A node that no file has, as yet without results.
    pub(crate) fn new(op: OpId, arguments: impl Into<Box<[Argument]>>) -> Self {
        let arguments = arguments.into();
        Self { op, name: None, arguments, outputs: SmallVec::new(), metadata: Metadata::None, origin: None }
    }

    pub(crate) fn results(&self) -> impl Iterator<Item = ValueId> + '_ {
        self.outputs.iter().flatten().copied()
    }

    /// Calls `visit` on each value, literal and subgraph in its arguments.
    pub(crate) fn for_each_leaf(&self, visit: &mut impl FnMut(&Arg)) {
        self.arguments.iter().for_each(|argument| argument.arg.for_each_leaf(visit));
    }

    /// Changes what its arguments hold.
    pub(crate) fn rewrite(&mut self, change: &dyn Fn(&Arg) -> Option<Arg>) -> Result<()> {
        for argument in &mut self.arguments {
            argument.arg = map_leaves(&argument.arg, &mut |leaf| Ok(change(leaf).unwrap_or_else(|| leaf.clone())))?;
        }
        Ok(())
    }
}

#[derive(Clone, Default)]
pub(crate) struct DraftBlock {
    pub name: Arc<str>,
    pub inputs: Vec<Arg>,
    pub constants: Vec<ValueId>,
    pub nodes: Vec<NodeId>,
    pub outputs: Vec<Arg>,
}

#[derive(Clone)]
pub(crate) struct Draft {
    pub dialect: Dialect,
    pub values: Table<ValueId, Value>,
    pub nodes: Table<NodeId, DraftNode>,
    pub blocks: Table<BlockId, DraftBlock>,
    pub ops: Table<OpId, OpName>,
}

impl Draft {
    pub(crate) fn new(dialect: Dialect) -> Self {
        let blocks = [DraftBlock { name: "main".into(), ..DraftBlock::default() }].into_iter().collect();
        Self { dialect, values: Table::default(), nodes: Table::default(), blocks, ops: Table::default() }
    }

    pub(crate) fn of(graph: &Graph) -> Self {
        let nodes = graph.nodes.iter().map(|(_, node)| DraftNode {
            op: node.op,
            name: node.name.clone(),
            arguments: node.arguments.clone(),
            outputs: node.outputs.clone(),
            metadata: node.metadata.clone(),
            origin: node.origin,
        });
        let blocks = graph.blocks.iter().map(|(_, block)| DraftBlock {
            name: block.name.clone(),
            inputs: block.inputs.clone(),
            constants: block.constants.clone(),
            nodes: block.nodes.clone(),
            outputs: block.outputs.clone(),
        });
        Self {
            dialect: graph.dialect,
            values: graph.values.clone(),
            nodes: nodes.collect(),
            blocks: blocks.collect(),
            ops: graph.ops.clone(),
        }
    }

    /// Lists each block's nodes in the valid order of the graph that this is a draft of.
    pub(crate) fn sort_as(&mut self, graph: &Graph) {
        graph.blocks.iter().for_each(|(id, block)| self[id].nodes.clone_from(&block.sorted));
    }

    pub(crate) fn operator(&mut self, name: &OpName) -> Result<OpId> {
        let known = self.ops.iter().find(|(_, op)| *op == name).map(|(id, _)| id);
        known.map_or_else(|| self.ops.push(name.clone()), Ok)
    }

    pub(crate) fn add_block(&mut self, name: &str) -> Result<BlockId> {
        self.blocks.push(DraftBlock { name: name.into(), ..DraftBlock::default() })
    }

    /// A new value, which must become an input or a constant of that block, or a result of one of its nodes.
    pub(crate) fn add_value(&mut self, block: BlockId, name: Arc<str>) -> Result<ValueId> {
        self.values.push(Value::new(name, block))
    }

    /// Appends a node to a block.
    pub(crate) fn add_node(&mut self, block: BlockId, node: DraftNode) -> Result<NodeId> {
        let outputs = node.outputs.clone();
        let id = self.nodes.push(node)?;
        outputs.into_iter().flatten().for_each(|result| self[result].producer = Some(id));
        self[block].nodes.push(id);
        Ok(id)
    }
}

index!(mut Draft { ValueId => values: Value, NodeId => nodes: DraftNode, BlockId => blocks: DraftBlock });

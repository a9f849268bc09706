//! A graph: values, nodes and blocks, each in one table for the top level and all subgraphs.
//! Every value is defined once, by a block's input or a node's output, and every block is free of cycles.

use std::fmt;
use std::sync::Arc;

use smallvec::SmallVec;

use super::{Arg, Argument, BlockId, Fact, Metadata, NodeId, OpId, Provenance, Tensor, ValueId};
use crate::error::Location;
use crate::table::{Table, index};

/// Items by name, in the order that they were added. The hash has a random seed, so that no file can choose names that collide.
pub(crate) type NameMap<T> = indexmap::IndexMap<Arc<str>, T, foldhash::fast::RandomState>;

/// Which set of operators a graph uses. What follows from that is in `ops/dialect.rs`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Dialect {
    Aten,
    Onnx,
    Tflite,
}

/// The name of an operator.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct OpName {
    /// `aten`, `higher_order`, `_operator` and the like; in ONNX the domain, empty for `ai.onnx`.
    pub domain: Arc<str>,
    /// `add.Tensor`, `view.default`, `cond`; in ONNX the operator type.
    pub name: Arc<str>,
    /// The ONNX opset of the domain, or 0.
    pub version: i64,
}

impl OpName {
    pub(crate) fn new(domain: &str, name: &str, version: i64) -> Self {
        Self { domain: domain.into(), name: name.into(), version }
    }

    /// From `torch.ops.aten.add.Tensor`, `aten.add.Tensor`, `_operator.mul` or `#namespace:op`.
    pub(crate) fn from_torch(target: &str) -> Self {
        let (domain, name) = match target.strip_prefix('#') {
            Some(extension) => extension.split_once(':'),
            None => target.strip_prefix("torch.ops.").unwrap_or(target).split_once('.'),
        }
        .unwrap_or(("", target));
        Self::new(domain, name, 0)
    }

    /// A name as users write it, without `torch.ops.` or `ai.onnx.`, and with `.` for `::`.
    pub(crate) fn plain(name: &str) -> String {
        let name = name.replace("::", ".");
        let standard = name.strip_prefix("ai.onnx.").filter(|rest| !rest.contains('.'));
        standard.or(name.strip_prefix("torch.ops.")).unwrap_or(&name).into()
    }

    /// Its plain names: in full, and then without the overload.
    pub(crate) fn spellings(&self) -> impl Iterator<Item = String> {
        let packet = self.name.split_once('.').map(|(packet, _)| format!("{}.{packet}", self.domain));
        std::iter::once(self.to_string()).chain(packet)
    }

    /// Whether a user who writes `name` means it: `aten.add.Tensor`, `aten.add`, `aten::add` or `Add`.
    pub(crate) fn is_called(&self, name: &str) -> bool {
        let name = Self::plain(name);
        self.spellings().any(|spelling| spelling == name)
    }
}

impl fmt::Display for OpName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.domain.is_empty() { f.write_str(&self.name) } else { write!(f, "{}.{}", self.domain, self.name) }
    }
}

/// A tensor, size or object that flows through a graph.
#[derive(Clone, Debug)]
pub struct Value {
    pub(crate) name: Arc<str>,
    pub(crate) block: BlockId,
    /// Its place among the values of its block.
    pub(crate) slot: u32,
    pub(crate) producer: Option<NodeId>,
    /// What the file says of it.
    pub(crate) declared: Option<Arc<Fact>>,
    pub(crate) weight: Option<Arc<Tensor>>,
    /// Whether rules may rely on the contents of its weight.
    pub(crate) constant: bool,
    /// If its weight is only a default, the type of what the caller may pass in its place.
    pub(crate) input_type: Option<Arc<Fact>>,
    /// The value that it was, or is a piece of, in the graph as the file gave it. One that an edit made has none.
    pub(crate) origin: Option<ValueId>,
}

impl Value {
    /// One that nothing gives yet, and that no file has.
    pub(crate) fn new(name: Arc<str>, block: BlockId) -> Self {
        let (producer, declared, weight, input_type, origin) = Default::default();
        Self { name, block, slot: 0, producer, declared, weight, constant: false, input_type, origin }
    }

    /// Its name, which is unique in its block.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The block that defines it.
    pub fn block(&self) -> BlockId {
        self.block
    }

    /// The node that gives it, unless it is an input of its block.
    pub fn producer(&self) -> Option<NodeId> {
        self.producer
    }

    /// The tensor of the file that it stands for, if it is a weight.
    pub fn weight(&self) -> Option<&Tensor> {
        self.weight.as_deref()
    }
}

/// One call of an operator.
#[derive(Clone, Debug)]
pub struct Node {
    pub(crate) op: OpId,
    pub(crate) name: Option<Arc<str>>,
    pub(crate) arguments: Box<[Argument]>,
    pub(crate) outputs: SmallVec<[Option<ValueId>; 2]>,
    pub(crate) inputs: SmallVec<[ValueId; 4]>,
    pub(crate) subgraphs: Box<[BlockId]>,
    pub(crate) block: BlockId,
    pub(crate) position: u32,
    pub(crate) metadata: Metadata,
    /// The node that it is a copy of, in the graph as the file gave it. An edit may have changed its name, arguments and
    /// results, but not its operator. One that an edit made has none.
    pub(crate) origin: Option<NodeId>,
}

impl Node {
    /// Its arguments as the file gives them. Those left at their defaults are absent.
    pub fn arguments(&self) -> &[Argument] {
        &self.arguments
    }

    /// Its results, flattened. One that is `None` or left out keeps its place.
    pub fn outputs(&self) -> &[Option<ValueId>] {
        &self.outputs
    }

    /// Every value in its arguments, then the outer values that its subgraphs capture.
    pub fn inputs(&self) -> &[ValueId] {
        &self.inputs
    }

    /// The subgraphs in its arguments.
    pub fn subgraphs(&self) -> &[BlockId] {
        &self.subgraphs
    }

    /// The block that holds it.
    pub fn block(&self) -> BlockId {
        self.block
    }

    /// Its place in its block, in the file's order.
    pub fn position(&self) -> usize {
        self.position as usize
    }

    /// Its module path and stack trace.
    pub fn provenance(&self) -> Provenance {
        self.metadata.decode()
    }

    pub(crate) fn results(&self) -> impl Iterator<Item = ValueId> + '_ {
        self.outputs.iter().flatten().copied()
    }
}

/// The top level of a graph, or a subgraph.
#[derive(Clone, Debug, Default)]
pub struct Block {
    pub(crate) name: Arc<str>,
    pub(crate) inputs: Vec<Arg>,
    /// Weights that a subgraph brings itself. They are not among its inputs.
    pub(crate) constants: Vec<ValueId>,
    pub(crate) outputs: Vec<Arg>,
    pub(crate) nodes: Vec<NodeId>,
    /// The file's order if that is valid, else the valid order nearest to it.
    pub(crate) sorted: Vec<NodeId>,
    pub(crate) captures: Vec<ValueId>,
    /// The values that it defines.
    pub(crate) values: Vec<ValueId>,
    pub(crate) by_name: NameMap<ValueId>,
}

impl Block {
    /// Its name in the file.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its inputs: values, and a literal for each constant input. At the top level the weights are among them.
    pub fn inputs(&self) -> &[Arg] {
        &self.inputs
    }

    /// Its outputs: values, literals and `None`s.
    pub fn outputs(&self) -> &[Arg] {
        &self.outputs
    }

    /// Its nodes, in the file's order.
    pub fn nodes(&self) -> &[NodeId] {
        &self.nodes
    }

    /// The values that it defines.
    pub fn values(&self) -> &[ValueId] {
        &self.values
    }

    /// The values of outer blocks that it, or a subgraph of it, reads.
    pub fn captures(&self) -> &[ValueId] {
        &self.captures
    }

    /// The value of that name, among those that it defines.
    pub fn find(&self, name: &str) -> Option<ValueId> {
        self.by_name.get(name).copied()
    }

    pub(crate) fn input_values(&self) -> impl Iterator<Item = ValueId> + '_ {
        self.inputs.iter().flat_map(Arg::values)
    }

    pub(crate) fn output_values(&self) -> impl Iterator<Item = ValueId> + '_ {
        self.outputs.iter().flat_map(Arg::values)
    }
}

/// A model's computation. Index it with a [`ValueId`], [`NodeId`] or [`BlockId`] of its own.
#[derive(Clone, Debug)]
pub struct Graph {
    pub(crate) dialect: Dialect,
    pub(crate) values: Table<ValueId, Value>,
    pub(crate) nodes: Table<NodeId, Node>,
    pub(crate) blocks: Table<BlockId, Block>,
    pub(crate) ops: Table<OpId, OpName>,
}

impl Graph {
    /// The top level.
    pub fn root(&self) -> &Block {
        &self.blocks[BlockId::ROOT]
    }

    /// The operator that a node calls.
    pub fn op(&self, node: NodeId) -> &OpName {
        &self.ops[self.nodes[node].op]
    }

    /// A node's own name, or else that of its first result.
    pub fn node_name(&self, node: NodeId) -> &str {
        let node = &self.nodes[node];
        node.name.as_deref().or_else(|| node.results().next().map(|value| self[value].name())).unwrap_or("")
    }

    /// A node for an error or a message: `node 41 (add_3, aten.add.Tensor)`.
    pub(crate) fn describe(&self, id: NodeId) -> Location {
        let node = &self[id];
        Location::Node {
            position: node.position(),
            subgraph: (node.block != BlockId::ROOT).then(|| self[node.block].name().into()),
            name: self.node_name(id).into(),
            operator: self.op(id).to_string(),
        }
    }
}

index!(Graph { ValueId => values: Value, NodeId => nodes: Node, BlockId => blocks: Block });

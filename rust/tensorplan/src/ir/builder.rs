//! The only way to make a [`Graph`]. It refuses a name defined twice, a value that nothing defines or that is out of
//! scope, and a cycle. Nodes may come in any order, once the values that they mention are defined.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::{
    Arg, Argument, Block, BlockId, Dialect, Fact, Graph, Metadata, Node, NodeId, OpId, OpName, Tensor, Value, ValueId,
};
use crate::error::{Result, bail, ensure, err};
use crate::limits::Limits;
use crate::table::Table;

pub(crate) struct NewNode {
    pub op: OpId,
    /// May be left out where it is that of the first result.
    pub name: Option<Arc<str>>,
    pub arguments: Vec<Argument>,
    pub outputs: SmallVec<[Option<ValueId>; 2]>,
    pub metadata: Metadata,
}

#[derive(Clone)]
pub(crate) struct GraphBuilder {
    graph: Graph,
    limits: Limits,
    op_ids: FxHashMap<OpName, OpId>,
    /// The blocks under construction, innermost last, and whether each sees the names of the one before it.
    open: Vec<(BlockId, bool)>,
    /// Subgraphs that are closed and that no node has taken yet, with the block around each.
    loose: FxHashMap<BlockId, BlockId>,
}

impl GraphBuilder {
    /// A builder with the top level open.
    pub(crate) fn new(dialect: Dialect, limits: &Limits) -> Self {
        let blocks = [Block { name: "main".into(), ..Block::default() }].into_iter().collect();
        Self {
            graph: Graph { dialect, values: Table::default(), nodes: Table::default(), blocks, ops: Table::default() },
            limits: *limits,
            op_ids: FxHashMap::default(),
            open: vec![(BlockId::ROOT, false)],
            loose: FxHashMap::default(),
        }
    }

    /// What has been built so far. Open blocks are not yet sorted.
    pub(crate) fn graph(&self) -> &Graph {
        &self.graph
    }

    fn current(&self) -> BlockId {
        self.open.last().map_or(BlockId::ROOT, |open| open.0)
    }

    fn block(&mut self) -> &mut Block {
        let current = self.current();
        &mut self.graph.blocks[current]
    }

    /// Makes room for this many more values in the current block.
    pub(crate) fn reserve(&mut self, values: usize) {
        self.block().by_name.reserve(values);
    }

    pub(crate) fn operator(&mut self, name: OpName) -> Result<OpId> {
        Ok(match self.op_ids.entry(name) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => {
                let id = self.graph.ops.push(new.key().clone())?;
                *new.insert(id)
            }
        })
    }

    /// A new value of the current block. It must become an input, a constant or a node's output.
    pub(crate) fn define(&mut self, name: &str) -> Result<ValueId> {
        self.define_shared(name.into())
    }

    /// [`Self::define`], with a name that another graph has too.
    pub(crate) fn define_shared(&mut self, name: Arc<str>) -> Result<ValueId> {
        let current = self.current();
        let Graph { values, blocks, .. } = &mut self.graph;
        let block = &mut blocks[current];
        let indexmap::map::Entry::Vacant(entry) = block.by_name.entry(name.clone()) else {
            bail!(Graph, "{name:?} is defined twice")
        };
        let slot = u32::try_from(block.values.len()).unwrap_or(u32::MAX);
        let origin = u32::try_from(values.len()).ok().map(ValueId);
        let id = values.push(Value { slot, origin, ..Value::new(name, current) })?;
        entry.insert(id);
        block.values.push(id);
        Ok(id)
    }

    /// The value of that name in the current block, or in an outer one that it sees.
    pub(crate) fn find(&self, name: &str) -> Option<ValueId> {
        for &(block, sees_outer) in self.open.iter().rev() {
            let found = self.graph[block].find(name);
            if found.is_some() || !sees_outer {
                return found;
            }
        }
        None
    }

    pub(crate) fn lookup(&self, name: &str) -> Result<ValueId> {
        self.find(name).ok_or_else(|| err!(Graph, "it reads {name:?}, which nothing defines"))
    }

    /// Records what the file says of a value.
    pub(crate) fn declare(&mut self, value: ValueId, fact: Arc<Fact>) -> Result<()> {
        let entry = &mut self.graph.values[value];
        self.limits.check_rank(fact.rank().unwrap_or(0)).map_err(|error| error.at_value(&entry.name))?;
        let strides_fit = fact.strides().is_none_or(|strides| Some(strides.len()) == fact.rank());
        ensure!(strides_fit, Graph, "{} has not one stride for each dim", entry.name);
        let negative = |dims: &[crate::sym::Expr]| dims.iter().any(|dim| dim.range().max < 0 || dim.is_float());
        ensure!(!fact.shape().is_some_and(negative), Graph, "{} has a size that is negative or not whole", entry.name);
        ensure!(!fact.strides().is_some_and(negative), Graph, "{} has a negative stride", entry.name);
        entry.declared = Some(fact);
        Ok(())
    }

    /// Ties an input to a tensor of the file. `constant` lets rules read its contents.
    pub(crate) fn set_weight(&mut self, value: ValueId, tensor: Arc<Tensor>, constant: bool) -> Result<()> {
        let entry = &mut self.graph.values[value];
        self.limits.check_rank(tensor.shape().len()).map_err(|error| error.at_value(&entry.name))?;
        (entry.weight, entry.constant) = (Some(tensor), constant);
        Ok(())
    }

    /// Makes a weight a mere default, in whose place the caller may pass a tensor of that type.
    pub(crate) fn allow_override(&mut self, value: ValueId, input_type: Arc<Fact>) {
        self.graph.values[value].input_type = Some(input_type);
    }

    /// Values and nodes are their own origins, unless they are copies.
    pub(crate) fn set_value_origin(&mut self, value: ValueId, origin: Option<ValueId>) {
        self.graph.values[value].origin = origin;
    }

    pub(crate) fn set_node_origin(&mut self, node: NodeId, origin: Option<NodeId>) {
        self.graph.nodes[node].origin = origin;
    }

    /// The next input of the current block: a value that it defines, or a literal.
    pub(crate) fn add_input(&mut self, input: Arg) {
        self.block().inputs.push(input);
    }

    /// A weight that a subgraph brings itself, such as an ONNX initializer.
    pub(crate) fn add_constant(&mut self, value: ValueId, tensor: Arc<Tensor>) -> Result<()> {
        self.block().constants.push(value);
        self.set_weight(value, tensor, true)
    }

    fn is_visible(&self, value: ValueId) -> bool {
        self.graph.values.get(value).is_some_and(|value| self.open.iter().rev().any(|open| open.0 == value.block))
    }

    pub(crate) fn add_node(&mut self, new: NewNode) -> Result<NodeId> {
        self.limits.check_nodes(self.graph.nodes.len() + 1)?;
        let block = self.current();
        let (mut inputs, mut subgraphs) = (SmallVec::new(), Vec::new());
        for argument in &new.arguments {
            argument.arg.for_each_leaf(&mut |leaf| match leaf {
                Arg::Value(value) => inputs.push(*value),
                Arg::Graph(subgraph) => subgraphs.push(*subgraph),
                _ => {}
            });
        }
        for subgraph in &subgraphs {
            ensure!(self.loose.remove(subgraph) == Some(block), Graph, "a subgraph belongs to another node");
            inputs.extend_from_slice(&self.graph[*subgraph].captures);
        }
        ensure!(inputs.iter().all(|&value| self.is_visible(value)), Graph, "a node reads a value that is out of scope");
        let NewNode { op, name, arguments, outputs, metadata } = new;
        let position = u32::try_from(self.block().nodes.len()).unwrap_or(u32::MAX);
        let (arguments, subgraphs) = (arguments.into(), subgraphs.into());
        let id = self.graph.nodes.push(Node {
            op,
            name,
            arguments,
            outputs,
            inputs,
            subgraphs,
            block,
            position,
            metadata,
            origin: u32::try_from(self.graph.nodes.len()).ok().map(NodeId),
        })?;
        for result in self.graph.nodes[id].results() {
            let value = &mut self.graph.values[result];
            ensure!(
                value.block == block && value.producer.replace(id).is_none(),
                Graph,
                "{:?} is defined twice",
                value.name
            );
        }
        self.block().nodes.push(id);
        Ok(id)
    }

    /// Starts a subgraph. With `sees_outer`, names that it does not define are looked up around it.
    pub(crate) fn open_block(&mut self, name: &str, sees_outer: bool) -> Result<()> {
        self.limits.check_nesting_depth(self.open.len())?;
        self.limits.check_nodes(self.graph.blocks.len())?;
        let block = self.graph.blocks.push(Block { name: name.into(), ..Block::default() })?;
        self.open.push((block, sees_outer));
        Ok(())
    }

    /// Ends the innermost subgraph. Exactly one node of the block around it must then take it as an argument.
    pub(crate) fn close_block(&mut self, outputs: Vec<Arg>) -> Result<BlockId> {
        ensure!(self.open.len() > 1, Graph, "no subgraph is open");
        let block = self.seal(outputs)?;
        self.open.pop();
        self.loose.insert(block, self.current());
        Ok(block)
    }

    pub(crate) fn finish(mut self, outputs: Vec<Arg>) -> Result<Graph> {
        ensure!(self.open.len() == 1 && self.loose.is_empty(), Graph, "a subgraph is unfinished or belongs to no node");
        self.seal(outputs)?;
        Ok(self.graph)
    }

    fn seal(&mut self, outputs: Vec<Arg>) -> Result<BlockId> {
        self.block().outputs = outputs;
        let (id, graph) = (self.current(), &self.graph);
        let block = &graph[id];
        ensure!(block.output_values().all(|value| self.is_visible(value)), Graph, "an output is out of scope");
        let mut given = FxHashSet::default();
        for input in block.input_values().chain(block.constants.iter().copied()) {
            let Value { name, block, producer, .. } = &graph[input];
            ensure!(*block == id && producer.is_none() && given.insert(input), Graph, "{name:?} is defined twice");
        }
        if let Some(&orphan) =
            block.values.iter().find(|value| graph[**value].producer.is_none() && !given.contains(value))
        {
            bail!(Graph, "nothing gives the value {:?}", graph[orphan].name);
        }
        let read = block.nodes.iter().flat_map(|&node| graph[node].inputs.iter().copied()).chain(block.output_values());
        let mut captures: Vec<_> = read.filter(|&value| graph[value].block != id).collect();
        captures.sort_unstable();
        captures.dedup();
        let sorted = self.sort(block)?;
        (self.block().captures, self.block().sorted) = (captures, sorted);
        Ok(id)
    }

    fn sort(&self, block: &Block) -> Result<Vec<NodeId>> {
        let graph = &self.graph;
        let edges = block.nodes.iter().map(|&node| &graph[node]).flat_map(|node| {
            let producers =
                node.inputs.iter().filter_map(|&value| graph[value].producer).map(|producer| &graph[producer]);
            producers.filter(|producer| producer.block == node.block).map(|producer| (producer.position, node.position))
        });
        if edges.clone().all(|(from, to)| from < to) {
            return Ok(block.nodes.clone());
        }
        let order = crate::order::sort_edges(block.nodes.len(), &edges.collect::<Vec<_>>()).map_err(|cycle| {
            let members = cycle.members.iter().chain(cycle.members.first()).take(50);
            let names: Vec<_> = members.map(|&member| graph.node_name(block.nodes[member as usize])).collect();
            err!(Cycle, "the graph has a cycle: {}", names.join(" -> "))
        })?;
        Ok(order.into_iter().map(|position| block.nodes[position as usize]).collect())
    }
}

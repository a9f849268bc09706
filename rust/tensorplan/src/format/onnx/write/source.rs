//! The messages of the source file, by the values and nodes that the reader made of them.

use bytes::Bytes;
use rustc_hash::FxHashMap;

use super::{tag, wire};
use crate::error::Result;
use crate::format::Writing;
use crate::format::onnx::functions::Functions;
use crate::format::onnx::proto::{self, decode};
use crate::ir::{Arg, BlockId, Graph, Metadata, Node, ValueId};

/// The argument in which a call holds its copy of a function's body.
pub(super) const BODY: &str = "$body";

/// A built model has no file, which then counts as one of no bytes.
pub(super) struct Source {
    pub bytes: Bytes,
    pub header: proto::Model,
    pub functions: Functions,
    /// The top-level graph.
    pub root: Bytes,
    /// By the values of the graph as the file gave it.
    pub mentions: FxHashMap<ValueId, Mentions>,
}

impl Source {
    pub(super) fn of(model: &Writing) -> Result<Self> {
        let bytes = model.loaded.source.clone().unwrap_or_default();
        let header: proto::Model = decode(&bytes)?;
        let functions = Functions::new(&header.functions)?;
        let root = wire::content(&bytes, tag::MODEL_GRAPH)?;
        let mut source = Self { bytes, header, functions, root, mentions: FxHashMap::default() };
        if let Some(original) = model.original {
            source.mentions = mentions(original, &source)?;
        }
        Ok(source)
    }
}

/// What the file says of one value.
#[derive(Default)]
pub(super) struct Mentions {
    /// With its place among the inputs of its graph.
    pub input: Option<(usize, Bytes)>,
    pub output: Option<Bytes>,
    pub value_info: Option<Bytes>,
    pub initializer: Option<Bytes>,
    pub sparse_initializer: Option<Bytes>,
}

impl Mentions {
    pub(super) fn any_type(&self) -> Option<&Bytes> {
        self.output.as_ref().or(self.input.as_ref().map(|(_, info)| info)).or(self.value_info.as_ref())
    }
}

pub(super) fn message_of(node: &Node) -> Option<&Bytes> {
    match &node.metadata {
        Metadata::Encoded(message, _) => Some(message),
        Metadata::None => None,
    }
}

pub(super) fn keyword<'a>(node: &'a Node, name: &[u8]) -> Option<&'a Arg> {
    node.arguments.iter().find(|given| given.keyword && given.name.as_bytes() == name).map(|given| &given.arg)
}

pub(super) fn blocks_in(arg: &Arg) -> Vec<BlockId> {
    let mut blocks = Vec::new();
    arg.for_each_leaf(&mut |leaf| {
        if let Arg::Graph(block) = leaf {
            blocks.push(*block);
        }
    });
    blocks
}

fn mentions(graph: &Graph, source: &Source) -> Result<FxHashMap<ValueId, Mentions>> {
    let mut index = Index { graph, found: FxHashMap::default() };
    index.add_graph(BlockId::ROOT, &source.root)?;
    for (_, node) in graph.nodes.iter().filter(|(_, node)| !node.subgraphs.is_empty()) {
        let Some(message) = message_of(node) else { continue };
        let call: proto::Node = decode(message)?;
        for attribute in &call.attribute {
            let attribute: proto::Attribute = decode(attribute)?;
            let blocks = keyword(node, &attribute.name).map(blocks_in).unwrap_or_default();
            let mut pairs = blocks.into_iter().zip(attribute.g.iter().chain(&attribute.graphs));
            pairs.try_for_each(|(block, message)| index.add_graph(block, message))?;
        }
        let function = source.functions.called_by(&call).and_then(|(place, _)| source.header.functions.get(place));
        if let Some((function, Arg::Graph(body))) = function.zip(keyword(node, BODY.as_bytes())) {
            for info in wire::contents(function, tag::FUNCTION_VALUE_INFO)? {
                index.of(*body, &wire::content(&info, tag::INFO_NAME)?, |found| found.value_info = Some(info));
            }
        }
    }
    Ok(index.found)
}

struct Index<'a> {
    graph: &'a Graph,
    found: FxHashMap<ValueId, Mentions>,
}

impl Index<'_> {
    fn of(&mut self, block: BlockId, name: &[u8], add: impl FnOnce(&mut Mentions)) {
        if let Some(value) = str::from_utf8(name).ok().and_then(|name| self.graph[block].find(name)) {
            add(self.found.entry(value).or_default());
        }
    }

    fn add_graph(&mut self, block: BlockId, graph: &Bytes) -> Result<()> {
        let info_name = |info: &Bytes| decode::<proto::ValueInfo>(info).map(|info| info.name);
        let tensor_name = |tensor: &Bytes| decode::<proto::Tensor>(tensor).map(|tensor| tensor.name);
        for (place, field) in wire::fields(graph)?.into_iter().enumerate() {
            let Some(message) = field.content else { continue };
            match field.tag {
                tag::GRAPH_INPUT => self.of(block, &info_name(&message)?, |found| found.input = Some((place, message))),
                tag::GRAPH_OUTPUT => self.of(block, &info_name(&message)?, |found| found.output = Some(message)),
                tag::GRAPH_VALUE_INFO => {
                    self.of(block, &info_name(&message)?, |found| found.value_info = Some(message));
                }
                tag::GRAPH_INITIALIZER => {
                    self.of(block, &tensor_name(&message)?, |found| found.initializer = Some(message));
                }
                tag::GRAPH_SPARSE_INITIALIZER => {
                    let name = tensor_name(&decode::<proto::SparseTensor>(&message)?.values)?;
                    self.of(block, &name, |found| found.sparse_initializer = Some(message));
                }
                _ => {}
            }
        }
        Ok(())
    }
}

/// Compares parts of a graph with what they were in the file.
pub(super) struct Comparison<'a> {
    pub graph: &'a Graph,
    pub original: &'a Graph,
}

impl Comparison<'_> {
    pub(super) fn same_arg(&self, now: &Arg, before: &Arg) -> bool {
        match (now, before) {
            (Arg::Value(now), Arg::Value(before)) => self.same_value(*now, *before),
            (Arg::Graph(now), Arg::Graph(before)) => self.same_block(*now, *before),
            (Arg::List(now), Arg::List(before)) => self.same_args(now, before),
            (Arg::Float(now), Arg::Float(before)) => now.to_bits() == before.to_bits(),
            _ => now == before,
        }
    }

    fn same_args(&self, now: &[Arg], before: &[Arg]) -> bool {
        pairwise(now, before, |now, before| self.same_arg(now, before))
    }

    fn same_value(&self, now: ValueId, before: ValueId) -> bool {
        let (value, original) = (&self.graph[now], &self.original[before]);
        value.name == original.name && value.weight == original.weight
    }

    fn same_block(&self, now: BlockId, before: BlockId) -> bool {
        let (now, before) = (&self.graph[now], &self.original[before]);
        self.same_args(&now.inputs, &before.inputs)
            && self.same_args(&now.outputs, &before.outputs)
            && pairwise(&now.constants, &before.constants, |now, before| self.same_value(*now, *before))
            && pairwise(&now.sorted, &before.sorted, |&now, &before| {
                self.graph[now].origin == Some(before) && self.same_node(&self.graph[now], &self.original[before])
            })
    }

    fn same_node(&self, now: &Node, before: &Node) -> bool {
        let same_output = |now: &Option<ValueId>, before: &Option<ValueId>| match (now, before) {
            (Some(now), Some(before)) => self.same_value(*now, *before),
            _ => now.is_none() && before.is_none(),
        };
        pairwise(&now.outputs, &before.outputs, same_output)
            && pairwise(&now.arguments, &before.arguments, |now, before| {
                now.name == before.name && self.same_arg(&now.arg, &before.arg)
            })
    }
}

fn pairwise<T>(a: &[T], b: &[T], same: impl Fn(&T, &T) -> bool) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b))
}

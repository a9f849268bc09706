//! The messages of the source file, by the values and nodes that the reader made of them.

use bytes::Bytes;
use rustc_hash::FxHashMap;

use super::tag;
use super::wire::{self, Message};
use crate::error::Result;
use crate::format::Writing;
use crate::format::onnx::BODY;
use crate::format::onnx::functions::Functions;
use crate::format::onnx::proto::{self, decode};
use crate::format::writing::blocks_in;
use crate::ir::{Arg, BlockId, Graph, Metadata, Node, ValueId};

/// A built model has no file, which then counts as one of no bytes.
pub(super) struct Source {
    pub bytes: Bytes,
    pub header: proto::Model,
    pub functions: Functions,
    /// The top-level graph, without its nodes and initializers.
    pub root: Bytes,
    /// By the values of the graph as the file gave it.
    pub mentions: FxHashMap<ValueId, Mentions>,
}

impl Source {
    pub(super) fn of(model: &Writing) -> Result<Self> {
        let bytes = model.loaded.source.clone().unwrap_or_default();
        let header: proto::Model = decode(&bytes)?;
        let functions = Functions::new(&header.functions)?;
        // A graph that is given in parts counts as those joined. Its weights are not copied for that.
        let parts = wire::contents(&bytes, tag::MODEL_GRAPH)?;
        let mut root = Message::default();
        for part in &parts {
            root = root.and(wire::replace(part, [tag::GRAPH_NODE, tag::GRAPH_INITIALIZER].map(wire::none))?);
        }
        let root = root.into();
        let mut source = Self { bytes, header, functions, root, mentions: FxHashMap::default() };
        if let Some(original) = model.original {
            source.mentions = mentions(original, &parts, &source)?;
        }
        Ok(source)
    }
}

/// What the file says of one value.
#[derive(Default)]
pub(super) struct Mentions {
    /// With a number that orders the inputs of its graph.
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

fn mentions(graph: &Graph, root: &[Bytes], source: &Source) -> Result<FxHashMap<ValueId, Mentions>> {
    let mut index = Index { graph, found: FxHashMap::default(), fields_seen: 0 };
    root.iter().try_for_each(|part| index.add_graph(BlockId::ROOT, part))?;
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
    fields_seen: usize,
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
        for field in wire::fields(graph)? {
            let place = self.fields_seen;
            self.fields_seen += 1;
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

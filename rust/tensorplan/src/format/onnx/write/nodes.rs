//! Nodes, with their subgraphs and the functions that they call. A node takes its name, inputs and outputs from the IR,
//! and all else from its message in the file, if it has one.

use std::borrow::Cow;

use bytes::Bytes;
use rustc_hash::FxHashSet;

use super::data::Holder;
use super::source::{keyword, message_of};
use super::wire::{self, Message, all, one};
use super::{Writer, attributes, tag};
use crate::error::{Result, bail, ensure, err};
use crate::format::onnx::BODY;
use crate::format::onnx::proto::{self, decode};
use crate::format::writing::blocks_in;
use crate::ir::{Arg, BlockId, Node, NodeId, OpName};

/// The opset of `ai.onnx` for a model that needs one and has none.
pub(super) const DEFAULT_OPSET: i64 = 18;

/// The nodes of a block, and the names under which it gives its outputs.
pub(super) struct Body {
    pub nodes: Vec<Message>,
    pub outputs: Vec<String>,
}

impl Writer<'_> {
    pub(super) fn body(&mut self, id: BlockId, is_function: bool) -> Result<Body> {
        let model = self.model;
        let graph = model.graph;
        let is_edited = model.changes.is_some();
        let mut nodes = Vec::new();
        let mut names = FxHashSet::default();
        for &node in model.order(id) {
            // ONNX Runtime refuses two nodes of one name.
            let name = graph[node].name.as_deref().map(|name| match is_edited && !names.insert(name) {
                true => Cow::Owned(self.unique(name)),
                false => Cow::Borrowed(name),
            });
            nodes.push(self.node(node, name.as_deref()).map_err(|error| error.within(graph.describe(node)))?);
        }
        let mut outputs = Vec::new();
        let mut given = FxHashSet::default();
        for output in &graph[id].outputs {
            let value = output.as_value().ok_or_else(|| err!(Unsupported, "an output of an ONNX graph is no value"))?;
            let mut name = graph[value].name().to_owned();
            // Runtimes want each output of a subgraph to be a value of its own, and that of a function a node's result.
            let is_own = graph[value].block == id && given.insert(value);
            if is_edited && id != BlockId::ROOT && (!is_own || (is_function && graph[value].producer.is_none())) {
                name = self.unique(&name);
                self.import(&OpName::new("", "Identity", DEFAULT_OPSET));
                let copy = Message::default().with(tag::NODE_INPUT, graph[value].name()).with(tag::NODE_OUTPUT, &*name);
                nodes.push(copy.with(tag::NODE_OPERATOR, "Identity"));
            }
            outputs.push(name);
        }
        Ok(Body { nodes, outputs })
    }

    fn node(&mut self, id: NodeId, name: Option<&str>) -> Result<Message> {
        let graph = self.model.graph;
        let node = &graph[id];
        let op = graph.op(id);
        let original = self.model.node_origin(id).map(|(_, original)| original);
        let source = original.and_then(message_of).cloned().unwrap_or_default();
        if self.model.changes.is_none() && node.subgraphs.is_empty() {
            return self.data.copy(Holder::Node, &source);
        }
        self.import(op);
        let call: proto::Node = decode(&source)?;
        let inputs = node.arguments.iter().filter(|given| !given.keyword).map(|given| match given.arg {
            Arg::Value(value) => Ok(graph[value].name()),
            Arg::None => Ok(""),
            _ => Err(err!(Unsupported, "an input of an ONNX node must be a value")),
        });
        let outputs = node.outputs.iter().map(|output| output.map_or("", |value| graph[value].name()));
        let mut fields = vec![
            all(tag::NODE_INPUT, inputs.collect::<Result<Vec<_>>>()?),
            all(tag::NODE_OUTPUT, outputs),
            all(tag::NODE_ATTRIBUTE, self.attributes(id, original, &call)?),
        ];
        if name != original.and_then(|original| original.name.as_deref()) {
            fields.push(all(tag::NODE_NAME, name));
        }
        if original.is_none() {
            fields.push(one(tag::NODE_OPERATOR, &*op.name));
            fields.push(all(tag::NODE_DOMAIN, Some(&*op.domain).filter(|domain| !domain.is_empty())));
        }
        if let Some(body @ Arg::Graph(block)) = keyword(node, BODY.as_bytes())
            && !self.is_unchanged(body, original, BODY.as_bytes())
        {
            fields.push(one(tag::NODE_OPERATOR, &*self.specialise(node, &call, *block)?));
        }
        wire::replace(&source, fields)
    }

    /// Whether a node's attribute of that name was the same in the file.
    fn is_unchanged(&self, now: &Arg, original: Option<&Node>, name: &[u8]) -> bool {
        original.and_then(|original| keyword(original, name)).is_some_and(|before| self.model.is_same(now, before))
    }

    fn attributes(&mut self, id: NodeId, original: Option<&Node>, call: &proto::Node) -> Result<Vec<Message>> {
        let node = &self.model.graph[id];
        let mut written = Vec::new();
        let mut seen = FxHashSet::default();
        for message in &call.attribute {
            let attribute: proto::Attribute = decode(message)?;
            let name = &attribute.name;
            seen.insert(name.clone());
            let is_reference = !attribute.ref_attr_name.is_empty();
            match keyword(node, name) {
                // The reader leaves out the graphs that a function is passed, and references that nothing binds.
                None if original.is_some_and(|original| keyword(original, name).is_some()) => {}
                None => written.push(self.data.copy(Holder::Attribute, message)?),
                Some(arg) if (is_reference || blocks_in(arg).is_empty()) && self.is_unchanged(arg, original, name) => {
                    written.push(self.data.copy(Holder::Attribute, message)?);
                }
                Some(arg) if is_reference && !blocks_in(arg).is_empty() => {
                    bail!(Unsupported, "an edit of a graph that is passed to a function cannot be saved")
                }
                Some(arg) => written.push(attributes::encode(self, id, proto::text(name)?, arg, Some(message))?),
            }
        }
        for given in node.arguments.iter().filter(|given| given.keyword && *given.name != *BODY) {
            if !seen.contains(given.name.as_bytes()) && given.arg != Arg::None {
                written.push(attributes::encode(self, id, &given.name, &given.arg, None)?);
            }
        }
        Ok(written)
    }

    /// Adds a function for one call whose copy of the body was edited, and gives its name.
    fn specialise(&mut self, node: &Node, call: &proto::Node, block: BlockId) -> Result<String> {
        let graph = self.model.graph;
        let (place, function) =
            self.source.functions.called_by(call).ok_or_else(|| err!(Graph, "it calls no function"))?;
        let source = self.source.header.functions.get(place).cloned().unwrap_or_default();
        ensure!(graph[block].constants.is_empty(), Unsupported, "a function cannot have initializers");
        let name = self.unique(&function.name());
        let mut given = graph[block].input_values().map(|value| graph[value].name());
        let mut inputs = Vec::new();
        for (position, unused) in function.proto.input.iter().enumerate() {
            let is_given = node.arguments.get(position).is_some_and(|given| !given.keyword && given.arg != Arg::None);
            inputs.push(if is_given { given.next().unwrap_or_default().into() } else { Message::from(unused) });
        }
        let body = self.body(block, true)?;
        let value_info = self.model.changes.as_ref().map(|changes| self.value_info(changes, block)).transpose()?;
        let defaults = function.proto.attribute_proto.iter().map(|default| self.data.copy(Holder::Attribute, default));
        let fields = [
            all(tag::FUNCTION_DEFAULT, defaults.collect::<Result<Vec<_>>>()?),
            one(tag::FUNCTION_NAME, &*name),
            all(tag::FUNCTION_INPUT, inputs),
            all(tag::FUNCTION_OUTPUT, body.outputs.iter().map(String::as_str)),
            all(tag::FUNCTION_NODE, body.nodes),
            all(tag::FUNCTION_OPSET, self.imports(&source, tag::FUNCTION_OPSET)?),
            all(tag::FUNCTION_VALUE_INFO, value_info.iter().flatten()),
        ];
        self.new_functions.push(wire::replace(&source, fields)?);
        Ok(name)
    }

    /// A graph, made from its message in the file or from no bytes. `owner` is the node that runs it.
    pub(super) fn graph(&mut self, id: BlockId, source: &Bytes, owner: Option<NodeId>) -> Result<Message> {
        let graph = self.model.graph;
        let body = self.body(id, false)?;
        let mut declarations = match &self.model.changes {
            Some(changes) => self.declarations(changes, id, &body.outputs, owner)?,
            None => super::values::Declarations::of(source)?,
        };
        if let Some((facts, types)) = self.shapes.as_ref().filter(|_| id == BlockId::ROOT) {
            self.fill_in(&mut declarations, facts, types)?;
        }
        let mut fields = vec![all(tag::GRAPH_NODE, body.nodes)];
        fields.extend(self.initializers(id)?);
        fields.extend(declarations.fields());
        if source.is_empty() && self.model.changes.is_some() {
            fields.push(one(tag::GRAPH_NAME, Some(graph[id].name()).filter(|name| !name.is_empty()).unwrap_or("body")));
        }
        wire::replace(source, fields)
    }
}

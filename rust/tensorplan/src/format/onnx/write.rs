//! A copy of a model with its shapes filled in. Only top-level types change, and only in what the facts know.

use bytes::Bytes;
use rustc_hash::{FxHashMap, FxHashSet};

use super::external::Location;
use super::proto::{self, decode};
use super::wire::{contents, edit, edit_one, put_bytes, put_int, without};
use crate::error::{Result, ensure};
use crate::ir::{Fact, ValueKind};
use crate::ops::onnx::code_of;
use crate::sym::{Expr, Symbol, is_identifier};

/// Field numbers, each after the message that has it.
mod tag {
    pub const MODEL_GRAPH: u32 = 7;
    pub const GRAPH_INPUT: u32 = 11;
    pub const GRAPH_OUTPUT: u32 = 12;
    pub const GRAPH_VALUE_INFO: u32 = 13;
    pub const INFO_NAME: u32 = 1;
    pub const INFO_TYPE: u32 = 2;
    pub const TYPE_TENSOR: u32 = 1;
    pub const TYPE_SEQUENCE: u32 = 4;
    pub const TYPE_OPTIONAL: u32 = 9;
    pub const CONTAINER_ELEMENT: u32 = 1;
    pub const TENSOR_DTYPE: u32 = 1;
    pub const TENSOR_SHAPE: u32 = 2;
    pub const SHAPE_DIM: u32 = 1;
    pub const DIM_VALUE: u32 = 1;
    pub const DIM_PARAM: u32 = 2;
}

/// The file with the types of its top-level values set to `facts`, in which `name_of` names each symbol.
/// An input that is among them gets names for its unnamed dims, since the other shapes refer to those.
pub(crate) fn with_shapes(
    original: &Bytes,
    facts: &[(&str, &Fact)],
    name_of: &dyn Fn(&Symbol) -> String,
) -> Result<Vec<u8>> {
    let (model, graph) = super::open(original)?;
    let (writer, mut added) = (Writer { name_of }, Vec::new());
    let writable = |fact: &Fact| matches!(fact.kind, ValueKind::Tensor | ValueKind::Sequence) && fact.dtype.is_some();
    let known = facts.iter().filter(|(_, fact)| writable(fact));
    let mut by_name: FxHashMap<&[u8], &Fact> = known.map(|(name, fact)| (name.as_bytes(), *fact)).collect();
    // The declared type of an initializer also holds for what a caller passes in its place.
    for message in &graph.initializer {
        by_name.remove(&*decode::<proto::Tensor>(message)?.name);
    }
    for name in undeclared(&model, &graph)? {
        if let Some(fact) = by_name.get(&*name) {
            let mut info = Vec::new();
            put_bytes(&mut info, tag::INFO_NAME, &name);
            put_bytes(&mut added, tag::GRAPH_VALUE_INFO, &writer.value_info(&info.into(), fact)?);
        }
    }
    let mut edit_graph = |graph: &Bytes| -> Result<Vec<u8>> {
        let mut edited = edit(graph, |field, info| match field {
            tag::GRAPH_INPUT | tag::GRAPH_OUTPUT | tag::GRAPH_VALUE_INFO => {
                let fact = by_name.get(&*decode::<proto::ValueInfo>(info)?.name);
                fact.map(|fact| writer.value_info(info, fact)).transpose()
            }
            _ => Ok(None),
        })?;
        edited.append(&mut added);
        Ok(edited)
    };
    let copy = edit(original, |field, graph| (field == tag::MODEL_GRAPH).then(|| edit_graph(graph)).transpose())?;
    let fits = |length: usize| i32::try_from(length).is_ok();
    ensure!(fits(copy.len()) || !fits(original.len()), Unsupported, "the copy would pass protobuf's limit of 2 GiB");
    Ok(copy)
}

/// The results of nodes that have no type in the file. A fact does not say whether its value is an optional, so those
/// that may be one are left out.
fn undeclared(model: &proto::Model, graph: &proto::Graph) -> Result<Vec<Bytes>> {
    let mut declared: FxHashSet<_> = graph.output.iter().chain(&graph.value_info).map(|i| i.name.clone()).collect();
    let mut has_optionals = false;
    for input in &graph.input {
        has_optionals |= decode::<proto::Type>(&input.type_proto)?.optional.is_some();
    }
    walk(model, graph, &mut |node| has_optionals |= node.op_type == "Optional", &mut |_| Ok(()))?;
    let mut names = Vec::new();
    for message in &graph.node {
        let node: proto::Node = decode(message)?;
        let passes_on =
            matches!(&*node.op_type, b"Optional" | b"Identity" | b"If" | b"Loop") || !node.domain.is_empty();
        if !(has_optionals && passes_on) {
            names.extend(node.output.into_iter().filter(|name| declared.insert(name.clone())));
        }
    }
    Ok(names)
}

struct Writer<'a> {
    name_of: &'a dyn Fn(&Symbol) -> String,
}

impl Writer<'_> {
    fn value_info(&self, info: &Bytes, fact: &Fact) -> Result<Vec<u8>> {
        edit_one(info, tag::INFO_TYPE, |old| {
            let is_optional = decode::<proto::Type>(old)?.optional.is_some();
            within(is_optional, tag::TYPE_OPTIONAL, old, |old| {
                within(fact.kind == ValueKind::Sequence, tag::TYPE_SEQUENCE, old, |old| {
                    within_kind(old, tag::TYPE_TENSOR, |old| self.tensor_type(old, fact))
                })
            })
        })
    }

    fn tensor_type(&self, old: &Bytes, fact: &Fact) -> Result<Vec<u8>> {
        let Some(code) = fact.dtype.and_then(code_of) else { return Ok(old.to_vec()) };
        let mut new = Vec::new();
        put_int(&mut new, tag::TENSOR_DTYPE, code);
        new.extend(without(old, &[tag::TENSOR_DTYPE])?);
        let Some(dims) = fact.shape() else { return Ok(new) };
        edit_one(&new.into(), tag::TENSOR_SHAPE, |old| {
            let mut old_dims = contents(old, tag::SHAPE_DIM)?;
            if old_dims.len() != dims.len() {
                old_dims = vec![Bytes::new(); dims.len()];
            }
            let mut shape = without(old, &[tag::SHAPE_DIM])?;
            for (dim, old) in dims.iter().zip(&old_dims) {
                put_bytes(&mut shape, tag::SHAPE_DIM, &self.dim(old, dim)?);
            }
            Ok(shape)
        })
    }

    fn dim(&self, old: &Bytes, dim: &Expr) -> Result<Vec<u8>> {
        if !dim.is_known() {
            return Ok(old.to_vec());
        }
        let operand = |symbol: &Symbol| match (self.name_of)(symbol) {
            name if is_identifier(&name) || dim.as_symbol().is_some() => name,
            name => format!("({name})"),
        };
        let mut new = Vec::new();
        match dim.as_int() {
            Some(size) => put_int(&mut new, tag::DIM_VALUE, size),
            None => put_bytes(&mut new, tag::DIM_PARAM, dim.show(&operand).as_bytes()),
        }
        new.extend(without(old, &[tag::DIM_VALUE, tag::DIM_PARAM])?);
        Ok(new)
    }
}

/// Changes a type, or if it is `wrapped` in a container of that kind, the type of the elements.
fn within(wrapped: bool, kind: u32, old: &Bytes, change: impl FnOnce(&Bytes) -> Result<Vec<u8>>) -> Result<Vec<u8>> {
    match wrapped {
        true => within_kind(old, kind, |container| edit_one(container, tag::CONTAINER_ELEMENT, change)),
        false => change(old),
    }
}

/// Changes a type of that kind, or of none yet. One of another kind stays as it is.
fn within_kind(old: &Bytes, kind: u32, change: impl FnOnce(&Bytes) -> Result<Vec<u8>>) -> Result<Vec<u8>> {
    let others: proto::Type = decode(&without(old, &[kind])?.into())?;
    if prost::Message::encoded_len(&others) > 0 { Ok(old.to_vec()) } else { edit_one(old, kind, change) }
}

/// The files that hold the model's external data, relative to its folder and sorted.
pub(crate) fn external_files(original: &Bytes) -> Result<Vec<String>> {
    let ((model, graph), mut files) = (super::open(original)?, std::collections::BTreeSet::new());
    walk(&model, &graph, &mut |_| {}, &mut |message| {
        let tensor: proto::Tensor = decode(message)?;
        if tensor.is_external() {
            files.insert(Location::of(&tensor)?.file.to_string_lossy().into_owned());
        }
        Ok(())
    })?;
    Ok(files.into_iter().collect())
}

/// Visits every node and every tensor of a model, in its subgraphs and functions too.
fn walk(
    model: &proto::Model,
    graph: &proto::Graph,
    on_node: &mut dyn FnMut(&proto::Node),
    on_tensor: &mut dyn FnMut(&Bytes) -> Result<()>,
) -> Result<()> {
    let (mut nodes, mut attributes) = (graph.node.clone(), Vec::new());
    let (mut dense, mut sparse) = (graph.initializer.clone(), graph.sparse_initializer.clone());
    for message in &model.functions {
        let function: proto::Function = decode(message)?;
        nodes.extend(function.node);
        attributes.extend(function.attribute_proto);
    }
    loop {
        if let Some(message) = attributes.pop() {
            let attribute: proto::Attribute = decode(&message)?;
            dense.extend(attribute.t.into_iter().chain(attribute.tensors));
            sparse.extend(attribute.sparse_tensor.into_iter().chain(attribute.sparse_tensors));
            for message in attribute.g.iter().chain(&attribute.graphs) {
                let graph: proto::Graph = decode(message)?;
                nodes.extend(graph.node);
                dense.extend(graph.initializer);
                sparse.extend(graph.sparse_initializer);
            }
        } else if let Some(message) = nodes.pop() {
            let node: proto::Node = decode(&message)?;
            on_node(&node);
            attributes.extend(node.attribute);
        } else if let Some(message) = sparse.pop() {
            let tensor: proto::SparseTensor = decode(&message)?;
            dense.extend([tensor.values, tensor.indices]);
        } else {
            return dense.iter().try_for_each(on_tensor);
        }
    }
}

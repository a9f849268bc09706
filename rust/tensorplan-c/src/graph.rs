//! Graphs, subgraphs and their nodes. A value is known by its name, which is also how a plan finds it.

use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::sync::{Arc, OnceLock};

use tensorplan::{Arg, BlockId, Model, NodeId, Result};

use crate::boundary::{Text, answer, at, cached, given};
use crate::item::tp_item;
use crate::status::tp_status;

/// The top level of a graph, or a subgraph. Always borrowed from the model.
pub struct tp_graph {
    model: Arc<Model>,
    name: Text,
    inputs: tp_item,
    outputs: tp_item,
    captures: tp_item,
    nodes: Vec<(NodeId, OnceLock<Box<tp_node>>)>,
}

/// One call of an operator. Always borrowed from the model.
pub struct tp_node {
    name: Text,
    op: Text,
    opset: i64,
    module_path: Text,
    arguments: tp_item,
    outputs: tp_item,
    subgraphs: tp_item,
}

fn list(model: &Arc<Model>, args: impl Iterator<Item = Arg>) -> Result<tp_item> {
    Ok(tp_item::list(args.map(|arg| tp_item::of_arg(model, &arg)).collect::<Result<Vec<_>>>()?))
}

impl tp_graph {
    pub(crate) fn new(model: &Arc<Model>, id: BlockId) -> Result<Self> {
        let (block, signature) = (&model.graph()?[id], model.signature()?);
        let ends = |args: &[Arg], roles: Vec<(&str, Option<&str>)>| {
            let mut roles = roles.into_iter().filter(|_| id == BlockId::ROOT);
            let items = args.iter().map(|arg| {
                let (role, target) = roles.next().unwrap_or_default();
                let item = tp_item::of_arg(model, arg)?;
                let name = arg.as_value().map_or(Ok(""), |value| model.graph().map(|graph| graph[value].name()))?;
                Ok(item.called(target.unwrap_or(name), role))
            });
            items.collect::<Result<Vec<_>>>().map(tp_item::list)
        };
        Ok(Self {
            model: model.clone(),
            name: Text::new(block.name()),
            inputs: ends(
                block.inputs(),
                signature.inputs().iter().map(|it| (it.role.name(), it.role.target())).collect(),
            )?,
            outputs: ends(
                block.outputs(),
                signature.outputs().iter().map(|it| (it.role.name(), it.role.target())).collect(),
            )?,
            captures: list(model, block.captures().iter().copied().map(Arg::Value))?,
            nodes: block.nodes().iter().map(|&node| (node, OnceLock::new())).collect(),
        })
    }
}

impl tp_node {
    fn new(model: &Arc<Model>, id: NodeId) -> Result<Self> {
        let graph = model.graph()?;
        let (node, op) = (&graph[id], graph.op(id));
        let arguments = node.arguments().iter().map(|it| {
            Ok(tp_item::of_arg(model, &it.arg)?.called(&it.name, if it.keyword { "keyword" } else { "positional" }))
        });
        Ok(Self {
            name: Text::new(graph.node_name(id)),
            op: Text::new(op),
            opset: op.version,
            module_path: Text::new(node.provenance().module_path()),
            arguments: tp_item::list(arguments.collect::<Result<Vec<_>>>()?),
            outputs: list(model, node.outputs().iter().map(|output| output.map_or(Arg::None, Arg::Value)))?,
            subgraphs: list(model, node.subgraphs().iter().copied().map(Arg::Graph))?,
        })
    }
}

/// Its name in the file. Borrowed from the model.
#[unsafe(no_mangle)]
pub extern "C" fn tp_graph_name(graph: Option<&tp_graph>, name: Option<&mut MaybeUninit<*const c_char>>) -> tp_status {
    answer(name, || given(graph, "graph")?.name.pointer())
}

/// A list of its inputs: values, and a literal for each constant input. At the top level the weights are among them,
/// and each has the signature's role. Its name is a weight's qualified name, or else the value's. Borrowed from the
/// model.
#[unsafe(no_mangle)]
pub extern "C" fn tp_graph_inputs(
    graph: Option<&tp_graph>,
    list: Option<&mut MaybeUninit<*const tp_item>>,
) -> tp_status {
    answer(list, || Ok(&given(graph, "graph")?.inputs))
}

/// A list of its outputs. At the top level each has the signature's role, and a mutation or gradient has the name of
/// what it is for. Borrowed from the model.
#[unsafe(no_mangle)]
pub extern "C" fn tp_graph_outputs(
    graph: Option<&tp_graph>,
    list: Option<&mut MaybeUninit<*const tp_item>>,
) -> tp_status {
    answer(list, || Ok(&given(graph, "graph")?.outputs))
}

/// A list of the values that a subgraph reads from the graphs around it. Borrowed from the model.
#[unsafe(no_mangle)]
pub extern "C" fn tp_graph_captures(
    graph: Option<&tp_graph>,
    list: Option<&mut MaybeUninit<*const tp_item>>,
) -> tp_status {
    answer(list, || Ok(&given(graph, "graph")?.captures))
}

/// How many nodes it has, not counting those of its subgraphs.
#[unsafe(no_mangle)]
pub extern "C" fn tp_graph_node_count(graph: Option<&tp_graph>, count: Option<&mut MaybeUninit<usize>>) -> tp_status {
    answer(count, || Ok(given(graph, "graph")?.nodes.len()))
}

/// The node at a position in the file, as a plan's order gives them. Borrowed from the model.
#[unsafe(no_mangle)]
pub extern "C" fn tp_graph_node(
    graph: Option<&tp_graph>,
    position: usize,
    node: Option<&mut MaybeUninit<*const tp_node>>,
) -> tp_status {
    answer(node, || {
        let graph = given(graph, "graph")?;
        let (id, node) = at(&graph.nodes, position, "node")?;
        Ok(&**cached(node, || tp_node::new(&graph.model, *id).map(Box::new))?)
    })
}

/// Its name. Borrowed from the model.
#[unsafe(no_mangle)]
pub extern "C" fn tp_node_name(node: Option<&tp_node>, name: Option<&mut MaybeUninit<*const c_char>>) -> tp_status {
    answer(name, || given(node, "node")?.name.pointer())
}

/// Its operator, such as "aten.add.Tensor", "Conv" or "com.microsoft.Gelu". Borrowed from the model.
#[unsafe(no_mangle)]
pub extern "C" fn tp_node_op(node: Option<&tp_node>, op: Option<&mut MaybeUninit<*const c_char>>) -> tp_status {
    answer(op, || given(node, "node")?.op.pointer())
}

/// The ONNX opset of its operator's domain, or 0.
#[unsafe(no_mangle)]
pub extern "C" fn tp_node_opset(node: Option<&tp_node>, opset: Option<&mut MaybeUninit<i64>>) -> tp_status {
    answer(opset, || Ok(given(node, "node")?.opset))
}

/// The path of the module that it came from, or "". Borrowed from the model.
#[unsafe(no_mangle)]
pub extern "C" fn tp_node_module_path(
    node: Option<&tp_node>,
    path: Option<&mut MaybeUninit<*const c_char>>,
) -> tp_status {
    answer(path, || given(node, "node")?.module_path.pointer())
}

/// A list of the arguments that the file gives, each with its parameter's name and the role "positional" or
/// "keyword". An ONNX node's inputs are positional and nameless, and its attributes are keywords. Borrowed from the
/// model.
#[unsafe(no_mangle)]
pub extern "C" fn tp_node_arguments(
    node: Option<&tp_node>,
    list: Option<&mut MaybeUninit<*const tp_item>>,
) -> tp_status {
    answer(list, || Ok(&given(node, "node")?.arguments))
}

/// A flat list of its results: values, and TP_KIND_NONE for one that is left out. Borrowed from the model.
#[unsafe(no_mangle)]
pub extern "C" fn tp_node_outputs(node: Option<&tp_node>, list: Option<&mut MaybeUninit<*const tp_item>>) -> tp_status {
    answer(list, || Ok(&given(node, "node")?.outputs))
}

/// A list of the subgraphs among its arguments, numbered as tp_plan_subgraph expects. Borrowed from the model.
#[unsafe(no_mangle)]
pub extern "C" fn tp_node_subgraphs(
    node: Option<&tp_node>,
    list: Option<&mut MaybeUninit<*const tp_item>>,
) -> tp_status {
    answer(list, || Ok(&given(node, "node")?.subgraphs))
}

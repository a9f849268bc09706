//! The JSON of an exported program, made from that of the source or from an empty object.

use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::{Value, json};

use super::json::{Json, Object};
use super::module;
use super::names::Names;
use super::sizes::Sizes;
use super::source::Source;
use crate::error::Result;
use crate::format::Writing;
use crate::ir::{Arg, BlockId, NodeId, OpId, ValueId};
use crate::ops::Operator;

pub(super) struct Writer<'a> {
    pub model: &'a Writing<'a>,
    pub source: Source<'a>,
    pub sizes: Sizes<'a>,
    /// Those of the top level, in the order to write them in.
    pub inputs: Vec<Arg>,
    /// The nodes of the file that have been written once.
    pub written: FxHashSet<NodeId>,
    pub devices: FxHashMap<ValueId, Value>,
    operators: FxHashMap<OpId, Option<Operator>>,
}

impl Writer<'_> {
    /// What the table says of a node's operator.
    pub(super) fn operator(&mut self, node: NodeId) -> Option<&Operator> {
        let graph = self.model.graph;
        self.operators.entry(graph[node].op).or_insert_with(|| (graph.conventions().lookup)(graph.op(node))).as_ref()
    }
}

pub(super) fn encode<'a>(model: &'a Writing<'a>, text: &'a str) -> Result<Object<'a>> {
    let mut program = Object::parse(text)?;
    let mut module = program.object("graph_module")?;
    let root = module.object("graph")?;
    let mut source = Source::default();
    model.original.map(|original| source.add(original, BlockId::ROOT, &root)).transpose()?;
    let (signature, places) = module::in_torch_order(model);
    let mut writer = Writer {
        model,
        source,
        sizes: Sizes::new(model, text),
        inputs: places.iter().filter_map(|&place| model.graph.root().inputs.get(place).cloned()).collect(),
        written: FxHashSet::default(),
        devices: FxHashMap::default(),
        operators: FxHashMap::default(),
    };
    let mut names = Names::of(model, BlockId::ROOT);
    module.set("graph", writer.graph(BlockId::ROOT, root, &mut names)?);
    let Some(changes) = &model.changes else { return Ok(program.with("graph_module", module)) };

    module.set("signature", module::signature(model, &signature, &module, &names)?);
    module.set("module_call_graph", module::calls(model, &module, &names)?);
    program.set("graph_module", module);
    let mut ranges = program.object("range_constraints")?;
    writer.sizes.update_ranges(&mut ranges, model, changes);
    program.set("range_constraints", ranges);
    let old_guards = program.list("guards_code")?.into_iter().map(Json::from);
    program.set("guards_code", old_guards.chain(writer.sizes.new_guards(model, changes)?).collect::<Vec<_>>());
    // Only this dialect lets an operator write its inputs.
    let mut new_nodes = model.graph.nodes.iter().map(|(id, _)| id).filter(|&id| model.node_origin(id).is_none());
    if model.original.is_none()
        || new_nodes.any(|node| writer.operator(node).is_none_or(|known| !known.writes.is_empty()))
    {
        program.set("verifiers", json!(["TRAINING"]));
    }
    if model.original.is_none() {
        // Those of PyTorch 2.13.
        program.set("opset_version", json!({"aten": 10}));
        program.set("schema_version", json!({"major": 8, "minor": 20}));
    }
    Ok(program)
}

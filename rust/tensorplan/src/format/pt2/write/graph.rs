//! Graphs, nodes and their arguments. A node that has a text in the file keeps all of it that still holds.

use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::Writer;
use super::json::{Json, Object, edit_names, float};
use super::names::Names;
use super::records::{code_of, device};
use super::source::{BOOLS, FLOATS, INTS, OBJECTS};
use crate::error::{Result, bail, ensure, err};
use crate::format::Changes;
use crate::format::pt2::schema;
use crate::ir::{Arg, Argument, BlockId, Node, NodeId, OpName, ValueId};

/// Namespaces that are Python modules, and not PyTorch's operators.
const MODULES: [&str; 4] = ["_operator", "operator", "math", "torch"];

/// Operators whose result is a list even when it holds one tensor, which the table of schemas does not say.
fn gives_list(op: &OpName) -> bool {
    let (name, overload) = op.name.split_once('.').unwrap_or((&op.name, ""));
    let cuts = !name.starts_with('_') && ["split", "chunk", "unbind"].iter().any(|part| name.contains(part));
    cuts || name.starts_with("_foreach_")
        || matches!(name, "_histogramdd_bin_edges" | "_to_cpu")
        || matches!(name, "broadcast_tensors" | "gradient" | "meshgrid" | "nonzero_numpy" | "unflatten_dense_tensors")
        || matches!((name, overload), (_, "Sequence" | "tensors") | ("where", "default"))
}

fn target(op: &OpName) -> String {
    match &*op.domain {
        "operator" => format!("_{op}"),
        module if MODULES.contains(&module) => op.to_string(),
        _ => format!("torch.ops.{op}"),
    }
}

fn is_higher_order(op: &OpName) -> bool {
    &*op.domain == "higher_order"
}

impl<'a> Writer<'a> {
    /// A graph, made from its text in the file or from an empty object.
    pub(super) fn graph(&mut self, block: BlockId, mut json: Object<'a>, names: &mut Names) -> Result<Object<'a>> {
        let model = self.model;
        let graph = model.graph;
        let mut nodes = Vec::new();
        for &node in model.order(block) {
            nodes.push(self.node(node, names).map_err(|error| error.within(graph.describe(node)))?);
        }
        if let Some(changes) = &model.changes {
            let inputs = if block == BlockId::ROOT { self.inputs.clone() } else { graph[block].inputs.clone() };
            for (key, args) in [("inputs", &inputs), ("outputs", &graph[block].outputs)] {
                let args = args.iter().map(|arg| self.argument(changes, arg, names).map(Json::from));
                json.set(key, args.collect::<Result<Vec<_>>>()?);
            }
        }
        json.set("nodes", nodes);
        if let Some(changes) = &model.changes {
            self.set_records(&mut json, changes, block, names)?;
        }
        Ok(json)
    }

    fn node(&mut self, id: NodeId, names: &mut Names) -> Result<Json<'a>> {
        let model = self.model;
        let node = &model.graph[id];
        let op = model.graph.op(id);
        let origin = model.node_origin(id);
        let original = origin.map(|(_, original)| original);
        let text = origin.and_then(|(origin, _)| self.source.nodes.get(&origin).copied());
        if let Some(text) = text.filter(|_| model.changes.is_none() && node.subgraphs.is_empty()) {
            return Ok(text.into());
        }
        let mut json = Object::of(text)?;
        if text.is_none() {
            json.set("target", json!(target(op)));
        }
        let inputs = self.inputs(id, original, &json.list("inputs")?, names)?;
        json.set("inputs", inputs);
        let Some(changes) = &model.changes else { return Ok(json.into()) };

        let outputs = match original.filter(|original| original.outputs.len() == node.outputs.len()) {
            Some(_) => renamed(json.get("outputs")?.unwrap_or_default(), node, names),
            None => self.outputs(changes, id, names)?,
        };
        if origin.is_none_or(|(origin, _)| !self.written.insert(origin)) {
            // PyTorch's loading slows with every byte of this, and a copy of a node has the same stack trace.
            let mut metadata = json.object("metadata")?;
            metadata.retain(|key| key == "nn_module_stack");
            json.set("metadata", metadata);
        }
        if text.is_none() {
            json.set("is_hop_single_tensor_return", json!(is_higher_order(op).then_some(false)));
        }
        if text.is_none() || json.has("name") {
            let is_one =
                matches!(outputs.as_array().map(Vec::as_slice), Some([one]) if one.get("as_tensors").is_none());
            let is_tuple = is_higher_order(op) && json.get("is_hop_single_tensor_return")? != Some(true);
            let own = node.results().next().filter(|_| is_one && !is_tuple).and_then(|value| names.get(value));
            let stem = node.name.as_deref().or(op.name.split('.').next()).unwrap_or_default();
            json.set("name", json!(own.map(Into::into).unwrap_or_else(|| names.unique(stem))));
        }
        Ok(json.with("outputs", outputs).into())
    }

    fn inputs(
        &mut self,
        id: NodeId,
        original: Option<&Node>,
        texts: &[&'a RawValue],
        names: &mut Names,
    ) -> Result<Vec<Json<'a>>> {
        let model = self.model;
        let mut before = original.iter().flat_map(|original| original.arguments.iter().zip(texts)).fuse();
        let mut in_step = true;
        let mut inputs = Vec::new();
        for (place, given) in model.graph[id].arguments.iter().enumerate() {
            let old =
                before.next().filter(|(old, _)| in_step && (&old.name, old.keyword) == (&given.name, given.keyword));
            in_step = old.is_some();
            let mut input = match old {
                Some((_, text)) => Object::of(Some(text))?,
                None => self.new_input(id, place, given)?,
            };
            let is_renamed = |value: &ValueId| names.get(*value) != Some(model.graph[*value].name());
            let is_same = old.is_some_and(|(old, _)| model.is_same(&given.arg, &old.arg));
            match (&given.arg, &model.changes) {
                (Arg::Graph(block), _) => {
                    let subgraph = self.subgraph(id, place, *block, input.object("arg")?.object("as_graph")?, names)?;
                    input.set("arg", Object::default().with("as_graph", subgraph));
                }
                (arg, Some(changes)) if !is_same || arg.values().iter().any(is_renamed) => {
                    input.set("arg", self.argument(changes, arg, names)?);
                }
                _ => {}
            }
            inputs.push(input.into());
        }
        Ok(inputs)
    }

    fn new_input(&mut self, id: NodeId, place: usize, given: &Argument) -> Result<Object<'a>> {
        let op = self.model.graph.op(id);
        let has_schema = !is_higher_order(op) && !MODULES.contains(&&*op.domain);
        let param = || Some(self.operator(id)?.params.get(place)?.name.clone());
        let name = Some(given.name.clone()).filter(|name| !name.is_empty() || !has_schema).or_else(param);
        let name = name.ok_or_else(|| err!(Unsupported, "a .pt2 names each argument of {op}: pass them by keyword"))?;
        // Where no kind is stated, PyTorch takes it from the schema, which knows what must go by keyword.
        let kind = if given.keyword { Some(2) } else { Some(1).filter(|_| !has_schema) };
        Ok(Object::default().with("name", json!(name)).with("arg", Value::Null).with("kind", json!(kind)))
    }

    fn subgraph(
        &mut self,
        node: NodeId,
        place: usize,
        block: BlockId,
        mut json: Object<'a>,
        names: &mut Names,
    ) -> Result<Object<'a>> {
        let model = self.model;
        ensure!(model.graph[block].constants.is_empty(), Unsupported, "a subgraph of a .pt2 cannot have weights");
        let mut graph = self.graph(block, json.object("graph")?, &mut Names::of(model, block))?;
        if !json.has("graph") {
            let is_condition = place == 0 && model.graph.op(node).is_called("higher_order.while_loop");
            graph.set("is_single_tensor_return", json!(is_condition));
        }
        if model.changes.is_some() {
            json.set("name", json!(names.unique(model.graph[block].name())));
        }
        Ok(json.with("graph", graph))
    }

    fn outputs(&mut self, changes: &Changes, id: NodeId, names: &Names) -> Result<Value> {
        let graph = self.model.graph;
        let op = graph.op(id);
        let results = graph[id].outputs.iter().map(|output| output.map_or(Arg::None, Arg::Value));
        let has_one_result = !is_higher_order(op) && self.operator(id).is_some_and(|known| known.results.len() == 1);
        let results: Vec<_> = match has_one_result && (results.len() > 1 || (results.len() == 1 && gives_list(op))) {
            true => vec![Arg::List(results.collect())],
            false => results.collect(),
        };
        results.iter().map(|result| self.argument(changes, result, names)).collect()
    }

    /// The kind of an argument and its payload.
    fn tagged(&self, changes: &Changes, arg: &Arg, names: &Names) -> Result<(&'static str, Value)> {
        Ok(match arg {
            Arg::None => ("as_none", json!(true)),
            Arg::Bool(flag) => ("as_bool", json!(flag)),
            Arg::Int(number) => ("as_int", json!(number)),
            Arg::Float(number) => ("as_float", float(*number)),
            Arg::Complex(real, imag) => ("as_complex", json!({"real": float(*real), "imag": float(*imag)})),
            Arg::Str(text) => ("as_string", json!(text)),
            Arg::DType(dtype) => ("as_scalar_type", json!(code_of(*dtype, schema::dtype)?)),
            Arg::Layout(layout) => ("as_layout", json!(code_of(*layout, schema::layout)?)),
            Arg::MemoryFormat(format) => ("as_memory_format", json!(code_of(*format, schema::memory_format)?)),
            Arg::Device(told) => ("as_device", device(told)),
            Arg::Operator(name) if name.starts_with('#') => ("as_operator", json!(name)),
            Arg::Operator(name) => ("as_operator", json!(target(&OpName::from_torch(name)))),
            Arg::Value(value) => {
                let name =
                    names.get(*value).ok_or_else(|| err!(Unsupported, "a subgraph of a .pt2 cannot capture values"))?;
                match self.table(changes, *value) {
                    INTS => ("as_sym_int", json!({"as_name": name})),
                    BOOLS => ("as_sym_bool", json!({"as_name": name})),
                    FLOATS => ("as_sym_float", json!({"as_name": name})),
                    OBJECTS => {
                        let class: Option<Value> =
                            Object::of(self.record(*value).map(|(_, record)| record))?.get("class_fqn")?;
                        ("as_custom_obj", json!({"name": name, "class_fqn": class}))
                    }
                    _ => ("as_tensor", json!({"name": name})),
                }
            }
            Arg::List(items) => {
                list(items.iter().map(|item| self.tagged(changes, item, names)).collect::<Result<_>>()?)?
            }
            Arg::Map(items) => {
                let items = items.iter().map(|(key, item)| Ok((&**key, self.argument(changes, item, names)?)));
                ("as_string_to_argument", items.collect::<Result<_>>()?)
            }
            Arg::Graph(_) | Arg::Tensor(_) => {
                bail!(Unsupported, "a .pt2 cannot hold a subgraph or a tensor in this place")
            }
        })
    }

    fn argument(&self, changes: &Changes, arg: &Arg, names: &Names) -> Result<Value> {
        self.tagged(changes, arg, names).map(|(kind, payload)| json!({kind: payload}))
    }
}

/// The kind of list that holds all these items, and its payload.
fn list(items: Vec<(&'static str, Value)>) -> Result<(&'static str, Value)> {
    // Each kind of list with the kinds of its items, and whether an item keeps its own kind in it.
    const LISTS: [(&str, &[&str], bool); 12] = [
        ("as_ints", &["as_int"], false),
        ("as_floats", &["as_float", "as_int"], false),
        ("as_bools", &["as_bool"], false),
        ("as_strings", &["as_string"], false),
        ("as_tensors", &["as_tensor"], false),
        ("as_int_lists", &["as_ints"], false),
        ("as_float_lists", &["as_floats", "as_ints"], false),
        ("as_nested_tensors", &["as_tensors"], false),
        ("as_optional_tensors", &["as_tensor", "as_none"], true),
        ("as_sym_ints", &["as_sym_int", "as_int"], true),
        ("as_sym_floats", &["as_sym_float", "as_float"], true),
        ("as_sym_bools", &["as_sym_bool", "as_bool"], true),
    ];
    let fitting = LISTS.into_iter().find(|(_, kinds, _)| items.iter().all(|(kind, _)| kinds.contains(kind)));
    // PyTorch lists any mix of a graph's values as tensors, as it does the operands of a subgraph.
    let as_tensor = |payload: &Value| Some(json!({"name": payload.get("name").or(payload.get("as_name"))?}));
    if fitting.is_none()
        && let Some(values) = items.iter().map(|item| as_tensor(&item.1)).collect()
    {
        return Ok(("as_tensors", values));
    }
    let (list, _, is_tagged) =
        fitting.ok_or_else(|| err!(Unsupported, "a .pt2 has no list for items of these kinds"))?;
    let item = |(kind, payload): (&str, Value)| match is_tagged && !kind.starts_with("as_sym_") {
        true => json!({kind: payload}),
        false => payload,
    };
    Ok((list, items.into_iter().map(item).collect()))
}

/// The outputs of a node as the file nests them, under the names that they have now.
fn renamed(mut outputs: Value, node: &Node, names: &Names) -> Value {
    let mut results = node.results();
    edit_names(&mut outputs, &mut |name| {
        *name = results.next().and_then(|value| names.get(value)).unwrap_or(name).into();
    });
    outputs
}

#[test]
fn a_lone_result_is_a_list_where_the_schema_says_so() {
    let is_list = |name: &str| gives_list(&OpName::from_torch(&format!("torch.ops.aten.{name}")));
    assert!(["split.Tensor", "unsafe_chunk.default", "_foreach_add.List", "_to_cpu.default"].map(is_list) == [true; 4]);
    assert!(["_chunk_cat.default", "where.self"].map(is_list) == [false; 2]);
}

//! What an edited program says beside its graph: the signature, and how calls of its modules nest their values.

use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::json::{Json, Object, edit_names};
use super::names::Names;
use crate::error::Result;
use crate::format::Writing;
use crate::format::pt2::schema::parse;
use crate::ir::{InputRole, Signature};

/// The signature with its inputs in PyTorch's order, if there are new ones, and the place that each had before.
pub(super) fn in_torch_order(model: &Writing) -> (Signature, Vec<usize>) {
    let specs = model.signature.inputs();
    let mut places = Vec::from_iter(0..specs.len());
    if model.graph.root().input_values().any(|input| model.origin(input).is_none()) {
        places.sort_by_key(|&place| match specs[place].role {
            InputRole::Token => (0, None),
            InputRole::Weight(kind, _) => (1, Some(kind)),
            InputRole::CustomObject(_) => (2, None),
            InputRole::User | InputRole::Constant(_) => (3, None),
        });
    }
    (model.signature.keep_inputs(&places), places)
}

/// The signature's object. A spec that the file has too keeps its text.
pub(super) fn signature<'a>(
    model: &Writing,
    now: &Signature,
    module: &Object<'a>,
    names: &Names,
) -> Result<Object<'a>> {
    let mut json = module.object("signature")?;
    let before = json!(model.original_signature);
    let mut now = json!(now);
    edit_names(&mut now, &mut |name| {
        *name = model.graph.root().find(name).and_then(|value| names.get(value)).unwrap_or(name).into();
    });
    for key in ["input_specs", "output_specs"] {
        let specs = |all: &Value| all[key].as_array().cloned().unwrap_or_default();
        let texts: FxHashMap<_, _> = specs(&before).iter().map(Value::to_string).zip(json.list(key)?).collect();
        let spec = |spec: Value| texts.get(&spec.to_string()).map_or_else(|| spec.into(), |&text| Json::from(text));
        json.set(key, specs(&now).into_iter().map(spec).collect::<Vec<_>>());
    }
    Ok(json)
}

/// The `module_call_graph`. A submodule loses its signature if a value that it names is gone.
pub(super) fn calls<'a>(model: &Writing, module: &Object<'a>, names: &Names) -> Result<Vec<Json<'a>>> {
    let graph = model.graph;
    let mut successors = FxHashMap::default();
    for &value in &graph.root().values {
        let Some((_, original)) = model.origin(value) else { continue };
        // Of the values with one origin, the pieces have neither its name nor its record.
        if original.name == graph[value].name || graph[value].declared.is_some() {
            successors.extend(names.get(value).map(|name| (original.name(), name)));
        }
    }
    let mut calls = Vec::new();
    let mut has_root = false;
    for text in module.list("module_call_graph")? {
        let mut call = Object::of(Some(text))?;
        if call.get("fqn")? == Some("") {
            has_root = true;
            call.set("signature", root_signature(model, call.object("signature")?, names));
        } else if let Some(text) = call.raw("signature") {
            let mut signature: Value = parse(text.get())?;
            let mut is_whole = true;
            edit_names(&mut signature, &mut |name| match successors.get(&**name) {
                Some(successor) => *name = (*successor).into(),
                None => is_whole = false,
            });
            call.set("signature", if is_whole { signature } else { Value::Null });
        }
        calls.push(call.into());
    }
    if !has_root {
        let root = Object::default().with("fqn", json!(""));
        calls.insert(0, root.with("signature", root_signature(model, Object::default(), names)).into());
    }
    Ok(calls)
}

/// Where the model does not say how values nest, it takes its inputs by position, and gives one output or a tuple.
fn root_signature<'a>(model: &Writing, mut json: Object<'a>, names: &Names) -> Object<'a> {
    let signature = model.signature;
    let tree = |kind: &str, context: &str, items: Vec<Value>| json!({"type": kind, "context": context, "children_spec": items});
    let tuple = |items| tree("builtins.tuple", "null", items);
    let leaves = |count: usize| vec![json!({"type": null, "context": null, "children_spec": []}); count];
    let spec = |tree: Value| json!([1, tree]).to_string();
    if !json.has("inputs") {
        json = json.with("inputs", json!([])).with("outputs", json!([]));
    }
    if let Some(call) = &signature.call {
        return json.with("in_spec", json!(call.in_spec)).with("out_spec", json!(call.out_spec));
    }
    let taken = tuple(vec![tuple(leaves(signature.passed().count())), tree("builtins.dict", "[]", Vec::new())]);
    let mut given = leaves(signature.user_outputs().count());
    let given = if given.len() == 1 { given.remove(0) } else { tuple(given) };
    let arguments = signature.passed().map(|input| names.get(model.graph.root().find(input.name()?)?));
    json.with("in_spec", json!(spec(taken)))
        .with("out_spec", json!(spec(given)))
        .with("forward_arg_names", json!(arguments.collect::<Option<Vec<_>>>()))
}

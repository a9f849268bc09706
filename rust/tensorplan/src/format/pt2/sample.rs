//! A small program in the archive's JSON, and the means to pack one, for tests and for the fuzzer to damage.

use std::io::{Cursor, Write};

use serde_json::{Value, json};
use zip::write::SimpleFileOptions;

pub(super) fn tensor(name: &str) -> Value {
    json!({"as_tensor": {"name": name}})
}

pub(super) fn size(text: &str, hint: i64) -> Value {
    json!({"as_expr": {"expr_str": text, "hint": {"as_int": hint}}})
}

/// A row-major float32 matrix of four columns.
pub(super) fn matrix(rows: &Value) -> Value {
    json!({
        "dtype": 7, "sizes": [rows, {"as_int": 4}], "strides": [{"as_int": 4}, {"as_int": 1}],
        "storage_offset": {"as_int": 0}, "device": {"type": "cpu"}, "layout": 7,
    })
}

pub(super) fn node(target: &str, inputs: &[(&str, Value)], output: Value) -> Value {
    let inputs: Vec<_> = inputs.iter().map(|(name, arg)| json!({"name": name, "arg": arg, "kind": 1})).collect();
    json!({"target": target, "inputs": inputs, "outputs": [output], "metadata": {"nn_module_stack": "k,,M;k.a,a,A"}})
}

pub(super) fn tree(kind: &str, context: &str, children: Value) -> Value {
    json!({"type": kind, "context": context, "children_spec": children})
}

pub(super) fn tuple(children: Value) -> Value {
    tree("builtins.tuple", "null", children)
}

pub(super) fn dict(keys: &str, children: Value) -> Value {
    tree("builtins.dict", keys, children)
}

pub(super) fn leaf() -> Value {
    json!({"type": null, "context": null, "children_spec": []})
}

/// Takes `x: float32[s0, 4]` and has the weight `w: float32[4, 4]`. It has a view, a write, a size and a subgraph.
pub(super) fn program() -> Value {
    let batch = size("Symbol('s0', positive=True, integer=True)", 6);
    let rows = matrix(&batch);
    let square = matrix(&json!({"as_int": 4}));
    let body = json!({
        "inputs": [tensor("x")], "outputs": [tensor("y")], "tensor_values": {"x": rows, "y": rows},
        "nodes": [node("torch.ops.aten.relu.default", &[("self", tensor("x"))], tensor("y"))],
    });
    let body = json!({"as_graph": {"name": "body", "graph": body}});
    let count = json!({"as_sym_int": {"as_name": "n"}});
    let shape = json!({"as_sym_ints": [{"as_name": "n"}, {"as_int": 4}]});
    let nodes = [
        node("torch.ops.aten.sym_size.int", &[("self", tensor("x")), ("dim", json!({"as_int": 0}))], count),
        node("torch.ops.aten.linear.default", &[("input", tensor("x")), ("weight", tensor("p_w"))], tensor("y")),
        node("torch.ops.aten.view.default", &[("self", tensor("y")), ("size", shape)], tensor("v")),
        node("torch.ops.aten.add_.Tensor", &[("self", tensor("v")), ("other", json!({"as_float": 0.5}))], tensor("a")),
        node(
            "torch.ops.higher_order.wrap_with_set_grad_enabled",
            &[("", json!({"as_bool": false})), ("", body), ("", tensor("a"))],
            tensor("z"),
        ),
    ];
    let in_spec = json!([1, tuple(json!([tuple(json!([leaf()])), dict("[]", json!([]))]))]).to_string();
    let out_spec = json!([1, leaf()]).to_string();
    json!({
        "graph_module": {
            "graph": {
                "inputs": [tensor("p_w"), tensor("x")], "outputs": [tensor("z")], "nodes": nodes,
                "tensor_values": {"p_w": square, "x": rows, "y": rows, "v": rows, "a": rows, "z": rows},
                "sym_int_values": {"n": batch},
            },
            "signature": {
                "input_specs": [{"parameter": {"arg": {"name": "p_w"}, "parameter_name": "w"}}, {"user_input": {"arg": tensor("x")}}],
                "output_specs": [{"user_output": {"arg": tensor("z")}}],
            },
            "module_call_graph": [{"fqn": "", "signature": {"in_spec": in_spec, "out_spec": out_spec, "forward_arg_names": ["x"]}}],
        },
        "range_constraints": {"s0": {"min_val": 2, "max_val": 64}},
        "schema_version": {"major": 8, "minor": 20},
        "guards_code": ["L['x'].size()[0] != 5"],
    })
}

pub(super) fn weights_config() -> Value {
    let meta = matrix(&json!({"as_int": 4}));
    json!({"config": {"w": {"path_name": "weight_0", "is_param": true, "use_pickle": false, "tensor_meta": meta}}})
}

/// JSON text as Python writes it, with a space after each comma and colon.
pub(super) fn spaced(value: &Value) -> String {
    let field = |(key, item): (&String, &Value)| format!("{}: {}", json!(key), spaced(item));
    match value {
        Value::Array(items) => format!("[{}]", items.iter().map(spaced).collect::<Vec<_>>().join(", ")),
        Value::Object(fields) => format!("{{{}}}", fields.iter().map(field).collect::<Vec<_>>().join(", ")),
        plain => plain.to_string(),
    }
}

pub(super) const NO_CONSTANTS: &[u8] = br#"{"config": {}}"#;

/// The archive of a program that has the sample's weight.
pub(super) fn archive(program: &Value) -> Vec<u8> {
    pack(spaced(program).as_bytes(), weights_config().to_string().as_bytes(), NO_CONSTANTS, false)
}

/// A valid zip around a graph and its two configs, with one blob of 64 bytes in each folder.
pub(super) fn pack(graph: &[u8], weights: &[u8], constants: &[u8], compress: bool) -> Vec<u8> {
    let entries: [(&str, &[u8]); 6] = [
        ("archive_format", b"pt2"),
        ("models/model.json", graph),
        ("data/weights/model_weights_config.json", weights),
        ("data/weights/weight_0", &[0; 64]),
        ("data/constants/model_constants_config.json", constants),
        ("data/constants/tensor_0", &[0; 64]),
    ];
    let method = if compress { zip::CompressionMethod::DEFLATE } else { zip::CompressionMethod::STORE };
    let write = || {
        let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
        for (name, data) in entries {
            zip.start_file(format!("archive/{name}"), SimpleFileOptions::default().compression_method(method))?;
            zip.write_all(data)?;
        }
        zip.finish()
    };
    write().map(Cursor::into_inner).unwrap_or_default()
}

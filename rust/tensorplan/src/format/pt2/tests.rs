//! What the reader makes of each part of the JSON. Malformed files are tested from Python, on real exports.

use serde_json::{Value, json};

use super::sample::{self, dict, leaf, matrix, node, size, tensor, tree, tuple};
use crate::format::{Loaded, Program, read_bytes};
use crate::ir::{Arg, Operand, ValueKind};
use crate::{ErrorKind, Limits, Result};

fn load(edit: impl FnOnce(&mut Value)) -> Result<Loaded> {
    let mut program = sample::program();
    edit(&mut program);
    read_bytes(sample::archive(&program).into(), None, &Limits::default())
}

fn program(edit: impl FnOnce(&mut Value)) -> Program {
    load(edit).unwrap().program.unwrap()
}

fn graph(program: &mut Value) -> &mut Value {
    &mut program["graph_module"]["graph"]
}

fn declared(program: &Program, name: &str) -> String {
    program.graph[program.graph.root().find(name).unwrap()].declared.as_ref().unwrap().to_string()
}

fn show(program: &Program, arg: &Arg) -> String {
    match arg {
        Arg::Value(value) => program.graph[*value].name().into(),
        Arg::List(items) => format!("[{}]", items.iter().map(|item| show(program, item)).collect::<Vec<_>>().join(" ")),
        Arg::Map(items) => items.iter().map(|(key, item)| format!("{key}={}", show(program, item))).collect(),
        Arg::Device(device) => device.to_string(),
        other => format!("{other:?}"),
    }
}

#[test]
fn every_kind_of_argument_is_kept() {
    let cases = [
        (r#"{"as_none": true}"#, "None"),
        (r#"{"as_none": []}"#, "None"),
        (r#"{"as_int": -3}"#, "Int(-3)"),
        (r#"{"as_int": 18446744073709551615}"#, "Float(1.8446744073709552e19)"),
        (r#"{"as_ints": [1, true]}"#, "[Int(1) Int(1)]"),
        (r#"{"as_float": 2}"#, "Float(2.0)"),
        (r#"{"as_floats": [0.1, "-Infinity", "NaN"]}"#, "[Float(0.1) Float(-inf) Float(NaN)]"),
        (r#"{"as_bool": true}"#, "Bool(true)"),
        (r#"{"as_bools": [false]}"#, "[Bool(false)]"),
        (r#"{"as_string": "a\u00e9"}"#, "Str(\"aé\")"),
        (r#"{"as_strings": ["a"]}"#, "[Str(\"a\")]"),
        (r#"{"as_int_lists": [[1], []]}"#, "[[Int(1)] []]"),
        (r#"{"as_float_lists": [[1.5]]}"#, "[[Float(1.5)]]"),
        (r#"{"as_tensor": {"name": "x"}}"#, "x"),
        (r#"{"as_tensors": [{"name": "x"}, {"name": "y"}]}"#, "[x y]"),
        (r#"{"as_optional_tensor": {"as_tensor": {"name": "x"}}}"#, "x"),
        (r#"{"as_optional_tensors": [{"as_none": true}, {"as_tensor": {"name": "x"}}]}"#, "[None x]"),
        (r#"{"as_nested_tensors": [[{"name": "x"}], [{"name": "y"}]]}"#, "[[x] [y]]"),
        (r#"{"as_sym_int": {"as_name": "n"}}"#, "n"),
        (r#"{"as_sym_ints": [{"as_name": "n"}, {"as_int": 2}]}"#, "[n Int(2)]"),
        (r#"{"as_sym_float": {"as_float": 0.5}}"#, "Float(0.5)"),
        (r#"{"as_sym_floats": [{"as_name": "n"}]}"#, "[n]"),
        (r#"{"as_sym_bool": {"as_bool": true}}"#, "Bool(true)"),
        (r#"{"as_sym_bools": [{"as_name": "n"}]}"#, "[n]"),
        (r#"{"as_scalar_type": 13}"#, "DType(BFloat16)"),
        (r#"{"as_layout": 7}"#, "Layout(Strided)"),
        (r#"{"as_memory_format": 2}"#, "MemoryFormat(ChannelsLast)"),
        (r#"{"as_device": {"type": "cuda", "index": 1}}"#, "cuda:1"),
        (r#"{"as_custom_obj": {"name": "x", "class_fqn": "C"}}"#, "x"),
        (r#"{"as_operator": "torch.ops.aten.add.Tensor"}"#, "Operator(\"torch.ops.aten.add.Tensor\")"),
        (r#"{"as_complex": {"real": 1.0, "imag": "Infinity"}}"#, "Complex(1.0, inf)"),
        (r#"{"as_string_to_argument": {"k": {"as_tensor": {"name": "x"}}}}"#, "k=x"),
    ];
    let inputs = cases.map(|(text, _)| ("a", serde_json::from_str(text).unwrap()));
    let read = program(|program| graph(program)["nodes"][3] = node("#space:op", &inputs, tensor("a")));
    let id = read.graph.root().nodes()[3];
    let shown: Vec<_> = read.graph[id].arguments().iter().map(|argument| show(&read, &argument.arg)).collect();
    assert_eq!(shown, cases.map(|case| case.1));
    assert_eq!(read.graph.op(id).to_string(), "space.op");
}

#[test]
fn a_list_result_is_flattened_and_none_keeps_its_place() {
    let outputs = json!([{"as_none": true}, {"as_tensors": [{"name": "a"}, {"name": "b"}]}]);
    let read = program(|program| graph(program)["nodes"][3]["outputs"] = outputs);
    let results = read.graph[read.graph.root().nodes()[3]].outputs();
    assert_eq!(results, [None, read.graph.root().find("a"), read.graph.root().find("b")]);
}

#[test]
fn a_subgraph_has_names_of_its_own_and_the_same_symbols() {
    let read = program(|_| {});
    let body = &read.graph[read.graph[read.graph.root().nodes()[4]].subgraphs()[0]];
    let inner = body.find("y").unwrap();
    let outer = read.graph.root().find("y").unwrap();
    assert_ne!(inner, outer);
    assert_eq!(read.graph[inner].declared, read.graph[outer].declared);
    assert_eq!(read.graph[body.nodes()[0]].provenance().module_path(), "a");
}

#[test]
fn subgraphs_nest_up_to_the_limit() {
    let nested = |depth: usize| {
        load(|program| {
            let mut inner = json!({"inputs": [], "outputs": [], "nodes": [], "tensor_values": {}});
            let call =
                |inner: Value| node("wrap", &[("", json!({"as_graph": {"name": "g", "graph": inner}}))], tensor("a"));
            for _ in 1..depth {
                inner = json!({"inputs": [], "outputs": [], "nodes": [call(inner)], "tensor_values": {}});
            }
            graph(program)["nodes"][3] = call(inner);
        })
    };
    assert!(nested(64).is_ok());
    assert_eq!(nested(65).unwrap_err().kind(), ErrorKind::Limit);
}

#[test]
fn a_size_may_be_0_or_1_unless_its_minimum_is_above_2() {
    for (recorded, bounds) in
        [(json!([2, 64]), 0..=64), (json!([3, null]), 3..=i64::MAX), (json!([0, i64::MAX - 1]), 0..=i64::MAX)]
    {
        let range = json!({"min_val": recorded[0], "max_val": recorded[1]});
        let read = program(|program| program["range_constraints"]["s0"] = range);
        assert_eq!((read.symbols[0].symbol.bounds(), read.symbols[0].example), (bounds, Some(6)));
    }
}

#[test]
fn a_derived_dim_gives_the_example_and_a_guard() {
    let read = program(|program| {
        graph(program)["tensor_values"]["x"] = matrix(&size("2*s0 + 1", 13));
        program["range_constraints"]["2*s0 + 1"] = json!({"min_val": 7, "max_val": 129});
        program["guards_code"] = json!([]);
    });
    assert_eq!(read.symbols[0].example, Some(6));
    assert_eq!(read.guards.iter().map(ToString::to_string).collect::<Vec<_>>(), ["s0 >= 3"]);
}

#[test]
fn what_no_input_fixes_is_data_dependent_or_unknown() {
    for (text, fact) in
        [("u0 + 1", "float32[u0 + 1, 4]"), ("s9", "float32[?, 4]"), ("OpaqueUnaryFn_sin(s0)", "float32[?, 4]")]
    {
        let read = program(|program| graph(program)["tensor_values"]["z"] = matrix(&size(text, 1)));
        assert_eq!((declared(&read, "z").as_str(), read.symbols.len()), (fact, 1));
    }
}

#[test]
fn a_sparse_tensor_has_no_strides_and_a_token_is_opaque() {
    let read = program(|program| {
        graph(program)["tensor_values"]["y"]["layout"] = json!(1);
        program["graph_module"]["signature"]["output_specs"][0] = json!({"token": {"arg": {"name": "z"}}});
    });
    let fact = |name| read.graph[read.graph.root().find(name).unwrap()].declared.clone().unwrap();
    assert_eq!((fact("y").strides(), fact("z").kind()), (None, ValueKind::Opaque));
}

/// The guards and the number of warnings, when `x` is the one leaf of a call.
fn guards(code: &str, args: Value, kwargs: Value, names: &[&str]) -> (Vec<String>, usize) {
    let loaded = load(|program| {
        let call = &mut program["graph_module"]["module_call_graph"][0]["signature"];
        call["in_spec"] = json!([1, tuple(json!([args, kwargs]))]).to_string().into();
        call["forward_arg_names"] = json!(names);
        program["graph_module"]["treespec_namedtuple_fields"] = json!({"Pair": {"field_names": ["left", "right"]}});
        program["guards_code"] = json!([code]);
    })
    .unwrap();
    (loaded.program.unwrap().guards.iter().map(ToString::to_string).collect(), loaded.warnings.len())
}

#[test]
fn a_guard_finds_its_input_by_any_path() {
    let empty = || tuple(json!([]));
    let positional = [
        ("L['x']", json!([leaf()]), &["x"][..]),
        ("L['flat_args'][0]", json!([leaf()]), &["x"]),
        ("L['args'][0][0]", json!([leaf()]), &["x"]),
        ("L['args'][1]", json!([empty(), leaf()]), &["args_0", "args_1"]),
        ("L['rest'][0]", json!([empty(), leaf()]), &["first", "rest_0"]),
        ("L['p'].right", json!([tree("collections.namedtuple", "Pair", json!([empty(), leaf()]))]), &["p"]),
        ("L['d'][0]", json!([dict("[1, 0]", json!([empty(), leaf()]))]), &["d"]),
        ("L['c'].k[0]", json!([tree("Cache", r#"[["k"], []]"#, json!([tuple(json!([leaf()]))]))]), &["c"]),
    ];
    let positional = positional.map(|(path, args, names)| (path, tuple(args), dict("[]", json!([])), names));
    let keywords =
        ["L['k']", "L['options']['k']"].map(|path| (path, empty(), dict(r#"["k"]"#, json!([leaf()])), &["k"][..]));
    for (path, args, kwargs, names) in positional.into_iter().chain(keywords) {
        let code = format!("{path}.size()[0] != 5 and {path}.stride()[0] == 4 and {path}.storage_offset() == 0");
        assert_eq!(guards(&code, args, kwargs, names), (vec!["s0 != 5".into()], 0), "{path}");
    }
}

#[test]
fn a_guard_that_is_not_understood_is_a_warning() {
    for code in [
        "L['y'].size()[0] > 2",
        "L['x'].size()[2] > 2",
        "__import__('os')",
        "math.sin(L['x'].size()[0]) > 0",
        "L['x'].size()[0] != 6",
    ] {
        assert_eq!(guards(code, tuple(json!([leaf()])), dict("[]", json!([])), &["x"]), (vec![], 1), "{code}");
    }
}

#[test]
fn bare_floats_are_quoted_outside_strings_only() {
    let quoted = super::schema::quote_bare_floats(r#"[NaN, -Infinity, "a \" NaN\\", Infinity, -1]"#.into());
    assert_eq!(quoted, r#"["NaN", "-Infinity", "a \" NaN\\", "Infinity", -1]"#);
}

#[test]
fn an_edited_signature_keeps_its_pytrees_only_while_they_are_true() {
    let signature = program(|_| {}).signature;
    assert!(signature.keep_inputs(&[1]).in_spec().is_some());
    assert!(signature.keep_inputs(&[0]).in_spec().is_none());
    let renamed = signature.rename_input("x", "pixels");
    assert_eq!(renamed.inputs()[1].operand, Operand::Tensor("pixels".into()));
}

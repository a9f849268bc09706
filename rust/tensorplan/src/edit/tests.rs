//! Batches of edits. The single edits are tested from Python.

use super::{Builder, NodeSpec};
use crate::{Arg, DType, ErrorKind, Expr, Fact, Model, ValueId};

fn node(op: &str, inputs: &[ValueId], name: &str) -> NodeSpec {
    let mut node = inputs.iter().fold(NodeSpec::new(op), |node, &input| node.arg(Arg::Value(input)));
    node.names = vec![name.into()];
    node
}

/// `a = Relu(x); b = Neg(a); c = Add(a, b)`.
fn model() -> Model {
    let mut builder = Builder::onnx(21);
    let x = builder.input("x", &Fact::tensor(DType::Float32, [Expr::symbol("n"), 4.into()])).unwrap();
    let a = builder.call(node("Relu", &[x], "a")).unwrap()[0];
    let b = builder.call(node("Neg", &[a], "b")).unwrap()[0];
    let c = builder.call(node("Add", &[a, b], "c")).unwrap()[0];
    builder.build(&[c]).unwrap()
}

fn text(model: &Model) -> String {
    let graph = model.graph().unwrap();
    let names = |values: Vec<ValueId>| values.iter().map(|&value| graph[value].name()).collect::<Vec<_>>().join(", ");
    let line = |&id| format!("{} = {}({}); ", graph.node_name(id), graph.op(id), names(graph[id].inputs.to_vec()));
    graph.root().nodes.iter().map(line).collect::<String>() + &names(graph.root().output_values().collect())
}

#[test]
fn new_nodes_stand_after_their_operands_and_keep_reading_them() {
    let model = model();
    let mut patch = model.patch().unwrap();
    for (old, new) in [("a", "a2"), ("c", "c2")] {
        let old = patch.find(old).unwrap();
        let new = patch.call(node("Tanh", &[old], new)).unwrap()[0];
        assert_eq!(patch.fact(new).unwrap().to_string(), "float32[n, 4]");
        patch.replace_all_uses(old, new).unwrap();
    }
    let patched = patch.apply().unwrap();
    assert_eq!(text(&patched), "a = Relu(x); a2 = Tanh(a); b = Neg(a2); c = Add(a2, b); c2 = Tanh(c); c2");
    assert_eq!(text(&model), "a = Relu(x); b = Neg(a); c = Add(a, b); c");
}

#[test]
fn two_values_can_swap_names() {
    let mut patch = model().patch().unwrap();
    let (x, c) = (patch.find("x").unwrap(), patch.find("c").unwrap());
    assert_eq!(patch.rename(x, "c").unwrap_err().kind(), ErrorKind::Graph);
    [(x, "spare"), (c, "x"), (x, "c")].into_iter().for_each(|(value, name)| patch.rename(value, name).unwrap());
    assert_eq!(text(&patch.apply().unwrap()), "a = Relu(c); b = Neg(a); x = Add(a, b); x");
}

#[test]
fn a_cycle_is_found_when_the_batch_is_applied() {
    let mut patch = model().patch().unwrap();
    patch.replace_all_uses(patch.find("a").unwrap(), patch.find("c").unwrap()).unwrap();
    assert_eq!(patch.apply().unwrap_err().kind(), ErrorKind::Cycle);
}

#[test]
fn a_call_that_fails_changes_nothing() {
    let mut patch = model().patch().unwrap();
    let (a, b) = (patch.find("a").unwrap(), patch.find("b").unwrap());
    let shape = patch.call(node("Shape", &[a], "shape")).unwrap()[0];
    assert_eq!(patch.replace_all_uses(b, shape).unwrap_err().kind(), ErrorKind::Shape);
    assert_eq!(patch.call(node("Neg", &[a], "b")).unwrap_err().kind(), ErrorKind::Graph);
    assert_eq!(text(&patch.apply().unwrap()), "a = Relu(x); shape = Shape(a); b = Neg(a); c = Add(a, b); c");
}

#[test]
fn a_new_node_that_wraps_an_operator_finds_the_users_description() {
    let mut builder = Builder::aten();
    let x = builder.input("x", &Fact::tensor(DType::Float32, [4])).unwrap();
    let rule = |_: &mut _| Ok(vec![Fact::tensor(DType::Int8, [7])]);
    let described = crate::custom::Operator::new("my::seven", ["x"]).pure().rule(rule);
    let mut patch = builder.build(&[x]).unwrap().with_operators([&described]).unwrap().patch().unwrap();
    let x = Arg::Value(patch.find("x").unwrap());
    let wrapper = NodeSpec::new("higher_order.auto_functionalized").arg(Arg::Operator("my.seven.default".into()));
    let y = patch.call(wrapper.keyword("x", x)).unwrap()[0];
    assert_eq!(patch.fact(y).unwrap().to_string(), "int8[7]");
}

"""The facts table, assumptions, one operator by itself, and the shape program."""

import numpy as np
import pytest
from archives import edited, graph
from graph_text import build, fixture
from onnx_graphs import load, parse

import tensorplan as tp


def shown(model, name):
    return [model.show(dim) for dim in model.graph.values[name].shape]


def test_a_value_has_its_shape_strides_and_producer():
    model = fixture("transformer")
    logits = model.graph.outputs[0]
    assert shown(model, logits.name) == ["input_ids.shape[0]", "input_ids.shape[1]", "96"]
    assert logits.strides == (logits.shape[1] * 96, 96, 1)
    assert (logits.producer.op, logits.producer.module_path) == ("aten.linear.default", "lm_head")


@pytest.mark.parametrize("name", ["transformer", "convnet", "kv_cache", "hazards_core", "backward", "control"])
def test_the_rules_alone_give_the_recorded_shapes(name):
    model = fixture(name)
    recorded, inferred = model.facts(), model.facts(recorded=False)
    assert {key: (it.dtype, it.shape) for key, it in recorded.items()} == {
        key: (it.dtype, it.shape) for key, it in inferred.items()
    }
    assert recorded.warnings == []


def test_a_fact_says_where_it_comes_from():
    model = fixture("custom_op")
    assert [model.facts()[name].source for name in ("x", "sin", "blend")] == ["declared", "both", "declared"]
    inferred = model.facts(recorded=False)
    assert (inferred["sin"].source, inferred["cos"].shape) == ("inferred", None)
    assert "fixtures.blend.default" in inferred["cos"].lost_at


def test_a_slice_that_clamps_at_size_one_gets_the_rules_shape():
    assert shown(fixture("squeeze"), "sin")[0] == "min(x.shape[0], 2)"


def test_symbols_map_to_dim_names_and_back():
    facts = fixture("mlp").facts()
    (symbol,) = facts.dim_names
    assert (facts.dim_names[symbol], facts.symbol_of("x.shape[0]")) == ("x.shape[0]", symbol)
    assert not facts.all_inputs_static
    assert fixture("backward").facts().all_inputs_static


def test_a_shape_comes_as_integers_with_at_most_one_unknown():
    assert tp.Fact("float32", (2, 3)).static_shape() == (2, 3)
    assert tp.Fact("float32", ("n", 3)).static_shape() is None
    assert tp.Fact("float32", ("n", 3)).static_shape(one_unknown=True) == (-1, 3)
    assert tp.Fact("float32", ("n", None)).static_shape(one_unknown=True) is None


def test_the_table_renames_erases_clears_and_prints_without_changing_the_model():
    model = build("y = sin(x); return y", x=("n", 2))
    facts = model.facts()
    facts.rename("y", "z")
    assert str(facts) == "x: float32[n, 2]\nz: float32[n, 2]\n"
    with pytest.raises(tp.UsageError, match="already"):
        facts.rename("z", "x")
    assert (facts.erase("x").rank, list(facts)) == (2, ["z"])
    facts.clear()
    assert (len(facts), list(model.facts())) == (0, ["x", "y"])


def test_contents_flow_through_shape_arithmetic():
    model = load("(float[b, s, 8] x) => (float y) { d = Shape(x) n = ReduceProd(d) y = Reshape(x, n) }")
    assert [str(it) for it in model.graph.values["d"].contents] == ["b", "s", "8"]
    assert shown(model, "y") == ["8*b*s"]


def test_an_unknown_operator_loses_its_results_alone_until_a_fact_is_assumed():
    proto = parse("(float[n, 4] x) => (float[] y, float[] z) { a = my.Op(x) y = Relu(a) z = Neg(x) }")
    proto.opset_import.add(domain="my", version=1)
    model = tp.from_onnx(proto)
    assert (model.facts()["y"].shape, shown(model, "z")) == (None, ["n", "4"])
    with pytest.raises(tp.ShapeError, match=r"my\.Op\) is an unknown operator"):
        model.plan({"x": (2, 4)})
    known = model.assume("a", dtype=np.float32, shape=("2*n", 4))
    assert (known.facts()["a"].source, known.plan({"x": (2, 4)}).values["y"].shape) == ("assumed", (4, 4))


def test_assumed_contents_decide_a_shape():
    model = load("(float[12] x, int64[2] s) => (float[] y) { y = Reshape(x, s) }")
    assert model.assume("s", value=[3, -1]).graph.values["y"].shape == (3, 4)


def test_a_fixed_dim_can_be_made_symbolic_and_a_symbolic_one_fixed():
    model = load("(float[1, n] x) => (float[1, m] y) { y = Concat<axis = 0>(x, x) }")
    free = model.assume("x", shape=("batch", None))
    assert (shown(free, "y"), free.plan({"x": (3, 5)}).values["y"].shape) == (["2*batch", "n"], (6, 5))
    assert model.assume("x", shape=(None, 7)).plan().values["y"].shape == (2, 7)
    wider = fixture("convnet").assume("x", shape=(None, 3, "side", "side"))
    assert wider.plan({"x": (2, 3, 40, 40)}).values["cat"].shape == (2, 8, 20, 20)


def test_shapes_that_cannot_agree_name_the_node_and_both_shapes():
    with pytest.raises(tp.ShapeError, match=r"node 0 \(y, Add\): shapes \(n, 3\) and \(4\) do not broadcast"):
        load("(float[n, 3] a, float[4] b) => (float[] y) { y = Add(a, b) }").facts()


def test_one_operator_is_inferred_without_a_graph():
    x = tp.Fact("float16", ("n", 6))
    assert tp.infer_op("Reshape", x, np.array([0, 2, -1]))[0].shape == (tp.Expr("n"), 2, 3)
    assert [it.dtype for it in tp.infer_op("aten.max.dim", x, 1, outputs=2)] == ["float16", "int64"]
    assert tp.op_effects("aten.add_.Tensor", x, x)["writes"] == [0]


def test_the_shape_program_shares_subexpressions_and_shrinks_when_sizes_are_fixed():
    program = fixture("attention.onnx").shape_program()
    ((name, (batch, length, width)),) = program.inputs.items()
    fixed = program.fix(dims={str(batch): 2})
    assert len(fixed) < len(program) < sum(len(dims) for dims in program.outputs.values()) / 2
    assert fixed(dims={str(length): 5}) == program({name: (2, 5, width)})
    assert f"input {length}" in str(fixed)
    with pytest.raises(tp.BindingError):
        fixed({name: (3, 5, width)})


def test_the_shape_program_checks_the_guards_that_rules_found():
    program = load("(float[a] x, float[b] y) => (float[] z) { z = Add(x, y) }").shape_program()
    assert [program({"x": [a], "y": [b]})["z"] for a, b in [(1, 4), (4, 1), (0, 1)]] == [(4,), (4,), (0,)]
    with pytest.raises(tp.BindingError, match=r"x has shape \(2\) and y has shape \(3\), but node 0"):
        program({"x": [2], "y": [3]})


def test_the_shape_program_is_right_where_a_rank_changes():
    program = fixture("squeeze").shape_program()
    assert [program({"x": (batch, 4, 8)})["exp"] for batch in (1, 2)] == [(4, 8), (2, 4, 8)]


def test_the_program_of_some_nodes_takes_the_values_around_them():
    model = build("a = slice(x, 0, 0, None, 2); b = cat([a, a], 0); c = t(b); d = sin(c); return d", x=("n", 3))
    program = model.shape_program(range(1, 3))
    assert (list(program.inputs), list(program.outputs)) == (["a"], ["b", "c"])
    assert program({"a": (5, 3)}) == {"b": (10, 3), "c": (3, 10)}


def recorded_with(columns):
    def change(document):
        graph(document)["tensor_values"]["linear_2"]["sizes"][1] = {"as_int": columns}

    return tp.load(edited("mlp", change))


def test_a_record_that_leaves_a_result_too_little_room_is_refused():
    with pytest.raises(tp.ShapeError, match=r"float32\[3, 4\], but the file records the smaller float32\[3, 2\]"):
        recorded_with(2).plan()


def test_a_record_that_is_larger_than_the_rules_result_is_used_with_a_warning():
    plan = recorded_with(6).plan()
    assert plan.values["linear_2"].shape == (3, 6)
    assert "the file's float32[3, 6] is used" in plan.warnings[0]


def test_a_matrix_is_not_a_shape():
    with pytest.raises(tp.ShapeError, match="no list of sizes"):
        tp.infer_op("ConstantOfShape", tp.Fact("int64", ("n", 2)))

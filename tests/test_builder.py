"""The graph builder, and models from ONNX objects in memory."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
from archives import FIXTURES
from graph_text import planned, start

import tensorplan as tp


def dims(value):
    return ", ".join(map(str, value.shape))


def test_shapes_and_strides_are_inferred_as_nodes_are_added():
    builder, x = start()
    y = builder.call("aten.linear.default", x, builder.weight("fc.weight", np.ones((4, 8), "float32")))
    turned = builder.call("aten.t.default", builder.call("aten.cat.default", [y, y]), name="turned")
    assert (turned.name, turned.dtype, dims(turned), turned.strides) == ("turned", "float32", "4, 2*n", (1, 4))
    model = builder.build(turned)
    assert model.module["fc"]["weight"].shape == model.weights["fc.weight"].shape == (4, 8)
    assert planned(model, {"x": (3, 8)}).values["turned"].shape == (4, 6)


@pytest.mark.parametrize(("size", "shape"), [(0, (0, 8)), (1, (8,)), (2, (2, 8))])
def test_a_built_graph_is_planned_by_the_rules_at_every_size(size, shape):
    builder, x = start()
    y = builder.call("exp", builder.call("squeeze", x))
    assert planned(builder.build(y), dims={"n": size}).values[y.name].shape == shape


def test_nodes_have_full_overloads_and_named_arguments():
    builder, x = start()
    builder.call("aten.add", x, x, alpha=2)
    builder.call("torch.ops.aten.eq", x, 0)
    builder.call("aten::sum", x, [1])
    builder.call("view", x, [-1])
    nodes = builder.build().graph.nodes
    assert [node.op for node in nodes] == [
        "aten.add.Tensor",
        "aten.eq.Scalar",
        "aten.sum.dim_IntList",
        "aten.view.default",
    ]
    assert [(argument.name, argument.keyword) for argument in nodes[0].arguments] == [
        ("self", False),
        ("other", False),
        ("alpha", True),
    ]


BAD_CALLS = {
    "shapes": (lambda b, x: b.call("aten.mm.default", x, np.ones((3, 3), "float32")), tp.ShapeError, "mm"),
    "taken": (lambda b, x: b.call("relu", x, name="x"), tp.GraphError, "defined twice"),
    "no operator": (lambda b, x: b.call("aten.rellu", x), tp.NotFoundError, "rellu"),
    "ambiguous": (lambda b, x: b.call("max", x, 1, outputs=2), tp.UsageError, "aten.max.dim"),
    "results": (lambda b, x: b.call("aten.max.dim", x, 1), tp.UsageError, "2 results"),
    "keyword": (lambda b, x: b.call("aten.relu.default", x, alpha=1), tp.UsageError, "no parameter"),
    "too many": (lambda b, x: b.call("aten.relu.default", x, x), tp.UsageError, "too many"),
    "foreign": (lambda b, x: b.call("relu", start()[1]), tp.UsageError, "another builder"),
    "expression": (lambda b, x: b.call("view", x, [x.shape[0], 8]), tp.UsageError, "sym_size"),
    "wrong fact": (lambda b, x: b.call("relu", x, facts=tp.Fact("float32", [8])), tp.ShapeError, "not float32"),
    "new symbol": (lambda b, x: b.call("my.op", x, facts=tp.Fact("float32", ["m"])), tp.UsageError, "called m"),
    "unknown dim": (lambda b, x: b.input("y", "float32", [None]), tp.UsageError, "every dim"),
    "negative": (lambda b, x: b.input("y", "float32", ["m", -1]), tp.GraphError, "negative"),
    "strides": (lambda b, x: b.input("y", "float32", [2, 2], [1]), tp.GraphError, "stride"),
    "late range": (lambda b, x: b.symbol("n", max=4), tp.UsageError, "before"),
    "guard": (lambda b, x: b.guard("n < 0"), tp.BindingError, "no size"),
    "kind": (lambda b, x: b.weight("w", [1.0], "state"), tp.UsageError, "buffer"),
    "capture": (lambda b, x: b.subgraph(lambda: b.call("relu", x)), tp.GraphError, "operand"),
    "subgraph": (lambda b, x: b.subgraph(lambda y: b.call("mm", b.call("relu", y), y.name), x), tp.Error, "mm"),
}


@pytest.mark.parametrize("case", BAD_CALLS)
def test_a_bad_call_is_refused_and_changes_nothing(case):
    call, error, message = BAD_CALLS[case]
    builder, x = start()
    with pytest.raises(error, match=message):
        call(builder, x)
    model = builder.build(builder.call("relu", x))
    assert (list(model.graph.values), list(model.weights), model.facts().guards) == (["x", "relu"], [], [])


def test_symbols_have_examples_ranges_and_guards():
    builder = tp.GraphBuilder()
    x = builder.input("x", "float32", [builder.symbol("n", example=4, min=2, max=16)])
    builder.guard("n % 2 == 0")
    count = builder.int_input("count")
    model = builder.build(builder.call("aten.repeat.default", x, [count]))
    assert planned(model, {"count": 3}).values["repeat"].shape == (12,)
    for size in (0, 3, 18):
        with pytest.raises(tp.BindingError, match="needs"):
            model.plan({"x": (size,), "count": 3})


def test_sizes_that_depend_on_data_stay_apart():
    builder, x = start()
    first, second = builder.call("nonzero", x), builder.call("nonzero", x)
    both = builder.call("cat", [first, second])
    assert len(both.shape[0].symbols) == 2
    assert dims(builder.build(both).graph.values[both.name]) == dims(both)


@pytest.mark.parametrize("dialect", ["aten", "onnx"])
@pytest.mark.parametrize("size", [0, 1, 5])
def test_an_unknown_operator_has_the_fact_that_it_is_given(dialect, size):
    builder, x = start(dialect)
    assert builder.call("my.Mystery", x).shape is None
    builder, x = start(dialect)
    y = builder.call("my.Mystery", x, facts=tp.Fact("int32", ["2*n"]))
    assert planned(builder.build(y), dims={"n": size}).values[y.name].shape == (2 * size,)


def test_weights_can_be_tied_or_without_data():
    builder, x = start()
    array = np.arange(8, dtype=">f4")
    builder.weight("b", builder.weight("a", array))
    builder.weight("big", tp.Fact("bfloat16", [2**20, 2**20]), "buffer")
    array[0] = 9
    weights = builder.build(x).weights
    assert weights["a"].tolist() == list(range(8))
    assert np.shares_memory(weights["a"], weights["b"])
    with pytest.raises(tp.NoDataError):
        weights["big"]


def test_a_declared_mutation_is_in_the_signature():
    builder, x = start()
    total = builder.weight("total", np.zeros(8, "float32"), "buffer")
    with pytest.raises(tp.ShapeError):
        builder.mutate(total, x)
    builder.mutate(total, builder.call("add", total, builder.call("sum", x, [0]), name="next"))
    model = builder.build(builder.call("relu", x))
    assert [(spec.name, spec.target) for spec in model.signature.outputs] == [("next", "total"), ("relu", None)]
    assert planned(model, dims={"n": 2}).footprint.state == 32


@pytest.mark.parametrize("size", [0, 1, 3])
def test_cond_and_while_loop(size):
    builder, x = start()
    call = builder.call
    (y,) = builder.cond(
        builder.input("p", "bool", []), lambda x: call("sin", call("exp", x)), lambda x: call("cos", x), [x]
    )
    counter = call("aten.zeros.default", [], dtype=np.int64)
    _, z = builder.while_loop(
        lambda i, y: call("lt", i, 3), lambda i, y: (call("add", i, 1), call("tanh", y)), [counter, y]
    )
    assert dims(z) == "n, 8"
    assert planned(builder.build(z), dims={"n": size}).values[z.name].shape == (size, 8)


def test_if_and_loop_capture_outer_values():
    builder, x = start("onnx")
    call = builder.call
    (y,) = builder.cond(builder.input("p", "bool", []), lambda: call("Relu", x), lambda: call("Neg", x))
    last, stacked = builder.loop(
        np.array(3), None, lambda i, go, y: (go, call("Add", y, x), call("Transpose", y, perm=[1, 0])), [y]
    )
    assert (dims(last), dims(stacked)) == ("n, 8", "3, 8, n")
    model = builder.build(last, stacked)
    assert [value.name for value in model.graph.nodes[1].subgraphs[0].captures] == ["x"]
    assert planned(model, dims={"n": 2}).values[stacked.name].shape == (3, 8, 2)
    inner = []
    builder.subgraph(lambda: inner.append(call("Relu", x)) or inner)
    with pytest.raises(tp.GraphError, match="closed"):
        call("Relu", inner[0])


def test_a_subgraph_that_fails_leaves_no_constant_behind():
    builder, x = start("onnx")
    with pytest.raises(tp.UsageError, match="one branch"):
        builder.cond(builder.input("p", "bool", []), lambda: builder.call("Reshape", x, np.array([-1])), lambda: (x, x))
    assert not builder.build(x).weights


def test_the_opset_picks_the_rule():
    builder = tp.GraphBuilder("onnx", opset=11)
    assert builder.call("Unsqueeze", builder.input("x", "float32", [3]), axes=[0]).shape == (1, 3)
    assert builder.build().graph.nodes[0].opset == 11


def test_a_long_chain_is_built_without_recursion():
    builder, x = start()
    for _ in range(20_000):
        x = builder.call("aten.relu.default", x)
    assert (x.name, len(builder.build(x).graph.nodes)) == ("relu_19999", 20_000)


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("onnx/*.onnx")), ids=lambda path: path.stem)
def test_a_proto_gives_the_model_of_its_file(path):
    proto, loaded = onnx.load(path), tp.load(path)
    model = tp.from_onnx(proto)
    assert proto == onnx.load(path)
    assert repr(model.facts().items()) == repr(loaded.facts().items())
    assert {name: array.tobytes() for name, array in model.weights.items()} == {
        name: array.tobytes() for name, array in loaded.weights.items()
    }


@pytest.mark.parametrize("convert", [tp.from_onnx, tp.from_exported_program])
def test_another_object_is_refused(convert):
    with pytest.raises(tp.UsageError, match="not a str"):
        convert("model")


def test_building_imports_no_framework():
    code = "import sys, tensorplan as tp; tp.GraphBuilder().build(); assert not {'torch', 'onnx'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_dtype_that_a_data_dependent_rank_decides_is_unknown():
    builder = tp.GraphBuilder()
    wide = builder.input("wide", "float64", [3])
    picked = builder.call("aten.masked_select.default", wide, builder.input("mask", "bool", [3]))
    # A float64 without dims leaves a float32 tensor as it is, and one with a dim widens it.
    squeezed = builder.call("aten.squeeze.default", picked)
    total = builder.call("aten.add.Tensor", builder.input("narrow", "float32", [3]), squeezed, name="total")
    assert builder.build(total).graph.values["total"].dtype is None

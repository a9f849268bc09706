"""Edits. Each edited model must plan and verify, and an ONNX one must compute in onnxruntime what its file does."""

import numpy as np
import onnx
import pytest
from archives import FIXTURES
from graph_text import fixture, planned, start
from onnx import helper, numpy_helper
from onnx_graphs import run_optimised

import tensorplan as tp

ONNX = sorted(FIXTURES.glob("onnx/*.onnx"))
ALL = ONNX + [path for path in sorted(FIXTURES.glob("pt2/*.pt2")) if path.stem != "two_programs"]


def each(paths):
    return pytest.mark.parametrize("path", paths, ids=lambda path: path.name)


def sizes(model):
    """The example's sizes, or 16 for each symbol of an ONNX model."""
    if model.format == "pt2":
        return model.plan(effort=0).sizes["dims"]
    return {
        symbol: 16
        for value in model.graph.inputs
        for dim in value.shape
        if isinstance(dim, tp.Expr)
        for symbol in dim.symbols
    }


def layouts(plan):
    return {
        name: (placed.shape, [s for s, n in zip(placed.strides or (), placed.shape, strict=False) if n not in (0, 1)])
        for name, placed in plan.values.items()
    }


def ops(graph):
    return [node.op.split(".")[:2][-1] for node in graph.nodes]


def outputs(model):
    return [value.name for value in model.graph.outputs if isinstance(value, tp.Value)]


def to_graph_proto(graph, weights):
    def attribute(value):
        if isinstance(value, tp.Graph):
            return to_graph_proto(value, weights)
        return (
            numpy_helper.from_array(value)
            if isinstance(value, np.ndarray)
            else list(value)
            if isinstance(value, tuple)
            else value
        )

    def info(value):
        dims = None if value.shape is None else [None] * len(value.shape)
        return helper.make_tensor_value_info(
            value.name, helper.np_dtype_to_tensor_dtype(np.dtype(value.dtype or "f")), dims
        )

    nodes = [
        helper.make_node(
            node.op,
            [given.value.name if given.value else "" for given in node.arguments if not given.keyword],
            [value.name if value else "" for value in node.outputs],
            **{given.name: attribute(given.value) for given in node.arguments if given.keyword},
        )
        for node in graph.nodes
    ]
    inputs = [info(value) for value in graph.inputs if value.name not in weights]
    initializers = [numpy_helper.from_array(weights[name], name) for name in graph.values if name in weights]
    return helper.make_graph(nodes, graph.name, inputs, [info(value) for value in graph.outputs], initializers)


@each(ONNX)
def test_edited_onnx_computes_what_the_file_does(path):
    model, proto, random = tp.load(path), onnx.load(path), np.random.default_rng(0)
    shapes, first = planned(model, dims=sizes(model)).sizes["shapes"], outputs(model)[0]
    feeds = {name: np.array(random.random(shape) * 3, model.graph.values[name].dtype) for name, shape in shapes.items()}
    edited = model.fix_sizes(shapes).fold_shapes().prune(first).rename(first, "answer")
    for name in list(edited.weights)[:1]:
        edited = edited.rename(name, "first_weight")
    assert "Shape" not in ops(edited.graph)
    graph = to_graph_proto(edited.graph, edited.weights)
    (got,) = run_optimised(
        helper.make_model(graph, opset_imports=proto.opset_import, ir_version=proto.ir_version), feeds
    )
    np.testing.assert_allclose(got, run_optimised(proto, feeds)[0], rtol=1e-5, atol=1e-6)


@each(ALL)
def test_every_edit_plans_and_verifies(path):
    model = tp.load(path)
    dims = sizes(model)
    plan = planned(model, dims=dims)
    fixed = model.fix_sizes(dims=dims)
    assert fixed.facts().all_inputs_static
    assert layouts(planned(fixed)) == layouts(plan)
    assert layouts(planned(fixed.fold_shapes())).items() <= layouts(plan).items()
    assert layouts(planned(model.fold_shapes(), dims=dims)).items() <= layouts(plan).items()
    renamed = model
    for name in model.graph.values:
        renamed = renamed.rename(name, f"new_{name}")
    assert layouts(planned(renamed, dims=dims)) == {f"new_{name}": layout for name, layout in layouts(plan).items()}
    for name in [*outputs(model), *list(model.graph.values)[::7]]:
        pruned = model.prune(name)
        assert name in outputs(pruned)
        assert sorted([*pruned.weights, *pruned.unused_weights]) == sorted(model.weights)
        assert layouts(planned(pruned, dims=dims)).items() <= layouts(plan).items()


@pytest.mark.parametrize("name", ["squeeze", "hazards", "custom_op", "control", "transformer", "masked"])
@pytest.mark.parametrize("size", [0, 1, 2])
def test_a_size_fixed_to_0_or_1_follows_the_rules(name, size):
    model = fixture(name)
    dims = {str(model.graph.values[model.signature.user_inputs[0]].shape[0]): size}
    try:
        plan = model.plan(dims=dims, effort=0)
    except tp.Error as error:
        with pytest.raises(type(error)):
            model.fix_sizes(dims=dims).plan()
    else:
        assert layouts(planned(model.fix_sizes(dims=dims))) == layouts(plan)


def test_sizes_that_are_not_fixed_keep_their_ranges():
    model = fixture("transformer").fix_sizes({"input_ids": (4, "L")})
    assert model.show(model.graph.values["input_ids"].shape[1]) == "input_ids.shape[1]"
    assert planned(model, {"input_ids": (4, 7)}).values[outputs(model)[0]].shape == (4, 7, 96)
    for shape in [(3, 7), (4, 513)]:
        with pytest.raises(tp.BindingError):
            model.plan({"input_ids": shape})


def test_one_variable_in_two_shapes_becomes_a_guard():
    builder, x = start()
    model = builder.build(x, builder.input("y", "float32", ["m"])).fix_sizes({"x": ("k", 8), "y": ("k + 1",)})
    assert planned(model, {"x": (0, 8)}).values["y"].shape == (1,)
    with pytest.raises(tp.BindingError):
        model.plan({"x": (2, 8), "y": (2,)})


def test_a_renamed_input_is_renamed_everywhere():
    model = fixture("hazards_core").rename("counter", "calls").rename("x", "rows")
    assert model.signature.user_inputs == ["rows", "calls"]
    assert "calls" in [spec.target for spec in model.signature.outputs]
    assert model.show(model.graph.values["rows"].shape[0]) == "rows.shape[0]"


def test_assumed_facts_and_described_operators_survive():
    builder, x = start()
    builder.call("exp", x)
    model = builder.build(builder.call("my.second", builder.call("my.first", x, name="y"), name="z"))
    model = model.assume("y", "float32", ["n", 2]).with_operators(tp.Operator("my.second", rule=lambda y: y))
    edited = model.rename("y", "renamed").prune("z").fix_sizes(dims={"n": 3}).fold_shapes()
    assert planned(edited).values["z"].shape == (3, 2)


def test_replacing_reaches_outputs_and_captures_and_moves_nodes():
    builder, x = start("onnx")
    old = builder.call("Relu", x, name="old")
    (y,) = builder.cond(
        builder.input("p", "bool", []), lambda: builder.call("Neg", old), lambda: builder.call("Abs", x)
    )
    builder.call("Exp", x, name="new")
    model = builder.build(y, old).replace_all_uses("old", "new")
    assert ops(model.graph) == ["Relu", "Exp", "If"]
    assert [value.name for value in model.graph.nodes[2].subgraphs[0].captures] == ["new"]
    assert [spec.name for spec in model.signature.outputs] == outputs(model) == [y.name, "new"]
    planned(model, dims={"n": 2})


def test_replacing_does_not_move_a_read_past_a_write():
    builder, x = start()
    y = builder.call("mul", builder.call("relu", x), x)
    builder.call("add_", x, 1)
    builder.call("exp", x)
    with pytest.raises(tp.GraphError, match="order"):
        builder.build(y).replace_all_uses("relu", "exp")


def test_recorded_strides_do_not_outlive_a_replacement():
    model = fixture("hazards").fix_sizes({"x": (8, 8)}).replace_all_uses("t", "exp")
    assert fixture("hazards").fix_sizes({"x": (8, 8)}).graph.values["sin"].strides == (1, 8)
    assert planned(model).values["sin"].strides == (8, 1)


BAD_EDITS = {
    "no value": (lambda model: model.rename("nothing", "y"), tp.NotFoundError, "nothing"),
    "taken": (lambda model: model.rename("relu", "x"), tp.GraphError, "taken"),
    "empty": (lambda model: model.rename("relu", ""), tp.UsageError, "empty"),
    "no name": (lambda model: model.rename("relu", 3), tp.UsageError, "not a name"),
    "cycle": (lambda model: model.replace_all_uses("linear", "relu_1"), tp.CycleError, "relu_1"),
    "facts": (lambda model: model.replace_all_uses("relu", "x"), tp.ShapeError, r"x is float32\[x.shape\[0\], 8\]"),
    "size": (lambda model: model.fix_sizes({"x": (3, 9)}), tp.BindingError, "== 8"),
    "range": (lambda model: model.fix_sizes({"x": (range(4), 8)}), tp.UsageError, "range"),
    "no outputs": (lambda model: model.prune([]), tp.UsageError, "at least one"),
    "no output": (lambda model: model.prune(["nothing"]), tp.NotFoundError, "nothing"),
}


@pytest.mark.parametrize("case", BAD_EDITS)
def test_a_bad_edit_is_refused_and_changes_nothing(case):
    (edit, error, message), model = BAD_EDITS[case], fixture("mlp")
    with pytest.raises(error, match=message):
        edit(model)
    assert model.plan() == fixture("mlp").plan()


def test_constant_numbers_become_literals():
    builder, x = start(shape=["n", "m"])
    rows, columns = (builder.call("sym_size", x, axis) for axis in (0, 1))
    builder.call("_assert_scalar", builder.call("_operator.ge", rows, 2), "too few rows", outputs=0)
    y = builder.call("view", builder.call("cat", [x, x]), [builder.call("_operator.mul", rows, 2), columns])
    folded = builder.build(y).fix_sizes(dims={"n": 3}).fold_shapes()
    assert ops(folded.graph) == ["sym_size", "cat", "view"]
    assert folded.graph.nodes[2].arguments[1].value[0] == 6


def test_what_is_constant_only_at_most_sizes_is_not_folded():
    builder, x = start()
    at_most_one = builder.call("torch.sym_min", builder.call("sym_size", x, 0), 1)
    rank = builder.call("aten.dim.default", builder.call("squeeze", x))
    folded = builder.build(builder.call("aten.zeros.default", [at_most_one, rank])).fold_shapes()
    assert [planned(folded, dims={"n": n}).values["zeros"].shape for n in (0, 1, 2)] == [(0, 2), (1, 1), (1, 2)]


def test_onnx_shape_tensors_become_constants_in_subgraphs_too():
    builder, x = start("onnx")
    width = builder.call("Gather", builder.call("Shape", x), np.array([1]))

    def branch():
        return builder.call("ConstantOfShape", builder.call("Add", width, width))

    folded = builder.build(*builder.cond(builder.input("p", "bool", []), branch, branch)).fold_shapes()
    assert (ops(folded.graph), list(folded.weights)) == (["If"], [])
    assert ops(folded.graph.nodes[0].subgraphs[0]) == ["Constant", "ConstantOfShape"]
    assert planned(folded, dims={"n": 1}).values["if"].shape == (16,)


def test_pruning_reports_the_weights_that_went():
    pruned = fixture("mlp").prune("relu")
    assert (ops(pruned.graph), list(pruned.weights)) == (["linear", "relu"], ["layers.0.weight", "layers.0.bias"])
    assert pruned.unused_weights == ("layers.2.weight", "layers.2.bias", "layers.4.weight")


def test_pruning_keeps_the_writes_before_a_read():
    model = fixture("hazards")
    assert ops(model.prune("exp").graph) == ["mul", "exp"]
    assert [op for op in ops(model.prune("sin").graph) if op.endswith("_")] == ["add_"]
    assert [op for op in ops(model.prune("mul").graph) if op.endswith("_")] == ["add_", "mul_"]


def test_pruning_keeps_the_later_writes_to_state_that_is_read():
    assert fixture("hazards").prune("add").written_inputs == ["b_total"]
    builder, x = start(shape=[8])
    first, second, other = (
        builder.weight(name, np.zeros(8, "float32"), "buffer") for name in ("first", "second", "other")
    )
    for state, source in [(first, second), (second, x), (other, x)]:
        builder.mutate(state, builder.call("add", state, source))
    pruned = builder.build(builder.call("relu", first)).prune("relu")
    assert ([spec.target for spec in pruned.signature.outputs], pruned.unused_weights) == (
        ["first", "second", None],
        ("other",),
    )


def test_pruning_keeps_earlier_random_draws():
    builder, x = start()
    draws = [builder.call("rand_like", x) for _ in range(3)]
    assert len(builder.build(*draws).prune(draws[1].name).graph.nodes) == 2


def test_pruning_keeps_the_assertions_about_what_is_kept():
    builder, x = start()
    found = [builder.call("nonzero", x) for _ in range(2)]
    for rows in found:
        builder.call(
            "_assert_scalar", builder.call("_operator.le", builder.call("sym_size", rows, 0), 4), "too many", outputs=0
        )
    pruned = builder.build(*found).prune(found[1].name)
    assert ops(pruned.graph) == ["nonzero", "sym_size", "le", "_assert_scalar"]
    assert planned(pruned, dims={"n": 100}).arena_bytes == 64

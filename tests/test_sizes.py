"""Bounds on data-dependent sizes, inputs with defaults, and expressions under the ranges that the graph demands."""

import json
import math

import numpy as np
import onnx
import onnx_graphs
import pytest
from graph_text import fixture

import tensorplan as tp

NUMBERS = "int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}"
# `y` has `count` rows, a number that nothing bounds.
COUNTED = "s = Concat<axis = 0>(count, two) y = ConstantOfShape(s)"


def load(inputs: str, nodes: str, given: str = "", outputs: str = "z") -> tp.Model:
    return onnx_graphs.load(f"({inputs}) => ({outputs}) <{NUMBERS}{given and ', '}{given}> {{ {nodes} }}")


def test_the_fewest_sizes_to_bound_leave_out_those_that_follow():
    model = load("int64[1] count", f"{COUNTED} i = NonZero(y) z = Unique(i)")
    plan = model.plan()
    assert plan.needs_bounds == ["data1"]
    bounded = model.plan(bounds={"data1": 10})
    assert (bounded.needs_bounds, bounded.values["z"].max_shape) == ([], (40,))
    tp.verify(model, bounded)


@pytest.mark.parametrize(
    ("nodes", "bound", "rows"),
    [
        ("z = Concat<axis = 0>(y, y, y)", 100, 33),
        ("z = Slice(y, zero, far, zero, two)", 100, 200),
        ("z = Resize(y, , triple)", 300, 100),
        ("z = Resize(y, , most)", 70, 102),
    ],
)
def test_a_bound_on_a_later_tensor_reaches_the_size_that_it_is_made_from(nodes, bound, rows):
    given = f"int64[1] far = {{{2**63 - 1}}}, float[2] triple = {{3, 1}}, float[2] most = {{0.7, 1}}"
    model = load("int64[1] count", f"{COUNTED} {nodes}", given)
    plan = model.plan(bounds={"z": bound})
    assert plan.values["y"].max_shape == (rows, 2)
    assert plan.values["z"].max_shape[0] <= bound
    tp.verify(model, plan)


def test_a_bound_on_a_sum_of_two_sizes_holds_for_the_sum():
    model = load("float[50] a, float[50] b", "i = NonZero(a) j = NonZero(b) z = Concat<axis = 1>(i, j)")
    plan = model.plan(bounds={"z": 16})
    assert [plan.values[name].max_shape for name in "ijz"] == [(1, 16)] * 3
    tp.verify(model, plan)


@pytest.mark.parametrize(("bounds", "message"), [({"x": 3}, "no data-dependent size"), ({"z": 0}, "at least 1")])
def test_a_bound_that_cannot_be_used_is_refused(bounds, message):
    model = load("float[n] x", "z = Unique(x)")
    with pytest.raises(tp.BindingError, match=message):
        model.plan({"x": (8,)}, bounds=bounds)
    with pytest.raises(tp.BindingError, match=message):
        model.dynamic_plan({"x": (range(2, 9),)}, bounds=bounds)


def test_a_bound_is_accepted_where_its_size_has_become_a_number():
    assert load("float[n] x", "z = Unique(x)").plan({"x": (1,)}, bounds={"data0": 4}).values["z"].shape == (1,)


def test_a_saved_plan_with_a_bound_that_bounds_nothing_still_verifies():
    saved = json.loads(fixture("mlp").plan().to_json())
    saved["sizes"]["bounds"] = {"x": 3}
    tp.verify(fixture("mlp"), saved)


def test_a_bound_whose_bytes_would_overflow_is_none():
    model = load("float[n] x", "i = NonZero(x) t = Transpose(i) z = Mul(i, t)")
    assert model.plan({"x": (2**31,)}).unbounded == ["z"]


def test_a_bound_can_be_the_open_variable():
    model = load("int64[1] count", f"{COUNTED} z = Concat<axis = 0>(y, y)")
    with pytest.raises(tp.ShapeError, match=r"bounds=\{'data1': N\}"):
        load("int64[1] count, float[n] x", f"{COUNTED} z = Relu(x)").fit(4096, {"x": ("N",)})
    assert model.fit(2400, {}, bounds={"z": "F"}, alignment=8)[:2] == ("F", 201)
    dynamic = model.dynamic_plan(bounds={"y": "F"}, dims={"F": range(1, 100)})
    plan = dynamic.resolve(dims={"F": 40})
    assert plan.values["z"].max_shape == (80, 2)
    tp.verify(model, plan)


def test_a_buffer_that_a_later_check_sizes_has_a_warning():
    builder = tp.GraphBuilder()
    found = builder.call("aten.nonzero.default", builder.input("x", "float32", [64]))
    small = builder.call("_operator.le", builder.call("aten.sym_size.int", found, 0), 4)
    builder.call("aten._assert_scalar.default", small, "too many", outputs=0)
    model = builder.build(found)
    [warning] = model.plan().warnings
    assert "nonzero" in warning
    assert "<= 4 only, which the graph checks later" in warning
    assert not model.plan(bounds={"nonzero": 4}).warnings


def test_an_input_with_a_default_is_a_weight_until_it_is_given():
    model = load("float[n, 2] x, float[m, 2] bank", "z = Concat<axis = 0>(x, bank)", "float[1, 2] bank = {1, 2}")
    assert model.plan({"x": (2, 2)}).values["z"].shape == (3, 2)
    shapes = {"x": (2, 2), "bank": (50, 2)}
    ranged = model.dynamic_plan({"x": (2, 2), "bank": (range(99), 2)})
    for plan in (model.plan(shapes), tp.DynamicPlan.from_json(ranged.to_json(), model).resolve(shapes)):
        assert (plan.values["z"].shape, plan.footprint.inputs) == ((52, 2), 52 * 8)
        tp.verify(model, plan)
    assert model.shape_program()(shapes)["z"] == (52, 2)
    assert model.fit(1024, {"x": (2, 2), "bank": ("N", 2)}).size == 126
    with pytest.raises(tp.BindingError, match="no input is called"):
        model.plan(shapes | {"one": (3,)})


def test_an_edit_that_sizes_an_input_with_a_default_makes_it_a_plain_input(tmp_path):
    nodes = "y = Concat<axis = 0>(x, bank) t = Transpose(y) s = MatMul(y, t) p = Softmax(s) z = MatMul(p, y)"
    model = load("float[n, 2] x, float[m, 2] bank", nodes, "float[1, 2] bank = {1, 2}")
    shapes = {"x": (24, 2), "bank": (1000, 2)}
    feeds = {name: np.random.default_rng(0).random(shape, np.float32) for name, shape in shapes.items()}
    model.save(tmp_path / "whole.onnx")
    expected = onnx_graphs.run(onnx.load(tmp_path / "whole.onnx"), feeds)["z"]
    for edited in (model.fix_sizes(shapes), model.shrink(shapes).model):
        assert (edited.signature.user_inputs, "bank" in edited.weights) == (["x", "bank"], False)
        edited.save(tmp_path / "edited.onnx")
        np.testing.assert_allclose(onnx_graphs.run(onnx.load(tmp_path / "edited.onnx"), feeds)["z"], expected, 1e-4)


def strided_then_counted() -> tp.Model:
    """It runs from 5,000 samples on, and counts its frames as exporters do."""
    nodes = """c = Conv<strides = [5]>(x, w) s = Shape<start = 2>(c) k = Squeeze(s) a = Squeeze(zero) b = Squeeze(one)
        r = Range(a, k, b) f = Cast<to = 1>(r) z = Add(c, f)"""
    return load("float[1, 1, n] x, float[1, 1, 5000] w", nodes)


def test_shapes_are_simplified_under_the_ranges_that_earlier_nodes_need():
    facts = strided_then_counted().facts()
    assert [str(facts[name].shape[-1]) for name in "crz"] == ["n//5 - 999"] * 3
    assert ([str(guard) for guard in facts.guards], facts.assumptions) == (["n >= 5000"], [])


def test_fit_finds_a_size_where_the_small_ones_are_invalid():
    model = strided_then_counted()
    fit = model.fit("1MiB", {"x": (1, 1, "N")})
    assert fit.proved
    assert fit.bytes <= 2**20 < model.plan({"x": (1, 1, fit.size + 1)}).arena_bytes
    with pytest.raises(tp.NoFitError, match="nothing fits in 8 bytes: the smallest valid size, N = 5000"):
        model.fit(8, {"x": (1, 1, "N")})


def test_fit_allows_for_overwrites_between_shapes_that_are_written_differently():
    nodes = "w = Reshape(x, split) q = Relu(w) b = Reshape(q, flat) z = Add(b, x)"
    model = load("float[n, 64] x", nodes, "int64[3] split = {-1, 4, 64}, int64[2] flat = {-1, 64}")
    fit = model.fit("100KiB", {"x": ("N", 64)}, in_place=True)
    assert (fit.size, fit.proved) == (400, True)


def test_fit_hears_of_an_interrupt_while_sizes_are_invalid():
    def interrupt(*_):
        raise KeyboardInterrupt

    model = load("float[n] x", "z = Reshape(x, rows)", "int64[2] rows = {-1, 1000003}")
    with pytest.raises(KeyboardInterrupt):
        model.fit("1MiB", {"x": ("N",)}, progress=interrupt)


def test_stale_annotations_of_one_cause_make_one_warning_with_a_size():
    model = load(
        "float[n, 2] x", "a = Relu(x) b = Relu(a) z = Relu(b)", "float[1, 2] a, float[1, 2] b", "float[1, 2] z"
    )
    [warning] = model.facts().warnings
    assert warning.endswith("but it is float32[n, 2] (they differ at n = 2); likewise at 2 more nodes")


def test_an_annotation_that_holds_wherever_the_model_runs_has_no_warning():
    model = load("float[n, 2] x", "a = Relu(x) z = Reshape(a, six)", "int64[1] six = {6}, float[3, 2] a")
    assert not model.facts().warnings


def test_a_float32_scale_warns_only_of_sizes_that_can_occur():
    model = load("int64[1] count", f"{COUNTED} z = Resize(y, , scales)", "float[2] scales = {3, 1}")
    assert "they differ at data1 =" in model.facts().warnings[0]
    assert not model.plan(bounds={"y": 1000}).warnings


def test_text_for_nested_float32_scales_grows_linearly_and_evaluates():
    nodes = "a = Resize(x, , scale) b = Resize(a, , scale) c = Resize(b, , scale) z = Resize(c, , scale)"
    model = load("float[n] x", nodes, "float[1] scale = {0.7}")
    dim = model.facts()["z"].shape[0]
    assert len(str(dim)) < 400
    assert len(model.show(dim)) < 120
    for size in (10, 100, 12345):
        assert eval(str(dim), {"floor": math.floor}, {"n": size}) == model.plan({"x": (size,)}).values["z"].shape[0]


def test_a_caret_in_a_size_is_a_power():
    assert load("float[n] x", "z = Relu(x)").plan({"x": ("2^10",)}).values["z"].shape == (1024,)


def test_a_rank_that_changes_inside_a_range_resolves_there():
    builder = tp.GraphBuilder()
    rest = builder.call("aten.slice.Tensor", builder.input("x", "float32", ["n", 8]), 0, 1)
    dynamic = builder.build(builder.call("aten.squeeze.default", rest)).dynamic_plan({"x": (range(1, 65), 8)})
    assert [dynamic.resolve({"x": (rows, 8)}).values["squeeze"].shape for rows in (2, 3)] == [(8,), (2, 8)]


def test_a_view_whose_layout_is_read_is_never_planned_as_a_copy():
    builder = tp.GraphBuilder()
    turned = builder.call("aten.t.default", builder.call("aten.sin.default", builder.input("x", "float32", ["n", 4])))
    flat = builder.call("aten.reshape.default", builder.call("aten.slice.Tensor", turned, 0, 1), [-1])
    model = builder.build(builder.call("aten.as_strided.default", flat, [2], [1], 0))
    dynamic = model.dynamic_plan({"x": (range(1, 11), 4)})
    assert [dynamic.resolve({"x": (rows, 4)}).values["as_strided"].storage for rows in (1, 2)] == ["sin", "reshape"]


def test_many_sizes_from_zero_take_one_search():
    inputs = ", ".join(f"float[n{index}] x{index}" for index in range(10))
    model = load(inputs, f"z = Concat<axis = 0>({', '.join(f'x{index}' for index in range(10))})")
    dynamic = model.dynamic_plan(dims={f"n{index}": range(9) for index in range(10)})
    assert len(json.loads(dynamic.to_json())["regions"]) == 1
    tp.verify(model, dynamic.resolve(dims={f"n{index}": index % 3 for index in range(10)}))

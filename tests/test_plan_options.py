"""Inputs in the arena, workspace as a formula, the names of in-place operators, and plans that are incomplete."""

import json

import pytest
from graph_text import fixture
from onnx_graphs import load

import tensorplan as tp

CHAIN = "(float[n,16] x) => (float[] y) { h = Relu(x)  y = Softmax(h) }"


def test_an_input_in_the_arena_is_reused_after_its_last_reader_and_counted_once():
    model = load(CHAIN)
    plan = model.plan({"x": (4, 16)}, inputs_in_arena=True)
    tp.verify(model, plan.to_json())
    assert (plan.values["x"].place, plan.arena_bytes, plan.footprint.total) == ("arena", 512, 512)
    assert json.loads(plan.to_json())["format_version"] == 2
    assert model.plan({"x": (4, 16)}, inputs_in_arena=True, in_place=True, in_place_add=["Softmax"]).arena_bytes == 256


def test_an_input_that_is_written_stays_outside_the_arena():
    model = fixture("hazards")
    plan = model.plan({"x": (3, 8)}, inputs_in_arena=True)
    tp.verify(model, plan)
    assert (plan.values["x"].place, plan.values["counter"].place) == ("arena", "input")


def test_an_input_that_may_be_one_with_state_stays_outside_the_arena():
    b = tp.GraphBuilder()
    x, state = (b.input(name, "float32", [4]) for name in ("x", "state"))
    (either,) = b.cond(b.input("p", "bool", []), lambda x, _: x, lambda _, state: state, [x, state])
    b.mutate(state, b.call("aten.neg", state))
    model = b.build(either)
    plan = model.plan(inputs_in_arena=True)
    tp.verify(model, plan)
    assert [plan.values[name].place for name in ("x", "state", "p")] == ["input", "input", "arena"]


@pytest.mark.parametrize("rows", [4, 40])
def test_scratch_grows_with_the_shapes_of_its_node(rows):
    model = load(CHAIN)
    plan = model.plan({"x": (rows, 16)}, scratch={"Softmax": "4 * inputs[0].shape[0]**2 + outputs[0].nbytes"})
    tp.verify(model, plan.to_json())
    assert [buffer.bytes for buffer in plan.buffers if not buffer.values] == [4 * rows**2 + 64 * rows]


def test_a_formula_that_names_no_argument_says_which_there_are():
    with pytest.raises(tp.UsageError, match="inputs, outputs"):
        load(CHAIN).plan({"x": (4, 16)}, scratch={"Softmax": "query.numel()"})


@pytest.mark.parametrize(
    ("name", "nearest"), [("relu", "Relu"), ("Softmxa", "Softmax"), ("aten.sofmax", "aten.softmax")]
)
def test_a_name_that_is_no_operator_is_refused_with_the_nearest(name, nearest):
    with pytest.raises(tp.UsageError, match=rf"nearest is {nearest}\)"):
        load(CHAIN).plan({"x": (4, 16)}, in_place=True, in_place_remove=[name])


def test_an_operator_that_the_model_lacks_may_be_listed():
    assert load(CHAIN).plan({"x": (4, 16)}, in_place=True, in_place_add=["Conv", "aten::softmax"]).arena_bytes == 512


def test_a_saved_plan_with_a_name_that_is_no_operator_still_verifies():
    model = load(CHAIN)
    document = json.loads(model.plan({"x": (4, 16)}, in_place=True).to_json())
    document["options"]["in_place_remove"] = ["Gleu"]
    tp.verify(model, json.dumps(document))


def test_an_incomplete_plan_names_the_size_to_bound_and_its_node():
    model = load("(int64 n) => (int64[] y) <int64 a = {0}, int64 b = {1}> { r = Range(a, n, b)  y = Neg(r) }")
    document = json.loads(model.plan().to_json())
    (size,) = document["needs_bounds"]
    assert "Range" in document["made_by"][size]
    assert "incomplete" in document["warnings"][0]
    assert json.loads(model.plan(bounds={size: 8}).to_json())["needs_bounds"] == []


def test_an_input_of_strings_stays_outside_the_arena():
    model = load("(string[3] s, float[3] x) => (float[] y) { c = Cast<to=1>(s)  y = Add(c, x) }")
    plan = model.plan(inputs_in_arena=True)
    tp.verify(model, plan)
    assert (plan.values["s"].place, plan.values["x"].place, plan.unbounded) == ("input", "arena", [])


def test_a_priority_that_is_nan_is_named_by_its_position_in_an_unsorted_file():
    model = load("(float[3] x) => (float[] y) { y = Neg(h)  h = Relu(x) }")
    with pytest.raises(tp.UsageError, match="node 0 is NaN"):
        model.plan(order=[float("nan"), 1.0])


def with_custom_operator():
    """Its input is the caller's, so the arena holds only the result, of 64 bytes a row, and the scratch."""
    model = load("(float[n,16] x) => (float[] y) { y = com.example.Mix<heads=4>(x) }")
    return model.with_operators(tp.Operator("com.example.Mix", ["x", "heads"], pure=True, rule=lambda x, heads: x))


SCORES = {"com.example.Mix": "16 * heads * inputs[0].shape[0]**2"}


@pytest.mark.parametrize(("budget", "rows"), [(64 * 110, 10), (64 * 110 - 1, 9)])
def test_fit_counts_a_custom_operators_scratch(budget, rows):
    found = with_custom_operator().fit(budget, {"x": ("n", 16)}, scratch=SCORES)
    assert (found.size, found.bytes, found.proved) == (rows, 64 * rows + 64 * rows**2, True)


@pytest.mark.parametrize("rows", [0, 1, 2, 7, 40])
def test_a_custom_operators_scratch_grows_in_a_saved_dynamic_plan(rows):
    model = with_custom_operator()
    saved = model.dynamic_plan({"x": (range(41), 16)}, scratch=SCORES).to_json()
    plan = tp.DynamicPlan.from_json(saved, model).resolve({"x": (rows, 16)})
    tp.verify(model, plan)
    assert (json.loads(saved)["format_version"], plan.arena_bytes) == (2, 64 * rows + 64 * rows**2)


def test_a_dynamic_plan_refuses_the_sizes_at_which_scratch_is_negative():
    dynamic = load(CHAIN).dynamic_plan({"x": (range(1, 41), 16)}, scratch={"Softmax": "64 * (inputs[0].shape[0] - 8)"})
    assert dynamic.resolve({"x": (9, 16)}).arena_bytes == 2 * 9 * 64 + 64
    with pytest.raises(tp.UsageError, match="is -64, which is no number of bytes"):
        dynamic.resolve({"x": (7, 16)})

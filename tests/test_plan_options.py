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

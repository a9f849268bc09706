"""Every field of a plan is damaged in turn. The verifier refuses each one that a runtime follows."""

import json

import pytest
from graph_text import fixture
from onnx_graphs import load, parse

import tensorplan as tp

ONNX = """(float[n,16] x, float[16] other, bool[8] keep) => (float[] y, float[] rows, int64[] found)
    <int64[2] turned = {16, -1}, int64 trips = {3}, bool yes = {1}, float[16] w = {1,2,3,4,5,6,7,8,9,0,1,2,3,4,5,6}> {
    view = Reshape(x, turned)  a = Relu(view)  b = Neg(a)  c = Transpose(b)  scale = Neg(w)  d = Mul(c, scale)
    k = Constant<value_float=2.0>()  y = Add(d, k)  picked = NonZero(keep)  found = Neg(picked)
    rows = Loop<body = step (int64 i, bool go) => (bool on, float[] row) {
        on = Identity(go)  both = Add(other, w)  row = Softmax(both) }>(trips, yes) }"""

# What describes a plan to people, or says how it was asked for.
DESCRIPTIVE = {"first", "last", "output", "copied", "footprint", "warnings", "needs_bounds", "made_by", "options"}
DESCRIPTIVE |= {"format_version", "dims", "from_example"}
PLACES = ["arena", "input", "constant", "output", "state", "load", "fused", "unbounded"]


def fields(node, path=()):
    if isinstance(node, dict | list):
        for key in list(node) if isinstance(node, dict) else range(len(node)):
            if key not in DESCRIPTIVE:
                yield from (
                    fields(node[key], (*path, key)) if isinstance(node[key], dict | list) else [(node, (*path, key))]
                )


def is_free(document, path, holder):
    """Whether a field addresses nothing: the stride of a dim of 1, or the layout of a result that may be another's."""
    if "strides" not in path and "byte_offset" not in path:
        return False
    placed = document
    for key in path[: -2 if "strides" in path else -1]:
        placed = placed[key]
    return (
        placed.get("may_alias")
        or 0 in placed["shape"]
        or (holder is placed["strides"] and placed["shape"][path[-1]] == 1)
    )


def damages(path, value):
    """Values that would mislead a runtime. More bytes, a lower bound and a claim that is withdrawn would not."""
    key = next(key for key in reversed(path) if isinstance(key, str))
    if key == "place":
        return [place for place in PLACES if place != value]
    if key == "dtype":
        return ["int8"]
    if isinstance(value, str):
        return ["nothing", "x" if value != "x" else "y"]
    if key in ("bytes", "arena_bytes", "peak_bytes", "max_shape"):
        return [0] if value else []
    if key == "lower_bound_bytes":
        return [2**40]
    if key == "offset":
        return [value + 1, 2**40]
    if value is None:
        return [1] if key == "shape" else []
    return [] if isinstance(value, bool) else [value + 1, value + 1000]


def onnx_model():
    return load(ONNX), {"x": (4, 16)}


def pt2_model():
    return fixture("hazards"), {"x": (3, 8)}


EVERY_OPTION = {"in_place": True, "weight_nodes": "load", "caller_outputs": ["y"], "inputs_in_arena": True}


@pytest.mark.parametrize(
    ("make", "options"),
    [(onnx_model, {}), (onnx_model, EVERY_OPTION | {"scratch": {"Transpose": "inputs[0].nbytes"}}), (pt2_model, {})],
)
def test_no_field_can_be_damaged_unnoticed(make, options):
    model, shapes = make()
    document = json.loads(model.plan(shapes, **options).to_json())
    tp.verify(model, json.dumps(document))
    accepted, tried = [], 0
    for holder, path in fields(document):
        right = holder[path[-1]]
        for wrong in [] if is_free(document, path, holder) else damages(path, right):
            holder[path[-1]], tried = wrong, tried + 1
            try:
                tp.verify(model, json.dumps(document))
                accepted.append((path, wrong))
            except tp.Error:
                pass
        holder[path[-1]] = right
    assert tried > 200
    assert accepted == []


def test_a_subgraph_cannot_have_two_plans():
    model, shapes = onnx_model()
    document = json.loads(model.plan(shapes).to_json())
    document["subgraphs"] *= 2
    with pytest.raises(tp.PlanError, match="two plans"):
        tp.verify(model, json.dumps(document))


def test_inputs_in_the_arena_may_not_overlap():
    model, shapes = onnx_model()
    document = json.loads(model.plan(shapes, inputs_in_arena=True).to_json())
    offsets = {buffer["values"][0]: buffer for buffer in document["buffers"] if buffer["values"]}
    offsets["other"]["offset"] = offsets["x"]["offset"]
    with pytest.raises(tp.PlanError, match="the caller fills both"):
        tp.verify(model, json.dumps(document))


def test_the_plan_of_the_deepest_model_is_read_back():
    functions = [f"F{i} (a) => (b) {{ b = {f'local.F{i - 1}' if i else 'Relu'}(a) }}" for i in range(97)]
    opened = load(parse("(float[4] x) => (float[4] y) { y = local.F96(x) }", *functions), nesting_depth=100)
    text = opened.plan().to_json()
    assert text.count('"plan"') == 97
    tp.verify(opened, text)


def test_json_that_is_deeper_than_any_plan_is_refused():
    with pytest.raises(tp.FormatError, match="nested more deeply"):
        tp.verify(onnx_model()[0], '{"order": ' + "[" * 100_000 + "]" * 100_000 + "}")

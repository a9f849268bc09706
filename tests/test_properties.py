"""What holds for every generated graph."""

import itertools
import json
import runpy

import numpy as np
import onnx
import pytest
from archives import ROOT
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from onnx_graphs import run as run_onnx
from simulation import assert_same, run_eagerly, run_planned, start

import tensorplan as tp
from tensorplan.testing import buffer_sets, graphs

POLICIES = st.sampled_from(["file", "depth_first", "largest_first", "memory"])
RUNTIMES = st.fixed_dictionaries(
    {},
    optional={
        "in_place": st.just(True),
        "write_back": st.just(True),
        "caller_outputs": st.just(["*"]),
        "weight_nodes": st.sampled_from(["load", "fuse"]),
        "alignment": st.sampled_from([4, 16]),
    },
)


def reads(step):
    return [name for arg in step.args for name in (arg if isinstance(arg, list) else [arg]) if isinstance(name, str)]


def orders(data, graph):
    count = len(graph.steps)
    return data.draw(POLICIES | st.permutations(range(count)) | st.just(range(count, 0, -1)))


@given(graphs(), st.data())
def test_every_policy_gives_a_permutation_that_respects_every_edge(graph, data):
    order = graph.model.plan(graph.shapes, order=orders(data, graph)).order
    assert sorted(order) == list(range(len(graph.steps)))
    done = {*graph.inputs, *graph.weights}
    for step in (graph.steps[position] for position in order):
        assert done.issuperset(reads(step))
        done.add(step.name)


@settings(max_examples=400)
@given(graphs(dynamic=True), RUNTIMES, st.data())
def test_running_in_the_arena_gives_the_file_orders_results(graph, runtime, data):
    plan = graph.model.plan(graph.shapes, order=orders(data, graph), **runtime)
    tp.verify(graph.model, plan.to_json())
    assert_same(run_planned(graph, graph.shapes, plan), run_eagerly(graph, graph.shapes))


@given(graphs(), st.booleans())
def test_live_buffers_never_overlap(graph, in_place):
    plan = graph.model.plan(graph.shapes, in_place=in_place)
    step_of = {graph.steps[position].name: step for step, position in enumerate(plan.order)}

    def span(buffer):
        users = [step_of[step.name] for step in graph.steps if {step.name, *reads(step)} & set(buffer.values)]
        kept = {*graph.outputs, *graph.mutations.values()} & set(buffer.values)
        return min(users), len(step_of) if kept else max(users)

    for (i, a), (j, b) in itertools.combinations(enumerate(plan.buffers), 2):
        together = span(a)[0] <= span(b)[1] and span(b)[0] <= span(a)[1]
        handed_over = (b.reuses == i and span(a)[1] == span(b)[0]) or (a.reuses == j and span(b)[1] == span(a)[0])
        assert not together or handed_over or a.offset + a.bytes <= b.offset or b.offset + b.bytes <= a.offset
    assert all(buffer.offset + buffer.bytes <= plan.arena_bytes for buffer in plan.buffers)


@settings(max_examples=300)
@given(graphs(max_nodes=10), st.booleans(), st.data())
def test_a_plan_that_the_verifier_accepts_gives_the_right_results(graph, in_place, data):
    good = graph.model.plan(graph.shapes, in_place=in_place)
    order, offsets = good.order, {buffer.values[0]: 2**14 * index for index, buffer in enumerate(good.buffers)}
    for _ in range(data.draw(st.integers(0, 2))):
        order.insert(data.draw(st.integers(0, len(order) - 1)), order.pop(data.draw(st.integers(0, len(order) - 1))))
    if offsets and data.draw(st.booleans()):
        offsets[data.draw(st.sampled_from(list(offsets)))] = data.draw(st.sampled_from(list(offsets.values())))
    plan = graph.model.plan_from(order, offsets, graph.shapes, in_place=in_place)
    try:
        tp.verify(graph.model, plan)
    except tp.PlanError:
        assume(False)
    assert_same(run_planned(graph, graph.shapes, plan), run_eagerly(graph, graph.shapes))


@given(graphs(), st.sampled_from(["order", "overlap", "short", "unplaced", "arena", "shape"]), st.data())
def test_the_verifier_rejects_a_damaged_plan(graph, damage, data):
    plan = json.loads(graph.model.plan(graph.shapes, alignment=4).to_json())
    assume(plan["buffers"])
    buffer = data.draw(st.sampled_from(plan["buffers"]))
    if damage == "order":
        users = [at for at, step in enumerate(graph.steps) if buffer["values"][0] in reads(step)]
        assume(users)
        plan["order"].remove(users[0])
        plan["order"].insert(0, users[0])
    elif damage == "overlap":
        others = [it for it in plan["buffers"] if it is not buffer and it["first"] <= buffer["first"] <= it["last"]]
        assume(others)
        buffer["offset"] = others[0]["offset"]
        plan["arena_bytes"] *= 2
    elif damage == "short":
        buffer["bytes"] -= 1
    elif damage == "unplaced":
        buffer["values"].pop()
    elif damage == "arena":
        plan["arena_bytes"] -= 1
    else:
        plan["values"][buffer["values"][0]]["shape"][0] += 1
    with pytest.raises(tp.PlanError):
        tp.verify(graph.model, plan)


@given(graphs(max_nodes=6), st.booleans())
def test_the_search_finds_the_best_of_all_orders_and_the_bound_is_not_above_it(graph, in_place):
    def peak(order):
        return graph.model.plan(graph.shapes, order=order, in_place=in_place, alignment=4, effort=0).peak_bytes

    def valid(steps):
        step_of = {step.name: at for step, at in zip(graph.steps, steps, strict=True)}
        return all(step_of.get(name, -1) < step_of[step.name] for step in graph.steps for name in reads(step))

    best = min(map(peak, filter(valid, itertools.permutations(range(len(graph.steps))))))
    plan = graph.model.plan(graph.shapes, in_place=in_place, alignment=4)
    assert plan.lower_bound_bytes <= best == plan.peak_bytes
    assert plan.order == sorted(plan.order) or plan.peak_bytes < peak("file") or plan.arena_bytes == plan.peak_bytes


@settings(max_examples=200)
@given(graphs(dynamic=True), RUNTIMES)
def test_a_resolved_plan_is_right_at_any_size_in_range(graph, runtime):
    assume(any("n" in dims for dims in graph.inputs.values()))
    try:
        dynamic = graph.model.dynamic_plan(dims={"n": range(1, 8)}, **runtime)
    except tp.UnsupportedError as refusal:
        assume("written later" not in str(refusal))
        raise
    saved = tp.DynamicPlan.from_json(dynamic.to_json(), graph.model)
    for shapes in map(graph.shapes_at, {1, 2, graph.size}):
        plan = dynamic.resolve(shapes)
        assert plan == saved.resolve(shapes)
        tp.verify(graph.model, plan)
        assert_same(run_planned(graph, shapes, plan), run_eagerly(graph, shapes))


@given(graphs(dynamic=True))
def test_the_shape_program_gives_the_shapes_of_a_plan(graph):
    planned = {name: placed.shape for name, placed in graph.model.plan(graph.shapes).values.items()}
    assert graph.model.shape_program()(graph.shapes) == planned


@settings(max_examples=50)
@given(graphs(dynamic=True), st.integers(0, 20_000))
def test_fit_gives_a_size_that_fits_and_what_it_proves_is_true(graph, budget):
    assume(any("n" in dims for dims in graph.inputs.values()))

    def needed(size):
        return graph.model.plan(graph.shapes_at(size)).footprint.total

    try:
        fit = graph.model.fit(budget, graph.inputs, count="all")
    except tp.NoFitError:
        assert needed(1) > budget
    else:
        assert fit.bytes == needed(fit.size) <= budget
        assert not fit.proved or all(needed(size) > budget for size in range(fit.size + 1, fit.size + 20))


@settings(max_examples=50)
@given(graphs(writes=False, random=False, dynamic=True))
def test_the_onnx_form_computes_the_same_and_can_be_planned(graph):
    proto = graph.to_onnx()
    onnx.checker.check_model(proto)
    feeds = {name: array for name, array in start(graph, graph.shapes).items() if name in graph.inputs}
    expected, model = run_eagerly(graph, graph.shapes), tp.from_onnx(proto)
    plan = model.plan(graph.shapes, in_place=True)
    tp.verify(model, plan)
    for name, array in run_onnx(proto, feeds).items():
        assert plan.values[name].shape == array.shape
        np.testing.assert_allclose(array, expected[name], rtol=1e-2, atol=1e-2)


def texts(depth):
    if depth == 0:
        return st.sampled_from(["a", "b", "c"]) | st.integers(-5, 12).map("({})".format)
    forms = ["({} + {})", "({} - {})", "({} * {})", "({} // {})", "({} % {})", "min({}, {})", "max({}, {})"]
    binary = st.builds(str.format, st.sampled_from(forms), texts(depth - 1), texts(depth - 1))
    return texts(0) | binary | st.builds("({} if {} <= {} else {})".format, texts(depth - 1), *[texts(0)] * 3)


@settings(max_examples=500)
@given(texts(3), st.fixed_dictionaries(dict.fromkeys("abc", st.integers(0, 40))))
def test_an_expression_keeps_its_value_when_simplified_and_stays_in_its_range(text, sizes):
    try:
        expected = eval(text, {}, sizes)
    except ZeroDivisionError:
        assume(False)
    expression = tp.Expr(text)
    assume("?" not in str(expression))
    assert expression.evaluate(sizes) == eval(str(expression), {}, sizes) == expected
    assert expression.bounds[0] <= expected <= expression.bounds[1]


@given(buffer_sets(), st.sampled_from([1, 8]))
def test_packed_buffers_that_are_live_together_share_no_byte(buffers, alignment):
    packing = tp.pack(*buffers, alignment=alignment, effort=0.01)
    for a, b in itertools.combinations(zip(*buffers, packing.offsets, strict=True), 2):
        assert max(a[0], b[0]) >= min(a[1], b[1]) or max(a[3], b[3]) >= min(a[3] + a[2], b[3] + b[2])
    assert packing.lower_bound <= packing.height


def test_the_example_fuzzes_a_planner():
    runpy.run_path(ROOT / "examples" / "fuzz_your_planner.py")["test_your_planner"]()

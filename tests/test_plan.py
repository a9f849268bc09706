"""The memory model, the options that describe a runtime, and the footprint."""

import concurrent.futures
import json

import numpy as np
import pytest
from archives import FIXTURES
from graph_text import build, fixture, planned

import tensorplan as tp

X = (4, 16)
BYTES = 4 * 16 * 4
STATE = np.zeros(X, np.float32)
PLANNED = sorted({path.stem for path in (FIXTURES / "pt2").glob("*.pt2")} - {"two_programs"})


def holders(plan):
    return [buffer.values for buffer in plan.buffers]


def backwards(model):
    """The plan that runs each node as early as it can, the last in the file first."""
    plan = planned(model, order=lambda node: -node.position)
    return [model.graph.nodes[position].name for position in plan.order]


@pytest.mark.parametrize("name", PLANNED)
@pytest.mark.parametrize("in_place", [False, True])
def test_every_fixture_is_planned_at_its_lower_bound(name, in_place):
    model = fixture(name)
    plan = planned(model, in_place=in_place)
    assert plan.arena_bytes == plan.lower_bound_bytes <= model.plan(order="file").peak_bytes


def test_a_chain_needs_two_buffers_and_one_in_place():
    model = build("a = sin(x); b = cos(a); c = exp(b); return c", x=X)
    assert (planned(model).arena_bytes, planned(model, in_place=True).arena_bytes) == (2 * BYTES, BYTES)


def test_views_share_their_bases_buffer_and_views_of_inputs_have_none():
    plan = planned(build("a = t(x); b = sin(x); c = select(b, 0, 2); d = neg_(c); return a, d", x=X))
    assert holders(plan) == [["b", "c", "d"]]
    assert (plan.values["a"].place, plan.values["a"].storage) == ("input", "x")
    assert plan.values["c"].offset == plan.values["c"].byte_offset == 2 * 16 * 4


@pytest.mark.parametrize(("rows", "expected"), [(4, [["a", "b"], ["c"]]), (1, [["a", "b", "c"]])])
def test_strides_decide_whether_a_reshape_copies(rows, expected):
    model = build("a = sin(x); b = t(a); c = reshape(b, [-1]); return c", x=("n", 16))
    assert holders(planned(model, {"x": (rows, 16)})) == expected


def test_reads_stay_on_their_side_of_a_write():
    model = build("a = sin(x); old = cos(a); v = t(a); write = neg_(v); new = exp(a); return old, new", x=X)
    assert backwards(model) == ["a", "v", "old", "write", "new"]


def test_random_draws_keep_their_order():
    assert backwards(build("a = rand_like(x); b = rand_like(x); c = sin(x); return a, b, c", x=X)) == ["c", "a", "b"]


def test_an_assertion_stays_ahead_of_what_uses_the_size_that_it_checks():
    text = (
        "r = nonzero(x); n = sym_size.int(r, 0); ok = _operator.le(n, 9); _assert_scalar(ok, ''); y = neg(r); return y"
    )
    model = build(text, x=X)
    plan = planned(model, order=lambda node: -node.position)
    assert plan.order == [0, 1, 2, 3, 4]
    assert plan.values["y"].max_shape == (9, 2)
    with pytest.raises(tp.PlanError, match="uses what it checks"):
        tp.verify(model, json.loads(plan.to_json()) | {"order": [0, 4, 1, 2, 3]})


def test_an_unknown_operators_result_has_room_and_keeps_its_input_alive():
    model = build("a = sin(x); b = lib.op.default(a); c = cos(x); d = add(b, c); return d", x=X)
    plan = planned(model, order="file", in_place=True)
    assert [(it.values, it.last, it.reuses) for it in plan.buffers[:2]] == [(["a"], 3, None), (["b"], 3, None)]
    assert plan.buffers[3].reuses == 2
    assert "lib.op.default is an unknown operator" in plan.warnings[0]


def test_a_result_never_overwrites_an_input_that_it_also_reads_transposed():
    model = build("a = sin(x); b = t(a); c = add(a, b); return c", x=(8, 8))
    assert [buffer.reuses for buffer in planned(model, in_place=True).buffers] == [None, None]


def test_the_in_place_set_can_be_changed():
    model = build("a = sin(x); b = cumsum(a, 0); c = cos(b); return c", x=X)

    def reuses(**options):
        return [buffer.reuses for buffer in planned(model, in_place=True, **options).buffers]

    assert reuses() == [None, None, 1]
    assert reuses(in_place_add=["aten.cumsum"], in_place_remove=["aten::cos"]) == [None, 0, None]


def test_the_memory_order_finishes_one_branch_before_it_starts_the_next():
    model = build("a = repeat(x, [8, 1]); b = repeat(x, [8, 1]); c = sum(a); d = sum(b); return c, d", x=X)
    assert planned(model, order="file").arena_bytes == 16 * BYTES + 64
    assert planned(model).arena_bytes == 8 * BYTES + 128


def test_subgraphs_share_their_nodes_scratch():
    plan = planned(fixture("control"))
    for scratch in (buffer for buffer in plan.buffers if not buffer.values):
        inner = [it["plan"]["arena_bytes"] for it in plan.subgraphs if it["node"] == scratch.node]
        assert scratch.bytes == max(inner) > 0


def test_scratch_is_added_by_operator_and_a_nodes_own_wins():
    model = build("a = sin(x); b = sin(a); c = cos(b); return c", x=X)
    plan = planned(model, scratch={"aten.sin": "1KiB", "b": 100, 2: 64})
    assert {it.node: it.bytes for it in plan.buffers if not it.values} == {0: 1024, 1: 128, 2: 64}
    with pytest.raises(tp.UsageError, match=r"aten\.tan"):
        model.plan(scratch={"aten.tan": 1})


def test_a_data_dependent_size_gets_its_operators_bound_or_the_users():
    model = fixture("masked")
    assert planned(model, {"x": (6, 8)}).values["nonzero"].max_shape == (6, 1)
    assert planned(model, {"x": (6, 8)}, bounds={"nonzero": 2}).values["index"].max_shape == (2, 8)


def test_a_size_with_no_bound_is_left_to_the_runtime():
    builder = tp.GraphBuilder()
    count = builder.call("aten.item", builder.input("count", "int64", ()), name="n")
    model = builder.build(builder.call("aten.ones", [count], name="y"))
    assert (planned(model).unbounded, planned(model).arena_bytes) == (["y"], 0)
    assert (planned(model, bounds={"n": 32}).unbounded, planned(model, bounds={"n": 32}).arena_bytes) == ([], 128)


def test_the_rules_take_over_from_the_record_at_size_one():
    shapes = {name: it.shape for name, it in planned(fixture("squeeze"), {"x": (1, 4, 8)}).values.items()}
    assert (shapes["exp"], shapes["sin"]) == ((4, 8), (1, 4, 8))


def test_tied_weights_count_once_and_what_is_written_is_state():
    model = fixture("transformer")
    each = sum(array.nbytes for array in model.weights.values())
    assert model.plan().footprint.weights == each - model.weights["lm_head.weight"].nbytes
    for name in ("hazards", "hazards_core"):
        footprint = fixture(name).plan().footprint
        assert footprint.states == [{"names": ["total"], "bytes": 32}, {"names": ["counter"], "bytes": 8}]
        assert (footprint.weights, footprint.inputs, footprint.total) == (0, 96, 136 + footprint.arena)


def test_write_back_takes_the_copies_of_a_cache_out_of_the_arena():
    model = fixture("static_cache")
    plain, written = planned(model), planned(model, write_back=True)
    assert [it.storage for it in written.values.values() if it.place == "state"][:1] == ["b_keys"]
    assert max(buffer.bytes for buffer in written.buffers) < 2048 == max(buffer.bytes for buffer in plain.buffers)
    with pytest.raises(tp.PlanError, match="write back"):
        tp.verify(model, json.loads(written.to_json()) | {"options": {}})


@pytest.mark.parametrize(
    ("text", "place"),
    [
        ("new = add(s, x); mutate(s, new); return x", "state"),
        ("old = sin(s); new = cos(x); mutate(s, new); return old", "state"),
        ("new = add(s, x); late = sin(s); mutate(s, new); return late", "arena"),
        ("new = cumsum(s, 0); mutate(s, new); return x", "arena"),
        ("new = add(s, x); mutate(s, new); return s", "arena"),
    ],
)
def test_a_mutation_is_written_back_only_when_nothing_needs_the_old_value(text, place):
    model = build(text, x=X, s=STATE)
    assert planned(model, write_back=True, order=lambda node: -node.position).values["new"].place == place


def test_outputs_can_stay_in_the_callers_memory():
    model = build("a = sin(x); out = cos(a); return out", x=X)
    footprint = planned(model, caller_outputs="o*").footprint
    assert (footprint.arena, footprint.outputs) == (BYTES, BYTES)
    with pytest.raises(tp.UsageError, match="the outputs are out"):
        model.plan(caller_outputs=["logits"])


@pytest.mark.parametrize(("mode", "precomputed"), [("load", BYTES), ("fuse", 0)])
def test_nodes_of_weights_alone_leave_the_arena(mode, precomputed):
    plan = planned(build("a = sin(w); b = cos(a); y = add(x, b); return y", x=X, w=STATE), weight_nodes=mode)
    assert (plan.weight_only_nodes, plan.arena_bytes, plan.footprint.precomputed) == ([0, 1], BYTES, precomputed)


def test_a_node_of_state_is_not_of_weights_alone():
    model = build("a = sin(w); y = add(x, a); z = add_(w, 1); return y", x=X, w=STATE)
    assert planned(model, weight_nodes="load").weight_only_nodes == []


def test_growth_is_the_bytes_per_token_of_context():
    shapes = {"input_ids": (1, 1), "cache_*": (1, 2, "P", 4)}
    growth = fixture("kv_cache").growth("P", shapes, dims={"P": 100})
    assert (growth["weights"], growth["inputs"]) == (0, 4 * 2 * 4 * 4 + 4)


def test_eight_threads_give_the_same_plans_as_one():
    sizes = [{"input_ids": (batch, length)} for batch in (1, 3) for length in range(1, 17)]
    expected, model = [fixture("transformer").plan(shapes).to_json() for shapes in sizes], fixture("transformer")
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda shapes: model.plan(shapes).to_json(), sizes)) == expected


def test_a_long_chain_needs_no_recursion():
    builder = tp.GraphBuilder()
    value = builder.input("x", "float32", X)
    for _ in range(20_000):
        value = builder.call("aten.neg.default", value)
    assert planned(builder.build(value)).arena_bytes == 2 * BYTES


def test_a_plans_buffers_pack_to_its_arena_again():
    plan = fixture("convnet").plan(in_place=True)
    rows = np.loadtxt(plan.to_csv().splitlines()[1:], delimiter=",", dtype=np.int64)
    assert tp.pack(*rows[:, 1:].T).height == plan.arena_bytes


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"order": "best"}, "no order is called"),
        ({"order": [1.0]}, "1 priorities for 5 nodes"),
        ({"alignment": 48}, "power of two"),
        ({"alignment": -1}, "not valid"),
        ({"effort": -1}, "effort"),
        ({"inplace": True}, "no option inplace"),
        ({"weight_nodes": "fold"}, "fold"),
        ({"in_place_add": ["aten.linear"]}, "in-place reuse is off"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(tp.UsageError, match=message):
        fixture("mlp").plan(**options)

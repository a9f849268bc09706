"""Loops, branches and sequences get the sizes that ONNX Runtime gives, and no more room than they need."""

import json

import numpy as np
import pytest
from graph_text import buffer_bytes, planned
from onnx_graphs import load, parse, run, shape_at
from random_control_flow import ROW_BYTES, random_graph

import tensorplan as tp


def check(text, *sizes, symbolic=True):
    """At each size of x, the plan and the symbolic facts have the shape of y that ONNX Runtime gives."""
    model = load(text)
    for size in sizes:
        truth = run(parse(text), {"x": np.ones((size, 16), "f")})["y"]
        plan = planned(model, {"x": (size, 16)})
        assert (plan.values["y"].shape, plan.needs_bounds) == (truth.shape, []), size
        assert not symbolic or shape_at(model.facts()["y"], {"n": size}) == truth.shape, size


def in_pieces(source, result, length, work):
    """Nodes that compute `result` from pieces of `source`. `work` turns `{result}_piece` into `{result}_part`."""
    return f"""
        N_shape = Shape({source})  N_size = Gather(N_shape, zero)  N_each = Constant<value_int={length}>()
        N_less = Sub(N_each, one)  N_up = Add(N_size, N_less)  N_count = Div(N_up, N_each)  N_trips = Max(N_count, one)
        N_none = SequenceEmpty()
        N_parts = Loop<body = N_body (int64 N_i, bool N_go, seq(float[]) N_old) => (bool N_on, seq(float[]) N_new) {{
            N_on = Identity(N_go)  N_at = Mul(N_i, N_each)  N_to = Add(N_at, N_each)
            N_start = Unsqueeze(N_at, rows)  N_end = Unsqueeze(N_to, rows)
            N_piece = Slice({source}, N_start, N_end, rows)
            WORK
            N_new = SequenceInsert(N_old, N_part) }}>(N_trips, yes, N_none)
        {result} = ConcatFromSequence<axis=0>(N_parts)""".replace("N_", f"{result}_").replace("WORK", work)


def graph(nodes):
    constants = "int64 zero = {0}, int64 one = {1}, int64 two = {2}, int64[1] rows = {0}, bool yes = {1}"
    targets = "int64[2] heads = {4, 4}, int64[2] flat = {0, -1}"
    return f"(float[n,16] x) => (float[] y) <{constants}, {targets}> {{ {nodes} }}"


HEADS = """lead = Shape<end=1>(y_piece)  target = Concat<axis=0>(lead, heads)  split = Reshape(y_piece, target)
    soft = Softmax(split)  y_part = Reshape(soft, flat)"""
NESTED = in_pieces("y_piece", "y_part", 3, "y_part_part = Relu(y_part_piece)")


@pytest.mark.parametrize("work", [HEADS, NESTED], ids=["reshaped", "nested"])
def test_pieces_add_up_to_the_whole(work):
    text = graph(in_pieces("x", "y", 8, work))
    assert [str(dim) for dim in load(text).facts()["y"].shape] == ["n", "16"]
    check(text, 1, 7, 8, 9, 16, 21)


@pytest.mark.parametrize("rows", [5, 1000, 10**9 + 1])
def test_a_piece_is_planned_at_its_largest_and_the_sequence_at_its_sum(rows):
    plan = planned(load(graph(in_pieces("x", "y", 8, HEADS))), {"x": (rows, 16)})
    (body,) = json.loads(plan.to_json())["subgraphs"]
    assert {buffer["values"][0]: buffer["bytes"] for buffer in body["plan"]["buffers"]}["soft"] == min(rows, 8) * 64
    assert body["plan"]["arena_bytes"] <= 2 * 8 * 64 + 4 * 64
    assert buffer_bytes(plan, "y_parts") == rows * 64
    assert rows < 100 or plan.arena_bytes == 2 * rows * 64


def test_a_dynamic_plan_of_pieces_verifies_at_every_size():
    model = load(graph(in_pieces("x", "y", 8, NESTED)))
    ranged = model.dynamic_plan({"x": (range(1, 30), 16)})
    for rows in range(1, 30):
        plan = ranged.resolve({"x": (rows, 16)})
        tp.verify(model, plan)
        assert (plan.values["y"].shape, buffer_bytes(plan, "y_parts")) == ((rows, 16), rows * 64)


def while_loop(carried, step, condition, first="x"):
    return graph(f"""size = Shape(x)  n = Gather(size, zero)  top = Constant<value_int=12>()
        last, y = Loop<body = step (int64 i, bool go, {carried} old) => (bool on, {carried} new, float[] row) {{
            {step}  on = {condition}  row = Gather(x, zero) }}>("", yes, {first})""")


LENGTH = "dims = Shape(new)  length = Gather(dims, zero)"


def test_a_counter_gives_the_trips_of_a_while_loop():
    check(while_loop("int64", "new = Add(old, two)", "Less(new, n)", "zero"), 1, 2, 5, 6)
    check(while_loop("int64", "new = Sub(old, one)", "Greater(new, zero)", "n"), 1, 4)
    check(while_loop("int64", "new = Add(old, one)  done = Equal(new, n)", "Not(done)", "zero"), 1, 4)


def test_a_growing_tensor_gives_the_trips_of_a_while_loop():
    one_more = "extra = Gather(x, rows)  new = Concat<axis=0>(old, extra)"
    check(while_loop("float[]", f"{one_more} {LENGTH}", "Less(length, top)"), 1, 11, 12, 20)
    doubled = f"new = Concat<axis=0>(old, old) {LENGTH}"
    check(while_loop("float[]", doubled, "Less(length, top)"), 1, 3, 20, symbolic=False)


def test_a_condition_on_data_leaves_the_counter_as_a_bound():
    step = "new = Add(old, one)  a = Less(new, top)  sum = ReduceSum<keepdims=0>(x)  b = Cast<to=9>(sum)"
    plan = planned(load(while_loop("int64", step, "And(a, b)", "zero")), {"x": (3, 16)})
    assert (plan.values["y"].shape, buffer_bytes(plan, "y")) == ((None, 16), 12 * 64)


def test_a_bound_on_the_trips_completes_the_plan():
    step = "new = Concat<axis=0>(old, x)  sum = ReduceSum<keepdims=0>(new)"
    model = load(while_loop("float[]", step, "Cast<to=9>(sum)"))
    (trips,) = planned(model, {"x": (2, 16)}).needs_bounds
    plan = planned(model, {"x": (2, 16)}, bounds={trips: 5})
    assert (plan.needs_bounds, buffer_bytes(plan, "y"), buffer_bytes(plan, "last")) == ([], 5 * 64, 12 * 64)


def test_windows_that_overlap_are_summed():
    window = """a = Unsqueeze(i, rows)  past = Add(i, two)  b = Unsqueeze(past, rows)  part = Slice(x, a, b, rows)"""
    text = graph(f"""size = Shape(x)  n = Gather(size, zero)  none = SequenceEmpty()
        parts = Loop<body = step (int64 i, bool go, seq(float[]) old) => (bool on, seq(float[]) new) {{
            on = Identity(go)  {window}  new = SequenceInsert(old, part) }}>(n, yes, none)
        y = ConcatFromSequence<axis=0>(parts)""")
    check(text, 1, 2, 300)


def test_any_number_of_parts_keeps_its_last_one():
    text = graph("parts = SplitToSequence(x, two)  back = Neg(one)  y = SequenceAt(parts, back)")
    check(text, 1, 2, 2001, 2002)


def test_hundreds_of_unequal_insertions_add_up():
    inserts = " ".join(f"s{i + 1} = SequenceInsert(s{i}, {'x' if i % 2 else 'row'})" for i in range(600))
    check(graph(f"row = Gather(x, rows)  s0 = SequenceEmpty()  {inserts}  y = ConcatFromSequence<axis=0>(s600)"), 3)


def test_a_map_keeps_each_members_size():
    text = graph("""parts = SplitToSequence(x, two)
        mapped = SequenceMap<body = each (float[] part) => (float[] both) { both = Concat<axis=0>(part, part) }>(parts)
        y = ConcatFromSequence<axis=0>(mapped)""")
    check(text, 1, 4, 7)


@pytest.mark.parametrize("split", ["", ", one"])
def test_parts_without_keepdims_lose_their_axis(split):
    check(graph(f"parts = SplitToSequence<keepdims=0>(x{split})  y = SequenceAt(parts, zero)"), 1, 3)


def test_a_loop_of_no_trips_is_no_error_and_takes_no_scratch():
    text = graph("""size = Shape(x)  n = Gather(size, zero)  trips = Sub(n, one)
        y = Loop<body = step (int64 i, bool go, float[] old) => (bool on, float[] new) {
            on = Identity(go)  k = Unsqueeze(two, rows)  best, at = TopK<axis=0>(x, k)
            sum = ReduceSum(best)  new = Add(old, sum) }>(trips, yes, x)""")
    check(text, 1, 2)
    plan = planned(load(text), {"x": (1, 16)})
    assert not plan.subgraphs
    assert not plan.warnings


def test_a_branch_that_is_left_out_is_named():
    model = load("""(float[2,3] x, bool c) => (float[] y) {
        y = If<then_branch = a () => (float[] p) { p = MatMul(x, x) },
        else_branch = b () => (float[] q) { q = Transpose(x) }>(c) }""")
    (warning,) = planned(model, {}).warnings
    assert "then_branch is left out" in warning
    assert "MatMul" in warning
    assert repr(model.facts()["y"]) == "Fact(float32[3, 2])"


def test_a_rank_that_depends_on_data_is_planned_at_its_largest():
    model = load("""(float[10,16] x, bool[10] keep) => (float[3,16] y) {
        found = NonZero(keep)  indices = Squeeze(found)  chosen = Gather(x, indices)  y = Neg(chosen) }""")
    assert model.facts()["y"].shape is None
    plan = planned(model, {})
    assert (plan.values["y"].shape, buffer_bytes(plan, "y"), plan.needs_bounds) == (None, 640, [])


def test_branches_of_different_ranks_get_room_for_the_larger():
    model = load("""(float[4,16] x, bool c) => (float[] y) {
        r = If<then_branch = a () => (float[] p) { p = ReduceSum<keepdims=0>(x) },
               else_branch = b () => (float[] q) { q = Neg(x) }>(c)
        y = Relu(r) }""")
    assert buffer_bytes(planned(model, {}), "y") == 256


def test_an_empty_optional_takes_no_bytes():
    model = load("""(float[16] x) => (float y) {
        none = Optional<type = float[3]>()  has = OptionalHasElement(none)  y = Cast<to=1>(has) }""")
    assert buffer_bytes(planned(model, {}), "none") == 0


def check_plan(document, probes, truth):
    """No stated dim is wrong, and no buffer too small."""
    rooms = {name: buffer["bytes"] for buffer in document["buffers"] for name in buffer["values"]}
    for name, real in truth.items():
        members = real if isinstance(real, list) else [real]
        is_outside = name in document["unbounded"] or document["values"].get(name, {}).get("place") == "input"
        assert is_outside or rooms[name] >= sum(member.nbytes for member in members), name
        if not isinstance(real, list) and real.size:
            assert all(a in (None, b) for a, b in zip(document["values"][name]["shape"], real.shape, strict=True)), name
    for body in (subgraph["plan"] for subgraph in document["subgraphs"]):
        for buffer in body["buffers"]:
            for name in probes.keys() & set(buffer["values"]):
                assert buffer["bytes"] >= truth[probes[name]].max(initial=0) * ROW_BYTES, name
                assert body["values"][name]["shape"][0] is None or {*truth[probes[name]]} <= {
                    body["values"][name]["shape"][0]
                }


@pytest.mark.parametrize("seed", range(60))
def test_random_control_flow_has_the_sizes_of_a_real_run(seed):
    text, probes = random_graph(seed)
    model, rng = load(text), np.random.default_rng(seed)
    for n, m in rng.integers(1, 9, (3, 2)).tolist():
        feeds = {"x": rng.standard_normal((n, 16), "f"), "w": rng.standard_normal((m, 16), "f")}
        truth = run(parse(text), feeds)
        check_plan(json.loads(planned(model, {"x": (n, 16), "w": (m, 16)}).to_json()), probes, truth)
        for name, real in truth.items():
            stated = shape_at(model.facts()[name], {"n": n, "m": m})
            if not isinstance(real, list) and real.size and stated:
                assert all(a in (None, b) for a, b in zip(stated, real.shape, strict=True)), name


def scans(depth, body):
    """Scans inside each other, from `s0` to `t0`. The innermost turns `s{depth}` into `t{depth}` by `body`."""
    for level in reversed(range(depth)):
        inner = f"b{level} (float[] s{level + 1}) => (float[] t{level + 1}) {{ {body} }}"
        body = f"t{level} = Scan<num_scan_inputs=1, body={inner}>(s{level})"
    return body


def test_nested_scans_hold_their_result_and_one_piece():
    model = load(f"(float[2,2,100,256] s0) => (float[] t0) {{ {scans(3, 'h = Softmax(s3)  t3 = Tanh(h)')} }}")
    plan = planned(model, {})
    assert plan.arena_bytes == 400 * 1024 + 1024
    assert json.loads(plan.to_json())["format_version"] == 2


def test_a_row_that_is_also_carried_keeps_its_buffer():
    model = load("""(float[5,16] x, float[16] start) => (float[] last, float[] y) {
        last, y = Scan<num_scan_inputs=1, body = step (float[] old, float[] row) => (float[] new, float[] out) {
            new = Add(old, row)  out = Identity(new) }>(start, x) }""")
    assert planned(model, {}).arena_bytes == 5 * 64 + 3 * 64


def test_a_plan_that_copies_a_scans_slices_and_rows_verifies():
    model = load(f"(float[2,16] s0) => (float[] t0) {{ {scans(1, 't1 = Tanh(s1)')} }}")
    buffer = {"offset": 0, "bytes": 64}
    body = {"order": [0], "arena_bytes": 128, "peak_bytes": 128}
    body["buffers"] = [buffer | {"values": ["s1"]}, buffer | {"offset": 64, "values": ["t1"]}]
    body["values"] = {name: {"dtype": "float32", "shape": [16]} for name in ("s1", "t1")}
    document = json.loads(model.plan().to_json()) | {"arena_bytes": 256, "peak_bytes": 256}
    document["buffers"][1] |= {"offset": 128, "bytes": 128}
    document["buffers"][0]["offset"] = 0
    document["subgraphs"][0]["plan"] = body
    tp.verify(model, json.dumps(document))


def test_what_the_first_trip_needs_does_not_bound_the_later_ones():
    text = graph("""start = SequenceConstruct(x)  five = Constant<value_int=5>()  times = Constant<value_ints=[8]>()
        all, rows_seen = Loop<body = step (int64 i, bool go, seq(float[]) old) => (bool on, seq(float[]) new, int64 k) {
            on = Identity(go)  last = SequenceAt(old, i)  new = SequenceInsert(old, last)
            upto = Range(zero, i, one)  wide = Tile(upto, times)  k = Size(wide) }>(five, yes, start)
        y = ConcatFromSequence<axis=0>(all)""")
    plan = planned(load(text), {"x": (3, 16)})
    (body,) = json.loads(plan.to_json())["subgraphs"]
    assert (plan.values["y"].shape, body["plan"]["values"]["wide"]["max_shape"]) == ((18, 16), [32])

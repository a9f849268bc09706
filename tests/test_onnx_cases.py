"""Small ONNX graphs of the kinds that shape inference tends to get wrong."""

import numpy as np
import onnx
import pytest
from graph_text import buffer_bytes
from onnx_graphs import load, parse, run, shape_at

import tensorplan as tp

MIN, MAX = -(2**63), 2**63 - 1


def show(fact):
    return f"{fact.dtype}[{', '.join(map(str, fact.shape))}]"


def shown(text):
    return show(load(text).facts()["y"])


def check_runs(text, *cases, opset=21, **given):
    """Every output's shape, evaluated at each binding of the symbols, is the one that ONNX Runtime gives."""
    model = parse(text, opset=opset)
    for output in model.graph.output:
        output.type.tensor_type.ClearField("shape")
    facts = load(model).facts()
    for sizes in cases:
        feeds = {}
        for value in model.graph.input:
            tensor = value.type.tensor_type
            shape = [sizes.get(dim.dim_param, dim.dim_value) for dim in tensor.shape.dim]
            feeds[value.name] = np.ones(shape, onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type))
        for name, array in run(model, feeds | given).items():
            assert shape_at(facts[name], sizes) == array.shape, (name, sizes)


def planned_bytes(text, shapes, name="y"):
    return buffer_bytes(load(text).plan(shapes), name)


def each(name, *sizes):
    return [{name: size} for size in sizes]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        pytest.param(
            """(float[b,s,96] x) => (float[] y) <int64[2] tail = {-1, 32}> {
            lead = Shape<end=2>(x)  target = Concat<axis=0>(lead, tail)  y = Reshape(x, target) }""",
            "float32[b, s, 3, 32]",
            id="minus one cancels symbols",
        ),
        pytest.param(
            "(float[3,n,6] x) => (float[] y) <int64[4] to = {0, 0, -1, 2}> { y = Reshape(x, to) }",
            "float32[3, n, 3, 2]",
            id="zero copies a dim",
        ),
        pytest.param(
            "(float[0,6] x) => (float[] y) <int64[3] to = {5, 0, 0}> { y = Reshape<allowzero=1>(x, to) }",
            "float32[5, 0, 0]",
            id="allowzero keeps zeros",
        ),
        pytest.param(
            """(float[n,6] x, int64[1] rows) => (float[] y) <int64[1] two = {2}> {
            to = Concat<axis=0>(rows, two)  y = Reshape(x, to) }""",
            "float32[3*n, 2]",
            id="the count fixes one unknown entry",
        ),
        pytest.param(
            f"""(float[n] x) => (float[] y) <int64[1] back = {{-1}}, int64[1] end = {{{MIN}}}, int64[1] axis = {{0}}> {{
            y = Slice(x, back, end, axis, back) }}""",
            "float32[n]",
            id="a whole backward slice",
        ),
        pytest.param(
            """() => (float[] y) <float a = {1.0}, float b = {2.0}, float step = {0.3}> { y = Range(a, b, step) }""",
            "float32[4]",
            id="a fractional range rounds up",
        ),
        pytest.param(
            """(float[n] x) => (float[] y, int64[] i) { k = Shape(x)  y, i = TopK(x, k) }""",
            "float32[n]",
            id="top k of its own size",
        ),
        pytest.param(
            """(float[1,1,h] x) => (float[] y) <float[1,1,3] w = {1, 1, 1}> {
            a = Conv<strides=[2], pads=[1,1]>(x, w)  b = Conv<strides=[2], pads=[1,1]>(a, w)
            y = MaxPool<kernel_shape=[3], strides=[2], auto_pad="SAME_LOWER">(b) }""",
            "float32[1, 1, (h + 7)//8]",
            id="strides give one division",
        ),
        pytest.param(
            """(float[h] x) => (float[] y) <float patch = {14.0}> { size = Shape(x)  real = Cast<to=1>(size)
            ratio = Div(real, patch)  up = Ceil(ratio)  count = Cast<to=7>(up)  y = ConstantOfShape(count) }""",
            "float32[(h + 13)//14]",
            id="sizes pass through float32",
        ),
        pytest.param(
            """(float[b,1] x, float[1,s] z) => (float[] y) <int64[2] minus = {-1, -1}, int64[2] ones = {1, 1}> {
            size = Shape(z)  open = Equal(size, minus)  to = Where(open, ones, size)  y = Expand(x, to) }""",
            "float32[b, s]",
            id="expand as PyTorch exports it",
        ),
        pytest.param(
            """(float[n,6] x) => (float[] y) <int64[2] parts = {2, 4}, int64 last = {-1}> {
            all = SplitToSequence<axis=1>(x, parts)  wide = SequenceAt(all, last)  more = SequenceInsert(all, wide)
            y = ConcatFromSequence<axis=1>(more) }""",
            "float32[n, 10]",
            id="a sequence keeps its members",
        ),
    ],
)
def test_shapes_read_as_a_person_would_write_them(text, expected):
    assert shown(text) == expected


def test_slices_clamp_at_both_ends():
    text = """(float[n] x) => (float[] y, float[] z) <int64[1] a = {-7}, int64[1] b = {-2}, int64[1] axis = {0}> {
        y = Slice(x, a, b)  z = Slice(x, b, a, axis, b) }"""
    check_runs(text, *each("n", *range(1, 12)))


def test_a_backward_slice_of_nothing_is_empty():
    text = f"""(float[0,2] x) => (float[] y)
        <int64[1] back = {{-1}}, int64[1] end = {{{MIN}}}, int64[1] axis = {{0}}> {{
        y = Slice(x, back, end, axis, back) }}"""
    assert shown(text) == "float32[0, 2]"


def test_ceil_mode_drops_a_window_that_starts_in_the_padding():
    text = "(float[1,1,w] x) => (float[] y) { y = MaxPool<kernel_shape=[3], strides=[3], pads=[1,1], ceil_mode=1>(x) }"
    check_runs(text, *each("w", *range(1, 10)), opset=14)


def test_an_uneven_split_shortens_the_last_part():
    check_runs(
        "(float[n] x) => (float[] a, float[] b, float[] c) { a, b, c = Split<num_outputs=3>(x) }", *each("n", 5, 9, 10)
    )


def test_old_opsets_take_attributes():
    text = """(float[n,1,6] x) => (float[] a, float[] b, float[] c, float[] d) {
        flat = Squeeze<axes=[1]>(x)  cut = Slice<starts=[1], ends=[-1], axes=[1]>(flat)
        padded = Pad<pads=[1,0,0,2]>(cut)  a, b = Split<axis=1, split=[2,4]>(padded)
        sum = ReduceSum<axes=[1], keepdims=0>(b)  c = Unsqueeze<axes=[0]>(sum)  d = Upsample<scales=[1.0, 2.0]>(a) }"""
    check_runs(text, *each("n", 1, 4), opset=7)


def test_a_backward_slice_to_int_max_gets_onnx_runtimes_size_and_a_warning():
    text = f"""(float[5] x) => (float[] y) <int64[1] back = {{-1}}, int64[1] end = {{{MAX}}}, int64[1] axis = {{0}}> {{
        y = Slice(x, back, end, axis, back) }}"""
    facts = load(text).facts()
    assert facts["y"].shape == (5,)
    assert "0 by the ONNX specification and 5 in ONNX Runtime" in facts.warnings[0]


def test_a_resize_that_depends_on_precision_gets_the_larger_size_and_a_warning():
    facts = load('(float[10] x) => (float[] y) <float[1] scale = {0.7}> { y = Resize(x, "", scale) }').facts()
    assert facts["y"].shape == (7,)
    assert "6 by the ONNX specification and 7 in ONNX Runtime" in facts.warnings[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("(float[5] x) => (float[] a) { a, b, c, d = Split<num_outputs=4>(x) }", "5 cannot be split into 4"),
        ("(float[2,3] x, float[4] z) => (float[] y) { y = Add(x, z) }", r"\(2, 3\) and \(4\)"),
        ("(float[2,3] x) => (float[] y) { y = Gemm(x, x) }", r"\(2, 3\) and \(2, 3\)"),
        ("(float[1,3,8] x, float[4,2,3] w) => (float[] y) { y = Conv(x, w) }", r"\(1, 3, 8\) and \(4, 2, 3\)"),
        ("(float[1,1,2] x, float[1,1,5] w) => (float[] y) { y = Conv(x, w) }", "too small"),
        ("(float[1,1,9] x) => (float[] y) { y = MaxPool<kernel_shape=[2], strides=[0]>(x) }", "at least 1"),
        ("(float[2,3] x) => (float[] y) <int64[1] to = {5}> { y = Reshape(x, to) }", r"\(2, 3\) cannot be reshaped"),
        ("(float[2,3] x) => (float[] y) <int64 i = {-3}> { y = Gather(x, i) }", "index -3 is outside"),
        ("(float[2,3] x) => (float[] y) { y = Transpose<perm=[0,0]>(x) }", "no permutation"),
        ("(float[2] x) => (float[] y) { y = Cast<to=99>(x) }", "no ONNX data type"),
        ("() => (float[] y) <int64[1] size = {-2}> { y = ConstantOfShape(size) }", "-2 is no size"),
    ],
)
def test_a_node_that_cannot_run_is_an_error(text, message):
    with pytest.raises(tp.Error, match=message):
        load(text).facts()


def test_unsorted_nodes_and_captures_are_solved_and_a_stale_record_loses():
    model = parse("""(float[n,4] x, bool c) => (float[] y) <float[1,4] t> {
        y = If<then_branch = a () => (float[] p) { p = Add(t, v) }, else_branch = b () => (float[] q) { q = Abs(t) }>(c)
        v = Neg(t)  t = Concat<axis=0>(x, x) }""")
    facts = load(model).facts()
    assert show(facts["y"]) == "float32[2*n, 4]"
    assert facts.warnings


BRANCHES = (
    "then_branch = a () => (float[] p) { p = Concat<axis=0>(x, x) }, else_branch = b () => (float[] q) { q = Neg(x) }"
)


def test_a_branch_on_a_size_gives_a_conditional_dim():
    text = f"(float[n] x) => (float[] y) <int64 few = {{3}}> {{ s = Size(x)  c = Less(s, few)  y = If<{BRANCHES}>(c) }}"
    check_runs(text, *each("n", 1, 2, 3, 4))


def test_a_branch_on_data_gets_room_for_the_larger_result():
    assert planned_bytes(f"(float[n] x, bool c) => (float[] y) {{ y = If<{BRANCHES}>(c) }}", {"x": (64,)}) == 512


def loop(goes_on):
    """Up to n rounds, each of which gives a row and makes the carried value longer."""
    return f"""(float[n,16] x, bool flag) => (float[] grown, float[] y) <bool go = {{1}}, int64 first = {{0}}> {{
        size = Shape(x)  trips = Gather(size, first)
        grown, y = Loop<body = step (int64 i, bool c, float[] old) => (bool more, float[] new, float[] row) {{
            more = Identity({goes_on})  new = Concat<axis=0>(old, x)  row = Gather(x, i) }}>(trips, go, x) }}"""


def test_a_loop_that_runs_to_its_count_has_exact_results():
    check_runs(loop("c"), *each("n", 1, 3))


def test_the_count_of_a_loop_that_may_exit_early_is_only_a_bound():
    assert shape_at(load(loop("flag")).facts()["y"], {"n": 4}) == (None, 16)
    assert planned_bytes(loop("flag"), {"x": (4, 16)}) == 4 * 64
    assert planned_bytes(loop("flag"), {"x": (4, 16)}, "grown") == 20 * 64


def test_a_carried_number_is_not_taken_for_its_first_value():
    text = """() => (float[] y) <int64 trips = {3}, int64[1] one = {1}> {
        count = Loop<body = step (int64 i, bool c, int64[1] old) => (bool more, int64[1] new) {
            more = Identity(c)  new = Add(old, one) }>(trips, "", one)
        y = ConstantOfShape(count) }"""
    assert shape_at(load(text).facts()["y"], {}) == (4,)


def test_a_scan_takes_and_stacks_along_the_stated_axes():
    text = """(float[b,t,3] x, float[b,3] start) => (float[] last, float[] y) {
        last, y = Scan<num_scan_inputs=1, scan_input_axes=[1], scan_output_axes=[-1],
            body = step (float[] old, float[] row) => (float[] new, float[] out) {
                new = Add(old, row)  out = Transpose(new) }>(start, x) }"""
    check_runs(text, {"b": 2, "t": 5}, {"b": 1, "t": 1})


@pytest.mark.parametrize(
    ("node", "most"),
    [
        ("y = NonZero(x)", 2 * 64 * 8),
        ("y = Unique(x)", 64 * 4),
        ("y = Compress<axis=0>(x, keep)", 2 * 16 * 4),
        ("y, i = TopK(x, k)", 64 * 4),
        ("y = Slice(x, k, k)", 64 * 4),
    ],
)
def test_a_size_from_data_gets_room_for_its_bound(node, most):
    assert planned_bytes(f"(float[n,16] x, bool[2] keep, int64[1] k) => () {{ {node} }}", {"x": (4, 16)}) == most


def test_effects():
    x, size = tp.Fact("float32", (2, 3)), np.array([6])
    assert tp.op_effects("Reshape", x, size)["aliases"] == [("view", [0])]
    assert tp.op_effects("Transpose", x)["aliases"] == [("fresh", [])]
    assert tp.op_effects("Relu", x)["elementwise"]
    assert not tp.op_effects("Softmax", x)["elementwise"]
    assert tp.op_effects("RandomNormalLike", x)["random"]
    assert not tp.op_effects("Dropout", x, None, np.array(False))["random"]
    assert tp.op_effects("Dropout", x, None, tp.Fact("bool", ()))["random"]


def test_a_list_that_a_loop_appends_to_has_the_length_of_the_loop():
    text = """(float[n,4] x) => (float[] y) <int64 first = {0}> {
        size = Shape(x)  trips = Gather(size, first)  none = SequenceEmpty()
        rows = Loop<body = step (int64 i, bool c, seq(float[]) old) => (bool more, seq(float[]) new) {
            more = Identity(c)  row = Gather(x, i)  new = SequenceInsert(old, row) }>(trips, "", none)
        y = ConcatFromSequence<axis=1, new_axis=1>(rows) }"""
    assert shown(text) == "float32[4, n]"


def test_a_length_from_data_is_a_symbol_that_the_user_can_bound():
    text = """(int64[b] lengths) => (int64[] y) <int64 zero = {0}, int64 one = {1}> {
        longest = ReduceMax<keepdims=0>(lengths)  steps = Range(zero, longest, one)
        y = Concat<axis=0>(steps, steps) }"""
    model = load(text)
    (length,) = model.facts()["steps"].shape
    assert length.data_dependent
    assert model.facts()["y"].shape == (2 * length,)
    assert model.plan({"lengths": (2,)}, bounds={str(length): 64}).arena_bytes >= 3 * 64 * 8

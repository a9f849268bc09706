"""Saved ONNX models: valid, run by ONNX Runtime as before, and changed only where an edit changed them."""

import numpy as np
import onnx
import pytest
from archives import path
from onnx_graphs import load, parse, run_optimised

import tensorplan as tp

UNKNOWN_FIELD = b"\xc2\x3e\x03new"
FEEDS = {
    "attention": {"x": np.linspace(-1, 1, 160, dtype="f").reshape(2, 5, 16)},
    "convnet": {"image": np.linspace(-1, 1, 3060, dtype="f").reshape(2, 3, 17, 30)},
    "control": {"x": np.linspace(-1, 1, 40, dtype="f").reshape(5, 8), "flag": np.array(False)},
    "mlp": {"x": np.linspace(-1, 1, 48, dtype="f").reshape(3, 16)},
}
X = {"x": np.array([1, -2, 3], "f")}


def assert_same(ours, theirs):
    for a, b in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(a, b, atol=1e-5)


def dims(info):
    return [dim.dim_param or dim.dim_value or None for dim in info.type.tensor_type.shape.dim]


@pytest.fixture
def saved(tmp_path):
    def save(model, plan=None):
        model.save(tmp_path / "out.onnx", plan)
        onnx.checker.check_model(tmp_path / "out.onnx", full_check=True)
        return onnx.load(tmp_path / "out.onnx")

    return save


@pytest.mark.parametrize("name", FEEDS)
def test_an_untouched_model_keeps_every_byte(name, tmp_path):
    tp.load(path(f"{name}.onnx")).save(tmp_path / "out.onnx")
    assert (tmp_path / "out.onnx").read_bytes() == path(f"{name}.onnx").read_bytes()


@pytest.mark.parametrize("name", FEEDS)
def test_a_folded_model_runs_and_plans_alike(name, saved):
    shapes = {key: feed.shape for key, feed in FEEDS[name].items()}
    folded = tp.load(path(f"{name}.onnx")).fix_sizes(shapes).fold_shapes()
    copy = saved(folded)
    assert {info.name: tuple(dims(info)) for info in copy.graph.input} == shapes
    assert_same(run_optimised(copy, FEEDS[name]), run_optimised(path(f"{name}.onnx"), FEEDS[name]))
    assert load(copy).plan().arena_bytes == folded.plan().arena_bytes


def test_a_rename_changes_nothing_but_the_name(saved):
    def model(x, w, a):
        proto = parse(f"""(float[n] {x}, bool c) => (float[n] y) <float[1] {w} = {{2}}, float[n] {a}> {{
            {a} = LeakyRelu<alpha = 0.5>({x})
            y = If(c) <then_branch = t () => (float[n] p) {{ p = Mul({a}, {w}) }},
                       else_branch = e () => (float[n] q) {{ q = Neg({x}) }}> }}""")
        graph, branch = proto.graph, proto.graph.node[1].attribute[0]
        proto.metadata_props.add(key="author", value="us")
        parts = [proto, graph, graph.node[0], graph.node[0].attribute[0], graph.input[0], graph.initializer[0]]
        for message in (*parts, graph.value_info[0], branch, branch.g, branch.g.node[0]):
            message.MergeFromString(UNKNOWN_FIELD)
        return proto

    renamed = load(model("x", "w", "a")).rename("x", "image").rename("w", "scale").rename("a", "leaked")
    assert saved(renamed).SerializeToString() == model("image", "scale", "leaked").SerializeToString()


def test_nodes_are_stored_in_the_order_of_the_plan(saved):
    model = load(
        parse("""(float[64] x) => (float y) <int64[1] r = {16}> {
        a = Tile(x, r)  b = Tile(x, r)
        p = ReduceSum<keepdims = 0>(a)  q = ReduceMax<keepdims = 0>(b)  y = Add(p, q) }""")
    )
    plan = model.plan()
    stored = [node.output[0] for node in saved(model, plan).graph.node]
    assert stored == ["abpqy"[position] for position in plan.order] != list("abpqy")


def test_the_plan_of_another_model_is_refused(tmp_path):
    plan = tp.load(path("mlp.onnx")).plan({"x": (3, 16)})
    with pytest.raises(tp.PlanError):
        tp.load(path("attention.onnx")).save(tmp_path / "out.onnx", plan)
    assert not list(tmp_path.iterdir())


def test_unsorted_nodes_are_sorted(saved):
    copy = saved(load(parse("(float[n] x) => (float[n] y) { y = Abs(a)  a = Neg(x) }")))
    assert [node.op_type for node in copy.graph.node] == ["Neg", "Abs"]


def test_a_new_output_gets_its_type_and_unused_weights_go(saved):
    model = load(parse("(float[n] x) => (float[?] y) <float[1] w = {2}> { a = Concat<axis = 0>(x, x)  y = Mul(a, w) }"))
    copy = saved(model.prune("a"))
    assert [(info.name, dims(info)) for info in copy.graph.output] == [("a", ["2*n"])]
    assert not copy.graph.initializer


def test_a_dim_that_is_made_symbolic_leaves_no_stale_type(saved):
    model = load(parse("(float[1, 3] x) => (float[1, 3] y) <float[1, 3] a> { a = Neg(x)  y = Abs(a) }"))
    copy = saved(model.assume("x", shape=["batch", 3]))
    assert [dims(info) for info in (*copy.graph.input, *copy.graph.value_info, *copy.graph.output)] == [
        ["batch", 3]
    ] * 2


def test_sizes_that_are_not_fixed_keep_their_names_and_relations(saved):
    model = load(
        parse("""(float[past] p, float[seq] s, float["past + seq"] m) => (float[?] y) {
        c = Concat<axis = 0>(p, s)  y = Add(c, m) }""")
    )
    copy = load(saved(model.fix_sizes(dims={"past": 3})))
    assert copy.plan({"s": (4,)}).values["m"].shape == (7,)


def test_a_subgraph_that_returns_an_outer_value_gets_a_copy_of_it(saved):
    model = load(
        parse("""(float[n] x, bool c) => (float[n] y) { y = If(c) <
        then_branch = t () => (float[n] p) { p = Neg(x) }, else_branch = e () => (float[n] q) { q = Abs(x) }> }""")
    )
    assert_same(run_optimised(saved(model.replace_all_uses("p", "x")), X | {"c": np.array(True)}), [X["x"]])


def test_an_edit_inside_one_call_of_a_function_leaves_the_other_calls_alone(saved):
    proto = parse(
        """(float[n] x, float[3] z) => (float[n] a, float[3] b) {
            a = local.scaled<by = 2.0>(x)  b = local.scaled<by = 3.0>(z) }""",
        """scaled<by>(v) => (r) {
            k = Constant<value_float: float = @by>()  s = Size(v)  f = Cast<to = 1>(s)
            m = Mul(v, f)  r = Mul(m, k) }""",
    )
    copy = saved(load(proto).fold_shapes())
    functions = {function.name: [node.op_type for node in function.node] for function in copy.functions}
    assert ["Size" in functions[node.op_type] for node in copy.graph.node] == [True, False]
    feeds = {"x": np.ones(5, "f"), "z": X["x"]}
    assert_same(run_optimised(copy, feeds), run_optimised(proto, feeds))


def test_initializers_stay_inputs_in_an_early_ir_version(saved):
    proto = parse("(float[1] w, float[n] x) => (float[n] y) { y = Mul(x, w) }", ir_version=3, opset=8)
    proto.graph.initializer.append(onnx.numpy_helper.from_array(np.array([2], "f"), "w"))
    assert [info.name for info in saved(load(proto).rename("w", "scale")).graph.input] == ["scale", "x"]


def test_a_built_model_runs(saved):
    b = tp.GraphBuilder("onnx", opset=17)
    x = b.input("x", "float32", ["n"])
    leaked = b.call("LeakyRelu", b.call("Mul", x, b.weight("w", np.array([2], "f"))), alpha=2)
    (total,) = b.loop(np.array(2), np.array(True), lambda _, on, total: (on, b.call("Add", total, leaked)), [x])
    copy = saved(b.build(b.call("Cast", total, to=onnx.TensorProto.INT32)))
    assert (copy.ir_version, dims(copy.graph.input[0])) == (8, ["n"])
    assert run_optimised(copy, X)[0].tolist() == [5, -18, 15]


def test_a_loop_that_gathers_pieces_in_a_sequence_runs(saved):
    b = tp.GraphBuilder("onnx", opset=13)
    x, scale, one = b.input("x", "float32", ["n"]), b.weight("scale", np.array([2], "f")), np.array([1])

    def step(turn, goes_on, pieces):
        start = b.call("Reshape", turn, one)
        piece = b.call("Mul", b.call("Slice", x, start, b.call("Add", start, one)), scale)
        return goes_on, b.call("SequenceInsert", pieces, piece)

    (pieces,) = b.loop(b.call("Size", x), None, step, [b.call("SequenceEmpty", dtype=onnx.TensorProto.FLOAT)])
    assert_same(run_optimised(saved(b.build(b.call("ConcatFromSequence", pieces, axis=0))), X), [2 * X["x"]])


def test_the_body_of_a_scan_states_the_rank_of_its_output(saved):
    b = tp.GraphBuilder("onnx", opset=13)
    body = b.subgraph(lambda row: b.call("Reshape", row, b.call("Shape", row)), tp.Fact("float32", ["n"]))
    copy = saved(b.build(b.call("Scan", b.input("x", "float32", [2, "n"]), body=body, num_scan_inputs=1)))
    assert dims(copy.graph.node[0].attribute[0].g.output[0]) == [None]
    assert_same(run_optimised(copy, {"x": np.eye(2, dtype="f")}), [np.eye(2)])


def test_what_onnx_cannot_hold_is_refused(tmp_path):
    b = tp.GraphBuilder("onnx")
    x = b.input("x", "float32", [1])
    with pytest.raises(tp.NoDataError, match="w: it was built without any"):
        b.build(b.call("Add", x, b.weight("w", tp.Fact("float32", [1])))).save(tmp_path / "out.onnx")
    b.mutate(x, b.call("Neg", x))
    with pytest.raises(tp.UnsupportedError, match="no state"):
        b.build(x).save(tmp_path / "out.onnx")
    assert not list(tmp_path.iterdir())

"""What `shrink` chooses and promises, and the habits of ONNX Runtime that its forms lean on."""

import sys

import numpy as np
import onnx
import pytest
from in_pieces import forced
from onnx_graphs import load, parse, run_optimised

import tensorplan as tp

linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux counts a peak exactly")
MIB = 1 << 20


def weights(builder, name, *shape):
    scale = np.prod(shape[1:] if len(shape) > 2 else shape[:1]) ** -0.5
    return builder.weight(name, (np.random.default_rng(len(name)).standard_normal(shape) * scale).astype("float32"))


def encoder(opset=21, layers=2):
    """Attention and a wide MLP, on `[batch, length, 64]`."""
    builder = tp.GraphBuilder("onnx", opset=opset)
    x = builder.input("x", "float32", ["batch", "length", 64])
    for layer in range(layers):
        query, key, value = (builder.call("MatMul", x, weights(builder, f"{name}{layer}", 64, 64)) for name in "qkv")
        scores = builder.call("MatMul", query, builder.call("Transpose", key, perm=[0, 2, 1]))
        x = builder.call("Add", x, builder.call("MatMul", builder.call("Softmax", scores, axis=2), value))
        wide = builder.call("Relu", builder.call("MatMul", x, weights(builder, f"up{layer}", 64, 2048)))
        x = builder.call("Add", x, builder.call("MatMul", wide, weights(builder, f"down{layer}", 2048, 64)))
    return builder.build(x)


def convolutions(side):
    """Two inverted residual blocks' worth of wide maps, between narrow ones."""
    builder = tp.GraphBuilder("onnx", opset=21)
    x = builder.input("x", "float32", [1, 8, side, side])
    for block in range(2):
        x = builder.call("Relu", builder.call("Conv", x, weights(builder, f"up{block}", 64, 8, 1, 1)))
        x = builder.call("Conv", x, weights(builder, f"mix{block}", 64, 1, 3, 3), group=64, pads=[1] * 4)
        x = builder.call("Conv", builder.call("Relu", x), weights(builder, f"down{block}", 8, 64, 1, 1))
    return builder.build(builder.call("GlobalAveragePool", x))


def run(model, path, x, plan=None):
    model.save(path, plan)
    onnx.checker.check_model(path, full_check=True)
    return run_optimised(path, {"x": x})[0]


def assert_same(model, small, folder, shapes):
    for shape in shapes:
        x = np.random.default_rng(0).standard_normal(shape, "float32")
        want, got = run(model, folder / "a.onnx", x), run(small.model, folder / "b.onnx", x, small.plan)
        assert got.shape == want.shape
        np.testing.assert_allclose(got, want, rtol=1e-3, atol=1e-3)


def real_peak(model, shapes):
    return model.measure(shapes, threads=1, alternatives=False).peak_bytes


@pytest.mark.parametrize("opset", [11, 21])
@pytest.mark.parametrize("batch", [1, 4])
def test_an_encoder_shrinks_and_is_right_at_every_size(opset, batch, tmp_path):
    model = encoder(opset)
    small = model.shrink({"x": (batch, 2048, 64)})
    assert small.plan.arena_bytes < small.before.arena_bytes / 4
    assert small.added_work <= 0.05
    assert small.model.weights.keys() == model.weights.keys()
    assert small.model.signature.user_outputs == model.signature.user_outputs
    assert_same(model, small, tmp_path, [(1, 1, 64), (3, 7, 64), (2, 777, 64), (0, 5, 64)])
    other = small.model.plan({"x": (3, 777, 64)})
    tp.verify(small.model, other)
    assert other.values[model.signature.user_outputs[0]].shape == (3, 777, 64)


def test_strips_are_right_at_every_size(tmp_path):
    model = convolutions("side")
    small = model.shrink({"x": (1, 8, 384, 384)})
    assert {(region.axis, region.looped) for region in small.regions} <= {(2, False), (3, False)}
    assert small.plan.arena_bytes < small.before.arena_bytes / 3
    assert_same(model, small, tmp_path, [(1, 8, side, side) for side in (1, 2, 5, 97)])


def test_a_budget_gets_the_cheapest_rewrite_that_fits():
    model, shapes = encoder(), {"x": (1, 2048, 64)}
    loose, tight = (model.shrink(shapes, budget) for budget in ("20MiB", "5MiB"))
    assert tight.plan.arena_bytes <= 5 * MIB < loose.plan.arena_bytes <= 20 * MIB
    assert loose.added_work < tight.added_work
    assert model.shrink(shapes, "1GiB").unchanged == "it is within the budget as it is"


def test_a_budget_below_the_floor_names_what_holds_it():
    with pytest.raises(tp.NoFitError, match=r"no rewrite fits in 1.00 MiB: the least arena is .*\(512.00 KiB\)"):
        encoder().shrink({"x": (1, 2048, 64)}, "1MiB")


def test_shrinking_a_shrunk_model_is_safe(tmp_path):
    model, shapes = encoder(), {"x": (1, 2048, 64)}
    small = model.shrink(shapes)
    small.model.save(tmp_path / "once.onnx", small.plan)
    twice = tp.load(tmp_path / "once.onnx").shrink(shapes)
    assert twice.plan.arena_bytes <= small.plan.arena_bytes
    assert_same(model, twice, tmp_path, [(2, 300, 64)])


@pytest.mark.parametrize(
    ("op", "opset", "reason"),
    [
        ("RandomNormalLike", 21, "draws random numbers"),
        ("DynamicQuantizeLinear", 21, "has no rule for running in pieces"),
        ("Relu", 9, "pieces need opset 10 or later, and it has opset 9"),
    ],
)
def test_a_model_that_cannot_gain_says_why(op, opset, reason):
    builder = tp.GraphBuilder("onnx", opset=opset)
    x = builder.call("Neg", builder.input("x", "float32", [1024, 1024]))
    y = builder.call(op, x, outputs=3)[0] if op == "DynamicQuantizeLinear" else builder.call(op, x)
    model = builder.build(builder.call("ReduceMax", y))
    small = model.shrink()
    assert reason in small.unchanged
    assert (small.model, small.regions) == (model, ())


def test_a_peak_that_is_an_output_stays():
    builder = tp.GraphBuilder("onnx", opset=21)
    x = builder.input("x", "float32", [1024, 8])
    model = builder.build(builder.call("MatMul", x, weights(builder, "head", 8, 4096), name="logits"))
    assert model.shrink().unchanged == "its peak is mostly its outputs, which stay whole: logits"


@linux
@pytest.mark.parametrize("batch", [1, 4])
def test_onnx_runtime_makes_no_memory_pattern_for_the_enclosed_graph(batch):
    """With a pattern, the peak is about twice the arena."""
    shapes = {"x": (batch, 4096, 64)}
    small = encoder().shrink(shapes)
    assert real_peak(small.model, shapes) < 1.5 * small.plan.arena_bytes


@linux
@pytest.mark.parametrize("side", [512, "side"])
def test_onnx_runtime_runs_strips_one_by_one_in_one_region_of_its_arena(side):
    """Piled-up pieces, slices fused into a split, or a second region for the pattern would each double the peak."""
    shapes = {"x": (1, 8, 512, 512)}
    small = convolutions(side).shrink(shapes)
    assert real_peak(small.model, shapes) < 1.5 * small.plan.arena_bytes


def split_if_possible(model):
    shrunk = forced(model, {"x": (6, 1)}, ("y", 0, 3, False))
    return shrunk.model if shrunk else model


@pytest.mark.parametrize("edit", [tp.Model.fold_shapes, split_if_possible])
def test_an_input_with_a_default_may_still_have_another_shape(edit, tmp_path):
    model = load("""(float[n, 1] x, float[m] more) => (float[n, m] y) <float[2] more = {1, 2}, int64[1] rest = {-1}> {
        sum = Add(x, more) width = Shape(more) target = Concat<axis = 0>(rest, width)
        same = Reshape(sum, target) y = Neg(same)
    }""")
    edit(model).save(tmp_path / "edited.onnx")
    feeds = {"x": np.zeros((4, 1), "float32"), "more": np.ones(3, "float32")}
    assert run_optimised(tmp_path / "edited.onnx", feeds)[0].tolist() == [[-1] * 3] * 4


def test_no_loop_lies_in_another_along_the_same_axis():
    """The length that it gathers would only be bounded."""
    model = load("(float[n, 4] x) => (y) { s = Sin(x) y = Neg(s) }")
    assert forced(model, {"x": (12, 4)}, ("y", 0, 2, True), ("y", 0, 2, True)) is None
    across = forced(model, {"x": (12, 4)}, ("y", 0, 2, True), ("y", 1, 2, True))
    assert across.plan.values["y"].shape == (12, 4)


@pytest.mark.parametrize("shape", [(3, 2), (0, 5)])
def test_either_of_two_dims_may_be_empty_in_an_old_opset(shape, tmp_path):
    text = """(float[n, m] x) => (y) <int64[1] two = {2}, int64[1] end = {9223372036854775807}, int64[1] axis = {1}> {
        cut = Slice(x, two, end, axis) s = Sin(cut) y = Neg(s)
    }"""
    model = load(parse(text, opset=11))
    small = forced(model, {"x": (6, 9)}, ("y", 0, 2, True))
    small.model.save(tmp_path / "small.onnx")
    (y,) = run_optimised(tmp_path / "small.onnx", {"x": np.ones(shape, "float32")})
    assert y.shape == small.model.plan({"x": shape}).values["y"].shape == (shape[0], shape[1] - 2)

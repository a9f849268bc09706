"""Every operator that ONNX Runtime can run on a CPU has a rule. These are the rarer ones, against their kernels."""

import math

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from onnx_graphs import load, parse, return_every_result, session
from onnx_graphs import run as run_model
from onnxruntime.capi import onnxruntime_pybind11_state as registry
from ort_kernels import call, check, each_size, f32, i32, infer, one_node, run, u8

import tensorplan as tp

KERNELS = {
    f"{kernel.domain}.{kernel.op_name}".lstrip(".")
    for kernel in registry.get_all_opkernel_def()
    if kernel.provider == "CPUExecutionProvider"
}


def i64(*shape):
    return np.ones(shape, np.int64)


def offsets(batch, length):
    return np.arange(batch + 1, dtype=np.int32) * length


def lstm(b, s, p, direction, count):
    quanta = f32(count), u8(count)
    weights = u8(count, 3, 4 * p), u8(count, p, 4 * p)
    inputs = f32(s, b, 3), *weights, *[None] * 5, *quanta * 2
    return call("DynamicQuantizeLSTM", *inputs, outputs=3, hidden_size=p, direction=direction)


def attention_lstm(b, s, p):
    memory = f32(1, p, 2), f32(1, 6, 2), f32(1, 2), f32(b, 4, 6)
    inputs = f32(s, b, 3), f32(1, 4 * p, 3 + 6), f32(1, 4 * p, p), *[None] * 5, *memory
    return call("AttnLSTM", *inputs, outputs=3, hidden_size=p)


def delta_net(tokens, batch, *decay_dims, packed=False, ragged=None, capacity=0):
    parts = f32(*tokens, 2, 4), f32(*tokens, 2, 4), f32(*tokens, 6, 8)
    inputs = (f32(*tokens, 2 * 2 * 4 + 6 * 8), None, None) if packed else parts
    inputs += ragged, f32(*tokens, 6, *decay_dims), f32(*tokens, 6), f32(batch, 6, 8, 4)
    inputs += (None, None, i32(batch)) if capacity else ()
    return call("GatedDeltaNet", *inputs, outputs=3 if capacity else 2, state_update_capacity=capacity)


N_GRAMS = {"max_ngram_size": 3, "n_head_per_ngram": 2, "pad_id": 0}
CASES = {
    "affine": lambda b, s, p: call(".Affine", f32(b, s), alpha=2.0, beta=1.0),
    "softplus": lambda b, s, p: call(".ParametricSoftplus", f32(b, s), alpha=2.0, beta=1.0),
    "scaled tanh": lambda b, s, p: call(".ScaledTanh", f32(b, s), alpha=2.0, beta=1.0),
    "scale": lambda b, s, p: call(".Scale", f32(b, s), scale=2.0),
    "image scaler": lambda b, s, p: call(".ImageScaler", f32(b, 2, s, p), scale=2.0, bias=[0.0, 1.0]),
    "crop": lambda b, s, p: call(".Crop", f32(b, 2, s + 6, p + 9), border=[1, 2, 7, 3]),
    "crop to a size": lambda b, s, p: call(".Crop", f32(b, 2, 9, 9), border=[1, 2, 0, 0], scale=[s, p]),
    "slice": lambda b, s, p: call(".DynamicSlice", f32(b, s + 1), np.array([1]), np.array([p]), np.array([1])),
    "from the host": lambda b, s, p: call(".MemcpyFromHost", u8(b, s)),
    "to the host": lambda b, s, p: call(".MemcpyToHost", u8(b, s)),
    "sample": lambda b, s, p: call("SampleOp", f32(b, s)),
    "pad": lambda b, s, p: call("Pad", f32(b, s), np.array([1, 0, p, 2])),
    "pad by a row": lambda b, s, p: call("Pad", f32(b, s), np.array([[1, 0, p, 2]])),
    "range": lambda b, s, p: call("Range", np.int32(b), np.int32(s + p)),
    "range with a step": lambda b, s, p: call("Range", np.int64(s + p), np.int64(0), np.int64(-b)),
    "expand dims": lambda b, s, p: call("ExpandDims", f32(b, s), np.int32(b - 3)),
    "unfold": lambda b, s, p: call("UnfoldTensor", f32(b, s + p, 2), dim=1, size=p, step=b),
    "crop and resize": lambda b, s, p: call("CropAndResize", f32(1, 3, 4, 4), f32(b, 4), i32(b), np.int32([s, p])),
    "hash": lambda b, s, p: call("MurmurHash3", i32(b, s), positive=b % 2),
    "word embedding": lambda b, s, p: call("WordConvEmbedding", i32(s, 5) + 1, f32(p, 1, 2, 3), f32(p), f32(4, 3)),
    "no prediction": lambda b, s, p: call("BifurcationDetector", i64(s), i64(p), np.int64(0), outputs=2),
    "lstm": lambda b, s, p: lstm(b, s, p, "forward", 1),
    "lstm both ways": lambda b, s, p: lstm(b, s, p, "bidirectional", 2),
    "attention lstm": attention_lstm,
    "transposed convolution": lambda b, s, p: call(
        "ConvTransposeWithDynamicPads",
        f32(b, 2, s, p),
        f32(2, 3, 4, 4),
        np.array([1, 0, 2, 1]),
        strides=[2, 3],
        output_padding=[1, 0],
    ),
    "packed rows": lambda b, s, p: call("GatherPacked", u8(p, 34), i32(b, s), K=32, packed_type=8, output_dtype=1),
    "branch norm": lambda b, s, p: call("BranchwiseRMSNorm", f32(b, s, p)),
    "pre-mix": lambda b, s, p: call("HyperConnectionPreMix", f32(b, s, p), f32(b, s)),
    "flat pre-mix": lambda b, s, p: call("HyperConnectionPreMix", f32(b, s * p), f32(b, s), num_branches=s),
    "post-mix": lambda b, s, p: call("HyperConnectionPostMix", f32(b, s, p), f32(b, p), f32(b, s)),
    "engram gate": lambda b, s, p: call(
        "EngramGate", *[f32(b, s, 2, p)] * 2, f32(b, s, p), *[f32(2, p)] * 3, outputs=2
    ),
    "decay gate": lambda b, s, p: call("LinearAttentionGate", f32(b, s, p), f32(p), f32(p), f32(b, s, p), outputs=2),
    "router": lambda b, s, p: call("MoEGroupRouter", f32(b, s, p), f32(p), top_k=1),
    "n-grams": lambda b, s, p: call("NGramHashMapping", i64(b, s), i64(3), i64(4), outputs=2, **N_GRAMS),
    "packed n-grams": lambda b, s, p: call(
        "VarlenNGramHashMapping",
        *(i64(b * s), i64(3), i64(4), offsets(b, s), None, None, None, i32(b * s), None, i32(b)),
        outputs=4,
        state_update_capacity=p,
        **N_GRAMS,
    ),
    "packed causal convolution": lambda b, s, p: call(
        "VarlenCausalConvWithState",
        *(f32(b * s, 6), f32(6, 1, 3), offsets(b, s), None, f32(b, 6, 4), i32(b)),
        outputs=3,
        dilation=2,
        state_update_capacity=p,
    ),
    "delta net": lambda b, s, p: delta_net([b * s], b),
    "delta net by batch": lambda b, s, p: delta_net([b, s], b, capacity=p),
    "ragged delta net": lambda b, s, p: delta_net([b * s], b, 4, ragged=offsets(b, s), capacity=p),
    "packed delta net": lambda b, s, p: delta_net([b * s], b, packed=True),
    "into blocks": lambda b, s, p: call("nchwc.ReorderInput", f32(b, 28, s, p)),
    "into blocks from last": lambda b, s, p: call("nchwc.ReorderInput", f32(b, s, p, 16), channels_last=1),
    "out of blocks": lambda b, s, p: call("nchwc.ReorderOutput", f32(b, 32, s, p), channels=30, channels_last=b % 2),
    "blocked convolution": lambda b, s, p: call(
        "nchwc.Conv", f32(b, 16, s, p), f32(32, 16, 3, 3), pads=[1, 2, 1, 0], strides=[2, 1]
    ),
    "blocked max pool": lambda b, s, p: call(
        "nchwc.MaxPool", f32(b, 16, s + 2, p), kernel_shape=[2, 1], strides=[2, 2], ceil_mode=1
    ),
    "blocked average pool": lambda b, s, p: call(
        "nchwc.AveragePool", f32(b, 16, s, p), kernel_shape=[2, 2], strides=[2, 2], auto_pad="SAME_UPPER"
    ),
    "blocked global max": lambda b, s, p: call("nchwc.GlobalMaxPool", f32(b, 16, s, p)),
    "blocked global average": lambda b, s, p: call("nchwc.GlobalAveragePool", f32(b, 16, s, p)),
    "blocked upsample": lambda b, s, p: call("nchwc.Upsample", f32(b, 16, s, p), scales=[1, 1, 2, 3]),
}


def test_every_cpu_kernel_has_a_rule():
    rules = tp.supported_operators("onnx")
    assert len(KERNELS) > 250
    assert sorted(name for name in KERNELS if not rules.get(name)) == []


@pytest.mark.parametrize("name", CASES)
@each_size
def test_a_rule_gives_what_the_kernel_gives(name, sizes):
    case = CASES[name](*sizes)
    if case[0] not in KERNELS:
        pytest.skip("this build of ONNX Runtime has no such kernel")
    # The standard dropped its experimental operators in opset 10.
    check(case, opset=9)


@each_size
def test_a_four_bit_product_is_shaped_like_the_plain_one(sizes):
    """Its kernel needs AVX-512, so on any CPU it is held to MatMul with the weight that it stands for."""
    b, s, p = sizes
    case = call("MatMulFpQ4", f32(b, s, 32), u8(p * 21), np.array([32, p]))
    [plain] = run(*call(".MatMul", f32(b, s, 32), f32(32, p)))
    assert [(fact.dtype, fact.shape) for fact in infer(*case)] == [(plain.dtype.name, plain.shape)]
    try:
        check(case)
    except registry.Fail as error:
        if "not yet supported on this hardware" not in str(error):
            raise


def largest_bytes(placement):
    return math.prod(placement.max_shape or placement.shape) * np.dtype(placement.dtype).itemsize


def planned_bytes(*case):
    """The bytes that a plan gives each result, where the inputs' elements are not known."""
    model, feeds = one_node(*case)
    for declared in model.graph.input:
        declared.type.CopyFrom(
            helper.make_tensor_type_proto(declared.type.tensor_type.elem_type, feeds[declared.name].shape)
        )
    plan = load(model).plan()
    return [largest_bytes(plan.values[result.name]) for result in model.graph.output]


DETOUR = np.float32([[0, 0, 0, -1], [9, 9, 9, -1], [9, 9, 9, -1]])


@pytest.mark.parametrize(
    "case",
    [
        call("Unique", np.float32([3, 1, 2]), outputs=3),
        call("DynamicTimeWarping", DETOUR),
        call("DynamicTimeWarping", DETOUR[None]),
        call("BifurcationDetector", i64(3), i64(2), np.int64(0), i64(4), outputs=2),
    ],
    ids=lambda case: case[0],
)
def test_a_size_that_depends_on_data_has_room_for_the_worst_case(case):
    assert planned_bytes(*case) == [array.nbytes for array in run(*case)]


def test_padded_channels_have_room_for_either_block():
    assert planned_bytes(*call("nchwc.ReorderInput", f32(1, 20, 2, 2))) == [f32(1, 32, 2, 2).nbytes]


def test_a_tokenizer_adds_a_dim_that_depends_on_the_text():
    case = call("Tokenizer", np.array(["a b c", "d"], object), mark=0, mincharnum=1, pad_value="#", separators=[" "])
    [told] = infer(case[0], [tp.Fact("string", (2,))], *case[2:])
    assert run(*case)[0].shape == (2, 3)
    assert (told.dtype, told.shape[0], len(told.shape)) == ("string", 2, 2)
    assert not isinstance(told.shape[1], int)


def test_a_product_with_a_sparse_input():
    model = parse("(sparse_tensor(float[2, 3]) a, float[3, 5] b) => (float[2, ?] y) { y = SparseToDenseMatMul(a, b) }")
    model.graph.node[0].domain = "com.microsoft"
    device = onnxruntime.OrtDevice.make("cpu", 0)
    values, indices = f32(1), np.int64([[0, 0]])
    sparse = onnxruntime.SparseTensor.sparse_coo_from_numpy(np.int64([2, 3]), values, indices, device)
    feeds = {
        "a": onnxruntime.OrtValue.ort_value_from_sparse_tensor(sparse),
        "b": onnxruntime.OrtValue.ortvalue_from_numpy(f32(3, 5)),
    }
    [real] = session(model).run_with_ort_values(None, feeds)
    assert list(load(model).facts()["y"].shape) == real.shape() == [2, 5]


def test_a_model_that_onnx_runtime_optimised_for_this_processor_plans(tmp_path):
    model = parse("""(float[n, 20, 9, 9] x) => (float[?, ?, ?, ?] y) {
        a = Conv<pads = [1, 1, 1, 1]>(x, v)  b = Relu(a)  c = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(b)
        d = Conv(c, w)  e = Add(c, d)  y = GlobalAveragePool(e) }""")
    weights = {"v": f32(20, 20, 3, 3), "w": f32(20, 20, 1, 1)}
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in weights.items())
    session(model, save_to=tmp_path / "m.onnx")
    optimised = return_every_result(onnx.load(tmp_path / "m.onnx"))
    del optimised.graph.value_info[:]
    loaded = load(optimised)
    plan = loaded.plan({"x": (2, 20, 9, 9)})
    tp.verify(loaded, plan)
    assert not plan.unbounded
    assert not any("unknown operator" in warning for warning in plan.warnings)
    for name, real in run_model(optimised, {"x": f32(2, 20, 9, 9)}).items():
        assert real.nbytes <= largest_bytes(plan.values[name]) <= real.nbytes * 32 // 24


@pytest.mark.parametrize(
    ("given", "slope", "warned"),
    [((64, 1), (64, 8), True), ((5,), (3, 5), True), ((5,), (1, 1), False), ((2, 3, 4), (3, 1), False)],
)
def test_prelu_has_the_shape_that_onnx_runtime_gives(given, slope, warned):
    model = parse(f"(float{list(given)} x, float{list(slope)} s) => (y) {{ y = PRelu(x, s) }}")
    plan = load(model).plan()
    assert plan.values["y"].shape == run_model(model, {"x": f32(*given), "s": f32(*slope)})["y"].shape
    assert any("ONNX Runtime" in warning for warning in plan.warnings) == warned


@pytest.mark.parametrize("op", [".ReduceSum", ".ArgMax"])
def test_only_keepdims_of_one_keeps_dims(op):
    check(call(op, f32(2, 3), keepdims=2))


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_the_elements_of_one_hot_are_followed(axis):
    case = call(".OneHot", np.array([[2, -1, 7], [0, -9, 1]]), np.int64(4), np.array([1, 5]), axis=axis)
    assert list(infer(*case)[0].contents) == run(*case)[0].ravel().tolist()

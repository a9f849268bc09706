"""Every axis rule of ONNX against ONNX Runtime's kernels: the result in pieces is the result whole."""

import numpy as np
import pytest
from in_pieces import T, build, case, check, forced, names_in_table
from onnx_graphs import session

import tensorplan as tp

BOTH, OLD = (11, 23), (11,)
X, IMAGE, TOKENS, MATRIX = T("n,h,4"), T("n,2,h,w"), T("n,h,8"), T("n,4")
BYTES, BYTE_IMAGE = T("n,h,4", "uint8", 0, 255), T("n,2,h,w", "uint8", 0, 255)
WEIGHT, BYTE_WEIGHT, BYTE_FILTER = T("4,3"), T("4,3", "uint8", 0, 255), T("3,2,3,3", "uint8", 0, 255)
FILTER, CHANNELS, WIDTH, HEADS = T("3,2,3,3"), T("2", low=1, high=2), T("8"), T("n,4,h,4")
SCALE, ZERO = np.array(0.05, "f"), np.array(128, "uint8")
QUANTISED = (SCALE, ZERO)
ROI = np.zeros(0, "f")


def ints(*numbers):
    return np.array(numbers, "int64")


def scales(*numbers):
    return np.array(numbers, "f")


def times(*factors):
    """The shape of the first argument, each dim multiplied."""
    return lambda b, x, *_: b.call("Mul", b.call("Shape", x), ints(*factors))


def doubled_height(b, x):
    return b.call("Concat", ints(0, 0, 0, 0), times(0, 0, 1, 0)(b, x), axis=0)


def ms(op, *args, **keywords):
    return case(f"com.microsoft.{op}", *args, **keywords)


REDUCTIONS = [
    "ReduceMean",
    "ReduceMax",
    "ReduceMin",
    "ReduceProd",
    "ReduceL1",
    "ReduceL2",
    "ReduceLogSumExp",
    "ReduceSumSquare",
]
CASES = [
    case("Tanh", "012", X, opsets=BOTH),
    case("Add", "012", X, T("h,1"), opsets=BOTH),
    *(case("Mul", "012", T("n,5,4"), T("n,w,4", fed=fed)) for fed in ("n,1,4", "n,5,4")),
    case("Where", "012", T("n,1,1", "bool", 0, 2), X, T("")),
    case("Cast", "012", X, to=7),
    case("Identity", "012", X),
    case("Dropout", "012", X, results=2, opsets=BOTH),
    case("CastLike", "012", X, T("n", "float64")),
    case("Clip", "012", X, np.array(-1, "f"), np.array(1, "f")),
    case("PRelu", "0123", IMAGE, T("2,1,1")),
    case("BatchNormalization", "023", IMAGE, CHANNELS, CHANNELS, CHANNELS, CHANNELS, opsets=BOTH),
    case("LayerNormalization", "01", TOKENS, WIDTH, WIDTH, results=3, summed=(0, 1)),
    case("LayerNormalization", "0", X, T("h,4"), axis=1),
    case("RMSNormalization", "01", TOKENS, WIDTH),
    case("SimplifiedLayerNormalization", "01", TOKENS, WIDTH, axis=-1),
    case("InstanceNormalization", "0", IMAGE, CHANNELS, CHANNELS),
    case("GroupNormalization", "0", IMAGE, CHANNELS, CHANNELS, num_groups=2),
    *(case(op, "02", X, axis=1) for op in ("Softmax", "LogSoftmax", "Hardmax", "LpNormalization")),
    *(case(op, "0", X, opsets=OLD) for op in ("Softmax", "LogSoftmax", "Hardmax")),
    case("Split", "01", X, axis=2, num_outputs=2, results=2, summed=(0, 1)),
    case("ReduceSum", "01", X, ints(1), keepdims=0),
    case("ReduceSum", "", X, keepdims=1),
    *(case(op, "02", X, ints(-2)) for op in REDUCTIONS),
    case("ReduceMean", "01", X, axes=[0], keepdims=0, opsets=OLD),
    case("ArgMax", "01", X, axis=1, keepdims=0),
    case("ArgMin", "12", X),
    case("GlobalAveragePool", "01", IMAGE),
    case("GlobalMaxPool", "01", T("n,w,h,4")),
    case("Reshape", "0123", TOKENS, ints(0, 0, 2, 4), opsets=BOTH),
    case("Reshape", "1", TOKENS, ints(-1, 8)),
    case("Squeeze", "01", T("n,1,h"), ints(1)),
    case("Flatten", "0", IMAGE, opsets=BOTH),
    case("Unsqueeze", "023", X, ints(1)),
    case("Expand", "012", T("n,1,4"), ints(1, 5, 1), opsets=BOTH),
    case("Transpose", "012", X, perm=[2, 0, 1]),
    case("Transpose", "012", X),
    case("Concat", "02", X, T("n,w,4"), axis=1),
    case("Slice", "02", X, ints(0), ints(99), ints(1), ints(2), opsets=BOTH),
    case("Slice", "12", T("3,h,4"), ints(1), ints(3)),
    case("Gather", "012", T("5,4"), T("n,h", "int64", 0, 5)),
    case("Gather", "012", T("n,5,4"), T("h", "int64", -5, 5), axis=1),
    case("Pad", "0123", IMAGE, ints(0, 0, 2, 0, 0, 0, 1, 3), opsets=BOTH),
    case("Pad", "0123", IMAGE, ints(0, 0, 1, 2, 0, 0, 2, 0), mode="edge"),
    case("Pad", "0123", T("n,2,h+2,w+2"), ints(0, 0, 2, 0, 0, 0, 1, 2), mode="reflect"),
    case("Pad", "013", T("n,2,h+2,w"), ints(0, 0, 1, 0, 0, 0, 1, 0), mode="wrap"),
    case("Pad", "013", IMAGE, doubled_height),
    case("Resize", "0123", IMAGE, ROI, scales(1, 1, 2, 4), opsets=BOTH),
    case("Resize", "0123", IMAGE, ROI, scales(1, 1, 2, 2), mode="linear"),
    case("Resize", "0123", IMAGE, ROI, scales(1, 1, 2, 2), mode="cubic"),
    case("Resize", "0123", IMAGE, None, None, times(1, 1, 2, 2), mode="linear"),
    case(
        "Resize",
        "0123",
        IMAGE,
        ROI,
        scales(1, 1, 2, 2),
        coordinate_transformation_mode="asymmetric",
        nearest_mode="floor",
    ),
    case("Resize", "01", IMAGE, ROI, scales(1, 1, 2, 2), mode="linear", coordinate_transformation_mode="align_corners"),
    case("Resize", "013", IMAGE, ROI, scales(1, 1, 3, 2)),
    case("DepthToSpace", "023", T("n,8,h,w"), blocksize=2),
    case("QuantizeLinear", "012", X, *QUANTISED, opsets=BOTH),
    case("DequantizeLinear", "01", BYTES, T("4"), T("4", "uint8", 0, 255), axis=2),
    case("MatMul", "01", X, WEIGHT, opsets=BOTH),
    case("MatMul", "012", T("n,1,h,4"), T("3,4,w")),
    case("MatMulInteger", "01", BYTES, BYTE_WEIGHT, ZERO, T("3", "uint8", 0, 255)),
    case("QLinearMatMul", "01", BYTES, *QUANTISED, BYTE_WEIGHT, *QUANTISED, np.array(1, "f"), ZERO),
    case("Gemm", "0", MATRIX, WEIGHT, T("n,3"), alpha=0.5),
    case("Gemm", "0", T("4,n"), T("3,4"), T("3"), transA=1, transB=1),
    case("Einsum", "012", X, T("n,w,4"), equation="bik,bjk->bji"),
    case("Conv", "023", IMAGE, FILTER, T("3"), pads=[1, 0, 1, 2], opsets=BOTH),
    case("Conv", "023", IMAGE, FILTER, pads=[2, 1, 2, 1], strides=[2, 3], dilations=[2, 1]),
    case("Conv", "023", IMAGE, T("2,1,1,1"), strides=[2, 2], group=2),
    case("Conv", "023", IMAGE, T("3,2,4,3"), strides=[2, 2], auto_pad="SAME_UPPER"),
    case("Conv", "023", IMAGE, T("3,2,4,3"), strides=[3, 1], auto_pad="SAME_LOWER"),
    case("Conv", "02", T("n,2,h+2"), T("3,2,3"), auto_pad="VALID"),
    case("ConvInteger", "023", BYTE_IMAGE, BYTE_FILTER, ZERO, pads=[1, 1, 1, 1]),
    case("QLinearConv", "023", BYTE_IMAGE, *QUANTISED, BYTE_FILTER, *QUANTISED, np.array(1, "f"), ZERO, pads=[1] * 4),
    case("ConvTranspose", "023", IMAGE, T("2,3,3,4"), strides=[2, 2], pads=[1, 1, 1, 1], output_padding=[1, 0]),
    case("ConvTranspose", "023", IMAGE, T("2,3,2,3"), T("3"), strides=[3, 1], dilations=[1, 2], output_padding=[1, 0]),
    case("MaxPool", "0123", IMAGE, kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1], opsets=BOTH),
    case("MaxPool", "0123", T("n,2,h+2,w+1"), kernel_shape=[3, 2], strides=[2, 2], ceil_mode=1),
    case("AveragePool", "0123", IMAGE, kernel_shape=[3, 3], strides=[2, 1], pads=[1, 1, 1, 1], opsets=BOTH),
    case("AveragePool", "0123", IMAGE, kernel_shape=[3, 2], strides=[2, 2], pads=[1, 1, 1, 0], ceil_mode=1),
    case("MaxPool", "0123", T("n,w,h+1,4"), kernel_shape=[2, 2]),
    case("MaxPool", "", T("n,2,h+4,w+4"), kernel_shape=[3, 3], strides=[2, 1], dilations=[2, 2], auto_pad="SAME_UPPER"),
    case("LpPool", "0123", T("n,2,h+1,w+1"), kernel_shape=[2, 2]),
    case("Attention", "012", HEADS, T("n,4,w,4"), T("n,4,w,4"), T("h,w")),
    case("Attention", "012", HEADS, T("n,2,w,4"), T("n,2,w,4"), T("n,1,h,w")),
    case("Attention", "01", HEADS, HEADS, HEADS, is_causal=1),
    ms("Gelu", "012", X),
    ms("QuickGelu", "012", X),
    ms("BiasGelu", "012", X, T("4")),
    ms("FastGelu", "012", X, T("4")),
    ms("SkipLayerNormalization", "01", TOKENS, TOKENS, WIDTH, WIDTH, WIDTH, results=4, summed=(0, 3)),
    ms("SkipLayerNormalization", "01", T("n,8,8"), T("8,8"), WIDTH),
    ms("SkipSimplifiedLayerNormalization", "01", TOKENS, TOKENS, WIDTH),
    ms(
        "EmbedLayerNormalization",
        "0",
        *[T("n,h", "int32", 0, 2)] * 2,
        T("2,8"),
        T("20,8"),
        T("2,8"),
        WIDTH,
        WIDTH,
        results=2,
    ),
    ms("QuantizeLinear", "012", X, *QUANTISED),
    ms("DequantizeLinear", "012", BYTES, *QUANTISED),
    ms("QLinearSigmoid", "012", BYTES, *QUANTISED, *QUANTISED),
    ms("QLinearLeakyRelu", "012", BYTES, *QUANTISED, *QUANTISED, alpha=0.5),
    *(
        ms(op, "012", BYTES, *QUANTISED, T("h,1", "uint8", 0, 255), *QUANTISED, *QUANTISED)
        for op in ("QLinearAdd", "QLinearMul")
    ),
    ms("QLinearGlobalAveragePool", "0", BYTE_IMAGE, *QUANTISED, *QUANTISED, channels_last=0),
    ms("FusedMatMul", "01", X, T("n,w,4"), transB=1, alpha=0.5),
    ms("FusedMatMul", "", T("n,4,h"), T("n,4,w"), transA=1),
    ms("MatMulIntegerToFloat", "01", BYTES, BYTE_WEIGHT, SCALE, T("3"), ZERO, T("3", "uint8", 0, 255), T("3")),
    ms(
        "MatMulNBits",
        "01",
        T("n,h,16"),
        np.arange(24, dtype="uint8").reshape(3, 1, 8),
        scales(1, 2, 3),
        K=16,
        N=3,
        bits=4,
        block_size=16,
    ),
    ms("FusedGemm", "0", MATRIX, WEIGHT, T("3"), activation="Relu"),
    ms("FusedConv", "023", IMAGE, FILTER, T("3"), T("n,3,h,w"), pads=[1, 1, 1, 1], activation="Relu"),
    ms("Attention", "0", TOKENS, T("8,24"), T("24"), T("n,h", "int32", 1, 2), None, T("1,2,h,h"), num_heads=2),
    ms(
        "MultiHeadAttention",
        "01",
        TOKENS,
        T("n,w,8"),
        T("n,w,8"),
        T("24"),
        T("n,w", "int32", 1, 2),
        T("n,2,h,w"),
        num_heads=2,
    ),
    ms("MultiHeadAttention", "0", TOKENS, TOKENS, TOKENS, num_heads=2, unidirectional=1),
    case("DynamicQuantizeLinear", "", X, results=3),
    ms("DynamicQuantizeMatMul", "", X, BYTE_WEIGHT, SCALE, ZERO),
    case("CumSum", "", X, np.array(1)),
]


@pytest.fixture
def runner(tmp_path):
    def load(model):
        model.save(tmp_path / "model.onnx")
        opened = session(tmp_path / "model.onnx")
        return lambda feeds: opened.run(None, feeds)[0]

    return load


@pytest.mark.parametrize(("one", "opset"), [(one, opset) for one in CASES for opset in one.opsets], ids=str)
def test_pieces_give_what_the_whole_gives(one, opset, runner):
    check(one, *build(one, tp.GraphBuilder("onnx", opset), "Add", "Identity"), runner)


def test_every_rule_has_a_case_that_splits():
    microsoft = {f"com.microsoft.{name}" for name in names_in_table("onnx.rs", "MICROSOFT")}
    assert not (names_in_table("onnx.rs", "STANDARD") | microsoft) - {one.op for one in CASES if one.axes}


@pytest.mark.parametrize(
    ("op", "args"),
    [("RandomUniformLike", ()), ("Dropout", (np.array(0.5, "f"), np.array(True))), ("mine.Mystery", ())],
)
def test_draws_and_unknown_operators_stay_whole(op, args):
    b = tp.GraphBuilder("onnx")
    x = b.call("Neg", b.input("x", "float32", ["n"]))
    model = b.build(b.call(op, x, *args, name="y", facts=tp.Fact("float32", ["n"])))
    assert forced(model, {"x": (6,)}, ("y", 0, 3, False)) is None

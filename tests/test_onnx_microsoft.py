"""The rules for ONNX Runtime's own operators, against what its kernels give."""

import contextlib

import numpy as np
import pytest
from graph_text import buffer_bytes
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from onnx_graphs import load
from ort_kernels import QUANTA, SCALE, ZERO, call, check, each_size, f32, i32, infer, shapes, tensor, u8

import tensorplan as tp


def lengths(batch, total):
    """The inputs `seqlens_k` and `total_sequence_length`."""
    return np.full(batch, total - 1, np.int32), np.int32(total)


GROUPS = {"num_heads": 4, "kv_num_heads": 2}
CASES = {
    "attention": lambda b, s, p: call("Attention", f32(b, s, 6), f32(6, 24), f32(24), outputs=2, num_heads=2),
    "attention with a past": lambda b, s, p: call(
        "Attention", f32(b, s, 8), f32(8, 24), f32(24), None, f32(2, b, 2, p, 4), outputs=2, num_heads=2
    ),
    "attention with narrow values": lambda b, s, p: call(
        "Attention", f32(b, s, 8), f32(8, 20), f32(20), num_heads=2, qkv_hidden_sizes=[8, 8, 4]
    ),
    "quantised attention": lambda b, s, p: call(
        "QAttention",
        u8(b, s, 8),
        u8(8, 24),
        f32(24),
        SCALE,
        SCALE,
        None,
        ZERO,
        ZERO,
        f32(2, b, 2, p, 4),
        outputs=2,
        num_heads=2,
    ),
    "cross attention": lambda b, s, p: call(
        "MultiHeadAttention", f32(b, s, 8), f32(b, p, 8), f32(b, p, 12), outputs=4, num_heads=2
    ),
    "keys by head": lambda b, s, p: call(
        "MultiHeadAttention", f32(b, s, 8), f32(b, 2, p, 4), f32(b, 2, p, 4), outputs=4, num_heads=2
    ),
    "multi-head with a past": lambda b, s, p: call(
        "MultiHeadAttention", *[f32(b, s, 8)] * 3, None, None, None, *[f32(b, 2, p, 4)] * 2, outputs=4, num_heads=2
    ),
    "multi-head with a shared cache": lambda b, s, p: call(
        "MultiHeadAttention",
        *[f32(b, 1, 8)] * 3,
        None,
        None,
        None,
        *[f32(b, 2, p + s, 4)] * 2,
        i32(1) + p,
        outputs=4,
        num_heads=2,
    ),
    "masked decoder": lambda b, s, p: call(
        "DecoderMaskedMultiHeadAttention",
        *[f32(b, 1, 8)] * 3,
        None,
        None,
        *[f32(b, 2, p + s, 4)] * 2,
        i32(1) + p,
        outputs=4,
        num_heads=2,
        past_present_share_buffer=1,
        output_qk=1,
    ),
    "groups with a growing cache": lambda b, s, p: call(
        "GroupQueryAttention",
        f32(b, 1, 32),
        *[f32(b, 1, 16)] * 2,
        *[f32(b, 2, p, 8)] * 2,
        *lengths(b, p + 1),
        outputs=4,
        qk_output=1,
        **GROUPS,
    ),
    "groups with a static cache": lambda b, s, p: call(
        "GroupQueryAttention",
        f32(b, s, 32),
        *[f32(b, s, 16)] * 2,
        *[f32(b, 2, s + p, 8)] * 2,
        *lengths(b, s),
        outputs=4,
        qk_output=1,
        **GROUPS,
    ),
    "groups packed": lambda b, s, p: call(
        "GroupQueryAttention", f32(b, s, 64), None, None, None, None, *lengths(b, s), outputs=3, **GROUPS
    ),
    "groups with a window": lambda b, s, p: call(
        "GroupQueryAttention",
        f32(b, 1, 64),
        None,
        None,
        *[f32(b, 2, p, 8)] * 2,
        *lengths(b, p + s),
        outputs=3,
        sliding_window_cache=1,
        local_window_size=p,
        **GROUPS,
    ),
    "linear attention": lambda b, s, p: call(
        "LinearAttention",
        f32(b, s, 16),
        f32(b, s, 8),
        f32(b, s, 12),
        outputs=2,
        q_num_heads=4,
        kv_num_heads=2,
        update_rule="linear",
    ),
    "causal convolution": lambda b, s, p: call("CausalConvWithState", f32(b, 4, s), f32(4, 1, p + 1), outputs=2),
    "rotary": lambda b, s, p: call(
        "RotaryEmbedding", f32(b, s, 16), np.zeros((b, s), np.int64), f32(9, 4), f32(9, 4), num_heads=2
    ),
    "skip norm": lambda b, s, p: call("SkipLayerNormalization", f32(b, s, p), f32(s, p), f32(p), outputs=4),
    "skip simplified norm": lambda b, s, p: call(
        "SkipSimplifiedLayerNormalization", f32(s, p), f32(s, p), f32(p), outputs=4
    ),
    "simplified norm": lambda b, s, p: call(
        ".SimplifiedLayerNormalization", f32(b, s, p), f32(s, p), outputs=2, axis=1
    ),
    "simplified norm of halves": lambda b, s, p: call(
        ".SimplifiedLayerNormalization", np.ones((s, p), np.float16), f32(p), outputs=2
    ),
    "embedding": lambda b, s, p: call(
        "EmbedLayerNormalization", i32(b, s), None, f32(9, p), f32(9, p), None, f32(p), f32(p), outputs=3
    ),
    "quantised embedding": lambda b, s, p: call(
        "QEmbedLayerNormalization",
        i32(b, s),
        i32(b, s),
        *[u8(9, p)] * 3,
        u8(p),
        u8(p),
        i32(b, s),
        *[SCALE] * 5,
        *[ZERO] * 5,
        outputs=2,
    ),
    "gelu": lambda b, s, p: call("Gelu", f32(b, s)),
    "quick gelu": lambda b, s, p: call("QuickGelu", f32(b, s)),
    "fast gelu": lambda b, s, p: call("FastGelu", f32(b, s, p), f32(p)),
    "bias gelu": lambda b, s, p: call("BiasGelu", f32(b, s, p), f32(p)),
    "gated add": lambda b, s, p: call("GatedAdd", f32(b, s, p), f32(b, s, p), f32(b, s, 1)),
    "experts": lambda b, s, p: call(
        "MoE",
        f32(b, s, 8),
        f32(b * s, 2),
        f32(2, 32, 8),
        None,
        f32(2, 8, 16),
        k=1,
        activation_type="swiglu",
        swiglu_fusion=1,
    ),
    "four bits": lambda b, s, p: call("MatMulNBits", f32(b, s, 32), u8(p, 2, 8), f32(p * 2), K=32, N=p, block_size=16),
    "bitsandbytes": lambda b, s, p: call(
        "MatMulBnb4", f32(b, s, 32), u8(256), f32(32), K=32, N=16, block_size=16, quant_type=1
    ),
    "bitsandbytes backward": lambda b, s, p: call(
        "MatMulBnb4", f32(b, s, 16), u8(256), f32(32), K=32, N=16, block_size=16, quant_type=1, transB=0
    ),
    "gather of nibbles": lambda b, s, p: call("GatherBlockQuantized", u8(p, 16), i32(b, s), f32(p, 2), block_size=16),
    "gather of bytes": lambda b, s, p: call(
        "GatherBlockQuantized", u8(p, 16), i32(s), f32(p, 1), block_size=16, bits=8
    ),
    "gather nd": lambda b, s, p: call("GatherND", f32(b, s, p), i32(3, 2)),
    "grid sample": lambda b, s, p: call("GridSample", f32(b, 2, 3, 3), f32(b, s, p, 2)),
    "dynamic quantised product": lambda b, s, p: call("DynamicQuantizeMatMul", f32(b, s, 4), u8(4, p), *QUANTA),
    "integer product": lambda b, s, p: call("MatMulIntegerToFloat", u8(b, s, 4), u8(4, p), SCALE, SCALE),
    "short product": lambda b, s, p: call("MatMulInteger16", np.ones((b, s), np.int16), np.ones((s, p), np.int16)),
    "transposed product": lambda b, s, p: call("FusedMatMul", f32(b, 4, s), f32(p, 4), transA=1, transB=1),
    "product of a vector": lambda b, s, p: call("FusedMatMul", f32(4), f32(b, 4, p), transA=1),
    "product with rows first": lambda b, s, p: call(
        "FusedMatMul", f32(4, b, 7, s), f32(p, b, 7, 4), transBatchA=1, transBatchB=1, transA=1, transB=1
    ),
    "fused gemm": lambda b, s, p: call("FusedGemm", f32(s, b), f32(s, p), f32(p), transA=1, activation="Relu"),
    "gemm to floats": lambda b, s, p: call("QGemm", u8(b, s), *QUANTA, u8(p, s), *QUANTA, transB=1),
    "gemm to bytes": lambda b, s, p: call("QGemm", u8(s, b), *QUANTA, u8(s, p), *QUANTA, None, *QUANTA, transA=1),
    "distances": lambda b, s, p: call("CDist", f32(b, s), f32(p, s), metric="euclidean"),
    "fused convolution": lambda b, s, p: call(
        "FusedConv", f32(b, 2, s + 2, p + 2), f32(4, 1, 3, 3), group=2, strides=[2, 1], activation="Relu"
    ),
    "quantised convolution": lambda b, s, p: call(
        "QLinearConv",
        u8(b, s, p, 2),
        *QUANTA,
        u8(5, 2, 3, 3),
        *QUANTA,
        *QUANTA,
        channels_last=1,
        pads=[1, 2, 1, 0],
        strides=[2, 3],
    ),
    "max pool": lambda b, s, p: call("NhwcMaxPool", u8(b, s + 2, p, 3), kernel_shape=[2, 1], dilations=[2, 1]),
    "global pool": lambda b, s, p: call("QLinearGlobalAveragePool", u8(b, s, p, 3), *QUANTA * 2, channels_last=b % 2),
    "quantise": lambda b, s, p: call("QuantizeLinear", f32(b, s), SCALE, np.int16(0)),
    "dequantise": lambda b, s, p: call("DequantizeLinear", u8(b, s), *QUANTA),
    "add": lambda b, s, p: call("QLinearAdd", u8(b, 1, p), *QUANTA, u8(s, 1), *QUANTA * 2),
    "multiply": lambda b, s, p: call("QLinearMul", u8(p), *QUANTA, u8(s, 1), *QUANTA * 2),
    "where": lambda b, s, p: call("QLinearWhere", np.ones((b, 1, 1), bool), u8(s, 1), *QUANTA, u8(p), *QUANTA * 2),
    "concatenate": lambda b, s, p: call("QLinearConcat", *QUANTA, u8(b, s), *QUANTA, u8(b, p), *QUANTA, axis=-1),
    "sigmoid": lambda b, s, p: call("QLinearSigmoid", u8(b, s), *QUANTA * 2),
    "leaky relu": lambda b, s, p: call("QLinearLeakyRelu", u8(b, s), *QUANTA * 2),
    "softmax": lambda b, s, p: call("QLinearSoftmax", u8(b, s), *QUANTA * 2, opset=13),
}


@pytest.mark.parametrize("name", CASES)
@each_size
def test_a_rule_gives_what_the_kernel_gives(name, sizes):
    check(CASES[name](*sizes))


@given(
    size=st.integers(1, 12),
    kernel=st.integers(1, 4),
    stride=st.integers(1, 4),
    padding=st.sampled_from(["VALID", "SAME_UPPER", "SAME_LOWER"]) | st.tuples(st.integers(0, 3), st.integers(0, 3)),
    ceil=st.booleans(),
    last=st.booleans(),
)
def test_a_quantised_pool_has_the_kernels_size(size, kernel, stride, padding, ceil, last):
    before, after = (0, 0) if isinstance(padding, str) else padding
    assume(max(before, after) < kernel < size + before + after + stride)
    pads = {"auto_pad": padding} if isinstance(padding, str) else {"pads": [0, before, 0, after]}
    image = u8(1, 2, size, 3) if last else u8(1, 3, 2, size)
    window = {"kernel_shape": [1, kernel], "strides": [1, stride], "ceil_mode": int(ceil), "channels_last": int(last)}
    check(call("QLinearAveragePool", image, *QUANTA * 2, **window, **pads))


def test_a_cache_grows_by_the_new_tokens():
    past = tensor("b", 2, "past", 4)
    case = call(
        "MultiHeadAttention", *[tensor("b", "seq", 8)] * 3, None, None, None, past, past, outputs=3, num_heads=2
    )
    assert shapes(case) == [("b", "seq", "8"), *[("b", "2", "past + seq", "4")] * 2]


def test_a_grouped_cache_follows_the_stated_total():
    past, total = tensor("b", 2, "past", 8), tp.Fact("int32", (), contents=["total"])
    inputs = tensor("b", "seq", 64), None, None, past, past, tensor("b", dtype="int32"), total
    assert shapes(call("GroupQueryAttention", *inputs, outputs=2, **GROUPS))[1] == ("b", "2", "max(past, total)", "8")


def test_a_grouped_cache_of_unknown_total_gets_room_to_grow():
    model = load("""(float[1, seq, 64] q, float[1, 2, past, 8] k, int32[1] lengths, int32 total) => (y, keys) {
            y, keys, values = com.microsoft.GroupQueryAttention<num_heads = 4, kv_num_heads = 2>(
                q, "", "", k, k, lengths, total) }""")
    plan = model.plan({"q": (1, 3, 64), "k": (1, 2, 5, 8)})
    assert buffer_bytes(plan, "keys") == f32(1, 2, 5 + 3, 8).nbytes


def test_a_shared_cache_is_written():
    past = tensor(2, 2, 9, 4)
    inputs = *[tensor(2, 1, 8)] * 3, None, None, None, past, past, tensor(1, dtype="int32")
    effects = tp.op_effects("com.microsoft.MultiHeadAttention", *inputs, outputs=3, num_heads=2)
    assert [kind for kind, _ in effects["aliases"]] == ["fresh", "maybe", "maybe"]
    assert list(effects["writes"]) == [3, 4]


# No CPU kernel runs these, so the shapes are those that the operators' schemas describe.
@pytest.mark.parametrize(
    ("case", "expected"),
    [
        (call("GroupNorm", f32(2, 5, 5, 8), f32(8), f32(8), groups=2), (2, 5, 5, 8)),
        (call("BiasSplitGelu", f32(2, 5, 8), f32(8)), (2, 5, 4)),
        (call("NhwcConv", f32(2, 9, 7, 4), f32(6, 3, 1, 4)), (2, 7, 7, 6)),
        (call("MultiHeadAttention", f32(2, 5, 3, 3, 4), num_heads=3), (2, 5, 12)),
        (call("MultiHeadAttention", f32(2, 5, 12), f32(2, 7, 3, 2, 4), num_heads=3), (2, 5, 12)),
        (call("PackedAttention", f32(7, 8), f32(8, 18), f32(18), num_heads=2), (7, 6)),
        (call("PackedMultiHeadAttention", f32(7, 2, 3, 4), num_heads=2), (7, 8)),
        (call("PagedAttention", f32(7, 64), None, None, f32(3, 16, 2, 8), f32(3, 16, 2, 8), **GROUPS), (7, 32)),
        (call("RelativePositionBias", f32(32, 4), np.int64(5), np.int64(5)), (1, 4, 5, 5)),
        (call("RestorePadding", f32(7, 8), i32(2, 5)), (2, 5, 8)),
    ],
)
def test_an_operator_for_gpus_follows_its_schema(case, expected):
    assert tuple(infer(*case)[0].shape) == expected


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        (call("Attention", f32(2, 8), f32(8, 24), num_heads=2), "must have rank 3"),
        (call("Attention", f32(1, 2, 8), f32(6, 24), num_heads=2), "hidden size: 8 and 6"),
        (call("Attention", f32(1, 2, 8), f32(8, 24), num_heads=0), "num_heads is 0"),
        (call("MultiHeadAttention", *[f32(1, 2, 8)] * 3, num_heads=3), "does not divide"),
        (call("MatMulNBits", f32(2, 16), u8(4, 2, 8), f32(8), K=32, N=4), "inner size: 16 and 32"),
        (call("FusedMatMul", f32(2, 2), f32(2, 2), transBatchA=1), "no batch dim"),
        (call("NhwcMaxPool", u8(1, 4, 4, 1), kernel_shape=[2, 2], strides=[0, 1]), "strides"),
    ],
)
def test_a_call_that_cannot_run_names_the_cause(case, cause):
    with pytest.raises(tp.ShapeError, match=cause):
        infer(*case)


NUMBERS = st.sampled_from([-(2**63), -1, 0, 1, 2, 3, 2**62, 2**63 - 1])
SHAPES = st.none() | st.lists(st.sampled_from([0, 1, 2, 8, 2**40, "n"]), max_size=5)
ODD_INPUTS = st.none() | st.builds(tp.Fact, st.sampled_from(["float32", "uint8"]), SHAPES)


@settings(max_examples=400)
@given(st.sampled_from(sorted(CASES)), st.data())
def test_senseless_arguments_give_an_error_or_no_negative_size(name, data):
    op, inputs, outputs, attributes = CASES[name](2, 3, 5)
    inputs = list(inputs)
    for position in data.draw(st.sets(st.integers(0, len(inputs) - 1), max_size=2)):
        inputs[position] = data.draw(ODD_INPUTS)
    for key in data.draw(st.sets(st.sampled_from(sorted({*attributes, "axis"} - {"opset"})), max_size=2)):
        attributes[key] = data.draw(NUMBERS | st.lists(NUMBERS, max_size=4))
    with contextlib.suppress(tp.Error):
        dims = [dim for fact in infer(op, inputs, outputs, attributes) for dim in fact.shape or ()]
        assert all(dim >= 0 for dim in dims if isinstance(dim, int))

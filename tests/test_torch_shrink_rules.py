"""Every axis rule of ATen against PyTorch's kernels: the result in pieces is the result whole.

The nodes are called one by one, since loading a program for each case would take minutes.
"""

from functools import partial

import pytest
from in_pieces import T, build, case, check, forced, names_in_table
from torch_exports import exported

import tensorplan as tp

torch = pytest.importorskip("torch")

from tensorplan.runtime._program import Inner, Read, prepare  # noqa: E402

X, IMAGE, TOKENS, HEADS = T("n,h,4"), T("n,2,h,w"), T("n,h,8"), T("n,4,h,4")
FILTER, CHANNELS, WIDTH, KEYS = T("3,2,3,3"), T("2", low=1, high=2), T("8"), T("n,4,w,4")
STATISTICS = (CHANNELS,) * 4
ROW_MAJOR = tp.Named("memory_format", "contiguous_format")
DOUBLE = tp.Named("dtype", "float64")


def size(axis, factor=1):
    return lambda b, x, *_: b.call("_operator.mul", b.call("aten.sym_size.int", x, axis), factor)


UNARY = "relu relu6 hardtanh leaky_relu silu gelu hardswish hardsigmoid sigmoid tanh elu alias detach contiguous sin"
CASES = [
    *(case(f"aten.{op}.default", "012", X) for op in UNARY.split()),
    *(case(f"aten.{op}_like.default", "012", X) for op in ("zeros", "ones")),
    case("aten.full_like.default", "012", X, 7.0),
    case("aten.empty_like.default", "01", T("n,h,0")),
    case("aten.to.dtype", "012", X, DOUBLE),
    case("aten._to_copy.default", "012", X, dtype=DOUBLE),
    case("aten.type_as.default", "012", X, T("n", "float64")),
    case("aten.dropout.default", "012", X, 0.5, False),
    case("aten.clamp.Tensor", "012", X, T("h,1"), T("4")),
    case("aten.clamp_min.default", "012", X, 0.5),
    *(case(f"aten.{op}.Tensor", "012", X, T("h,1", low=1)) for op in ("add", "sub", "mul", "div")),
    case("aten.mul.Tensor", "012", X, size(1)),
    case("aten.masked_fill.Scalar", "012", X, T("n,1,4", "bool", 0, 2), 7.0),
    case("aten.where.self", "012", T("h,4", "bool", 0, 2), X, T("")),
    case("aten.prelu.default", "023", IMAGE, CHANNELS),
    case("aten._native_batch_norm_legit_no_training.default", "023", IMAGE, *STATISTICS, 0.1, 1e-5, results=3),
    case("aten.batch_norm.default", "023", IMAGE, *STATISTICS, False, 0.1, 1e-5, False),
    case("aten.batch_norm.default", "", T("n+1,2,h,w"), None, None, None, None, True, 0.1, 1e-5, False),
    case("aten.layer_norm.default", "0", T("n,3,4"), [3, 4]),
    case("aten.native_layer_norm.default", "01", TOKENS, [8], WIDTH, WIDTH, 1e-5, results=3, summed=(0, 1)),
    case("aten.rms_norm.default", "01", TOKENS, [8], WIDTH),
    case("aten.group_norm.default", "0", T("n,4,h,w"), 2),
    *(
        case(f"aten.{op}", "02", X, 1)
        for op in ("softmax.int", "log_softmax.int", "_safe_softmax.default", "cumsum.default")
    ),
    *(case(f"aten.{op}.default", "01", X, -1, False) for op in ("_softmax", "_log_softmax")),
    case("aten.glu.default", "01", X),
    case("aten.slice.Tensor", "02", X, 1, 0, 9, 2),
    case("aten.narrow.default", "01", X, 2, 1, 2),
    *(
        case(f"aten.{op}", "01", X, parts, 2, results=2, summed=(0, 1))
        for op, parts in [("split.Tensor", 2), ("split_with_sizes.default", [2, 2]), ("chunk.default", 2)]
    ),
    *(case(f"aten.{op}", "01", X, [1]) for op in ("sum.dim_IntList", "mean.dim", "amax.default", "logsumexp.default")),
    case("aten.sum.dim_IntList", "", X, [], True),
    case("aten.amin.default", "1", X, [0, -1], True),
    case("aten.var.dim", "01", X, [2]),
    case("aten.linalg_vector_norm.default", "01", X, 2, [1]),
    case("aten.any.dim", "12", T("n,h,4", "bool", 0, 2), 0, True),
    case("aten.argmax.default", "01", X, 1),
    case("aten.select.int", "01", X, 1, -1),
    case("aten.unbind.int", "01", T("n,2,h"), 1, results=2, summed=(0, 1)),
    *(case(f"aten.{op}.default", "012", T("n,8"), [-1, 2, 4]) for op in ("view", "_unsafe_view", "reshape")),
    case("aten.unflatten.int", "0123", TOKENS, 2, [2, 4]),
    case("aten.squeeze.dim", "01", T("n,1,h"), 1),
    case("aten.flatten.using_ints", "012", T("n,h,2,4"), 1, 2),
    case("aten.unsqueeze.default", "023", X, 1),
    case("aten.expand.default", "012", T("n,1,4"), [-1, 5, 4]),
    case("aten.permute.default", "012", X, [2, 0, 1]),
    case("aten.transpose.int", "012", X, 0, -1),
    case("aten.cat.default", "02", [X, T("n,w,4")], 1),
    case("aten.stack.default", "023", [X, X], 1),
    case("aten.roll.default", "02", X, [1], [1]),
    case("aten.roll.default", "", X, [1]),
    case("aten.embedding.default", "01", T("5,4"), T("n,h", "int64", 0, 5)),
    case("aten.constant_pad_nd.default", "0123", IMAGE, [0, 3, 2, 1], 7.0),
    case("aten.pad.default", "0123", IMAGE, [1, 0, 1, 2], "replicate"),
    case("aten.pad.default", "0123", T("n,2,h+2,w+2"), [0, 2, 2, 1], "reflect"),
    case("aten.pad.default", "012", T("n,h+2,w+2"), [1, 1, 1, 2], "reflect"),
    case("aten.pad.default", "0123", T("n,w,h,4"), [1, 1, 0, 0], "replicate"),
    case("aten.pad.default", "01", IMAGE, [1, 1, 1, 1], "circular"),
    *(case(f"aten.{op}.default", "0", IMAGE, [2, 2]) for op in ("adaptive_avg_pool2d", "_adaptive_avg_pool2d")),
    case("aten.upsample_nearest2d.vec", "023", IMAGE, None, [2.0, 4.0]),
    case("aten.upsample_nearest2d.vec", "023", IMAGE, [size(2, 2), size(3, 2)], None),
    case("aten.upsample_bilinear2d.vec", "02", IMAGE, None, False, [2.0, 3.0]),
    case("aten.upsample_bilinear2d.vec", "0", IMAGE, None, True, [2.0, 2.0]),
    case("aten.pixel_shuffle.default", "023", T("n,8,h,w"), 2),
    case("aten.linear.default", "01", X, T("3,4"), T("3")),
    case("aten.matmul.default", "012", T("n,1,h,4"), T("3,4,w")),
    case("aten.mm.default", "0", T("n,4"), T("4,h")),
    case("aten.bmm.default", "01", X, T("n,4,w")),
    case("aten.addmm.default", "0", T("3"), T("n,4"), T("4,3")),
    case("aten.baddbmm.default", "01", T("n,1,w"), X, T("n,4,w")),
    case("aten.einsum.default", "012", "bik,bjk->bji", [X, T("n,w,4")]),
    case("aten.conv1d.default", "02", T("n,2,h"), T("3,2,5"), None, [3], [2]),
    case("aten.conv2d.default", "023", IMAGE, FILTER, T("3"), [2, 1], [2, 1], [2, 1]),
    case("aten.conv2d.padding", "023", IMAGE, T("3,2,4,3"), None, [1, 1], "same"),
    case("aten.conv3d.default", "0234", T("n,2,4,h,w"), T("3,2,1,3,3"), None, [2, 1, 1], [0, 1, 1]),
    case("aten.convolution.default", "023", IMAGE, FILTER, None, [2, 2], [1, 1], [1, 1], False, [0, 0], 1),
    case("aten.convolution.default", "023", IMAGE, T("2,3,3,4"), None, [2, 2], [1, 1], [1, 1], True, [1, 0], 1),
    case("aten.conv_transpose1d.default", "02", T("n,2,h"), T("2,3,2"), T("3"), [3], [0], [1]),
    case("aten.conv_transpose2d.input", "023", IMAGE, T("2,3,4,3"), None, [2, 1], [1, 0], [0, 0], 1, [1, 2]),
    case("aten.max_pool2d.default", "023", IMAGE, [3, 3], [2, 2], [1, 1], [1, 1], True),
    case("aten.max_pool2d_with_indices.default", "023", T("n,2,h+1,w+1"), [2, 2], results=2),
    case("aten.avg_pool2d.default", "023", IMAGE, [3, 3], [2, 1], [1, 1], True, False),
    case("aten.avg_pool2d.default", "023", IMAGE, [3, 2], [2, 2], [1, 1], True, True),
    case("aten.scaled_dot_product_attention.default", "012", HEADS, KEYS, KEYS, T("n,1,h,w")),
    case("aten.scaled_dot_product_attention.default", "012", HEADS, T("n,2,w,4"), T("n,2,w,4"), enable_gqa=True),
    case("aten.scaled_dot_product_attention.default", "01", HEADS, HEADS, HEADS, is_causal=True),
    case("aten.flip.default", "", X, [1]),
    # These are elementwise, but only the file gives the shapes of their results.
    case("aten.ldexp.Tensor", "", X, X, facts=tp.Fact("float32", X.shape())),
    case(
        "aten._batch_norm_no_update.default",
        "",
        IMAGE,
        *STATISTICS,
        0.1,
        1e-5,
        results=4,
        facts=[tp.Fact("float32", IMAGE.shape()), *[tp.Fact("float32", [0])] * 2, tp.Fact("uint8", [0])],
    ),
]


def interpret(program, *args):
    values = {given.name: arg for given, arg in zip(program.inputs, args, strict=True)}

    def operand(arg):
        if isinstance(arg, Inner):
            return partial(interpret, arg.program)
        return values[arg.name] if isinstance(arg, Read) else [*map(operand, arg)] if isinstance(arg, list) else arg

    for step in program.steps:
        results = step.kernel(*operand(step.args), **{name: operand(arg) for name, arg in step.kwargs.items()})
        values.update(zip(step.results, results if isinstance(results, list | tuple) else [results], strict=True))
    return operand(program.outputs)


def runner(model):
    program = prepare(model.graph)
    return lambda feeds: interpret(program, *map(torch.tensor, feeds.values()))[0].numpy()


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("one", CASES, ids=str)
def test_pieces_give_what_the_whole_gives(one):
    model, inputs = build(one, tp.GraphBuilder(), "aten.add.Tensor", "aten.clone", memory_format=ROW_MAJOR)
    check(one, model, inputs, runner)


def test_every_rule_has_a_case_that_splits():
    assert not names_in_table("aten.rs", "ROWS") - {one.op.split(".")[1] for one in CASES if one.axes}


@pytest.mark.parametrize(
    ("op", "args"),
    [("aten.rand_like", ()), ("aten.dropout", (0.5, True)), ("aten.relu_", ()), ("mine.mystery", ())],
)
def test_draws_writes_to_an_input_and_unknown_operators_stay_whole(op, args):
    b = tp.GraphBuilder()
    model = b.build(b.call(op, b.input("x", "float32", ["n"]), *args, name="y", facts=tp.Fact("float32", ["n"])))
    assert forced(model, {"x": (6,)}, ("y", 0, 3, False)) is None


def test_a_norm_stays_whole_if_only_the_file_knows_the_dtype_of_its_statistics():
    def normalised(x):
        return torch.ops.aten.native_layer_norm(x.sin(), [8], None, None, 1e-5)[0].cos().tanh()

    for dtype, nodes in [(torch.float32, 4), (torch.float16, 2)]:
        model = exported(normalised, torch.ones(6, 8, dtype=dtype))
        assert forced(model, {}, ("tanh", 0, 3, False)).regions[0].nodes == nodes


@pytest.mark.parametrize(("dtype", "is_split"), [("float32", True), ("float16", False)])
def test_a_batch_norm_whose_statistics_have_no_known_dtype_stays_whole(dtype, is_split):
    b = tp.GraphBuilder()
    x, channels = b.input("x", dtype, ["n", 2, 4]), b.input("channels", dtype, [2])
    facts = [tp.Fact(dtype, ["n", 2, 4]), *[tp.Fact(dtype, [0])] * 2]
    op = "aten._native_batch_norm_legit_no_training.default"
    normal = b.call(op, x, *[channels] * 4, 0.1, 1e-5, outputs=3, facts=None if is_split else facts)[0]
    shrunk = forced(b.build(b.call("aten.neg", normal, name="y")), {"x": (6, 2, 4)}, ("y", 0, 3, False))
    assert shrunk.regions[0].nodes == 1 + is_split

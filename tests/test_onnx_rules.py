"""Shape rules against ONNX Runtime, on random sizes and attributes, with plain and with symbolic dims."""

import contextlib
from dataclasses import dataclass, field
from random import Random

import numpy as np
import onnx
import pytest
from hypothesis import assume, given, note, settings
from hypothesis import strategies as st
from onnx import helper
from onnx_graphs import evaluate, load, run, shape_at
from onnxruntime.capi import onnxruntime_pybind11_state as failures

import tensorplan as tp

REFUSALS = (failures.Fail, failures.InvalidArgument, failures.RuntimeException, failures.NotImplemented)
INT64 = np.iinfo(np.int64)


@dataclass
class Input:
    """A graph input. Its dims become symbols, but for those in `fixed`."""

    shape: list
    dtype: type = np.float32
    fixed: tuple = ()


@dataclass
class Sizes:
    """Integers that the graph works out from the sizes of its inputs, cast to `dtype`."""

    values: np.ndarray
    dtype: type = np.int64


@dataclass
class Call:
    """One node. An input is an Input, Sizes, a constant array or None."""

    op: str
    inputs: list
    attributes: dict = field(default_factory=dict)
    outputs: int = 1
    opset: int = 21


def code(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def build(call, symbolic):
    """The model, the arrays to run it on, and the values of its symbols."""
    inputs, constants, nodes, feeds, sizes = [], [], [], {}, {}

    def constant(name, array):
        constants.append(onnx.numpy_helper.from_array(np.asarray(array), name))
        return name

    def node(op, operands, name, **attributes):
        nodes.append(helper.make_node(op, operands, [name], **attributes))
        return name

    def declare(name, given):
        dims = list(given.shape)
        for axis, size in enumerate(dims):
            if symbolic and size > 0 and axis not in given.fixed:
                dims[axis] = f"{name}_{axis}"
                sizes[dims[axis]] = size
        inputs.append(helper.make_tensor_value_info(name, code(given.dtype), dims))
        feeds[name] = np.zeros(given.shape, given.dtype)
        return name

    def operand(name, given):
        if isinstance(given, Input):
            return declare(name, given)
        if not isinstance(given, Sizes):
            return "" if given is None else constant(name, given)
        values = np.asarray(given.values, np.int64)
        parts = [constant(f"{name}_none", ints())]
        for index, value in enumerate(values.flat):
            size = node("Shape", [declare(f"{name}_{index}", Input([abs(int(value))]))], f"{name}_size{index}")
            parts.append(node("Neg", [size], f"{name}_minus{index}") if value < 0 else size)
        flat = node("Concat", parts, f"{name}_flat", axis=0)
        shaped = node("Reshape", [flat, constant(f"{name}_shape", ints(*values.shape))], f"{name}_ints", allowzero=1)
        return node("Cast", [shaped], name, to=code(given.dtype))

    operands = [operand(f"x{index}", given) for index, given in enumerate(call.inputs)]
    results = [f"y{index}" for index in range(call.outputs)]
    attributes = {name: value for name, value in call.attributes.items() if value is not None and value != []}
    domain, _, op = call.op.rpartition(".")
    nodes.append(helper.make_node(op, operands, results, domain=domain, **attributes))
    graph = helper.make_graph(nodes, "call", inputs, [onnx.ValueInfoProto(name=name) for name in results], constants)
    opsets = [helper.make_opsetid("", call.opset), helper.make_opsetid("ai.onnx.ml", 3)]
    return helper.make_model(graph, ir_version=10, opset_imports=opsets), feeds, sizes


def check(call, contents):
    note(call)
    # With symbolic dims ONNX Runtime has no inference of its own to object with, so its kernels decide.
    try:
        real = run(*build(call, symbolic=True)[:2])
    except REFUSALS:
        assume(False)
    disputed = False
    for symbolic in (False, True):
        proto, feeds, sizes = build(call, symbolic)
        model = load(proto)
        facts = model.facts()
        disputed |= any("in ONNX Runtime" in warning for warning in facts.warnings) and not symbolic
        # Sizes that break a guard have other expressions, which the shape program works out.
        holds = all(evaluate(guard, sizes) for guard in facts.guards)
        computed = model.shape_program()({name: array.shape for name, array in feeds.items()})
        for name, array in real.items():
            fact, shape = facts[name], computed[name]
            assert fact.dtype == array.dtype.name
            assert shape == shape_at(fact, sizes) or not holds
            if disputed:
                assert all(dim >= size for dim, size in zip(shape, array.shape, strict=True))
                continue
            assert shape == array.shape
            assert fact.contents is not None or not contents
            if fact.contents is not None and holds:
                assert [evaluate(element, sizes) for element in fact.contents] == array.ravel().tolist()


def ints(*values):
    return np.array(values, np.int64)


def several(elements, least, most=None):
    return st.lists(elements, min_size=least, max_size=least if most is None else most)


def shapes(least_rank=0, most_rank=4, least=0, most=5):
    return several(st.integers(least, most), least_rank, most_rank)


def axis_of(rank):
    return st.integers(-rank, rank - 1)


def axes_of(draw, rank, least=1):
    chosen = draw(st.permutations(range(rank)))[: draw(st.integers(least, rank))]
    return [axis - rank * draw(st.booleans()) for axis in chosen]


def numbers(draw, values):
    """The same integers, as a constant or worked out from sizes."""
    values = np.asarray(values, np.int64)
    return Sizes(values) if all(abs(int(value)) < 100 for value in values.flat) and draw(st.booleans()) else values


def filled(draw, shape, least=-9, most=9):
    return np.array(draw(several(st.integers(least, most), int(np.prod(shape)))), np.int64).reshape(shape)


def broadcastable(draw, shape):
    return [draw(st.sampled_from([size, size, 1])) for size in shape[draw(st.integers(0, len(shape))) :]]


def maybe(draw, strategy):
    return draw(st.none() | strategy)


FLAG = st.integers(0, 1)

# Operators that move elements. `data(shape)` gives an operand: a graph input, or integers that can be followed.


def slices(draw, data):
    shape = draw(shapes(1, 2, most=6))
    axes = axes_of(draw, len(shape))
    ends = several(st.integers(-9, 9) | st.sampled_from([INT64.min, INT64.min + 1, INT64.max, 2**31 - 1]), len(axes))
    steps = draw(several(st.sampled_from([1, 1, 2, 3, -1, -1, -2, -4]), len(axes)))
    return Call("Slice", [data(shape), numbers(draw, draw(ends)), numbers(draw, draw(ends)), ints(*axes), ints(*steps)])


def reshapes(draw, data):
    shape = draw(shapes(0, 3, most=4))
    target = list(draw(st.permutations(shape)))
    if len(target) > 1 and draw(st.booleans()):
        target[:2] = [target[0] * target[1]]
    for axis in range(min(len(shape), len(target))):
        target[axis] *= not (shape[axis] == target[axis] and draw(st.booleans()))
    if target and draw(st.booleans()):
        target[draw(axis_of(len(target)))] = -1
    # The specification forbids -1 beside a true 0.
    return Call("Reshape", [data(shape), numbers(draw, target)], {"allowzero": 0 if -1 in target else draw(FLAG)})


def views(draw, data):
    shape = draw(shapes(1, 3, most=3))
    rank = len(shape)
    axes = axes_of(draw, rank)
    squeezable = [1 if axis in axes or axis - rank in axes else size for axis, size in enumerate(shape)]
    calls = [
        Call("Flatten", [data(shape)], {"axis": draw(st.integers(-rank, rank))}),
        Call("Squeeze", [data(squeezable), ints(*axes)]),
        Call("Unsqueeze", [data(shape), ints(*axes_of(draw, rank + 1))]),
        Call("Transpose", [data(shape)], {"perm": maybe(draw, st.permutations(range(rank)))}),
        Call("Shape", [data(shape)], {"start": draw(st.integers(-5, 5)), "end": maybe(draw, st.integers(-5, 5))}),
        Call("Size", [data(shape)]),
    ]
    return draw(st.sampled_from(calls))


def repeats(draw, data):
    shape = draw(shapes(0, 3, most=3))
    if draw(st.booleans()):
        return Call("Expand", [data(broadcastable(draw, shape)), ints(*broadcastable(draw, shape))])
    return Call("Tile", [data(shape), ints(*draw(several(st.integers(0, 3), len(shape))))])


def concats(draw, data):
    shape = draw(shapes(1, 3, most=3))
    axis = draw(axis_of(len(shape)))
    parts = [[*shape] for _ in range(draw(st.integers(1, 3)))]
    for part in parts:
        part[axis] = draw(st.integers(0, 3))
    return Call("Concat", [data(part) for part in parts], {"axis": axis})


def splits(draw, data):
    shape = draw(shapes(1, 2, most=9))
    axis, lengths = draw(axis_of(len(shape))), draw(several(st.integers(0, 3), 1, 4))
    if draw(st.booleans()):
        return Call("Split", [data(shape)], {"axis": axis, "num_outputs": len(lengths)}, len(lengths))
    shape[axis] = sum(lengths)
    return Call("Split", [data(shape), ints(*lengths)], {"axis": axis}, len(lengths))


def pads(draw, data):
    shape = draw(shapes(1, 3, least=1, most=3))
    axes = axes_of(draw, len(shape))
    amounts = draw(several(st.integers(0, 2), len(axes))) + draw(several(st.integers(-1, 2), len(axes)))
    return Call("Pad", [data(shape), ints(*amounts), None, ints(*axes)])


def gathers(draw, data):
    shape = draw(shapes(1, 3, least=1, most=3))
    axis, batch = draw(axis_of(len(shape))), draw(st.integers(0, len(shape) - 1))
    depth = draw(st.integers(1, len(shape) - batch))
    picks = (-shape[axis], shape[axis] - 1)
    paths = filled(draw, [*shape[:batch], *draw(shapes(0, 1, least=1, most=2)), depth], -1, 0)
    calls = [
        Call("Gather", [data(shape), filled(draw, draw(shapes(0, 2, most=2)), *picks)], {"axis": axis}),
        Call(
            "GatherElements", [data(shape), filled(draw, [max(size - 1, 1) for size in shape], *picks)], {"axis": axis}
        ),
        Call("GatherND", [data(shape), paths], {"batch_dims": batch}),
    ]
    return draw(st.sampled_from(calls))


def scatters(draw, data):
    shape = draw(shapes(1, 3, least=1, most=3))
    axis, depth = draw(axis_of(len(shape))), draw(st.integers(1, len(shape)))
    if draw(st.booleans()):
        return Call("ScatterND", [data(shape), filled(draw, [1, depth], -1, 0), data([1, *shape[depth:]])])
    part = [*shape]
    part[axis] = 1
    indices = filled(draw, part, -shape[axis], shape[axis] - 1)
    return Call("ScatterElements", [data(shape), indices, data(part)], {"axis": axis})


def reductions(draw, data):
    shape = draw(shapes(1, 3, least=1, most=2))
    if draw(st.integers(0, 4)) == 0:
        attributes = {"exclusive": draw(FLAG), "reverse": draw(FLAG)}
        return Call("CumSum", [data(shape), np.int64(draw(axis_of(len(shape))))], attributes)
    op = draw(st.sampled_from(["ReduceSum", "ReduceProd", "ReduceMax", "ReduceMin"]))
    attributes = {"keepdims": draw(FLAG), "noop_with_empty_axes": draw(FLAG)}
    return Call(op, [data(shape), ints(*axes_of(draw, len(shape), least=0))], attributes)


def broadcasts(draw, data):
    shape = draw(shapes(0, 3, most=3))
    op = draw(st.sampled_from(["Add", "Sub", "Mul", "Max", "Min", "Equal", "Less", "GreaterOrEqual", "Where"]))
    condition = [filled(draw, broadcastable(draw, shape)) > 0] if op == "Where" else []
    return Call(op, [*condition, data(broadcastable(draw, shape)), data(broadcastable(draw, shape))])


# Operators whose shapes alone are followed.


def sliding(draw, rank):
    each = several(st.integers(1, 3), rank)
    auto_pad = draw(st.sampled_from([None, None, "VALID", "SAME_UPPER", "SAME_LOWER"]))
    return {
        "kernel_shape": draw(several(st.integers(1, 4), rank)),
        "strides": maybe(draw, each),
        "dilations": maybe(draw, each),
        "auto_pad": auto_pad,
        "pads": None if auto_pad else maybe(draw, several(st.integers(0, 2), 2 * rank)),
    }


def convolutions(draw):
    image, groups = draw(shapes(1, 2, least=1, most=12)), draw(st.integers(1, 2))
    attributes = sliding(draw, len(image)) | {"group": groups}
    kernel = attributes.pop("kernel_shape")
    weights = np.zeros([2 * groups, 3, *kernel], np.float32)
    if draw(st.booleans()):
        return Call("Conv", [Input([2, 3 * groups, *image]), weights], attributes)
    attributes["output_padding"] = [draw(st.integers(0, step - 1)) for step in attributes["strides"] or []]
    attributes["output_shape"] = maybe(draw, st.none() | several(st.integers(1, 9), len(image)))
    return Call("ConvTranspose", [Input([2, 2 * groups, *image]), weights], attributes)


def pools(draw):
    image, op = draw(shapes(1, 2, least=1, most=12)), draw(st.sampled_from(["MaxPool", "AveragePool", "LpPool"]))
    attributes = sliding(draw, len(image)) | {"ceil_mode": draw(FLAG)}
    return Call(op, [Input([1, 2, *image])], attributes, 1 + (op == "MaxPool"), draw(st.sampled_from([19, 22])))


def resizes(draw):
    image = Input([1, 2, *draw(shapes(2, 2, least=1, most=30))])
    if draw(st.booleans()):
        scales = draw(several(st.sampled_from([0.1, 0.25, 1 / 3, 0.5, 0.6, 0.7, 1, 1.1, 1.5, 2, 3]), 2))
        if draw(st.booleans()):
            return Call("Resize", [image, np.float32([1, 1, *scales])], opset=10)
        return Call("Resize", [image, None, np.float32(scales)], {"axes": [2, 3]})
    policy = draw(st.sampled_from(["stretch", "not_larger", "not_smaller"]))
    target = numbers(draw, draw(shapes(2, 2, least=1, most=20)))
    return Call("Resize", [image, None, None, target], {"axes": [3, 2], "keep_aspect_ratio_policy": policy})


def ranges(draw):
    start, limit = draw(several(st.integers(-12, 12), 2))
    if draw(st.booleans()):
        step = draw(st.integers(-4, 4).filter(bool))
        return Call("Range", [numbers(draw, start), numbers(draw, limit), numbers(draw, step)])
    step = draw(st.sampled_from([0.1, 0.3, 0.5, 1, 1.5, -0.2, -2]))
    limit = draw(st.sampled_from([Sizes(limit, np.float32), np.float32(limit / 10)]))
    return Call("Range", [np.float32(start / draw(st.sampled_from([1, 2, 10]))), limit, np.float32(step)])


def products(draw):
    batch, (rows, inner, columns) = draw(shapes(0, 2, least=1, most=3)), draw(shapes(3, 3, least=1, most=4))
    a = draw(st.sampled_from([[inner], [*broadcastable(draw, batch), rows, inner]]))
    b = draw(st.sampled_from([[inner], [*broadcastable(draw, batch), inner, columns]]))
    equation = draw(st.sampled_from(["...ij,...jk", "...ij, ...jk -> k...i", "...Zj,...jA", "...ij,...jk->...j"]))
    flips = {"transA": draw(FLAG), "transB": draw(FLAG)}
    matrices = [Input([rows, inner][:: 1 - 2 * flips["transA"]]), Input([inner, columns][:: 1 - 2 * flips["transB"]])]
    calls = [
        Call("MatMul", [Input(a), Input(b)]),
        Call("MatMulInteger", [Input(a, np.uint8), Input(b, np.uint8)]),
        Call("Gemm", [*matrices, Input(broadcastable(draw, [rows, columns]))], flips),
        Call("Einsum", [Input([*batch, rows, inner]), Input([*batch, inner, columns])], {"equation": equation}),
    ]
    return draw(st.sampled_from(calls))


def recurrences(draw):
    op, gates, outputs = draw(st.sampled_from([("RNN", 1, 2), ("GRU", 3, 2), ("LSTM", 4, 3)]))
    direction = draw(st.sampled_from(["forward", "reverse", "bidirectional"]))
    length, batch, features, hidden = draw(shapes(4, 4, least=1, most=4))
    weights = [
        np.zeros([1 + (direction == "bidirectional"), gates * hidden, n], np.float32) for n in (features, hidden)
    ]
    return Call(
        op, [Input([length, batch, features]), *weights], {"hidden_size": hidden, "direction": direction}, outputs
    )


def attentions(draw):
    batch, queries, keys, past, size, value_size, heads, group = draw(shapes(8, 8, least=1, most=3))
    operands = [(heads * group, queries, size), (heads, keys, size), (heads, keys, value_size)]
    cache = [None, Input([batch, heads, past, size]), Input([batch, heads, past, value_size])]
    if draw(st.booleans()):
        return Call("Attention", [Input([batch, *dims]) for dims in operands] + cache, {}, 4, 23)
    packed = [Input([batch, length, count * width]) for count, length, width in operands]
    return Call("Attention", packed + cache, {"q_num_heads": heads * group, "kv_num_heads": heads}, 4, 23)


def others(draw):
    shape = draw(shapes(1, 3, least=1))
    axis, (n, c, h, w, block) = draw(axis_of(len(shape))), draw(shapes(5, 5, least=1, most=3))
    signal = Input([n, 8 + h, 1], fixed=(2,))
    calls = [
        Call("TopK", [Input(shape), numbers(draw, [draw(st.integers(0, shape[axis]))])], {"axis": axis}, 2),
        Call("ArgMax", [Input(shape)], {"axis": axis, "keepdims": draw(FLAG)}),
        Call("OneHot", [Input(shape, np.int64), numbers(draw, block), np.float32([0, 1])], {"axis": axis}),
        Call("ConstantOfShape", [numbers(draw, shape)]),
        Call("LayerNormalization", [Input(shape), Input(shape[axis:])], {"axis": axis}, 3),
        Call("DynamicQuantizeLinear", [Input(shape)], outputs=3),
        Call("Dropout", [Input(shape)], outputs=2),
        Call("CenterCropPad", [Input(shape), numbers(draw, [block])], {"axes": [axis]}),
        Call("DepthToSpace", [Input([n, c * block**2, h, w])], {"blocksize": block}),
        Call("SpaceToDepth", [Input([n, c, h * block, w * block])], {"blocksize": block}),
        Call("GlobalMaxPool", [Input([n, c, *shape])]),
        Call("GridSample", [Input([n, c, h, w]), Input([n, block, h + 1, 2])]),
        Call("Col2Im", [Input([n, c * block, h * w]), numbers(draw, [h + block - 1, w]), ints(block, 1)]),
        Call("DFT", [signal, draw(st.sampled_from([None, np.int64(4 + w)]))], {"onesided": draw(FLAG)}),
        Call("STFT", [signal, np.int64(block), None, np.int64(3 + w)], {"onesided": draw(FLAG)}),
        Call("HannWindow", [numbers(draw, 2 + h)]),
    ]
    return draw(st.sampled_from(calls))


def classical(draw):
    features, classes = draw(st.integers(1, 3)), draw(st.integers(2, 4))
    rows = Input([*draw(shapes(0, 1, least=1)), features])
    scores = draw(st.sampled_from([classes, 1])) if classes == 2 else classes
    linear = {"coefficients": [1.0] * (features * scores), "intercepts": [0.0] * scores}
    labels, pairs = {"classlabels_ints": list(range(classes))}, [0.5] * (classes * (classes - 1) // 2)
    vectors = {
        "vectors_per_class": [1] * classes,
        "support_vectors": [1.0] * (classes * features),
        "coefficients": [1.0] * (classes * (classes - 1)),
        "kernel_params": [1.0, 0.0, 1.0],
        "rho": pairs,
    } | draw(st.sampled_from([{}, {"prob_a": pairs, "prob_b": pairs}]))
    calls = [
        Call("ai.onnx.ml.LinearClassifier", [rows], linear | labels, 2),
        Call("ai.onnx.ml.LinearRegressor", [rows], linear | {"targets": scores}),
        Call("ai.onnx.ml.SVMClassifier", [rows], vectors | labels, 2),
        Call("ai.onnx.ml.ArrayFeatureExtractor", [rows, Input([classes], np.int64)]),
        Call("ai.onnx.ml.OneHotEncoder", [rows], {"cats_int64s": list(range(classes))}),
        Call("ai.onnx.ml.FeatureVectorizer", [rows, rows], {"inputdimensions": [features, features]}),
        Call("ai.onnx.ml.LabelEncoder", [rows], {"keys_floats": [0.0], "values_int64s": [1]}),
        Call("ai.onnx.ml.Scaler", [rows], {"offset": [0.0], "scale": [1.0]}),
    ]
    return draw(st.sampled_from(calls))


MOVING = [slices, reshapes, views, repeats, concats, splits, pads, gathers, scatters, reductions, broadcasts]
SHAPING = [convolutions, pools, resizes, ranges, products, recurrences, attentions, others, classical]
brief = settings(max_examples=settings().max_examples // 2)


@pytest.mark.parametrize("calls", SHAPING)
@brief
@given(st.data())
def test_shapes_are_those_of_a_run(calls, data):
    check(calls(data.draw), contents=False)


@pytest.mark.parametrize("calls", MOVING)
@brief
@given(st.data())
def test_moved_shapes_are_those_of_a_run(calls, data):
    check(calls(data.draw, Input), contents=False)


@pytest.mark.parametrize("calls", [calls for calls in MOVING if calls not in (slices, reshapes)])
@brief
@given(st.data())
def test_moved_elements_are_those_of_a_run(calls, data):
    check(calls(data.draw, lambda shape: Sizes(filled(data.draw, shape))), contents=True)


@given(st.data())
def test_sliced_constants_are_those_of_a_run(data):
    call = slices(data.draw, lambda shape: filled(data.draw, shape))
    call.inputs = [given.values if isinstance(given, Sizes) else given for given in call.inputs]
    check(call, contents=True)


@given(st.data())
def test_arithmetic_on_sizes_is_that_of_a_run(data):
    dtype = data.draw(st.sampled_from([np.int64, np.int32, np.float32, np.float64]))
    whole = np.issubdtype(dtype, np.integer)
    a, b = Sizes(filled(data.draw, [3], -99, 99), dtype), Sizes([data.draw(st.integers(-9, 9).filter(bool))], dtype)
    target = data.draw(st.sampled_from([np.int8, np.uint8, np.int16, np.uint32, np.bool_, np.float32]))
    calls = [
        Call("Div", [a, b]),
        Call("Mod", [a, b], {"fmod": data.draw(FLAG) if whole else 1}),
        Call("Pow", [a, dtype(2)]),
        Call("Clip", [a, dtype(-5), Sizes(20, dtype)]),
        Call("Cast", [a], {"to": code(target if whole else np.int64)}),
        Call(data.draw(st.sampled_from(["Abs", "Neg", "Sign"])), [a]),
    ]
    check(data.draw(st.sampled_from(calls)), contents=True)


SCHEMAS = sorted(
    (schema for schema in onnx.defs.get_all_schemas_with_history() if schema.domain in ("", "ai.onnx.ml")),
    key=lambda schema: (schema.name, schema.since_version),
)


def nonsense(random, schema):
    """A call with as many inputs as the operator takes, and attributes of the right types, but nothing else right."""

    def number():
        return random.choice([-2, -1, 0, 1, 1, 2, 2, 3, 4] * 3 + [INT64.min, -(2**31), 2**31, 2**62, INT64.max])

    def operand():
        shape = [random.choice([0, 1, 1, 2, 2, 3]) for _ in range(random.choice([0, 1, 1, 2, 3, 4]))]
        values = np.array([number() for _ in range(int(np.prod(shape)))], np.int64).reshape(shape)
        choices = [Input(shape), Input(shape, np.int64), values, values, np.float32(values / 2), Sizes(values % 4)]
        return random.choice([*choices, *choices, None])

    makers = {
        "INT": number,
        "INTS": lambda: [number() for _ in range(random.choice([1, 1, 2, 2, 4]))],
        "FLOATS": lambda: [number() / 2 for _ in range(random.choice([1, 2, 4]))],
        "STRING": lambda: random.choice(["SAME_UPPER", "VALID", "none", "not_larger", "i...,i->...", "ii", "é"]),
    }
    attributes = {
        name: makers[attribute.type.name]()
        for name, attribute in sorted(schema.attributes.items())
        if attribute.type.name in makers and (attribute.required or random.random() < 0.4)
    }
    inputs = [operand() for _ in range(random.randint(schema.min_input, min(schema.max_input, schema.min_input + 4)))]
    outputs = random.randint(1, min(schema.max_output, 4))
    return Call(f"{schema.domain}.{schema.name}", inputs, attributes, outputs, max(schema.since_version, 7))


def test_nonsense_gives_facts_or_a_typed_error():
    random, solved = Random(0), 0
    for schema in SCHEMAS * (settings().max_examples // 50):
        with contextlib.suppress(tp.Error):
            load(build(nonsense(random, schema), symbolic=random.random() < 0.5)[0]).facts()
            solved += 1
    assert solved > len(SCHEMAS) // 2


def test_every_operator_of_the_standard_has_a_rule():
    for schema in SCHEMAS:
        model = build(
            Call(f"{schema.domain}.{schema.name}", [Input([1])], opset=onnx.defs.onnx_opset_version()), False
        )[0]
        try:
            told = " ".join(load(model).facts().warnings)
        except tp.Error as error:
            told = str(error)
        assert "unknown operator" not in told

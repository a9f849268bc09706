"""Reading `.tflite` files."""

import json
import struct

import numpy as np
import pytest
from archives import path
from tflite_models import Net, parsed, schema

import tensorplan as tp
from tensorplan import tflite

CAMERA = path("camera.tflite")


def test_shapes_options_and_weights_are_the_files():
    model = tp.load(CAMERA)
    file = parsed(CAMERA.read_bytes())
    assert model.format == "tflite"
    assert list(model.signature.user_inputs) == ["image"]
    assert list(model.signature.user_outputs) == ["scores"]
    for tensor in file.subgraphs[0].tensors:
        value = model.graph.values[tensor.name.decode()]
        assert list(value.shape) == list(tensor.shape)
        if tensor.buffer:
            assert np.asarray(model.weights[value.name]).tobytes() == file.buffers[tensor.buffer].data.tobytes()
    first = model.graph.nodes[0]
    options = {argument.name: argument.value for argument in first.arguments if argument.name}
    assert (first.op, options["padding"], options["stride_h"], options["dilation_w_factor"]) == (
        "CONV_2D",
        "SAME",
        2,
        1,
    )


def test_quantisation_and_signatures_are_the_files(command):
    model = tp.load(CAMERA)
    for tensor in parsed(CAMERA.read_bytes()).subgraphs[0].tensors:
        given = tensor.quantization
        axis = given.quantizedDimension if given and len(given.scale) > 1 else None
        expected = given and tflite.Quantization(list(given.scale), list(given.zeroPoint), axis)
        assert tflite.quantization(model, tensor.name.decode()) == expected
    (signature,) = tflite.signatures(model)
    assert (signature.key, signature.inputs, list(signature.outputs)) == ("classify", {"pixels": 0}, ["logits"])
    status, out, _ = command("inspect", CAMERA)
    assert (status, "classify(pixels) -> logits" in out) == (0, True)
    status, out, _ = command("inspect", CAMERA, "--json")
    assert (status, list(json.loads(out)["quantization"])) == (0, ["image", "scores"])


def test_plans_follow_tflite_micros_rules_unless_told_otherwise():
    net = Net()
    model = tp.load(net.finish(net.op("RELU", net.reshape(net.input(2, 20), 40))))
    assert model.plan().arena_bytes == 48
    assert model.plan(in_place=False).arena_bytes == 96
    assert model.plan(in_place=False, inputs_in_arena=False, alignment=64).arena_bytes == 64
    tp.verify(model, model.plan())


def test_a_signature_chooses_its_subgraph():
    net = Net()
    other = Net(parent=net)
    other.graph.outputs = [other.op("RELU6", other.input(7))]
    other.sign("other", {"x": 0}, {"y": 1})
    data = net.finish(net.op("RELU", net.input(4)))
    assert "other" in tp.load(data).warnings[0]
    assert [node.op for node in tp.load(data, "other").graph.nodes] == ["RELU6"]
    with pytest.raises(tp.NotFoundError, match="the signatures are other"):
        tp.load(data, "main")


def test_empty_and_repeated_names_become_unique():
    net = Net()
    x = net.op("RELU", net.op("RELU", net.op("RELU", net.input(4))))
    for tensor, name in zip(net.graph.tensors, ["", "same", "same", b"\xff"], strict=True):
        tensor.name = name
    assert list(tp.load(net.finish(x)).graph.values) == ["tensor0", "same", "same_2", "\ufffd"]


def test_strings_are_decoded():
    net = Net()
    words = net.tensor([2], "string", buffer=net.buffer(struct.pack("<4i", 2, 16, 18, 21) + b"hiyou"), name="words")
    assert list(tp.load(net.finish(words)).weights["words"]) == [b"hi", b"you"]


def test_variable_tensors_are_state_and_their_users_keep_their_order():
    net = Net("float32")
    x = net.input(1, 4)
    state = net.tensor([1, 64], isVariable=True, name="state")
    weights = net.random(8, 4), net.random(8, 8)
    calls = [net.op("SVDF", x, *weights, -1, state, shape=[1, 8], table="SVDF", rank=1) for _ in range(2)]
    plan = tp.load(net.finish(*calls)).plan(order=[1, 0])
    assert list(plan.order) == [0, 1]
    assert plan.footprint.state == 256


@pytest.mark.parametrize(("second", "order"), [("a", [2, 0, 1, 3]), ("b", [2, 3, 0, 1])])
def test_only_the_users_of_one_resource_keep_their_order(second, order):
    net = Net()
    x = net.input(8)
    net.call("ASSIGN_VARIABLE", [net.handle("a"), x], [])
    y = net.op("READ_VARIABLE", net.handle(second), shape=[8])
    assert list(tp.load(net.finish(y)).plan(order=[2, 3, 0, 1]).order) == order


def test_a_subgraph_that_fills_a_resource_runs_before_its_readers():
    net = Net()
    start = Net(parent=net)
    start.call("ASSIGN_VARIABLE", [start.handle("a"), start.random(8)], [])
    net.call("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=1)
    model = tp.load(net.finish(net.op("READ_VARIABLE", net.handle("a"), shape=[8])))
    assert list(model.plan(order=[2, 0, 1]).order) == [1, 0, 2]
    assert model.plan().footprint.state == 8


@pytest.mark.parametrize("code", ["custom", "later"])
def test_an_unknown_operator_is_not_taken_for_a_builtin_and_shares_no_memory(code):
    net = Net()
    x = net.input(64)
    y = net.op("ADD", net.reshape(x, 8, 8))
    added = net.model.operatorCodes[-1]
    added.builtinCode, added.customCode = (schema.BuiltinOperator.CUSTOM, "ADD") if code == "custom" else (999, None)
    plan = tp.load(net.finish(x, y)).plan()
    assert plan.arena_bytes == 3 * 64
    assert "unknown operator" in plan.warnings[0]


def test_an_input_that_nothing_writes_is_working_memory():
    net = Net()
    model = tp.load(net.finish(net.op("ethos-u", net.input(16), net.tensor([1024]))))
    assert model.plan().footprint.total == 1024 + 32
    assert len(model.signature.user_inputs) == 1


def spoil_order(net):
    net.graph.operators.reverse()


def spoil_call(net):
    net.call("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=0)
    net.graph.inputs = []


@pytest.mark.parametrize(
    ("spoil", "error", "message"),
    [
        (lambda net: net.graph.operators[0].inputs.append(99), tp.FormatError, "operator 0: it names tensor 99"),
        (lambda net: vars(net.graph.operators[1]).update(opcodeIndex=7), tp.FormatError, "operator code 7"),
        (lambda net: vars(net.graph.tensors[1]).update(buffer=9), tp.FormatError, "tensor 1: it names buffer 9"),
        (lambda net: vars(net.graph.tensors[1]).update(shape=[5]), tp.FormatError, "needs 5 bytes"),
        (lambda net: vars(net.graph.tensors[0]).update(shape=[-4]), tp.FormatError, "impossible"),
        (lambda net: vars(net.graph.tensors[0]).update(shape=[2**31 - 1] * 3), tp.SizeOverflowError, "64 bits"),
        (lambda net: vars(net.graph.tensors[0]).update(shape=[1] * 65), tp.LimitError, "rank=64"),
        (lambda net: vars(net.graph.tensors[0]).update(type=99), tp.UnsupportedError, "unknown type 99"),
        (lambda net: vars(net.graph.operators[1]).update(outputs=[1]), tp.GraphError, "gives tensor 1"),
        (lambda net: vars(net.model).update(version=4), tp.UnsupportedError, "schema version 4"),
        (lambda net: vars(net.model).update(subgraphs=[]), tp.FormatError, "no subgraph"),
        (lambda net: net.call("WHILE", [], []), tp.FormatError, "lacks the options"),
        (spoil_order, tp.GraphError, "reads tensor 2 before"),
        (spoil_call, tp.LimitError, "nesting_depth"),
    ],
)
def test_a_damaged_file_gets_a_typed_error(spoil, error, message):
    net = Net()
    y = net.op("RELU", net.add(net.input(4), net.random(4)))
    spoil(net)
    with pytest.raises(error, match=message):
        tp.load(net.finish(y))


def test_a_file_that_is_cut_short_gets_a_typed_error():
    data = CAMERA.read_bytes()
    for length in range(8, len(data) - 500, 97):
        with pytest.raises(tp.FormatError, match="cut short or damaged"):
            tp.load(data[:length])


def test_subgraphs_that_call_each_other_many_times_meet_the_limits():
    nets = [Net()]
    nets += [Net(parent=nets[0]) for _ in range(40)]
    for net in nets[:-1]:
        for _ in range(2):
            net.call("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=net.index + 1)
    with pytest.raises(tp.LimitError, match="nodes=1000"):
        tp.load(nets[0].finish(), limits=tp.Limits(nodes=1000))

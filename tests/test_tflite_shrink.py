"""Shrunk `.tflite` files, judged by the stock TFLite Micro interpreter."""

import random

import pytest
from tflite_models import SAME, VALID, Net, arena_parts, camera, parsed, results

import tensorplan as tp
from tensorplan import tflite
from tensorplan._shrink import shrink


@pytest.fixture
def judge(tmp_path, capfd):
    """Saves what shrinking gave, and holds its results and the report to the interpreter."""

    def judge(data, shrunk):
        report = tflite.report(shrunk.model, shrunk.plan)
        shrunk.model.save(tmp_path / "small.tflite", shrunk.plan)
        saved = (tmp_path / "small.tflite").read_bytes()
        expected = results(data)
        assert len(set(expected)) == len(expected)
        assert results(saved) == expected
        before = arena_parts(data, capfd)
        after = arena_parts(saved, capfd)
        assert after[0] == report.head_bytes
        assert abs(after[1] - before[1] - report.tail_growth_bytes) <= max(64, sum(before) / 100)
        assert report.arena_bytes is None or 0 <= report.arena_bytes - sum(after) <= max(128, sum(after) / 100)
        return report, saved, sum(after) / sum(before)

    return judge


def forced(data, axis, pieces):
    """The longest region that ends in the output."""
    model = tp.load(data)
    region = (model.signature.user_outputs[0], axis, pieces, False)
    return shrink(model, (None, None, None), (None, None, [region]), {})


@pytest.mark.parametrize("dtype", ["int8", "int16", "float32"])
def test_a_mobilenet_gives_the_same_bytes_in_far_less(judge, dtype):
    data = camera(dtype)
    shrunk = tp.load(data).shrink()
    report, saved, share = judge(data, shrunk)
    assert share < 0.66
    assert 0 <= shrunk.added_work <= 0.1
    assert "resolver.AddConcatenation();" in report.resolver_lines
    assert results(saved, report.arena_bytes) == results(data)
    file = parsed(saved)
    assert file.subgraphs[0].tensors[file.signatureDefs[0].outputs[0].tensorIndex].name == b"scores"
    again = tp.load(saved).shrink()
    assert "already has an offline plan" in again.unchanged
    assert judge(saved, again)[1] == saved


def test_groups_of_channels_add_no_work_and_cut_weights_with_their_scales(judge):
    net = Net()
    data = net.finish(net.conv(net.depthwise(net.conv(net.input(1, 12, 12, 8), 192, 1), 5, 4), 8, 1))
    shrunk = tp.load(data).shrink(extra_work=0)
    assert ([region.axis for region in shrunk.regions], shrunk.added_work) == ([3], 0)
    _, saved, share = judge(data, shrunk)
    assert share < 0.5
    filters = [tensor for tensor in parsed(saved).subgraphs[0].tensors if list(tensor.shape[:3]) == [1, 5, 5]]
    assert [len(tensor.quantization.scale) for tensor in filters] == [tensor.shape[3] for tensor in filters]
    assert sum(tensor.shape[3] for tensor in filters) == 192
    assert shrunk.model.weights.nbytes < 1.02 * tp.load(data).weights.nbytes


def test_a_model_whose_tail_would_outgrow_its_gain_is_left_alone(judge):
    net = Net()
    x = net.conv(net.input(1, 25, 5, 1), 64)
    for _ in range(4):
        x = net.conv(net.depthwise(x), 64, 1)
    data = net.finish(net.conv(x, 2, 1))
    shrunk = tp.load(data).shrink()
    assert shrunk.unchanged
    assert judge(data, shrunk)[1] == data


def test_a_budget_counts_the_tail_and_gets_the_cheapest_rewrite(judge):
    net = Net()
    data = net.finish(net.conv(net.conv(net.conv(net.input(1, 64, 32, 1), 16), 16), 1))
    model = tp.load(data)
    least = model.shrink()
    budget = tflite.report(least.model, least.plan).arena_bytes + 16000
    loose = model.shrink(budget=budget)
    assert loose.added_work < least.added_work
    assert results(judge(data, loose)[1], budget) == results(data)
    with pytest.raises(tp.NoFitError, match="the runtime's records"):
        model.shrink(budget=8000)


def test_more_than_ten_pieces_are_joined_in_groups(judge):
    net = Net()
    data = net.finish(net.conv(net.conv(net.input(1, 128, 64, 1), 64, 1), 1, 1))
    shrunk = tp.load(data).shrink()
    assert shrunk.regions[0].pieces > 10
    assert judge(data, shrunk)[2] < 0.15


RULES = {
    "convolution": lambda net, x: net.conv(x, 8),
    "strided": lambda net, x: net.conv(x, 8, 4, 3),
    "dilated": lambda net, x: net.conv(x, 8, 3, dilation=2),
    "valid": lambda net, x: net.conv(x, 8, 3, 2, VALID),
    "depthwise": lambda net, x: net.depthwise(x, 5, 2),
    "maximum": lambda net, x: net.pool(x, "MAX", 3, 2, SAME),
    "average": lambda net, x: net.pool(x, "AVERAGE", 3, 1, SAME),
    "pad": lambda net, x: net.pad(x, [[0, 0], [2, 1], [1, 3], [1, 1]]),
    "residual": lambda net, x: net.add(x, net.depthwise(x)),
    "broadcast": lambda net, x: net.op("MUL", x, net.random(net.shape(x)[3]), table="Mul"),
    "constant": lambda net, x: net.add(x, net.random(*net.shape(x))),
    "prelu": lambda net, x: net.op("PRELU", x, net.random(1, 1, net.shape(x)[3])),
    "transpose": lambda net, x: net.transpose(x, 0, 2, 1, 3),
    "dense": lambda net, x: net.dense(x, 12),
}


@pytest.mark.parametrize("dtype", ["int8", "float32"])
@pytest.mark.parametrize("axis", [1, 2, 3])
@pytest.mark.parametrize("rule", RULES)
def test_each_operator_gives_the_same_bytes_in_pieces(judge, rule, axis, dtype):
    net = Net(dtype)
    x = RULES[rule](net, net.conv(net.input(1, 29, 22, 2), 24, 1))
    data = net.finish(net.pool(x, "AVERAGE", 3, 3) if axis == 3 else net.conv(x, 2, 1))
    shrunk = forced(data, axis, 3)
    assert shrunk.regions[0].nodes > 1
    judge(data, shrunk)


@pytest.mark.parametrize(
    ("axis", "last"),
    [
        (1, lambda net, x: net.reshape(x, 1, 29, 22 * 24)),
        (1, lambda net, x: net.concat([x, net.op("RELU", x, like=x)], 3)),
        (1, lambda net, x: net.op("SOFTMAX", x, table="Softmax", beta=1.0)),
        (1, lambda net, x: net.op("MEAN", x, net.constant([1, 2]), shape=[1, 24], table="Reducer")),
        (1, lambda net, x: net.op("SUM", x, net.constant([-1]), shape=[1, 29, 22], table="Reducer")),
        (
            2,
            lambda net, x: net.op(
                "REDUCE_MAX", x, net.constant([1]), shape=[1, 1, 22, 24], table="Reducer", keepDims=1
            ),
        ),
    ],
)
def test_operators_that_change_axes_give_the_same_bytes_in_pieces(judge, axis, last):
    net = Net("float32")
    x = last(net, net.conv(net.input(1, 29, 22, 2), 24, 1))
    data = net.finish(x if len(net.shape(x)) == 2 else net.dense(x, 2))
    shrunk = forced(data, axis, 3)
    assert shrunk.regions[0].nodes == len(net.graph.operators)
    judge(data, shrunk)


def stack(seed):
    """A narrow input, some wide layers of any kind, and a narrow output."""
    chance = random.Random(seed)
    net = Net(chance.choice(["int8", "int16", "float32"]), seed)
    x = net.conv(net.input(1, chance.randint(30, 60), chance.randint(12, 30), 1), 24, chance.randint(1, 3))
    for _ in range(chance.randint(1, 4)):
        window = chance.randint(1, 4), chance.choice([1, 1, 2, 3]), chance.choice([SAME, SAME, VALID])
        if min(net.shape(x)[1:3]) < 5:
            break
        x = chance.choice(
            [
                lambda x=x, window=window: net.conv(x, 8, *window),
                lambda x=x, window=window: net.depthwise(x, *window, multiplier=chance.choice([1, 1, 2])),
                lambda x=x, window=window: net.pool(x, chance.choice(["MAX", "AVERAGE"]), *window),
                lambda x=x: net.pad(x, [[0, 0], [chance.randint(0, 2), 1], [1, 0], [0, 0]]),
                lambda x=x, window=window: net.add(x, net.depthwise(net.depthwise(x, window[0]))),
            ]
        )()
    return net.finish(net.conv(x, 2, 1))


@pytest.mark.parametrize("seed", range(18))
def test_generated_stacks_give_the_same_bytes_in_less(judge, seed):
    data = stack(seed)
    shrunk = tp.load(data).shrink(extra_work=[0.02, 0.1, 1][seed % 3], effort=0.1)
    assert shrunk.regions
    assert judge(data, shrunk)[2] < 1

"""What ATen's operators do to memory and to the order of things, where their schemas do not say it."""

import pytest

import tensorplan as tp

X = tp.Fact("float32", ("n", 4, 3), strides=(12, 3, 1))
CHANNELS = tp.Fact("float32", (4,), strides=(1,))


@pytest.mark.parametrize(
    ("op", "args", "alias"),
    [
        ("aten._unsafe_view", (X, [-1]), "view"),
        ("aten.type_as", (X, X), "view"),
        ("aten.type_as", (X, tp.Fact("int8", ())), "fresh"),
        ("aten.type_as", (X, tp.Fact(None, ())), "maybe"),
        ("aten.feature_dropout", (X, 0.5, False), "view"),
        ("aten.einsum", ("abc->cab", [X]), "view"),
        ("aten.einsum", ("abc->a", [X]), "fresh"),
        ("aten.sum_to_size", (CHANNELS, [4]), "view"),
        ("aten.to_dense", (X,), "maybe"),
        ("aten.resize_", (CHANNELS, [2]), "view"),
        ("aten.resize_", (CHANNELS, [5]), "maybe"),
        ("aten.permute_copy", (X, [2, 0, 1]), "fresh"),
    ],
)
def test_whose_memory_a_result_is(op, args, alias):
    assert tp.op_effects(op, *args)["aliases"] == [(alias, [] if alias == "fresh" else [0])]


@pytest.mark.parametrize(("training", "writes"), [(True, [1, 2]), (False, [])])
def test_batch_norm_writes_its_statistics_only_in_training(training, writes):
    effects = tp.op_effects("aten.batch_norm", X, None, None, CHANNELS, CHANNELS, training, 0.1, 1e-5, False)
    assert (effects["writes"], effects["elementwise"]) == (writes, not training)


@pytest.mark.parametrize("rate", [0.0, 0.5])
def test_only_dropout_that_drops_is_random(rate):
    assert tp.op_effects("aten.dropout_", X, rate, True)["random"] == (rate > 0)
    assert tp.op_effects("aten.scaled_dot_product_attention", X, X, X, dropout_p=rate)["random"] == (rate > 0)


def test_an_out_that_must_grow_gets_room_of_its_own():
    for size, alias in [(4, "view"), (0, "maybe")]:
        effects = tp.op_effects("aten.sin.out", CHANNELS, out=tp.Fact("float32", (size,), strides=(1,)))
        assert (effects["aliases"], effects["writes"]) == ([(alias, [1])], [1])


def test_an_operator_that_is_not_in_the_table_is_unknown():
    assert not tp.op_effects("aten.invented_tomorrow.default", X)["known"]

"""Giving sizes: by shape, pattern, variable and guard, in the same way to every call."""

import pytest
from graph_text import fixture

import tensorplan as tp

CACHED = {"input_ids": (1, 1), "cache_*": (1, 2, "P", 4), "mask": (1, "P+1")}


def test_sizes_that_are_not_given_are_the_examples_and_are_listed():
    sizes = fixture("transformer").plan(dims={"input_ids.shape[0]": 5}).sizes
    assert (sizes["shapes"], sizes["from_example"]) == ({"input_ids": [5, 12]}, ["input_ids.shape[1]"])


@pytest.mark.parametrize("past", [0, 1, 200])
def test_patterns_and_variables_mean_the_same_to_every_call(past):
    model, dims = fixture("kv_cache"), {"P": past}
    plan = model.plan(CACHED, dims=dims)
    assert (plan.values["cache_v_1"].shape, plan.values["cat"].shape) == ((1, 2, past, 4), (1, 2, past + 1, 4))
    shapes = {name: placed.shape for name, placed in plan.values.items()}
    assert model.shape_program()(CACHED, dims=dims) == shapes
    resolved = model.dynamic_plan(CACHED, dims={"P": range(256)}).resolve(dims=dims)
    tp.verify(model, resolved)
    assert {name: placed.shape for name, placed in resolved.values.items()} == shapes


def test_the_guards_carry_sizes_from_one_input_to_another():
    model = fixture("kv_cache")
    assert model.plan({"input_ids": (3, 2), "cache_k_0": (3, 2, 9, 4)}).sizes["shapes"]["mask"] == [3, 11]
    assert model.plan({"input_ids": (3, 2), "mask": (3, 11)}).sizes["shapes"]["cache_v_1"] == [3, 2, 9, 4]


def test_two_inequalities_are_an_equality():
    builder = tp.GraphBuilder()
    x, y = builder.input("x", "float32", ["a"]), builder.input("y", "float32", ["b"])
    builder.guard("a + 1 <= b")
    builder.guard("b <= a + 1")
    assert builder.build(x, y).plan({"x": [4]}).sizes["shapes"]["y"] == [5]


def test_a_derived_dim_is_solved():
    model = fixture("derived")
    assert model.plan({"x": (20, 4)}).values["sum_1"].shape == (10, 4)
    assert model.plan({"x": ("4*k", 4)}, dims={"k": 3}).values["sum_1"].shape == (6, 4)


def test_an_integer_input_binds_by_name():
    assert fixture("odd_signature").plan({"x": (2, 4), "count": 40}).sizes["ints"] == {"count": 40}


@pytest.mark.parametrize(
    ("name", "shapes", "dims", "message"),
    [
        ("mlp", {"y": (1, 8)}, {}, 'no input is called "y"; the inputs are x'),
        ("mlp", {"cache_*": (1, 8)}, {}, 'no input matches the pattern "cache_*"'),
        ("mlp", {"x": (8,)}, {}, "x has rank 2, with shape (x.shape[0], 8), but the shape given has rank 1"),
        ("mlp", {"x": (2, 9)}, {}, "x has shape (2, 9), but the model needs x.shape[1] == 8"),
        ("mlp", {"x": (-2, 8)}, {}, "negative size -2"),
        ("mlp", {"x": 3}, {}, "x is a tensor"),
        ("mlp", {"x": ("B", 8)}, {}, "the variable B is not bound: pass dims={'B': N}"),
        ("mlp", {}, {"B": 4}, '"B" is neither a variable'),
        ("mlp.onnx", {}, {}, "the size batch is not bound: pass {'x': (N, 16)} among the shapes"),
        (
            "transformer",
            {"input_ids": (4, 600)},
            {},
            "has shape (4, 600), but the model needs input_ids.shape[1] <= 512",
        ),
        ("derived", {"x": (7, 4)}, {}, "needs x.shape[0] == 2*n for a whole number n"),
        ("guarded", {"last": (15,)}, {}, "last has shape (15), but the model needs last.shape[0] % 7 == 0"),
        (
            "kv_cache",
            {"input_ids": (1, 1), "mask": (2, 9)},
            {},
            "needs mask.shape[0] == input_ids.shape[0], which is 1",
        ),
        ("kv_cache", CACHED | {"mask": (1, "P")}, {"P": 8}, "mask has shape (1, 8)"),
    ],
)
def test_sizes_that_cannot_be_are_refused_with_the_cause(name, shapes, dims, message):
    with pytest.raises(tp.BindingError) as refusal:
        fixture(name).plan(shapes, dims=dims)
    assert message in str(refusal.value)


@pytest.mark.parametrize("batch", [2**56, 2**62, 2**63 - 1, 2**64, "2**70"])
def test_sizes_that_overflow_are_refused(batch):
    with pytest.raises(tp.SizeOverflowError):
        fixture("mlp").plan({"x": (batch, 8)})


@pytest.mark.parametrize("shapes", [{"x": (1.5, 8)}, {"x": ("a b", 8)}, {"x": (range(1, 4), 8)}, {"x": None}, (4, 8)])
def test_what_is_no_size_is_a_wrong_call(shapes):
    with pytest.raises(tp.UsageError):
        fixture("mlp").plan(shapes)

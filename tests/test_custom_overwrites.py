"""Custom operators that say which input a result may overwrite."""

import pytest
from onnx_graphs import load

import tensorplan as tp

TOML = """
[[operator]]
name = "local.AddNorm"
params = ["x", "residual"]
pure = true
result = [{ like = "x" }, { like = "x", overwrites = "residual" }]
"""


def add_norm(**keywords):
    return tp.Operator("local.AddNorm", ["x", "residual"], rule=lambda x, residual: [x, x], **keywords)


def donors(description, arguments=("a", "b"), **options):
    """For each result of the custom node, the tensor that it lies over."""
    nodes = f"a = Softmax(x)  b = Softmax(x)  normed, sum = local.AddNorm({', '.join(arguments)})"
    model = load(f"(float[4, 16] x) => (float[4, 16] normed, float[4, 16] sum) {{ {nodes} }}").with_operators(
        description
    )
    plan = model.plan(**{"in_place": True, **options})
    tp.verify(model, plan)
    return {it.values[0]: plan.buffers[it.reuses].values[0] for it in plan.buffers if it.reuses is not None}


def test_each_result_overwrites_only_the_parameter_that_is_named(tmp_path):
    assert donors(add_norm(pure=True)) == {}
    assert donors(add_norm(pure=True, overwrites={0: "x", 1: "residual"})) == {"normed": "a", "sum": "b"}
    (tmp_path / "operators.toml").write_text(TOML)
    assert donors(tmp_path / "operators.toml") == {"sum": "b"}


def test_nothing_is_overwritten_unless_the_plan_allows_it():
    description = add_norm(pure=True, overwrites={1: "residual"})
    assert donors(description, in_place=False) == {}
    assert donors(description, in_place_remove=["local.AddNorm"]) == {}


def test_a_tensor_that_is_also_another_argument_is_kept():
    assert donors(add_norm(pure=True, overwrites={1: "residual"}), ("b", "b")) == {}


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"pure": True, "overwrites": {0: "y"}}, '"y" is not among its params'),
        ({"overwrites": {0: "x"}}, "only if it is said to be fresh"),
        ({"pure": True, "writes": ["x"], "overwrites": {0: "x"}}, "not to be written"),
        ({"pure": True, "results": ["view of x"], "overwrites": {0: "x"}}, "only if it is said to be fresh"),
        ({"pure": True, "overwrites": {-1: "x"}}, "cannot be described so"),
        ({"pure": True, "overwrites": "x"}, "cannot be described so"),
    ],
)
def test_a_description_that_contradicts_itself_is_refused(keywords, message):
    with pytest.raises(tp.UsageError, match=message):
        add_norm(**keywords)

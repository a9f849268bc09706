"""Higher-order operators and gradients in real exports: the rules alone give what PyTorch recorded."""

import pytest
from torch_exports import archive, export

import tensorplan as tp

torch = pytest.importorskip("torch")

from torch._higher_order_ops import map as map_rows  # noqa: E402
from torch._higher_order_ops import scan  # noqa: E402


@torch.library.custom_op("tensorplan_test::bump", mutates_args=["state"])
def bump(state: torch.Tensor, x: torch.Tensor) -> None:
    state.add_(x)


def branch(x):
    return torch.cond(x.sum() > 0, lambda x: x.sin().sum(0), lambda x: x.mean(0), (x,))


def loop(x):
    return torch.while_loop(lambda i, y: i < 3, lambda i, y: (i + 1, y * x), (torch.tensor(0), x + 1))


def mapped(x):
    return map_rows(lambda row, other: row[:2] * other.sum(), x, x + 1)


def scanned(x):
    return scan(lambda total, row: (total + row, torch.outer(total, row)), torch.zeros(4), x)


def without_gradients(x):
    with torch.enable_grad():
        y = x * 2
    with torch.no_grad():
        return y.add_(1).T


def autocast(x):
    with torch.autocast("cpu"):
        y = x @ x.T
        with torch.autocast("cpu", enabled=False):
            return y, x @ x.T


def functionalised(x):
    state = x * 2
    bump(state, x)
    bump(state[1:], x[1:])
    return state


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("function", "operator"),
    [
        (branch, "cond"),
        (loop, "while_loop"),
        (mapped, "map_impl"),
        (scanned, "scan"),
        (without_gradients, "wrap_with_set_grad_enabled"),
        (autocast, "wrap_with_autocast"),
        (functionalised, "auto_functionalized"),
    ],
)
def test_the_rules_alone_give_the_recorded_shapes(function, operator):
    program = export(function, torch.ones(3, 4))
    if function is functionalised:
        program = program.run_decompositions({})
    assert operator in str(program.graph)
    model = tp.load(archive(program))
    facts = model.facts(recorded=False)
    for node in program.graph.nodes:
        if isinstance(real := node.meta.get("val"), torch.Tensor) and node.name in facts:
            fact = facts[node.name]
            assert (f"torch.{fact.dtype}", fact.shape) == (str(real.dtype), real.shape), node.name
    tp.verify(model, model.plan())


@pytest.mark.parametrize("second_version", [False, True])
def test_both_versions_of_auto_functionalized_are_solved_with_a_description(second_version):
    with torch._export.config.patch(enable_auto_functionalized_v2_for_export=second_version):
        program = export(functionalised, torch.ones(3, 4)).run_decompositions({})
    assert ("auto_functionalized_v2" in str(program.graph)) == second_version
    described = tp.Operator("tensorplan_test.bump", ["state", "x"], writes=["state"])
    model = tp.from_exported_program(program).with_operators(described)
    assert model.facts(recorded=False)[model.graph.outputs[0].name].shape == (3, 4)
    assert model.written_inputs == []

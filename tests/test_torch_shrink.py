"""The loop that a `.pt2` gets along its batch, in stock PyTorch."""

import logging

import pytest
from in_pieces import forced
from torch_exports import exported, torch

import tensorplan as tp

BATCH, LENGTH = torch.export.Dim("batch"), torch.export.Dim("length")


class Wide(torch.nn.Module):
    """Its wide tensors are far larger than its result, and depend on a size."""

    def __init__(self):
        super().__init__()
        self.up, self.down = torch.nn.Linear(4, 2048), torch.nn.Linear(2048, 4)

    def forward(self, x):
        return self.down(self.up(x).relu_() * x.shape[1]) + x


@pytest.fixture(scope="module")
def module():
    torch.manual_seed(0)
    return Wide()


@pytest.fixture(scope="module")
def model(module):
    return exported(module, torch.ones(2, 3, 4), dynamic_shapes=[{0: BATCH, 1: LENGTH}])


@pytest.fixture(scope="module")
def small(model):
    shrunk = model.shrink({"x": (2048, 8, 4)})
    assert [(region.axis, region.looped, region.inner) for region in shrunk.regions] == [(0, True, ())]
    return shrunk


def loaded(shrunk, folder):
    shrunk.model.save(folder / "small.pt2", shrunk.plan)
    return torch.export.load(folder / "small.pt2").module()


def test_a_loop_keeps_the_nodes_few_and_the_memory_low_at_any_batch(model, small):
    assert len(small.model.graph.nodes) < 20
    assert small.plan.arena_bytes < small.before.arena_bytes / 20
    larger = {"x": (8191, 8, 4)}
    assert small.model.plan(larger).arena_bytes < model.plan(larger).arena_bytes / 50


@pytest.mark.parametrize("pieces", [12, 3], ids=["one row a trip", "four"])
def test_a_loop_is_right_at_every_batch(module, model, pieces, tmp_path):
    small = forced(model, {"x": (12, 5, 4)}, (model.signature.user_outputs[0], 0, pieces, True))
    assert (small.regions[0].looped, small.regions[0].pieces) == (True, pieces)
    run = loaded(small, tmp_path)
    for batch in (0, 1, 3, 5, 12, 13):
        x = torch.randn(batch, 5, 4)
        with torch.no_grad():
            torch.testing.assert_close(run(x), module(x), check_stride=True)
    assert tp.load(tmp_path / "small.pt2").plan({"x": (13, 5, 4)}).values["add"].shape == (13, 5, 4)


def test_the_plan_of_a_loop_runs(module, small):
    x = torch.randn(2048, 8, 4)
    with torch.no_grad():
        torch.testing.assert_close(tp.runtime.Session(small.model, debug=True).run(small.plan, x), module(x))


def test_gradients_pass_through_a_loop(module, small, tmp_path):
    run = loaded(small, tmp_path)
    x = torch.randn(3, 5, 4, requires_grad=True)
    torch.testing.assert_close(torch.autograd.grad(run(x).sum(), x), torch.autograd.grad(module(x).sum(), x))


def test_pytorch_loads_a_loop_without_a_warning(small, tmp_path, caplog, monkeypatch):
    """Its rows lie at unknown offsets, and PyTorch warns of a range for a symbol that is only in offsets."""
    monkeypatch.setattr(logging.getLogger("torch._export.serde.serialize"), "handlers", [caplog.handler])
    loaded(small, tmp_path)
    assert [record.message for record in caplog.records if record.levelno >= logging.WARNING] == []


def test_no_order_is_kept_that_holds_only_at_the_given_sizes(tmp_path):
    """With one row `copy` is `doubled` itself, so the sum must wait for the write. With more, it is best first."""
    b = tp.GraphBuilder()
    x = b.input("x", "float32", ["n", 4096])
    doubled = b.call("aten.mul.Tensor", x, 2)
    copy = b.call("aten.contiguous", b.call("aten.t", doubled))
    wide = b.call("aten.sin", b.call("aten.expand", b.call("aten.neg_", copy), [16, -1, -1]))
    model = b.build(b.call("aten.sum.dim_IntList", wide, [0]), b.call("aten.sum", doubled))
    shrunk = model.shrink({"x": (512, 4096)})
    assert shrunk.regions
    assert loaded(shrunk, tmp_path)(torch.ones(1, 4096))[1] == -2 * 4096

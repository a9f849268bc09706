"""Exported programs in memory, and built and edited graphs against PyTorch."""

import numpy as np
import pytest

import tensorplan as tp

torch = pytest.importorskip("torch")


class Counting(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = torch.nn.Linear(8, 8), torch.nn.Linear(8, 4)
        self.register_buffer("total", torch.zeros(8))

    def forward(self, x):
        y = self.first(x)
        unused = torch.rand_like(y)
        y[:, :4].add_(1)
        kept = (y + self.total + torch.rand_like(y)).view(x.shape[0] * 2, 4)
        self.total.add_(x.sum(0))
        return kept, self.second(unused)


def export(module, device="cpu"):
    return torch.export.export(
        module, (torch.ones(3, 8, device=device),), dynamic_shapes=({0: torch.export.Dim("batch")},)
    )


def runner(model):
    session, plan = tp.runtime.Session(model, debug=True), model.plan()
    return lambda *inputs: session.run(plan, *inputs)


def test_a_program_gives_the_model_of_its_file(tmp_path):
    program = export(Counting())
    torch.export.save(program, tmp_path / "model.pt2")
    model = tp.from_exported_program(program)
    assert model.plan({"x": (5, 8)}) == tp.load(tmp_path / "model.pt2").plan({"x": (5, 8)})
    np.testing.assert_array_equal(model.weights["first.weight"], program.state_dict["first.weight"].detach())


def test_meta_weights_plan_and_have_no_data():
    with torch.device("meta"):
        module = torch.nn.Linear(8, 2**32)
    model = tp.from_exported_program(export(module, "meta"))
    assert model.plan({"input": (2, 8)}).arena_bytes == 2 * 2**32 * 4
    with pytest.raises(tp.NoDataError):
        model.weights["weight"]


def test_an_edited_model_gives_the_same_results_call_after_call():
    module = Counting().requires_grad_(False)
    model = tp.from_exported_program(export(module))
    edited = model.prune(model.graph.outputs[0].name).fix_sizes({"x": (1, 8)}).fold_shapes().rename("x", "rows")
    assert not any("sym_size" in node.op for node in edited.graph.nodes)
    assert "second.weight" not in edited.weights
    run, x = runner(edited), torch.randn(1, 8)
    for seed in range(3):
        torch.manual_seed(seed)
        expected = module(x)[0]
        torch.manual_seed(seed)
        torch.testing.assert_close(run(x), (expected,))


def test_a_built_graph_runs_with_the_layouts_that_were_inferred():
    builder = tp.GraphBuilder()
    call, x = builder.call, builder.input("x", torch.float32, [3, 8])
    y = call(torch.ops.aten.linear.default, x, builder.weight("w", torch.ones(4, 8)))
    largest, _ = call("aten.max.dim", call("t", y), 0, keepdim=True, outputs=2)
    (z,) = builder.cond(call("gt", call("sum", x), 0), lambda y: call("pow", y, 2), lambda y: call("neg", y), [y])
    handles = [largest, z, call("mul", call("t", z), 2), call("sum", z, [1])]
    results = runner(builder.build(*handles))(torch.ones(3, 8))
    assert [(tuple(result.shape), result.stride()) for result in results] == [
        (handle.shape, handle.strides) for handle in handles
    ]
    assert results[-1].tolist() == [256] * 3


def test_a_built_loop_and_mutation_run():
    builder = tp.GraphBuilder()
    call, x, total = builder.call, builder.input("x", "float32", [2]), builder.weight("total", torch.zeros(2), "buffer")
    carried = [call("aten.zeros.default", [], dtype=torch.int64), x]
    _, y = builder.while_loop(
        lambda i, y: call("lt", i, 3), lambda i, y: (call("add", i, 1), call("mul", y, 2)), carried
    )
    builder.mutate(total, call("add", total, y))
    run = runner(builder.build(call("neg", total), y))
    assert [run(torch.ones(2))[0].tolist() for _ in range(3)] == [[0, 0], [-8, -8], [-16, -16]]

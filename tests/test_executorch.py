"""Programs that `PlanningPass` planned, run in ExecuTorch's own runtime."""

import copy

import pytest
from torch_exports import as_module, export

torch = pytest.importorskip("torch")
pytest.importorskip("executorch")

from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner  # noqa: E402
from executorch.exir import EdgeCompileConfig, ExecutorchBackendConfig, to_edge_transform_and_lower  # noqa: E402
from executorch.exir.memory_planning import MemoryPlanningAlgorithmSuite, Verifier  # noqa: E402
from executorch.exir.passes import MemoryPlanningPass  # noqa: E402
from executorch.runtime import Runtime  # noqa: E402

import tensorplan as tp  # noqa: E402
from tensorplan.executorch import PlanningPass, _kernels  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore")


class Counter(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("state", torch.zeros(16, 16))

    def forward(self, x):
        old = self.state.repeat(4, 1).sin().sum(0)
        self.state.add_(x)
        return old + x


def towers(x):
    wide = [x.repeat(8, 1) * scale for scale in (2.0, 3.0, 4.0)]
    return sum((it.sin().t().relu().sum(1) for it in wide), x[0])


def random(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


def lower(module, args, dynamic_shapes=None, partitioner=None):
    program = export(as_module(module).eval(), *args, dynamic_shapes=dynamic_shapes)
    config = EdgeCompileConfig(_check_ir_validity=False)
    return to_edge_transform_and_lower(program, partitioner=partitioner, compile_config=config)


def run(edge, calls, planner, **config):
    """The planned bytes by bank, and the outputs of each call."""
    program = copy.deepcopy(edge).to_executorch(ExecutorchBackendConfig(memory_planning_pass=planner, **config))
    loaded = Runtime.get().load_program(program.buffer)
    method = loaded.load_method("forward")
    outputs = [[output.clone() for output in method.execute([arg.clone() for arg in args])] for args in calls]
    return program.executorch_program.execution_plan[0].non_const_buffer_sizes, outputs


def compare(edge, calls, options=None, **config):
    """Our bytes over the stock ones, once the results are seen to be the same bits."""
    before, expected = run(edge, calls, MemoryPlanningPass(**options or {}), **config)
    planner = PlanningPass(in_place=True, **options or {})
    after, found = run(edge, calls, planner, **config)
    torch.testing.assert_close(found, expected, rtol=0, atol=0, equal_nan=True)
    assert all(ours <= stock for ours, stock in zip(after, before, strict=True))
    assert sum(planner.reports[0].before) - sum(planner.reports[0].after) == sum(before) - sum(after)
    return sum(after) / sum(before)


@pytest.fixture(scope="module")
def edge():
    return lower(towers, (random(16, 16),))


@pytest.mark.parametrize(
    "options", [{}, {"alignment": 256}, {"alloc_graph_input": False}, {"alloc_graph_output": False}]
)
def test_towers_run_one_after_another(edge, options):
    assert compare(edge, [(random(16, 16),)] * 2, options) < 0.6


def test_executorchs_own_verifier_accepts_the_plan(edge):
    planner = PlanningPass(in_place=True)
    program = copy.deepcopy(edge).to_executorch(ExecutorchBackendConfig(memory_planning_pass=planner))
    exported = program.exported_program()
    assert Verifier(exported.graph_module, True, True, True, exported.graph_signature).verify_storage_reuse() > 0
    assert str(planner.reports[0]).endswith("% less)")


def test_tensors_stay_in_the_banks_that_a_subclass_gives_them(edge):
    class Banked(PlanningPass):
        def run(self, module, signature):
            for node in module.graph.nodes:
                if node.target is torch.ops.aten.sin.out:
                    node.meta["spec"].mem_id = 3
            return super().run(module, signature)

    calls = [(random(16, 16),)]
    sizes, found = run(edge, calls, Banked(in_place=True))
    assert sizes[2:] == [0, 128 * 16 * 4]
    torch.testing.assert_close(found[0][0], towers(*calls[0]))


def test_dynamic_shapes_are_planned_at_their_bound():
    edge = lower(lambda x: towers(x.view(-1, 8)), (random(6, 16),), ({0: torch.export.Dim("rows", min=2, max=32)},))
    assert compare(edge, [(random(rows, 16),) for rows in (32, 2, 7)]) < 0.6


@pytest.mark.parametrize("options", [{}, {"share_mutable_buffers": True}])
def test_a_mutable_buffer_is_read_before_it_is_written_and_lasts(options):
    edge = lower(Counter(), (random(16, 16),))
    assert compare(edge, [(random(16, 16),)] * 3, options, emit_mutable_buffer_names=True) < 1


def test_a_tensor_that_a_kernel_changes_in_place_lives_until_its_last_reader():
    def scatter(x, rows):
        changed = (x * 2).index_put((rows,), x[:2])
        return changed + (x.sin().cos() @ x).exp().sum(0)

    args = (random(16, 16) / 8, torch.tensor([1, 5]))
    _, found = run(lower(scatter, args), [args], PlanningPass(in_place=True), run_reinplace_pass=True)
    torch.testing.assert_close(found[0][0], scatter(*args))


def test_the_result_of_a_branch_outlives_the_next_branch():
    def branches(x):
        first = torch.cond(x.sum() > 0, lambda a: a.sin() * 2, lambda a: a.cos().exp(), (x,))
        second = torch.cond(x[0, 0] > 0, lambda a: a.tanh() + 1, lambda a: a.abs().sqrt(), (x + 1,))
        return (first - second).view(4, 64).sum(0) + first.view(4, 64)[0]

    calls = [(random(16, 16),), (-random(16, 16),)]
    _, found = run(lower(branches, calls[0]), calls, PlanningPass(in_place=True))
    torch.testing.assert_close(found, [[branches(*args)] for args in calls])


def test_the_bodies_of_loops_are_planned():
    from torch._higher_order_ops import map as map_rows
    from torch._higher_order_ops import scan

    def loops(x):
        mapped = map_rows(lambda row, other: (row.sin() + other).cos() * row, x, x[0] * 2)
        last, steps = scan(lambda total, row: ((total + row).tanh(), (total * row).exp()), x[1] + 1, mapped)
        return steps + last

    assert compare(lower(loops, (random(4, 64),)), [(random(4, 64),)] * 2) < 1


def test_a_delegates_operands_are_planned_with_room_to_read_past_them():
    layers = torch.nn.Sequential(torch.nn.Linear(16, 16), as_module(towers), torch.nn.Linear(16, 4))
    edge = lower(layers, (random(16, 16),), partitioner=[XnnpackPartitioner()])
    assert compare(edge, [(random(16, 16),)] * 2, {"alignment": 128}) <= 1
    assert run(edge, [], PlanningPass(alignment=128))[0][1] % 128 in range(64, 128)


def test_random_draws_keep_their_order():
    def draws(x):
        small, large = torch.rand(2), torch.rand(64, 64)
        return (large.sin().sum() + x).repeat(64, 64).sum() + small

    program = lower(draws, (random(1),)).to_executorch(ExecutorchBackendConfig(memory_planning_pass=PlanningPass()))
    nodes = program.exported_program().graph.nodes
    assert [node.args[0] for node in nodes if node.target is torch.ops.aten.rand.out] == [[2], [64, 64]]


def test_every_listed_kernel_gives_the_same_bits_in_place():
    aten = torch.ops.aten
    binary = {"add", "atan2", "div", "floor_divide", "fmod", "maximum", "minimum", "mul", "pow", "remainder", "sub"}
    binary |= {name for name in _kernels.ELEMENTWISE if name.endswith(("_and", "_or", "_xor"))}
    special = {
        "clamp": lambda a, b: a.clamp(-0.5, 0.5),
        "masked_fill": lambda a, b: a.masked_fill(b > 0, 3.0),
        "rsub": lambda a, b: 1 - a,
        "where": lambda a, b: torch.where(b > 0, a, b),
        "_native_batch_norm_legit_no_training": lambda a, b: torch.batch_norm(a, *b[:4].abs(), False, 0, 0.1, False),
    }

    # Each call gets an input of its own to overwrite: as the left operand with a row to broadcast, and as the right.
    calls = [(name, False) for name in sorted(_kernels.ELEMENTWISE)] + [(name, True) for name in sorted(binary)]
    other = random(5, 37).flip(0)

    def call(name, own_is_right, own, floats, row, booleans):
        if name in special:
            return special[name](own, floats)
        other = floats if own.is_floating_point() else booleans
        if name not in binary:
            return getattr(aten, name)(own)
        return getattr(aten, name)(*((other, own) if own_is_right else (own, row if other is floats else other)))

    def kernels(floats, row, booleans, *owned):
        return (
            floats,
            row,
            booleans,
            *(call(*it, own, floats, row, booleans) for it, own in zip(calls, owned, strict=True)),
        )

    owned = [random(5, 37) > 0 if name.startswith(("bitwise", "logical")) else random(5, 37) for name, _ in calls]
    args = (other, random(37), other > 0, *owned)
    edge = lower(kernels, args)
    _, expected = run(edge, [args], MemoryPlanningPass())
    sizes, found = run(edge, [args], PlanningPass(in_place=True))
    torch.testing.assert_close(found, expected, rtol=0, atol=0, equal_nan=True)
    assert sizes[1] < sum(arg.nbytes + 16 for arg in args) + 4 * other.nbytes


def test_what_cannot_be_served_is_refused(monkeypatch):
    with pytest.raises(tp.UnsupportedError, match="as Vulkan does"):
        PlanningPass(memory_planning_algo=MemoryPlanningAlgorithmSuite())
    module = torch.fx.symbolic_trace(torch.nn.ReLU())
    module.encounter_to_out_var_failure = True
    with pytest.raises(tp.UnsupportedError, match="needs kernels with out arguments"):
        PlanningPass().run(module)
    monkeypatch.setattr("executorch.version.__version__", "0.7.0")
    with pytest.raises(tp.UnsupportedError, match=r"works with ExecuTorch 1\.4.*, and 0\.7\.0 is installed"):
        PlanningPass()

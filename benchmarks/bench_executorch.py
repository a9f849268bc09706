"""`PlanningPass` beside ExecuTorch's own pass: planned bytes, the whole pass's time, and that of packing alone.

It needs executorch, torchvision and transformers. Our pass runs the stock one first, so it always takes longer.
"""

import copy
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from unittest import mock

import torch
import torchvision
import transformers
from executorch.exir import EdgeCompileConfig, ExecutorchBackendConfig, to_edge
from executorch.exir.memory_planning import MemoryPlanningAlgorithmSuite
from executorch.exir.passes import MemoryPlanningPass
from executorch.exir.passes.constant_prop_pass import constant_prop_pass
from measure import Figure, ratio, seconds

import tensorplan as tp
from tensorplan.executorch import PlanningPass


def models() -> Iterator[tuple[str, torch.nn.Module, torch.Tensor]]:
    yield "MobileNetV3", torchvision.models.mobilenet_v3_small(), torch.zeros(1, 3, 224, 224)
    config = transformers.BertConfig(
        hidden_size=256, intermediate_size=1024, num_attention_heads=4, num_hidden_layers=4, return_dict=False
    )
    yield "a small BERT", transformers.BertModel(config), torch.zeros(1, 128, dtype=torch.int64)


def planned(edge: Any, planner: MemoryPlanningPass) -> tuple[int, float]:
    """The bytes of a program, and the seconds that its pass took."""
    run: Callable[..., object] = planner.run
    results, times = [], []

    def timed(*arguments: object) -> object:
        times.append(seconds(lambda: results.append(run(*arguments))))
        return results[-1]

    with mock.patch.object(planner, "run", timed):
        program = copy.deepcopy(edge).to_executorch(ExecutorchBackendConfig(memory_planning_pass=planner))
    return sum(program.executorch_program.execution_plan[0].non_const_buffer_sizes), times[0]


def figures() -> Iterator[Figure]:
    warnings.simplefilter("ignore")
    for name, module, example in models():
        program = torch.export.export(module.eval(), (example,))
        edge = to_edge(program, compile_config=EdgeCompileConfig(_check_ir_validity=False))
        edge._edge_programs["forward"] = constant_prop_pass(edge.exported_program())

        greedy = mock.Mock(wraps=MemoryPlanningAlgorithmSuite())
        before, stock_time = planned(edge, MemoryPlanningPass(greedy))
        ordered, _ = planned(edge, PlanningPass())
        with mock.patch("tensorplan.executorch._pass.schedule", wraps=tp.schedule) as schedule:
            after, our_time = planned(edge, PlanningPass(in_place=True))

        yield Figure(f"{name}: planned bytes / the stock pass's", ordered / before, 1, f"{ordered} against {before}")
        yield Figure("the same with in_place", after / before, 1, f"{after}")
        yield Figure("the pass's time / the stock pass's", our_time / stock_time, None, f"{our_time * 1000:.0f} ms")
        ours = partial(tp.schedule, *schedule.call_args.args, order="file")
        yield ratio("packing / the stock greedy planner", ours, partial(greedy, *greedy.call_args.args), 1, pairs=5)

"""The three orders of `torch._inductor.memory` beside ours, on the same unfused graphs and buffers. Needs PyTorch."""

import importlib.util
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from bench_plans import compared_cases, spread
from measure import Figure

import tensorplan as tp


@dataclass(eq=False)
class Buffer:
    """What Inductor's sorts ask of a scheduler's buffer."""

    name: str
    mpi_buffer: Any

    def get_name(self) -> str:
        return self.name


@dataclass(eq=False)
class Node:
    """What they ask of a scheduler's node."""

    mpi_node: Any
    outputs: list[Buffer] = field(default_factory=list)
    unmet_dependencies: list[SimpleNamespace] = field(default_factory=list)

    def get_outputs(self) -> list[Buffer]:
        return self.outputs

    def get_buffer_names(self) -> list[str]:
        # The depth-first sort finds a node's predecessors by these names, and a view has no buffer to name.
        return [str(self.mpi_node.index)]


def orders(model: tp.Model, plan: tp.Plan) -> list[list[int]]:
    """Inductor's orders for the buffers of a plan, as positions in the file."""
    from torch._inductor import memory

    calls = list(model.graph.nodes)
    nodes = [Node(memory.MemoryPlanningInfoForNode(index)) for index in range(len(calls))]
    producer = {value.name: node for node, call in zip(nodes, calls, strict=True) for value in call.outputs if value}
    homes, outputs = {}, set()
    for planned in (buffer for buffer in plan.buffers if buffer.values):
        buffer = Buffer(planned.values[0], memory.MemoryPlanningInfoForBuffer(planned.bytes, planned.bytes))
        producer[buffer.name].outputs.append(buffer)
        producer[buffer.name].mpi_node.size += planned.bytes
        homes |= dict.fromkeys(planned.values, buffer)
        if planned.output:
            outputs.add(buffer.name)
    for node, call in zip(nodes, calls, strict=True):
        for name in (value.name for value in call.inputs if value.name in producer):
            node.mpi_node.pred_nodes.add(producer[name])
            node.unmet_dependencies.append(SimpleNamespace(name=str(producer[name].mpi_node.index)))
            producer[name].mpi_node.succ_nodes.add(node)
            if name in homes:
                node.mpi_node.pred_buffers.add(homes[name])
                homes[name].mpi_buffer.succ_nodes.add(node)
    buffers = {buffer.name: buffer for buffer in homes.values()}
    found = (
        memory.topological_sort_lpmf(nodes, {}, buffers, outputs),
        memory.topological_sort_bfs(nodes),
        memory.topological_sort_dfs(nodes),
    )
    return [[node.mpi_node.index for node in order] for order in found]


def figures(corpus: Path) -> Iterator[Figure]:
    if not importlib.util.find_spec("torch"):
        print("PyTorch is not installed, so Inductor is left out", file=sys.stderr)
        return
    sys.setrecursionlimit(100_000)  # Its depth-first sort recurses.
    arenas, peaks, agree = {}, {}, 0
    for path, shapes, baseline in compared_cases(corpus):
        model = tp.load(path)
        ours, tried = model.plan(shapes), [model.plan(shapes, order="file", effort=0)]
        for order in orders(model, tried[0]):
            # As priorities, an order is kept unless it would move a read across a write.
            steps = sorted(range(len(order)), key=order.__getitem__)
            tried.append(model.plan(shapes, order=steps, effort=0))
        theirs = min(tried, key=lambda plan: (plan.peak_bytes, plan.arena_bytes))
        peaks[path.name] = theirs.peak_bytes / ours.arena_bytes
        arenas[path.name] = theirs.arena_bytes / ours.arena_bytes
        agree += theirs.peak_bytes == baseline["inductor_peak"]
    yield from spread("the peak of Inductor's best order / our arena", peaks)
    yield from spread("Inductor's best order, packed greedily / ours", arenas)
    yield Figure("models on which that peak is the one in baselines.json", agree, detail=f"of {len(peaks)}")

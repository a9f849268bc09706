"""Fuzz a planner of your own against tensorplan's verifier: `python examples/fuzz_your_planner.py`."""

from hypothesis import given, settings

import tensorplan as tp
from tensorplan.testing import GeneratedGraph, graphs


def your_planner(buffers: tuple[tp.Buffer, ...]) -> dict[str, int]:
    """First fit, in the order in which buffers come to life. Try `new.first < old.last` to see a failure."""
    placed: list[tuple[int, tp.Buffer]] = []
    for new in sorted(buffers, key=lambda buffer: buffer.first):
        offset = 0
        for start, old in sorted(placed):
            if new.first <= old.last and start < offset + new.bytes:
                offset = max(offset, start + old.bytes)
        placed.append((offset, new))
    return {buffer.values[0]: offset for offset, buffer in placed}


@settings(deadline=None)
@given(graphs())
def test_your_planner(graph: GeneratedGraph) -> None:
    order = range(len(graph.steps))
    offsets = your_planner(graph.model.plan(graph.shapes, order="file").buffers)
    tp.verify(graph.model, graph.model.plan_from(order, offsets, graph.shapes))


if __name__ == "__main__":
    test_your_planner()
    print("The verifier accepted every plan.")

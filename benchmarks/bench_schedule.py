"""Bare graphs: the proof for NASNet as ExecuTorch lowers it, and the time for 100,000 nodes, conversion included."""

import json
import random
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from measure import Figure, seconds

import tensorplan as tp

NODES = 100_000


def nasnet(path: Path) -> tp.BareGraph:
    given = json.loads(path.read_text())
    nodes = [
        tp.BareNode(reads, writes, after, overwrites=[(writes[0], read) for read in overwritable])
        for reads, writes, overwritable, after in given["ops"]
    ]
    return tp.BareGraph([tp.BareBuffer(size, 16) for size in given["size"]], nodes, given["inputs"], given["outputs"])


def repeated(block: tp.BareGraph) -> tp.BareGraph:
    """Copies of a graph, each of which also reads the output of the one before."""
    buffers, nodes = [], []
    while len(nodes) < NODES:
        first = len(buffers)
        feed = [first - len(block.buffers) + block.outputs[0]] if first else []
        for node in block.nodes:
            reads = [first + read for read in node.reads if not (feed and read in block.inputs)]
            pairs = [(first + result, first + read) for result, read in node.overwrites if first + read in reads]
            nodes.append(tp.BareNode(reads or feed, [first + result for result in node.writes], overwrites=pairs))
        buffers += block.buffers
    return tp.BareGraph(buffers, nodes, block.inputs, [first + block.outputs[0]])


def tangled(reach: int) -> tp.BareGraph:
    """Each node reads two of the last few results, and its own has a random size."""
    chance = random.Random(0)
    nodes = [
        tp.BareNode([max(0, index - chance.randrange(reach)) for _ in range(2)], [index + 1]) for index in range(NODES)
    ]
    return tp.BareGraph([64 * chance.randrange(1, 1000) for _ in range(NODES + 1)], nodes, [0], [NODES])


def timed(name: str, graph: tp.BareGraph, target: float | None) -> Figure:
    found = tp.schedule(graph)
    tp.verify_schedule(graph, found.order, found.offsets)
    size, _, bound = found.banks[0]
    fastest = min(seconds(partial(tp.schedule, graph)) for _ in range(3))
    return Figure(f"seconds for {name}", fastest, target, f"{size / bound:.3f} of the bound")


def figures(corpus: Path) -> Iterator[Figure]:
    graph = nasnet(corpus / "bare" / "nasnet_executorch.json")
    size, _, bound = tp.schedule(graph).banks[0]
    yield Figure("lowered NASNet: arena / lower bound", size / bound, 1, f"{size} bytes")
    yield timed("lowered NASNet", graph, None)
    yield timed(f"{NODES:,} nodes: a chain", tangled(1), 1)
    yield timed(f"{NODES:,} nodes: NASNets end to end", repeated(graph), 1)
    yield timed(f"{NODES:,} nodes: each reads two of the last eight", tangled(8), 1)

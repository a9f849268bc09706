"""The topological sort on two random graphs, against rustworkx and the standard library.

Our time includes building the graph from its edges. That of rustworkx does not.
"""

import graphlib
from collections.abc import Iterator

import numpy as np
import rustworkx
from measure import Figure, ratio

import tensorplan as tp

NODES, EDGES = 1_000_000, 2_000_000


def figures() -> Iterator[Figure]:
    random = np.random.default_rng(0)
    first = random.integers(0, NODES, EDGES)
    second = (first + random.integers(1, NODES, EDGES)) % NODES
    # Edges go upward, so there is no cycle. Renaming the nodes hides that order.
    edges = random.permutation(NODES)[np.sort(np.column_stack([first, second]), axis=1)]
    yield from against_peers("2M random edges", edges, random.permutation(NODES), 0.25)

    after = np.repeat(np.arange(1, NODES), 2)
    edges = np.column_stack([after - 1 - random.integers(0, np.minimum(after, 1000)), after])
    yield from against_peers("two edges each from the last 1,000", edges, random.permutation(NODES), 0.15)


def against_peers(name: str, edges: np.ndarray, priorities: np.ndarray, target: float) -> Iterator[Figure]:
    pairs = [(before, after) for before, after in edges.tolist()]

    # Its keys must be strings. They are made beforehand, and the key function only hands them back.
    peer = rustworkx.PyDiGraph()
    peer.add_nodes_from([f"{priority:07}" for priority in priorities.tolist()])
    peer.add_edges_from_no_data(pairs)

    def ours() -> np.ndarray:
        return tp.toposort(NODES, edges, priorities)

    def with_rustworkx() -> list[str]:
        return rustworkx.lexicographical_topological_sort(peer, key=str)

    def with_graphlib() -> list[int]:
        sorter: graphlib.TopologicalSorter[int] = graphlib.TopologicalSorter()
        for before, after in pairs:
            sorter.add(after, before)
        return list(sorter.static_order())

    if priorities[ours()].tolist() != [int(key) for key in with_rustworkx()]:
        raise AssertionError("rustworkx gives another order")
    yield ratio(f"toposort of 1M nodes, {name} / rustworkx", ours, with_rustworkx, target, pairs=5)
    yield ratio("the same / graphlib, which takes no priorities", ours, with_graphlib, pairs=3)

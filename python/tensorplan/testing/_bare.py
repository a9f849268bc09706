"""Bare graphs to schedule."""

from hypothesis import strategies as st

from tensorplan._schedule import BareBuffer, BareGraph, BareNode


@st.composite
def bare_graphs(
    draw: st.DrawFn, max_nodes: int = 12, max_size: int = 64, max_alignment: int = 8, banks: int = 2
) -> BareGraph:
    """Well-formed graphs for `tp.schedule`, with every feature of one. Their nodes are listed in a valid order."""
    alignments = st.sampled_from([1 << power for power in range(max_alignment.bit_length())])
    any_buffer = st.builds(BareBuffer, st.integers(0, max_size), alignments, st.integers(0, banks - 1))
    buffers: list[BareBuffer] = []

    def fresh(most: int, kind: st.SearchStrategy[BareBuffer] = any_buffer) -> list[int]:
        first = len(buffers)
        buffers.extend(draw(st.lists(kind, max_size=most)))
        return list(range(first, len(buffers)))

    def some(choices: list[int], most: int) -> list[int]:
        return draw(st.lists(st.sampled_from(choices), max_size=most, unique=True)) if choices else []

    inputs = fresh(2)
    persistent = fresh(1)
    readable = inputs + persistent
    nodes = []
    for index in range(draw(st.integers(0, max_nodes))):
        reads = some(readable, 3)
        # A result can only overwrite a buffer that is like it.
        results = fresh(2, st.one_of(any_buffer, *(st.just(buffers[read]) for read in reads)))
        overwrites = [(result, read) for result in results for read in some(reads, 2)]
        nodes.append(BareNode(reads, results + some(persistent, 1), some([*range(index)], 1), fresh(1), overwrites))
        readable += results
    return BareGraph(buffers, nodes, inputs, some(readable, 3), persistent)

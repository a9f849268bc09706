import math
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tensorplan as tp


def naive(count, edges, priorities):
    """As many nodes as can be sorted."""
    steps = {}
    while True:
        ready = [
            (priorities[node], max((steps[a] for a, b in edges if b == node), default=-1), node)
            for node in range(count)
            if node not in steps and all(a in steps for a, b in edges if b == node)
        ]
        if not ready:
            return list(steps)
        steps[min(ready)[2]] = len(steps)


NUMBERS = [
    st.integers(-2, 2),
    st.sampled_from([-math.inf, -1.5, -0.0, 0.0, 5e-324, 1.5, math.inf]),
    st.floats(allow_nan=False),
    st.integers(2**63 - 3, 2**63 + 2) | st.just(-1),
    st.integers(2**53 - 1, 2**53 + 2) | st.just(2.0**53),
    st.integers(10**30, 10**30 + 2) | st.floats(allow_nan=False),
]


@st.composite
def graphs(draw, acyclic=True):
    count = draw(st.integers(1, 10))
    nodes = st.integers(0, count - 1)
    edges = draw(st.lists(st.tuples(nodes, nodes), max_size=20))
    if acyclic:
        names = draw(st.permutations(range(count)))
        edges = [(names[min(edge)], names[max(edge)]) for edge in edges if edge[0] != edge[1]]
    return count, edges, draw(st.lists(draw(st.sampled_from(NUMBERS)), min_size=count, max_size=count))


@given(graphs())
def test_the_sort_equals_a_naive_one(graph):
    count, edges, priorities = graph
    expected = naive(count, edges, priorities)
    assert len(expected) == count
    assert tp.toposort(count, edges, priorities).tolist() == expected
    assert tp.toposort(count, np.array(edges[::-1]), priorities.__getitem__).tolist() == expected
    assert tp.toposort(count, edges).tolist() == naive(count, edges, range(count))


@given(graphs(acyclic=False))
def test_a_graph_that_cannot_be_sorted_names_a_real_cycle(graph):
    count, edges, priorities = graph
    expected = naive(*graph)
    if len(expected) == count:
        assert tp.toposort(*graph).tolist() == expected
        return
    with pytest.raises(tp.CycleError) as caught:
        tp.toposort(count, edges, priorities)
    members = caught.value.members
    assert len(set(members)) == len(members) > 0
    assert set(pairwise([*members, members[0]])) <= set(edges)


def test_a_tie_goes_to_the_node_that_was_ready_first():
    assert tp.toposort(3, [(0, 1)], [0, 0, 0]).tolist() == [0, 2, 1]


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "float16", "float32", ">f8", "longdouble"])
def test_priorities_may_have_any_real_dtype(dtype):
    assert tp.toposort(3, [], np.array([1, 0, 1], dtype)).tolist() == [1, 0, 2]


@pytest.mark.parametrize("dtype", ["int8", "uint32", "uint64", ">i4"])
def test_edges_may_have_any_integer_dtype_and_layout(dtype):
    assert tp.toposort(np.int64(3), np.array([[2, 1], [1, 0]], dtype).T).tolist() == [2, 1, 0]


def test_edges_may_come_from_any_iterable():
    assert tp.toposort(3, zip([2, 1], [1, 0], strict=True)).tolist() == [2, 1, 0]
    assert tp.toposort(3, {(2, 1), (1, 0)}).tolist() == [2, 1, 0]


def test_an_empty_graph_has_an_empty_order():
    order = tp.toposort(0, [], [])
    assert (order.shape, order.dtype) == ((0,), np.int64)


def test_a_long_chain_and_a_long_cycle_need_no_stack():
    nodes = np.arange(200_000)
    edges = np.column_stack([nodes, np.roll(nodes, 1)])
    assert np.array_equal(tp.toposort(len(nodes), edges[1:]), nodes[::-1])
    with pytest.raises(tp.CycleError, match=r"cycle: 0 -> 199999 -> .* \(199960 more\) -> 0$") as caught:
        tp.toposort(len(nodes), edges)
    assert len(caught.value.members) == len(nodes)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((-1, []), "node_count must be"),
        ((2.0, []), "node_count must be"),
        ((2**40, []), "node_count must be"),
        ((2, None), "not a NoneType"),
        ((2, [0, 1]), r"not shape \(2,\)"),
        ((2, [(0, 1), (1,)]), "edges cannot be read"),
        ((2, [(0.0, 1.0)]), "not float64"),
        ((2, [(0, 2**70)]), "edges must be integers"),
        ((2, [(0, 1), (0, 2)]), r"edge 1 is \(0, 2\), but there are 2 nodes"),
        ((2, [(-1, 0)]), r"edge 0 is \(-1, 0\)"),
        ((2, [(2**32, 1)]), "edge 0 is"),
        ((2, [], [1]), "each of 2 nodes"),
        ((2, [], [1.0, math.nan]), "node 1 is NaN"),
        ((2, [], ["a", "b"]), "integers or floats"),
        ((2, [], [1j, 2j]), "integers or floats"),
        ((2, [], lambda _: None), "integers or floats"),
    ],
)
def test_a_wrong_call_says_what_is_wrong(arguments, message):
    with pytest.raises(tp.UsageError, match=message):
        tp.toposort(*arguments)


def test_an_exception_from_the_priority_passes_through():
    with pytest.raises(ZeroDivisionError):
        tp.toposort(1, [], lambda node: 1 / node)

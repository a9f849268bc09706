"""Bare graphs: what `schedule` promises, what its verifier refuses, and the words of its errors."""

import numpy as np
import pytest
from hypothesis import given, settings

import tensorplan as tp
from tensorplan import BareBuffer, BareGraph, BareNode
from tensorplan.testing import bare_graphs

CHAIN = BareGraph([8, 8, 8], [BareNode([0], [1]), BareNode([1], [2])], inputs=[0], outputs=[2])
TOWERS = BareGraph(
    [1, 100, 100, 1, 1, 1],
    [BareNode([0], [1]), BareNode([0], [2]), BareNode([1], [3]), BareNode([2], [4]), BareNode([3, 4], [5])],
    inputs=[0],
    outputs=[5],
)


def changed(graph, index, **fields):
    return graph._replace(nodes=[n._replace(**fields) if i == index else n for i, n in enumerate(graph.nodes)])


def sizes(graph, **options):
    found = tp.schedule(graph, **options)
    tp.verify_schedule(graph, found.order, found.offsets)
    return [bank.size for bank in found.banks]


def test_one_tower_is_finished_before_the_other_starts():
    assert tp.schedule(TOWERS).banks == (tp.Bank(size=102, peak=102, lower_bound=102),)
    assert sizes(TOWERS, order="file") == [201]


def test_after_holds_a_node_back():
    assert sizes(changed(changed(TOWERS, 2, after=[1]), 3, after=[0])) == [201]


def test_nodes_may_be_listed_in_any_order_and_priorities_follow_them():
    backwards = TOWERS._replace(nodes=TOWERS.nodes[::-1])
    assert sizes(backwards) == [102]
    assert tp.schedule(backwards, order=[0, 3, 4, 2, 1]).order.tolist() == [4, 3, 1, 2, 0]


def test_an_input_is_free_after_its_last_reader_and_a_persistent_buffer_never():
    assert sizes(CHAIN) == [16]
    assert sizes(CHAIN._replace(persistent=[0])) == [24]


def test_scratch_lives_for_one_step():
    graph = changed(changed(CHAIN._replace(buffers=[8, 8, 8, 50, 60]), 0, scratch=[3]), 1, scratch=[4])
    assert sizes(graph) == [76]


def test_a_result_overwrites_only_what_dies():
    graph = changed(changed(CHAIN, 0, overwrites=[(1, 0)]), 1, overwrites=[(2, 1)])
    assert sizes(graph) == [8]
    assert sizes(graph._replace(outputs=[0, 2])) == [16]


def test_users_of_a_persistent_buffer_keep_their_order_around_a_write():
    graph = TOWERS._replace(buffers=[*TOWERS.buffers, 0], persistent=[6])
    graph = changed(changed(graph, 1, writes=[2, 6]), 2, reads=[1, 6])
    order = tp.schedule(graph).order.tolist()
    assert order == [1, 3, 0, 2, 4]
    with pytest.raises(tp.PlanError, match="nodes 1 and 2 have changed places, but one writes buffer 6"):
        tp.verify_schedule(graph, [0, 2, 1, 3, 4], range(0, 700, 100))


def test_each_bank_is_packed_alone():
    graph = CHAIN._replace(buffers=[8, BareBuffer(30, bank=2), 16])
    assert tp.schedule(graph).banks == ((16, 16, 16), (0, 0, 0), (30, 30, 30))


def test_one_coarse_alignment_does_not_pad_the_other_buffers():
    graph = BareGraph([3, BareBuffer(4096, 4096), BareBuffer(5, 4), 1], [], inputs=range(4))
    assert sizes(graph) == [4096 + 8 + 3 + 1]


def test_numpy_integers_serve_as_sizes_and_indices():
    assert sizes(CHAIN._replace(buffers=np.array([8, 8, 8]), inputs=np.array([0]))) == [16]


@pytest.mark.parametrize(
    ("graph", "error", "message"),
    [
        (changed(CHAIN, 0, reads=[2]), tp.CycleError, "0 -> 1 -> 0"),
        (changed(CHAIN, 1, after=[1]), tp.CycleError, "1 -> 1"),
        (changed(CHAIN, 1, reads=[3]), tp.GraphError, "node 1 reads buffer 3, but there are 3 buffers"),
        (changed(CHAIN, 1, reads=[-1]), tp.GraphError, "node 1: reads: -1 is out of range"),
        (changed(CHAIN, 1, after=[2]), tp.GraphError, "node 1 follows node 2, but there are 2 nodes"),
        (changed(CHAIN, 1, writes=[1, 2]), tp.GraphError, "node 1 writes buffer 1, which node 0 writes already"),
        (changed(CHAIN, 1, writes=[0, 2]), tp.GraphError, "node 1 writes buffer 0, which is an input"),
        (changed(CHAIN, 0, writes=[], scratch=[1]), tp.GraphError, "node 1 reads buffer 1, which is scratch of node 0"),
        (changed(CHAIN, 1, overwrites=[(2, 0)]), tp.GraphError, "overwrite buffer 0, which it does not read"),
        (changed(CHAIN, 1, overwrites=[(2,)]), tp.UsageError, "node 1: overwrites: .* is not a pair"),
        (CHAIN._replace(inputs=[]), tp.GraphError, "node 0 reads buffer 0, which nothing writes"),
        (CHAIN._replace(outputs=[7]), tp.GraphError, "an output is buffer 7"),
        (CHAIN._replace(buffers=[8, BareBuffer(8, 3), 8]), tp.GraphError, "buffer 1 has alignment 3"),
        (CHAIN._replace(buffers=[8, BareBuffer(8, bank=256), 8]), tp.GraphError, "buffer 1 is in bank 256"),
        (CHAIN._replace(buffers=[8, -8, 8]), tp.GraphError, "buffer 1: -8 is out of range"),
        (CHAIN._replace(buffers=[8, 2**62, 2**62]), tp.SizeOverflowError, "with buffer 2"),
        (CHAIN._replace(buffers=[8, 2**200, 8]), tp.SizeOverflowError, "buffer 1"),
        (CHAIN._replace(buffers=[8, 1.5, 8]), tp.UsageError, "buffer 1: 1.5 is not an integer"),
        (CHAIN._replace(nodes=[([0], [1])]), tp.UsageError, "node 0: .*reads"),
    ],
)
def test_a_bad_graph_gets_an_error_that_names_the_culprit(graph, error, message):
    with pytest.raises(error, match=message):
        tp.schedule(graph)


@pytest.mark.parametrize(
    ("order", "offsets", "message"),
    [
        ([0, 1], [0, 4, 16], "node 0: buffers 0 and 1 are live together, and share bytes 4..8 of bank 0"),
        ([0, 1], [0, 8, 8], "node 1: buffers 1 and 2 are live together"),
        ([1, 0], [0, 8, 16], "node 1 reads buffer 1 before node 0 has written it"),
        ([0, 0], [0, 8, 16], "node 0 twice"),
        ([0], [0, 8, 16], "the order has 1 nodes"),
        ([0, 1], [0, 8], "2 offsets for 3 buffers"),
        ([0, 1], [0, -8, 0], "offset 1: -8 is out of range"),
    ],
)
def test_the_verifier_names_the_fault(order, offsets, message):
    with pytest.raises(tp.PlanError, match=message):
        tp.verify_schedule(CHAIN, order, offsets)


def test_the_verifier_guards_the_part_of_an_operand_that_a_shorter_result_leaves():
    graph = BareGraph([8, 4, 4], [BareNode([0], [1], scratch=[2], overwrites=[(1, 0)])], inputs=[0], outputs=[1])
    assert tp.verify_schedule(graph, [0], [0, 0, 8]) == [12]
    with pytest.raises(tp.PlanError, match=r"share bytes 4\.\.8"):
        tp.verify_schedule(graph, [0], [0, 0, 4])


@settings(deadline=None)
@given(bare_graphs())
def test_every_generated_graph_gets_a_verified_schedule_within_its_bounds(graph):
    found = tp.schedule(graph, effort=0.01)
    for bank, needed in zip(found.banks, tp.verify_schedule(graph, found.order, found.offsets), strict=True):
        assert bank.lower_bound <= bank.peak <= bank.size >= needed

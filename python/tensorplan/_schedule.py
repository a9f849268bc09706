"""The planner with no model: a graph of sized buffers in, an order and offsets out."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from tensorplan._core import schedule as _core
from tensorplan._options import check_progress

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence

    import numpy as np
    from numpy.typing import NDArray


class BareBuffer(NamedTuple):
    """Bytes that need a place."""

    size: int
    """Its bytes. The planner rounds them up to the alignment."""
    alignment: int = 1
    """Its offset is a multiple of this power of two."""
    bank: int = 0
    """The memory that it lies in, from 0 to 255. Each bank has offsets of its own."""


class BareNode(NamedTuple):
    """One call of a kernel. All that it reads and writes is live while it runs."""

    reads: Sequence[int] = ()
    """The buffers that it reads. It runs after their writers."""
    writes: Sequence[int] = ()
    """Its results, which no other node writes, and the persistent buffers that it changes."""
    after: Sequence[int] = ()
    """More nodes that must run before it."""
    scratch: Sequence[int] = ()
    """Buffers that it alone uses, and only while it runs."""
    overwrites: Sequence[tuple[int, int]] = ()
    """Pairs of a result and a buffer that it reads, which the kernel allows to start at the same offset. The planner
    does that where both have the same bank and rounded size, and nothing needs the old contents afterwards."""


class BareGraph(NamedTuple):
    """What a runtime wants planned. Buffers and nodes are named by their index."""

    buffers: Sequence[BareBuffer | int]
    """A number stands for a buffer of that size."""
    nodes: Sequence[BareNode]
    """In any order."""
    inputs: Sequence[int] = ()
    """The buffers that the caller fills before the first node runs. Each is free after its last reader."""
    outputs: Sequence[int] = ()
    """The buffers that the caller reads after the last node has run."""
    persistent: Sequence[int] = ()
    """The buffers that live throughout. Any number of nodes may write one. Two nodes that use the same one stay in
    the order in which they are listed, unless both only read it."""


class Bank(NamedTuple):
    """The bytes of one bank, with each buffer rounded up to its alignment."""

    size: int
    """What to allocate."""
    peak: int
    """The most that is live at once in the chosen order."""
    lower_bound: int
    """What no order and no offsets can be below. A size that equals it is proved optimal."""


class Schedule(NamedTuple):
    """When each node runs, and where each buffer lies."""

    order: NDArray[np.int64]
    """The nodes' indices, in the order in which to run them."""
    offsets: NDArray[np.int64]
    """Where each buffer starts in its bank."""
    banks: tuple[Bank, ...]
    """By bank number, up to the highest that a buffer names."""


def schedule(
    graph: BareGraph,
    *,
    order: str | Iterable[float] = "memory",
    effort: float = 1.0,
    progress: Callable[[str, float, int, int], object] | None = None,
) -> Schedule:
    """Order the nodes and give each buffer an offset, so that the banks together are as small as can be found.

    The keywords are those of `Model.plan`. A bad index, or a buffer with two writers or none, raises `GraphError`; a
    cycle raises `CycleError`, and sizes past 64 bits `SizeOverflowError`.

    >>> graph = BareGraph([64, 32, 64], [BareNode([0], [1]), BareNode([1], [2])], inputs=[0], outputs=[2])
    >>> schedule(graph).banks
    (Bank(size=96, peak=96, lower_bound=96),)
    """
    check_progress(progress)
    steps, offsets, banks = _core.schedule(graph, order, effort, progress)
    return Schedule(steps, offsets, tuple(map(Bank._make, banks)))


def verify_schedule(graph: BareGraph, order: Iterable[int], offsets: Iterable[int]) -> list[int]:
    """Check any planner's order and offsets, and give the bytes that each bank needs for them.

    An unsafe schedule raises `PlanError`, which names the nodes or buffers at fault. Buffers take exactly their size
    here, with no rounding, and a result may overwrite a buffer of any size.
    """
    return _core.verify(graph, order, offsets)

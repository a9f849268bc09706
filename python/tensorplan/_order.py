"""The topological sort, for any graph. Arguments are checked here and handed on as plain arrays."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from tensorplan._core import order as _core
from tensorplan._errors import UsageError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike, NDArray

_MAX_NODES = 2**32 - 2
# From here on a float64 no longer tells neighbouring integers apart.
_EXACT_IN_FLOAT = 2**53


def toposort(
    node_count: int,
    edges: ArrayLike | Iterable[tuple[int, int]],
    priority: ArrayLike | Callable[[int], float] | None = None,
) -> NDArray[np.int64]:
    """Order the nodes `0..node_count` so that every edge points forward.

    `edges` holds `(before, after)` pairs, which may repeat. Of the nodes that are ready, the one with the smallest
    priority goes next; ties go to the node that became ready first, and then to the lower index. `priority` is one
    number per node, or a function of the node's index, or None for the index itself.

    A cycle raises `CycleError`, whose `members` lists its nodes in edge order.

    >>> toposort(4, [(0, 1), (2, 3)], priority=[5, 0, 1, 9]).tolist()
    [2, 0, 1, 3]
    """
    if not isinstance(node_count, numbers.Integral) or not 0 <= node_count <= _MAX_NODES:
        raise UsageError(f"node_count must be an integer from 0 to {_MAX_NODES}, not {node_count!r}")
    count = int(node_count)
    return _core.toposort(count, _ends(count, edges), _ranks(count, priority))


def _array(name: str, values: object) -> NDArray[Any]:
    import numpy as np

    try:
        return np.asarray(values)
    except (TypeError, ValueError) as error:
        raise UsageError(f"{name} cannot be read as an array: {error}") from error


def _ends(count: int, edges: object) -> NDArray[np.int64]:
    """The two ends of each edge in turn."""
    import numpy as np

    if isinstance(edges, Iterable) and not isinstance(edges, Sequence) and not hasattr(edges, "__array__"):
        edges = list(edges)
    pairs = _array("edges", edges)
    if pairs.shape in {(0,), (0, 2)}:
        return np.empty(0, np.int64)
    if pairs.ndim != 2 or pairs.shape[1] != 2:
        found = f"shape {pairs.shape}" if pairs.ndim else f"a {type(edges).__name__}"
        raise UsageError(f"edges must be pairs, in shape (m, 2), not {found}")
    if pairs.dtype.kind not in "iu":
        raise UsageError(f"edges must be integers below node_count, not {pairs.dtype}")
    ends = np.require(pairs, np.int64, ["C", "A"]).ravel()
    # Without its sign, a negative number is a huge one.
    if ends.view(np.uint64).max() >= count:
        index = ((pairs < 0) | (pairs >= count)).any(axis=1).argmax()
        raise UsageError(f"edge {index} is {tuple(pairs[index].tolist())}, but there are {count} nodes")
    return ends


def _ranks(count: int, priority: ArrayLike | Callable[[int], float] | None) -> NDArray[np.int64]:
    """Integers that compare exactly as the priorities do."""
    import numpy as np

    if priority is None:
        return np.empty(0, np.int64)
    given = [priority(node) for node in range(count)] if callable(priority) else priority
    values = _array("priority", given)
    if values.shape != (count,):
        raise UsageError(f"priority must have one number for each of {count} nodes, not shape {values.shape}")
    if np.can_cast(values.dtype, np.int64):
        return np.require(values, np.int64, ["C", "A"])
    if values.dtype.kind not in "ufO" or (
        values.dtype == object and not all(isinstance(v, numbers.Real) for v in values)
    ):
        raise UsageError(f"priorities must be integers or floats, not {values.dtype}")
    if (is_nan := values != values).any():
        raise UsageError(f"the priority of node {is_nan.argmax()} is NaN")
    if values.dtype.kind == "f" and values.itemsize <= 8:
        floats = values.astype(np.float64) + 0.0  # The sum has one zero, not two.
        if isinstance(given, np.ndarray) or not (abs(floats) >= _EXACT_IN_FLOAT).any():
            bits = floats.view(np.int64)
            return np.where(bits < 0, bits ^ np.iinfo(np.int64).max, bits)
        values = np.asarray(given, dtype=object)
    return np.unique(values, return_inverse=True)[1].astype(np.int64)

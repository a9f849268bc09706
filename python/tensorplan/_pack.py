"""Packing bare buffers: lifetimes and sizes in, offsets out. This module checks arguments, and the core searches."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Literal, NamedTuple

from tensorplan._core.pack import Buffers
from tensorplan._errors import SizeOverflowError, UsageError
from tensorplan._options import check_progress
from tensorplan._text import parse_bytes

if TYPE_CHECKING:
    from collections.abc import Callable

    import numpy as np
    from numpy.typing import ArrayLike, NDArray


class Packing(NamedTuple):
    """The lowest packing found. Whatever the status, buffers that are live together share no byte."""

    status: Literal["fits", "impossible", "unknown", "optimal", "feasible"]
    """With a capacity: it `fits`, that is proved `impossible`, or the budget was spent and it is `unknown`.
    Without one: the height is proved `optimal`, or is only `feasible`."""
    offsets: NDArray[np.int64]
    """Where each buffer starts, in the order given."""
    height: int
    """The end of the highest buffer."""
    lower_bound: int
    """What no packing can be below: max live bytes, or more where the search proved it."""


def pack(
    lower: ArrayLike,
    upper: ArrayLike,
    size: ArrayLike,
    capacity: int | str | None = None,
    *,
    alignment: int = 1,
    effort: float = 1.0,
    progress: Callable[[str, float, int, int], object] | None = None,
) -> Packing:
    """Give each buffer an offset, such that buffers which are live together share no byte.

    Buffer `i` needs `size[i]` bytes from step `lower[i]` up to, but not including, step `upper[i]`. The search stops at
    the first packing within `capacity` (bytes, or text such as `"1MiB"`), and without one looks for the lowest.
    Offsets are multiples of `alignment`. `effort` scales the work budget, and 0 is greedy best fit by size. A long
    search calls `progress(stage, spent, best_bytes, bound_bytes)`, and stops if that raises.

    >>> packing = pack([0, 1, 2], [2, 3, 4], [64, 32, 64])
    >>> packing.status, packing.height, packing.offsets.tolist()
    ('optimal', 96, [0, 64, 0])
    """
    lowers = _column("lower", lower)
    uppers = _column("upper", upper)
    sizes = _column("size", size)
    if not len(lowers) == len(uppers) == len(sizes):
        raise UsageError(f"lower, upper and size differ in length: {len(lowers)}, {len(uppers)} and {len(sizes)}")
    if sizes.min(initial=0) < 0:
        raise UsageError(f"size[{sizes.argmin()}] is {sizes.min()}, but cannot be negative")
    buffers = Buffers.from_columns(lowers, uppers, sizes.astype("uint64"))
    return pack_buffers(buffers, capacity, alignment, effort, progress)


def pack_buffers(
    buffers: Buffers,
    capacity: int | str | None,
    alignment: int,
    effort: float,
    progress: Callable[[str, float, int, int], object] | None,
) -> Packing:
    """Check the options, and search."""
    try:
        alignment = operator.index(alignment)
        effort = float(effort)
    except (TypeError, ValueError, OverflowError) as error:
        raise UsageError(f"alignment must be an integer and effort a number: {error}") from error
    if not 0 < alignment < 2**63:
        raise UsageError(f"alignment must be at least 1 and below 2**63, not {alignment}")
    check_progress(progress)
    return Packing(*buffers.pack(None if capacity is None else parse_bytes(capacity), alignment, effort, progress))


def _column(name: str, values: ArrayLike) -> NDArray[np.int64]:
    import numpy as np

    try:
        column = np.asarray(values)
        if column.ndim != 1:
            raise UsageError(f"it has {column.ndim} dimensions")
        if np.can_cast(column.dtype, np.int64):
            return np.require(column, np.int64, ["C", "A"])
        # One by one, so that nothing is rounded or wraps around.
        return np.array([operator.index(value) for value in np.asarray(values, dtype=object)], dtype=np.int64)
    except OverflowError as error:
        raise SizeOverflowError(f"{name} holds a number that does not fit in a signed 64-bit integer") from error
    except (TypeError, ValueError) as error:
        raise UsageError(f"{name} must be a flat sequence of integers: {error}") from error

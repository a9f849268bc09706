from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray

from tensorplan._schedule import BareGraph

__all__ = ["schedule", "verify"]

def schedule(
    graph: BareGraph,
    order: str | Iterable[float],
    effort: float,
    progress: Callable[[str, float, int, int], object] | None,
) -> tuple[NDArray[np.int64], NDArray[np.int64], list[tuple[int, int, int]]]: ...
def verify(graph: BareGraph, order: Iterable[int], offsets: Iterable[int]) -> list[int]: ...

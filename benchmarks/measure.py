"""How every benchmark measures: ours and a peer in turn, in one process, as the median of paired ratios.

A benchmark is a module `bench_<topic>.py` here with `figures(corpus: Path) -> Iterator[Figure]`. One that needs no
corpus takes no argument, and is listed in `run.STANDALONE`.
"""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    """One published number. It meets its target when it is not above it."""

    name: str
    value: float
    target: float | None = None
    detail: str = ""


def seconds(work: Callable[[], object]) -> float:
    """The time of one call, without that of freeing its result."""
    start = time.perf_counter()
    result = work()
    elapsed = time.perf_counter() - start
    del result
    return elapsed


def ratio(
    name: str, ours: Callable[[], object], peer: Callable[[], object], target: float | None = None, pairs: int = 15
) -> Figure:
    """Our time over the peer's."""
    times = [(seconds(ours), seconds(peer)) for _ in range(pairs)]
    mine, theirs = (statistics.median(column) * 1000 for column in zip(*times, strict=True))
    return Figure(name, statistics.median(a / b for a, b in times), target, f"{mine:.4g} ms against {theirs:.4g} ms")

"""How every benchmark measures: ours and a peer in turn, in one process, as the median of paired ratios.

A benchmark is a module `bench_<topic>.py` here with `figures(corpus: Path) -> Iterator[Figure]`. One that needs no
corpus takes no argument, and is listed in `run.STANDALONE`.
"""

import resource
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


def cpu_clock() -> float:
    """User and system time of this process and of its finished children. Other work moves it less than wall time."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def seconds(work: Callable[[], object]) -> float:
    """The CPU time of one call, without that of freeing its result."""
    start = cpu_clock()
    result = work()
    elapsed = cpu_clock() - start
    del result
    return elapsed


def ratio(
    name: str, ours: Callable[[], object], peer: Callable[[], object], target: float | None = None, pairs: int = 15
) -> Figure:
    """Our time over the peer's."""
    times = [(seconds(ours), seconds(peer)) for _ in range(pairs)]
    mine, theirs = (statistics.median(column) * 1000 for column in zip(*times, strict=True))
    return Figure(name, statistics.median(a / b for a, b in times), target, f"{mine:.4g} ms against {theirs:.4g} ms")

"""The packer on public instances, against omnimalloc's SuperMalloc, and its growth up to a million buffers."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from measure import Figure, ratio
from numpy.typing import NDArray

import tensorplan as tp

CAPACITY = 2**20
# SuperMalloc takes no capacity and stops at max live bytes, which it does not reach on these two.
UNSOLVED_BY_PEER = "DJ"
# With fewer, none of its threads aims at max live bytes, and it is far slower.
PEER_THREADS = 6


def read(path: Path) -> NDArray[np.int64]:
    """The columns lower, upper and size."""
    return np.loadtxt(path, np.int64, delimiter=",", skiprows=1, usecols=(1, 2, 3), unpack=True)


def pack(columns: NDArray[np.int64], capacity: int | None = None) -> tp.Packing:
    return tp.pack(columns[0], columns[1], columns[2], capacity)


def checked_height(columns: NDArray[np.int64], offsets: NDArray[np.int64]) -> int:
    lower, upper, size = columns
    ends = offsets + size
    for at in np.flatnonzero((lower < upper) & (size > 0)):
        clashes = (lower < upper[at]) & (lower[at] < upper) & (offsets < ends[at]) & (offsets[at] < ends)
        if np.count_nonzero(clashes & (lower < upper) & (size > 0)) != 1:
            raise AssertionError(f"buffer {at} overlaps another")
    return int(ends.max())


def challenges(folder: Path) -> Iterator[Figure]:
    from omnimalloc import Allocation
    from omnimalloc.allocators import SupermallocAllocator

    instances = {path.name[0]: read(path) for path in sorted(folder.glob("*.csv"))}
    missed = [name for name, one in instances.items() if checked_height(one, pack(one, CAPACITY).offsets) > CAPACITY]
    yield Figure(f"MiniMalloc's {len(instances)} instances: not packed within 1 MiB", len(missed), 0, " ".join(missed))
    theirs = [
        tuple(
            Allocation(id=at, size=size, start=lower, end=upper)
            for at, (lower, upper, size) in enumerate(one.T.tolist())
        )
        for name, one in instances.items()
        if name not in UNSOLVED_BY_PEER
    ]
    yield ratio(
        "packing all of them / SuperMalloc on the nine that it solves",
        lambda: [pack(one, CAPACITY) for one in instances.values()],
        lambda: [SupermallocAllocator(timeout=10, num_threads=PEER_THREADS).allocate(one) for one in theirs],
        target=1,
        pairs=3,
    )


def traces(folder: Path) -> Iterator[Figure]:
    for path in sorted(folder.glob("*.csv")):
        columns = read(path)
        max_live = tp.pack(columns[0], columns[1], columns[2], effort=0).lower_bound
        packing = pack(columns)
        height = checked_height(columns, packing.offsets)
        yield Figure(f"{path.stem}: height / max live", height / max_live, 1.02, packing.status)


def family(name: str, count: int) -> NDArray[np.int64]:
    steps = np.arange(count)
    uppers = {"chain": steps + 2, "diamonds": steps + 3 - (steps % 3 == 2), "fan": np.full(count, count + 1)}
    return np.stack([steps, uppers[name], 64 * (1 + steps % 7)])


def figures(corpus: Path) -> Iterator[Figure]:
    yield from challenges(corpus / "packing" / "minimalloc")
    yield from traces(corpus / "packing" / "idealloc")
    for name in ("chain", "diamonds", "fan"):
        for count in (100_000, 1_000_000):
            large, small = (partial(pack, family(name, size)) for size in (count, count // 10))
            yield ratio(f"packing {name}: {count:,} buffers / a tenth of them", large, small, target=15, pairs=5)

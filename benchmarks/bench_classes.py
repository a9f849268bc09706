"""Slot lookup in a class of 10,000 attributes against one of 10."""

from collections import deque
from collections.abc import Callable, Iterator

from measure import Figure, ratio

import tensorplan as tp

LOOKUPS = 100_000


def lookups(count: int) -> dict[str, Callable[[], object]]:
    """Each kind of lookup, visiting every attribute in a scattered order."""
    table = tp.ClassType("Wide", is_module=True)
    for slot in range(count):
        table.add_attribute(f"weight_{slot:05}", "Tensor", "parameter")
    slots = [step * 7919 % count for step in range(LOOKUPS)]
    # Fresh strings on both sides, so that only the table's size differs.
    asked = [f"weight_{slot:05}" for slot in slots]
    return {
        "name to slot": lambda: deque(map(table.slot, asked), maxlen=0),
        "slot to name, type and kind": lambda: deque(map(table.__getitem__, slots), maxlen=0),
    }


def figures() -> Iterator[Figure]:
    wide, narrow = lookups(10_000), lookups(10)
    for kind in wide:
        yield ratio(f"{kind}: 10,000 attributes against 10", wide[kind], narrow[kind], target=2.0)

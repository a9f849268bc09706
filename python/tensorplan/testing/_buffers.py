"""Sets of buffers to pack."""

from typing import NamedTuple

from hypothesis import strategies as st


class BufferSet(NamedTuple):
    """Half-open lifetimes and sizes, as `tp.pack(*buffers)` takes them."""

    lower: list[int]
    upper: list[int]
    size: list[int]


def buffer_sets(max_buffers: int = 30, max_step: int = 20, max_size: int = 64) -> st.SearchStrategy[BufferSet]:
    """Buffers with lifetimes from step 0 to `max_step`. Some may have no bytes or no steps."""
    steps = st.integers(0, max_step)
    rows = st.lists(st.tuples(steps, steps, st.integers(0, max_size)), max_size=max_buffers)
    return rows.map(
        lambda rows: BufferSet([min(row[:2]) for row in rows], [max(row[:2]) for row in rows], [row[2] for row in rows])
    )

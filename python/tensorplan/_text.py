"""Text for people: byte counts, times, and names from a model made safe to show."""

import re
from collections.abc import Sequence

from tensorplan._errors import UsageError

_UNITS = {"": 1, "b": 1} | {
    f"{prefix}{suffix}": base ** (power + 1)
    for power, prefix in enumerate("kmgt")
    for suffix, base in (("b", 1000), ("ib", 1024))
}


def printable(text: str) -> str:
    """`text` with control characters spelled out, so that a terminal shows them and obeys none."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def listing(names: Sequence[str], shown: int = 4) -> str:
    """The first few names, and how many more there are."""
    more = len(names) - shown
    return ", ".join(names[:shown]) + (f" and {more:,} more" if more > 0 else "")


def format_bytes(count: float) -> str:
    """A byte count in binary units: `1.50 MiB`."""
    for unit, size in (("TiB", 2**40), ("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if abs(count) >= size:
            return f"{count / size:.2f} {unit}"
    return f"{count:g} B"


def format_seconds(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"


def parse_bytes(amount: int | str) -> int:
    """A byte count from a number, or from text such as `2GiB` or `1.5 MB`."""
    match = re.fullmatch(r"\s*([0-9]{1,20})(?:\.([0-9]{1,20}))?\s*([a-z]*)\s*", str(amount).lower())
    if match is None or match[3] not in _UNITS:
        raise UsageError(f"{amount!r} is not a byte count: write it like 4096, 500MB or 2GiB")
    decimals = match[2] or ""
    count: int = int(match[1] + decimals) * _UNITS[match[3]] // 10 ** len(decimals)
    if count >= 2**63:
        raise UsageError(f"{amount!r} is more bytes than fit in 64 bits")
    return count

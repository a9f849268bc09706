"""`tensorplan pack`: offsets for the buffers in a CSV file. The exit status is 1 when they miss the capacity."""

import argparse
import json

from tensorplan._core.pack import Buffers
from tensorplan._errors import FormatError
from tensorplan._files import reading, write_whole
from tensorplan._pack import Packing, pack_buffers
from tensorplan._text import format_bytes
from tensorplan.cli._terminal import progress_bar, show, tell

_MEANINGS = {
    "fits": "the buffers are within the capacity",
    "impossible": "no packing is within the capacity",
    "unknown": "the budget was spent with no packing within the capacity and no proof; raise --effort",
    "optimal": "no packing is lower",
    "feasible": "a lower packing may exist; raise --effort to look further",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("buffers", metavar="BUFFERS.csv", help="columns id,lower,upper,size; upper is exclusive")
    parser.add_argument("--capacity", metavar="BYTES", help="such as 1048576 or 1MiB (default: find the lowest height)")
    parser.add_argument("--alignment", type=int, default=1, metavar="BYTES", help="of every offset (default: 1)")
    parser.add_argument("--effort", type=float, default=1.0, help="scales the work budget; 0 is greedy (default: 1)")
    parser.add_argument("--output", metavar="FILE.csv", help="write the buffers with an offset column")


def run(arguments: argparse.Namespace) -> int:
    try:
        with reading(arguments.buffers) as file:
            buffers = Buffers.from_csv(file.read_bytes())
    except FormatError as error:
        raise FormatError(f"{arguments.buffers}: {error}") from error
    with progress_bar() as progress:
        packing = pack_buffers(buffers, arguments.capacity, arguments.alignment, arguments.effort, progress)
    offsets = packing.offsets.tolist()
    show([json.dumps(packing._asdict() | {"offsets": offsets})] if arguments.json else _summary(packing))
    missed = packing.status in ("impossible", "unknown")
    if arguments.output is not None and missed:
        tell("warning", f"{arguments.output} was not written, since the packing is above the capacity")
    elif arguments.output is not None:
        write_whole(arguments.output, buffers.to_csv(offsets), arguments.buffers)
    return int(missed)


def _summary(packing: Packing) -> list[str]:
    gap = packing.height - packing.lower_bound
    above = f", {gap:,} above the bound ({gap / packing.lower_bound:.2%})" if gap else ""
    return [
        f"status       {packing.status}: {_MEANINGS[packing.status]}",
        f"buffers      {len(packing.offsets):,}",
        f"height       {packing.height:,} bytes ({format_bytes(packing.height)}){above}",
        f"lower bound  {packing.lower_bound:,} bytes ({format_bytes(packing.lower_bound)})",
    ]

"""The resident memory that opening an archive with over 4 GiB of weights, and viewing one, adds to a process."""

import io
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from inputs import write_with_buffers
from measure import Figure

COUNT, ELEMENTS = 300, 4 << 20
ZEROS = bytes(4 * ELEMENTS)

# numpy is imported first: it is the caller's, and costs the same for any model.
MEASURE = """
import os, sys, numpy, tensorplan as tp
def resident():
    return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
before = resident()
model = tp.load(sys.argv[1])
view = model.weights[sys.argv[2]]
assert model.weights.info(sys.argv[2]).file_range[0] > 2**32 and (view[0], view[-1]) == (0, 0)
print(resident() - before, model.weights.nbytes)
"""


class SparseFile(io.FileIO):
    """Leaves a hole for each weight, so that the archive takes no space on the disk."""

    def write(self, data: bytes) -> int:
        if data is not ZEROS:
            return super().write(data)
        self.seek(len(data), os.SEEK_CUR)
        return len(data)


def figures() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "large.pt2")
        with SparseFile(path, "w") as file:
            write_with_buffers(file, {f"large_{index}": [ZEROS] for index in range(COUNT)})
        printed = subprocess.check_output([sys.executable, "-c", MEASURE, path, f"large_{COUNT - 1}"])
    added, total = map(int, printed.split())
    yield Figure(
        "resident MiB added by opening and viewing a weight", added / 2**20, 20, f"{total / 2**30:.2f} GiB of weights"
    )

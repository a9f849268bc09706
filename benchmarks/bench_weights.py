"""The resident memory that opening an archive with over 4 GiB of weights, and viewing one, adds to a process."""

import io
import json
import os
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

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
    """Leaves a hole for each weight, so that the archive takes no room on the disk."""

    def write(self, data: bytes) -> int:
        if data is not ZEROS:
            return super().write(data)
        self.seek(len(data), os.SEEK_CUR)
        return len(data)


def write_large(path: Path) -> None:
    """The example model, with more buffers."""
    example = Path(__file__).parents[1] / "examples" / "tiny_transformer.pt2"
    with zipfile.ZipFile(example) as source, SparseFile(path, "w") as file, zipfile.ZipFile(file, "w") as target:
        for name in source.namelist():
            data = source.read(name)
            if name.endswith("weights_config.json"):
                config = json.loads(data)["config"]
                meta = config["norm.bias"]["tensor_meta"] | {"sizes": [{"as_int": ELEMENTS}]}
                for blob in (f"large_{index}" for index in range(COUNT)):
                    config[blob] = {"path_name": blob, "is_param": False, "use_pickle": False, "tensor_meta": meta}
                    target.writestr(f"{name.rpartition('/')[0]}/{blob}", ZEROS)
                data = json.dumps({"config": config}).encode()
            target.writestr(name, data)


def figures() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        write_large(path := Path(folder) / "large.pt2")
        printed = subprocess.check_output([sys.executable, "-c", MEASURE, path, f"large_{COUNT - 1}"])
    added, total = map(int, printed.split())
    yield Figure(
        "resident MiB added by opening and viewing a weight", added / 2**20, 20, f"{total / 2**30:.2f} GiB of weights"
    )

"""Starts the corpora in fuzz/corpus/ from the test fixtures, and from any models named on the command line.

The first byte of an input picks one of its target's checks; see rust/tensorplan/src/fuzzing/.
"""

import hashlib
import json
import random
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path

HERE = Path(__file__).resolve().parent
LARGEST = 40_000
# The bytes of settings and edits ahead of a file that is to be tampered with.
TAMPERING = 48
# How many random inputs each target starts with. Their first bytes count from 0, so that every check gets one.
GENERATED = {
    "pt2": 4,
    "onnx": 3,
    "tflite": 3,
    "plan_json": 3,
    "sorter": 3,
    "packer": 5,
    "class_tables": 1,
    "plans": 8,
    "operators": 3,
    "schedule": 3,
    "save": 5,
    "shrink": 2,
}
EXPRESSIONS = [
    "FloorDiv(Add(Symbol('s0', positive=True, integer=True), Integer(-1)), Integer(2))",
    "Piecewise(ExprCondPair(a, Equality(b, 1)), ExprCondPair(TruncToInt(Mul(Float('1.5'), ToFloat(c))), true))",
    "min(a, 512)//2 % b if not 0 <= a - 1 < 5 or b != 2 else max(a**2, ceil(b/3))",
    "L['x'].size()[0] % 2 == 0 and L['x'].stride()[0] <= 4*math.floor(L['x'].size()[0]/2)",
]


def entries(path: Path) -> Iterator[bytes]:
    """The entries of an archive that a reader looks at, with blobs zeroed and JSON without its notes."""
    with zipfile.ZipFile(path) as archive:
        for entry in archive.namelist():
            name, data = entry.partition("/")[2], archive.read(entry)
            if name.endswith(".debug_pkl") or "sample_inputs" in name:
                continue
            if name.endswith(".json"):
                data = json.dumps(json.loads(data, object_hook=without_notes)).encode()
            elif name.startswith(("data/", "constants/")):
                data = bytes(len(data))
            yield name.encode() + b"\n" + data.replace(b"\xfe", b"\xfd")


def without_notes(fields: dict[str, object]) -> dict[str, object]:
    return {key: value for key, value in fields.items() if key not in ("stack_trace", "from_node", "torch_fn")}


def seeds(models: list[Path]) -> Iterator[tuple[str, bytes]]:
    chance = random.Random(0)
    for path in models:
        data = path.read_bytes()
        if path.suffix == ".pt":
            contents = b"\xfe".join(entries(path))
            yield "torchscript" if b"constants.pkl" in contents else "pickle", b"\1" + contents
            continue
        yield path.suffix[1:], b"\0" + data
        if path.suffix != ".tflite":
            yield path.suffix[1:], b"\2" + chance.randbytes(TAMPERING) + data
        yield "save", b"\0" + data
        if path.suffix == ".pt2":
            yield from ((target, b"\1" + b"\xfe".join(entries(path))) for target in ("pt2", "save"))
    for text in EXPRESSIONS:
        yield from (("expression", check + text.encode()) for check in (b"\0", b"\2"))
    for target, checks in GENERATED.items():
        yield from ((target, bytes([check]) + chance.randbytes(300)) for check in range(checks))


def main() -> None:
    fixtures = (HERE.parent / "tests" / "fixtures").glob("*/*")
    given = [*sorted(fixtures), *map(Path, sys.argv[1:])]
    models = [path for path in given if path.suffix in (".pt2", ".onnx", ".pt", ".tflite")]
    for target, data in seeds(models):
        if len(data) <= LARGEST:
            folder = HERE / "corpus" / target
            folder.mkdir(parents=True, exist_ok=True)
            (folder / hashlib.sha1(data).hexdigest()).write_bytes(data)


if __name__ == "__main__":
    main()

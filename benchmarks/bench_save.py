"""Saving a model against copying its files, and the resident memory that saving adds, past 4 GiB too."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import onnx
from inputs import write_with_buffers
from measure import Figure, ratio

import tensorplan as tp

MIB = 1 << 20
BLOCK = os.urandom(MIB)

# The peak is reset after opening, which is measured by itself elsewhere.
MEASURE = """
import re, sys, tensorplan as tp
def status(field):
    return int(re.search(field + r":\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024
model = tp.load(sys.argv[1])
open("/proc/self/clear_refs", "w").write("5")
before = status("VmRSS")
model.save(sys.argv[2])
print(status("VmHWM") - before)
"""


def write_pt2(path: Path, sizes: list[int]) -> None:
    """The example model, with more buffers of so many MiB."""
    write_with_buffers(path, {f"large_{index}": [BLOCK] * size for index, size in enumerate(sizes)})


def empty_onnx() -> onnx.ModelProto:
    return onnx.parser.parse_model('<ir_version: 10, opset_import: ["" : 20]> g (float x) => (float y) { y = Neg(x) }')


def weight(index: int, size: int) -> onnx.TensorProto:
    return onnx.TensorProto(name=f"large_{index}", data_type=onnx.TensorProto.FLOAT, dims=[size * MIB // 4])


def write_onnx(path: Path, sizes: list[int]) -> None:
    """Messages that follow each other are read as one, so only one weight is in memory at a time."""
    with path.open("wb") as file:
        file.write(empty_onnx().SerializeToString())
        for index, size in enumerate(sizes):
            piece = onnx.ModelProto(graph=onnx.GraphProto(initializer=[weight(index, size)]))
            piece.graph.initializer[0].raw_data = BLOCK * size
            file.write(piece.SerializeToString())


def write_external(path: Path, sizes: list[int]) -> None:
    model = empty_onnx()
    with path.with_suffix(".bin").open("wb") as data:
        for index, size in enumerate(sizes):
            tensor = weight(index, size)
            tensor.data_location = onnx.TensorProto.EXTERNAL
            tensor.external_data.add(key="location", value=Path(data.name).name)
            tensor.external_data.add(key="offset", value=str(data.tell()))
            model.graph.initializer.append(tensor)
            data.writelines([BLOCK] * size)
    path.write_bytes(model.SerializeToString())


class NewFolder:
    """A folder that `fill` writes. It is deleted when it is freed, which is outside the timing."""

    def __init__(self, fill: Callable[[Path], object]) -> None:
        self.path = Path(tempfile.mkdtemp())
        fill(self.path)

    def __del__(self) -> None:
        shutil.rmtree(self.path)


def measured(name: str, write: Callable[[Path, list[int]], None], sizes: list[int], *, timed: bool) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        source, saved = Path(folder, "source"), Path(folder, "saved")
        write(source, sizes)
        added = float(subprocess.check_output([sys.executable, "-c", MEASURE, source, saved]))
        for index in (0, len(sizes) - 1):
            if tp.load(saved).weights[f"large_{index}"][-MIB // 4 :].tobytes() != BLOCK:
                raise AssertionError(f"{name}: weight {index} was not saved as it was")
        yield Figure(f"resident MiB added by saving {name}", added, 100, f"{sum(sizes) / 1024:.2f} GiB of weights")
        if not timed:
            return
        model = tp.load(source)
        files = model.files
        save = partial(NewFolder, lambda target: model.save(target / "model"))
        copy = partial(NewFolder, lambda target: [shutil.copyfile(file, target / file.name) for file in files])
        yield ratio(f"saving {name} / copying its files", save, copy, 2, pairs=7)


def figures() -> Iterator[Figure]:
    half_gib = [4] * 128
    yield from measured("a .pt2", write_pt2, half_gib, timed=True)
    yield from measured("an ONNX model", write_onnx, half_gib, timed=True)
    yield from measured("an ONNX model with external data", write_external, half_gib, timed=True)
    yield from measured("a .pt2 with a weight past 4 GiB", write_pt2, [4100, 4], timed=False)
    yield from measured("an ONNX model that outgrows one file", write_onnx, [32] * 65, timed=False)
    yield from measured("external data past 4 GiB", write_external, [4100, 4], timed=False)

"""How the time and memory of load, shapes and plan grow from 10,000 to 1,000,000 nodes, on generated ONNX graphs."""

import itertools
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import onnx
from measure import Figure

SIZES = (10_000, 100_000, 1_000_000)
STAGES = ("load", "shapes", "plan")

# Each run is a process of its own, so that its peak memory is its own.
RUN = """
import json, sys, time, tensorplan as tp
def peak():
    return next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith("VmHWM"))
base, model, found = peak(), None, []
for stage in (lambda: tp.load(sys.argv[1]), lambda: model.facts(), lambda: model.plan(dims={"n": 8})):
    start = time.process_time()
    result = stage()
    found.append((time.process_time() - start, peak() - base))
    model = model or result
print(json.dumps(found))
"""

Nodes = Iterator[tuple[str, list[int]]]
"""Each node's operator and inputs. Value 0 is the graph's input, 1 a weight, and node `i` gives value `i + 2`."""


def chain(count: int) -> Nodes:
    yield "Relu", [0]
    yield from (("Relu", [last]) for last in range(2, count + 1))


def fan(count: int) -> Nodes:
    yield from itertools.repeat(("Relu", [0]), count - 1)
    yield "Sum", list(range(2, count + 1))


def diamonds(count: int) -> Nodes:
    for new in range(2, count, 3):
        top = new - 1 if new > 2 else 0
        yield from (("Relu", [top]), ("Neg", [top]), ("Add", [new, new + 1]))


def transformer(count: int) -> Nodes:
    for q in range(2, count, 12):
        x = q - 1 if q > 2 else 0
        yield from itertools.repeat(("MatMul", [x, 1]), 3)
        yield from (("Transpose", [q + 1]), ("MatMul", [q, q + 3]), ("Softmax", [q + 4]), ("MatMul", [q + 5, q + 2]))
        yield from (
            ("Add", [x, q + 6]),
            ("MatMul", [q + 7, 1]),
            ("Relu", [q + 8]),
            ("MatMul", [q + 9, 1]),
            ("Add", [q + 7, q + 10]),
        )


def write(path: Path, nodes: Nodes) -> None:
    describe = onnx.helper.make_tensor_value_info
    weight = onnx.helper.make_tensor("v1", onnx.TensorProto.FLOAT, [64, 64], bytes(4 * 64 * 64), raw=True)
    model = onnx.helper.make_model(
        onnx.helper.make_graph([], "scale", [describe("v0", onnx.TensorProto.FLOAT, ["n", 64])], [], [weight])
    )
    for value, (op, inputs) in enumerate(nodes, 2):
        model.graph.node.add(op_type=op, input=[f"v{index}" for index in inputs], output=[f"v{value}"])
    model.graph.output.append(describe(model.graph.node[-1].output[0], onnx.TensorProto.FLOAT, None))
    path.write_bytes(model.SerializeToString())


def cost(path: Path) -> list[tuple[float, float]]:
    """For each stage, the least of three runs: its CPU seconds, and the peak memory up to its end."""
    runs = [
        json.loads(subprocess.run([sys.executable, "-c", RUN, path], capture_output=True, check=True).stdout)
        for _ in range(3)
    ]
    return [(min(run[0] for run in stage), min(run[1] for run in stage)) for stage in zip(*runs, strict=True)]


def figures(_corpus: Path) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "scale.onnx")
        for family in (chain, fan, diamonds, transformer):
            costs = []
            for count in SIZES:
                write(path, family(count))
                costs.append(cost(path))
            for stage, measured in zip(STAGES, zip(*costs, strict=True), strict=True):
                times, memory = zip(*measured, strict=True)
                for what, series, unit in (("time", times, "s"), ("memory", [kib / 1024 for kib in memory], "MiB")):
                    growth = max(larger / smaller for smaller, larger in itertools.pairwise(series))
                    detail = f"{', '.join(f'{amount:.3g}' for amount in series)} {unit}"
                    yield Figure(
                        f"{family.__name__}: {what} of {stage}, greatest growth per tenfold", growth, 15, detail
                    )

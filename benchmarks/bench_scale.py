"""How the time and memory of load, shapes and plan grow from 10,000 to 1,000,000 nodes, on generated ONNX graphs."""

import itertools
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import onnx
from measure import Figure

SIZES = (10_000, 100_000, 1_000_000)
ROUNDS = 5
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


def cost(path: Path) -> list[list[float]]:
    """For each stage: its CPU seconds, and the peak MiB up to its end."""
    done = subprocess.run([sys.executable, "-c", RUN, path], capture_output=True, check=True)
    return [[seconds, kib / 1024] for seconds, kib in json.loads(done.stdout)]


def growth(name: str, rounds: list[list[float]], unit: str) -> Figure:
    """Each round has an amount for each size. A machine's speed drifts, so only amounts of one round are compared."""
    steps = zip(*([larger / smaller for smaller, larger in itertools.pairwise(row)] for row in rounds), strict=True)
    amounts = ", ".join(f"{statistics.median(column):.3g}" for column in zip(*rounds, strict=True))
    return Figure(f"{name}, greatest growth per tenfold", max(map(statistics.median, steps)), 15, f"{amounts} {unit}")


def figures() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{count}.onnx") for count in SIZES]
        for family in (chain, fan, diamonds, transformer):
            for path, count in zip(paths, SIZES, strict=True):
                write(path, family(count))
            rounds = [[cost(path) for path in paths] for _ in range(ROUNDS)]
            for place, stage in enumerate(STAGES):
                for column, (what, unit) in enumerate((("time", "s"), ("memory", "MiB"))):
                    amounts = [[run[place][column] for run in runs] for runs in rounds]
                    yield growth(f"{family.__name__}: {what} of {stage}", amounts, unit)

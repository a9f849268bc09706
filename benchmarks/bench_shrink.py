"""Real memory and CPU time before and after shrinking, in stock ONNX Runtime and PyTorch. It draws docs/shrink.svg.

An ONNX model has a second baseline: the original with ONNX Runtime's memory pattern and reuse off.
"""

import statistics
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from measure import Figure
from workloads import WORKLOADS, Workload, model_path

import tensorplan as tp

CHART = Path(__file__).parents[1] / "docs" / "shrink.svg"
MIB = 2**20
ROUNDS = 3
FRUGAL = {"enable_mem_pattern": False, "enable_mem_reuse": False}


@dataclass(frozen=True)
class Result:
    workload: Workload
    before: tp.Measurement
    after: tp.Measurement
    frugal: tp.Measurement | None
    cpu_ratio: float
    shrink_seconds: float


def run(workload: Workload) -> Result:
    """The two files run in turn. The memory is that of the round whose shrunk file had the median peak."""

    def measure(model: tp.Model, options: dict[str, bool] | None = None) -> tp.Measurement:
        return model.measure(workload.shapes, threads=1, alternatives=False, session_options=options)

    source = model_path(workload.file)
    start = time.process_time()
    original = tp.load(source)
    shrunk = original.shrink(workload.shapes)
    shrink_seconds = time.process_time() - start
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, workload.file)
        shrunk.model.save(path, shrunk.plan)
        rounds = [(measure(original), measure(tp.load(path))) for _ in range(ROUNDS)]
    cpu_ratio = statistics.median(after.cpu_seconds / before.cpu_seconds for before, after in rounds)
    before, after = sorted(rounds, key=lambda pair: pair[1].peak_bytes)[ROUNDS // 2]
    frugal = measure(original, FRUGAL) if original.format == "onnx" else None
    return Result(workload, before, after, frugal, cpu_ratio, shrink_seconds)


def describe(result: Result) -> Iterator[Figure]:
    def change(name: str, old: int, new: int, target: float | None = None) -> Figure:
        gain = "" if target is None else f", {old / new:.1f} times lower"
        return Figure(name, new / old, target, f"{old / MIB:.1f} to {new / MIB:.1f} MiB{gain}")

    before = result.before
    after = result.after
    title = f"{result.workload.title}: real peak, after / before"
    yield change(title, before.peak_bytes, after.peak_bytes, 1 / result.workload.least_gain)
    if result.frugal:
        yield change("  the same against pattern and reuse off", result.frugal.peak_bytes, after.peak_bytes, 1)
    yield change("  planned arena", before.plan.arena_bytes, after.plan.arena_bytes)
    yield change("  loaded model", before.loaded_bytes, after.loaded_bytes)
    yield change("  loaded model, inputs and peak", before.total_bytes, after.total_bytes, 1)
    yield change("  peak while loading", before.load_peak_bytes, after.load_peak_bytes)
    yield Figure("  CPU time", result.cpu_ratio, 1.15, f"{before.cpu_seconds:.3g} s before")
    if result.frugal:
        yield Figure("  CPU time of pattern and reuse off, one round", result.frugal.cpu_seconds / before.cpu_seconds)
    yield Figure("  CPU seconds to open and shrink", result.shrink_seconds, 1)


def draw(results: list[Result]) -> None:
    """Two bars for each workload, each the loaded model and inputs with the peak of running stacked on them."""
    from matplotlib import figure, rc_context

    chart = figure.Figure(figsize=(8, 4.4), layout="constrained")
    axes = chart.subplots()
    sides = [
        ("Working memory before", "#d9822b", -0.2, [result.before for result in results]),
        ("After shrinking", "#1f6fb2", 0.2, [result.after for result in results]),
    ]
    legend = {}
    for label, colour, shift, runs in sides:
        rows = [row + shift for row in range(len(runs))]
        held = [(each.total_bytes - each.peak_bytes) / MIB for each in runs]
        peaks = [each.peak_bytes / MIB for each in runs]
        legend["Loaded model and inputs"] = axes.barh(rows, held, 0.36, color="#c9ced4")
        legend[label] = axes.barh(rows, peaks, 0.36, left=held, color=colour)
        sums = [f"{base:.0f} + {peak:.0f}" for base, peak in zip(held, peaks, strict=True)]
        axes.bar_label(legend[label], sums, padding=3, fontsize=8)
    axes.set_yticks(range(len(results)), [result.workload.title for result in results])
    axes.set_ylim(len(results) - 0.5, -0.5)
    axes.set_xlabel("Resident MiB, in ONNX Runtime unless it says PyTorch")
    axes.margins(x=0.12)
    axes.spines[["top", "right"]].set_visible(False)
    chart.legend(legend.values(), legend, loc="outside upper center", ncols=3, frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "tensorplan"}):
        chart.savefig(CHART, metadata={"Date": None, "Creator": None})


def figures() -> Iterator[Figure]:
    results = []
    for workload in WORKLOADS:
        results.append(run(workload))
        yield from describe(results[-1])
    draw(results)

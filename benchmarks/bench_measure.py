"""Each workload's arena beside its real peak, and `measure` against the corpus's own script for the same figure."""

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from measure import Figure
from workloads import WORKLOADS, model_path

import tensorplan as tp


def figures(corpus: Path) -> Iterator[Figure]:
    for workload in WORKLOADS:
        path = model_path(workload.file)
        found = tp.load(path).measure(workload.shapes, threads=1, alternatives=False)
        command = [sys.executable, corpus / "real" / "run.py", path, json.dumps(workload.shapes)]
        peer = json.loads(subprocess.check_output(command))
        amounts = {
            "arena": found.plan.arena_bytes,
            "peak": found.peak_bytes,
            "weights": found.plan.footprint.weights,
            "loaded": found.loaded_bytes,
            "loading": found.load_peak_bytes,
        }
        detail = ", ".join(f"{label} {size / 2**20:.1f}" for label, size in amounts.items())
        over = found.peak_bytes / found.plan.arena_bytes
        yield Figure(f"{workload.title}: real peak over the arena", over, None, detail)
        apart = max(abs(found.peak_bytes / peer["peak"] - 1), abs(found.loaded_bytes / peer["loaded"] - 1))
        yield Figure("  share by which measure differs from the corpus's run.py", apart, 0.1)

"""Each workload's arena beside its real peak, and `measure` against the corpus's own script for the same figure.

The workloads are in `real/workloads.json` of the corpus. Their models, which `real/make_models.py` makes, are
in the folder that `TENSORPLAN_MODELS` names, or else beside that file.
"""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from measure import Figure

import tensorplan as tp


def figures(corpus: Path) -> Iterator[Figure]:
    real = corpus / "real"
    models = Path(os.environ.get("TENSORPLAN_MODELS", real))
    for name, workload in json.loads((real / "workloads.json").read_text()).items():
        path = models / workload["file"]
        if not path.exists():
            print(f"{name}: left out, since {path} is not there")
            continue
        found = tp.load(path).measure(workload["shapes"], threads=1, alternatives=False)
        command = [sys.executable, real / "run.py", path, json.dumps(workload["shapes"])]
        peer = json.loads(subprocess.check_output(command, env=os.environ | {"ORT_DISABLE_TELEMETRY": "1"}))
        amounts = {
            "arena": found.plan.arena_bytes,
            "peak": found.peak_bytes,
            "weights": found.plan.footprint.weights,
            "loaded": found.loaded_bytes,
            "loading": found.load_peak_bytes,
        }
        detail = ", ".join(f"{label} {size / 2**20:.1f}" for label, size in amounts.items())
        yield Figure(f"{name}: real peak over the arena", found.peak_bytes / found.plan.arena_bytes, None, detail)
        apart = max(abs(found.peak_bytes / peer["peak"] - 1), abs(found.loaded_bytes / peer["loaded"] - 1))
        yield Figure(f"{name}: share by which measure differs from run.py", apart, 0.1)

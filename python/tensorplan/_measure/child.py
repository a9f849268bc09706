"""The child process: it imports one runtime, loads one file, runs it, and leaves its figures in a folder."""

import ctypes
import importlib
import json
import os
import pickle
import signal
import statistics
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from tensorplan._measure.memory import Memory

# ONNX Runtime allocates its memory pattern in the second run, and uses it in the third.
_RUNS = 3
_PR_SET_PDEATHSIG = 1
_PR_SET_THP_DISABLE = 41


class Request(NamedTuple):
    runtime: str
    path: str
    files: list[str]
    """Those that the model reads, its own too."""
    program: str | None
    threads: int | None
    session_options: Mapping[str, bool]
    keep_outputs: bool


class Session:
    """A file that a runtime has loaded. A module `in_NAME` has a subclass of this name, and the runtime's `VERSION`."""

    def __init__(self, request: Request) -> None:
        raise NotImplementedError

    def run(self, inputs: Mapping[str, Any]) -> Any:
        """One call, on numpy arrays and integers by input name."""
        raise NotImplementedError

    def arrays(self, results: Any) -> list[Any]:
        """What `run` gave, as a flat list of numpy arrays."""
        raise NotImplementedError

    def figures(self) -> dict[str, int]:
        """Figures of a `Run` that the runtime knows better than the system does."""
        return {}


def _measure(request: Request, folder: Path) -> dict[str, Any]:
    module = importlib.import_module(f"tensorplan._measure.in_{request.runtime}")
    memory = Memory()
    memory.held()
    runtime_bytes = memory.resident(os.getpid())
    with (folder / "inputs").open("rb") as file:
        inputs = pickle.load(file)

    before = memory.held()
    memory.start()
    started = time.perf_counter()
    session: Session = module.Session(request)
    load_seconds = time.perf_counter() - started
    load_peak = memory.peak()
    loaded = max(0, memory.held() - before)

    wall: list[float] = []
    cpu: list[float] = []
    memory.start()
    for _ in range(_RUNS):
        # The results of one run are let go before the next starts.
        results = None
        started = time.perf_counter()
        cpu_started = time.process_time()
        results = session.run(inputs)
        cpu.append(time.process_time() - cpu_started)
        wall.append(time.perf_counter() - started)
    peak = memory.peak()
    loaded += memory.mapped(request.files)

    if request.keep_outputs:
        with (folder / "outputs").open("wb") as file:
            pickle.dump(session.arrays(results), file, pickle.HIGHEST_PROTOCOL)
    return {
        "version": str(module.VERSION),
        "runtime_bytes": runtime_bytes,
        "load_peak_bytes": max(load_peak, loaded),
        "loaded_bytes": loaded,
        "input_bytes": sum(getattr(given, "nbytes", 0) for given in inputs.values()),
        "peak_bytes": peak,
        "load_seconds": load_seconds,
        # The first run warms up.
        "seconds": statistics.median(wall[1:]),
        "cpu_seconds": statistics.median(cpu[1:]),
    } | session.figures()


def main() -> None:
    folder = Path(sys.argv[1])
    if sys.platform == "linux":
        prctl = ctypes.CDLL(None).prctl
        prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
        # Huge pages would round every figure up.
        prctl(_PR_SET_THP_DISABLE, 1, 0, 0, 0)
    try:
        answer = _measure(Request(**json.loads((folder / "request").read_text())), folder)
    except Exception as error:
        answer = {"error": f"{type(error).__name__}: {error}"}
    (folder / "answer").write_text(json.dumps(answer))
    # Taking a runtime down can take longer than the runs did.
    os._exit(0)

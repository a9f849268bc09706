"""Running one file in a fresh child, which is ended if it takes too much memory or time, or if the caller stops."""

import json
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tensorplan._errors import FileError, RunError, UsageError
from tensorplan._files import StrPath
from tensorplan._measure.child import Request
from tensorplan._measure.memory import Memory
from tensorplan._measure.runtimes import Runtime, runtime_for
from tensorplan._text import format_bytes

if TYPE_CHECKING:
    from tensorplan._model import Model

_TIMEOUT_SECONDS = 600
_POLL_SECONDS = 0.01
_LAST_LINES = 4
_START = "import sys; sys.path[:] = sys.argv[2:]; from tensorplan._measure.child import main; main()"


@dataclass(frozen=True)
class Run:
    """What a runtime took for a file. Each count of bytes is of resident memory."""

    runtime: str
    version: str
    threads: int | None
    """None is the runtime's own choice."""
    session_options: Mapping[str, bool]
    """Those that were not left at their defaults."""
    runtime_bytes: int
    """Python and the imported runtime, before the model is loaded. No other figure includes them."""
    load_peak_bytes: int
    """The most that loading took."""
    loaded_bytes: int
    """What the loaded model holds."""
    input_bytes: int
    peak_bytes: int
    """The most that running added to the loaded model and the inputs."""
    load_seconds: float
    seconds: float
    """The median time of a run, leaving out the first."""
    cpu_seconds: float
    """The same in CPU time, over all threads."""

    @property
    def total_bytes(self) -> int:
        """The loaded model, its inputs and the peak of running."""
        return self.loaded_bytes + self.input_bytes + self.peak_bytes


class OverCapError(RunError):
    """The child was ended for the memory that it took."""


def spare_bytes() -> int:
    """The most that a child is ever allowed."""
    return Memory.available() * 4 // 5


@dataclass(frozen=True)
class Runner:
    """A runtime with its settings."""

    runtime: Runtime
    threads: int | None = None
    session_options: Mapping[str, bool] = field(default_factory=dict)
    timeout: float = _TIMEOUT_SECONDS

    def __post_init__(self) -> None:
        if self.threads is not None and not (isinstance(self.threads, int) and 1 <= self.threads <= 4096):
            raise UsageError(f"threads must be a whole number from 1 to 4096, not {self.threads!r}")
        if not (isinstance(self.timeout, int | float) and self.timeout > 0):
            raise UsageError(f"the timeout must be a number of seconds above 0, not {self.timeout!r}")
        for name, value in self.session_options.items():
            if name not in self.runtime.savers:
                known = ", ".join(self.runtime.savers) or "none"
                raise UsageError(f"{name!r} cannot be set for {self.runtime.title}; the options that can are {known}")
            if not isinstance(value, bool):
                raise UsageError(f"{name} must be true or false, not {value!r}")

    def run(
        self,
        files: Sequence[StrPath],
        inputs: Mapping[str, Any],
        *,
        program: str | None = None,
        cap: int | None = None,
        outputs: list[Any] | None = None,
    ) -> Run:
        """Load the first of a model's `files` and run it, in a process that may have `cap` bytes resident in all.

        The last run's results are appended to `outputs` as arrays. Raises `RunError` with the runtime's own message.
        """
        paths = [os.path.abspath(file) for file in files]
        options = dict(self.session_options)
        name = self.runtime.name
        request = Request(name, paths[0], paths, program, self.threads, options, outputs is not None)
        try:
            with tempfile.TemporaryDirectory(prefix="tensorplan-") as scratch:
                folder = Path(scratch)
                (folder / "request").write_text(json.dumps(request._asdict()))
                with (folder / "inputs").open("wb") as file:
                    pickle.dump(dict(inputs), file, pickle.HIGHEST_PROTOCOL)
                figures = self._ask(folder, min(cap or sys.maxsize, spare_bytes()))
                if outputs is not None:
                    with (folder / "outputs").open("rb") as kept:
                        outputs += pickle.load(kept)
        except OSError as error:
            raise FileError(f"cannot run {self.runtime.title} in a child process: {error}") from error
        return Run(name, threads=self.threads, session_options=options, **figures)

    def _ask(self, folder: Path, cap: int) -> dict[str, Any]:
        title = self.runtime.title
        # The child imports what this process would, and nothing from the working directory that this one would not.
        command = [sys.executable, "-P", "-c", _START, str(folder), *map(str, sys.path)]
        environment = os.environ | {"ORT_DISABLE_TELEMETRY": "1", **self.runtime.environment}
        deadline = time.monotonic() + self.timeout
        with (folder / "log").open("wb") as log:
            child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=environment)
        try:
            while child.poll() is None:
                if Memory.resident(child.pid) > cap:
                    raise OverCapError(f"{title} was stopped on taking more than {format_bytes(cap)}{_said(folder)}")
                if time.monotonic() > deadline:
                    raise RunError(f"{title} was stopped after the timeout of {self.timeout:g} s{_said(folder)}")
                time.sleep(_POLL_SECONDS)
        finally:
            child.kill()
            child.wait()
        if child.returncode or not (folder / "answer").exists():
            raise RunError(f"{title} {_ending(child.returncode)}{_said(folder)}")
        answer: dict[str, Any] = json.loads((folder / "answer").read_text())
        if "error" in answer:
            raise RunError(f"{title} failed: {' '.join(answer['error'].split())}{_said(folder, answer['error'])}")
        return answer


def runner_for(
    model: "Model",
    runtime: str | None = None,
    threads: int | None = None,
    session_options: Mapping[str, bool] | None = None,
    timeout: float | None = None,
) -> Runner:
    """A runner for a model's format, with defaults for whatever is None."""
    seconds = _TIMEOUT_SECONDS if timeout is None else timeout
    return Runner(runtime_for(model.format, runtime), threads, session_options or {}, timeout=seconds)


def _ending(status: int) -> str:
    with suppress(ValueError):
        return f"was killed by {signal.Signals(-status).name}"
    return f"exited with status {status}"


def _said(folder: Path, known: str = "") -> str:
    """The end of what the child printed. PyTorch logs the cause of a failed load, and raises only a pointer to it."""
    lines = (folder / "log").read_text(errors="replace").splitlines()
    if known:
        lines = lines[-1:] if "warnings above" in known else []
    last = " ".join(" ".join(lines[-_LAST_LINES:]).split())
    return f"; it printed: {last[-1000:]}" if last else ""

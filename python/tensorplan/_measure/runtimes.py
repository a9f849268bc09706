"""The runtimes that a file can be measured in. Each has a row here, and a module `in_NAME` that the child imports."""

from collections.abc import Mapping
from importlib.util import find_spec
from typing import NamedTuple

from tensorplan._errors import UnsupportedError, UsageError


class Runtime(NamedTuple):
    name: str
    """The package that it is imported as."""
    title: str
    format: str
    distribution: str
    """What pip installs it as."""
    environment: Mapping[str, str] = {}
    """Set in the child before the runtime is imported."""
    savers: tuple[str, ...] = ()
    """Session options that can save memory when they are off, in the order in which to try them."""
    resizes: bool = True
    """Whether it takes inputs of other sizes than the file's."""


RUNTIMES = {
    runtime.name: runtime
    for runtime in (
        Runtime(
            "onnxruntime",
            "ONNX Runtime",
            "onnx",
            "onnxruntime",
            savers=("enable_mem_pattern", "enable_mem_reuse", "enable_cpu_mem_arena"),
        ),
        # glibc moves its threshold as blocks are freed, and PyTorch's peak then varies twofold between runs.
        Runtime("torch", "PyTorch", "pt2", "torch", {"MALLOC_MMAP_THRESHOLD_": "131072"}),
        Runtime("tflite_micro", "TFLite Micro", "tflite", "tflite-micro", resizes=False),
    )
}


def runtime_for(file_format: str, name: str | None = None) -> Runtime:
    """The installed runtime that runs files of this format. A `name` must be that runtime's."""
    if name is not None and name not in RUNTIMES:
        raise UsageError(f"there is no runtime {name!r}; the runtimes are {', '.join(RUNTIMES)}")
    runtime = next((runtime for runtime in RUNTIMES.values() if runtime.format == file_format), None)
    if runtime is None:
        formats = ", ".join(runtime.format for runtime in RUNTIMES.values())
        raise UnsupportedError(f"a {file_format} file cannot be measured; the formats that can are {formats}")
    if name not in (None, runtime.name):
        raise UsageError(f"{name} does not run {file_format} files: choose {runtime.name}")
    if find_spec(runtime.name) is None:
        raise UnsupportedError(f"{runtime.title} is not installed: pip install {runtime.distribution}")
    return runtime

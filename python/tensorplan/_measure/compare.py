"""A rewritten model against its original, in their stock runtime and on the same inputs."""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tensorplan._measure.inputs import all_nodes, make_inputs
from tensorplan._measure.measurement import Announce, files_of
from tensorplan._measure.process import Run, Runner
from tensorplan._text import format_bytes

if TYPE_CHECKING:
    from tensorplan._model import Model
    from tensorplan._plan import Plan
    from tensorplan._shrink import Shrunk

# Pieces change the order of sums and what a runtime fuses, so results differ by rounding.
_TOLERANCE = 1e-4
_HALF_TOLERANCES = {"float16": 1e-2, "bfloat16": 5e-2}
_QUANTISED_TOLERANCE = 5e-2
# Two runs of one file differ by up to this share of the peak, and this many bytes.
_NOISE_SHARE = 0.02
_NOISE_BYTES = 512 * 1024


class Comparison(NamedTuple):
    before: Run
    after: Run
    difference: float
    """The greatest, as a share of its output's largest element. Infinite where no rounding explains it."""
    tolerance: float
    fault: str | None


def compare(
    original: "Model", shrunk: "Shrunk", runner: Runner, tolerance: float | None, announce: Announce
) -> Comparison:
    # TFLite Micro's kernels round alike in pieces, and its arena is counted to the byte.
    is_exact = original.format == "tflite"
    if tolerance is None:
        tolerance = 0.0 if is_exact else _tolerance(original, shrunk.before)
    inputs = make_inputs(original, shrunk.before)
    expected: list[Any] = []
    found: list[Any] = []
    announce(f"running the original in {runner.runtime.title}")
    with files_of(original) as files:
        before = runner.run(files, inputs, program=original._program, outputs=expected)
    announce(f"running the shrunk model in {runner.runtime.title}")
    with files_of(shrunk.model, shrunk.plan) as files:
        after = runner.run(files, inputs, outputs=found)

    difference = max(map(_difference, expected, found), default=0.0) if len(expected) == len(found) else math.inf
    noise = 0 if is_exact else _NOISE_SHARE * before.peak_bytes + _NOISE_BYTES
    fault = None
    if math.isinf(difference):
        fault = "the results differ by more than rounding"
    elif difference > tolerance:
        fault = f"the results differ by {difference:.2g} of their largest value, and the tolerance is {tolerance:g}"
    elif after.peak_bytes > before.peak_bytes + noise:
        fault = f"the real peak rises from {format_bytes(before.peak_bytes)} to {format_bytes(after.peak_bytes)}"
    return Comparison(before, after, difference, tolerance, fault)


def _tolerance(model: "Model", plan: "Plan") -> float:
    if any("quantize" in node.op.lower() for node in all_nodes(model.graph)):
        return _QUANTISED_TOLERANCE
    return max((_HALF_TOLERANCES.get(placed.dtype, _TOLERANCE) for placed in plan.values.values()), default=_TOLERANCE)


def _difference(expected: NDArray[Any], found: NDArray[Any]) -> float:
    if (expected.shape, expected.dtype) != (found.shape, found.dtype):
        return math.inf
    if expected.dtype.kind not in "fc":
        return 0.0 if np.array_equal(expected, found) else math.inf
    finite = np.isfinite(expected) & np.isfinite(found)
    if not np.array_equal(expected[~finite], found[~finite], equal_nan=True):
        return math.inf
    wide = np.promote_types(expected.dtype, np.float32)
    apart = float(np.abs(np.subtract(expected[finite], found[finite], dtype=wide)).max(initial=0))
    largest = float(np.abs(expected[finite]).max(initial=0))
    return apart / largest if largest else math.inf if apart else 0.0

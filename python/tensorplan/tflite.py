"""What is particular to `.tflite` files and TFLite Micro. They are loaded, planned and saved like any other model."""

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from tensorplan._core import tflite as _native
from tensorplan._errors import Error
from tensorplan._model import Model
from tensorplan._plan import Plan, native_plan

__all__ = ["Quantization", "Report", "SignatureDef", "quantization", "report", "signatures"]


@dataclass(frozen=True)
class Report:
    """What TFLite Micro needs for a saved model, beside the original: its reference kernels, on a 64-bit host."""

    stored: Literal["plan", "order", "unchanged", "already_planned"]
    """An order with an offline plan, an order alone, or for one of two reasons the original's bytes."""
    stock_head_bytes: int
    """The head of the arena, which holds tensors and scratch, for the original file."""
    head_bytes: int
    tail_growth_bytes: int
    """What is added to the tail, which holds the runtime's records of each tensor and operator."""
    arena_change_bytes: int
    """What is added to the smallest working arena. A gain is negative."""
    arena_bytes: int | None
    """An estimate of that arena, unless the model has state or an operator whose tail is not known."""
    new_operators: list[str]
    """The builtin operators that the saved file calls and the original does not."""
    resolver_lines: list[str]
    """A line of C++ for each of those, which registers it."""
    stock_file_bytes: int
    file_bytes: int


@dataclass(frozen=True)
class Quantization:
    """A real number is `scale * (integer - zero_point)`."""

    scales: list[float]
    zero_points: list[int]
    axis: int | None
    """The axis of the channels, if there are several scales."""


@dataclass(frozen=True)
class SignatureDef:
    """A named way to call the model. Its key, given to `load` as the program, reads its subgraph."""

    key: str
    subgraph: int
    inputs: dict[str, int]
    """The signature's name for each input, with the index of its tensor in the file."""
    outputs: dict[str, int]


def report(model: Model, plan: Plan) -> Report:
    """What `model.save(path, plan)` would store, and what that does to the arena."""
    fields, lines = _native.report(model._native, native_plan(plan))
    return Report(**json.loads(fields), resolver_lines=lines)


def _overhead(model: Model, plan: Plan) -> int:
    """What TFLite Micro's arena holds beyond the plan's, counted as `Model.shrink` counts it against a budget.

    A model of another format has none, nor has a plan that TFLite Micro cannot follow, which is for another runtime.
    """
    if model.format == "tflite":
        with suppress(Error):
            found = report(model, plan)
            return max((found.arena_bytes or found.stock_head_bytes + found.arena_change_bytes) - plan.arena_bytes, 0)
    return 0


def quantization(model: Model, name: str) -> Quantization | None:
    """The scales and zero points of a top-level tensor, if it has any."""
    found = _native.quantization(model._native, name)
    return None if found is None else Quantization(*found)


def signatures(model: Model) -> list[SignatureDef]:
    """The file's signatures."""
    found = json.loads(_native.signatures(model._native))
    return [SignatureDef(each["key"], each["subgraph"], dict(each["inputs"]), dict(each["outputs"])) for each in found]

"""Rewriting a model so that its peak is computed in pieces."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tensorplan._core import shrink as _native
from tensorplan._options import Dims, PlanOptions, Shapes, native_options
from tensorplan._plan import Plan
from tensorplan._text import format_bytes

if TYPE_CHECKING:
    from tensorplan._model import Model


@dataclass(frozen=True)
class Region:
    """Nodes whose result is now computed in pieces."""

    result: str
    """The name of the tensor that the pieces make up."""
    axis: int
    """Its axis that is split."""
    pieces: int
    """How many there are at the given sizes."""
    rows: int
    """The most rows of the axis that one of them has."""
    looped: bool
    """Whether they are the trips of a loop, so that `rows` stays at other sizes. Otherwise `pieces` does."""
    nodes: int
    """How many of the original's nodes it has."""
    modules: tuple[str, ...]
    """The modules that those came from, in order."""
    added_work: float
    """Without its inner regions', as a share of the whole model's work."""
    inner: tuple["Region", ...]
    """The regions within each piece."""


@dataclass(frozen=True, repr=False)
class Shrunk:
    """The result of `Model.shrink`."""

    model: "Model"
    """It has the original's inputs, outputs and weights, and gives its results at every size."""
    plan: Plan
    """Its plan at the given sizes. Save the model with it, since PyTorch follows the file's order."""
    before: Plan
    """The original's plan at those sizes."""
    regions: tuple[Region, ...]
    added_work: float
    """As a share of the original's work. It ranks rewrites, and predicts no time."""
    unchanged: str | None
    """Why the model is as it was, if it is."""

    def __repr__(self) -> str:
        arenas = " to ".join(format_bytes(plan.arena_bytes) for plan in (self.before, self.plan))
        return f"Shrunk({arenas}, {len(self.regions)} regions)"


def _region(fields: dict[str, Any]) -> Region:
    fields.update(modules=tuple(fields["modules"]), inner=tuple(map(_region, fields["inner"])))
    return Region(**fields)


def shrink(
    original: "Model",
    sizes: tuple[Shapes | None, Dims | None, Dims | None],
    aim: tuple[int | None, float | None, Sequence[tuple[str, int, int, bool]]],
    options: PlanOptions,
) -> Shrunk:
    """`aim` ends in the regions that a test asks for, each within the last: result, axis, pieces, looped."""
    planning = native_options(original.graph, options)
    native, plan, before, rest = _native.shrink(original._native, sizes, planning, aim, options.get("progress"))
    regions, added_work, unchanged = json.loads(rest)
    model = original if unchanged else type(original)(native)
    found = tuple(map(_region, regions))
    return Shrunk(model, Plan(plan, model), Plan(before, original), found, added_work, unchanged)

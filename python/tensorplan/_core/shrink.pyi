from collections.abc import Callable, Sequence
from typing import Any

from tensorplan._core.model import Model, Plan
from tensorplan._options import Dims, Shapes

__all__ = ["shrink"]

def shrink(
    model: Model,
    sizes: tuple[Shapes | None, Dims | None, Dims | None],
    planning: tuple[str, Any, float],
    aim: tuple[int | None, float | None, Sequence[tuple[str, int, int, bool]]],
    progress: Callable[[str, float, int, int], object] | None,
) -> tuple[Model, Plan, Plan, str]: ...

"""What every call takes: sizes, the options of a plan, and the limits on a file."""

import json
import operator
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, TypedDict

from tensorplan._core.graph import Expr, Graph, Node
from tensorplan._core.model import complete_limits, default_options
from tensorplan._errors import UsageError
from tensorplan._text import parse_bytes

Size = int | str | Expr | range
"""A number, an expression of variables such as `"P + 1"`, or for a dynamic plan a range."""

Shapes = Mapping[str, Sequence[Size] | Size]
"""By input name or pattern: a tensor's dims, or an integer input's value."""

Dims = Mapping[str, Size]


class PlanOptions(TypedDict, total=False):
    """The keywords of `plan`, `fit` and `dynamic_plan`. Each that relies on the runtime is off by default.

    A `.tflite` model has one runtime, so its defaults are TFLite Micro's: 16, in place, and inputs in the arena.
    """

    order: str | Iterable[float] | Callable[[Node], float]
    """`memory` (the default), `file`, `depth_first`, `largest_first`, or a priority for each node, smallest first."""
    effort: float
    """Scales the searches' work budgets. The default is 1, and 0 searches nothing."""
    progress: Callable[[str, float, int, int], object] | None
    """Called during long searches with the stage, the share of its budget spent, the best bytes and the bound."""
    alignment: int
    """A power of two. The default is 64."""
    in_place: bool
    """Elementwise results may overwrite an input that dies at their node."""
    in_place_add: Iterable[str]
    """More operators whose kernels allow that."""
    in_place_remove: Iterable[str]
    """Operators whose kernels do not."""
    scratch: Mapping[str | int, int | str]
    """Workspace by operator, node name or node position: bytes, or a formula such as `4 * inputs[0].shape[2]**2`."""
    write_back: bool
    """A declared mutation is written straight into its state, where no later node reads the old value."""
    caller_outputs: Iterable[str]
    """Names or patterns of outputs that lie in the caller's memory."""
    inputs_in_arena: bool
    """The caller's inputs get buffers, which are reused after their last reader."""
    count_presumed_tied: bool
    """Weights of a meta export that are only presumed to be second names of others count as weights."""
    weight_nodes: Literal["run", "load", "fuse"]
    """Whether nodes that depend on weights alone run on every call, once at load, or fused into their consumers."""


def name_list(names: str | Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def check_progress(progress: Any) -> None:
    if progress is not None and not callable(progress):
        raise UsageError(f"progress must be a function, not {progress!r}")


def mentions(sizes: Shapes | None, variable: str) -> bool:
    """Whether any of these shapes, dims or bounds is written in terms of the variable."""
    return variable in re.findall(r"\w+", str([*(sizes or {}).values()]))


def _is_formula(size: object) -> bool:
    return isinstance(size, str) and not re.fullmatch(r"\s*(-?[0-9.]+\s*[A-Za-z]*)?\s*", size)


def native_options(graph: Graph, options: PlanOptions) -> tuple[str, Any, float]:
    """The options as the core takes them: those that a plan records as JSON, the order, and the effort."""
    defaults = zip(("alignment", "in_place", "inputs_in_arena"), default_options(graph), strict=True)
    recorded: dict[str, Any] = {**dict(defaults), **options}
    if unknown := sorted(recorded.keys() - PlanOptions.__annotations__.keys()):
        raise UsageError(f"there is no option {unknown[0]}; the options are {', '.join(PlanOptions.__annotations__)}")
    order, effort = recorded.pop("order", "memory"), recorded.pop("effort", 1.0)
    recorded.pop("progress", None)
    if callable(order):
        order = [order(node) for node in graph.nodes]
    try:
        for key in ("in_place_add", "in_place_remove", "caller_outputs"):
            recorded[key] = name_list(recorded.get(key, ()))
        scratch = {str(key): size for key, size in (recorded.get("scratch") or {}).items()}
        formulas = recorded["scratch_formulas"] = {key: size for key, size in scratch.items() if _is_formula(size)}
        recorded["scratch"] = {key: parse_bytes(size) for key, size in scratch.items() if key not in formulas}
        return json.dumps(recorded, default=operator.index), order if isinstance(order, str) else list(order), effort
    except (TypeError, AttributeError) as error:
        raise UsageError(f"an option has the wrong type: {error}") from error


class Limits:
    """Caps on the work and memory that one file can cause. Those that are not given keep their defaults."""

    inflated_bytes: int
    nesting_depth: int
    nodes: int
    rank: int
    expression_size: int
    pickle_size: int
    folded_elements: int

    def __init__(self, /, **caps: int) -> None:
        vars(self).update(json.loads(complete_limits(json.dumps(caps, default=repr))))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Limits) and vars(self) == vars(other)

    def __repr__(self) -> str:
        return f"Limits({', '.join(f'{name}={cap}' for name, cap in vars(self).items())})"


def native_limits(limits: Limits | None) -> str:
    return json.dumps(vars(limits), default=repr) if limits else "{}"

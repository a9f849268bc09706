"""Plans: for one size, for ranges of sizes, and for the largest size that fits a budget."""

import json
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from tensorplan._core import model as _native
from tensorplan._errors import NotFoundError, UsageError
from tensorplan._files import StrPath, read_text, write_whole
from tensorplan._options import Dims, Shapes
from tensorplan._text import format_bytes

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from tensorplan._model import Model


class Buffer(NamedTuple):
    """One storage in the arena. Scratch has no `values`, and names its `node`."""

    offset: int
    bytes: int
    values: list[str]
    first: int
    last: int
    node: int | None = None
    reuses: int | None = None
    output: bool = False
    copied: bool = False


class Placement(NamedTuple):
    """Where one tensor lies, and how. A size that depends on data is None, and `max_shape` then has its bound."""

    dtype: str
    shape: tuple[int | None, ...] | None
    """None if even the rank depends on data."""
    strides: tuple[int | None, ...] | None
    place: str | None
    storage: str | None
    byte_offset: int | None
    offset: int | None
    max_shape: tuple[int | None, ...] | None = None
    copy: bool = False
    may_alias: bool = False

    def _describe(self) -> str:
        """Like `float32[<=64, 8]`."""
        if self.shape is None:
            return f"{self.dtype}[...]"
        dims = zip(self.shape, self.max_shape or self.shape, strict=True)
        shown = (str(dim) if dim is not None else "?" if most is None else f"<={most}" for dim, most in dims)
        return f"{self.dtype}[{', '.join(shown)}]"


class Footprint(NamedTuple):
    """Resident bytes by what they are for, each storage once. `states` has the `names` and `bytes` of each state."""

    weights: int
    precomputed: int
    state: int
    inputs: int
    outputs: int
    arena: int
    total: int
    presumed_tied: int
    states: list[dict[str, Any]]


FOOTPRINT_PARTS = ("weights", "precomputed", "state", "inputs", "outputs", "arena", "total")


class Peak(NamedTuple):
    """The fullest step of a plan. Each grouping adds up to `bytes`, and starts with its largest group."""

    step: int
    bytes: int
    buffers: list[Buffer]
    """Those that are live there, largest first."""
    by_module: dict[str, int]
    """Numbered siblings are one group, as `layers.*.mlp`. What no module made is under the empty name."""
    by_operator: dict[str, int]


class Placements(Mapping[str, Placement]):
    """Every top-level tensor of a plan, by name."""

    def __init__(self, plan: _native.Plan) -> None:
        self._plan = plan

    @cached_property
    def _names(self) -> list[str]:
        return self._plan.names()

    def __len__(self) -> int:
        return len(self._names)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __getitem__(self, name: str) -> Placement:
        found = self._plan.placement(name) if isinstance(name, str) else None
        if found is None:
            raise NotFoundError(f"the plan has no tensor called {name!r}")
        return Placement._make(found)

    def __repr__(self) -> str:
        return f"<{len(self)} placements>"


class Plan:
    """An execution order, and a place in memory for every tensor. `Model.plan` makes one."""

    def __init__(self, native: _native.Plan, model: "Model | None" = None) -> None:
        self._native, self._model = native, model

    @classmethod
    def from_json(cls, text: str) -> "Plan":
        """Read what `to_json` of any release wrote. Only `verify` says whether it is safe."""
        return cls(_native.Plan.from_json(text))

    @classmethod
    def load(cls, path: StrPath) -> "Plan":
        return cls.from_json(read_text(path))

    def to_json(self) -> str:
        return self._native.to_json()

    def save(self, path: StrPath) -> None:
        write_whole(path, self.to_json(), *(self._model.files if self._model else ()))

    def to_csv(self) -> str:
        """The buffers in the form that `tensorplan pack` reads: `id,lower,upper,size`."""
        return self._native.to_csv()

    def to_html(self, model: "Model | None" = None) -> str:
        """A self-contained page that shows the plan. One that was read from JSON needs its model."""
        from tensorplan import report

        model = model or self._model
        if model is None:
            raise UsageError("a plan that was read from JSON needs its model: call to_html(model)")
        return report.html(model, self)

    def _repr_html_(self) -> str | None:
        from tensorplan import report

        return report.notebook(self._model, self) if self._model else None

    @property
    def order(self) -> list[int]:
        """Each top-level node once, by its position in the file."""
        return self._native.order()

    @property
    def arena_bytes(self) -> int:
        """The bytes to allocate."""
        return self._native.arena_bytes()

    @property
    def peak_bytes(self) -> int:
        """The most that is live at one step of this order."""
        return self._native.peak_bytes()

    @property
    def lower_bound_bytes(self) -> int:
        """What no order of these buffers can be below."""
        return self._native.lower_bound_bytes()

    @property
    def offsets(self) -> "NDArray[np.int64]":
        """Each buffer's offset. A resolved plan has these and `arena_bytes` at once, and the rest on first use."""
        return self._native.offsets()

    @property
    def live_bytes(self) -> list[int]:
        """The bytes that are live at each step."""
        return self._native.live_bytes()

    @cached_property
    def buffers(self) -> tuple[Buffer, ...]:
        return tuple(map(Buffer._make, self._native.buffers()))

    @cached_property
    def values(self) -> Mapping[str, Placement]:
        """Every top-level tensor, inputs and weights included."""
        return Placements(self._native)

    @property
    def unbounded(self) -> list[str]:
        """The values whose size depends on data and has no bound. The runtime must find memory for them."""
        return self._native.unbounded()

    @property
    def needs_bounds(self) -> list[str]:
        """The fewest data-dependent sizes to give `bounds` for. While there are any, the plan is incomplete."""
        return [size for size, _ in self._native.needs_bounds()]

    @property
    def weight_only_nodes(self) -> list[int]:
        """The positions of the nodes that are run at load or fused, if the options ask for either."""
        return self._native.weight_only_nodes()

    @property
    def subgraphs(self) -> list[dict[str, Any]]:
        """The `node`, `index` and `plan` of each subgraph, as in the JSON form."""
        return list(json.loads(self._native.subgraphs_json()))

    @property
    def options(self) -> dict[str, Any]:
        """What the plan assumes of the runtime."""
        options = dict(json.loads(self._native.options_json()))
        options["scratch"] |= options.pop("scratch_formulas", {})
        if self._model and self._model.format == "tflite":
            # The JSON leaves it out when it is off, but this format has it on by default.
            options.setdefault("inputs_in_arena", False)
        return options

    @property
    def sizes(self) -> dict[str, Any]:
        """The `shapes`, `ints`, `dims` and `bounds` that it was made for, and the dims that are `from_example`."""
        return self._native.sizes()

    @property
    def footprint(self) -> Footprint:
        """All resident memory, in and outside the arena."""
        figures, states = self._native.footprint()
        return Footprint._make([*figures, [{"names": names, "bytes": size} for names, size in states]])

    @property
    def warnings(self) -> list[str]:
        return self._native.warnings()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Plan) and self.to_json() == other.to_json()

    def __hash__(self) -> int:
        return hash(self.to_json())

    def __repr__(self) -> str:
        arena, bound = format_bytes(self.arena_bytes), format_bytes(self.lower_bound_bytes)
        least = "at least " if self.needs_bounds else ""
        return f"Plan({len(self.order)} steps, arena {least}{arena}, lower bound {bound})"


def native_plan(plan: Plan) -> _native.Plan:
    if not isinstance(plan, Plan):
        raise UsageError(f"a Plan is needed, not a {type(plan).__name__}")
    return plan._native


class DynamicPlan:
    """One plan that is valid at every size in some ranges. `Model.dynamic_plan` makes one."""

    def __init__(self, native: _native.DynamicPlan, model: "Model") -> None:
        self._native, self._model = native, model

    @classmethod
    def from_json(cls, text: str, model: "Model") -> "DynamicPlan":
        """Read what `to_json` of any release wrote. It refuses a model that it was not made for."""
        return cls(model._native.load_dynamic_plan(text), model)

    @classmethod
    def load(cls, path: StrPath, model: "Model") -> "DynamicPlan":
        return cls.from_json(read_text(path), model)

    def to_json(self) -> str:
        return self._native.to_json()

    def save(self, path: StrPath) -> None:
        write_whole(path, self.to_json(), *self._model.files)

    @property
    def ranges(self) -> dict[str, range]:
        """The values that each open size may take."""
        return {name: range(least, most + 1) for name, least, most in self._native.ranges()}

    def resolve(self, shapes: Shapes | None = None, *, dims: Dims | None = None) -> Plan:
        """The plan at these sizes, without any search."""
        return Plan(self._native.resolve((shapes, dims, None)), self._model)

    def __repr__(self) -> str:
        return repr(self._native)


class Fit(NamedTuple):
    """The largest `size` of a `variable` that was found to fit, and the `bytes` that count against the budget there."""

    variable: str
    size: int
    bytes: int
    proved: bool
    """Whether it is proved that no plan fits at any larger valid size."""
    plan: Plan

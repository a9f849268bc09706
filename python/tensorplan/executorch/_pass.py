"""The pass. The stock one runs first: it says which tensors are planned, in which bank, and in how many bytes."""

from abc import ABCMeta
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import zip_longest
from typing import Any, NamedTuple

from executorch import version
from executorch.exir.pass_base import PassResult
from executorch.exir.passes import MemoryPlanningPass
from executorch.exir.tensor import TensorSpec
from torch.export import ExportGraphSignature
from torch.fx import GraphModule

from tensorplan._errors import PlanError, UnsupportedError, UsageError
from tensorplan._schedule import schedule, verify_schedule
from tensorplan._text import format_bytes
from tensorplan.executorch._graph import Bodies, Lowered, subgraphs

# The pass relies on how these releases emit views and control flow.
_OLDEST, _NEWEST = (1, 4), (1, 4)
_SIZES = "non_const_buffer_sizes"


class Report(NamedTuple):
    """The planned bytes of one method, by `mem_id`. Buffers that methods share are not counted."""

    before: tuple[int, ...]
    """With the stock pass."""
    after: tuple[int, ...]

    def __str__(self) -> str:
        before, after = sum(self.before), sum(self.after)
        return f"{format_bytes(before)} -> {format_bytes(after)} ({1 - after / before if before else 0:.0%} less)"


class _Choice(NamedTuple):
    order: Sequence[int]
    offsets: Sequence[int]
    sizes: list[int]


class _Placed(NamedTuple):
    """A planned module. Its offsets start at 0 until its parent moves them."""

    bodies: Bodies
    specs: list[TensorSpec]


class PlanningPass(MemoryPlanningPass, metaclass=ABCMeta):  # type: ignore[misc]  # ExecuTorch publishes no types.
    """Takes the place of `MemoryPlanningPass`, and takes its keywords.

    With `in_place`, elementwise kernels and batch norm write over an operand that dies there. ExecuTorch's portable
    and optimized kernels allow that; another kernel library may not. `effort` scales the searches' work budgets.
    """

    memory_planning_algo: Any

    def __init__(self, in_place: bool = False, *, effort: float = 1.0, **options: Any) -> None:
        _check_release(version.__version__)
        if options.get("memory_planning_algo") is not None:
            raise UnsupportedError(
                "PlanningPass cannot follow another memory_planning_algo. A back end that brings its own, as Vulkan "
                "does for its shared objects, needs the stock MemoryPlanningPass"
            )
        super().__init__(**options)
        if self.alignment < 1 or self.alignment & (self.alignment - 1):
            raise UsageError(f"alignment must be a power of two, not {self.alignment}")
        self.in_place = in_place
        self.effort = effort
        self.reports: list[Report] = []
        """One for each method that was planned, in turn."""
        self._stock = self.memory_planning_algo
        self.memory_planning_algo = self._ask_stock
        self._tensors: dict[GraphModule, dict[TensorSpec, None]] = {}
        self._padding: dict[GraphModule, int] = {}

    def _ask_stock(
        self, alignment: int, specs: list[TensorSpec], module: GraphModule, signature: Any, padding: int
    ) -> list[int]:
        """ExecuTorch calls this for each subgraph and device, with the tensors to plan and the bytes to leave free."""
        self._tensors.setdefault(module, {}).update(dict.fromkeys(specs))
        self._padding[module] = padding
        sizes: list[int] = self._stock(alignment, specs, module, signature, padding)
        return sizes

    def run(self, graph_module: GraphModule, graph_signature: ExportGraphSignature | None = None) -> PassResult:
        """Plans one method, and adds to `reports`."""
        if getattr(graph_module, "encounter_to_out_var_failure", False):
            raise UnsupportedError(
                "PlanningPass needs kernels with out arguments, and this graph has others. A back end that plans its "
                "own graph, as Vulkan does with shared objects, needs the stock MemoryPlanningPass"
            )
        try:
            result = super().run(graph_module, graph_signature)
            before = tuple(graph_module.meta[_SIZES])
            self._plan(graph_module, [*graph_signature.inputs_to_buffers] if graph_signature else [], set())
        finally:
            self._tensors.clear()
            self._padding.clear()
        self.reports.append(Report(before, tuple(graph_module.meta[_SIZES])))
        return result

    def _plan(self, module: GraphModule, state: list[str], seen: set[GraphModule]) -> _Placed:
        if module in seen:
            raise UnsupportedError("two nodes share a subgraph, and PlanningPass needs a copy for each")
        seen.add(module)
        inner = {node: [self._plan(body, [], seen) for body in subgraphs(node)] for node in module.graph.nodes}
        bodies = {
            node: Bodies(_highest(*(it.bodies.sizes for it in placed)), any(it.bodies.return_operands for it in placed))
            for node, placed in inner.items()
            if placed
        }
        planned = self._tensors.get(module, {})
        lowered = Lowered(module, planned, set(state), bodies, self.alignment, self.in_place)
        order, offsets, sizes = self._choose(lowered)
        _record(lowered, order, offsets)
        module.meta[_SIZES] = sizes
        specs = [*lowered.specs.values()]
        for node, region in lowered.regions.items():
            for spec in (spec for placed in inner[node] for spec in placed.specs):
                spec.mem_offset += offsets[region[spec.mem_id]] if spec.mem_id in region else 0
                specs.append(spec)
        # The stock pass also reserves memory for the results of in-place kernels that are returned.
        for spec in planned.keys() - {*specs}:
            if type(spec) is TensorSpec:
                spec.mem_id = spec.mem_offset = spec.mem_obj_id = None
        return _Placed(Bodies(sizes, lowered.returns_operands), specs)

    def _choose(self, lowered: Lowered) -> _Choice:
        """The first safe plan that needs no more than the stock one in any bank. Where that is unsafe, the smallest."""
        stock = lowered.module.meta[_SIZES]
        larger = []
        for choice in self._candidates(lowered):
            if _highest(choice.sizes, stock) == stock:
                return choice
            larger.append(choice)
        return min(larger, key=lambda choice: sum(choice.sizes))

    def _candidates(self, lowered: Lowered) -> Iterator[_Choice]:
        def verified(order: Sequence[int], offsets: Sequence[int]) -> _Choice:
            needed = verify_schedule(lowered.graph, order, offsets)
            padded = {spec.mem_id for spec in lowered.specs.values()}
            sizes = [size + self._padding.get(lowered.module, 0) * (bank in padded) for bank, size in enumerate(needed)]
            return _Choice(order, offsets, _highest(sizes, [0] * len(lowered.module.meta[_SIZES])))

        for policy in ("memory", "file"):
            found = schedule(lowered.graph, order=policy, effort=self.effort)
            yield verified(found.order.tolist(), found.offsets.tolist())
        # The stock pass keeps all subgraphs at the bottom of each bank.
        buffers = range(len(lowered.graph.buffers))
        stock = [lowered.specs[buffer].mem_offset if buffer in lowered.specs else 0 for buffer in buffers]
        with suppress(PlanError):
            yield verified(range(len(lowered.steps)), stock)


def _check_release(release: str) -> None:
    numbers = tuple(int(part) for part in release.split(".")[:2] if part.isdigit())
    if not _OLDEST <= numbers <= _NEWEST:
        served = " to ".join(dict.fromkeys(f"{major}.{minor}" for major, minor in (_OLDEST, _NEWEST)))
        raise UnsupportedError(f"PlanningPass works with ExecuTorch {served}, and {release} is installed")


def _highest(*sizes: Sequence[int]) -> list[int]:
    return [max(bank) for bank in zip_longest(*sizes, fillvalue=0)]


def _record(lowered: Lowered, order: Sequence[int], offsets: Sequence[int]) -> None:
    """Writes a plan into the graph, with the lifetimes and overwrites that ExecuTorch's own tools read."""
    lowered.reorder(order)
    lifetimes = lowered.lifetimes()
    for buffer, spec in lowered.specs.items():
        spec.mem_offset = offsets[buffer]
        spec.lifetime = lifetimes[buffer]
        spec.mem_obj_id = spec.inplace_base = None
    for result, read in (pair for node in lowered.graph.nodes for pair in node.overwrites):
        made, old = lowered.specs[result], lowered.specs[read]
        if (made.mem_id, made.mem_offset) == (old.mem_id, old.mem_offset):
            made.inplace_base = old

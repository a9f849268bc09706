"""Opening a model, and everything that can be asked of one."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from tensorplan._core import model as _native
from tensorplan._core.classes import Object
from tensorplan._core.graph import Expr, Fact, Facts, Graph
from tensorplan._custom import CustomOperators
from tensorplan._edit import Edits
from tensorplan._errors import PlanError, UsageError
from tensorplan._files import StrPath, checked_path
from tensorplan._options import Dims, Limits, PlanOptions, Shapes, name_list, native_limits, native_options
from tensorplan._plan import FOOTPRINT_PARTS, DynamicPlan, Fit, Peak, Plan, native_plan
from tensorplan._program import ShapeProgram
from tensorplan._shrink import Shrunk, shrink
from tensorplan._text import parse_bytes
from tensorplan._weights import Signature, Weights

if TYPE_CHECKING:
    from tensorplan._measure.measurement import Measurement

_PARTS = ("weights", "state", "inputs", "outputs")


class Model(Edits, CustomOperators):
    """An open model. It never changes, and any number of threads may use it at once. `load` makes one."""

    def __init__(self, native: _native.Model) -> None:
        super().__init__(native)
        # Whether a runtime can be given the file for this model, and which of the file's programs it is.
        self._is_its_file = False
        self._program: str | None = None

    @property
    def format(self) -> str:
        """`pt2`, `onnx`, `tflite`, `torchscript` or `checkpoint`."""
        return self._native.format()

    @property
    def producer(self) -> str:
        """The release that wrote the file, or nothing."""
        return self._native.producer()

    @property
    def path(self) -> Path | None:
        path = self._native.path()
        return None if path is None else Path(path)

    @property
    def files(self) -> list[Path]:
        """The files that it reads: its own, and those of an ONNX model's external data."""
        return [Path(name) for name in self._native.files()]

    @property
    def warnings(self) -> list[str]:
        """What the reader could not use, such as a guard that it cannot parse."""
        return self._native.warnings()

    @cached_property
    def weights(self) -> Weights:
        """Read-only numpy views of the file, by qualified name."""
        return self._native.weights()

    @cached_property
    def signature(self) -> Signature | None:
        """What each input and output of the graph is for. A file without a graph has none."""
        return self._native.signature()

    @cached_property
    def module(self) -> Object:
        """The root of the tree of modules."""
        return self._native.module()

    @property
    def graph(self) -> Graph:
        return self._native.graph()

    @property
    def written_inputs(self) -> list[str]:
        """The graph's inputs, weights too, that its nodes may write, whether or not the signature says so."""
        return self._native.written_inputs()

    def show(self, dim: int | Expr | None) -> str:
        """A dim as people read it, with each symbol shown as the input axis that it stands for."""
        return self._native.show(dim)

    def facts(self, *, recorded: bool = True) -> Facts:
        """Every value's symbolic shape. Without `recorded`, only the shapes of inputs and weights are the file's."""
        return self._native.facts(recorded)

    def assume(
        self,
        name: str,
        dtype: Any = None,
        shape: Sequence[int | str | Expr | None] | None = None,
        value: Any = None,
    ) -> "Model":
        """A model in which a value has this dtype, shape or contents, whatever the file and the rules say.

        A dim that is None stays as it was. An input may be given new symbols, which makes a fixed dim symbolic.
        """
        contents = None
        if value is not None:
            import numpy as np

            array = np.asarray(value, dtype=object)
            contents = array.ravel().tolist()
            shape = array.shape if shape is None and array.ndim else shape
        return Model(self._native.assume(name, Fact(dtype, shape, contents=contents)))

    def shape_program(self, nodes: range | None = None) -> ShapeProgram:
        """The shape program of the whole graph, or of the nodes at a range of positions."""
        if nodes is not None and not (
            isinstance(nodes, range) and nodes.step == 1 and 0 <= nodes.start <= nodes.stop < 2**32
        ):
            raise UsageError(f"nodes must be a range of positions with step 1, not {nodes!r}")
        return ShapeProgram(self._native.shape_program(None if nodes is None else (nodes.start, nodes.stop)))

    def plan(
        self,
        shapes: Shapes | None = None,
        *,
        dims: Dims | None = None,
        bounds: Dims | None = None,
        **options: Unpack[PlanOptions],
    ) -> Plan:
        """An execution order and an arena at these sizes.

        `dims` gives variables and symbols their values, and `bounds` the most that data-dependent sizes will be. Sizes
        that are neither given nor implied by the guards are the example's.
        """
        native = native_options(self.graph, options)
        return Plan(self._native.plan((shapes, dims, bounds), native, options.get("progress")), self)

    def growth(
        self,
        variable: str,
        shapes: Shapes | None = None,
        *,
        dims: Dims,
        bounds: Dims | None = None,
        **options: Unpack[PlanOptions],
    ) -> dict[str, float]:
        """The bytes that each part of the footprint gains per unit of a variable, such as a token of context.

        It is the slope from the value in `dims` to a valid one nearby, as far as 64 away so that alignment evens out.
        """
        native = native_options(self.graph, options)
        slopes = self._native.growth(variable, (shapes, dims, bounds), native, options.get("progress"))
        return dict(zip(FOOTPRINT_PARTS, slopes, strict=True))

    def peak(self, plan: Plan) -> Peak | None:
        """What is live at the fullest step of a plan of this model, by module and by operator, if anything ever is."""
        found = self._native.peak(native_plan(plan))
        if found is None:
            return None
        step, size, buffers, by_module, by_operator = found
        return Peak(step, size, [plan.buffers[index] for index in buffers], dict(by_module), dict(by_operator))

    def plan_from(
        self,
        positions: Iterable[int],
        offsets: Mapping[str, int] | Mapping[str | int, int],
        /,
        shapes: Shapes | None = None,
        *,
        dims: Dims | None = None,
        bounds: Dims | None = None,
        **options: Unpack[PlanOptions],
    ) -> Plan:
        """A plan with an order and offsets of your own, for `verify` to judge.

        The order lists nodes by their `positions` in the file. Each buffer needs an offset under the name of one of its
        tensors; scratch, under its node's position.
        """
        native = native_options(self.graph, options)
        named = [(str(name), at) for name, at in offsets.items()]
        try:
            return Plan(self._native.plan_from((shapes, dims, bounds), native, list(positions), named), self)
        except (OverflowError, TypeError) as error:
            raise PlanError(f"positions and offsets must be whole numbers from 0 up: {error}") from error

    def dynamic_plan(
        self,
        shapes: Shapes | None = None,
        *,
        dims: Dims | None = None,
        bounds: Dims | None = None,
        **options: Unpack[PlanOptions],
    ) -> DynamicPlan:
        """One plan for all sizes in the ranges among `shapes` and `dims`."""
        native = native_options(self.graph, options)
        return DynamicPlan(self._native.dynamic_plan((shapes, dims, bounds), native, options.get("progress")), self)

    def fit(
        self,
        budget: int | str,
        shapes: Shapes,
        *,
        dims: Dims | None = None,
        bounds: Dims | None = None,
        count: Iterable[str] = (),
        runtime: str | None = None,
        threads: int | None = None,
        session_options: Mapping[str, bool] | None = None,
        timeout: float | None = None,
        **options: Unpack[PlanOptions],
    ) -> Fit:
        """The largest value of the one open variable in `shapes` or `bounds` at which the model fits the budget.

        The arena always counts. `count` adds any of `weights`, `state`, `inputs` and `outputs`, or `all` of them.

        With a `runtime`, `onnxruntime` or `torch`, the model is run there as `measure` does, at a few sizes. What
        counts is then what the loaded model, its inputs and its runs really take.
        """
        parts = set(name_list(count))
        if unknown := sorted(parts - {"all", "arena", *_PARTS}):
            raise UsageError(f"{unknown[0]!r} cannot be counted; the parts are {', '.join(_PARTS)} and all")
        if runtime is not None:
            from tensorplan._measure.fit import Search
            from tensorplan._measure.process import runner_for

            runner = runner_for(self, runtime, threads, session_options, timeout)
            call = {"shapes": shapes, "dims": dims, "bounds": bounds, **options}
            return Search(self, parse_bytes(budget), runner, call).run().fit
        if threads is not None or session_options or timeout is not None:
            raise UsageError("threads, session options and a timeout are for real runs, so they need a runtime")
        counted = [part in parts or "all" in parts for part in _PARTS]
        native = native_options(self.graph, options)
        sizes = (shapes, dims, bounds)
        variable, size, used, proved, plan = self._native.fit(
            parse_bytes(budget), sizes, counted, native, options.get("progress")
        )
        return Fit(variable, size, used, proved, Plan(plan, self))

    def measure(
        self,
        shapes: Shapes | None = None,
        *,
        dims: Dims | None = None,
        bounds: Dims | None = None,
        inputs: Mapping[str, Any] | None = None,
        alternatives: bool = True,
        threads: int | None = None,
        session_options: Mapping[str, bool] | None = None,
        timeout: float | None = None,
    ) -> "Measurement":
        """Run the model in its stock runtime, in a child process, and report the memory and time that it takes.

        Inputs are made to suit the model, but for the arrays in `inputs`. With `alternatives`, the session options that
        can save memory are measured too. A child is stopped after `timeout` seconds, 600 by default.

        PyTorch can run code from a file: measure only files that you trust.
        """
        from tensorplan._measure.measurement import measure
        from tensorplan._measure.process import runner_for

        runner = runner_for(self, None, threads, session_options, timeout)
        return measure(self, runner, {"shapes": shapes, "dims": dims, "bounds": bounds}, inputs, alternatives)

    def shrink(
        self,
        shapes: Shapes | None = None,
        budget: int | str | None = None,
        *,
        dims: Dims | None = None,
        bounds: Dims | None = None,
        extra_work: float | None = None,
        **options: Unpack[PlanOptions],
    ) -> Shrunk:
        """A model that computes its peak in pieces, for the least memory at these sizes. This one is unchanged.

        `extra_work` is the share of work that the pieces may add: 0.05 by default, and 0.1 for `.tflite`. With a
        `budget` for the arena, the rewrite is the cheapest that fits; if none does, `NoFitError` names the floor.
        """
        if not isinstance(extra_work, int | float | None):
            raise UsageError(f"extra_work is a share such as 0.05, not {extra_work!r}")
        aim = (None if budget is None else parse_bytes(budget), extra_work, ())
        return shrink(self, (shapes, dims, bounds), aim, options)

    def save(self, path: StrPath, plan: Plan | None = None) -> None:
        """Write the model in its own format. With a plan, which is verified first, nodes are stored in its order.

        What no edit has touched is copied from the model's file. An ONNX model that came with external data, or is past
        2 GiB, gets one data file: `path` with `.data` added. Files appear whole or not at all, and never over `files`.
        """
        self._native.save(os.fsdecode(checked_path(path)), None if plan is None else native_plan(plan))

    def c_header(self, plan: Plan, prefix: str = "model") -> str:
        """A C header with the arena's size and alignment, and the offset and size of each input and output.

        The plan is verified first. Every macro starts with `prefix`, in capitals.
        """
        if not isinstance(prefix, str):
            raise UsageError(f"the prefix must be a string, not {prefix!r}")
        return self._native.c_header(native_plan(plan), prefix.encode("ascii", "replace").decode())

    def __repr__(self) -> str:
        return repr(self._native)


def load(
    source: StrPath | bytes | bytearray | memoryview, name: str | None = None, *, limits: Limits | None = None
) -> Model:
    """Open a model from a path or from its bytes. The format is read from the content, and no weight is read.

    `name` picks one program of an archive that holds several. A file must not change while its model is in use.
    """
    if isinstance(source, bytes | bytearray | memoryview):
        return Model(_native.Model.from_bytes(bytes(source), name, native_limits(limits)))
    if not isinstance(source, str | os.PathLike):
        raise UsageError(f"a model is loaded from a path or from bytes, not from {type(source).__name__}")
    model = Model(_native.Model.open(os.fspath(source), name, native_limits(limits)))
    model._is_its_file, model._program = True, name
    return model


def verify(model: Model, plan: Plan | str | Mapping[str, Any]) -> None:
    """Replay a plan, or its JSON, against the model. Raises `PlanError`, naming the nodes or buffers at fault."""
    if not isinstance(model, Model) or not isinstance(plan, Plan | str | Mapping):
        raise UsageError(f"verify takes a Model and a Plan, not a {type(model).__name__} and a {type(plan).__name__}")
    if not isinstance(plan, Plan):
        plan = Plan.from_json(plan if isinstance(plan, str) else json.dumps(dict(plan), default=repr))
    model._native.verify(plan._native)

"""A call of a model from outside: arguments are checked against the plan, and results and mutations handed back.

A call that is refused for its arguments or its plan has changed nothing.
"""

import numbers
import threading
from collections.abc import Mapping
from functools import cached_property, lru_cache
from types import MappingProxyType
from typing import Any, NamedTuple

import torch

from tensorplan._core.weights import Spec
from tensorplan._errors import BindingError, FormatError, PlanError, UnsupportedError, UsageError
from tensorplan._model import Model
from tensorplan._model import verify as verify_plan
from tensorplan._plan import Plan
from tensorplan.runtime import _trees
from tensorplan.runtime._block import POISON, BlockRun
from tensorplan.runtime._kernels import Wrapper
from tensorplan.runtime._layout import Layout, address, check_form, fill, fits, is_strided, over, overlap, room
from tensorplan.runtime._program import Program, prepare
from tensorplan.runtime._state import copy_weights

_CALLERS = ("user_input", "constant_input")
_MUTATIONS = ("buffer_mutation", "parameter_mutation", "user_input_mutation")
_PLANS_KEPT = 8


class _Ready(NamedTuple):
    layout: Layout
    ints: dict[str, int]
    loaded: dict[int, list[Any]] | None


def _ready(plan: Plan) -> _Ready:
    loads_weights = plan.options.get("weight_nodes") == "load"
    return _Ready(Layout(plan._native.root()), plan.sizes.get("ints", {}), {} if loads_weights else None)


class Session:
    """Runs a model by its plans, on the CPU. It owns a copy of the weights, and so the state between calls.

    With `debug`, every byte that the plan has as dead is poisoned, so that a wrong plan gives a wrong result. With
    `verify` off, a plan runs without `tensorplan.verify` having passed it. Calls from several threads take turns.
    """

    def __init__(self, model: Model, *, debug: bool = False, verify: bool = True) -> None:
        if not isinstance(model, Model):
            raise UsageError(f"a session takes a Model, as `load` gives one, not {type(model).__name__}")
        signature = model.signature
        if signature is None or model.format != "pt2":
            raise UnsupportedError("the runtime has PyTorch's kernels, so it runs .pt2 models and ATen graphs only")
        self._model, self._signature, self._debug = model, signature, debug
        self._lock = threading.RLock()
        self._arena = torch.empty(0, dtype=torch.uint8, device="cpu")

        @lru_cache(_PLANS_KEPT)
        def ready(plan: Plan) -> _Ready:
            if verify:
                verify_plan(model, plan)
            return _ready(plan)

        self._ready = ready
        self.reset()

    @property
    def weights(self) -> Mapping[str, torch.Tensor]:
        """The session's tensors by qualified name, with the state as the last call left it."""
        return MappingProxyType({name: weight for name, weight in self._weights.items() if is_strided(weight)})

    @property
    def arena(self) -> torch.Tensor:
        """The bytes of the arena, as the last call left them."""
        return self._arena

    def reset(self) -> None:
        """Start again from the file's weights and state."""
        # What outlives a call must be writable in the next, whether or not that one is in inference mode.
        with self._lock, torch.inference_mode(False):
            self._weights = copy_weights(self._model.weights)
            self._ready.cache_clear()

    def run(self, plan: Plan, /, *args: Any, **kwargs: Any) -> Any:
        """Call the model as its module is called. The arguments must have the shapes that `plan` was made for."""
        if not isinstance(plan, Plan):
            raise UsageError(f"the first argument of run is a Plan, not {type(plan).__name__}")
        with self._lock, torch.no_grad():
            program = self._program
            layout, ints, loaded = self._ready(plan)
            specs = self._signature.inputs
            given = self._inputs(args, kwargs)
            inputs = [_as_planned(spec, value, layout, ints) for spec, value in zip(specs, given, strict=True)]
            self._check_apart(specs, given)
            self._allocate(layout.arena_bytes)
            outputs = BlockRun(program, layout, self._arena, self._debug, loaded).run(inputs)
            returned = self._hand_back(specs, inputs, outputs)
            for spec, original, used in zip(specs, given, inputs, strict=True):
                if used is not original and spec.name in self._written:
                    fill(original, used)
        tree = self._out_tree
        if tree is None or tree.leaves != len(returned):
            return returned[0] if len(returned) == 1 else tuple(returned)
        return _trees.unflatten(tree, iter(returned))

    def __repr__(self) -> str:
        return f"Session({self._model!r}{', debug=True' * self._debug})"

    @cached_property
    def _program(self) -> Program:
        return prepare(self._model.graph)

    @cached_property
    def _out_tree(self) -> _trees.Tree | None:
        return _trees.parse(self._signature.out_spec) if self._signature.out_spec else None

    @cached_property
    def _mutated(self) -> dict[int, int]:
        """For the place of each output that is a declared mutation, the place of its input."""
        specs = self._signature.inputs
        users = {spec.name: place for place, spec in enumerate(specs) if spec.role in _CALLERS}
        weights = {spec.target: place for place, spec in enumerate(specs) if spec.role not in _CALLERS}
        found = {}
        for place, spec in enumerate(self._signature.outputs):
            if spec.role in _MUTATIONS:
                inputs = users if spec.role == "user_input_mutation" else weights
                if spec.target not in inputs:
                    raise FormatError(f"the signature mutates {spec.target!r}, which is no input of the graph")
                found[place] = inputs[spec.target]
        return found

    @cached_property
    def _written(self) -> set[str | None]:
        specs = self._signature.inputs
        return {*self._model.written_inputs, *(specs[place].name for place in self._mutated.values())}

    def _inputs(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        signature = self._signature
        callers = [spec.name or spec.target or "" for spec in signature.inputs if spec.role in _CALLERS]
        tree = _trees.parse(signature.in_spec) if signature.in_spec else _trees.flat_call(len(callers))
        if tree.leaves != len(callers):
            raise FormatError(f"the model's input spec has {tree.leaves} leaves for {len(callers)} inputs")
        names = signature.forward_arg_names if signature.in_spec else callers
        leaves = iter(_trees.flatten_call(tree, names, args, kwargs))
        inputs = []
        for spec in signature.inputs:
            if spec.role in _CALLERS:
                inputs.append(next(leaves))
            elif spec.role == "token":
                inputs.append(torch.empty(0))
            elif spec.target is not None and spec.target in self._weights:
                inputs.append(self._weights[spec.target])
            else:
                raise UnsupportedError(f"the input {spec.name!r} is a {spec.role} that the runtime cannot make")
        return inputs

    def _check_apart(self, specs: list[Spec], given: list[Any]) -> None:
        """A plan orders reads and writes as if each of the caller's tensors had memory of its own."""
        tensors = [(spec, value) for spec, value in zip(specs, given, strict=True) if isinstance(value, torch.Tensor)]
        for spec, written in (pair for pair in tensors if pair[0].name in self._written):
            for other, tensor in tensors:
                if other is not spec and "user_input" in (spec.role, other.role) and overlap(written, tensor):
                    raise BindingError(
                        f"the model may write {spec.name!r}, so it cannot share memory with {other.name!r}"
                    )

    def _allocate(self, size: int) -> None:
        try:
            if len(self._arena) != size:
                with torch.inference_mode(False):
                    self._arena = torch.empty(size, dtype=torch.uint8, device="cpu")
        except (RuntimeError, TypeError) as error:
            raise PlanError(f"an arena of {size} bytes cannot be allocated") from error
        if self._debug:
            self._arena.fill_(POISON)

    def _hand_back(self, specs: list[Spec], inputs: list[Any], outputs: list[Any]) -> list[Any]:
        """Apply the declared mutations, and give the other outputs in memory that the next call leaves alone."""
        changes = []
        for place, target in self._mutated.items():
            new, state = outputs[place], inputs[target]
            if not (isinstance(new, torch.Tensor) and isinstance(state, torch.Tensor) and new.shape == state.shape):
                raise FormatError(f"the new value of {specs[target].name!r} is not a tensor of its shape")
            if (new.data_ptr(), new.stride()) != (state.data_ptr(), state.stride()):
                # One state's new value may be another's old one.
                changes.append((state, new if self._in_arena(new) else new.clone()))
        for state, new in changes:
            fill(state, new)
        copies: dict[tuple[int, int], torch.UntypedStorage] = {}
        returned = []
        for spec, output in zip(self._signature.outputs, outputs, strict=True):
            if spec.role in (*_MUTATIONS, "token"):
                continue
            if isinstance(output, torch.Tensor) and not is_strided(output):
                output = output.clone()  # Its parts may lie in the arena.
            elif is_strided(output) and self._in_arena(output):
                output = output.resolve_conj().resolve_neg()
                memory = output.untyped_storage()
                key = (address(output), memory.nbytes())
                if key not in copies:
                    copies[key] = over(memory, torch.uint8, 0, [key[1]], [1]).clone().untyped_storage()
                output = over(copies[key], output.dtype, int(output.storage_offset()), output.shape, output.stride())
            returned.append(output)
        return returned

    def _in_arena(self, tensor: torch.Tensor) -> bool:
        return 0 <= address(tensor) - address(self._arena) < len(self._arena)


def _as_planned(spec: Spec, value: Any, layout: Layout, ints: Mapping[str, int]) -> Any:
    """The input itself if it is as the plan assumes, or a copy if only its strides differ."""
    name = spec.name or spec.target or ""
    if spec.kind == "literal":
        if isinstance(value, torch.Tensor) or not (value == spec.value or str(value) == str(spec.value) == "nan"):
            raise BindingError(f"{name!r} was fixed at {spec.value!r} when the model was exported, but is {value!r}")
        return value
    if spec.kind in ("int", "float", "bool"):
        if not isinstance(value, numbers.Integral if spec.kind == "int" else numbers.Real):
            raise BindingError(f"{name!r} must be a plain {spec.kind}, not {type(value).__name__}")
        if ints.get(name, value) != value:
            raise BindingError(f"{name!r} is {value}, but the plan is for {ints[name]}")
        return {"int": int, "float": float, "bool": bool}[spec.kind](value)
    if spec.role == "token" or isinstance(value, Wrapper):
        return value
    if not isinstance(value, torch.Tensor):
        raise BindingError(f"{name!r} must be a torch.Tensor, not {type(value).__name__}")
    if value.device.type != "cpu" or value.layout != torch.strided or value.is_nested:
        raise BindingError(f"{name!r} must be a plain strided tensor on the CPU")
    if name not in layout.values:
        raise PlanError(f"the plan has no place for {name!r}")
    placed = layout.values[name]
    check_form(name, value, placed, BindingError)
    if fits(value.shape, value.stride(), placed.strides):
        return value
    copy = room(name, value, placed, None)
    if any(
        size > 1 and want == 0 != have
        for size, want, have in zip(value.shape, copy.stride(), value.stride(), strict=True)
    ):
        raise BindingError(f"the plan assumes that {name!r} repeats its elements, with the strides {placed.strides}")
    return fill(copy, value)

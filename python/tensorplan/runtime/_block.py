"""One run of one block: its nodes in the plan's order, and each result put where the plan says.

A kernel computes into memory of its own, from which the result is copied. A view is never copied: it is checked to lie
where the plan says, and so a plan that is wrong about aliasing is an error.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

from tensorplan._errors import Error, PlanError, UnsupportedError
from tensorplan._plan import Placement
from tensorplan.runtime._control import leaves
from tensorplan.runtime._kernels import KernelError, Wrapper, inner_tensor
from tensorplan.runtime._layout import Layout, address, check_form, fill, fits, is_strided, overlap, room
from tensorplan.runtime._program import Inner, Program, Read, Step

POISON = 0xFF
"""A NaN in every common float type, and -1 as an integer."""


class BlockRun:
    """`loaded` holds the results of the nodes that run once, at load; the first run fills it."""

    def __init__(
        self,
        program: Program,
        layout: Layout,
        arena: torch.Tensor,
        debug: bool,
        loaded: dict[int, list[Any]] | None = None,
    ) -> None:
        if sorted(layout.order) != list(range(len(program.steps))):
            raise PlanError(f"the plan's order does not hold each of the {len(program.steps)} nodes once")
        if layout.arena_bytes > len(arena):
            raise PlanError(f"a subgraph needs {layout.arena_bytes} bytes, but its node's scratch has {len(arena)}")
        self._program, self._layout, self._arena, self._debug, self._loaded = program, layout, arena, debug, loaded
        self._values: dict[str, Any] = {}
        self._written_back: set[str] = set()
        # Results that took an input's memory in place of their buffer.
        self._borrowing: set[str] = set()
        # The current node's results that were copied to their place, as the kernel gave them.
        self._copied: dict[str, torch.Tensor] = {}

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        layout = self._layout
        if len(inputs) != len(self._program.inputs):
            raise KernelError(f"a graph of {len(self._program.inputs)} inputs is given {len(inputs)}")
        carried = set()
        for parameter, given in zip(self._program.inputs, inputs, strict=True):
            if isinstance(parameter, Read):
                name = parameter.name
                if name in layout.buffer_of and isinstance(given, torch.Tensor):
                    carried.add(layout.buffer_of[name])
                    check_form(name, given, self._placement(name), PlanError)
                    given = fill(self._room(name, given), given)
                self._values[name] = given
        for index, position in enumerate(layout.order):
            step = self._program.steps[position]
            # A real kernel writes its results while it still reads its operands.
            self._poison([buffer for buffer in layout.born.get(index, ()) if buffer not in carried])
            try:
                self._step(step, position)
            except Error as error:
                raise type(error)(f"{step.label}: {error}") from error.__cause__
            except Exception as error:
                raise KernelError(f"{step.label}: {type(error).__name__}: {error}") from error
            self._poison(layout.dying.get(index, ()))
        outputs: list[Any] = self._evaluate(self._program.outputs, -1)
        return outputs

    def _bytes(self, index: int) -> torch.Tensor:
        buffer = self._layout.buffers[index]
        return self._arena[buffer.offset : buffer.offset + buffer.bytes]

    def _poison(self, buffers: Sequence[int]) -> None:
        for index in buffers if self._debug else ():
            self._bytes(index).fill_(POISON)

    def _read(self, name: str) -> Any:
        if name not in self._values:
            raise PlanError(f"{name!r} is read before the plan's order computes it")
        return self._values[name]

    def _placement(self, name: str) -> Placement:
        if name not in self._layout.values:
            raise PlanError(f"the plan has no place for {name!r}")
        return self._layout.values[name]

    def _evaluate(self, argument: Any, position: int) -> Any:
        if isinstance(argument, Read):
            # `t_` and its like change the tensor object, which other nodes and the caller also hold.
            value = self._read(argument.name)
            return value.detach() if isinstance(value, torch.Tensor) else value
        if isinstance(argument, Inner):
            return partial(self._run_inner, argument, position)
        if isinstance(argument, list):
            return [self._evaluate(item, position) for item in argument]
        if isinstance(argument, dict):
            return {key: self._evaluate(item, position) for key, item in argument.items()}
        return argument

    def _run_inner(self, inner: Inner, position: int, /, *inputs: Any) -> list[Any]:
        layout = self._layout.subgraphs.get((position, inner.place))
        scratch = self._layout.scratch_of.get(position)
        if layout is None:
            raise PlanError(f"the plan has none for its subgraph {inner.place}")
        arena = self._arena[:0] if scratch is None else self._bytes(scratch)
        if self._debug:
            arena.fill_(POISON)
        return BlockRun(inner.program, layout, arena, self._debug).run(inputs)

    def _step(self, step: Step, position: int) -> None:
        loaded = self._loaded if position in self._layout.weight_only else None
        if loaded is not None and position in loaded:
            kept = zip(step.results, loaded[position], strict=False)
            self._values.update({name: value for name, value in kept if name is not None})
            return
        reads = [self._read(name) for name in step.reads]
        if not step.has_subgraphs and step.kernel is not inner_tensor:
            for wrapper in (value for value in reads if isinstance(value, Wrapper)):
                raise UnsupportedError(
                    f"it computes with {wrapper.name!r}, a tensor subclass whose code is not in the file"
                )
        results = leaves(step.kernel(*self._evaluate(step.args, position), **self._evaluate(step.kwargs, position)))
        if any(step.results[len(results) :]):
            raise KernelError(f"it gave {len(results)} results, but the graph expects {len(step.results)}")
        operands = [value for value in reads if is_strided(value)]
        self._copied.clear()
        for name, result in zip(step.results, results, strict=False):
            if name is not None:
                self._values[name] = self._settle(name, result, operands) if is_strided(result) else result
        if loaded is not None:
            loaded[position] = [None if name is None else self._values[name] for name in step.results]

    def _room(self, name: str, tensor: torch.Tensor) -> torch.Tensor:
        placed = self._placement(name)
        if placed.place == "arena":
            # Each buffer is a storage of its own, because `as_strided` counts from the start of one.
            space = self._bytes(self._layout.buffer_of[name])
            start = space.storage_offset()
            return room(name, tensor, placed, space.untyped_storage()[start : start + len(space)])
        if placed.place == "state":
            state = self._read(placed.storage or name)
            return room(name, tensor, placed, state.untyped_storage(), state.storage_offset() * state.element_size())
        return room(name, tensor, placed, None)

    def _settle(self, name: str, result: torch.Tensor, operands: list[torch.Tensor]) -> torch.Tensor:
        if name not in self._layout.values and result.numel() == 0:
            return result  # A token.
        placed = self._placement(name)
        check_form(name, result, placed, PlanError)
        storage = placed.storage or name
        if storage in self._copied and _share_storage(result, self._copied[storage]):
            result = self._follow(name, result, placed, self._read(storage))
        if placed.place == "state" and storage not in self._written_back:
            self._written_back.add(storage)
        elif storage != name:
            self._check_view(name, result, placed, storage)
            return result
        elif placed.place in (None, "input", "constant"):
            return result
        shared = result.numel() > 0 and any(_share_storage(operand, result) for operand in operands)
        if shared and placed.may_alias:
            self._borrowing.add(name)
            return result
        if shared and not placed.copy:
            raise PlanError(f"the plan gives {name!r} memory of its own, but the kernel returned an operand's")
        target = self._room(name, result)
        buffer = self._layout.buffer_of.get(name)
        if placed.place == "state" or (buffer is not None and self._layout.buffers[buffer].reuses is not None):
            _check_in_place(name, target, operands)
        self._copied[name] = result
        return fill(target, result.clone() if overlap(target, result) else result)

    def _follow(self, name: str, result: torch.Tensor, placed: Placement, base: torch.Tensor) -> torch.Tensor:
        """Two results of a subgraph may be views of one temporary. The second goes where the first has gone."""
        if placed.byte_offset is None:
            raise PlanError(f"{name!r} shares memory with another result, but the plan does not say where")
        memory = base.untyped_storage()
        if placed.place not in ("arena", "state"):
            memory.resize_(max(memory.nbytes(), room(name, result, placed, None).untyped_storage().nbytes()))
        start = int(base.storage_offset()) * base.element_size() if placed.place == "state" else 0
        return fill(room(name, result, placed, memory, start), result)

    def _check_view(self, name: str, view: torch.Tensor, placed: Placement, storage: str) -> None:
        if view.numel() == 0:
            return
        base = self._read(storage)
        base_offset = self._placement(storage).byte_offset
        if isinstance(base, Wrapper):
            return
        if not is_strided(base) or address(view) != address(base):
            raise PlanError(f"the plan has {name!r} as a view of {storage!r}, but the kernel gave other memory")
        if storage in self._borrowing:
            return
        if self._layout.buffer_of.get(name) != self._layout.buffer_of.get(storage):
            raise PlanError(f"{name!r} is a view of {storage!r}, but the plan puts them in different buffers")
        if not fits(view.shape, view.stride(), placed.strides):
            raise PlanError(f"the view {name!r} has the strides {view.stride()}, but the plan says {placed.strides}")
        if placed.byte_offset is not None and base_offset is not None and base.numel():
            start = base_offset + view.data_ptr() - base.data_ptr()
            if start != placed.byte_offset:
                raise PlanError(f"the view {name!r} starts at byte {start}, but the plan says {placed.byte_offset}")


def _share_storage(a: torch.Tensor, b: torch.Tensor) -> bool:
    """Equal addresses would not tell: two buffers may start at one offset."""
    return bool(a.untyped_storage()._cdata == b.untyped_storage()._cdata)


def _check_in_place(name: str, target: torch.Tensor, operands: list[torch.Tensor]) -> None:
    """A kernel that really wrote in place would read elements that it had already replaced."""
    for operand in operands:
        same_start = (operand.data_ptr(), operand.element_size()) == (target.data_ptr(), target.element_size())
        alike = same_start and operand.shape == target.shape and fits(target.shape, target.stride(), operand.stride())
        if overlap(operand, target) and not alike:
            raise PlanError(f"{name!r} is written in place over an operand of another layout")

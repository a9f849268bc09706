"""One block's plan as tables, and tensors laid out as it says.

A plan that was not verified may say anything, so no tensor is made that reaches outside its storage.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, TypeGuard

import torch

from tensorplan._errors import BindingError, PlanError
from tensorplan._plan import Buffer, Placement
from tensorplan.runtime._kernels import dtype_of


class Layout:
    """The plan of the top level or of one subgraph."""

    def __init__(self, block: tuple[Any, ...]) -> None:
        order, arena_bytes, buffers, values, weight_only, subgraphs = block
        self.order: list[int] = order
        self.arena_bytes: int = arena_bytes
        self.buffers = [Buffer._make(buffer) for buffer in buffers]
        self.buffer_of = {name: index for index, buffer in enumerate(self.buffers) for name in buffer.values}
        self.scratch_of = {buffer.node: index for index, buffer in enumerate(self.buffers) if buffer.node is not None}
        self.values = {name: self._placement(name, Placement._make(fields)) for name, fields in values}
        self.weight_only = set(weight_only)
        self.subgraphs = {(node, index): Layout(inner) for node, index, inner in subgraphs}
        self.born: dict[int, list[int]] = defaultdict(list)
        self.dying: dict[int, list[int]] = defaultdict(list)
        overwritten = {buffer.reuses for buffer in self.buffers}
        for index, buffer in enumerate(self.buffers):
            if buffer.offset + buffer.bytes > self.arena_bytes:
                raise PlanError(f"buffer {index} ends past the arena's {self.arena_bytes} bytes")
            if buffer.reuses is None:
                self.born[buffer.first].append(index)
            if not buffer.output and index not in overwritten:
                self.dying[buffer.last].append(index)

    def _placement(self, name: str, placed: Placement) -> Placement:
        if name in self.buffer_of:
            return placed._replace(
                place="arena", storage=placed.storage or self.buffers[self.buffer_of[name]].values[0]
            )
        if placed.place == "arena":
            raise PlanError(f"the plan puts {name!r} in the arena, but in no buffer")
        return placed


def is_strided(value: object) -> TypeGuard[torch.Tensor]:
    """Whether it is a tensor that a plan can place. A sparse one keeps the memory that its kernel gave it."""
    return isinstance(value, torch.Tensor) and value.layout == torch.strided


def address(tensor: torch.Tensor) -> int:
    """Where its storage starts."""
    return int(tensor.untyped_storage().data_ptr())


def span(shape: Sequence[int], strides: Sequence[int]) -> int:
    """The elements from its first to its last."""
    return 0 if 0 in shape else 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))


def overlap(a: torch.Tensor, b: torch.Tensor) -> bool:
    """Whether the bytes from first to last element of one meet those of the other."""
    ends = [tensor.data_ptr() + span(tensor.shape, tensor.stride()) * tensor.element_size() for tensor in (a, b)]
    return bool(max(a.data_ptr(), b.data_ptr()) < min(ends))


def fits(shape: Sequence[int], strides: Sequence[int], planned: Sequence[int | None] | None) -> bool:
    """Whether strides are the planned ones. Those of dims of size 1, and of an empty tensor, mean nothing."""
    if planned is None or 0 in shape:
        return True
    pairs = zip(shape, strides, planned, strict=False)
    return len(planned) == len(shape) and all(size == 1 or want in (None, have) for size, have, want in pairs)


def check_form(name: str, tensor: torch.Tensor, placed: Placement, error: type[PlanError | BindingError]) -> None:
    shape = tuple(tensor.shape)
    planned = (None,) * len(shape) if placed.shape is None else placed.shape
    same = len(shape) == len(planned) and all(want in (None, have) for have, want in zip(shape, planned, strict=False))
    if not same or tensor.dtype != dtype_of(placed.dtype):
        found = f"{str(tensor.dtype).removeprefix('torch.')}{list(shape)}"
        raise error(f"{name!r} is {found}, but the plan is for {placed.dtype}{list(planned)}")
    if any(most is not None and size > most for size, most in zip(shape, placed.max_shape or (), strict=False)):
        raise BindingError(f"{name!r} has the shape {list(shape)}, past the plan's bound of {placed.max_shape}")


def _strides(name: str, tensor: torch.Tensor, planned: Sequence[int | None] | None) -> Sequence[int]:
    """The planned strides. Where data decides some, those of the kernel or of a row-major tensor, if they agree."""
    known = [stride for stride in planned or () if stride is not None and stride >= 0]
    if planned is not None and len(known) == len(planned) == tensor.dim():
        return known
    for order in (torch.preserve_format, torch.contiguous_format):
        strides: Sequence[int] = torch.empty_like(tensor, device="meta", memory_format=order).stride()
        if fits(tensor.shape, strides, planned):
            return strides
    raise PlanError(f"{name!r} has the strides {tensor.stride()}, and no dense layout has the planned {planned}")


def over(
    storage: torch.UntypedStorage, dtype: torch.dtype, offset: int, shape: Sequence[int], strides: Sequence[int]
) -> torch.Tensor:
    return torch.empty(0, dtype=dtype).set_(storage, offset, shape, strides)


def room(
    name: str, tensor: torch.Tensor, placed: Placement, storage: torch.UntypedStorage | None, start: int = 0
) -> torch.Tensor:
    """Unfilled memory for `tensor` with the planned layout: in `storage` from byte `start` on, or in a new one."""
    strides = _strides(name, tensor, placed.strides)
    width = tensor.element_size()
    elements = span(tensor.shape, strides)
    start = start + (placed.byte_offset or 0) if elements else 0
    end = start + elements * width
    if storage is None:
        storage = torch.empty(end, dtype=torch.uint8).untyped_storage()
    if end > storage.nbytes() or start % width:
        raise PlanError(f"{name!r} would take bytes {start} to {end} of a buffer of {storage.nbytes()}")
    return over(storage, tensor.dtype, start // width, tensor.shape, strides)


def fill(target: torch.Tensor, source: torch.Tensor) -> torch.Tensor:
    """Copy, also into a target that repeats its elements with a stride of 0."""
    once = tuple(slice(1 if stride == 0 else None) for stride in target.stride())
    target[once].copy_(source[once])
    return target

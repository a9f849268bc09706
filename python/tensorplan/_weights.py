"""Weights as read-only numpy views of the model's file. Nothing is read, nor numpy imported, until one is used."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from tensorplan._core.weights import Signature, Spec, Stored, WeightTable
from tensorplan._errors import Error, NotFoundError, UnsupportedError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

__all__ = ["Signature", "Spec", "WeightInfo", "Weights"]


class WeightInfo(NamedTuple):
    """What is known of a weight without reading it."""

    name: str
    kind: str
    """`parameter`, `buffer`, `non_persistent_buffer` or `tensor_constant`."""
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    """In elements, as is the offset."""
    storage_offset: int
    nbytes: int
    """The bytes of its elements, were they stored side by side."""
    byte_range: tuple[int, int]
    """The bytes of its storage from its first element to the end of its last, half-open."""
    file_range: tuple[int, int] | None
    """The same bytes in the model's file, or None if they do not lie there as they are."""
    has_data: bool
    tied_to: tuple[str, ...]
    """The other weights that are views of its storage."""


def _numpy_dtype(name: str) -> np.dtype[Any]:
    import numpy as np

    if hasattr(np, name) or name == "bool":
        return np.dtype(name)
    import ml_dtypes

    if not hasattr(ml_dtypes, name):
        raise UnsupportedError(f"ml_dtypes {ml_dtypes.__version__} has no {name}; install a later release")
    dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
    return dtype


def view(tensor: Stored) -> NDArray[Any]:
    """A tensor of a file as a read-only array, which keeps the file's map alive."""
    import numpy as np

    if tensor.dtype == "string":
        strings = np.array(tensor.strings(), dtype=object)
        strings.flags.writeable = False
        return strings.reshape(tensor.shape)
    dtype = _numpy_dtype(tensor.dtype)
    memory = np.asarray(tensor.unpacked() if tensor.bits < 8 else tensor.data())
    strides = [stride * dtype.itemsize for stride in tensor.strides]
    try:
        return np.ndarray(tensor.shape, dtype, buffer=memory, strides=strides)
    except (ValueError, OverflowError) as error:
        raise UnsupportedError(f"numpy cannot view a tensor of shape {tuple(tensor.shape)}: {error}") from error


class Weights(Mapping[str, "NDArray[Any]"]):
    """Weights by qualified name: parameters, persistent buffers, non-persistent buffers, then tensor constants.

    Looking one up gives a read-only view, or raises `NoDataError` if the file has no data for it.
    """

    def __init__(self, table: WeightTable) -> None:
        self._table = table

    def __len__(self) -> int:
        return len(self._table)

    def __iter__(self) -> Iterator[str]:
        return iter(self._table.names())

    def __contains__(self, name: object) -> bool:
        return self._table.find(name) is not None

    def __getitem__(self, name: str) -> NDArray[Any]:
        _, tensor = self._find(name)
        try:
            return view(tensor)
        except Error as error:
            raise type(error)(f"the weight {name!r}: {error}") from None

    # A Mapping would compare by reading every array.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return f"<Weights: {len(self)} tensors, {self.nbytes:,} bytes>"

    def info(self, name: str) -> WeightInfo:
        """Dtype, shape, layout and ties of one weight. Nothing is read, so this works for meta weights too."""
        kind, tensor = self._find(name)
        return WeightInfo(
            name,
            kind,
            tensor.dtype,
            tuple(tensor.shape),
            tuple(tensor.strides),
            tensor.storage_offset,
            -(-math.prod(tensor.shape) * tensor.bits // 8),
            tensor.byte_range,
            tensor.file_range,
            tensor.has_data,
            tuple(other for other in self._tied.get(name, ()) if other != name),
        )

    @cached_property
    def ties(self) -> tuple[tuple[str, ...], ...]:
        """Each set of two or more weights that are views of one storage."""
        return tuple(map(tuple, self._table.ties()))

    @cached_property
    def nbytes(self) -> int:
        """The bytes that the weights span. Those that tied weights share count once."""
        total = 0
        for names in (*self.ties, *([name] for name in self if name not in self._tied)):
            reached = 0
            for start, end in sorted(self._find(name)[1].byte_range for name in names):
                total += max(0, end - max(start, reached))
                reached = max(reached, end)
        return total

    @cached_property
    def _tied(self) -> dict[str, tuple[str, ...]]:
        return {name: names for names in self.ties for name in names}

    def _find(self, name: str) -> tuple[str, Stored]:
        found = self._table.find(name)
        if found is None:
            raise NotFoundError(f"there is no weight {name!r}")
        return found

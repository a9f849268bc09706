"""Inputs that suit their dtype and their use. The same sizes always give the same values."""

import math
import zipfile
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tensorplan._core.graph import Graph, Node, Value
from tensorplan._errors import FormatError, UnsupportedError, UsageError
from tensorplan._files import StrPath, reading
from tensorplan._measure.process import OverCapError, spare_bytes
from tensorplan._text import format_bytes
from tensorplan._weights import _numpy_dtype

if TYPE_CHECKING:
    from tensorplan._model import Model
    from tensorplan._plan import Plan

# Operators whose results hold only elements of their first argument.
_MOVES = frozenset(
    """
    Cast Expand Flatten Gather Identity Reshape Slice Split Squeeze Tile Transpose Unsqueeze _to_copy _unsafe_view alias
    clone contiguous detach expand flatten permute repeat reshape select slice squeeze t to transpose unsqueeze view
    """.split()  # noqa: SIM905
)
# Where an operator looks indices up: the positions of the indices and of the table, and the table's axis.
_LOOKUPS: dict[str, tuple[tuple[int, int, int | str], ...]] = {
    "Gather": ((1, 0, "axis"),),
    "GatherElements": ((1, 0, "axis"),),
    "GatherBlockQuantized": ((1, 0, "gather_axis"),),
    "EmbedLayerNormalization": ((0, 2, 0), (1, 4, 0), (8, 3, 0)),
    "QEmbedLayerNormalization": ((0, 2, 0), (1, 4, 0)),
    "embedding": ((1, 0, 0),),
    "index_select": ((2, 0, "dim"),),
    "gather": ((2, 0, "dim"),),
}
# A float input of this many elements or fewer is taken for a setting, such as a speed or a temperature.
_MOST_SETTINGS = 3


def read_inputs(path: StrPath) -> dict[str, NDArray[Any]]:
    """The arrays of a file that `numpy.savez` wrote."""
    with reading(path) as source, source.open("rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
                return {name: np.asarray(arrays[name]) for name in arrays.files}
        except (ValueError, EOFError, zipfile.BadZipFile) as error:
            raise FormatError(f"{path} does not hold arrays as numpy.savez writes them: {error}") from error


def sizes_of(model: "Model", given: Mapping[str, Any]) -> dict[str, Any]:
    """The shapes and integers that these inputs have, as `plan` takes them."""
    kinds = _kinds(model)
    if strangers := [name for name in given if name not in kinds]:
        raise UsageError(f"the model has no input {strangers[0]!r}; its inputs are {', '.join(kinds)}")
    return {name: np.asarray(it).tolist() if kinds[name] == "int" else np.shape(it) for name, it in given.items()}


def make_inputs(model: "Model", plan: "Plan", given: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """An array or integer for each input, at the plan's sizes. Those that are `given` are only cast."""
    given = given or {}
    sizes = plan.sizes
    if plan.footprint.inputs > spare_bytes() // 3:
        raise OverCapError(f"inputs of {format_bytes(plan.footprint.inputs)} are too large to be tried on this machine")
    readers: dict[str, list[Node]] = {}
    for node in all_nodes(model.graph):
        for value in node.inputs:
            readers.setdefault(value.name, []).append(node)
    # A length is taken to be that of the first batched input's sequences.
    length = next((shape[1] for shape in sizes["shapes"].values() if len(shape) > 1), 1)
    random = np.random.default_rng(0)
    inputs: dict[str, Any] = dict(sizes["ints"])
    for name in [name for name in _kinds(model) if name not in inputs]:
        if name not in plan.values or (name not in sizes["shapes"] and name not in given):
            continue
        placed = plan.values[name]
        dtype = np.dtype(object) if placed.dtype == "string" else _numpy_dtype(placed.dtype)
        if name in given:
            inputs[name] = _cast(name, np.asarray(given[name]), dtype)
        else:
            rows = min(_table_rows(name, readers, plan), default=None) if dtype.kind in "iu" else None
            made = _made(name.lower(), dtype, tuple(sizes["shapes"][name]), rows, length, random)
            inputs[name] = np.asarray(made, dtype, order="C")
    return inputs


def _kinds(model: "Model") -> dict[str, str]:
    """The kind of each input that the caller passes."""
    specs = model.signature.inputs if model.signature else ()
    kinds = {spec.name: spec.kind for spec in specs if spec.role == "user_input" and spec.name}
    for name in kinds:
        value = model.graph.values.get(name)
        if value is not None and value.fact.kind == "sequence":
            raise UnsupportedError(f"the input {name!r} is a sequence, and only tensors and numbers can be fed")
    return kinds


def _cast(name: str, array: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    whole = dtype.kind in "iub"
    if array.dtype.kind not in ("US" if dtype.kind == "O" else "iub" if whole else "iubfV") + dtype.kind:
        raise UsageError(f"the input {name!r} takes {dtype.name}, but is given {array.dtype.name}")
    cast = np.array(array, dtype, order="C")
    if whole and not np.array_equal(cast, array):
        raise UsageError(f"the input {name!r} takes {dtype.name}, which cannot hold the values given")
    return cast


def _made(
    name: str, dtype: np.dtype[Any], shape: tuple[int, ...], rows: int | None, length: int, random: np.random.Generator
) -> Any:
    """Full masks and lengths ask the most of a model, and 1 is a safe value for an integer of unknown use."""
    if dtype.kind == "O":
        return np.full(shape, "text", object)
    if dtype.kind == "b" or "mask" in name:
        return np.ones(shape, dtype)
    if dtype.kind not in "iu":
        is_setting = len(shape) <= 1 and math.prod(shape) <= _MOST_SETTINGS
        return np.ones(shape, dtype) if is_setting else random.standard_normal(shape, np.float32)
    limits = np.iinfo(dtype)
    if "position" in name and shape:
        return np.broadcast_to(np.arange(shape[-1]) % (rows or limits.max), shape).copy()
    if rows:
        return random.integers(0, min(rows - 1, limits.max), shape, dtype, endpoint=True)
    if "length" in name and len(shape) <= 1:
        return np.full(shape, min(length, limits.max))
    if dtype.itemsize == 1 and len(shape) > 1:
        return random.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    return np.ones(shape, dtype)


def all_nodes(graph: Graph) -> Iterator[Node]:
    blocks = [graph]
    while blocks:
        for node in blocks.pop().nodes:
            blocks += node.subgraphs
            yield node


def _table_rows(name: str, readers: Mapping[str, list[Node]], plan: "Plan") -> Iterator[int]:
    """The length of each table in which the elements of a value are looked up."""
    reached = [name]
    seen = {name}
    while reached:
        name = reached.pop()
        for node in readers.get(name, ()):
            operator = node.op.split(".")[1] if node.op.startswith("aten.") else node.op.rpartition(".")[2]
            arguments = [argument.value for argument in node.arguments]
            holding = {at for at, it in enumerate(arguments) if isinstance(it, Value) and it.name == name}
            if operator in _MOVES and 0 in holding:
                results = [value.name for value in node.outputs if value and value.name not in seen]
                seen.update(results)
                reached += results
            for indices, table, axis in _LOOKUPS.get(operator, ()):
                if indices in holding and isinstance(arguments[table], Value):
                    if isinstance(axis, str):
                        axis = next((it.value for it in node.arguments if it.name == axis), 0)
                    placed = plan.values.get(arguments[table].name)
                    shape = (placed.shape if placed else arguments[table].shape) or ()
                    rows = shape[axis] if isinstance(axis, int) and -len(shape) <= axis < len(shape) else None
                    if isinstance(rows, int):
                        yield rows

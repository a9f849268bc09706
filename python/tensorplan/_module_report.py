"""A module tree as `inspect` shows it: as JSON for programs, and as lines for people. No weight is read."""

import itertools
import string
from collections.abc import Iterator
from typing import Any

from tensorplan._core.classes import Attribute, ClassType, Device, Object
from tensorplan._text import format_bytes

_Lines = tuple[str, ...]


def describe_modules(root: Object) -> dict[str, Any]:
    """The class name of each module by path, and every class of the model by name."""
    return {
        "modules": {path: module.type.name for path, module in root.modules().items()},
        "classes": {name: _describe_class(found) for name, found in root.type.unit.classes.items()},
    }


def _describe_class(found: ClassType) -> dict[str, Any]:
    return {
        "is_module": found.is_module,
        "attributes": [{"slot": a.slot, "name": a.name, "kind": a.kind, "type": str(a.type)} for a in found],
        "constants": _plain(found.constants),
        "methods": list(found.methods),
        "properties": list(found.properties),
        "forward_hooks": [hook.name for hook in found.forward_hooks],
        "forward_pre_hooks": [hook.name for hook in found.forward_pre_hooks],
        "schemas": [str(s) for s in (*found.methods.values(), *found.forward_pre_hooks, *found.forward_hooks)],
    }


def _plain(value: object) -> object:
    """`value` in JSON's terms."""
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if value is None or isinstance(value, int | float | str):
        return value
    return str(value) if isinstance(value, Device | complex) else "<Tensor>" if hasattr(value, "dtype") else repr(value)


def tree_lines(root: Object) -> list[str]:
    """One line for each slot, with its class or dtype and its size. A layer that repeats is spelled out once."""
    return list(_module_lines(root))


def _module_lines(module: Object) -> _Lines:
    """A heading, and the slots indented below it."""
    size = module.tensors().nbytes
    # A trace gives every instance a class of its own, which differs only before the last dot.
    heading = module.type.name.rpartition(".")[2] + (f"  {format_bytes(size)}" if size else "")
    return (heading, *(f"  {line}" for line in _folded(_slots(module))))


def _slots(module: Object) -> Iterator[tuple[Attribute, _Lines]]:
    children = module.children()
    tensors = module.tensors(recurse=False)
    for attribute in module.type:
        kind = "" if attribute.kind == "regular" else f"{attribute.kind} "
        if attribute.name in children:
            yield attribute, _module_lines(children[attribute.name])
        elif attribute.name in tensors:
            info = tensors.info(attribute.name)
            yield attribute, (f"{kind}{info.dtype}{list(info.shape)}  {format_bytes(info.nbytes)}",)
        else:
            yield attribute, (f"{kind}{attribute.type}",)


def _folded(slots: Iterator[tuple[Attribute, _Lines]]) -> Iterator[str]:
    """Neighbours that differ only in the number that ends their names share lines. Later repeats point back."""
    first_with: dict[_Lines, str] = {}
    for (_, lines), run in itertools.groupby(slots, lambda slot: (slot[0].name.rstrip(string.digits), slot[1])):
        first, *rest = (attribute for attribute, _ in run)
        label = f"[{first.slot}] {first.name}:"
        if rest:
            label = f"[{first.slot}-{rest[-1].slot}] {first.name} to {rest[-1].name}: {len(rest) + 1} x"
        if len(lines) > 1 and lines in first_with:
            yield f"{label} {lines[0]}, like {first_with[lines]}"
        else:
            first_with[lines] = first.name
            yield f"{label} {lines[0]}"
            yield from lines[1:]

"""How a module's arguments and results nest, by the pytree specs in its file.

A name in a spec is only looked up among the types that this process has registered. PyTorch's own reader of specs is
not used, because it imports the modules that enum keys and default factories name.
"""

import collections
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from torch.utils import _pytree as pytree

from tensorplan._errors import FormatError, UsageError

_SEQUENCES = {"builtins.tuple": tuple, "builtins.list": list, "collections.deque": collections.deque}
_MAPPINGS = {"builtins.dict": dict, "collections.OrderedDict": collections.OrderedDict, "collections.defaultdict": dict}


class Tree(NamedTuple):
    """A container by its registered name, or without one a leaf."""

    kind: str | None = None
    context: Any = None
    children: tuple["Tree", ...] = ()

    @property
    def leaves(self) -> int:
        return 1 if self.kind is None else sum(child.leaves for child in self.children)

    @property
    def keys(self) -> list[Any] | None:
        """The key or field name of each child, where the context holds them."""
        try:
            keys = json.loads(self.context) if isinstance(self.context, str) else self.context
        except (ValueError, RecursionError):
            return None
        if isinstance(keys, dict):
            keys = keys.get("dict_context")
        # A dataclass lists its fields that hold something, and then those that are None.
        if self.kind not in _MAPPINGS and isinstance(keys, list) and keys and isinstance(keys[0], list):
            keys = keys[0]
        if not isinstance(keys, list) or len(keys) != len(self.children):
            return None
        keys = [key.get("name") if isinstance(key, dict) else key for key in keys]
        return keys if all(isinstance(key, str | int | float | None) for key in keys) else None


def parse(spec: str) -> Tree:
    def tree(node: Any) -> Tree:
        kind = None if node["type"] is None else str(node["type"])
        return Tree(kind, node["context"], tuple(map(tree, node["children_spec"])))

    try:
        return tree(json.loads(spec)[1])
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise FormatError(f"a pytree spec of the model is damaged: {error!r}") from error


def _children(tree: Tree, given: Any, path: str) -> list[Any]:
    keys = tree.keys
    if isinstance(given, Mapping) and keys is not None:
        by_key = {key if key in keys else getattr(key, "name", key): item for key, item in given.items()}
        if by_key.keys() != set(keys):
            raise UsageError(f"{path} must have the keys {keys}, but has {list(given)}")
        return [by_key[key] for key in keys]
    if isinstance(given, list | tuple | collections.deque) and tree.kind not in _MAPPINGS:
        children = list(given)
    elif type(given) is pytree.SERIALIZED_TYPE_TO_PYTHON_TYPE.get(tree.kind or ""):
        children = list(pytree.SUPPORTED_NODES[type(given)].flatten_fn(given)[0])
    else:
        raise UsageError(
            f"{path} must be a {tree.kind!r} (if need be, registered as a pytree node), not {type(given).__name__}"
        )
    if len(children) != len(tree.children):
        raise UsageError(f"{path} must have {len(tree.children)} items, but has {len(children)}")
    return children


def _flatten(tree: Tree, given: Any, path: str) -> Iterator[Any]:
    if tree.kind is None:
        yield given
        return
    keys = tree.keys or range(len(tree.children))
    for key, child, item in zip(keys, tree.children, _children(tree, given, path), strict=True):
        yield from _flatten(child, item, f"{path}[{key!r}]")


def flatten_call(tree: Tree, names: Sequence[str] | None, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
    """The leaves of a call. `tree` holds the example's args and kwargs, and `names` names them all in that order."""
    if len(tree.children) != 2 or (keywords := tree.children[1].keys) is None:
        raise FormatError("the model's input spec is not one of args and kwargs")
    positional = len(tree.children[0].children)
    trees = tree.children[0].children + tree.children[1].children
    named = list(names or ())[:positional]
    if len(named) != positional or set(named) & set(keywords):
        named = [f"args[{position}]" for position in range(positional)]
    params = named + keywords
    given = dict(zip(params, args, strict=False))
    if len(args) > len(params) or given.keys() & kwargs.keys() or given.keys() | kwargs.keys() != set(params):
        raise UsageError(f"the model takes {params}, but is given {len(args)} by position and {list(kwargs)} by name")
    given |= kwargs
    return [leaf for name, child in zip(params, trees, strict=True) for leaf in _flatten(child, given[name], name)]


def flat_call(count: int) -> Tree:
    """The spec of a call with that many plain arguments."""
    return Tree("builtins.tuple", None, (Tree("builtins.tuple", None, (Tree(),) * count), Tree("builtins.dict", [])))


def _registered(tree: Tree, children: list[Any]) -> Any:
    """The container as the type that this process has registered under its name, or None."""
    if tree.kind == "collections.namedtuple":
        named = pytree.SERIALIZED_TYPE_TO_PYTHON_TYPE.get(str(tree.context))
        return named(*children) if named and issubclass(named, tuple) and hasattr(named, "_fields") else None
    found = pytree.SERIALIZED_TYPE_TO_PYTHON_TYPE.get(tree.kind or "")
    if found not in pytree.SUPPORTED_NODES:
        return None
    read = pytree.SUPPORTED_SERIALIZED_TYPES[found].from_dumpable_context or json.loads
    return pytree.SUPPORTED_NODES[found].unflatten_fn(children, read(tree.context))


def unflatten(tree: Tree, leaves: Iterator[Any]) -> Any:
    """A container of a type that is not registered comes as a dict of its fields, or else as a tuple."""
    if tree.kind is None:
        return next(leaves)
    children = [unflatten(child, leaves) for child in tree.children]
    keys = tree.keys
    if tree.kind in _SEQUENCES:
        return _SEQUENCES[tree.kind](children)
    try:
        made = None if tree.kind in _MAPPINGS else _registered(tree, children)
    except Exception as error:
        raise FormatError(f"the results cannot be made into a {tree.kind!r}: {error!r}") from error
    if made is not None:
        return made
    return tuple(children) if keys is None else _MAPPINGS.get(tree.kind, dict)(zip(keys, children, strict=True))

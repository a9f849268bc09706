"""Graphs, nodes and values, what is known of them, and one operator by itself."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, overload

from tensorplan._core import graph as _native
from tensorplan._core.graph import Fact, Graph, Node, Value
from tensorplan._errors import NotFoundError


class Named(NamedTuple):
    """A literal that Python has no type for: a `dtype`, `layout`, `memory_format`, `device` or `operator`."""

    kind: str
    name: str


class NodeArgument(NamedTuple):
    """An argument in its place in a call. An ONNX node's inputs are positional and nameless."""

    name: str
    value: Any
    keyword: bool


class Nodes(Sequence[Node]):
    """The nodes of a graph, in the file's order."""

    def __init__(self, graph: Graph, count: int) -> None:
        self._graph, self._count = graph, count

    def __len__(self) -> int:
        return self._count

    @overload
    def __getitem__(self, index: int) -> Node: ...
    @overload
    def __getitem__(self, index: slice) -> list[Node]: ...
    def __getitem__(self, index: int | slice) -> Node | list[Node]:
        positions = range(self._count)
        if isinstance(index, slice):
            return [self[position] for position in positions[index]]
        node = self._graph._node(positions[index])
        assert node is not None
        return node

    def __repr__(self) -> str:
        return f"<{self._count} nodes>"


class Values(Mapping[str, Value]):
    """The values that a graph defines, by name."""

    def __init__(self, graph: Graph, count: int) -> None:
        self._graph, self._count = graph, count

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[str]:
        return iter(self._graph._names())

    def __getitem__(self, name: str) -> Value:
        value = self._graph._value(name) if isinstance(name, str) else None
        if value is None:
            raise NotFoundError(f"no value is called {name!r}")
        return value

    def __repr__(self) -> str:
        return f"<{self._count} values>"


def infer_op(op: str, /, *args: Any, opset: int | None = None, outputs: int = 1, **kwargs: Any) -> list[Fact]:
    """The facts of one operator's results, with no graph.

    `op` is `aten.add.Tensor`, `Add` or `com.microsoft.Gelu`. A tensor argument is a `Fact` or a numpy constant, a
    symbolic integer is an `Expr`, and ONNX attributes go by keyword. Symbols are taken to be at least 1.
    """
    return _native.infer(op, args, kwargs, opset, outputs)[0]


def op_effects(op: str, /, *args: Any, opset: int | None = None, outputs: int = 1, **kwargs: Any) -> dict[str, Any]:
    """What the same call does to memory: `aliases`, `writes`, `random`, `assertion`, `elementwise` and `known`.

    Each alias is a kind (`fresh`, `view`, `sometimes`, `maybe` or `constant`) and positions among the arguments that
    are tensors or expressions.
    """
    effects: dict[str, Any] = json.loads(_native.infer(op, args, kwargs, opset, outputs)[1])
    return effects | {"aliases": [tuple(alias) for alias in effects["aliases"]]}


def supported_operators(operator_set: str) -> dict[str, bool]:
    """The operators of `aten` or `onnx` whose effects are known, each with whether it also has a shape rule."""
    return dict(_native.supported_operators(operator_set))

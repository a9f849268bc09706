"""A graph made ready to run: each node with its kernel, and its arguments as PyTorch takes them.

Every operator, those of subgraphs too, is resolved before the first one runs.
"""

from typing import Any, NamedTuple

import torch

from tensorplan._core.graph import Graph, Node, Value
from tensorplan._errors import UnsupportedError
from tensorplan._graph import Named
from tensorplan.runtime._control import higher_order
from tensorplan.runtime._kernels import Kernel, dtype_of, literal, size_function, torch_operator


class Read(NamedTuple):
    """An argument that is the value of that name."""

    name: str


class Inner(NamedTuple):
    """An argument that is a subgraph, with its place among its node's."""

    place: int
    program: "Program"


class Step(NamedTuple):
    label: str
    kernel: Kernel
    args: list[Any]
    kwargs: dict[str, Any]
    reads: list[str]
    results: list[str | None]
    has_subgraphs: bool


class Program(NamedTuple):
    inputs: list[Any]
    steps: list[Step]
    """By position in the file."""
    outputs: list[Any]


def _argument(given: Any, subgraphs: list[Inner]) -> Any:
    if isinstance(given, Value):
        return Read(given.name)
    if isinstance(given, Graph):
        subgraphs.append(Inner(len(subgraphs), prepare(given)))
        return subgraphs[-1]
    if isinstance(given, Named):
        return literal(given)
    if isinstance(given, list):
        return [_argument(item, subgraphs) for item in given]
    if isinstance(given, dict):
        return {key: _argument(item, subgraphs) for key, item in given.items()}
    if hasattr(given, "tobytes"):
        raw = torch.tensor(bytearray(given.tobytes()), dtype=torch.uint8)
        return raw.view(dtype_of(given.dtype.name)).reshape(given.shape)
    return given


def _step(node: Node) -> Step:
    label = f"node {node.position} ({node.op!r})"
    namespace, _, name = node.op.partition(".")
    args: list[Any] = []
    kwargs: dict[str, Any] = {}
    subgraphs: list[Inner] = []
    try:
        # Archives before PyTorch 2.7 do not say which arguments are keywords, so an operator takes all by name.
        if function := size_function(node.op):
            kernel, by_name = function, False
        elif namespace == "higher_order":
            kernel = higher_order(name)
            by_name = name.startswith("auto_functionalized")
        else:
            kernel = torch_operator(node.op)
            by_name = True
        for given in node.arguments:
            argument = _argument(given.value, subgraphs)
            if given.name and (given.keyword or by_name) and (args or namespace != "higher_order"):
                kwargs[given.name] = argument
            else:
                args.append(argument)
    except UnsupportedError as error:
        raise UnsupportedError(f"{label}: {error}") from None
    results = [None if value is None else value.name for value in node.outputs]
    return Step(label, kernel, args, kwargs, [value.name for value in node.inputs], results, bool(subgraphs))


def prepare(graph: Graph) -> Program:
    return Program(_argument(graph.inputs, []), [_step(node) for node in graph.nodes], _argument(graph.outputs, []))

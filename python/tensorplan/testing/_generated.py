"""A generated graph as plain data, and its two forms: ATen operators and ONNX."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tensorplan._builder import GraphBuilder
from tensorplan._errors import UnsupportedError
from tensorplan._model import Model

Dims = tuple[int | str, ...]


class Step(NamedTuple):
    """One node, and the name of its one result. An argument that is a `str` is the name of a value."""

    name: str
    op: str
    args: tuple[Any, ...]


@dataclass(frozen=True)
class GeneratedGraph:
    """A valid graph on float32 tensors. A dim called `n` is symbolic, and `size` is its value in `shapes`."""

    inputs: dict[str, Dims]
    weights: dict[str, tuple[int, ...]]
    steps: tuple[Step, ...]
    outputs: tuple[str, ...]
    mutations: dict[str, str]
    """For each input or weight that a run replaces, the value that replaces it."""
    size: int

    def shapes_at(self, size: int) -> dict[str, tuple[int, ...]]:
        """The inputs' shapes where `n` is `size`."""
        return {
            name: tuple(dim if isinstance(dim, int) else size for dim in dims) for name, dims in self.inputs.items()
        }

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Shapes to plan it at."""
        return self.shapes_at(self.size)

    def weight(self, name: str) -> NDArray[np.float32]:
        """The elements of a weight, which are the same every time."""
        return np.random.default_rng(list(name.encode())).random(self.weights[name], dtype=np.float32)

    @cached_property
    def model(self) -> Model:
        """The graph as a model of ATen operators, with step `i` at position `i`."""
        builder = GraphBuilder()
        values = {name: builder.input(name, "float32", dims) for name, dims in self.inputs.items()}
        values |= {name: builder.weight(name, self.weight(name), kind="buffer") for name in self.weights}

        def operand(arg: Any) -> Any:
            return (
                [operand(item) for item in arg]
                if isinstance(arg, list)
                else values[arg]
                if isinstance(arg, str)
                else arg
            )

        for name, op, args in self.steps:
            values[name] = builder.call(op, *map(operand, args), name=name)
        for state, new in self.mutations.items():
            builder.mutate(values[state], values[new])
        return builder.build(*(values[name] for name in self.outputs))

    def to_onnx(self) -> Any:
        """The graph as an `onnx.ModelProto`. ONNX has no writes, so it must come from `graphs(writes=False)`."""
        from onnx import TensorProto, helper, numpy_helper

        if self.mutations:
            raise UnsupportedError("ONNX has no mutations: generate the graph with writes=False")
        initializers = [numpy_helper.from_array(self.weight(name), name) for name in self.weights]

        def constant(elements: NDArray[Any]) -> str:
            initializers.append(numpy_helper.from_array(elements, f"constant{len(initializers)}"))
            return str(initializers[-1].name)

        nodes = []
        for name, op, args in self.steps:
            kind, operands, attributes = _as_onnx(op, args)
            names = [it if isinstance(it, str) else constant(np.array(it, np.int64)) for it in operands]
            nodes.append(helper.make_node(kind, names, [name], name=name, **attributes))
        inputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, dims) for name, dims in self.inputs.items()]
        ranks = {name: len(self.model.graph.values[name].shape or ()) for name in self.outputs}
        outputs = [
            helper.make_tensor_value_info(name, TensorProto.FLOAT, [None] * rank) for name, rank in ranks.items()
        ]
        graph = helper.make_graph(nodes, "generated", inputs, outputs, initializers)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)


_SAME_OPERANDS = {
    "sin": "Sin",
    "neg": "Neg",
    "add": "Add",
    "mul": "Mul",
    "clone": "Identity",
    "contiguous": "Identity",
    "reshape": "Reshape",
    "repeat": "Tile",
    "rand_like": "RandomUniformLike",
}


def _as_onnx(op: str, args: Sequence[Any]) -> tuple[str, Sequence[Any], dict[str, Any]]:
    """An ONNX operator, its operands (names and integer constants) and its attributes."""
    match op.split(".")[1], args:
        case "permute", (x, axes):
            return "Transpose", [x], {"perm": axes}
        case "unsqueeze", (x, axis):
            return "Unsqueeze", [x, [axis]], {}
        case "slice", (x, axis, start, end):
            return "Slice", [x, [start], [end], [axis]], {}
        case "sum", (x, axes, keep):
            return "ReduceSum", [x, axes], {"keepdims": int(keep)}
        case "cumsum", (x, axis):
            return "CumSum", [x, axis], {}
        case "cat", (parts, axis):
            return "Concat", parts, {"axis": axis}
        case name, _ if name in _SAME_OPERANDS:
            return _SAME_OPERANDS[name], args, {}
    raise UnsupportedError(f"ONNX has nothing like {op}: generate the graph with writes=False")

"""Graphs without files: a builder that infers shapes as nodes are added, and models from objects in memory."""

import io
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypeVar, overload

from tensorplan._core import edit as _native
from tensorplan._core.edit import Handle, Subgraph
from tensorplan._core.graph import Expr, Fact
from tensorplan._errors import UnsupportedError, UsageError
from tensorplan._model import Model, load
from tensorplan._options import Limits, native_limits

__all__ = ["GraphBuilder", "Handle", "Subgraph", "from_exported_program", "from_onnx"]

_T = TypeVar("_T")
_Body = Callable[..., Handle | Sequence[Handle]]
_Facts = Fact | Handle | Sequence[Fact | Handle] | None

_DEFAULT_OPSET = 23
_OLDEST_OPSET = 7


def _listed(given: _T | Sequence[_T] | None) -> list[_T]:
    if given is None:
        return []
    return list(given) if isinstance(given, list | tuple) else [given]  # type: ignore[list-item]


def _opsets(opset: int | Mapping[str, int] | None) -> list[tuple[str, int]]:
    given = dict(opset) if isinstance(opset, Mapping) else {} if opset is None else {"": opset}
    for domain, version in given.items():
        oldest = _OLDEST_OPSET if domain in ("", "ai.onnx") else 1
        if not (isinstance(domain, str) and isinstance(version, int) and oldest <= version < 2**31):
            raise UsageError(
                f"the opset of {domain or 'ai.onnx'} must be a whole number from {oldest} up, not {version!r}"
            )
    return [("", _DEFAULT_OPSET), *given.items()]


class GraphBuilder:
    """Builds a `Model` node by node. Shapes are inferred as nodes are added, and a call that fails changes nothing.

    `dialect` is `aten` or `onnx`. For ONNX, `opset` is the version of `ai.onnx`, or a version for each domain.
    """

    def __init__(
        self, dialect: str = "aten", opset: int | Mapping[str, int] | None = None, *, limits: Limits | None = None
    ) -> None:
        if dialect not in ("aten", "onnx"):
            raise UsageError(f"the dialect is aten or onnx, not {dialect!r}")
        if dialect == "aten" and opset is not None:
            raise UsageError("only an ONNX graph has an opset")
        self.dialect = dialect
        self._native = _native.Builder(_opsets(opset) if dialect == "onnx" else None, native_limits(limits))

    def symbol(self, name: str, *, example: int | None = None, min: int | None = None, max: int | None = None) -> Expr:
        """Give a symbol a range, and the size that plans take where none is given, before an input uses it."""
        self._native.symbol(name, (min, max, example))
        return Expr(name)

    def guard(self, condition: str | Expr) -> None:
        """Add a condition on the inputs' symbols, such as `"seq % 8 == 0"`. It is checked whenever sizes are bound."""
        self._native.guard(condition)

    def input(
        self,
        name: str,
        dtype: Any,
        shape: Sequence[int | str | Expr],
        strides: Sequence[int | str | Expr] | None = None,
    ) -> Handle:
        """Add a tensor that the caller passes. A dim is a number or an expression of symbols, such as `"2*n"`."""
        return self._native.input(name, Fact(dtype, shape, strides))

    def int_input(self, name: str) -> Handle:
        """Add an integer that the caller passes to an ATen graph. Its symbol has the same name."""
        return self._native.input(name, None)

    def weight(self, name: str, array: Any, kind: str = "parameter") -> Handle:
        """Add a copy of an array as a `parameter`, `buffer`, `non_persistent_buffer` or `constant`.

        With a `Fact` in place of the array it has no data, like a meta tensor. With another weight, the two are tied.
        """
        if not isinstance(array, Fact | Handle):
            import numpy as np

            try:
                array = np.asarray(array)
            except (TypeError, ValueError, RuntimeError) as error:
                raise UsageError(f"the weight {name!r} is not an array: {error}") from error
            array = array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))
        return self._native.weight(name, array, str(kind))

    @overload
    def call(
        self,
        op: object,
        /,
        *args: Any,
        outputs: Literal[1] = 1,
        name: str | None = None,
        facts: _Facts = None,
        **kwargs: Any,
    ) -> Handle: ...
    @overload
    def call(
        self,
        op: object,
        /,
        *args: Any,
        outputs: int,
        name: str | Sequence[str] | None = None,
        facts: _Facts = None,
        **kwargs: Any,
    ) -> Any: ...
    def call(
        self,
        op: object,
        /,
        *args: Any,
        outputs: int = 1,
        name: str | Sequence[str] | None = None,
        facts: _Facts = None,
        **kwargs: Any,
    ) -> Handle | tuple[Handle, ...]:
        """Add a node, and return its result, or a tuple unless `outputs` is 1.

        `op` is `aten.add.Tensor`, `Add` or `com.microsoft.Gelu`. ONNX attributes go by keyword, and a numpy array as an
        operand becomes a constant. `name` and `facts` give one for each result; the facts count where the operator's
        rule leaves a result unknown.
        """
        results = self._native.call(str(op), args, kwargs, outputs, _listed(name), _listed(facts))
        return results[0] if outputs == 1 else tuple(results)

    def subgraph(self, body: _Body, *inputs: Handle | Fact, name: str = "body") -> Subgraph:
        """Make a subgraph, to pass to `call`, of the nodes that `body` adds and the values that it returns.

        `body` gets one value like each of `inputs`. In ONNX it may also use the values around it.
        """
        own = self._native.begin_subgraph(name, inputs)
        try:
            return self._native.end_subgraph(_listed(body(*own)))
        except BaseException:
            self._native.abandon_subgraph()
            raise

    def cond(
        self, predicate: Handle, then: _Body, otherwise: _Body, operands: Sequence[Handle] = ()
    ) -> tuple[Handle, ...]:
        """Add a `cond` or an `If`. Each branch is called with the operands, and returns as many values as the other."""
        operands = _listed(operands)
        if self.dialect == "aten":
            first, second = (
                self.subgraph(then, *operands, name="true_graph"),
                self.subgraph(otherwise, *operands, name="false_graph"),
            )
        else:
            first = self.subgraph(lambda: then(*operands), name="then_branch")
            second = self.subgraph(lambda: otherwise(*operands), name="else_branch")
        if first.outputs != second.outputs:
            raise UsageError(f"one branch returns {first.outputs} values and the other {second.outputs}")
        if self.dialect == "aten":
            return self._node("higher_order.cond", (predicate, first, second, operands), {}, first.outputs)
        return self._node("If", (predicate,), {"then_branch": first, "else_branch": second}, first.outputs)

    def while_loop(
        self, condition: _Body, body: _Body, carried: Sequence[Handle], operands: Sequence[Handle] = ()
    ) -> tuple[Handle, ...]:
        """Add ATen's `while_loop`. The functions get the carried values and the operands; `body` gives the next."""
        if self.dialect != "aten":
            raise UsageError("while_loop is for ATen graphs; an ONNX graph has loop")
        carried, operands = _listed(carried), _listed(operands)
        test = self.subgraph(condition, *carried, *operands, name="cond_graph")
        step = self.subgraph(body, *carried, *operands, name="body_graph")
        if (test.outputs, step.outputs) != (1, len(carried)):
            raise UsageError(
                f"the condition and the body must return 1 and {len(carried)} values, "
                f"not {test.outputs} and {step.outputs}"
            )
        return self._node("higher_order.while_loop", (test, step, carried, operands), {}, step.outputs)

    def loop(self, trips: Any, condition: Any, body: _Body, carried: Sequence[Handle] = ()) -> tuple[Handle, ...]:
        """Add ONNX's `Loop`. Either of `trips` and `condition` may be None.

        `body` gets the round's number, the condition and the carried values. It returns the condition, the next carried
        values, and then any values to stack.
        """
        if self.dialect != "onnx":
            raise UsageError("loop is for ONNX graphs; an ATen graph has while_loop")
        carried = _listed(carried)
        step = self.subgraph(body, Fact("int64", ()), Fact("bool", ()), *carried)
        if step.outputs <= len(carried):
            raise UsageError(
                f"the body must return the condition and {len(carried)} carried values, not {step.outputs} in all"
            )
        return self._node("Loop", (trips, condition, *carried), {"body": step}, step.outputs - 1)

    def _node(self, op: str, args: tuple[Any, ...], kwargs: dict[str, Any], outputs: int) -> tuple[Handle, ...]:
        return tuple(self._native.call(op, args, kwargs, outputs, (), ()))

    def mutate(self, state: Handle, new_value: Handle) -> None:
        """Declare that after each run a weight or an input holds a new value."""
        self._native.mutate(state, new_value)

    def build(self, *outputs: Handle) -> Model:
        """A model of all nodes so far, with these outputs. The builder can go on."""
        return Model(self._native.build(outputs))

    def __repr__(self) -> str:
        return f"GraphBuilder({self.dialect!r})"


def _is_a(given: object, package: str, name: str) -> bool:
    """`isinstance`, without importing the package."""
    return any(kind.__name__ == name and kind.__module__.startswith(package) for kind in type(given).__mro__)


def from_exported_program(program: Any, *, limits: Limits | None = None) -> Model:
    """The model of a `torch.export.ExportedProgram`. Its weights are copied; those on the meta device have no data."""
    if not _is_a(program, "torch", "ExportedProgram"):
        raise UsageError(
            f"from_exported_program takes the result of torch.export.export, not a {type(program).__name__}"
        )
    import importlib

    archive = io.BytesIO()
    try:
        importlib.import_module("torch.export").save(program, archive)
    except Exception as error:
        raise UnsupportedError(f"PyTorch cannot serialise the program: {error}") from error
    return load(archive.getvalue(), limits=limits)


def from_onnx(model_proto: Any, *, limits: Limits | None = None) -> Model:
    """The model of an `onnx.ModelProto`. Its weights are copied; external data that it has not loaded stays unread."""
    if not _is_a(model_proto, "onnx", "ModelProto"):
        raise UsageError(f"from_onnx takes an onnx.ModelProto, not a {type(model_proto).__name__}")

    def without(message: Any, left_out: str) -> dict[str, Any]:
        return {field.name: value for field, value in message.ListFields() if field.name != left_out}

    # No message can pass 2 GB, but messages that follow each other are read as one. So each initializer gets its own.
    model = type(model_proto)
    graph = model_proto.graph
    data = io.BytesIO()
    try:
        data.write(model(**without(model_proto, "graph"), graph=without(graph, "initializer")).SerializeToString())
        for initializer in graph.initializer:
            piece = model()
            piece.graph.initializer.add().CopyFrom(initializer)
            data.write(piece.SerializeToString())
    except Exception as error:
        raise UnsupportedError(
            f"protobuf cannot serialise the model; save it with external data and load that: {error}"
        ) from error
    return load(data.getvalue(), limits=limits)

"""What ExecuTorch's kernels do besides reading their operands and writing their results."""

from collections.abc import Iterator
from typing import Any, cast

import torch
from executorch.exir.delegate import executorch_call_delegate
from torch.fx import Node

# The namespaces whose schemas and tags tell all that a kernel does, and the back ends that keep no state.
_DESCRIBED = {"aten", "dim_order_ops", "executorch_prim", "quantized_decomposed"}
_PURE_BACK_ENDS = {"XnnpackBackend"}

# In the portable and the optimized kernels, each of these reads an element before it writes the one in its place.
ELEMENTWISE = frozenset(
    """
    abs acos acosh add asin asinh atan atan2 atanh ceil clamp cos cosh div elu erf exp expm1 floor floor_divide fmod
    gelu hardtanh leaky_relu log log10 log1p log2 logit masked_fill maximum minimum mul neg pow reciprocal relu
    remainder round rsqrt rsub sigmoid sign sin sinh sqrt sub tan tanh trunc where bitwise_and bitwise_not bitwise_or
    bitwise_xor logical_and logical_not logical_or logical_xor _native_batch_norm_legit_no_training
    """.split()  # noqa: SIM905
)


def schema(node: Node) -> torch.FunctionSchema | None:
    return getattr(node.target, "_schema", None)


def has_hidden_effects(node: Node) -> bool:
    """Whether it draws random numbers, or may keep a state of its own."""
    described = schema(node)
    if described is None:
        return is_opaque(node)
    is_random = torch.Tag.nondeterministic_seeded in cast(Any, node.target).tags
    return is_random or described.name.partition("::")[0] not in _DESCRIBED


def is_opaque(node: Node) -> bool:
    """Whether nothing says which of its operands it changes."""
    if node.target is executorch_call_delegate:
        lowered = getattr(node.graph.owning_module, str(cast(Node, node.args[0]).target))
        return lowered.backend_id not in _PURE_BACK_ENDS
    return schema(node) is None


def written_operands(node: Node) -> list[Node]:
    """The operands that it may write, `out` arguments included."""
    described = schema(node)
    if described is None:
        return node.all_input_nodes if is_opaque(node) else []
    written: list[Node] = []
    for position, parameter in enumerate(described.arguments):
        if parameter.alias_info is not None and parameter.alias_info.is_write:
            given = node.args[position] if position < len(node.args) else node.kwargs.get(parameter.name)
            torch.fx.map_arg(given, written.append)
    return written


def overwritable_operands(node: Node) -> Iterator[tuple[Node, bool]]:
    """For an elementwise kernel: each tensor that it reads, and whether that is laid out as its first result is."""
    described = schema(node)
    namespace, _, name = (described.name if described else "").partition("::")
    if namespace != "aten" or name not in ELEMENTWISE:
        return
    outs = written_operands(node)
    for operand in node.all_input_nodes:
        if outs and operand not in outs:
            layout = _layout(operand)
            yield operand, layout is not None and layout == _layout(outs[0])


def _layout(node: Node) -> tuple[object, ...] | None:
    value, spec = node.meta.get("val"), node.meta.get("spec")
    if not isinstance(value, torch.Tensor) or spec is None:
        return None
    # A spec has only upper bounds, and a dim that is below its bound in one operand may be broadcast.
    return value.dtype, [str(dim) for dim in value.shape], list(spec.dim_order)

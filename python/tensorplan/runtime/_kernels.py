"""What a name in a file may stand for: an operator in PyTorch's dispatcher, a function on sizes, or an enum.

Nothing else is reached from a file, and no module is imported by a name that a file gives.
"""

import math
import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch

from tensorplan._errors import Error, UnsupportedError
from tensorplan._graph import Named
from tensorplan._text import printable

Kernel = Callable[..., Any]


class KernelError(Error, RuntimeError):
    """A kernel or an assertion of the model failed. The message names the node."""


@dataclass(frozen=True, eq=False)
class Wrapper:
    """A weight that is a tensor subclass. Its class is not in the file, so only the tensors inside it can be used."""

    name: str
    weights: Mapping[str, "torch.Tensor | Wrapper"] = field(repr=False)


def inner_tensor(src_subclass_tensor: Wrapper, attr: str) -> torch.Tensor | Wrapper:
    return src_subclass_tensor.weights[f"{src_subclass_tensor.name}.{attr}"]


def _small(function: Kernel) -> Kernel:
    """Python would work for ever on a power or shift that no size needs."""

    def call(base: Any, exponent: Any) -> Any:
        if (
            isinstance(base, int)
            and isinstance(exponent, int)
            and exponent > 64
            and (function is operator.lshift or abs(base) > 1)
        ):
            raise OverflowError("the result does not fit in 64 bits")
        return function(base, exponent)

    return call


_ARITHMETIC = "add sub mul floordiv truediv mod neg pos abs not_ eq ne lt le gt ge and_ or_ xor rshift"
_MATH = "trunc floor ceil sqrt pow log2 cos cosh sin sinh tan tanh asin acos atan"
_FUNCTIONS: dict[str, Kernel] = {
    **{f"_operator.{name}": getattr(operator, name) for name in _ARITHMETIC.split()},
    **{f"math.{name}": getattr(math, name) for name in _MATH.split()},
    **{f"torch._sym_{name}": getattr(math, name) for name in _MATH.split()},
    "_operator.pow": _small(operator.pow),
    "_operator.lshift": _small(operator.lshift),
    "torch.sym_int": math.trunc,
    "torch.sym_float": float,
    "torch.sym_not": operator.not_,
    "torch.sym_sqrt": math.sqrt,
    "torch.sym_max": torch.sym_max,
    "torch.sym_min": torch.sym_min,
    "torch.sym_ite": lambda condition, then, otherwise: then if condition else otherwise,
    "torch.sym_sum": sum,
}

# PyTorch's namespaces for its interpreter, compilers, profilers and process groups: files, sockets and raw pointers.
_BARRED_NAMESPACE = re.compile(
    r"prim|debugprims|debug_mode_ops|export|inductor.*|_inductor.*|profiler|_?c10d.*|_dtensor|symm_mem|fsdp|streams|"
    r"static_runtime|triton|higher_order|cuda|rpc|cplib|dist.*"
)
_FILE_PARAMETER = re.compile(r"file|path|dir|ur[il]", re.IGNORECASE)
_BARRED = {"aten::from_file", "aten::save", "aten::_backward"}
# Questions about a tensor that only the TorchScript interpreter registers. Its other built-ins are not operators.
_QUERIES = {
    "aten::sym_size",
    "aten::sym_stride",
    "aten::size",
    "aten::stride",
    "aten::dim",
    "aten::numel",
    "aten::is_contiguous",
    "aten::storage_offset",
}


def _is_allowed(schema: Any) -> bool:
    full_name = f"{schema.name}.{schema.overload_name}".rstrip(".")
    names_a_file = any("str" in str(given.type) and _FILE_PARAMETER.search(given.name) for given in schema.arguments)
    dispatched = schema.name in _QUERIES or torch._C._dispatch_has_kernel(full_name)
    return bool(dispatched) and not names_a_file and schema.name not in _BARRED


def torch_operator(name: str) -> Kernel:
    """`aten.add.Tensor`, or `aten.add` for whichever overload fits."""
    if name == "export.access_subclass_inner_tensor.default":
        return inner_tensor
    parts = re.fullmatch(r"(?:torch\.ops\.)?(\w+)\.(\w+)(?:\.(\w+))?", name, re.ASCII)
    if parts is None or _BARRED_NAMESPACE.fullmatch(parts[1]):
        raise UnsupportedError(f"{name!r} is not an operator that the runtime runs")
    namespace, packet, overload = parts.groups()
    if (namespace, packet) == ("aten", "_print"):
        return _print_text
    if namespace == "quantized_decomposed":
        __import__("torch.ao.quantization.fx._decomposed")
    schemas = torch._C._jit_get_schemas_for_operator(f"{namespace}::{packet}")
    schemas = [schema for schema in schemas if overload in (None, schema.overload_name or "default")]
    if not schemas:
        raise UnsupportedError(f"PyTorch has no operator {name!r}: import the module that registers it before you run")
    if not any(map(_is_allowed, schemas)):
        raise UnsupportedError(f"{name!r} may touch files or run code, so the runtime does not run it")
    found = getattr(getattr(torch.ops, namespace), packet)
    kernel: Kernel = found if overload is None else getattr(found, overload)
    return kernel


def size_function(name: str) -> Kernel | None:
    """The function of plain numbers of that name, if there is one."""
    function = _FUNCTIONS.get(f"_{name}" if name.startswith("operator.") else name)
    if function is None:
        return None

    def call(*operands: Any) -> Any:
        numbers = operands[0] if function is sum else operands
        if not all(isinstance(number, int | float | torch.Tensor) for number in numbers):
            raise TypeError("its operands must be numbers")
        result = function(*operands)
        if isinstance(result, int) and result.bit_length() > 64:
            raise OverflowError("the result does not fit in 64 bits")
        return result

    return call


def _print_text(s: str) -> None:
    """`aten._print`, with the model's text kept from steering the terminal."""
    print(re.sub(r"[^\n\t]+", lambda run: printable(run[0]), s))


def dtype_of(name: str) -> torch.dtype:
    dtype: torch.dtype = literal(Named("dtype", name))
    return dtype


def literal(named: Named) -> Any:
    """Everything runs on the CPU, whichever device the model was exported on."""
    if named.kind == "device":
        return torch.device("cpu")
    if named.kind == "operator":
        return torch_operator(named.name)
    found = vars(torch).get(named.name)
    if not isinstance(found, torch.dtype | torch.layout | torch.memory_format):
        raise UnsupportedError(f"PyTorch {torch.__version__} has no {named.kind} {named.name!r}")
    return found

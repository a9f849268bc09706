"""Writes the table of PyTorch's operator schemas that the core crate includes. Needs torch.

One sorted line for each overload, with five fields between tabs:

    name      aten.add_.Tensor
    params    self! other alpha=1      `!` marks one that is written
    results   0                        the parameter whose memory each result is, or `-`
    tags      pointwise                `autocast` if some device's autocast has a kernel for an overload of it
    twin      add                      for an in-place or out= overload, the operator that computes the same
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import torch.ao.quantization.fx._decomposed  # registers quantized_decomposed
import torch.export.custom_ops  # registers export

TABLE = Path(__file__).parent.parent / "rust/tensorplan/src/ops/aten/schemas.tsv"
NAMESPACES = ("aten", "prims", "quantized_decomposed", "export")
AUTOCAST_KEYS = ("AutocastCPU", "AutocastCUDA", "AutocastXPU")
TAGS = {"core": "core", "pointwise": "pointwise", "nondeterministic_seeded": "random", "inplace_view": "inplace_view"}
# An out= overload takes these from the tensor that it fills.
TENSOR_OPTIONS = {"dtype", "layout", "device", "pin_memory"}
# Schemas hold these defaults as the numbers of C++ enums.
ENUM_DEFAULTS = {("ScalarType", 4): "int64", ("MemoryFormat", 0): "contiguous_format"}


def overloads() -> Iterator[Any]:
    """Every operator that the dispatcher knows, and so that an export can hold."""
    for qualified in torch._C._dispatch_get_all_op_names():
        namespace, _, rest = qualified.partition("::")
        name, _, overload = rest.partition(".")
        if namespace in NAMESPACES and not name.startswith("_test_"):
            yield getattr(getattr(getattr(torch.ops, namespace), name), overload or "default")


def is_written(argument: Any) -> bool:
    return bool(argument.alias_info and argument.alias_info.is_write)


def param(argument: Any) -> str:
    text: str = argument.name + "!" * is_written(argument)
    if argument.default_value is None:
        return text
    kind = str(argument.real_type).removeprefix("Optional[").removesuffix("]")
    if kind in ("ScalarType", "MemoryFormat", "Layout"):
        return f"{text}={ENUM_DEFAULTS[kind, argument.default_value]}"
    return f"{text}={json.dumps(argument.default_value, separators=(',', ':'))}"


def result(schema: Any, returned: Any) -> str:
    if not returned.alias_info:
        return "-"
    # For a list of views the annotation is on the items, where Python cannot see it.
    wanted = returned.alias_info.before_set
    sources = (
        position
        for position, argument in enumerate(schema.arguments)
        if argument.alias_info and (not wanted or argument.alias_info.before_set == wanted)
    )
    return str(next(sources, "-"))


def twin(op: Any) -> str:
    def inputs(schema: Any) -> list[str]:
        names = (a.name for a in schema.arguments if not a.is_out and a.name not in TENSOR_OPTIONS)
        return ["self" if name == "input" else name for name in names]

    name: str = op.overloadpacket.__name__
    if name.startswith("__i"):
        name = name.replace("__i", "__")
    elif name.endswith("_") and not name.endswith("__"):
        name = name.removesuffix("_")
    elif not any(argument.is_out for argument in op._schema.arguments):
        return ""
    schemas = torch._C._jit_get_schemas_for_operator(f"{op.namespace}::{name}")
    return name if any(not s.is_mutable and inputs(s) == inputs(op._schema) for s in schemas) else ""


def is_autocast(op: Any) -> bool:
    siblings = torch._C._jit_get_schemas_for_operator(op._schema.name)
    names = (f"{schema.name}.{schema.overload_name}".rstrip(".") for schema in siblings)
    dispatched = filter(torch._C._dispatch_has_kernel, names)
    return any(
        torch._C._dispatch_has_kernel_for_dispatch_key(name, key) for name in dispatched for key in AUTOCAST_KEYS
    )


def line(op: Any) -> str:
    schema = op._schema
    tags = [short for tag, short in TAGS.items() if getattr(torch.Tag, tag) in op.tags]
    fields = [
        str(op),
        " ".join(map(param, schema.arguments)),
        " ".join(result(schema, returned) for returned in schema.returns),
        " ".join(tags + ["autocast"] * is_autocast(op)),
        twin(op),
    ]
    return "\t".join(fields).rstrip("\t")


def table() -> str:
    return "".join(f"{text}\n" for text in sorted(map(line, overloads())))


if __name__ == "__main__":
    TABLE.write_text(table(), encoding="ascii", newline="\n")

"""`tensorplan inspect`: a model's signature, module tree and weights. No weight is read."""

import argparse
import json
import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

from tensorplan._model import Model
from tensorplan._module_report import describe_modules, tree_lines
from tensorplan._text import format_bytes, listing
from tensorplan._weights import Signature, Spec, Weights
from tensorplan.cli import _flags, _tflite
from tensorplan.cli._summary import table
from tensorplan.cli._terminal import show, warn

_SIGNATURE_KEYS = """parameters buffers non_persistent_buffers tensor_constants custom_objects inputs_to_parameters
inputs_to_buffers inputs_to_tensor_constants inputs_to_custom_objects user_inputs user_outputs buffers_to_mutate
parameters_to_mutate user_inputs_to_mutate gradients_to_parameters gradients_to_user_inputs loss_output has_backward
in_spec out_spec forward_arg_names"""
_WEIGHT_ROLES = ("parameter", "buffer", "non_persistent_buffer", "tensor_constant")
_NAMES_SHOWN = 8


def configure(parser: argparse.ArgumentParser) -> None:
    _flags.add_model(parser)


def run(arguments: argparse.Namespace) -> int:
    model = _flags.open_model(arguments)
    warn(model.warnings)
    show([json.dumps(_finite(_report(model)))] if arguments.json else _summary(model))
    return 0


def _finite(value: Any) -> Any:
    """JSON has no infinity or NaN, so they are written as strings, as PyTorch writes them."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return json.dumps(value) if isinstance(value, float) and not math.isfinite(value) else value


def _report(model: Model) -> dict[str, Any]:
    signature = model.signature
    weights = model.weights
    report: dict[str, Any] = {"format": model.format, "producer": model.producer, "signature": None}
    if signature is not None:
        report["signature"] = {key: getattr(signature, key) for key in _SIGNATURE_KEYS.split()}
        report["inputs"] = [_describe(model, spec) for spec in _passed(signature)]
        report["outputs"] = [_describe(model, spec) for spec in signature.outputs]
        report["written_inputs"] = list(model.written_inputs)
    report["weights"] = {name: _describe_weight(weights, name) for name in weights}
    report["ties"] = weights.ties
    report["weight_bytes"] = weights.nbytes
    return report | _tflite.interface_json(model) | describe_modules(model.module) | {"warnings": list(model.warnings)}


def _describe_weight(weights: Weights, name: str) -> dict[str, Any]:
    # Ties are listed once for each set, not for each of its members.
    return {key: value for key, value in weights.info(name)._asdict().items() if key not in ("name", "tied_to")}


def _passed(signature: Signature) -> list[Spec]:
    return [spec for spec in signature.inputs if spec.role not in _WEIGHT_ROLES]


def _describe(model: Model, spec: Spec) -> dict[str, Any]:
    described = {"name": spec.name, "role": spec.role, "target": spec.target, "kind": spec.kind}
    if spec.name is None:
        return described | {"value": spec.value}
    value = model.graph.values[spec.name]
    shape = None if value.shape is None else [_dim(model, dim) for dim in value.shape]
    return described | {"dtype": value.dtype, "shape": shape}


def _dim(model: Model, dim: Any) -> int | str | None:
    return dim if dim is None or isinstance(dim, int) else model.show(dim)


def _summary(model: Model) -> Iterator[str]:
    yield f"format   {model.format}" + (f", written by {model.producer}" if model.producer else "")
    yield from _weight_lines(model.weights)
    if (signature := model.signature) is not None:
        yield from _section("inputs", [_row(model, spec) for spec in _passed(signature)])
        yield from _section("outputs", _output_rows(model, signature))
        targets = {spec.name: spec.target for spec in signature.inputs}
        written = [targets.get(name) or name for name in model.written_inputs]
        yield from ("", f"writes   {listing(written, _NAMES_SHOWN)}") if written else ()
        yield from _tflite.interface_lines(model)
    yield from ("", "modules  ([slot] name: class or tensor)")
    yield from (f"  {line}" for line in tree_lines(model.module))


def _weight_lines(weights: Weights) -> Iterator[str]:
    infos = [weights.info(name) for name in weights]
    kinds = Counter(info.kind.replace("non_", "non-").replace("_", " ") for info in infos)
    counts = ", ".join(f"{count:,} {kind}{'s' * (count != 1)}" for kind, count in kinds.items())
    yield f"weights  {format_bytes(weights.nbytes)} in {counts}" if infos else "weights  none"
    if absent := sum(not info.has_data for info in infos):
        how_many = "any" if absent == len(infos) else absent
        yield f"         the file has no data for {how_many} of them, so ties do not show"
    yield from (f"tied     {listing(names, _NAMES_SHOWN)}" for names in weights.ties[:_NAMES_SHOWN])
    if len(weights.ties) > _NAMES_SHOWN:
        yield f"tied     {len(weights.ties) - _NAMES_SHOWN:,} more sets"


def _output_rows(model: Model, signature: Signature) -> list[tuple[str, str]]:
    """A training graph has an output for each weight, so only the first few of each such role are shown."""
    rows = []
    seen = Counter[str]()
    for spec in signature.outputs:
        seen[spec.role] += 1
        if spec.role == "user_output" or seen[spec.role] <= _NAMES_SHOWN:
            rows.append(_row(model, spec))
    hidden = {role: count - _NAMES_SHOWN for role, count in seen.items() if role != "user_output"}
    return rows + [("...", f"{count:,} more: {role.replace('_', ' ')}") for role, count in hidden.items() if count > 0]


def _row(model: Model, spec: Spec) -> tuple[str, str]:
    if spec.name is None:
        return spec.target or "-", f"always {spec.value!r}"
    described = _describe(model, spec)
    dims = ["..."] if described["shape"] is None else ["?" if dim is None else str(dim) for dim in described["shape"]]
    text = f"{described['dtype'] or '?'}[{', '.join(dims)}]" if spec.kind == "tensor" else spec.kind
    if spec.role not in ("user_input", "user_output"):
        text += f"  {spec.role.replace('_', ' ')} {spec.target or ''}".rstrip()
    return spec.name, text


def _section(title: str, rows: list[tuple[str, str]]) -> Iterator[str]:
    yield from ("", title if rows else f"{title:<8} none")
    yield from table(rows)

"""What the commands say of a `.tflite` file."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from tensorplan import tflite
from tensorplan._model import Model
from tensorplan._plan import Plan
from tensorplan._text import format_seconds
from tensorplan.cli._summary import table

if TYPE_CHECKING:
    from tensorplan._measure.process import Run

_STORED = {
    "plan": "The file has this order and an offline plan.",
    "order": "The file has this order and no offline plan, since the runtime's own planner does as well with it.",
    "unchanged": "Nothing is sure to need less than the original does, so the model is written unchanged.",
    "already_planned": "The model has an offline plan, which its operators may rely on, so it is written unchanged.",
}


def arena_json(model: Model, plan: Plan) -> dict[str, Any]:
    """The key that a command which saves the model adds to its JSON."""
    return {"tflite_micro": asdict(tflite.report(model, plan))} if model.format == "tflite" else {}


def arena_lines(model: Model, plan: Plan) -> Iterator[str]:
    """What saving the model with this plan does to its arena."""
    if model.format != "tflite":
        return
    found = tflite.report(model, plan)
    arena = found.arena_bytes
    change = found.arena_change_bytes
    yield from ("", "In TFLite Micro")
    rows = [
        ("bytes", "original", "written", "change"),
        _compared("head (tensors)", found.stock_head_bytes, found.head_bytes),
        ("tail (records)", "", "", f"{found.tail_growth_bytes:+,}"),
        ("arena", "", "", f"{change:+,}") if arena is None else _compared("arena (estimate)", arena - change, arena),
        _compared("file", found.stock_file_bytes, found.file_bytes),
    ]
    yield from table(rows, right=(1, 2, 3))
    yield f"  {_STORED[found.stored]}"
    yield "  These figures are for the reference kernels on a 64-bit host. A 32-bit board's structs are smaller, and"
    yield "  vendors' and custom kernels may need scratch that is not counted. `tensorplan measure` tries it."
    if found.resolver_lines:
        yield from ("", f"Raise the size of your MicroMutableOpResolver by {len(found.resolver_lines)}, and add:")
        yield from (f"  {line}" for line in found.resolver_lines)


def _compared(name: str, before: int, after: int) -> tuple[str, ...]:
    return name, f"{before:,}", f"{after:,}", f"{after - before:+,}"


def _scales(model: Model) -> dict[str, tflite.Quantization]:
    signature = model.signature
    passed = (*signature.user_inputs, *signature.user_outputs) if signature else ()
    names = [name for name in passed if isinstance(name, str)]
    return {name: found for name in names if (found := tflite.quantization(model, name))}


def interface_json(model: Model) -> dict[str, Any]:
    """The keys that `inspect` adds to its JSON."""
    if model.format != "tflite":
        return {}
    return {
        "quantization": {name: asdict(found) for name, found in _scales(model).items()},
        "signature_defs": [asdict(signature) for signature in tflite.signatures(model)],
    }


def interface_lines(model: Model) -> Iterator[str]:
    """The quantisation of the inputs and outputs, and the signatures."""
    if model.format != "tflite":
        return
    if scales := _scales(model):
        yield from ("", "quantisation")
        yield from table([(name, _scale(found)) for name, found in scales.items()])
    if signatures := tflite.signatures(model):
        yield from ("", "signatures")
        yield from (f"  {each.key}({', '.join(each.inputs)}) -> {', '.join(each.outputs)}" for each in signatures)


def _scale(found: tflite.Quantization) -> str:
    if found.axis is not None:
        return f"{len(found.scales)} scales along axis {found.axis}"
    return f"scale {found.scales[0]:.8g}, zero point {next(iter(found.zero_points), 0)}"


def measured_lines(run: "Run") -> Iterator[str]:
    """What `measure` found in the interpreter."""
    yield f"TFLite Micro {run.version}, reference kernels, on this host"
    rows = [("smallest working arena", f"{run.peak_bytes:,} bytes"), ("model file", f"{run.loaded_bytes:,} bytes")]
    yield from table([*rows, ("time of a run", format_seconds(run.seconds))], right=(1,))
    yield "  A 32-bit board's structs are smaller, and vendors' kernels may need more scratch. Confirm it there with"
    yield "  interpreter.arena_used_bytes()."
    yield from ("", f"  constexpr int kTensorArenaSize = {-(-run.peak_bytes // 16) * 16};")
    yield "  alignas(16) static uint8_t tensor_arena[kTensorArenaSize];"

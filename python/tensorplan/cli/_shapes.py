"""`tensorplan shapes`: every tensor's shape as an expression of the input sizes."""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tensorplan._core.graph import Fact, Facts
from tensorplan._errors import UsageError
from tensorplan._files import reading, write_whole
from tensorplan._model import Model
from tensorplan.cli import _flags
from tensorplan.cli._terminal import show, warn


def configure(parser: argparse.ArgumentParser) -> None:
    _flags.add_model(parser)
    _flags.add_overrides(parser, "--shape")
    parser.add_argument(
        "--no-recorded", action="store_true", help="use no shape of the file but those of inputs and weights"
    )
    parser.add_argument("--write", metavar="OUT.onnx", help="save a copy of an ONNX model with the shapes filled in")


def _describe(fact: Fact) -> dict[str, Any]:
    described: dict[str, Any] = {"dtype": fact.dtype, "shape": fact.shape, "source": fact.source}
    return described | ({"lost_at": fact.lost_at} if fact.lost_at else {})


def _lines(model: Model, facts: Facts, tensors: dict[str, Fact]) -> Iterator[str]:
    width = min(max(map(len, tensors), default=0), 48)
    for name, fact in tensors.items():
        dims = "..." if fact.shape is None else ", ".join(map(model.show, fact.shape))
        yield f"{name:<{width}}  {fact.dtype or '?'}[{dims}]" + (f"  lost at {fact.lost_at}" if fact.lost_at else "")
    unknown = sum(fact.dtype is None or fact.shape is None or None in fact.shape for fact in tensors.values())
    yield ""
    yield f"{len(tensors) - unknown} of {len(tensors)} tensors solved, for input sizes from 1 up."
    yield from (f"guard: {model.show(guard)}" for guard in facts.guards)
    yield from (f"assumes: {model.show(taken)} (plans work other sizes out anew)" for taken in facts.assumptions)
    for name, most in facts.bounds.items():
        yield f"depends on data: {name}" + (", with no bound" if most is None else f" <= {model.show(most)}")


def _write(model: Model, facts: Facts, target: Path, descriptions: list[str]) -> None:
    source, *external = model.files
    if external and target.absolute().parent.resolve() != source.absolute().parent.resolve():
        names = ", ".join(file.name for file in external)
        raise UsageError(f"the model keeps its weights in {names}: write the copy into the same folder")
    with reading(source) as file:
        original = file.read_bytes()
    write_whole(target, model._native.onnx_with_shapes(original, facts), source, *external, *descriptions)


def run(arguments: argparse.Namespace) -> int:
    model = _flags.open_model(arguments)
    facts = model.facts(recorded=not arguments.no_recorded)
    warnings = [*model.warnings, *facts.warnings]
    warn(warnings)
    if arguments.write:
        _write(model, facts, Path(arguments.write), arguments.ops)
    tensors = {name: fact for name, fact in facts.items() if fact.kind == "tensor"}
    if arguments.json:
        values = {name: _describe(fact) for name, fact in tensors.items()}
        found = {"values": values, "symbols": facts.dim_names, "guards": facts.guards, "bounds": facts.bounds}
        print(json.dumps(found | {"assumptions": facts.assumptions, "warnings": warnings}, default=str))
    else:
        show(_lines(model, facts, tensors))
    return 0

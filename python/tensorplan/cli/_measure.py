"""`tensorplan measure`: what a model really takes in its stock runtime, beside what its plan says."""

import argparse
import json
from collections.abc import Iterator
from dataclasses import fields
from typing import Any

from tensorplan._measure.inputs import read_inputs
from tensorplan._measure.measurement import Measurement, measure
from tensorplan._measure.process import Run
from tensorplan._measure.runtimes import RUNTIMES
from tensorplan._plan import Plan
from tensorplan._text import format_bytes, format_seconds
from tensorplan.cli import _flags, _tflite
from tensorplan.cli._summary import amount, size_lines, table
from tensorplan.cli._terminal import show, status_line, warn

# An option is recommended if it saves this share of the peak, and a further one if it saves this share more.
_WORTHWHILE = 0.05


def configure(parser: argparse.ArgumentParser) -> None:
    _flags.add_model(parser)
    _flags.add_overrides(parser)
    _flags.add_sizes(parser)
    _flags.add_runner(parser)
    parser.add_argument("--inputs", metavar="FILE.npz", help="arrays by input name; the other inputs are made up")
    parser.add_argument(
        "--no-alternatives", action="store_true", help="do not try the session options that can save memory"
    )


def run(arguments: argparse.Namespace) -> int:
    model = _flags.open_model(arguments)
    runner = _flags.runner(arguments, model)
    given = read_inputs(arguments.inputs) if arguments.inputs else None
    with status_line() as announce:
        found = measure(model, runner, _flags.sizes(arguments), given, not arguments.no_alternatives, announce)
    warn(found.plan.warnings)
    if arguments.json:
        others = [run_json(other) for other in found.alternatives]
        print(json.dumps(run_json(found) | {"alternatives": others, "plan": json.loads(found.plan.to_json())}))
    elif model.format == "tflite":
        show(_tflite.measured_lines(found))
    else:
        show([*size_lines(found.plan), *figures(found, found.plan), *_alternatives(found)])
    return 0


def run_json(run: Run) -> dict[str, Any]:
    return {field.name: getattr(run, field.name) for field in fields(Run)} | {"total_bytes": run.total_bytes}


def setting(run: Run) -> str:
    """The runtime, with all that was set for it."""
    runtime = RUNTIMES[run.runtime]
    threads = [] if run.threads is None else [f"{run.threads} thread{'s' * (run.threads > 1)}"]
    chosen = [f"{name}={value}" for name, value in {**runtime.environment, **run.session_options}.items()]
    return ", ".join([f"{runtime.title} {run.version}", *threads, *(chosen or ["default options"])])


def figures(run: Run, plan: Plan) -> Iterator[str]:
    """What was measured, beside what was planned."""
    footprint = plan.footprint
    is_complete = not plan.needs_bounds
    held = footprint.total - footprint.arena - footprint.inputs
    ratio = f"{run.peak_bytes / footprint.arena:.2f} times the arena" if footprint.arena and is_complete else ""
    rows = [
        ("loaded model", run.loaded_bytes, format_bytes(held), ""),
        ("inputs", run.input_bytes, format_bytes(footprint.inputs), ""),
        ("peak of running", run.peak_bytes, amount(plan, "arena"), ratio),
        ("total", run.total_bytes, amount(plan, "total"), ""),
        ("peak while loading", run.load_peak_bytes, "", ""),
    ]
    yield setting(run)
    cells = [(name, format_bytes(real), planned, note) for name, real, planned, note in rows]
    yield from table([("", "measured", "planned", ""), *cells], right=(1, 2))
    times = f"{format_seconds(run.seconds)} ({format_seconds(run.cpu_seconds)} of CPU time)"
    yield f"  Loading takes {format_seconds(run.load_seconds)}, and a run {times}."
    title = RUNTIMES[run.runtime].title
    yield f"  Not counted: Python and {title} themselves, {format_bytes(run.runtime_bytes)} before the model is loaded."


def _alternatives(found: Measurement) -> Iterator[str]:
    if not found.alternatives:
        return
    yield ""
    yield "Session options, each with those above it"
    rows = [("", "peak of running", "total", "time")]
    best = found
    for other in found.alternatives:
        name = f"{list(other.session_options)[-1]}=False"
        rows.append(
            (name, format_bytes(other.peak_bytes), format_bytes(other.total_bytes), format_seconds(other.seconds))
        )
        if best.total_bytes - other.total_bytes > max(_WORTHWHILE * best.peak_bytes, 2**20):
            best = other
    yield from table(rows, right=(1, 2, 3))
    yield ""
    if best is found:
        yield "None of them saves much here."
        return
    saved = format_bytes(found.total_bytes - best.total_bytes)
    yield f"To save {saved}, at {best.seconds / found.seconds:.2f} times the time:"
    yield "  options = onnxruntime.SessionOptions()"
    yield from (f"  options.{name} = {value}" for name, value in best.session_options.items())
    yield "  session = onnxruntime.InferenceSession(path, options)"

"""`tensorplan plan`: how much memory a model needs, with an order and an arena."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from tensorplan._errors import NoFitError, UsageError
from tensorplan._files import check_outputs, write_whole
from tensorplan._model import Model
from tensorplan._plan import Plan
from tensorplan._text import parse_bytes
from tensorplan.cli import _flags
from tensorplan.cli._summary import growth_lines, side_by_side, summary
from tensorplan.cli._terminal import progress_bar, show, show_json, warn


def configure(parser: argparse.ArgumentParser) -> None:
    _flags.add_model(parser)
    _flags.add_overrides(parser)
    _flags.add_sizes(parser)
    _flags.add_options(parser)
    parser.add_argument(
        "--budget", metavar="2GiB", help="exit with 1 unless the plan is complete and everything resident fits in this"
    )
    output = parser.add_argument_group("output")
    output.add_argument(
        "--case",
        type=_flags.case,
        action="append",
        default=[],
        metavar="NAME:P=4,S=1",
        help="values of the variables, to show beside other cases",
    )
    output.add_argument(
        "--growth", action="append", default=[], metavar="P", help="show the bytes per unit of a variable"
    )
    output.add_argument("--output", metavar="PLAN.json", help="save the plan")
    output.add_argument("--html", metavar="FILE", help="save a page that shows the plan")
    output.add_argument("--csv", metavar="FILE", help="save the buffers in the form that `tensorplan pack` reads")
    output.add_argument("--write", metavar="OUT", help="save the model with its nodes in the plan's order")
    output.add_argument(
        "--header", metavar="FILE.h", help="save the arena's size and the offsets of inputs and outputs as C macros"
    )


def run(arguments: argparse.Namespace) -> int:
    cases = dict(arguments.case)
    if len(cases) < len(arguments.case):
        raise UsageError("two cases have the same name")
    outputs = {f"--{flag}": getattr(arguments, flag) for flag in ("output", "html", "csv", "write", "header")}
    if len(cases) > 1 and any(outputs.values()):
        raise UsageError(f"{next(filter(outputs.get, outputs))} saves one plan: give one --case")
    check_outputs(outputs)
    budget = None if arguments.budget is None else parse_bytes(arguments.budget)
    model = _flags.open_model(arguments)
    sizes = _flags.sizes(arguments)
    with progress_bar() as progress:
        common: dict[str, Any] = {**sizes, **_flags.options(arguments), "progress": progress}
        calls = {name: common | {"dims": sizes["dims"] | dims} for name, dims in (cases or {"": {}}).items()}
        plans = {name: model.plan(**call) for name, call in calls.items()}
        growth = {
            variable: {name: model.growth(variable, **call) for name, call in calls.items()}
            for variable in arguments.growth
        }
    warn(warning for plan in plans.values() for warning in plan.warnings)

    plan = next(iter(plans.values()))
    _save(arguments, model, plan, budget)
    faults: dict[str, str | None] = {}
    more: dict[str, Any] = {}
    if budget is not None:
        from tensorplan.cli import _budget

        faults = {name: _budget.fault(model, each, calls[name], budget) for name, each in plans.items()}
        more = {"budget": budget, "fits": not any(faults.values())}
    written: list[str] = []
    if arguments.write:
        from tensorplan.cli import _tflite

        more |= _tflite.arena_json(model, plan)
        written += _tflite.arena_lines(model, plan)
    if not arguments.json:
        show([*(side_by_side(model, plans) if cases else summary(model, plan)), *growth_lines(growth), *written])
    elif cases:
        documents = {name: json.loads(each.to_json()) for name, each in plans.items()}
        print(json.dumps({"cases": documents, "growth": growth} | more))
    elif growth or more:
        slopes = {"growth": {name: found[""] for name, found in growth.items()}} if growth else {}
        print(json.dumps(json.loads(plan.to_json()) | slopes | more))
    else:
        show_json(plan.to_json())

    if budget is None:
        return 0
    if any(faults.values()):
        sys.stdout.flush()
        raise NoFitError("; ".join(f"{name}: " * bool(name) + fault for name, fault in faults.items() if fault))
    if not arguments.json:
        show(_budget.fitting_lines(model, plans.values(), budget))
    return 0


def _save(arguments: argparse.Namespace, model: Model, plan: Plan, budget: int | None) -> None:
    sources = [*model.files, *arguments.ops]
    if arguments.write:
        for source in arguments.ops:
            check_outputs({"--write": arguments.write, "--ops": source})
        model.save(arguments.write, plan)
    if arguments.output:
        write_whole(arguments.output, plan.to_json(), *sources)
    if arguments.html:
        from tensorplan import report

        write_whole(arguments.html, report.html(model, plan, budget=budget), *sources)
    if arguments.csv:
        write_whole(arguments.csv, plan.to_csv(), *sources)
    if arguments.header:
        write_whole(arguments.header, model.c_header(plan, Path(arguments.header).stem), *sources)

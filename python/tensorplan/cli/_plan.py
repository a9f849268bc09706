"""`tensorplan plan`: how much memory a model needs, with an order and an arena."""

import argparse
import json
from typing import Any

from tensorplan._errors import UsageError
from tensorplan._files import write_whole
from tensorplan.cli import _flags
from tensorplan.cli._summary import growth_lines, side_by_side, summary
from tensorplan.cli._terminal import progress_bar, show, show_json, tell


def configure(parser: argparse.ArgumentParser) -> None:
    _flags.add_model(parser)
    _flags.add_overrides(parser)
    _flags.add_sizes(parser)
    _flags.add_options(parser)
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


def run(arguments: argparse.Namespace) -> int:
    cases = dict(arguments.case)
    if len(cases) < len(arguments.case):
        raise UsageError("two cases have the same name")
    if len(cases) > 1 and (arguments.output or arguments.html or arguments.csv):
        raise UsageError("--output, --html and --csv save one plan: give one --case")
    model, sizes = _flags.open_model(arguments), _flags.sizes(arguments)
    with progress_bar() as progress:
        common: dict[str, Any] = {**sizes, **_flags.options(arguments), "progress": progress}
        calls = {name: common | {"dims": sizes["dims"] | dims} for name, dims in (cases or {"": {}}).items()}
        plans = {name: model.plan(**call) for name, call in calls.items()}
        growth = {
            variable: {name: model.growth(variable, **call) for name, call in calls.items()}
            for variable in arguments.growth
        }
    for warning in dict.fromkeys(warning for plan in plans.values() for warning in plan.warnings):
        tell("warning", warning)

    plan = next(iter(plans.values()))
    for path, content in (
        (arguments.output, plan.to_json),
        (arguments.html, plan.to_html),
        (arguments.csv, plan.to_csv),
    ):
        if path:
            write_whole(path, content(), *model.files, *arguments.ops)
    if not arguments.json:
        show([*(side_by_side(model, plans) if cases else summary(model, plan)), *growth_lines(growth)])
    elif cases:
        print(
            json.dumps({"cases": {name: json.loads(plan.to_json()) for name, plan in plans.items()}, "growth": growth})
        )
    elif growth:
        print(json.dumps(json.loads(plan.to_json()) | {"growth": {name: found[""] for name, found in growth.items()}}))
    else:
        show_json(plan.to_json())
    return 0

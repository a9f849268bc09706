"""`tensorplan fit`: the largest batch or length that fits a memory budget."""

import argparse
import json

from tensorplan._errors import Error
from tensorplan._text import format_bytes, parse_bytes
from tensorplan.cli import _flags
from tensorplan.cli._summary import summary
from tensorplan.cli._terminal import progress_bar, show, tell


def configure(parser: argparse.ArgumentParser) -> None:
    _flags.add_model(parser)
    _flags.add_overrides(parser)
    parser.add_argument("--budget", required=True, metavar="2GiB", help="the memory that there is")
    parser.add_argument(
        "--count",
        type=lambda text: [part.strip() for part in text.split(",")],
        action="extend",
        default=[],
        metavar="PARTS",
        help="what counts beside the arena: any of weights,state,inputs,outputs, or all",
    )
    _flags.add_sizes(parser)
    _flags.add_options(parser)


def run(arguments: argparse.Namespace) -> int:
    budget, sizes, model = parse_bytes(arguments.budget), _flags.sizes(arguments), _flags.open_model(arguments)
    with progress_bar() as progress:
        options = _flags.options(arguments)
        options["progress"] = progress
        fit = model.fit(budget, count=arguments.count, **sizes, **options)
    for warning in fit.plan.warnings:
        tell("warning", warning)
    if arguments.json:
        print(json.dumps(fit._asdict() | {"budget": budget, "plan": json.loads(fit.plan.to_json())}))
        return 0
    counted = (
        "everything resident" if "all" in arguments.count else " + ".join(dict.fromkeys(["arena", *arguments.count]))
    )
    verdict = "It is proved largest." if fit.proved else "It is the largest found, and not proved largest."
    headline = f"{fit.variable} = {fit.size} fits in {format_bytes(budget)}: {counted} takes {format_bytes(fit.bytes)}."
    limit = []
    try:
        model.shape_program()(sizes["shapes"], dims=sizes["dims"] | {fit.variable: fit.size + 1})
    except Error as refusal:
        limit.append(f"The next size is not valid: {refusal}.")
    show([f"{headline} {verdict}", *limit, "", *summary(model, fit.plan)])
    return 0

"""`tensorplan verify`: replay a saved plan against its model."""

import argparse
import json

from tensorplan._errors import PlanError
from tensorplan._model import verify
from tensorplan._plan import Plan
from tensorplan._text import format_bytes
from tensorplan.cli import _flags
from tensorplan.cli._terminal import show


def configure(parser: argparse.ArgumentParser) -> None:
    _flags.add_model(parser)
    _flags.add_overrides(parser)
    parser.add_argument("plan", metavar="PLAN.json", help="what `tensorplan plan --json` printed")


def run(arguments: argparse.Namespace) -> int:
    model = _flags.open_model(arguments)
    plan = Plan.load(arguments.plan)
    try:
        verify(model, plan)
    except PlanError as error:
        if arguments.json:
            print(json.dumps({"valid": False, "error": str(error)}))
        raise
    if arguments.json:
        print(json.dumps({"valid": True, "arena_bytes": plan.arena_bytes}))
    else:
        show([f"The plan is valid: {len(plan.order)} steps in an arena of {format_bytes(plan.arena_bytes)}."])
    return 0

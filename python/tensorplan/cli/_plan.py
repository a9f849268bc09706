"""`tensorplan plan`: how much memory a model needs, with an order and an arena."""

import argparse

from tensorplan.cli import _flags
from tensorplan.cli._terminal import progress_bar, tell


def configure(parser: argparse.ArgumentParser) -> None:
    _flags.add_model(parser)
    _flags.add_overrides(parser)
    _flags.add_sizes(parser)
    _flags.add_options(parser)


def run(arguments: argparse.Namespace) -> int:
    model = _flags.open_model(arguments)
    with progress_bar() as progress:
        plan = model.plan(**_flags.sizes(arguments), **(_flags.options(arguments) | {"progress": progress}))
    for warning in plan.warnings:
        tell("warning", warning)
    print(plan.to_json() if arguments.json else plan)
    return 0

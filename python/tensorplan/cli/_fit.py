"""`tensorplan fit`: the largest batch or length that fits a memory budget."""

import argparse
import json
from typing import Any

from tensorplan._errors import Error, NoFitError, UsageError
from tensorplan._measure.runtimes import RUNTIMES
from tensorplan._model import Model
from tensorplan._options import mentions
from tensorplan._plan import Fit
from tensorplan._text import format_bytes, parse_bytes
from tensorplan.cli import _flags
from tensorplan.cli._summary import size_lines, summary
from tensorplan.cli._terminal import progress_bar, show, status_line, tell, warn

_Answer = tuple[Fit, dict[str, Any], list[str]]
"""With more keys for the JSON, and the lines for people."""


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
    parser.add_argument(
        "--runtime",
        choices=[name for name, runtime in RUNTIMES.items() if runtime.resizes],
        help="run the model there at a few sizes, and count what the loaded model, its inputs and its runs really take",
    )
    _flags.add_sizes(parser)
    _flags.add_runner(parser)
    _flags.add_options(parser)


def run(arguments: argparse.Namespace) -> int:
    budget = parse_bytes(arguments.budget)
    sizes = _flags.sizes(arguments)
    model = _flags.open_model(arguments)
    if not any(sizes.values()):
        sizes["shapes"] = _only_open_size(model)
    call = {**sizes, **_flags.options(arguments)}
    try:
        fit, details, lines = (_by_running if arguments.runtime else _by_planning)(arguments, model, budget, call)
    except NoFitError as error:
        if error.hint is None:
            raise
        from tensorplan.cli._budget import advice

        smallest = call | {"dims": sizes["dims"] | {error.hint["variable"]: error.hint["size"]}}
        arena = model.plan(**smallest).arena_bytes
        # All but the running of the model stays as it is, and a runtime takes some multiple of the arena for that.
        running = error.hint.get("peak_bytes", arena)
        room = (budget - (error.hint["bytes"] - running)) * arena // max(running, 1)
        raise NoFitError(f"{error}{advice(model, smallest, room)}") from None
    warn(fit.plan.warnings)
    if arguments.json:
        print(json.dumps(fit._asdict() | {"budget": budget, "plan": json.loads(fit.plan.to_json())} | details))
        return 0
    try:
        model.shape_program()(sizes["shapes"], dims=sizes["dims"] | {fit.variable: fit.size + 1})
    except Error as refusal:
        if not mentions(sizes["bounds"], fit.variable):
            lines.insert(1, f"The next size is not valid: {refusal._without_hint}.")
    show(lines)
    return 0


def _only_open_size(model: Model) -> dict[str, list[int | str]]:
    """The shapes that leave a model's one symbolic size open. A model with none gets no shapes."""
    names = model.signature.user_inputs if model.signature else ()
    shapes = {name: model.graph.values[name].shape or () for name in names if name in model.graph.values}
    open_dims = {dim for shape in shapes.values() for dim in shape if not isinstance(dim, int)}
    if not open_dims or None in open_dims:
        return {}
    if len(open_dims) > 1:
        name, shape = next(it for it in shapes.items() if open_dims.intersection(it[1]))
        dims = ", ".join(map(model.show, shape))
        advice = "give each a number but one, which gets a variable, as in --shape input_ids=B,2048"
        raise UsageError(f"several sizes are open, and {name} has the shape ({dims}): {advice}")
    shown = model.show(*open_dims)
    variable = shown if shown.isidentifier() else "N"
    return {
        name: [dim if isinstance(dim, int) else variable for dim in shape]
        for name, shape in shapes.items()
        if open_dims.intersection(shape)
    }


def _by_planning(arguments: argparse.Namespace, model: Model, budget: int, call: dict[str, Any]) -> _Answer:
    unused = {"threads": arguments.threads, "session_options": dict(arguments.session_option)}
    with progress_bar() as progress:
        fit = model.fit(budget, count=arguments.count, timeout=arguments.timeout, progress=progress, **unused, **call)
    footprint = fit.plan.footprint
    beside = {
        "weights": footprint.weights + footprint.precomputed,
        "state": footprint.state,
        "inputs": footprint.inputs,
        "outputs": footprint.outputs,
    }
    counted = [part for part in beside if {part, "all"} & set(arguments.count)]
    left_out = [f"{part} ({format_bytes(size)})" for part, size in beside.items() if size and part not in counted]
    what = "everything resident" if len(counted) == len(beside) else " + ".join(["only the arena", *counted])
    without = " or ".join(filter(None, [", ".join(left_out), "a runtime's overhead"]))
    verdict = "It is proved largest." if fit.proved else "It is the largest found, and not proved largest."
    lines = [
        f"{fit.variable} = {fit.size} fits in {format_bytes(budget)}, counting {what} ({format_bytes(fit.bytes)}) "
        f"and not {without}. {verdict}"
    ]
    lines += [
        f"{runtime.title} takes more: add --runtime {runtime.name} to find what fits there."
        for runtime in RUNTIMES.values()
        if runtime.format == model.format and runtime.resizes
    ]
    return fit, {}, [*lines, "", *summary(model, fit.plan)]


def _by_running(arguments: argparse.Namespace, model: Model, budget: int, call: dict[str, Any]) -> _Answer:
    from tensorplan._measure.fit import Search, Trial
    from tensorplan.cli._measure import figures, run_json

    runner = _flags.runner(arguments, model, arguments.runtime)
    search = Search(model, budget, runner, call)

    def report(trial: Trial) -> None:
        took = format_bytes(trial.run.total_bytes) if trial.run else "too much, and is stopped"
        tell(f"run {len(search.trials)}", f"{search.variable} = {trial.size} takes {took}")

    with status_line() as announce:
        fit, run, trials, warnings = search.run(announce, report)
    warn(warnings)
    headline = f"{fit.variable} = {fit.size} fits in {format_bytes(budget)} under {runner.runtime.title}"
    lines = [f"{headline}: the loaded model, its inputs and its runs take {format_bytes(fit.bytes)}."]
    if above := [trial.size for trial in trials if trial.size > fit.size]:
        lines.append(f"{fit.variable} = {min(above)} was run too, and does not fit.")
    if runner.runtime.savers and not runner.session_options:
        lines.append("More may fit with other session options: `tensorplan measure` tries them.")
    tried = [{"size": it.size, "bytes": it.run and it.run.total_bytes, "fits": it.fits} for it in trials]
    lines += ["", *size_lines(fit.plan), *figures(run, fit.plan)]
    return fit, {"measured": run_json(run), "runs": tried}, lines

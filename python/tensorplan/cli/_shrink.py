"""`tensorplan shrink`: write the same model with its peak computed in pieces."""

import argparse
import json
import math
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from itertools import takewhile
from typing import TYPE_CHECKING, Any

from tensorplan._errors import RunError, UsageError
from tensorplan._files import check_outputs, write_whole
from tensorplan._shrink import Region, Shrunk
from tensorplan._text import format_bytes, format_seconds, parse_bytes
from tensorplan.cli import _flags, _tflite
from tensorplan.cli._summary import amount, size_lines, table
from tensorplan.cli._terminal import progress_bar, show, status_line, warn

if TYPE_CHECKING:
    from tensorplan._measure.compare import Comparison

_LONGEST_NAME = 64


def _share(text: str) -> float:
    """`0.05` or `5%`."""
    with suppress(ValueError):
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
        if 0 <= share < math.inf:
            return share
    raise argparse.ArgumentTypeError(f"{text!r} is not a share like 0.05 or 5%")


def configure(parser: argparse.ArgumentParser) -> None:
    _flags.add_model(parser)
    _flags.add_overrides(parser)
    parser.add_argument("--output", required=True, metavar="OUT", help="the shrunk model, in the original's format")
    parser.add_argument("--budget", metavar="32MiB", help="make the cheapest rewrite whose arena fits in this")
    parser.add_argument(
        "--extra-work", type=_share, metavar="5%", help="the most work to add (default 5%%, and 10%% for .tflite)"
    )
    parser.add_argument("--html", metavar="FILE", help="save a page that shows the memory before and after")
    parser.add_argument(
        "--check", action="store_true", help="run both models, and write nothing if results differ or the peak is worse"
    )
    parser.add_argument(
        "--tolerance", type=_share, metavar="1e-4", help="for --check: the difference allowed, as a share of an output"
    )
    _flags.add_sizes(parser)
    _flags.add_runner(parser)
    _flags.add_options(parser)


def run(arguments: argparse.Namespace) -> int:
    budget = None if arguments.budget is None else parse_bytes(arguments.budget)
    for_check = (arguments.tolerance, arguments.threads, arguments.timeout, arguments.session_option or None)
    if not arguments.check and any(given is not None for given in for_check):
        raise UsageError("--tolerance, --threads, --session-option and --timeout are for real runs: add --check")
    model = _flags.open_model(arguments)
    sources = [*model.files, *arguments.ops]
    for source in sources:
        check_outputs({"--output": arguments.output, "--html": arguments.html, "an input": source})
    runner = _flags.runner(arguments, model) if arguments.check else None
    with progress_bar() as progress:
        call: dict[str, Any] = {**_flags.sizes(arguments), **_flags.options(arguments), "progress": progress}
        shrunk = model.shrink(budget=budget, extra_work=arguments.extra_work, **call)
    warn([*shrunk.before.warnings, *shrunk.plan.warnings])

    checked = None
    if runner is not None:
        from tensorplan._measure.compare import compare

        with status_line() as announce:
            checked = compare(model, shrunk, runner, arguments.tolerance, announce)
    fault = checked and checked.fault
    if not fault:
        shrunk.model.save(arguments.output, shrunk.plan)
    if not fault and arguments.html:
        from tensorplan import report

        footprint = shrunk.plan.footprint
        whole = None if budget is None else budget + footprint.total - footprint.arena
        write_whole(
            arguments.html, report.html(shrunk.model, shrunk.plan, budget=whole, before=shrunk.before), *sources
        )

    if arguments.json:
        print(json.dumps(_document(shrunk, checked) | {"output": None if fault else arguments.output}))
    else:
        written = [] if fault else ["", f"Wrote {arguments.output}."]
        show([*_lines(shrunk), *(_check_lines(checked) if checked else ()), *written])
    if fault:
        sys.stdout.flush()
        raise RunError(f"{fault}, so nothing is written")
    return 0


def _document(shrunk: Shrunk, checked: "Comparison | None") -> dict[str, Any]:
    document = {
        "before": json.loads(shrunk.before.to_json()),
        "plan": json.loads(shrunk.plan.to_json()),
        "regions": [asdict(region) for region in shrunk.regions],
        "added_work": shrunk.added_work,
        "unchanged": shrunk.unchanged,
    }
    if checked:
        from tensorplan.cli._measure import run_json

        document["check"] = checked._asdict() | {
            "before": run_json(checked.before),
            "after": run_json(checked.after),
            "difference": checked.difference if math.isfinite(checked.difference) else None,
        }
    return document | _tflite.arena_json(shrunk.model, shrunk.plan)


def _change(before: float, after: float) -> str:
    if not (before and after) or abs(after / before - 1) < 0.005:
        return ""
    return f"{before / after:.3g} times lower" if after < before else f"{after / before:.3g} times higher"


def _lines(shrunk: Shrunk) -> Iterator[str]:
    plans = (shrunk.before, shrunk.plan)
    footprints = [plan.footprint for plan in plans]
    yield from size_lines(shrunk.before)
    yield "Memory"
    rows = [
        ("", "before", "after", ""),
        ("arena", *(amount(plan, "arena") for plan in plans), _change(*(it.arena for it in footprints))),
        ("weights, state and inputs", *(format_bytes(it.total - it.arena) for it in footprints), ""),
        ("total", *(amount(plan, "total") for plan in plans), _change(*(it.total for it in footprints))),
    ]
    yield from table(rows, right=(1, 2))
    yield ""
    if shrunk.unchanged:
        yield f"The model is left as it is, in its best order: {shrunk.unchanged}."
    else:
        yield f"Computed in pieces, for {shrunk.added_work:.1%} more work"
        heading = ("region", "times", "axis", "pieces", "added work")
        yield from table([heading, *_region_rows(shrunk.regions, "")], right=(1, 2, 3, 4))
    yield from _tflite.arena_lines(shrunk.model, shrunk.plan)


def _place(region: Region) -> str:
    """The module that holds all of a region, or else its first and last."""
    modules = [module for module in region.modules if module]
    if not modules:
        return region.result
    levels = zip(*(module.split(".") for module in modules), strict=False)
    shared = [names[0] for names in takewhile(lambda names: len(set(names)) == 1, levels)]
    return ".".join(shared) or f"{modules[0]} to {modules[-1]}"


def _region_rows(regions: Sequence[Region], indent: str) -> Iterator[tuple[str, ...]]:
    """Regions on one axis of modules that differ only in their numbers share a row, as do the regions inside them."""
    alike: dict[tuple[str, int], list[Region]] = {}
    for region in regions:
        alike.setdefault((re.sub(r"[0-9]+", "*", _place(region)), region.axis), []).append(region)
    for (pattern, axis), group in alike.items():
        places = {_place(region) for region in group}
        name = places.pop() if len(places) == 1 else pattern
        counts = sorted({region.pieces for region in group})
        pieces = f"{counts[0]} to {counts[-1]}" if len(counts) > 1 else str(counts[0])
        work = sum(region.added_work for region in group)
        if len(name) > _LONGEST_NAME:
            name = name[: _LONGEST_NAME - 3] + "..."
        yield indent + name, str(len(group)), str(axis), pieces, f"{work:.1%}"
        yield from _region_rows([inner for region in group for inner in region.inner], indent + "  ")


def _check_lines(checked: "Comparison") -> Iterator[str]:
    from tensorplan.cli._measure import setting

    runs = (checked.before, checked.after)
    rows = [("", "before", "after", "")]
    for name, field, form in (
        ("peak of running", "peak_bytes", format_bytes),
        ("with the loaded model", "total_bytes", format_bytes),
        ("CPU time of a run", "cpu_seconds", format_seconds),
    ):
        before, after = (getattr(run, field) for run in runs)
        rows.append((name, form(before), form(after), _change(before, after)))
    yield ""
    yield setting(checked.before)
    yield from table(rows, right=(1, 2))
    if not checked.difference:
        yield "  The results are equal."
    elif math.isfinite(checked.difference):
        yield f"  The greatest difference is {checked.difference:.2g} of an output's largest value."

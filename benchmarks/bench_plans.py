"""The size of our arenas beside other planners', the time that planning takes, and dynamic plans."""

import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from inputs import llama, recorded_runs
from measure import Figure, ratio, seconds

import tensorplan as tp

# The baselines count neither the scratch of subgraphs nor the bounds of data-dependent sizes that these have.
LEFT_OUT = {"tiny_control_flow", "tiny_two_branches", "tiny_masked", "tiny_custom_op", "control_flow", "detector"}
BATCHES, LENGTHS = range(1, 9), (1, 2, 3, 5, 8, 16, 37, 64, 100, 128, 200, 256, 384, 511, 512)


def cases(corpus: Path) -> Iterator[tuple[Path, dict[str, Any], dict[str, int]]]:
    """Each model, its sizes and its baselines."""
    for name, baseline in json.loads((corpus / "baselines.json").read_text()).items():
        path = corpus / Path(name).suffix[1:] / name
        yield path, recorded_runs(path)["cases"][baseline["case"]]["inputs"], baseline


def compared_cases(corpus: Path) -> Iterator[tuple[Path, dict[str, Any], dict[str, int]]]:
    return (case for case in cases(corpus) if case[0].stem not in LEFT_OUT)


def spread(
    name: str, ratios: dict[str, float], mean: float | None = None, worst: float | None = None
) -> Iterator[Figure]:
    least, most = min(ratios, key=ratios.__getitem__), max(ratios, key=ratios.__getitem__)
    yield Figure(
        f"{name}, geometric mean",
        statistics.geometric_mean(ratios.values()),
        mean,
        f"least {ratios[least]:.3f}, {least}",
    )
    yield Figure(f"{name}, greatest", ratios[most], worst, most)


def quality(corpus: Path) -> Iterator[Figure]:
    rows = {}
    for path, shapes, baseline in compared_cases(corpus):
        model = tp.load(path)
        greedy = model.plan(shapes, order="file", effort=0)
        rows[path.name] = baseline, model.plan(shapes), model.plan(shapes, in_place=True), greedy
    yield from spread(
        "arena / best known",
        {name: row[1].arena_bytes / row[0]["best_known_peak"] for name, row in rows.items()},
        1.005,
        1.03,
    )
    in_place = {name: row[2].arena_bytes / row[0]["best_known_in_place_peak"] for name, row in rows.items()}
    yield from spread("in place: arena / best known", in_place, 1.005, 1.03)
    for label, column in (("", 1), ("in place: ", 2)):
        above = [name for name, row in rows.items() if row[column].arena_bytes > row[column].lower_bound_bytes]
        yield Figure(
            f"{label}models whose arena is above our lower bound", len(above), 2, f"of {len(rows)} {' '.join(above)}"
        )
    yield from spread(
        "the file's order, packed greedily / ours",
        {name: row[3].arena_bytes / row[1].arena_bytes for name, row in rows.items()},
    )
    for name in ("nasnet_large.pt2", "t5_small.pt2"):
        baseline, plan = rows[name][:2]
        yield Figure(
            f"{name}: arena / best known",
            plan.arena_bytes / baseline["best_known_peak"],
            detail=f"{plan.arena_bytes:,} bytes",
        )


def dynamic(corpus: Path, name: str, parse: Any) -> Iterator[Figure]:
    model = tp.load(corpus / "pt2" / f"{name}.pt2")
    inputs = model.signature.user_inputs
    plan = model.dynamic_plan(dict.fromkeys(inputs, (BATCHES, range(1, 513))))
    sizes = [dict.fromkeys(inputs, (batch, length)) for batch in BATCHES for length in LENGTHS]
    worst = max(plan.resolve(shapes).arena_bytes / model.plan(shapes).arena_bytes for shapes in sizes)
    yield Figure(f"{name}: resolved arena / static arena, greatest", worst, 1.05, f"{len(sizes)} sizes")
    each = ratio(
        f"{name}: resolve, with its offsets / json.loads",
        lambda: [plan.resolve(shapes).offsets for shapes in sizes],
        parse,
    )
    yield Figure(each.name, each.value / len(sizes), 0.002, f"{len(sizes)} calls: {each.detail}")


def figures(corpus: Path) -> Iterator[Figure]:
    export, parse = llama(corpus)
    yield from quality(corpus)

    calls = {
        f"{path.name}{', in place' * in_place}": partial(tp.load(path).plan, shapes, in_place=in_place)
        for path, shapes, _ in cases(corpus)
        for in_place in (False, True)
    }
    slowest = max(calls, key=lambda name: min(seconds(calls[name]) for _ in range(2)))
    yield ratio(f"slowest plan ({slowest}) / json.loads", calls[slowest], parse, 10)
    for name in ("llama_8b", "bert_base"):
        yield from dynamic(corpus, name, parse)

    command = [Path(sys.executable).with_name("tensorplan"), "plan", export, "--shape", "*=4,512"]
    with tempfile.TemporaryFile() as sink:
        run = partial(subprocess.run, stdout=sink, check=True)
        numpy = [sys.executable, "-c", "import numpy"]
        yield ratio(
            "llama_8b: tensorplan plan, the process / import numpy", partial(run, command), partial(run, numpy), 1.5
        )

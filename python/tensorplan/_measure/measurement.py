"""What a model takes in its runtime, beside its plan."""

import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tensorplan._measure.process import Run, Runner

if TYPE_CHECKING:
    from tensorplan._model import Model
    from tensorplan._plan import Plan

Announce = Callable[[str], object]
"""Told in words of each run that is about to start."""


@dataclass(frozen=True)
class Measurement(Run):
    """What a stock runtime took to load and run a model, in resident bytes and seconds. `Model.measure` makes one."""

    plan: "Plan"
    """The plan at the same sizes."""
    alternatives: tuple["Measurement", ...] = field(default=(), repr=False)
    """The same with more and more of the session options that can save memory."""


@contextmanager
def files_of(model: "Model", plan: "Plan | None" = None) -> Iterator[list[Path]]:
    """The files that hold a model. It is saved for a while if it is edited, has no file, or is to follow a plan."""
    if model._is_its_file and plan is None:
        yield model.files
        return
    with tempfile.TemporaryDirectory(prefix="tensorplan-") as folder:
        path = Path(folder, f"model.{model.format}")
        model.save(path, plan)
        yield [path, *(other for other in path.parent.iterdir() if other != path)]


def measure(
    model: "Model",
    runner: Runner,
    sizes: Mapping[str, Any],
    given: Mapping[str, Any] | None = None,
    alternatives: bool = True,
    announce: Announce = lambda _: None,
) -> Measurement:
    """`sizes` has the keywords of `Model.plan`. The `given` inputs bring their own shapes."""
    from tensorplan._measure.inputs import make_inputs, sizes_of

    shapes = sizes_of(model, given or {})
    plan = model.plan(**{**sizes, "shapes": {**(sizes["shapes"] or {}), **shapes}})
    inputs = make_inputs(model, plan, given)
    runners = [runner]
    for name in runner.runtime.savers if alternatives else ():
        if name not in runner.session_options:
            runners.append(replace(runner, session_options={**runners[-1].session_options, name: False}))
    found = []
    with files_of(model) as files:
        for count, each in enumerate(runners, 1):
            announce(f"running in {runner.runtime.title} ({count} of {len(runners)})")
            found.append(Measurement(**vars(each.run(files, inputs, program=model._program)), plan=plan))
    return replace(found[0], alternatives=tuple(found[1:]))

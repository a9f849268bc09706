"""The largest size at which a loaded model and its runs fit a budget in a real runtime.

A runtime's memory is taken to follow the plan's arena and inputs, in a line that each run corrects. The plan turns that
line into the next valid size to try. The answer is always a size that was run.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from tensorplan._errors import BindingError, NoFitError, RunError, ShapeError, UsageError
from tensorplan._measure.inputs import make_inputs
from tensorplan._measure.measurement import Announce, files_of
from tensorplan._measure.process import OverCapError, Run, Runner, spare_bytes
from tensorplan._options import mentions
from tensorplan._plan import Fit, Plan
from tensorplan._text import format_bytes

if TYPE_CHECKING:
    from tensorplan._model import Model

MOST_RUNS = 8
# Two runs of one size differ by about this share, which the answer leaves free.
_HEADROOM = 0.005
# The search ends once the sizes that fit and do not fit are within this share of each other.
_CLOSE_ENOUGH = 0.01
# Then a size this share above the answer is tried too, unless a nearer one took this many times the budget.
_FURTHER = 0.2
_FAR_OVER = 1.5
# The first run is planned at this share of what the weights leave. Runtimes take up to five times the arena.
_FIRST_SHARE = 1 / 16
# What Python and a runtime's libraries are allowed, until a run has shown it.
_RUNTIME_ALLOWANCE = 1 << 30
_MOST_INVALID = 2048


class Trial(NamedTuple):
    size: int
    plan: Plan
    run: Run | None
    """None if it was stopped for the memory that it took."""
    fits: bool

    @property
    def planned(self) -> int:
        return self.plan.arena_bytes + self.plan.footprint.inputs


class Found(NamedTuple):
    fit: Fit
    run: Run
    """The run at that size."""
    trials: list[Trial]
    """In the order in which they ran."""
    warnings: list[str]


class Search:
    """`call` has the sizes and options that `Model.plan` takes, with one variable left open."""

    def __init__(self, model: "Model", budget: int, runner: Runner, call: Mapping[str, Any]) -> None:
        if not runner.runtime.resizes:
            raise UsageError(f"{runner.runtime.title} runs a model only at the sizes of its file")
        self.model = model
        self.budget = budget
        self.runner = runner
        self.call = call
        self.usable = int(budget * (1 - _HEADROOM))
        self.spare = spare_bytes()
        self.variable = ""
        self.trials: list[Trial] = []

    def run(self, announce: Announce = lambda _: None, report: Callable[[Trial], object] = lambda _: None) -> Found:
        candidate: tuple[int, Plan] | None = self._first()
        with files_of(self.model) as files:
            while candidate is not None:
                announce(f"trying {self.variable} = {candidate[0]} in {self.runner.runtime.title}")
                self.trials.append(self._try(files, *candidate))
                report(self.trials[-1])
                candidate = self._next()
        best, over = self._bracket()
        if best is None or best.run is None:
            raise self._nothing_fits(min(self.trials, key=lambda trial: trial.size))
        fit = Fit(self.variable, best.size, best.run.total_bytes, False, best.plan)
        return Found(fit, best.run, self.trials, self._warnings(best.run, over))

    def _largest(self, planned: int) -> Fit:
        """The largest size whose arena and inputs take at most so many bytes."""
        return self.model.fit(min(planned, 2**62), count="inputs", **self.call)

    def _plan_at(self, size: int) -> Plan:
        return self.model.plan(**{**self.call, "dims": {**(self.call["dims"] or {}), self.variable: size}})

    def _first(self) -> tuple[int, Plan]:
        left = min(self.budget, self.spare) - self.model.weights.nbytes
        try:
            fit = self._largest(max(int(left * _FIRST_SHARE), 0))
        except NoFitError as error:
            least = error.hint["bytes"] if error.hint else 0
            # No runtime gets by with half of the arena, so a size that needs more is refused without a run.
            fit = self._largest(least if 0 < least <= 2 * self.budget else self.budget)
        self.variable = fit.variable
        is_fed = any(mentions(self.call[kind], fit.variable) for kind in ("shapes", "dims"))
        if mentions(self.call["bounds"], fit.variable) and not is_fed:
            raise UsageError(f"{fit.variable} is only a bound on what the data gives, so real runs cannot vary it")
        return fit.size, fit.plan

    def _try(self, files: list[Path], size: int, plan: Plan) -> Trial:
        try:
            inputs = make_inputs(self.model, plan)
            run = self.runner.run(files, inputs, program=self.model._program, cap=self._cap())
        except OverCapError:
            return Trial(size, plan, None, False)
        except RunError as error:
            raise RunError(f"at {self.variable} = {size}, {error}") from None
        return Trial(size, plan, run, run.total_bytes <= self.usable)

    def _cap(self) -> int:
        """Enough to load the model, and to see by how much a size is over the budget if that is by little."""
        runs = [trial.run for trial in self.trials if trial.run]
        if not runs:
            return _RUNTIME_ALLOWANCE + self.budget + 4 * self.model.weights.nbytes
        most = max(self.budget, max(run.load_peak_bytes for run in runs) + self.budget // 4)
        # Pages of code come in as the runtime works.
        return 2 * runs[0].runtime_bytes + most * 3 // 2

    def _bracket(self) -> tuple[Trial | None, Trial | None]:
        """The largest size that fits, and the smallest above it that does not."""
        best = max((trial for trial in self.trials if trial.fits), key=lambda trial: trial.size, default=None)
        above = (trial for trial in self.trials if best is None or trial.size > best.size)
        return best, min(above, key=lambda trial: trial.size, default=None)

    def _next(self) -> tuple[int, Plan] | None:
        best, over = self._bracket()
        if len(self.trials) >= 2 * MOST_RUNS:
            return None
        if best is None:
            return self._between(None, over)
        is_close = over is not None and over.size - best.size <= _CLOSE_ENOUGH * best.size
        # The last run is kept for a look further up.
        closer = None if is_close or len(self.trials) >= MOST_RUNS - 1 else self._between(best, over)
        return closer or self._further(best, over)

    def _between(self, best: Trial | None, over: Trial | None) -> tuple[int, Plan] | None:
        planned = self._estimate(best, over)
        if over is not None:
            planned = min(planned, over.planned - 1)
        with suppress(NoFitError):
            fit = self._largest(max(planned, 0))
            if (best is None or best.size < fit.size) and (over is None or fit.size < over.size):
                return fit.size, fit.plan
        # The line points at a size that is settled, so its neighbour decides.
        first = best.size + max(1, int(_CLOSE_ENOUGH * best.size)) if best else 1
        return self._first_valid(first, over.size if over else 2**63)

    def _further(self, best: Trial, over: Trial | None) -> tuple[int, Plan] | None:
        """An allocator that grows in steps can take less at a larger size, so one size that is over settles nothing."""
        first = best.size + int(_FURTHER * best.size) + 1
        if over and over.size <= first and (over.run is None or over.run.total_bytes > _FAR_OVER * self.budget):
            return None
        found = self._first_valid(first, 2**63)
        return None if found is None or any(trial.size == found[0] for trial in self.trials) else found

    def _first_valid(self, first: int, end: int) -> tuple[int, Plan] | None:
        for size in range(first, min(first + _MOST_INVALID, end)):
            with suppress(BindingError, ShapeError):
                return size, self._plan_at(size)
        return None

    def _estimate(self, best: Trial | None, over: Trial | None) -> int:
        """The planned bytes at which the runtime is expected to reach the budget."""
        if over and over.run is None:
            return int((best.planned * over.planned) ** 0.5) if best else over.planned // 8
        ordered = sorted(self.trials, key=lambda trial: trial.size)
        runs = [(trial.planned, trial.run) for trial in ordered if trial.run and (trial.fits or trial is over)]
        high, run = runs[-1]
        # The line comes from the nearest smaller run that took less, or else from the loaded model alone.
        below = [
            (planned, it.total_bytes) for planned, it in runs if planned < high and it.total_bytes < run.total_bytes
        ]
        low, low_bytes = below[-1] if below else (0, run.loaded_bytes)
        goal = min(self.usable, self.spare)
        estimate = low + (goal - low_bytes) * (high - low) / max(run.total_bytes - low_bytes, 1)
        if best and over and len({trial.fits for trial in self.trials[-3:]}) == 1:
            # Memory that rises in steps leaves a line creeping up on them from one side.
            estimate = (low + high) / 2
        # A small run says little of the slope, and no runtime is far below the plan.
        return int(min(estimate, max(2 * goal, 2 * high)))

    def _nothing_fits(self, smallest: Trial) -> NoFitError | RunError:
        title = self.runner.runtime.title
        at = f"{self.variable} = {smallest.size}"
        if smallest.run is None and self._cap() > self.spare:
            return RunError(
                f"{title} needs more at {at} than the {format_bytes(self.spare)} that this machine can spare"
            )
        took = "was stopped far above that"
        if run := smallest.run:
            took = (
                f"takes {format_bytes(run.total_bytes)}, of which the loaded model is {format_bytes(run.loaded_bytes)}"
            )
        error = NoFitError(f"nothing fits in {format_bytes(self.budget)}: at the smallest size, {at}, {title} {took}")
        if run:
            figures = {"size": smallest.size, "bytes": run.total_bytes, "peak_bytes": run.peak_bytes}
            error.hint = {"action": "smallest_size", "variable": self.variable, **figures}
        return error

    def _warnings(self, best: Run, over: Trial | None) -> list[str]:
        warnings = []
        largest = max(trial.size for trial in self.trials if trial.fits)
        if holes := sorted(trial.size for trial in self.trials if trial.size < largest and not trial.fits):
            sizes = f"{self.variable} = {', '.join(map(str, holes))}"
            warnings.append(f"memory does not rise evenly with the size: {sizes} takes more, and does not fit")
        if best.load_peak_bytes > self.budget:
            warnings.append(f"loading takes {format_bytes(best.load_peak_bytes)} for a moment, over the budget")
        if self.spare < self.budget and over and over.run is None:
            spare = format_bytes(self.spare)
            warnings.append(f"this machine can spare only {spare}, so a larger size may fit the budget elsewhere")
        return warnings

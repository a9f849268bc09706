"""What the commands say of a plan against a budget."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from tensorplan._errors import Error
from tensorplan._hints import for_terminal
from tensorplan._model import Model
from tensorplan._plan import Plan
from tensorplan._text import format_bytes
from tensorplan.cli._summary import amount
from tensorplan.tflite import _overhead

# Shrinking is suggested if it takes this share off the arena.
_WORTHWHILE = 0.1


def fault(model: Model, plan: Plan, call: dict[str, Any], budget: int) -> str | None:
    """Why the plan is not sure to fit, if it is not."""
    overhead = _overhead(model, plan)
    over = plan.footprint.total + overhead - budget
    takes = f"everything resident takes {amount(plan, 'total')}"
    if overhead:
        takes += f" and {format_bytes(overhead)} more in TFLite Micro"
    if over > 0:
        shrinking = advice(model, call | {"progress": None}, plan.arena_bytes + overhead - over)
        return f"{takes}, which is {format_bytes(over)} over the budget of {format_bytes(budget)}{shrinking}"
    if plan.needs_bounds:
        flags = for_terminal({"action": "give_bounds", "names": plan.needs_bounds})
        return f"the plan is incomplete, so it is not sure to fit in {format_bytes(budget)}; {takes}: {flags}"
    return None


def fitting_lines(model: Model, plans: Iterable[Plan], budget: int) -> Iterator[str]:
    spare = budget - max(plan.footprint.total + _overhead(model, plan) for plan in plans)
    yield ""
    yield f"Everything resident fits in {format_bytes(budget)}, with {format_bytes(spare)} to spare."
    if model.format == "tflite":
        yield "TFLite Micro's tail is counted where it is known. `tensorplan measure` finds its whole arena."


def advice(model: Model, call: Mapping[str, Any], room: int) -> str:
    """What to add to the message that a model does not fit, if shrinking helps. `room` is what its arena may take."""
    if room <= 0:
        return ""
    with suppress(Error):
        shrunk = model.shrink(**call)
        if shrunk.plan.arena_bytes + _overhead(shrunk.model, shrunk.plan) > room:
            with suppress(Error):
                shrunk = model.shrink(budget=room, **call)
                if not shrunk.unchanged:
                    return f"; `tensorplan shrink --budget {room}` makes it fit, for {shrunk.added_work:.0%} more work"
        before = shrunk.before.arena_bytes + _overhead(model, shrunk.before)
        after = shrunk.plan.arena_bytes + _overhead(shrunk.model, shrunk.plan)
        if after <= room < before or after <= (1 - _WORTHWHILE) * before:
            lowers = f"`tensorplan shrink` lowers the arena from {format_bytes(before)} to {format_bytes(after)}"
            return f"; {lowers}{', though that is not enough' * (after > room)}"
    return ""

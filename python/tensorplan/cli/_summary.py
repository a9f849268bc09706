"""A plan as text for people: its sizes, its footprint, what lies at its peak, and what the figure leaves out."""

import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence

from tensorplan._model import Model
from tensorplan._plan import FOOTPRINT_PARTS, Buffer, Plan
from tensorplan._text import format_bytes, listing

_LARGEST_SHOWN = 5
_GROUPS_SHOWN = 5
_BOUNDS_SHOWN = 8
# A copy is worth pointing out from this share of the peak.
_LARGE_COPIES = 0.1


def table(rows: Sequence[Sequence[str]], right: Iterable[int] = ()) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    right = set(right)
    for row in rows:
        cells = (
            cell.rjust(width) if at in right else cell.ljust(width)
            for at, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        yield ("  " + "  ".join(cells)).rstrip()


def size_lines(plan: Plan) -> Iterator[str]:
    sizes = plan.sizes
    alike: dict[str, list[str]] = {}
    for name, shape in sizes["shapes"].items():
        alike.setdefault(f"({', '.join(map(str, shape))})", []).append(name)
    rows = [(listing(names), shape) for shape, names in alike.items()]
    rows += [(name, str(value)) for name, value in sizes["ints"].items()]
    rows += [(name, f"at most {most}") for name, most in sizes["bounds"].items()]
    if rows:
        yield "Sizes"
        yield from table(rows)
        if sizes["from_example"]:
            yield f"  Not given, so taken from the export's example: {', '.join(sizes['from_example'])}."
        yield ""


def _parts(plans: Iterable[Plan]) -> list[str]:
    footprints = [plan.footprint for plan in plans]
    return [
        part
        for part in FOOTPRINT_PARTS
        if part not in ("precomputed", "outputs") or any(getattr(it, part) for it in footprints)
    ]


def amount(plan: Plan, part: str) -> str:
    """A part of the footprint. An incomplete plan knows only the least that its arena can be."""
    is_open = plan.needs_bounds and part in ("arena", "total")
    return ("at least " if is_open else "") + format_bytes(getattr(plan.footprint, part))


def _optimality(plan: Plan) -> str:
    arena = plan.arena_bytes
    bound = plan.lower_bound_bytes
    if plan.needs_bounds:
        return "incomplete: some tensors have no bound"
    if arena == bound:
        return "equal to the lower bound: no order needs less"
    return f"{format_bytes(arena - bound)} ({(arena - bound) / arena:.2%}) more than the lower bound"


def _memory(plan: Plan) -> Iterator[str]:
    footprint = plan.footprint
    notes = {
        "weights": "tied ones once",
        "precomputed": "from weights, at load",
        "state": listing(
            [" = ".join(state["names"]) for state in sorted(footprint.states, key=lambda it: -it["bytes"])]
        ),
        "outputs": "in the caller's memory",
        "arena": _optimality(plan),
    }
    yield "Memory"
    rows = [(part, amount(plan, part), f"{getattr(footprint, part):,}", notes.get(part, "")) for part in _parts([plan])]
    yield from table(rows, right=(1, 2))


def _buffer_row(model: Model, plan: Plan, buffer: Buffer) -> tuple[str, str, str, str]:
    if not buffer.values:
        return format_bytes(buffer.bytes), f"scratch of node {buffer.node}", "", ""
    name = buffer.values[0]
    placed = plan.values.get(name)
    producer = model.graph.values[name].producer
    marks = ["copy"] * buffer.copied + ["output"] * buffer.output
    origin = ", ".join(filter(None, [producer.module_path if producer else "", *marks]))
    return format_bytes(buffer.bytes), name, placed._describe() if placed else "", origin


def _peak(model: Model, plan: Plan) -> Iterator[str]:
    peak = model.peak(plan)
    if peak is None:
        return
    node = model.graph.nodes[plan.order[peak.step]]
    live = peak.buffers
    least = "at least " if plan.needs_bounds else ""
    yield ""
    yield f"Peak: {least}{format_bytes(peak.bytes)} at step {peak.step} (steps 0 to {len(plan.order) - 1})"
    module = f" in {node.module_path}" if node.module_path else ""
    yield f"  node {node.position}, {node.name} ({node.op}){module}"
    rows = [_buffer_row(model, plan, buffer) for buffer in live[:_LARGEST_SHOWN]]
    if rest := live[_LARGEST_SHOWN:]:
        rows.append((format_bytes(sum(buffer.bytes for buffer in rest)), f"{len(rest)} more", "", ""))
    yield from table(rows, right=(0,))
    yield from _copies(plan, [buffer for buffer in live if buffer.copied])
    # Where every buffer has been listed, groups would only repeat them.
    if rest:
        if any(peak.by_module):
            yield from _groups("module", peak.by_module, peak.bytes)
        yield from _groups("operator", peak.by_operator, peak.bytes)


def _groups(kind: str, shares: Mapping[str, int], whole: int) -> Iterator[str]:
    groups = [(name or f"(no {kind})", size) for name, size in shares.items()]
    if len(groups) > _GROUPS_SHOWN + 1:
        rest = groups[_GROUPS_SHOWN:]
        groups[_GROUPS_SHOWN:] = [(f"{len(rest)} more", sum(size for _, size in rest))]
    yield ""
    yield f"The peak by {kind}"
    yield from table([(format_bytes(size), f"{size / whole:.0%}", name) for name, size in groups], right=(0, 1))


def _copies(plan: Plan, copies: Sequence[Buffer]) -> Iterator[str]:
    size, returned = sum(it.bytes for it in copies), sum(it.bytes for it in copies if it.output)
    if size < _LARGE_COPIES * plan.peak_bytes:
        return
    yield f"  Copies take {format_bytes(size)} of the peak: {listing([buffer.values[0] for buffer in copies])}."
    if returned:
        can_write_back = plan.footprint.state and not plan.options["write_back"]
        flag = "--write-back" if can_write_back else "--caller-output"
        yield f"  {format_bytes(returned)} of them are returned; {flag} takes those out of the arena."


def _left_out(plan: Plan) -> Iterator[str]:
    workspace = "kernel workspace" + (" beyond --scratch" if plan.options["scratch"] else " (add it with --scratch)")
    yield ""
    yield f"Not counted: {workspace}, the runtime's own code and allocator overhead."
    if needed := plan._native.needs_bounds():
        yield "Not counted: tensors whose size depends on data. To complete the plan, give the most that these will be:"
        rows = [(f"--bound {shlex.quote(f'{size}=N')}", f"made by {node}" if node else "") for size, node in needed]
        yield from table(rows[:_BOUNDS_SHOWN])
        if more := len(rows[_BOUNDS_SHOWN:]):
            yield f"  and {more} more, which --json lists"
    if tied := plan.footprint.presumed_tied:
        yield f"Not counted: {format_bytes(tied)} of weights that seem tied (add them with --count-presumed-tied)."


def summary(model: Model, plan: Plan) -> Iterator[str]:
    yield from size_lines(plan)
    yield from _memory(plan)
    yield from _peak(model, plan)
    yield from _left_out(plan)


def side_by_side(model: Model, plans: Mapping[str, Plan]) -> Iterator[str]:
    yield "Memory"
    rows = [(part, *(amount(plan, part) for plan in plans.values())) for part in _parts(plans.values())]
    bounds = ("lower bound of the arena", *(format_bytes(plan.lower_bound_bytes) for plan in plans.values()))
    yield from table([("", *plans), *rows, bounds], right=range(1, len(plans) + 1))
    for name, plan in plans.items():
        yield ""
        yield f"[{name}]"
        yield from filter(None, [*size_lines(plan), *_peak(model, plan)])
    yield from dict.fromkeys(line for plan in plans.values() for line in _left_out(plan))


def growth_lines(growth: Mapping[str, Mapping[str, Mapping[str, float]]]) -> Iterator[str]:
    """`growth` is by variable, then by case, then by part."""
    for variable, cases in growth.items():
        yield ""
        yield f"Growth per unit of {variable}"
        parts = [part for part in FOOTPRINT_PARTS if part == "total" or any(case[part] for case in cases.values())]
        rows = [(part, *(format_bytes(case[part]) for case in cases.values())) for part in parts]
        yield from table([("", *cases)] * any(cases) + rows, right=range(1, len(cases) + 1))

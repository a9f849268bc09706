"""A plan as text for people: its sizes, its footprint, what lies at its peak, and what the figure leaves out."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from tensorplan._model import Model
from tensorplan._plan import FOOTPRINT_PARTS, Buffer, Plan
from tensorplan._text import format_bytes

_LARGEST_SHOWN = 5
_NAMES_SHOWN = 4
# A copy is worth pointing out from this share of the peak.
_LARGE_COPIES = 0.1


def table(rows: Sequence[Sequence[str]], right: Iterable[int] = ()) -> Iterator[str]:
    widths, right = [max(map(len, column)) for column in zip(*rows, strict=True)], set(right)
    for row in rows:
        cells = (
            cell.rjust(width) if at in right else cell.ljust(width)
            for at, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        yield ("  " + "  ".join(cells)).rstrip()


def _some(names: Sequence[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")


def size_lines(plan: Plan) -> Iterator[str]:
    sizes = plan.sizes
    alike: dict[str, list[str]] = {}
    for name, shape in sizes["shapes"].items():
        alike.setdefault(f"({', '.join(map(str, shape))})", []).append(name)
    rows = [(_some(names), shape) for shape, names in alike.items()]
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


def _optimality(plan: Plan) -> str:
    arena, bound = plan.arena_bytes, plan.lower_bound_bytes
    if arena == bound:
        return "equal to the lower bound: no order needs less"
    return f"{format_bytes(arena - bound)} ({(arena - bound) / arena:.2%}) more than the lower bound"


def _memory(plan: Plan) -> Iterator[str]:
    footprint = plan.footprint
    notes = {
        "weights": "tied ones once",
        "precomputed": "from weights, at load",
        "state": _some([" = ".join(state["names"]) for state in sorted(footprint.states, key=lambda it: -it["bytes"])]),
        "outputs": "in the caller's memory",
        "arena": _optimality(plan),
    }
    yield "Memory"
    rows = [
        (part, format_bytes(size), f"{size:,}", notes.get(part, ""))
        for part in _parts([plan])
        for size in [getattr(footprint, part)]
    ]
    yield from table(rows, right=(1, 2))


def _buffer_row(model: Model, plan: Plan, buffer: Buffer) -> tuple[str, str, str, str]:
    if not buffer.values:
        return format_bytes(buffer.bytes), f"scratch of node {buffer.node}", "", ""
    name = buffer.values[0]
    placed, producer = plan.values.get(name), model.graph.values[name].producer
    dims = zip(placed.shape, placed.max_shape or placed.shape, strict=True) if placed else ()
    shape = ", ".join(f"<={most}" if dim is None else str(dim) for dim, most in dims)
    marks = ["copy"] * buffer.copied + ["output"] * buffer.output
    origin = ", ".join(filter(None, [producer.module_path if producer else "", *marks]))
    return format_bytes(buffer.bytes), name, f"{placed.dtype}[{shape}]" if placed else "", origin


def _peak(model: Model, plan: Plan) -> Iterator[str]:
    if not plan.peak_bytes or not plan.order:
        return
    step = plan.live_bytes.index(plan.peak_bytes)
    node = model.graph.nodes[plan.order[step]]
    buffers = plan.buffers
    overwritten = {buffer.reuses for buffer in buffers if buffer.first == step}
    live = [it for index, it in enumerate(buffers) if it.first <= step <= it.last and index not in overwritten]
    live.sort(key=lambda buffer: -buffer.bytes)
    yield ""
    yield f"Peak: {format_bytes(plan.peak_bytes)} at step {step} (steps 0 to {len(plan.order) - 1})"
    module = f" in {node.module_path}" if node.module_path else ""
    yield f"  node {node.position}, {node.name} ({node.op}){module}"
    rows = [_buffer_row(model, plan, buffer) for buffer in live[:_LARGEST_SHOWN]]
    if rest := live[_LARGEST_SHOWN:]:
        rows.append((format_bytes(sum(buffer.bytes for buffer in rest)), f"{len(rest)} more", "", ""))
    yield from table(rows, right=(0,))
    yield from _copies(plan, [buffer for buffer in live if buffer.copied])


def _copies(plan: Plan, copies: Sequence[Buffer]) -> Iterator[str]:
    size, returned = sum(it.bytes for it in copies), sum(it.bytes for it in copies if it.output)
    if size < _LARGE_COPIES * plan.peak_bytes:
        return
    yield f"  Copies take {format_bytes(size)} of the peak: {_some([buffer.values[0] for buffer in copies])}."
    if returned:
        can_write_back = plan.footprint.state and not plan.options["write_back"]
        flag = "--write-back" if can_write_back else "--caller-output"
        yield f"  {format_bytes(returned)} of them are returned; {flag} takes those out of the arena."


def _left_out(plan: Plan) -> Iterator[str]:
    workspace = "kernel workspace" + (" beyond --scratch" if plan.options["scratch"] else " (add it with --scratch)")
    yield ""
    yield f"Not counted: {workspace}, the runtime's own code and allocator overhead."
    unbounded, inner = plan.unbounded, plan.subgraphs
    while inner:
        block = inner.pop()["plan"]
        unbounded += block["unbounded"]
        inner += block["subgraphs"]
    if unbounded:
        yield f"Not counted, having no bound on their size (give one with --bound): {_some(unbounded)}."
    if tied := plan.footprint.presumed_tied:
        yield f"Not counted: {format_bytes(tied)} of unread weights without data, taken for second names of others."


def summary(model: Model, plan: Plan) -> Iterator[str]:
    yield from size_lines(plan)
    yield from _memory(plan)
    yield from _peak(model, plan)
    yield from _left_out(plan)


def side_by_side(model: Model, plans: Mapping[str, Plan]) -> Iterator[str]:
    yield "Memory"
    footprints = [plan.footprint for plan in plans.values()]
    rows = [(part, *(format_bytes(getattr(it, part)) for it in footprints)) for part in _parts(plans.values())]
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

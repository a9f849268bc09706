"""What the report shows, as JSON-ready data. Every number is the planner's, and every name is made printable."""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tensorplan._errors import Error, PlanError
from tensorplan._text import listing, printable
from tensorplan.tflite import _overhead

if TYPE_CHECKING:
    from tensorplan._core.graph import Graph
    from tensorplan._model import Model
    from tensorplan._plan import Plan


def describe(model: "Model", plan: "Plan", budget: int | None, before: "Plan | None") -> dict[str, Any]:
    graph = model.graph
    _check_belongs(graph, plan)
    nodes = list(graph.nodes)
    warnings = plan.warnings
    if plan.unbounded:
        warnings.append(f"these have no bound on their size, and are not in the arena: {listing(plan.unbounded)}")
    try:
        in_file_order = None if before else _in_file_order(model, plan)
    except Error as error:
        in_file_order = None
        warnings.append(f"the file's order is not drawn: {error}")
    peak = model.peak(plan)
    footprint = plan.footprint._asdict()
    del footprint["states"]
    return {
        "title": printable(model.path.name) if model.path else f"{model.format} model",
        "producer": printable(model.producer),
        "arena": plan.arena_bytes,
        "peak": plan.peak_bytes,
        "bound": plan.lower_bound_bytes,
        "live": plan.live_bytes,
        "fileLive": in_file_order,
        "before": before and {"arena": before.arena_bytes, "live": before.live_bytes},
        "budget": budget,
        "overhead": 0 if budget is None else _overhead(model, plan),
        "needsBounds": [[printable(size), printable(node or "")] for size, node in plan._native.needs_bounds()],
        "byModule": _shares(peak.by_module if peak and any(peak.by_module) else {}, "(no module)"),
        "byOperator": _shares(peak.by_operator if peak else {}, "(inputs)"),
        "footprint": footprint,
        "sizes": _sizes(plan.sizes),
        "fromExample": [printable(name) for name in plan.sizes["from_example"]],
        "options": [[key, printable(json.dumps(it).strip('"'))] for key, it in plan.options.items() if it],
        "warnings": [printable(warning) for warning in warnings],
        "steps": [
            [printable(text) for text in (it.name, it.op, it.module_path)] for it in (nodes[at] for at in plan.order)
        ],
        "buffers": _buffers(graph, plan),
    }


def _shares(groups: Mapping[str, int], nameless: str) -> list[tuple[str, int]]:
    return [(printable(name) or nameless, size) for name, size in groups.items()]


def _check_belongs(graph: "Graph", plan: "Plan") -> None:
    steps = len(graph.nodes)
    buffers = plan.buffers
    if sorted(plan.order) != list(range(steps)):
        raise PlanError(f"the plan is not for this model: its order does not list each of the {steps} nodes once")
    for index, buffer in enumerate(buffers):
        if strangers := [name for name in buffer.values if name not in graph.values]:
            raise PlanError(f"the plan is not for this model: it has a buffer for {strangers[0]!r}")
        if (buffer.node or 0) >= max(steps, 1) or (buffer.reuses or 0) >= len(buffers):
            raise PlanError(f"buffer {index} of the plan names a node or buffer that is not there")


def _in_file_order(model: "Model", plan: "Plan") -> list[int]:
    """The live bytes at each step of the file's order, at the plan's sizes and with its options."""
    if plan.order == sorted(plan.order) and not plan.subgraphs:
        return plan.live_bytes
    sizes = plan.sizes
    # A plan that was read from JSON does not know that its format has another default.
    options: dict[str, Any] = {"inputs_in_arena": False, **plan.options, "order": "file", "effort": 0}
    return model.plan(sizes["shapes"] | sizes["ints"], bounds=sizes["bounds"], **options).live_bytes


def _sizes(sizes: Mapping[str, Any]) -> list[list[str]]:
    rows = [(name, str(shape)) for name, shape in sizes["shapes"].items()]
    rows += [(name, str(value)) for name, value in sizes["ints"].items()]
    rows += [(name, f"at most {most}") for name, most in sizes["bounds"].items()]
    return [[printable(name), size] for name, size in rows]


def _buffers(graph: "Graph", plan: "Plan") -> list[list[Any]]:
    """A row for each: offset, bytes, first and last step, the step that makes it, its donor, name, type and notes."""
    step_of = {position: step for step, position in enumerate(plan.order)}
    rows = []
    for buffer in plan.buffers:
        notes = ["holds an output"] if buffer.output else []
        if buffer.values:
            name, *views = buffer.values
            producer = graph.values[name].producer
            position = producer.position if producer else None
            kind = plan.values[name]._describe() if name in plan.values else graph.values[name].fact.kind
            notes += [f"also holds {listing(views)}"] if views else []
        else:
            position = buffer.node
            name = "scratch"
            kind = "workspace or a subgraph's memory"
        # An input is made by no step.
        step = None if position is None else step_of[position]
        texts = [printable(text) for text in (name, kind, "; ".join(notes))]
        rows.append([buffer.offset, buffer.bytes, buffer.first, buffer.last, step, buffer.reuses, *texts])
    return rows

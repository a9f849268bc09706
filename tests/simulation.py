"""Runs a generated graph twice: with numpy's own memory in the file's order, and in one arena as a plan says."""

import numpy as np
from numpy.lib.stride_tricks import as_strided

VIEWS = ("permute", "slice", "unsqueeze", "reshape", "contiguous")


KERNELS = {
    "sin": np.sin,
    "neg": np.negative,
    "add": np.add,
    "mul": np.multiply,
    "clone": np.copy,
    "sum": lambda x, axes, keep: x.astype(np.float64).sum(tuple(axes), keepdims=keep).astype(np.float32),
    "cumsum": np.cumsum,
    "cat": np.concatenate,
    "repeat": np.tile,
    "permute": np.transpose,
    "slice": lambda x, axis, start, end: x[(slice(None),) * axis + (slice(start, end),)],
    "unsqueeze": np.expand_dims,
    "reshape": np.reshape,
    "contiguous": np.ascontiguousarray,
    "neg_": lambda x: np.negative(x, out=x),
    "add_": lambda x, y: np.add(x, y, out=x),
    "mul_": lambda x, y: np.multiply(x, y, out=x),
}


def compute(step, values, random):
    def operand(arg):
        return [operand(it) for it in arg] if isinstance(arg, list) else values[arg] if isinstance(arg, str) else arg

    kind, args = step.op.split(".")[1], [operand(arg) for arg in step.args]
    with np.errstate(all="ignore"):
        return random.random(args[0].shape, dtype=np.float32) if kind == "rand_like" else KERNELS[kind](*args)


def start(graph, shapes):
    data = np.random.default_rng(0)
    inputs = {name: data.random(shape, dtype=np.float32) for name, shape in shapes.items()}
    return inputs | {name: graph.weight(name) for name in graph.weights}


def outcome(graph, values):
    """The outputs, and what the inputs and weights hold after the run."""
    after = {name: values[graph.mutations.get(name, name)] for name in [*graph.inputs, *graph.weights]}
    return {name: array.copy() for name, array in (after | {name: values[name] for name in graph.outputs}).items()}


def strided(memory, placed):
    return as_strided(memory[placed.byte_offset // 4 :], placed.shape, [4 * stride for stride in placed.strides])


def run_eagerly(graph, shapes):
    """Only the layout of fresh results is tensorplan's, since PyTorch chooses it. numpy decides what is a view."""
    values, random, layouts = start(graph, shapes), np.random.default_rng(1), graph.model.plan(shapes, effort=0).values
    for step in graph.steps:
        result = compute(step, values, random)
        if not any(np.shares_memory(result, values[arg]) for arg in step.args[:1] if isinstance(arg, str)):
            values[step.name] = strided(np.empty(result.size, np.float32), layouts[step.name])
            values[step.name][...] = result
        else:
            values[step.name] = result
    return outcome(graph, values)


def run_planned(graph, shapes, plan):
    """Every tensor is where the plan says, views run no code, and dead bytes are NaN."""
    given, random = start(graph, shapes), np.random.default_rng(1)
    arena = np.full(plan.arena_bytes // 4, np.nan, np.float32)
    storages = {name: array.reshape(-1) for name, array in given.items()}
    storages |= {
        buffer.values[0]: arena[buffer.offset // 4 : (buffer.offset + buffer.bytes) // 4] for buffer in plan.buffers
    }
    values = {}
    for name, placed in plan.values.items():
        if placed.storage not in storages:
            storages[placed.storage] = np.full(np.prod(placed.shape), np.nan, np.float32)
        values[name] = strided(storages[placed.storage], placed)

    def run(position):
        step = graph.steps[position]
        placed = plan.values[step.name]
        is_view = step.op.split(".")[1] in VIEWS and placed.storage == plan.values[step.args[0]].storage
        if not is_view:
            values[step.name][...] = compute(step, values, random)

    at_load = plan.weight_only_nodes
    for position in sorted(at_load):
        run(position)
    for now, position in enumerate(plan.order):
        if position not in at_load:
            run(position)
        live = np.zeros(arena.size, bool)
        for buffer in plan.buffers:
            live[buffer.offset // 4 : (buffer.offset + buffer.bytes) // 4] |= (
                buffer.output and buffer.first <= now
            ) or buffer.first <= now < buffer.last
        arena[~live] = np.nan
    return outcome(graph, values)


def assert_same(found, expected):
    for name, array in expected.items():
        np.testing.assert_array_equal(found[name], array, err_msg=name)

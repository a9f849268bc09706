"""One operator as a model, forced into pieces along each axis of its result and compared with itself whole."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import tensorplan as tp
from tensorplan._shrink import shrink

SYMBOLS = ("n", "h", "w")
PLANNED = (6, 12, 12)
# One row, fewer rows than pieces, and rows that no piece divides.
SIZES = [(1, 1, 1), (2, 3, 2), (5, 7, 4), (7, 13, 17)]


@dataclass(frozen=True)
class T:
    """An input. Its dims are numbers, or expressions of `SYMBOLS`. Its elements are from `low` up to `high`."""

    dims: str
    dtype: str = "float32"
    low: int = -2
    high: int = 2
    fed: str = ""
    """The dims that it is given, if the model knows less than that."""

    def shape(self, sizes=None):
        dims = [dim for dim in (self.fed if sizes and self.fed else self.dims).split(",") if dim]
        if sizes is None:
            return [int(dim) if dim.isdigit() else dim for dim in dims]
        return [eval(dim, dict(zip(SYMBOLS, sizes, strict=True))) for dim in dims]

    def draw(self, sizes, numbers):
        draw = numbers.uniform if self.dtype.startswith("float") else numbers.integers
        return np.array(draw(self.low, self.high, self.shape(sizes))).astype(self.dtype)


@dataclass(frozen=True)
class Case:
    op: str
    axes: str
    """The axes of the result that can be split, as digits."""
    args: tuple
    keywords: dict
    results: int = 1
    summed: tuple[int, ...] = ()
    """The results that are added up to the model's output, if that is not just the first."""
    opsets: tuple[int, ...] = (23,)

    def __str__(self):
        return self.op


def case(op, axes, /, *args, results=1, summed=(), opsets=(23,), **keywords):
    """An argument that is a function is called with the builder and the values of the arguments before it."""
    return Case(op, axes, args, keywords, results, summed, opsets)


def build(case, builder, add, copy, **layout):
    """The model, with its inputs by name. It ends in a `copy`, since no region ends in a view."""
    inputs, args = {}, []

    def operand(arg):
        if isinstance(arg, T):
            inputs[name := f"x{len(inputs)}"] = arg
            return builder.input(name, arg.dtype, arg.shape())
        if isinstance(arg, list):
            return [operand(item) for item in arg]
        return arg(builder, *args) if callable(arg) else arg

    for arg in case.args:
        args.append(operand(arg))
    keywords = {name: operand(arg) for name, arg in case.keywords.items()}
    results = builder.call(case.op, *args, outputs=case.results, **keywords)
    results = [results] if case.results == 1 else results
    last = builder.call(add, *(results[index] for index in case.summed)) if case.summed else results[0]
    return builder.build(builder.call(copy, last, name="y", **layout)), inputs


def forced(model, shapes, *levels):
    """The model with those regions, each within the one before: result, axis, pieces and whether looped."""
    try:
        shrunk = shrink(model, (shapes, None, None), (None, None, levels), {"effort": 0})
    except tp.NoFitError:
        return None
    return None if shrunk.unchanged else shrunk


def check(case, model, inputs, runner):
    """Holds the rule to the kernels. `runner` turns a model into a function from feeds to the result."""
    numbers, whole, wanted = np.random.default_rng(0), runner(model), []
    for sizes in SIZES:
        feeds = {name: given.draw(sizes, numbers) for name, given in inputs.items()}
        try:
            model.plan({name: feed.shape for name, feed in feeds.items()}, effort=0)
        except (tp.ShapeError, tp.BindingError):
            continue
        wanted.append((feeds, whole(feeds)))
    assert len(wanted) >= 2, "it runs at too few sizes"
    shapes = {name: given.shape(PLANNED) for name, given in inputs.items()}
    nodes = 3 if case.summed else 2
    accepted = ""
    for axis in range(wanted[0][1].ndim):
        done = set()
        for looped in (True, False):
            shrunk = forced(model, shapes, ("y", axis, 3, looped))
            if shrunk is None or shrunk.regions[0].nodes < nodes or shrunk.regions[0].looped in done:
                continue
            done.add(shrunk.regions[0].looped)
            in_pieces = runner(shrunk.model)
            for feeds, expected in wanted:
                where = f"axis {axis}, {looped=}, at {[feed.shape for feed in feeds.values()]}"
                np.testing.assert_allclose(in_pieces(feeds), expected, rtol=1e-4, atol=1e-4, strict=True, err_msg=where)
        accepted += str(axis) * bool(done)
    assert accepted == case.axes, f"it is split along {accepted!r}"


def names_in_table(file, table):
    """The operators that a table of axis rules lists."""
    source = (Path(__file__).parents[1] / "rust/tensorplan/src/ops/axes" / file).read_text()
    rows = source.split(f"const {table}:")[1].split("\n];")[0]
    return {name for names in re.findall(r'(?:light|heavy)\(\s*"([^"]*)"', rows) for name in names.split()}

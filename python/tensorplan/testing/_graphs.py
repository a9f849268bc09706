"""A strategy for valid graphs. It keeps its own account of shapes, so it shares no rule with what it tests."""

import math
from typing import Any

from hypothesis import strategies as st

from tensorplan.testing._generated import GeneratedGraph, Step

# A dim is its size at each of these values of `n`. Dims that agree at all of them are equal at every size.
_Dim = tuple[int, ...]
_Shape = tuple[_Dim, ...]
_N: _Dim = (1, 2, 3, 4, 5, 6, 7, 100, 101)
_MOST_ELEMENTS = 2000
_MOST_RANK = 4

_COMPUTING = ("sin", "neg", "add", "mul", "clone", "sum", "cumsum", "cat", "repeat")
_VIEWS = ("permute", "slice", "unsqueeze", "reshape", "contiguous")
_WRITES = ("neg_", "add_", "mul_")


def _fixed(size: int) -> _Dim:
    return (size,) * len(_N)


def _elements(shape: _Shape) -> _Dim:
    return tuple(math.prod(dim[at] for dim in shape) for at in range(len(_N)))


class _Draft:
    """A graph under construction."""

    def __init__(self, draw: st.DrawFn) -> None:
        self.draw = draw
        self.shapes: dict[str, _Shape] = {}
        self.steps: list[Step] = []
        # The first in each value's chain of possible views and writes.
        self.bases: dict[str, str] = {}

    def pick(self, shape: _Shape | None = None) -> str:
        # The latest first, so that shrinking tends toward a chain.
        return self.draw(
            st.sampled_from([name for name in reversed(self.shapes) if shape in (None, self.shapes[name])])
        )

    def add(self, op: str, shape: _Shape, *args: Any, base: str | None = None) -> str:
        name = f"v{len(self.steps)}"
        self.steps.append(Step(name, f"aten.{op}", args))
        self.shapes[name] = shape
        self.bases[name] = self.bases[base] if base else name
        return name

    def grow(self, kind: str) -> None:
        x = self.pick()
        shape = self.shapes[x]
        axis = self.draw(st.integers(0, len(shape) - 1))
        small = _elements(shape)[_N.index(7)] * 3 <= _MOST_ELEMENTS

        def resized(*dims: _Dim) -> _Shape:
            return (*shape[:axis], *dims, *shape[axis + 1 :])

        match kind:
            case "add" | "mul":
                self.add(f"{kind}.Tensor", shape, x, self.pick(shape))
            case "sum":
                self.add("sum.dim_IntList", resized(_fixed(1)), x, [axis], True)
            case "cumsum":
                self.add("cumsum.default", shape, x, axis)
            case "cat" if small:
                self.add("cat.default", resized(tuple(2 * size for size in shape[axis])), [x, self.pick(shape)], axis)
            case "repeat" if small:
                times = [3 if at == axis else 1 for at in range(len(shape))]
                self.add("repeat.default", resized(tuple(3 * size for size in shape[axis])), x, times)
            case "permute":
                axes = list(self.draw(st.permutations(range(len(shape)))))
                self.add("permute.default", tuple(shape[at] for at in axes), x, axes, base=x)
            case "slice":
                start, length = self.draw(st.integers(0, min(shape[axis]) - 1)), self.draw(st.integers(1, 3))
                kept = tuple(min(size - start, length) for size in shape[axis])
                self.add("slice.Tensor", resized(kept), x, axis, start, start + length, base=x)
            case "unsqueeze" if len(shape) < _MOST_RANK:
                self.add("unsqueeze.default", resized(_fixed(1), shape[axis]), x, axis, base=x)
            case "reshape":
                last = shape[-1][:1] if len(shape) > 2 and len(set(shape[-1])) == 1 else ()
                flat = _elements(shape[: len(shape) - len(last)])
                self.add("reshape.default", (flat, *map(_fixed, last)), x, [-1, *last], base=x)
            case "contiguous" | "neg_":
                self.add(f"{kind}.default", shape, x, base=x)
            case "add_" | "mul_":
                # PyTorch refuses to write a tensor that partly overlaps the other operand.
                other = self.pick(shape)
                self.add(f"{kind}.Tensor", shape, x, other if self.bases[other] != self.bases[x] else 2, base=x)
            case _:
                self.add(f"{kind if kind in ('neg', 'clone', 'rand_like') else 'sin'}.default", shape, x)


@st.composite
def graphs(
    draw: st.DrawFn,
    max_nodes: int = 20,
    *,
    views: bool = True,
    writes: bool = True,
    random: bool = True,
    dynamic: bool = False,
) -> GeneratedGraph:
    """Valid graphs of up to `max_nodes` nodes, with dead nodes, shared inputs and weights.

    `views` adds views and results that are only sometimes views; `writes` in-place operators and declared mutations;
    `random` random draws. With `dynamic`, inputs may have a symbolic dim `n`, and any `n` from 1 is valid.
    """
    draft = _Draft(draw)
    sizes = st.integers(1, 6)
    dims = st.lists(st.just("n") | sizes if dynamic else sizes, min_size=1, max_size=3).map(tuple)
    inputs = {f"x{index}": shape for index, shape in enumerate(draw(st.lists(dims, min_size=1, max_size=2)))}
    like_input = tuple(dim if isinstance(dim, int) else 2 for dim in inputs["x0"])
    weights = {f"w{index}": like_input for index in range(draw(st.integers(0, 2)))}
    for name, shape in (weights | inputs).items():
        draft.shapes[name] = tuple(_fixed(dim) if isinstance(dim, int) else _N for dim in shape)
        draft.bases[name] = name

    kinds = _COMPUTING + _VIEWS * views + _WRITES * writes + ("rand_like",) * random
    for _ in range(draw(st.integers(1, max_nodes))):
        draft.grow(draw(st.sampled_from(kinds)))
    results = [step.name for step in draft.steps]
    outputs = dict.fromkeys([results[-1], *draw(st.lists(st.sampled_from(results), max_size=2))])
    mutations: dict[str, str] = {}
    for state in [*weights, *inputs] * writes:
        fresh = [name for name in results if draft.shapes[name] == draft.shapes[state] and draft.bases[name] in results]
        choices = [name for name in reversed(fresh) if name not in mutations.values()]
        wanted = draw(st.booleans())
        if choices and wanted:
            mutations[state] = draw(st.sampled_from(choices))
    return GeneratedGraph(inputs, weights, tuple(draft.steps), tuple(outputs), mutations, draw(st.integers(1, 7)))

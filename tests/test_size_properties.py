"""On random graphs and at every size of small ranges: `fit` agrees with trying each, and resolved plans verify."""

import contextlib
import itertools
import random
from collections.abc import Callable

import pytest
from onnx_graphs import load

import tensorplan as tp

LARGEST = 24
# Each takes tensors `{x}` and `{y}` of rank 2 and gives `{z}` of rank 2. `{k}` is a small number.
ONNX_STEPS = [
    "{z} = Relu({x})",
    "{z} = Add({x}, {y})",
    "{z} = Transpose({x})",
    "{z} = Concat<axis = 0>({x}, {x})",
    "{z}t = Transpose({x}) {z} = MatMul({x}, {z}t)",
    "{z} = Slice({x}, c{k}, c99)",
    "{z} = Slice({x}, c0, c{k})",
    "{z} = Slice({x}, c0, c99, c0, c{k})",
    "{z}s = Shape<start = 1>({x}) {z}a = Concat<axis = 0>(minus, c{k}, {z}s) {z}w = Reshape({x}, {z}a)"
    " {z}r = Relu({z}w) {z}b = Concat<axis = 0>(minus, {z}s) {z}f = Reshape({z}r, {z}b) {z} = Add({z}f, {x})",
    "{z}n = Shape<end = 1>({x}) {z}m = Mod({z}n, c{k}) {z}s = Concat<axis = 0>({z}m, c99) {z} = ConstantOfShape({z}s)",
    "{z}n = Shape<end = 1>({x}) {z}m = Sub(c8, {z}n) {z}s = Concat<axis = 0>({z}m, c99) {z} = ConstantOfShape({z}s)",
    "{z}n = Shape<end = 1>({x}) {z}m = Sub({z}n, c{k}) {z}s = Concat<axis = 0>({z}m, minus) {z} = Reshape({x}, {z}s)",
    "{z}s = Squeeze({x}) {z}r = Relu({z}s) {z} = Flatten<axis = 0>({z}r)",
    "{z}u = Unsqueeze({x}, c0) {z}p = MaxPool<kernel_shape = [{k}], strides = [2]>({z}u) {z} = Squeeze({z}p, c0)",
    "{z}i = NonZero({x}) {z} = Cast<to = 1>({z}i)",
    "{z} = Unique<axis = 0>({x})",
    "{z}n = Size({x}) {z}k = Squeeze(c8) {z}c = Less({z}n, {z}k) {z} = If({z}c) <"
    "then_branch = t () => ({z}t) {{ {z}t = Concat<axis = 1>({x}, {x}) }},"
    "else_branch = e () => ({z}e) {{ {z}d = Neg({x}) {z}e = Abs({z}d) }}>",
]
ATEN_STEPS = [
    lambda call, x, y, k: call("aten.relu.default", x),
    lambda call, x, y, k: call("aten.add.Tensor", x, y),
    lambda call, x, y, k: call("aten.neg_.default", call("aten.clone.default", x)),
    lambda call, x, y, k: call("aten.neg_.default", x),
    lambda call, x, y, k: call("aten.t.default", x),
    lambda call, x, y, k: call("aten.contiguous.default", x),
    lambda call, x, y, k: call("aten.reshape.default", x, [-1, k]),
    lambda call, x, y, k: call("aten.reshape.default", x, [1, -1]),
    lambda call, x, y, k: call("aten.slice.Tensor", x, 0, k),
    lambda call, x, y, k: call("aten.slice.Tensor", x, 1, 0, None, k),
    lambda call, x, y, k: call("aten.cat.default", [x, x], k % 2),
    lambda call, x, y, k: call("aten.mm.default", x, call("aten.t.default", x)),
    lambda call, x, y, k: call("aten.atleast_2d.default", call("aten.squeeze.default", x)),
    lambda call, x, y, k: call(
        "aten.as_strided.default", x, [1, call("torch.sym_min", call("aten.sym_numel.default", x), 1)], [1, 1], 0
    ),
    lambda call, x, y, k: call("aten.to.dtype", call("aten.nonzero.default", x), tp.Named("dtype", "float32")),
]


def onnx_model(rng: random.Random) -> tp.Model:
    values, lines = ["x"], []
    for step in range(rng.randint(2, 6)):
        names = {"x": rng.choice(values[-2:]), "y": rng.choice(values), "z": f"v{step}", "k": rng.randint(1, 4)}
        lines.append(rng.choice(ONNX_STEPS).format(**names))
        values.append(f"v{step}")
    numbers = {f"c{number}": number for number in (0, 1, 2, 3, 4, 8, 99)} | {"minus": -1}
    constants = ", ".join(f"int64[1] {name} = {{{number}}}" for name, number in numbers.items())
    return load(f"(float[a, b] x) => ({values[-1]}) <{constants}> {{ {' '.join(lines)} }}")


def aten_model(rng: random.Random) -> tp.Model:
    builder = tp.GraphBuilder()
    values = [builder.call("aten.sin.default", builder.input("x", "float32", ["a", "b"]))]
    for _ in range(rng.randint(2, 7)):
        with contextlib.suppress(tp.ShapeError):
            x, y = rng.choice(values[-2:]), rng.choice(values)
            values.append(rng.choice(ATEN_STEPS)(builder.call, x, y, rng.randint(1, 4)))
    return builder.build(values[-1], rng.choice(values))


def planned(make: Callable[..., tp.Plan], **options: object) -> tp.Plan | None:
    try:
        return make(**options)
    except (tp.ShapeError, tp.BindingError):
        return None


@pytest.mark.parametrize("seed", range(100))
@pytest.mark.parametrize("generate", [onnx_model, aten_model])
def test_a_dynamic_plan_verifies_at_every_size_that_can_be_planned(generate, seed):
    rng = random.Random(seed)
    model, options = generate(rng), {"in_place": rng.random() < 0.5, "effort": 0}
    sizes = range(rng.randint(0, 2), 7)
    try:
        dynamic = model.dynamic_plan(dims={"a": sizes, "b": sizes}, **options)
    except tp.ShapeError as refusal:
        # A Squeeze without axes may have no one rank over the ranges. Any other refusal holds at each size.
        if "Squeeze): set it with assume()" not in str(refusal):
            for a, b in itertools.product(sizes, repeat=2):
                assert planned(model.plan, dims={"a": a, "b": b}, **options) is None
        return
    saved = tp.DynamicPlan.from_json(dynamic.to_json(), model)
    for a, b in itertools.product(sizes, repeat=2):
        dims = {"a": a, "b": b}
        static, resolved = planned(model.plan, dims=dims, **options), planned(dynamic.resolve, dims=dims)
        assert (static is None) == (resolved is None), dims
        if resolved is not None:
            tp.verify(model, resolved)
            assert saved.resolve(dims=dims).offsets.tolist() == resolved.offsets.tolist()


@pytest.mark.parametrize("seed", range(50))
@pytest.mark.parametrize("generate", [onnx_model, aten_model])
def test_fit_agrees_with_trying_every_size(generate, seed):
    rng = random.Random(seed)
    model, options = generate(rng), {"in_place": rng.random() < 0.5, "alignment": 4}
    width = rng.choice([1, 4, 6])
    plans = {size: planned(model.plan, dims={"a": size, "b": width}, **options) for size in range(1, 2 * LARGEST)}
    needed = {size: plan.arena_bytes for size, plan in plans.items() if plan is not None}
    if not needed or any(plan.unbounded for plan in plans.values() if plan is not None):
        return
    budget = needed[rng.choice([size for size in needed if size <= LARGEST] or list(needed))]
    fit = model.fit(budget, {"x": ("N", width)}, **options)
    assert fit.bytes == needed.get(fit.size, fit.bytes) <= budget
    largest = max(size for size in needed if needed[size] <= budget)
    grows = list(needed.values()) == sorted(needed.values())
    assert fit.size >= largest or not (fit.proved or grows)

"""The runtime against PyTorch's own run of each fixture, with poisoning on."""

import copy
import functools
import sys

import pytest
from archives import FIXTURES, ROOT, path
from graph_text import fixture

import tensorplan as tp

torch = pytest.importorskip("torch", reason="the reference runtime needs PyTorch")

sys.path.append(str(FIXTURES))
import pt2_models  # noqa: E402  It registers the custom operators and the named tuple.

pytree = torch.utils._pytree
rand = torch.randn


def call(*args, **kwargs):
    return args, kwargs


def rows(*dims):
    return lambda n: call(rand(n, *dims))


def caches(n):
    return [[rand(n, 2, n + 3, 4) for _ in range(2)] for _ in "kv"]


# For each fixture: its arguments at a size, and the sizes to run.
CASES = {
    "backward": (lambda _: call(rand(3, 8), rand(3, 4)), [0]),
    "control": (lambda n: call(rand(n, 8).abs() * (-1) ** n), [1, 4]),
    "convnet": (rows(3, 16, 16), [1, 3]),
    "custom_op": (rows(8), [1, 40]),
    "derived": (lambda n: call(rand(2 * n, 4)), [2, 9]),
    "dtypes": (lambda _: call(rand(2, 2)), [0]),
    "guarded": (
        lambda n: call(
            pt2_models.Pair(rand(3), rand(2 * n)), rand(2), rand(3 * n), last=rand(7 * n), table={"rows": [rand(5 * n)]}
        ),
        [2, 3],
    ),
    "hazards": (lambda n: call(rand(n, 8), rand(2)), [1, 5]),
    "hazards_core": (lambda n: call(rand(n, 8), rand(2)), [1, 5]),
    "kv_cache": (lambda n: call(torch.randint(32, (n, n)), rand(n, 2 * n + 3), *caches(n)), [1, 3]),
    "masked": (rows(8), [1, 20]),
    "mlp": (rows(8), [1, 7]),
    "odd_signature": (lambda n: call(rand(n, 4), n + 2, "fast", extra={"bias": rand(4)}), [1, 4]),
    "quantized": (rows(8), [1, 4]),
    "random": (rows(8), [2, 6]),
    "squeeze": (rows(4, 8), [1, 5]),
    "static_cache": (lambda n: call(rand(1, n, 8), torch.randperm(64)[:n]), [1, 4]),
    "transformer": (lambda n: call(torch.randint(96, (n, 3 * n))), [1, 3]),
}

POLICIES = ("memory", "file", "depth_first", "largest_first")
OPTIONS = [
    *({"order": order, "in_place": in_place} for order in POLICIES for in_place in (False, True)),
    {"order": lambda node: -node.position},
    {"write_back": True},
    {"caller_outputs": ["*"]},
    {"weight_nodes": "load"},
    {"weight_nodes": "fuse"},
    {"write_back": True, "caller_outputs": ["*"], "weight_nodes": "load", "in_place": True, "alignment": 16},
]


def arguments(name, size, seed):
    torch.manual_seed(seed)
    return CASES[name][0](size)


def flat(name, args, kwargs):
    keywords = ["table", "last"] if name == "guarded" else kwargs
    return pytree.tree_leaves((args, [kwargs[key] for key in keywords]))


@functools.cache
def exported(name):
    if name not in ("guarded", "odd_signature"):
        return torch.export.load(path(name))
    # PyTorch cannot load these two files of its own, so they are exported anew and given the file's parameters.
    program, model = pt2_models.PROGRAMS[name](), fixture(name)
    for key in model.signature.parameters:
        program.state_dict[key] = torch.tensor(model.weights[key])
    return program


@functools.cache
def expected(name, size):
    """The results, arguments and weights after each of two calls in a row."""
    program, after = exported(name), []
    signature = program.graph_signature
    weights = copy.deepcopy({key: tensor.detach() for key, tensor in (program.state_dict | program.constants).items()})
    for seed in range(2):
        leaves = flat(name, *arguments(name, size, seed))
        own = [spec for spec in signature.input_specs if spec.target is not None]
        inputs = dict(zip((spec.arg.name for spec in signature.input_specs[len(own) :]), leaves, strict=True))
        with torch.no_grad():
            outputs = program.graph_module(*(weights[spec.target] for spec in own), *leaves)
        results = []
        for spec, output in zip(signature.output_specs, outputs, strict=True):
            if "MUTATION" in spec.kind.name:
                (inputs if "USER" in spec.kind.name else weights)[spec.target].copy_(output)
            else:
                results.append(output)
        after.append(copy.deepcopy((results, leaves, weights)))
    return after


def assert_same(actual, wanted):
    for have, want in zip(pytree.tree_leaves(actual), pytree.tree_leaves(wanted), strict=True):
        if isinstance(want, torch.Tensor) and want.element_size() > 1:
            torch.testing.assert_close(have, want)
        elif isinstance(want, torch.Tensor):
            assert (have.dtype, have.float().tolist()) == (want.dtype, want.float().tolist())
        else:
            assert have == want


def shapes_of(model, name, size):
    specs = [spec for spec in model.signature.inputs if spec.role in ("user_input", "constant_input")]
    pairs = zip(specs, flat(name, *arguments(name, size, 0)), strict=True)
    return {spec.name: getattr(leaf, "shape", leaf) for spec, leaf in pairs if spec.kind != "literal"}


def check(model, plan, name, size):
    session, seen = tp.runtime.Session(model, debug=True), []
    for seed, (results, leaves, weights) in enumerate(expected(name, size)):
        args, kwargs = arguments(name, size, seed)
        seen.append((session.run(plan, *args, **kwargs), results))
        assert_same(flat(name, args, kwargs), leaves)
        assert_same([session.weights[key] for key in weights], weights)
    # Compared last, so that the second call must have left the first one's results alone.
    for actual, wanted in seen:
        assert_same(actual, wanted)


@pytest.mark.parametrize(("name", "size"), [(name, size) for name, (_, sizes) in CASES.items() for size in sizes])
def test_results_and_mutations_are_pytorchs_under_every_option(name, size):
    model = fixture(name)
    # Each option at the larger size. At the smaller one, where views and copies differ, all of them together.
    for options in (
        OPTIONS if size == CASES[name][1][-1] else (OPTIONS[0], OPTIONS[3], OPTIONS[5], OPTIONS[7], OPTIONS[-1])
    ):
        check(model, model.plan(shapes_of(model, name, size), effort=0.05, **options), name, size)


@pytest.mark.parametrize("name", [name for name, (_, sizes) in CASES.items() if len(sizes) > 1 and name != "squeeze"])
def test_resolved_dynamic_plans(name):
    model, sizes = fixture(name), CASES[name][1]
    small, large = (shapes_of(model, name, size) for size in sizes)

    def between(least, most):
        if not isinstance(least, int):
            return [between(*pair) for pair in zip(least, most, strict=True)]
        return least if least == most else range(least, most + 1)

    ranges = {key: between(small[key], large[key]) for key in small}
    for options in (OPTIONS[0], OPTIONS[-1]):
        dynamic = model.dynamic_plan(ranges, effort=0.05, **options)
        for size, shapes in zip(sizes, (small, large), strict=True):
            check(model, dynamic.resolve(shapes), name, size)


def test_described_operators_run_in_place():
    model = fixture("custom_op").with_operators(ROOT / "examples/operators.toml")
    plan = model.plan({"x": (40, 8)}, in_place=True)
    assert any(buffer.reuses is not None and buffer.values == ["blend"] for buffer in plan.buffers)
    check(model, plan, "custom_op", 40)


def test_a_description_that_hides_a_write_is_seen_to_fail():
    model = fixture("custom_op").with_operators(tp.Operator("fixtures::bump_", pure=True))
    plan = model.plan({"x": (40, 8)}, order=lambda node: node.op == "aten.exp.default")
    with pytest.raises(AssertionError, match="not close"):
        check(model, plan, "custom_op", 40)

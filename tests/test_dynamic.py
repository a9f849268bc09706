"""Plans for ranges of sizes, the largest size that fits, and plans that were saved."""

import json

import pytest
from archives import FIXTURES
from graph_text import build, fixture
from hostile_files import with_guard

import tensorplan as tp

RANGES = {"input_ids": (range(1, 9), range(1, 513))}


@pytest.mark.parametrize(
    ("name", "shape"),
    [(name, (8,)) for name in ("mlp", "hazards", "hazards_core", "control", "masked", "custom_op", "quantized")]
    + [("squeeze", (4, 8)), ("convnet", (3, 16, 16))],
)
@pytest.mark.parametrize("in_place", [False, True])
def test_a_resolved_plan_verifies_and_has_the_static_plans_shapes(name, shape, in_place):
    model = fixture(name)
    dynamic = model.dynamic_plan({"x": (range(1, 65), *shape)}, in_place=in_place)
    for batch in (1, 2, 37, 64):
        plan, static = dynamic.resolve({"x": (batch, *shape)}), model.plan({"x": (batch, *shape)})
        tp.verify(model, plan)
        assert [it.shape for it in plan.values.values()] == [it.shape for it in static.values.values()]
        assert plan.offsets.tolist() == [buffer.offset for buffer in plan.buffers]


def test_a_result_that_is_only_sometimes_a_view_is_marked_as_a_copy():
    model = build("a = sin(x); b = t(a); c = reshape(b, [-1]); return c", x=("n", 16))
    plan = model.dynamic_plan({"x": (range(1, 9), 16)}).resolve({"x": (1, 16)})
    assert (plan.values["c"].copy, plan.values["c"].storage) == (True, "c")
    tp.verify(model, plan)


def test_the_range_is_split_where_such_a_result_is_written():
    model = build("a = sin(x); b = t(a); c = reshape(b, [-1]); d = neg_(c); return a, d", x=("n", 16))
    dynamic = model.dynamic_plan({"x": (range(1, 9), 16)})
    assert [dynamic.resolve({"x": (rows, 16)}).values["d"].storage for rows in (1, 2)] == ["a", "c"]


def test_a_size_outside_the_ranges_is_refused():
    dynamic = fixture("transformer").dynamic_plan({"input_ids": (range(1, 9), 16)})
    assert dynamic.ranges == {"input_ids.shape[0]": range(1, 9)}
    for shape, message in [((9, 16), "is 9, but the plan is for 1 to 8"), ((2, 17), "is 17, but the plan is for 16")]:
        with pytest.raises(tp.BindingError, match=message):
            dynamic.resolve({"input_ids": shape})


def test_a_saved_dynamic_plan_resolves_the_same_and_refuses_another_model(tmp_path):
    dynamic, shapes = fixture("transformer").dynamic_plan(RANGES, in_place=True), {"input_ids": (3, 37)}
    dynamic.save(tmp_path / "plan.json")
    assert tp.DynamicPlan.load(tmp_path / "plan.json", fixture("transformer")).resolve(shapes) == dynamic.resolve(
        shapes
    )
    with pytest.raises(tp.PlanError, match="another model"):
        tp.DynamicPlan.load(tmp_path / "plan.json", fixture("mlp"))


def test_plans_saved_in_format_version_1_still_open():
    model = fixture("control")
    plan = tp.Plan.load(FIXTURES / "saved" / "plan_1.json")
    tp.verify(model, plan)
    resolved = tp.DynamicPlan.load(FIXTURES / "saved" / "dynamic_plan_1.json", model).resolve({"x": (5, 8)})
    tp.verify(model, resolved)
    assert (resolved.order, resolved.arena_bytes) == (plan.order, plan.arena_bytes)


def test_a_later_format_version_is_refused():
    saved = json.loads(fixture("mlp").plan().to_json()) | {"format_version": 3}
    with pytest.raises(tp.UnsupportedError, match="format version 3"):
        tp.Plan.from_json(json.dumps(saved))


@pytest.mark.parametrize("count", [(), ("weights", "inputs")])
def test_fit_gives_the_largest_size_and_proves_it(count):
    model = fixture("transformer")

    def needed(batch):
        footprint = model.plan({"input_ids": (batch, 64)}).footprint
        return footprint.arena + sum(getattr(footprint, part) for part in count)

    fit = model.fit("1MiB", {"input_ids": ("B", 64)}, count=count)
    assert fit.proved
    assert fit.bytes == needed(fit.size) <= 2**20 < needed(fit.size + 1)


def test_fit_stays_within_the_models_ranges_and_guards():
    assert fixture("transformer").fit("1GiB", {"input_ids": (1, "S")})[:2] == ("S", 512)
    assert fixture("derived").fit(128, {"x": ("rows", 4)}).size == 16
    fit = fixture("guarded").fit(1000, {"last": ("n",)}, count="inputs")
    assert fit.size % 7 == 0
    assert fit.bytes <= 1000 < fit.bytes + 7 * 4


def test_fit_finds_a_size_above_one_that_does_not_fit():
    builder = tp.GraphBuilder()
    rows = builder.call("aten.sym_size.int", builder.input("x", "float32", [builder.symbol("n", max=20)]), 0)
    model = builder.build(builder.call("aten.ones", [builder.call("_operator.mod", rows, 8), 16]))
    fit = model.fit(128, {"x": ["n"]})
    assert (fit.size, fit.proved) == (18, True)


def test_when_nothing_fits_the_error_says_what_the_smallest_size_needs():
    needed = fixture("mlp").plan({"x": (1, 8)}).arena_bytes
    with pytest.raises(tp.NoFitError, match=f"B = 1, needs {needed} bytes"):
        fixture("mlp").fit(needed - 1, {"x": ("B", 8)})


@pytest.mark.parametrize(("shape", "message"), [((2, 8), "no size is left open"), (("B", "S"), "only one size")])
def test_fit_needs_exactly_one_open_variable(shape, message):
    with pytest.raises(tp.UsageError, match=message):
        fixture("transformer").fit("1MiB", {"input_ids": shape})


def test_a_search_stops_when_its_progress_callback_raises():
    def interrupt(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fixture("mlp").fit("1MiB", {"x": ("B", 8)}, progress=interrupt)


def test_a_range_may_hold_sizes_at_which_the_model_is_undefined():
    builder = tp.GraphBuilder()
    x = builder.input("x", "float32", ["n", 12])
    columns = builder.call("_operator.sub", builder.call("aten.sym_size.int", x, 0), 1)
    model = builder.build(builder.call("aten.cos", builder.call("aten.view", x, [-1, columns])))
    dynamic = model.dynamic_plan({"x": (range(1, 9), 12)})
    tp.verify(model, dynamic.resolve({"x": (4, 12)}))
    for rows in (1, 6):
        with pytest.raises(tp.BindingError):
            dynamic.resolve({"x": (rows, 12)})


def test_a_resolved_plan_has_the_warnings_of_the_file():
    model = tp.load(with_guard("mystery(L['x'])"))
    dynamic = model.dynamic_plan({"x": (range(1, 9), 8)})
    assert "is not enforced" in model.warnings[0]
    for plan in (dynamic, tp.DynamicPlan.from_json(dynamic.to_json(), model)):
        assert plan.resolve({"x": (3, 8)}).warnings == model.plan({"x": (3, 8)}).warnings

"""The runtime's own promises: where tensors lie, what it refuses, and the operators that no fixture has."""

import collections
import json
import sys
from dataclasses import dataclass

import pytest
from archives import GRAPH, entries, packed
from graph_text import fixture
from torch_exports import exported

import tensorplan as tp

torch = pytest.importorskip("torch", reason="the reference runtime needs PyTorch")

from torch._higher_order_ops.map import map as map_rows  # noqa: E402
from torch._higher_order_ops.scan import scan  # noqa: E402

Session, rand, assert_close = tp.runtime.Session, torch.randn, torch.testing.assert_close


def edited(plan, edit):
    document = json.loads(plan.to_json())
    edit(document)
    return tp.Plan.from_json(json.dumps(document))


def rewritten(name, old, new):
    files = entries(name)
    assert old.encode() in files[GRAPH]
    return tp.load(packed(files | {GRAPH: files[GRAPH].replace(old.encode(), new.encode())}))


def test_results_lie_in_the_arena_at_their_offsets(monkeypatch):
    monkeypatch.delattr(torch.export, "load")
    model = fixture("mlp")
    plan, session = model.plan({"x": (5, 8)}), Session(model)
    result = session.run(plan, rand(5, 8))
    start = plan.values[model.graph.outputs[0].name].offset
    assert len(session.arena) == plan.arena_bytes
    assert_close(session.arena[start : start + 80].view(torch.float32).view(5, 4), result)


def test_an_overlapping_plan_is_refused_or_gives_a_wrong_result():
    model, x = fixture("mlp"), rand(5, 8)
    good = model.plan({"x": (5, 8)})
    bad = model.plan_from(good.order, {buffer.values[0]: 0 for buffer in good.buffers}, {"x": (5, 8)})
    with pytest.raises(tp.PlanError):
        Session(model).run(bad, x)
    session = Session(model, debug=True, verify=False)
    assert not session.run(good, x).isnan().any()
    assert session.run(bad, x).isnan().all()


def test_a_lifetime_that_ends_early_gives_a_wrong_result():
    model = fixture("mlp")
    plan = edited(model.plan(), lambda plan: plan["buffers"][0].update(last=plan["buffers"][0]["first"]))
    assert Session(model, debug=True, verify=False).run(plan, rand(3, 8)).isnan().all()


def test_a_subgraph_runs_by_its_own_plan():
    model, x = fixture("control"), rand(3, 8).abs()

    def overlap(plan):
        for buffer in plan["subgraphs"][0]["plan"]["buffers"]:
            buffer["offset"] = 0

    session = Session(model, debug=True, verify=False)
    assert session.run(edited(model.plan(), overlap), x).isnan().all()
    assert not session.run(edited(model.plan(), overlap), -x).isnan().any()


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda plan: plan["values"]["t"].update(strides=[3, 1]), "has the strides"),
        (lambda plan: plan["values"]["t"].update(byte_offset=4), "starts at byte 0"),
        (lambda plan: plan["values"]["t"].update(storage="t"), "memory of its own"),
        (lambda plan: plan["values"]["exp"].update(storage="x"), "gave other memory"),
        (lambda plan: plan["values"]["exp"].update(shape=[3, 7]), "but the plan is for"),
        (lambda plan: plan["values"]["exp"].update(strides=[800, 1]), "of a buffer of"),
        (lambda plan: plan["values"].pop("exp"), "no place for 'exp'"),
        (lambda plan: plan["order"].reverse(), "is read before"),
        (lambda plan: plan["order"].pop(), "does not hold each"),
        (lambda plan: plan.update(arena_bytes=64), "past the arena"),
        (lambda plan: plan.update(arena_bytes=2**62), "cannot be allocated"),
    ],
)
def test_an_unverified_plan_that_cannot_be_followed_is_an_error(edit, message):
    model = fixture("hazards")
    with pytest.raises(tp.PlanError, match=message):
        Session(model, verify=False).run(edited(model.plan(), edit), rand(3, 8), rand(2))


@pytest.mark.parametrize(
    ("args", "kwargs", "message"),
    [
        ((rand(4, 4), 5, "fast"), {}, "the model takes"),
        ((rand(3, 4), 5, "fast"), {"extra": {"gain": rand(4)}}, "must have the keys"),
        ((rand(3, 4), 5, "fast"), {"extra": rand(4)}, "extra must be a 'builtins.dict'"),
        ((rand(4, 4), 5, "fast"), None, r"'x' is float32\[4, 4\], but the plan is for float32\[3, 4\]"),
        ((rand(3, 4).double(), 5, "fast"), None, "'x' is float64"),
        ((rand(3, 4, device="meta"), 5, "fast"), None, "on the CPU"),
        (([1.0], 5, "fast"), None, "must be a torch.Tensor"),
        ((rand(3, 4), 6, "fast"), None, "'count' is 6, but the plan is for 5"),
        ((rand(3, 4), 5, "slow"), None, "fixed at 'fast'"),
    ],
)
def test_arguments_that_do_not_match(args, kwargs, message):
    model = fixture("odd_signature")
    with pytest.raises(tp.Error, match=message):
        Session(model).run(model.plan(), *args, **({"extra": {"bias": rand(4)}} if kwargs is None else kwargs))


def test_arguments_go_by_position_or_name_and_results_keep_their_nesting():
    model, x = fixture("odd_signature"), rand(3, 4)
    result = Session(model).run(model.plan(), x, extra={"bias": rand(4)}, mode="fast", count=5)
    assert (type(result), result[1:3], result[4]) == (tuple, (None, 7), {"rows": 3, "mode": "fast"})
    assert result[3].data_ptr() == x.data_ptr()


@dataclass
class Scores:
    low: torch.Tensor
    high: torch.Tensor


torch.export.register_dataclass(Scores, serialized_type_name="tests.Scores")


def test_registered_types_come_back_and_others_as_dicts(monkeypatch):
    given = Scores(rand(2), rand(2))
    model = exported(lambda scores: collections.OrderedDict(out=Scores(scores.high + 1, scores.low)), given)
    result = Session(model).run(model.plan(), given)
    assert (type(result), type(result["out"])) == (collections.OrderedDict, Scores)
    monkeypatch.delitem(torch.utils._pytree.SERIALIZED_TYPE_TO_PYTHON_TYPE, "tests.Scores")
    assert_close(Session(model).run(model.plan(), vars(given))["out"], {"low": given.high + 1, "high": given.low})


@pytest.mark.parametrize("name", ["hazards", "hazards_core"])
def test_inputs_of_other_strides_are_read_and_written(name):
    model, x, counters = fixture(name), rand(8, 4)[:, 1:].t(), torch.zeros(4)
    assert_close(
        Session(model).run(model.plan(), x, counters[::2]), Session(model).run(model.plan(), x.contiguous(), rand(2))
    )
    assert counters.tolist() == [1, 0, 1, 0]


def test_a_written_input_cannot_share_memory_with_another():
    model, x = fixture("hazards"), rand(3, 8)
    with pytest.raises(tp.BindingError, match="'counter', so it cannot share memory with 'x'"):
        Session(model).run(model.plan(), x, x[0, :2])


class Tied(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("whole", torch.zeros(6))
        self.register_buffer("tail", self.whole[4:])

    def forward(self, x):
        self.tail.add_(x)
        return self.whole.sum()


def test_state_is_the_sessions_own_and_stays_tied():
    model = exported(Tied(), rand(2))
    plan, session = model.plan(), Session(model, debug=True)
    assert [session.run(plan, torch.ones(2)).item() for _ in range(3)] == [2, 4, 6]
    assert not model.weights["whole"].any()
    assert Session(model).run(plan, torch.ones(2)) == 2
    session.reset()
    assert session.run(plan, torch.ones(2)) == 2


def test_a_session_goes_in_and_out_of_inference_mode():
    model, x = fixture("hazards"), rand(3, 8)
    with torch.inference_mode():
        session = Session(model, debug=True)
        session.run(model.plan(), x, rand(2))
    once = session.weights["total"].clone()
    session.run(model.plan(), x.requires_grad_(), rand(2))
    assert_close(session.weights["total"], 2 * once)


def test_write_back_and_load_leave_the_arena():
    model = fixture("static_cache")
    assert sum(placed.place == "state" for placed in model.plan(write_back=True).values.values()) >= 2
    model, x = fixture("quantized"), rand(3, 8)
    for mode, follows_weights in (("load", False), ("fuse", True)):
        plan, session = model.plan(weight_nodes=mode), Session(model)
        before = session.run(plan, x)
        session.weights["weight"].zero_()
        assert torch.equal(session.run(plan, x), before) != follows_weights


def test_a_size_past_its_bound_is_an_error():
    model = fixture("masked")
    plan = model.plan({"x": (6, 8)}, bounds={"nonzero": 2})
    assert Session(model).run(plan, torch.eye(6, 8) * torch.tensor([1, 0, 1, 0, 0, 0, 0, 0]))[1].tolist() == [0, 2]
    with pytest.raises(tp.BindingError, match=r"nonzero.*past the plan's bound"):
        Session(model).run(plan, torch.ones(6, 8))


def test_unbounded_values_get_memory_of_their_own():
    def repeat(x, counts):
        return torch.repeat_interleave(x, counts).exp()[1:] * 2

    model, x, counts = exported(repeat, rand(3), torch.tensor([1, 2, 3])), rand(3), torch.tensor([400, 0, 90])
    assert model.plan().unbounded
    assert_close(Session(model, debug=True).run(model.plan(), x, counts), repeat(x, counts))


def test_a_copy_mark_is_followed_where_the_kernel_gives_a_view():
    def turn(x):
        y = x + 1
        return y.t().contiguous().exp().sum(1) + y.cos().sum(0)

    model, x = exported(turn, rand(3, 32), dynamic_shapes=({0: torch.export.Dim.AUTO},)), rand(1, 32)
    plan = model.dynamic_plan({"x": (range(1, 9), 32)}).resolve({"x": (1, 32)})
    assert plan.values["contiguous"].copy
    assert_close(Session(model, debug=True).run(plan, x), turn(x))


@torch.library.custom_op("cases::scale_", mutates_args=("x",))
def scale_(x: torch.Tensor, factor: float) -> None:
    x.mul_(factor)


def writes_a_part(x):
    y = x.sin()
    scale_(y[1], 3.0)
    return y + 1


def in_half(x):
    with torch.autocast("cpu", torch.bfloat16):
        y = (x @ x.t()).relu()
    return y.float() + 1


def reshapes_in_place(x):
    y = x.cos()
    y.t_().unsqueeze_(0)
    return y * 2, (x + 1).as_strided((2, 2), (1, 2), 3).exp()


def scans(x):
    return scan(lambda total, row: (total + row.sin(), total * row), torch.zeros(4), x)


def maps(x):
    return map_rows(lambda row, other: (row.exp() + other).cos(), x, x.sum(0))


@pytest.mark.parametrize(
    ("function", "core"),
    [(writes_a_part, True), (in_half, False), (reshapes_in_place, False), (scans, False), (maps, False)],
)
def test_operators_that_no_fixture_has(function, core):
    x = rand(3, 4)
    model = exported(function, x, core=core)
    assert_close(Session(model, debug=True).run(model.plan(in_place=True), x), function(x))


def test_results_of_a_subgraph_that_share_a_temporary_still_do():
    def shares(x):
        y = x + 1
        with torch.no_grad():
            whole = y * 2
            row, turned = whole[1], y.t()
        row.add_(1)
        return turned * 2, whole

    x = rand(3, 4)
    model = exported(shares, x)
    for options in ({}, {"caller_outputs": ["*"]}):
        assert_close(Session(model, debug=True).run(model.plan(**options), x), shares(x))


def test_effects_run_and_a_models_text_stays_text(capsys):
    def prints(x):
        torch.ops.aten._print("red\x1b[31m")
        return x + 1

    model = exported(prints, rand(2), core=True)
    capsys.readouterr()
    assert Session(model, debug=True).run(model.plan(), torch.ones(2)).tolist() == [2, 2]
    assert capsys.readouterr().out == "red\\x1b[31m\n"


def test_a_built_graph_with_a_loop_in_a_branch_and_states_that_swap():
    builder = tp.GraphBuilder()
    x, flag = builder.input("x", "float32", ["n", 2]), builder.input("flag", "bool", [])
    low, high = (
        builder.weight(name, torch.full((2,), at).numpy(), "buffer") for name, at in (("low", 1.0), ("high", 5.0))
    )

    def loops(x):
        def step(count, a, b):
            return builder.call("aten.add.Scalar", count, 1), b, builder.call("aten.add", a, b)

        start = [builder.call("aten.zeros.default", []), x, builder.call("aten.mul.Tensor", x, 2)]
        return builder.while_loop(lambda count, *_: builder.call("aten.lt.Scalar", count, 3), step, start)[2]

    (chosen,) = builder.cond(flag, loops, lambda x: builder.call("aten.neg.default", x), [x])
    builder.mutate(low, high)
    builder.mutate(high, low)
    rows = builder.call("_operator.mul", builder.call("aten.sym_size.int", x, 0), 2)
    model = builder.build(builder.call("aten.add.Tensor", chosen, low), rows)
    plan, session, ones = model.plan({"x": (3, 2)}, in_place=True), Session(model, debug=True), torch.ones(3, 2)
    assert_close(session.run(plan, ones, torch.tensor(True)), (ones * 8 + 1, 6))
    assert_close(session.run(plan, flag=torch.tensor(False), x=ones), (5 - ones, 6))
    assert session.weights["low"].tolist() == [1, 1]


def test_a_failing_kernel_names_its_node():
    model = fixture("transformer")
    with pytest.raises(tp.runtime.KernelError, match=r"node \d+ .*aten.embedding.*index out of range"):
        Session(model).run(model.plan(), torch.full((2, 12), 1000))


@pytest.mark.parametrize(
    "target",
    [
        "this.s",
        "builtins.print",
        "_operator.attrgetter",
        "torch.load",
        "torch.ops.load_library.default",
        "torch.ops.aten.from_file.default",
        "torch.ops.aten.save.default",
        "torch.ops.aten.manual_seed.default",
        "torch.ops.aten.relu.__class__",
        "torch.ops.prim.PythonOp.default",
        "torch.ops.higher_order.call_torchbind",
    ],
)
def test_only_operators_are_resolved(target):
    model = rewritten("mlp", "torch.ops.aten.relu.default", target)
    with pytest.raises(tp.UnsupportedError, match="node 1"):
        Session(model).run(model.plan(), rand(3, 8))
    assert "this" not in sys.modules


def test_a_spec_imports_nothing():
    key = json.dumps({"__enum__": True, "fqn": "this:s", "name": "rows"})
    for _ in range(2):
        key = json.dumps(key)[1:-1]
    model = rewritten("odd_signature", r"\\\"rows\\\"", key)
    assert Session(model).run(model.plan(), rand(3, 4), 5, "fast", extra={"bias": rand(4)})[4]["rows"] == 3
    assert "this" not in sys.modules


def test_models_that_cannot_run():
    with pytest.raises(tp.NoDataError, match=r"layers\.0\.weight"):
        Session(fixture("meta"))
    for other in ("mlp.onnx", "camera.tflite"):
        with pytest.raises(tp.UnsupportedError, match="ATen graphs only"):
            Session(fixture(other))
    with pytest.raises(tp.PlanError):
        Session(fixture("mlp")).run(fixture("quantized").plan(), rand(3, 8))

"""Saved `.pt2` archives: loaded and run by PyTorch, and changed only where an edit changed them."""

import json
import zipfile

import numpy as np
import pytest

import tensorplan as tp

torch = pytest.importorskip("torch")
Dim = torch.export.Dim


class Net(torch.nn.Module):
    """Has a tie, a view of a weight, state, a subgraph, a guard and nested arguments."""

    def __init__(self):
        super().__init__()
        self.first, self.second, self.side = (torch.nn.Linear(4, 4) for _ in range(3))
        self.second.weight = self.first.weight
        self.register_buffer("calls", torch.zeros(1))
        self.register_buffer("scale", torch.arange(12.0)[2:10:2], persistent=False)

    def forward(self, x, *, extra):
        self.calls.add_(1)
        pairs = self.second(self.first(x) * self.scale).reshape(x.shape[0] // 2, 8)
        left, right = pairs.split(4, dim=1)
        picked = torch.cond(extra["flag"], lambda a: a.sin(), lambda a: a.cos(), (left + right.max(1, True).values,))
        return {"picked": picked + self.calls, "side": [self.side(x), None]}


def call(rows, flag=True):
    return (torch.linspace(-1, 1, rows * 4).reshape(rows, 4),), {"extra": {"flag": torch.tensor(flag)}}


def run(path, rows, flag=True):
    args, kwargs = call(rows, flag)
    return torch.export.load(path).module()(*args, **kwargs)


def entries(path):
    with zipfile.ZipFile(path) as archive:
        assert archive.testzip() is None
        return {name.split("/", 1)[1]: archive.read(name) for name in archive.namelist()}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    shapes = {"x": {0: Dim.DYNAMIC(max=64)}, "extra": {"flag": None}}
    program = torch.export.export(Net(), *call(6), dynamic_shapes=shapes, preserve_module_call_signature=("side",))
    path = tmp_path_factory.mktemp("source") / "net.pt2"
    torch.export.save(program, path, extra_files={"note": "kept"})
    return path


@pytest.fixture
def saved(tmp_path):
    def save(model, plan=None):
        model.save(tmp_path / "out.pt2", plan)
        return tmp_path / "out.pt2"

    return save


def test_an_untouched_program_keeps_every_entry(source, saved):
    assert entries(saved(tp.load(source))) == entries(source)


def test_pytorch_follows_the_order_of_the_plan(saved):
    class Wide(torch.nn.Module):
        def forward(self, x):
            a, b = x.repeat(16), x.repeat(32)
            return a.sum() + b.amax()

    model = tp.from_exported_program(torch.export.export(Wide(), (torch.ones(64),)))
    plan = model.plan()
    program = torch.export.load(saved(model, plan))
    stored = [node.name for node in program.graph.nodes if node.op == "call_function"]
    assert plan.order != sorted(plan.order)
    assert stored == [model.graph.nodes[position].name for position in plan.order]
    assert program.module()(torch.ones(64)) == 1025


def test_an_order_that_is_unsafe_at_other_sizes_is_refused(saved):
    b = tp.GraphBuilder()
    x = b.input("x", "float32", ["n", 2])
    # With one row this is x itself.
    copy = b.call("aten.contiguous", b.call("aten.t", x))
    model = b.build(b.call("aten.neg_", copy), b.call("aten.sin", x))
    with pytest.raises(tp.PlanError, match="other sizes"):
        saved(model, model.plan({"x": (3, 2)}, order=[1, 2, 3, 0]))
    fixed = model.fix_sizes({"x": (3, 2)})
    assert tp.load(saved(fixed, fixed.plan(order=[1, 2, 3, 0]))).graph.nodes[0].name == "sin"


def test_a_view_may_be_taken_before_a_write_to_its_base(saved):
    b = tp.GraphBuilder()
    doubled = b.call("aten.mul.Tensor", b.input("x", "float32", ["n", 2]), 2)
    b.call("aten.neg_", doubled)
    model = b.build(b.call("aten.t", doubled))
    module = torch.export.load(saved(model, model.plan({"x": (3, 2)}, order=[0, 2, 1]))).module()
    assert module(torch.ones(1, 2)).tolist() == [[-2], [-2]]


def test_renames_keep_ties_guards_nesting_and_metadata(source, saved):
    model = tp.load(source)
    for old, new in [("x", "rows"), ("linear_2", "not an identifier"), ("p_side_bias", "lambda"), ("getitem", "left")]:
        model = model.rename(old, new)
    path = saved(model)
    torch.testing.assert_close(run(path, 10, flag=False), run(source, 10, flag=False))
    with pytest.raises(AssertionError, match="Guard failed"):
        run(path, 7)
    ours, theirs = torch.export.load(path), torch.export.load(source)
    assert ours.state_dict["first.weight"].data_ptr() == ours.state_dict["second.weight"].data_ptr()
    traces = [[node.meta.get("stack_trace") for node in program.graph.nodes] for program in (ours, theirs)]
    assert traces[0] == traces[1]
    (side,) = (entry.signature for entry in ours.module_call_graph if entry.fqn == "side")
    assert [argument.name for argument in (*side.inputs, *side.outputs)] == ["rows", "not_an_identifier"]


@pytest.mark.parametrize("rows", [4, 6])
def test_a_folded_program_runs_at_its_size_alone(source, saved, rows):
    folded = tp.load(source).fix_sizes({"x": (rows, 4)}).fold_shapes()
    path = saved(folded)
    torch.testing.assert_close(run(path, rows), run(source, rows))
    assert not torch.export.load(path).range_constraints
    with pytest.raises((AssertionError, RuntimeError), match=r"size\(\)\[0\] == |equal to"):
        run(path, 8)
    assert tp.load(path).plan().arena_bytes == folded.plan().arena_bytes


def test_a_pruned_program_leaves_its_unused_weights_behind(source, saved):
    path = saved(tp.load(source).prune("linear_2"))
    assert list(torch.export.load(path).state_dict) == ["side.weight", "side.bias"]
    assert len([name for name in entries(path) if "/weight_" in name or "/tensor_" in name]) == 2
    torch.testing.assert_close(run(path, 8), (run(source, 8)["side"][0],))


def test_fields_that_we_do_not_know_survive_an_edit(source, saved, tmp_path):
    def marked(program):
        module = program["graph_module"]
        graph, spec = module["graph"], module["signature"]["input_specs"][0]["parameter"]
        node = next(node for node in graph["nodes"] if node["name"] == "linear")
        return [program, module, graph, node, node["inputs"][0], graph["tensor_values"]["linear"], spec]

    content = entries(source)
    program = json.loads(content["models/model.json"])
    for part in marked(program):
        part["future"] = [1]
    with zipfile.ZipFile(tmp_path / "in.pt2", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in (content | {"models/model.json": json.dumps(program), "future/entry": b"new"}).items():
            archive.writestr(f"in/{name}", data)
    path = saved(tp.load(tmp_path / "in.pt2").rename("x", "rows").fix_sizes({"rows": (4, 4)}))
    content = entries(path)
    assert all(part["future"] == [1] for part in marked(json.loads(content["models/model.json"])))
    assert (content["future/entry"], content["extra/note"]) == (b"new", b"kept")
    torch.testing.assert_close(run(path, 4), run(source, 4))


def test_one_program_of_several_is_saved_alone(source, saved, tmp_path):
    from torch.export.pt2_archive._package import package_pt2

    other = torch.export.export(torch.nn.Linear(2, 2), (torch.ones(2),))
    package_pt2(str(tmp_path / "both.pt2"), exported_programs={"model": other, "net": torch.export.load(source)})
    path = saved(tp.load(tmp_path / "both.pt2", "net"))
    torch.testing.assert_close(run(path, 4), run(source, 4))
    assert len(entries(path)) == len(entries(source)) - len(["extra/note"])


def test_size_arithmetic_of_a_built_program_holds_at_every_size(saved):
    b = tp.GraphBuilder()
    x = b.input("x", "float32", [b.symbol("units", min=1, max=40), 3])
    rows = b.call("aten.sym_size.int", x, 0)
    half = b.call("torch.sym_min", b.call("_operator.floordiv", b.call("_operator.add", rows, 1), 2), 8)
    result = b.call("aten.new_empty.default", x, [rows, 5])
    for start, end in [(0, half), (half, b.call("torch.sym_max", rows, half))]:
        piece = b.call("aten.constant_pad_nd", b.call("aten.slice.Tensor", x, 0, start, end), [1, 1], 7.0)
        b.call("aten.copy_.default", b.call("aten.slice.Tensor", result, 0, start, end), piece)
    model = b.build(b.call("aten.cat.default", [result, result]))
    path = saved(model)
    module = torch.export.load(path).module()
    for size in (1, 2, 3, 17, 40):
        given = torch.rand(size, 3)
        torch.testing.assert_close(module(given), torch.nn.functional.pad(given, [1, 1], value=7).repeat(2, 1))
        assert tp.load(path).plan({"x": (size, 3)}).arena_bytes == model.plan({"x": (size, 3)}).arena_bytes
    for size in (0, 41):
        with pytest.raises(tp.BindingError):
            tp.load(path).plan({"x": (size, 3)})


def test_a_built_program_with_state_ties_and_control_flow_runs(saved):
    b = tp.GraphBuilder()
    x, flag = b.input("x", "float32", [b.symbol("n", example=4)]), b.input("flag", "bool", [])
    b.guard("n % 2 == 0")
    scale = b.weight("layer.scale", np.array([2], "f"))
    tied, total = b.weight("other.scale", scale), b.weight("total", np.zeros(1, "f"), "buffer")
    y = b.call("aten.add.Tensor", b.call("aten.mul", x, scale), tied, 3)
    for op in ("aten.neg", "aten.abs"):
        (y,) = b.cond(flag, lambda a, op=op: b.call(op, a), lambda a: b.call("aten.exp", a), [y])
    whole = b.call("aten.unbind.int", b.call("aten.unsqueeze", y, 0))
    largest, place = b.call("aten.max.dim", whole, 0, True, outputs=2)
    b.mutate(total, b.call("aten.add", total, largest))
    counted = b.call("aten.nonzero", b.call("aten.gt", x, 1))
    path = saved(b.build(b.call("aten.mul", whole, np.array([1.5], "f")), place, b.call("aten.neg", counted)))
    program = torch.export.load(path)
    module = program.module()
    results = module(torch.arange(4.0), torch.tensor(True))
    assert [result.tolist() for result in results] == [[9, 12, 15, 18], [3], [[-2], [-3]]]
    assert module.total.tolist() == [12]
    assert program.state_dict["layer.scale"].data_ptr() == program.state_dict["other.scale"].data_ptr()
    assert tp.load(path).plan().unbounded == []
    with pytest.raises(tp.BindingError):
        tp.load(path).plan(dims={"n": 3})


def test_numbers_that_come_from_data_can_be_used_and_checked(saved):
    b = tp.GraphBuilder()
    x, count = b.input("x", "float32", ["n"]), b.call("aten.item", b.input("count", "int64", []))
    b.call("aten._assert_scalar", b.call("_operator.ge", count, 1), "too few", outputs=0)
    scaled = b.call(
        "aten.mul.Tensor", b.call("aten.slice.Tensor", x, 0, 0, count), b.call("aten.item", b.call("aten.sum", x))
    )
    module = torch.export.load(saved(b.build(scaled))).module()
    assert module(torch.arange(4.0), torch.tensor(3)).tolist() == [0, 6, 12]
    with pytest.raises(RuntimeError, match="too few"):
        module(torch.arange(4.0), torch.tensor(0))


def test_a_result_of_unknown_rank_is_refused_with_a_hint(tmp_path):
    b = tp.GraphBuilder()
    model = b.build(b.call("mine.mystery", x=b.input("x", "float32", [2]), name="y"))
    with pytest.raises(tp.ShapeError, match=r"y: a \.pt2 records the dtype and rank"):
        model.save(tmp_path / "out.pt2")
    assert not list(tmp_path.iterdir())

import re
import subprocess
import sys

import pytest
from archives import ROOT, path
from onnx import TensorProto, helper

import tensorplan as tp

CUSTOM = path("custom_op")
EXAMPLE = ROOT / "examples/operators.toml"


def onnx_model(outputs=("y",), **attributes):
    node = helper.make_node("TopRows", ["r"], outputs, domain="com.example", **attributes)
    nodes = [helper.make_node("Relu", ["x"], ["r"]), node, helper.make_node("Neg", ["y"], ["z"])]
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["n", 6, 4])
    graph = helper.make_graph(nodes, "g", [x], [helper.make_empty_tensor_value_info("z")])
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("com.example", 1)]
    return tp.load(helper.make_model(graph, opset_imports=opsets).SerializeToString())


def with_rule(rule, **attributes):
    return onnx_model(**attributes).with_operators(tp.Operator("com.example.TopRows", pure=True, rule=rule))


@pytest.fixture
def toml(tmp_path):
    def write(text):
        (tmp_path / "ops.toml").write_bytes(text.encode())
        return tmp_path / "ops.toml"

    return write


HEAD = '[[operator]]\nname = "com.example.TopRows"\nparams = ["x", "k", "sizes"]\n'


def test_descriptions_give_a_tighter_plan_of_a_new_model():
    plain = tp.load(CUSTOM)
    described = plain.with_operators(EXAMPLE)
    loose, tight = (model.plan({"x": (64, 8)}, in_place=True) for model in (plain, described))
    assert (loose.values["blend"].may_alias, tight.values["blend"].may_alias) == (True, False)
    assert tight.arena_bytes == 2 * 64 * 8 * 4 < loose.arena_bytes
    assert (len(loose.warnings), tight.warnings) == (2, [])
    tp.verify(described, tight)
    with pytest.raises(tp.PlanError):
        tp.verify(plain, tight)


def reads_before_the_write(**description):
    model = tp.load(CUSTOM).with_operators(tp.Operator("fixtures::bump_", ["x"], **description))
    order = model.plan(order=lambda node: node.op == "aten.exp.default").order
    ops = [model.graph.nodes[position].op for position in order]
    return ops.index("aten.exp.default") < ops.index("fixtures.bump_.default")


def test_a_write_keeps_its_place_unless_the_description_denies_it():
    assert reads_before_the_write(writes=["x"])
    assert reads_before_the_write()
    assert not reads_before_the_write(pure=True)


@pytest.mark.parametrize(
    ("results", "storage", "may_alias"),
    [
        ([], "blend", True),
        (["fresh"], "blend", False),
        (["view of y"], "exp", False),
        (["maybe view of y"], "blend", True),
    ],
)
def test_the_record_serves_without_a_rule(results, storage, may_alias):
    model = tp.load(CUSTOM).with_operators(
        tp.Operator("fixtures.blend.default", ["x", "y"], results=results, writes=[])
    )
    placed = model.plan({"x": (5, 8)}).values["blend"]
    assert (placed.shape, placed.storage, placed.may_alias) == ((5, 8), storage, may_alias)


def test_params_that_are_not_the_files_are_refused():
    model = tp.load(CUSTOM).with_operators(tp.Operator("fixtures::bump_", ["self"], writes=["self"]))
    with pytest.raises(tp.UsageError, match=r'bump_.*called "x", but its description has the params self'):
        model.plan()


def test_a_python_rule_gets_facts_and_attributes():
    model = with_rule(lambda x, k: tp.Fact("int8", [x.shape[0] * k, 2]), k=3)
    assert repr(model.facts()["z"]) == "Fact(int8[3*n, 2])"
    assert model.dynamic_plan({"x": (range(1, 9), 6, 4)}).resolve({"x": (5, 6, 4)}).values["z"].shape == (15, 2)


def test_a_conditional_dim_holds_at_every_size():
    model = with_rule(lambda x: tp.Fact("int8", [f"2 if ({x.shape[0]}) == 1 else 3"]))
    dynamic = model.dynamic_plan({"x": (range(1, 9), 6, 4)})
    assert [dynamic.resolve({"x": (n, 6, 4)}).values["z"].shape for n in (1, 5)] == [(2,), (3,)]


def test_a_rule_is_called_by_the_schemas_names():
    blend = tp.Operator("fixtures::blend", pure=True, rule=lambda *, y, x: x)
    assert tp.load(CUSTOM).with_operators(blend).facts(recorded=False)["cos"].shape[1] == 8


def test_handing_back_an_argument_does_not_hand_on_its_elements():
    model = tp.load(CUSTOM).assume("exp", shape=[1], value=[7])
    blend = tp.Operator("fixtures::blend", pure=True, rule=lambda x, y: y)
    assert model.with_operators(blend).facts(recorded=False)["blend"].contents is None


@pytest.mark.parametrize(
    ("rule", "error", "message"),
    [
        (lambda x, y: 1 // 0, tp.UsageError, "ZeroDivisionError"),
        (lambda x, y: (3, 8), tp.UsageError, "a rule returns a Fact"),
        (lambda x: x, tp.UsageError, "unexpected keyword argument 'y'"),
    ],
)
def test_a_failing_rule_names_the_node_though_the_file_has_a_record(rule, error, message):
    model = tp.load(CUSTOM).with_operators(tp.Operator("fixtures::blend", pure=True, rule=rule))
    with pytest.raises(error, match=f"fixtures.blend.*{message}"):
        model.plan()


def test_a_rule_can_refuse_shapes():
    def rule(x):
        raise tp.ShapeError("it needs a matrix")

    with pytest.raises(tp.ShapeError, match=r"TopRows.*it needs a matrix"):
        with_rule(rule).facts()


THREADS = """
import sys, time, threading, tensorplan as tp
def rule(x, y):
    time.sleep(0.02)
    return x
described = tp.load(sys.argv[1]).with_operators(tp.Operator("fixtures::blend", pure=True, rule=rule))
for model in (described, described.assume("x", shape=[4, 8])):
    jobs = [model.facts, lambda: model.graph.values["cos"].shape, model.plan, lambda: model.written_inputs]
    threads = [threading.Thread(target=job) for job in jobs * 2]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
print(model.graph.values["cos"].shape)
"""


def test_threads_that_share_a_python_rule_do_not_deadlock():
    done = subprocess.run([sys.executable, "-c", THREADS, CUSTOM], capture_output=True, text=True, timeout=60)
    assert (done.stdout, done.stderr) == ("(4, 8)\n", "")


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        ('like = "x"', "float32[n, 6, 4]"),
        ('like = "x"\ndtype = "torch.int8"', "int8[n, 6, 4]"),
        ('dtype = "x.dtype"\nshape = "like x"', "float32[n, 6, 4]"),
        ('dtype = "like x"\nshape = ["x.shape[-1]", "2*k", 7, "?"]', "float32[4, 4, 7, ?]"),
        ('shape = ["*x.shape[:-1]", "x.shape[k] // 2"]', "?[n, 6, 2]"),
        ('shape = ["*x.shape[k:]", "*sizes", "sizes[1]", "x.ndim", "x.numel()"]', "?[4, 3, 5, 5, 3, 24*n]"),
        ("shape = []", "?[]"),
        ("", "?[...]"),
    ],
)
def test_toml_results(toml, result, expected):
    model = onnx_model(k=2, sizes=[3, 5]).with_operators(toml(f"{HEAD}[[operator.result]]\n{result}"))
    assert repr(model.facts()["y"]) == f"Fact({expected})"


def test_defaults_and_sizes_that_depend_on_data():
    plan = onnx_model(["y", "rows"]).with_operators(EXAMPLE).plan({"x": (9, 6, 4)})
    assert plan.values["z"].shape == (1, 6, 4)
    assert (plan.values["rows"].shape, plan.values["rows"].max_shape, plan.unbounded) == ((None,), (9,), [])


def test_a_file_from_windows_reads_the_same(toml):
    saved = toml("\ufeff" + EXAMPLE.read_text().replace("\n", "\r\n"))
    assert tp.load(CUSTOM).with_operators(saved).plan() == tp.load(CUSTOM).with_operators(EXAMPLE).plan()


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("write = []", 4, "unknown field `write`"),
        ("pure = yes", 4, ""),
        ('writes = [\n"x",\n"y"]', 6, '"y" is not among its params (x, k, sizes)'),
        ("defaults = { j = 1 }", 4, '"j" is not among'),
        ("elementwise = true", 2, "must be said to have one fresh result"),
        ('[[operator.result]]\nmemory = "view"', 5, 'is none of "fresh"'),
        ('[[operator.result]]\nmemory = "view of y"', 5, '"y" is not among'),
        ('[[operator.result]]\ndtype = "float33"', 5, "float33"),
        ('[[operator.result]]\n\nshape = ["2*"]', 6, "expected a number or a name"),
        ('[[operator.result]]\nshape = ["y.shape[0]"]', 5, '"y" is not among'),
        ('[[operator.result]]\nshape = ["open(x)"]', 5, "no function open"),
        ("[[operator.result]]\nshape = [-1]", 5, "-1 is no size"),
        ("[[operator.result]]\nshape = [1.5]", 5, "a list of integers and quoted expressions"),
        (HEAD, 5, "described twice"),
    ],
)
def test_a_bad_description_names_its_line(toml, text, line, message):
    with pytest.raises(tp.FormatError, match=rf"ops\.toml: line {line}: .*{re.escape(message)}"):
        onnx_model().with_operators(toml(HEAD + text))


@pytest.mark.parametrize(("dim", "message"), [("x.shape[3]", "3 items, and so none at 3"), ("k", "has no default")])
def test_a_description_that_does_not_fit_the_call_names_the_node(toml, dim, message):
    with pytest.raises(tp.Error, match=f"TopRows.*{message}"):
        onnx_model().with_operators(toml(f'{HEAD}result = [{{ shape = ["{dim}"] }}]')).facts()


def test_wrong_calls(toml, tmp_path):
    for call in (
        lambda: tp.Operator("a.b", ["x"], writes=["y"]),
        lambda: tp.Operator("a.b", ["x", "x"]),
        lambda: tp.Operator("a.b", [1]),
        lambda: tp.Operator("a.b", rule=3),
        lambda: tp.Operator(""),
        lambda: onnx_model().with_operators(3),
    ):
        with pytest.raises(tp.UsageError):
            call()
    with pytest.raises(tp.FileError):
        onnx_model().with_operators(tmp_path / "missing.toml")
    with pytest.raises(tp.FormatError, match="describes no operator"):
        onnx_model().with_operators(toml(""))

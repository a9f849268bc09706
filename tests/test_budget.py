"""What the commands say of a budget, of an incomplete plan and of the peak."""

import json

import onnx
import pytest
from archives import path
from onnx_graphs import UNBOUNDED, parse
from report_pages import Page

import tensorplan as tp


@pytest.fixture
def incomplete(tmp_path):
    onnx.save(parse(UNBOUNDED), tmp_path / "open.onnx")
    return tmp_path / "open.onnx"


def test_a_budget_counts_everything_resident_to_the_byte(command):
    total = tp.load(path("mlp")).plan().footprint.total
    status, out, _ = command("plan", path("mlp"), "--budget", total)
    assert (status, out.endswith("with 0 B to spare.\n")) == (0, True)
    status, out, err = command("plan", path("mlp"), "--budget", total - 1, "--json")
    assert (status, json.loads(out)["fits"], "1 B over the budget" in err) == (1, False, True)


def test_a_budget_holds_for_every_case(command):
    words = ["plan", path("mlp"), "--shape=x=B,8", "--case=small:B=2", "--case=large:B=60", "--budget=6KiB"]
    status, _, err = command(*words)
    assert (status, "large: " in err, "small: " in err) == (1, True, False)


def test_the_report_gets_the_budget(command, tmp_path):
    assert command("plan", path("mlp"), "--budget=100", "--html", tmp_path / "plan.html")[0] == 1
    assert Page((tmp_path / "plan.html").read_text()).data["budget"] == 100


def test_a_budget_counts_the_tail_of_tflite_micro(command, tmp_path):
    model = tp.load(path("camera.tflite"))
    plan = model.plan()
    resident = plan.footprint.weights + tp.tflite.report(model, plan).arena_bytes
    assert "with 0 B to spare" in command("plan", path("camera.tflite"), "--budget", resident)[1]
    status, _, err = command("plan", path("camera.tflite"), "--budget", resident - 1, "--html", tmp_path / "plan.html")
    assert (status, "1 B over the budget" in err) == (1, True)
    data = Page((tmp_path / "plan.html").read_text()).data
    assert data["footprint"]["total"] + data["overhead"] == resident
    # TFLite Micro cannot follow this plan, so it is for another runtime.
    assert (
        command(
            "plan",
            path("camera.tflite"),
            "--in-place-add=DEPTHWISE_CONV_2D",
            "--in-place-add=CONV_2D",
            "--budget",
            resident - 1000,
        )[0]
        == 0
    )


def test_shrinking_is_not_said_to_be_enough_where_only_the_head_fits(command):
    shrunk = tp.load(path("camera.tflite")).shrink()
    _, _, err = command("plan", path("camera.tflite"), "--budget", shrunk.plan.footprint.total + 64)
    assert err.endswith("though that is not enough\n")


def test_the_options_of_a_tflite_plan_make_it_again():
    model = tp.load(path("camera.tflite"))
    plan = model.plan(inputs_in_arena=False, in_place=False)
    assert model.plan(**plan.options) == plan


def test_an_incomplete_plan_says_at_least_and_fits_no_budget(command, incomplete):
    [size] = tp.load(incomplete).plan().needs_bounds
    status, out, err = command("plan", incomplete)
    assert (status, out.count("at least"), "lower bound" in out) == (0, 3, False)
    assert f"--bound {size}=N  made by node 2" in out
    assert err.startswith("warning:")
    status, _, err = command("plan", incomplete, "--budget=1GiB")
    assert (status, f"pass --bound {size}=N" in err) == (1, True)
    status, out, err = command("plan", incomplete, "--budget=1GiB", f"--bound={size}=9")
    assert (status, "at least" in out, err) == (0, False, "")


def test_fit_finds_a_bound_that_is_left_open(command, incomplete):
    found = json.loads(command("fit", incomplete, "--budget=64KiB", "--bound=y=F", "--json")[1])
    assert (found["variable"], found["size"]) == ("F", (64 * 1024 - 64) // 4)
    assert "not valid" not in command("fit", incomplete, "--budget=64KiB", "--bound=y=2*F")[1]


@pytest.mark.parametrize("bound", ["F", "N", "2*F"])
def test_real_runs_cannot_find_a_bound(incomplete, bound):
    with pytest.raises(tp.UsageError, match="only a bound"):
        tp.load(incomplete).fit("64MiB", {}, bounds={"y": bound}, runtime="onnxruntime", threads=1)


def test_the_first_line_of_fit_says_what_is_not_counted(command):
    words = ["fit", path("transformer"), "--budget=1MiB", "--shape=input_ids=B,64"]
    counted, _, left_out = command(*words)[1].splitlines()[0].partition(" and not ")
    assert ("only the arena" in counted, left_out.startswith("weights (31.69 KiB), inputs")) == (True, True)
    assert " and not a runtime's overhead." in command(*words, "--count=all")[1].splitlines()[0]


def test_scratch_can_grow_with_the_nodes_shapes(command):
    model = tp.load(path("mlp"))
    scratch = {"aten.relu": "1024 * inputs[0].shape[0]**2", "aten.linear": "1KiB"}
    plan = model.plan({"x": (5, 8)}, scratch=scratch)
    assert max(buffer.bytes for buffer in plan.buffers) == 25 * 1024
    assert model.plan({"x": (5, 8)}, **plan.options) == plan
    words = ["fit", path("mlp"), "--budget=110KiB", "--shape=x=B,8", f"--scratch=aten.relu={scratch['aten.relu']}"]
    assert command(*words)[1].startswith("B = 10 ")


@pytest.mark.parametrize("in_place", [False, True])
def test_the_groups_of_the_peak_add_up_to_it(in_place):
    model = tp.load(path("backward"))
    plan = model.plan(in_place=in_place)
    peak = model.peak(plan)
    assert peak.step == plan.live_bytes.index(plan.peak_bytes)
    for sizes in ([buffer.bytes for buffer in peak.buffers], [*peak.by_module.values()], [*peak.by_operator.values()]):
        assert (sum(sizes), sizes) == (plan.peak_bytes, sorted(sizes, reverse=True))


def test_layers_are_one_group_of_the_peak(command, tmp_path):
    nodes = " ".join(f'["/layers.{at}/act/Relu"] r{at} = Relu(x)' for at in range(7))
    text = f"(float[16] x) => (float[112] y) {{ {nodes} y = Concat<axis = 0>(r0, r1, r2, r3, r4, r5, r6) }}"
    onnx.save(parse(text), tmp_path / "model.onnx")
    model = tp.load(tmp_path / "model.onnx")
    peak = model.peak(model.plan())
    assert (peak.by_module, peak.by_operator) == ({"layers.*.act": 448, "": 448}, {"Relu": 448, "Concat": 448})
    assert "448 B  50%  layers.*.act\n" in command("plan", tmp_path / "model.onnx")[1]


def test_the_typed_parts_of_a_plan_are_those_of_its_json():
    plan = tp.load(path("masked")).plan({"x": (64, 8)}, in_place=True)
    document = json.loads(plan.to_json())
    assert plan.buffers == tuple(tp.Buffer(**buffer) for buffer in document["buffers"])
    assert (plan.sizes, plan.footprint._asdict()) == (document["sizes"], document["footprint"])
    for name, placed in document["values"].items():
        fields = {key: tuple(it) if isinstance(it, list) else it for key, it in placed.items()}
        assert plan.values[name] == tp.Placement(**fields, offset=plan.values[name].offset)


def test_plan_writes_the_model_in_its_order(command, tmp_path):
    text = "(float[256] x) => (float[1] y) { a = Relu(x) b = Neg(x) c = ReduceSum(a) d = ReduceSum(b) y = Add(c, d) }"
    onnx.save(parse(text), tmp_path / "model.onnx")
    assert command("plan", tmp_path / "model.onnx", "--write", tmp_path / "out.onnx")[0] == 0
    before, after = (tp.load(tmp_path / name).plan(order="file").peak_bytes for name in ("model.onnx", "out.onnx"))
    assert (before, after) == (2112, 1152)


@pytest.mark.parametrize("flag", ["--html", "--csv", "--write"])
def test_two_outputs_cannot_share_a_file(command, tmp_path, flag):
    assert command("plan", path("mlp"), "--output", tmp_path / "out", flag, tmp_path / "out")[0] == 2
    assert not list(tmp_path.iterdir())

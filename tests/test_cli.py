"""The commands `plan`, `verify`, `shapes` and `fit`, as a user calls them."""

import json
import subprocess
import sys

import pytest
from archives import path
from onnx_graphs import parse

import tensorplan as tp


def test_plan_shows_sizes_memory_the_peak_and_what_it_leaves_out(command):
    status, out, err = command("plan", path("transformer"), "--shape", "input_ids=4,512")
    arena = tp.load(path("transformer")).plan({"input_ids": (4, 512)}).arena_bytes
    assert (status, err) == (0, "")
    for part in (
        "input_ids  (4, 512)",
        f"{arena:,}  equal to the lower bound",
        "Peak:",
        "in layers.",
        "kernel workspace",
    ):
        assert part in out


@pytest.mark.parametrize("shape", ["x=4,8", "x=4x8", "x=(4, 8)", "x=[4,8]", " x = 4, 8,", "*=2*2,min(8,9)"])
def test_a_shape_can_be_written_as_people_do(command, shape):
    assert json.loads(command("plan", path("mlp"), "--shape", shape, "--json")[1])["values"]["x"]["shape"] == [4, 8]


def test_returned_copies_of_a_cache_are_pointed_out(command):
    assert "--write-back takes those out" in command("plan", path("static_cache"))[1]
    assert "--write-back" not in command("plan", path("static_cache"), "--write-back")[1]


def test_cases_stand_side_by_side_with_their_growth(command):
    words = ["plan", path("kv_cache"), "--shape", "input_ids=1,S", "--shape", "cache_*=1,2,P,4", "--growth", "P"]
    words += ["--case", "prefill:S=64,P=0", "--case", "decode:S=1,P=64"]
    found = json.loads(command(*words, "--json")[1])
    assert [plan["sizes"]["shapes"]["mask"] for plan in found["cases"].values()] == [[1, 64], [1, 65]]
    assert found["growth"]["P"]["decode"]["inputs"] == 132
    assert command(*words)[1].splitlines()[1].split() == ["prefill", "decode"]


def test_verify_accepts_a_saved_plan_and_names_the_fault_in_a_damaged_one(command, tmp_path):
    saved = tmp_path / "plan.json"
    command("plan", path("mlp"), "--output", saved)
    assert command("verify", path("mlp"), saved)[0] == 0
    assert command("verify", path("convnet"), saved)[0] == 1
    plan = json.loads(saved.read_text())
    plan["buffers"][1]["offset"] = plan["buffers"][0]["offset"]
    saved.write_text(json.dumps(plan), encoding="utf-8-sig")
    status, out, err = command("verify", path("mlp"), saved, "--json")
    assert (status, json.loads(out)["valid"]) == (1, False)
    assert "buffer 1 (relu) overlaps buffer 0 (linear)" in err


def test_a_plan_with_only_the_basic_keys_can_be_verified(command, tmp_path):
    plan = json.loads(command("plan", path("mlp"), "--shape", "x=7,8", "--json")[1])
    basic = {key: plan[key] for key in ("order", "arena_bytes", "peak_bytes")}
    basic["buffers"] = [{key: it[key] for key in ("offset", "bytes", "values")} for it in plan["buffers"]]
    basic["values"] = {name: {"dtype": it["dtype"], "shape": it["shape"]} for name, it in plan["values"].items()}
    (tmp_path / "plan.json").write_text(json.dumps(basic))
    assert command("verify", path("mlp"), tmp_path / "plan.json")[0] == 0


def test_an_output_never_replaces_the_model(command, tmp_path):
    model = tmp_path / "model.pt2"
    model.write_bytes(path("mlp").read_bytes())
    for flag in ("--output", "--html", "--csv"):
        assert command("plan", model, flag, model)[0] == 2
    assert (model.read_bytes(), list(tmp_path.iterdir())) == (path("mlp").read_bytes(), [model])


def test_shapes_lists_guards_and_says_which_node_lost_a_shape(command):
    assert "guard: input_ids.shape[1] <= 512" in command("shapes", path("transformer"))[1]
    _, out, err = command("shapes", path("custom_op"), "--no-recorded")
    assert "lost at node 3 (blend, fixtures.blend.default)" in out
    assert err.startswith("warning: fixtures.")


def test_fit_prints_the_size_and_whether_it_is_proved(command):
    words = ["fit", path("mlp"), "--budget", "2KiB", "--shape", "x=B,8"]
    assert command(*words)[1].startswith("B = 16 fits in 2.00 KiB, counting only the arena (2.00 KiB) and not ")
    assert command(*words)[1].splitlines()[0].endswith("It is proved largest.")
    assert json.loads(command(*words, "--json")[1])["plan"]["values"]["x"]["shape"] == [16, 8]


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["plan", "missing.pt2"], 1, "missing.pt2"),
        (["plan", path("everything.pt")], 1, "torch.export.save"),
        (["plan", path("mlp"), "--shape", "y=1"], 1, "the inputs are x"),
        (["plan", path("mlp"), "--shape", "4,8"], 2, "NAME=VALUE"),
        (["plan", path("mlp"), "--shape", "x=4x8,8"], 2, "is not a size"),
        (["plan", path("mlp"), "--shape", "x=4,8", "--shape", "x=5,8"], 2, "twice"),
        (["plan", path("mlp"), "--limit", "nodes=2"], 1, "nodes=2"),
        (["plan", path("mlp"), "--limit", "self=2"], 2, "self"),
        (["plan", path("mlp"), "--program", "\udcff"], 2, "not valid text"),
        (["verify", path("mlp"), "a\0b"], 2, "not a path"),
        (["fit", path("mlp"), "--budget", "lots", "--shape", "x=B,8"], 2, "not a byte count"),
        (["verify", path("mlp"), path("mlp")], 1, "UTF-8"),
        (["shapes", path("mlp"), "--write", "out.onnx"], 2, "only an ONNX model"),
    ],
)
def test_a_failure_has_its_status_and_a_message_on_standard_error(command, words, status, message):
    found, out, err = command(*words)
    assert (found, out) == (status, "")
    assert message in err


@pytest.mark.parametrize("words", [["plan"], ["plan", "--json"], ["shapes"]])
def test_names_from_a_model_cannot_drive_the_terminal(command, tmp_path, words):
    model = parse("(float[4] x) => (float[4] y) { y = Relu(x) }")
    model.graph.node[0].output[0] = model.graph.output[0].name = "\x1b[2J\x9b\n[red]y"
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    out = command(*words, tmp_path / "model.onnx")[1]
    assert "[red]y" in out
    assert out.replace("\n", "").isprintable()


def test_planning_imports_no_framework_and_no_numpy():
    heavy = "{'numpy', 'torch', 'onnx', 'rich'}"
    script = f"import sys; from tensorplan.cli import main; main(sys.argv[1:]); assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script, "plan", path("mlp")], check=True, capture_output=True)

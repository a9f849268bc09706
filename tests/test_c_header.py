"""Plans as C headers."""

import re
import shutil
import subprocess

import pytest
from archives import path

import tensorplan as tp

CAMERA = path("camera.tflite")


def macros(header):
    pairs = re.findall(r"^#define (\w+) (\d+)$", header, re.MULTILINE)
    assert len(dict(pairs)) == len(pairs)
    return {name: int(value) for name, value in pairs}


def test_the_command_writes_the_arena_and_each_input_and_output(command, tmp_path):
    assert command("plan", CAMERA, "--header", tmp_path / "camera.h")[0] == 0
    plan = tp.load(CAMERA).plan()
    assert macros((tmp_path / "camera.h").read_text()) == {
        "CAMERA_ARENA_SIZE": 55296,
        "CAMERA_ARENA_ALIGNMENT": 16,
        "CAMERA_INPUT_IMAGE_OFFSET": plan.values["image"].offset,
        "CAMERA_INPUT_IMAGE_BYTES": 96 * 96 * 3,
        "CAMERA_OUTPUT_SCORES_OFFSET": plan.values["scores"].offset,
        "CAMERA_OUTPUT_SCORES_BYTES": 4,
    }


@pytest.mark.parametrize("inputs_in_arena", [False, True])
def test_only_a_tensor_in_the_arena_has_an_offset(inputs_in_arena):
    model = tp.load(path("attention.onnx"))
    found = macros(model.c_header(model.plan({"x": (2, 8, 16)}, inputs_in_arena=inputs_in_arena)))
    assert found["MODEL_INPUT_X_BYTES"] == 2 * 8 * 16 * 4
    assert ("MODEL_INPUT_X_OFFSET" in found) == inputs_in_arena


def test_names_become_safe_and_distinct_identifiers(tmp_path):
    names = ["a/b:0", "a.b_0", "*/ #error \\", "\u732b", "??/\n"]
    builder = tp.GraphBuilder("onnx", 21)
    inputs = [builder.input(name, "float32", (4,)) for name in names]
    model = builder.build(builder.call("Sum", *inputs))
    header = model.c_header(model.plan(inputs_in_arena=True), "2 fast")
    stems = [name.removeprefix("MODEL_2_FAST_INPUT_") for name in macros(header) if re.search("INPUT.*OFFSET", name)]
    assert stems == ["A_B_0_OFFSET", "A_B_0_1_OFFSET", "ERROR_OFFSET", "3_OFFSET", "4_OFFSET"]
    if compiler := shutil.which("cc"):
        (tmp_path / "use.c").write_text(f"{header}char arena[MODEL_2_FAST_ARENA_SIZE];\n")
        subprocess.run([compiler, "-std=c89", "-pedantic", "-Werror", "-fsyntax-only", tmp_path / "use.c"], check=True)


def test_a_plan_that_is_incomplete_or_another_models_is_refused():
    builder = tp.GraphBuilder("onnx", 21)
    model = builder.build(builder.call("Range", *(builder.input(name, "int64", ()) for name in "abc")))
    with pytest.raises(tp.PlanError, match="incomplete"):
        model.c_header(model.plan())
    with pytest.raises(tp.PlanError):
        model.c_header(tp.load(CAMERA).plan())

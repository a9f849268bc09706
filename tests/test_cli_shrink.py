"""`tensorplan shrink`, and what other commands say of it."""

import json
import math

import numpy as np
import onnx
import pytest
from onnx_graphs import load, parse
from report_pages import Page

import tensorplan as tp
from tensorplan._measure.compare import _difference

# Each layer widens 4,096 rows from 64 to 1,024 elements, which takes 16 MiB twice over.
LAYER = """["/layers.{at}/mlp/up/MatMul"] u{at} = MatMul(x{at}, up) ["/layers.{at}/mlp/act/Tanh"] t{at} = Tanh(u{at})
    ["/layers.{at}/mlp/down/MatMul"] d{at} = MatMul(t{at}, down) x{next} = Softmax<axis = 0>(d{at})"""
SIZES = "--shape=x0=4096,64"


def layers(factor=1):
    nodes = " ".join(LAYER.format(at=at, next=at + 1) for at in range(3))
    model = parse(f"(float[rows, 64] x0) => (float[rows, 64] x3) {{ {nodes} }}")
    weights = np.random.default_rng(0).standard_normal((64, 1024), np.float32) * np.float32(factor)
    model.graph.initializer.extend(map(onnx.numpy_helper.from_array, (weights, weights.T), ("up", "down")))
    return model


@pytest.fixture
def source(tmp_path):
    onnx.save(layers(0.1), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


@pytest.fixture
def output(tmp_path):
    return tmp_path / "small.onnx"


def test_it_writes_a_smaller_model_and_shows_repeated_regions_once(command, source, output):
    status, out, _ = command("shrink", source, SIZES, "--output", output, "--html", output.with_suffix(".html"))
    arena = tp.load(output).plan({"x0": (4096, 64)}).arena_bytes
    assert (status, arena < 8 * 2**20) == (0, True)
    assert [line.split()[:3] for line in out.splitlines() if "mlp" in line] == [["layers.*.mlp", "3", "0"]]
    data = Page(output.with_suffix(".html").read_text()).data
    assert (data["before"]["arena"], data["arena"]) == (32 * 2**20, arena)


def test_check_reports_real_peaks_and_the_difference(command, source, output):
    found = json.loads(command("shrink", source, SIZES, "--output", output, "--check", "--threads=1", "--json")[1])
    check = found["check"]
    assert (check["fault"], check["difference"] <= 1e-4, len(found["regions"]), output.exists()) == (
        None,
        True,
        3,
        True,
    )
    assert check["after"]["peak_bytes"] < check["before"]["peak_bytes"] / 2


@pytest.mark.parametrize("fault", ["results differ", "peak rises"])
def test_a_failed_check_writes_nothing(command, source, output, monkeypatch, fault):
    sizes = {"x0": (4096, 64)}
    original = tp.load(source)
    stand_in = load(layers(0.2 if fault == "results differ" else 0.1))
    if fault == "peak rises":
        source = source.with_name("shrunk.onnx")
        original.shrink(sizes).model.save(source)
    wrong = tp.Shrunk(stand_in, stand_in.plan(sizes), tp.load(source).plan(sizes), (), 0.0, None)
    monkeypatch.setattr(tp.Model, "shrink", lambda *_, **__: wrong)
    status, _, err = command("shrink", source, SIZES, "--output", output, "--check", "--threads=1")
    assert (status, fault in err, output.exists()) == (1, True, False), err


@pytest.mark.parametrize(
    ("expected", "found", "difference"),
    [
        ([4.0, np.nan, -np.inf], [5.0, np.nan, -np.inf], 0.25),
        ([4.0, 1.0], [4.0, np.nan], math.inf),
        ([1000], [1001], math.inf),
        ([1.0], [1.0, 1.0], math.inf),
        ([], [], 0),
    ],
)
def test_only_rounding_gives_a_finite_difference(expected, found, difference):
    assert _difference(np.array(expected), np.array(found)) == difference


def test_a_budget_that_no_rewrite_meets_writes_nothing(command, source, output):
    status, _, err = command("shrink", source, SIZES, "--output", output, "--budget=1KiB")
    assert (status, "no rewrite fits" in err, output.exists()) == (1, True, False)


def test_a_model_that_cannot_gain_is_written_with_the_reason(command, source, output):
    status, out, _ = command("shrink", source, SIZES, "--output", output, "--budget=1GiB")
    assert (status, "left as it is" in out, len(tp.load(output).graph.nodes)) == (0, True, 12)


@pytest.mark.parametrize("flags", [["--threads=1"], ["--extra-work=-1%"], ["--html=SOURCE"], ["--output=SOURCE"]])
def test_a_wrong_call_changes_no_file(command, source, output, flags):
    before = source.read_bytes()
    words = [flag.replace("SOURCE", str(source)) for flag in flags]
    assert command("shrink", source, SIZES, "--output", output, *words)[0] == 2
    assert (source.read_bytes(), output.exists()) == (before, False)


def test_a_failure_to_fit_suggests_shrinking_only_where_it_helps(command, source):
    assert "`tensorplan shrink` lowers the arena" in command("plan", source, SIZES, "--budget=16MiB")[2]
    assert "shrink" not in command("plan", source, SIZES, "--budget=1MiB")[2]
    assert "`tensorplan shrink` lowers" in command("fit", source, "--shape=x0=4096*B,64", "--budget=16MiB")[2]

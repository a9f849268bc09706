"""`measure` and `fit --runtime`: real runs in a child process, on models whose memory is known beforehand."""

import dataclasses
import json
import os
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import pytest
from archives import path
from onnx import numpy_helper
from onnx_graphs import load, parse

import tensorplan as tp
from tensorplan._measure import fit, memory, process, runtimes
from tensorplan._measure.inputs import make_inputs

MIB = 2**20
linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux counts a peak exactly")

# A row of the product takes 1 MiB, and so does one of its softmax.
OUTER = """(float[batch, 512, 1] x) => (float[batch, 512, 1] y) {
    t = Transpose<perm = [0, 2, 1]>(x) p = MatMul(x, t) s = Softmax(p) y = MatMul(s, x) }"""
ENDLESS = """(float[1] x, int64 n) => (float[1] y) { most = Constant<value = int64 {9000000000000}>()
    trips = Mul(most, n)
    y = Loop(trips, , x) <body = b (int64 i, bool c, float[1] v) => (bool d, float[1] w) {
    d = Identity(c) w = Neg(v) }> }"""
LOOKUP = """(int64[batch, 9] ids, int64[batch, 9] attention_mask, int32[batch, 9] position_ids, int64[batch] lengths,
    float[1] speed, uint8[batch, 64] pixels, int64[1] other) => (float[batch, 9, 2] y)
    <float[3, 2] table = {1, 2, 3, 4, 5, 6}> { c = Cast<to = 6>(ids) y = Gather(table, c) }"""


@pytest.fixture
def saved(tmp_path):
    def save(text):
        onnx.save(parse(text), tmp_path / "model.onnx")
        return tmp_path / "model.onnx"

    return save


@linux
def test_the_peak_is_that_of_the_later_runs_and_options_lower_it(saved):
    found = tp.load(saved(OUTER)).measure({"x": (32, 512, 1)}, threads=1)
    assert found.plan.arena_bytes == pytest.approx(64 * MIB, rel=0.01)
    assert found.input_bytes == 32 * 512 * 4
    assert [list(other.session_options.values()) for other in found.alternatives] == [[False] * n for n in (1, 2, 3)]
    bare = found.alternatives[-1]
    # ONNX Runtime computes the softmax in place.
    assert bare.peak_bytes == pytest.approx(32 * MIB, rel=0.05)
    assert found.peak_bytes > 1.3 * bare.peak_bytes
    assert min(found.seconds, found.cpu_seconds, found.load_seconds) > 0


@linux
@pytest.mark.parametrize("external", [False, True])
def test_weights_count_as_loaded_whether_they_are_copied_or_mapped(tmp_path, external):
    model = parse("(float[1] x) => (float[1] y) { p = Mul(x, w) y = ReduceSum(p) }")
    model.graph.initializer.append(numpy_helper.from_array(np.ones(8 * MIB, np.float32), "w"))
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=external)
    found = tp.load(tmp_path / "model.onnx").measure(threads=1, alternatives=False)
    assert 32 * MIB <= found.loaded_bytes < 40 * MIB


@linux
def test_the_command_prints_lines_that_set_the_options(command, saved):
    import onnxruntime

    status, out, _ = command("measure", saved(OUTER), "--shape", "x=32x512x1", "--threads", "1")
    names = {"onnxruntime": onnxruntime, "path": saved(OUTER)}
    exec("\n".join(line.strip() for line in out.partition("times the time:\n")[2].splitlines()), names)
    assert (status, names["session"].get_session_options().enable_mem_pattern) == (0, False)


def test_a_model_without_a_file_is_measured_too():
    model = load(OUTER)
    assert model.measure({"x": (2, 512, 1)}, alternatives=False).input_bytes == 4096


def test_made_inputs_suit_their_use():
    model = load(LOOKUP)
    made = make_inputs(model, model.plan(dims={"batch": 8}))
    assert set(made["ids"].flat) == {0, 1, 2}
    assert made["attention_mask"].all()
    assert (made["position_ids"].dtype, made["position_ids"][7].tolist()) == (np.int32, list(range(9)))
    assert made["pixels"].max() > 200
    assert (made["lengths"].tolist(), made["speed"].tolist(), made["other"].tolist()) == ([9] * 8, [1], [1])


def test_given_inputs_set_the_sizes_and_reach_the_runtime(command, saved, tmp_path):
    words = ["measure", saved(LOOKUP), "--inputs", tmp_path / "inputs.npz", "--no-alternatives", "--json"]
    np.savez(tmp_path / "inputs.npz", ids=np.zeros((5, 9), np.int32))
    assert json.loads(command(*words)[1])["plan"]["sizes"]["dims"]["batch"] == 5
    for arrays, status, message in [
        ({"ids": np.full((5, 9), 7)}, 1, "indices element out of data bounds, idx=7"),
        ({"ids": np.zeros((5, 9))}, 2, "takes int64, but is given float64"),
        ({"idz": np.zeros(1)}, 2, "no input 'idz'"),
        ({"ids": np.array([{}])}, 1, "does not hold arrays"),
    ]:
        np.savez(tmp_path / "inputs.npz", **arrays)
        found, _, err = command(*words)
        assert (found, message in err) == (status, True), err


def test_outputs_come_back_as_arrays(saved):
    model = tp.load(saved(LOOKUP))
    inputs = make_inputs(model, model.plan(dims={"batch": 2}))
    outputs = []
    process.runner_for(model).run(model.files, inputs, outputs=outputs)
    np.testing.assert_array_equal(outputs, [np.arange(1, 7).reshape(3, 2)[inputs["ids"]]])


def test_a_child_that_runs_too_long_is_stopped(saved):
    with pytest.raises(tp.RunError, match="timeout of 1 s"):
        tp.load(saved(ENDLESS)).measure(timeout=1, threads=1)


def test_a_child_is_stopped_at_its_cap(saved):
    model = tp.load(saved(OUTER))
    with pytest.raises(tp.RunError, match=r"more than 200\.00 MiB"):
        process.runner_for(model).run(model.files, {"x": np.ones((400, 512, 1), np.float32)}, cap=200 * MIB)


@linux
@pytest.mark.parametrize(("target", "status", "message"), [("parent", 130, "interrupted"), ("child", 1, "SIGKILL")])
def test_an_interrupt_or_a_kill_leaves_a_message_and_nothing_else(saved, tmp_path, target, status, message):
    words = [sys.executable, "-m", "tensorplan", "measure", saved(ENDLESS), "--threads=1", "--timeout=60"]
    environment = os.environ | {"TMPDIR": str(tmp_path), "ORT_DISABLE_TELEMETRY": "0"}
    # A shell's background job ignores SIGINT, and its children would too.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True, env=environment, preexec_fn=heed) as parent:
        children = Path(f"/proc/{parent.pid}/task/{parent.pid}/children")
        while not (child := children.read_text().strip()) or b"-P\0" not in Path(f"/proc/{child}/cmdline").read_bytes():
            assert parent.poll() is None
            time.sleep(0.02)
        settings = Path(f"/proc/{child}/environ").read_bytes().split(b"\0")
        os.kill(*((parent.pid, signal.SIGINT) if target == "parent" else (int(child), signal.SIGKILL)))
        assert message in parent.stderr.read()
    assert parent.returncode == status
    assert b"ORT_DISABLE_TELEMETRY=1" in settings
    assert not Path(f"/proc/{child}").exists()
    assert not list(tmp_path.glob("tensorplan-*"))


def test_a_missing_runtime_gives_the_command_that_installs_it(command, saved, monkeypatch):
    monkeypatch.setattr(runtimes, "find_spec", lambda name: None)
    assert command("measure", saved(OUTER)) == (
        1,
        "",
        "error: ONNX Runtime is not installed: pip install onnxruntime\n",
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["measure", "--threads=0"], "threads must be"),
        (["measure", "--timeout=0"], "timeout must be"),
        (["measure", "--session-option=enable_profiling=true"], "the options that can are enable_mem_pattern"),
        (["fit", "--budget=1GB", "--runtime=torch"], "choose onnxruntime"),
        (["fit", "--budget=1GB", "--threads=2"], "need a runtime"),
    ],
)
def test_a_wrong_setting_is_refused(command, saved, words, message):
    status, _, err = command(*words, saved(OUTER))
    assert (status, message in err) == (2, True), err


def test_sampling_sees_a_peak_that_has_passed():
    pytest.importorskip("psutil")
    sampled = memory.Sampled()
    sampled.start()
    block = np.ones(64 * MIB, np.uint8)
    time.sleep(0.5)
    del block
    assert sampled.peak() == pytest.approx(64 * MIB, rel=0.1)
    assert sampled.available() > sampled.resident(os.getpid()) > 0


@linux
def test_the_answer_of_fit_really_fits_and_a_fifth_more_does_not(command, saved):
    words = ["fit", saved(OUTER), "--budget=100MiB", "--runtime=onnxruntime", "--threads=1", "--json"]
    _, out, err = command(*words)
    found = json.loads(out)
    model = tp.load(saved(OUTER))
    at, above = (
        model.measure(dims={"batch": size}, threads=1, alternatives=False).total_bytes
        for size in (found["size"], found["size"] * 6 // 5 + 1)
    )
    assert at <= 100 * MIB < above
    assert (found["variable"], found["proved"]) == ("batch", False)
    assert len(found["runs"]) == err.count("takes") <= 8


class Scripted(process.Runner):
    """A runtime whose memory is a function of the batch."""

    def run(self, files, inputs, *, cap, **_):
        peak = self.need(len(inputs["x"]))
        if peak > cap:
            raise process.OverCapError("stopped")
        blank = dict.fromkeys((field.name for field in dataclasses.fields(process.Run)), 0)
        return process.Run(**blank | {"loaded_bytes": 50 * MIB, "peak_bytes": int(peak)})


def search(saved, need, budget, size="B"):
    runner = type("Runner", (Scripted,), {"need": staticmethod(need)})(runtimes.RUNTIMES["onnxruntime"])
    call = {"shapes": {"x": (size, 512, 1)}, "dims": None, "bounds": None}
    return fit.Search(tp.load(saved(OUTER)), budget, runner, call).run()


@pytest.mark.parametrize(
    "need",
    [
        pytest.param(lambda batch: 1.5 * MIB * batch, id="below the plan"),
        pytest.param(lambda batch: 10 * MIB * batch, id="five times the plan"),
        pytest.param(lambda batch: 150 * MIB * batch, id="far above the plan"),
        pytest.param(lambda batch: MIB * batch**2 / 4, id="workspace that grows faster"),
        pytest.param(lambda batch: 200 * MIB + 2 * MIB * batch, id="a fixed cost"),
        pytest.param(lambda batch: 3 * MIB * 2 ** (batch - 1).bit_length(), id="steps"),
    ],
)
@pytest.mark.parametrize("budget", [300 * MIB, 700 * MIB, 1024 * MIB])
def test_eight_runs_come_within_a_tenth_of_the_largest_size(saved, need, budget):
    largest = max(batch for batch in range(1, 1000) if 50 * MIB + need(batch) <= budget)
    found = search(saved, need, budget)
    assert 0.9 * largest <= found.fit.size <= largest
    assert len(found.trials) <= 8


def test_a_larger_size_that_takes_less_is_found_and_the_gap_is_named(saved):
    found = search(saved, lambda batch: MIB * batch * (8 if batch < 66 else 6.5), 512 * MIB)
    assert (found.fit.size, len(found.trials) <= 8) == (70, True)
    assert "B = 58 takes more, and does not fit" in found.warnings[0]


def test_when_the_smallest_size_is_too_large_the_error_has_its_figures(saved):
    with pytest.raises(tp.NoFitError, match=r"B = 1, ONNX Runtime takes 80\.00 MiB, of which the loaded model is 50"):
        search(saved, lambda batch: 30 * MIB * batch, 64 * MIB)


@linux
def test_a_program_is_measured_and_fitted_in_pytorch(tmp_path):
    torch = pytest.importorskip("torch")

    class Outer(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.table = torch.nn.Embedding(5, 1)

        def forward(self, ids, *, extra):
            x = self.table(ids) + extra["shift"].float()
            return (x @ x.mT).softmax(-1) @ x

    example = (torch.zeros(2, 1024, dtype=torch.long),), {"extra": {"shift": torch.ones(1, dtype=torch.bfloat16)}}
    sizes = {"ids": {0: torch.export.Dim("batch")}, "extra": {"shift": None}}
    torch.export.save(torch.export.export(Outer(), *example, dynamic_shapes=sizes), tmp_path / "outer.pt2")
    model = tp.load(tmp_path / "outer.pt2")
    found = model.fit("256MiB", {"ids": ("B", 1024)}, runtime="torch", threads=1)
    above = model.measure({"ids": (found.size * 6 // 5 + 1, 1024)}, threads=1)
    assert found.bytes <= 256 * MIB < above.total_bytes
    assert above.peak_bytes == pytest.approx(above.plan.arena_bytes, rel=0.05)


def test_a_program_of_several_is_chosen_by_name():
    pytest.importorskip("torch")
    model = tp.load(path("two_programs"), "encoder")
    assert model.measure(threads=1).input_bytes == model.plan().footprint.inputs

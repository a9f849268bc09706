"""The files that saving makes: whole or absent, never over an input, with external data beside them."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from archives import path
from onnx_graphs import parse, run_optimised

import tensorplan as tp

MLP = path("mlp.onnx")
PT2 = path("transformer")


def listing(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()}


def weights(file):
    return {name: np.array(array).tobytes() for name, array in tp.load(file).weights.items()}


@pytest.fixture
def external(tmp_path):
    (tmp_path / "in").mkdir()
    onnx.save(
        onnx.load(MLP), tmp_path / "in" / "mlp.onnx", save_as_external_data=True, location="w.data", size_threshold=0
    )
    return tmp_path / "in" / "mlp.onnx"


@pytest.mark.parametrize("source", [MLP, PT2])
def test_no_name_of_the_input_can_be_the_output(source, tmp_path, monkeypatch):
    shutil.copy(source, tmp_path / "own")
    (tmp_path / "soft").symlink_to("own")
    os.link(tmp_path / "own", tmp_path / "hard")
    monkeypatch.chdir(tmp_path)
    model = tp.load("own")
    monkeypatch.chdir(tmp_path.parent)
    for name in ("own", "soft", "hard"):
        with pytest.raises(tp.UsageError, match="is an input"):
            model.save(tmp_path / name)
    assert set(listing(tmp_path).values()) == {source.read_bytes()}


def test_external_data_is_neither_the_output_nor_its_data_file(external):
    before = listing(external.parent)
    for name in ("w.data", "w"):
        with pytest.raises(tp.UsageError, match="is an input"):
            tp.load(external).save(external.with_name(name))
    assert listing(external.parent) == before


@pytest.mark.parametrize("source", [MLP, PT2])
def test_what_is_no_place_for_a_file_is_refused(source, tmp_path):
    model = tp.load(source)
    for file in (tmp_path, "", "a\0b", 3):
        with pytest.raises(tp.UsageError):
            model.save(file)
    with pytest.raises(tp.FileError, match="absent"):
        model.save(tmp_path / "absent" / "out")


def test_a_relative_name_is_written_and_a_replaced_file_keeps_its_mode(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tp.load(PT2).save("out")
    Path("out").chmod(0o640)
    tp.load(MLP).save("out")
    assert (listing(tmp_path), Path("out").stat().st_mode & 0o777) == ({"out": MLP.read_bytes()}, 0o640)


@pytest.mark.parametrize("kind", ["onnx", "external", "pt2"])
def test_a_write_that_fails_leaves_the_earlier_files(kind, external, tmp_path):
    resource = pytest.importorskip("resource")
    earlier = {"out": b"model", "out.data": b"data"}
    for name, content in earlier.items():
        (tmp_path / name).write_bytes(content)
    source = {"onnx": MLP, "external": external, "pt2": PT2}[kind]
    failed = subprocess.run(
        [sys.executable, "-B", "-c", "import sys, tensorplan; tensorplan.load(sys.argv[1]).save('out')", source],
        cwd=tmp_path,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
        capture_output=True,
        text=True,
    )
    assert failed.stderr.startswith("Traceback")
    assert "FileError: out" in failed.stderr
    assert listing(tmp_path) == earlier


def test_external_data_follows_the_model_to_another_folder(external, tmp_path):
    tp.load(external).rename("x", "renamed").save(tmp_path / "out.onnx")
    shutil.rmtree(external.parent)
    assert set(listing(tmp_path)) == {"out.onnx", "out.onnx.data"}
    assert weights(tmp_path / "out.onnx") == weights(MLP)
    onnx.checker.check_model(tmp_path / "out.onnx")
    assert run_optimised(tmp_path / "out.onnx", {"renamed": np.ones((3, 16), "f")})[0].shape == (3, 4)


def test_tied_external_tensors_stay_tied_wherever_they_are(tmp_path):
    proto = parse(
        "(float[2] x) => (float[2] y) <float[2] a = {0, 0}, float[2] b = {0, 0}> { c = local.f(a)  y = Sum(x, b, c) }",
        "f(v) => (r) { k = Constant<value = float[2] {0, 0}>()  r = Mul(v, k) }",
    )
    (tmp_path / "w").write_bytes(np.arange(6, dtype="f").tobytes())
    tensors = [*proto.graph.initializer, proto.functions[0].node[0].attribute[0].t]
    for tensor, offset in zip(tensors, (16, 16, 8), strict=True):
        tensor.ClearField("float_data")
        tensor.data_location = onnx.TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value="w")
        tensor.external_data.add(key="offset", value=str(offset))
    (tmp_path / "in.onnx").write_bytes(proto.SerializeToString())
    tp.load(tmp_path / "in.onnx").save(tmp_path / "out.onnx")
    assert np.fromfile(tmp_path / "out.onnx.data", "f").tolist() == [4, 5, *[0] * 14, 2, 3]
    constant = onnx.load(tmp_path / "out.onnx").functions[0].node[0].attribute[0].t
    assert onnx.numpy_helper.to_array(constant).tolist() == [2, 3]


def test_external_data_that_cannot_be_read_is_named(external, tmp_path):
    with pytest.raises(tp.NoDataError, match="open the model by its path"):
        tp.load(external.read_bytes()).save(tmp_path / "out.onnx")
    os.truncate(external.with_name("w.data"), 10)
    with pytest.raises(tp.FormatError, match=r"w\.data.* has 10 bytes"):
        tp.load(external).save(tmp_path / "out.onnx")
    external.with_name("w.data").unlink()
    with pytest.raises(tp.NoDataError, match=r"w\.data"):
        tp.load(external).save(tmp_path / "out.onnx")
    assert not listing(tmp_path)


def test_a_file_without_a_writer_says_what_to_do(tmp_path):
    old = path("old_layout")
    script = path("everything.pt")
    for file, advice in [(old, "PyTorch 2.8 or earlier.* torch.export.save"), (script, "torch.export.export")]:
        with pytest.raises(tp.UnsupportedError, match=advice):
            tp.load(file).save(tmp_path / "out")
    assert not listing(tmp_path)


def test_shapes_are_not_written_into_the_file_of_another_model():
    model = tp.load(MLP)
    with pytest.raises(tp.UsageError, match="not the file"):
        model._native.onnx_with_shapes(path("convnet.onnx").read_bytes(), model.facts())

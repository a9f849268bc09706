"""ONNX external data: read when needed, and only from inside the model's folder."""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest

import tensorplan as tp

VALUES = np.arange(4, dtype=np.float32)


def save(path, location="data.bin", dims=(4,), twin=False, **entries):
    """A model that adds the external tensor `w` to its input."""
    model = onnx.parser.parse_model('<ir_version: 10, opset_import: ["" : 20]> g (float[1] x) => (y) { y = Add(x, w) }')
    for name in ["w", "twin"] if twin else ["w"]:
        tensor = model.graph.initializer.add(name=name, dims=dims, data_type=1, data_location=onnx.TensorProto.EXTERNAL)
        for key, value in {"location": location, **entries}.items():
            tensor.external_data.add(key=key, value=str(value))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(model.SerializeToString())
    return path


@pytest.fixture
def folder(tmp_path):
    """A model's folder with `data.bin` in it, and `outside.bin` next to the folder."""
    (tmp_path / "model").mkdir()
    VALUES.tofile(tmp_path / "model" / "data.bin")
    VALUES.tofile(tmp_path / "outside.bin")
    return tmp_path / "model"


@pytest.mark.parametrize("one_file", [True, False])
def test_what_onnx_saves_apart_is_read(tmp_path, one_file):
    source = Path(__file__).parent / "fixtures" / "onnx" / "attention.onnx"
    options = {"save_as_external_data": True, "all_tensors_to_one_file": one_file, "size_threshold": 0}
    onnx.save(onnx.load(source), tmp_path / "m.onnx", **options)
    apart, whole = tp.load(tmp_path / "m.onnx").weights, tp.load(source).weights
    assert {name: apart[name].tolist() for name in apart} == {name: whole[name].tolist() for name in whole}


def test_a_model_without_its_data_opens_and_plans(folder):
    model = tp.load(save(folder / "m.onnx", "later.bin"))
    tp.verify(model, model.plan({"x": (1,)}))
    assert any("later.bin" in warning for warning in model.warnings)
    with pytest.raises(tp.NoDataError, match=r"later\.bin"):
        model.weights["w"]
    VALUES.tofile(folder / "later.bin")
    assert model.weights["w"].tolist() == VALUES.tolist()


def test_bytes_have_no_folder(folder, monkeypatch):
    monkeypatch.chdir(folder)
    weights = tp.load(save(folder / "m.onnx").read_bytes()).weights
    with pytest.raises(tp.NoDataError, match="by its path"):
        weights["w"]


def test_the_working_directory_may_change(folder, monkeypatch):
    monkeypatch.chdir(folder)
    weights = tp.load(save(Path("m.onnx"), "./data.bin")).weights
    monkeypatch.chdir(folder.parent)
    assert weights["w"].tolist() == VALUES.tolist()


def test_tensors_that_name_the_same_bytes_are_tied(folder):
    assert tp.load(save(folder / "m.onnx", twin=True)).weights.info("w").tied_to == ("twin",)


def test_a_model_may_pass_four_gigabytes(folder):
    count = 2**30 + 4
    with (folder / "large.bin").open("wb") as file:
        file.seek(64 + (count - 4) * 4)
        file.write(VALUES.tobytes())
    model = tp.load(save(folder / "m.onnx", "large.bin", [count], offset=64, length=count * 4))
    assert model.weights["w"][-4:].tolist() == VALUES.tolist()
    assert model.plan({"x": (1,)}).arena_bytes >= count * 4


@pytest.mark.parametrize("location", ["../outside.bin", "sub/../../outside.bin", "{parent}/outside.bin"])
def test_a_path_that_leaves_the_folder_is_refused(folder, location):
    with pytest.raises(tp.FormatError, match="leaves the model's folder"):
        tp.load(save(folder / "m.onnx", location.format(parent=folder.parent)))


@pytest.mark.parametrize(("target", "location"), [("../outside.bin", "link"), ("..", "link/outside.bin")])
def test_a_link_that_leaves_the_folder_is_refused(folder, target, location):
    (folder / "link").symlink_to(target)
    weights = tp.load(save(folder / "m.onnx", location)).weights
    with pytest.raises(tp.FormatError, match="leaves the model's folder"):
        weights["w"]


def test_a_link_within_the_folder_is_followed(folder):
    (folder / "link").symlink_to("data.bin")
    assert tp.load(save(folder / "m.onnx", "link")).weights["w"].tolist() == VALUES.tolist()


def test_a_hugging_face_cache_works(tmp_path):
    snapshot = tmp_path / "snapshots" / "revision" / "onnx"
    snapshot.mkdir(parents=True)
    save(tmp_path / "blobs" / "aaaa", "model.onnx_data")
    VALUES.tofile(tmp_path / "blobs" / "bbbb")
    VALUES.tofile(tmp_path / "outside.bin")
    (snapshot / "model.onnx").symlink_to("../../../blobs/aaaa")
    (snapshot / "model.onnx_data").symlink_to("../../../blobs/bbbb")
    assert tp.load(snapshot / "model.onnx").weights["w"].tolist() == VALUES.tolist()

    (snapshot / "model.onnx_data").unlink()
    (snapshot / "model.onnx_data").symlink_to("../../../outside.bin")
    with pytest.raises(tp.FormatError, match="leaves the model's folder"):
        tp.load(snapshot / "model.onnx").weights["w"]


def test_a_pipe_is_not_opened(folder):
    os.mkfifo(folder / "pipe")
    with pytest.raises(tp.FormatError, match="not a regular file"):
        tp.load(save(folder / "m.onnx", "pipe")).weights["w"]


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        pytest.param({"offset": 4}, "too few for 16 at offset 4", id="past the end"),
        pytest.param({"offset": 2**64 - 1}, "too few", id="offset that overflows"),
        pytest.param({"offset": -1}, 'offset of its external data is "-1"', id="negative offset"),
        pytest.param({"length": 2**60}, "but its shape needs 16", id="claimed length"),
        pytest.param({"dims": [2**58]}, "too few", id="claimed shape"),
        pytest.param({"location": ""}, "names no file", id="no location"),
    ],
)
def test_a_bad_location_is_refused(folder, entries, cause):
    with pytest.raises(tp.FormatError, match=cause):
        tp.load(save(folder / "m.onnx", **entries)).weights["w"]

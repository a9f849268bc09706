"""ONNX external data: read when needed, and only from inside the model's folder."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from archives import path
from onnx_graphs import parse
from onnx_graphs import save_with_external_data as save

import tensorplan as tp

VALUES = np.arange(4, dtype=np.float32)


@pytest.fixture
def folder(tmp_path):
    """A model's folder with `data.bin` in it, and `outside.bin` next to the folder."""
    (tmp_path / "model").mkdir()
    VALUES.tofile(tmp_path / "model" / "data.bin")
    VALUES.tofile(tmp_path / "outside.bin")
    return tmp_path / "model"


@pytest.mark.parametrize("one_file", [True, False])
def test_what_onnx_saves_apart_is_read(tmp_path, one_file):
    source = path("attention.onnx")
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


@pytest.fixture
def cache(tmp_path):
    """Makes a snapshot in a cache with a shared store of blobs, given where its model and its data really are."""

    def make(model, data):
        snapshot = tmp_path / "models--org--name" / "snapshots" / "revision" / "onnx"
        blobs = tmp_path / "models--org--name" / "blobs"
        for folder in (snapshot, blobs, (tmp_path / data).parent, tmp_path / "blobs"):
            folder.mkdir(parents=True, exist_ok=True)
        (tmp_path / "blobs" / ".huggingface-shared-blobs").write_text("1")
        save(tmp_path / model, "model.onnx_data")
        VALUES.tofile(tmp_path / data)
        for name, blob, real in (("model.onnx", "aaaa", model), ("model.onnx_data", "bbbb", data)):
            if not (blobs / blob).exists():
                (blobs / blob).symlink_to(f"../../{real}")
            (snapshot / name).symlink_to(f"../../../blobs/{blob}")
        return snapshot / "model.onnx"

    return make


@pytest.mark.parametrize("model", ["blobs/aa/aaaa", "models--org--name/blobs/aaaa"])
@pytest.mark.parametrize("data", ["blobs/bb/bbbb", "models--org--name/blobs/bbbb"])
def test_hugging_faces_shared_blobs_are_read(cache, tmp_path, model, data):
    file = cache(model, data)
    (tmp_path / "mine").mkdir()
    for name in ("model.onnx", "model.onnx_data"):
        (tmp_path / "mine" / name).symlink_to(file.with_name(name))
    for opened in map(
        tp.load, (file, tmp_path / "mine" / "model.onnx", save(file.with_name("copy"), "model.onnx_data"))
    ):
        assert (opened.warnings, opened.weights["w"].tolist()) == ([], VALUES.tolist())


@pytest.mark.parametrize("data", ["token", "other/bb/bbbb", "models--org--other/blobs/bbbb", "blobs/bb/deeper/bbbb"])
def test_a_blob_that_links_elsewhere_is_refused(cache, data):
    with pytest.raises(tp.FormatError, match="leaves the model's folder"):
        tp.load(cache("blobs/aa/aaaa", data)).weights["w"]


def test_a_store_without_its_marker_is_refused(cache, tmp_path):
    file = cache("blobs/aa/aaaa", "blobs/bb/bbbb")
    (tmp_path / "blobs" / ".huggingface-shared-blobs").unlink()
    with pytest.raises(tp.FormatError, match="leaves the model's folder"):
        tp.load(file).weights["w"]


def test_a_length_of_zero_is_that_of_the_shape(folder):
    assert tp.load(save(folder / "m.onnx", length=0)).weights["w"].tolist() == VALUES.tolist()


def test_a_file_that_is_cut_short_is_named_once_when_the_model_opens(folder):
    [warning] = tp.load(save(folder / "m.onnx", offset=4, twin=True)).warnings
    assert '"data.bin" has 16 bytes, too few' in warning


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on address space")
def test_a_shape_is_read_from_a_file_that_is_too_large_to_map(folder):
    model = parse("(float[4, 8] x) => (y) { y = Reshape(x, s) }")
    shape = model.graph.initializer.add(name="s", dims=[2], data_type=7, data_location=onnx.TensorProto.EXTERNAL)
    shape.external_data.add(key="location", value="large.bin")
    (folder / "m.onnx").write_bytes(model.SerializeToString())
    np.int64([2, 16]).tofile(folder / "large.bin")
    os.truncate(folder / "large.bin", 3 << 30)
    script = """import resource, tensorplan; resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
print(tensorplan.load("m.onnx").plan().values["y"].shape)"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=folder, text=True) == "(2, 16)\n"


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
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

"""Reading .pt2 archives: real exports, and the same ones as people pack them again."""

import json
import zipfile

import numpy as np
import onnx
import pytest
from archives import FOLDER, GRAPH, edited, entries, graph, packed, path

import tensorplan as tp

SINGLE = sorted(file.stem for file in FOLDER.glob("*.pt2") if file.stem not in ("two_programs", "old_layout"))


def hint(size):
    return (size["as_expr"]["hint"] or {}).get("as_int")


def contents(model):
    weights = {name: (model.weights.info(name)[:8], model.weights[name].tobytes()) for name in model.weights}
    values = {name: (value.dtype, str(value.shape), str(value.strides)) for name, value in model.graph.values.items()}
    return model.signature, weights, model.weights.ties, values, list(model.warnings)


@pytest.mark.parametrize("name", SINGLE)
def test_shapes_at_the_examples_sizes_are_the_recorded_ones(name):
    model = tp.load(path(name))
    assert (model.format, list(model.warnings)) == ("pt2", [])
    planned = json.loads(model.plan().to_json())["values"]
    for value, meta in graph(json.loads(entries(name)[GRAPH]))["tensor_values"].items():
        shape = model.graph.values[value].shape
        # A slice that clamps at size 1 is recorded as static and is not; at the example's sizes the two agree.
        assert len(shape) == len(meta["sizes"])
        recorded = [size["as_int"] if "as_int" in size else hint(size) for size in meta["sizes"]]
        assert None in recorded or planned[value]["shape"] == recorded


def reformatted(files, **style):
    return files | {GRAPH: json.dumps(json.loads(files[GRAPH]), **style)}


REPACKED = {
    "as it is": lambda files: packed(files),
    "deflated": lambda files: packed(files, method=zipfile.ZIP_DEFLATED),
    "with no root folder": lambda files: packed(files, root=""),
    "in a second folder": lambda files: packed(files, root="download/model/"),
    "with backslashes": lambda files: packed({name.replace("/", "\\"): files[name] for name in files}, root="m\\"),
    "by a desktop": lambda files: packed(
        {"m/": b"", "__MACOSX/m/._models": b"x", ".DS_Store": b"x"} | {f"m/{name}": files[name] for name in files}, ""
    ),
    "indented": lambda files: packed(reformatted(files, indent=2)),
    "with sorted keys": lambda files: packed(reformatted(files, sort_keys=True)),
    "without spaces": lambda files: packed(reformatted(files, separators=(",", ":"))),
    "with a byte order mark": lambda files: packed(files | {GRAPH: b"\xef\xbb\xbf" + files[GRAPH]}),
}


@pytest.mark.parametrize("name", ["transformer", "control"])
@pytest.mark.parametrize("how", REPACKED)
def test_an_archive_packed_again_reads_the_same(name, how):
    original, again = tp.load(path(name)), tp.load(REPACKED[how](entries(name)))
    assert contents(again) == contents(original)
    assert list(again.module.modules()) == list(original.module.modules())


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_the_old_layout_gives_the_same_model(method):
    assert contents(tp.load(packed(entries("old_layout"), "", method))) == contents(tp.load(path("dtypes")))


def test_the_old_layout_may_hold_a_bare_infinity():
    files, name = entries("old_layout"), "serialized_exported_program.json"
    assert b'"Infinity"' in files[name]
    bare = packed(files | {name: files[name].replace(b'"Infinity"', b"Infinity")}, "")
    assert contents(tp.load(bare)) == contents(tp.load(path("dtypes")))


def test_weights_may_be_pickled_under_a_root_folder_as_in_pytorch_2_8():
    old, new = entries("old_layout"), entries("dtypes")
    files = {name: data for name, data in new.items() if not name.startswith("data/")}
    files["data/weights/model.pt"] = old["serialized_state_dict.pt"]
    files["data/constants/model.pt"] = old["serialized_constants.pt"]
    assert contents(tp.load(packed(files))) == contents(tp.load(path("dtypes")))


def test_the_format_is_read_from_the_content(tmp_path):
    (tmp_path / "model.onnx").write_bytes(path("mlp").read_bytes())
    assert tp.load(tmp_path / "model.onnx").format == "pt2"


def test_a_program_is_chosen_by_name():
    encoder, decoder = (tp.load(path("two_programs"), name=name) for name in ("encoder", "decoder"))
    assert np.array_equal(encoder.weights["layers.0.weight"], tp.load(path("mlp")).weights["layers.0.weight"])
    assert len(decoder.weights) == 0


def test_nodes_that_pytorch_adds_belong_to_no_module():
    assert b"_empty_nn_module_stack" in entries("odd_signature")[GRAPH]
    assert list(tp.load(path("odd_signature")).module.modules()) == [""]


def test_fields_of_a_later_release_are_ignored():
    def change(document):
        for part in (document, *graph(document)["nodes"], *graph(document)["tensor_values"].values()):
            part["later"] = [1, {"a": None}]

    assert contents(tp.load(edited("mlp", change))) == contents(tp.load(path("mlp")))


GUARDED = {"pair_right": 2, "rest_1": 3, "table_rows_0": 5, "last": 7}


@pytest.mark.parametrize("name", GUARDED)
def test_a_guard_binds_the_input_that_its_path_names(name):
    model, sizes = tp.load(path("guarded")), {name: (4 * prime,) for name, prime in GUARDED.items()}
    model.plan(sizes)
    with pytest.raises(tp.BindingError, match=name):
        model.plan(sizes | {name: (211,)})


def test_a_derived_dim_keeps_its_range():
    model = tp.load(path("derived"))
    model.plan({"x": (64, 4)})
    for rows in (2, 7, 66):
        with pytest.raises(tp.BindingError):
            model.plan({"x": (rows, 4)})


def test_a_guard_that_is_not_understood_is_reported_and_never_run(tmp_path):
    code = f"open({str(tmp_path / 'ran')!r}, 'w')"
    model = tp.load(edited("mlp", lambda document: document.update(guards_code=[code])))
    assert ["is not enforced" in warning for warning in model.warnings] == [True]
    assert not (tmp_path / "ran").exists()


def test_a_producer_that_looks_like_a_magic_number_is_still_onnx():
    model = onnx.helper.make_model(onnx.helper.make_graph([], "g", [], []), producer_name="ORTModule")
    assert tp.load(model.SerializeToString()).format == "onnx"

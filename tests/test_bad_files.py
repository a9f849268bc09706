"""One test for each way in which a file can be wrong. Each gets a typed error that names the cause."""

import contextlib
import gzip
import io
import json
import os
import pickle
import struct
import zipfile

import numpy as np
import pytest
from archives import GRAPH, WEIGHTS, edited, entries, graph, packed, path
from hostile_files import with_argument, with_bias, with_input
from hypothesis import given
from hypothesis import strategies as st

import tensorplan as tp


def refused(source, kind, message, **options):
    with pytest.raises(kind, match=message):
        tp.load(source, **options)


def test_a_missing_file(tmp_path):
    refused(tmp_path / "gone.pt2", tp.FileError, r"gone\.pt2: there is no such file")


def test_a_folder(tmp_path):
    refused(tmp_path, tp.FileError, "this is a folder")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_that_nothing_writes_to(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    refused(tmp_path / "pipe", tp.FileError, "pipe or a device")


def test_an_empty_file(tmp_path):
    (tmp_path / "empty.pt2").touch()
    refused(tmp_path / "empty.pt2", tp.FormatError, "the file is empty")


@pytest.mark.parametrize("name", ["mlp", "old_layout"])
def test_a_file_cut_anywhere(name):
    whole = path(name).read_bytes()
    for length in (*range(1, len(whole), 41), len(whole) - 1):
        refused(whole[:length], tp.FormatError, "damaged or cut short")


def npz():
    np.savez(buffer := io.BytesIO(), x=np.zeros(2))
    return buffer.getvalue()


HEADER = b'{"w":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}}'
OTHER_KINDS = {
    "safetensors": struct.pack("<Q", len(HEADER)) + HEADER + bytes(4),
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n",
    "GGUF": b"GGUF\x03\0\0\0" + bytes(16),
    "bare pickle": pickle.dumps(0x1950A86A20F9469CFC6C, protocol=2),
    "HTML page": b"\n<!DOCTYPE html><html><body>Sign in</body></html>",
    "JSON text": b'{"architectures": ["Llama"]}',
    "gzip": gzip.compress(b"model", mtime=0),
    "npz": npz(),
    "zip file with model.pt2 in it": packed({"model.pt2": b"", "README": b""}),
    "not one that PyTorch wrote; it holds notes.txt": packed({"notes.txt": b""}),
}


@pytest.mark.parametrize("kind", OTHER_KINDS)
def test_another_kind_of_file(kind):
    refused(OTHER_KINDS[kind], tp.FormatError, kind)


def test_an_aotinductor_package():
    files = {"archive_format": "pt2", "archive_version": "0", "data/aotinductor/model/a.wrapper.so": "code"}
    refused(packed(files), tp.UnsupportedError, "AOTInductor package.*torch.export.save")


def test_an_archive_with_no_program():
    refused(packed({"archive_format": "pt2"}), tp.FormatError, "holds no program")


def test_several_programs_and_no_name():
    refused(path("two_programs"), tp.UsageError, "several programs; name one of encoder, decoder")


def test_an_unknown_program():
    refused(path("two_programs"), tp.NotFoundError, 'no program "model".*encoder, decoder', name="model")


def test_a_big_endian_archive():
    refused(packed(entries("mlp") | {"byteorder": "big"}), tp.UnsupportedError, "big-endian")


def test_a_later_archive_layout():
    refused(packed(entries("mlp") | {"archive_version": "1"}), tp.UnsupportedError, "layout is version 1")


def test_a_later_schema():
    later = {"schema_version": {"major": 9, "minor": 0}, "graph_module": []}
    refused(edited("mlp", lambda document: document.update(later)), tp.UnsupportedError, r"schema is version 9\.0")


def test_an_unknown_compression():
    refused(packed(entries("mlp"), method=zipfile.ZIP_BZIP2), tp.UnsupportedError, "other than deflate")


def test_two_entries_of_one_name():
    twice = packed(entries("mlp") | {"models/modeX.json": "{}"}).replace(b"modeX", b"model")
    refused(twice, tp.FormatError, "two entries of one name")


def test_an_entry_that_expands_past_the_limit():
    bomb = packed(entries("mlp") | {GRAPH: b" " * 2**21}, method=zipfile.ZIP_DEFLATED)
    refused(bomb, tp.LimitError, "inflated_bytes", limits=tp.Limits(inflated_bytes=2**20))


def test_a_changed_byte_in_the_graph():
    refused(path("mlp").read_bytes().replace(b"aten.relu", b"aten.gelu"), tp.FormatError, "checksum")


def test_a_graph_that_is_not_utf8():
    refused(packed(entries("mlp") | {GRAPH: b'{"\xff": 1}'}), tp.FormatError, "model.json: the text is not UTF-8")


def test_broken_json_is_located_in_the_files_own_text():
    text = entries("mlp")[GRAPH].replace(b'"schema_version":', b'"schema_version"!')
    refused(packed(entries("mlp") | {GRAPH: text}), tp.FormatError, f"column {text.index(b'!') + 1}$")


def test_json_nested_without_end():
    text = b'{"graph_module": {"graph": {"inputs": [' + b'{"as_sym_int": ' * 100_000
    refused(packed(entries("mlp") | {GRAPH: text}), tp.FormatError, "recursion limit")


def test_a_missing_field():
    refused(edited("mlp", lambda document: graph(document).pop("nodes")), tp.FormatError, "missing field `nodes`")


def test_an_unknown_kind_of_argument():
    refused(with_argument('{"as_quaternion": 1}'), tp.UnsupportedError, "as_quaternion")


def test_an_unknown_dtype_argument():
    refused(with_argument('{"as_scalar_type": 99}'), tp.UnsupportedError, "node 0 .*dtype 99")


def test_a_value_that_nothing_defines():
    message = r'model\.json: node 0 \(aten\.linear\.default\): it reads "x9", which nothing defines'
    refused(with_argument('{"as_tensor": {"name": "x9"}}'), tp.GraphError, message)


def test_a_cycle():
    refused(with_argument('{"as_tensor": {"name": "relu"}}'), tp.CycleError, "linear -> relu|relu -> linear")


def test_a_value_defined_twice():
    twice = edited("mlp", lambda document: graph(document)["nodes"].append(graph(document)["nodes"][0]))
    refused(twice, tp.GraphError, '"linear" is defined twice')


def test_an_input_with_no_shape():
    refused(edited("mlp", lambda document: graph(document)["tensor_values"].pop("x")), tp.GraphError, "no dtype")


def test_a_negative_size():
    refused(with_input(sizes=[{"as_int": -3}, {"as_int": 8}]), tp.GraphError, "x has a size that is negative")


def test_too_few_strides():
    refused(with_input(strides=[]), tp.GraphError, "one stride for each dim")


def test_an_expression_that_is_code():
    refused(with_input(storage_offset={"as_expr": {"expr_str": "lambda: 0"}}), tp.FormatError, "expected")


def test_an_empty_range():
    ranges = {"range_constraints": {"s0": {"min_val": 9, "max_val": 3}}}
    refused(edited("mlp", lambda document: document.update(ranges)), tp.FormatError, "range of s0 is empty")


def test_a_signature_that_lacks_an_input():
    short = edited("mlp", lambda document: document["graph_module"]["signature"]["input_specs"].pop())
    refused(short, tp.GraphError, "inputs missing from the signature: x")


def test_a_signature_in_another_order():
    turned = edited("mlp", lambda document: document["graph_module"]["signature"]["input_specs"].reverse())
    refused(turned, tp.GraphError, "input 0 is x in the signature and p_layers_0_weight in the graph")


def without(entry):
    return packed({name: data for name, data in entries("mlp").items() if name != entry})


def test_a_missing_list_of_weights():
    refused(without(WEIGHTS), tp.FormatError, "no entry data/weights/model_weights_config.json")


def test_a_missing_blob():
    refused(without("data/weights/weight_0"), tp.FormatError, "layers.0.weight: .*no entry data/weights/weight_0")


def test_a_short_blob():
    short = packed(entries("mlp") | {"data/weights/weight_0": bytes(8)})
    refused(short, tp.FormatError, "layers.0.weight: .*needs 512 bytes, but its storage has 8")


def test_a_view_past_the_end_of_its_blob():
    refused(with_bias(storage_offset={"as_int": 1}), tp.FormatError, "needs 68 bytes, but its storage has 64")


def test_a_view_before_the_start_of_its_blob():
    refused(with_bias(strides=[{"as_int": -1}]), tp.FormatError, "is impossible")


def test_a_view_that_overflows():
    refused(with_bias(strides=[{"as_int": 2**62}]), tp.SizeOverflowError, "overflows")


def test_a_weight_that_is_not_what_the_graph_takes():
    refused(with_bias(dtype=6), tp.FormatError, r"stored as float16 \(16\), but the graph takes float32\[16\]")


def parts(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield value, key
        yield from parts(item)


@given(st.data(), st.sampled_from([None, -1, 0, 2**63, 1.5, "", "x", "s0**s0", [], {}, {"as_int": 2**62}]))
def test_any_one_change_gives_a_model_or_a_typed_error(data, value):
    files = entries("odd_signature")
    document = json.loads(files[GRAPH])
    places = list(parts(document))
    holder, key = places[data.draw(st.integers(0, len(places) - 1))]
    holder[key] = value
    with contextlib.suppress(tp.Error):
        assert tp.load(packed(files | {GRAPH: json.dumps(document)})).format == "pt2"

"""`tensorplan shapes --write`: a copy with the shapes filled in, and nothing else changed."""

import numpy as np
import onnx
import pytest
from archives import path
from onnx_graphs import parse, run_optimised


@pytest.fixture
def write(command, tmp_path):
    def written(model):
        (tmp_path / "in.onnx").write_bytes(model.SerializeToString())
        assert command("shapes", tmp_path / "in.onnx", "--write", tmp_path / "out.onnx")[0] == 0
        return onnx.load(tmp_path / "out.onnx")

    return written


def shapes(model):
    infos = [*model.graph.input, *model.graph.value_info, *model.graph.output]
    return {i.name: [dim.dim_param or dim.dim_value for dim in i.type.tensor_type.shape.dim] for i in infos}


@pytest.mark.parametrize(
    ("name", "feeds"),
    [
        ("attention", {"x": np.ones((2, 5, 16), "f")}),
        ("convnet", {"image": np.ones((2, 3, 17, 30), "f")}),
        ("control", {"x": np.ones((5, 8), "f"), "flag": np.array(False)}),
    ],
)
def test_the_copy_has_every_shape_and_runs_alike(write, name, feeds):
    original = onnx.load(path(f"{name}.onnx"))
    copy = write(original)
    onnx.checker.check_model(copy, full_check=True)
    assert set(shapes(copy)) >= {output for node in original.graph.node for output in node.output}
    for ours, theirs in zip(run_optimised(copy, feeds), run_optimised(original, feeds), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)
    assert write(copy) == copy


def test_nothing_else_is_lost(write):
    model = parse("(float[n] x) => (float[?] y) { a = Neg(x)  y = Concat<axis = 0>(a, a) }")
    output = model.graph.output[0]
    dim = output.type.tensor_type.shape.dim[0]
    output.doc_string, output.type.denotation, dim.denotation = "the answer", "TENSOR", "DATA_BATCH"
    for message in (model, model.graph, model.graph.node[0], output, output.type, output.type.tensor_type, dim):
        message.MergeFromString(b"\xc2\x3e\x03new")
    copy = write(model)
    dim.dim_param = "2*n"
    model.graph.value_info.append(onnx.helper.make_tensor_value_info("a", onnx.TensorProto.FLOAT, ["n"]))
    assert copy.SerializeToString() == model.SerializeToString()


def test_a_stale_type_is_corrected(write):
    copy = write(parse("(float[n, 3] x) => (float[1, 3] y) <int64[7] a> { a = Neg(x)  y = Abs(a) }"))
    assert shapes(copy) == {"x": ["n", 3], "a": ["n", 3], "y": ["n", 3]}
    assert [info.type.tensor_type.elem_type for info in copy.graph.value_info] == [onnx.TensorProto.FLOAT]


def test_dims_keep_the_authors_names(write):
    copy = write(parse('(float["batch size", ?] x) => (float[?, ?] y) { y = Concat<axis = 0>(x, x) }'))
    assert shapes(copy) == {"x": ["batch size", "x_dim1"], "y": ["2*(batch size)", "x_dim1"]}


def test_what_is_unknown_stays_as_it_was(write):
    copy = write(parse("(float[n] x) => (float[theirs, 2] y) { a = local.Mystery(x)  y = local.Mystery(a) }"))
    assert shapes(copy) == {"x": ["n"], "y": ["theirs", 2]}


def test_sequences_and_optionals_keep_their_kind(write):
    copy = write(
        parse("""(float[n] x) => (float[?] y, optional(float[?]) same) <int64 zero = {0}> {
        list = SequenceConstruct(x, x)  first = SequenceAt(list, zero)
        maybe = Optional(first)  same = Identity(maybe)  y = OptionalGetElement(same) }""")
    )
    onnx.checker.check_model(copy, full_check=True)
    assert {i.name: i.type.WhichOneof("value") for i in copy.graph.value_info}["list"] == "sequence_type"
    assert run_optimised(copy, {"x": np.ones(3, "f")})[0].shape == (3,)


def test_a_copy_stays_beside_its_external_data(command, tmp_path):
    options = {"save_as_external_data": True, "location": "w.bin", "size_threshold": 0}
    onnx.save(onnx.load(path("mlp.onnx")), tmp_path / "in.onnx", **options)
    (tmp_path / "other").mkdir()
    status, _, err = command("shapes", tmp_path / "in.onnx", "--write", tmp_path / "other" / "out.onnx")
    assert status != 0
    assert "w.bin" in err
    assert command("shapes", tmp_path / "in.onnx", "--write", tmp_path / "out.onnx")[0] == 0
    assert run_optimised(onnx.load(tmp_path / "out.onnx"), {"x": np.ones((3, 16), "f")})[0].shape == (3, 4)

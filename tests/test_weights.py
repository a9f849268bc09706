import gc
import zipfile

import numpy as np
import onnx
import pytest
from archives import WEIGHTS, edited, entries, packed, path
from hypothesis import given
from hypothesis import strategies as st

import tensorplan as tp

BASE = np.arange(24, dtype=np.float32).reshape(4, 6)


@pytest.fixture(params=["dtypes", "old_layout"])
def weights(request):
    return tp.load(path(request.param)).weights


def test_every_dtype_has_its_values(weights):
    names = [name for name in weights if name.startswith("of_")]
    assert len(names) == 20
    for name in names:
        assert weights[name].dtype.name == weights.info(name).dtype == name.removeprefix("of_")
        assert weights[name].tobytes() == np.array([[1, 2], [4, 8]], np.float32).astype(weights[name].dtype).tobytes()


def test_views_have_their_strides_and_offsets(weights):
    views = {"turned": BASE.T, "window": BASE[1:3, 2:5], "wide": np.full((3, 5), 12), "scalar": BASE[3, 5]}
    for name, expected in views.items():
        assert np.array_equal(weights[name], expected)
        assert np.shares_memory(weights[name], weights["base"])
    assert (weights["wide"].strides, weights["empty"].shape) == ((0, 0), (0, 3))
    assert weights.info("window")[3:8] == ((2, 3), (6, 1), 8, 24, (32, 68))
    assert weights.info("base").tied_to == tuple(views)


@pytest.mark.parametrize("name", ["dtypes", "old_layout"])
def test_the_file_range_holds_the_bytes(name):
    start, end = tp.load(path(name)).weights.info("window").file_range
    assert path(name).read_bytes()[start:end] == BASE.reshape(-1)[8:17].tobytes()


def test_a_compressed_weight_has_no_file_range():
    weights = tp.load(packed(entries("dtypes"), method=zipfile.ZIP_DEFLATED)).weights
    assert weights.info("base").file_range is None
    assert np.shares_memory(weights["base"], weights["turned"])


def test_tied_weights_share_memory_and_count_once():
    weights = tp.load(path("transformer")).weights
    assert weights.ties == (("embed.weight", "lm_head.weight"),)
    assert weights.nbytes == sum(array.nbytes for array in weights.values()) - weights["lm_head.weight"].nbytes


def test_a_view_cannot_be_made_writeable(weights):
    for array in (weights["base"], weights["base"].base, weights["of_bfloat16"][0]):
        with pytest.raises(ValueError, match="WRITEABLE"):
            array.flags.writeable = True


def test_a_view_outlives_its_model_and_its_file(tmp_path):
    (file := tmp_path / "model.pt2").write_bytes(path("dtypes").read_bytes())
    views = [tp.load(source).weights["base"] for source in (file, file.read_bytes())]
    file.unlink()
    gc.collect()
    assert all(np.array_equal(view, BASE) for view in views)


def test_the_order_is_by_kind():
    weights = tp.load(path("odd_signature")).weights
    assert [(name, weights.info(name).kind) for name in weights] == [
        ("gain", "parameter"),
        ("steps", "buffer"),
        ("nothing", "buffer"),
        ("mask", "non_persistent_buffer"),
        ("shift", "tensor_constant"),
    ]


def test_a_meta_weight_has_a_shape_and_no_data():
    weights = tp.load(path("meta")).weights
    info = weights.info("layers.0.weight")
    assert "layers.0.weight" in weights
    assert (info.shape, info.byte_range, info.has_data, weights.ties) == ((16, 8), (0, 512), False, ())
    with pytest.raises(tp.NoDataError, match=r"layers\.0\.weight.*meta device"):
        weights["layers.0.weight"]


def test_a_fake_weight_is_not_read_as_zeros():
    weights = tp.load(packed(entries("mlp") | {"data/weights/weight_0": b""})).weights
    with pytest.raises(tp.NoDataError, match="fake tensor"):
        weights["layers.0.weight"]


def test_a_weight_that_the_archive_does_not_list_is_a_warning():
    model = tp.load(edited("mlp", lambda listed: listed["config"].pop("layers.0.bias"), WEIGHTS))
    assert list(model.warnings) == ["the archive has no data for these weights: layers.0.bias"]
    assert not model.weights.info("layers.0.bias").has_data


@pytest.mark.parametrize("name", ["nobody", 3, "\ud800"])
def test_an_unknown_name_is_a_key_error(weights, name):
    assert name not in weights
    assert weights.get(name) is None
    with pytest.raises(tp.NotFoundError):
        weights.info(name)


@given(st.lists(st.tuples(st.integers(1, 5), st.integers(0, 12)), max_size=3), st.integers(0, 30))
def test_a_view_is_refused_unless_it_lies_within_its_storage(dims, offset):
    def add_view(listed):
        base = listed["config"]["base"]
        sizes, strides = ([{"as_int": dim[column]} for dim in dims] for column in (0, 1))
        meta = base["tensor_meta"] | {"sizes": sizes, "strides": strides, "storage_offset": {"as_int": offset}}
        listed["config"]["view"] = base | {"tensor_meta": meta}

    archive, shape = edited("dtypes", add_view, WEIGHTS), [size for size, _ in dims]
    places = [offset + sum(i * dim[1] for i, dim in zip(index, dims, strict=True)) for index in np.ndindex(*shape)]
    if max(places) < BASE.size:
        assert tp.load(archive).weights["view"].reshape(-1).tolist() == places
    else:
        with pytest.raises(tp.FormatError, match="its storage has 96"):
            tp.load(archive)


@pytest.mark.parametrize(
    ("code", "values"),
    [("INT4", [-8, 7, -1]), ("UINT4", [15, 0, 3]), ("FLOAT4E2M1", [0.5, -6, 2]), ("STRING", [b"a", b""])],
)
def test_onnx_elements_that_are_packed_or_encoded(code, values):
    tensor = onnx.helper.make_tensor("w", getattr(onnx.TensorProto, code), [len(values), 1], values)
    graph = onnx.helper.make_graph([], "g", [], [onnx.helper.make_empty_tensor_value_info("w")], [tensor])
    array = tp.load(onnx.helper.make_model(graph).SerializeToString()).weights["w"]
    assert array.tolist() == [[value] for value in values]
    assert not array.flags.writeable

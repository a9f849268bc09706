"""Weights as people save them: tensor subclasses, sparse tensors, numpy arrays, traced modules and shards."""

import collections
import functools
import io
import zipfile

import numpy as np
import pytest
from archives import packed
from torch_exports import archive, export, exported

import tensorplan as tp

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore")


class Packed(torch.Tensor):
    """A float32 weight that holds int8 elements and a scale, as torchao's do."""

    def __new__(cls, qdata, scale):
        return torch.Tensor._make_wrapper_subclass(cls, qdata.shape, dtype=torch.float32, device=qdata.device)

    def __init__(self, qdata, scale):
        self.qdata = qdata
        self.scale = scale

    def __repr__(self):
        return "Packed"

    def __tensor_flatten__(self):
        return ["qdata", "scale"], None

    @staticmethod
    def __tensor_unflatten__(inner, *_):
        return Packed(**inner)

    @classmethod
    def __torch_dispatch__(cls, op, types, args, kwargs=None):
        return Packed(op(args[0].qdata, *args[1:], **(kwargs or {})), args[0].scale)


PACKED_BYTES = 16 * 16 + 4


class Quantized(torch.nn.Module):
    def __init__(self, tied=False):
        super().__init__()
        weight = Packed(torch.randint(9, (16, 16), dtype=torch.int8), torch.tensor(0.5))
        self.w = torch.nn.Parameter(weight, requires_grad=False)
        self.again = self.w if tied else None

    def forward(self, x):
        return x @ self.w.qdata.t().float() * self.w.scale


def checkpoint(contents, **options):
    file = io.BytesIO()
    torch.save(contents, file, **options)
    return file.getvalue()


@pytest.mark.parametrize("tied", [False, True])
def test_a_subclass_weight_counts_as_its_parts_and_is_not_written(tied):
    module, x = Quantized(tied), torch.rand(2, 16)
    # PyTorch 2.13 writes a tied subclass twice.
    with zipfile.ZipFile(io.BytesIO(archive(export(module, x)))) as saved:
        files = {name: saved.read(name).replace(b'"weight_1"', b'"weight_0"') for name in saved.namelist()}
    model = tp.load(packed(files, root=""))
    plan = model.plan()
    assert (plan.footprint.weights, plan.footprint.state, model.weights.nbytes) == (PACKED_BYTES, 0, PACKED_BYTES)
    assert not plan.warnings
    torch.testing.assert_close(tp.runtime.Session(model, debug=True).run(plan, x), module(x))


def test_a_subclass_weight_on_the_meta_device_counts_as_its_parts():
    with torch.device("meta"):
        model = exported(Quantized(), torch.empty(2, 16))
    assert (model.plan().footprint.weights, model.weights.nbytes) == (PACKED_BYTES, PACKED_BYTES)


@pytest.mark.parametrize(
    ("make", "nbytes"),
    [
        (lambda: Quantized().w, PACKED_BYTES),
        (lambda: torch.eye(100).to_sparse(), 100 * (16 + 4)),
        (lambda: torch.eye(100).to_sparse_csr(), 101 * 8 + 100 * (8 + 4)),
        (lambda: torch.quantize_per_tensor(torch.eye(10), 0.1, 0, torch.qint8), 100 + 8 + 8),
    ],
)
def test_a_wrapper_adds_no_bytes_to_its_parts(make, nbytes):
    weights = tp.load(checkpoint({"w": make()})).weights
    assert (weights.nbytes, weights.info("w").byte_range) == (nbytes, (0, 0))


def test_a_presumed_tie_has_a_warning_and_can_be_counted():
    class Halves(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.encoder = torch.nn.Linear(8, 8, bias=False, device="meta")
            self.decoder = torch.nn.Linear(8, 8, bias=False, device="meta")

        def forward(self, x):
            return self.decoder(x)

    model = exported(Halves(), torch.empty(1, 8, device="meta"))
    presumed, counted = model.plan(), model.plan(count_presumed_tied=True)
    assert (presumed.footprint.weights, presumed.footprint.presumed_tied) == (256, 256)
    assert "encoder.weight" in presumed.warnings[0]
    assert (counted.footprint.weights, counted.footprint.presumed_tied, len(counted.warnings)) == (512, 0, 0)


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_numpy_arrays_are_weights(protocol):
    grid = np.arange(-12, 12).reshape(2, 3, 4)
    arrays = {name: grid.astype(name) for name in ("bool", "int8", "uint32", "float16", "float64", "complex64")}
    arrays |= {
        "columns": np.asfortranarray(grid),
        "sliced": grid[:, ::2],
        "none": np.ones((0, 3)),
        "one": np.array(2.5),
    }
    ragged = np.array([grid[0], torch.ones(2), None], dtype=object)
    model = tp.load(checkpoint({**arrays, "ragged": ragged, "best": np.float64(1)}, pickle_protocol=protocol))
    expected = arrays | {"ragged.0": grid[0], "ragged.1": np.ones(2, "float32")}
    assert (list(model.weights), list(model.warnings)) == (list(expected), [])
    for name, array in expected.items():
        np.testing.assert_array_equal(model.weights[name], array, strict=True)


@pytest.mark.parametrize("array", [np.array(["cat", "dog"]), np.ones(2, ">f4"), np.zeros(2, "i4,f4")])
def test_an_array_that_is_left_out_is_named(array):
    model = tp.load(checkpoint({"odd": array}))
    assert len(model.weights) == 0
    assert "odd" in model.warnings[0]


def test_a_traced_module_has_the_names_of_its_state_dict():
    module = torch.fx.symbolic_trace(torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.BatchNorm1d(3)))
    weights = tp.load(checkpoint({"model": module})).weights
    assert set(weights) == {f"model.{name}" for name in module.state_dict()}
    assert weights.info("model.1.running_mean").kind == "buffer"


class Slotted:
    __slots__ = ("scale",)


class Remade:
    def __reduce__(self):
        shared = torch.ones(1)
        return Remade, (torch.ones(2), shared), {"kept": shared}


def test_tensors_are_found_wherever_an_object_keeps_them():
    slotted, noted = Slotted(), torch.nn.Parameter(torch.ones(2))
    slotted.scale = torch.ones(3)
    noted.absmax = torch.ones(4)
    contents = {
        "slotted": slotted,
        "noted": noted,
        "remade": Remade(),
        "queue": collections.deque([torch.ones(1)]),
        "call": functools.partial(torch.add, torch.ones(1)),
        "raw": torch.ones(5).untyped_storage(),
    }
    model = tp.load(checkpoint(contents))
    assert {"slotted.scale", "noted.absmax", "remade.kept", "remade.0", "queue.0", "raw"} < set(model.weights)
    assert (len(model.weights), model.weights.nbytes, list(model.warnings)) == (8, 4 * 19, [])


def test_a_storage_that_nothing_names_has_a_warning():
    model = tp.load(checkpoint({torch.ones(2): "a key"}))
    assert "data/0" in model.warnings[0]


STATE = {"model": {"a": torch.ones(4), "b": torch.arange(300.0), "c": torch.zeros(4)}, "step": 3}


def save_shards(folder, count):
    dcp = pytest.importorskip("torch.distributed.checkpoint")
    dcp.save(STATE, storage_writer=dcp.FileSystemWriter(folder, thread_count=count), no_dist=True)
    return sorted(folder.glob("*.distcp"))


@pytest.mark.parametrize("count", [1, 2])
def test_shards_have_the_names_in_their_metadata(tmp_path, count):
    found = {}
    for shard in save_shards(tmp_path, count):
        model = tp.load(shard)
        assert ["one shard" in warning for warning in model.warnings] == [True] * (count - 1)
        for name, array in model.weights.items():
            assert shard.read_bytes()[slice(*model.weights.info(name).file_range)] == array.tobytes()
            found[name] = array.tolist()
    assert found == {f"model.{name}": tensor.tolist() for name, tensor in STATE["model"].items()}


def test_a_shard_without_its_metadata_has_numbered_items(tmp_path):
    (shard,) = save_shards(tmp_path, 1)
    (tmp_path / ".metadata").unlink()
    for model in (tp.load(shard), tp.load(shard.read_bytes())):
        assert (list(model.weights), model.weights.nbytes) == (["1", "2", "3"], 4 * 308)
        assert ".metadata" in model.warnings[0]

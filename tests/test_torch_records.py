"""What a .pt2 records of dtypes, devices and layouts, and the aliases that follow, against real runs."""

import io
import re
import zipfile

import pytest
from archives import packed
from graph_text import planned
from torch_exports import archive, export, exported

import tensorplan as tp

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore")


def output_dtypes(model, plan):
    return [plan.values[name].dtype for name in model.signature.user_outputs]


def run(model, plan, *args):
    return tp.runtime.Session(model, debug=True).run(plan, *args)


def mixed_precision(x):
    with torch.autocast("cpu"):
        y = x @ x.T
        return y.relu(), torch.linalg.inv(y), torch.pinverse(y)


def test_a_strict_export_is_not_trusted_where_autocast_widens():
    def pooled(x):
        with torch.autocast("cpu"):
            return torch.nn.functional.avg_pool3d(x, 2)

    x = torch.ones(1, 4, 4, 4, dtype=torch.bfloat16)
    model = exported(pooled, x, strict=True)
    assert pooled(x).dtype == torch.float32
    assert output_dtypes(model, planned(model)) == ["float32"]


@pytest.mark.parametrize("strict", [False, True])
def test_autocast_gives_the_dtypes_of_a_real_run(strict):
    x = torch.eye(4)
    model = exported(mixed_precision, x, strict=strict)
    plan = planned(model)
    assert output_dtypes(model, plan) == ["bfloat16", "float32", "float32"]
    assert bool(plan.warnings) == strict
    torch.testing.assert_close(run(model, plan, x), mixed_precision(x))


def test_the_rules_alone_do_not_guess_a_dtype_that_depends_on_the_device():
    model = exported(mixed_precision, torch.eye(4))
    facts = model.facts(recorded=False)
    assert [facts[name].dtype for name in model.signature.user_outputs] == ["bfloat16", None, None]


@pytest.mark.parametrize(("release", "dtype"), [("2.5.1", "bfloat16"), ("2.13.0", "float32")])
def test_only_a_release_that_ignores_autocast_yields_to_the_rules(release, dtype):
    with zipfile.ZipFile(io.BytesIO(archive(export(mixed_precision, torch.eye(4))))) as file:
        files = {name: file.read(name).replace(b'"dtype": 13', b'"dtype": 7') for name in file.namelist()}
    version = f'"torch_version": "{release}"'.encode()
    model = tp.load(
        packed({name: re.sub(b'"torch_version": ".*?"', version, data) for name, data in files.items()}, "")
    )
    assert output_dtypes(model, planned(model)) == [dtype, "float32", "float32"]


@pytest.mark.parametrize("strict", [False, True])
def test_a_region_leaves_the_tensors_of_other_devices_alone(strict):
    def product(x):
        with torch.autocast("cpu"):
            return x @ x.T

    model = exported(product, torch.empty(4, 4, device="meta"), strict=strict)
    assert output_dtypes(model, planned(model)) == ["float32"]


@pytest.mark.parametrize("rows", [1, 5])
def test_the_default_dtype_holds_at_a_size_that_the_record_does_not_cover(rows):
    torch.set_default_dtype(torch.float64)
    try:
        x = torch.ones(3, 2, dtype=torch.int64)
        model = exported(lambda x: x.squeeze(0) / 2, x, dynamic_shapes=({0: torch.export.Dim.AUTO},))
    finally:
        torch.set_default_dtype(torch.float32)
    assert output_dtypes(model, planned(model, {"x": (rows, 2)})) == ["float64"]


@pytest.mark.parametrize(("rows", "dtype"), [(1, "float64"), (5, "float16")])
def test_a_tensor_that_loses_its_last_dim_is_promoted_as_a_scalar(rows, dtype):
    def scaled(x, scale):
        return x.squeeze(0) * scale

    x, scale = torch.ones(5, dtype=torch.float16), torch.tensor(2, dtype=torch.float64)
    model = exported(scaled, x, scale, dynamic_shapes=({0: torch.export.Dim.AUTO}, None))
    assert str(scaled(x[:rows], scale).dtype) == f"torch.{dtype}"
    assert output_dtypes(model, planned(model, {"x": (rows,)})) == [dtype]


@pytest.mark.parametrize("move", [torch.Tensor.type_as, torch.Tensor.to, lambda a, b: a.to(b.device)])
@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_a_cast_to_another_device_is_a_copy(move, device):
    model = exported(lambda a, b: move(a, b).add_(b), torch.ones(9), torch.ones(9, device=device))
    assert list(model.written_inputs) == (model.signature.user_inputs[:1] if device == "cpu" else [])


def test_a_copy_to_another_device_overwrites_nothing():
    model = exported(lambda a: (a + 1).to("meta"), torch.ones(64))
    assert planned(model, in_place=True).arena_bytes == 512


def test_sparse_tensors_are_left_to_the_runtime():
    def spread(indices, values, x):
        matrix = torch.sparse_coo_tensor(indices + 1, values * 2, (5000, 5000))
        return torch.sparse.mm(matrix.t(), x.cos()), matrix

    args = torch.tensor([[0, 1, 2], [4, 5, 6]]), torch.rand(3), torch.rand(5000, 1)
    model = exported(spread, *args)
    plan = planned(model)
    assert plan.arena_bytes < 50_000
    assert list(plan.unbounded) == ["sparse_coo_tensor", "t"]
    assert any("sparse" in warning for warning in plan.warnings)
    torch.testing.assert_close(run(model, plan, *args), spread(*args))


def test_histogramdd_may_return_its_edges():
    x, edges = tp.Fact("float32", [5, 1]), [tp.Fact("float32", [3])]
    counts, returned = tp.op_effects("aten.histogramdd.TensorList_bins", x, edges, outputs=2)["aliases"]
    assert (counts[0], returned[0]) == ("fresh", "maybe")


@pytest.mark.parametrize("device", ["cpu", "meta"])
@pytest.mark.parametrize("training", [False, True])
def test_decomposed_batch_norm_overwrites_its_input_in_inference(device, training):
    with torch.device(device):
        module = torch.nn.Sequential(torch.nn.Conv2d(3, 16, 1), torch.nn.BatchNorm2d(16)).train(training)
        x = torch.rand(1, 3, 16, 16)
    model = exported(module, x, core=True)
    plan = planned(model, in_place=True)
    assert plan.arena_bytes // (4 * 16**3) == 1 + training
    if device == "cpu":
        torch.testing.assert_close(run(model, plan, x), module(x))


def grown_past_a_view(x):
    y = x.clone()
    row = y[0]
    y.resize_(12, 4).resize_(24, 4).fill_(3)
    return row + 1


def grown_by_out(x):
    y = x.clone()
    row = y[0]
    return torch.cat([x, x + 1], out=y[1:].resize_(0)) * 2, row + 1


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("function", [grown_past_a_view, grown_by_out, lambda x: torch.mul(x, 2, out=torch.empty(0))])
def test_a_storage_that_grows_stays_one_storage(function, in_place):
    x = torch.rand(6, 4)
    model = exported(function, x)
    torch.testing.assert_close(run(model, planned(model, in_place=in_place), x), function(x))


def test_a_callers_tensor_that_grows_gets_a_buffer():
    model = exported(lambda x: x[1:].resize_(16, 4).fill_(1).sum(), torch.rand(6, 4))
    plan = planned(model)
    assert plan.values["resize_"].may_alias
    assert max(buffer.bytes for buffer in plan.buffers) >= 256


@pytest.mark.parametrize("count", [0, 1, 5])
@pytest.mark.parametrize("inputs_in_arena", [False, True])
def test_a_squeeze_of_a_size_that_data_decides_is_planned_for_either_rank(count, inputs_in_arena):
    def doubled(x):
        return x.nonzero().squeeze() * 2

    model = exported(doubled, torch.ones(8))
    plan = planned(model, inputs_in_arena=inputs_in_arena)
    assert (plan.values["mul"].shape, plan.unbounded) == (None, [])
    x = (torch.arange(8) < count).float()
    torch.testing.assert_close(run(model, plan, x), doubled(x))

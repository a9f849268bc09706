"""Saved `.tflite` files, judged by the stock TFLite Micro interpreter."""

import json
import struct

import pytest
from archives import path
from tflite_models import Net, arena_parts, camera, parsed, results, schema

import tensorplan as tp
from tensorplan import tflite

CAMERA = path("camera.tflite")
PLAN = b"OfflineMemoryAllocation"


@pytest.fixture
def judge(tmp_path, capfd):
    """Saves a model with a plan, and holds the results and the report to the interpreter."""

    def judge(data, **options):
        model = tp.load(data)
        plan = model.plan(**options)
        report = tflite.report(model, plan)
        model.save(tmp_path / "out.tflite", plan)
        saved = (tmp_path / "out.tflite").read_bytes()
        assert results(saved) == results(data)
        assert (arena_parts(data, capfd)[0], arena_parts(saved, capfd)[0]) == (
            report.stock_head_bytes,
            report.head_bytes,
        )
        assert (saved == data) == (report.stored in ("unchanged", "already_planned"))
        assert saved == data or report.head_bytes < report.stock_head_bytes
        return report, saved

    return judge


def test_an_offline_plan_lowers_the_head_and_the_rest_of_the_file_survives(judge):
    data = camera()
    report, saved = judge(data)
    assert (report.stored, report.stock_head_bytes, report.head_bytes) == ("plan", 73728, 55296)
    assert (report.tail_growth_bytes, report.arena_change_bytes, report.new_operators) == (0, -18432, [])
    file = parsed(saved)
    assert [entry.name for entry in file.metadata] == [PLAN]
    assert file.signatureDefs[0].inputs[0].name == b"pixels"
    assert saved.index(data) % 16 == 0
    assert saved.index(file.buffers[-1].data.tobytes()) % 16 == 0


def test_a_file_with_a_plan_is_never_planned_over_or_edited(judge, tmp_path):
    _, planned = judge(camera())
    assert judge(planned)[0].stored == "already_planned"
    with pytest.raises(tp.UnsupportedError, match="has an offline plan"):
        tp.load(planned).rename("image", "x").save(tmp_path / "edited.tflite")


@pytest.mark.parametrize("options", [{}, {"in_place": False}, {"inputs_in_arena": False}, {"alignment": 4096}])
def test_a_model_that_cannot_gain_is_written_unchanged(judge, options):
    net = Net()
    assert judge(net.finish(net.conv(net.input(1, 32, 32, 8), 8)), **options)[0].stored == "unchanged"


def test_an_order_is_stored_alone_where_offsets_add_nothing(judge):
    net = Net()
    x = net.input(1, 16, 16, 1)
    wide = [net.conv(x, 32) for _ in range(4)]
    report, saved = judge(net.finish(*(net.conv(each, 1) for each in wide)))
    assert (report.stored, parsed(saved).metadata) == ("order", None)


UNARY = "ABS CEIL COS ELU EXP FLOOR HARD_SWISH LEAKY_RELU LOG LOGISTIC NEG RELU RELU6 ROUND RSQRT SIN SQRT SQUARE TANH"
BINARY = "ADD DIV FLOOR_DIV FLOOR_MOD MAXIMUM MINIMUM MUL PRELU SQUARED_DIFFERENCE SUB"
QUANTISED = (
    "ABS ADD ELU HARD_SWISH LEAKY_RELU MAXIMUM MINIMUM MUL PRELU QUANTIZE RELU RELU6 SQUARED_DIFFERENCE SUB TANH"
)
TABLES = {"ADD": "Add", "DIV": "Div", "MUL": "Mul", "SUB": "Sub", "LEAKY_RELU": "LeakyRelu"}


@pytest.mark.parametrize(
    ("name", "dtype"),
    [(name, "float32") for name in f"{UNARY} {BINARY} CAST".split()] + [(name, "int8") for name in QUANTISED.split()],
)
def test_reference_kernels_give_the_same_bytes_in_place(judge, name, dtype):
    net = Net(dtype)
    x = net.input(1, 8, 8, 16)
    if name in BINARY.split():
        for shape in (1, 8, 8, 16), (16,):
            x = net.op(name, x, net.random(*shape), table=TABLES.get(name, ""))
        # PRELU broadcasts only its slope, and FLOOR_DIV refuses the zeros that it has just made.
        if name not in ("PRELU", "FLOOR_DIV"):
            x = net.op(name, net.random(8, 1), x, shape=net.shape(x), table=TABLES.get(name, ""))
    else:
        x = net.op(name, x, dtype="int32" if name == "CAST" else None, table=TABLES.get(name, ""))
    data = net.finish(x)
    report, _ = judge(data)
    assert report.head_bytes * 2 == report.stock_head_bytes
    assert judge(data, in_place=False)[0].stored == "unchanged"


def test_reuse_that_the_kernels_do_not_allow_is_refused(tmp_path):
    net = Net()
    model = tp.load(net.finish(net.conv(net.input(1, 16, 16, 8), 8)))
    with pytest.raises(tp.PlanError, match="reference kernels do not allow"):
        model.save(tmp_path / "out.tflite", model.plan(in_place_add=["CONV_2D"]))
    assert not list(tmp_path.iterdir())


def test_offsets_that_are_not_aligned_are_refused(tmp_path):
    net = Net()
    model = tp.load(net.finish(net.conv(net.input(1, 3, 3, 1), 1)))
    with pytest.raises(tp.UsageError, match="alignment of 16"):
        model.save(tmp_path / "out.tflite", model.plan(alignment=1))


def test_scratch_that_is_fitted_around_the_plan_is_foreseen(judge):
    net = Net()
    x = net.op("RELU", net.input(1, 16, 16, 16))
    kernel, bias = net.weights(x, [2, 3, 3, 16], 0)
    shape = [1, 32, 32, 2]
    options = {"table": "TransposeConv", "strideH": 2, "strideW": 2}
    x = net.op("TRANSPOSE_CONV", net.constant(shape), kernel, x, bias, shape=shape, **options)
    x = net.op("MEAN", x, net.constant([1, 2]), shape=[1, 2], table="Reducer")
    assert judge(net.finish(x))[0].head_bytes == 4096 + 2048 + 4 * 2048


def test_a_custom_operator_at_the_peak_leaves_the_file_unchanged():
    def stored(size):
        net = Net()
        model = tp.load(net.finish(net.op("Mine", net.conv(net.op("RELU", net.input(1, 32, 32, 16)), 1), shape=[size])))
        return tflite.report(model, model.plan()).stored

    assert (stored(16), stored(8192)) == ("plan", "unchanged")


def test_working_memory_is_left_for_the_runtime_to_place():
    net = Net()
    x = net.conv(net.op("RELU", net.input(1, 32, 32, 16)), 1)
    model = tp.load(net.finish(net.op("Mine", x, net.tensor([64]))))
    report = tflite.report(model, model.plan())
    assert (report.stored, report.head_bytes) == ("plan", 16384 + 1024 + 64)


def test_loops_branches_and_resources_run_the_same_with_a_plan(judge):
    net = Net("float32")
    start, test, body, branch = (Net("float32", seed, net) for seed in range(4))
    start.call("ASSIGN_VARIABLE", [start.handle("sum"), start.random(64)], [])
    count, _ = test.input(1), test.input(64)
    test.graph.outputs = [test.op("LESS", count, test.constant([3], "float32"), dtype="bool")]
    body.graph.outputs = [body.add(body.input(1), body.constant([1], "float32")), body.op("SIN", body.input(64))]
    branch.graph.outputs = [branch.op("COS", branch.input(64))]
    net.call("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=start.index)
    x = net.dense(net.op("TANH", net.op("NEG", net.input(1024))), 64)
    handle = net.handle("sum")
    x = net.add(x, net.op("READ_VARIABLE", handle, shape=[64]))
    looped = [net.tensor([1]), net.tensor([64])]
    indices = {"condSubgraphIndex": test.index, "bodySubgraphIndex": body.index}
    net.call("WHILE", [net.constant([0], "float32"), x], looped, "While", **indices)
    indices = {"thenSubgraphIndex": branch.index, "elseSubgraphIndex": branch.index}
    y = net.op("IF", net.input(1, dtype="bool"), looped[1], shape=[64], table="If", **indices)
    net.call("ASSIGN_VARIABLE", [handle, y], [])
    assert judge(net.finish(net.add(x, y)))[0].stored == "plan"


def test_edits_are_saved_with_their_signatures(tmp_path):
    net = Net()
    x = net.input(1, 8, 8, 4, name="x")
    dropped = net.conv(x, 4)
    kept = net.depthwise(net.conv(x, 8))
    net.sign("both", {"in": x}, {"dropped": dropped, "kept": kept})
    net.metadata("note", b"mine")
    model = tp.load(net.finish(dropped, kept))
    model.prune(net.graph.tensors[kept].name).rename("x", "pixels").save(tmp_path / "out.tflite")
    saved = (tmp_path / "out.tflite").read_bytes()
    assert results(saved) == results(net.finish(kept))
    file = parsed(saved)
    (graph,) = file.subgraphs
    assert (len(graph.tensors), graph.tensors[0].name, file.metadata[0].name) == (7, b"pixels", b"note")
    assert [(entry.name, entry.tensorIndex) for entry in file.signatureDefs[0].outputs] == [(b"kept", graph.outputs[0])]


def test_a_field_of_a_later_schema_is_never_dropped(tmp_path):
    data = bytearray(camera())
    root = schema.Model.GetRootAs(data, 0)._tab.Pos
    vtable = root - struct.unpack_from("<i", data, root)[0]
    slots = data[vtable + 4 : vtable + struct.unpack_from("<H", data, vtable)[0]].ljust(20, b"\0")
    struct.pack_into("<i", data, root, root - len(data))
    model = tp.load(bytes(data + struct.pack("<H", 26) + data[vtable + 2 : vtable + 4] + slots + slots[:2]))
    with pytest.raises(tp.UnsupportedError, match="field 10, of a later TFLite schema"):
        model.save(tmp_path / "out.tflite", model.plan())


def test_plan_write_reports_what_measure_then_finds(command, tmp_path):
    def run(*words):
        status, printed, _ = command(*words)
        assert status == 0
        return printed

    out = tmp_path / "out.tflite"
    assert "an offline plan" in run("plan", CAMERA, "--write", out)
    change = json.loads(run("plan", CAMERA, "--write", out, "--json"))["tflite_micro"]["arena_change_bytes"]
    before = json.loads(run("measure", CAMERA, "--json"))["peak_bytes"]
    assert f"kTensorArenaSize = {-(-(before + change) // 16) * 16};" in run("measure", out)
    assert results(out.read_bytes(), before + change) == results(CAMERA.read_bytes(), before)
    assert "written unchanged" in run("plan", out, "--write", tmp_path / "again.tflite", "--no-in-place")

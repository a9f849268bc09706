"""Hostile files, each opened in a process with little memory, time and stack. A refusal names its cause."""

import json
import os
import subprocess
import sys
import zipfile

import hostile_files as make
import pytest
from archives import path
from onnx_graphs import save_with_external_data

import tensorplan as tp

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")

DEEP = 5000
# Before the command starts: 512 MiB of address space, 20 s of CPU, and the 2 MiB of stack that a Rust thread has.
CAPPED = """
import resource, sys
for kind, cap in {{"AS": 2**29, "CPU": 20, "STACK": 2**21, **{caps}}}.items():
    resource.setrlimit(getattr(resource, "RLIMIT_" + kind), (cap, cap))
from tensorplan.cli import main
sys.exit(main())
"""


def run(*words, **caps):
    command = [sys.executable, "-B", "-c", CAPPED.format(caps=caps), *map(str, words)]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=600, check=False)
    assert done.returncode in (0, 1, 2), done.stderr[-2000:]
    assert not any(word in done.stderr for word in ("Traceback", "panicked")), done.stderr[-2000:]
    return done


@pytest.fixture
def opened(tmp_path):
    def run_on(data, *words, command="inspect", **limits):
        (tmp_path / "model").write_bytes(data)
        return run(command, tmp_path / "model", "--json", *words, *(f"--limit={k}={v}" for k, v in limits.items()))

    return run_on


def check_refused(done, cause):
    assert (done.returncode, done.stdout) == (1, "")
    assert cause in done.stderr


REFUSED = {
    "a zip that inflates to 4 GiB": (lambda: make.with_stream(make.spaces(4096), 2**32), "inflated_bytes=1073741824"),
    "the same, claiming 100 bytes": (lambda: make.with_stream(make.spaces(4096), 100), "damaged"),
    "a claim within the limit": (lambda: make.with_stream(make.spaces(1), 2**30 - 2**20), "damaged"),
    "a deflated entry of 2^60": (lambda: make.with_stream(make.spaces(1), 2**60), "inflated_bytes"),
    "a stored entry of 2^60": (lambda: make.with_stream(b"{}", 2**60, zipfile.ZIP_STORED, 2**60), "past the end"),
    "pickled bytes of 2^60": (lambda: make.pickled_claim(b"\x8e"), f"{2**60} bytes are needed"),
    "a protobuf field of 2^60": (lambda: b"\x08\x0a\x3a" + b"\x80" * 8 + b"\x10", "cut short"),
    "an ONNX weight of 2^60": (lambda: make.onnx_weight([2**60], bytes(4)), "has 4 bytes, but"),
    "an ONNX weight that overflows": (lambda: make.onnx_weight([2**40, 2**40], bytes(4)), "overflows"),
    "a weight whose strides overflow": (lambda: make.with_bias(strides=[{"as_int": 2**62}]), "overflows"),
    "a weight past its storage": (lambda: make.with_bias(storage_offset={"as_int": 2**40}), "its storage has 64"),
    "deep JSON": (lambda: make.with_argument('{"as_sym_int": ' * DEEP + "1" + "}" * DEEP), "recursion limit"),
    "a long expression": (lambda: make.with_size("s0" + "//s1" * 20_000), "expression_size=10000"),
    "a chain of classes": (lambda: make.chained_classes(DEEP), "nest more than 200 deep"),
    "a pickle that doubles": (lambda: make.doubling_pickle(60), "pickle_size=10000000"),
    "functions that double": (lambda: make.onnx_functions(50, "c = local.F{0}(a) b = local.F{0}(c)"), "nodes=4000000"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_hostile_file_is_refused(opened, name):
    maker, cause = REFUSED[name]
    check_refused(opened(maker()), cause)


def parentheses(depth):
    return make.with_size("(" * depth + "3" + ")" * depth)


NESTED = [
    make.pt2_subgraphs,
    parentheses,
    make.pickled_tuples,
    make.class_text,
    make.nested_objects,
    make.module_path,
    make.onnx_subgraphs,
    make.onnx_functions,
    make.onnx_types,
]


@pytest.mark.parametrize("maker", NESTED)
def test_deep_nesting_is_refused_by_name(opened, maker):
    check_refused(opened(maker(DEEP)), "nesting_depth=64")


@pytest.mark.parametrize("maker", NESTED)
def test_no_limit_is_high_enough_to_overflow_the_stack(opened, maker):
    check_refused(opened(maker(DEEP), nesting_depth=2**62, expression_size=2**62), "nesting_depth=100")


@pytest.mark.parametrize("maker", NESTED)
def test_the_deepest_nesting_that_can_be_allowed_fits_the_stack(opened, maker):
    has_graph = maker in (make.pt2_subgraphs, parentheses, make.onnx_subgraphs, make.onnx_functions)
    assert opened(maker(95), command="plan" if has_graph else "inspect", nesting_depth=100).returncode == 0


def test_a_deep_guard_is_reported_as_not_enforced(opened):
    done = opened(make.with_guard("(" * DEEP + "1" + ")" * DEEP), command="plan")
    assert "is not enforced: 65 is past the limit nesting_depth=64" in done.stderr


def test_a_deep_pytree_spec_is_kept_as_text(opened):
    assert opened(make.pytree(DEEP), command="plan").returncode == 0


def test_loops_whose_passes_multiply_are_refused(opened):
    check_refused(opened(make.onnx_loops(28), command="plan"), "the limit nodes")


def test_a_size_that_squares_at_each_node_is_given_up(opened):
    done = opened(make.onnx_arithmetic(200, "t{0} = Add(s{0}, s) s{1} = Mul(s{0}, t{0})"), command="shapes")
    [size] = json.loads(done.stdout)["values"]["y"]["shape"]
    assert size is None or size.startswith("data")


@pytest.mark.parametrize("op", ["Sum", "Concat<axis = 0>"])
def test_a_size_in_which_very_many_symbols_meet_is_given_up(opened, op):
    model = make.onnx_many_symbols(12_000, f"y = {op}({', '.join(f'x{i}' for i in range(12_000))})")
    assert json.loads(opened(model, command="shapes").stdout)["values"]["y"]["shape"] == [None]


def test_sizes_that_each_copy_a_long_one_are_refused(opened):
    nodes = " ".join(f"s{i} = Concat<axis = 0>(s{i - 1}, x{i})" for i in range(1, 9000))
    model = make.onnx_many_symbols(9000, f"s0 = Relu(x0) {nodes} y = Relu(s8999)")
    check_refused(opened(model, command="shapes"), "the limit expression_size")
    assert json.loads(opened(model, "--shape=x*=2", command="plan").stdout)["values"]["y"]["shape"] == [18_000]


def test_a_long_size_that_is_only_handed_on_is_kept():
    nodes = " ".join(f"s{i} = Relu(s{i - 1})" for i in range(1, 9000))
    joined = f"s0 = Concat<axis = 0>({', '.join(f'x{i}' for i in range(1000))})"
    facts = tp.load(make.onnx_many_symbols(1000, f"{joined} {nodes} y = Relu(s8999)")).facts()
    assert str(facts["y"].shape[0]).count("+") == 999


def test_the_work_on_equalities_between_sizes_is_capped(opened):
    check_refused(opened(make.with_equal_inputs(9000), command="plan", nodes=100), "the limit nodes")
    plan = json.loads(opened(make.with_equal_inputs(2000), "--shape=i7=5", command="plan", nodes=100).stdout)
    assert plan["values"]["i1999"]["shape"] == [5]


def test_a_list_argument_that_claims_a_huge_length():
    huge, empty = range(2**62), tp.ClassType("Empty")
    for call in (empty.refine, empty.widen, lambda methods: tp.Type.interface("I", methods)):
        with pytest.raises(TypeError):
            call(huge)
    with pytest.raises(TypeError):
        tp.ClassType("C", unresolved_attributes=huge)


@pytest.mark.parametrize("keyword", ["shapes", "dims", "bounds"])
def test_a_sequence_of_sizes_that_claims_a_huge_length(keyword):
    with pytest.raises(tp.UsageError):
        tp.load(path("mlp")).plan(**{keyword: range(2**62)})


def test_sizes_whose_product_overflows(opened):
    relu = make.onnx_text("(float[n, m] x) => (y) { y = Relu(x) }")
    check_refused(opened(relu, f"--shape=x={2**40},{2**40}", command="plan"), "overflows")


def test_an_input_whose_bytes_overflow_does_not_count_as_nothing():
    model = tp.load(make.onnx_text("(float[n, m] x) => (y) { y = ReduceSum(x) }"))
    ranged = model.dynamic_plan({"x": (range(2, 2**41),) * 2})
    for plan in (model.plan, ranged.resolve):
        with pytest.raises(tp.SizeOverflowError):
            plan({"x": (2**40, 2**40)})
    assert model.fit(2**42 + 64, {"x": ("B", 2**30)}, count="inputs").size == 2**10


@pytest.mark.parametrize("text", ["[" * 10**5, '{"format_version": 1, "subgraphs": [' * DEEP], ids=["lists", "plans"])
def test_deep_plan_json(tmp_path, text):
    (tmp_path / "plan.json").write_text(text)
    check_refused(run("verify", path("mlp"), tmp_path / "plan.json"), "plan")


def test_external_data_outside_the_folder(tmp_path):
    (tmp_path / "outside.bin").write_bytes(bytes(16))
    model = save_with_external_data(tmp_path / "inside" / "model.onnx", "../outside.bin")
    check_refused(run("inspect", model), "leaves the model's folder")


ADJUSTABLE = {
    "inflated_bytes": (make.deflated, 1000),
    "nesting_depth": (lambda: parentheses(8), 7),
    "nodes": (path("mlp").read_bytes, 2),
    "rank": (path("mlp").read_bytes, 1),
    "expression_size": (lambda: make.with_size("1 + 1 + 1"), 2),
    "pickle_size": (lambda: make.doubling_pickle(6), 50),
}


@pytest.mark.parametrize("name", ADJUSTABLE)
def test_a_limit_can_be_lowered(name):
    maker, low = ADJUSTABLE[name]
    assert tp.load(maker()).weights
    with pytest.raises(tp.LimitError, match=f"{name}={low};"):
        tp.load(maker(), limits=tp.Limits(**{name: low}))


def test_past_folded_elements_a_tensor_is_known_by_its_shape_alone():
    data = make.onnx_text("(float[6] x) => (y) <int64[2] s = {2, 3}> { y = Reshape(x, s) }")
    shapes = [tp.load(data, limits=tp.Limits(folded_elements=most)).facts()["y"].shape for most in (2, 1)]
    assert shapes == [(2, 3), (None, None)]


WRITERS = [("plan", "--output"), ("plan", "--html"), ("plan", "--csv"), ("shapes", "--write")]


@pytest.fixture
def model(tmp_path):
    (tmp_path / "data.bin").write_bytes(bytes(16))
    return save_with_external_data(tmp_path / "model.onnx")


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@pytest.mark.parametrize(("command", "flag"), WRITERS)
def test_a_write_that_fails_half_way_leaves_the_old_file(tmp_path, model, command, flag):
    (tmp_path / "out").write_text("old")
    before = contents(tmp_path)
    check_refused(run(command, model, flag, tmp_path / "out", FSIZE=10), "cannot write")
    assert contents(tmp_path) == before


@pytest.mark.parametrize(("command", "flag"), WRITERS)
@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_an_output_never_replaces_the_model_under_any_name(tmp_path, model, command, flag, link):
    link(model, tmp_path / "out")
    before = contents(tmp_path)
    assert "is an input" in run(command, model, flag, tmp_path / "out").stderr
    assert contents(tmp_path) == before


@pytest.mark.parametrize(("command", "flag"), WRITERS)
def test_an_output_never_replaces_the_models_external_data(tmp_path, model, command, flag):
    assert "is an input" in run(command, model, flag, tmp_path / "data.bin").stderr
    assert (tmp_path / "data.bin").read_bytes() == bytes(16)


@pytest.mark.parametrize("flag", ["--limit=self=1", "--program=\udcff", "--assume=\udcff=1"])
def test_an_odd_argument_gives_a_message(flag):
    done = run("plan", path("mlp"), flag)
    assert done.returncode == 2
    assert "error: " in done.stderr


@pytest.mark.parametrize("words", [[], ["--json"]])
@pytest.mark.parametrize(
    ("redirection", "status", "message"),
    [(">/dev/full", 1, "error: cannot write the output: No space left on device\n"), (">&-", 141, "")],
)
def test_an_output_that_takes_nothing(words, redirection, status, message):
    command = [
        "sh",
        "-c",
        f'"$@" {redirection}',
        "sh",
        sys.executable,
        "-m",
        "tensorplan",
        "inspect",
        path("mlp"),
        *words,
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (status, message)

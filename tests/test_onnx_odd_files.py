"""Files that break the specification and that ONNX Runtime runs, and files that ask for too much memory."""

import numpy as np
import onnx
import pytest
from hostile_files import onnx_functions
from onnx_graphs import load, parse, run

import tensorplan as tp

X = {"x": np.ones(3, np.float32)}


def test_a_model_that_imports_only_another_domain_is_read_with_a_warning():
    model = parse("(float[3] x) => (y) { y = Concat<axis = 0>(x, x) }")
    del model.opset_import[0]
    loaded = load(model)
    assert loaded.plan().values["y"].shape == run(model, X)["y"].shape
    assert any("imports no opset of ai.onnx" in warning for warning in loaded.warnings)


def test_the_last_initializer_of_a_name_counts():
    model = parse("(float[3] x) => (y) <float[3] w = {1, 1, 1}, float[3] w = {2, 2, 2}> { y = Mul(x, w) }")
    loaded = load(model)
    assert loaded.weights["w"].tolist() == [2, 2, 2]
    assert loaded.plan().values["y"].shape == run(model, X)["y"].shape
    assert loaded.warnings == ['the initializer "w" is defined twice; the last is used']


def test_an_initializer_with_no_name_is_passed_over():
    model = parse("(float[3] x) => (y) { y = Relu(x) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(X["x"]))
    loaded = load(model)
    assert (list(loaded.weights), loaded.plan().values["y"].shape) == ([], run(model, X)["y"].shape)


DOUBLING = "c = local.F{0}(a) b = local.F{0}(c)"


def test_functions_that_would_take_gigabytes_are_refused_before_any_is_copied():
    with pytest.raises(tp.LimitError, match=r"functions expand too far.*inflated_bytes"):
        tp.load(onnx_functions(19, DOUBLING))


def test_a_function_that_is_called_once_is_not_inflated():
    nodes = " ".join(f"t{i + 1} = Relu(t{i})" for i in range(100))
    model = parse("(float[3] x) => (y) { y = local.F(x) }", f"F (t0) => (t100) {{ {nodes} }}")
    assert load(model, inflated_bytes=50_000).plan().values["y"].shape == (3,)

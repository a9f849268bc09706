"""ONNX's own operator cases, with the shapes of their outputs removed and their small inputs made constants."""

import warnings

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases
from onnx_graphs import load, shape_at

SMALL = 64

# Why the cases whose names start like this are not exact.
INEXACT = {
    "test_image_decoder_": "the height and width are inside the encoded image",
    "test_nonmaxsuppression_": "how many boxes are kept depends on their overlap; the size is bounded",
    "test_string_split_": "the number of parts depends on the text",
    "test_strnormalizer_export_monday_": "how many stop words there are depends on the text; the size is bounded",
}


def as_tensor(value):
    if isinstance(value, np.ndarray | np.generic):
        return onnx.numpy_helper.from_array(np.asarray(value))
    return value if isinstance(value, onnx.TensorProto) else None


def verdict(case):
    """Either "exact", "unknown" or what is wrong; None for a case with other values than tensors."""
    inputs, outputs = ([as_tensor(value) for value in values] for values in case.data_sets[0])
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    graph = model.graph
    if None in inputs + outputs or not all(v.type.HasField("tensor_type") for v in [*graph.input, *graph.output]):
        return None
    for declared, tensor in zip(list(graph.input), inputs, strict=True):
        if np.prod(tensor.dims) <= SMALL:
            graph.initializer.append(tensor)
            graph.initializer[-1].name = declared.name
            graph.input.remove(declared)
    for output in graph.output:
        output.ClearField("type")
    del graph.value_info[:]
    facts, found = load(model).facts(), "exact"
    for output, real in zip(graph.output, outputs, strict=True):
        fact, dtype = facts[output.name], onnx.helper.tensor_dtype_to_np_dtype(real.data_type).name
        shape = shape_at(fact, {})
        if fact.dtype is None or shape is None or None in shape:
            found = "unknown"
        fits = shape is None or (
            len(shape) == len(real.dims)
            and all(dim in (None, size) for dim, size in zip(shape, real.dims, strict=True))
        )
        if not fits or fact.dtype not in (None, "string" if dtype == "object" else dtype):
            return f"{fact}, not {dtype}{list(real.dims)}"
        if fact.contents is not None:
            for told, element in zip(fact.contents, onnx.numpy_helper.to_array(real).flat, strict=True):
                if isinstance(told, int | float) and told != element and not (told != told and element != element):
                    return f"holds {told}, not {element}"
    return found


@pytest.fixture(scope="module")
def verdicts():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = collect_testcases(None)
    return {case.name: found for case in cases if (found := verdict(case))}


def test_backend_cases_are_exact_or_listed_with_a_reason(verdicts):
    assert {name: found for name, found in verdicts.items() if found not in ("exact", "unknown")} == {}
    unknown = [name for name, found in verdicts.items() if found == "unknown"]
    assert [name for name in unknown if not name.startswith(tuple(INEXACT))] == []
    assert [start for start in INEXACT if not any(name.startswith(start) for name in unknown)] == []
    assert len(verdicts) > 1000
    assert len(unknown) <= 0.05 * len(verdicts)

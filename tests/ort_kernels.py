"""One call of an operator, run by ONNX Runtime's kernel and given to our rule."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper
from onnx_graphs import run_optimised

import tensorplan as tp

DOMAINS = ["com.microsoft", "com.microsoft.nchwc"]
SCALE, ZERO = np.float32(1), np.uint8(0)
QUANTA = (SCALE, ZERO)
each_size = pytest.mark.parametrize("sizes", [(2, 3, 5), (1, 1, 1), (3, 7, 2)], ids=str)
onnxruntime.set_default_logger_severity(4)


def f32(*shape):
    return np.ones(shape, np.float32)


def u8(*shape):
    return np.ones(shape, np.uint8)


def i32(*shape):
    return np.zeros(shape, np.int32)


def call(op, *inputs, outputs=1, **attributes):
    """A call of an operator of `com.microsoft`, or with a leading dot of the standard domain."""
    return op[1:] if op.startswith(".") else f"com.microsoft.{op}", inputs, outputs, attributes


def one_node(op, inputs, outputs, attributes, opset=20):
    """The call as a model, and its feeds."""
    domain, _, name = op.rpartition(".")
    feeds = {f"in{i}": np.asarray(value) for i, value in enumerate(inputs) if value is not None}
    names = ["" if value is None else f"in{i}" for i, value in enumerate(inputs)]
    results = [onnx.ValueInfoProto(name=f"out{i}") for i in range(outputs)]
    if "MultiHead" in name and outputs == 4:
        results[3].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    declared = [
        helper.make_tensor_value_info(k, helper.np_dtype_to_tensor_dtype(v.dtype), None) for k, v in feeds.items()
    ]
    node = helper.make_node(name, names, [result.name for result in results], domain=domain, **attributes)
    opsets = [helper.make_opsetid("", opset), *(helper.make_opsetid(name, 1) for name in DOMAINS)]
    model = helper.make_model(helper.make_graph([node], "g", declared, results), ir_version=10, opset_imports=opsets)
    return model, feeds


def run(*case):
    return run_optimised(*one_node(*case))


def infer(op, inputs, outputs, attributes):
    inputs = [np.asarray(value) if isinstance(value, np.generic) else value for value in inputs]
    return tp.infer_op(op, *inputs, outputs=outputs, **attributes)


def check(case, opset=20):
    real, told = run(*case, opset), infer(*case)
    assert [fact.shape and tuple(fact.shape) for fact in told] == [array.shape for array in real]
    # The type of MultiHeadAttention's scores is whatever the model declares.
    typed = 3 if "MultiHead" in case[0] else None
    assert [fact.dtype for fact in told[:typed]] == [array.dtype.name for array in real[:typed]]


def shapes(case):
    return [fact.shape and tuple(map(str, fact.shape)) for fact in infer(*case)]


def tensor(*shape, dtype="float32"):
    return tp.Fact(dtype, shape)

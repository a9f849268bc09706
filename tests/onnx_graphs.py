"""Small ONNX models for tests, and what ONNX Runtime and tensorplan make of them."""

import math

import onnx
import onnx.parser
import onnxruntime as ort

import tensorplan as tp

FUNCTIONS = {"__builtins__": {}, "min": min, "max": max, "abs": abs, "floor": math.floor, "ceil": math.ceil}


def parse(text, opset=21):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : {opset}, "ai.onnx.ml" : 3]> graph {text}')


def facts_of(model):
    return tp.load(model.SerializeToString()).facts()


def run(model, feeds):
    """The outputs by name, as ONNX Runtime computes them with every node left as it is."""
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = ort.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    return dict(zip((output.name for output in model.graph.output), session.run(None, feeds), strict=True))


def evaluate(expression, sizes):
    """Its value, or None if it is unknown or depends on data."""
    try:
        return eval(str(expression), FUNCTIONS, sizes)
    except NameError:
        return None


def shape_at(fact, sizes):
    return None if fact.shape is None else tuple(evaluate(dim, sizes) for dim in fact.shape)

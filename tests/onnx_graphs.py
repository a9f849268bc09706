"""Small ONNX models for tests, and what ONNX Runtime and tensorplan make of them."""

import math

import onnx
import onnx.parser
import onnxruntime

import tensorplan as tp

FUNCTIONS = {"__builtins__": {}, "min": min, "max": max, "abs": abs, "floor": math.floor, "ceil": math.ceil}


# The length of `y` is the value of `n`, so a plan is incomplete until that has a bound.
UNBOUNDED = "(float[64] x, int64[1] n) => (float[?] y) { r = Relu(x) s = ReduceSum(r) y = Expand(s, n) }"


def parse(text, *functions, opset=21, ir_version=10):
    """A model from a graph's text without its name. The functions are in the domain `local`."""
    opsets = f'opset_import: ["" : {opset}, "ai.onnx.ml" : 3, "com.microsoft" : 1, "local" : 1]'
    definitions = "".join(f' <domain: "local", {opsets}> {function}' for function in functions)
    return onnx.parser.parse_model(f"<ir_version: {ir_version}, {opsets}> graph {text}{definitions}")


def load(model, **limits):
    """tensorplan's model of a proto, or of a graph's text."""
    proto = parse(model) if isinstance(model, str) else model
    return tp.load(proto.SerializeToString(), limits=tp.Limits(**limits))


def save_with_external_data(path, location="data.bin", dims=(4,), twin=False, **entries):
    """Writes a model that adds the external tensor `w` to its input, and not the tensor's data."""
    model = parse("(float[1] x) => (y) { y = Add(x, w) }")
    for name in ["w", "twin"] if twin else ["w"]:
        tensor = model.graph.initializer.add(name=name, dims=dims, data_type=1, data_location=onnx.TensorProto.EXTERNAL)
        for key, value in {"location": location, **entries}.items():
            tensor.external_data.add(key=key, value=str(value))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(model.SerializeToString())
    return path


def return_every_result(model):
    """Makes the results of all nodes the model's outputs."""
    del model.graph.output[:]
    model.graph.output.extend(
        onnx.ValueInfoProto(name=name) for node in model.graph.node for name in node.output if name
    )
    return model


def session(model, level="ORT_ENABLE_ALL", save_to=""):
    """A quiet session on one thread, of a proto or a file."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
    options.optimized_model_filepath = str(save_to)
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def run(model, feeds):
    """The outputs by name, as ONNX Runtime computes them with every node left as it is."""
    results = session(model, "ORT_DISABLE_ALL").run(None, feeds)
    return dict(zip((output.name for output in model.graph.output), results, strict=True))


def run_optimised(model, feeds):
    """The list of outputs, as a user's session computes them."""
    return session(model).run(None, feeds)


def evaluate(expression, sizes):
    """Its value, or None if it is unknown or depends on data."""
    try:
        return eval(str(expression), FUNCTIONS, sizes)
    except NameError:
        return None


def shape_at(fact, sizes):
    return None if fact.shape is None else tuple(evaluate(dim, sizes) for dim in fact.shape)

"""Small TFLite models, made with the schema that TFLite Micro's wheel carries, and that interpreter to judge them."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pytest

flatbuffers = pytest.importorskip("flatbuffers")
runtime = pytest.importorskip("tflite_micro.python.tflite_micro.runtime")
schema = pytest.importorskip("tflite_micro.tensorflow.lite.micro.python.schema_py_generated")

SAME = 0
VALID = 1
ROOMY = 8 << 20


class Net:
    """One subgraph under construction. Tensors are their indices, and int8 ones each get their own quantisation."""

    def __init__(self, dtype: str = "int8", seed: int = 0, parent: "Net | None" = None) -> None:
        self.dtype = dtype
        self.rng = np.random.default_rng(seed)
        self.model = parent.model if parent else schema.ModelT()
        if not parent:
            self.model.version = 3
            self.model.operatorCodes = []
            self.model.subgraphs = []
            self.model.buffers = [schema.BufferT()]
        self.index = len(self.model.subgraphs)
        self.graph = schema.SubGraphT()
        self.graph.tensors = []
        self.graph.inputs = []
        self.graph.outputs = []
        self.graph.operators = []
        self.model.subgraphs.append(self.graph)

    def shape(self, tensor: int) -> list[int]:
        return list(self.graph.tensors[tensor].shape)

    def tensor(self, shape: Sequence[int], dtype: str | None = None, like: int | None = None, **fields: Any) -> int:
        made = schema.TensorT()
        made.name = f"t{self.index}_{len(self.graph.tensors)}"
        made.shape = list(shape)
        made.type = getattr(schema.TensorType, (dtype or self.dtype).upper())
        vars(made).update(fields)
        self.graph.tensors.append(made)
        if like is not None:
            made.quantization = self.graph.tensors[like].quantization
        elif (dtype or self.dtype) == "int8":
            self.quantize(-1, [self.rng.uniform(0.02, 0.03)], [int(self.rng.integers(-20, 20))])
        elif (dtype or self.dtype) == "int16":
            self.quantize(-1, [self.rng.uniform(1e-4, 2e-4)], [0])
        return len(self.graph.tensors) - 1

    def quantize(self, tensor: int, scales: Any, zero_points: Any = None, axis: int = 0) -> int:
        parameters = schema.QuantizationParametersT()
        parameters.scale = list(scales)
        parameters.zeroPoint = list(zero_points or [0] * len(scales))
        parameters.quantizedDimension = axis
        self.graph.tensors[tensor].quantization = parameters
        return tensor

    def input(self, *shape: int, dtype: str | None = None, **fields: Any) -> int:
        self.graph.inputs.append(self.tensor(shape, dtype, **fields))
        return int(self.graph.inputs[-1])

    def buffer(self, data: bytes) -> int:
        self.model.buffers.append(schema.BufferT())
        self.model.buffers[-1].data = np.frombuffer(data, np.uint8)
        return len(self.model.buffers) - 1

    def constant(self, values: Any, dtype: str = "int32") -> int:
        array = np.asarray(values, dtype)
        return self.tensor(array.shape, dtype, buffer=self.buffer(array.tobytes()))

    def random(self, *shape: int) -> int:
        return self.constant(self.rng.uniform(-1, 1, shape) * (1 if self.dtype == "float32" else 100), self.dtype)

    def call(self, name: str, inputs: Sequence[int], outputs: Sequence[int], table: str = "", **options: Any) -> None:
        number = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
        custom = name if number == schema.BuiltinOperator.CUSTOM else None
        codes = self.model.operatorCodes
        if (number, custom) not in [(code.builtinCode, code.customCode) for code in codes]:
            codes.append(schema.OperatorCodeT())
            vars(codes[-1]).update(builtinCode=number, deprecatedBuiltinCode=min(number, 127), customCode=custom)
        operator = schema.OperatorT()
        operator.opcodeIndex = [(code.builtinCode, code.customCode) for code in codes].index((number, custom))
        operator.inputs = list(inputs)
        operator.outputs = list(outputs)
        if table:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{table}Options")
            operator.builtinOptions = getattr(schema, f"{table}OptionsT")()
            vars(operator.builtinOptions).update(options)
        self.graph.operators.append(operator)

    def op(
        self,
        name: str,
        *inputs: int,
        shape: Sequence[int] | None = None,
        dtype: str | None = None,
        like: int | None = None,
        table: str = "",
        **options: Any,
    ) -> int:
        """An operator with one result, which has its first input's shape unless one is given."""
        result = self.tensor(self.shape(inputs[0]) if shape is None else shape, dtype, like)
        self.call(name, inputs, [result], table, **options)
        return result

    def weights(self, x: int, shape: Sequence[int], axis: int) -> tuple[int, int]:
        """A filter and a bias that keep the result in range, quantised by channel."""
        channels = shape[axis]
        spread = (np.prod(shape) / channels) ** -0.5
        if self.dtype == "float32":
            values = self.rng.normal(0, spread, shape)
            return self.constant(values, "float32"), self.constant(self.rng.normal(0, 0.1, channels), "float32")
        scales = self.rng.uniform(0.8, 1.2, channels) * spread / 64
        kernel = self.quantize(self.constant(self.rng.integers(-127, 128, shape), "int8"), scales, axis=axis)
        bias = self.constant(self.rng.integers(-500, 500, channels), "int32" if self.dtype == "int8" else "int64")
        return kernel, self.quantize(bias, scales * self.graph.tensors[x].quantization.scale[0])

    def windowed(self, x: int, extent: int, stride: int, padding: int) -> list[int]:
        batch, *sizes, _ = self.shape(x)
        return [batch, *(-(-(size - (extent - 1) * padding) // stride) for size in sizes)]

    def conv(
        self, x: int, channels: int, size: int = 3, stride: int = 1, padding: int = SAME, dilation: int = 1
    ) -> int:
        shape = [*self.windowed(x, (size - 1) * dilation + 1, stride, padding), channels]
        weights = self.weights(x, [channels, size, size, self.shape(x)[3]], 0)
        options = {"padding": padding, "strideH": stride, "strideW": stride}
        options.update(dilationHFactor=dilation, dilationWFactor=dilation)
        return self.op("CONV_2D", x, *weights, shape=shape, table="Conv2D", **options)

    def depthwise(self, x: int, size: int = 3, stride: int = 1, padding: int = SAME, multiplier: int = 1) -> int:
        shape = [*self.windowed(x, size, stride, padding), self.shape(x)[3] * multiplier]
        weights = self.weights(x, [1, size, size, shape[3]], 3)
        options = {"padding": padding, "strideH": stride, "strideW": stride, "depthMultiplier": multiplier}
        return self.op("DEPTHWISE_CONV_2D", x, *weights, shape=shape, table="DepthwiseConv2D", **options)

    def pool(self, x: int, kind: str = "MAX", size: int = 2, stride: int = 2, padding: int = VALID) -> int:
        shape = [*self.windowed(x, size, stride, padding), self.shape(x)[3]]
        options = {"padding": padding, "strideH": stride, "strideW": stride, "filterHeight": size, "filterWidth": size}
        return self.op(f"{kind}_POOL_2D", x, shape=shape, like=x, table="Pool2D", **options)

    def dense(self, x: int, units: int) -> int:
        *rows, features = self.shape(x)
        weights = self.weights(x, [units, features], 0)
        return self.op("FULLY_CONNECTED", x, *weights, shape=[*rows, units], table="FullyConnected", keepNumDims=True)

    def add(self, x: int, y: int) -> int:
        return self.op("ADD", x, y, table="Add")

    def pad(self, x: int, amounts: Sequence[Sequence[int]]) -> int:
        shape = [size + sum(pair) for size, pair in zip(self.shape(x), amounts, strict=True)]
        return self.op("PAD", x, self.constant(amounts), shape=shape, like=x)

    def reshape(self, x: int, *shape: int) -> int:
        return self.op("RESHAPE", x, self.constant(shape), shape=shape, like=x)

    def transpose(self, x: int, *axes: int) -> int:
        return self.op("TRANSPOSE", x, self.constant(axes), shape=[self.shape(x)[axis] for axis in axes], like=x)

    def concat(self, parts: Sequence[int], axis: int) -> int:
        shape = self.shape(parts[0])
        shape[axis] = sum(self.shape(part)[axis] for part in parts)
        return self.op("CONCATENATION", *parts, shape=shape, like=parts[0], table="Concatenation", axis=axis)

    def handle(self, name: str) -> int:
        return self.op("VAR_HANDLE", shape=[], dtype="resource", table="VarHandle", container="", sharedName=name)

    def metadata(self, name: str, data: bytes) -> None:
        entry = schema.MetadataT()
        vars(entry).update(name=name, buffer=self.buffer(data))
        self.model.metadata = [*(self.model.metadata or []), entry]

    def sign(self, key: str, inputs: dict[str, int], outputs: dict[str, int]) -> None:
        def entry(name: str, tensor: int) -> Any:
            made = schema.TensorMapT()
            vars(made).update(name=name, tensorIndex=tensor)
            return made

        signature = schema.SignatureDefT()
        signature.signatureKey = key
        signature.subgraphIndex = self.index
        signature.inputs = [entry(*pair) for pair in inputs.items()]
        signature.outputs = [entry(*pair) for pair in outputs.items()]
        self.model.signatureDefs = [*(self.model.signatureDefs or []), signature]

    def finish(self, *outputs: int) -> bytes:
        self.graph.outputs = list(outputs)
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())


def parsed(data: bytes) -> Any:
    return schema.ModelT.InitFromPackedBuf(data, 0)


def results(data: bytes, arena: int = ROOMY, runs: int = 3) -> list[bytes]:
    """The outputs of some runs in a row on seeded inputs."""
    graph = schema.Model.GetRootAs(data, 0).Subgraphs(0)
    interpreter = runtime.Interpreter.from_bytes(data, arena_size=arena)
    rng = np.random.default_rng(0)
    seen = []
    for _ in range(runs):
        for index in range(graph.InputsLength()):
            details = interpreter.get_input_details(index)
            dtype = np.dtype(details["dtype"])
            values = rng.uniform(-1, 1, details["shape"]) * (np.iinfo(dtype).max if dtype.kind == "i" else 1)
            interpreter.set_input(np.asarray(values > 0 if dtype.kind == "b" else values, dtype), index)
        interpreter.invoke()
        seen.append(b"".join(interpreter.get_output(index).tobytes() for index in range(graph.OutputsLength())))
    return seen


def camera(dtype: str = "int8") -> bytes:
    """The start of a MobileNet, and a classifier. This is fixtures/tflite/camera.tflite."""
    net = Net(dtype)
    x = image = net.input(1, 96, 96, 3, name="image")
    x = net.conv(x, 8, stride=2)
    for channels, stride in (16, 1), (32, 2), (32, 2), (32, 2):
        x = net.conv(net.depthwise(x, stride=stride), channels, size=1)
    x = net.dense(net.reshape(net.pool(x, "AVERAGE", 3, 3), 1, 128), 4)
    net.graph.tensors[x].name = "scores"
    net.sign("classify", {"pixels": image}, {"logits": x})
    return net.finish(x)


def arena_parts(data: bytes, capfd: pytest.CaptureFixture[str]) -> tuple[int, int]:
    """The head and the tail, as the interpreter reports them."""
    capfd.readouterr()
    runtime.Interpreter.from_bytes(data, arena_size=ROOMY).print_allocations()
    found = re.search(r"head (\d+).*?tail (\d+)", capfd.readouterr().err, re.DOTALL)
    return int(found[1]), int(found[2])


if __name__ == "__main__":
    Path(__file__).with_name("fixtures").joinpath("tflite", "camera.tflite").write_bytes(camera())

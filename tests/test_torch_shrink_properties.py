"""Generated networks, shrunk in any way and saved, give their own results in the stock runtimes at every size."""

import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from in_pieces import forced
from onnx_graphs import session

import tensorplan as tp

torch = pytest.importorskip("torch")

WIDTH = 4


class Net:
    """Builds one network in either dialect. `marks` are the results that a region may end in, with their ranks."""

    def __init__(self, data, opset):
        self.data, self.opset, self.numbers, self.marks = data, opset, np.random.default_rng(0), []
        self.b = tp.GraphBuilder("onnx", opset) if opset else tp.GraphBuilder()

    def pick(self, *choices):
        return self.data.draw(st.sampled_from(choices))

    def weight(self, *shape):
        return self.numbers.uniform(-0.5, 0.5, shape).astype("f")

    def call(self, onnx, aten, *args, attributes=(), more=()):
        name = f"v{len(self.marks)}"
        op, keywords, more = (onnx, dict(attributes), ()) if self.opset else (f"aten.{aten}", {}, more)
        result = self.b.call(op, *args, *more, name=name, **keywords)
        self.marks.append((name, len(result.shape)))
        return result

    def relu(self, x):
        return self.call("Relu", self.pick("relu_", "relu"), x)

    def add(self, fresh, x):
        return self.call("Add", self.pick("add_.Tensor", "add.Tensor"), fresh, x)

    def conv(self, x, kernel, stride=1, dilation=1, pad=None):
        pad = kernel // 2 * dilation if pad is None else pad
        attributes = {"strides": [stride] * 2, "pads": [pad] * 4, "dilations": [dilation] * 2}
        weight, more = self.weight(WIDTH, WIDTH, kernel, kernel), (None, [stride] * 2, [pad] * 2, [dilation] * 2)
        return self.call("Conv", "conv2d.default", x, weight, attributes=attributes, more=more)

    def image_layer(self, x):
        match self.pick("conv", "residual", "pool", "up", "transposed"):
            case "conv":
                kernel = self.pick(3, 1, 2, 5)
                return self.relu(self.conv(x, kernel, self.pick(1, 2, 3), self.pick(1, 2), self.pick(None, 0)))
            case "residual":
                return self.add(self.conv(self.relu(self.conv(x, self.pick(3, 1))), 3), x)
            case "pool":
                stride, ceil = self.pick(2, 1), self.pick(0, 1)
                attributes = {"kernel_shape": [3, 3], "strides": [stride] * 2, "pads": [1] * 4, "ceil_mode": ceil}
                more = ([3, 3], [stride] * 2, [1, 1], [1, 1], bool(ceil))
                return self.call("MaxPool", "max_pool2d.default", x, attributes=attributes, more=more)
            case "up" if self.opset:
                scales, mode = np.array([1, 1, 2, 2], "f"), {"mode": self.pick("nearest", "linear")}
                return self.call("Resize", None, x, np.zeros(0, "f"), scales, attributes=mode)
            case "up":
                return self.call(None, "upsample_bilinear2d.vec", x, None, False, [2.0, 2.0])
            case _:
                weight, attributes = self.weight(WIDTH, WIDTH, 4, 4), {"strides": [2, 2], "pads": [1] * 4}
                more = (None, [2, 2], [1, 1])
                return self.call("ConvTranspose", "conv_transpose2d.input", x, weight, attributes=attributes, more=more)

    def product(self, a, b):
        return self.call("MatMul", "matmul", a, b)

    def permuted(self, x, *axes):
        return self.call("Transpose", "permute", x, attributes={"perm": list(axes)}, more=[list(axes)])

    def token_layer(self, x):
        if self.pick(True, False):
            return self.add(self.product(self.relu(self.product(x, self.weight(WIDTH, 8))), self.weight(8, WIDTH)), x)

        def heads(*axes):
            projected = self.product(x, self.weight(WIDTH, WIDTH))
            args = [np.array([0, 0, 2, 2])] if self.opset else [2, [2, 2]]
            return self.permuted(self.call("Reshape", "unflatten.int", projected, *args), *axes)

        scores = self.product(heads(0, 2, 1, 3), heads(0, 2, 3, 1))
        shares = self.call("Softmax", "softmax.int", scores, attributes={"axis": 3}, more=[3])
        mixed = self.permuted(self.product(shares, heads(0, 2, 1, 3)), 0, 2, 1, 3)
        joined = self.call("Reshape", "flatten.using_ints", mixed, np.array([0, 0, WIDTH]) if self.opset else 2)
        return self.call("Add", "add.Tensor", joined, x)


def network(data, opset, most_layers):
    """A model, the results in it, and the shapes to shrink for and to run at."""
    net = Net(data, opset)
    if net.pick(True, False):
        layer, dims = net.image_layer, ["n", WIDTH, "h", "w"]
        shapes = [(4, WIDTH, 36, 30), (1, WIDTH, 1, 1), (2, WIDTH, 5, 9), (3, WIDTH, 23, 17), (1, WIDTH, 41, 26)]
    else:
        layer, dims = net.token_layer, ["n", "h", WIDTH]
        shapes = [(6, 24, WIDTH), (1, 1, WIDTH), (2, 3, WIDTH), (7, 29, WIDTH)]
    if net.pick(False, False, True):
        dims, shapes = shapes[0], shapes[:1]
    x = net.b.input("x", "float32", dims)
    try:
        for _ in range(data.draw(st.integers(1, most_layers))):
            x = layer(x)
        model = net.b.build(x)
        model.plan({"x": shapes[0]}, effort=0)
    except (tp.ShapeError, tp.BindingError):
        assume(False)
    return model, net.marks, shapes


def shrunk(data, model, marks, shape):
    """After one or two rewrites, each with up to two levels of regions."""

    def level(mark):
        pieces = st.integers(2, 4)
        return st.tuples(st.just(mark[0]), st.integers(0, mark[1] - 1), pieces, st.booleans())

    result = None
    for _ in range(data.draw(st.integers(1, 2))):
        levels = data.draw(st.lists(st.sampled_from(marks[::-1]).flatmap(level), min_size=1, max_size=2))
        current = result.model if result else model
        result = forced(current, {"x": shape}, *levels) or forced(current, {"x": shape}, levels[0]) or result
    assume(result)
    return result


def compare(data, opset, most_layers, load):
    model, marks, shapes = network(data, opset, most_layers)
    result = shrunk(data, model, marks, shapes[0])
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{name}.{model.format}") for name in ("whole", "pieces")]
        model.save(paths[0])
        result.model.save(paths[1], result.plan)
        whole, in_pieces = map(load, paths)
        for shape in shapes:
            try:
                wanted = model.plan({"x": shape}, effort=0).values[marks[-1][0]].shape
            except (tp.ShapeError, tp.BindingError):
                continue
            if 0 in wanted:
                continue
            x = np.random.default_rng(1).standard_normal(shape, dtype="f")
            np.testing.assert_allclose(in_pieces(x), whole(x), rtol=1e-3, atol=1e-3, strict=True)
            plan = tp.load(paths[1]).plan({"x": shape}, effort=0)
            assert (plan.needs_bounds, plan.values[marks[-1][0]].shape) == ([], wanted)


@settings(max_examples=30)
@given(st.data(), st.sampled_from([21, 11, 13]))
def test_onnx_runtime_gives_the_same_in_pieces(data, opset):
    def load(path):
        opened = session(path)
        return lambda x: opened.run(None, {"x": x})[0]

    compare(data, opset, 3, load)


@settings(max_examples=8)
@given(st.data())
def test_pytorch_gives_the_same_in_pieces(data):
    def load(path):
        module = torch.export.load(path).module()
        return lambda x: module(torch.tensor(x)).numpy()

    compare(data, None, 2, load)

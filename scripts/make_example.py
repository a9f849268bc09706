"""Make examples/encoder.onnx: a text encoder of two layers, with seeded random weights and dynamic batch and length."""

from pathlib import Path

import numpy as np
import onnx

WIDTH = 32
HEADS = 4
LAYERS = 2

MODEL = """<ir_version: 10, opset_import: ["" : 20], producer_name: "tensorplan">
encoder (int64[batch, length] tokens) => (float[batch, {width}] embedding)
<int64[4] by_head = {{0, 0, {heads}, {head_width}}}, int64[3] by_token = {{0, 0, {width}}},
 int64[1] length_axis = {{1}}, float scale = {{{scale}}}> {{
    ["/embed/Gather"] hidden0 = Gather("embed.weight", tokens)
    {layers}
    ["/pool/ReduceMean"] embedding = ReduceMean<keepdims = 0>(hidden{count}, length_axis)
}}"""

LAYER = """
    ["/layers.{n}/attention/MatMul"] qkv{n} = MatMul(hidden{n}, "layers.{n}.qkv")
    ["/layers.{n}/attention/Split"] q{n}, k{n}, v{n} = Split<axis = 2, num_outputs = 3>(qkv{n})
    ["/layers.{n}/attention/Reshape"] q_heads{n} = Reshape(q{n}, by_head)
    ["/layers.{n}/attention/Reshape_1"] k_heads{n} = Reshape(k{n}, by_head)
    ["/layers.{n}/attention/Reshape_2"] v_heads{n} = Reshape(v{n}, by_head)
    ["/layers.{n}/attention/Transpose"] queries{n} = Transpose<perm = [0, 2, 1, 3]>(q_heads{n})
    ["/layers.{n}/attention/Transpose_1"] keys{n} = Transpose<perm = [0, 2, 3, 1]>(k_heads{n})
    ["/layers.{n}/attention/Transpose_2"] values{n} = Transpose<perm = [0, 2, 1, 3]>(v_heads{n})
    ["/layers.{n}/attention/Mul"] scaled{n} = Mul(queries{n}, scale)
    ["/layers.{n}/attention/MatMul_1"] scores{n} = MatMul(scaled{n}, keys{n})
    ["/layers.{n}/attention/Softmax"] shares{n} = Softmax(scores{n})
    ["/layers.{n}/attention/MatMul_2"] mixed{n} = MatMul(shares{n}, values{n})
    ["/layers.{n}/attention/Transpose_3"] by_token{n} = Transpose<perm = [0, 2, 1, 3]>(mixed{n})
    ["/layers.{n}/attention/Reshape_3"] joined{n} = Reshape(by_token{n}, by_token)
    ["/layers.{n}/attention/MatMul_3"] attended{n} = MatMul(joined{n}, "layers.{n}.out")
    ["/layers.{n}/Add"] middle{n} = Add(hidden{n}, attended{n})
    ["/layers.{n}/mlp/MatMul"] wide{n} = MatMul(middle{n}, "layers.{n}.up")
    ["/layers.{n}/mlp/Relu"] active{n} = Relu(wide{n})
    ["/layers.{n}/mlp/MatMul_1"] narrow{n} = MatMul(active{n}, "layers.{n}.down")
    ["/layers.{n}/Add_1"] sum{n} = Add(middle{n}, narrow{n})
    ["/layers.{n}/norm/LayerNormalization"] hidden{next} = LayerNormalization(sum{n}, "layers.{n}.norm")"""

LAYER_WEIGHTS = {
    "qkv": (WIDTH, 3 * WIDTH),
    "out": (WIDTH, WIDTH),
    "up": (WIDTH, 4 * WIDTH),
    "down": (4 * WIDTH, WIDTH),
    "norm": (WIDTH,),
}


def main() -> None:
    layers = "".join(LAYER.format(n=n, next=n + 1) for n in range(LAYERS))
    head_width = WIDTH // HEADS
    sizes = {"width": WIDTH, "heads": HEADS, "head_width": head_width, "scale": head_width**-0.5, "count": LAYERS}
    model = onnx.parser.parse_model(MODEL.format(layers=layers, **sizes))
    shapes = {f"layers.{n}.{name}": shape for n in range(LAYERS) for name, shape in LAYER_WEIGHTS.items()}
    random = np.random.default_rng(0)
    for name, shape in {"embed.weight": (256, WIDTH), **shapes}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(random.normal(0, 0.3, shape).astype("f"), name))
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, Path(__file__).parents[1] / "examples" / "encoder.onnx")


if __name__ == "__main__":
    main()

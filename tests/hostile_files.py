"""Makers of files that are built to exhaust memory, time or the stack."""

import io
import json
import struct
import zipfile
import zlib

from archives import GRAPH, WEIGHTS, edited, entries, graph, packed
from onnx_graphs import parse

RELU = "(float[n] x) => (y) { y = Relu(x) }"
# A pickled float32 scalar at the start of the storage "0".
TENSOR = b"ctorch._utils\n_rebuild_tensor_v2\n((U\x07storagectorch\nFloatStorage\nU\x010U\x03cpuK\x01tQK\x00))\x89}tR"


def with_stream(stream, size, method=zipfile.ZIP_DEFLATED, stored_size=None):
    """An archive in which the graph's entry is `stream`, and claims to hold `size` bytes."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in (entries("mlp") | {GRAPH: stream}).items():
            archive.writestr(f"archive/{name}", data)
        listed = archive.getinfo(f"archive/{GRAPH}")
        listed.compress_type, listed.file_size, listed.compress_size = method, size, stored_size or len(stream)
    return buffer.getvalue()


def spaces(mebibytes):
    """A deflate stream of that many MiB. A full flush makes a block that can be repeated."""
    deflate = zlib.compressobj(wbits=-15)
    return (deflate.compress(b" " * 2**20) + deflate.flush(zlib.Z_FULL_FLUSH)) * mebibytes + deflate.flush()


def deflated():
    return packed(entries("mlp"), method=zipfile.ZIP_DEFLATED)


def with_json(text, place):
    """An archive with `text` wherever `place(document, marker)` puts the marker. Python could not nest it so deeply."""
    files = entries("mlp")
    document = json.loads(files[GRAPH])
    place(document, "@")
    return packed(files | {GRAPH: json.dumps(document).replace('"@"', text)})


def with_argument(text):
    return with_json(text, lambda document, marker: graph(document)["nodes"][0]["inputs"][0].update(arg=marker))


def pt2_subgraphs(depth):
    body = {"inputs": [], "outputs": [], "tensor_values": {}, "nodes": ["@"]}
    argument = {"name": "", "arg": {"as_graph": {"name": "g", "graph": body}}}
    node = {"target": "torch.ops.higher_order.wrap", "outputs": [], "metadata": {}, "inputs": [argument]}
    start, end = json.dumps(node).split('"@"')
    return with_json(start * depth + end * depth, lambda document, marker: graph(document)["nodes"].append(marker))


def pytree(depth):
    leaf = '{"type": null, "context": null, "children_spec": []}'
    spec = (
        "[1, " + '{"type": "builtins.tuple", "context": "null", "children_spec": [' * depth + leaf + "]}" * depth + "]"
    )
    return edited(
        "mlp", lambda document: document["graph_module"]["module_call_graph"][0]["signature"].update(in_spec=spec)
    )


def with_input(**fields):
    return edited("mlp", lambda document: graph(document)["tensor_values"]["x"].update(fields))


def with_size(text):
    return with_input(sizes=[{"as_expr": {"expr_str": text, "hint": {"as_int": 3}}}, {"as_int": 8}])


def with_guard(text):
    return edited("mlp", lambda document: document.update(guards_code=[text]))


def with_equal_inputs(count):
    """An archive with that many more inputs, each with its own symbol, and guards that all are equal."""

    def add(document):
        module, values = document["graph_module"], graph(document)["tensor_values"]
        for index in range(count):
            size = {"as_expr": {"expr_str": f"t{index}", "hint": {"as_int": 3}}}
            values[f"i{index}"] = values["x"] | {"sizes": [size], "strides": [{"as_int": 1}]}
            graph(document)["inputs"].append(named := {"as_tensor": {"name": f"i{index}"}})
            module["signature"]["input_specs"].append({"user_input": {"arg": named}})
        call = module["module_call_graph"][0]["signature"]
        spec = json.loads(call["in_spec"])
        spec[1]["children_spec"][0]["children_spec"] *= count + 1
        call.update(in_spec=json.dumps(spec), forward_arg_names=["x", *(f"i{index}" for index in range(count))])
        document["guards_code"] = [f"L['i{i}'].size()[0] == L['i{i - 1}'].size()[0]" for i in range(1, count)]

    return edited("mlp", add)


def with_bias(**fields):
    return edited("mlp", lambda listed: listed["config"]["layers.0.bias"]["tensor_meta"].update(fields), WEIGHTS)


def checkpoint(pickled):
    return packed({"data.pkl": b"\x80\x04" + pickled + b".", "data/0": bytes(4)})


def pickled_tuples(depth):
    return checkpoint(TENSOR + b"\x85" * depth)


def doubling_pickle(times):
    """Each tuple holds the one before it twice."""
    return checkpoint(TENSOR + b"2\x86" * times)


def pickled_claim(opcode):
    return checkpoint(opcode + struct.pack("<Q", 2**60))


def torchscript(annotation, value=b"N", more=""):
    code = f"class M(Module):\n  __parameters__ = []\n  __buffers__ = []\n  a : {annotation}\n{more}"
    data = b"c__torch__\nM\n)\x81}(U\x01a" + value + b"ub."
    return packed({"code/__torch__.py": code, "data.pkl": data, "constants.pkl": b")."})


def class_text(depth):
    return torchscript("Optional[" + "List[" * depth + "int" + "]" * (depth + 1))


def nested_objects(depth):
    return torchscript("Optional[__torch__.M]", b"c__torch__\nM\n)\x81}(U\x01a" * depth + b"N" + b"ub" * depth)


def chained_classes(depth):
    tuples = "".join(f"class T{i}(NamedTuple):\n  a : __torch__.T{i + 1}\n" for i in range(depth))
    return torchscript("Optional[__torch__.T0]", more=f"{tuples}class T{depth}(NamedTuple):\n  a : int\n")


def module_path(depth):
    listed = {"fqn": ".".join("m" * depth), "signature": None}
    return edited("mlp", lambda document: document["graph_module"]["module_call_graph"].append(listed))


def field(tag, content):
    """A protobuf field by hand, since the library refuses to nest deeply."""
    length, head = len(content), [tag << 3 | 2]
    while length > 127:
        head, length = [*head, length & 127 | 128], length >> 7
    return bytes([*head, length]) + content


def onnx_text(text, *functions):
    return parse(text, *functions).SerializeToString()


def onnx_weight(dims, data):
    model = parse(RELU)
    model.graph.initializer.add(name="w", dims=dims, data_type=1, raw_data=data)
    return model.SerializeToString()


def onnx_subgraphs(depth):
    def branch(name, nodes):
        return field(5, field(1, name) + field(6, nodes + field(12, field(1, b"x"))))

    nodes = b""
    for level in range(depth):
        branches = branch(b"then_branch", nodes) + branch(b"else_branch", b"")
        nodes = field(1, field(1, b"c") + field(2, b"v%d" % level) + field(4, b"If") + branches)
    return onnx_text("(float[2] x, bool c) => (y) { y = Relu(x) }") + field(7, nodes)


def onnx_loops(depth):
    """Each body changes the shape that it carries, so that each needs more than one pass."""
    text = "v0 = Concat<axis = 0>(a0, a0)"
    for level in range(depth):
        nodes = f"{text} w{level} = Concat<axis = 0>(v{level}, x)"
        body = f"b (i{level}, c{level}, a{level}) => (c{level}, w{level}) {{ {nodes} }}"
        text = f"v{level + 1} = Loop<body = {body}>(n, c, x)"
    return onnx_text(f"(float[2] x, int64 n, bool c) => (v{depth}) {{ {text} }}")


def onnx_types(depth):
    declared = b""
    for _ in range(depth):
        declared = field(4, field(1, declared))
    return onnx_text(RELU) + field(7, field(11, field(1, b"deep") + field(2, declared)))


def onnx_functions(depth, body="b = local.F{0}(a)"):
    functions = [f"F{i} (a) => (b) {{ {body.format(i + 1)} }}" for i in range(depth)]
    return onnx_text("(float[2] x) => (y) { y = local.F0(x) }", *functions, f"F{depth} (a) => (b) {{ b = Relu(a) }}")


def onnx_arithmetic(steps, step):
    """A size that is worked out in many steps, each from the last, `s{0}`, and from the input's shape, `s`."""
    nodes = " ".join(step.format(i, i + 1) for i in range(steps))
    start = "s = Shape<end = 1>(x) s0 = Shape<start = 1>(x)"
    return onnx_text(f"(float[n, m] x) => (y) {{ {start} {nodes} y = ConstantOfShape(s{steps}) }}")


def onnx_many_symbols(count, nodes):
    """A graph whose inputs `x0`, `x1` and so on each have a size of their own. It returns `y`."""
    return onnx_text(f"({', '.join(f'float[n{i}] x{i}' for i in range(count))}) => (y) {{ {nodes} }}")

"""Reading ONNX: graphs, dim names, functions and tensors, and the refusal of each kind of bad file."""

import numpy as np
import onnx
import pytest
from archives import path
from hostile_files import RELU, onnx_subgraphs, onnx_types
from onnx import TensorProto, helper, numpy_helper
from onnx_graphs import load, parse, return_every_result, run_optimised

import tensorplan as tp


def shape(proto, name="y"):
    return ", ".join(map(str, load(proto).graph.values[name].shape))


def refused(proto, error, cause, **limits):
    with pytest.raises(error, match=cause):
        load(proto, **limits)


def with_inputs(**inputs):
    proto = parse("(float[1] x) => (y) { y = Relu(x) }")
    proto.graph.input.extend(helper.make_tensor_value_info(k, TensorProto.FLOAT, dims) for k, dims in inputs.items())
    return proto


def with_weight(tensor=None, **fields):
    proto = parse(RELU)
    proto.graph.initializer.append(tensor or TensorProto(name="w", **{"data_type": TensorProto.FLOAT, **fields}))
    return proto


def with_sparse(indices, dims):
    values = numpy_helper.from_array(np.array([5, 7], np.float32), "w")
    proto = parse(RELU)
    proto.graph.sparse_initializer.append(
        helper.make_sparse_tensor(values, numpy_helper.from_array(np.array(indices)), dims)
    )
    return proto


@pytest.mark.parametrize(
    ("name", "inputs"),
    [
        ("mlp", {"x": (3, 16)}),
        ("attention", {"x": (2, 5, 16)}),
        ("convnet", {"image": (2, 3, 17, 30)}),
        ("control", {"x": (5, 8), "flag": ()}),
    ],
)
def test_a_fixture_is_planned_with_the_shapes_of_a_real_run(name, inputs):
    proto, model = onnx.load(path(f"{name}.onnx")), tp.load(path(f"{name}.onnx"))
    names = [output for node in proto.graph.node for output in node.output]
    feeds = {name: np.ones(dims, "f" if dims else bool) for name, dims in inputs.items()}
    real = run_optimised(return_every_result(proto), feeds)
    told = model.shape_program()(inputs)
    assert [tuple(told[name]) for name in names] == [array.shape for array in real]
    tp.verify(model, model.plan(inputs))


def test_nodes_may_be_stored_in_any_order():
    proto = parse("(float[n] x) => (y) { y = Concat<axis = 0>(b, a)  b = Neg(a)  a = Relu(x) }")
    assert shape(proto) == "2*n"
    assert list(load(proto).plan({"x": (3,)}).order) == [2, 1, 0]


def test_a_subgraph_captures_a_value_that_is_stored_after_it():
    proto = parse("""(float[n] x, bool c) => (y) {
        y = If<then_branch = a () => (p) { p = Neg(late) }, else_branch = b () => (q) { q = Abs(x) }>(c)
        late = Relu(x) }""")
    assert list(load(proto).plan({"x": (3,), "c": ()}).order) == [1, 0]


def test_an_empty_name_is_no_edge():
    proto = parse('(float[n] x) => (y) <float top = {6.0}> { a = Clip(x, "", top)  b = Dropout(a)  y = Dropout(b) }')
    for node in proto.graph.node[1:]:
        node.output.append("")
    assert repr(load(proto).facts()["y"]) == "Fact(float32[n])"


def test_an_initializer_that_is_also_an_input_is_a_weight():
    proto = parse("(int64[k] s, float[n, 6] x) => (y) <int64[2] s = {-1, 2}> { y = Reshape(x, s) }")
    signature = load(proto).signature
    assert (signature.user_inputs, signature.parameters, shape(proto)) == (["x"], ["s"], "3*n, 2")


def test_the_initializers_of_subgraphs_get_names_of_their_own():
    model = load(
        parse("""(bool c) => (y) <float[1] w = {1.0}> { y = If<
        then_branch = a () => (p) <float[1] w = {2.0}> { p = Neg(w) },
        else_branch = b () => (q) <float[1] w = {3.0}> { q = Neg(w) }>(c) }""")
    )
    assert {name: array.item() for name, array in model.weights.items()} == {"w": 1, "w_2": 2, "w_3": 3}


def test_a_call_is_one_node_with_its_body():
    (call,) = load(parse("(float[n] x) => (y) { y = local.F(x) }", "F (a) => (b) { b = Neg(a) }")).graph.nodes
    assert (call.op, [node.op for node in call.subgraphs[0].nodes]) == ("local.F", ["Neg"])


def test_node_names_give_module_paths():
    assert [node.module_path for node in tp.load(path("mlp.onnx")).graph.nodes] == ["fc1", "act", "fc2", ""]


def test_the_standard_domain_has_two_names():
    proto = parse(RELU)
    proto.graph.node[0].domain = "ai.onnx"
    assert shape(proto) == "n"


def test_an_attribute_may_state_no_type():
    proto = parse("(float[n, 3] x) => (y) { y = Transpose<perm = [1, 0]>(x) }")
    proto.graph.node[0].attribute[0].ClearField("type")
    assert shape(proto) == "3, n"


def test_an_opset_from_the_future_is_a_warning():
    assert any("opset 99" in warning for warning in load(parse(RELU, opset=99)).warnings)


def test_an_early_opset_is_read_unless_an_operator_has_changed():
    assert shape(parse(RELU, opset=6)) == "n"
    aligned = "(float[2, 3] x, float[2] b) => (y) { y = Add<broadcast = 1, axis = 0>(x, b) }"
    refused(parse(aligned, opset=6), tp.UnsupportedError, "opset 6 is too old")


def test_each_dim_name_becomes_one_identifier():
    proto = with_inputs(a=["batch size", "batch-size", "batch_size", "max", "3", "长度"], b=["batch size"])
    assert shape(proto, "a") == "batch_size_2, batch_size_3, batch_size, dim_max, dim_3, dim_"
    assert shape(proto, "b") == "batch_size_2"


def test_dims_without_a_name_are_independent():
    proto = with_inputs(a=[None, -1, "?", "?", 0])
    assert shape(proto, "a") == "a_dim0, a_dim1, a_dim2, a_dim3, 0"


def test_a_name_that_is_an_expression_of_other_dims_is_enforced():
    model = load(with_inputs(mask=["past + seq"], a=["past", "seq"]))
    model.plan({"x": (1,), "mask": (7,), "a": (3, 4)})
    with pytest.raises(tp.BindingError):
        model.plan({"x": (1,), "mask": (8,), "a": (3, 4)})


@pytest.mark.parametrize(
    "others", [["batch", "length"], ["past_sequence_length", "sequence_length"]], ids=["no such dim", "Optimum's mask"]
)
def test_a_name_that_only_looks_like_an_expression_is_free(others):
    model = load(with_inputs(mask=["past_sequence_length + 1"], a=others))
    tp.verify(model, model.plan({"x": (1,), "mask": (7,), "a": (3, 4)}))


def test_a_declared_dim_counts_only_in_terms_of_the_inputs():
    proto = parse('(float[n] x) => (float["2*n", 4] y, float[other] z) { y, z = local.Mystery(x) }')
    assert shape(proto) == "2*n, 4"
    assert "other" not in shape(proto, "z")


def test_each_call_of_a_function_has_its_own_shapes():
    proto = parse(
        "(float[n, 3] x) => (y) { a = local.Twice<along = 1>(x)  b = local.Twice(a)  y = local.Outer<k = 1>(b) }",
        "Twice <along: int = 0> (a) => (b) { b = Concat<axis: int = @along>(a, a) }",
        "Outer <k, unset> (a) => (b) { c = local.Twice<along: int = @k>(a)  b = local.Twice<along: int = @unset>(c) }",
    )
    assert [shape(proto, name) for name in "aby"] == ["n, 6", "2*n, 6", "4*n, 12"]
    model = load(proto)
    plan = model.plan({"x": (2, 3)})
    tp.verify(model, plan)
    assert len(plan.order) == 3


def test_a_call_may_leave_out_inputs_and_outputs():
    proto = parse(
        '(float[n, 1, 1] x) => (y) <int64[1] last = {2}> { a = local.F(x)  y = local.F(x, "", last) }',
        "F (a, low, axes) => (b, c) { c = Clip(a, low)  b = ReduceSum<keepdims = 0>(c, axes) }",
    )
    assert (shape(proto, "a"), shape(proto)) == ("", "n, 1")


def test_a_function_has_its_own_opset():
    proto = parse("(float[n] x) => (y) { y = local.F(x) }", "F (a) => (b) { b = Unsqueeze<axes = [0]>(a) }")
    proto.functions[0].opset_import[0].version = 11
    assert shape(proto) == "1, n"


def test_an_overload_picks_its_function():
    bodies = ["F (a) => (b) { b = Neg(a) }", "F (a) => (b) { b = Concat<axis = 0>(a, a) }"]
    proto = parse("(float[n] x) => (y) { y = local.F(x) }", *bodies)
    proto.functions[1].overload = proto.graph.node[0].overload = "wide"
    assert shape(proto) == "2*n"


def test_a_graph_may_be_passed_to_a_function_unless_it_captures():
    call = "(bool c, float[2] a) => (y) {{ y = local.F<branch = t () => (p) {{ {} }}>(c, c) }}"
    choose = "F <branch> (c, a) => (b) { b = If<then_branch: graph = @branch, else_branch: graph = @branch>(c) }"
    assert shape(parse(call.format("p = Constant<value_ints = [1, 2, 3]>()"), choose)) == "3"
    refused(parse(call.format("p = Neg(a)"), choose), tp.UnsupportedError, "cannot capture")


def test_raw_weights_are_used_where_they_lie():
    file = path("mlp.onnx")
    weights = tp.load(file).weights
    for tensor in onnx.load(file).graph.initializer:
        assert file.read_bytes()[slice(*weights.info(tensor.name).file_range)] == tensor.raw_data


@pytest.mark.parametrize("raw", [True, False], ids=["raw", "typed"])
@pytest.mark.parametrize("name", [name for name in TensorProto.DataType.keys() if name not in ("UNDEFINED", "STRING")])  # noqa: SIM118
def test_a_weight_is_what_onnx_reads(name, raw):
    code = TensorProto.DataType.Value(name)
    values = np.arange(-3, 12).reshape(3, 5).astype(helper.tensor_dtype_to_np_dtype(code))
    tensor = numpy_helper.from_array(values, "w") if raw else helper.make_tensor("w", code, values.shape, values)
    ours, theirs = load(with_weight(tensor)).weights["w"], numpy_helper.to_array(tensor)
    assert ours.dtype == theirs.dtype
    np.testing.assert_array_equal(ours.astype(complex), theirs.astype(complex))


def test_strings_are_read():
    proto = with_weight(data_type=TensorProto.STRING, dims=[1, 3], string_data=[b"a", b"", b"\xff\0"])
    assert load(proto).weights["w"].tolist() == [[b"a", b"", b"\xff\0"]]


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_a_sparse_weight_is_read_as_a_dense_one(indices):
    assert load(with_sparse(indices, [2, 3])).weights["w"].tolist() == [[0, 5, 0], [0, 0, 7]]


@pytest.mark.parametrize("dims", [[2], [1000, 1000]])
def test_a_model_stripped_of_its_values_opens(dims):
    weights = load(with_weight(dims=dims)).weights
    with pytest.raises(tp.NoDataError, match="none of its values"):
        weights["w"]


@pytest.mark.parametrize("content", [b"", b"hello, world", b"\x89PNG\r\n\x1a\n", bytes(100)])
def test_other_bytes_are_no_model(content):
    with pytest.raises(tp.FormatError, match=r"not a model|empty"):
        tp.load(content)


def test_a_file_that_is_cut_short_is_refused():
    whole = path("control.onnx").read_bytes()
    for length in range(2, len(whole)):
        with pytest.raises(tp.FormatError, match=r"cut short|no graph"):
            tp.load(whole[:length])


def test_a_name_that_is_not_utf8_is_refused():
    with pytest.raises(tp.FormatError, match="not UTF-8"):
        tp.load(with_inputs(QQ=[1]).SerializeToString().replace(b"QQ", b"\xff\xfe"))


@pytest.mark.parametrize(
    ("body", "error", "cause"),
    [
        pytest.param("y = Neg(z)", tp.GraphError, r'0 \(y, Neg\): it reads "z", which nothing', id="undefined input"),
        pytest.param("z = Neg(x)", tp.GraphError, 'an output of the graph: it reads "y"', id="undefined output"),
        pytest.param("y = Neg(x)  y = Abs(x)", tp.GraphError, 'node 1: "y" is defined twice', id="two definitions"),
        pytest.param("y = Neg(z)  z = Abs(y)", tp.CycleError, "y -> z -> y", id="cycle"),
        pytest.param("y = Softmax<axis = 0, axis = 1>(x)", tp.FormatError, "given twice", id="repeated attribute"),
        pytest.param("y = Softmax<axis: int = @a>(x)", tp.FormatError, "in no function", id="stray reference"),
        pytest.param("y = local.F(x, x)", tp.GraphError, "2 inputs, but the function", id="too many inputs"),
        pytest.param("y, z = local.F(x)", tp.GraphError, "2 outputs, but the function", id="too many outputs"),
        pytest.param("y = local.Peek(x)", tp.GraphError, 'reads "x", which nothing', id="function that captures"),
    ],
)
def test_a_bad_graph_is_refused(body, error, cause):
    functions = ["F (a) => (b) { b = Neg(a) }", "Peek (a) => (b) { b = Neg(x) }"]
    refused(parse(f"(float[n] x) => (y) {{ {body} }}", *functions), error, cause)


def test_a_function_with_two_bodies_is_refused():
    refused(parse(RELU, "F (a) => (b) { b = Neg(a) }", "F (a) => (b) { b = Abs(a) }"), tp.FormatError, "defined twice")


def test_an_attribute_cannot_pose_as_a_function_body():
    proto = parse(RELU)
    proto.graph.node[0].attribute.append(helper.make_attribute("$body", parse(RELU).graph))
    refused(proto, tp.FormatError, "cannot be named")


@pytest.mark.parametrize(
    ("fields", "error", "cause"),
    [
        pytest.param({"dims": [3], "raw_data": bytes(8)}, tp.FormatError, "has 8 bytes, but", id="short data"),
        pytest.param({"dims": [1], "raw_data": bytes(8)}, tp.FormatError, "has 8 bytes, but", id="long data"),
        pytest.param({"dims": [2**60], "float_data": [1]}, tp.FormatError, "fewer than", id="claimed values"),
        pytest.param({"dims": [3], "float_data": [1]}, tp.FormatError, "has 1 values", id="too few values"),
        pytest.param({"dims": [-1]}, tp.FormatError, "negative size", id="negative size"),
        pytest.param({"dims": [2**40, 2**40]}, tp.SizeOverflowError, "overflows", id="overflow"),
        pytest.param({"data_type": 99}, tp.UnsupportedError, "type 99 is unknown", id="unknown dtype"),
        pytest.param({"data_type": TensorProto.STRING, "dims": [2]}, tp.FormatError, "0 strings", id="no strings"),
        pytest.param({"segment": {"begin": 0, "end": 1}}, tp.UnsupportedError, "segments", id="segment"),
    ],
)
def test_a_bad_tensor_is_refused(fields, error, cause):
    with pytest.raises(error, match=cause):
        load(with_weight(**fields)).weights["w"]


@pytest.mark.parametrize("indices", [[1, 6], [-1, 2], [[0, 3], [1, 0]], [1, 2, 3]])
def test_bad_sparse_indices_are_refused(indices):
    with pytest.raises(tp.FormatError, match=r"lies outside|do not match"):
        load(with_sparse(indices, [2, 3])).weights["w"]


def test_limit_on_a_sparse_tensor_that_expands():
    weights = load(with_sparse([1, 2], [2**20, 2**20])).weights
    with pytest.raises(tp.LimitError, match="inflated_bytes"):
        weights["w"]


def test_limit_on_nodes():
    refused(onnx.load(path("mlp.onnx")), tp.LimitError, "nodes=3", nodes=3)


def test_limit_on_rank():
    refused(with_inputs(a=[1] * 65), tp.LimitError, "rank=64")
    refused(with_weight(dims=[1] * 65, raw_data=bytes(4)), tp.LimitError, "rank=64")


def test_limit_on_recursion():
    bodies = ["F (a) => (b) { b = local.G(a) }", "G (a) => (b) { b = local.F(a) }"]
    refused(parse("(float[n] x) => (y) { y = local.F(x) }", *bodies), tp.LimitError, "recurse.*nesting_depth")


def test_limit_on_graph_attributes_that_double():
    choose = "If<then_branch: graph = @g{0}, else_branch: graph = @g{0}>()".format
    graphs = ", ".join(f"g{i}: graph = level () => (p) {{ p = {choose(i + 1)} }}" for i in range(50))
    proto = parse("(float[n] x) => (y) { y = local.F(x) }", f"F <{graphs}> (a) => (b) {{ b = {choose(0)} }}")
    refused(proto, tp.LimitError, "inflated_bytes")


def test_limit_on_an_attribute_that_is_copied():
    call = f"(float[n] x) => (y) {{ y = local.F<k = {[1] * 1000}>(x) }}"
    uses = " ".join(f"c{i} = Constant<value_ints: ints = @k>()" for i in range(100))
    refused(parse(call, f"F <k> (a) => (c0) {{ {uses} }}"), tp.LimitError, "inflated_bytes", inflated_bytes=10**6)


@pytest.mark.parametrize("nest", [onnx_subgraphs, onnx_types])
def test_limit_on_nesting(nest):
    with pytest.raises(tp.LimitError, match="nesting_depth") as caught:
        tp.load(nest(5000))
    assert len(str(caught.value)) < 500


def test_a_dim_name_past_the_limits_is_just_a_name():
    model = load(with_inputs(a=["n", "(" * 10_000 + "n" + ")" * 10_000, "n**9**9**9"]))
    tp.verify(model, model.plan({"x": (1,), "a": (2, 3, 4)}))

"""Where the rules know more at one size than over a range, a resolved plan and a shape program follow the rules."""

import itertools

import pytest
from archives import edited, graph
from hypothesis import example, given
from hypothesis import strategies as st
from onnx_graphs import load, parse

import tensorplan as tp

# Without axes, the rank of `y` depends on `n`. The annotation holds only where `n` is 1.
SQUEEZED = "(float[n, 2, 2] x) => (float[2, 2] z) <float[2, 2] y> { y = Squeeze(x) z = Relu(y) }"


def dynamic(text, *functions):
    model = load(parse(text, *functions))
    rest = model.graph.inputs[0].shape[1:]
    return model, model.dynamic_plan({"x": (range(0, 600), *rest)})


@pytest.mark.parametrize(("size", "shape"), [(1, (2, 2)), (0, (0, 2, 2)), (500, (500, 2, 2))])
def test_an_annotation_that_is_false_at_some_sizes_is_not_believed_there(size, shape):
    model, ranged = dynamic(SQUEEZED)
    sizes = {"x": (size, 2, 2)}
    for plan in (ranged.resolve(sizes), tp.DynamicPlan.from_json(ranged.to_json(), model).resolve(sizes)):
        tp.verify(model, plan)
        assert plan.values["y"].shape == shape
        assert plan.arena_bytes == model.plan(sizes).arena_bytes
    assert model.shape_program()(sizes)["y"] == shape


def test_a_tensor_in_a_function_gets_room_once_its_rank_is_known():
    function = "F (a) => (b) { s = Squeeze(a) t = Relu(s) b = Relu(a) }"
    model, ranged = dynamic("(float[n, 3] x) => (y) { y = local.F(x) }", function)
    plan = ranged.resolve({"x": (40, 3)})
    tp.verify(model, plan)
    assert plan.subgraphs[0]["plan"]["values"]["t"]["shape"] == [40, 3]
    assert plan.subgraphs[0]["plan"]["unbounded"] == []


def test_a_node_that_fails_once_its_arguments_are_known_is_refused_there():
    model, ranged = dynamic("(float[n, 4] x, int64[n] parts) => (a, b) { a, b = Split<axis = 1>(x, parts) }")
    tp.verify(model, ranged.resolve({"x": (2, 4)}))
    with pytest.raises(tp.ShapeError, match="must have 2 entries"):
        ranged.resolve({"x": (3, 4)})


def test_a_list_of_symbolic_length_is_checked_where_the_result_has_no_dims():
    _, ranged = dynamic("(int64[n] x, float scalar) => (y) { y = Pad(scalar, x) }")
    with pytest.raises(tp.ShapeError, match="must have 0 entries"):
        ranged.resolve({"x": (4,)})


def test_a_size_that_a_float_cannot_hold_is_rounded_as_python_rounds_it():
    builder = tp.GraphBuilder()
    size = builder.call("aten.sym_size.int", builder.input("x", "uint8", ("n",)), 0)
    third = builder.call("math.trunc", builder.call("_operator.truediv", size, 3))
    program = builder.build(builder.call("aten.zeros.default", [third])).shape_program()
    assert program({"x": (2**61,)})["zeros"] == (int(2**61 / 3),)


@pytest.mark.parametrize("node", ["Add(x)", "Where(x, x)", "ScatterND(x, x)"])
def test_a_missing_argument_is_found_whatever_the_sizes(node):
    with pytest.raises(tp.GraphError, match="is missing"):
        dynamic(f"(float[n, 4] x) => (y) {{ y = {node} }}")
    with pytest.raises(tp.GraphError, match="is missing"):
        load(f"(float[n, 4] x) => (y) {{ y = {node} }}").facts()


def test_a_record_that_leaves_out_a_symbol_is_refused_where_it_is_too_small():
    def fix_the_batch(document):
        for name, value in graph(document)["tensor_values"].items():
            if name != "x" and "as_expr" in value["sizes"][0]:
                value["sizes"][0] = {"as_int": 4}

    model = tp.load(edited("mlp", fix_the_batch))
    ranged = model.dynamic_plan({"x": (range(2, 65), 8)})
    tp.verify(model, ranged.resolve({"x": (4, 8)}))
    with pytest.raises(tp.ShapeError, match="the file records the smaller"):
        ranged.resolve({"x": (64, 8)})


ORDERS = st.sampled_from([(0, 1, 2, 3), (0, 2, 3, 1)]) | st.permutations(range(4))
STEPS = {
    "relu": lambda call, x, other: call("aten.relu.default", x),
    "add": lambda call, x, other: call("aten.add.Tensor", x, other),
    "pool": lambda call, x, other: call("aten.max_pool2d.default", x, [1, 1]),
    "pad": lambda call, x, other: call("aten.constant_pad_nd.default", x, [0, 0]),
    "convolve": lambda call, x, other: call("aten.conv2d.default", x, other),
    "join": lambda call, x, other: call("aten.cat.default", [x, other], 0),
}


@given(
    shape=st.lists(st.sampled_from(["a", "b", 1, 3]), min_size=4, max_size=4),
    orders=st.tuples(ORDERS, ORDERS),
    steps=st.tuples(st.sampled_from(["relu", "add", "pool"]), st.sampled_from(list(STEPS))),
)
@example(shape=["a", "b", "a", "b"], orders=((3, 1, 2, 0), (0, 1, 2, 3)), steps=("relu", "pool"))
def test_layouts_that_tie_at_size_one_resolve_to_plans_that_verify(shape, orders, steps):
    builder = tp.GraphBuilder()
    builder.input("sizes", "float32", ("a", "b"))

    def laid_out(name, order):
        stored = builder.input(name, "float32", [shape[axis] for axis in order])
        return builder.call("aten.permute.default", stored, [order.index(axis) for axis in range(4)])

    x, other = map(laid_out, "xy", orders)
    for step in steps:
        x = STEPS[step](builder.call, x, other)
    model = builder.build(x)
    ranged = model.dynamic_plan({"sizes": (range(1, 6), range(1, 6))}, effort=0)
    for sizes in itertools.product((1, 2, 5), repeat=2):
        tp.verify(model, ranged.resolve({"sizes": sizes}))


@pytest.mark.parametrize("size", [4, 5])
@pytest.mark.parametrize("shape", [("n", 4), (4, "n")])
def test_overlapping_axes_that_are_equally_long_at_one_end_of_the_range(shape, size):
    builder = tp.GraphBuilder()
    model = builder.build(builder.call("aten.relu.default", builder.input("x", "float32", shape, strides=(4, 4))))
    tp.verify(model, model.dynamic_plan(dims={"n": range(4, 6)}).resolve(dims={"n": size}))


def test_an_empty_tensor_whose_other_dims_overflow():
    model = load(f"(float[{2**62}, n, 0] x) => (y) {{ y = Relu(x) }}")
    with pytest.raises(tp.SizeOverflowError):
        model.dynamic_plan(dims={"n": range(2, 6)}).resolve(dims={"n": 3})

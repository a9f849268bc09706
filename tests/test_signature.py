import json

import pytest
from archives import FOLDER, GRAPH, entries, path

import tensorplan as tp


def named(name):
    return {"name": name}


def spec(kind, arg, **fields):
    return {kind: {"arg": arg, **fields}}


# Every role, with the weights out of order and one value in every role of an output.
EVERYTHING = {
    "input_specs": [
        spec("token", named("token")),
        spec("tensor_constant", named("c"), tensor_constant_name="m.c"),
        spec("buffer", named("n"), buffer_name="m.n", persistent=False),
        spec("buffer", named("b"), buffer_name="m.b", persistent=True),
        spec("parameter", named("p"), parameter_name="m.p"),
        spec("custom_obj", {"name": "o", "class_fqn": "Queue"}, custom_obj_name="m.o"),
        spec("user_input", {"as_tensor": named("v")}),
        {"constant_input": {"name": "limit", "value": {"as_float": "-Infinity"}}},
        spec("user_input", {"as_sym_int": {"as_name": "count"}}),
    ],
    "output_specs": [
        spec("token", named("v")),
        spec("buffer_mutation", named("v"), buffer_name="m.b"),
        spec("parameter_mutation", named("v"), parameter_name="m.p"),
        spec("user_input_mutation", named("v"), user_input_name="x"),
        spec("loss_output", named("v")),
        spec("gradient_to_parameter", named("v"), parameter_name="m.p"),
        spec("gradient_to_user_input", named("v"), user_input_name="x"),
        spec("user_output", {"as_none": True}),
        spec("user_output", {"as_tensor": named("v")}),
        spec("user_output", {"as_string": "v"}),
        spec("user_output", {"as_sym_float": {"as_name": "f"}}),
        spec("user_output", {"as_tensors": [named("v")]}),
    ],
}
INPUTS = ["token", "c", "n", "b", "p", "o", "v", "count"]


@pytest.fixture
def everything():
    return tp.Signature.from_json(json.dumps(EVERYTHING))


def test_weights_keep_one_order_whatever_that_of_the_inputs(everything):
    assert everything.weights == ["m.p", "m.b", "m.n", "m.c"]
    assert (everything.buffers, everything.non_persistent_buffers) == (["m.b"], ["m.n"])
    assert everything.inputs_to_buffers == {"b": "m.b", "n": "m.n"}
    assert (everything.inputs_to_parameters, everything.inputs_to_tensor_constants) == ({"p": "m.p"}, {"c": "m.c"})
    assert (everything.inputs_to_custom_objects, everything.user_inputs) == ({"o": "m.o"}, ["v", "count"])


def test_every_role_is_written_back_as_it_was_read(everything):
    assert json.loads(everything.to_json()) == EVERYTHING


def test_the_none_of_pytorch_2_5_is_written_back_as_it_was_read():
    old = {"input_specs": [], "output_specs": [spec("user_output", {"as_none": []})]}
    assert json.loads(tp.Signature.from_json(json.dumps(old)).to_json()) == old


@pytest.mark.parametrize("name", sorted(file.stem for file in FOLDER.glob("*.pt2") if GRAPH in entries(file.stem)))
def test_a_real_signature_is_written_back_as_it_was_read(name):
    stored = json.loads(entries(name)[GRAPH])["graph_module"]["signature"]
    assert json.loads(tp.load(path(name)).signature.to_json()) == stored


def test_a_value_is_renamed_in_every_output_role_and_nowhere_else(everything):
    renamed = everything.rename_output("v", "w")
    outputs = json.loads(json.dumps(EVERYTHING["output_specs"]).replace('"name": "v"', '"name": "w"'))
    assert json.loads(renamed.to_json()) == EVERYTHING | {"output_specs": outputs}
    assert renamed.user_inputs_to_mutate == renamed.gradients_to_user_inputs == {"w": "x"}
    assert renamed.parameters_to_mutate == renamed.gradients_to_parameters == {"w": "m.p"}
    assert (everything.loss_output, renamed.loss_output) == ("v", "w")
    assert everything.rename_output("v", "v") == everything != renamed


def test_lint_names_all_that_is_missing_or_extra(everything):
    everything.lint(reversed(INPUTS), {"v", "f", "more"})
    with pytest.raises(tp.GraphError, match=r"missing from the signature: z; .* lacks: token; outputs .* lacks: f$"):
        everything.lint([*INPUTS[1:], "z"], ["v"])


def test_malformed_json_is_refused():
    with pytest.raises(tp.FormatError, match="output_specs"):
        tp.Signature.from_json('{"input_specs": []}')


def test_constants_and_literals_keep_their_places():
    signature = tp.load(path("odd_signature")).signature
    assert signature.user_inputs == ["x", "count", "extra_bias"]
    assert [(s.role, s.kind, s.value) for s in signature.inputs[-3:-1]] == [
        ("user_input", "int", None),
        ("constant_input", "literal", "fast"),
    ]
    assert signature.user_outputs[1:4] == [None, 7, "x"]
    assert signature.forward_arg_names == ["x", "count", "mode", "extra"]
    assert json.loads(signature.out_spec)[1]["type"] == "builtins.tuple"


def test_printing_shows_each_role_and_the_pytrees():
    lines = str(tp.load(path("odd_signature")).signature).splitlines()
    assert {"  p_gain: parameter gain", "  b_mask: non_persistent_buffer mask", "  None: user_output"} <= set(lines)
    assert lines[-2] == 'in_spec ((*, *, *), {"extra": {"bias": *}})'


def test_only_a_loss_or_a_gradient_is_a_backward():
    backward, mutating = tp.load(path("backward")).signature, tp.load(path("hazards_core")).signature
    assert backward.has_backward
    assert list(backward.gradients_to_parameters.values()) == backward.parameters
    assert not mutating.has_backward
    assert [*mutating.buffers_to_mutate.values(), *mutating.user_inputs_to_mutate.values()] == ["total", "counter"]

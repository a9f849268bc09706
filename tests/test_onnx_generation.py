"""ONNX Runtime's generation loops, around decoders of one layer that only grow their caches."""

import numpy as np
import onnx
import pytest
from onnx_graphs import load, parse, run

import tensorplan as tp

LOGITS = """last = Constant<value = int64[1] {{2}}>()  column = Unsqueeze({0}, last)  real = Cast<to = 1>(column)
    row = Constant<value = float[7] {{0, 0, 1, 2, 3, 4, 5}}>()  logits = Add(real, row)"""
# Keys for each token, of two heads of size four.
KEYS = """second = Constant<value = int64[1] {1}>()  headless = Unsqueeze(real, second)
    wide = Constant<value = int64[4] {1, 2, 1, 4}>()  keys = Expand(headless, wide)"""
GPT = f"""decoder (int32[r, t] input_ids, int32[r, t] position_ids, int32[r, all] attention_mask,
        float[2, r, 2, past, 4] past_0) => (float[r, t, 7] logits, float[2, r, 2, all, 4] present_0) {{
    {LOGITS.format("input_ids")}  {KEYS}
    twice = Constant<value = int64[5] {{2, 1, 1, 1, 1}}>()  both = Expand(keys, twice)
    present_0 = Concat<axis = 3>(past_0, both) }}"""


def caches(tense, kinds, length):
    return ", ".join(f"float[r, 2, {length}_{k}, 4] {tense}_{part}_{k}_0" for k in kinds for part in ("key", "value"))


def encoder(whisper):
    source = "float[r, 3, s] encoder_input_ids" if whisper else "int32[r, s] encoder_input_ids"
    mask = "" if whisper else "int32[r, s] encoder_attention_mask,"
    frames = "ReduceMax<axes = [1], keepdims = 0>" if whisper else "Cast<to = 1>"
    return f"""encoder ({source}, {mask} int32[r, t] decoder_input_ids) => (float[r, t, 7] logits,
            float[r, s, 1] encoder_hidden_states, {caches("present", ["self", "cross"], "n")}) {{
        {LOGITS.format("decoder_input_ids")}  {KEYS}
        present_key_self_0 = Neg(keys)  present_value_self_0 = Abs(keys)
        frames = {frames}(encoder_input_ids)  encoder_hidden_states = Unsqueeze(frames, last)
        flat = Unsqueeze(encoder_hidden_states, second)
        present_key_cross_0 = Expand(flat, wide)  present_value_cross_0 = Neg(present_key_cross_0) }}"""


def decoder(whisper):
    mask = "" if whisper else "int32[r, s] encoder_attention_mask,"
    return f"""decoder (int32[r, 1] input_ids, {mask} float[r, s, 1] encoder_hidden_states,
            {caches("past", ["self", "cross"], "p")}) => (float[r, 1, 7] logits, {caches("present", ["self"], "n")}) {{
        {LOGITS.format("input_ids")}  {KEYS}
        present_key_self_0 = Concat<axis = 2>(past_key_self_0, keys)
        present_value_self_0 = Concat<axis = 2>(past_value_self_0, keys) }}"""


NUMBERS = """<int32[1] shortest = {1}, int32[1] longest = {9},
    int32[1] beams = {4}, int32[1] returned = {2}, float[1] penalty = {1}>"""


def generator(op, attributes, inputs, outputs, source="int32[2, 3]", settings=""):
    return parse(
        f"""({source} x {settings}) => ({outputs}) {NUMBERS} {{
            {outputs} = com.microsoft.{op}<eos_token_id = 1, pad_token_id = 0, {attributes}>({inputs}) }}""",
        opset=17,
    )


def typed(model):
    """ONNX Runtime cannot work out the types of the scores."""
    for output in model.graph.output:
        output.type.tensor_type.elem_type = onnx.TensorProto.INT32 if output.name == "y" else onnx.TensorProto.FLOAT
    return model


IDS = np.full((2, 3), 2, np.int32)
BEAMS = "x, longest, shortest, beams, returned, penalty"
ALL = "y, best, scores"
T5 = f"model_type = 1, decoder_start_token_id = 2, encoder = {encoder(False)}, decoder = {decoder(False)}"
WHISPER = f"model_type = 2, decoder_start_token_id = 2, encoder = {encoder(True)}, decoder = {decoder(True)}"
MODELS = {
    "greedy": (generator("GreedySearch", f"decoder = {GPT}", "x, longest", "y"), IDS),
    "sampling": (generator("Sampling", f"top_p = 0.5, decoder = {GPT}", "x, longest", "y"), IDS),
    "beams": (generator("BeamSearch", f"decoder = {GPT}", BEAMS, ALL), IDS),
    "first decoder": (generator("BeamSearch", f"init_decoder = {GPT}, decoder = {GPT}", BEAMS, ALL), IDS),
    "t5": (generator("BeamSearch", T5, BEAMS, ALL), IDS),
    "whisper": (generator("WhisperBeamSearch", WHISPER, BEAMS, ALL, "float[2, 3, 6]"), np.ones((2, 3, 6), np.float32)),
}


@pytest.mark.parametrize("name", MODELS)
def test_results_have_the_shapes_of_a_run(name):
    model, source = MODELS[name]
    loaded = load(model)
    plan = loaded.plan()
    tp.verify(loaded, plan)
    assert not plan.warnings
    for output, real in run(typed(model), {"x": source}).items():
        assert (plan.values[output].shape, plan.values[output].dtype) == (real.shape, real.dtype.name)


@pytest.mark.parametrize(
    ("name", "cache", "shape"),
    [("first decoder", "present_0", [2, 8, 2, 8, 4]), ("t5", "present_key_self_0", [8, 2, 8, 4])],
)
def test_the_decoder_has_room_for_the_cache_of_its_last_step(name, cache, shape):
    """Two sequences have four beams each, and the last of nine tokens is never fed back."""
    plan = load(MODELS[name][0]).plan()
    assert shape in [inner["plan"]["values"][cache].get("max_shape") for inner in plan.subgraphs]


def test_a_length_that_the_caller_chooses_needs_one_bound():
    model = generator("GreedySearch", f"decoder = {GPT}", "x, n", "y", settings=", int32[1] n")
    loaded = load(model)
    assert "y" in loaded.plan().unbounded
    plan = loaded.plan(bounds={"y": 20})
    assert (plan.values["y"].max_shape, plan.warnings) == ((2, 20), [])

"""A published model, as it lies in Hugging Face's cache and after ONNX Runtime has fused its operators."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest

import tensorplan as tp

INPUTS = dict.fromkeys(["input_ids", "attention_mask", "token_type_ids"], (3, 17))


@pytest.fixture(scope="module")
def minilm():
    hub = pytest.importorskip("huggingface_hub")
    try:
        return hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    except OSError as error:
        pytest.skip(f"the Hugging Face hub cannot be reached: {error}")


def session(model, level, save_to=""):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
    options.optimized_model_filepath = str(save_to)
    return onnxruntime.InferenceSession(model, options)


def check_solved_and_planned(path):
    proto, model = onnx.load(path), tp.load(path)
    names = [output for node in proto.graph.node for output in node.output if output]
    del proto.graph.output[:]
    proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    feeds = {name: np.ones(shape, np.int64) for name, shape in INPUTS.items()}
    real = session(proto.SerializeToString(), "ORT_DISABLE_ALL").run(names, feeds)

    plan = model.plan(INPUTS)
    tp.verify(model, plan)
    symbolic, planned = model.shape_program()(INPUTS), json.loads(plan.to_json())["values"]
    for name, array in zip(names, real, strict=True):
        assert tuple(symbolic[name]) == tuple(planned[name]["shape"]) == array.shape, name
        assert planned[name]["dtype"] == array.dtype.name, name
    assert list(map(str, model.graph.values["last_hidden_state"].shape)) == ["batch_size", "sequence_length", "384"]


def test_minilm_is_solved_and_planned(minilm):
    check_solved_and_planned(minilm)


def test_minilm_is_solved_and_planned_after_fusion(minilm, tmp_path):
    session(minilm, "ORT_ENABLE_EXTENDED", tmp_path / "fused.onnx")
    assert "com.microsoft" in {node.domain for node in onnx.load(tmp_path / "fused.onnx").graph.node}
    check_solved_and_planned(tmp_path / "fused.onnx")

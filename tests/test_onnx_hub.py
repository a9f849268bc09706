"""A published model, as it lies in Hugging Face's cache and after ONNX Runtime has fused its operators."""

import json

import numpy as np
import onnx
import pytest
from onnx_graphs import return_every_result, run, session

import tensorplan as tp

INPUTS = dict.fromkeys(["input_ids", "attention_mask", "token_type_ids"], (3, 17))


@pytest.fixture(scope="module")
def minilm():
    hub = pytest.importorskip("huggingface_hub")
    try:
        return hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    except OSError as error:
        pytest.skip(f"the Hugging Face hub cannot be reached: {error}")


def check_solved_and_planned(path):
    model = tp.load(path)
    feeds = {name: np.ones(shape, np.int64) for name, shape in INPUTS.items()}
    real = run(return_every_result(onnx.load(path)), feeds)

    plan = model.plan(INPUTS)
    tp.verify(model, plan)
    symbolic, planned = model.shape_program()(INPUTS), json.loads(plan.to_json())["values"]
    for name, array in real.items():
        assert tuple(symbolic[name]) == tuple(planned[name]["shape"]) == array.shape, name
        assert planned[name]["dtype"] == array.dtype.name, name
    assert list(map(str, model.graph.values["last_hidden_state"].shape)) == ["batch_size", "sequence_length", "384"]


def test_minilm_is_solved_and_planned(minilm):
    check_solved_and_planned(minilm)


def test_minilm_is_solved_and_planned_after_fusion(minilm, tmp_path):
    session(minilm, "ORT_ENABLE_EXTENDED", tmp_path / "fused.onnx")
    assert "com.microsoft" in {node.domain for node in onnx.load(tmp_path / "fused.onnx").graph.node}
    check_solved_and_planned(tmp_path / "fused.onnx")

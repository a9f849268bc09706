import hashlib
import json
import math

import numpy as np
import pytest
from archives import FIXTURES
from graph_text import fixture

import tensorplan as tp


@pytest.fixture(scope="module")
def root():
    return fixture("everything.pt").module


@pytest.mark.parametrize("name", sorted(path.stem for path in FIXTURES.glob("torchscript/*.json")))
def test_weights_are_what_pytorch_saved(name):
    weights = fixture(f"{name}.pt").weights
    for key, saved in json.loads((FIXTURES / f"torchscript/{name}.json").read_text()).items():
        array = weights[key]
        found = [array.dtype.name, list(array.shape), hashlib.sha256(array.tobytes()).hexdigest()]
        assert found == list(saved.values()), key


def test_attributes_have_their_slots_kinds_and_values(root):
    assert [(a.name, a.kind) for a in root.type][:2] == [("gain", "parameter"), ("corner", "buffer")]
    expected = {"limit": None, "either": "text", "huge": -(2**40), "sizes": [1, 2], "flags": [True], "root": 1 + 2j}
    expected |= {"table": {"a": 1.5}, "table.a": 1.5, "device": tp.Device("cuda:1"), "counter.step": 5, "span.0": 1}
    assert {path: root[path] for path in expected} == expected
    assert (root["mode"].name, root["mode"].type) == ("EXACT", root.type["mode"].type)
    assert list(root.type["span"].type.fields) == ["start", "weight"]


def test_constants(root):
    texts = {"label": 'a "b"\n\\ #(', "accent": "naïve"}
    assert root.type.constants == {
        "floor": -math.inf,
        "window": (3, -1),
        "single": (7,),
        "where": tp.Device("cpu"),
        **texts,
    }


def test_methods_properties_and_hooks(root):
    assert str(root.type.methods["forward"]) == "forward(x: Tensor, scale: float = 1.0) -> Tensor"
    assert [argument.default for argument in root.type.methods["pick"].arguments] == [None, (1, 2), "),", None]
    assert [hook.name for hook in root.type.forward_pre_hooks + root.type.forward_hooks] == ["before", "after"]
    assert "before" not in root.type.methods
    assert root.type.properties["total"].setter is None
    assert str(root["counter"].type.properties["size"].setter) == "__size_setter(value: int) -> NoneType"


def test_a_slot_typed_as_an_interface_holds_its_real_class(root):
    declared = root.type["stage"].type
    assert (declared.kind, declared.is_module) == ("Interface", True)
    assert root["stage"].type.is_subtype_of(declared)


def test_equal_modules_share_a_class_and_tied_weights_share_memory(root):
    assert root["blocks"][0].type == root["blocks"][2].type != root["blocks"][3].type
    assert np.shares_memory(root["blocks.0.up.weight"], root["blocks.1.up.weight"])
    assert root["blocks.3.up.bias"] is None
    assert "blocks.3.up.bias" not in root.parameters()
    assert "counter" not in root.modules()


def test_a_model_is_frozen_and_its_copy_is_not(root):
    for edit in (lambda: root.__setitem__("blocks.0.training", False), lambda: root.type.add_attribute("x", "int")):
        with pytest.raises(tp.ClassError, match=r"copy\(\)"):
            edit()
    copy = root.copy()
    copy["blocks.0.training"] = False
    assert (copy["blocks.0.training"], root["blocks.0.training"]) == (False, True)
    assert root.type.copy().add_attribute("x", "int") == len(root.type)


def test_state_that_needs_code_is_not_guessed():
    model = fixture("odd.pt")
    with pytest.raises(tp.NotFoundError, match="without running"):
        model.module["packed.table"]
    assert model.weights["packed.__state__.0"].tolist() == [0, 1, 2]


def test_tensors_that_are_not_plain_never_pass_for_their_bytes():
    weights = fixture("odd.pt").weights
    for name in ("sparse", "quantized"):
        with pytest.raises(tp.NoDataError, match=name):
            weights[name]
    assert (weights["sparse.indices"].tolist(), weights["sparse.values"].tolist()) == ([[0, 1], [0, 1]], [1, 1])
    assert (weights["quantized.int_repr"] * weights["quantized.scale"]).tolist() == [1, 1]
    assert weights["conjugate"].tolist() == [1 - 2j]

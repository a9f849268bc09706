import json

import numpy as np
import pytest
from graph_text import fixture

import tensorplan as tp
from tensorplan._module_report import describe_modules, tree_lines


def module(name, **members):
    made = tp.ClassType(name, is_module=True)
    for key, value in members.items():
        made.add_attribute(key, *((value.type,) if isinstance(value, tp.Object) else ("Tensor", "parameter")))
    return tp.Object(made, members)


def linear(width):
    return module("nn.Linear", weight=np.ones((width, 2), np.float32))


def test_repeated_layers_are_folded_and_other_sizes_are_not():
    layers = module("nn.Sequential", **{str(at): linear(width) for at, width in enumerate([4, 4, 4, 8, 4])})
    assert tree_lines(module("Net", layers=layers)) == [
        "Net  192 B",
        "  [0] layers: Sequential  192 B",
        "    [0-2] 0 to 2: 3 x Linear  32 B",
        "      [0] weight: parameter float32[4, 2]  32 B",
        "    [3] 3: Linear  64 B",
        "      [0] weight: parameter float32[8, 2]  64 B",
        "    [4] 4: Linear  32 B, like 0",
    ]


def test_iteration_goes_parents_first_in_slot_order():
    root = module("Net", b=module("Block", up=linear(1)), gain=np.ones(1), a=linear(2))
    assert list(root.modules()) == ["", "b", "b.up", "a"]
    assert list(root.children()) == ["b", "a"]
    assert list(root.parameters()) == ["gain", "b.up.weight", "a.weight"]
    assert list(root.parameters(recurse=False)) == ["gain"]


def test_a_missing_name_lists_those_that_are_there():
    root = module("Net", head=linear(1))
    with pytest.raises(tp.NotFoundError, match=r'head\.bias: nn\.Linear has no attribute "bias"; it has weight'):
        root["head.bias"]
    assert "head.weight" in root
    assert "head.weight.x" not in root


def test_a_path_resolved_in_one_layer_serves_its_twins():
    model = fixture("everything.pt")
    path = model.module["blocks.0"].resolve("up.bias")
    assert np.shares_memory(model.module["blocks.2"][path], model.weights["blocks.2.up.bias"])
    with pytest.raises(tp.ClassError, match="another layout"):
        model.module["blocks.3"][path]


def test_a_checkpoint_has_a_tree_made_from_its_names():
    root = fixture("checkpoint5.pt").module
    assert [attribute.name for attribute in root["model"]["0"].type] == ["weight", "bias"]
    assert root["model.0"].type.name != root["model.2"].type.name


def test_the_description_is_json():
    described = json.loads(json.dumps(describe_modules(fixture("everything.pt").module)))
    assert described["modules"]["blocks.0"] == "__torch__.Block" != described["modules"]["stage"]
    constants = described["classes"]["__torch__.Everything"]["constants"]
    assert (constants["window"], constants["where"]) == ([3, -1], "cpu")

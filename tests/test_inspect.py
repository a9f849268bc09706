import json

import pytest
from archives import FIXTURES, FOLDER, edited, entries, packed, path

import tensorplan as tp

MODELS = [*FOLDER.glob("*.pt2"), *FIXTURES.glob("onnx/*.onnx"), *FIXTURES.glob("torchscript/*.pt")]


@pytest.fixture
def inspect(command):
    def run(*words):
        status, text, _ = command("inspect", *words)
        assert status == 0
        return json.loads(text, parse_constant=pytest.fail) if "--json" in words else text.splitlines()

    return run


@pytest.mark.parametrize("file", sorted(set(MODELS) - {path("two_programs")}), ids=lambda file: file.name)
def test_the_report_agrees_with_the_api(inspect, file):
    model, report = tp.load(file), inspect(file, "--json")
    assert inspect(file)[0].startswith(f"format   {model.format}")
    assert (list(report["weights"]), report["weight_bytes"]) == (list(model.weights), model.weights.nbytes)
    assert set(report["modules"].values()) <= set(report["classes"])
    assert (report["signature"] is None) == (model.signature is None)
    assert all(getattr(model.signature, key) == value for key, value in (report["signature"] or {}).items())


def test_people_see_input_axes_ties_and_folded_layers(inspect):
    text = "\n".join(inspect(path("transformer")))
    assert "float32[input_ids.shape[0], input_ids.shape[1], 96]" in text
    assert "tied     embed.weight, lm_head.weight" in text
    assert "0 to 1: 2 x Block" in text


def test_writes_are_found_where_the_file_declares_none(inspect):
    report = inspect(path("hazards"), "--json")
    assert (report["signature"]["buffers_to_mutate"], report["written_inputs"]) == ({}, ["b_total", "counter"])
    assert "writes   total, counter" in inspect(path("hazards"))


def test_several_programs_need_a_name(inspect, command):
    status, _, err = command("inspect", path("two_programs"))
    assert (status, "encoder, decoder" in err) == (2, True)
    assert inspect(path("two_programs"), "--program", "decoder", "--json")["weights"] == {}


def test_a_name_cannot_drive_the_terminal(inspect, tmp_path):
    files = {name: data.replace(b"frequencies", rb"\u001b[2J") for name, data in entries("transformer").items()}
    (tmp_path / "m.pt2").write_bytes(packed(files))
    assert r"\x1b[2J" in "".join(inspect(tmp_path / "m.pt2"))


def test_an_infinite_literal_is_still_json(inspect, tmp_path):
    def add_output(document):
        module, literal = document["graph_module"], {"as_float": "Infinity"}
        module["graph"]["outputs"].append(literal)
        module["signature"]["output_specs"].append({"user_output": {"arg": literal}})

    (tmp_path / "m.pt2").write_bytes(edited("mlp", add_output))
    assert inspect(tmp_path / "m.pt2", "--json")["signature"]["user_outputs"][-1] == "Infinity"

"""The report as text: its numbers are the plan's, and nothing from a model becomes markup."""

import pytest
from archives import path
from graph_text import fixture
from report_pages import HOSTILE, Page, chain

import tensorplan as tp
from tensorplan import report


@pytest.mark.parametrize(
    "name",
    ["transformer", "backward", "control", "masked", "odd_signature", "convnet.onnx"],
)
@pytest.mark.parametrize("options", [{}, {"order": "largest_first", "in_place": True, "alignment": 256}])
def test_the_numbers_are_those_of_the_plan_and_of_the_files_order(name, options):
    model = fixture(name)
    shapes = {"image": (1, 3, 32, 32)} if model.format == "onnx" else None
    plan = model.plan(shapes, **options)
    data = Page(report.html(model, plan)).data
    assert (data["arena"], data["bound"], data["live"]) == (plan.arena_bytes, plan.lower_bound_bytes, plan.live_bytes)
    assert data["fileLive"] == model.plan(shapes, **(options | {"order": "file"})).live_bytes
    assert [row[:4] for row in data["buffers"]] == [[it.offset, it.bytes, it.first, it.last] for it in plan.buffers]
    assert [row[0] for row in data["steps"]] == [model.graph.nodes[at].name for at in plan.order]


def test_a_saved_plan_gives_the_same_page():
    model = fixture("backward")
    plan = model.plan()
    assert report.html(model, tp.Plan.from_json(plan.to_json())) == report.html(model, plan)


def test_names_add_no_markup_and_nothing_is_linked():
    hostile, plain = chain(HOSTILE), chain(list("abcdefg"))
    text = report.html(hostile, hostile.plan())
    page = Page(text)
    assert text.isascii()
    assert page.tags == Page(report.html(plain, plain.plan())).tags
    assert [row[0] for row in page.data["steps"]] == HOSTILE
    assert not any(attributes.keys() & {"src", "href"} for _, attributes in page.tags)


def test_the_files_name_is_text_too(tmp_path):
    file = tmp_path / "<b>&amp;$data.pt2"
    file.write_bytes(path("mlp").read_bytes())
    model = tp.load(file)
    assert "<h1>&lt;b&gt;&amp;amp;$data.pt2</h1>" in report.html(model, model.plan())


def test_control_characters_are_spelled_out():
    model = chain(["a\u202eb\x1b"])
    assert Page(report.html(model, model.plan())).data["steps"][0][0] == "a\\u202eb\\x1b"


def test_the_notebook_view_is_the_page_in_a_sandbox():
    model = chain(HOSTILE)
    plan = model.plan()
    [(tag, attributes)] = Page(report.notebook(model, plan)).tags
    assert (tag, attributes["sandbox"], attributes["srcdoc"]) == ("iframe", "allow-scripts", report.html(model, plan))


@pytest.mark.parametrize("names", [["a"], ["a", "c"]])
def test_another_models_plan_is_refused(names):
    with pytest.raises(tp.PlanError, match="not for this model"):
        report.html(chain(["a", "b"]), chain(names).plan())

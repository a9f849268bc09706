"""The table of operators against the schemas of the PyTorch that is installed."""

import runpy
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")
script = runpy.run_path(str(Path(__file__).parent.parent / "scripts/make_aten_table.py"))


def by_name(table):
    return {line.split("\t")[0]: line for line in table.splitlines()}


def test_the_table_says_what_the_schemas_say():
    ours, theirs = by_name(script["TABLE"].read_text()), by_name(script["table"]())
    assert len(theirs) > 3000
    assert [line for name, line in theirs.items() if ours.get(name) != line] == [], "run scripts/make_aten_table.py"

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
    # Importing the compiler adds prims of its own, which no export holds.
    compared = [name for name in theirs if name in ours or not name.startswith("prims.")]
    assert [name for name in compared if ours.get(name) != theirs[name]] == [], "run scripts/make_aten_table.py"

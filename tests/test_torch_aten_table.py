"""The table of operators against the schemas of the PyTorch that is installed."""

import runpy
import subprocess
import sys

import pytest
from archives import ROOT

pytest.importorskip("torch")
SCRIPT = str(ROOT / "scripts/make_aten_table.py")


def by_name(table):
    return {line.split("\t")[0]: line for line in table.splitlines()}


def test_the_table_says_what_the_schemas_say():
    # In a process of its own, since ExecuTorch and torchao register operators again when other tests import them.
    code = "import runpy, sys; print(runpy.run_path(sys.argv[1])['table'](), end='')"
    made = subprocess.run([sys.executable, "-c", code, SCRIPT], capture_output=True, text=True, check=True).stdout
    ours, theirs = by_name(runpy.run_path(SCRIPT)["TABLE"].read_text()), by_name(made)
    assert len(theirs) > 3000
    # Importing the compiler adds prims of its own, which no export holds.
    compared = [name for name in theirs if name in ours or not name.startswith("prims.")]
    assert [name for name in compared if ours.get(name) != theirs[name]] == [], "run scripts/make_aten_table.py"

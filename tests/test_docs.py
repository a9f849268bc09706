"""Runs the examples of the README and the manual, each page from top to bottom in a folder of its own.

- A `python` block runs with `tp` and `np` imported. One with `>>>` is a doctest.
- In a `console` block, each command must print what is shown, and `$ cat FILE` makes a file that is not there yet.
- `...` stands for any text, and so does each number that was measured in ONNX Runtime.
- In CI every such block runs. Elsewhere one with the line `# Needs X.` runs only if X is a module that is installed.
- A `rust`, `cmake` or `toml` block quotes a file that is built or run. scripts/check_examples.sh runs the `c` blocks.
- An `sh` block installs, builds or starts other checks. It is not run, but what it names must exist.
"""

import contextlib
import doctest
import importlib.util
import io
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from archives import ROOT

import tensorplan as tp
from tensorplan.cli import main

MANUAL = sorted((ROOT / "docs").glob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *MANUAL]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
LOOSELY = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def text_of(page):
    return page.read_text(encoding="utf-8")


def blocks(page, *languages):
    """The language, text and first line of each block in those languages."""
    text = text_of(page)
    found = (block for block in BLOCK.finditer(text) if block[1] in languages)
    return [(block[1], block[2], text.count("\n", 0, block.start(2))) for block in found]


def each_page_with(*languages):
    return pytest.mark.parametrize(
        "page", [page for page in PAGES if blocks(page, *languages)], ids=lambda page: page.name
    )


def can_run(source):
    needs = re.findall(r"^# Needs (.*)\.$", source, re.MULTILINE)
    modules = (need.lower().replace(" ", "_") for need in needs)
    return "TENSORPLAN_REQUIRE_ALL" in os.environ or all(map(importlib.util.find_spec, modules))


def run_python(source, names, page, line):
    if not re.search("^>>>", source, re.MULTILINE):
        exec(compile("\n" * line + source, page, "exec"), names)
        return
    test = doctest.DocTestParser().get_doctest(source, names, page.name, str(page), line)
    report = io.StringIO()
    outcome = doctest.DocTestRunner(verbose=False, optionflags=LOOSELY).run(test, out=report.write, clear_globs=False)
    assert not outcome.failed, report.getvalue()
    names.update(test.globs)


def run_command(command, shown):
    """Of `pip install . && tensorplan`, only the second half runs."""
    program, *words = shlex.split(command.replace("\\\n", " ").rpartition("&&")[2], comments=True)
    printed = io.StringIO()
    if program == "cat":
        path = Path(*words)
        if not path.exists():
            path.write_text(shown, encoding="utf-8")
        printed.write(text_of(path))
    elif program == "tensorplan":
        with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
            status = main(words)
        assert (status != 0) == ("error:" in shown), f"$ {command}\n{printed.getvalue()}"
    else:
        printed.write(subprocess.check_output([sys.executable if program == "python" else program, *words], text=True))
    if "ONNX Runtime" in shown:
        shown = re.sub(r"\d+(\.\d+)*", "...", shown)
    same = doctest.OutputChecker().check_output(shown, printed.getvalue(), LOOSELY)
    assert same or not shown, f"the page shows other output than this:\n$ {command}\n{printed.getvalue()}"


@each_page_with("python", "console")
def test_examples_run_and_print_what_is_shown(page, tmp_path, monkeypatch):
    examples = [block for block in blocks(page, "python", "console") if can_run(block[1])]
    if not examples:
        pytest.skip("what its examples need is not installed")
    for folder in ("examples", "scripts", "tests/fixtures"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__", "tp": tp, "np": np}
    for language, source, line in examples:
        if language == "python":
            run_python(source, names, page, line)
        else:
            for command, shown in COMMAND.findall(source):
                run_command(command, shown)


@each_page_with("rust", "cmake", "toml")
def test_other_code_is_quoted_from_a_file_that_is_built_or_run(page):
    patterns = ("rust/*/src/**/*.rs", "examples/*/CMakeLists.txt", "examples/*.toml")
    files = [text_of(file) for pattern in patterns for file in ROOT.glob(pattern)]
    for _, source, _ in blocks(page, "rust", "cmake", "toml"):
        assert any(all(line.strip() in file for line in source.splitlines()) for file in files), source


@each_page
def test_what_shell_commands_name_exists(page):
    project = tomllib.loads(text_of(ROOT / "pyproject.toml"))
    assert set(re.findall(r"'\.\[(\w+)\]'", text_of(page))) <= set(project["project"]["optional-dependencies"])
    assert set(re.findall(r"--group (\w+)", text_of(page))) <= set(project["dependency-groups"])
    for _, source, _ in blocks(page, "sh"):
        assert not re.search(r"^tensorplan ", source, re.MULTILINE), "put it in a console block, which is run"
        for path in re.findall(r"(?<!\S)(?:benchmarks|examples|fuzz|rust|scripts)/\S+", source):
            assert (ROOT / path).exists(), path


@each_page
def test_every_block_is_of_a_kind_that_is_checked(page):
    languages = {block[1] for block in BLOCK.finditer(text_of(page))} - (
        {"c"} if page.name == "embedding.md" else set()
    )
    assert languages <= {"python", "console", "rust", "cmake", "toml", "sh", "text"}


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", text_of(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`]*`", "", BLOCK.sub("", text_of(page)))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    assert [page.name for page in MANUAL if f"(docs/{page.name})" not in text_of(PAGES[0])] == []


@pytest.mark.parametrize("command", ["plan", "inspect", "shapes", "fit", "measure", "shrink", "pack", "verify"])
def test_every_flag_is_in_the_manual(command, capsys):
    main([command, "--help"])
    flag = re.compile(r"--[a-z][a-z-]*")
    assert set(flag.findall(capsys.readouterr().out.partition("\n\n")[0])) <= set(
        flag.findall(text_of(ROOT / "docs/cli.md"))
    )


def test_the_list_of_operators_is_current():
    script = runpy.run_path(str(ROOT / "scripts/make_operator_list.py"))
    assert text_of(ROOT / "docs/operators.md") == script["page"](), "run scripts/make_operator_list.py"

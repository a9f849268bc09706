"""Runs the examples of the README and the manual, each page from top to bottom in a folder of its own.

- A `python` block runs with `tp` and `np` imported. One with `>>>` is a doctest.
- In a `console` block, `$ tensorplan` must print what is shown, and `$ cat FILE` makes a file that is not there yet.
- `...` stands for any text. Other languages are left out.
- A block with the line `# Needs torch.` runs where PyTorch is installed. One that `# Needs` anything else is left out.
"""

import contextlib
import doctest
import importlib.util
import io
import re
import runpy
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

import tensorplan as tp
from tensorplan.cli import main

ROOT = Path(__file__).parent.parent
MANUAL = sorted((ROOT / "docs").glob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *MANUAL]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
AT_HAND = {"torch."} if importlib.util.find_spec("torch") else set()
LOOSELY = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def text_of(page):
    return page.read_text(encoding="utf-8")


def examples(page):
    text = text_of(page)
    for block in BLOCK.finditer(text):
        needs = set(re.findall(r"^# Needs (.*)", block[2], re.MULTILINE))
        if block[1] in ("python", "console") and needs <= AT_HAND:
            yield block[1], block[2], text.count("\n", 0, block.start(2))


def run_python(source, names, page, line):
    if not source.startswith(">>>"):
        exec(compile("\n" * line + source, page, "exec"), names)
        return
    test = doctest.DocTestParser().get_doctest(source, names, page.name, str(page), line)
    report = io.StringIO()
    outcome = doctest.DocTestRunner(verbose=False, optionflags=LOOSELY).run(test, out=report.write, clear_globs=False)
    assert not outcome.failed, report.getvalue()
    names.update(test.globs)


def run_command(command, shown):
    """Only `tensorplan` and `cat` run. Of `pip install . && tensorplan`, that is the second half."""
    program, *words = shlex.split(command.replace("\\\n", " ").rpartition("&&")[2], comments=True)
    printed = io.StringIO()
    if program == "cat":
        path = Path(*words)
        if not path.exists():
            path.write_text(shown, encoding="utf-8")
        printed.write(text_of(path))
    else:
        assert program == "tensorplan", f"put `{command}` in an sh block, which is not run"
        with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
            status = main(words)
        assert (status != 0) == ("error:" in shown), f"$ {command}\n{printed.getvalue()}"
    same = doctest.OutputChecker().check_output(shown, printed.getvalue(), LOOSELY)
    assert same or not shown, f"the page shows other output than this:\n$ {command}\n{printed.getvalue()}"


@pytest.mark.parametrize("page", [page for page in PAGES if any(examples(page))], ids=lambda page: page.name)
def test_examples_run_and_print_what_is_shown(page, tmp_path, monkeypatch):
    for folder in ("examples", "tests/fixtures"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__", "tp": tp, "np": np}
    for language, source, line in examples(page):
        if language == "python":
            run_python(source, names, page, line)
        else:
            for command, shown in COMMAND.findall(source):
                run_command(command, shown)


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

"""Writes docs/operators.md from the operator table of the installed tensorplan."""

import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import tensorplan as tp

OPENING = """\
# Supported operators

`scripts/make_operator_list.py` writes this page from the operator table.
`tp.supported_operators(dialect)` gives the same table for `"aten"`, `"onnx"` or `"tflite"`, with every overload.

| The table has | Aliases, writes and randomness | Shapes in a `.pt2` | Shapes in ONNX |
|---|---|---|---|
| A shape rule | Known | [The file's or the rule's](shapes.md#recorded-shapes-and-rules) | The rule |
| Effects only | Known | The file's | Any annotations |
| Nothing | [All are allowed for](memory-model.md#unknown-operators) | The file's | Any annotations |

A `.tflite` file states every shape, so its operators need only effects.

You can [describe an operator](custom-operators.md) for one model, or
[add it to the table](custom-operators.md#adding-a-built-in-operator).

A name stands for all its overloads. `add[_]` is `add` and `add_`.
A `*` marks a name with a rule for only some overloads.
"""
FUNCTIONS = ("_operator", "operator", "math", "torch")
# The heading of the operators without a namespace.
UNNAMED = {"onnx": "ai.onnx", "tflite": "Builtin operators"}


def grouped(dialect: str) -> dict[str, dict[str, list[bool]]]:
    """By namespace and name, whether each overload has a shape rule."""
    groups: dict[str, dict[str, list[bool]]] = defaultdict(lambda: defaultdict(list))
    for full_name, has_rule in tp.supported_operators(dialect).items():
        if dialect != "aten":
            namespace, _, name = full_name.rpartition(".")
        else:
            namespace, name = full_name.split(".")[:2]
        if namespace in FUNCTIONS:
            namespace, name = "Python functions on sizes", full_name
        groups[namespace or UNNAMED[dialect]][name].append(has_rule)
    return groups


def listing(title: str, names: Iterable[str]) -> Iterator[str]:
    names = set(names)
    twins = {name for name in names if not name.endswith(("_", "*")) and f"{name}_" in names}
    shown = [name + "[_]" * (name in twins) for name in sorted(names - {f"{name}_" for name in twins})]
    if shown:
        yield f"{title} ({len(names):,}):\n\n```text\n{textwrap.fill(' '.join(shown), 120)}\n```\n"


def sections(title: str, dialect: str) -> Iterator[str]:
    yield f"## {title}\n"
    for namespace, names in sorted(grouped(dialect).items(), key=lambda group: (-len(group[1]), group[0])):
        yield f"### {namespace}\n"
        with_rule = (name + "*" * (not all(rules)) for name, rules in names.items() if any(rules))
        yield from listing("With a shape rule", with_rule)
        yield from listing("Effects only", (name for name, rules in names.items() if not any(rules)))


def page() -> str:
    return "\n".join([OPENING, *sections("PyTorch", "aten"), *sections("ONNX", "onnx"), *sections("TFLite", "tflite")])


if __name__ == "__main__":
    (Path(__file__).parent.parent / "docs/operators.md").write_text(page(), encoding="utf-8", newline="\n")

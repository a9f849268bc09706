"""Checks that the Rust API, the Python API and the C header still hold everything that the last release had.

It needs griffe, and the released commit in the clone. It prints what is gone or changed, and then exits with 1.
"""

import io
import json
import os
import re
import subprocess
import sys
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import griffe

RELEASE = "152b17f38e1ff622478f4bfe62bf499364227fe4"
ROOT = Path(__file__).resolve().parent.parent
WORK = ROOT / "target" / "api"
UNSTABLE = ("Freeze", "StructuralPartialEq", "UnsafeUnpin")

Json = dict[str, Any]


def released_tree() -> Path:
    tree = WORK / RELEASE
    if not tree.exists():
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(tree, filter="data")
    return tree


def c_api(tree: Path) -> set[str]:
    """The header's constants and declarations, without the names of parameters."""
    text = (tree / "rust/tensorplan-c/include/tensorplan.h").read_text(encoding="utf-8")
    text = re.sub(r"/\*.*?\*/|//[^\n]*", "", text, flags=re.DOTALL)
    constants = re.findall(r"^#define .*\S", text, flags=re.MULTILINE)
    code = re.sub(r'^#.*|^extern "C" \{', "", text, flags=re.MULTILINE)
    declarations = (" ".join(declaration.split()) for declaration in code.split(";")[:-1])
    return {*constants, *(re.sub(r"(?<=[ *])\w+(?=,|\)$)", "", declaration) for declaration in declarations)}


def python_breaks(old: Path, new: Path) -> Iterator[str]:
    packages = (
        griffe.load("tensorplan", search_paths=[tree / "python"], allow_inspection=False) for tree in (old, new)
    )
    for breakage in griffe.find_breaking_changes(*packages):
        if breakage.kind is not griffe.BreakageKind.ATTRIBUTE_CHANGED_VALUE:
            what = getattr(breakage.old_value, "name", breakage.old_value)
            yield f"{breakage.obj.path}: {breakage.kind.value}: {what}"


class RustApi:
    """What users of the crate can rely on, one promise to a line, from rustdoc's JSON."""

    def __init__(self, tree: Path) -> None:
        # Stable Rust has that output only behind this switch.
        environment = os.environ | {"RUSTC_BOOTSTRAP": "1", "CARGO_TARGET_DIR": str(WORK)}
        output = WORK / "doc" / "tensorplan.json"
        output.unlink(missing_ok=True)
        options = ["-Z", "unstable-options", "--output-format", "json", "--cap-lints", "allow"]
        command = ["cargo", "rustdoc", "--locked", "--quiet", "-p", "tensorplan", "--lib", "--", *options]
        subprocess.run(command, cwd=tree, env=environment, check=True)
        document = json.loads(output.read_text(encoding="utf-8"))
        self.items: Json = document["index"]
        uses = (item["inner"]["use"] for item in self.items.values() if "use" in item["inner"])
        self.exported_as = {use["id"]: use["name"] for use in uses if use["id"] is not None and not use["is_glob"]}
        self.lines = set(self.members("tensorplan", self.items[str(document["root"])]["inner"]["module"]["items"]))

    def found(self, ids: list[int | None]) -> list[Json]:
        return [self.items[str(id_)] for id_ in ids if str(id_) in self.items]

    def members(self, path: str, ids: list[int | None]) -> Iterator[str]:
        for item in self.found(ids):
            use = item["inner"].get("use")
            if use is None:
                yield from self.promises(f"{path}::{item['name']}", item)
            elif not self.found([use["id"]]):
                yield f"{path}::{use['name']} is {use['source']}"
            elif use["is_glob"]:
                [inner] = self.found([use["id"]])[0]["inner"].values()
                yield from self.members(path, inner.get("items") or inner.get("variants", []))
            else:
                yield from self.promises(f"{path}::{use['name']}", self.found([use["id"]])[0])

    def promises(self, path: str, item: Json) -> Iterator[str]:
        [(kind, inner)] = item["inner"].items()
        is_open = "non_exhaustive" in json.dumps(item["attrs"])
        yield f"{path} is a {kind}"
        if kind == "module":
            yield from self.members(path, inner["items"])
        elif kind in ("struct", "variant"):
            yield from self.fields(path, inner["kind"], is_open)
        elif kind == "enum":
            yield from self.members(path, inner["variants"])
            if not is_open:
                yield f"{path} has only {sorted(variant['name'] for variant in self.found(inner['variants']))}"
        elif kind == "trait":
            yield from self.members(path, inner["items"])
            required = (m for m in self.found(inner["items"]) if not m["inner"].get("function", {}).get("has_body"))
            yield f"{path} requires only {sorted(member['name'] for member in required)} {self.typed(inner['bounds'])}"
        elif kind == "function":
            signature = inner["sig"]
            inputs = [type_ for _, type_ in signature["inputs"]]
            yield f"{path} has the signature {self.typed([inputs, signature['output'], inner['generics']])}"
            if inner["header"]["is_const"]:
                yield f"{path} is const"
        elif kind != "macro":
            yield f"{path} has the type {self.typed(inner.get('type', inner))}"
        if kind in ("struct", "enum"):
            yield from self.implementations(path, inner["impls"])

    def fields(self, path: str, form: Json | str, is_open: bool) -> Iterator[str]:
        details = [] if isinstance(form, str) else next(iter(form.values()))
        ids = details if isinstance(details, list) else details["fields"]
        is_hidden = None in ids or (isinstance(details, dict) and details["has_stripped_fields"])
        yield from self.members(path, ids)
        if not is_open and not is_hidden:
            yield f"{path} has only {sorted(field['name'] for field in self.found(ids))}"

    def implementations(self, path: str, ids: list[int | None]) -> Iterator[str]:
        for block in (item["inner"]["impl"] for item in self.found(ids)):
            if block["trait"] is None:
                yield from self.members(path, block["items"])
            elif not block["is_negative"] and block["blanket_impl"] is None and block["trait"]["path"] not in UNSTABLE:
                yield f"{path} implements {self.typed(block['trait'])}"

    def typed(self, node: Any) -> str:
        """A type as text that stays the same when what it names moves, or is renamed but exported as before."""
        if isinstance(node, list):
            return "(" + ", ".join(map(self.typed, node)) + ")"
        if not isinstance(node, dict):
            return str(node)
        parts = {key: value for key, value in node.items() if key != "id" and value}
        written = parts.pop("path", "").rpartition("::")[2]
        name = self.exported_as.get(node.get("id"), written)
        return " ".join(filter(None, [name, *(f"{key}:{self.typed(value)}" for key, value in parts.items())]))


def main() -> int:
    old = released_tree()
    breaks = [f"C: {line}" for line in sorted(c_api(old) - c_api(ROOT))]
    breaks += [f"Python: {line}" for line in python_breaks(old, ROOT)]
    breaks += [f"Rust: no longer true: {line}" for line in sorted(RustApi(old).lines - RustApi(ROOT).lines)]
    print("\n".join(breaks) or f"The API holds all of {RELEASE[:7]}.")
    return int(bool(breaks))


if __name__ == "__main__":
    sys.exit(main())

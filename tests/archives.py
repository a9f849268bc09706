"""The .pt2 fixtures, and the means to pack one again with a change."""

import io
import json
import zipfile
from pathlib import Path

FIXTURES = Path(__file__).parent / "fixtures"
FOLDER = FIXTURES / "pt2"
GRAPH = "models/model.json"
WEIGHTS = "data/weights/model_weights_config.json"


def path(name):
    return FIXTURES / "onnx" / name if name.endswith(".onnx") else FOLDER / f"{name}.pt2"


def entries(name):
    """A fixture's entries, by their names below its root folder."""
    with zipfile.ZipFile(path(name)) as archive:
        return {entry.removeprefix(f"{name}/"): archive.read(entry) for entry in archive.namelist()}


def packed(files, root="archive/", method=zipfile.ZIP_STORED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, data in files.items():
            archive.writestr(root + name, data)
    return buffer.getvalue()


def edited(name, change, entry=GRAPH):
    """A fixture's bytes, after `change` has been given one of its JSON entries."""
    files = entries(name)
    document = json.loads(files[entry])
    change(document)
    return packed(files | {entry: json.dumps(document)})


def graph(document):
    return document["graph_module"]["graph"]

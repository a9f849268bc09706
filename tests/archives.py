"""The fixtures' files, and the means to pack a .pt2 again with a change."""

import io
import json
import zipfile
from pathlib import Path

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "tests" / "fixtures"
FOLDER = FIXTURES / "pt2"
GRAPH = "models/model.json"
WEIGHTS = "data/weights/model_weights_config.json"


def path(name):
    """A fixture's file. A name with no suffix is a `.pt2`."""
    folders = {".onnx": "onnx", ".pt": "torchscript", ".tflite": "tflite"}
    suffix = Path(name).suffix
    return FIXTURES / folders[suffix] / name if suffix else FOLDER / f"{name}.pt2"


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

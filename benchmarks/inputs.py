"""What several topics read: the corpus's files, and the example model made larger."""

import gzip
import json
import zipfile
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

EXAMPLE = Path(__file__).parents[1] / "examples" / "tiny_transformer.pt2"


def recorded_runs(path: Path) -> dict[str, Any]:
    """What the framework did when it ran a model of the corpus."""
    return json.loads(gzip.decompress(path.with_suffix(".truth.json.gz").read_bytes()))


def llama(corpus: Path) -> tuple[Path, Callable[[], object]]:
    """The export of Llama 8B, and the peer for times on it: `json.loads` of its graph alone."""
    path = corpus / "pt2" / "llama_8b.pt2"
    with zipfile.ZipFile(path) as archive:
        return path, partial(json.loads, archive.read("llama_8b/models/model.json"))


def write_example(file: Path | BinaryIO, ending: str, edit: Callable[[Any, zipfile.ZipFile, str], None]) -> None:
    """A copy of the example. `edit` gets the JSON of the entry whose name has that ending, the copy, and its folder."""
    with zipfile.ZipFile(EXAMPLE) as source, zipfile.ZipFile(file, "w") as target:
        for name in source.namelist():
            data = source.read(name)
            if name.endswith(ending):
                document = json.loads(data)
                edit(document, target, name.rpartition("/")[0])
                data = json.dumps(document).encode()
            target.writestr(name, data)


def write_with_buffers(file: Path | BinaryIO, buffers: Mapping[str, list[bytes]]) -> None:
    """The example with more float32 buffers, each given as blocks of bytes."""

    def add(document: Any, target: zipfile.ZipFile, folder: str) -> None:
        config = document["config"]
        for name, blocks in buffers.items():
            meta = config["norm.bias"]["tensor_meta"] | {"sizes": [{"as_int": sum(map(len, blocks)) // 4}]}
            config[name] = {"path_name": name, "is_param": False, "use_pickle": False, "tensor_meta": meta}
            with target.open(f"{folder}/{name}", "w", force_zip64=True) as entry:
                entry.writelines(blocks)

    write_example(file, "weights_config.json", add)

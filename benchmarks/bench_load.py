"""Opening and planning an export of Llama 8B, against `json.loads` on its graph alone and against PyTorch's loader."""

import importlib.util
import io
import json
import zipfile
from collections.abc import Iterator
from pathlib import Path

from measure import Figure, ratio

import tensorplan as tp


def chain(path: Path, length: int) -> bytes:
    """The example model with its one input passed through this many more nodes."""
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(buffer := io.BytesIO(), "w") as target:
        for name in source.namelist():
            data = source.read(name)
            if name.endswith("models/model.json"):
                document = json.loads(data)
                graph, last = document["graph_module"]["graph"], {"as_tensor": {"name": "input_ids"}}
                for index in range(length):
                    inputs, last = [{"name": "self", "arg": last, "kind": 1}], {"as_tensor": {"name": f"chain_{index}"}}
                    graph["nodes"].append({"target": "torch.ops.aten.neg.default", "inputs": inputs, "outputs": [last]})
                    graph["tensor_values"][f"chain_{index}"] = graph["tensor_values"]["input_ids"]
                data = json.dumps(document).encode()
            target.writestr(name, data)
    return buffer.getvalue()


def figures(corpus: Path) -> Iterator[Figure]:
    path = corpus / "pt2" / "llama_8b.pt2"
    with zipfile.ZipFile(path) as archive:
        text = archive.read("llama_8b/models/model.json")

    def parse() -> object:
        return json.loads(text)

    yield ratio("llama_8b: tp.load / json.loads", lambda: tp.load(path), parse, 0.3, 31)
    sizes = {tp.load(path).graph.inputs[-1].name: (4, 512)}

    def open_and_plan() -> tp.Plan:
        return tp.load(path).plan(sizes)

    yield ratio("llama_8b: tp.load and plan / json.loads", open_and_plan, parse, 0.6, 31)
    example = Path(__file__).parents[1] / "examples" / "tiny_transformer.pt2"
    small, large = chain(example, 100_000), chain(example, 1_000_000)
    name = "tp.load: 1,000,000 nodes / ten times 100,000"
    yield ratio(name, lambda: tp.load(large), lambda: [tp.load(small) for _ in range(10)], pairs=3)
    # Last, since importing PyTorch gives the garbage collector more to visit, which slows `json.loads`.
    if importlib.util.find_spec("torch"):
        import torch

        yield ratio(
            "llama_8b: tp.load and plan / torch.export.load", open_and_plan, lambda: torch.export.load(path), pairs=3
        )

"""Opening and planning an export of Llama 8B, against `json.loads` on its graph alone and against PyTorch's loader."""

import importlib.util
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from inputs import llama, write_example
from measure import Figure, ratio

import tensorplan as tp


def chain(length: int) -> bytes:
    """The example model with its one input passed through this many more nodes."""

    def extend(document: Any, *_: object) -> None:
        graph = document["graph_module"]["graph"]
        last = {"as_tensor": {"name": "input_ids"}}
        for index in range(length):
            inputs = [{"name": "self", "arg": last, "kind": 1}]
            last = {"as_tensor": {"name": f"chain_{index}"}}
            graph["nodes"].append({"target": "torch.ops.aten.neg.default", "inputs": inputs, "outputs": [last]})
            graph["tensor_values"][f"chain_{index}"] = graph["tensor_values"]["input_ids"]

    write_example(buffer := io.BytesIO(), "models/model.json", extend)
    return buffer.getvalue()


def figures(corpus: Path) -> Iterator[Figure]:
    path, parse = llama(corpus)
    yield ratio("llama_8b: tp.load / json.loads", lambda: tp.load(path), parse, 0.3, 31)
    sizes = {tp.load(path).graph.inputs[-1].name: (4, 512)}

    def open_and_plan() -> tp.Plan:
        return tp.load(path).plan(sizes)

    yield ratio("llama_8b: tp.load and plan / json.loads", open_and_plan, parse, 0.6, 31)
    small = chain(100_000)
    large = chain(1_000_000)
    name = "tp.load: 1,000,000 nodes / ten times 100,000"
    yield ratio(name, lambda: tp.load(large), lambda: [tp.load(small) for _ in range(10)], pairs=3)
    # Last, since importing PyTorch gives the garbage collector more to visit, which slows `json.loads`.
    if importlib.util.find_spec("torch"):
        import torch

        yield ratio(
            "llama_8b: tp.load and plan / torch.export.load", open_and_plan, lambda: torch.export.load(path), pairs=3
        )

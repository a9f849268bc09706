"""Opening and planning an export of Llama 8B, against Python's parsing of its graph JSON alone."""

import importlib.util
import io
import json
import subprocess
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path

from measure import Figure, ratio, seconds

import tensorplan as tp

# In a process of its own: importing PyTorch gives the garbage collector more to visit, which slows `json.loads`.
TORCH = """
import sys, time, torch
start = time.perf_counter()
torch.export.load(sys.argv[1])
print(time.perf_counter() - start)
"""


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
    yield ratio("llama_8b: tp.load and plan / json.loads", lambda: tp.load(path).plan(sizes), parse, 0.6, 31)
    if importlib.util.find_spec("torch"):
        theirs = float(subprocess.run([sys.executable, "-c", TORCH, path], capture_output=True, check=True).stdout)
        times = theirs / min(seconds(parse) for _ in range(5))
        yield Figure("llama_8b: torch.export.load / json.loads", times, detail=f"{theirs:.3g} s")
    example = Path(__file__).parents[1] / "examples" / "tiny_transformer.pt2"
    small, large = chain(example, 100_000), chain(example, 1_000_000)
    name = "tp.load: 1,000,000 nodes / ten times 100,000"
    yield ratio(name, lambda: tp.load(large), lambda: [tp.load(small) for _ in range(10)], pairs=3)

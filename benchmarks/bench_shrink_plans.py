"""Planned arenas before and after shrinking the corpus's largest exports, and how shrinking's time grows with depth."""

import tempfile
import time
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

from bench_scale import transformer, write
from measure import Figure, ratio

import tensorplan as tp

NODES_IN_A_LAYER = 12


def planned(name: str, model: tp.Model, shapes: Mapping[str, tuple[int, ...]]) -> Iterator[Figure]:
    start = time.process_time()
    shrunk = model.shrink(shapes)
    spent = time.process_time() - start
    before = shrunk.before.arena_bytes / 2**20
    after = shrunk.plan.arena_bytes / 2**20
    weights = shrunk.before.footprint.weights / 2**20
    detail = f"{before:.1f} to {after:.1f} MiB, beside {weights:.0f} of weights"
    yield Figure(f"{name}: arena, after / before", after / before, 1, detail)
    yield Figure("  CPU seconds to shrink", spent, 5)


def figures(corpus: Path) -> Iterator[Figure]:
    unet = tp.load(corpus / "pt2" / "sd_unet.pt2")
    yield from planned("SD U-Net, batch 2", unet, {"inputs_0": (2, 4, 64, 64)})
    llama = tp.load(corpus / "pt2" / "llama_8b.pt2")
    yield from planned("Llama 8B, 4 x 512", llama, {"inputs_0": (4, 512)})
    hidden = llama.graph.nodes[-1].inputs[0].name
    yield from planned("Llama 8B without its logits, 1 x 8192", llama.prune([hidden]), {"inputs_0": (1, 8192)})

    calls = []
    with tempfile.TemporaryDirectory() as folder:
        for layers in (30, 300):
            path = Path(folder, f"{layers}.onnx")
            write(path, transformer(layers * NODES_IN_A_LAYER))
            calls.append(partial(tp.load(path.read_bytes()).shrink, dims={"n": 4096}))
    yield ratio("shrinking 300 attention layers / 30", calls[1], calls[0], 15, pairs=3)

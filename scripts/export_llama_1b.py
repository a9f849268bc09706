"""Exports two decode graphs with the shapes of Llama 3.2 1B, for the examples of docs/pytorch.md.

The model lives on the meta device, so nothing is downloaded and the files hold no weights.
Needs torch and transformers: `python scripts/export_llama_1b.py FOLDER`.
"""

import argparse
from pathlib import Path

import torch
import transformers
from torch.export import Dim, ExportedProgram
from transformers.integrations import executorch

LAYERS = 16
KV_HEADS = 8
HEAD_SIZE = 64
STATIC_CONTEXT = 8192


def llama() -> transformers.LlamaForCausalLM:
    config = transformers.LlamaConfig(
        vocab_size=128256,
        hidden_size=2048,
        intermediate_size=8192,
        num_hidden_layers=LAYERS,
        num_attention_heads=32,
        num_key_value_heads=KV_HEADS,
        head_dim=HEAD_SIZE,
        max_position_embeddings=131072,
        tie_word_embeddings=True,
    )
    with torch.device("meta"):
        return transformers.LlamaForCausalLM(config).to(torch.bfloat16).eval()


def integers(*shape: int) -> torch.Tensor:
    return torch.zeros(shape, dtype=torch.int64, device="meta")


def static_cache() -> ExportedProgram:
    """One token against a cache that the model owns, decomposed to Core ATen."""
    model = llama()
    model.generation_config = transformers.GenerationConfig(use_cache=True, cache_implementation="static")
    step = executorch.TorchExportableModuleWithStaticCache(
        model, batch_size=1, max_cache_len=STATIC_CONTEXT, device=torch.device("meta")
    )
    inputs = {"input_ids": integers(1, 1), "cache_position": integers(1)}
    # Only a strict export takes the cache as buffers, whose mutation can be declared; otherwise it is constants.
    return torch.export.export(step, (), inputs, strict=True).run_decompositions()


def dynamic_cache() -> ExportedProgram:
    """Any number of tokens against a cache that the caller passes in and gets back longer."""
    executorch.register_dynamic_cache_export_support()
    tokens, past = 5, 11

    def entry() -> torch.Tensor:
        return torch.zeros(1, KV_HEADS, past, HEAD_SIZE, dtype=torch.bfloat16, device="meta")

    inputs = {
        "input_ids": integers(1, tokens),
        "attention_mask": integers(1, past + tokens),
        "cache": transformers.DynamicCache([(entry(), entry()) for _ in range(LAYERS)]),
        "use_cache": True,
    }
    dynamic = {
        "input_ids": {1: Dim.AUTO},
        "attention_mask": {1: Dim.AUTO},
        "cache": [[{2: Dim.AUTO}] * LAYERS] * 2,
        "use_cache": None,
    }
    return torch.export.export(llama(), (), inputs, dynamic_shapes=dynamic)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where llama_1b_static.pt2 and llama_1b_dynamic.pt2 go")
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    for name, export in [("llama_1b_static.pt2", static_cache), ("llama_1b_dynamic.pt2", dynamic_cache)]:
        with torch.no_grad():
            torch.export.save(export(), folder / name)
        print(folder / name)


if __name__ == "__main__":
    main()

"""Full-size models and the sizes to run them at, for the topics that use real runtimes.

A model is downloaded or exported on first use, into `models/` or the folder that `TENSORPLAN_MODELS` names. They take
about 550 MB. `pip install --group models` brings what that needs.
"""

import os
import shutil
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

FOLDER = Path(os.environ.get("TENSORPLAN_MODELS") or Path(__file__).parents[1] / "models")
MINILM = "Xenova/all-MiniLM-L6-v2"


def download(name: str, path: Path) -> None:
    from huggingface_hub import hf_hub_download

    shutil.copyfile(hf_hub_download(MINILM, name), path)


def export(model: Any, examples: Mapping[str, Any], dynamic_axes: tuple[int, ...], path: Path) -> None:
    """Write a model's first output, for inputs with these names, in the format of the path's suffix."""
    import torch

    class Image(torch.nn.Module):
        def forward(self, x: torch.Tensor) -> torch.Tensor:
            result = self.model(x)
            return result if isinstance(result, torch.Tensor) else result[0]

    class Text(torch.nn.Module):
        def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
            return self.model(input_ids=input_ids, attention_mask=attention_mask)[0]

    wrapper = Image() if "x" in examples else Text()
    wrapper.model = model
    arguments = tuple(examples.values())
    dims = [dict.fromkeys(dynamic_axes, torch.export.Dim.AUTO) for _ in arguments]
    program = torch.export.export(wrapper.eval().requires_grad_(False), arguments, dynamic_shapes=dims)
    if path.suffix == ".pt2":
        torch.export.save(program, path)
    else:
        torch.onnx.export(program, f=path, input_names=list(examples), external_data=False, verbose=False)


def fuse_minilm(path: Path) -> None:
    from onnxruntime.transformers.optimizer import optimize_model

    fused = optimize_model(str(model_path("minilm.onnx")), num_heads=12, hidden_size=384, opt_level=0)
    fused.save_model_to_file(str(path))


def export_minilm(path: Path) -> None:
    import torch
    import transformers

    model = transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    examples = {name: torch.ones(2, 8, dtype=torch.int64) for name in ("input_ids", "attention_mask")}
    export(model, examples, (0, 1), path)


def export_whisper(path: Path) -> None:
    import torch
    import transformers

    whole = transformers.WhisperModel.from_pretrained("openai/whisper-tiny")
    export(whole.encoder, {"x": torch.zeros(2, 80, 3000)}, (0,), path)


def export_mobilenet(path: Path) -> None:
    """Its weights are random. One batch sets the norms' statistics, without which every activation fades to zero."""
    import torch
    import torchvision

    torch.manual_seed(0)
    model = torchvision.models.mobilenet_v2(norm_layer=partial(torch.nn.BatchNorm2d, momentum=None))
    model.requires_grad_(False)(torch.randn(2, 3, 128, 128))
    export(model, {"x": torch.zeros(1, 3, 1024, 1024)}, (), path)


def export_resnet(path: Path) -> None:
    import timm
    import torch

    export(timm.create_model("resnet50.a1_in1k", pretrained=True), {"x": torch.zeros(2, 3, 224, 224)}, (0, 2, 3), path)


MAKERS: dict[str, Callable[[Path], None]] = {
    "minilm.onnx": partial(download, "onnx/model.onnx"),
    "minilm_int8.onnx": partial(download, "onnx/model_quantized.onnx"),
    "minilm_fused.onnx": fuse_minilm,
    "whisper_encoder.onnx": export_whisper,
    "mobilenet_1024.onnx": export_mobilenet,
    "resnet50.onnx": export_resnet,
    "minilm.pt2": export_minilm,
    "resnet50.pt2": export_resnet,
}


def model_path(file: str) -> Path:
    """Where a model is, once it has been made. An export that is interrupted leaves no file."""
    path = FOLDER / file
    if not path.exists():
        print(f"making {path}", flush=True)
        FOLDER.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=FOLDER) as scratch:
            made = Path(scratch, file)
            MAKERS[file](made)
            made.replace(path)
    return path


@dataclass(frozen=True)
class Workload:
    title: str
    file: str
    shapes: Mapping[str, tuple[int, ...]]
    least_gain: float
    """How many times lower shrinking is expected to make the real peak."""


def tokens(batch: int, inputs: int = 3) -> dict[str, tuple[int, ...]]:
    return dict.fromkeys(("input_ids", "attention_mask", "token_type_ids")[:inputs], (batch, 512))


WORKLOADS = [
    Workload("MiniLM, 1 x 512", "minilm.onnx", tokens(1), 8),
    Workload("MiniLM, 8 x 512", "minilm.onnx", tokens(8), 20),
    Workload("MiniLM int8, 8 x 512", "minilm_int8.onnx", tokens(8), 2.5),
    Workload("MiniLM fused, 8 x 512", "minilm_fused.onnx", tokens(8), 4),
    Workload("Whisper-tiny encoder, 30 s", "whisper_encoder.onnx", {"x": (1, 80, 3000)}, 6),
    Workload("MobileNetV2, 1024 x 1024", "mobilenet_1024.onnx", {"x": (1, 3, 1024, 1024)}, 8),
    Workload("ResNet-50, 768 x 768", "resnet50.onnx", {"x": (1, 3, 768, 768)}, 1.5),
    Workload("MiniLM in PyTorch, 8 x 512", "minilm.pt2", tokens(8, inputs=2), 3),
    Workload("ResNet-50 in PyTorch, batch 8", "resnet50.pt2", {"x": (8, 3, 224, 224)}, 3),
]

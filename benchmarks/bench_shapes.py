"""From an ONNX file to all its shapes, beside onnx's own inference and ONNX Runtime's symbolic script.

If the folder that `TENSORPLAN_MODELS` names has `wav2vec2.onnx`, that is timed too, with its weights left out.
"""

import contextlib
import io
import logging
import math
import os
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import onnx
from inputs import recorded_runs
from measure import Figure, ratio, seconds
from onnxruntime.tools.symbolic_shape_infer import SymbolicShapeInference

import tensorplan as tp

Shapes = dict[str, list[Any]]
# The names that the three tools use in expressions.
FUNCTIONS = {"min": min, "max": max, "Min": min, "Max": max, "abs": abs, "Mod": lambda a, b: a % b}
FUNCTIONS |= {"floor": math.floor, "ceil": math.ceil, "ceiling": math.ceil, "__builtins__": {}}


def ours(path: Path) -> tp.Model:
    model = tp.load(path)
    model.facts()
    return model


def with_onnx(path: Path) -> onnx.ModelProto:
    return onnx.shape_inference.infer_shapes(onnx.load(path, load_external_data=False), data_prop=True)


def evaluated(path: Path, inputs: Shapes) -> object:
    return tp.load(path).shape_program()(inputs)


def without_weights(path: Path, folder: Path) -> Path:
    """A copy whose large tensors are in a data file, which is then removed."""
    copy = folder / path.name
    onnx.save(onnx.load(path), copy, save_as_external_data=True, location="weights")
    (folder / "weights").unlink()
    return copy


def speeds(cases: dict[Path, Shapes]) -> Iterator[Figure]:
    for path, inputs in cases.items():
        yield ratio(f"  {path.stem}", partial(evaluated, path, inputs), partial(with_onnx, path), 1)
    yield ratio(
        f"evaluated shape programs of {len(cases)} models / onnx.load + infer_shapes",
        lambda: [evaluated(*case) for case in cases.items()],
        lambda: [with_onnx(path) for path in cases],
        0.5,
    )


def with_script(path: Path) -> onnx.ModelProto:
    """What the script had found when it ended, even if it ended by giving up."""
    script = SymbolicShapeInference(int_max=2**31 - 1, auto_merge=True, guess_output_rank=False, verbose=0)
    with contextlib.suppress(Exception), contextlib.redirect_stdout(io.StringIO()):
        script._preprocess(onnx.load(path))
        while script.run_:
            script._infer_impl()
        script._update_output_from_vi()
    return script.out_mp_


def shapes_of(model: tp.Model | onnx.ModelProto) -> Shapes:
    if isinstance(model, tp.Model):
        return {name: list(value.shape) for name, value in model.graph.values.items() if value.shape is not None}
    infos = [*model.graph.input, *model.graph.value_info, *model.graph.output]
    types = {info.name: info.type.tensor_type for info in infos if info.type.tensor_type.HasField("shape")}
    return {
        name: [dim.dim_value if dim.HasField("dim_value") else dim.dim_param or None for dim in declared.shape.dim]
        for name, declared in types.items()
    }


def evaluate(shapes: Shapes, name: str, case: dict[str, Any]) -> list[Any] | None:
    """A shape at the sizes of one recorded run, if the inputs' symbols give it. The corpus is trusted."""
    sizes = {
        str(dim): size for key, real in case["inputs"].items() for dim, size in zip(shapes[key], real, strict=True)
    }
    try:
        dims = [eval(str(dim), FUNCTIONS, sizes) for dim in shapes[name]]
    except (KeyError, NameError, SyntaxError):
        return None
    return None if None in dims else dims


def score(paths: list[Path], solve: Callable[[Path], Any]) -> tuple[int, int, int]:
    """Of the results whose shape differs between runs and does not depend on data: how many, exact, and wrong."""
    varying = exact = wrong = 0
    for path in paths:
        truth = recorded_runs(path)
        shapes = shapes_of(solve(path))
        cases = truth["cases"]
        for name in cases[0]["values"].keys() - {*truth["inputs"], *truth["data_dependent"]}:
            real = [case["values"][name]["shape"] for case in cases]
            if any(shape != real[0] for shape in real):
                told = [evaluate(shapes, name, case) for case in cases]
                varying, exact, wrong = varying + 1, exact + (told == real), wrong + (None not in told and told != real)
    return varying, exact, wrong


def figures(corpus: Path) -> Iterator[Figure]:
    logging.disable(logging.WARNING)
    paths = sorted((corpus / "onnx").glob("*.onnx"))
    cases = {path: recorded_runs(path)["cases"][0]["inputs"] for path in paths}
    with tempfile.TemporaryDirectory() as folder:
        speech = Path(os.environ.get("TENSORPLAN_MODELS", corpus / "real"), "wav2vec2.onnx")
        if speech.exists():
            cases[without_weights(speech, Path(folder))] = {"x": [1, 16000]}
        yield from speeds(cases)
    script = seconds(lambda: [with_script(path) for path in paths])
    yield Figure("seconds for ONNX Runtime's symbolic_shape_infer --auto_merge", script)
    for tool, solve, target in [
        ("tensorplan", ours, 0),
        ("onnx", with_onnx, None),
        ("ONNX Runtime", with_script, None),
    ]:
        varying, exact, wrong = score(paths, solve)
        detail = f"{exact} of {varying} exact, {wrong} wrong"
        yield Figure(f"% of varying tensors that {tool} does not solve", 100 - 100 * exact / varying, target, detail)

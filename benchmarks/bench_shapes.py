"""From an ONNX file to all its shapes, beside onnx's own inference and ONNX Runtime's symbolic script."""

import contextlib
import gzip
import io
import json
import logging
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import onnx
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
    return onnx.shape_inference.infer_shapes(onnx.load(path), data_prop=True)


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
        truth, shapes = (
            json.loads(gzip.decompress(path.with_suffix(".truth.json.gz").read_bytes())),
            shapes_of(solve(path)),
        )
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

    def over_all(solve: Callable[[Path], Any]) -> Callable[[], object]:
        return lambda: [solve(path) for path in paths]

    yield ratio(
        f"shapes of {len(paths)} ONNX models / onnx.load + infer_shapes", over_all(ours), over_all(with_onnx), 1
    )
    yield Figure("seconds for ONNX Runtime's symbolic_shape_infer --auto_merge", seconds(over_all(with_script)))
    for tool, solve, target in [
        ("tensorplan", ours, 0),
        ("onnx", with_onnx, None),
        ("ONNX Runtime", with_script, None),
    ]:
        varying, exact, wrong = score(paths, solve)
        detail = f"{exact} of {varying} exact, {wrong} wrong"
        yield Figure(f"% of varying tensors that {tool} does not solve", 100 - 100 * exact / varying, target, detail)

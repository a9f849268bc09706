"""ONNX Runtime on the CPU, with its default options but for those that are asked for."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import onnxruntime

from tensorplan._measure import child

VERSION = onnxruntime.__version__


class Session(child.Session):
    def __init__(self, request: child.Request) -> None:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        options.intra_op_num_threads = request.threads or 0
        for name, value in request.session_options.items():
            setattr(options, name, value)
        onnxruntime.set_seed(0)
        self._session = onnxruntime.InferenceSession(request.path, options, providers=["CPUExecutionProvider"])

    def run(self, inputs: Mapping[str, Any]) -> Any:
        return self._session.run(None, inputs)

    def arrays(self, results: Any) -> list[Any]:
        return list(_leaves(results))


def _leaves(result: Any) -> Iterator[Any]:
    """The tensors of a sequence, a map or an optional."""
    if isinstance(result, list | dict):
        for member in result.values() if isinstance(result, dict) else result:
            yield from _leaves(member)
    elif result is not None:
        yield np.asarray(result)

"""TFLite Micro with its reference kernels. Its memory is one arena, whose least size is found by trial."""

import os
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from tflite_micro.python.tflite_micro.runtime import Interpreter

from tensorplan._errors import UsageError
from tensorplan._measure import child
from tensorplan._model import load

VERSION = version("tflite-micro")

# The interpreter's records on a 64-bit host are aligned to this.
_STEP = 8
# It takes the arena's size as an int.
_LARGEST = 2**31 - _STEP


class Session(child.Session):
    def __init__(self, request: child.Request) -> None:
        if request.program is not None or request.threads not in (None, 1):
            raise UsageError("it runs a model's first subgraph, on one thread")
        model = load(request.path)
        assert model.signature is not None
        self._inputs = model.signature.user_inputs
        self._output_count = len(model.signature.user_outputs)
        self._data = Path(request.path).read_bytes()
        # Room for any planner's gaps, kernels' scratch and the tail. Pages that are not touched cost nothing.
        self._roomy = min(16 * model.plan(effort=0).footprint.total + 2**24, _LARGEST) // _STEP * _STEP
        self._interpreter = Interpreter.from_bytes(self._data, arena_size=self._roomy)

    def run(self, inputs: Mapping[str, Any]) -> Any:
        for index, name in enumerate(self._inputs):
            self._interpreter.set_input(inputs[name], index)
        self._interpreter.invoke()
        return [self._interpreter.get_output(index) for index in range(self._output_count)]

    def arrays(self, results: Any) -> list[Any]:
        return list(results)

    def figures(self) -> dict[str, int]:
        """The weights stay in the file, and the inputs lie in the arena."""
        too_small = 0
        enough = self._roomy
        while enough - too_small > _STEP:
            middle = (too_small + enough) // (2 * _STEP) * _STEP
            if self._starts(middle):
                enough = middle
            else:
                too_small = middle
        size = len(self._data)
        return {"peak_bytes": enough, "input_bytes": 0, "loaded_bytes": size, "load_peak_bytes": size + enough}

    def _starts(self, arena: int) -> bool:
        """Tried in a fork, since the interpreter may abort on an arena that is too small."""
        trial = os.fork()
        if trial == 0:
            status = 1
            try:
                os.close(2)
                Interpreter.from_bytes(self._data, arena_size=arena)
                status = 0
            finally:
                os._exit(status)
        return os.waitpid(trial, 0)[1] == 0

"""Writing a model in its own format."""

import os

from tensorplan._core import model as _native
from tensorplan._core import save as _save
from tensorplan._errors import UsageError
from tensorplan._files import StrPath
from tensorplan._plan import Plan


class Saving:
    """The method of `Model` that writes it."""

    _native: _native.Model

    def save(self, path: StrPath, plan: Plan | None = None) -> None:
        """Write the model in its own format. With a plan, which is verified first, nodes are stored in its order.

        What no edit has touched is copied from the model's file. An ONNX model that came with external data, or is past
        2 GiB, gets one data file: `path` with `.data` added. Files appear whole or not at all, and never over `files`.
        """
        if not isinstance(path, str | os.PathLike) or "\0" in os.fsdecode(path):
            raise UsageError(f"{path!r} is not a path")
        if not isinstance(plan, Plan | None):
            raise UsageError(f"a model is saved with a Plan or with none, not with a {type(plan).__name__}")
        _save.save(self._native, os.fsdecode(path), None if plan is None else plan._native)

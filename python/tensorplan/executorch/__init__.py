"""A memory planning pass for ExecuTorch, which orders a lowered graph and packs its tensors."""

from importlib.util import find_spec

from tensorplan._errors import UnsupportedError


class _ExecuTorchMissingError(UnsupportedError, ImportError):
    """ExecuTorch is not installed."""


if find_spec("executorch") is None:
    raise _ExecuTorchMissingError("tensorplan.executorch needs ExecuTorch: pip install 'tensorplan[executorch]'")

from tensorplan.executorch._pass import PlanningPass, Report  # noqa: E402

__all__ = ["PlanningPass", "Report"]

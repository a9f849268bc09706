"""A memory planning pass for ExecuTorch, which orders a lowered graph and packs its tensors."""

from importlib.util import find_spec

from tensorplan._errors import MissingExtraError

if find_spec("executorch") is None:
    raise MissingExtraError("tensorplan.executorch needs ExecuTorch: pip install 'tensorplan[executorch]'")

from tensorplan.executorch._pass import PlanningPass, Report

__all__ = ["PlanningPass", "Report"]

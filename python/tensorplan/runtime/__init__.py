"""A reference runtime: PyTorch's kernels, run on tensorplan's graph and weights in the memory that a plan lays out.

It shows that a plan is enough to run a model, and tests plans and operator descriptions. It is not built for speed.
"""

from importlib.util import find_spec

from tensorplan._errors import MissingExtraError

if find_spec("torch") is None:
    raise MissingExtraError("tensorplan.runtime needs PyTorch: pip install 'tensorplan[torch]'")

from tensorplan.runtime._kernels import KernelError
from tensorplan.runtime._session import Session

__all__ = ["KernelError", "Session"]

"""The load-time half of an ML runtime: signature, weights, shapes, execution order and memory arena."""

from tensorplan._builder import *  # noqa: F403
from tensorplan._classes import *  # noqa: F403
from tensorplan._core import __version__ as __version__
from tensorplan._custom import *  # noqa: F403
from tensorplan._errors import *  # noqa: F403
from tensorplan._graph import *  # noqa: F403
from tensorplan._model import *  # noqa: F403
from tensorplan._order import *  # noqa: F403
from tensorplan._pack import *  # noqa: F403
from tensorplan._weights import *  # noqa: F403


def __getattr__(name: str) -> object:
    # These need optional packages, so they are imported only when they are asked for.
    if name in ("runtime", "testing"):
        import importlib

        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

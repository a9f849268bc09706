"""The load-time half of an ML runtime: signature, weights, shapes, execution order and memory arena."""

from tensorplan._classes import *  # noqa: F403
from tensorplan._core import __version__ as __version__
from tensorplan._errors import *  # noqa: F403
from tensorplan._graph import *  # noqa: F403
from tensorplan._model import *  # noqa: F403
from tensorplan._order import *  # noqa: F403
from tensorplan._pack import *  # noqa: F403
from tensorplan._weights import *  # noqa: F403

"""Everything that tensorplan raises. Each class stands for one kind of the core crate's errors."""

import json
from collections.abc import Sequence

from tensorplan._hints import Hint, for_python, worded


class Error(Exception):
    """The base of everything that tensorplan raises."""

    locations: Sequence[str] = ()
    """Where it happened, outermost first: a file, a node, a value."""
    hint: Hint | None = None
    """What to do about it, as an `action` with its details. The message says the same in words."""
    _without_hint: str | None = None


class FileError(Error, OSError):
    """A file could not be read or written."""


class FormatError(Error):
    """The bytes are damaged, or are not of the kind that they should be."""


class UnsupportedError(Error):
    """The input is valid, but needs something that tensorplan does not do."""


class MissingExtraError(UnsupportedError, ImportError):
    """A subpackage is imported without the optional package that it needs."""


class GraphError(Error):
    """A graph or its signature breaks a rule of the IR."""


class CycleError(GraphError):
    """A graph has a cycle. The message names its members, and `toposort` also lists them."""

    members: Sequence[int] = ()


class ShapeError(Error):
    """Shapes cannot agree, or one that is needed is unknown."""


class BindingError(Error, ValueError):
    """Sizes are missing, contradict each other, or lie outside the model's ranges and guards."""


class SizeOverflowError(Error, OverflowError):
    """A size does not fit in 64 bits."""


class LimitError(Error):
    """One of the `Limits` was passed. The message names it."""


class ClassError(Error, TypeError):
    """A class, slot or value breaks a rule of the type system."""


class NotFoundError(Error, KeyError):
    """Nothing has that name."""

    # KeyError would print the message in quotes.
    __str__ = Exception.__str__


class NoDataError(Error):
    """A weight has no bytes that can be read."""


class PlanError(Error):
    """A plan is unsafe, or was made for another model."""


class NoFitError(Error):
    """No valid size fits the budget. The message says what the smallest one needs."""


class RunError(Error):
    """A runtime failed, was killed or was stopped while a model was measured. The message has its own words."""


class UsageError(Error, ValueError):
    """The call itself is wrong, whatever the model."""


_BY_KIND: dict[str, type[Error]] = {
    "Io": FileError,
    "Format": FormatError,
    "Unsupported": UnsupportedError,
    "Graph": GraphError,
    "Cycle": CycleError,
    "Shape": ShapeError,
    "Binding": BindingError,
    "Overflow": SizeOverflowError,
    "Limit": LimitError,
    "Type": ClassError,
    "NotFound": NotFoundError,
    "NoData": NoDataError,
    "Plan": PlanError,
    "NoFit": NoFitError,
    "Usage": UsageError,
}

for _class in (Error, RunError, *_BY_KIND.values()):
    _class.__module__ = "tensorplan"


def from_core(kind: str, message: str, locations: Sequence[str] = (), hint: str | None = None) -> Error:
    advice: Hint | None = json.loads(hint) if hint else None
    error = _BY_KIND.get(kind, Error)(worded(message, advice, for_python))
    error.locations = tuple(locations)
    error.hint = advice
    error._without_hint = message
    return error

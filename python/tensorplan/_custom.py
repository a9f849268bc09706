"""Operators that users describe."""

from tensorplan._core import model as _native

__all__: list[str] = []


class CustomOperators:
    """The methods of `Model` that describe operators."""

    _native: _native.Model

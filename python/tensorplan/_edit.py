"""Edits, each of which gives a new model."""

from tensorplan._core import model as _native


class Edits:
    """The methods of `Model` that change its graph."""

    _native: _native.Model

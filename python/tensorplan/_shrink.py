"""Rewriting a model so that its peak is computed in pieces."""


class Shrinking:
    """A part of `Model`."""

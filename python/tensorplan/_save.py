"""Writing a model in its own format."""


class Saving:
    """A part of `Model`."""

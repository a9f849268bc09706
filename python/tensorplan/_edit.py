"""Edits, each of which gives a new model."""

from collections.abc import Iterable
from typing import Self

from tensorplan._core import edit as _edit
from tensorplan._core import model as _native
from tensorplan._options import Dims, Shapes


class Edits:
    """The methods of `Model` that change its graph. One that fails raises, and the model stays as it was."""

    unused_weights: tuple[str, ...] = ()
    """On the result of `prune`, the qualified names of the weights that it dropped."""

    def __init__(self, native: _native.Model) -> None:
        self._native = native

    def rename(self, old: str, new: str) -> Self:
        """A model in which the value `old`, an input or output too, is called `new`."""
        return type(self)(_edit.rename(self._native, old, new))

    def replace_all_uses(self, old: str, new: str) -> Self:
        """A model in which every node, subgraph and output that read `old` reads `new`.

        The two must provably have one dtype and shape, and `new` must not be computed from `old`.
        """
        return type(self)(_edit.replace_all_uses(self._native, old, new))

    def fix_sizes(self, shapes: Shapes | None = None, *, dims: Dims | None = None) -> Self:
        """A model whose inputs have these sizes, given as to `plan`. Those not given or implied stay symbolic."""
        return type(self)(_edit.fix_sizes(self._native, (shapes, dims, None)))

    def fold_shapes(self) -> Self:
        """A model with literals or constants in place of the size arithmetic that is the same at every size."""
        return type(self)(_edit.fold_shapes(self._native))

    def prune(self, outputs: str | Iterable[str]) -> Self:
        """A model that returns these values and has only what they need. Its `unused_weights` lists what went.

        They need the writes, assertions and earlier random draws that they depend on. The caller's inputs all stay.
        """
        names = list(outputs) if isinstance(outputs, Iterable) and not isinstance(outputs, str) else [outputs]
        native, unused = _edit.prune(self._native, names)
        pruned = type(self)(native)
        pruned.unused_weights = tuple(unused)
        return pruned

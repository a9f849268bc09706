"""The shape program."""

from tensorplan._core import model as _native
from tensorplan._core.graph import Expr
from tensorplan._options import Dims, Shapes


class ShapeProgram:
    """A straight line of integer instructions that takes input shapes, checks the guards and gives every shape."""

    def __init__(self, native: _native.ShapeProgram) -> None:
        self._native = native

    def __call__(
        self, shapes: Shapes | None = None, *, dims: Dims | None = None
    ) -> dict[str, tuple[int | None, ...] | None]:
        """Each tensor's shape. A dim that depends on data or is unknown is None, and so is a shape of unknown rank."""
        return self._native.run((shapes, dims, None))

    def fix(self, shapes: Shapes | None = None, *, dims: Dims | None = None) -> "ShapeProgram":
        """The shorter program that remains when these sizes are fixed."""
        return ShapeProgram(self._native.fix((shapes, dims, None)))

    @property
    def inputs(self) -> dict[str, tuple[int | Expr | None, ...]]:
        """Each value that it takes, with its dims in terms of the symbols that the instructions read."""
        return self._native.inputs()

    @property
    def outputs(self) -> dict[str, tuple[int, ...] | None]:
        """Each tensor that it gives, with the number of the instruction whose result each dim is."""
        return {name: None if dims is None else tuple(dims) for name, dims in self._native.outputs()}

    def __len__(self) -> int:
        """The number of its instructions."""
        return len(self._native)

    def __str__(self) -> str:
        return str(self._native)

    def __repr__(self) -> str:
        return repr(self._native)

"""A plan as a C header."""

from tensorplan._core import model as _native
from tensorplan._core import tflite as _firmware
from tensorplan._errors import UsageError
from tensorplan._plan import Plan


class Headers:
    """The method of `Model` that writes a plan for C."""

    _native: _native.Model

    def c_header(self, plan: Plan, prefix: str = "model") -> str:
        """A C header with the arena's size and alignment, and the offset and size of each input and output.

        The plan is verified first. Every macro starts with `prefix`, in capitals.
        """
        if not isinstance(plan, Plan) or not isinstance(prefix, str):
            raise UsageError("a header is written from a Plan, and a prefix that is a string")
        return _firmware.c_header(self._native, plan._native, prefix.encode("ascii", "replace").decode())

"""The core's hints in words: as arguments for callers from Python, and as flags for the command line."""

from collections.abc import Callable, Mapping
from typing import Any

Hint = Mapping[str, Any]


def worded(message: str, hint: Hint | None, words: Callable[[Hint], str]) -> str:
    """A message with its hint. Some hints only give programs what the message says already, and have no words."""
    advice = words(hint) if hint else ""
    return f"{message}: {advice}" if advice else message


def for_python(hint: Hint) -> str:
    match hint:
        case {"action": "give_shape", "input": name, "dims": dims}:
            shape = ", ".join(dims or ["..."]) + "," * (len(dims) == 1)
            return f"pass {{{name!r}: ({shape})}} among the shapes"
        case {"action": "give_value", "input": name}:
            return f"pass {{{name!r}: N}} among the shapes"
        case {"action": "give_dims" | "give_bounds" as action, "names": names}:
            pairs = ", ".join(f"{name!r}: N" for name in names)
            return f"pass {action.removeprefix('give_')}={{{pairs}}}"
        case {"action": "leave_size_open"}:
            return "write a variable for the one to find, as in {'input_ids': ('B', 2048)}"
        case {"action": "describe_operator"}:
            return "describe it with with_operators(), or set the shape with assume()"
        case {"action": "assume_fact"}:
            return "set it with assume()"
        case {"action": "list_facts"}:
            return "facts() lists them"
        case _:
            return ""


def for_terminal(hint: Hint) -> str:
    match hint:
        case {"action": "give_shape", "input": name, "dims": dims}:
            return f"pass --shape {name}={','.join(dims) or '...'}"
        case {"action": "give_value", "input": name}:
            return f"pass --value {name}=N"
        case {"action": "give_dims", "names": names}:
            return "pass " + " ".join(f"--dim {name}=N" for name in names)
        case {"action": "give_bounds", "names": names}:
            return "pass " + " ".join(f"--bound {name}=N" for name in names)
        case {"action": "leave_size_open"}:
            return "write a variable for the one to find, as in --shape input_ids=B,2048"
        case {"action": "describe_operator"}:
            return "describe it with --ops"
        case {"action": "assume_fact"}:
            return "from Python, set it with assume()"
        case {"action": "list_facts"}:
            return "`tensorplan shapes` lists them"
        case _:
            return ""

"""The `tensorplan` command. Each subcommand is a module here with `configure(parser)` and `run(arguments)`."""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence

from tensorplan import __version__
from tensorplan._errors import Error, UsageError
from tensorplan._hints import for_terminal, worded
from tensorplan.cli._terminal import tell

__all__ = ["main"]

_COMMANDS = {
    "plan": "find an execution order and a memory arena",
    "inspect": "show the signature, module tree and weights",
    "shapes": "show every tensor's symbolic shape",
    "fit": "find the largest size that fits a memory budget",
    "measure": "run the model in its stock runtime, and show the memory that it really takes",
    "shrink": "write the same model with its peak computed in pieces",
    "pack": "place buffers from a CSV file in one arena",
    "verify": "check a saved plan against its model",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command. The result is 0, 1 for a model or plan at fault, or 2 for a wrong call."""
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(prog="tensorplan", description="Shapes, order and memory of ML models.")
    parser.add_argument("--version", action="version", version=f"tensorplan {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        # Start-up time counts, so only the command that was asked for is imported.
        if words[:1] == [name]:
            module = importlib.import_module(f"{__name__}._{name}")
            module.configure(command)
            command.add_argument("--json", action="store_true", help="print JSON for programs")
            command.set_defaults(run=module.run)
    try:
        arguments = parser.parse_args(words)
        if sys.stdout is None:
            return 141
        status: int = arguments.run(arguments)
        sys.stdout.flush()
    except SystemExit as stop:
        return int(stop.code or 0)
    except Error as error:
        tell("error", worded(error._without_hint or str(error), error.hint, for_terminal))
        return 2 if isinstance(error, UsageError) else 1
    except UnicodeEncodeError as error:
        tell("error", f"the argument {error.object!r} is not valid text")
        return 2
    except KeyboardInterrupt:
        tell("error", "interrupted")
        return 130
    except MemoryError:
        tell("error", "there is not enough memory")
        return 1
    except OSError as error:
        # Files raise our own errors, so this is standard output. Python would fail again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):  # The reader has left, as `head` does.
            return 141
        tell("error", f"cannot write the output: {error.strerror}")
        return 1
    return status

"""Output of the commands. Results go to standard output, messages and progress to standard error."""

import json
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager

from tensorplan._text import format_bytes, printable

_QUIET_SECONDS = 0.5


def show(lines: Iterable[str]) -> None:
    """Print results. Control characters in them came from a model, and are spelled out."""
    encoding = sys.stdout.encoding or "utf-8"
    text = "".join(f"{printable(line)}\n" for line in lines)
    sys.stdout.write(text.encode(encoding, "backslashreplace").decode(encoding))


def show_json(text: str) -> None:
    """Print JSON that the core wrote. In ASCII it suits any encoding, and has no character that a terminal obeys."""
    print(text if text.isascii() and "\x7f" not in text else json.dumps(json.loads(text)))


def tell(level: str, message: str) -> None:
    """Print an `error`, a `warning` or a step of the work."""
    print(f"{level}: {printable(message)}", file=sys.stderr)


def warn(warnings: Iterable[str]) -> None:
    """Print each warning once."""
    for warning in dict.fromkeys(warnings):
        tell("warning", warning)


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float, int, int], None] | None]:
    """A `progress=` callback that draws a bar once a search has run for a while, or None off a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    start = time.monotonic()
    with ExitStack() as stack:
        draw: Callable[[str, float], None] | None = None

        def report(stage: str, spent: float, best: int, bound: int) -> None:
            nonlocal draw
            if time.monotonic() - start >= _QUIET_SECONDS:
                draw = draw or _open_bar(stack)
                draw(f"{stage}: best {format_bytes(best)}, bound {format_bytes(bound)}", spent)

        yield report


@contextmanager
def status_line() -> Iterator[Callable[[str], object]]:
    """A callback that says what is going on: beside a spinner on a terminal, and otherwise not at all."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status("") as status:
        yield lambda text: status.update(Text(printable(text)))


def _open_bar(stack: ExitStack) -> Callable[[str, float], None]:
    from rich.console import Console
    from rich.progress import Progress

    bar = stack.enter_context(Progress(console=Console(stderr=True), transient=True, redirect_stdout=False))
    task = bar.add_task("", total=1.0)
    return lambda text, spent: bar.update(task, description=text, completed=spent)

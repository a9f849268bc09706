"""Reading and writing files. A written one appears whole or not at all, and never replaces its source."""

import contextlib
import itertools
import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from tensorplan._errors import FileError, FormatError, UsageError

StrPath = str | os.PathLike[str]


def checked_path(path: StrPath) -> StrPath:
    if not isinstance(path, str | os.PathLike) or "\0" in os.fsdecode(path):
        raise UsageError(f"{path!r} is not a path")
    return path


def _same_file(first: StrPath, second: StrPath) -> bool:
    if os.path.exists(first) and os.path.exists(second):
        return os.path.samefile(first, second)
    return os.path.normcase(os.path.realpath(first)) == os.path.normcase(os.path.realpath(second))


def _descriptor(path: StrPath) -> int | None:
    """The open descriptor that `path` leads to, as /dev/stdout and /dev/fd/3 do."""
    folder, name = os.path.split(path)
    if name.isdecimal() and _same_file(folder, "/dev/fd") and os.path.exists(path):
        return int(name)
    for descriptor in (1, 2):
        with contextlib.suppress(OSError):
            stream = os.fstat(descriptor)
            # On Windows, every pipe and device has the inode 0.
            if stream.st_ino and os.path.samestat(os.stat(path), stream):
                return descriptor
    return None


def check_outputs(outputs: Mapping[str, StrPath | None]) -> None:
    """Refuse two outputs that are one file. Each key names its output in the error, and None is no output."""
    wanted = [(label, checked_path(path)) for label, path in outputs.items() if path]
    for (label, path), (other_label, other) in itertools.combinations(wanted, 2):
        if _same_file(path, other):
            raise UsageError(f"{label} and {other_label} both name {path}: give each a file of its own")


def write_whole(path: StrPath, content: bytes | str, *sources: StrPath) -> None:
    """Write `content` to `path` through a temporary file beside it, unless `path` is one of `sources`.

    A stream that is already open, such as /dev/stdout, is written to where it stands, and keeps what it held.
    """
    target = Path(os.path.realpath(checked_path(path)))
    data = content.encode() if isinstance(content, str) else content
    try:
        if any(os.path.exists(source) and _same_file(path, source) for source in sources):
            raise UsageError(f"{path} is an input: choose another name for the output")
        descriptor = _descriptor(path)
        if descriptor is not None:
            _write_stream(descriptor, data)
        elif target.exists() and not target.is_file():
            raise UsageError(f"{path} is not a regular file: choose another name for the output")
        else:
            _replace(target, data)
    except OSError as error:
        raise FileError(f"cannot write {path}: {error.strerror}") from error


def _write_stream(descriptor: int, data: bytes) -> None:
    for printed in filter(None, (sys.stdout, sys.stderr)):
        printed.flush()
    with open(descriptor, "wb", closefd=False) as stream:
        stream.write(data)


def _replace(target: Path, data: bytes) -> None:
    temporary = target.with_name(f".{os.urandom(8).hex()}.part")
    try:
        with temporary.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


@contextlib.contextmanager
def reading(path: StrPath) -> Iterator[Path]:
    """The path of a file to read within the block, where a failure becomes a `FileError`."""
    try:
        yield Path(checked_path(path))
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror}") from error


def read_text(path: StrPath) -> str:
    """The text of a UTF-8 file, with or without a byte-order mark."""
    try:
        with reading(path) as file:
            return file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise FormatError(f"{path} is not UTF-8 text (byte {error.start}): save it as UTF-8") from error

"""Reading and writing files. A written one appears whole or not at all, and never replaces its source."""

import os
from pathlib import Path

from tensorplan._errors import FileError, FormatError, UsageError

StrPath = str | os.PathLike[str]


def _checked(path: StrPath) -> StrPath:
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise UsageError(f"{path!r} is not a path")
    return path


def write_whole(path: StrPath, content: bytes | str, *sources: StrPath) -> None:
    """Write `content` to `path` through a temporary file beside it, unless `path` is one of `sources`."""
    target = Path(os.path.realpath(_checked(path)))
    data = content.encode() if isinstance(content, str) else content
    try:
        if target.exists():
            if any(os.path.exists(source) and target.samefile(source) for source in sources):
                raise UsageError(f"{path} is an input: choose another name for the output")
            if not target.is_file():
                raise UsageError(f"{path} is not a regular file: choose another name for the output")
        temporary = target.with_name(f".{os.urandom(8).hex()}.part")
        try:
            with temporary.open("xb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise FileError(f"cannot write {path}: {error.strerror}") from error


def read_text(path: StrPath) -> str:
    """The text of a UTF-8 file, with or without a byte-order mark."""
    try:
        return Path(_checked(path)).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise FormatError(f"{path} is not UTF-8 text (byte {error.start}): save it as UTF-8") from error

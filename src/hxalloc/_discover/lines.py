"""The lines of a diagnostic tool's output, plain or gzipped."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO

from hxalloc._errors import InputError, blame

DumpSource = str | PathLike[str] | BinaryIO

_GZIP_MAGIC = b"\x1f\x8b"
_LONGEST_LINE = 1 << 16


def blame_file(source: DumpSource | None) -> AbstractContextManager[None]:
    return blame(source if isinstance(source, str | PathLike) else None)


def numbered_lines(source: DumpSource, max_bytes: int) -> Iterator[tuple[int, str]]:
    try:
        with ExitStack() as stack:
            text = _as_text(source, stack)
            number = size = 0
            while line := text.readline(_LONGEST_LINE):
                number, size = number + 1, size + len(line)
                if size > max_bytes:
                    raise InputError(f"the dump is past the limit of {max_bytes >> 20:,} MiB")
                yield number, line.strip()
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InputError("the gzip data is damaged or cut short; copy the dump again") from None
    except OSError as error:
        raise InputError(f"cannot read it ({error.strerror}); check the path") from None


def _as_text(source: Any, stack: ExitStack) -> io.TextIOWrapper:
    if isinstance(source, str | PathLike):
        file: Any = stack.enter_context(Path(source).open("rb"))  # noqa: SIM115
    else:
        file = io.BufferedReader(_Borrowed(source))
    if file.peek(2).startswith(_GZIP_MAGIC):
        file = gzip.GzipFile(fileobj=file)
    # A node's description is whatever bytes its owner put there.
    return stack.enter_context(io.TextIOWrapper(file, encoding="utf-8-sig", errors="replace"))


class _Borrowed(io.RawIOBase):
    """A caller's stream, which stays open when we close this."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._stream.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

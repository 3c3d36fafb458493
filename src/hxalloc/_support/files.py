"""Reading users' files: text, TOML and JSON."""

import gzip
import json
import re
import tomllib
import zlib
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from io import BufferedReader, BytesIO, RawIOBase, TextIOWrapper
from operator import itemgetter
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO

from hxalloc._support.errors import InputError, blame
from hxalloc._support.formats import OPENING_BYTES, binary_format

Source = Mapping[str, Any] | str | PathLike[str]
"""A document, or the path of a file that holds one."""
Readable = str | PathLike[str] | BinaryIO
"""A path, or a stream, which we leave open."""

MAX_DOCUMENT_BYTES = 64 << 20
MAX_PACKED_BYTES = 1 << 30
_BATCH = 1 << 16
_GZIP_MAGIC = b"\x1f\x8b"

# Of the whole process, as a cached recording or a loaded machine serves later runs too.
_inputs: set[tuple[int, int, int]] = set()


def _stamp(path: Path) -> tuple[int, int, int]:
    found = path.stat()
    return found.st_dev, found.st_ino, found.st_mtime_ns


def as_input(path: Path) -> Path:
    """The path of a file that is about to be read, and which no output may then replace."""
    with suppress(OSError):  # the reader words the error
        _inputs.add(_stamp(path))
    return path


def is_input(path: Path) -> bool:
    """Under any of its names."""
    return _stamp(path) in _inputs


class _Borrowed(RawIOBase):
    """A caller's stream, which stays open when we close this."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._stream.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


@contextmanager
def _bytes_of(source: Readable) -> Iterator["BufferedReader[Any]"]:
    try:
        if isinstance(source, str | PathLike):
            with as_input(Path(source)).open("rb") as file:
                yield file
        else:
            yield BufferedReader(_Borrowed(source))
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"the gzip file is damaged ({error}); copy it again") from None
    except OSError as error:
        raise InputError(f"cannot read it ({error.strerror}); check the path") from None


@contextmanager
def unpacked(source: Readable) -> Iterator["BufferedReader[Any] | gzip.GzipFile"]:
    """The bytes of a file that may be gzipped, whatever its name."""
    with _bytes_of(source) as raw:
        yield gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(_GZIP_MAGIC) else raw


def read_text(path: Path) -> str:
    with _bytes_of(path) as file:
        data = file.read(MAX_DOCUMENT_BYTES + 1)
    if len(data) > MAX_DOCUMENT_BYTES:
        raise InputError(f"the file is past the limit of {MAX_DOCUMENT_BYTES >> 20} MiB")
    if b"\0" not in data[:512]:  # UTF-16 without its mark, or a tar archive, would pass for UTF-8
        with suppress(UnicodeError):
            return TextIOWrapper(BytesIO(data), "utf-8-sig").read()
    name = binary_format(path, data[:OPENING_BYTES]) or "not UTF-8 text; save it again as UTF-8"
    raise InputError(f"this is {name}" + "; give a text file" * (";" not in name))


def numbered_lines(
    source: Readable, max_bytes: int, longest: int = 8 << 20
) -> Iterator[tuple[int, str]]:
    """Lines that are not blank, without trailing space."""
    # Comments and descriptions come in any encoding.
    with unpacked(source) as stream, TextIOWrapper(stream, "utf-8-sig", "replace") as text:
        count = size = 0
        while batch := text.read(_BATCH) + text.readline(longest + 1):
            lines, size = batch.removesuffix("\n").split("\n"), size + len(batch)
            if size > max_bytes:
                raise InputError(f"the file is past the limit of {max_bytes >> 20:,} MiB, unpacked")
            if len(line := max(lines, key=len)) > longest:
                number = count + 1 + lines.index(line)
                raise InputError(
                    f"line {number}: it is past the limit of {longest >> 20} MiB a line"
                )
            yield from filter(itemgetter(1), enumerate(map(str.rstrip, lines), count + 1))
            count += len(lines)


def blame_file(source: Readable | None) -> AbstractContextManager[None]:
    return blame(source if isinstance(source, str | PathLike) else None)


def read_document(path: Path) -> dict[str, Any]:
    """Parse a file as JSON if its name ends so or it opens with a brace, else as TOML."""
    text = read_text(path)
    is_json = path.suffix.lower() == ".json" or text.lstrip().startswith("{")
    try:
        document = json.loads(text, object_pairs_hook=_unique) if is_json else tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        line = re.search(r"line (\d+),? column", str(error))
        quoted = text.split("\n")[int(line[1]) - 1][:100] if line else ""
        remedy = f"; mend the line {quoted!r}" if quoted.strip() else ""
        raise InputError(f"not valid {'JSON' if is_json else 'TOML'}: {error}{remedy}") from None
    if not isinstance(document, dict):
        raise InputError("the file must hold one object, in braces")
    return document


def read_packed_json(path: Path) -> Any:
    """A gzipped JSON file that we wrote."""
    with unpacked(path) as file, suppress(ValueError, RecursionError):
        return json.loads(file.read(MAX_PACKED_BYTES))
    raise InputError("it is damaged, or not the file that hxalloc wrote; write it again")


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for key, value in pairs:
        if key in table:
            raise ValueError(f"the key {key!r} appears twice; remove one")
        table[key] = value
    return table


@contextmanager
def opened(source: Source) -> Iterator[tuple[Mapping[str, Any], Path]]:
    """Yield a document and the folder that its paths start from. Errors inside name the file."""
    if isinstance(source, Mapping):
        yield source, Path()
    elif isinstance(source, str | PathLike):
        path = Path(source)
        with blame(path):
            yield read_document(path), path.parent
    else:
        raise InputError(f"expected a mapping or a file's path, not {type(source).__name__}")

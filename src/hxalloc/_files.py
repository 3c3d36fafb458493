"""Reading users' files: text, TOML and JSON."""

import gzip
import json
import re
import tomllib
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from io import BufferedReader
from os import PathLike
from pathlib import Path
from typing import Any

from hxalloc._errors import InputError, blame

Source = Mapping[str, Any] | str | PathLike[str]
"""A document, or the path of a file that holds one."""

MAX_DOCUMENT_BYTES = 64 << 20
MAX_PACKED_BYTES = 1 << 30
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


def read_text(path: Path, max_bytes: int = MAX_DOCUMENT_BYTES) -> str:
    try:
        with as_input(path).open(encoding="utf-8-sig") as file:
            text = file.read(max_bytes + 1)
    except OSError as error:
        raise InputError(f"cannot read it ({error.strerror}); check the path") from None
    except UnicodeError:
        raise InputError("this is not UTF-8 text; save it again as UTF-8") from None
    if len(text) > max_bytes:
        raise InputError(f"the file is past the limit of {max_bytes >> 20} MiB")
    return text


@contextmanager
def unpacked(path: Path) -> Iterator[BufferedReader | gzip.GzipFile]:
    """The bytes of a file that may be gzipped, whatever its name."""
    try:
        with as_input(path).open("rb") as raw:
            yield gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(_GZIP_MAGIC) else raw
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"the gzip file is damaged ({error}); copy it again") from None
    except OSError as error:
        raise InputError(f"cannot read it ({error.strerror}); check the path") from None


def read_document(path: Path) -> dict[str, Any]:
    """Parse a file as JSON if its name ends so or it opens with a brace, else as TOML."""
    text = read_text(path)
    is_json = path.suffix.lower() == ".json" or text.lstrip().startswith("{")
    try:
        document = json.loads(text, object_pairs_hook=_unique) if is_json else tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        line = re.search(r"line (\d+)", str(error))
        quoted = text.split("\n")[int(line[1]) - 1][:100] if line else ""
        remedy = f"; mend the line {quoted!r}" if quoted.strip() else ""
        raise InputError(f"not valid {'JSON' if is_json else 'TOML'}: {error}{remedy}") from None
    if not isinstance(document, dict):
        raise InputError("the file must hold one object, in braces")
    return document


def read_packed_json(path: Path) -> Any:
    """A gzipped JSON file that we wrote."""
    try:
        with gzip.open(as_input(path)) as file:
            return json.loads(file.read(MAX_PACKED_BYTES))
    except (gzip.BadGzipFile, EOFError, zlib.error, ValueError, RecursionError):
        raise InputError(
            "it is damaged, or not the file that hxalloc wrote; write it again"
        ) from None
    except OSError as error:
        raise InputError(f"cannot read it ({error.strerror}); check the path") from None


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

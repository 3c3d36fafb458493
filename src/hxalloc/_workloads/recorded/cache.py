"""The runs of a study read a recording once, and again only after it has changed."""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")


def remembered(read: Callable[[Path], T], path: Path) -> T:
    recording: T = _read(read, path, _stamps(path))
    return recording


@lru_cache(maxsize=4)
def _read(read: Callable[[Path], Any], path: Path, stamps: object) -> Any:
    return read(path)


def _stamps(path: Path) -> object:
    with suppress(OSError):  # the reader words the error
        files = (
            [path] if path.is_file() else sorted((path if path.is_dir() else path.parent).iterdir())
        )
        return tuple((file.name, (s := file.stat()).st_mtime_ns, s.st_size) for file in files)
    return object()

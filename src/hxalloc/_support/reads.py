"""The data files that users' code reads while it runs, which no look at that code can tell."""

import os
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

from hxalloc._support.fingerprint import NOT_THE_USERS

Stamps = dict[str, str]
"""By path, as the code wrote it."""

IN_USERS_CODE = ContextVar("in_users_code", default=False)

_NO_DATA = (*NOT_THE_USERS, "/dev/", "/proc/", "/sys/")
_watched = ContextVar[Sequence[Stamps]]("watched", default=())
_read: defaultdict[str, Stamps] = defaultdict(dict)
"""By the digest of the code. It is never cleared, as that code may keep what it has read."""


def stamp(path: str) -> str:
    try:
        status = Path(path).stat()
    except OSError:
        return "missing"
    return f"{status.st_size} {status.st_mtime_ns}"


@contextmanager
def watching(digests: Sequence[str]) -> Iterator[Stamps]:
    """Yield a table that ends up with all that these pieces of code have read in this process."""
    if digests:
        _listen()
    own, shared = Stamps(), [_read[digest] for digest in digests]
    token = _watched.set([own, *shared])
    try:
        yield own
    finally:
        _watched.reset(token)
    for stamps in shared:
        own |= stamps | own  # another thread may have read a later version


@cache
def _listen() -> None:
    sys.addaudithook(_note)


def _note(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or not IN_USERS_CODE.get():
        return
    file, _, flags = arguments
    if isinstance(file, int) or flags & (os.O_WRONLY | os.O_RDWR):
        return
    path = os.fsdecode(file)
    if not (path.startswith(_NO_DATA) or path.endswith(".py") or "__pycache__" in path):
        for stamps in _watched.get():
            stamps[path] = stamp(path)

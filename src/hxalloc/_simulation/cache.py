"""Numba's cache on disk, which a run can do without."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from numba.core import event

_REMEDY = "set NUMBA_CACHE_DIR to a writable folder with 10 MB free"


def cached(compile_: Callable[..., Any]) -> Any:
    """Call `compile_(cache=...)`. Without a folder that can be written, it runs uncached."""
    try:
        return compile_(cache=True)
    except (OSError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and "no locator available" not in str(error):
            raise
        report_unsaved(error)
        return compile_(cache=False)


def report_unsaved(error: Exception) -> None:
    _report(getattr(error, "strerror", None) or "no cache folder can be written")


@cache
def _report(reason: str) -> None:
    print(
        f"The compiled simulator cannot be kept ({reason}), so every run compiles it; {_REMEDY}.",
        file=sys.stderr,
    )


def announcing(is_cached: bool) -> AbstractContextManager[None]:
    """Tell the user if Numba starts to compile."""
    listening: AbstractContextManager[None] = event.install_listener(
        "numba:compile", _Announcement(f"Compiling the simulator{', once' * is_cached}")
    )
    return listening


class _Announcement(event.Listener):  # type: ignore[misc]
    def __init__(self, text: str) -> None:
        self._text = text

    def on_start(self, _: Any) -> None:
        if self._text:
            print(f"{self._text}; it takes about 30 s...", file=sys.stderr)
            self._text = ""

    def on_end(self, _: Any) -> None:
        pass

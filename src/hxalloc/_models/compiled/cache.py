"""Numba's cache on disk, which a run can do without."""

import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from hashlib import sha256
from pathlib import Path
from threading import Lock
from typing import Any

import numba
from llvmlite import binding as llvm
from numba.core import event

import hxalloc
from hxalloc._models.compiled.jit import OPTIONS
from hxalloc._models.compiled.packed import Packed
from hxalloc._threads import interruptibly

Engine = Callable[[Packed, int], None]
"""Takes a run on, by about so much work."""

LOCK = Lock()

_SHARED_SOURCES = (
    "routing.py",
    "_network/fabric.py",
    "_network/paths.py",
    "_network/hyperx.py",
    "_workloads/steps.py",
    "_workloads/exchanges.py",
    "_models/hop.py",
    "_models/dependencies.py",
    "_models/compiled/*.py",
)
_REMEDY = "set NUMBA_CACHE_DIR to a writable folder with 10 MB free"


@cache
def source_stamp(*sources: str) -> str:
    """Numba's cache misses edits to other files, but it does key on a function's closure."""
    package = Path(hxalloc.__file__).parent
    files = sorted(path for pattern in _SHARED_SOURCES + sources for path in package.glob(pattern))
    bounds = f"bounds checked: {numba.config.BOUNDSCHECK}".encode()
    return sha256(b"".join([bounds, *(path.read_bytes() for path in files)])).hexdigest()


def compile_engine(function: Callable[..., None], state: Any, name: str, seconds: int) -> Engine:
    """For a tree of named tuples like `state`."""
    jit = partial(numba.njit, nogil=True, **OPTIONS)
    signature = numba.typeof(Packed(state)), numba.int64
    engine: Engine = interruptibly(
        lambda: compile_announced(jit, function, signature, name, seconds)
    )
    return engine


def cached(compile_: Callable[..., Any]) -> Any:
    """Call `compile_(cache=True)`, or `compile_(cache=False)` if that cannot be written."""
    try:
        return compile_(cache=True)
    except (OSError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and "no locator available" not in str(error):
            raise
        _report(getattr(error, "strerror", None) or "no cache folder can be written")
        return compile_(cache=False)


def compile_announced(
    jit: Callable[..., Any], function: Callable[..., Any], signature: Any, name: str, seconds: int
) -> Any:
    """For a long compilation: the user is told of it, and a failure to save does not repeat it."""

    def compile_(cache: bool) -> Any:
        dispatcher = jit(cache=cache)(function)
        announcement = _Announcement(
            f"Compiling {name}{', once' * cache}; it takes about {seconds} s..."
        )
        listener = event.install_listener("numba:compile", announcement)
        with listener, _without_collection(), _keeping_conditional_moves():
            try:
                return dispatcher.compile(signature)
            except OSError as error:
                if signature not in dispatcher.overloads:
                    raise
                _report(error.strerror)
                return dispatcher.get_overload(signature)

    return cached(compile_)


@contextmanager
def _without_collection() -> Iterator[None]:
    """The compiler makes millions of objects, and searching them for cycles takes seconds."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def _keeping_conditional_moves() -> Iterator[None]:
    """LLVM would turn some into branches, which random traffic defeats; that costs 4% of a run."""
    llvm.set_option("hxalloc", "-x86-cmov-converter=false")
    try:
        yield
    finally:
        llvm.set_option("hxalloc", "-x86-cmov-converter=true")


@cache
def _report(reason: str) -> None:
    print(
        f"The compiled simulator cannot be kept ({reason}), so every run compiles it; {_REMEDY}.",
        file=sys.stderr,
    )


class _Announcement(event.Listener):  # type: ignore[misc]
    def __init__(self, text: str) -> None:
        self._text = text

    def on_start(self, _: Any) -> None:
        if self._text:
            print(self._text, file=sys.stderr)
            self._text = ""

    def on_end(self, _: Any) -> None:
        pass

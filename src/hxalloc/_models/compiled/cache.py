"""Numba's cache on disk, which a run can do without."""

import gc
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from hashlib import sha256
from pathlib import Path
from threading import Lock
from types import FunctionType
from typing import Any

import numba
from llvmlite import binding as llvm
from numba.core import event
from numba.core.caching import FunctionCache, IndexDataCacheFile

import hxalloc
from hxalloc._models.compiled.jit import OPTIONS
from hxalloc._models.compiled.packed import Packed
from hxalloc._support.threads import interruptibly

Engine = Callable[[Packed, int], None]
"""Takes a run on, by about so much work."""

LOCK = Lock()

_SHARED_SOURCES = (
    "routing.py",
    "_support/arrays.py",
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

_engines: dict[Any, Engine] = {}


def stamped(function: FunctionType, sources: tuple[str, ...]) -> FunctionType:
    """Numba's cache misses edits to other files, so their hash goes into the name that it files."""
    package = Path(hxalloc.__file__).parent
    files = sorted(path for pattern in _SHARED_SOURCES + sources for path in package.glob(pattern))
    bounds = f"bounds checked: {numba.config.BOUNDSCHECK}".encode()
    stamp = sha256(b"".join([bounds, *(path.read_bytes() for path in files)])).hexdigest()
    named = FunctionType(function.__code__, function.__globals__)
    named.__qualname__ += f"_{stamp[:16]}"
    return named


def engine_for(
    loop: Any, sources: tuple[str, ...], state: Any, name: str, seconds: int, variant: Any = None
) -> Engine:
    """A model's main loop, for named tuples like `state`. Each `variant` has other types there."""
    with LOCK:
        if (loop, variant) not in _engines:
            jit = partial(numba.njit, nogil=True, **OPTIONS)
            function = stamped(loop.py_func, sources)
            signature = numba.typeof(Packed(state)), numba.int64
            _engines[loop, variant] = interruptibly(
                lambda: compile_announced(jit, function, signature, name, seconds)
            )
        return _engines[loop, variant]


def keep_on_disk(compiled: Any, function: Callable[..., Any]) -> bool:
    """Give a dispatcher or a C function its cache. False if there is no place for one."""
    try:
        compiled._cache = _Cache(function)
    except RuntimeError as error:
        if "no locator available" not in str(error):
            raise
        _report("no cache folder can be written")
        return False
    return True


def compile_announced(
    jit: Callable[..., Any], function: Callable[..., Any], signature: Any, name: str, seconds: int
) -> Any:
    """For a long compilation, of which the user is told."""
    dispatcher = jit(function)
    once = ", once" * keep_on_disk(dispatcher, function)
    announcement = _Announcement(f"Compiling {name}{once}; it takes about {seconds} s...")
    listener = event.install_listener("numba:compile", announcement)
    with listener, _without_collection(), for_short_loops():
        return dispatcher.compile(signature)


class _Cache(FunctionCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _LabelledFiles(self.cache_path, self._impl.filename_base, stamp)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            super().save_overload(signature, compiled)
        except OSError as error:
            _report(error.strerror)


class _LabelledFiles(IndexDataCacheFile):  # type: ignore[misc]
    """Whatever is damaged, or was compiled from something else, counts as missing.

    Numba writes the index before the code and reuses the files' names. After a failed save, or two
    at once, the index may thus name other code. So each file says itself what it holds.
    """

    def save(self, key: Any, code: Any) -> None:
        data = self._dump(code)
        super().save(key, (self._label(key, data), data))

    def load(self, key: Any) -> Any:
        with suppress(Exception):  # a damaged pickle may raise anything
            label, data = super().load(key)
            if label == self._label(key, data):
                return pickle.loads(data)
        return None

    def _label(self, key: Any, data: bytes) -> tuple[Any, ...]:
        return self._version, self._source_stamp, key, sha256(data).digest()

    def _load_index(self) -> Any:
        with suppress(Exception):
            return super()._load_index()
        return {}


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
def for_short_loops() -> Iterator[None]:
    """LLVM's defaults suit long loops and regular data.

    It would turn conditional moves into branches, which random traffic defeats, at 4% of a run.
    And it would vectorise loops of a few turns, whose set-up then outweighs them.
    """
    vectorises, numba.config.LOOP_VECTORIZE = numba.config.LOOP_VECTORIZE, False
    llvm.set_option("hxalloc", "-x86-cmov-converter=false")
    try:
        yield
    finally:
        numba.config.LOOP_VECTORIZE = vectorises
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

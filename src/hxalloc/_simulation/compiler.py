"""Compiling the engine and routings, once, with a cache on disk."""

import sys
from collections.abc import Callable
from functools import cache, lru_cache
from hashlib import sha256
from pathlib import Path
from threading import Lock
from types import FunctionType
from typing import Any

import numba
from numba.core import event
from numba.core.errors import NumbaError
from numba.extending import register_jitable

from hxalloc import _routings, routing
from hxalloc._errors import InputError
from hxalloc._simulation.engine.jit import OPTIONS
from hxalloc._simulation.engine.loop import advance
from hxalloc._simulation.engine.state import HOP, Sim
from hxalloc._threads import interruptibly
from hxalloc.routing import Routing

Engine = Callable[[Sim, int], None]

_PACKAGE = Path(routing.__file__).parent
_SOURCES = (
    "routing.py",
    "_routings.py",
    "_topology.py",
    "_workloads/pattern.py",
    "_simulation/fabric.py",
    "_simulation/engine/*.py",
)
_ROUTING_SIGNATURE = numba.void(numba.from_dtype(HOP))

_lock = Lock()
_engines: dict[Any, Engine] = {}
_jitable: set[FunctionType] = set()


@cache
def source_stamp() -> str:
    """Numba's cache misses edits to other files, but it does key on a function's closure."""
    files = sorted(path for pattern in _SOURCES for path in _PACKAGE.glob(pattern))
    digest = sha256(b"".join(path.read_bytes() for path in files))
    return f"{digest.hexdigest()}, bounds checked: {numba.config.BOUNDSCHECK}"


def _cached(decorator: Callable[..., Any], function: Callable[..., Any]) -> Any:
    try:
        return decorator(cache=True)(function)
    except RuntimeError:  # neither the package's folder nor the user's cache can be written
        return decorator(cache=False)(function)


class _Announcement(event.Listener):  # type: ignore[misc]
    made = False

    def on_start(self, _: Any) -> None:
        if not self.made:
            self.made = True
            print("Compiling the simulator, once; it takes about 20 s...", file=sys.stderr)

    def on_end(self, _: Any) -> None:
        pass


def engine_for(sim: Sim) -> Engine:
    """The compiled main loop, for the width of this run's lanes."""
    with _lock:
        if sim.gauges.dtype not in _engines:
            _engines[sim.gauges.dtype] = interruptibly(lambda: _compile_engine(sim))
        return _engines[sim.gauges.dtype]


def _compile_engine(sim: Sim) -> Engine:
    stamp = source_stamp()

    def run_engine(sim: Sim, work: int) -> None:
        stamp  # noqa: B018
        advance(sim, work)

    dispatcher = _cached(lambda cache: numba.njit(nogil=True, cache=cache, **OPTIONS), run_engine)
    with event.install_listener("numba:compile", _Announcement()):
        engine: Engine = dispatcher.compile((numba.typeof(sim), numba.int64))
    return engine


def compile_routing(chosen: Routing) -> Any:
    """A routing as a C function. Its `address` is good for as long as the result is kept."""
    with _lock:
        return _compile_routing(chosen.candidates)


@lru_cache(maxsize=256)
def _compile_routing(function: FunctionType) -> Any:
    _allow_calls_from(function)
    if function.__module__ == _routings.__name__:
        return interruptibly(lambda: _compile_built_in(function))
    try:
        compile_ = numba.cfunc(_ROUTING_SIGNATURE, boundscheck=True)
        return interruptibly(lambda: compile_(getattr(function, "py_func", function)))
    except (NumbaError, TypeError) as error:
        raise InputError(
            f"routing: Numba cannot compile it; mend what it names.\n{error}"
        ) from None


def _compile_built_in(function: FunctionType) -> Any:
    # The stamp goes in the name, under which Numba files its cache.
    named = FunctionType(function.__code__, function.__globals__)
    named.__qualname__ = f"{function.__name__}_{sha256(source_stamp().encode()).hexdigest()[:8]}"
    options = {"error_model": "numpy", "_nrt": False}
    return _cached(lambda cache: numba.cfunc(_ROUTING_SIGNATURE, cache=cache, **options), named)


def _allow_calls_from(function: FunctionType) -> None:
    """Let a routing call plain Python helpers: the toolkit's, and those of its own file."""
    function = getattr(function, "py_func", function)
    if not isinstance(function, FunctionType):
        raise InputError("routing: `candidates` must be a plain function of one hop")
    named = [function.__globals__.get(name) for name in function.__code__.co_names]
    enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
    for helper in (*named, *enclosed, *vars(routing).values()):
        if not isinstance(helper, FunctionType) or helper in _jitable:
            continue
        if helper.__module__ in (routing.__name__, function.__module__):
            _jitable.add(helper)
            register_jitable(forceinline=True)(helper)
            _allow_calls_from(helper)

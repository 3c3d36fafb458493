"""Compiling a routing to a C function, which either engine calls by its address."""

from functools import cache, lru_cache
from types import FunctionType
from typing import Any

import numba
from numba.core.ccallback import CFunc
from numba.core.errors import NumbaError
from numba.extending import overload, register_jitable

from hxalloc import routing
from hxalloc._models.compiled.cache import LOCK, for_short_loops, keep_on_disk, stamped
from hxalloc._models.compiled.elements import read_byte, read_int
from hxalloc._models.hop import HOP, RAISED
from hxalloc._network import graph_routings, grid_routings
from hxalloc._network.routings import is_built_in
from hxalloc._support.errors import InputError, unknown
from hxalloc._support.fingerprint import fingerprint
from hxalloc._support.threads import interruptibly
from hxalloc.routing import Routing

_SOURCES = ("_network/*_routings.py",)
_ROUTING_SIGNATURE = numba.void(numba.from_dtype(HOP))
_HOP_FIELDS = [name for name in HOP.names or () if not name.startswith("_")]


def compile_routing(chosen: Routing) -> Any:
    """A routing as a C function. Its `address` is good for as long as the result is kept."""
    function = getattr(chosen.candidates, "py_func", chosen.candidates)
    if not isinstance(function, FunctionType):
        raise InputError("`candidates` must be a plain function of one hop")
    with LOCK:
        _register_toolkit()
        if is_built_in(chosen):
            return _compile_built_in(function)
        # Numba freezes the globals that a function reads, so an edit must compile it again.
        return _compile_users(function, fingerprint(function))


@cache
def _register_toolkit() -> None:
    """In a compiled hop, a table is its address, its rows and its columns."""
    on_tables: dict[object, Any] = {
        routing._int_at: _reader(read_int),
        routing._byte_at: _reader(read_byte),
        routing._in_registers: lambda table: lambda table: (table[0], table[1], table[2]),
    }
    for module in (routing, grid_routings, graph_routings):
        for function in _functions_of(vars(module), module.__name__).values():
            if function in on_tables:
                overload(function, jit_options={"forceinline": True})(on_tables[function])
            else:
                register_jitable(forceinline=True)(function)


def _reader(read: Any) -> Any:
    def compiled(table, row, column):  # type: ignore[no-untyped-def]  # Numba compares signatures
        if not (0 <= row < table[1] and 0 <= column < table[2]):
            raise IndexError
        return read(table[0], row * table[2] + column)

    return lambda table, row, column: compiled


def _functions_of(namespace: dict[str, Any], module: str) -> dict[str, FunctionType]:
    return {
        name: value
        for name, value in namespace.items()
        if isinstance(value, FunctionType) and value.__module__ == module
    }


@cache
def _compile_built_in(function: FunctionType) -> Any:
    named = stamped(function, _SOURCES)
    signature = _ROUTING_SIGNATURE.args, _ROUTING_SIGNATURE.return_type
    compiled = CFunc(named, signature, {}, {"error_model": "numpy", "_nrt": False})
    keep_on_disk(compiled, named)
    with for_short_loops():
        interruptibly(compiled.compile)
    return compiled


@lru_cache(maxsize=256)
def _compile_users(function: FunctionType, fingerprint: str) -> Any:
    """Compile it with checked indices, along with the plain helpers of its own file."""
    checked, namespace = numba.njit(boundscheck=True), dict(function.__globals__)
    for name, helper in _functions_of(namespace, function.__module__).items():
        namespace[name] = checked(_copy(helper, namespace))
    candidates = checked(_copy(function, namespace))

    def guarded(hop: Any) -> None:
        try:
            candidates(hop)
        except Exception:
            hop._offered = RAISED

    try:
        interruptibly(lambda: candidates.compile(_ROUTING_SIGNATURE.args))
    except KeyError as error:
        raise unknown("field of a hop", error.args[0], _HOP_FIELDS) from None
    except (NumbaError, TypeError) as error:
        raise InputError(f"Numba cannot compile it; mend what it names.\n{error}") from None
    return interruptibly(lambda: numba.cfunc(_ROUTING_SIGNATURE)(guarded))


def _copy(function: FunctionType, namespace: dict[str, Any]) -> FunctionType:
    code, closure = function.__code__, function.__closure__
    return FunctionType(code, namespace, function.__name__, function.__defaults__, closure)

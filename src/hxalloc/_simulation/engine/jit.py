"""How the engine's functions are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit

F = TypeVar("F", bound=Callable[..., Any])

# The engine allocates nothing, so Numba's runtime and its reference counting are switched off.
OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def inlined(function: F) -> F:
    """A piece of the engine. Inlining makes passing the whole state around free."""
    return cast(F, njit(forceinline=True, no_cpython_wrapper=True, **OPTIONS)(function))

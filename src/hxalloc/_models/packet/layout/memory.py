"""Where the engine's arrays come from."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hxalloc._support.arrays import Array, address_of

Lane = type[np.unsignedinteger[Any]]

_CACHE_LINE = 64

# Once it has freed a block this large, glibc keeps smaller ones for reuse. Otherwise it would
# return each run's memory to the system, and the next would fault its pages in again.
np.empty(16 << 20, np.uint8)


def zeros(size: int, dtype: Any) -> Array:
    """On cache lines of their own. Pages that are never touched take no memory."""
    return _aligned(np.zeros, size, dtype)


def unset(size: int, dtype: Any) -> Array:
    """The same, for what is always written before it is read."""
    return _aligned(np.empty, size, dtype)


def _aligned(allocate: Callable[[int, Any], Array], size: int, dtype: Any) -> Array:
    raw = allocate(size * np.dtype(dtype).itemsize + 2 * _CACHE_LINE, np.uint8)
    return np.ndarray(size, dtype, raw, -address_of(raw) % _CACHE_LINE)


def extended(old: Array, size: int) -> Array:
    if size <= len(old):
        return old
    new = unset(size, old.dtype)
    new.view(np.uint8)[: old.nbytes] = old.view(np.uint8)
    return new

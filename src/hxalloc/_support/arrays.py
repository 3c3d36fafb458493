"""The kinds of array that all layers pass around."""

from ctypes import c_size_t
from typing import Any

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Array = NDArray[Any]
Record = Any


def record(*fields: tuple[Any, ...]) -> np.dtype[np.void]:
    return np.dtype(list(fields), align=True)


def address_of(array: Array) -> int:
    """In NumPy's C struct, it follows the header. `array.ctypes.data` is five times as slow."""
    return c_size_t.from_address(id(array) + object.__basicsize__).value


def distinct(values: Ints) -> Ints:
    """Each value once, in the order of its first appearance."""
    return np.fromiter(dict.fromkeys(values.tolist()), np.int64)


def unravelled(ids: Ints, sides: tuple[int, ...]) -> Ints:
    """The coordinates of places in a grid, along a new last axis."""
    # Flattened, because NumPy 2.4 gives wrong ones for a column of more than 8,192.
    return np.stack(np.unravel_index(ids.ravel(), sides), axis=-1).reshape(*ids.shape, len(sides))


def places_among_equals(values: Ints) -> Ints:
    """For each, how many of the same value come before it."""
    order = values.argsort(kind="stable")
    places = np.empty_like(order)
    places[order] = np.arange(len(order)) - values[order].searchsorted(values[order])
    return places

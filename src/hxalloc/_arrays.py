"""The kinds of array that all layers pass around."""

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]


def distinct(values: Ints) -> Ints:
    """Each value once, in the order of its first appearance."""
    return values[np.sort(np.unique(values, return_index=True)[1])]

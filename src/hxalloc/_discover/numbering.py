"""Cabling fixes neither the order of the dimensions nor that of the lines; node names do."""

import numpy as np

from hxalloc._network.hyperx import HyperX
from hxalloc._support.arrays import Ints


def renumber(grid: HyperX, in_name_order: Ints) -> tuple[tuple[int, ...], Ints]:
    """The sides, and a new id for each position, under which these positions best ascend."""
    ranks = np.full(grid.switches, np.nan)
    ranks[in_name_order] = np.arange(len(in_name_order))
    # In row-major order, the more significant a coordinate, the less often it changes.
    changes = np.count_nonzero(np.diff(grid.coordinates(in_name_order), axis=0), axis=0)
    axes = sorted(range(grid.dimensions), key=lambda axis: (changes[axis], -grid.sides[axis]))
    orders = [_order_along(axis, ranks.reshape(grid.sides)) for axis in range(grid.dimensions)]
    old_ids = np.arange(grid.switches).reshape(grid.sides)[np.ix_(*orders)].transpose(axes)
    return old_ids.shape, np.argsort(old_ids.ravel())


def _order_along(axis: int, ranks: np.typing.NDArray[np.float64]) -> list[int]:
    """One coordinate's values. They are compared line by line, so empty switches mislead nobody."""
    layers = np.moveaxis(ranks, axis, 0).reshape(ranks.shape[axis], -1)
    lines_won = np.array([(layer < layers).sum(axis=1) for layer in layers])
    precedes = lines_won > lines_won.T
    ahead = precedes.sum(axis=0)
    left = np.argsort(np.nan_to_num(layers, nan=np.inf).min(axis=1), kind="stable").tolist()
    order = []
    while left:
        first = left.pop(int(ahead[left].argmin()))
        ahead -= precedes[first]
        order.append(first)
    return order

"""The placer's first rule: as few switches as possible, and the remainder where it fits best."""

import numpy as np

from hxalloc._network.fabric import Fabric
from hxalloc._network.hyperx import HyperX
from hxalloc._placement.orders import diagonal_lines
from hxalloc._support.arrays import Ints


def plain_placements(fabric: Fabric, free: Ints, size: int) -> list[Ints]:
    """What the rule leaves of `row` and, on a HyperX, of `diagonal`."""
    orders = [np.arange(fabric.switches)]
    if isinstance(fabric, HyperX):
        orders.append(diagonal_lines(fabric).ravel())
    return [_on_fewest_switches(fabric, free, size, order) for order in orders]


def _on_fewest_switches(fabric: Fabric, free: Ints, size: int, order: Ints) -> Ints:
    """Empty the roomiest switches, the first in `order` among equals. `free` is ascending."""
    room = np.bincount(fabric.switch_of(free), minlength=fabric.switches)
    order = order[np.argsort(-room[order], kind="stable")]
    emptied = int(room[order].cumsum().searchsorted(size, side="right"))
    chosen, rest = order[:emptied], order[emptied:]
    if left := size - int(room[chosen].sum()):
        chosen = np.append(chosen, rest[np.where(room[rest] >= left, room[rest], np.inf).argmin()])
    counts = room[chosen]
    shifts = (room.cumsum() - room)[chosen] - (counts.cumsum() - counts)
    return np.asarray(free[shifts.repeat(counts)[:size] + np.arange(size)])

"""Where each switch stands in a picture: by its coordinates, or else in titled rows."""

from math import ceil, prod, sqrt

import numpy as np

from hxalloc._network.fabric import Fabric
from hxalloc._network.hyperx import HyperX
from hxalloc._network.kinds import Dragonfly
from hxalloc._network.machine import Machine
from hxalloc._network.paths import NO_PEER
from hxalloc._support.arrays import Ints

_WIDTH = 32
"""So many leaves stand in one row, and more in a large tree."""
_MOST_LEVELS = 6
_STRAYS = 0.01
_GROUPS_IN_A_COLUMN = 16


def _levels(fabric: Fabric) -> Ints:
    """Each switch's hops from the nearest with endpoints; all 0 unless it is like a tree."""
    built, levels = fabric.intact.peers, np.where(fabric.endpoint_counts, 0, -1)
    for level in range(1, _MOST_LEVELS):
        reached = built[levels == level - 1]
        reached = reached[reached != NO_PEER]
        levels[reached[levels[reached] < 0]] = level
    if levels.min() < 0:
        return np.zeros_like(levels)
    # A real fabric has strays, such as a switch for management, which make no level.
    while levels.max() > 2 and np.mean(levels == levels.max()) < _STRAYS:
        levels = levels.clip(max=levels.max() - 1)
    return levels


class Sheet:
    """Every switch has a row and a column. Rows have `titles` if there are no coordinates."""

    def __init__(self, given: Machine | Fabric) -> None:
        self.machine = given if isinstance(given, Machine) else Machine(given)
        self.fabric = self.machine.topology
        self.levels = _levels(self.fabric)
        self.titles, self.rows, self.columns = self._layout()
        self.shape = int(self.rows.max()) + 1, int(self.columns.max()) + 1

    @property
    def leaf_box(self) -> tuple[int, int, int]:
        """The first row of the lowest level, and how high and wide that is."""
        rows, columns = self.rows[self.levels == 0], self.columns[self.levels == 0]
        return int(rows.min()), int(np.ptp(rows)) + 1, int(columns.max()) + 1

    def _layout(self) -> tuple[list[str], Ints, Ints]:
        fabric, switches = self.fabric, np.arange(self.fabric.switches)
        if isinstance(fabric, HyperX):
            planes, high, wide = prod(fabric.sides[:-2]), *(1, *fabric.sides)[-2:]
            plane, y, x = np.unravel_index(switches, (planes, high, wide))
            across = ceil(sqrt(planes))
            return [], plane // across * (high + 1) + y, plane % across * (wide + 1) + x
        if isinstance(fabric, Dragonfly):
            group, place = np.divmod(switches, fabric.group_size)
            across = ceil(sqrt(fabric.groups / fabric.group_size))
            across = across if fabric.groups > _GROUPS_IN_A_COLUMN else 1
            titles = [
                f"group {first}" + f"-{min(first + across, fabric.groups) - 1}" * (across > 1)
                for first in range(0, fabric.groups, across)
            ]
            return titles, group // across, group % across * (fabric.group_size + 1) + place
        return self._stacked()

    def _stacked(self) -> tuple[list[str], Ints, Ints]:
        """The top level first, with an empty row between any two."""
        top, leaves = int(self.levels.max()), self._leaves()
        least = min(max(map(len, leaves.values())), _WIDTH if top else 8)
        width = max(least, ceil(sqrt(2 * self.fabric.switches)))
        titles, (rows, columns) = list[str](), np.empty((2, self.fabric.switches), np.int64)
        for level in range(top, -1, -1):
            name = "spines" if level == top else f"level {level + 1}"
            blocks = {name: np.flatnonzero(self.levels == level)} if level else leaves
            for name, switches in blocks.items():
                lines = ceil(len(switches) / width)
                row, column = np.divmod(np.arange(len(switches)), ceil(len(switches) / lines))
                rows[switches], columns[switches] = len(titles) + row, column
                firsts = switches[column == 0]
                titles += [name, *[""] * (lines - 1)] if name else list(map(str, firsts))
            titles.append("")
        return titles[:-1], rows, columns

    def _leaves(self) -> dict[str, Ints]:
        """By rail, if nearly all the adapters on each have the same place in their nodes."""
        fabric, (endpoints, firsts) = self.fabric, self.machine.adapters
        leaves, counts = np.flatnonzero(self.levels == 0), np.diff(firsts)
        is_whole = (counts == counts.max()).repeat(counts)
        places = np.arange(len(endpoints)) - firsts[:-1].repeat(counts)
        votes = np.zeros((fabric.switches, counts.max()), np.int64)
        np.add.at(votes, (fabric.switch_of(endpoints[is_whole]), places[is_whole]), 1)
        if counts.max() == 1 or votes.max(axis=1).sum() < 0.9 * votes.sum():
            return {"leaves" * bool(self.levels.any()): leaves}
        rails = np.where(votes.any(axis=1), votes.argmax(axis=1), counts.max())[leaves]
        return {
            f"rail {rail}" if rail < counts.max() else "other leaves": leaves[rails == rail]
            for rail in np.unique(rails)
        }

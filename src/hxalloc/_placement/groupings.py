"""Ways to cut a HyperX into the groups of switches that Slurm is told are leaves."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from hxalloc._arrays import Ints
from hxalloc._network.hyperx import HyperX
from hxalloc._network.machine import Machine
from hxalloc._placement.orders import UnsuitedShape, diagonal_lines, rectangular

DEFAULT_GROUPING = "diagonals"
_LINES = ("rows", "columns", "pillars")
"""Along the last three dimensions, the last first."""
_MOST_PLACED_GROUPS = 128

Grouping = Callable[[], list[Ints]]
"""Returns the switches of each group."""


def cut(machine: Machine, grouping: str) -> tuple[Ints, ...]:
    """The endpoints of each group that have a node, ascending. No group is empty."""
    known, fabric = _groupings(machine), machine.topology
    has_node = np.zeros(fabric.endpoints, bool)
    has_node[machine.endpoints] = True
    of_switches = known[grouping]()
    groups = (np.sort(fabric.endpoints_of(switches)) for switches in of_switches)
    return tuple(group[has_node[group]] for group in groups if has_node[group].any())


def grouping_names(machine: Machine) -> list[str]:
    """Those that suit the machine, the usual first."""
    return list(_groupings(machine))


def _groupings(machine: Machine) -> dict[str, Grouping]:
    fabric = machine.topology
    if not isinstance(fabric, HyperX):
        raise UnsuitedShape(
            f"the site rules need a HyperX, and this is {fabric}; give Slurm's own topology/tree "
            "the real switches, or use `hxalloc slurm sbatch`, which places on any fabric"
        )
    known: dict[str, Grouping] = {
        DEFAULT_GROUPING: lambda: list(diagonal_lines(fabric)),
        "antidiagonals": partial(_antidiagonals, fabric),
    }
    for axis, name in zip(reversed(range(fabric.dimensions)), _LINES, strict=False):
        known[name] = partial(_lines, fabric, axis)
    with suppress(UnsuitedShape):
        blocks = fabric.switch_of(rectangular(fabric, np.random.default_rng(0)))
        known["rectangles"] = lambda: list(
            blocks[:: fabric.concentration].reshape(-1, min(fabric.sides))
        )
    if fabric.is_damaged and fabric.switches <= _MOST_PLACED_GROUPS * min(fabric.sides):
        known["balanced"] = partial(_placed, machine, min(fabric.sides))
    return known


def _antidiagonals(fabric: HyperX) -> list[Ints]:
    mirrored = np.arange(fabric.switches).reshape(fabric.sides)[..., ::-1].ravel()
    return list(mirrored[diagonal_lines(fabric)])


def _lines(fabric: HyperX, axis: int) -> list[Ints]:
    grid = np.arange(fabric.switches).reshape(fabric.sides)
    return list(np.moveaxis(grid, axis, -1).reshape(-1, fabric.sides[axis]))


def _placed(machine: Machine, switches: int) -> list[Ints]:
    """The placer's choice for one job after another, which steers clear of failures."""
    from hxalloc._placement.balanced import balanced

    fabric = machine.topology
    left, groups = np.unique(fabric.switch_of(machine.endpoints)), []
    while len(left):
        size, free = min(switches, len(left)) * fabric.concentration, fabric.endpoints_of(left)
        chosen = balanced(machine, free, size, quick=True)
        groups.append(np.unique(fabric.switch_of(chosen)))
        left = np.setdiff1d(left, groups[-1])
    return groups

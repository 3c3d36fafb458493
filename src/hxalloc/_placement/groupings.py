"""Ways to cut a fabric into the groups of nodes that Slurm is told are leaf switches."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from hxalloc._network.fabric import Fabric, port_table
from hxalloc._network.hyperx import HyperX
from hxalloc._network.kinds import Dragonfly
from hxalloc._network.machine import Machine
from hxalloc._network.paths import NO_PEER, islands
from hxalloc._placement.orders import UnsuitedShape, diagonal_lines, rectangular
from hxalloc._support.arrays import Ints

SWITCHES, _NESTED = "switches", "nested"
_LINES = ("rows", "columns", "pillars")
"""Along the last three dimensions, the last first."""
_MOST_PLACED_GROUPS = 128

Grouping = Callable[[], list[Ints]]
"""Returns the switches of each group."""


@dataclass(frozen=True, eq=False)
class Groups:
    name: str
    leaves: list[Ints]
    """The endpoints of each that have a node, ascending. None is empty."""
    pods: list[int] | None
    """Each leaf's pod of a tree or group of a Dragonfly, ascending. None without such a level."""


def cut(machine: Machine, grouping: str) -> Groups:
    fabric = machine.topology
    has_node = np.zeros(fabric.endpoints, bool)
    has_node[machine.endpoints] = True
    groups = (np.sort(fabric.endpoints_of(each)) for each in _groupings(machine)[grouping]())
    leaves = [group[has_node[group]] for group in groups if has_node[group].any()]
    if grouping != _NESTED:
        return Groups(grouping, leaves, None)
    of_leaves = _pods(fabric.intact)[fabric.switch_of([leaf[0] for leaf in leaves])]
    pods = np.unique(of_leaves, return_inverse=True)[1]
    if pods.max() + 1 in (1, len(leaves)):
        return Groups(SWITCHES, leaves, None)
    order = pods.argsort(kind="stable")
    return Groups(grouping, [leaves[each] for each in order], pods[order].tolist())


def grouping_names(machine: Machine) -> list[str]:
    """Those that suit the machine, the usual first."""
    return list(_groupings(machine))


def _groupings(machine: Machine) -> dict[str, Grouping]:
    fabric = machine.topology
    real: dict[str, Grouping] = {SWITCHES: lambda: list(np.arange(fabric.switches)[:, None])}
    if not isinstance(fabric, HyperX):
        return {_NESTED: real[SWITCHES]} | real
    known: dict[str, Grouping] = {
        "diagonals": lambda: list(diagonal_lines(fabric)),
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
    return known | real


def _pods(fabric: Fabric) -> Ints:
    """A label for each switch. A discovered fabric is a graph, so only its cables can tell."""
    if isinstance(fabric, Dragonfly):
        return np.arange(fabric.switches) // fabric.group_size
    cables = fabric.cables
    leaf_ends = (fabric.endpoint_counts[cables] > 0).sum(axis=1)
    if np.count_nonzero(leaf_ends == 1) >= np.count_nonzero(leaf_ends == 2):
        inner = cables[leaf_ends > 0]  # a tree falls into its pods without the upper cables
    else:  # a cable within a Dragonfly's group is in many triangles, and a global one in few
        peers = [set(row) - {NO_PEER} for row in fabric.peers.tolist()]
        triangles = np.array([len(peers[one] & peers[other]) for one, other in cables.tolist()])
        inner = cables[2 * triangles > triangles.max()]
    return islands(port_table(fabric.switches, inner))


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

"""A machine's routing, and the virtual channels (VCs) that each of its classes gets."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from hxalloc._network.hyperx import HyperX, coordinate_grid
from hxalloc._network.kinds import FatTree, Graph
from hxalloc._network.machine import Machine
from hxalloc._network.routings import ANYWHERE, ON_A_GRID, find_routing, is_built_in
from hxalloc._support.arrays import Ints
from hxalloc._support.errors import InputError, blame
from hxalloc._support.plugins import label, users_code
from hxalloc.routing import Routing

MAX_VCS = 1024


@dataclass(frozen=True)
class Channels:
    routing: Routing
    hosts: Ints
    """The switches that have nodes."""
    diameter: int
    """The longest distance between two of those."""
    max_deroutes: int
    vcs: int
    """Of a port, all sets together."""
    classes: list[list[range]]
    """The VCs of each class, for each set."""

    @property
    def is_users_routing(self) -> bool:
        return not is_built_in(self.routing)


def assign_channels(machine: Machine, sets: int) -> Channels:
    """With fabric partitioning, each job has one of the `sets` to itself."""
    fabric, router = machine.topology, machine.router
    with blame("routing"):
        routing = _admitted(machine)
    hosts = np.flatnonzero(np.bincount(fabric.switch_of(machine.adapters.endpoints)))
    if coordinate_grid(fabric):
        diameter = fabric.diameter
    else:
        diameter = int(fabric.hop_table[hosts].max(axis=0)[hosts].max())
    usual = fabric.dimensions if isinstance(fabric, HyperX) else max(diameter, 1)
    deroutes = usual if router.max_deroutes is None else router.max_deroutes
    if routing is ANYWHERE["tables"] and machine.tables is not None:
        longest = max(machine.tables.longest_path, 1)
    else:
        longest = max(diameter, usual)
    wanted = _classes(routing, longest, deroutes)
    # Off the grid, omni-war deroutes as far as the VCs allow.
    needed = max(diameter, 1) if routing is ANYWHERE["omni-war"] else wanted
    vcs = router.virtual_channels or max(2 * usual, needed)
    if vcs < needed:
        raise InputError(
            f"router.virtual_channels: {label(machine.routing)} needs {needed} virtual channels "
            f"on this machine to be free of deadlock, and has {vcs}; "
            f"set virtual_channels = {needed}"
        )
    if vcs * sets > MAX_VCS:
        key = "fabric_partitioning" if sets > 1 else "routing"
        raise InputError(
            f"{key}: {sets:,} jobs with {vcs} virtual channels each are past the "
            f"limit of {MAX_VCS:,} a port; use fewer jobs, or let them share channels"
        )
    count = min(wanted, vcs)
    bounds = list(pairwise(vc_class * vcs // count for vc_class in range(count + 1)))
    classes = [
        [range(first + start, first + stop) for start, stop in bounds]
        for first in range(0, vcs * sets, vcs)
    ]
    return Channels(routing, hosts, diameter, deroutes, vcs * sets, classes)


def _admitted(machine: Machine) -> Routing:
    fabric = machine.topology
    on_grid = coordinate_grid(fabric) is not None
    routing = find_routing(machine.routing, on_grid=on_grid)
    admitted = ANYWHERE | ON_A_GRID if on_grid else dict(ANYWHERE)
    if machine.tables is None:
        del admitted["tables"]
    if not isinstance(fabric, FatTree | Graph):
        del admitted["d-mod-k"]
    if is_built_in(routing) and routing not in admitted.values():
        needs = {
            "tables": "a machine file with forwarding tables, from `hxalloc discover --tables`",
            "d-mod-k": f"a tree, not {fabric}",
        }.get(
            label(machine.routing),
            f"a HyperX with a live cable between every two switches in line, not {fabric}",
        )
        raise InputError(
            f"{label(machine.routing)} needs {needs}; here, choose from: {', '.join(admitted)}"
        )
    return routing


def _classes(routing: Routing, longest: int, max_deroutes: int) -> int:
    needs = routing.classes
    with blame("routing"), users_code("`classes`"):
        classes = int(needs(longest, max_deroutes) if callable(needs) else needs)
        if classes < 1:
            raise InputError(f"`classes` is {classes}; a routing needs 1 or more")
    return classes

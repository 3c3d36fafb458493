"""Which of a machine's adapters a node has, and a rank uses."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from hxalloc._network.machine import Machine
from hxalloc._support.arrays import Ints, places_among_equals

_LARGE_PACKET = 1 << 16


def adapters_of(machine: Machine, nodes: ArrayLike) -> Ints:
    """The endpoints of all live adapters of some nodes."""
    if not machine.has_several_adapters:
        return np.asarray(nodes, np.int64)
    return machine.adapters.endpoints[np.isin(machine.adapters.owners, nodes)]


def shares_of_adapters(machine: Machine, ranks: Ints) -> tuple[Ints, Ints]:
    """For ranks on these nodes: the first of each one's among `machine.adapters`, and how many."""
    places, together = places_among_equals(ranks), np.bincount(ranks)[ranks]
    nodes, firsts = machine.endpoints.searchsorted(ranks), machine.adapters.firsts
    start, stop = ((places + more) * np.diff(firsts)[nodes] // together for more in (0, 1))
    return firsts[nodes] + start, np.maximum(stop - start, 1)


def rank_switches(machine: Machine, ranks: Ints) -> Ints:
    """Where ranks on these nodes enter the fabric. One with several adapters has the first's."""
    if machine.has_several_adapters:
        ranks = machine.adapters.endpoints[shares_of_adapters(machine, ranks)[0]]
    return machine.topology.switch_of(ranks)


def with_large_packets(machine: Machine) -> Machine:
    """For made-up jobs of one rank a node, whose short messages would all take one adapter."""
    if not machine.has_several_adapters:
        return machine
    hardware = machine.hardware_or_default.model_copy(update={"packet_bytes": _LARGE_PACKET})
    return replace(machine, hardware=hardware)

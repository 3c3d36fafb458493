"""How many of a job's bytes leave their node, and how far apart the ranks are that talk."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from hxalloc._network.adapters import rank_switches
from hxalloc._network.fabric import Fabric
from hxalloc._network.hyperx import HyperX, coordinate_grid
from hxalloc._network.machine import Machine
from hxalloc._network.paths import UNREACHABLE
from hxalloc._support.arrays import Flags, Ints
from hxalloc._workloads.volumes import Volumes

_PAIRS_AT_ONCE = 1 << 20
_DISTANCES = UNREACHABLE + 1


class Carried(NamedTuple):
    node_bytes: float
    hop_bytes: float
    """Each byte times its distance."""


def carried(machine: Machine, endpoints: Ints, volumes: Volumes) -> Carried:
    fabric, switches = machine.topology, rank_switches(machine, endpoints)
    sources, targets = volumes.sources, volumes.destinations
    leaves_node = endpoints[sources] != endpoints[targets]
    node_bytes = volumes.bytes @ leaves_node
    hop_bytes = volumes.bytes @ (_hops_apart(fabric, switches, sources, targets) * leaves_node)
    for members, size, _ in volumes.cliques:
        together = np.unique(endpoints[members], return_counts=True)[1]
        node_bytes += size * float(len(members) ** 2 - together @ together)
        pairs = _pairs_by_distance(fabric, switches[members])
        hop_bytes += size * 2 * float(pairs @ np.arange(len(pairs)))
        if machine.has_several_adapters:
            hop_bytes -= size * 2 * _hops_in_nodes(fabric, endpoints[members], switches[members])
    return Carried(float(node_bytes), float(hop_bytes))


def _hops_in_nodes(fabric: Fabric, nodes: Ints, switches: Ints) -> float:
    """Between the switches of every two ranks of a node, which their messages never make."""
    keys, ranks = np.unique(nodes * fabric.switches + switches, return_counts=True)
    (nodes, switches), total = np.divmod(keys, fabric.switches), 0.0
    for gap in range(1, np.unique(nodes, return_counts=True)[1].max()):
        pairs = ranks[gap:] * ranks[:-gap] * (nodes[gap:] == nodes[:-gap])
        total += pairs @ fabric.hops(switches[gap:], switches[:-gap])
    return total


def dilation(fabric: Fabric, endpoints: Ints, volumes: Volumes) -> tuple[float, int] | None:
    """Mean and longest distance over the workload's distinct edges; None if it has none."""
    switches, hops = fabric.switch_of(endpoints), np.zeros(_DISTANCES, np.int64)
    partitions, grid = _partitions(volumes), coordinate_grid(fabric)
    for position, groups in enumerate(partitions):
        if groups.any() or grid is None:
            hops += _hops_within(fabric, switches, groups, partitions[:position])
        else:  # the whole job is one group, so there are no other edges
            return _mean_and_longest(_hops_among_all(grid, switches))
    ends = volumes.sources, volumes.destinations
    edges = np.sort(np.minimum(*ends) * len(switches) + np.maximum(*ends))
    one, other = np.divmod(edges[np.diff(edges, prepend=-1) > 0], len(switches))
    new = _apart_in_all(partitions, one, other)
    hops += np.bincount(_hops_apart(fabric, switches, one, other)[new], minlength=len(hops))
    return _mean_and_longest(hops)


def _hops_apart(fabric: Fabric, switches: Ints, ones: Ints, others: Ints) -> Ints:
    """For pairs of ranks, a part at a time to save memory."""
    parts = (np.array_split(ends, 1 + len(ones) // _PAIRS_AT_ONCE) for ends in (ones, others))
    pairs = zip(*parts, strict=True)
    return np.concatenate([fabric.hops(switches[one], switches[other]) for one, other in pairs])


def _pairs_by_distance(fabric: Fabric, switches: Ints) -> Ints:
    """Among ranks on these switches, each pair counted once."""
    grid = coordinate_grid(fabric)
    if grid is not None and len(switches) ** 2 > fabric.switches:
        return _hops_among_all(grid, switches)
    return _hops_within(fabric, switches, np.zeros_like(switches), [])


def _mean_and_longest(hops: Ints) -> tuple[float, int] | None:
    if not hops.any():
        return None
    return float(hops @ np.arange(len(hops)) / hops.sum()), int(np.flatnonzero(hops)[-1])


def _partitions(volumes: Volumes) -> list[Ints]:
    """For each phase in which groups talk among themselves, a group label for every rank."""
    phases: dict[int, Ints] = defaultdict(lambda: np.arange(volumes.ranks))
    for members, _, phase in volumes.cliques:
        phases[phase][members] = members.min()
    return sorted(phases.values(), key=lambda groups: len(np.unique(groups)))


def _apart_in_all(partitions: list[Ints], one: Ints, other: Ints) -> Flags:
    apart = np.ones(np.broadcast(one, other).shape, bool)
    for groups in partitions:
        apart &= groups[one] != groups[other]
    return apart


def _hops_among_all(fabric: HyperX, switches: Ints) -> Ints:
    """Pairs of ranks by distance, in time that does not grow with the pairs."""
    ranks = np.bincount(switches, minlength=fabric.switches).reshape(fabric.sides)
    # reach[d] counts, for each switch, the ranks that differ from it in d of the axes so far.
    reach = np.zeros((fabric.dimensions + 1, *fabric.sides), np.int64)
    reach[0] = ranks
    for axis in range(1, fabric.dimensions + 1):
        reach[1:] += reach[:-1].sum(axis, keepdims=True) - reach[:-1]
    hops: Ints = reach.reshape(len(reach), -1) @ ranks.ravel()
    hops[0] -= len(switches)  # each rank paired with itself
    return hops // 2


def _hops_within(fabric: Fabric, switches: Ints, groups: Ints, counted: list[Ints]) -> Ints:
    """Pairs of one group by distance, leaving out those that share a group in `counted`."""
    hops = np.zeros(_DISTANCES, np.int64)
    # Ranks that agree in switch and in every label are alike, so each class is visited once.
    _, ranks, weights = np.unique(
        np.stack([groups, switches, *counted]), axis=1, return_index=True, return_counts=True
    )
    if not counted:
        hops[0] -= len(switches)  # each rank paired with itself
    for members in np.split(np.arange(len(ranks)), np.flatnonzero(np.diff(groups[ranks])) + 1):
        for some in np.array_split(members, -(-(len(members) ** 2) // _PAIRS_AT_ONCE)):
            one, other = ranks[some, None], ranks[None, members]
            pairs = weights[some, None] * weights[members] * _apart_in_all(counted, one, other)
            distances = fabric.hops(switches[one], switches[other])
            hops += np.bincount(distances.ravel(), pairs.ravel(), len(hops)).astype(np.int64)
    return hops // 2

"""How many of a job's bytes leave their node, and how far they go."""

from typing import NamedTuple

import numpy as np

from hxalloc._metrics.dilation import hops_apart, pairs_by_distance
from hxalloc._network.adapters import rank_switches
from hxalloc._network.fabric import Fabric
from hxalloc._network.machine import Machine
from hxalloc._support.arrays import Ints
from hxalloc._workloads.volumes import Volumes


class Carried(NamedTuple):
    node_bytes: float
    hop_bytes: float
    """Each byte times its distance."""


def carried(machine: Machine, endpoints: Ints, volumes: Volumes) -> Carried:
    fabric, switches = machine.topology, rank_switches(machine, endpoints)
    sources, targets = volumes.sources, volumes.destinations
    leaves_node = endpoints[sources] != endpoints[targets]
    node_bytes = volumes.bytes @ leaves_node
    hop_bytes = volumes.bytes @ (hops_apart(fabric, switches, sources, targets) * leaves_node)
    for members, size, _ in volumes.cliques:
        together = np.unique(endpoints[members], return_counts=True)[1]
        node_bytes += size * float(len(members) ** 2 - together @ together)
        pairs = pairs_by_distance(fabric, switches[members])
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

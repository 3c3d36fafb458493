"""How many of a job's bytes leave their node, and how far they go."""

from typing import NamedTuple

import numpy as np

from hxalloc._arrays import Ints
from hxalloc._metrics.dilation import hops_apart, pairs_by_distance
from hxalloc._network.fabric import Fabric
from hxalloc._workloads.volumes import Volumes


class Carried(NamedTuple):
    node_bytes: float
    hop_bytes: float
    """Each byte times its distance."""


def carried(fabric: Fabric, endpoints: Ints, volumes: Volumes) -> Carried:
    sources, targets = volumes.sources, volumes.destinations
    node_bytes = volumes.bytes @ (endpoints[sources] != endpoints[targets])
    hop_bytes = volumes.bytes @ hops_apart(fabric, fabric.switch_of(endpoints), sources, targets)
    for members, size, _ in volumes.cliques:
        together = np.unique(endpoints[members], return_counts=True)[1]
        node_bytes += size * float(len(members) ** 2 - together @ together)
        pairs = pairs_by_distance(fabric, fabric.switch_of(endpoints[members]))
        hop_bytes += size * 2 * float(pairs @ np.arange(len(pairs)))
    return Carried(float(node_bytes), float(hop_bytes))

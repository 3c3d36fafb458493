"""The paths of the routings that choose by endpoint, for many pairs at once and without Numba."""

from collections.abc import Iterator

import numpy as np

from hxalloc._network.fabric import Fabric
from hxalloc._network.graph_routings import ecmp_number
from hxalloc._network.paths import NO_PEER, UNREACHABLE, hops_from
from hxalloc._network.tables import Walk
from hxalloc._support.arrays import Ints


def follow_shortest(
    fabric: Fabric, origins: Ints, targets: Ints, seed: int | None = None
) -> Iterator[Walk]:
    """Those of `d-mod-k` from some switches or, with a `seed`, of `ecmp` from some endpoints."""
    starts = origins if seed is None else fabric.switch_of(origins)
    homes, home_of = np.unique(fabric.switch_of(targets), return_inverse=True)
    pairs = np.arange(fabric.switches)[:, None] * (fabric.switches + 1) + fabric.peers
    _, which, counts = np.unique(pairs.ravel(), return_inverse=True, return_counts=True)
    parallel = counts[which].reshape(pairs.shape)
    for home, distances in enumerate(hops_from(fabric.peers, homes).T):
        is_nearer = (distances[fabric.peers] < distances[:, None]) & (fabric.peers != NO_PEER)
        ways, ports = is_nearer.sum(axis=1), np.nonzero(is_nearer)[1]
        firsts, own = ways.cumsum() - ways, targets[home_of == home]
        origin, at = origins.repeat(len(own)), starts.repeat(len(own))
        target = np.tile(own, len(origins))
        digits = fabric.slots[target]
        hops = 0
        while (going := (distances[at] > 0) & (distances[at] < UNREACHABLE)).any():
            origin, target, at, digits = origin[going], target[going], at[going], digits[going]
            digits = np.where(distances[at] == 1, fabric.slots[target], digits)
            number = digits if seed is None else ecmp_number(seed, at, origin, target)
            rest, way = np.divmod(number, ways[at])
            port, hops = ports[firsts[at] + way], hops + 1
            digits = rest * parallel[at, port] + number % parallel[at, port]
            yield Walk(hops, origin, target, at, port)
            at = fabric.peers[at, port].astype(np.int64)

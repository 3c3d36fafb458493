"""Laying traffic on links, for the metrics and for the placer's score alike.

`spread` serves the routings that go by the target's switch, and `follow_routes` those that go by
its endpoint. Both tell how much of a link the traffic fills, where an adapter's link holds 1.
"""

from collections.abc import Iterator
from enum import Enum, auto
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from hxalloc._network.fabric import Fabric
from hxalloc._network.paths import NO_PEER, UNREACHABLE, Hops
from hxalloc._network.tables import ForwardingTables, Walk, follow, follow_shortest
from hxalloc._support.arrays import Floats, Ints

_DEROUTE_SHARE = 0.5
"""What a neighbour that is no nearer takes, against one on a shortest path."""
_DENSE_SWITCHES = 256

Crossings = tuple[Ints, Ints, Floats]
"""One hop of some flows: the flow, its link, and how much of that link it fills."""


class Split(Enum):
    """How a switch shares traffic among those of its neighbours that are nearer to the target."""

    FIRST = auto()
    """All to the first, as under `dor`."""
    PATHS = auto()
    """So that every whole path carries as much, as `bandwidth_even` is defined."""
    CABLES = auto()
    """Evenly over the cables, as a hash does on average."""
    SPEEDS = auto()
    DEROUTES = auto()
    """By speeds, and at the first hop also to those that are just as far."""


class SwitchLinks:
    """A link is all the cables from a switch to one neighbour.

    Tables have a row for each switch, with its links in the order in which `dor` tries them.
    """

    def __init__(self, fabric: Fabric, link_gbps: float) -> None:
        peers, own = fabric.peers[:, fabric.dor_ports], np.arange(fabric.switches)[:, None]
        is_first = (peers != NO_PEER) & (np.diff(peers, prepend=NO_PEER) != 0)
        switch, port = np.nonzero(peers != NO_PEER)
        link = switch, (is_first.cumsum(axis=1) - 1)[switch, port]
        self.degrees = is_first.sum(axis=1)
        self.neighbours: Ints = own.repeat(self.degrees.max(initial=1), axis=1)
        """A spare place holds the switch itself."""
        self.neighbours[link] = peers[switch, port]
        self.cables, self.capacity = np.zeros((2, *self.neighbours.shape))
        np.add.at(self.cables, link, 1)
        speeds = fabric.port_gbps(link_gbps)[:, fabric.dor_ports] / link_gbps
        np.add.at(self.capacity, link, speeds[switch, port])

    @cached_property
    def _matrix(self) -> Any:
        """The cables between every two switches. SciPy is too slow to load for a small one."""
        count, width = self.neighbours.shape
        places = np.arange(count).repeat(width), self.neighbours.ravel()
        if count <= _DENSE_SWITCHES:
            dense = np.zeros((count, count))
            dense[places] = self.cables.ravel()
            return dense
        from scipy.sparse import csr_array

        return csr_array((self.cables.ravel(), places), (count, count))

    def count_paths(self, distances: Hops) -> Floats:
        """The shortest ones from each switch (a column) to each target (a row)."""
        paths: Floats = (distances == 0).astype(float)
        for level in range(1, int(distances[distances < UNREACHABLE].max()) + 1):
            paths += paths @ self._matrix * (distances == level)
        return paths


links_of = lru_cache(maxsize=8)(SwitchLinks)


def spread(
    links: SwitchLinks, split: Split, distances: Hops, flow: Ints, at: Ints, amount: Floats
) -> Iterator[Crossings]:
    """Follow amounts of traffic from the switches `at` to their targets, all at once.

    `distances` has a row for each target. A flow's target is its number modulo their count, and
    what it has on one switch travels on together. With deroutes, the quotient is its source's row.
    """
    (targets, switches), width = distances.shape, links.neighbours.shape[1]
    paths = links.count_paths(distances) if split is Split.PATHS else None
    weights = links.cables if split in (Split.PATHS, Split.CABLES) else links.capacity
    for hop in range(UNREACHABLE):
        left = distances[flow % targets, at]
        going = (left > 0) & (left < UNREACHABLE)
        if not going.any():
            return
        flow, at, amount, left = flow[going], at[going], amount[going], left[going, None]
        source, target = np.divmod(flow, targets)
        around = links.neighbours[at, : links.degrees[at].max()]
        after = distances.take((target * switches)[:, None] + around)
        is_open = after < left
        if split is Split.DEROUTES and hop == 0:
            is_open |= (after == left) & (around != at[:, None])
        elif split is Split.DEROUTES:
            # A packet that has stepped aside does not return to the links that it avoided.
            onward = is_open & (distances.take((source * switches)[:, None] + around) > 1)
            is_open = np.where(onward.any(axis=1, keepdims=True), onward, is_open)
        if split is Split.FIRST:
            entry, place = np.arange(len(at)), is_open.argmax(axis=1)
        else:
            entry, place = np.divmod(np.flatnonzero(is_open), around.shape[1])
        link = at[entry] * width + place
        reached, weight = links.neighbours.take(link), weights.take(link)
        if paths is not None:
            weight *= paths[target[entry], reached]
        if split is Split.DEROUTES:
            weight[after[entry, place] == left[entry, 0]] *= _DEROUTE_SHARE
        part = amount[entry] * weight / np.bincount(entry, weight)[entry]
        yield flow[entry], link, part / links.capacity.take(link)
        arrivals, amount = _totals(flow[entry] * switches + reached, part)
        flow, at = np.divmod(arrivals, switches)


def _totals(keys: Ints, amounts: Floats) -> tuple[Ints, Floats]:
    """The distinct keys, ascending, and the sum for each. Only sparse ones are worth sorting."""
    if keys.max() < 16 * len(keys):
        sums = np.bincount(keys, amounts)
        return sums.nonzero()[0], np.asarray(sums[sums > 0], float)
    keys, which = np.unique(keys, return_inverse=True)
    return keys, np.asarray(np.bincount(which, amounts), float)


def follow_routes(
    fabric: Fabric,
    link_gbps: float,
    tables: ForwardingTables | None,
    origins: Ints,
    targets: Ints,
    seed: int | None = None,
) -> Iterator[tuple[Walk, Ints, Floats]]:
    """The one path from each of some switches to each endpoint, by the tables or by `d-mod-k`.

    With a `seed` it is that of `ecmp`, from endpoints. Here each cable is a link of its own.
    """
    speeds = fabric.port_gbps(link_gbps).ravel() / link_gbps
    for walk in (
        follow(fabric, tables.ports, origins, targets)
        if tables
        else follow_shortest(fabric, origins, targets, seed)
    ):
        cable = walk.at * fabric.peers.shape[1] + walk.port
        yield walk, cable, 1 / speeds[cable]

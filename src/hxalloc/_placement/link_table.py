"""The links that a packet crosses between two nodes, as a table for some of the switches."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from math import isqrt
from typing import Self

import numpy as np

from hxalloc._metrics.crossings import Crossings, Split, follow_routes, links_of, spread
from hxalloc._network.fabric import Fabric
from hxalloc._network.machine import Machine
from hxalloc._network.paths import hops_from
from hxalloc._network.routings import ROUTINGS, find_routing
from hxalloc._network.tables import ForwardingTables
from hxalloc._placement.nodes import NodeTraits
from hxalloc._support.arrays import Floats, Ints, places_among_equals

_MOST_WORK = 40_000_000
"""For one table, in ports looked at. About half a second."""
_WHOLE_SHARE = 0.75
"""A machine with at most this part of the switches that a table may have gets one for all."""


@dataclass(frozen=True)
class LinkTable:
    """A pair of endpoints is `rows[source] + columns[target]`. Shares of 0 pad its column.

    Nodes send as fast as a full one, and each of their adapters to its like.
    """

    forwarding: "Forwarding"
    switches: Ints
    rows: Ints
    columns: Ints
    links: Ints
    shares: Floats
    size: int
    """How many links there are."""


@dataclass(frozen=True)
class Forwarding:
    """What decides a machine's paths. A user's routing counts as `dor` or as `omni-war`.

    `ecmp` has the mean of its paths over all hashes. No real switch has the hash of our seed, so a
    placement that dodged its collisions would gain nothing there.
    """

    fabric: Fabric
    split: Split
    tables: ForwardingTables | None
    targets: tuple[int, ...]
    """The machine's endpoints if each has paths of its own, as under tables or `d-mod-k`."""
    nodes: NodeTraits
    link_gbps: float

    @classmethod
    def of(cls, machine: Machine) -> Self:
        routing = find_routing(machine.routing)
        if routing.static:
            split = Split.CABLES if routing is ROUTINGS["ecmp"] else Split.FIRST
        elif routing is ROUTINGS["min"] or machine.router.max_deroutes == 0:
            split = Split.SPEEDS
        else:
            split = Split.DEROUTES
        tables = machine.tables if routing is ROUTINGS["tables"] else None
        by_node = tables is not None or routing is ROUTINGS["d-mod-k"]
        targets = tuple(machine.endpoints.tolist()) if by_node else ()
        nodes, link_gbps = NodeTraits.of(machine), machine.units.link_gbps
        return cls(machine.topology, split, tables, targets, nodes, link_gbps)

    @property
    def deroutes(self) -> bool:
        return self.split is Split.DEROUTES

    def table_around(self, placements: list[Ints], free: Ints) -> LinkTable | None:
        """For the switches of some placements, if they are few enough, and others as roomy."""
        fabric, most = self.fabric, _most_switches(self)
        if len(self.nodes.switches) <= most * _WHOLE_SHARE:
            return _whole_table(self)
        needed = np.unique(fabric.switch_of(np.concatenate(placements)))
        if len(needed) > most:
            return None
        room = np.bincount(fabric.switch_of(free), minlength=fabric.switches)
        is_spare = np.isin(room, room[needed]) & (room > 0)
        is_spare[needed] = False
        spare = np.random.default_rng(0).permutation(np.flatnonzero(is_spare))
        return self.build(np.union1d(needed, spare[: min(most - len(needed), len(needed) + 32)]))

    def build(self, switches: Ints) -> LinkTable:
        fabric, leaves = self.fabric, self.nodes.leaves[:, switches]
        rows = _places_of(switches, fabric.switches).repeat(fabric.endpoint_counts)
        if self.targets:
            targets = np.intersect1d(self.targets, fabric.endpoints_of(switches))
            columns = _places_of(targets, fabric.endpoints)
            rails = zip(leaves, self.nodes.adapters[:, targets], strict=True)
            hops = [hop for rail in rails for hop in self._to_endpoints(*rail)]
        else:
            targets, columns = switches, rows
            hops = [
                (pair, link, share * times)
                for rail, times in zip(*np.unique(leaves, axis=0, return_counts=True), strict=True)
                for pair, link, share in self.among(rail)
            ]
        entries = _padded(hops, len(switches) * len(targets))
        return LinkTable(self, switches, rows * len(targets), columns, *entries)

    def among(self, switches: Ints) -> Iterator[Crossings]:
        """The paths of all pairs of some switches."""
        links, count = links_of(self.fabric, self.link_gbps), len(switches)
        flows = np.arange(count**2), switches.repeat(count), np.ones(count**2)
        return spread(links, self.split, hops_from(self.fabric.peers, switches).T.copy(), *flows)

    def _to_endpoints(self, origins: Ints, targets: Ints) -> Iterator[Crossings]:
        """The paths from some switches, which may repeat, to some endpoints."""
        fabric, repeats = self.fabric, places_among_equals(origins)
        rows, columns = np.zeros(fabric.switches, np.int64), _places_of(targets, fabric.endpoints)
        for turn in range(repeats.max() + 1):
            some = origins[repeats == turn]
            rows[some] = np.flatnonzero(repeats == turn) * len(targets)
            hops = follow_routes(fabric, self.link_gbps, self.tables, some, targets)
            for walk, cable, share in hops:
                yield rows[walk.origin] + columns[walk.target], cable, share


def _places_of(some: Ints, count: int) -> Ints:
    """For each number below `count`, its place among `some`."""
    places = np.zeros(count, np.int64)
    places[some] = np.arange(len(some))
    return places


def _padded(hops: list[Crossings], pairs: int) -> tuple[Ints, Floats, int]:
    """A column of links and one of shares for each pair, and how many links are in use."""
    if not hops:
        return np.zeros((1, pairs), np.int64), np.zeros((1, pairs)), 1
    pair, link, share = map(np.concatenate, zip(*hops, strict=True))
    order, counts = pair.argsort(kind="stable"), np.bincount(pair, minlength=pairs)
    numbers = (np.bincount(link) > 0).cumsum() - 1
    is_used = np.arange(counts.max()) < counts[:, None]
    links, shares = np.zeros(is_used.shape, np.int64), np.zeros(is_used.shape)
    links[is_used], shares[is_used] = numbers[link[order]], share[order]
    return links.T.copy(), shares.T.copy(), int(numbers[-1]) + 1


@lru_cache(maxsize=8)
def _most_switches(forwarding: Forwarding) -> int:
    """Reckoned from the paths of a few pairs."""
    fabric, live = forwarding.fabric, forwarding.nodes.endpoints
    some = fabric.switch_of(live[np.linspace(0, len(live) - 1, 8).astype(int)])
    pairs = [np.zeros(1, np.int64)] + [hop[0] for hop in forwarding.among(some)]
    width = int(np.bincount(np.concatenate(pairs)).max())
    per_hop = 10 * fabric.concentration if forwarding.targets else fabric.peers.shape[1] + 16
    longest = forwarding.tables.longest_path if forwarding.tables else 0
    return isqrt(_MOST_WORK // (max(width, longest) * per_hop * len(forwarding.nodes.leaves)))


@lru_cache(maxsize=4)
def _whole_table(forwarding: Forwarding) -> LinkTable:
    nodes = forwarding.targets or forwarding.nodes.endpoints
    return forwarding.build(np.unique(forwarding.fabric.switch_of(nodes)))

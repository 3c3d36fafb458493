"""The links that a packet crosses between two nodes, as a table for some of the switches."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from math import isqrt
from typing import Self

import numpy as np

from hxalloc._metrics.searched_routes import neighbours_in
from hxalloc._network.fabric import Fabric
from hxalloc._network.machine import Machine
from hxalloc._network.paths import UNREACHABLE, hops_from
from hxalloc._network.routings import ROUTINGS, find_routing
from hxalloc._network.static_paths import follow_shortest
from hxalloc._network.tables import ForwardingTables, follow
from hxalloc._placement.nodes import NodeTraits
from hxalloc._support.arrays import Floats, Ints, places_among_equals

DEROUTE_SHARE = 0.5
"""What a port that leads no nearer takes at the first hop, against one on a shortest path."""
_MOST_WORK = 40_000_000
"""For one table, in ports looked at. About half a second."""
_WHOLE_SHARE = 0.75
"""A machine with at most this part of the switches that a table may have gets one for all."""

_Crossings = tuple[Ints, Ints, Floats]
"""For one hop: the pair, its link, and how much of that link the pair's traffic fills."""


@dataclass(frozen=True)
class LinkTable:
    """A pair of endpoints is `rows[source] + columns[target]`. Shares of 0 pad its column.

    Nodes send as fast as a full one, and each of their adapters to its like.
    """

    switches: Ints
    rows: Ints
    columns: Ints
    links: Ints
    shares: Floats
    size: int
    """How many links there are."""
    ports: Ints
    """For each link, a number that it has in every table of the fabric."""
    by_node: bool
    """Whether the nodes of one switch are reached by different paths."""
    nodes: NodeTraits


@dataclass(frozen=True)
class Forwarding:
    """What decides a machine's paths. A user's routing counts as `dor` or as `omni-war`.

    `ecmp` has the mean of its paths over all hashes. No real switch has the hash of our seed, so a
    placement that dodged its collisions would gain nothing there.
    """

    fabric: Fabric
    static: bool
    deroutes: bool
    is_hashed: bool
    tables: ForwardingTables | None
    targets: tuple[int, ...]
    """The machine's endpoints, if paths differ by target: under tables or `d-mod-k`."""
    nodes: NodeTraits
    link_gbps: float

    @classmethod
    def of(cls, machine: Machine) -> Self:
        routing = find_routing(machine.routing)
        is_minimal = routing.static or routing is ROUTINGS["min"]
        deroutes = not is_minimal and machine.router.max_deroutes != 0
        tables = machine.tables if routing is ROUTINGS["tables"] else None
        by_node = tables or routing is ROUTINGS["d-mod-k"]
        targets = tuple(machine.endpoints.tolist()) if by_node else ()
        is_hashed = routing is ROUTINGS["ecmp"]
        paths = routing.static, deroutes, is_hashed, tables, targets
        return cls(machine.topology, *paths, NodeTraits.of(machine), machine.units.link_gbps)

    def table_around(self, placements: list[Ints], free: Ints) -> LinkTable | None:
        """For the switches of some placements, if they are few enough, and others as roomy."""
        fabric, most = self.fabric, _most_switches(self)
        if self.nodes.switch_count <= most * _WHOLE_SHARE:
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
        fabric = self.fabric
        row_of = np.zeros(fabric.switches, np.int64)
        row_of[switches] = np.arange(len(switches))
        rows = columns = row_of.repeat(fabric.endpoint_counts)
        if not self.targets:
            rails, alike = np.unique(self.nodes.leaves[:, switches], axis=0, return_counts=True)
            targets = switches
            hops = [
                (pair, link, share * times)
                for leaves, times in zip(rails, alike, strict=True)
                for pair, link, share in self.spread(leaves)
            ]
        else:
            targets = np.intersect1d(self.targets, fabric.endpoints_of(switches))
            columns = np.zeros(fabric.endpoints, np.int64)
            columns[targets] = np.arange(len(targets))
            ends = zip(self.nodes.leaves[:, switches], self.nodes.adapters[:, targets], strict=True)
            hops = [hop for rail in ends for hop in self._walk(*rail)]
        entries = _padded(hops, len(switches) * len(targets), fabric.peers.size)
        by_node = bool(self.targets)
        return LinkTable(switches, rows * len(targets), columns, *entries, by_node, self.nodes)

    def _walk(self, origins: Ints, targets: Ints) -> Iterator[_Crossings]:
        """Follow the one path from each of some switches, which may repeat, to each endpoint."""
        fabric, repeats = self.fabric, places_among_equals(origins)
        speeds = fabric.port_gbps(self.link_gbps).ravel() / self.link_gbps
        rows, columns = np.zeros(fabric.switches, np.int64), np.zeros(fabric.endpoints, np.int64)
        columns[targets] = np.arange(len(targets))
        for turn in range(repeats.max() + 1):
            some = origins[repeats == turn]
            rows[some] = np.flatnonzero(repeats == turn) * len(targets)
            for hop in (
                follow(fabric, self.tables.ports, some, targets)
                if self.tables
                else follow_shortest(fabric, some, targets)
            ):
                link = hop.at * fabric.peers.shape[1] + hop.port
                yield rows[hop.origin] + columns[hop.target], link, 1 / speeds[link]

    def spread(self, switches: Ints) -> Iterator[_Crossings]:
        """Follow all pairs of switches at once. Traffic splits by speed, unless by a hash."""
        fabric, near = self.fabric, neighbours_in(self.fabric, self.link_gbps)
        peers, cables, distances = (
            near.switches,
            near.cables,
            hops_from(fabric.peers, switches).T.copy(),
        )
        pair = np.arange(len(switches) ** 2)
        at, share, may_deroute = switches[pair // len(switches)], np.ones(len(pair)), self.deroutes
        while True:
            target = pair % len(switches)
            left = distances[target, at]
            going = (left > 0) & (left < UNREACHABLE)
            if not going.any():
                return
            pair, at, share = pair[going], at[going], share[going]
            target, left = target[going], left[going]
            reached = peers.take(at, axis=0)
            after = distances.take((target * fabric.switches)[:, None] + reached)
            is_open = (after < left[:, None] + may_deroute) & (cables > 0).take(at, axis=0)
            if self.deroutes and not may_deroute:
                # A packet that has stepped aside does not return to the links that it avoided.
                source = pair // len(switches) * fabric.switches
                onward = is_open & (distances.take(source[:, None] + reached) > 1)
                is_open = np.where(onward.any(axis=1, keepdims=True), onward, is_open)
            if self.static and not self.is_hashed:
                entry, port = np.arange(len(at)), is_open.argmax(axis=1)
            else:
                entry, port = np.nonzero(is_open)
            width = near.capacity[at[entry], port]
            weight = cables[at[entry], port] if self.is_hashed else width
            weight = weight * np.where(after[entry, port] < left[entry], 1, DEROUTE_SHARE)
            part = share[entry] * weight / np.bincount(entry, weight)[entry]
            yield pair[entry], at[entry] * fabric.peers.shape[1] + port, part / width
            arrivals = pair[entry] * fabric.switches + reached[entry, port]
            arrivals, which = np.unique(arrivals, return_inverse=True)
            pair, at = np.divmod(arrivals, fabric.switches)
            share, may_deroute = np.asarray(np.bincount(which, part), float), False


def _padded(hops: list[_Crossings], pairs: int, ports: int) -> tuple[Ints, Floats, int, Ints]:
    """A column of links and one of shares for each pair, and how many links are in use."""
    if not hops:
        return np.zeros((1, pairs), np.int64), np.zeros((1, pairs)), 1, np.zeros(1, np.int64)
    pair, link, share = map(np.concatenate, zip(*hops, strict=True))
    order, counts = pair.argsort(kind="stable"), np.bincount(pair, minlength=pairs)
    numbers = (np.bincount(link, minlength=ports) > 0).cumsum() - 1
    is_used = np.arange(counts.max()) < counts[:, None]
    links, shares = np.zeros(is_used.shape, np.int64), np.zeros(is_used.shape)
    links[is_used], shares[is_used] = numbers[link[order]], share[order]
    return links.T.copy(), shares.T.copy(), int(numbers[-1]) + 1, np.bincount(link).nonzero()[0]


@lru_cache(maxsize=8)
def _most_switches(forwarding: Forwarding) -> int:
    """Reckoned from the paths of a few pairs."""
    fabric = forwarding.fabric
    live = forwarding.nodes.endpoints
    some = fabric.switch_of(live[np.linspace(0, len(live) - 1, 8).astype(int)])
    pairs = [np.zeros(1, np.int64)] + [hop[0] for hop in forwarding.spread(some)]
    width = int(np.bincount(np.concatenate(pairs)).max())
    per_hop = 10 * fabric.concentration if forwarding.targets else fabric.peers.shape[1] + 16
    longest = forwarding.tables.longest_path if forwarding.tables else 0
    return isqrt(_MOST_WORK // (max(width, longest) * per_hop * len(forwarding.nodes.leaves)))


@lru_cache(maxsize=4)
def _whole_table(forwarding: Forwarding) -> LinkTable:
    fabric = forwarding.fabric
    return forwarding.build(
        np.unique(fabric.switch_of(forwarding.targets or forwarding.nodes.endpoints))
    )

"""Shortest paths by breadth-first search, on any fabric.

Tables here have a row for each switch and a column for each of the job's switches.
"""

from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from hxalloc._metrics.routes import Routes
from hxalloc._network.fabric import Fabric
from hxalloc._network.paths import NO_PEER, UNREACHABLE, Hops, hops_from
from hxalloc._support.arrays import Floats, Ints

_DENSE_SWITCHES = 256


class _Neighbours:
    """Each switch's distinct neighbours, in the order in which `dor` tries them."""

    def __init__(self, fabric: Fabric, link_gbps: float) -> None:
        peers, own = fabric.peers[:, fabric.dor_ports], np.arange(fabric.switches)[:, None]
        is_first = (peers != NO_PEER) & (np.diff(peers, prepend=NO_PEER) != 0)
        places = is_first.cumsum(axis=1) - 1
        switch, port = np.nonzero(peers != NO_PEER)
        self.switches: Ints = own.repeat(max(places.max() + 1, 1), axis=1)
        """A spare place holds the switch itself."""
        self.switches[switch, places[switch, port]] = peers[switch, port]
        self.cables = np.zeros(self.switches.shape)
        np.add.at(self.cables, (switch, places[switch, port]), 1)
        self.capacity = self.cables
        """Of those cables together, in links of an adapter."""
        if fabric.has_own_speeds:
            speeds = fabric.port_gbps(link_gbps)[:, fabric.dor_ports] / link_gbps
            self.capacity = np.zeros(self.switches.shape)
            np.add.at(self.capacity, (switch, places[switch, port]), speeds[switch, port])

    @cached_property
    def matrix(self) -> Any:
        """The cables between every two switches."""
        count = len(self.switches)
        places = np.arange(count).repeat(self.switches.shape[1]), self.switches.ravel()
        if count <= _DENSE_SWITCHES:
            dense = np.zeros((count, count))
            dense[places] = self.cables.ravel()
            return dense
        from scipy.sparse import csr_array

        return csr_array((self.cables.ravel(), places), (count, count))


neighbours_in = lru_cache(maxsize=8)(_Neighbours)


class SearchedRoutes(Routes):
    def __init__(self, fabric: Fabric, weights: Floats, link_gbps: float) -> None:
        super().__init__(fabric, weights)
        self._near = neighbours_in(fabric, link_gbps)
        self._distances = hops_from(fabric.peers, self.switches)
        self._between = self._distances[self.switches]
        self.connected = bool((self._between < UNREACHABLE).all())

    def _demands(self, origins: Ints) -> Floats:
        return np.outer(self.weights, self.weights[origins])

    def _distances_to(self, targets: Ints) -> Hops:
        return self._distances.take(np.searchsorted(self.switches, targets), axis=1)

    @cached_property
    def even_loads(self) -> list[Floats]:
        """One array, with the load on each cable to each neighbour."""
        return [sum(map(self._send_from, self.batches()), np.zeros(self._near.cables.shape))]

    @cached_property
    def even_peak(self) -> float:
        return self._peak(self.even_loads[0] * self._near.cables)

    def _peak(self, loads: Floats) -> float:
        """From the load toward each neighbour."""
        return float((loads / np.where(self._near.cables, self._near.capacity, 1)).max())

    def _send_from(self, origins: Ints) -> Floats:
        """Count paths outward, then gather the traffic from the far end back (Brandes' method)."""
        distances, spread = self._distances_to(origins), self._near.matrix
        farthest = int(distances[distances < UNREACHABLE].max())
        paths = [(distances == 0).astype(float)]
        for level in range(1, farthest + 1):
            paths.append(spread @ paths[-1] * (distances == level))
        per_path = self._demands(origins) / np.maximum(sum(paths), 1)
        loads, onward = np.zeros(self._near.cables.shape), np.zeros_like(per_path)
        for level in range(farthest, 0, -1):
            onward = (per_path + spread @ onward) * (distances == level)
            senders = np.flatnonzero(paths[level - 1].any(axis=1))
            ahead = onward[self._near.switches[senders]]
            loads[senders] += (ahead @ paths[level - 1][senders, :, None])[:, :, 0]
        return loads * (self._near.cables > 0)

    def _total_load(self) -> float:
        return float(np.vdot(self.even_loads[0], self._near.cables))

    def hull_links(self) -> int:
        return int(self._near.cables[self.even_loads[0] > 0].sum()) // 2

    def hull_capacity(self) -> float:
        return float(self._near.capacity[self.even_loads[0] > 0].sum()) / 2

    def is_convex(self) -> bool:
        return self.connected and not self.even_loads[0][self.weights == 0].any()

    def dor_peak(self) -> float:
        """Each switch forwards to its first neighbour on a shortest path, over all their cables."""
        neighbours = self._near.switches
        loads = np.zeros(neighbours.size)
        for targets in self.batches():
            distances = self._distances_to(targets)
            firsts = (distances[neighbours] < distances[:, None]).argmax(axis=1)
            traffic = self._demands(targets)
            for level in range(distances[distances < UNREACHABLE].max(), 0, -1):
                at, target = np.nonzero((distances == level) & (traffic > 0))
                links, amounts = at * neighbours.shape[1] + firsts[at, target], traffic[at, target]
                np.add.at(loads, links, amounts)
                np.add.at(traffic, (neighbours.ravel()[links], target), amounts)
        return self._peak(loads.reshape(neighbours.shape))

    def max_distance(self) -> int:
        return int(self._between[self._between < UNREACHABLE].max())

    def is_weakly_convex(self) -> bool:
        if not self.connected:
            return False
        neighbours = self._near.switches[self.switches]
        inside = np.where(self.weights[neighbours] > 0, neighbours, self.switches[:, None])
        for targets in self.batches():
            distances = self._distances_to(targets)
            own = distances[self.switches]
            if not ((own == 0) | (distances[inside].min(axis=1) < own)).all():
                return False
        return True

    def next_hops(self, at: Ints, targets: Ints) -> tuple[Ints, Ints]:
        columns, neighbours = np.searchsorted(self.switches, targets), self._near.switches
        left = self._distances[at, columns]
        nearer = [self._distances[place[at], columns] < left for place in neighbours.T]
        index, place = np.nonzero(np.transpose(nearer))
        return index, neighbours[at[index], place]

    def capacity_between(self, ones: Ints, others: Ints) -> Floats:
        places = (self._near.switches[ones] == others[:, None]).argmax(axis=1)
        return np.asarray(self._near.capacity[ones, places])

    def peak_floor(self) -> float:
        own, ports = self.weights[self.switches], self._near.capacity[self.switches].sum(axis=1)
        busiest_switch = float((own * (self.ranks - own) / ports).max())
        return max(busiest_switch, self._total_load() / (2 * self.hull_capacity()))

"""Shortest paths by breadth-first search, for fabrics with failed cables."""

from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from hxalloc._arrays import Floats, Ints
from hxalloc._metrics.routes import Routes, lines_of, live_links
from hxalloc._network.hyperx import HyperX

Hops = NDArray[np.int16]
UNREACHABLE = np.iinfo(np.int16).max


class Graph:
    """The cables that remain. Tables have a row for each switch and a column for each origin."""

    def __init__(self, fabric: HyperX) -> None:
        self.fabric = fabric
        self.links = [links.astype(float) for links in live_links(fabric)]
        ids = np.arange(fabric.switches).reshape(fabric.sides)
        self.lines = [lines_of(ids, axis) for axis in range(fabric.dimensions)]

    @cached_property
    def neighbours(self) -> Ints:
        """(switch, port) -> switch, last dimension first. A dead port leads back to its switch."""
        ports = []
        for lines, links in zip(self.lines[::-1], self.links[::-1], strict=True):
            table = np.empty((self.fabric.switches, lines.shape[1]), np.int64)
            table[lines] = np.where(links, lines[:, None, :], lines[:, :, None])
            ports.append(table)
        return np.hstack(ports)

    def spread(self, table: Floats) -> Floats:
        """For each switch, the sum of its neighbours' rows."""
        total = np.zeros_like(table)
        for lines, links in zip(self.lines, self.links, strict=True):
            total[lines] += links @ table[lines]
        return total

    def search(self, origins: Ints) -> tuple[Hops, list[Floats]]:
        """Distances, and for each distance the number of shortest paths of that length."""
        paths = np.zeros((self.fabric.switches, len(origins)))
        paths[origins, np.arange(len(origins))] = 1
        distances = np.full(paths.shape, UNREACHABLE, np.int16)
        levels: list[Floats] = []
        while paths.any():
            distances[paths > 0] = len(levels)
            levels.append(paths)
            unseen = distances == UNREACHABLE
            if not unseen.any():
                break
            paths = self.spread(paths) * unseen
        return distances, levels


class SearchedRoutes(Routes):
    def __init__(self, fabric: HyperX, weights: Floats) -> None:
        super().__init__(fabric, weights)
        self.graph = Graph(fabric)
        self._loads = [np.zeros_like(links) for links in self.graph.links]
        self._distances = np.hstack([self._send_from(batch) for batch in self.batches()])
        self._between = self._distances[self.switches]
        self.connected = bool((self._between < UNREACHABLE).all())

    def _demands(self, origins: Ints) -> Floats:
        return np.outer(self.weights, self.weights.ravel()[origins])

    def _send_from(self, origins: Ints) -> Hops:
        """Add the origins' traffic to the loads, from the far end back (Brandes' method)."""
        distances, levels = self.graph.search(origins)
        per_path = self._demands(origins) / np.maximum(sum(levels), 1)
        onward = np.zeros_like(per_path)
        for level in range(len(levels) - 1, 0, -1):
            onward = (per_path + self.graph.spread(onward)) * (distances == level)
            for loads, lines in zip(self._loads, self.graph.lines, strict=True):
                loads += levels[level - 1][lines] @ onward[lines].transpose(0, 2, 1)
        return distances

    @cached_property
    def even_loads(self) -> list[Floats]:
        return [loads * links for loads, links in zip(self._loads, self.graph.links, strict=True)]

    def _distances_to(self, targets: Ints) -> Hops:
        return self._distances.take(np.searchsorted(self.switches, targets), axis=1)

    def dor_peak(self) -> float:
        """Each switch forwards by its first port that lies on a shortest path."""
        neighbours = self.graph.neighbours
        loads = np.zeros(neighbours.size)
        for targets in self.batches():
            distances = self._distances_to(targets)
            ports = np.zeros_like(distances)
            for port in range(neighbours.shape[1] - 1, -1, -1):
                np.putmask(ports, distances[neighbours[:, port]] < distances, port)
            traffic = self._demands(targets)
            for level in range(distances[distances < UNREACHABLE].max(), 0, -1):
                at, target = np.nonzero((distances == level) & (traffic > 0))
                links, amounts = at * neighbours.shape[1] + ports[at, target], traffic[at, target]
                np.add.at(loads, links, amounts)
                np.add.at(traffic, (neighbours.ravel()[links], target), amounts)
        return float(loads.max())

    def max_distance(self) -> int:
        return int(self._between[self._between < UNREACHABLE].max())

    def is_weakly_convex(self) -> bool:
        if not self.connected:
            return False
        neighbours = self.graph.neighbours[self.switches]
        inside = np.where(self.weights.ravel()[neighbours] > 0, neighbours, self.switches[:, None])
        for targets in self.batches():
            distances = self._distances_to(targets)
            own = distances[self.switches]
            served = own == 0
            for reached in inside.T:
                served |= distances[reached] < own
            if not served.all():
                return False
        return True

    def next_hops(self, at: Ints, targets: Ints) -> tuple[Ints, Ints]:
        columns = np.searchsorted(self.switches, targets)
        left = self._distances[at, columns]
        nearer = [self._distances[port[at], columns] < left for port in self.graph.neighbours.T]
        index, port = np.nonzero(np.transpose(nearer))
        return index, self.graph.neighbours[at[index], port]

    def peak_floor(self) -> float:
        own = self.weights.ravel()[self.switches]
        ports = (self.graph.neighbours[self.switches] != self.switches[:, None]).sum(axis=1)
        busiest_switch = float((own * (self.ranks - own) / ports).max())
        return max(busiest_switch, self.mean_distance() * self.ranks**2 / (2 * self.hull_links()))


@lru_cache(maxsize=8)
def islands(machine: HyperX) -> Ints:
    """For each switch, the lowest one that it can still reach."""
    neighbours, lowest = Graph(machine).neighbours, np.arange(machine.switches)
    while ((reached := lowest[neighbours].min(axis=1)) != lowest).any():
        lowest = reached
    return lowest

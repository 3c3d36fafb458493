"""The minimal paths among a job's switches, and what uniform traffic puts on each link.

Loads count ordered pairs of endpoints. A capacity of 1 is that of an adapter's link.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from math import comb
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from hxalloc._metrics.crossings import Split, SwitchLinks, links_of, spread
from hxalloc._network.fabric import Fabric
from hxalloc._network.hyperx import HyperX
from hxalloc._network.paths import Hops, hops_from
from hxalloc._support.arrays import Floats, Ints
from hxalloc._support.errors import InputError
from hxalloc._support.units import Units

BATCH_CELLS = 1 << 15
"""How many (switch, switch) pairs are in memory at once."""
MAX_LINKS = 1 << 25
"""Cables in the part of a machine that a job spans. 256x256 and 64x64x64 fit whole."""

_USUAL_GBPS = Units().link_gbps


@dataclass
class Routes:
    """A job on any fabric."""

    fabric: Fabric
    weights: Floats
    """The job's endpoints on each switch."""
    link_gbps: float

    def __post_init__(self) -> None:
        self.switches = np.flatnonzero(self.weights)
        self.ranks = float(self.weights.sum())

    @property
    def _links(self) -> SwitchLinks:
        return links_of(self.fabric, self.link_gbps)

    @cached_property
    def _distances(self) -> Hops:
        """A row for each of the job's switches, and a column for every switch."""
        return hops_from(self.fabric.peers, self.switches).T.copy()

    def _batches(self) -> Iterator[slice]:
        """Of the job's switches."""
        size = max(BATCH_CELLS // self.fabric.switches, 1)
        for start in range(0, len(self.switches), size):
            yield slice(start, start + size)

    def _fills(self, split: Split) -> Floats:
        """Each link's load over its capacity."""
        links, own = self._links, self.weights[self.switches]
        fills = np.zeros(links.capacity.size)
        for batch in self._batches():
            demands = np.outer(own[batch], own).ravel()
            target, source = np.divmod(np.arange(len(demands)), len(own))
            flows = target, self.switches[source], demands
            for _, link, fill in spread(links, split, self._distances[batch], *flows):
                np.add.at(fills, link, fill)
        return fills.reshape(links.capacity.shape)

    @cached_property
    def _even_fills(self) -> Floats:
        return self._fills(Split.PATHS)

    def even_peak(self) -> float:
        """The highest load when each pair splits evenly over its minimal paths."""
        return float(self._even_fills.max())

    def dor_peak(self) -> float:
        """The highest load when each pair uses its dimension-ordered path."""
        return float(self._fills(Split.FIRST).max())

    def total_load(self) -> float:
        return float(np.vdot(self._even_fills, self._links.capacity))

    def hull(self) -> tuple[int, float]:
        """The cables on some minimal path, and their capacity."""
        links, is_used = self._links, self._even_fills > 0
        return int(links.cables[is_used].sum()) // 2, float(links.capacity[is_used].sum()) / 2

    def is_convex(self) -> bool:
        return not self._even_fills[self.weights == 0].any()

    def max_distance(self) -> int:
        return int(self._distances[:, self.switches].max())

    def is_weakly_convex(self) -> bool:
        """By induction, it is enough that every pair has a first hop inside the job."""
        neighbours = self._links.neighbours[self.switches]
        inside = np.where(self.weights[neighbours] > 0, neighbours, self.switches[:, None])
        return all(
            (row[inside].min(axis=1) < row[self.switches]).sum() == len(self.switches) - 1
            for row in self._distances
        )

    def next_hops(self, at: Ints, targets: Ints) -> tuple[Ints, Ints]:
        """Every hop that brings `at[i]` nearer to `targets[i]`, as i and the switch reached."""
        rows, neighbours = self.switches.searchsorted(targets), self._links.neighbours
        left = self._distances[rows, at]
        nearer = [self._distances[rows, place[at]] < left for place in neighbours.T]
        index, place = np.nonzero(np.transpose(nearer))
        return index, neighbours[at[index], place]

    def capacity_between(self, ones: Ints, others: Ints) -> Floats:
        """For pairs of neighbours."""
        places = (self._links.neighbours[ones] == others[:, None]).argmax(axis=1)
        return np.asarray(self._links.capacity[ones, places])

    def peak_floor(self) -> float:
        """A load that some link reaches, however the pairs split."""
        own, ports = self.weights[self.switches], self._links.capacity[self.switches].sum(axis=1)
        busiest_switch = float((own * (self.ranks - own) / ports).max())
        return max(busiest_switch, self.total_load() / (2 * self.hull()[1]))


class IntactRoutes(Routes):
    """The same in closed form, for a HyperX with one like cable between all switches in line.

    There a minimal path is an order of the unaligned dimensions.
    """

    fabric: HyperX

    @property
    def _grid(self) -> Floats:
        return self.weights.reshape(self.fabric.sides)

    def _ends(self, axis: int, earlier: tuple[int, ...]) -> tuple[Floats, Floats]:
        """Endpoints behind and ahead of each switch, once the `earlier` dimensions are aligned."""
        later = tuple(set(range(self._grid.ndim)) - {axis, *earlier})
        return self._grid.sum(earlier, keepdims=True), self._grid.sum(later, keepdims=True)

    @cached_property
    def _even_loads(self) -> list[Floats]:
        """For each dimension, by (line, from, to). A line's switches differ only in that one."""
        return [self._even_loads_along(axis) for axis in range(self._grid.ndim)]

    def _even_loads_along(self, axis: int) -> Floats:
        grid, side = self._grid, self._grid.shape[axis]
        others = [other for other in range(grid.ndim) if other != axis]
        loads = np.zeros((grid.size // side, side, side))
        for count in range(grid.ndim):
            share = 1 / (grid.ndim * comb(grid.ndim - 1, count))
            for earlier in combinations(others, count):
                ends = (np.broadcast_to(end, grid.shape) for end in self._ends(axis, earlier))
                behind, ahead = (_lines_of(end, axis) for end in ends)
                loads += share * behind[:, :, None] * ahead[:, None, :]
        loads.reshape(len(loads), -1)[:, :: side + 1] = 0
        return loads

    def even_peak(self) -> float:
        return max(float(loads.max()) for loads in self._even_loads)

    def dor_peak(self) -> float:
        peak = 0.0
        for axis in range(self._grid.ndim):
            ends = self._ends(axis, tuple(range(axis + 1, self._grid.ndim)))
            loads = np.outer(*(_lines_of(end, axis).max(axis=0) for end in ends))
            np.fill_diagonal(loads, 0)
            peak = max(peak, float(loads.max()))
        return peak

    def total_load(self) -> float:
        return sum(float(loads.sum()) for loads in self._even_loads)

    def hull(self) -> tuple[int, float]:
        cables = sum(int(np.count_nonzero(loads)) for loads in self._even_loads) // 2
        return cables, cables

    def is_convex(self) -> bool:
        return not any(
            loads.sum(axis=2)[_lines_of(self._grid, axis) == 0].any()
            for axis, loads in enumerate(self._even_loads)
        )

    def max_distance(self) -> int:
        longest = 0
        for batch in self._batches():
            distances = self.fabric.distance(self.switches[batch, None], self.switches)
            if (longest := max(longest, int(distances.max()))) == self.fabric.diameter:
                break
        return longest

    def is_weakly_convex(self) -> bool:
        inside, targets = self.weights > 0, self.fabric.coordinates(self.switches)
        for batch in self._batches():
            origins = self.switches[batch, None]
            served = origins == self.switches
            for axis, stride in enumerate(self.fabric.strides):
                steps = np.arange(self.fabric.sides[axis]) - targets[batch, axis, None]
                usable = inside[origins + steps * stride] & (steps != 0)
                served |= usable[:, targets[:, axis]]
            if not served.all():
                return False
        return True

    def next_hops(self, at: Ints, targets: Ints) -> tuple[Ints, Ints]:
        steps = self.fabric.coordinates(targets) - self.fabric.coordinates(at)
        index, axis = np.nonzero(steps)
        return index, at[index] + steps[index, axis] * np.array(self.fabric.strides)[axis]

    def capacity_between(self, ones: Ints, others: Ints) -> Floats:
        return np.ones(len(ones))

    def peak_floor(self) -> float:
        # A switch's traffic leaves by its own ports.
        own = self.weights[self.switches]
        floor = float((own * (self.ranks - own)).max()) / self.fabric.degree
        for axis, loads in enumerate(self._even_loads):
            # Traffic between two coordinates crosses once, on one of the links that join them.
            crossing = loads.sum(axis=0) / np.maximum((loads > 0).sum(axis=0), 1)
            # Neighbours have one minimal path.
            heaviest = np.sort(_lines_of(self._grid, axis))[:, -2:]
            floor = max(floor, float(crossing.max()), float(heaviest.prod(axis=1).max()))
        return floor


def _lines_of(grid: Floats, axis: int) -> Floats:
    """A value for each switch, rearranged as (line, coordinate along the line)."""
    return grid.swapaxes(axis, -1).reshape(-1, grid.shape[axis])


@dataclass(frozen=True)
class Footprint:
    """All that a job's metrics depend on. Jobs of one shape have equal footprints."""

    fabric: Fabric
    switches: tuple[int, ...]
    counts: tuple[int, ...]
    link_gbps: float = _USUAL_GBPS

    @classmethod
    def of(cls, fabric: Fabric, endpoints: ArrayLike, link_gbps: float = _USUAL_GBPS) -> Self:
        switches, counts = np.unique(fabric.switch_of(endpoints), return_counts=True)
        if len(switches) < 2:
            return cls(HyperX([1]), (0,) * len(switches), tuple(counts.tolist()))
        if isinstance(fabric, HyperX) and fabric.has_like_lines and not fabric.failed_switches:
            fabric, switches = _spanned(fabric, switches)
        return cls(fabric, tuple(switches.tolist()), tuple(counts.tolist()), link_gbps)

    def routes(self) -> Routes | None:
        """None if the job needs no link."""
        if len(self.switches) < 2:
            return None
        if self.fabric.wires > MAX_LINKS:
            raise InputError(
                f"the job spans {self.fabric.wires:,} cables, and metrics are limited to "
                f"{MAX_LINKS:,}; use a smaller machine or a more compact job"
            )
        fabric, weights = self.fabric, np.zeros(self.fabric.switches)
        weights.put(self.switches, self.counts)
        is_plain = isinstance(fabric, HyperX) and fabric.has_like_lines and not fabric.is_damaged
        # The closed form's work doubles with each dimension; a search's grows with the job.
        is_closed = is_plain and 2**fabric.diameter <= 64 * len(self.switches)
        return (IntactRoutes if is_closed else Routes)(fabric, weights, self.link_gbps)


def _spanned(fabric: HyperX, switches: Ints) -> tuple[HyperX, Ints]:
    """Minimal paths stay among the coordinates that a job uses, unless a cable there has failed."""
    coordinates, axes = fabric.coordinates(switches), np.arange(fabric.dimensions)
    used = np.zeros((fabric.dimensions, max(fabric.sides)), bool)
    used[axes, coordinates] = True
    if used[axes, fabric.coordinates(fabric.severed)].all(axis=(1, 2)).any():
        return fabric, switches
    sides, renumbered = used.sum(axis=1), used.cumsum(axis=1)[axes, coordinates] - 1
    smaller = HyperX(sides[sides > 1], 1)
    return smaller, smaller.switch_at(renumbered[:, sides > 1])

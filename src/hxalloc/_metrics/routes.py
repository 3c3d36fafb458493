"""The minimal paths among a job's switches, and what uniform traffic puts on each link.

Loads count ordered pairs of endpoints. A capacity of 1 is that of an adapter's link.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from itertools import combinations
from math import comb
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from hxalloc._network.fabric import Fabric
from hxalloc._network.hyperx import HyperX
from hxalloc._support.arrays import Floats, Ints

Scalar = TypeVar("Scalar", bound=np.generic)

BATCH_CELLS = 1 << 19
"""How many (switch, switch) pairs are in memory at once."""


def lines_of(grid: NDArray[Scalar], axis: int) -> NDArray[Scalar]:
    """A value for each switch, rearranged as (line, coordinate along the line)."""
    return grid.swapaxes(axis, -1).reshape(-1, grid.shape[axis])


class Routes(ABC):
    """A job on a fabric. `weights` holds the job's endpoints on each switch."""

    connected = True

    def __init__(self, fabric: Fabric, weights: Floats) -> None:
        self.fabric = fabric
        self.weights = weights
        self.switches = np.flatnonzero(weights)
        self.ranks = float(weights.sum())

    @property
    @abstractmethod
    def even_loads(self) -> list[Floats]:
        """Loads when each pair splits evenly over its minimal paths."""

    @abstractmethod
    def _total_load(self) -> float: ...

    @abstractmethod
    def hull_links(self) -> int: ...

    @abstractmethod
    def is_convex(self) -> bool: ...

    @abstractmethod
    def capacity_between(self, ones: Ints, others: Ints) -> Floats:
        """For pairs of neighbours."""

    @abstractmethod
    def dor_peak(self) -> float:
        """The highest load when each pair uses its dimension-ordered path."""

    @abstractmethod
    def max_distance(self) -> int: ...

    @abstractmethod
    def is_weakly_convex(self) -> bool: ...

    @abstractmethod
    def next_hops(self, at: Ints, targets: Ints) -> tuple[Ints, Ints]:
        """Every hop that brings `at[i]` nearer to `targets[i]`, as i and the switch reached."""

    @abstractmethod
    def peak_floor(self) -> float:
        """A load that some link reaches, however the pairs split."""

    @cached_property
    def even_peak(self) -> float:
        return max(float(loads.max()) for loads in self.even_loads)

    def hull_capacity(self) -> float:
        return self.hull_links()

    def mean_distance(self) -> float:
        return self._total_load() / self.ranks**2

    def batches(self) -> Iterator[Ints]:
        """The job's switches, a few at a time."""
        size = max(BATCH_CELLS // self.fabric.switches, 1)
        for start in range(0, len(self.switches), size):
            yield self.switches[start : start + size]


class IntactRoutes(Routes):
    """With every cable in place, a minimal path is an order of the unaligned dimensions.

    Loads come as one array for each dimension, indexed by (line, from, to), where a line is a set
    of switches that differ in that dimension alone.
    """

    fabric: HyperX

    @property
    def grid(self) -> Floats:
        return self.weights.reshape(self.fabric.sides)

    def _total_load(self) -> float:
        return sum(float(loads.sum()) for loads in self.even_loads)

    def hull_links(self) -> int:
        return sum(int(np.count_nonzero(loads > 0)) for loads in self.even_loads) // 2

    def is_convex(self) -> bool:
        return not any(
            loads.sum(axis=2)[lines_of(self.grid, axis) == 0].any()
            for axis, loads in enumerate(self.even_loads)
        )

    def capacity_between(self, ones: Ints, others: Ints) -> Floats:
        return np.ones(len(ones))

    def _ends(self, axis: int, earlier: tuple[int, ...]) -> tuple[Floats, Floats]:
        """Endpoints behind and ahead of each switch, once the `earlier` dimensions are aligned."""
        later = tuple(set(range(self.grid.ndim)) - {axis, *earlier})
        return self.grid.sum(earlier, keepdims=True), self.grid.sum(later, keepdims=True)

    @cached_property
    def even_loads(self) -> list[Floats]:
        return [self._even_loads_along(axis) for axis in range(self.grid.ndim)]

    def _even_loads_along(self, axis: int) -> Floats:
        dimensions, side = self.grid.ndim, self.grid.shape[axis]
        others = [other for other in range(dimensions) if other != axis]
        loads = np.zeros((self.grid.size // side, side, side))
        for count in range(dimensions):
            share = 1 / (dimensions * comb(dimensions - 1, count))
            subsets = list(combinations(others, count))
            step = max(BATCH_CELLS // self.grid.size, 1)
            for start in range(0, len(subsets), step):
                batch = subsets[start : start + step]
                ends = np.empty((2, len(batch), *self.grid.shape))
                for index, earlier in enumerate(batch):
                    ends[0, index], ends[1, index] = self._ends(axis, earlier)
                behind, ahead = ends.swapaxes(axis + 2, -1).reshape(2, len(batch), -1, side)
                loads += share * behind.transpose(1, 2, 0) @ ahead.transpose(1, 0, 2)
        loads.reshape(len(loads), -1)[:, :: side + 1] = 0
        return loads

    def dor_peak(self) -> float:
        peak = 0.0
        for axis in range(self.grid.ndim):
            ends = self._ends(axis, tuple(range(axis + 1, self.grid.ndim)))
            loads = np.outer(*(lines_of(end, axis).max(axis=0) for end in ends))
            np.fill_diagonal(loads, 0)
            peak = max(peak, float(loads.max()))
        return peak

    def max_distance(self) -> int:
        longest = 0
        for batch in self.batches():
            longest = max(longest, int(self.fabric.distance(batch[:, None], self.switches).max()))
            if longest == self.fabric.diameter:
                break
        return longest

    def is_weakly_convex(self) -> bool:
        """By induction, it is enough that every pair has a first hop inside the job."""
        inside = self.weights > 0
        targets = self.fabric.coordinates(self.switches)
        for batch in self.batches():
            origins = self.fabric.coordinates(batch)
            served = batch[:, None] == self.switches
            for axis, stride in enumerate(self.fabric.strides):
                steps = np.arange(self.fabric.sides[axis]) - origins[:, axis, None]
                usable = inside[batch[:, None] + steps * stride] & (steps != 0)
                served |= usable[:, targets[:, axis]]
            if not served.all():
                return False
        return True

    def next_hops(self, at: Ints, targets: Ints) -> tuple[Ints, Ints]:
        steps = self.fabric.coordinates(targets) - self.fabric.coordinates(at)
        index, axis = np.nonzero(steps)
        return index, at[index] + steps[index, axis] * np.array(self.fabric.strides)[axis]

    def peak_floor(self) -> float:
        # A switch's traffic leaves by its own ports.
        own = self.weights[self.switches]
        floor = float((own * (self.ranks - own)).max()) / self.fabric.degree
        for axis, loads in enumerate(self.even_loads):
            # Traffic between two coordinates crosses once, on one of the links that join them.
            crossing = loads.sum(axis=0) / np.maximum((loads > 0).sum(axis=0), 1)
            # Neighbours have one minimal path.
            heaviest = np.sort(lines_of(self.grid, axis))[:, -2:]
            floor = max(floor, float(crossing.max()), float(heaviest.prod(axis=1).max()))
        return floor

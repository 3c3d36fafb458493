"""Bandwidths of a job: the injection rate at which uniform traffic fills its busiest link.

Each is infinite for a job on one switch, and 0 for one that failed cables have cut in two.
"""

from dataclasses import dataclass
from functools import lru_cache
from math import inf
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from hxalloc._errors import InputError
from hxalloc._metrics.best_split import Budget, lowest_peak
from hxalloc._metrics.routes import IntactRoutes, Routes, cable_ends
from hxalloc._metrics.searched_routes import SearchedRoutes
from hxalloc._network.hyperx import HyperX

MAX_LINKS = 1 << 25
"""Cables in the part of a machine that a job spans. 256x256 and 64x64x64 fit whole."""

_CACHED_SWITCHES = 256


@dataclass(frozen=True)
class Footprint:
    """All that a job's metrics depend on. Jobs of one shape have equal footprints."""

    fabric: HyperX
    switches: tuple[int, ...]
    counts: tuple[int, ...]

    @classmethod
    def of(cls, machine: HyperX, endpoints: ArrayLike) -> Self:
        switches, counts = np.unique(
            np.asarray(endpoints, np.int64) // machine.concentration, return_counts=True
        )
        if len(switches) < 2:
            return cls(HyperX([1]), (0,) * len(switches), tuple(counts.tolist()))
        coordinates = machine.coordinates(switches)
        used = np.zeros((machine.dimensions, max(machine.sides)), bool)
        axes = np.arange(machine.dimensions)
        used[axes, coordinates] = True
        # Minimal paths stay among the coordinates that the job uses, which form a smaller HyperX.
        if not used[axes, machine.coordinates(cable_ends(machine))].all(axis=(1, 2)).any():
            sides, renumbered = used.sum(axis=1), used.cumsum(axis=1)[axes, coordinates] - 1
            machine = HyperX(sides[sides > 1], 1)
            switches = machine.switch_at(renumbered[:, sides > 1])
        return cls(machine, tuple(switches.tolist()), tuple(counts.tolist()))

    def routes(self) -> Routes | None:
        """None if the job needs no link."""
        if len(self.switches) < 2:
            return None
        if self.fabric.wires > MAX_LINKS:
            raise InputError(
                f"the job spans {self.fabric.wires:,} cables, and metrics are limited to "
                f"{MAX_LINKS:,}; use a smaller machine or a more compact job"
            )
        weights = np.zeros(self.fabric.sides)
        weights.put(self.switches, self.counts)
        # The closed form's work doubles with each dimension; a search's grows with the job.
        if self.fabric.failed_cables or 2**self.fabric.dimensions > 64 * len(self.switches):
            return SearchedRoutes(self.fabric, weights)
        return IntactRoutes(self.fabric, weights)


def best_bandwidth(routes: Routes | None, budget: Budget) -> float | None:
    if routes is None:
        return inf
    if not routes.connected:
        return 0.0
    peak = lowest_peak(routes, budget)
    return None if peak is None else tidy(routes.ranks / peak)


def tidy(value: float) -> float:
    """Without the noise of rounding, so that equal placements compare equal."""
    return float(f"{value:.10g}")


def partition_bandwidth(machine: HyperX, endpoints: ArrayLike) -> float | None:
    """PB, under the best split over minimal paths. None if its linear program is too large."""
    footprint = Footprint.of(machine, endpoints)
    if len(footprint.switches) <= _CACHED_SWITCHES:
        return _remembered_bandwidth(footprint)
    return best_bandwidth(footprint.routes(), Budget())


@lru_cache(maxsize=8192)
def _remembered_bandwidth(footprint: Footprint) -> float | None:
    return best_bandwidth(footprint.routes(), Budget())


def bandwidth_even(machine: HyperX, endpoints: ArrayLike) -> float:
    """The bandwidth when each pair splits evenly over its minimal paths."""
    routes = Footprint.of(machine, endpoints).routes()
    if routes is None:
        return inf
    return tidy(routes.ranks / routes.even_peak) if routes.connected else 0.0


def bandwidth_dor(machine: HyperX, endpoints: ArrayLike) -> float:
    """The bandwidth when each pair uses only its dimension-ordered path."""
    routes = Footprint.of(machine, endpoints).routes()
    if routes is None:
        return inf
    return tidy(routes.ranks / routes.dor_peak()) if routes.connected else 0.0

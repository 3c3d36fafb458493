"""Bandwidths of a job: the injection rate at which uniform traffic fills its busiest link.

Each is infinite for a job on one switch, and 0 for one that failed cables have cut in two.
"""

from dataclasses import dataclass
from functools import lru_cache
from math import inf
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from hxalloc._metrics.best_split import Budget, lowest_peak
from hxalloc._metrics.routes import IntactRoutes, Routes
from hxalloc._metrics.searched_routes import SearchedRoutes
from hxalloc._network.fabric import Fabric
from hxalloc._network.hyperx import HyperX
from hxalloc._network.machine import Machine
from hxalloc._network.static_paths import follow_shortest
from hxalloc._network.tables import follow
from hxalloc._support.arrays import Ints
from hxalloc._support.errors import InputError
from hxalloc._support.units import Units

MAX_LINKS = 1 << 25
"""Cables in the part of a machine that a job spans. 256x256 and 64x64x64 fit whole."""

_USUAL_GBPS = Units().link_gbps
_CACHED_SWITCHES = 256
_MOST_ROUTED_PAIRS = 1 << 24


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
        if is_plain and 2**fabric.diameter <= 64 * len(self.switches):
            return IntactRoutes(fabric, weights)
        return SearchedRoutes(fabric, weights, self.link_gbps)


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


def partition_bandwidth(machine: Fabric, endpoints: ArrayLike) -> float | None:
    """PB, under the best split over minimal paths. None if its linear program is too large."""
    footprint = Footprint.of(machine, endpoints)
    if len(footprint.switches) <= _CACHED_SWITCHES:
        return _remembered_bandwidth(footprint)
    return best_bandwidth(footprint.routes(), Budget())


@lru_cache(maxsize=8192)
def _remembered_bandwidth(footprint: Footprint) -> float | None:
    return best_bandwidth(footprint.routes(), Budget())


def bandwidth_even(machine: Fabric, endpoints: ArrayLike) -> float:
    """The bandwidth when each pair splits evenly over its minimal paths."""
    routes = Footprint.of(machine, endpoints).routes()
    if routes is None:
        return inf
    return tidy(routes.ranks / routes.even_peak) if routes.connected else 0.0


def bandwidth_by_endpoint(machine: Machine, endpoints: ArrayLike, seed: int) -> float | None:
    """Under `ecmp`, `d-mod-k` or forwarding tables. None without those, or for a huge job."""
    fabric, targets = machine.topology, np.asarray(endpoints, np.int64)
    is_hashed = machine.routing == "ecmp"
    senders = np.bincount(targets if is_hashed else fabric.switch_of(targets))
    origins, loads = np.flatnonzero(senders), np.zeros(fabric.peers.size)
    if machine.routing in ("ecmp", "d-mod-k"):
        if len(origins) * len(targets) > _MOST_ROUTED_PAIRS:
            return None
        walks = follow_shortest(fabric, origins, targets, seed if is_hashed else None)
    elif machine.tables is not None:
        walks = follow(fabric, machine.tables.ports, origins, targets)
    else:
        return None
    for walk in walks:
        np.add.at(loads, walk.at * fabric.peers.shape[1] + walk.port, senders[walk.origin] * 1.0)
    if fabric.has_own_speeds:
        usual = machine.units.link_gbps
        loads[loads > 0] *= usual / fabric.port_gbps(usual).ravel()[loads > 0]
    return tidy(len(targets) / loads.max()) if loads.any() else inf

"""The metrics of a placement, under uniform traffic among all its adapters."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from math import inf
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from hxalloc._metrics.best_split import Budget, lowest_peak
from hxalloc._metrics.crossings import follow_routes
from hxalloc._metrics.routes import Footprint
from hxalloc._network.adapters import adapters_of
from hxalloc._network.fabric import Fabric
from hxalloc._network.machine import Machine

Convexity = Literal["convex", "weakly-convex", "non-convex"]

_MOST_ROUTED_PAIRS = 1 << 24


@dataclass(frozen=True)
class Metrics:
    """Distances are hops. A bandwidth is the injection rate at which the busiest link fills.

    It is a share of an adapter's link, and infinite on one switch.
    """

    mean_distance: float
    max_distance: int
    convexity: Convexity
    switch_locality: bool
    hull_links: int
    bandwidth_bound: float
    bandwidth: float | None
    """Partition bandwidth. None where its linear program was too large."""
    bandwidth_even: float
    bandwidth_dor: float
    bandwidth_routed: float | None = field(default=None, kw_only=True)
    """Over the machine's own static paths, if it has any: its routing's, or its tables'."""

    @property
    def bandwidth_skipped(self) -> bool:
        return self.bandwidth is None

    @property
    def static_bandwidth(self) -> float:
        """`bandwidth_routed` where that is known, else `bandwidth_dor`."""
        return self.bandwidth_dor if self.bandwidth_routed is None else self.bandwidth_routed

    def to_dict(self) -> dict[str, Any]:
        """For JSON: an unlimited bandwidth is None, and a skipped one is left out."""
        known = {key: value for key, value in vars(self).items() if value is not None}
        fields = {key: None if value == inf else value for key, value in known.items()}
        return {**fields, "bandwidth_skipped": self.bandwidth_skipped}


def measure(machine: Machine | Fabric, endpoints: ArrayLike, seed: int = 1) -> Metrics:
    """Every metric of the job on these nodes. The `seed` is that of `ecmp`."""
    return next(measure_each(machine, [endpoints], seed))


def measure_each(
    machine: Machine | Fabric, jobs: Iterable[ArrayLike], seed: int = 1
) -> Iterator[Metrics]:
    """The metrics of several jobs, whose linear programs share one budget, first come first."""
    whole = machine if isinstance(machine, Machine) else Machine(machine)
    fabric, budget = whole.topology, Budget()
    once = cache(lambda footprint, local: _measure(footprint, local, budget))
    for nodes in jobs:
        adapters = adapters_of(whole, nodes)
        job = adapters if np.size(nodes) > 1 else nodes  # one node needs no fabric
        footprint = Footprint.of(fabric, job, whole.units.link_gbps)
        metrics = once(footprint, _is_local(fabric, adapters))
        is_dor = whole.routing == "dor"
        routed = metrics.bandwidth_dor if is_dor else _routed_bandwidth(whole, job, seed)
        yield replace(metrics, bandwidth_routed=routed)


def _is_local(fabric: Fabric, endpoints: ArrayLike) -> bool:
    switches, counts = np.unique(fabric.switch_of(endpoints), return_counts=True)
    return bool((counts == fabric.endpoint_counts[switches]).all())


def _measure(footprint: Footprint, local: bool, budget: Budget) -> Metrics:
    routes = footprint.routes()
    if routes is None:
        return Metrics(0.0, 0, "convex", local, 0, inf, inf, inf, inf)
    ranks, (hull, capacity) = routes.ranks, routes.hull()
    mean = routes.total_load() / ranks**2
    convexity: Convexity = "convex"
    if not routes.is_convex():
        convexity = "weakly-convex" if routes.is_weakly_convex() else "non-convex"
    best_peak = lowest_peak(routes, budget)
    return Metrics(
        mean_distance=_tidy(mean),
        max_distance=routes.max_distance(),
        convexity=convexity,
        switch_locality=local,
        hull_links=hull,
        bandwidth_bound=_tidy(2 * capacity / (ranks * mean)),
        bandwidth=None if best_peak is None else _tidy(ranks / best_peak),
        bandwidth_even=_tidy(ranks / routes.even_peak()),
        bandwidth_dor=_tidy(ranks / routes.dor_peak()),
    )


def _routed_bandwidth(machine: Machine, endpoints: ArrayLike, seed: int) -> float | None:
    """Under `ecmp`, `d-mod-k` or forwarding tables. None without those, or for a huge job."""
    fabric, targets = machine.topology, np.asarray(endpoints, np.int64)
    is_hashed, is_computed = machine.routing == "ecmp", machine.routing in ("ecmp", "d-mod-k")
    senders = np.bincount(targets if is_hashed else fabric.switch_of(targets))
    origins, tables = np.flatnonzero(senders), None if is_computed else machine.tables
    if not tables and (not is_computed or len(origins) * len(targets) > _MOST_ROUTED_PAIRS):
        return None
    fills = np.zeros(fabric.peers.size)
    for walk, cable, fill in follow_routes(
        fabric, machine.units.link_gbps, tables, origins, targets, seed if is_hashed else None
    ):
        np.add.at(fills, cable, fill * senders[walk.origin])
    return _tidy(len(targets) / fills.max()) if fills.any() else inf


def _tidy(value: float) -> float:
    """Without the noise of rounding, so that equal placements compare equal."""
    return float(f"{value:.10g}")

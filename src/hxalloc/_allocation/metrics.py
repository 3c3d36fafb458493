"""The metrics of a placement, under uniform traffic among its endpoints."""

from dataclasses import dataclass
from math import inf
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from hxalloc._allocation.bandwidth import best_split, routes_of
from hxalloc._allocation.routes import Routes
from hxalloc._topology import HyperX

Convexity = Literal["convex", "weakly-convex", "non-convex"]


@dataclass(frozen=True)
class Metrics:
    """Distances are hops. Bandwidths are flits per cycle and endpoint, infinite on one switch."""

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

    @property
    def bandwidth_skipped(self) -> bool:
        return self.bandwidth is None

    def to_dict(self) -> dict[str, Any]:
        """For JSON: an unlimited bandwidth is None, and a skipped one is left out."""
        known = {key: value for key, value in vars(self).items() if value is not None}
        fields = {key: None if value == inf else value for key, value in known.items()}
        return {**fields, "bandwidth_skipped": self.bandwidth_skipped}


def measure(machine: HyperX, endpoints: ArrayLike) -> Metrics:
    """Every metric of the job on these endpoints."""
    endpoints = np.asarray(endpoints, np.int64)
    switches = len(np.unique(endpoints // machine.concentration))
    local = switches * machine.concentration == len(endpoints)
    routes = routes_of(machine, endpoints)
    if routes is None:
        return Metrics(0.0, 0, "convex", local, 0, inf, inf, inf, inf)
    mean, hull, ranks = routes.mean_distance(), routes.hull_links(), routes.ranks
    if not routes.connected:
        return Metrics(mean, routes.max_distance(), "non-convex", local, hull, 0.0, 0.0, 0.0, 0.0)
    return Metrics(
        mean_distance=mean,
        max_distance=routes.max_distance(),
        convexity=_convexity(routes),
        switch_locality=local,
        hull_links=hull,
        bandwidth_bound=2 * hull / (ranks * mean),
        bandwidth=best_split(routes),
        bandwidth_even=ranks / routes.even_peak,
        bandwidth_dor=ranks / routes.dor_peak(),
    )


def _convexity(routes: Routes) -> Convexity:
    if routes.is_convex():
        return "convex"
    return "weakly-convex" if routes.is_weakly_convex() else "non-convex"

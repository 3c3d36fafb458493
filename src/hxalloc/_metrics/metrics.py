"""The metrics of a placement, under uniform traffic among its endpoints."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from math import inf
from typing import Any, Literal

from numpy.typing import ArrayLike

from hxalloc._metrics.bandwidth import Footprint, best_bandwidth, tidy
from hxalloc._metrics.best_split import Budget
from hxalloc._metrics.routes import Routes
from hxalloc._network.hyperx import HyperX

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
    return measure_all(machine, [endpoints])[0]


def measure_all(machine: HyperX, jobs: Iterable[ArrayLike]) -> list[Metrics]:
    """The metrics of several jobs, whose linear programs share one budget, first come first."""
    budget = Budget()
    once = cache(lambda footprint: _measure(footprint, machine.concentration, budget))
    return [once(Footprint.of(machine, endpoints)) for endpoints in jobs]


def _measure(footprint: Footprint, concentration: int, budget: Budget) -> Metrics:
    local = all(count == concentration for count in footprint.counts)
    routes = footprint.routes()
    if routes is None:
        return Metrics(0.0, 0, "convex", local, 0, inf, inf, inf, inf)
    mean, hull, ranks = routes.mean_distance(), routes.hull_links(), routes.ranks
    if not routes.connected:
        return Metrics(mean, routes.max_distance(), "non-convex", local, hull, 0.0, 0.0, 0.0, 0.0)
    return Metrics(
        mean_distance=tidy(mean),
        max_distance=routes.max_distance(),
        convexity=_convexity(routes),
        switch_locality=local,
        hull_links=hull,
        bandwidth_bound=tidy(2 * hull / (ranks * mean)),
        bandwidth=best_bandwidth(routes, budget),
        bandwidth_even=tidy(ranks / routes.even_peak),
        bandwidth_dor=tidy(ranks / routes.dor_peak()),
    )


def _convexity(routes: Routes) -> Convexity:
    if routes.is_convex():
        return "convex"
    return "weakly-convex" if routes.is_weakly_convex() else "non-convex"

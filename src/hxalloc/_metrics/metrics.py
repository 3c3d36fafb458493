"""The metrics of a placement, under uniform traffic among all its adapters."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from math import inf
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from hxalloc._metrics.bandwidth import Footprint, bandwidth_by_endpoint, best_bandwidth, tidy
from hxalloc._metrics.best_split import Budget
from hxalloc._metrics.routes import Routes
from hxalloc._network.adapters import adapters_of
from hxalloc._network.fabric import Fabric
from hxalloc._network.machine import Machine

Convexity = Literal["convex", "weakly-convex", "non-convex"]


@dataclass(frozen=True)
class Metrics:
    """Distances are hops. Bandwidths are shares of an adapter's link, infinite on one switch."""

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
        routed = metrics.bandwidth_dor if is_dor else bandwidth_by_endpoint(whole, job, seed)
        yield replace(metrics, bandwidth_routed=routed)


def _is_local(fabric: Fabric, endpoints: ArrayLike) -> bool:
    switches, counts = np.unique(fabric.switch_of(endpoints), return_counts=True)
    return bool((counts == fabric.endpoint_counts[switches]).all())


def _measure(footprint: Footprint, local: bool, budget: Budget) -> Metrics:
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
        bandwidth_bound=tidy(2 * routes.hull_capacity() / (ranks * mean)),
        bandwidth=best_bandwidth(routes, budget),
        bandwidth_even=tidy(ranks / routes.even_peak),
        bandwidth_dor=tidy(ranks / routes.dor_peak()),
    )


def _convexity(routes: Routes) -> Convexity:
    if routes.is_convex():
        return "convex"
    return "weakly-convex" if routes.is_weakly_convex() else "non-convex"

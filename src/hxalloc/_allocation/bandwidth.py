"""Bandwidths of a job: the injection rate at which uniform traffic fills its busiest link."""

from math import inf

import numpy as np
from numpy.typing import ArrayLike

from hxalloc._allocation.program import Program
from hxalloc._allocation.routes import IntactRoutes, Routes
from hxalloc._allocation.searched_routes import SearchedRoutes
from hxalloc._topology import HyperX


def routes_of(machine: HyperX, endpoints: ArrayLike) -> Routes | None:
    """The routes among some endpoints; None if they need no link."""
    switches, counts = np.unique(
        np.asarray(endpoints, np.int64) // machine.concentration, return_counts=True
    )
    if len(switches) < 2:
        return None
    coordinates = machine.coordinates(switches)
    used = [np.unique(column) for column in coordinates.T]
    if machine.failed_cables:
        weights = np.bincount(switches, counts, machine.switches).reshape(machine.sides)
        return SearchedRoutes(machine, weights)
    # Minimal paths stay among the coordinates that the job uses, which form a smaller HyperX.
    weights = np.zeros([len(values) for values in used])
    weights[tuple(map(np.searchsorted, used, coordinates.T))] = counts
    weights = weights.squeeze()
    return IntactRoutes(HyperX(weights.shape, 1), weights)


def best_split(routes: Routes) -> float | None:
    if not routes.connected:
        return 0.0
    if routes.even_peak <= routes.peak_floor() * (1 + 1e-9):
        return routes.ranks / routes.even_peak
    program = Program.of(routes, 20_000)
    return None if program is None else routes.ranks / program.solve()


def partition_bandwidth(machine: HyperX, endpoints: ArrayLike) -> float | None:
    """PB: infinite on one switch, and None if the linear program is too large."""
    routes = routes_of(machine, endpoints)
    return inf if routes is None else best_split(routes)


def bandwidth_even(machine: HyperX, endpoints: ArrayLike) -> float:
    routes = routes_of(machine, endpoints)
    if routes is None:
        return inf
    return routes.ranks / routes.even_peak if routes.connected else 0.0


def bandwidth_dor(machine: HyperX, endpoints: ArrayLike) -> float:
    routes = routes_of(machine, endpoints)
    if routes is None:
        return inf
    return routes.ranks / routes.dor_peak() if routes.connected else 0.0

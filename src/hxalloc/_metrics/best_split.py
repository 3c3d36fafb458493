"""The exact peak load of the best split, for as little work as will prove it.

Bottlenecks are usually local. So, after a rough balancing of all pairs, only those on the busiest
links go to the solver. Its prices then either prove the result best for the whole program, or
name the pairs that must be freed too (column generation).
"""

from dataclasses import dataclass

import numpy as np

from hxalloc._metrics.program import SplitProgram
from hxalloc._metrics.routes import Routes
from hxalloc._support.arrays import Flags, Floats

MAX_PATHS = 500_000

_TOLERANCE = 1e-9
_WHOLE_PATHS = 1000
"""A program this small is solved faster than it is balanced."""
_ROUNDS = 80
_FIRST_PATHS = 400
_GROWTH = 4

_COST_PER_LISTED_PATH = 4e-7
_COST_PER_BALANCED_HOP = 2e-8
"""In one round."""
_COST_PER_SOLVE = 0.005
_UNIT_SIZE = 300_000


@dataclass
class Budget:
    """Work left for linear programs, in units of about a second.

    It is counted from sizes and never by the clock, so the same input skips the same programs.
    """

    left: float = 5.0

    def spend(self, cost: float) -> bool:
        affordable = cost <= self.left
        self.left -= cost * affordable
        return affordable


def lowest_peak(routes: Routes, budget: Budget) -> float | None:
    """None if the budget does not cover it."""
    floor = routes.peak_floor()
    if routes.even_peak() <= floor * (1 + _TOLERANCE):
        return floor
    cost_per_path = _ROUNDS * _COST_PER_BALANCED_HOP * routes.fabric.diameter
    max_paths = min(MAX_PATHS, (budget.left - _COST_PER_SOLVE) / cost_per_path)
    if len(routes.switches) * (len(routes.switches) - 1) / 2 > max_paths:
        return None
    program = SplitProgram.of(routes, max_paths)
    budget.spend((max_paths if program is None else len(program.pair)) * _COST_PER_LISTED_PATH)
    return None if program is None else _solve(program, floor, budget)


def _solve(program: SplitProgram, floor: float, budget: Budget) -> float | None:
    whole = len(program.pair) <= _WHOLE_PATHS
    balancing = program.balancing()
    for _ in range(1 if whole else _ROUNDS):
        peak, flows = next(balancing)
        budget.spend(len(program.link) * _COST_PER_BALANCED_HOP)
        if peak <= floor * (1 + _TOLERANCE):
            break
    # Equal prices on the busiest links often prove the split best, and save loading the solver.
    busiest = program.loads(flows) >= peak * (1 - _TOLERANCE)
    floor = max(floor, float(program.shortest(busiest / busiest.sum()) @ program.demands))
    movable = np.full(len(program.demands), whole)
    wanted = _FIRST_PATHS
    while peak > floor * (1 + _TOLERANCE):
        movable = _with_busiest(program, movable, flows, wanted)
        paths = int(movable[program.pair].sum())
        if not budget.spend(_solving_cost(program, paths)):
            return None
        peak, flows, prices = program.resplit(movable, flows, floor)
        if movable.all():
            break
        lengths, shortest = program.lengths(prices), program.shortest(prices)
        # Prices sum to at most 1, so what the traffic must pay bounds every split's peak.
        floor = max(floor, float(shortest @ program.demands))
        movable[program.pair[lengths > shortest[program.pair] + _TOLERANCE]] = True
        wanted = paths * _GROWTH
    return floor if peak <= floor * (1 + _TOLERANCE) else peak


def _with_busiest(program: SplitProgram, movable: Flags, flows: Floats, paths: int) -> Flags:
    """Add the pairs that touch the busiest links, until there are so many paths."""
    if 2 * max(paths, movable[program.pair].sum()) >= len(program.pair):
        return np.ones_like(movable)
    heat = np.where(movable, np.inf, 0)
    np.maximum.at(heat, program.pair[program.path], program.loads(flows)[program.link])
    order = np.argsort(-heat, kind="stable")
    count = np.searchsorted(np.bincount(program.pair)[order].cumsum(), paths) + 1
    movable = movable.copy()
    movable[order[:count]] = True
    return movable


def _solving_cost(program: SplitProgram, paths: int) -> float:
    """Fitted to HiGHS on its hardest programs: sparse jobs, whose paths are long."""
    size = paths * (len(program.link) / len(program.pair)) ** 4
    setup = _COST_PER_SOLVE + len(program.pair) * _COST_PER_LISTED_PATH
    return setup + float((size / _UNIT_SIZE) ** 1.5 * (paths / len(program.pair)) ** 0.5)

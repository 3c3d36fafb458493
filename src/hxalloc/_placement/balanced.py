"""The placer: switch locality first, then bandwidth under the machine's routing."""

from functools import lru_cache
from itertools import islice
from math import inf, prod

import numpy as np
from numpy.random import Generator

from hxalloc._arrays import Ints
from hxalloc._metrics.program import SplitProgram
from hxalloc._metrics.routes import lines_of
from hxalloc._metrics.searched_routes import SearchedRoutes
from hxalloc._network.fabric import Fabric
from hxalloc._network.hyperx import HyperX
from hxalloc._placement.compact import compact
from hxalloc._placement.congestion import AdaptiveCongestion, Congestion, StaticCongestion
from hxalloc._placement.locality import Alternatives
from hxalloc._placement.orders import diagonal_lines
from hxalloc._placement.search import Search
from hxalloc._placement.starts import starts

_SEARCHES = 2
_MAX_SWAPS = 100
_PATIENCE = 30
"""Swaps without a gain. Like `_MAX_SWAPS`, it is shared among the searches."""

_ROUTED_CELLS = 2048
"""Up to this product of the job's switches and the machine's, real detours are worked out."""
_ROUTED_PATHS = 5000
_ROUTED_ROUNDS = 25

_CACHED_SWITCHES = 256


def balanced(
    machine: Fabric, free: Ints, size: int, rng: Generator, *, static_routing: bool = False
) -> Ints:
    """`size` of the `free` endpoints, switch after switch, with the remainder last."""
    free = _on_one_island(machine, np.asarray(free, np.int64), size)
    switches = machine.switch_of(free)
    room = np.bincount(switches, minlength=machine.switches).astype(np.int64)
    if size <= room.max():
        best_fit = np.where(room >= size, room, np.inf).argmin()
        return free[np.flatnonzero(switches == best_fit)[:size]]
    if isinstance(machine, HyperX):
        place = _place if machine.switches > _CACHED_SWITCHES else _remembered
        placement = place(_with_single_cables(machine), room.tobytes(), size, static_routing)
    else:
        placement = compact(machine, room, size)
    position = np.arange(len(free)) - (room.cumsum() - room)[switches]
    taken = np.flatnonzero(position < placement[switches])
    chosen = switches[taken]
    turns = (
        _diagonal_turns(machine)[chosen]
        if isinstance(machine, HyperX) and not static_routing
        else chosen
    )
    return free[taken[np.lexsort((turns, -placement[chosen]))]]


@lru_cache(maxsize=8)
def _with_single_cables(machine: HyperX) -> HyperX:
    return HyperX(machine.sides, machine.concentration, machine.severed.tolist())


@lru_cache(maxsize=8)
def _diagonal_turns(machine: HyperX) -> Ints:
    """Each switch's place in diagonal order.

    Ranks that are close talk at the same time. In this order their switches share no line, so
    that traffic has several minimal paths; in ascending order a full machine would run as rows.
    """
    return diagonal_lines(machine).ravel().argsort()


def _on_one_island(machine: Fabric, free: Ints, size: int) -> Ints:
    """Where failed cables split the machine, keep to the roomiest part if the job fits there."""
    if not machine.is_damaged:
        return free
    island = machine.islands[machine.switch_of(free)]
    together: Ints = free[island == np.bincount(island, minlength=1).argmax()]
    return together if len(together) >= size else free


def _place(machine: HyperX, room: bytes, size: int, static_routing: bool) -> Ints:
    """How many endpoints to take from each switch."""
    options = Alternatives.of(np.frombuffer(room, np.int64), size)
    search = Search(machine, options, _congestion(machine, static_routing))
    if options.main.count == len(options.main.switches) and not options.remainder.count:
        return search.start(options.main.switches)
    steps, found = _steps(machine), {}
    for placement in starts(search, steps, static_routing):
        if _is_unbeatable(machine, placement, static_routing):
            return placement
        found[placement.tobytes()] = placement
    best = sorted(found.values(), key=search.score)[:_SEARCHES]
    routed = machine.failed_cables and machine.switches * np.count_nonzero(best[0]) <= _ROUTED_CELLS
    swaps = min(steps // (4 if routed else 2), _MAX_SWAPS)
    best += [search.improve(each, swaps // len(best), _PATIENCE // len(best)) for each in best]
    best.sort(key=search.score)
    if routed:
        distinct = {each.tobytes(): each for each in best}.values()
        return min(distinct, key=lambda each: _routed_peak(machine, each, static_routing))
    return best[0]


_remembered = lru_cache(maxsize=4096)(_place)


@lru_cache(maxsize=8)
def _congestion(machine: HyperX, static_routing: bool) -> Congestion:
    return StaticCongestion(machine) if static_routing else AdaptiveCongestion(machine)


def _steps(machine: HyperX) -> int:
    """How often one stage of a decision may weigh all switches.

    A stage gets about 7 ms at 512 endpoints and 80 ms at 65,536. The time is reckoned from
    sizes, so that the answer does not depend on the clock.
    """
    microseconds_allowed = 320 * max(machine.endpoints, 512) ** 0.5
    per_switch = machine.degree / 10_000 + machine.dimensions / 125
    per_step = 12 * (machine.dimensions**2 + 1) + machine.switches * per_switch
    return max(int(microseconds_allowed / per_step), 4)


def _is_unbeatable(machine: HyperX, placement: Ints, static_routing: bool) -> bool:
    """Whether the switches differ in every coordinate or, under static routing, in just one."""
    if machine.failed_cables:
        return False
    held = placement.reshape(machine.sides) > 0
    spans = [int(lines_of(held, axis).any(axis=0).sum()) for axis in range(held.ndim)]
    return prod(spans) == max(spans) if static_routing else min(spans) == int(held.sum())


def _routed_peak(machine: HyperX, placement: Ints, static_routing: bool) -> float:
    """The peak load over the real paths. The search's estimates only guess at detours."""
    routes = SearchedRoutes(machine, placement.astype(float))
    if not routes.connected:
        return inf
    if static_routing:
        return routes.dor_peak()
    program = SplitProgram.of(routes, _ROUTED_PATHS)
    if program is None:
        return routes.even_peak
    return min(peak for peak, _ in islice(program.balancing(), _ROUTED_ROUNDS))

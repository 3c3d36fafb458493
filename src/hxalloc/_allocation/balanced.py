"""The placer: switch locality first, then bandwidth under the machine's routing."""

from collections.abc import Iterator
from functools import lru_cache
from math import inf, prod

import numpy as np
from numpy.random import Generator

from hxalloc._allocation import starts
from hxalloc._allocation.congestion import AdaptiveCongestion, Congestion, StaticCongestion
from hxalloc._allocation.locality import Options
from hxalloc._allocation.program import Program
from hxalloc._allocation.routes import lines_of
from hxalloc._allocation.search import Search
from hxalloc._allocation.searched_routes import SearchedRoutes, islands
from hxalloc._topology import HyperX, Ints

_MAX_SWAPS = 100
_PATIENCE = 30
_SEARCHES = 2
_ROUTED_CELLS = 2048
_ROUTED_PATHS = 5000
_CACHED_SWITCHES = 256


def balanced(
    machine: HyperX, free: Ints, size: int, rng: Generator, *, static_routing: bool = False
) -> Ints:
    """`size` of the `free` endpoints, switch after switch, with the remainder last."""
    free = _on_one_island(machine, np.asarray(free, np.int64), size)
    switches = free // machine.concentration
    room = np.bincount(switches, minlength=machine.switches)
    if size <= room.max():
        best_fit = np.where(room >= size, room, np.inf).argmin()
        return free[np.flatnonzero(switches == best_fit)[:size]]
    place = _place if machine.switches > _CACHED_SWITCHES else _remembered
    placement = place(machine, room.tobytes(), size, static_routing)
    position = np.arange(len(free)) - (room.cumsum() - room)[switches]
    taken = np.flatnonzero(position < placement[switches])
    return free[taken[np.argsort(-placement[switches[taken]], kind="stable")]]


def _on_one_island(machine: HyperX, free: Ints, size: int) -> Ints:
    """Where failed cables split the machine, keep to the roomiest part if the job fits there."""
    if not machine.failed_cables:
        return free
    island = islands(machine)[free // machine.concentration]
    together: Ints = free[island == np.bincount(island).argmax()]
    return together if len(together) >= size else free


@lru_cache(maxsize=8)
def _congestion(machine: HyperX, static_routing: bool) -> Congestion:
    return StaticCongestion(machine) if static_routing else AdaptiveCongestion(machine)


def _place(machine: HyperX, room: bytes, size: int, static_routing: bool) -> Ints:
    """How many endpoints to take from each switch."""
    options = Options.of(np.frombuffer(room, np.int64), size)
    search = Search(machine, options, _congestion(machine, static_routing))
    if options.main.count == len(options.main.switches) and not options.remainder.count:
        return search.start(options.main.switches)
    steps = _steps(machine)
    found = {}
    for placement in _starts(search, steps, static_routing):
        if _is_unbeatable(machine, placement, static_routing):
            return placement
        found[placement.tobytes()] = placement
    best = sorted(found.values(), key=search.score)[:_SEARCHES]
    routed = machine.failed_cables and machine.switches * np.count_nonzero(best[0]) <= _ROUTED_CELLS
    swaps = min(steps // (4 if routed else 2), _MAX_SWAPS) // len(best)
    best += [search.improve(each, swaps, _PATIENCE // len(best)) for each in best]
    best.sort(key=search.score)
    if routed:
        distinct = {each.tobytes(): each for each in best}.values()
        return min(distinct, key=lambda each: _routed_peak(machine, each, static_routing))
    return best[0]


def _routed_peak(machine: HyperX, placement: Ints, static_routing: bool) -> float:
    """The peak load over the real paths. The search's estimates only guess at detours."""
    routes = SearchedRoutes(machine, placement.reshape(machine.sides).astype(float))
    if not routes.connected:
        return inf
    if static_routing:
        return routes.dor_peak()
    program = Program.of(routes, _ROUTED_PATHS)
    return routes.even_peak if program is None else program.loads(program.balance(25)).max()


_remembered = lru_cache(maxsize=4096)(_place)


def _steps(machine: HyperX) -> int:
    """How often one stage of a decision may weigh all switches.

    A stage gets about 7 ms at 512 endpoints and 80 ms at 65,536. The time is reckoned from
    sizes, so that the answer does not depend on the computer.
    """
    allowed_microseconds = 320 * max(machine.endpoints, 512) ** 0.5
    per_switch = machine.degree / 10_000 + machine.dimensions / 125
    return max(
        int(allowed_microseconds / (30 * machine.dimensions + machine.switches * per_switch)), 4
    )


def _starts(search: Search, steps: int, static_routing: bool) -> Iterator[Ints]:
    machine, count = search.machine, search.options.main.count
    planar = machine.dimensions == 2
    if planar and not static_routing:
        yield search.complete(starts.matched(search), steps)
    for line in starts.fullest_lines(search):
        # A full line and a few switches more can beat any spread, if the routing adapts.
        crossed = planar and not static_routing and count < sum(machine.sides)
        if len(line) >= count:
            yield search.complete(search.start(line[:0]), steps, among=line)
        elif crossed:
            yield search.complete(search.start(line), steps)
    if planar and static_routing:
        yield search.complete(starts.matched(search), steps)
    for part in starts.fullest_slices(search):
        if len(part) >= count:
            yield search.complete(search.start(part[:0]), steps, among=part)
    yield search.complete(starts.layered(search, steps), steps)


def _is_unbeatable(machine: HyperX, placement: Ints, static_routing: bool) -> bool:
    """Whether the switches differ in every coordinate or, under static routing, in just one."""
    if machine.failed_cables:
        return False
    held = placement.reshape(machine.sides) > 0
    spans = [int(lines_of(held, axis).any(axis=0).sum()) for axis in range(held.ndim)]
    switches = int(held.sum())
    return prod(spans) == max(spans) if static_routing else min(spans) == switches

"""What a run records of the bytes that flows move between nodes."""

from hxalloc._arrays import Record
from hxalloc._models.compiled.elements import at, put
from hxalloc._models.compiled.jit import inlined, stage
from hxalloc._models.flow.engine.fairness import shortest_links
from hxalloc._models.flow.engine.leftovers import path_of
from hxalloc._models.flow.engine.messages import LOCAL_ROUTE
from hxalloc._models.flow.engine.state import World
from hxalloc._models.flow.program import NONE

SAMPLES = 1 << 15
_SAMPLE_SPACING = 1 + 1 / 512
"""Each is at least so much later than the one before the last, so that any run has few."""


@stage
def count_all(world: World) -> None:
    """Bring every flow up to the present."""
    clock = at(world.clock, 0)
    for number in range(clock.flows):
        flow = at(world.flows, number)
        if flow.message != NONE and not flow.is_new and flow.since < clock.now:
            count_progress(world, flow, min(flow.rate * (clock.now - flow.since), flow.left))
            flow.since = clock.now
    is_apart = clock.now > at(world.samples, clock.samples - 2).time * _SAMPLE_SPACING
    clock.samples += is_apart and clock.samples < SAMPLES
    sample = at(world.samples, clock.samples - 1)
    sample.time, sample.moved = clock.now, clock.moved


@inlined
def count_progress(world: World, flow: Record, moved: float) -> None:
    flow.left -= moved
    if flow.route == LOCAL_ROUTE:
        return
    rank, route = at(world.ranks, flow.source), at(world.routes, flow.route)
    job, packets = at(world.jobs, rank.job), moved * flow.packets_per_byte
    at(world.clock, 0).moved += moved
    rank.bytes += moved
    job.bytes += moved
    job.packets += packets
    # The parts that take the even spread, and that take each byte a second of the route's extra.
    even, extra = 1.0, 0.0
    if flow.extra:
        even, extra = 1 - flow.extra / flow.rate, flow.extra / flow.rate / route.extra
    job.hops += packets * (even * route.hops + extra * route.extra_hops)
    job.derouted += packets * (even * route.derouted + extra * route.extra_derouted)
    if world.constants.counts_links:
        _count_links(world, route, rank.job, moved * even / route.shortest, moved * extra)


@stage
def _count_links(world: World, route: Record, job: int, even: float, extra: float) -> None:
    for place in shortest_links(world, route):
        _add(world, place, job, even)
    for number in range(route.shortest + max(route.detours, 0) if extra else 0):
        path = path_of(world, route, number)
        for place in range(path.first, path.stop):
            _add(world, place, job, extra * path.extra)


@inlined
def _add(world: World, place: int, job: int, size: float) -> None:
    index = at(world.path_links, place) * len(world.jobs) + job
    put(world.link_bytes, index, at(world.link_bytes, index) + size)

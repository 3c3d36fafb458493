"""What a run records of the bytes that flows move."""

from hxalloc._models.compiled.elements import at, put
from hxalloc._models.compiled.jit import inlined, stage
from hxalloc._models.flow.engine.blame import watch
from hxalloc._models.flow.engine.routes import tier_paths
from hxalloc._models.flow.engine.state import LOCAL_ROUTE, World
from hxalloc._support.arrays import Record
from hxalloc._workloads.steps import NONE

SAMPLES = 1 << 15
_SAMPLE_SPACING = 1 + 1 / 512
"""Each is at least so much later than the one before the last, so that any run has few."""


@stage
def catch_up(world: World) -> None:
    """Bring every flow up to the present, and drop those that have ended."""
    clock, kept = at(world.clock, 0), 0
    if clock.now > max(clock.next_watch, clock.caught_up):
        watch(world)
    clock.caught_up = clock.now
    for number in range(clock.flows):
        flow = at(world.flows, number)
        if flow.message == NONE:
            continue
        if not flow.is_new:
            move(world, flow, min(flow.rate * (clock.now - flow.since), flow.left))
            flow.slowed += flow.is_slowed * (clock.now - flow.since)
            flow.since = clock.now
        if kept < number:
            put(world.flows, kept, flow)
        kept += 1
    clock.flows = kept
    is_apart = clock.now > at(world.samples, clock.samples - 2).time * _SAMPLE_SPACING
    clock.samples += is_apart and clock.samples < SAMPLES
    sample = at(world.samples, clock.samples - 1)
    sample.time, sample.moved = clock.now, clock.moved


@inlined
def move(world: World, flow: Record, size: float) -> None:
    """What takes the even spread can be counted later, as those paths never change."""
    flow.left -= size
    at(world.clock, 0).moved += size * (flow.route != LOCAL_ROUTE)
    flow.uncounted += size
    if flow.extra and size:
        extra = size * flow.extra / flow.rate
        flow.uncounted -= extra
        _count_extra(world, flow, extra)


@stage
def count_even(world: World, flow: Record) -> None:
    if flow.route == NONE:
        return
    route, size, flow.uncounted = at(world.routes, flow.route), flow.uncounted, 0.0
    _count(world, flow, size, route.hops, route.derouted)
    if len(world.link_bytes):
        _count_path(world, flow, route.first, route.stop, size / route.counts[0])


@inlined
def _count_extra(world: World, flow: Record, size: float) -> None:
    route = at(world.routes, flow.route)
    _count(world, flow, size, route.extra_hops / route.extra, route.extra_derouted / route.extra)
    for tier in range(route.tiers if len(world.link_bytes) else 0):
        for number in tier_paths(route, tier):
            path = at(world.paths, number)
            _count_path(world, flow, path.first, path.stop, size * path.extra / route.extra)


@inlined
def _count(world: World, flow: Record, size: float, hops: float, derouted: float) -> None:
    if flow.route != LOCAL_ROUTE:
        rank, packets = at(world.ranks, flow.source), size * flow.packets_per_byte
        rank.bytes += size
        rank.packets += packets
        rank.hops += packets * hops
        rank.derouted += packets * derouted
    if len(world.link_bytes):
        _count_link(world, flow, flow.way_out, size)
        _count_link(world, flow, flow.way_in, size)


@inlined
def _count_path(world: World, flow: Record, first: int, stop: int, size: float) -> None:
    for place in range(first, stop):
        _count_link(world, flow, at(world.path_links, place), size)


@inlined
def _count_link(world: World, flow: Record, link: int, size: float) -> None:
    index = link * len(world.jobs) + at(world.ranks, flow.source).job
    put(world.link_bytes, index, at(world.link_bytes, index) + size)

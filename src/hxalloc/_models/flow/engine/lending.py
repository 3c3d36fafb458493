"""Under adaptive routing, the flows that their shortest paths hold back get first pick of the rest.

A flow's *due* is the same part of its even share of its adapters as all flows have on average.
What it has above that is lent while those below theirs look for `leftovers`, and then taken back as
far as it still fits. Without this, detours could use only what no other flow wanted.
"""

from math import inf

from hxalloc._models.compiled.elements import at
from hxalloc._models.compiled.jit import inlined, stage
from hxalloc._models.flow.engine.leftovers import adapters_of, even_share, forget_weights, top_up
from hxalloc._models.flow.engine.routes import shortest_links
from hxalloc._models.flow.engine.state import World

_POOR = 0.9
"""Of its due. Nothing is lent unless some flow has less."""


@stage
def adapt(world: World) -> bool:
    """False if the engine must halt."""
    rates = shares = 0.0
    poorest = inf
    for number in range(at(world.clock, 0).flows):
        flow = at(world.flows, number)
        share = even_share(world, flow)
        rates, shares = rates + flow.rate, shares + share
        if at(world.routes, flow.route).is_adaptive:
            poorest = min(poorest, flow.rate / share)
    at(world.clock, 0).adapts = poorest < inf
    if poorest == inf:
        return True
    due = min(rates / shares, 1)
    if poorest >= _POOR * due:
        return top_up(world, inf, 2)
    _lend(world, due)
    if not top_up(world, due, 1):
        return False
    _take_back(world)
    return top_up(world, inf, 1)


@inlined
def _lend(world: World, due: float) -> None:
    for number in range(at(world.clock, 0).flows):
        flow = at(world.flows, number)
        flow.lent = max(flow.rate - due * even_share(world, flow), 0)
        flow.rate -= flow.lent
    _lay_loans(world, 1, 0)


@inlined
def _take_back(world: World) -> None:
    clock = at(world.clock, 0)
    forget_weights(world)
    _lay_loans(world, 0, 1)
    for number in range(clock.busy_routes):
        route = at(world.routes, at(world.busy_routes, number))
        route.granted = 1
        for place in shortest_links(world, route):
            link = at(world.links, at(world.path_links, place))
            route.granted = min(route.granted, link.room / link.weight if link.weight else 1)
    for number in range(clock.flows):
        flow = at(world.flows, number)
        if flow.lent:
            way_out, way_in = adapters_of(world, flow)
            fits = min(way_out.room / way_out.weight, way_in.room / way_in.weight)
            flow.lent *= max(min(fits, at(world.routes, flow.route).granted), 0)
            flow.rate += flow.lent
    _lay_loans(world, -1, 0)


@stage
def _lay_loans(world: World, to_room: int, to_weight: int) -> None:
    """Add what flows have lent to the room or the weight of their links, or take it off."""
    clock = at(world.clock, 0)
    for number in range(clock.flows):
        flow = at(world.flows, number)
        at(world.routes, flow.route).lent += flow.lent
        for link in adapters_of(world, flow):
            link.room += to_room * flow.lent
            link.weight += to_weight * flow.lent
    for number in range(clock.busy_routes):
        route = at(world.routes, at(world.busy_routes, number))
        each, route.lent = route.lent / route.counts[0], 0
        for place in shortest_links(world, route) if each else range(0):
            link = at(world.links, at(world.path_links, place))
            link.room += to_room * each
            link.weight += to_weight * each

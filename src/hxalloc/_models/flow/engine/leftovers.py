"""Adaptive routing: a flow that a cable holds back also takes what its other paths have left.

This goes in rounds, each on one tier of paths. A flow wants its share of what its adapters have
left. Its route claims that of its paths, in proportion to their room. A link with more claims than
room cuts all of them alike, and a path gets what its tightest link grants.
"""

from math import inf

from hxalloc._models.compiled.elements import at, put
from hxalloc._models.compiled.jit import inlined, stage
from hxalloc._models.flow.engine.fairness import busy_link
from hxalloc._models.flow.engine.routes import find_tier, tier_paths
from hxalloc._models.flow.engine.state import TIERS, World
from hxalloc._support.arrays import Record

NEGLIGIBLE = 0.005
"""Of a flow's rate: it does not ask for less."""
_SLIVER = 1e-4


@stage
def top_up(world: World, due: float, rounds: int) -> bool:
    """Up to this part of each flow's `even_share`, in so many rounds a tier.

    False if the engine must halt.
    """
    clock, hungry = at(world.clock, 0), 0
    for number in range(clock.flows):
        put(world.hungry, hungry, number)
        hungry += at(world.routes, at(world.flows, number).route).is_adaptive
    for turn in range(TIERS * rounds):
        hungry, tier = _still_hungry(world, hungry, due), turn // rounds
        if not hungry:
            break
        routes = _add_up_wants(world, hungry, tier)
        if clock.halt:
            return False
        for number in range(routes):
            _claim(world, at(world.routes, at(world.listed_routes, number)), tier)
        for number in range(routes):
            _grant(world, at(world.routes, at(world.listed_routes, number)), tier)
        for number in range(routes):
            _take(world, at(world.routes, at(world.listed_routes, number)), tier)
        for number in range(hungry):
            flow = at(world.flows, at(world.hungry, number))
            more = flow.want * at(world.routes, flow.route).granted
            flow.rate, flow.extra = flow.rate + more, flow.extra + more
            for link in adapters_of(world, flow):
                link.room -= more
    return True


@inlined
def adapters_of(world: World, flow: Record) -> tuple[Record, Record]:
    return at(world.links, flow.way_out), at(world.links, flow.way_in)


@inlined
def even_share(world: World, flow: Record) -> float:
    """Its rate if all the flows of its adapters were alike."""
    way_out, way_in = adapters_of(world, flow)
    return float(flow.weight * min(way_out.even_level, way_in.even_level, flow.ceiling))


@inlined
def forget_weights(world: World) -> None:
    for number in range(at(world.clock, 0).busy_links):
        at(world.links, at(world.busy_links, number)).weight = 0


@inlined
def _still_hungry(world: World, hungry: int, due: float) -> int:
    """Keep those that could send more, and add their weights up on their adapters."""
    kept = 0
    forget_weights(world)
    for number in range(hungry):
        flow = at(world.flows, at(world.hungry, number))
        way_out, way_in = adapters_of(world, flow)
        flow.want = min(flow.weight * flow.ceiling, due * even_share(world, flow)) - flow.rate
        if min(flow.want, way_out.room, way_in.room) > NEGLIGIBLE * flow.rate:
            way_out.weight += flow.weight
            way_in.weight += flow.weight
            put(world.hungry, kept, at(world.hungry, number))
            kept += 1
    return kept


@inlined
def _add_up_wants(world: World, hungry: int, tier: int) -> int:
    """List the routes of these flows, and return how many there are."""
    routes = 0
    for number in range(hungry):
        flow = at(world.flows, at(world.hungry, number))
        route, (way_out, way_in) = at(world.routes, flow.route), adapters_of(world, flow)
        level = min(way_out.room / way_out.weight, way_in.room / way_in.weight)
        flow.want = min(flow.want, flow.weight * level)
        if not route.want:
            if tier == route.tiers and not find_tier(world, flow, route):
                break
            put(world.listed_routes, routes, flow.route)
            routes += 1
        route.want += flow.want
    return routes


@inlined
def _claim(world: World, route: Record, tier: int) -> None:
    total = 0.0
    for number in tier_paths(route, tier):
        path, room = at(world.paths, number), inf
        for place in range(path.first, path.stop):
            room = min(room, busy_link(world, at(world.path_links, place)).room)
        path.claim = room if room > _SLIVER * route.want else 0
        total += path.claim
    share = min(route.want / total, 1)
    for number in tier_paths(route, tier) if total else range(0):
        path = at(world.paths, number)
        path.claim *= share
        for place in range(path.first, path.stop):
            at(world.links, at(world.path_links, place)).weight += path.claim
    route.granted = total
    at(world.clock, 0).work += 2 * route.counts[tier]


@inlined
def _grant(world: World, route: Record, tier: int) -> None:
    for number in tier_paths(route, tier) if route.granted else range(0):
        path, share = at(world.paths, number), 1.0
        for place in range(path.first, path.stop):
            link = at(world.links, at(world.path_links, place))
            share = min(share, link.room / link.weight)
        path.claim = path.claim * share if path.claim else 0


@inlined
def _take(world: World, route: Record, tier: int) -> None:
    if not route.extra:
        route.extra_hops = route.extra_derouted = 0
        for each in range(route.tiers * world.constants.counts_links):
            for number in tier_paths(route, each):
                at(world.paths, number).extra = 0
    granted = 0.0
    for number in tier_paths(route, tier) if route.granted else range(0):
        path = at(world.paths, number)
        granted, path.extra = granted + path.claim, path.extra + path.claim
        route.extra_hops += path.claim * (path.stop - path.first)
        route.extra_derouted += path.claim * (path.stop - path.first > route.distance)
        for place in range(path.first, path.stop):
            at(world.links, at(world.path_links, place)).room -= path.claim
    route.extra, route.granted, route.want = route.extra + granted, granted / route.want, 0

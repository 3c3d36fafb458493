"""Adaptive routing: a flow that a cable holds back also takes what its other paths have left.

This goes in rounds, each on one tier of paths. A flow wants its share of what its adapters have
left. Its route claims that of its paths, in proportion to their room. A link with more claims than
room cuts all of them alike, and a path gets what its tightest link grants.

A flow's *due* is the same part of its even share of its adapters as all flows have on average.
What it has above that is *lent* while those below theirs pick first, and then taken back as far as
it still fits. Without this, detours could use only what no other flow wanted.
"""

from math import inf

from hxalloc._models.compiled.elements import at, put
from hxalloc._models.compiled.jit import inlined, stage
from hxalloc._models.flow.engine.fairness import busy_link, take_from_links, tell_cables
from hxalloc._models.flow.engine.routes import find_tier, tier_paths
from hxalloc._models.flow.engine.state import TIERS, World
from hxalloc._support.arrays import Record

_POOR = 0.9
"""Of its due. Nothing is lent unless some flow has less."""
_NEGLIGIBLE = 0.005
"""Of a flow's rate: it does not ask for less."""
_SLIVER = 1e-4


@inlined
def adapt(world: World) -> None:
    clock, rates, shares, poorest = at(world.clock, 0), 0.0, 0.0, inf
    for number in range(clock.flows):
        flow = at(world.flows, number)
        share = _even_share(world, flow)
        rates, shares = rates + flow.rate, shares + share
        if at(world.routes, flow.route).is_adaptive:
            poorest = min(poorest, flow.rate / share)
    due = min(rates / shares, 1.0)
    if poorest >= _POOR * due:
        _top_up(world, inf, 2)
        return
    for number in range(clock.flows):
        flow = at(world.flows, number)
        flow.lent = max(flow.rate - due * _even_share(world, flow), 0.0)
        flow.rate -= flow.lent
    _lay_loans(world, 0, -1)
    _top_up(world, due, 1)
    if not clock.halt:
        _take_back(world)
        _top_up(world, inf, 1)


@inlined
def _take_back(world: World) -> None:
    clock = at(world.clock, 0)
    _forget_weights(world)
    _lay_loans(world, -1, 0)
    for number in range(clock.busy_routes):
        route = at(world.routes, at(world.busy_routes, number))
        route.granted = _grantable(world, route.first, route.stop)
    for number in range(clock.flows):
        flow = at(world.flows, number)
        if flow.lent:
            fits = min(_adapters_level(world, flow), at(world.routes, flow.route).granted)
            flow.lent *= max(fits, 0.0)
            flow.rate += flow.lent
    _lay_loans(world, 0, 1)


@stage
def _lay_loans(world: World, of_weight: int, of_room: int) -> None:
    """Take so many times what flows have lent from the weight and from the room of their links."""
    for number in range(at(world.clock, 0).flows):
        flow = at(world.flows, number)
        if flow.lent:
            take_from_links(world, flow, of_weight * flow.lent, of_room * flow.lent)
    tell_cables(world)


@stage
def _top_up(world: World, due: float, rounds: int) -> None:
    """Up to this part of each flow's even share, in so many rounds a tier."""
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
            return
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
            at(world.links, flow.way_out).room -= more
            at(world.links, flow.way_in).room -= more


@inlined
def _even_share(world: World, flow: Record) -> float:
    """Its rate if all the flows of its adapters were alike."""
    level = min(at(world.links, flow.way_out).even_level, at(world.links, flow.way_in).even_level)
    return float(flow.weight * min(level, flow.ceiling))


@inlined
def _adapters_level(world: World, flow: Record) -> float:
    """The room that the tighter of the two has for each unit of weight."""
    way_out, way_in = at(world.links, flow.way_out), at(world.links, flow.way_in)
    return float(min(way_out.room / way_out.weight, way_in.room / way_in.weight))


@inlined
def _grantable(world: World, first: int, stop: int) -> float:
    """The part of its claims that the tightest of these cables has room for."""
    share = 1.0
    for place in range(first, stop):
        link = at(world.links, at(world.path_links, place))
        share = min(share, link.room / link.weight if link.weight else 1.0)
    return share


@inlined
def _forget_weights(world: World) -> None:
    for number in range(at(world.clock, 0).busy_links):
        at(world.links, at(world.busy_links, number)).weight = 0


@inlined
def _still_hungry(world: World, hungry: int, due: float) -> int:
    """Keep those that could send more, and add their weights up on their adapters."""
    kept = 0
    _forget_weights(world)
    for number in range(hungry):
        flow = at(world.flows, at(world.hungry, number))
        way_out, way_in = at(world.links, flow.way_out), at(world.links, flow.way_in)
        flow.want = min(flow.weight * flow.ceiling, due * _even_share(world, flow)) - flow.rate
        if min(flow.want, min(way_out.room, way_in.room)) > _NEGLIGIBLE * flow.rate:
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
        route = at(world.routes, flow.route)
        flow.want = min(flow.want, flow.weight * _adapters_level(world, flow))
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
    share = min(route.want / total, 1.0)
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
        path = at(world.paths, number)
        path.claim *= _grantable(world, path.first, path.stop)


@inlined
def _take(world: World, route: Record, tier: int) -> None:
    if not route.extra:
        route.extra_hops = route.extra_derouted = 0
        for each in range(route.tiers if len(world.link_bytes) else 0):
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

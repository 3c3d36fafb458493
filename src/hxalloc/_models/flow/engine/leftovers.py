"""Adaptive routing: a flow that a cable holds back also takes what its other paths have left.

This goes in rounds, the first on the shortest paths alone. Each flow wants its share of what its
adapters have left. Its route claims that of its paths, in proportion to their room. A link with
more claims than room cuts all of them alike, and a path gets what its tightest link grants.
"""

from math import inf

from hxalloc._arrays import Record
from hxalloc._models.compiled.elements import at, put
from hxalloc._models.compiled.jit import inlined, stage
from hxalloc._models.flow.engine.fairness import busy_link
from hxalloc._models.flow.engine.routes import find_detours
from hxalloc._models.flow.engine.state import World
from hxalloc._models.flow.program import NONE

SHORTEST_ROUNDS, ROUNDS = 2, 5
NEGLIGIBLE = 0.005
"""Of a flow's rate: it does not ask for less."""


@stage
def share_leftovers(world: World) -> bool:
    """False if the engine must halt."""
    clock, hungry = at(world.clock, 0), 0
    for number in range(clock.flows):
        put(world.hungry, hungry, number)
        hungry += at(world.routes, at(world.flows, number).route).is_adaptive
    for turn in range(ROUNDS):
        hungry, detours = _still_hungry(world, hungry), turn >= SHORTEST_ROUNDS
        if not hungry:
            break
        if not _add_up_wants(world, hungry, detours):
            return False
        for part in range(3):
            for number in range(clock.busy_routes):
                route = at(world.routes, at(world.busy_routes, number))
                if part == 0:
                    _claim(world, route, detours)
                elif part == 1:
                    _grant(world, route, detours)
                else:
                    _take(world, route, detours)
        for number in range(hungry):
            flow = at(world.flows, at(world.hungry, number))
            more = flow.want * at(world.routes, flow.route).granted
            flow.rate, flow.extra = flow.rate + more, flow.extra + more
            at(world.links, flow.way_out).room -= more
            at(world.links, flow.way_in).room -= more
    return True


@inlined
def _still_hungry(world: World, hungry: int) -> int:
    """Keep those that could send more, and add their weights up on their adapters."""
    clock, kept = at(world.clock, 0), 0
    for number in range(clock.busy_links if hungry else 0):
        at(world.links, at(world.busy_links, number)).weight = 0
    for number in range(hungry):
        flow = at(world.flows, at(world.hungry, number))
        way_out, way_in = at(world.links, flow.way_out), at(world.links, flow.way_in)
        flow.want = flow.weight * flow.ceiling - flow.rate
        if min(flow.want, way_out.room, way_in.room) > NEGLIGIBLE * flow.rate:
            way_out.weight += flow.weight
            way_in.weight += flow.weight
            put(world.hungry, kept, at(world.hungry, number))
            kept += 1
    return kept


@inlined
def _add_up_wants(world: World, hungry: int, detours: bool) -> bool:
    """The busy routes are now those of these flows."""
    clock = at(world.clock, 0)
    clock.busy_routes = 0
    for number in range(hungry):
        flow = at(world.flows, at(world.hungry, number))
        way_out, way_in = at(world.links, flow.way_out), at(world.links, flow.way_in)
        level = min(way_out.room / way_out.weight, way_in.room / way_in.weight)
        flow.want, route = min(flow.want, flow.weight * level), at(world.routes, flow.route)
        if not route.want:
            if detours and route.detours == NONE and not find_detours(world, flow, route):
                return False
            put(world.busy_routes, clock.busy_routes, flow.route)
            clock.busy_routes += 1
        route.want += flow.want
    return True


@inlined
def path_of(world: World, route: Record, number: int) -> Record:
    """Its shortest paths are numbered first, and then its detours."""
    is_shortest = number < route.shortest
    first = route.first_shortest if is_shortest else route.first_detour - route.shortest
    return at(world.paths, first + number)


@inlined
def _claim(world: World, route: Record, detours: bool) -> None:
    count, total = route.shortest + route.detours * detours, 0.0
    for number in range(count):
        path, room = path_of(world, route, number), inf
        for place in range(path.first, path.stop):
            room = min(room, busy_link(world, at(world.path_links, place)).room)
        path.claim = max(room, 0)
        total += path.claim
    for number in range(count):
        path = path_of(world, route, number)
        if path.claim:
            path.claim *= min(route.want / total, 1)
            for place in range(path.first, path.stop):
                at(world.links, at(world.path_links, place)).weight += path.claim
    at(world.clock, 0).work += 3 * count


@inlined
def _grant(world: World, route: Record, detours: bool) -> None:
    for number in range(route.shortest + route.detours * detours):
        path, share = path_of(world, route, number), 1.0
        for place in range(path.first, path.stop if path.claim else path.first):
            link = at(world.links, at(world.path_links, place))
            share = min(share, link.room / link.weight)
        path.claim *= share


@inlined
def _take(world: World, route: Record, detours: bool) -> None:
    if not route.extra:
        route.extra_hops = route.extra_derouted = 0
        for number in range(route.shortest + max(route.detours, 0)):
            path_of(world, route, number).extra = 0
    granted = 0.0
    for number in range(route.shortest + route.detours * detours):
        path = path_of(world, route, number)
        if path.claim:
            granted, path.extra = granted + path.claim, path.extra + path.claim
            route.extra_hops += path.claim * (path.stop - path.first)
            route.extra_derouted += path.claim * (path.stop - path.first > route.distance)
            for place in range(path.first, path.stop):
                at(world.links, at(world.path_links, place)).room -= path.claim
    route.extra, route.granted, route.want = route.extra + granted, granted / route.want, 0

"""Max-min fair rates, with each flow spread evenly over its shortest paths.

All open flows rise together, each at its weight times one *level*. A flow closes when a link that
it uses is full, or at its ceiling. Adapters close theirs first, so a cable that is just as full is
not to blame.
"""

from math import inf

from hxalloc._models.compiled.elements import at, put
from hxalloc._models.compiled.jit import inlined, stage
from hxalloc._models.flow.engine.state import World
from hxalloc._support.arrays import Record
from hxalloc._workloads.steps import NONE

_ROUNDING = 1e-9
_SLACK = 0.25
"""Links fill together if their levels differ by less than this part of the leeway."""


@stage
def share_fairly(world: World) -> None:
    """Afterwards, each busy link's `room` is what it has left."""
    clock = at(world.clock, 0)
    ceiling, highest = _gather(world)
    tight, slack = clock.busy_links, 1 + _SLACK * clock.leeway + _ROUNDING
    for number in range(tight):
        link = at(world.links, at(world.busy_links, number))
        link.even_level = link.speed / link.weight
        at(world.levels, number).link = at(world.busy_links, number)
    while ceiling < inf:
        tight, lowest = _find_levels(world, tight, highest)
        if lowest < ceiling:
            for number in range(tight):
                entry = at(world.levels, number)
                if entry.level <= lowest * slack:
                    _close_users(world, entry.link, entry.level)
        else:
            ceiling = _close_at(world, ceiling)
        tell_cables(world)
    clock.work += clock.entries


@inlined
def _find_levels(world: World, tight: int, highest: float) -> tuple[int, float]:
    """Keep the links that fill below the `highest` ceiling. Returns how many, and the lowest."""
    kept, lowest = 0, inf
    for number in range(tight):
        link = at(world.levels, number).link
        room, weight = at(world.links, link).room, at(world.links, link).weight
        level = max(room, _ROUNDING) / weight if weight > _ROUNDING else inf
        at(world.levels, kept).link, at(world.levels, kept).level = link, level
        kept, lowest = kept + (level * (1 + _ROUNDING) < highest), min(lowest, level)
    return kept, lowest if kept else inf


@inlined
def _gather(world: World) -> tuple[float, float]:
    """List the users of each link. Returns the lowest and the highest ceiling."""
    clock, lowest, highest = at(world.clock, 0), inf, 0.0
    clock.sharing, clock.adapts = clock.sharing + 1, False
    clock.busy_links = clock.busy_routes = clock.entries = 0
    for number in range(clock.flows):
        flow = at(world.flows, number)
        route = at(world.routes, flow.route)
        if route.stamp != clock.sharing:
            route.stamp, route.first_flow, route.weight = clock.sharing, NONE, 0
            route.extra = route.want = 0
            put(world.busy_routes, clock.busy_routes, flow.route)
            clock.busy_routes += 1
            clock.adapts |= route.is_adaptive
        flow.next, route.first_flow = route.first_flow, number
        flow.is_open, flow.extra = True, 0
        route.weight += flow.weight
        _add_user(world, flow.way_out, number, flow.weight)
        _add_user(world, flow.way_in, number, flow.weight)
        lowest, highest = min(lowest, flow.ceiling), max(highest, flow.ceiling)
    for number in range(clock.busy_routes):
        route = at(world.routes, at(world.busy_routes, number))
        weight = route.weight / route.counts[0]
        for place in range(route.first, route.stop):
            _add_user(world, at(world.path_links, place), at(world.busy_routes, number), weight)
    return lowest, highest


@inlined
def busy_link(world: World, number: int) -> Record:
    """A link's figures are from an earlier sharing until it is first looked at."""
    clock, link = at(world.clock, 0), at(world.links, number)
    if link.stamp != clock.sharing:
        link.stamp, link.room, link.weight, link.first_entry = clock.sharing, link.speed, 0, NONE
        put(world.busy_links, clock.busy_links, number)
        clock.busy_links += 1
    return link


@inlined
def _add_user(world: World, number: int, user: int, weight: float) -> None:
    clock, link = at(world.clock, 0), busy_link(world, number)
    entry = at(world.entries, clock.entries)
    entry.user, entry.next, link.first_entry = user, link.first_entry, clock.entries
    link.weight += weight
    clock.entries += 1


@inlined
def _close_users(world: World, link: int, level: float) -> None:
    number = at(world.links, link).first_entry
    while number != NONE:
        user, number = at(world.entries, number).user, at(world.entries, number).next
        if link >= world.constants.cables:
            _close(world, at(world.flows, user), level, False)
            continue
        flow, at(world.routes, user).first_flow = at(world.routes, user).first_flow, NONE
        while flow != NONE:
            _close(world, at(world.flows, flow), level, True)
            flow = at(world.flows, flow).next


@inlined
def _close_at(world: World, ceiling: float) -> float:
    """Close the flows that have this ceiling, and return the next."""
    following = inf
    for number in range(at(world.clock, 0).flows):
        flow = at(world.flows, number)
        if flow.ceiling <= ceiling:
            _close(world, flow, ceiling, False)
        elif flow.is_open:
            following = min(following, flow.ceiling)
    return following


@inlined
def _close(world: World, flow: Record, level: float, by_cable: bool) -> None:
    if flow.is_open:
        flow.is_open, flow.rate = False, flow.weight * min(level, flow.ceiling)
        flow.is_slowed = by_cable & (level * (1 + _ROUNDING) < flow.ceiling)
        take_from_links(world, flow, flow.weight, flow.rate)


@inlined
def take_from_links(world: World, flow: Record, weight: float, room: float) -> None:
    """Its cables hear of it from `tell_cables`, and then of all the flows of its route at once."""
    clock, route = at(world.clock, 0), at(world.routes, flow.route)
    _take(at(world.links, flow.way_out), weight, room)
    _take(at(world.links, flow.way_in), weight, room)
    if not (route.untold_weight or route.untold_room):
        put(world.listed_routes, clock.listed_routes, flow.route)
        clock.listed_routes += 1
    route.untold_weight += weight
    route.untold_room += room


@inlined
def _take(link: Record, weight: float, room: float) -> None:
    link.weight -= weight
    link.room -= room


@stage
def tell_cables(world: World) -> None:
    clock = at(world.clock, 0)
    for number in range(clock.listed_routes):
        route = at(world.routes, at(world.listed_routes, number))
        weight, room = route.untold_weight / route.counts[0], route.untold_room / route.counts[0]
        for place in range(route.first, route.stop):
            _take(at(world.links, at(world.path_links, place)), weight, room)
        route.untold_weight = route.untold_room = 0
    clock.listed_routes = 0

"""The paths of a flow, found by asking the routing at each switch as a packet would.

Its *shortest* paths take only the cheapest offers. A *detour* is a dearer one. Where a tier has too
many paths, or the routing draws lots, an even sample stands for them.
"""

from hxalloc._models.compiled.chance import below, draw
from hxalloc._models.compiled.elements import at, call_routing, put, read_byte
from hxalloc._models.compiled.jit import inlined, stage
from hxalloc._models.flow.engine.state import TIERS, Halt, World
from hxalloc._models.hop import MAX_HOPS, Fault
from hxalloc._network.fabric import MAX_ENDPOINTS
from hxalloc._support.arrays import Record
from hxalloc._workloads.steps import NONE
from hxalloc.routing import _MAX_OFFERS

MOST_SHORTEST, MOST_DETOURS, MOST_DRAWS = 128, 32, 64
FULL_PORT = 1 << 20
"""What a routing that reads occupancy sees on the shortest paths, when asked for detours."""
_NOT_OFFERED = 1 << 62


@inlined
def find_routes(world: World) -> None:
    """For the flows that have none."""
    clock, read = at(world.clock, 0), world.constants.endpoints_read
    for number in range(clock.flows):
        flow = at(world.flows, number)
        if flow.route != NONE:
            continue
        source, target = _ends(world, flow)
        key = (source if read > 1 else at(world.endpoint_switches, source)) * MAX_ENDPOINTS
        key += target if read else at(world.endpoint_switches, target)
        slots, mask = world.route_slots, len(world.route_slots) - 1
        slot = draw(0, key) & mask
        while at(slots, slot) and at(world.routes, at(slots, slot)).key != key:
            slot = slot + 1 & mask
        if not at(slots, slot):
            if not _add_route(world, flow, key):
                return
            put(slots, slot, clock.routes - 1)
        flow.route = at(slots, slot)


@inlined
def _ends(world: World, flow: Record) -> tuple[int, int]:
    """Its endpoints."""
    first = world.constants.cables
    return flow.way_out - first, flow.way_in - first - world.constants.endpoints


@inlined
def _add_route(world: World, flow: Record, key: int) -> bool:
    clock, hop = at(world.clock, 0), at(world.hop, 0)
    route = at(world.routes, clock.routes)
    route.key, route.first = key, clock.path_links
    if not find_tier(world, flow, route):
        return False
    clock.routes, route.stop = clock.routes + 1, clock.path_links
    route.distance = _distance(world, hop.source_switch, hop.target_switch)
    for number in tier_paths(route, 0):
        path, share = at(world.paths, number), 1 / route.counts[0]
        route.hops += (path.stop - path.first) * share
        route.derouted += (path.stop - path.first > route.distance) * share
    for place in range(route.first, route.stop):
        route.delay += at(world.delays, at(world.path_links, place)) / route.counts[0]
    return True


@inlined
def _distance(world: World, one: int, other: int) -> int:
    hop, unaligned = at(world.hop, 0), 0
    if not hop._on_grid:
        return int(read_byte(hop._hops[0], one * hop._hops[2] + other))
    for dimension in range(hop.dimensions):
        here = at(world.coordinates, one * hop.dimensions + dimension)
        unaligned += here != at(world.coordinates, other * hop.dimensions + dimension)
    return unaligned


@inlined
def tier_paths(route: Record, tier: int) -> range:
    return range(route.first_paths[tier], route.first_paths[tier] + route.counts[tier])


@stage
def find_tier(world: World, flow: Record, route: Record) -> bool:
    """The route's next, depth first. False if the engine must halt.

    The travellers share the budget of the first. The last element holds the one that goes on.
    """
    clock, hop = at(world.clock, 0), at(world.hop, 0)
    has_links = clock.path_links + MOST_SHORTEST * MAX_HOPS <= len(world.path_links)
    has_paths = clock.paths + MOST_SHORTEST <= len(world.paths)
    if not (has_links and has_paths and clock.routes + 1 < len(world.routes)):
        clock.halt = Halt.NEEDS_ROUTES
        return False
    hop.source_endpoint, hop.target_endpoint = _ends(world, flow)
    source = hop.source_switch = at(world.endpoint_switches, hop.source_endpoint)
    target = hop.target_switch = at(world.endpoint_switches, hop.target_endpoint)
    for dimension in range(hop.dimensions):
        hop.source[dimension] = at(world.coordinates, source * hop.dimensions + dimension)
        hop.target[dimension] = at(world.coordinates, target * hop.dimensions + dimension)
    first, waiting = at(world.travellers, 0), 1
    first.switch, first.link, first.hops, first.state = source, NONE, 0, 0
    first.budget = MOST_DETOURS if route.tiers else MOST_SHORTEST
    first.random, first.has_drawn = draw(world.constants.seed + route.tiers, route.key), False
    first.detours, route.first_paths[route.tiers] = 0, clock.paths
    while waiting and not clock.halt:
        waiting -= 1
        put(world.travellers, MOST_SHORTEST, at(world.travellers, waiting))
        traveller = at(world.travellers, MOST_SHORTEST)
        put(world.trail, traveller.hops, traveller.link)
        if traveller.switch != target:
            waiting = _go_on(world, route, traveller, waiting)
        elif traveller.detours >= route.tiers:
            _add_path(world, traveller.hops)
    route.counts[route.tiers] = clock.paths - route.first_paths[route.tiers]
    route.tiers += 1
    return not clock.halt


@inlined
def _add_path(world: World, hops: int) -> None:
    clock = at(world.clock, 0)
    path = at(world.paths, clock.paths)
    path.first, path.stop, path.extra = clock.path_links, clock.path_links + hops, 0
    for hop in range(hops):
        put(world.path_links, path.first + hop, at(world.trail, hop + 1))
    clock.paths, clock.path_links = clock.paths + 1, path.stop


@inlined
def _go_on(world: World, route: Record, traveller: Record, waiting: int) -> int:
    """Add the travellers that come of this one. Returns how many are then waiting."""
    hop, ports = at(world.hop, 0), world.constants.ports
    is_pressed = world.constants.reads_occupancy and traveller.hops == 0 and route.tiers > 0
    _ask_routing(world, route, traveller, is_pressed)
    if hop._random != traveller.random & 0xFFFFFFFF and not traveller.has_drawn:
        # Evenly spaced numbers give evenly spaced lots.
        draws = min(traveller.budget, MOST_DRAWS)
        for turn in range(draws):
            put(world.travellers, waiting + turn, traveller)
            copy = at(world.travellers, waiting + turn)
            copy.budget, copy.has_drawn = 1, True
            copy.random += turn * ((1 << 32) // draws)
        return waiting + int(draws)

    choices, cheapest = _read_offers(world, traveller.switch)
    usable, forks, first = 0, False, traveller.switch * ports
    one_peer = at(world.peers, first + at(world.choices, 0)) if choices else NONE
    for place in range(choices):
        port = at(world.choices, place)
        forks |= at(world.peers, first + port) != one_peer  # parallel cables are one way
        if at(world.penalties, port) == cheapest or _may_detour(world, route, traveller, port):
            put(world.choices, usable, port)
            usable += 1
    route.is_adaptive |= (forks and not traveller.has_drawn) or world.constants.reads_occupancy
    taken, lot = min(usable, traveller.budget), draw(traveller.random, traveller.switch)
    for turn in range(taken):
        port = at(world.choices, (below(lot, usable) + turn * usable // taken) % usable)
        put(world.travellers, waiting + turn, traveller)
        child, link = at(world.travellers, waiting + turn), first + port
        child.switch, child.link, child.hops = at(world.peers, link), link, traveller.hops + 1
        child.state, child.random = hop.state, draw(lot, port)
        child.budget = traveller.budget // taken
        child.detours += is_pressed or at(world.penalties, port) > cheapest
    return int(waiting + taken)


@inlined
def _may_detour(world: World, route: Record, traveller: Record, port: int) -> bool:
    """A second one is of no use if the switch before has a cable to where it leads."""
    if traveller.detours == 0:
        return bool(route.tiers > 0)
    ports = world.constants.ports
    before, reached = traveller.link // ports, at(world.peers, traveller.switch * ports + port)
    return bool(route.tiers == TIERS - 1 and _distance(world, before, reached) > 1)


@inlined
def _ask_routing(world: World, route: Record, traveller: Record, is_pressed: bool) -> None:
    hop, ports = at(world.hop, 0), world.constants.ports
    hop.switch, hop.hops, hop.state = traveller.switch, traveller.hops, traveller.state
    hop.entry_dimension = at(world.port_dimensions, traveller.link % ports) if hop.hops else -1
    for dimension in range(hop.dimensions):
        hop.here[dimension] = at(world.coordinates, hop.switch * hop.dimensions + dimension)
    hop._random, hop._offered = traveller.random & 0xFFFFFFFF, 0
    if world.constants.reads_occupancy:
        for port in range(ports):
            hop._occupancy[port] = 0
        for number in tier_paths(route, 0) if is_pressed else range(0):
            path = at(world.paths, number)
            hop._occupancy[at(world.path_links, path.first) % ports] = FULL_PORT
    call_routing(world.constants.routing, hop)
    at(world.clock, 0).work += 4


@inlined
def _read_offers(world: World, switch: int) -> tuple[int, int]:
    """List the live ports on offer, with their penalties. Returns how many, and the least."""
    clock, hop, ports = at(world.clock, 0), at(world.hop, 0), world.constants.ports
    count, cheapest = 0, _NOT_OFFERED
    for port in range(ports):
        put(world.penalties, port, _NOT_OFFERED)
    for number in range(hop._offered if hop._offered <= _MAX_OFFERS else 0):
        first, stop = hop._offers[number, 0], hop._offers[number, 1]
        penalty = hop._offers[number, 3]
        if not 0 <= first < stop <= ports or not 0 <= penalty < _NOT_OFFERED:
            clock.halt = Fault.BAD_CANDIDATE
            return 0, 0
        for port in range(first, stop):
            if at(world.peers, switch * ports + port) >= 0:
                if at(world.penalties, port) == _NOT_OFFERED:
                    put(world.choices, count, port)
                    count += 1
                put(world.penalties, port, min(at(world.penalties, port), penalty))
                cheapest = min(cheapest, penalty)
    if hop.hops >= MAX_HOPS:
        clock.halt = Fault.TOO_MANY_HOPS
    elif not count:
        clock.halt = Fault.BAD_CANDIDATE if hop._offered > _MAX_OFFERS else Fault.NO_CANDIDATE
    return count, cheapest

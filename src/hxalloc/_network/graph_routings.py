"""The built-in routings for any connected fabric. A hop's class is the number of hops made."""

from typing import Any

from hxalloc.routing import (
    Hop,
    _byte_at,
    _in_registers,
    _int_at,
    hops_after,
    hops_between,
    offer_dor,
    offer_port,
    offer_ports,
    offer_shortest,
    peer,
    port_occupancy,
    random_switch,
    table_port,
    target_slot,
)

DIRECT = -1


def minimal(hop: Hop) -> None:
    offer_shortest(hop, hop.target_switch, hop.hops, 0)


def omni_war(hop: Hop) -> None:
    """A deroute keeps the distance to the target, and is allowed while the route stays short."""
    here, target = hop.switch, hop.target_switch
    left = hops_between(hop, here, target)
    longest = min(hop.classes, hops_between(hop, hop.source_switch, target) + hop.max_deroutes)
    farthest = left if hop.hops + 1 + left <= longest else left - 1
    distances, columns = _in_registers(hop._hops), _in_registers(hop._columns)
    first, before = 0, left  # a run of ports that lead equally far
    for port in range(hop.ports):
        after = _byte_at(distances, target, _int_at(columns, here, port))  # `hops_after`, faster
        if after != before:
            if before <= farthest:
                offer_ports(hop, first, port, hop.hops, hop.deroute_penalty * (before == left))
            first, before = port, after
    if before <= farthest:
        offer_ports(hop, first, hop.ports, hop.hops, hop.deroute_penalty * (before == left))


def dor(hop: Hop) -> None:
    offer_dor(hop, hop.target_switch, hop.hops)


def tables(hop: Hop) -> None:
    offer_port(hop, table_port(hop), hop.hops, 0)


def offer_one_shortest(hop: Hop, number: int) -> int:
    """Offer the shortest way with this number, modulo their count. Returns the number's rest.

    That keeps the digit which chose among parallel cables.
    """
    left, ways = hops_between(hop, hop.switch, hop.target_switch), 0
    for port in range(hop.ports):
        ways += hops_after(hop, port, hop.target_switch) < left
    port, skipped = -1, -1
    while skipped < number % ways:
        port += 1
        skipped += hops_after(hop, port, hop.target_switch) < left
    offer_port(hop, port, hop.hops, 0)
    parallel = 0
    for other in range(hop.ports):
        parallel += peer(hop, other) == peer(hop, port)
    return number // ways * parallel + number % parallel


def d_mod_k(hop: Hop) -> None:
    """Each step up takes one digit off the target's number. The state is what is left of it.

    Targets that parallel cables part on the way up must stay apart on the way down.
    """
    is_at_an_end = hop.hops == 0 or hops_between(hop, hop.switch, hop.target_switch) == 1
    hop.state = offer_one_shortest(hop, target_slot(hop) if is_at_an_end else hop.state)


def scrambled(number: int) -> int:
    """31 bits, each of which depends on all of the number's lowest 31."""
    for _ in range(3):
        number = (number ^ number >> 15) * 0x2C1B3C6D & 0x7FFFFFFF
    return number ^ number >> 16


def ecmp_number(seed: int, switch: Any, source: Any, target: Any) -> Any:
    """Only arithmetic, so that NumPy can run it on many pairs of endpoints."""
    at_switch = scrambled(scrambled(seed & 0x7FFFFFFF) ^ switch)
    return scrambled(scrambled(at_switch ^ source) ^ target)


def ecmp(hop: Hop) -> None:
    number = ecmp_number(hop.seed, hop.switch, hop.source_endpoint, hop.target_endpoint)
    offer_one_shortest(hop, number)


def offer_next_leg(hop: Hop) -> None:
    """The state is the switch to pass through, and DIRECT once the packet has been there."""
    if hop.state == hop.switch:
        hop.state = DIRECT
    offer_shortest(hop, hop.target_switch if hop.state == DIRECT else hop.state, hop.hops, 0)


def valiant(hop: Hop) -> None:
    if hop.hops == 0:
        hop.state = random_switch(hop)
    offer_next_leg(hop)


def shortest_queue(hop: Hop, switch: int) -> int:
    """The least occupancy among the ports that lead nearer to another switch."""
    left, least = hops_between(hop, hop.switch, switch), -1
    for port in range(hop.ports):
        if hops_after(hop, port, switch) < left:
            flits = port_occupancy(hop, port)
            least = flits if least < 0 else min(least, flits)
    return least


def ugal(hop: Hop) -> None:
    """Go round by a random switch if, judged by the source's queues, that is clearly quicker."""
    if hop.hops == 0:
        here, via, target = hop.switch, random_switch(hop), hop.target_switch
        straight = shortest_queue(hop, target) * hops_between(hop, here, target)
        length = hops_between(hop, here, via) + hops_between(hop, via, target)
        detour = shortest_queue(hop, via) * length + hop.deroute_penalty
        hop.state = via if detour < straight else DIRECT
    offer_next_leg(hop)

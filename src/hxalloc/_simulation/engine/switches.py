"""One tick of a group of switches: every head weighs its candidates, and each VC picks an asker.

Blocked heads never sleep. Weighing one is a vector addition and a minimum, which is cheaper than
working out when to wake it, and it leaves nothing approximate.
"""

from hxalloc._simulation.engine import lookahead
from hxalloc._simulation.engine.calendar import pack, unpack
from hxalloc._simulation.engine.chance import draw
from hxalloc._simulation.engine.grants import add_grant
from hxalloc._simulation.engine.heads import first_block, offer_count, offer_slots, remove_head
from hxalloc._simulation.engine.jit import inlined
from hxalloc._simulation.engine.lanes import (
    Lanes,
    capped_sum,
    count_bits,
    either,
    equal_lanes,
    first_bit,
    load,
    load_from,
    lowest,
    minimum,
)
from hxalloc._simulation.engine.occupancy import port_gauges, weigh_block
from hxalloc._simulation.engine.state import Now, Record, Sim, at, put
from hxalloc._simulation.slots import BLOCK

GROUP_BLOCKS = 64
"""The most in a group, unless one switch has more."""


@inlined
def allocate(sim: Sim, now: Now, group: int) -> None:
    """Add this tick's winners to `sim.scratch.grants`."""
    _weigh_blocks(sim, now, group)
    # Two copies, so that the usual case is compiled without its loops over offers.
    if sim.model.offers_per_head == 1:
        _match(sim, now, group, 1)
    else:
        _match(sim, now, group, sim.model.offers_per_head)


@inlined
def _weigh_blocks(sim: Sim, now: Now, group: int) -> None:
    model, first = sim.model, first_block(sim, group)
    stop = min(first_block(sim, group + 1), model.stop_switch * model.blocks)
    for start in range(first, stop, GROUP_BLOCKS):
        wanted = _wanted_blocks(sim, start, stop)
        while wanted:
            block = start + first_bit(wanted)
            wanted &= wanted - 1
            if model.looks_ahead:
                lookahead.block(sim, block)
                weigh_block(sim, now, block, (block - first) * model.block_rows, True)
            else:
                weigh_block(sim, now, block, (block - first) * model.block_rows, False)


@inlined
def _wanted_blocks(sim: Sim, first: int, stop: int) -> int:
    """A bit for each of the next 64 that some head has an offer for."""
    unwanted = 0
    for place in range(0, GROUP_BLOCKS, BLOCK):
        unwanted |= equal_lanes(load_from(sim.state.block_offers, first + place), 0) << place
    return ~unwanted if stop - first >= GROUP_BLOCKS else ~unwanted & (1 << stop - first) - 1


@inlined
def _match(sim: Sim, now: Now, group: int, offers_per_head: int) -> None:
    model, best_tickets = sim.model, sim.scratch.best_tickets
    asking, first_link = _find_askers(sim, group, offers_per_head), first_block(sim, group) * BLOCK
    for index in range(asking):
        request = at(sim.scratch.requests, index)
        entry = at(sim.state.heads, request.head).entry
        ticket = request.ticket = draw(now.key, unpack(entry)[0])
        link, vc = _choose_output(sim, request, first_link, offers_per_head)
        request.link, request.vc, output = link, vc, link * model.vcs + vc
        put(best_tickets, output, max(at(best_tickets, output), ticket))
    # Backwards, since removing a head moves a later one.
    for index in range(asking - 1, -1, -1):
        request = at(sim.scratch.requests, index)
        output = request.link * model.vcs + request.vc
        if request.ticket == at(best_tickets, output):
            put(best_tickets, output, -1)
            link, vc, slot = first_link + request.link, int(request.vc), request.head
            add_grant(sim, at(sim.state.heads, slot).entry, link, vc, port_gauges(sim, link, vc))
            remove_head(sim, group, slot, offers_per_head)


@inlined
def _weights(sim: Sim, offer: int, row: int) -> Lanes:
    return capped_sum(load(sim.state.penalties, offer), load(sim.scratch.weights, row))


@inlined
def _find_askers(sim: Sim, group: int, offers_per_head: int) -> int:
    """Open a request for each head that has a free candidate among its lightest."""
    asking, count = 0, at(sim.state.head_counts, group)
    sim.state.clock[0].work += count
    for slot in range(group * sim.model.head_room, group * sim.model.head_room + count):
        first = slot * offers_per_head
        weights = _weights(sim, first, at(sim.state.offers, first).row)
        for offer in range(first + 1, first + offer_slots(sim, slot, offers_per_head)):
            weights = minimum(weights, _weights(sim, offer, at(sim.state.offers, offer).row))
        lightest = lowest(weights)
        # Written either way, because a branch here could not be predicted.
        request = at(sim.scratch.requests, asking)
        request.head, request.weight = slot, lightest
        asking += ~lightest & 1
    return asking


@inlined
def _lightest_ports(sim: Sim, request: Record, offer: int, vc: int) -> int:
    row = at(sim.state.offers, offer).block * sim.model.block_rows + vc
    return int(equal_lanes(_weights(sim, offer, row), request.weight))


@inlined
def _choose_output(
    sim: Sim, request: Record, first_link: int, offers_per_head: int
) -> tuple[int, int]:
    """One of the head's lightest candidates: a link, counted within the group, and its VC."""
    first, ties, chosen = request.head * offers_per_head, 0, 0
    for index in range(first, first + offer_count(sim, request.head, offers_per_head)):
        offer = at(sim.state.offers, index)
        vcs = at(sim.tables.vc_classes, offer.vc_class)
        for vc in range(vcs.first, vcs.stop):
            ports = _lightest_ports(sim, request, index, vc)
            ties += count_bits(ports)
            link = offer.block * BLOCK + first_bit(ports | 1 << BLOCK)
            chosen = either(ports != 0, pack(link, vc), chosen)
    return unpack(chosen if ties == 1 else _draw_lots(sim, request, first_link, offers_per_head))


@inlined
def _draw_lots(sim: Sim, request: Record, first_link: int, offers_per_head: int) -> int:
    model, first, best_lot, chosen = sim.model, request.head * offers_per_head, -1, 0
    port_0 = at(sim.state.heads, request.head).switch * model.blocks * BLOCK - first_link
    for index in range(first, first + offer_count(sim, request.head, offers_per_head)):
        offer = at(sim.state.offers, index)
        vcs = at(sim.tables.vc_classes, offer.vc_class)
        for vc in range(vcs.first, vcs.stop):
            ports = _lightest_ports(sim, request, index, vc)
            while ports:
                link = offer.block * BLOCK + first_bit(ports)
                ports &= ports - 1
                lot = draw(request.ticket, (link - port_0) * model.vcs + vc)
                best_lot, chosen = (
                    max(lot, best_lot),
                    either(lot > best_lot, pack(link, vc), chosen),
                )
    return chosen

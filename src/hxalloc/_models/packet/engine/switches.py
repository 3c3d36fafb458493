"""One tick of a group of switches: every head weighs its candidates, and each VC picks an asker.

Blocked heads never sleep. Weighing one is a vector addition and a minimum, which is cheaper than
working out when to wake it, and it leaves nothing approximate.
"""

from hxalloc._models.compiled.chance import draw
from hxalloc._models.compiled.elements import at, put
from hxalloc._models.compiled.jit import inlined
from hxalloc._models.packet.constants import BLOCK
from hxalloc._models.packet.engine import lookahead
from hxalloc._models.packet.engine.calendar import unpack
from hxalloc._models.packet.engine.grants import add_grant
from hxalloc._models.packet.engine.heads import (
    first_block,
    group_of,
    offer_count,
    offer_slots,
    remove_head,
)
from hxalloc._models.packet.engine.lanes import (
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
from hxalloc._models.packet.engine.occupancy import USUAL_VCS, port_gauges, weigh_block
from hxalloc._models.packet.engine.state import Now, Sim, block_of, lane_of, link_of

WORD = 64
"""Blocks and heads are picked out so many at a time, as bits. A group has about as many blocks."""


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
    for start in range(first, stop, WORD):
        size = min(stop - start, WORD)
        wanted = _wanted_blocks(sim, start) & _first_bits(size)
        coming = _wanted_blocks(sim, start + size) & _first_bits(size) if model.looks_ahead else 0
        while wanted:
            block = start + first_bit(wanted)
            wanted &= wanted - 1
            coming = lookahead.block(sim, start + size, coming)
            if model.vcs == USUAL_VCS:
                weigh_block(sim, now, block, block - first, USUAL_VCS)
            else:
                weigh_block(sim, now, block, block - first, model.vcs)
        while coming:
            coming = lookahead.block(sim, start + size, coming)


@inlined
def _first_bits(count: int) -> int:
    return -1 if count >= WORD else (1 << count) - 1


@inlined
def _wanted_blocks(sim: Sim, first: int) -> int:
    """A bit for each that some head has an offer for."""
    unwanted = 0
    for place in range(0, WORD, BLOCK):
        unwanted |= equal_lanes(load_from(sim.state.block_offers, first + place), 0) << place
    return ~unwanted


@inlined
def _weights(sim: Sim, offer: int, first: int) -> Lanes:
    return capped_sum(load(sim.state.penalties, offer), load_from(sim.scratch.weights, first))


@inlined
def _weigh_heads(sim: Sim, first_slot: int, count: int, offers_per_head: int) -> int:
    """Note the weight of each head's lightest candidate. Returns a bit for each that can go."""
    blocked = 0
    for index in range(count):
        slot = first_slot + index
        first = slot * offers_per_head
        if sim.model.looks_ahead:
            lookahead.head(sim, slot + sim.model.head_room)
        weights = _weights(sim, first, at(sim.state.offers, first).weights)
        for offer in range(first + 1, first + offer_slots(sim, slot, offers_per_head)):
            weights = minimum(weights, _weights(sim, offer, at(sim.state.offers, offer).weights))
        put(sim.scratch.lightest, index, lowest(weights))
        blocked |= (lowest(weights) & 1) << index
    return ~blocked & _first_bits(count)


@inlined
def _match(sim: Sim, now: Now, group: int, offers_per_head: int) -> None:
    first_slot, count = group * sim.model.head_room, at(sim.state.head_counts, group)
    sim.state.clock[0].work += count
    asking, best_tickets = 0, sim.scratch.best_tickets
    for start in range(0, count, WORD):
        free = _weigh_heads(sim, first_slot + start, min(count - start, WORD), offers_per_head)
        while free:
            index = first_bit(free)
            free &= free - 1
            slot, weight = first_slot + start + index, at(sim.scratch.lightest, index)
            ticket = draw(now.key, unpack(at(sim.state.heads, slot).entry)[0])
            output = _choose_output(sim, slot, weight, ticket, offers_per_head)
            put(best_tickets, output, max(at(best_tickets, output), ticket))
            request = at(sim.scratch.requests, asking)
            request.head, request.ticket, request.output = slot, ticket, output
            asking += 1
    # Backwards, since removing a head moves a later one.
    for index in range(asking - 1, -1, -1):
        request = at(sim.scratch.requests, index)
        if request.ticket == at(best_tickets, request.output):
            put(best_tickets, request.output, -1)
            _grant(sim, group, at(sim.state.heads, request.head).entry, request.output)
            remove_head(sim, group, request.head, offers_per_head)


@inlined
def _grant(sim: Sim, group: int, entry: int, output: int) -> None:
    row = block_of(output)
    place = link_of(sim, row)  # rows are to blocks as channels are to links
    link = (first_block(sim, group) + place) * BLOCK + lane_of(output)
    vc = row - place * sim.model.vcs
    add_grant(sim, entry, link, vc, port_gauges(sim, link, vc))
    if not sim.model.looks_ahead:  # there, it would be too soon
        lookahead.output(sim, link, vc)


@inlined
def _choose_output(sim: Sim, slot: int, weight: int, ticket: int, offers_per_head: int) -> int:
    """One of the head's lightest candidates, by its place in `scratch.weights`."""
    first, ties, output = slot * offers_per_head, 0, 0
    for index in range(first, first + offer_count(sim, slot, offers_per_head)):
        weights = at(sim.state.offers, index).weights
        ports = equal_lanes(_weights(sim, index, weights), weight)
        ties += count_bits(ports)
        output = either(ports != 0, weights + first_bit(ports | 1 << BLOCK), output)
    if ties == 1 and not sim.model.first_class_row:
        return output
    return _draw_lots(sim, slot, weight, ticket, offers_per_head)


@inlined
def _draw_lots(sim: Sim, slot: int, weight: int, ticket: int, offers_per_head: int) -> int:
    model, first, best_lot, chosen = sim.model, slot * offers_per_head, -1, 0
    switch = at(sim.state.heads, slot).switch
    own_place = switch * model.blocks - first_block(sim, group_of(sim, switch))
    for index in range(first, first + offer_count(sim, slot, offers_per_head)):
        offer = at(sim.state.offers, index)
        vcs = at(sim.tables.vc_classes, offer.vc_class)
        first_port = (offer.block - own_place) * BLOCK
        for vc in range(vcs.first, vcs.stop):
            weights = (offer.block * model.vcs + vc) * BLOCK
            ports = equal_lanes(_weights(sim, index, weights), weight)
            while ports:
                lane = first_bit(ports)
                ports &= ports - 1
                lot = draw(ticket, (first_port + lane) * model.vcs + vc)
                chosen = either(lot > best_lot, weights + lane, chosen)
                best_lot = max(lot, best_lot)
    return chosen

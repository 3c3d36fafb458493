"""One tick of a switch: every head weighs its candidates, and each output VC picks an asker.

Blocked heads never sleep. Weighing one is a vector addition and a minimum, which is cheaper than
working out when to wake it, and it leaves nothing approximate.
"""

from hxalloc._simulation.engine import lookahead
from hxalloc._simulation.engine.calendar import Event, pack, schedule, unpack
from hxalloc._simulation.engine.chance import draw
from hxalloc._simulation.engine.heads import head_slot, offer_slots, remove_head
from hxalloc._simulation.engine.jit import inlined
from hxalloc._simulation.engine.lanes import (
    Lanes,
    capped_sum,
    equal_lanes,
    first_bit,
    load,
    lowest,
    minimum,
)
from hxalloc._simulation.engine.links import credit_lag
from hxalloc._simulation.engine.occupancy import vc_weights, weigh_block
from hxalloc._simulation.engine.post import tell
from hxalloc._simulation.engine.state import Now, Record, Sim, at, full_cycle, put, quotient
from hxalloc._simulation.slots import BLOCK


@inlined
def allocate(sim: Sim, now: Now, switch: int, upcoming: int) -> None:
    """Add this tick's winners to `sim.scratch.grants`. The `upcoming` switch is only a hint."""
    model, clock = sim.model, sim.state.clock[0]
    for block in range(model.blocks):
        if model.looks_ahead:
            lookahead.block(sim, upcoming, block)
        if at(sim.state.block_offers, switch * model.blocks + block):
            weigh_block(sim, now, switch, block)

    # A copy for the usual case saves 3% on 8x8.
    if model.offers_per_head == 1:
        asking = _find_askers(sim, switch, 1)
    else:
        asking = _find_askers(sim, switch, model.offers_per_head)
    for index in range(asking):
        _choose_output(sim, now, at(sim.scratch.requests, index))
    # Backwards, since removing a head moves a later one.
    for index in range(asking - 1, -1, -1):
        request = at(sim.scratch.requests, index)
        output = request.port * model.vcs + request.vc
        if request.ticket == at(sim.scratch.best_tickets, output):
            put(sim.scratch.best_tickets, output, -1)
            head, grant = at(sim.state.heads, request.head), at(sim.scratch.grants, clock.grants)
            grant.entry = pack(head.link, head.vc, 0)
            grant.link, grant.vc = switch * model.blocks * BLOCK + request.port, request.vc
            clock.grants += 1
            if not model.looks_ahead:  # there, it would be too soon
                lookahead.output(sim, grant)
            remove_head(sim, switch, request.head)


@inlined
def _offer_weights(sim: Sim, offer: int) -> Lanes:
    return capped_sum(
        load(sim.state.penalties, offer), load(sim.scratch.weights, at(sim.state.offers, offer).row)
    )


@inlined
def _find_askers(sim: Sim, switch: int, offers_per_head: int) -> int:
    """Open a request for each head that has a free candidate among its lightest."""
    asking, count = 0, at(sim.state.head_counts, switch)
    sim.state.clock[0].work += count
    for index in range(count):
        slot = head_slot(sim, switch, index)
        offer = slot * offers_per_head
        weights = _offer_weights(sim, offer)
        if offers_per_head > 1:
            for other in range(offer + 1, offer + offer_slots(sim, slot)):
                weights = minimum(weights, _offer_weights(sim, other))
        lightest = lowest(weights)
        # Written either way, because a branch here could not be predicted.
        request = at(sim.scratch.requests, asking)
        request.head, request.weight = slot, lightest
        asking += ~lightest & 1
    return asking


@inlined
def _choose_output(sim: Sim, now: Now, request: Record) -> None:
    """Pick one of the head's lightest free candidates, and enter the draw for it."""
    model, head = sim.model, at(sim.state.heads, request.head)
    request.ticket = draw(now.key, head.link * model.vcs + head.vc)
    first, best_lot = request.head * model.offers_per_head, -1
    chosen_port = chosen_vc = 0
    for index in range(first, first + head.offers):
        offer = at(sim.state.offers, index)
        vcs = at(sim.tables.vc_classes, offer.vc_class)
        for vc in range(vcs.first, vcs.stop):
            weights = capped_sum(load(sim.state.penalties, index), vc_weights(sim, offer.block, vc))
            ports = equal_lanes(weights, request.weight)
            while ports:
                port = offer.block * BLOCK + first_bit(ports)
                ports &= ports - 1
                lot = draw(request.ticket, port * model.vcs + vc)
                if lot > best_lot:
                    best_lot, chosen_port, chosen_vc = lot, port, vc
    request.port, request.vc = chosen_port, chosen_vc
    output = chosen_port * model.vcs + chosen_vc
    put(sim.scratch.best_tickets, output, max(at(sim.scratch.best_tickets, output), request.ticket))


@inlined
def leave_input(sim: Sim, now: Now, grant: Record) -> None:
    """Take a granted packet from its input buffer. When each flit crosses is settled by this."""
    model = sim.model
    entry_link, entry_vc, _ = unpack(grant.entry)
    entry = at(sim.state.channels, entry_link * model.vcs + entry_vc)
    packet = at(sim.state.packets, entry.front)
    arrival = full_cycle(packet.arrival, now)
    crossed = max(now.tick + model.flits, (arrival + model.flits - 1) * model.speedup + 1)
    grant.packet, grant.arrival, grant.crossed = entry.front, packet.arrival, crossed
    sim.state.clock[0].last_grant_tick = now.tick

    entry.front, entry.free_tick = packet.next, crossed
    if entry.front != entry.unsent:
        next_arrival = full_cycle(at(sim.state.packets, entry.front).arrival, now) * model.speedup
        schedule(sim, Event.HEAD, max(crossed, next_arrival), grant.entry)
    credit = pack(entry_link, entry_vc, min(now.cycle - arrival, model.flits))
    tell(sim, now, _sender(sim, entry_link), Event.CREDIT, now.tick + credit_lag(sim), credit)


@inlined
def _sender(sim: Sim, link: int) -> int:
    """A switch of the region in which a link starts."""
    if sim.model.regions == 1 or link >= sim.model.first_injection_link:
        return sim.model.first_switch
    return quotient(link, sim.model.blocks * BLOCK)

"""A packet reaches the head of an input buffer: ask the routing, and keep its answer."""

from hxalloc._simulation.engine.chance import draw
from hxalloc._simulation.engine.jit import inlined
from hxalloc._simulation.engine.lanes import (
    call_routing,
    filled,
    first_bit,
    load,
    minimum,
    store,
    where,
)
from hxalloc._simulation.engine.occupancy import port_row, weigh_block, weight_row
from hxalloc._simulation.engine.state import (
    MAX_HOPS,
    Now,
    Record,
    Sim,
    Status,
    at,
    lane_of,
    put,
    quotient,
)
from hxalloc._simulation.fabric import BLOCK
from hxalloc.routing import _ALL, _MAX_OFFERS

TIER = 4
PADDED_OFFERS = 3


@inlined
def head_slot(sim: Sim, switch: int, index: int) -> int:
    """Where a switch keeps a head. The first TIER of all switches lie together, then the next.

    Most switches have few heads, and this keeps those on few pages of memory.
    """
    return quotient(index, TIER) * sim.model.tier_slots + switch * TIER + (index & TIER - 1)


@inlined
def offer_slots(sim: Sim, slot: int) -> int:
    """A head's offers, padded with empty ones if there can be only a few.

    The fixed count spares a mispredicted branch, and an eighth of the time on a saturated 22x22.
    """
    most = sim.model.offers_per_head
    return most if most <= PADDED_OFFERS else int(at(sim.heads, slot).offers)


@inlined
def add_head(sim: Sim, now: Now, link: int, vc: int) -> None:
    model, clock = sim.model, sim.clock[0]
    if clock.status != Status.RUNNING:
        return  # leave the hop that failed as it is, for the error message
    switch, channel = at(sim.links, link).peer, link * model.vcs + vc
    packet = at(sim.packets, at(sim.channels, channel).front)

    count = at(sim.head_counts, switch)
    put(sim.head_counts, switch, count + 1)
    put(sim.busy_bits, switch >> 5, at(sim.busy_bits, switch >> 5) | 1 << (switch & 31))
    slot = head_slot(sim, switch, count)
    head = at(sim.heads, slot)
    head.link, head.vc, head.offers = link, vc, 0
    for index in range(1, offer_slots(sim, slot)):
        store(sim.penalties, slot * model.offers_per_head + index, filled(sim.penalties, -1))

    offset = packet.target - switch * model.concentration
    if 0 <= offset < model.concentration:
        block = model.network_blocks + quotient(offset, BLOCK)
        _add_offer(sim, switch, slot, block, model.all_classes, 1 << lane_of(offset), 0)
    else:
        _ask_routing(sim, now, packet, link, draw(now.key, channel))
        _keep_candidates(sim, switch, slot, at(sim.jobs, packet.job).first_class)


@inlined
def _ask_routing(sim: Sim, now: Now, packet: Record, link: int, ticket: int) -> None:
    model, hop, entry = sim.model, sim.hop[0], at(sim.links, link)
    store(hop.here, 0, load(sim.coordinates, entry.peer))
    store(hop.source, 0, load(sim.coordinates, quotient(packet.source, model.concentration)))
    store(hop.target, 0, load(sim.coordinates, quotient(packet.target, model.concentration)))
    hop.state, hop.hops, hop.entry_dimension = packet.state, packet.hops, entry.dimension
    hop._random, hop._offered = ticket & 0xFFFFFFFF, 0
    if model.reads_occupancy:
        for block in range(model.network_blocks):
            weigh_block(sim, now, entry.peer, block)
            for lane in range(BLOCK):
                doubled = at(sim.weights, port_row(sim, block) * BLOCK + lane)
                put(hop._occupancy, block * BLOCK + lane, doubled // 2)
    call_routing(model.routing, hop)
    packet.state = hop.state
    if packet.hops >= MAX_HOPS:
        sim.clock[0].status = Status.TOO_MANY_HOPS.value


@inlined
def _keep_candidates(sim: Sim, switch: int, slot: int, first_class: int) -> None:
    model, clock, hop = sim.model, sim.clock[0], sim.hop[0]
    if hop._offered > _MAX_OFFERS:
        clock.status = Status.BAD_CANDIDATE.value
        return
    for index in range(hop._offered):
        dimension, to = hop._offers[index, 0], hop._offers[index, 1]
        vc_class, penalty = hop._offers[index, 2], hop._offers[index, 3]
        exists = 0 <= dimension < hop.dimensions and _ALL <= to < at(hop.sides, dimension)
        if not (exists and 0 <= vc_class < model.classes and penalty >= 0):
            clock.status = Status.BAD_CANDIDATE.value
            return
        if penalty > model.max_penalty:
            clock.status = Status.NEEDS_WIDE_LANES.value
            return
        port = at(hop._first_port, dimension) + max(to, 0)
        stop = port + (at(hop.sides, dimension) if to == _ALL else 1)
        while port < stop:
            block = quotient(port, BLOCK)
            span = min(stop, (block + 1) * BLOCK) - port
            wanted = ((1 << span) - 1) << lane_of(port)
            ports = wanted & at(sim.cabled, switch * model.blocks + block)
            if ports:
                _add_offer(sim, switch, slot, block, first_class + vc_class, ports, penalty)
            port += span
    if at(sim.heads, slot).offers == 0:
        clock.status = Status.NO_CANDIDATE.value


@inlined
def _add_offer(
    sim: Sim, switch: int, slot: int, block: int, vc_class: int, ports: int, penalty: int
) -> None:
    """Make candidates of the `ports` of a block. All others keep an unbeatable penalty."""
    model, head, row = sim.model, at(sim.heads, slot), weight_row(sim, block, vc_class)
    penalties = where(ports, 2 * penalty, filled(sim.penalties, -1))
    index = first = slot * model.offers_per_head
    while index < first + head.offers:
        if at(sim.offers, index).row == row:
            store(sim.penalties, index, minimum(load(sim.penalties, index), penalties))
            return
        index += 1
    if head.offers == model.offers_per_head:
        sim.clock[0].status = Status.BAD_CANDIDATE.value
        return
    head.offers += 1
    offer = at(sim.offers, index)
    offer.block, offer.vc_class, offer.row = block, vc_class, row
    store(sim.penalties, index, penalties)
    counter = switch * model.blocks + block
    put(sim.block_offers, counter, at(sim.block_offers, counter) + 1)


@inlined
def list_busy_switches(sim: Sim) -> int:
    """Fill in `sim.busy`. In ascending order, the switches' state streams in from memory."""
    count = 0
    for word in range(len(sim.busy_bits)):
        bits = at(sim.busy_bits, word)
        while bits:
            put(sim.busy, count, word * 32 + first_bit(bits))
            bits &= bits - 1
            count += 1
    sim.clock[0].work += len(sim.busy_bits)
    return count


@inlined
def remove_head(sim: Sim, switch: int, slot: int) -> None:
    """Drop a head, and move the switch's last one into its slot."""
    model, count = sim.model, at(sim.head_counts, switch) - 1
    put(sim.head_counts, switch, count)
    put(sim.busy_bits, switch >> 5, at(sim.busy_bits, switch >> 5) ^ (count == 0) << (switch & 31))
    last = head_slot(sim, switch, count)
    into, out_of = slot * model.offers_per_head, last * model.offers_per_head
    for index in range(at(sim.heads, slot).offers):
        counter = switch * model.blocks + at(sim.offers, into + index).block
        put(sim.block_offers, counter, at(sim.block_offers, counter) - 1)
    put(sim.heads, slot, at(sim.heads, last))
    for index in range(offer_slots(sim, last)):
        put(sim.offers, into + index, at(sim.offers, out_of + index))
        store(sim.penalties, into + index, load(sim.penalties, out_of + index))

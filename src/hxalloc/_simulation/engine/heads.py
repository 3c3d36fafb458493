"""Each switch's list of the packets that wait at the head of an input, with their offers."""

from hxalloc._simulation.engine.jit import inlined
from hxalloc._simulation.engine.lanes import Lanes, filled, first_bit, load, minimum, store
from hxalloc._simulation.engine.occupancy import weight_row
from hxalloc._simulation.engine.records import Status
from hxalloc._simulation.engine.state import Sim, at, put, quotient

TIER = 4
PADDED_OFFERS = 3


@inlined
def head_slot(sim: Sim, switch: int, index: int) -> int:
    """Where a switch keeps a head. The first TIER of all switches lie together, then the next.

    Most switches have few heads, and this keeps those on few pages of memory.
    """
    first = (switch - sim.model.first_switch) * TIER
    return quotient(index, TIER) * sim.model.tier_slots + first + (index & TIER - 1)


@inlined
def offer_slots(sim: Sim, slot: int) -> int:
    """A head's offers, padded with empty ones if there can be only a few.

    The fixed count spares a mispredicted branch, and an eighth of the time on a saturated 22x22.
    """
    most = sim.model.offers_per_head
    return most if most <= PADDED_OFFERS else int(at(sim.state.heads, slot).offers)


@inlined
def new_head(sim: Sim, switch: int, link: int, vc: int) -> int:
    """Give a packet a slot, as yet without offers."""
    count = at(sim.state.head_counts, switch)
    put(sim.state.head_counts, switch, count + 1)
    put(sim.state.busy_bits, switch >> 5, at(sim.state.busy_bits, switch >> 5) | 1 << (switch & 31))
    slot = head_slot(sim, switch, count)
    head = at(sim.state.heads, slot)
    head.link, head.vc, head.offers = link, vc, 0
    for index in range(1, offer_slots(sim, slot)):
        store(
            sim.state.penalties,
            slot * sim.model.offers_per_head + index,
            filled(sim.state.penalties, -1),
        )
    return slot


@inlined
def add_offer(
    sim: Sim, switch: int, slot: int, block: int, vc_class: int, penalties: Lanes
) -> None:
    """A port that is no candidate has the largest penalty."""
    model, head, row = sim.model, at(sim.state.heads, slot), weight_row(sim, block, vc_class)
    index = first = slot * model.offers_per_head
    while index < first + head.offers:
        if at(sim.state.offers, index).row == row:
            store(sim.state.penalties, index, minimum(load(sim.state.penalties, index), penalties))
            return
        index += 1
    if head.offers == model.offers_per_head:
        sim.state.clock[0].status = Status.BAD_CANDIDATE.value
        return
    head.offers += 1
    offer = at(sim.state.offers, index)
    offer.block, offer.vc_class, offer.row = block, vc_class, row
    store(sim.state.penalties, index, penalties)
    counter = switch * model.blocks + block
    put(sim.state.block_offers, counter, at(sim.state.block_offers, counter) + 1)


@inlined
def remove_head(sim: Sim, switch: int, slot: int) -> None:
    """Drop a head, and move the switch's last one into its slot."""
    model, count = sim.model, at(sim.state.head_counts, switch) - 1
    put(sim.state.head_counts, switch, count)
    put(
        sim.state.busy_bits,
        switch >> 5,
        at(sim.state.busy_bits, switch >> 5) ^ (count == 0) << (switch & 31),
    )
    last = head_slot(sim, switch, count)
    into, out_of = slot * model.offers_per_head, last * model.offers_per_head
    for index in range(at(sim.state.heads, slot).offers):
        counter = switch * model.blocks + at(sim.state.offers, into + index).block
        put(sim.state.block_offers, counter, at(sim.state.block_offers, counter) - 1)
    put(sim.state.heads, slot, at(sim.state.heads, last))
    for index in range(offer_slots(sim, last)):
        put(sim.state.offers, into + index, at(sim.state.offers, out_of + index))
        store(sim.state.penalties, into + index, load(sim.state.penalties, out_of + index))


@inlined
def list_busy_switches(sim: Sim) -> int:
    """Fill in `scratch.busy`. In ascending order, the switches' state streams in from memory."""
    count = 0
    for word in range(len(sim.state.busy_bits)):
        bits = at(sim.state.busy_bits, word)
        while bits:
            put(sim.scratch.busy, count, word * 32 + first_bit(bits))
            bits &= bits - 1
            count += 1
    sim.state.clock[0].work += len(sim.state.busy_bits)
    return count

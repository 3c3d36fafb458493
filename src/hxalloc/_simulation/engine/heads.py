"""The packets that wait at the head of an input for a port to another switch, with their offers.

Neighbouring switches form a group, and share one list. Most switches have few heads, and loops as
short as that would mostly be mispredicted. A group is still small enough for the fastest cache.
"""

from hxalloc._simulation.engine.jit import inlined
from hxalloc._simulation.engine.lanes import Lanes, filled, load, minimum, store
from hxalloc._simulation.engine.occupancy import class_row
from hxalloc._simulation.engine.records import Status
from hxalloc._simulation.engine.state import Record, Sim, at, put

PADDED_OFFERS = 3


@inlined
def group_of(sim: Sim, switch: int) -> int:
    return switch - sim.model.first_switch >> sim.model.group_bits


@inlined
def first_block(sim: Sim, group: int) -> int:
    return (sim.model.first_switch + (group << sim.model.group_bits)) * sim.model.blocks


@inlined
def next_slot(sim: Sim, group: int) -> int:
    return int(group * sim.model.head_room + at(sim.state.head_counts, group))


@inlined
def offer_slots(sim: Sim, slot: int, offers_per_head: int) -> int:
    """A head's offers, padded with empty ones if there can be only a few.

    The fixed count spares a mispredicted branch, and an eighth of the time on a saturated 22x22.
    """
    if offers_per_head <= PADDED_OFFERS:
        return offers_per_head
    return int(at(sim.state.heads, slot).offers)


@inlined
def new_head(sim: Sim, switch: int, entry: int, offers_per_head: int) -> int:
    """Give a packet a slot, as yet without offers."""
    group = group_of(sim, switch)
    slot = next_slot(sim, group)
    put(sim.state.head_counts, group, at(sim.state.head_counts, group) + 1)
    head = at(sim.state.heads, slot)
    head.entry, head.switch, head.offers = entry, switch, 0
    for index in range(1, offer_slots(sim, slot, offers_per_head)):
        store(sim.state.penalties, slot * offers_per_head + index, filled(sim.state.penalties, -1))
    return slot


@inlined
def set_offer(
    sim: Sim, switch: int, index: int, block: int, vc_class: int, penalties: Lanes
) -> None:
    """A port that is no candidate has the largest penalty."""
    offer, number = at(sim.state.offers, index), switch * sim.model.blocks + block
    place = number - first_block(sim, group_of(sim, switch))
    offer.block, offer.vc_class = place, vc_class
    offer.row = place * sim.model.block_rows + class_row(sim, vc_class)
    store(sim.state.penalties, index, penalties)
    put(sim.state.block_offers, number, at(sim.state.block_offers, number) + 1)


@inlined
def add_offer(sim: Sim, slot: int, block: int, vc_class: int, penalties: Lanes) -> None:
    """Merge it with the head's offer for the same block and class, if it has one."""
    model, head = sim.model, at(sim.state.heads, slot)
    first = slot * model.offers_per_head
    place = head.switch * model.blocks + block - first_block(sim, group_of(sim, head.switch))
    for index in range(first, first + head.offers):
        offer: Record = at(sim.state.offers, index)
        if (offer.block == place) & (offer.vc_class == vc_class):
            store(sim.state.penalties, index, minimum(load(sim.state.penalties, index), penalties))
            return
    if head.offers == model.offers_per_head:
        sim.state.clock[0].status = Status.BAD_CANDIDATE.value
        return
    set_offer(sim, head.switch, first + head.offers, block, vc_class, penalties)
    head.offers += 1


@inlined
def remove_head(sim: Sim, group: int, slot: int, offers_per_head: int) -> None:
    """Drop a head, and move the group's last one into its slot."""
    put(sim.state.head_counts, group, at(sim.state.head_counts, group) - 1)
    last = next_slot(sim, group)
    into, out_of = slot * offers_per_head, last * offers_per_head
    for index in range(offer_count(sim, slot, offers_per_head)):
        block = first_block(sim, group) + at(sim.state.offers, into + index).block
        put(sim.state.block_offers, block, at(sim.state.block_offers, block) - 1)
    put(sim.state.heads, slot, at(sim.state.heads, last))
    for index in range(offer_slots(sim, last, offers_per_head)):
        put(sim.state.offers, into + index, at(sim.state.offers, out_of + index))
        store(sim.state.penalties, into + index, load(sim.state.penalties, out_of + index))


@inlined
def offer_count(sim: Sim, slot: int, offers_per_head: int) -> int:
    return 1 if offers_per_head == 1 else int(at(sim.state.heads, slot).offers)

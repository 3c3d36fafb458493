"""The packets that wait at the head of an input for a port to another switch, with their offers.

Neighbouring switches form a group, and share one list. Most switches have few heads, and loops as
short as that would mostly be mispredicted. A group is still small enough for the fastest cache.
"""

from hxalloc._models.compiled.elements import at, put
from hxalloc._models.compiled.jit import inlined
from hxalloc._models.packet.constants import BLOCK
from hxalloc._models.packet.engine.answers import find_answer
from hxalloc._models.packet.engine.calendar import unpack
from hxalloc._models.packet.engine.lanes import equal_lanes, filled, load, store, where
from hxalloc._models.packet.engine.occupancy import class_row
from hxalloc._models.packet.engine.records import Status
from hxalloc._models.packet.engine.state import Now, Sim, link_of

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
def offer_count(sim: Sim, slot: int, offers_per_head: int) -> int:
    return 1 if offers_per_head == 1 else int(at(sim.state.heads, slot).offers)


@inlined
def add_head(sim: Sim, now: Now, entry: int) -> bool:
    """False if there is no room for it, or if its routing has failed."""
    model, clock = sim.model, sim.state.clock[0]
    channel, packet_id = unpack(entry)
    switch, packet = at(sim.tables.peers, link_of(sim, channel)), at(sim.state.packets, packet_id)
    group = group_of(sim, switch)
    count = at(sim.state.head_counts, group)
    if count == model.head_room:
        clock.status = Status.NEEDS_HEADS.value
        return False
    answer = find_answer(sim, now, packet, switch, channel)
    if clock.status != Status.RUNNING:
        return False
    slot, first_class = group * model.head_room + count, at(sim.tables.jobs, packet.job).first_class
    if model.offers_per_head == 1:
        offers = _copy_offers(sim, answer, slot, switch, first_class, 1)
    else:
        offers = _copy_offers(sim, answer, slot, switch, first_class, model.offers_per_head)
    if offers == 0:
        clock.status = Status.NO_CANDIDATE.value
        return False
    head = at(sim.state.heads, slot)
    head.entry, head.switch, head.offers = entry, switch, offers
    put(sim.state.head_counts, group, count + 1)
    return True


@inlined
def _copy_offers(
    sim: Sim, answer: int, slot: int, switch: int, first_class: int, offers_per_head: int
) -> int:
    """Give a head those of an answer's ports that have a live cable. Returns how many offers."""
    model, scratch, first = sim.model, sim.scratch, slot * offers_per_head
    for index in range(1, offers_per_head if offers_per_head <= PADDED_OFFERS else 0):
        store(sim.state.penalties, first + index, filled(sim.state.penalties, -1))
    count, group_start = 0, first_block(sim, group_of(sim, switch))
    for place in range(min(at(scratch.answers, answer).offers, offers_per_head)):
        index = answer * offers_per_head + place
        given, offer = at(scratch.answer_offers, index), at(sim.state.offers, first + count)
        block, vc_class = switch * model.blocks + given.block, first_class + given.vc_class
        missing = ~at(sim.tables.cabled, block)
        penalties = where(missing, -1, load(scratch.answer_penalties, index))
        if equal_lanes(penalties, -1) != (1 << BLOCK) - 1:
            offer.block, offer.vc_class = block - group_start, vc_class
            offer.weights = class_row(sim, block - group_start, vc_class) * BLOCK
            store(sim.state.penalties, first + count, penalties)
            put(sim.state.block_offers, block, at(sim.state.block_offers, block) + 1)
            count += 1
    return count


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

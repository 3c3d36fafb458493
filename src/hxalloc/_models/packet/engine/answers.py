"""Ask the routing for a packet's candidates, and keep its answer as offers.

An offer is a row of penalties for the ports of one block, in one class of VCs. The answers of some
routings depend on so little that they repeat, and those are looked up, which saves a tenth of
the time on 8x8.
"""

import numpy as np

from hxalloc._models.compiled.chance import draw
from hxalloc._models.compiled.elements import at, call_routing, put
from hxalloc._models.compiled.jit import inlined
from hxalloc._models.hop import MAX_HOPS
from hxalloc._models.packet.constants import BLOCK
from hxalloc._models.packet.engine.lanes import (
    Lanes,
    equal_lanes,
    filled,
    load,
    minimum,
    store,
    where,
)
from hxalloc._models.packet.engine.occupancy import weigh_vcs
from hxalloc._models.packet.engine.records import Status
from hxalloc._models.packet.engine.state import (
    Now,
    Sim,
    block_of,
    endpoint_of,
    lane_of,
    link_of,
    source_switch,
    switch_of,
)
from hxalloc._support.arrays import Record
from hxalloc.routing import _MAX_OFFERS

_HOP_BITS = MAX_HOPS.bit_length()


@inlined
def find_answer(sim: Sim, now: Now, packet: Record, switch: int, channel: int) -> int:
    """Its index in `scratch.answers`. If the routing has failed, the status says so."""
    index = question = 0
    if sim.model.recalls_answers:
        index, question = _question(sim, packet, switch, link_of(sim, channel))
        if at(sim.scratch.answers, index).question == question:
            packet.state = at(sim.scratch.answers, index).state
            return index
    _ask_routing(sim, now, packet, switch, channel)
    answer = at(sim.scratch.answers, index)
    answer.question, answer.state, answer.offers = question, packet.state, 0
    _keep_candidates(sim, index)
    return index


@inlined
def _question(sim: Sim, packet: Record, switch: int, link: int) -> tuple[int, int]:
    """Where to look, and all that the answer depends on as one number. It is never 0."""
    model, coordinates, target = sim.model, sim.tables.coordinates, switch_of(sim, packet.exit)
    unaligned = equal_lanes(load(coordinates, switch), load(coordinates, target)) ^ (1 << BLOCK) - 1
    entry = at(sim.tables.dimensions, link) + 1
    history = (packet.state * model.classes + packet.hops) * (model.dimensions + 1) + entry
    place = (history << model.dimensions | unaligned) * model.switches + target
    return place & len(sim.scratch.answers) - 1, place << _HOP_BITS | packet.hops


@inlined
def _ask_routing(sim: Sim, now: Now, packet: Record, switch: int, channel: int) -> None:
    model, tables, hop = sim.model, sim.tables, sim.scratch.hop[0]
    source, target = source_switch(sim, packet), switch_of(sim, packet.exit)
    hop.switch, hop.source_switch, hop.target_switch = switch, source, target
    hop.entry_dimension = at(tables.dimensions, link_of(sim, channel))
    hop.source_endpoint = endpoint_of(sim, at(tables.rank_exits, packet.rank))
    hop.target_endpoint = endpoint_of(sim, packet.exit)
    store(hop.here, 0, load(tables.coordinates, switch))
    store(hop.source, 0, load(tables.coordinates, source))
    store(hop.target, 0, load(tables.coordinates, target))
    hop.state, hop.hops = packet.state, packet.hops
    hop._random, hop._offered = draw(now.key, channel) & 0xFFFFFFFF, 0
    if model.reads_occupancy:
        for block in range(model.network_blocks):
            doubled = weigh_vcs(sim, now, switch * model.blocks + block, 0, model.vcs)
            store(sim.scratch.weights, 0, doubled)
            for lane in range(BLOCK):
                put(hop._occupancy, block * BLOCK + lane, at(sim.scratch.weights, lane) >> 1)
    call_routing(model.routing, hop)
    packet.state = hop.state
    if packet.hops >= MAX_HOPS:
        sim.state.clock[0].status = Status.TOO_MANY_HOPS.value


@inlined
def _is_valid(sim: Sim, port: int, stop: int, vc_class: int, penalty: int) -> bool:
    """Unsigned comparisons, so that one test refuses both too little and too much."""
    hop = sim.scratch.hop[0]
    return bool(
        np.uint64(port) < np.uint64(stop) <= np.uint64(hop.ports)
        and np.uint64(vc_class) < np.uint64(sim.model.classes)
        and np.uint64(penalty) <= np.uint64(sim.model.max_penalty)
    )


@inlined
def _keep_candidates(sim: Sim, answer: int) -> None:
    """Gather penalties in a register for as long as the offers stay in one block and class."""
    model, clock, hop = sim.model, sim.state.clock[0], sim.scratch.hop[0]
    if hop._offered > _MAX_OFFERS:
        clock.status = Status.BAD_CANDIDATE.value
        return
    none = penalties = filled(sim.scratch.answer_penalties, -1)
    block = open_class = -1
    for index in range(hop._offered):
        port, stop = hop._offers[index, 0], hop._offers[index, 1]
        vc_class, penalty = hop._offers[index, 2], hop._offers[index, 3]
        if not _is_valid(sim, port, stop, vc_class, penalty):
            fault = Status.NEEDS_WIDE_LANES if penalty > model.max_penalty else Status.BAD_CANDIDATE
            clock.status = fault.value
            return
        while port < stop:
            if (block_of(port), vc_class) != (block, open_class):
                if block >= 0:
                    _add_offer(sim, answer, block, open_class, penalties)
                block, open_class, penalties = block_of(port), vc_class, none
            span = min(stop - port, BLOCK - lane_of(port))
            ports = ((1 << span) - 1) << lane_of(port)
            penalties = minimum(penalties, where(ports, 2 * penalty, none))
            port += span
    if block >= 0:
        _add_offer(sim, answer, block, open_class, penalties)


@inlined
def _add_offer(sim: Sim, number: int, block: int, vc_class: int, penalties: Lanes) -> None:
    """A port that is no candidate has the largest penalty. One offered twice has the lower."""
    answer, rows = at(sim.scratch.answers, number), sim.scratch.answer_penalties
    first = number * sim.model.offers_per_head
    for index in range(first, first + answer.offers):
        offer = at(sim.scratch.answer_offers, index)
        if (offer.block == block) & (offer.vc_class == vc_class):
            store(rows, index, minimum(load(rows, index), penalties))
            return
    if answer.offers == sim.model.offers_per_head:
        sim.state.clock[0].status = Status.BAD_CANDIDATE.value
        return
    offer = at(sim.scratch.answer_offers, first + answer.offers)
    offer.block, offer.vc_class = block, vc_class
    store(rows, first + answer.offers, penalties)
    answer.offers += 1

"""A packet reaches the head of an input buffer: ask the routing, and keep its answer."""

import numpy as np

from hxalloc._simulation.engine.calendar import unpack
from hxalloc._simulation.engine.chance import draw
from hxalloc._simulation.engine.heads import add_offer, group_of, new_head, set_offer
from hxalloc._simulation.engine.jit import inlined
from hxalloc._simulation.engine.lanes import (
    Lanes,
    call_routing,
    equal_lanes,
    filled,
    load,
    minimum,
    store,
    where,
)
from hxalloc._simulation.engine.occupancy import weigh_vcs
from hxalloc._simulation.engine.records import Status
from hxalloc._simulation.engine.state import (
    MAX_HOPS,
    Now,
    Record,
    Sim,
    at,
    endpoint_of,
    lane_of,
    link_of,
    put,
    quotient,
    switch_of,
)
from hxalloc._simulation.slots import BLOCK
from hxalloc.routing import _MAX_OFFERS


@inlined
def add_head(sim: Sim, now: Now, entry: int) -> bool:
    """False if there is no room for it, or if its routing has failed."""
    model, clock = sim.model, sim.state.clock[0]
    channel, packet_id = unpack(entry)
    link, packet = link_of(sim, channel), at(sim.state.packets, packet_id)
    switch = at(sim.tables.peers, link)
    if at(sim.state.head_counts, group_of(sim, switch)) == model.head_room:
        clock.status = Status.NEEDS_HEADS.value
        return False
    _ask_routing(sim, now, packet, switch, link, draw(now.key, channel))
    first_class = at(sim.tables.jobs, packet.job).first_class
    if sim.scratch.hop[0]._offered > _MAX_OFFERS:
        clock.status = Status.BAD_CANDIDATE.value
    elif model.offers_per_head > 1 or not _keep_one_offer(sim, switch, entry, first_class):
        _keep_candidates(sim, new_head(sim, switch, entry, model.offers_per_head), first_class)
    return bool(clock.status == Status.RUNNING)


@inlined
def _ask_routing(sim: Sim, now: Now, packet: Record, switch: int, link: int, ticket: int) -> None:
    model, tables, hop = sim.model, sim.tables, sim.scratch.hop[0]
    source, target = at(tables.ranks, packet.rank).switch, switch_of(sim, packet.exit)
    hop.switch, hop.source_switch, hop.target_switch = switch, source, target
    hop.entry_dimension, hop.target_endpoint = (
        at(tables.dimensions, link),
        endpoint_of(sim, packet.exit),
    )
    store(hop.here, 0, load(tables.coordinates, switch))
    store(hop.source, 0, load(tables.coordinates, source))
    store(hop.target, 0, load(tables.coordinates, target))
    hop.state, hop.hops = packet.state, packet.hops
    hop._random, hop._offered = ticket & 0xFFFFFFFF, 0
    if model.reads_occupancy:
        for block in range(model.network_blocks):
            doubled = weigh_vcs(sim, now, switch * model.blocks + block, 0, False)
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
def _keep_one_offer(sim: Sim, switch: int, entry: int, first_class: int) -> bool:
    """The short way, for a switch of one block. False, with nothing done, if anything is amiss."""
    hop = sim.scratch.hop[0]
    none = penalties = filled(sim.state.penalties, -1)
    vc_class = hop._offers[0, 2]
    for index in range(hop._offered):
        port, stop, its_class, penalty = _offered(sim, index)
        if its_class != vc_class or not _is_valid(sim, port, stop, vc_class, penalty):
            return False
        penalties = minimum(penalties, where((1 << stop) - (1 << port), 2 * penalty, none))
    penalties = _cabled_only(sim, switch, 0, penalties)
    if not _has_any(penalties):
        return False
    set_offer(sim, switch, new_head(sim, switch, entry, 1), 0, first_class + vc_class, penalties)
    return True


@inlined
def _keep_candidates(sim: Sim, slot: int, first_class: int) -> None:
    """Gather penalties in a register for as long as the offers stay in one block and class."""
    model, clock, hop = sim.model, sim.state.clock[0], sim.scratch.hop[0]
    none = penalties = filled(sim.state.penalties, -1)
    block = open_class = -1
    for index in range(hop._offered):
        port, stop, vc_class, penalty = _offered(sim, index)
        if not _is_valid(sim, port, stop, vc_class, penalty):
            fault = Status.NEEDS_WIDE_LANES if penalty > model.max_penalty else Status.BAD_CANDIDATE
            clock.status = fault.value
            return
        while port < stop:
            if (quotient(port, BLOCK), first_class + vc_class) != (block, open_class):
                if block >= 0:
                    _add_cabled(sim, slot, block, open_class, penalties)
                block, open_class, penalties = quotient(port, BLOCK), first_class + vc_class, none
            span = min(stop - port, BLOCK - lane_of(port))
            ports = ((1 << span) - 1) << lane_of(port)
            penalties = minimum(penalties, where(ports, 2 * penalty, none))
            port += span
    if block >= 0:
        _add_cabled(sim, slot, block, open_class, penalties)
    if at(sim.state.heads, slot).offers == 0:
        clock.status = Status.NO_CANDIDATE.value


@inlined
def _offered(sim: Sim, index: int) -> tuple[int, int, int, int]:
    offers, row = sim.scratch.hop[0]._offers, np.uint64(index)
    return offers[row, 0], offers[row, 1], offers[row, 2], offers[row, 3]


@inlined
def _add_cabled(sim: Sim, slot: int, block: int, vc_class: int, penalties: Lanes) -> None:
    penalties = _cabled_only(sim, at(sim.state.heads, slot).switch, block, penalties)
    if _has_any(penalties):
        add_offer(sim, slot, block, vc_class, penalties)


@inlined
def _cabled_only(sim: Sim, switch: int, block: int, penalties: Lanes) -> Lanes:
    return where(~at(sim.tables.cabled, switch * sim.model.blocks + block), -1, penalties)


@inlined
def _has_any(penalties: Lanes) -> bool:
    return bool(equal_lanes(penalties, -1) != (1 << BLOCK) - 1)

"""A packet reaches the head of an input buffer: ask the routing, and keep its answer."""

import numpy as np

from hxalloc._simulation.engine.chance import draw
from hxalloc._simulation.engine.heads import add_offer, new_head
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
from hxalloc._simulation.engine.occupancy import port_row, weigh_block
from hxalloc._simulation.engine.records import Status
from hxalloc._simulation.engine.state import (
    MAX_HOPS,
    Now,
    Record,
    Sim,
    at,
    lane_of,
    put,
    quotient,
)
from hxalloc._simulation.slots import BLOCK
from hxalloc.routing import _MAX_OFFERS


@inlined
def add_head(sim: Sim, now: Now, link: int, vc: int) -> bool:
    """False if there is no room for it, or if its routing has failed."""
    model, clock = sim.model, sim.state.clock[0]
    switch, channel = at(sim.tables.peers, link), link * model.vcs + vc
    if at(sim.state.head_counts, switch) == model.head_room:
        clock.status = Status.NEEDS_HEADS.value
        return False
    packet = at(sim.state.packets, at(sim.state.channels, channel).front)

    slot = new_head(sim, switch, link, vc)
    target = at(sim.tables.endpoints, packet.target)
    if target.switch == switch:
        block = model.network_blocks + quotient(target.offset, BLOCK)
        penalties = where(1 << lane_of(target.offset), 0, filled(sim.state.penalties, -1))
        add_offer(sim, switch, slot, block, model.all_classes, penalties)
    else:
        _ask_routing(sim, now, packet, link, draw(now.key, channel))
        _keep_candidates(sim, switch, slot, at(sim.tables.jobs, packet.job).first_class)
    return bool(clock.status == Status.RUNNING)


@inlined
def _ask_routing(sim: Sim, now: Now, packet: Record, link: int, ticket: int) -> None:
    model, tables, hop = sim.model, sim.tables, sim.scratch.hop[0]
    hop.switch, hop.entry_dimension = at(tables.peers, link), at(tables.dimensions, link)
    hop.source_switch, hop.target_endpoint = at(tables.ranks, packet.rank).switch, packet.target
    hop.target_switch = at(tables.endpoints, packet.target).switch
    store(hop.here, 0, load(tables.coordinates, hop.switch))
    store(hop.source, 0, load(tables.coordinates, hop.source_switch))
    store(hop.target, 0, load(tables.coordinates, hop.target_switch))
    hop.state, hop.hops = packet.state, packet.hops
    hop._random, hop._offered = ticket & 0xFFFFFFFF, 0
    if model.reads_occupancy:
        for block in range(model.network_blocks):
            weigh_block(sim, now, hop.switch, block)
            for lane in range(BLOCK):
                doubled = at(sim.scratch.weights, port_row(sim, block) * BLOCK + lane)
                put(hop._occupancy, block * BLOCK + lane, doubled // 2)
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
def _keep_candidates(sim: Sim, switch: int, slot: int, first_class: int) -> None:
    """Gather penalties in a register for as long as the offers stay in one block and class."""
    model, clock, hop = sim.model, sim.state.clock[0], sim.scratch.hop[0]
    if hop._offered > _MAX_OFFERS:
        clock.status = Status.BAD_CANDIDATE.value
        return
    none = penalties = filled(sim.state.penalties, -1)
    block = open_class = -1
    for index in range(hop._offered):
        port, stop = hop._offers[index, 0], hop._offers[index, 1]
        vc_class, penalty = hop._offers[index, 2], hop._offers[index, 3]
        if not _is_valid(sim, port, stop, vc_class, penalty):
            fault = Status.NEEDS_WIDE_LANES if penalty > model.max_penalty else Status.BAD_CANDIDATE
            clock.status = fault.value
            return
        while port < stop:
            if (quotient(port, BLOCK), first_class + vc_class) != (block, open_class):
                if block >= 0:
                    _add_cabled(sim, switch, slot, block, open_class, penalties)
                block, open_class, penalties = quotient(port, BLOCK), first_class + vc_class, none
            span = min(stop - port, BLOCK - lane_of(port))
            ports = ((1 << span) - 1) << lane_of(port)
            penalties = minimum(penalties, where(ports, 2 * penalty, none))
            port += span
    if block >= 0:
        _add_cabled(sim, switch, slot, block, open_class, penalties)
    if at(sim.state.heads, slot).offers == 0:
        clock.status = Status.NO_CANDIDATE.value


@inlined
def _add_cabled(
    sim: Sim, switch: int, slot: int, block: int, vc_class: int, penalties: Lanes
) -> None:
    """Add an offer of those of its ports that exist, if any does."""
    missing = ~at(sim.tables.cabled, switch * sim.model.blocks + block)
    penalties = where(missing, -1, penalties)
    if equal_lanes(penalties, -1) != (1 << BLOCK) - 1:
        add_offer(sim, switch, slot, block, vc_class, penalties)

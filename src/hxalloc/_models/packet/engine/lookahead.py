"""Ask for the memory that the next events will need. Nothing here changes a result.

A large machine's state is far larger than the processor's caches, and events visit it at random.
Each function looks at a few places in a list of `count` events: the furthest for records that the
event names, nearer ones for records that those point to. This makes 16x16x16 about twice as fast;
on 8x8, most of it would cost, and is off.
"""

from hxalloc._models.compiled.elements import at
from hxalloc._models.compiled.jit import inlined
from hxalloc._models.packet.constants import BLOCK
from hxalloc._models.packet.engine.calendar import unpack
from hxalloc._models.packet.engine.heads import group_of, next_slot
from hxalloc._models.packet.engine.lanes import either, first_bit, prefetch
from hxalloc._models.packet.engine.links import last_packet, next_vc
from hxalloc._models.packet.engine.occupancy import (
    FALL_CYCLE,
    FALL_TICK,
    GAUGES,
    RISE_TICK,
    busy_vcs,
    exit_gauges,
    port_gauges,
)
from hxalloc._models.packet.engine.state import (
    Sim,
    block_of,
    hops_row,
    link_of,
    source_switch,
    switch_of,
)

FAR, MIDDLE, NEAR = 12, 8, 4


@inlined
def heads(sim: Sim, index: int, count: int) -> None:
    tables = sim.tables
    if index + FAR < count:
        channel, packet = unpack(at(sim.scratch.due, index + FAR))
        prefetch(tables.peers, link_of(sim, channel))
        prefetch(tables.dimensions, link_of(sim, channel))
        prefetch(sim.state.packets, packet)

        channel, packet = unpack(at(sim.scratch.due, index + MIDDLE))
        switch, middle = at(tables.peers, link_of(sim, channel)), at(sim.state.packets, packet)
        prefetch(tables.rank_exits, middle.rank)
        prefetch(tables.coordinates, switch_of(sim, middle.exit) * BLOCK)
        prefetch(tables.coordinates, switch * BLOCK)
        prefetch(tables.cabled, switch * sim.model.blocks)
        prefetch(sim.state.block_offers, switch * sim.model.blocks)
        head(sim, next_slot(sim, group_of(sim, switch)))

        near = at(sim.state.packets, unpack(at(sim.scratch.due, index + NEAR))[1])
        prefetch(tables.coordinates, source_switch(sim, near) * BLOCK)
        if len(tables.hops):
            _distances(sim, index)


@inlined
def _distances(sim: Sim, index: int) -> None:
    """Without coordinates, a routing looks up how far each neighbour is from the target."""
    tables, hop = sim.tables, sim.scratch.hop[0]
    switch = at(tables.peers, link_of(sim, unpack(at(sim.scratch.due, index + MIDDLE))[0]))
    for port in range(0, hop.ports + BLOCK - 1, BLOCK):
        prefetch(tables.columns, switch * hop.ports + port)
    channel, packet = unpack(at(sim.scratch.due, index + NEAR))
    switch, near = at(tables.peers, link_of(sim, channel)), at(sim.state.packets, packet)
    row = hops_row(sim, switch_of(sim, near.exit))
    prefetch(tables.hops, row + source_switch(sim, near))
    for port in range(0, hop.ports, 3):  # ports side by side mostly share a line
        prefetch(tables.hops, row + at(tables.columns, switch * hop.ports + port))


@inlined
def head(sim: Sim, slot: int) -> None:
    offer = slot * sim.model.offers_per_head
    prefetch(sim.state.heads, slot)
    prefetch(sim.state.offers, offer)
    prefetch(sim.state.penalties, offer * BLOCK)
    prefetch(sim.state.penalties, (offer + 2) * BLOCK)


@inlined
def block(sim: Sim, start: int, coming: int) -> int:
    """The first of the blocks that have a bit in `coming`. Returns the others."""
    if coming:
        number = start + first_bit(coming)
        first = number * sim.model.vcs * GAUGES
        stop = first + max(at(sim.state.live_vcs, number), busy_vcs(sim.model.vcs)) * GAUGES
        for row in range(first, stop, 2):  # two to a line
            prefetch(sim.state.gauges, row * BLOCK)
    return coming & coming - 1


@inlined
def last_heads(sim: Sim, index: int, count: int) -> None:
    if index + FAR < count:
        prefetch(sim.state.packets, unpack(at(sim.scratch.due, index + FAR))[1])
        _exit(sim, at(sim.state.packets, unpack(at(sim.scratch.due, index + MIDDLE))[1]).exit)


@inlined
def _exit(sim: Sim, link: int) -> None:
    gauges = exit_gauges(link, 0, sim.model.vcs)
    prefetch(sim.state.gauges, gauges.first)
    prefetch(sim.state.gauges, gauges.first + FALL_CYCLE * gauges.step + BLOCK - 1)


@inlined
def _credit(sim: Sim, channel: int) -> None:
    link = link_of(sim, channel)
    gauges = port_gauges(sim, link, channel - link * sim.model.vcs)
    prefetch(sim.state.channels, channel)
    prefetch(sim.state.gauges, gauges.first)
    prefetch(sim.state.gauges, gauges.first + FALL_TICK * BLOCK)


@inlined
def inputs(sim: Sim, index: int, count: int) -> None:
    if index + FAR < count:
        channel, packet = unpack(at(sim.scratch.grants, index + FAR).entry)
        _credit(sim, channel)
        prefetch(sim.state.packets, packet)
        channel, packet = unpack(at(sim.scratch.grants, index + NEAR).entry)
        is_followed = at(sim.state.channels, channel).sent > 1
        prefetch(sim.state.packets, either(is_followed, at(sim.state.packets, packet).next, packet))


@inlined
def output(sim: Sim, link: int, vc: int) -> None:
    prefetch(sim.state.channels, link * sim.model.vcs + vc)
    prefetch(sim.state.send_cycles, link * sim.model.vcs + vc)
    prefetch(sim.state.links, link)


@inlined
def outputs(sim: Sim, index: int, count: int) -> None:
    if index + FAR < count:
        far, near = at(sim.scratch.grants, index + FAR), at(sim.scratch.grants, index + NEAR)
        output(sim, far.link, far.vc)
        prefetch(sim.state.gauges, far.gauge)
        prefetch(sim.state.gauges, far.gauge + RISE_TICK * far.gauge_step)
        prefetch(sim.state.packets, unpack(far.entry)[1])
        prefetch(sim.state.live_vcs, block_of(far.link))
        channel = at(sim.state.channels, near.link * sim.model.vcs + near.vc)
        prefetch(sim.state.packets, last_packet(sim, channel))


@inlined
def credits(sim: Sim, index: int, count: int) -> None:
    if index + FAR < count:
        _credit(sim, unpack(at(sim.scratch.due, index + FAR))[0])


@inlined
def deliveries(sim: Sim, index: int, count: int) -> None:
    if index + FAR < count:
        prefetch(sim.state.packets, at(sim.scratch.due, index + FAR))
        middle = at(sim.state.packets, at(sim.scratch.due, index + MIDDLE))
        prefetch(sim.state.tallies, middle.rank)
        if sim.model.looks_ahead:
            prefetch(sim.tables.rank_exits, middle.rank)
            prefetch(sim.tables.coordinates, switch_of(sim, middle.exit) * BLOCK)
        if sim.model.looks_ahead and len(sim.tables.hops):
            near = at(sim.state.packets, at(sim.scratch.due, index + NEAR))
            row = hops_row(sim, source_switch(sim, near))
            prefetch(sim.tables.hops, row + switch_of(sim, near.exit))


@inlined
def nodes(sim: Sim, index: int, count: int) -> None:
    if index + FAR < count:
        _interface(sim, at(sim.scratch.due, index + FAR))
        middle = at(sim.tables.endpoints, at(sim.scratch.due, index + MIDDLE + 2))
        prefetch(sim.tables.residents, middle.first_resident)
        near = _first_rank(sim, index + NEAR + 3)
        prefetch(sim.state.ranks, near)
        prefetch(sim.tables.ranks, near)
        prefetch(sim.tables.rank_exits, near)
        _instruction(sim, _first_rank(sim, index + NEAR - 1))


@inlined
def few_nodes(sim: Sim, count: int) -> None:
    """A small machine's list is too short to look ahead in. All at once saves 4% on 8x8."""
    for index in range(count):
        _interface(sim, at(sim.scratch.due, index))
        prefetch(sim.tables.ranks, _first_rank(sim, index))
        _instruction(sim, _first_rank(sim, index))


@inlined
def _interface(sim: Sim, endpoint: int) -> None:
    first_channel = (sim.model.first_injection_link + endpoint) * sim.model.vcs
    prefetch(sim.state.interfaces, endpoint)
    prefetch(sim.tables.endpoints, endpoint)
    prefetch(sim.state.send_cycles, first_channel)
    prefetch(sim.state.channels, first_channel)


@inlined
def _instruction(sim: Sim, rank: int) -> None:
    number = at(sim.state.ranks, rank).instruction
    prefetch(sim.tables.instructions, number)
    prefetch(sim.tables.instructions, number + 1)  # most end on the line where the next starts


@inlined
def _first_rank(sim: Sim, index: int) -> int:
    node = at(sim.tables.endpoints, at(sim.scratch.due, index))
    return int(at(sim.tables.residents, node.first_resident))


@inlined
def links(sim: Sim, index: int, count: int, are_exits: bool) -> None:
    vcs = sim.model.vcs
    if index + FAR < count:
        far, middle = at(sim.scratch.due, index + FAR), at(sim.scratch.due, index + MIDDLE)
        near = at(sim.scratch.due, index + NEAR)
        prefetch(sim.state.links, far)
        prefetch(sim.state.send_cycles, far * vcs)
        prefetch(sim.state.send_cycles, far * vcs + vcs - 1)
        prefetch(sim.state.channels, middle * vcs + next_vc(at(sim.state.links, middle)))
        vc = min(next_vc(at(sim.state.links, near)), vcs - 1)
        prefetch(sim.state.packets, at(sim.state.channels, near * vcs + vc).unsent)
        if are_exits and sim.model.looks_ahead:
            _exit(sim, far)

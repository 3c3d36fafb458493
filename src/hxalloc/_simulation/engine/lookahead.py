"""Ask for the memory that the next events will need. Nothing here changes a result.

A large machine's state is far larger than the processor's caches, and events visit it at random.
Each function looks at a few places in a list of `count` events: the furthest for records that the
event names, nearer ones for records that those point to. With the order of switches and heads in
`heads`, this makes 16x16x16 over twice as fast; on 8x8, most of it would cost, and is off.
"""

from hxalloc._simulation.engine.calendar import unpack
from hxalloc._simulation.engine.heads import head_slot
from hxalloc._simulation.engine.jit import inlined
from hxalloc._simulation.engine.lanes import prefetch
from hxalloc._simulation.engine.links import next_vc
from hxalloc._simulation.engine.occupancy import FALL_TICK, GAUGES, HELD, RISE_TICK, gauge
from hxalloc._simulation.engine.state import Record, Sim, at
from hxalloc._simulation.slots import BLOCK

FAR, MIDDLE, NEAR = 12, 8, 4


@inlined
def _channel(sim: Sim, event: int) -> int:
    link, vc, _ = unpack(event)
    return link * sim.model.vcs + vc


@inlined
def _head(sim: Sim, slot: int) -> None:
    offer = slot * sim.model.offers_per_head
    prefetch(sim.state.heads, slot)
    prefetch(sim.state.offers, offer)
    prefetch(sim.state.penalties, offer * BLOCK)
    prefetch(sim.state.penalties, (offer + 2) * BLOCK)


@inlined
def heads(sim: Sim, index: int, count: int) -> None:
    if index + FAR < count:
        far, near = at(sim.scratch.due, index + FAR), at(sim.scratch.due, index + NEAR + 2)
        prefetch(sim.tables.peers, unpack(far)[0])
        prefetch(sim.tables.dimensions, unpack(far)[0])
        prefetch(sim.state.channels, _channel(sim, far))
        prefetch(sim.state.packets, at(sim.state.channels, _channel(sim, near)).front)
        switch = at(sim.tables.peers, unpack(near)[0])
        _head(sim, head_slot(sim, switch, at(sim.state.head_counts, switch)))


@inlined
def block(sim: Sim, switch: int, index: int) -> None:
    """One block at a time, which measured a tenth faster than a whole switch at once."""
    model, number = sim.model, switch * sim.model.blocks + index
    if index == 0:
        _head(sim, head_slot(sim, switch, 0))
    if at(sim.state.block_offers, number):
        first = number * model.vcs * GAUGES
        for row in range(
            first, first + at(sim.state.live_vcs, number) * GAUGES, 2
        ):  # two to a line
            prefetch(sim.state.gauges, row * BLOCK)


@inlined
def inputs(sim: Sim, index: int, count: int) -> None:
    if index + FAR < count:
        far, middle = at(sim.scratch.grants, index + FAR), at(sim.scratch.grants, index + MIDDLE)
        prefetch(sim.state.channels, _channel(sim, far.entry))
        prefetch(sim.state.packets, at(sim.state.channels, _channel(sim, middle.entry)).front)
        entry = at(sim.state.channels, _channel(sim, at(sim.scratch.grants, index + NEAR).entry))
        prefetch(sim.state.packets, at(sim.state.packets, entry.front).next)


@inlined
def output(sim: Sim, grant: Record) -> None:
    prefetch(sim.state.channels, grant.link * sim.model.vcs + grant.vc)
    prefetch(sim.state.send_cycles, grant.link * sim.model.vcs + grant.vc)
    prefetch(sim.state.links, grant.link)


@inlined
def outputs(sim: Sim, index: int, count: int) -> None:
    if index + FAR < count:
        far, near = at(sim.scratch.grants, index + FAR), at(sim.scratch.grants, index + NEAR)
        output(sim, far)
        prefetch(sim.state.gauges, gauge(sim, far.link, far.vc, HELD))
        prefetch(sim.state.gauges, gauge(sim, far.link, far.vc, RISE_TICK))
        prefetch(sim.state.packets, far.packet)
        channel = at(sim.state.channels, near.link * sim.model.vcs + near.vc)
        prefetch(sim.state.packets, channel.back if channel.front else 0)


@inlined
def credits(sim: Sim, index: int, count: int) -> None:
    if index + FAR < count:
        link, vc, _ = unpack(at(sim.scratch.due, index + FAR))
        prefetch(sim.state.channels, link * sim.model.vcs + vc)
        prefetch(sim.state.gauges, gauge(sim, link, vc, HELD))
        prefetch(sim.state.gauges, gauge(sim, link, vc, FALL_TICK))


@inlined
def deliveries(sim: Sim, index: int, count: int) -> None:
    if index + FAR < count:
        prefetch(sim.state.packets, at(sim.scratch.due, index + FAR))
        prefetch(sim.state.ranks, at(sim.state.packets, at(sim.scratch.due, index + NEAR)).rank)


@inlined
def nodes(sim: Sim, index: int, count: int) -> None:
    if index + FAR < count:
        far = at(sim.scratch.due, index + FAR)
        first_channel = (sim.model.first_injection_link + far) * sim.model.vcs
        prefetch(sim.state.interfaces, far)
        prefetch(sim.tables.endpoints, far)
        prefetch(sim.state.send_cycles, first_channel)
        prefetch(sim.state.channels, first_channel)
        prefetch(sim.state.ranks, _first_rank(sim, index + MIDDLE))
        prefetch(sim.tables.ranks, _first_rank(sim, index + MIDDLE))
        rank = at(sim.state.ranks, _first_rank(sim, index + NEAR))
        prefetch(sim.tables.instructions, rank.instruction)


@inlined
def _first_rank(sim: Sim, index: int) -> int:
    node = at(sim.tables.endpoints, at(sim.scratch.due, index))
    return int(at(sim.tables.residents, node.first_resident))


@inlined
def links(sim: Sim, index: int, count: int) -> None:
    vcs = sim.model.vcs
    if index + FAR < count:
        far, middle = at(sim.scratch.due, index + FAR), at(sim.scratch.due, index + MIDDLE)
        near = at(sim.scratch.due, index + NEAR)
        prefetch(sim.state.links, far)
        prefetch(sim.tables.peers, far)
        prefetch(sim.state.send_cycles, far * vcs)
        prefetch(sim.state.send_cycles, far * vcs + vcs - 1)
        prefetch(sim.state.channels, middle * vcs + next_vc(sim, at(sim.state.links, middle)))
        channel = at(sim.state.channels, near * vcs + next_vc(sim, at(sim.state.links, near)))
        prefetch(sim.state.packets, channel.unsent)

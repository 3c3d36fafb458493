"""Ask for the memory that the next events will need. Nothing here changes a result.

A large machine's state is far larger than the processor's caches, and events visit it at random.
Each function looks at a few places in a list of `count` events: the furthest for records that the
event names, nearer ones for records that those point to. With the order of switches and heads in
`heads`, this makes 16x16x16 over twice as fast; on 8x8 it would cost 4%, so there it is off.
"""

from hxalloc._simulation.engine.calendar import unpack
from hxalloc._simulation.engine.heads import head_slot
from hxalloc._simulation.engine.jit import inlined
from hxalloc._simulation.engine.lanes import prefetch
from hxalloc._simulation.engine.links import next_vc
from hxalloc._simulation.engine.occupancy import FALL_TICK, GAUGES, HELD, RISE_TICK, gauge
from hxalloc._simulation.engine.state import Sim, at
from hxalloc._simulation.slots import BLOCK

FAR, MIDDLE, NEAR = 12, 8, 4


@inlined
def _channel(sim: Sim, event: int) -> int:
    link, vc, _ = unpack(event)
    return link * sim.model.vcs + vc


@inlined
def _head(sim: Sim, slot: int) -> None:
    offer = slot * sim.model.offers_per_head
    prefetch(sim.heads, slot)
    prefetch(sim.offers, offer)
    prefetch(sim.penalties, offer * BLOCK)
    prefetch(sim.penalties, (offer + 2) * BLOCK)


@inlined
def heads(sim: Sim, index: int, count: int) -> None:
    if index + FAR < count:
        far, near = at(sim.due, index + FAR), at(sim.due, index + NEAR + 2)
        prefetch(sim.links, unpack(far)[0])
        prefetch(sim.channels, _channel(sim, far))
        prefetch(sim.packets, at(sim.channels, _channel(sim, near)).front)
        switch = at(sim.links, unpack(near)[0]).peer
        _head(sim, head_slot(sim, switch, at(sim.head_counts, switch)))


@inlined
def block(sim: Sim, switch: int, index: int) -> None:
    """One block at a time, which measured a tenth faster than a whole switch at once."""
    model, number = sim.model, switch * sim.model.blocks + index
    if index == 0:
        _head(sim, head_slot(sim, switch, 0))
    if at(sim.block_offers, number):
        first = number * model.vcs * GAUGES
        for row in range(first, first + at(sim.live_vcs, number) * GAUGES, 2):  # two to a line
            prefetch(sim.gauges, row * BLOCK)


@inlined
def grants(sim: Sim, index: int, count: int) -> None:
    if index + FAR < count:
        far, middle = at(sim.grants, index + FAR), at(sim.grants, index + MIDDLE)
        prefetch(sim.channels, _channel(sim, far.entry))
        prefetch(sim.channels, far.link * sim.model.vcs + far.vc)
        prefetch(sim.send_cycles, far.link * sim.model.vcs + far.vc)
        prefetch(sim.links, far.link)
        prefetch(sim.gauges, gauge(sim, far.link, far.vc, HELD))
        prefetch(sim.gauges, gauge(sim, far.link, far.vc, RISE_TICK))
        prefetch(sim.packets, at(sim.channels, _channel(sim, middle.entry)).front)
        output = at(sim.channels, middle.link * sim.model.vcs + middle.vc)
        prefetch(sim.packets, output.back if output.front else 0)
        entry = at(sim.channels, _channel(sim, at(sim.grants, index + NEAR).entry))
        prefetch(sim.packets, at(sim.packets, entry.front).next)


@inlined
def credits(sim: Sim, index: int, count: int) -> None:
    if index + FAR < count:
        link, vc, _ = unpack(at(sim.due, index + FAR))
        prefetch(sim.channels, link * sim.model.vcs + vc)
        prefetch(sim.gauges, gauge(sim, link, vc, HELD))
        prefetch(sim.gauges, gauge(sim, link, vc, FALL_TICK))


@inlined
def deliveries(sim: Sim, index: int, count: int) -> None:
    if index + FAR < count:
        prefetch(sim.packets, at(sim.due, index + FAR))
        prefetch(sim.ranks, at(sim.packets, at(sim.due, index + NEAR)).source)


@inlined
def ranks(sim: Sim, index: int, count: int) -> None:
    if index + FAR < count:
        far, first = at(sim.due, index + FAR), sim.model.first_injection_link
        prefetch(sim.links, far)
        prefetch(sim.ranks, far - first)
        prefetch(sim.send_cycles, far * sim.model.vcs)
        prefetch(sim.channels, far * sim.model.vcs)
        prefetch(sim.instructions, at(sim.ranks, at(sim.due, index + NEAR) - first).instruction)


@inlined
def links(sim: Sim, index: int, count: int) -> None:
    vcs = sim.model.vcs
    if index + FAR < count:
        far, middle = at(sim.due, index + FAR), at(sim.due, index + MIDDLE)
        near = at(sim.due, index + NEAR)
        prefetch(sim.links, far)
        prefetch(sim.send_cycles, far * vcs)
        prefetch(sim.send_cycles, far * vcs + vcs - 1)
        prefetch(sim.channels, middle * vcs + next_vc(sim, at(sim.links, middle)))
        channel = at(sim.channels, near * vcs + next_vc(sim, at(sim.links, near)))
        prefetch(sim.packets, channel.unsent)

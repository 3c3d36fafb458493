"""Heads at their target's switch. They need no routing, and only choose a VC of one link.

Few have to wait, so they have no list: one that gets no grant is an event of the next tick again.
An exit leads to no input buffer, so the `free_tick` of its channels holds their best ticket.
"""

from hxalloc._models.compiled.chance import draw
from hxalloc._models.compiled.elements import at
from hxalloc._models.compiled.jit import inlined
from hxalloc._models.packet.constants import BLOCK
from hxalloc._models.packet.engine import lookahead
from hxalloc._models.packet.engine.calendar import Event, schedule, take_due, unpack
from hxalloc._models.packet.engine.grants import add_grant
from hxalloc._models.packet.engine.lanes import either, equal_lanes, lowest
from hxalloc._models.packet.engine.occupancy import USUAL_VCS, exit_gauges, exit_weights
from hxalloc._models.packet.engine.state import Now, Sim, link_of, switch_of

_BLOCKED = -1


@inlined
def allocate_exits(sim: Sim, now: Now) -> None:
    """Add this tick's winners to `sim.scratch.grants`."""
    count, asking, vcs = take_due(sim, Event.LAST_HEAD, now.tick), 0, sim.model.vcs
    for index in range(count):
        if sim.model.looks_ahead:
            lookahead.last_heads(sim, index, count)
        entry = at(sim.scratch.due, index)
        channel, packet_id = unpack(entry)
        link, ticket = int(at(sim.state.packets, packet_id).exit), draw(now.key, channel)
        lookahead.output(sim, link, 0)
        if vcs == USUAL_VCS:
            vc = _choose_vc(sim, now, link, ticket, USUAL_VCS)
        else:
            vc = _choose_vc(sim, now, link, ticket, vcs)
        if vc == _BLOCKED:
            schedule(sim, Event.LAST_HEAD, now.tick + 1, entry)
            continue
        request = at(sim.scratch.requests, asking)
        request.head, request.ticket, request.output = entry, ticket + 1, link * vcs + vc
        asking += 1
    for index in range(asking):
        request = at(sim.scratch.requests, index)
        output = at(sim.state.channels, request.output)
        output.free_tick = max(output.free_tick, request.ticket)
    for index in range(asking):
        request = at(sim.scratch.requests, index)
        output, link = at(sim.state.channels, request.output), link_of(sim, request.output)
        if output.free_tick == request.ticket:
            output.free_tick, vc = 0, request.output - link * vcs
            add_grant(sim, request.head, link, vc, exit_gauges(link, vc, vcs))
        else:
            schedule(sim, Event.LAST_HEAD, now.tick + 1, request.head)


@inlined
def _choose_vc(sim: Sim, now: Now, link: int, ticket: int, vcs: int) -> int:
    port = link - switch_of(sim, link) * sim.model.blocks * BLOCK
    least, best_lot, chosen = 1 << 32, -1, 0
    for first in range(0, vcs, BLOCK):
        weights = exit_weights(sim, now, link, first, vcs)
        if lowest(weights) < least:
            least, best_lot = lowest(weights), -1
        ties = equal_lanes(weights, least)
        # Most are ties, and a loop over those alone would be mispredicted.
        for lane in range(min(vcs - first, BLOCK)):
            lot = either(ties >> lane & 1 != 0, draw(ticket, port * vcs + first + lane), -1)
            best_lot, chosen = max(lot, best_lot), either(lot > best_lot, first + lane, chosen)
    return _BLOCKED if least & 1 else chosen

"""Heads at their target's switch. They need no routing, and only choose a VC of one link.

Few have to wait, so they have no list: one that gets no grant is an event of the next tick again.
An exit leads to no input buffer, so the `free_tick` of its channels holds their best ticket.
"""

from hxalloc._simulation.engine import lookahead
from hxalloc._simulation.engine.calendar import Event, schedule, take_due, unpack
from hxalloc._simulation.engine.chance import draw
from hxalloc._simulation.engine.grants import add_grant
from hxalloc._simulation.engine.jit import inlined
from hxalloc._simulation.engine.lanes import either, equal_lanes, first_bit, lowest
from hxalloc._simulation.engine.occupancy import exit_gauges, exit_weights
from hxalloc._simulation.engine.state import Now, Sim, at, switch_of
from hxalloc._simulation.slots import BLOCK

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
        vc = _choose_vc(sim, now, link, ticket)
        if vc == _BLOCKED:
            schedule(sim, Event.LAST_HEAD, now.tick + 1, entry)
            continue
        request, output = at(sim.scratch.requests, asking), at(sim.state.channels, link * vcs + vc)
        request.head, request.ticket, request.link, request.vc = entry, ticket, link, vc
        output.free_tick = max(output.free_tick, ticket + 1)
        asking += 1
    for index in range(asking):
        request = at(sim.scratch.requests, index)
        link, vc = int(request.link), int(request.vc)
        output = at(sim.state.channels, link * vcs + vc)
        if output.free_tick == request.ticket + 1:
            output.free_tick = 0
            add_grant(sim, request.head, link, vc, exit_gauges(sim, link, vc))
        else:
            schedule(sim, Event.LAST_HEAD, now.tick + 1, request.head)


@inlined
def _choose_vc(sim: Sim, now: Now, link: int, ticket: int) -> int:
    model = sim.model
    port = link - switch_of(sim, link) * model.blocks * BLOCK
    least, best_lot, chosen = 1 << 32, -1, _BLOCKED
    for first in range(0, model.vcs, BLOCK):
        weights = exit_weights(sim, now, link, first)
        if lowest(weights) < least:
            least, best_lot, chosen = lowest(weights), -1, _BLOCKED
        ties = 0 if least & 1 else equal_lanes(weights, least)
        while ties:
            vc = first + first_bit(ties)
            ties &= ties - 1
            lot = draw(ticket, port * model.vcs + vc)
            best_lot, chosen = max(lot, best_lot), either(lot > best_lot, vc, chosen)
    return chosen

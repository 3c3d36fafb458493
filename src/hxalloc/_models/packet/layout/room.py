"""The arrays that grow with a run's traffic, so that memory follows what it uses."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from hxalloc._models.packet.constants import BLOCK
from hxalloc._models.packet.engine import records
from hxalloc._models.packet.engine.calendar import CHUNK, KINDS
from hxalloc._models.packet.engine.records import Status
from hxalloc._models.packet.engine.state import Sim
from hxalloc._models.packet.layout.memory import extended, unset, zeros
from hxalloc._models.packet.plan import PacketPlan
from hxalloc._support.arrays import Array

# A small run starts with all the room that it is likely to need.
_FIRST_PACKETS = 1 << 18
_FIRST_OFFERS = 1 << 18

_EVENTS_PER_PACKET = 7
"""At most: its own two, a credit, and the link's wake-ups on its behalf, stale ones included."""


def with_room(plan: PacketPlan, sims: list[Sim]) -> list[Sim]:
    """The regions with more of whatever they have run out of, or have none of yet."""
    sims = list(_with_packets(sims))
    return [_with_events(plan, _with_grants(plan, _with_heads(plan, sim))) for sim in sims]


def _with_packets(sims: list[Sim]) -> Iterator[Sim]:
    """A region that is short gets new packets at the end, and gives up its unused ones."""
    size = len(sims[0].state.packets)
    for sim in sims:
        clock, nodes = sim.state.clock[0], len(sim.tables.nodes)
        if clock["in_flight"] + nodes > clock["packet_room"]:
            first = min(64 * nodes, _FIRST_PACKETS // len(sims))
            more = max(int(clock["packet_room"]), 2 * nodes, first)
            clock["packet_room"] += more - (clock["last_packet"] - clock["fresh_packet"])
            clock["fresh_packet"], clock["last_packet"] = size, size + more
            size += more
    packets = extended(sims[0].state.packets, size)
    return (sim._replace(state=sim.state._replace(packets=packets)) for sim in sims)


def _with_heads(plan: PacketPlan, sim: Sim) -> Sim:
    model, state = sim.model, sim.state
    if model.head_room and state.clock["status"][0] != Status.NEEDS_HEADS:
        return sim
    groups, offers = len(state.head_counts), model.offers_per_head
    inputs = plan.fabric.radix * model.vcs << model.group_bits
    room = max(2 * model.head_room, _FIRST_OFFERS // (groups * offers))
    room = min(room, inputs) | 1  # odd, or the groups' first heads would share cache sets

    counts = state.head_counts.tolist()

    def regrouped(old: Array, per_head: int, allocate: Callable[[int, Any], Array]) -> Array:
        new = allocate(groups * room * per_head, old.dtype)
        for group, count in enumerate(counts if model.head_room else ()):
            used, first = count * per_head, group * per_head
            new[first * room :][:used] = old[first * model.head_room :][:used]
        return new

    return sim._replace(
        model=model._replace(head_room=room),
        state=state._replace(
            heads=regrouped(state.heads, 1, unset),
            offers=regrouped(state.offers, offers, zeros),
            penalties=regrouped(state.penalties, offers * BLOCK, unset),
        ),
    )


def _with_grants(plan: PacketPlan, sim: Sim) -> Sim:
    model, switches = sim.model, sim.model.stop_switch - sim.model.first_switch
    heads = min(switches * plan.fabric.radix * model.vcs, len(sim.state.packets))
    if heads < len(sim.scratch.requests):
        return sim
    # In the first half a grant sends a letter, and in the second a link does.
    tray = max(heads, switches * plan.slots.ports) + 1
    letters = unset(2 * tray * (model.regions > 1), records.LETTER)
    posted = sim.state.letters.reshape(2, -1)[:, : sim.state.clock["letters"][0] + 1]
    letters.reshape(2, -1)[:, : posted.shape[1]] = posted
    return sim._replace(
        state=sim.state._replace(letters=letters),
        scratch=sim.scratch._replace(
            requests=unset(heads + 1, records.REQUEST), grants=unset(heads, records.GRANT)
        ),
    )


def _with_events(plan: PacketPlan, sim: Sim) -> Sim:
    model = sim.model
    # A channel has at most one HEAD event and two stale wake-ups pending, and a CREDIT or
    # DELIVERY event for each packet time that fits in a link's delay.
    in_transit = model.link_delay * model.speedup // model.flits + 2
    by_channels = (
        plan.slots.links * model.vcs * (3 + min(in_transit, plan.router.input_buffer_packets))
    )
    by_packets = _EVENTS_PER_PACKET * len(sim.state.packets)
    events = min(by_channels + 2 * plan.fabric.endpoints * in_transit, by_packets)
    events += len(sim.tables.nodes) * (in_transit + 2)
    chunks = events // (CHUNK - 1) + min(events, model.horizon * KINDS) + 3
    if chunks * CHUNK <= len(sim.state.chunks):
        return sim
    grown, used = np.empty(chunks * CHUNK, np.int64), sim.state.clock["fresh_chunk"][0] + CHUNK
    if len(sim.state.chunks):
        grown[:used] = sim.state.chunks[:used]
    return sim._replace(
        state=sim.state._replace(chunks=grown),
        scratch=sim.scratch._replace(due=np.empty(events + BLOCK, np.int64)),
    )

"""Output buffers, the links that drain them, and the credits that come back."""

from hxalloc._models.channels import MAX_VCS
from hxalloc._models.compiled.elements import at, put
from hxalloc._models.compiled.jit import inlined
from hxalloc._models.packet.constants import BLOCK, CROSSBAR_TICKS, NEVER
from hxalloc._models.packet.engine.calendar import Event, file_event, pack, schedule, unpack
from hxalloc._models.packet.engine.lanes import either
from hxalloc._models.packet.engine.measures import count_link_use, note_departure
from hxalloc._models.packet.engine.occupancy import (
    Gauges,
    close,
    exit_gauges,
    open_at,
    port_gauges,
    spare_gauges,
    start_fall,
    start_rise,
)
from hxalloc._models.packet.engine.post import tell
from hxalloc._models.packet.engine.state import (
    DUMMY_SPACING,
    Now,
    Sim,
    block_of,
    endpoint_of,
    full_cycle,
    link_of,
    source_switch,
    switch_of,
)
from hxalloc._network.paths import NO_PEER
from hxalloc._support.arrays import Record

VC_BITS = (MAX_VCS - 1).bit_length()
NO_CLAIM = NEVER << VC_BITS


@inlined
def last_packet(sim: Sim, channel: Record) -> int:
    """Of an empty queue, the region's dummy."""
    dummy = sim.model.region * DUMMY_SPACING
    return int(either(channel.queued + channel.sent != 0, channel.back, dummy))


@inlined
def append(sim: Sim, channel: Record, packet_id: int) -> None:
    at(sim.state.packets, last_packet(sim, channel)).next = packet_id
    channel.back = packet_id


@inlined
def credit_cycle(channel: Record) -> int:
    """From when the channel has a whole packet's credit."""
    return int(
        either(channel.credits > 1, 0, either(channel.credits == 1, channel.credit_cycle, NEVER))
    )


@inlined
def next_vc(wire: Record) -> int:
    return int(wire.claim + wire.last_vc + 1 & MAX_VCS - 1)


@inlined
def _claim(wire: Record, vc: int, cycle: int) -> int:
    """Of the VCs that wait for a link, the lowest claim goes next: by cycle, then by turn."""
    return int(max(cycle, wire.free_cycle) << VC_BITS | vc - wire.last_vc - 1 & MAX_VCS - 1)


@inlined
def _book_link(sim: Sim, link: int, claim: int) -> None:
    wire = at(sim.state.links, link)
    is_sooner, wire.claim = claim >> VC_BITS < wire.claim >> VC_BITS, min(claim, wire.claim)
    if is_sooner:
        kind = either(wire.peer == NO_PEER, Event.EXIT.value, Event.LINK.value)
        file_event(sim, kind, claim >> VC_BITS, link)


@inlined
def _can_send_at(sim: Sim, link: int, vc: int, cycle: int) -> None:
    put(sim.state.send_cycles, link * sim.model.vcs + vc, cycle)
    _book_link(sim, link, _claim(at(sim.state.links, link), vc, cycle))


@inlined
def wake_node(sim: Sim, endpoint: int, cycle: int) -> None:
    """Far-off wake-ups stay out of the calendar until `nodes.book_sleepers` finds them."""
    interface = at(sim.state.interfaces, endpoint)
    if cycle < interface.wake_cycle:
        interface.wake_cycle = cycle
        if cycle < sim.state.clock[0].booked_until:
            schedule(sim, Event.NODE, cycle, endpoint)


@inlined
def enqueue(sim: Sim, now: Now, grant: Record) -> None:
    """Take a granted packet into an output buffer."""
    model, link, vc, crossed = sim.model, int(grant.link), int(grant.vc), int(grant.crossed)
    wire, channel = at(sim.state.links, link), at(sim.state.channels, link * model.vcs + vc)
    packet_id, gauges = unpack(grant.entry)[1], Gauges(grant.gauge, grant.gauge_step)
    append(sim, channel, packet_id)
    at(sim.state.packets, packet_id).arrival = now.ready_cycle
    channel.unsent = either(channel.queued != 0, channel.unsent, packet_id)
    queued = channel.queued = channel.queued + 1
    wire.queued += 1
    start_rise(sim, now, gauges, full_cycle(grant.arrival, now))
    block = block_of(link)
    put(sim.state.live_vcs, block, max(at(sim.state.live_vcs, block), vc + 1))

    if queued + (wire.last_vc == vc) == model.output_packets:
        # The packet that is leaving takes up room until its tail has gone.
        crossed = max(crossed, (wire.free_cycle - 1) * model.speedup + 1)
    open_at(sim, now, gauges, crossed)
    if queued == model.output_packets:
        close(sim, gauges)

    if queued == 1:
        _can_send_at(sim, link, vc, max(now.ready_cycle, credit_cycle(channel)))


@inlined
def serve_link(sim: Sim, now: Now, link: int, is_exit: bool) -> None:
    """Send the packet whose turn it is. A link wakes only when it has one to send."""
    model, wire = sim.model, at(sim.state.links, link)
    if wire.claim >> VC_BITS != now.cycle:
        return
    first, vc = link * model.vcs, next_vc(wire)
    wire.last_vc, wire.free_cycle, wire.claim = vc, now.cycle + model.flits, NO_CLAIM

    channel = at(sim.state.channels, first + vc)
    if channel.queued == model.output_packets:
        gauges = exit_gauges(link, vc, model.vcs) if is_exit else port_gauges(sim, link, vc)
        open_at(sim, now, gauges, now.tick + (model.flits - 1) * model.speedup + 1)
    channel.queued -= 1
    wire.queued -= 1
    packet_id, packet = int(channel.unsent), at(sim.state.packets, channel.unsent)
    channel.unsent = packet.next
    if model.counts_links:
        count_link_use(sim, now, link, packet.job)
        wire.last_job = packet.job
    if is_exit:
        _eject(sim, now, link, vc, packet_id)
    else:
        packet.hops += 1
        transmit(sim, now, link, vc, packet_id, wire.peer)
    if wire.queued == 0:
        put(sim.state.send_cycles, first + vc, NEVER)
        return
    put(sim.state.send_cycles, first + vc, _send_cycle(sim, now, channel))

    claim = NO_CLAIM
    for other in range(model.vcs):
        claim = min(claim, _claim(wire, other, at(sim.state.send_cycles, first + other)))
    _book_link(sim, link, claim)


@inlined
def _send_cycle(sim: Sim, now: Now, channel: Record) -> int:
    """Of a packet that has waited for the one before, or for its credit."""
    cycle = credit_cycle(channel)
    # Either wait outlasts the crossbar, unless packets are as short as that.
    if sim.model.flits < CROSSBAR_TICKS and channel.queued:
        cycle = max(cycle, full_cycle(at(sim.state.packets, channel.unsent).arrival, now))
    return int(either(channel.queued != 0, cycle, NEVER))


@inlined
def head_kind(sim: Sim, packet: Record, switch: int) -> int:
    is_there = switch_of(sim, packet.exit) == switch
    return int(either(is_there, Event.LAST_HEAD.value, Event.HEAD.value))


@inlined
def transmit(sim: Sim, now: Now, link: int, vc: int, packet_id: int, peer: int) -> None:
    """Put a packet on the wire to a switch."""
    model, number = sim.model, link * sim.model.vcs + vc
    channel, packet = at(sim.state.channels, number), at(sim.state.packets, packet_id)
    if model.traces:
        note_departure(sim, now, link, vc, packet)
    packet.arrival = now.cycle + model.link_delay
    if not channel.sent:
        tick = max(now.tick + model.link_delay * model.speedup, channel.free_tick)
        tell(sim, now, peer, head_kind(sim, packet, peer), tick, pack(number, packet_id))
    channel.sent += 1
    channel.credits -= 1


@inlined
def _eject(sim: Sim, now: Now, link: int, vc: int, packet_id: int) -> None:
    """An endpoint takes every flit at once, so there are no credits to wait for."""
    model = sim.model
    packet, tail_cycle = at(sim.state.packets, packet_id), now.cycle + model.flits - 1
    if model.traces:
        note_departure(sim, now, link, vc, packet)
    source = source_switch(sim, packet) if model.regions > 1 else 0
    cycle = tail_cycle + model.link_delay
    tell(sim, now, source, Event.DELIVERY.value, cycle, packet_id)
    if packet.mailbox:
        schedule(sim, Event.MESSAGE, cycle, pack(endpoint_of(sim, link), packet.mailbox))
    start_fall(sim, now, exit_gauges(link, vc, model.vcs), now.tick, tail_cycle)


@inlined
def credit_lag(sim: Sim) -> int:
    """Ticks from a grant to the last moment at which the switch before can be told of it."""
    return max(sim.model.link_delay * sim.model.speedup - 2, 0)


@inlined
def return_credits(sim: Sim, now: Now, number: int, waited: int) -> None:
    """A packet's credits start to come in on a channel. It had `waited` cycles for its grant."""
    model, channel, link = sim.model, at(sim.state.channels, number), link_of(sim, number)
    vc, endpoint = number - link * model.vcs, link - model.first_injection_link
    end_tick = now.tick - credit_lag(sim) + model.link_delay * model.speedup + model.flits - 1
    end_cycle = now.credit_start_cycle - waited + model.flits - 1
    credits = channel.credits = channel.credits + 1
    channel.credit_cycle = max(now.credit_end_cycle, end_cycle)
    gauge = either(endpoint < 0, port_gauges(sim, link, vc).first, spare_gauges(sim).first)
    start_fall(sim, now, Gauges(gauge, BLOCK), end_tick, end_cycle)

    if credits > 1:
        return
    if endpoint >= 0:
        put(sim.state.send_cycles, number, channel.credit_cycle)
        if at(sim.state.interfaces, endpoint).wants_credit:
            wake_node(sim, endpoint, channel.credit_cycle)
    elif channel.queued:
        _can_send_at(sim, link, vc, _send_cycle(sim, now, channel))

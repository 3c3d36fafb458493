"""A node wakes, lets its ranks go on, and injects a packet for one of them."""

from hxalloc._models.compiled.elements import at, put
from hxalloc._models.compiled.jit import inlined
from hxalloc._models.packet.constants import NEVER
from hxalloc._models.packet.engine.calendar import Event, schedule, unpack
from hxalloc._models.packet.engine.lanes import prefetch
from hxalloc._models.packet.engine.links import append, credit_cycle, transmit, wake_node
from hxalloc._models.packet.engine.matching import arrive
from hxalloc._models.packet.engine.measures import count_delivery, count_link_use
from hxalloc._models.packet.engine.ranks import fill_mailbox, run_steps, take_packet
from hxalloc._models.packet.engine.records import Waiting
from hxalloc._models.packet.engine.schedules import run_schedule
from hxalloc._models.packet.engine.state import Now, Sim
from hxalloc._support.arrays import Record


@inlined
def run_node(sim: Sim, now: Now, endpoint: int) -> None:
    """Its ranks take turns at the link, a packet each."""
    interface, node = at(sim.state.interfaces, endpoint), at(sim.tables.endpoints, endpoint)
    if interface.wake_cycle != now.cycle:
        return
    interface.wake_cycle, interface.wants_credit, interface.listens = NEVER, False, False
    place, wake, senders, next_place = 0, NEVER, 0, 0
    while place < node.ranks:
        rank = _run_rank(sim, now, _resident(sim, node, place))
        wake = min(wake, rank.alarm_cycle)
        if rank.waiting == Waiting.INTERFACE:
            if not senders or next_place < interface.turn <= place:
                next_place = place
            senders += 1
        elif rank.waiting == Waiting.TIME:
            wake = min(wake, rank.ready_cycle)
        elif rank.waiting == Waiting.MESSAGE:
            interface.listens = True
        place += 1
        if interface.has_news and place == node.ranks:
            place, wake, senders, interface.has_news, interface.listens = 0, NEVER, 0, False, False

    if senders and interface.free_cycle > now.cycle:
        wake = min(wake, interface.free_cycle)
    elif senders:
        sender = _resident(sim, node, next_place)
        open_cycle = _inject(sim, now, endpoint, sender)
        if not interface.wants_credit:
            interface.turn = next_place + 1
            open_cycle = open_cycle if senders > 1 else at(sim.state.ranks, sender).ready_cycle
        wake = min(wake, open_cycle)
    wake_node(sim, endpoint, wake)


@inlined
def _run_rank(sim: Sim, now: Now, number: int) -> Record:
    rank, job = at(sim.state.ranks, number), at(sim.tables.ranks, number).job
    if rank.waiting == Waiting.ENDED:
        return rank
    if at(sim.tables.jobs, job).follows_schedule:
        run_schedule(sim, now, number)
    else:
        run_steps(sim, now, number)
    if rank.waiting == Waiting.ENDED:
        rank.end_cycle = now.cycle
        at(sim.state.jobs, job).running_ranks -= 1
        _end_job_if_done(sim, now, job)
    return rank


@inlined
def _end_job_if_done(sim: Sim, now: Now, number: int) -> None:
    job = at(sim.state.jobs, number)
    is_drained = job.running_ranks == 0 and job.delivered == job.injected
    if is_drained and not at(sim.tables.jobs, number).endless:
        job.end_cycle = now.cycle
        sim.state.clock[0].open_jobs -= 1


@inlined
def _resident(sim: Sim, node: Record, place: int) -> int:
    return int(at(sim.tables.residents, node.first_resident + place))


@inlined
def _inject(sim: Sim, now: Now, endpoint: int, rank: int) -> int:
    """Send on the lowest VC that has credit, if any has. Returns when the next packet may go."""
    model, interface = sim.model, at(sim.state.interfaces, endpoint)
    link = model.first_injection_link + endpoint
    first, vc, soonest = link * model.vcs, 0, NEVER
    while at(sim.state.send_cycles, first + vc) > now.cycle:
        soonest = min(soonest, at(sim.state.send_cycles, first + vc))
        vc += 1
        if vc == model.vcs:
            interface.wants_credit = True
            return soonest

    channel, packet_id = at(sim.state.channels, first + vc), _new_packet(sim, now, rank)
    append(sim, channel, packet_id)
    if model.counts_links:
        count_link_use(sim, now, link, at(sim.state.packets, packet_id).job)
    transmit(sim, now, link, vc, packet_id, at(sim.tables.endpoints, endpoint).switch)
    put(sim.state.send_cycles, first + vc, credit_cycle(channel))
    interface.free_cycle = now.cycle + model.flits
    return int(interface.free_cycle)


@inlined
def _new_packet(sim: Sim, now: Now, rank: int) -> int:
    clock = sim.state.clock[0]
    packet_id = int(clock.free_packet)
    if packet_id:
        clock.free_packet = at(sim.state.packets, packet_id).next
        prefetch(sim.state.packets, clock.free_packet or packet_id)
    else:
        packet_id = clock.fresh_packet
        clock.fresh_packet += 1
    clock.in_flight += 1

    packet = at(sim.state.packets, packet_id)
    take_packet(sim, now, rank, packet)
    packet.born, packet.hops, packet.state = now.cycle + sim.model.link_delay, 0, 0
    return packet_id


@inlined
def deliver(sim: Sim, now: Now, packet_id: int) -> None:
    """A packet's tail reaches its endpoint. This is its sender's region, which takes it back."""
    clock, packet = sim.state.clock[0], at(sim.state.packets, packet_id)
    count_delivery(sim, now, packet)
    at(sim.state.jobs, packet.job).delivered += 1
    _end_job_if_done(sim, now, packet.job)
    packet.next, clock.free_packet = clock.free_packet, packet_id
    clock.in_flight -= 1


@inlined
def hear(sim: Sim, now: Now, event: int) -> None:
    """A packet that somebody may wait for has reached its node."""
    (endpoint, mailbox), mailboxes = unpack(event), sim.state.mailboxes
    if mailbox >= len(mailboxes):
        arrive(sim, now.cycle, mailbox - len(mailboxes), 1)
        wake_node(sim, endpoint, now.cycle)
        return
    fill_mailbox(sim, now, mailbox, 1)
    if at(sim.state.interfaces, endpoint).listens:
        wake_node(sim, endpoint, now.cycle)


@inlined
def soonest_wake(sim: Sim) -> int:
    soonest = NEVER
    for endpoint in sim.tables.nodes:
        soonest = min(soonest, at(sim.state.interfaces, endpoint).wake_cycle)
    return soonest


@inlined
def book_sleepers(sim: Sim, until: int) -> None:
    """Put the nodes that wake before a cycle in the calendar."""
    clock = sim.state.clock[0]
    clock.booked_until = until
    for endpoint in sim.tables.nodes:
        if at(sim.state.interfaces, endpoint).wake_cycle < until:
            schedule(sim, Event.NODE, at(sim.state.interfaces, endpoint).wake_cycle, endpoint)
    clock.work += len(sim.tables.nodes)

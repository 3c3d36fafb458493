"""Ranks run their instructions, inject packets and take delivery of them."""

from hxalloc._simulation.engine.calendar import Event, schedule
from hxalloc._simulation.engine.chance import below, draw, geometric
from hxalloc._simulation.engine.jit import inlined
from hxalloc._simulation.engine.links import append, credit_cycle, transmit, wake_rank
from hxalloc._simulation.engine.measures import count_delivery
from hxalloc._simulation.engine.state import Now, Record, Sim, Waiting, at, put
from hxalloc._simulation.plan import NEVER
from hxalloc._workloads.pattern import Op


@inlined
def run_rank(sim: Sim, now: Now, link: int) -> None:
    """Take a rank's steps until one of them takes time."""
    state, endpoint = at(sim.links, link), link - sim.model.first_injection_link
    if state.wake_cycle != now.cycle:
        return
    rank = at(sim.ranks, endpoint)
    state.wake_cycle, rank.waiting = NEVER, Waiting.TIME.value
    while True:
        step = at(sim.instructions, rank.instruction)
        if Op.SEND <= step.op <= Op.SCATTER:
            wake_rank(sim, link, _try_to_send(sim, now, endpoint, step))
            return
        if step.op == Op.END:
            rank.waiting, rank.last_cycle = Waiting.ENDED.value, now.cycle
            at(sim.jobs, rank.job).running_ranks -= 1
            _end_job_if_done(sim, now, at(sim.jobs, rank.job))
            return
        if step.op == Op.COMPUTE:
            rank.instruction += 1
            wake_rank(sim, link, now.cycle + step.count)
            return
        if step.op == Op.REPEAT:
            step.laps = step.laps + 1 if step.laps + 1 < step.count else 0
            rank.instruction += -step.span if step.laps else 1
        elif at(sim.mailboxes, step.mailbox) >= step.count:
            put(sim.mailboxes, step.mailbox, at(sim.mailboxes, step.mailbox) - step.count)
            rank.instruction += 1
        else:
            rank.waiting = Waiting.MESSAGE.value
            return


@inlined
def _try_to_send(sim: Sim, now: Now, endpoint: int, step: Record) -> int:
    """Inject a packet on the lowest VC that has credit. Returns the cycle at which to go on."""
    model, rank = sim.model, at(sim.ranks, endpoint)
    job, link = at(sim.jobs, rank.job), model.first_injection_link + endpoint
    key = draw(model.seed, -1 - endpoint)
    if job.endless and rank.created_cycle < 0:
        rank.created_cycle += geometric(draw(key, 0), job.gap_scale)
    if rank.created_cycle > now.cycle:
        return int(rank.created_cycle)

    first, vc, soonest = link * model.vcs, 0, NEVER
    while at(sim.send_cycles, first + vc) > now.cycle:
        soonest = min(soonest, at(sim.send_cycles, first + vc))
        vc += 1
        if vc == model.vcs:
            rank.waiting = Waiting.CREDIT.value
            return soonest

    channel = at(sim.channels, first + vc)
    append(sim, channel, _new_packet(sim, now, endpoint, step, draw(key, 2 * rank.serial + 1)))
    transmit(sim, now, link, vc)
    put(sim.send_cycles, first + vc, credit_cycle(channel))

    job.injected += 1
    rank.serial += 1
    rank.sent += 1
    if rank.sent == step.count:
        rank.instruction, rank.sent = rank.instruction + 1, 0
    if job.endless:
        rank.created_cycle += geometric(draw(key, 2 * rank.serial), job.gap_scale)
    return max(now.cycle + model.flits, int(rank.created_cycle))


@inlined
def _new_packet(sim: Sim, now: Now, endpoint: int, step: Record, random_bits: int) -> int:
    clock, rank = sim.clock[0], at(sim.ranks, endpoint)
    packet_id = int(clock.free_packet)
    if packet_id:
        clock.free_packet = at(sim.packets, packet_id).next
    else:
        clock.fresh_packet += 1
        packet_id = clock.fresh_packet
    clock.in_flight += 1

    member = 0
    if step.op != Op.SEND:
        others = step.span - 1
        skip = rank.sent % others if step.op == Op.SWEEP else below(random_bits, others)
        member = step.member + 1 + skip
        member -= step.span if member >= step.span else 0
    packet = at(sim.packets, packet_id)
    packet.source, packet.job = endpoint, rank.job
    packet.target = at(sim.rank_endpoints, step.peer + member * step.stride)
    packet.mailbox = step.mailbox + member if step.mailbox else 0
    packet.born, packet.hops, packet.state = now.cycle + sim.model.link_delay, 0, 0
    return packet_id


@inlined
def deliver(sim: Sim, now: Now, packet_id: int) -> None:
    """A packet's tail reaches its endpoint."""
    clock, packet = sim.clock[0], at(sim.packets, packet_id)
    count_delivery(sim, now, packet)
    if packet.mailbox:
        put(sim.mailboxes, packet.mailbox, at(sim.mailboxes, packet.mailbox) + 1)
        if at(sim.ranks, packet.target).waiting == Waiting.MESSAGE:
            wake_rank(sim, sim.model.first_injection_link + packet.target, now.cycle)
    job = at(sim.jobs, packet.job)
    job.delivered += 1
    _end_job_if_done(sim, now, job)
    packet.next, clock.free_packet = clock.free_packet, packet_id
    clock.in_flight -= 1


@inlined
def _end_job_if_done(sim: Sim, now: Now, job: Record) -> None:
    if job.running_ranks == 0 and job.delivered == job.injected and not job.endless:
        job.end_cycle = now.cycle
        sim.clock[0].open_jobs -= 1


@inlined
def book_sleepers(sim: Sim, cycle: int) -> int:
    """Put the ranks that wake within the horizon in the calendar, and return the cycle to run.

    That is a later one if nothing is in flight: a compute pause costs no time.
    """
    model, clock = sim.model, sim.clock[0]
    if clock.in_flight == 0:
        soonest = model.last_cycle
        for endpoint in sim.rank_endpoints:
            soonest = min(soonest, at(sim.links, model.first_injection_link + endpoint).wake_cycle)
        cycle = soonest if soonest < NEVER else cycle
    clock.booked_until = cycle + model.horizon
    for endpoint in sim.rank_endpoints:
        link = model.first_injection_link + endpoint
        if at(sim.links, link).wake_cycle < clock.booked_until:
            schedule(sim, Event.RANK, at(sim.links, link).wake_cycle, link)
    clock.work += len(sim.rank_endpoints)
    return cycle

"""Ranks run their instructions. They know nothing of links: their node sends for them."""

from hxalloc._simulation.engine.chance import below, draw, geometric
from hxalloc._simulation.engine.jit import inlined
from hxalloc._simulation.engine.records import Waiting
from hxalloc._simulation.engine.state import Now, Record, Sim, at, put
from hxalloc._workloads.pattern import Op


@inlined
def run_rank(sim: Sim, now: Now, number: int) -> None:
    """Take a rank's steps until it has to wait."""
    rank, job = at(sim.state.ranks, number), at(sim.tables.ranks, number).job
    while rank.ready_cycle <= now.cycle and rank.waiting != Waiting.ENDED:
        step, rank.waiting = at(sim.tables.instructions, rank.instruction), Waiting.TIME.value
        if Op.SEND <= step.op <= Op.SCATTER:
            if at(sim.tables.jobs, job).endless and rank.created_cycle < 0:
                _await_next_packet(sim, number)
                continue
            rank.waiting = Waiting.INTERFACE.value
            return
        if step.op == Op.END:
            rank.waiting, rank.last_cycle = Waiting.ENDED.value, now.cycle
            at(sim.state.jobs, job).running_ranks -= 1
            end_job_if_done(sim, now, job)
        elif step.op == Op.COMPUTE:
            rank.instruction, rank.ready_cycle = rank.instruction + 1, now.cycle + step.count
        elif step.op == Op.REPEAT:
            laps = at(sim.state.laps, rank.instruction) + 1
            put(sim.state.laps, rank.instruction, laps if laps < step.count else 0)
            rank.instruction += -step.span if laps < step.count else 1
        elif at(sim.state.mailboxes, step.mailbox) >= step.count:
            put(
                sim.state.mailboxes,
                step.mailbox,
                at(sim.state.mailboxes, step.mailbox) - step.count,
            )
            rank.instruction += 1
        else:
            rank.waiting = Waiting.MESSAGE.value
            return


@inlined
def _random_bits(sim: Sim, number: int, purpose: int) -> int:
    """Two draws for each of a rank's packets: when it is created, and where it goes."""
    key = draw(sim.model.seed, -1 - int(at(sim.tables.ranks, number).endpoint))
    return draw(key, 2 * at(sim.state.ranks, number).serial + purpose)


@inlined
def _await_next_packet(sim: Sim, number: int) -> None:
    rank, terms = at(sim.state.ranks, number), at(sim.tables.jobs, at(sim.tables.ranks, number).job)
    rank.created_cycle += geometric(_random_bits(sim, number, 0), terms.gap_scale)
    rank.ready_cycle = max(rank.ready_cycle, rank.created_cycle)


@inlined
def address_packet(sim: Sim, now: Now, number: int, packet: Record) -> None:
    """The interface takes a rank's next packet. The rank goes on once that has left."""
    rank = at(sim.state.ranks, number)
    step, member = at(sim.tables.instructions, rank.instruction), 0
    if step.op != Op.SEND:
        others = step.span - 1
        is_sweep = step.op == Op.SWEEP
        skip = rank.sent % others if is_sweep else below(_random_bits(sim, number, 1), others)
        member = step.member + 1 + skip
        member -= step.span if member >= step.span else 0
    packet.target = at(sim.tables.ranks, step.peer + member * step.stride).endpoint
    packet.mailbox = step.mailbox + member if step.mailbox else 0

    rank.waiting, rank.ready_cycle = Waiting.TIME.value, now.cycle + sim.model.flits
    rank.serial += 1
    rank.sent += 1
    if rank.sent == step.count:
        rank.instruction, rank.sent = rank.instruction + 1, 0
    if at(sim.tables.jobs, packet.job).endless:
        _await_next_packet(sim, number)


@inlined
def end_job_if_done(sim: Sim, now: Now, number: int) -> None:
    job = at(sim.state.jobs, number)
    is_drained = job.running_ranks == 0 and job.delivered == job.injected
    if is_drained and not at(sim.tables.jobs, number).endless:
        job.end_cycle = now.cycle
        sim.state.clock[0].open_jobs -= 1

"""Ranks that follow a schedule: an operation starts as soon as its dependencies allow."""

from hxalloc._models.compiled.elements import at
from hxalloc._models.compiled.jit import inlined
from hxalloc._models.compiled.linked import append
from hxalloc._models.packet.constants import NEVER
from hxalloc._models.packet.engine.matching import arrive, next_ready, pop, post_receive, release
from hxalloc._models.packet.engine.ranks import pay_overhead
from hxalloc._models.packet.engine.records import Waiting
from hxalloc._models.packet.engine.state import Now, Sim
from hxalloc._support.arrays import Record
from hxalloc._workloads.steps import NONE, Op


@inlined
def run_schedule(sim: Sim, now: Now, number: int) -> None:
    """Do all that is due: end calcs, then move the sends along, then start what is ready."""
    rank = at(sim.state.ranks, number)
    agenda, outbox = at(sim.state.agendas, number), at(sim.state.outboxes, number)
    while True:
        is_sending = agenda.sending != NONE or outbox.first != NONE
        if rank.alarm_cycle <= now.cycle:
            _run_cpus(sim, now.cycle, rank, agenda)
        elif is_sending and not rank.unsent and rank.ready_cycle <= now.cycle:
            if _move_send(sim, now.cycle, rank, agenda, outbox):
                at(sim.state.interfaces, at(sim.tables.ranks, number).endpoint).has_news = True
        elif agenda.ready:
            _start(sim, now.cycle, rank, outbox, next_ready(sim.state.ready, agenda))
        else:
            break
    if agenda.open == 0:
        rank.waiting = Waiting.ENDED.value
    elif rank.ready_cycle > now.cycle:
        rank.waiting = Waiting.TIME.value
    else:
        rank.waiting = Waiting.INTERFACE.value if rank.unsent else Waiting.MESSAGE.value


@inlined
def _start(sim: Sim, cycle: int, rank: Record, outbox: Record, operation: int) -> None:
    op = at(sim.tables.instructions, operation).op
    if op == Op.COMPUTE:
        cpu = at(sim.state.queues, at(sim.tables.operations, operation).queue)
        if cpu.first == NONE:
            rank.alarm_cycle = cycle
        append(sim.state.progress, cpu, operation)
        return
    release(sim, operation, False)
    if op == Op.SEND:
        append(sim.state.progress, outbox, operation)
    else:
        post_receive(sim, cycle, operation)


@inlined
def _run_cpus(sim: Sim, cycle: int, rank: Record, agenda: Record) -> None:
    """Each cpu runs the first calc of its queue. The alarm is set for the next to end."""
    rank.alarm_cycle = NEVER
    for queue in range(agenda.first_cpu, agenda.stop_cpu):
        cpu = at(sim.state.queues, queue)
        while cpu.first != NONE:
            calc = at(sim.state.progress, cpu.first)
            if calc.end_cycle == NEVER:
                calc.end_cycle = cycle + at(sim.tables.instructions, cpu.first).count
                rank.computed += max(calc.end_cycle - max(agenda.busy_until, cycle), 0)
                agenda.busy_until = max(agenda.busy_until, calc.end_cycle)
                release(sim, cpu.first, False)
            if calc.end_cycle > cycle:
                rank.alarm_cycle = min(rank.alarm_cycle, calc.end_cycle)
                break
            release(sim, pop(sim.state.progress, cpu), True)


@inlined
def _move_send(sim: Sim, cycle: int, rank: Record, agenda: Record, outbox: Record) -> bool:
    """End the send that has left, or pay for the next, or begin it. True if that is local."""
    if agenda.sending != NONE:
        release(sim, agenda.sending, True)
        agenda.sending = NONE
        return False
    step, own = at(sim.tables.instructions, outbox.first), at(sim.tables.operations, outbox.first)
    if not rank.has_paid:
        pay_overhead(rank, cycle, step.overhead)
        return False
    agenda.sending, rank.has_paid = pop(sim.state.progress, outbox), False
    append(sim.state.progress, at(sim.state.queues, own.route), agenda.sending)
    rank.target = at(sim.tables.rank_exits, step.peer)
    rank.mailbox = len(sim.state.mailboxes) + agenda.sending
    if rank.target != at(sim.tables.rank_exits, own.rank):
        rank.unsent, rank.created_cycle = step.count, cycle
        return False
    rank.serial += step.count
    arrive(sim, cycle, agenda.sending, step.count)
    return True

"""Ranks that follow a schedule: an operation starts as soon as its dependencies allow."""

from hxalloc._simulation.engine.flow import (
    NONE,
    Flow,
    arrive,
    flow_of,
    next_ready,
    pop,
    post_receive,
    push,
    release,
)
from hxalloc._simulation.engine.jit import inlined
from hxalloc._simulation.engine.messages import pay_overhead
from hxalloc._simulation.engine.records import Waiting
from hxalloc._simulation.engine.state import Array, Now, Record, Sim, at
from hxalloc._simulation.plan import NEVER
from hxalloc._workloads.pattern import Op


@inlined
def run_schedule(sim: Sim, now: Now, number: int) -> None:
    """Do all that is due: end calcs, then move the sends along, then start what is ready."""
    flow, rank = flow_of(sim), at(sim.state.ranks, number)
    agenda, outbox = at(flow.agendas, number), at(sim.state.outboxes, number)
    while True:
        is_sending = agenda.sending != NONE or outbox.first != NONE
        if rank.alarm_cycle <= now.cycle:
            _run_cpus(flow, now.cycle, rank, agenda)
        elif is_sending and not rank.unsent and rank.ready_cycle <= now.cycle:
            if _move_send(flow, sim.tables.ranks, now.cycle, rank, agenda, outbox):
                at(sim.state.interfaces, rank.target).has_news = True
        elif agenda.ready:
            _start(flow, now.cycle, rank, outbox, next_ready(flow.ready, agenda))
        else:
            break
    if agenda.open == 0:
        rank.waiting = Waiting.ENDED.value
    elif rank.ready_cycle > now.cycle:
        rank.waiting = Waiting.TIME.value
    else:
        rank.waiting = Waiting.INTERFACE.value if rank.unsent else Waiting.MESSAGE.value


@inlined
def _start(flow: Flow, cycle: int, rank: Record, outbox: Record, operation: int) -> None:
    op = at(flow.instructions, operation).op
    if op == Op.COMPUTE:
        cpu = at(flow.queues, at(flow.operations, operation).queue)
        if cpu.first == NONE:
            rank.alarm_cycle = cycle
        push(flow.progress, cpu, operation)
        return
    release(flow, operation, False)
    if op == Op.SEND:
        push(flow.progress, outbox, operation)
    else:
        post_receive(flow, operation)


@inlined
def _run_cpus(flow: Flow, cycle: int, rank: Record, agenda: Record) -> None:
    """Each cpu runs the first calc of its queue. The alarm is set for the next to end."""
    rank.alarm_cycle = NEVER
    for queue in range(agenda.first_cpu, agenda.stop_cpu):
        cpu = at(flow.queues, queue)
        while cpu.first != NONE:
            calc = at(flow.progress, cpu.first)
            if calc.end_cycle == NEVER:
                calc.end_cycle = cycle + at(flow.instructions, cpu.first).count
                rank.computed += max(calc.end_cycle - max(agenda.busy_until, cycle), 0)
                agenda.busy_until = max(agenda.busy_until, calc.end_cycle)
                release(flow, cpu.first, False)
            if calc.end_cycle > cycle:
                rank.alarm_cycle = min(rank.alarm_cycle, calc.end_cycle)
                break
            release(flow, pop(flow.progress, cpu), True)


@inlined
def _move_send(
    flow: Flow, homes: Array, cycle: int, rank: Record, agenda: Record, outbox: Record
) -> bool:
    """End the send that has left, or pay for the next, or begin it. True if that is local."""
    if agenda.sending != NONE:
        release(flow, agenda.sending, True)
        agenda.sending = NONE
        return False
    step, own = at(flow.instructions, outbox.first), at(flow.operations, outbox.first)
    if not rank.has_paid:
        pay_overhead(rank, cycle, step.overhead)
        return False
    agenda.sending, rank.has_paid = pop(flow.progress, outbox), False
    push(flow.progress, at(flow.queues, own.route), agenda.sending)
    rank.target, rank.mailbox = at(homes, step.peer).endpoint, agenda.sending
    if rank.target != at(homes, own.rank).endpoint:
        rank.unsent = step.count
        return False
    rank.serial += step.count
    arrive(flow, agenda.sending, step.count)
    return True

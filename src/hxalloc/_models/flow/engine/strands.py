"""Strands take their tasks in order. Those of a schedule first wait for what they depend on."""

from math import inf

from hxalloc._models.compiled.elements import at
from hxalloc._models.compiled.jit import inlined, stage
from hxalloc._models.compiled.linked import append
from hxalloc._models.flow.engine.blame import charge_wait, hand_on
from hxalloc._models.flow.engine.messages import (
    FIRST_STRAND,
    close,
    expect,
    has_room,
    is_local,
    new_message,
    post,
)
from hxalloc._models.flow.engine.queues import push, unlink
from hxalloc._models.flow.engine.state import Cause, Halt, Stage, World
from hxalloc._models.flow.program import NONE
from hxalloc._support.arrays import Record
from hxalloc._workloads import exchanges
from hxalloc._workloads.steps import Op

partner = inlined(exchanges.partner)


@stage
def wake(world: World, number: int, time: float) -> None:
    clock, strand = at(world.clock, 0), at(world.strands, number)
    if strand.stage != Stage.RUNNING and not _begin(world, number, time):
        return
    charge_wait(at(world.strand_ledgers, number), strand, time)
    strand.pause = 0
    while strand.position < strand.stop:
        clock.work += 1
        if not has_room(world):
            clock.halt = Halt.NEEDS_MESSAGES.value
        if clock.halt or clock.work > clock.work_limit:
            push(world.timers, time, FIRST_STRAND + number)
            return
        strand.pause, strand.pauses_for = 0, NONE
        _note_span(world, strand, time)
        if not _take_task(world, number, time):
            continue
        if strand.pending:
            strand.stage = Stage.WAITING.value
            return
        later = max(time, strand.free_time) + strand.pause
        if later > time:
            push(world.timers, later, FIRST_STRAND + number)
            return
    _note_span(world, strand, time)
    _end(world, number, time)


@inlined
def _note_span(world: World, strand: Record, time: float) -> None:
    """Of the task that the strand has left, if that took any time."""
    if len(world.spans) and strand.task != strand.position:
        task = at(world.tasks, max(strand.task, 0))
        runs_aside = (task.op == Op.COMPUTE) & (task.span > 0)
        end = strand.since + task.seconds if runs_aside else time
        if strand.task != NONE and end > strand.since:
            span = at(world.spans, at(world.clock, 0).spans)
            span.task, span.start, span.end = strand.task, strand.since, end
            at(world.clock, 0).spans += 1
        strand.task, strand.since = strand.position, time


@inlined
def _take_task(world: World, number: int, time: float) -> bool:
    """It posts one message at most. True if the strand must then wait for all it has posted."""
    strand = at(world.strands, number)
    position = int(strand.position)
    task = at(world.tasks, position)
    if task.purpose and not strand.purpose:
        ledger = at(world.strand_ledgers, number)
        ledger.covered = max(ledger.covered, time)
    strand.purpose = task.purpose
    if task.op == Op.COLLECTIVE:
        return _exchange(world, number, task, time)
    strand.position += 1
    if task.op == Op.REPEAT:
        task.done, task.laps, task.lap_time = task.done + 1, task.laps + 1, time
        if task.done < task.count:
            strand.position -= task.span + 1
        else:
            task.done = 0
        return False
    if task.op == Op.RECEIVE or task.op == Op.POST_RECEIVE:
        expect(world, number, position, task.units * int(task.count), time)
        return bool(task.op == Op.RECEIVE)
    if task.op == Op.COMPUTE:
        rank, strand.pause = at(world.ranks, strand.rank), task.seconds
        strand.pauses_for = Cause.COMPUTATION.value
        rank.computed += max(time + task.seconds - max(rank.busy_until, time), 0)
        rank.busy_until = max(rank.busy_until, time + task.seconds)
        if task.span:
            ledger, strand.pause = at(world.strand_ledgers, number), 0
            ledger.spent[strand.pauses_for] += task.seconds
            ledger.covered = time + task.seconds
    elif task.op == Op.JOIN:
        strand.pause = max(at(world.ranks, strand.rank).busy_until - time, 0)
    elif task.op == Op.MEET:
        _meet(world, number, task, time)
    if task.op == Op.COMPUTE or task.op >= Op.WAIT:
        return True
    if task.op == Op.SWEEP:
        member = (task.member + 1 + task.done) % task.group_size
        mailbox = task.mailbox + member if task.mailbox else 0
        _send(
            world,
            number,
            task,
            at(world.members, task.peer + member),
            mailbox,
            task.terms,
            False,
            time,
        )
        task.done = (task.done + 1) % (task.group_size - 1)
        strand.position -= task.done > 0
    else:
        _send(
            world, number, task, task.peer, task.mailbox, task.terms, task.op == Op.POST_SEND, time
        )
    return bool(task.op == Op.SEND or task.op == Op.SWEEP)


@stage
def _meet(world: World, number: int, task: Record, time: float) -> None:
    """The last to come wakes the others, whose strands are numbered as their ranks."""
    meeting, strand = at(world.meetings, task.peer), at(world.strands, number)
    meeting.present, meeting.time = meeting.present + 1, max(meeting.time, time)
    if meeting.present < task.group_size:
        strand.pending += 1
        return
    meeting.present, strand.pause = 0, meeting.time - time
    for place in range(task.group_size):
        other = int(at(world.members, task.peer + place))
        if other != number:
            at(world.strands, other).pending = 0
            at(world.strands, other).stage = Stage.RUNNING.value
            hand_on(world.strand_ledgers, number, world.strand_ledgers, other)
            push(world.timers, meeting.time, FIRST_STRAND + other)


@inlined
def _exchange(world: World, number: int, task: Record, time: float) -> bool:
    """The next message of a collective. Those of one step have the same tag on all its ranks."""
    strand = at(world.strands, number)
    if strand.turn == NONE:
        strand.turn, strand.pause = 0, task.seconds
        return True
    exchange, message = at(world.exchanges, task.exchange + strand.turn), int(task.done)
    terms = at(world.exchange_terms, task.exchange + strand.turn)
    width = min(exchange.width, exchange.messages - message + message % exchange.width)
    receives = partner(exchange, message, task.member, task.group_size, False) >= 0
    if message % exchange.width == 0:
        task.laps, task.lap_time = task.laps + 1, time
        task.tag = task.laps
        if receives:
            expect(world, number, strand.position, width, time)
    member = partner(exchange, message, task.member, task.group_size, True)
    if member >= 0:
        target, mailbox = at(world.members, task.peer + member), task.mailbox + member
        _send(world, number, task, target, mailbox, terms, exchange.is_paced, time)

    task.done += 1
    if task.done == exchange.messages:
        task.done, strand.turn = 0, strand.turn + 1
        if strand.turn == task.span:
            strand.position, strand.turn = strand.position + 1, NONE
    strand.pause = at(world.terms, terms).summing * width * (receives and exchange.sums)
    strand.pauses_for = Cause.SUMMING.value
    return bool(task.done % exchange.width == 0)


@stage
def _send(
    world: World,
    sender: int,
    task: Record,
    target: int,
    mailbox: int,
    terms: int,
    is_paced: bool,
    time: float,
) -> None:
    """Paced messages start a gap apart. Shares all start now, while their gaps add up."""
    number = new_message(world, sender, target, terms)
    strand, message = at(world.strands, sender), at(world.messages, number)
    message.tag, message.units, message.frees_on_leaving = task.tag, task.units, not is_paced
    gap, earliest = (
        at(world.terms, terms).gap[is_local(world, message)],
        max(strand.free_time, time),
    )
    message.start_time = earliest if is_paced else time
    if task.op == Op.SHARE:
        message.count, message.weight = task.count, task.weight
        gap = gap * task.count if task.count < inf else 0
    strand.free_time = earliest + gap
    post(world, number, mailbox, not is_paced or at(world.terms, terms).is_eager, time)


# Schedules


@inlined
def _begin(world: World, number: int, time: float) -> bool:
    """False if it must queue. Only a calc has not started until its turn has come."""
    strand = at(world.strands, number)
    is_calc = at(world.tasks, strand.position).op == Op.COMPUTE
    if strand.stage == Stage.NEW:
        strand.stage = Stage.QUEUED.value
        if not is_calc:
            _tell_followers(world, 2 * strand.position + 1, time)
        if strand.resource != NONE:
            append(world.strands, at(world.resources, strand.resource), number)
            if at(world.resources, strand.resource).first != number:
                return False
    if is_calc:
        _tell_followers(world, 2 * strand.position + 1, time)
    strand.stage = Stage.RUNNING.value
    return True


@inlined
def _end(world: World, number: int, time: float) -> None:
    strand = at(world.strands, number)
    rank = at(world.ranks, strand.rank)
    strand.stage, rank.end_time = Stage.ENDED.value, max(rank.end_time, time)
    if number >= len(world.ranks):
        _tell_followers(world, 2 * (strand.stop - 1), time)
    if strand.resource != NONE:
        queue = at(world.resources, strand.resource)
        unlink(world.strands, queue, NONE, number)
        if queue.first != NONE:
            hand_on(world.strand_ledgers, number, world.strand_ledgers, queue.first)
            push(world.timers, time, FIRST_STRAND + queue.first)
    close(world, rank.job, world.strand_ledgers, number, time)


@stage
def _tell_followers(world: World, event: int, time: float) -> None:
    """After those of the ranks, strands are numbered as their tasks are."""
    for edge in range(at(world.first_edges, event), at(world.first_edges, event + 1)):
        follower = len(world.ranks) + at(world.edges, edge)
        at(world.strands, follower).needs -= 1
        if not at(world.strands, follower).needs:
            leader = len(world.ranks) + event // 2
            hand_on(world.strand_ledgers, leader, world.strand_ledgers, follower)
            push(world.timers, time, FIRST_STRAND + follower)

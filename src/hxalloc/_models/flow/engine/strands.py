"""Strands take their tasks in order. Those of a schedule first wait for what they depend on."""

from hxalloc._models.compiled.elements import at
from hxalloc._models.compiled.jit import inlined, stage
from hxalloc._models.compiled.linked import append
from hxalloc._models.flow.engine.blame import charge_aside, charge_wait, take_purpose
from hxalloc._models.flow.engine.messages import close, expect, send
from hxalloc._models.flow.engine.queues import push
from hxalloc._models.flow.engine.state import FIRST_STRAND, Cause, Halt, Stage, World
from hxalloc._support.arrays import Record
from hxalloc._workloads import exchanges
from hxalloc._workloads.steps import NONE, Op

partner = inlined(exchanges.partner)


@stage
def wake(world: World, number: int, time: float) -> None:
    clock, strand = at(world.clock, 0), at(world.strands, number)
    if strand.stage != Stage.RUNNING and not _begin(world, number, time):
        return
    charge_wait(strand, time)
    strand.pause = 0.0
    while strand.position < strand.stop:
        clock.work += 1
        flows = clock.flows + (clock.messages + 1) * world.constants.stripes
        if flows > len(world.flows) or clock.messages == len(world.messages):
            clock.halt = Halt.NEEDS_MESSAGES
        if clock.halt or clock.work > clock.work_limit:
            push(world.timers, time, FIRST_STRAND + number)
            return
        strand.pause, strand.pauses_for = 0.0, NONE
        _note_span(world, strand, time)
        if not _take_task(world, number, time):
            continue
        if strand.pending:
            strand.stage = Stage.WAITING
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
    if not len(world.spans) or strand.task == strand.position:
        return
    if strand.task != NONE:
        clock, task = at(world.clock, 0), at(world.tasks, strand.task)
        span = at(world.spans, clock.spans)
        span.task, span.start = strand.task, strand.since
        span.end = span.start + task.seconds if task.op == Op.COMPUTE and task.span else time
        clock.spans += span.end > span.start
    strand.task, strand.since = strand.position, time


@inlined
def _take_task(world: World, number: int, time: float) -> bool:
    """It sends one message at most. True if the strand must then wait for all it has posted."""
    strand = at(world.strands, number)
    task, rank = at(world.tasks, strand.position), at(world.ranks, strand.rank)
    take_purpose(strand, task, time)
    if task.op == Op.COLLECTIVE:
        return _exchange(world, number, task, time)
    if task.op == Op.SWEEP:
        send(world, number, task, (task.member + 1 + task.done) % task.group_size, time)
        task.done = (task.done + 1) % (task.group_size - 1)
        strand.position -= task.done > 0
    elif task.op == Op.REPEAT:
        task.done, task.laps, task.lap_time = task.done + 1, task.laps + 1, time
        if task.done < task.count:
            strand.position -= task.span + 1
        else:
            task.done = 0
    elif task.op == Op.RECEIVE or task.op == Op.POST_RECEIVE:
        expect(world, number, task.units * int(task.count), time)
    elif task.op == Op.COMPUTE:
        rank.computed += max(time + task.seconds - max(rank.busy_until, time), 0.0)
        rank.busy_until = max(rank.busy_until, time + task.seconds)
        if task.span:
            charge_aside(strand, task.seconds, time)
        else:
            strand.pause, strand.pauses_for = task.seconds, Cause.COMPUTATION
    elif task.op == Op.JOIN:
        strand.pause = max(rank.busy_until - time, 0.0)
    elif task.op == Op.MEET:
        _meet(world, number, task, time)
    elif task.op != Op.WAIT:
        send(world, number, task, 0, time)
    strand.position += 1
    return bool(task.blocks)


@inlined
def _meet(world: World, number: int, task: Record, time: float) -> None:
    """The last to come wakes the others, whose strands are numbered as their ranks."""
    meeting, strand = at(world.meetings, task.peer), at(world.strands, number)
    meeting.present, meeting.time = meeting.present + 1, max(meeting.time, time)
    if meeting.present < task.group_size:
        strand.pending += 1
        return
    meeting.present, strand.pause = 0, meeting.time - time
    for place in range(task.peer, task.peer + task.group_size):
        other = at(world.members, place)
        if other != number:
            at(world.strands, other).pending, at(world.strands, other).stage = 0, Stage.RUNNING
            _hand_over(world, strand, other, meeting.time)


@stage
def _hand_over(world: World, strand: Record, heir: int, time: float) -> None:
    """Wake another strand, which has waited for this one."""
    at(world.strands, heir).ledger = strand.ledger
    push(world.timers, time, FIRST_STRAND + heir)


@inlined
def _exchange(world: World, number: int, task: Record, time: float) -> bool:
    """The next message of a collective. Those of one step have the same tag on all its ranks."""
    strand = at(world.strands, number)
    if strand.turn == NONE:
        strand.turn, strand.pause = 0, task.seconds
        return True
    task.terms = task.exchange + strand.turn
    exchange, message = at(world.exchanges, task.terms), task.done
    place = message % exchange.width
    width = min(exchange.width, exchange.messages - message + place)
    receives = partner(exchange, message, task.member, task.group_size, False) >= 0
    if place == 0:
        task.laps, task.lap_time = task.laps + 1, time
        task.tag, task.is_paced = task.laps, exchange.is_paced
        if receives:
            expect(world, number, width, time)
    member = partner(exchange, message, task.member, task.group_size, True)
    if member >= 0:
        send(world, number, task, member, time)
    if receives and exchange.sums:
        strand.pause, strand.pauses_for = at(world.terms, task.terms).summing * width, Cause.SUMMING

    task.done += 1
    if task.done == exchange.messages:
        task.done, strand.turn = 0, strand.turn + 1
        if strand.turn == task.span:
            strand.position, strand.turn = strand.position + 1, NONE
    return bool(place + 1 == width)


# Schedules


@inlined
def _begin(world: World, number: int, time: float) -> bool:
    """False if it must queue. Only a calc has not started until its turn has come."""
    strand = at(world.strands, number)
    is_calc = at(world.tasks, strand.position).op == Op.COMPUTE
    if strand.stage == Stage.NEW:
        strand.stage = Stage.QUEUED
        if not is_calc:
            _tell_followers(world, strand, 2 * strand.position + 1, time)
        if strand.resource != NONE:
            append(world.strands, at(world.resources, strand.resource), number)
            if at(world.resources, strand.resource).first != number:
                return False
    if is_calc:
        _tell_followers(world, strand, 2 * strand.position + 1, time)
    strand.stage = Stage.RUNNING
    return True


@inlined
def _end(world: World, number: int, time: float) -> None:
    strand = at(world.strands, number)
    rank = at(world.ranks, strand.rank)
    strand.stage, rank.end_time = Stage.ENDED, max(rank.end_time, time)
    if number >= len(world.ranks):
        _tell_followers(world, strand, 2 * (strand.stop - 1), time)
    if strand.resource != NONE:
        queue = at(world.resources, strand.resource)
        queue.first = strand.next
        if queue.first != NONE:
            _hand_over(world, strand, queue.first, time)
    close(world, rank, strand.ledger)


@stage
def _tell_followers(world: World, strand: Record, event: int, time: float) -> None:
    """After those of the ranks, strands are numbered as their tasks are."""
    for edge in range(at(world.first_edges, event), at(world.first_edges, event + 1)):
        follower = len(world.ranks) + at(world.edges, edge)
        at(world.strands, follower).needs -= 1
        if not at(world.strands, follower).needs:
            _hand_over(world, strand, follower, time)

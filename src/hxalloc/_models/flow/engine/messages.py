"""A message's life: it is posted and matched, flows, leaves, and arrives."""

from math import inf

from hxalloc._models.compiled.elements import at
from hxalloc._models.compiled.jit import inlined, stage
from hxalloc._models.compiled.linked import append
from hxalloc._models.dependencies import ANY
from hxalloc._models.flow.engine.blame import charge_flow, hand_on
from hxalloc._models.flow.engine.queues import push, unlink
from hxalloc._models.flow.engine.state import LOCAL_ROUTE, Journey, Stage, World
from hxalloc._models.flow.program import NONE
from hxalloc._support.arrays import Array, Record

FIRST_STRAND = 1 << 32
"""Among timers. So all that arrives at one time is there before any strand goes on."""
_MOST_SLOWNESS = 4


@inlined
def has_room(world: World) -> bool:
    clock = at(world.clock, 0)
    has_flows = clock.flows + (clock.messages + 1) * world.constants.stripes <= len(world.flows)
    return bool(has_flows and clock.messages < len(world.messages))


@inlined
def new_message(world: World, sender: int, target: int, terms: int) -> int:
    """One of a task's `count`, to a receiver that it does not wait for."""
    clock, strand = at(world.clock, 0), at(world.strands, sender)
    number = int(clock.free_message)
    if number == NONE:
        number, clock.fresh_message = clock.fresh_message, clock.fresh_message + 1
    else:
        clock.free_message = at(world.messages, number).next
    message = at(world.messages, number)
    message.source, message.target, message.terms = strand.rank, target, terms
    message.sender, message.receiver, message.journey = sender, NONE, Journey.HELD.value
    message.count = message.weight = 1
    hand_on(world.strand_ledgers, sender, world.message_ledgers, number)
    clock.messages += 1
    strand.pending += 1
    at(world.jobs, at(world.ranks, strand.rank).job).open += 1
    return number


@inlined
def is_local(world: World, message: Record) -> int:
    return int(at(world.ranks, message.source).node == at(world.ranks, message.target).node)


# Matching


@stage
def post(world: World, number: int, mailbox: int, is_eager: bool, time: float) -> None:
    """Messages are matched in the order in which they are posted."""
    message, box = at(world.messages, number), at(world.mailboxes, mailbox)
    if not mailbox:
        message.units = 0
    before, found = NONE, int(box.receives.first)
    while found != NONE and not _suits(at(world.tasks, found), message):
        before, found = found, int(at(world.tasks, found).next)
    if found != NONE and _take(world, at(world.tasks, found), message):
        unlink(world.tasks, box.receives, before, found)
    if message.units:
        append(world.messages, box.messages, number)
    if is_eager or found != NONE:
        _start(world, number, time)


@stage
def expect(world: World, receiver: int, position: int, units: int, time: float) -> None:
    task = at(world.tasks, position)
    task.strand, task.missing = receiver, units
    at(world.strands, receiver).pending += 1
    box = at(world.mailboxes, task.mailbox + task.member)
    before, number = NONE, int(box.messages.first)
    while number != NONE and task.missing:
        message = at(world.messages, number)
        following = int(message.next)
        if _suits(task, message):
            _take(world, task, message)
        if message.units:
            before = number
        else:
            unlink(world.messages, box.messages, before, number)
            if message.journey == Journey.HELD:
                if time > message.start_time:
                    hand_on(world.strand_ledgers, receiver, world.message_ledgers, number)
                _start(world, number, time)
            elif message.journey == Journey.ARRIVED:
                _forget(world, number)
        number = following
    if task.missing:
        append(world.tasks, box.receives, position)


@inlined
def _suits(task: Record, message: Record) -> bool:
    by_source = (task.source == ANY) | (task.source == message.source)
    return bool(by_source & ((task.tag == ANY) | (task.tag == message.tag)))


@inlined
def _take(world: World, task: Record, message: Record) -> bool:
    """True if the receive lacks nothing more."""
    units, strand = min(task.missing, message.units), at(world.strands, task.strand)
    task.missing -= units
    message.units -= units
    if message.journey != Journey.ARRIVED:
        message.receiver = task.strand
        strand.pending += 1
    strand.pending -= task.missing == 0
    return bool(task.missing == 0)


# On the way


@inlined
def ring(world: World, number: int, time: float) -> None:
    """The message's timer has come."""
    if at(world.messages, number).journey == Journey.DUE:
        _start(world, number, time)
    else:
        _arrive(world, number, time)


@stage
def _start(world: World, number: int, time: float) -> None:
    clock, message = at(world.clock, 0), at(world.messages, number)
    source, target = at(world.ranks, message.source), at(world.ranks, message.target)
    local, terms = is_local(world, message), at(world.terms, message.terms)
    if message.start_time > time:
        message.journey = Journey.DUE.value
        push(world.timers, message.start_time, number)
        return
    is_free = message.count == inf or source.local_out == NONE or message.source == message.target
    if is_free if local else world.constants.is_instant:
        _leave(world, number, time, 0.0)
        return
    is_whole = local or message.count * terms.bytes <= world.constants.eager_bytes
    message.journey = Journey.FLOWING.value
    message.stripes = 1 if is_whole else min(source.adapters, target.adapters)
    for stripe in range(message.stripes):
        flow = at(world.flows, clock.flows)
        clock.flows += 1
        flow.way_out, flow.way_in, flow.route = source.local_out, target.local_in, LOCAL_ROUTE
        if not local:
            first_out, first_in = (
                world.constants.cables,
                world.constants.cables + world.constants.endpoints,
            )
            flow.way_out = first_out + at(world.adapters, source.first_adapter + stripe)
            flow.way_in = first_in + at(world.adapters, target.first_adapter + stripe)
            flow.route = NONE
        _open_flow(world, flow, number, terms.latency[local], time)


@inlined
def _open_flow(world: World, flow: Record, number: int, latency: float, time: float) -> None:
    clock, message = at(world.clock, 0), at(world.messages, number)
    terms = at(world.terms, message.terms)
    flow.message, flow.source, flow.weight, flow.is_new = (
        number,
        message.source,
        message.weight,
        True,
    )
    flow.left, flow.uncounted = message.count * terms.bytes / message.stripes, 0
    flow.packets_per_byte = terms.packets / terms.bytes
    flow.began, flow.since, flow.slowed = time, time, 0
    speed = min(at(world.links, flow.way_out).speed, at(world.links, flow.way_in).speed)
    flow.ceiling = min(speed / flow.weight, at(world.ranks, message.source).ceiling)
    wire_time = flow.left / speed if flow.left < inf else 0
    flow.expected = wire_time * min(clock.slowness, _MOST_SLOWNESS) + latency
    clock.deadline = min(clock.deadline, deadline_after(world, flow, time))


@inlined
def deadline_after(world: World, flow: Record, time: float) -> float:
    """For sharing the links out again, if the flow starts or ends at this time."""
    clock = at(world.clock, 0)
    return float(max(time + clock.leeway * max(flow.expected, time - flow.began), clock.now))


@inlined
def end_flow(world: World, flow: Record, time: float) -> None:
    delays = at(world.delays, flow.way_out) + at(world.delays, flow.way_in)
    at(world.messages, flow.message).stripes -= 1
    if not at(world.messages, flow.message).stripes:
        charge_flow(world, flow, time)
        _leave(world, flow.message, time, delays + at(world.routes, flow.route).delay)
    clock = at(world.clock, 0)
    clock.deadline = min(clock.deadline, deadline_after(world, flow, time))
    flow.message = NONE


@stage
def _leave(world: World, number: int, time: float, delay: float) -> None:
    message = at(world.messages, number)
    local, terms = is_local(world, message), at(world.terms, message.terms)
    message.journey = Journey.LEFT.value
    if message.frees_on_leaving:
        _release(world, message.sender, number, time, terms.gap[local] * min(message.count, 1))
    delay = delay * terms.folds + terms.latency[local]
    if delay:
        push(world.timers, time + delay, number)
    else:
        _arrive(world, number, time)


@stage
def _arrive(world: World, number: int, time: float) -> None:
    message = at(world.messages, number)
    source = at(world.ranks, message.source)
    message.journey, source.last_arrival = Journey.ARRIVED.value, max(source.last_arrival, time)
    if not message.frees_on_leaving:
        _release(world, message.sender, number, time, 0.0)
    if message.receiver != NONE:
        _release(world, message.receiver, number, time, 0.0)
    close(world, source.job, world.message_ledgers, number, time)
    if not message.units:
        _forget(world, number)


@inlined
def _forget(world: World, number: int) -> None:
    clock = at(world.clock, 0)
    at(world.messages, number).next, clock.free_message = clock.free_message, number
    clock.messages -= 1


@inlined
def _release(world: World, number: int, message: int, time: float, gap: float) -> None:
    """The strand waits for this message no longer, but starts no other for the `gap`."""
    strand = at(world.strands, number)
    strand.pending -= 1
    is_due = strand.stage == Stage.WAITING and not strand.pending
    if is_due and time + gap >= strand.free_time:
        hand_on(world.message_ledgers, message, world.strand_ledgers, number)
    if gap:
        strand.free_time = max(strand.free_time, time + gap)
    if is_due:
        strand.stage = Stage.RUNNING.value
        push(world.timers, max(time, strand.free_time) + strand.pause, FIRST_STRAND + number)


@inlined
def close(world: World, index: int, ledgers: Array, number: int, time: float) -> None:
    """One of a job's strands or messages has come to its end."""
    job = at(world.jobs, index)
    job.open, job.end_time = job.open - 1, max(job.end_time, time)
    if job.open == 0 and not job.is_endless:
        at(world.clock, 0).open_jobs -= 1
        hand_on(ledgers, number, world.job_ledgers, index)

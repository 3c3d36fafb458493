"""A message's life: it is sent and matched, flows, leaves, and arrives."""

from math import inf

from hxalloc._models.compiled.elements import at
from hxalloc._models.compiled.jit import inlined, stage
from hxalloc._models.compiled.linked import append
from hxalloc._models.flow.engine.blame import charge_flow
from hxalloc._models.flow.engine.queues import push, unlink
from hxalloc._models.flow.engine.state import FIRST_STRAND, LOCAL_ROUTE, Journey, Stage, World
from hxalloc._support.arrays import Record
from hxalloc._workloads.steps import ANY, NONE, Op

_MOST_SLOWNESS = 4.0


@stage
def send(world: World, sender: int, task: Record, member: int, time: float) -> None:
    """To that member of the task's group, or to its peer if it has none.

    Paced messages start a gap apart. Shares all start now, while their gaps add up.
    """
    number, strand = _new_message(world), at(world.strands, sender)
    message, terms = at(world.messages, number), at(world.terms, task.terms)
    message.source, message.sender, message.receiver = strand.rank, sender, NONE
    message.target = at(world.members, task.peer + member) if task.group_size else task.peer
    source, target = at(world.ranks, message.source), at(world.ranks, message.target)
    message.is_local, message.is_paced = source.node == target.node, task.is_paced
    message.terms, message.tag, message.weight = task.terms, task.tag, task.weight
    message.count = task.count if task.op == Op.SHARE else 1.0
    message.units = task.units if task.mailbox else 0
    message.journey, message.ledger = Journey.HELD, strand.ledger

    turn = max(strand.free_time, time)
    gaps = terms.gap[message.is_local] * message.count if message.count < inf else 0.0
    message.start_time, strand.free_time = turn if task.is_paced else time, turn + gaps
    strand.pending += 1
    at(world.jobs, source.job).open += 1
    is_expected = message.units > 0 and _post(world, number, task.mailbox + member)
    if is_expected or terms.is_eager or not task.is_paced:
        start(world, number, time)


@inlined
def _new_message(world: World) -> int:
    clock = at(world.clock, 0)
    number: int = clock.free_message
    if number == NONE:
        number, clock.fresh_message = clock.fresh_message, clock.fresh_message + 1
    else:
        clock.free_message = at(world.messages, number).next
    clock.messages += 1
    return number


@inlined
def _forget(world: World, number: int) -> None:
    clock = at(world.clock, 0)
    at(world.messages, number).next, clock.free_message = clock.free_message, number
    clock.messages -= 1


# Matching, in the order in which messages and receives are posted


@inlined
def _post(world: World, number: int, mailbox: int) -> bool:
    """True if a receive was waiting for the message."""
    message, box = at(world.messages, number), at(world.mailboxes, mailbox)
    before, found = NONE, box.receives.first
    while found != NONE and not _match(world, at(world.tasks, found), message):
        before, found = found, at(world.tasks, found).next
    if message.units:
        append(world.messages, box.messages, number)
    if found == NONE:
        return False
    if not at(world.tasks, found).missing:
        unlink(world.tasks, box.receives, before, found)
    return True


@stage
def expect(world: World, receiver: int, units: int, time: float) -> None:
    """Post the strand's present task as a receive."""
    strand = at(world.strands, receiver)
    task = at(world.tasks, strand.position)
    task.strand, task.missing = receiver, units
    strand.pending += 1
    box = at(world.mailboxes, task.mailbox + task.member)
    before, number = NONE, box.messages.first
    while number != NONE and task.missing:
        message = at(world.messages, number)
        following = message.next
        if _match(world, task, message) and not message.units:
            unlink(world.messages, box.messages, before, number)
            if message.journey == Journey.HELD:
                if time > message.start_time:
                    message.ledger = strand.ledger
                start(world, number, time)
            elif message.journey == Journey.ARRIVED:
                _forget(world, number)
        else:
            before = number
        number = following
    if task.missing:
        append(world.tasks, box.receives, strand.position)


@inlined
def _match(world: World, task: Record, message: Record) -> bool:
    """If the message suits the receive, that takes as much of it as it lacks."""
    if task.source != ANY and task.source != message.source:
        return False
    if task.tag != ANY and task.tag != message.tag:
        return False
    units, strand = min(task.missing, message.units), at(world.strands, task.strand)
    task.missing -= units
    message.units -= units
    if message.journey != Journey.ARRIVED:
        message.receiver = task.strand
        strand.pending += 1
    strand.pending -= task.missing == 0
    return True


# On the way


@stage
def start(world: World, number: int, time: float) -> None:
    message = at(world.messages, number)
    source, target = at(world.ranks, message.source), at(world.ranks, message.target)
    if message.start_time > time:
        message.journey = Journey.DUE
        push(world.timers, message.start_time, number)
        return
    message.journey, message.stripes = Journey.UNDER_WAY, 1
    is_copied = source.local_out != NONE and message.source != message.target
    if message.is_local and is_copied and message.count < inf:
        _open_flow(world, number, source.local_out, target.local_out + 1, time)
    elif message.is_local or world.constants.is_instant:
        _leave(world, number, time, 0.0)
    else:
        if message.count * at(world.terms, message.terms).bytes > world.constants.eager_bytes:
            message.stripes = min(source.adapters, target.adapters)
        for stripe in range(message.stripes):
            way_out = at(world.adapters, source.first_adapter + stripe)
            way_in = at(world.adapters, target.first_adapter + stripe) + world.constants.endpoints
            _open_flow(world, number, way_out, way_in, time)


@inlined
def _open_flow(world: World, number: int, way_out: int, way_in: int, time: float) -> None:
    clock, message = at(world.clock, 0), at(world.messages, number)
    flow, terms = at(world.flows, clock.flows), at(world.terms, message.terms)
    clock.flows += 1
    flow.message, flow.source, flow.weight = number, message.source, message.weight
    flow.way_out, flow.way_in = way_out, way_in
    flow.route, flow.is_new = LOCAL_ROUTE if message.is_local else NONE, True
    flow.left, flow.uncounted = message.count * terms.bytes / message.stripes, 0.0
    flow.packets_per_byte = terms.packets / terms.bytes
    flow.began, flow.since, flow.slowed = time, time, 0.0
    speed = min(at(world.links, way_out).speed, at(world.links, way_in).speed)
    flow.ceiling = min(speed / flow.weight, at(world.ranks, message.source).ceiling)
    wire_time = flow.left / speed if flow.left < inf else 0.0
    slowness = min(clock.slowness, _MOST_SLOWNESS)
    flow.expected = wire_time * slowness + terms.latency[message.is_local]
    clock.deadline = min(clock.deadline, deadline_after(clock, flow, time))


@inlined
def deadline_after(clock: Record, flow: Record, time: float) -> float:
    """For sharing the links out again, if the flow starts or ends at this time."""
    patience: float = clock.leeway * max(flow.expected, time - flow.began)
    return max(time + patience, float(clock.now))


@inlined
def end_flow(world: World, flow: Record, time: float) -> None:
    clock, message = at(world.clock, 0), at(world.messages, flow.message)
    message.stripes -= 1
    if not message.stripes:
        charge_flow(world, message, flow, time)
        delays = at(world.delays, flow.way_out) + at(world.delays, flow.way_in)
        _leave(world, flow.message, time, delays + at(world.routes, flow.route).delay)
    clock.deadline = min(clock.deadline, deadline_after(clock, flow, time))
    flow.message = NONE


@stage
def _leave(world: World, number: int, time: float, delay: float) -> None:
    message = at(world.messages, number)
    terms = at(world.terms, message.terms)
    if not message.is_paced:
        gap = terms.gap[message.is_local] * min(message.count, 1.0)
        _release(world, message.sender, message, time, gap)
    delay = delay * terms.folds + terms.latency[message.is_local]
    if delay:
        push(world.timers, time + delay, number)
    else:
        arrive(world, number, time)


@stage
def arrive(world: World, number: int, time: float) -> None:
    message = at(world.messages, number)
    source = at(world.ranks, message.source)
    message.journey, source.last_arrival = Journey.ARRIVED, max(source.last_arrival, time)
    if message.is_paced:
        _release(world, message.sender, message, time, 0.0)
    if message.receiver != NONE:
        _release(world, message.receiver, message, time, 0.0)
    close(world, source, message.ledger)
    if not message.units:
        _forget(world, number)


@inlined
def _release(world: World, number: int, message: Record, time: float, gap: float) -> None:
    """The strand waits for this message no longer, but starts no other for the `gap`."""
    strand = at(world.strands, number)
    strand.pending -= 1
    is_due = strand.stage == Stage.WAITING and not strand.pending
    if is_due and time + gap >= strand.free_time:
        strand.ledger = message.ledger
    if gap:
        strand.free_time = max(strand.free_time, time + gap)
    if is_due:
        strand.stage = Stage.RUNNING
        push(world.timers, max(time, strand.free_time) + strand.pause, FIRST_STRAND + number)


@inlined
def close(world: World, rank: Record, ledger: Record) -> None:
    """One of the rank's strands or messages has come to its end."""
    job = at(world.jobs, rank.job)
    job.open -= 1
    if not job.open:
        at(world.clock, 0).open_jobs -= 1
        job.ledger = ledger

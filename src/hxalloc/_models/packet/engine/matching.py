"""The bookkeeping of schedules: which operations are ready, and which messages match.

An operation's number is that of its instruction. It is in at most one queue at a time.
"""

from hxalloc._models.compiled.elements import at, put
from hxalloc._models.compiled.jit import inlined
from hxalloc._models.compiled.linked import append
from hxalloc._models.dependencies import NUMBER_BITS
from hxalloc._models.packet.engine.state import Sim
from hxalloc._support.arrays import Array, Record
from hxalloc._workloads.steps import ANY, NONE

# Queues


@inlined
def pop(progress: Array, queue: Record) -> int:
    operation = int(queue.first)
    queue.first = at(progress, operation).next
    return operation


# Ready operations, in a heap for each rank


@inlined
def _add_ready(ready: Array, agenda: Record, key: int) -> None:
    place = int(agenda.ready)
    agenda.ready += 1
    while place and at(ready, agenda.first + (place - 1 >> 1)) > key:
        put(ready, agenda.first + place, at(ready, agenda.first + (place - 1 >> 1)))
        place = place - 1 >> 1
    put(ready, agenda.first + place, key)


@inlined
def next_ready(ready: Array, agenda: Record) -> int:
    agenda.ready -= 1
    first, place = int(agenda.first), 0
    lowest, last = at(ready, first), at(ready, first + agenda.ready)
    while 2 * place + 1 < agenda.ready:
        left, right = 2 * place + 1, min(2 * place + 2, agenda.ready - 1)
        child = right if at(ready, first + right) < at(ready, first + left) else left
        if at(ready, first + child) > last:
            break
        put(ready, first + place, at(ready, first + child))
        place = child
    put(ready, first + place, last)
    return int(lowest & (1 << NUMBER_BITS) - 1)


@inlined
def release(sim: Sim, operation: int, has_ended: bool) -> None:
    """An operation has started or ended, so those that waited for that may be ready."""
    agenda = at(sim.state.agendas, at(sim.tables.operations, operation).rank)
    agenda.open -= has_ended
    event = 2 * operation + (not has_ended)
    for edge in range(at(sim.tables.first_edges, event), at(sim.tables.first_edges, event + 1)):
        follower = at(sim.tables.edges, edge)
        at(sim.state.progress, follower).needs -= 1
        if at(sim.state.progress, follower).needs == 0:
            _add_ready(sim.state.ready, agenda, at(sim.tables.operations, follower).priority)


# Matching


@inlined
def post_receive(sim: Sim, cycle: int, receive: int) -> None:
    send = _match(sim, receive, False)
    if send != NONE and _has_arrived(sim, send):
        _end_receive(sim, cycle, receive, at(sim.state.progress, send).end_cycle)


@inlined
def arrive(sim: Sim, cycle: int, send: int, packets: int) -> None:
    """A message is matched when its first packet is here, but never before one sent earlier."""
    message = at(sim.state.progress, send)
    route = at(sim.state.queues, at(sim.tables.operations, send).route)
    while not message.is_announced:
        earliest = pop(sim.state.progress, route)
        at(sim.state.progress, earliest).is_announced = True
        _match(sim, earliest, True)
    message.arrived, message.end_cycle = message.arrived + packets, cycle
    if _has_arrived(sim, send) and message.partner != NONE:
        _end_receive(sim, cycle, message.partner, cycle)


@inlined
def _has_arrived(sim: Sim, send: int) -> bool:
    return bool(at(sim.state.progress, send).arrived == at(sim.tables.instructions, send).count)


@inlined
def _end_receive(sim: Sim, cycle: int, receive: int, arrival: int) -> None:
    """While the host hands its message over, it waits in the rank's inbox, like a calc on a cpu."""
    own = at(sim.tables.operations, receive)
    end = arrival + int(at(sim.tables.instructions, receive).overhead + 0.5)
    if end <= cycle:
        release(sim, receive, True)
        return
    at(sim.state.progress, receive).end_cycle = end
    append(sim.state.progress, at(sim.state.queues, own.route), receive)
    rank = at(sim.state.ranks, own.rank)
    rank.alarm_cycle = min(rank.alarm_cycle, end)


@inlined
def _match(sim: Sim, operation: int, is_send: bool) -> int:
    """Pair it with the first that suits among those who wait on the other side, or let it wait."""
    own = at(sim.tables.operations, operation)
    waiting = at(sim.state.queues, own.queue + (not is_send))
    before, found = NONE, int(waiting.first)
    while found != NONE and not _suits(own, at(sim.tables.operations, found)):
        before, found = found, int(at(sim.state.progress, found).next)
    if found == NONE:
        append(sim.state.progress, at(sim.state.queues, own.queue + is_send), operation)
        return NONE
    if before == NONE:
        waiting.first = at(sim.state.progress, found).next
    else:
        at(sim.state.progress, before).next = at(sim.state.progress, found).next
    waiting.last = before if waiting.last == found else waiting.last
    at(sim.state.progress, found).partner = operation
    at(sim.state.progress, operation).partner = found
    return found


@inlined
def _suits(one: Record, other: Record) -> bool:
    sources = one.source == other.source or one.source == ANY or other.source == ANY
    return bool(sources and (one.tag == other.tag or one.tag == ANY or other.tag == ANY))

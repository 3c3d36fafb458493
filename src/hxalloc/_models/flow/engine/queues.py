"""Heaps of events, and queues of records that have a `next`."""

from math import inf

from hxalloc._models.compiled.elements import at
from hxalloc._models.compiled.jit import inlined, stage
from hxalloc._support.arrays import Array, Record
from hxalloc._workloads.steps import NONE


@inlined
def soonest(heap: Array) -> float:
    return float(at(heap, 1).time) if at(heap, 0).subject else inf


@inlined
def _precedes(time: float, subject: int, other: Record) -> bool:
    return bool((time < other.time) | ((time == other.time) & (subject < other.subject)))


@inlined
def _set(heap: Array, place: int, time: float, subject: int) -> None:
    at(heap, place).time, at(heap, place).subject = time, subject


@stage
def push(heap: Array, time: float, subject: int) -> None:
    at(heap, 0).subject += 1
    place = at(heap, 0).subject
    while place > 1 and _precedes(time, subject, at(heap, place >> 1)):
        _set(heap, place, at(heap, place >> 1).time, at(heap, place >> 1).subject)
        place >>= 1
    _set(heap, place, time, subject)


@stage
def pop(heap: Array) -> int:
    """The subject of the soonest."""
    size, first = at(heap, 0).subject, at(heap, 1).subject
    time, subject = at(heap, size).time, at(heap, size).subject
    at(heap, 0).subject, place, child = size - 1, 1, 2
    while child < size:
        right = at(heap, child + 1)
        child += _precedes(right.time, right.subject, at(heap, child))
        if child == size or _precedes(time, subject, at(heap, child)):
            break
        _set(heap, place, at(heap, child).time, at(heap, child).subject)
        place, child = child, 2 * child
    _set(heap, place, time, subject)
    return int(first)


@inlined
def unlink(records: Array, queue: Record, before: int, number: int) -> None:
    if before == NONE:
        queue.first = at(records, number).next
    else:
        at(records, before).next = at(records, number).next
    if queue.last == number:
        queue.last = before

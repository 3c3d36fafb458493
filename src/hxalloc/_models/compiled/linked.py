"""Queues of records that are chained by their field `next`."""

from hxalloc._models.compiled.elements import at
from hxalloc._models.compiled.jit import inlined
from hxalloc._support.arrays import Array, Record
from hxalloc._workloads.steps import NONE


@inlined
def append(records: Array, queue: Record, number: int) -> None:
    at(records, number).next = NONE
    if queue.first == NONE:
        queue.first = number
    else:
        at(records, queue.last).next = number
    queue.last = number

"""Future events, in a ring of buckets for each kind.

A bucket is a stack of fixed-size chunks, so memory follows the events that are pending. The
first slot of a chunk points to the top of the chunk below, or to the next free chunk.
"""

from enum import IntEnum

from hxalloc._models.compiled.elements import at, put
from hxalloc._models.compiled.jit import inlined
from hxalloc._models.packet.constants import BLOCK
from hxalloc._models.packet.engine.lanes import load_from, store_from
from hxalloc._models.packet.engine.state import Sim

CHUNK = 64


class Event(IntEnum):
    # Timed in ticks:
    HEAD = 0
    LAST_HEAD = 1
    """A head at its target's switch. Kinds of their own spare mispredicted branches."""
    CREDIT = 2
    # Timed in cycles:
    DELIVERY = 3
    """The sender's region counts a packet that has arrived."""
    MESSAGE = 4
    """The receiver learns of it, if it waits for such packets."""
    NODE = 5
    LINK = 6
    EXIT = 7
    """The link to an endpoint."""


KINDS = len(Event)


@inlined
def pack(subject: int, detail: int) -> int:
    """An event in one word: a channel and its packet, say."""
    return subject << 32 | detail


@inlined
def unpack(event: int) -> tuple[int, int]:
    return event >> 32 & 0xFFFFFFFF, event & 0xFFFFFFFF


@inlined
def _bucket(sim: Sim, kind: int, time: int) -> int:
    return (time & sim.model.horizon - 1) * KINDS + kind


@inlined
def schedule(sim: Sim, kind: Event, time: int, event: int) -> None:
    file_event(sim, kind.value, time, event)


@inlined
def file_event(sim: Sim, kind: int, time: int, event: int) -> None:
    bucket = _bucket(sim, kind, time)
    top = at(sim.state.bucket_tops, bucket)
    if top & CHUNK - 1 == 0:
        clock = sim.state.clock[0]
        chunk = clock.free_chunk
        if chunk:
            clock.free_chunk = at(sim.state.chunks, chunk)
        else:
            clock.fresh_chunk += CHUNK
            chunk = clock.fresh_chunk
        put(sim.state.chunks, chunk, top)
        top = chunk + 1
    put(sim.state.chunks, top, event)
    put(sim.state.bucket_tops, bucket, top + 1)


@inlined
def take_due(sim: Sim, kind: Event, time: int) -> int:
    """Move a bucket's events to `sim.scratch.due`, and count them."""
    clock, bucket = sim.state.clock[0], _bucket(sim, kind.value, time)
    top, count = at(sim.state.bucket_tops, bucket), 0
    put(sim.state.bucket_tops, bucket, 0)
    while top:
        chunk = top - 1 & -CHUNK
        for slot in range(0, top - chunk - 1, BLOCK):
            store_from(sim.scratch.due, count + slot, load_from(sim.state.chunks, chunk + 1 + slot))
        count += top - chunk - 1
        top = at(sim.state.chunks, chunk)
        put(sim.state.chunks, chunk, clock.free_chunk)
        clock.free_chunk = chunk
    clock.work += count
    return count

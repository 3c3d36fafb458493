"""Future events, in a ring of buckets for each kind.

A bucket is a stack of fixed-size chunks, so memory follows the events that are pending. The
first slot of a chunk points to the top of the chunk below, or to the next free chunk.
"""

from enum import IntEnum

from hxalloc._simulation.engine.jit import inlined
from hxalloc._simulation.engine.state import Sim, at, put

CHUNK = 64


class Event(IntEnum):
    # Timed in ticks:
    HEAD = 0
    CREDIT = 1
    # Timed in cycles:
    DELIVERY = 2
    """The sender's region counts a packet that has arrived."""
    MESSAGE = 3
    """The receiver learns of it, if it waits for such packets."""
    NODE = 4
    LINK = 5


KINDS = len(Event)


@inlined
def pack(link: int, vc: int, waited: int) -> int:
    """An event about a channel, in one word."""
    return link << 32 | vc << 16 | waited


@inlined
def unpack(event: int) -> tuple[int, int, int]:
    return event >> 32, event >> 16 & 0xFFFF, event & 0xFFFF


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
        for slot in range(top - chunk - 1):
            put(sim.scratch.due, count + slot, at(sim.state.chunks, chunk + 1 + slot))
        count += top - chunk - 1
        top = at(sim.state.chunks, chunk)
        put(sim.state.chunks, chunk, clock.free_chunk)
        clock.free_chunk = chunk
    clock.work += count
    return count

"""Everything the engine knows, as flat arrays of records.

A channel is one VC of one link. Its packets stay in one queue while they pass from the sender's
output buffer to the receiver's input buffer, since a link never reorders them.
"""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hxalloc._network.hyperx import MAX_DIMENSIONS, MAX_RADIX
from hxalloc._simulation.engine.jit import inlined
from hxalloc._simulation.slots import BLOCK
from hxalloc.routing import _MAX_OFFERS

Array = NDArray[Any]
Record = Any

NO_PACKET = 0
CROSSBAR_TICKS = 2
MAX_HOPS = 1000
RAISED = 1 << 40  # as a hop's count of offers: the routing raised an exception


def _record(*fields: tuple[Any, ...]) -> np.dtype[np.void]:
    return np.dtype(list(fields), align=True)


# Packets and channels are 32 bytes each, so that neither straddles two cache lines.
PACKET = _record(
    ("next", "u4"),
    ("source", "u4"),
    ("target", "u4"),
    ("mailbox", "u4"),
    ("state", "i4"),
    ("born", "i4"),  # the low bits of a cycle; see `full_cycle`
    ("arrival", "i4"),  # likewise: when its head gets to the buffer that it is bound for
    ("hops", "u2"),
    ("job", "u2"),
)

CHANNEL = _record(
    ("front", "u4"),
    ("unsent", "u4"),  # the first packet that is still in the output buffer
    ("back", "u4"),
    ("queued", "i2"),  # packets in the output buffer
    ("credits", "i2"),  # whole packets, counting one whose credit is still coming in
    ("credit_cycle", "i8"),  # when the latest of them is complete
    ("free_tick", "i8"),  # when the input buffer's next packet may ask for a port
)

LINK = _record(
    ("wake_cycle", "i8"),  # an event for any other cycle is stale
    ("free_cycle", "i8"),
    ("peer", "i4"),
    ("dimension", "i2"),
    ("last_vc", "i2"),
    ("turn", "i2"),  # how many VCs after `last_vc` are passed over at the next wake-up
    ("last_job", "u2"),
    ("queued", "i4"),  # packets in the output buffers of all its VCs
)

# A packet at the head of an input buffer. Its candidates are kept as offers: one for each block
# and VC class, with a row of penalties.
HEAD = _record(("link", "u4"), ("vc", "u2"), ("offers", "u2"))
OFFER = _record(("block", "u2"), ("vc_class", "u2"), ("row", "u4"))
VC_CLASS = _record(("first", "i4"), ("stop", "i4"))
GRANT = _record(("entry", "i8"), ("link", "u4"), ("vc", "u4"))  # `entry` is a packed channel
REQUEST = _record(("ticket", "i8"), ("weight", "i8"), ("head", "i4"), ("port", "u2"), ("vc", "u2"))


class Waiting(IntEnum):
    """Why a rank is not moving."""

    TIME = 0
    CREDIT = 1
    MESSAGE = 2
    ENDED = 3


RANK = _record(
    ("sent", "i8"),  # within the current instruction
    ("serial", "i8"),  # in all
    ("created_cycle", "i8"),  # when an endless source has its next packet
    ("delivered", "i8"),  # of its packets, within the window
    ("last_cycle", "i8"),  # when it ended, or its latest packet arrived
    ("instruction", "u4"),
    ("job", "u2"),
    ("waiting", "u2"),
)

JOB = _record(
    ("gap_scale", "f8"),  # 1 / log(1 - chance of a packet in a cycle)
    ("endless", "i8"),
    ("first_class", "i8"),
    ("running_ranks", "i8"),
    ("injected", "i8"),
    ("delivered", "i8"),
    ("end_cycle", "i8"),
    # Within the window:
    ("packets", "i8"),
    ("latency", "i8"),
    ("max_latency", "i8"),
    ("hops", "i8"),
    ("derouted", "i8"),
)

HOP = _record(
    *((name, "i2", (MAX_DIMENSIONS,)) for name in ("here", "source", "target")),
    *((name, "i8") for name in ("hops", "entry_dimension", "dimensions", "switches")),
    *((name, "i8") for name in ("deroute_penalty", "max_deroutes", "_random", "_offered")),
    ("state", "i8"),
    *((name, "i8", (MAX_DIMENSIONS,)) for name in ("sides", "_strides", "_first_port")),
    ("_offers", "i8", (_MAX_OFFERS, 4)),
    ("_occupancy", "i4", (MAX_RADIX + 2 * MAX_DIMENSIONS,)),
)


class Status(IntEnum):
    RUNNING = 0
    FINISHED = 1
    NEEDS_PACKETS = 2
    NEEDS_WIDE_LANES = 3
    NO_CANDIDATE = 4
    BAD_CANDIDATE = 5
    TOO_MANY_HOPS = 6


CLOCK = _record(
    *((name, "i8") for name in ("status", "tick", "work", "last_grant_tick", "open_jobs")),
    ("epoch", "i8"),  # the cycle from which lanes count time
    ("booked_until", "i8"),  # ranks that wake before this cycle are in the calendar
    ("in_flight", "i8"),
    ("grants", "i8"),
    ("timeline_shift", "i8"),
    *((name, "i8") for name in ("free_packet", "fresh_packet", "free_chunk", "fresh_chunk")),
)


class Model(NamedTuple):
    """The constants of a run."""

    seed: int
    flits: int
    speedup: int
    link_delay: int
    output_packets: int
    vcs: int
    classes: int  # that the routing may name
    all_classes: int  # of all sets; the next index is the class of every VC, for ejection
    concentration: int
    blocks: int  # of a switch
    network_blocks: int
    first_injection_link: int
    tier_slots: int  # see `heads.head_slot`
    offers_per_head: int
    max_penalty: int
    horizon: int  # of the calendar; a power of two
    warmup: int
    last_cycle: int
    routing: int  # the address of its compiled function
    reads_occupancy: bool
    counts_links: bool
    looks_ahead: bool


class Sim(NamedTuple):
    model: Model
    clock: Array
    # The fabric
    coordinates: Array  # a row for each switch
    cabled: Array  # for each block, a bit for each port that exists
    links: Array
    channels: Array
    send_cycles: Array  # for each channel, when it next has both a packet and a credit
    packets: Array
    # The switches
    gauges: Array  # see `occupancy`
    live_vcs: Array  # for each block; all VCs from this one up are idle
    vc_classes: Array
    busy_bits: Array  # one for each switch that has heads
    busy: Array  # those switches, in ascending order
    head_counts: Array
    block_offers: Array  # for each block, how many offers point at it
    heads: Array
    offers: Array
    penalties: Array  # a row for each offer
    # Scratch space for the switch at hand
    hop: Array
    weights: Array
    requests: Array
    best_tickets: Array
    grants: Array  # of all switches, in this tick
    # The calendar
    bucket_tops: Array
    chunks: Array
    due: Array
    # The workload
    instructions: Array
    rank_endpoints: Array
    ranks: Array  # by endpoint
    mailboxes: Array
    jobs: Array
    # Measurements
    latencies: Array
    timeline: Array
    link_flits: Array


class Now(NamedTuple):
    """The current tick, and what follows from it by a division."""

    tick: int
    cycle: int
    epoch: int
    lane_tick: int
    crossbar_cycle: int  # the cycle of the flits that now leave the crossbar
    buffer_cycle: int  # the cycle of the tick before this one
    ready_cycle: int  # when a packet granted now can take its link
    credit_start_cycle: int  # of the first credit of a packet whose CREDIT event is due
    credit_end_cycle: int  # the soonest that its last can be used
    key: int  # of this tick's random numbers


@inlined
def at(table: Array, index: int) -> Record:
    """`table[index]`. An unsigned index spares the test for a negative one."""
    return table[np.uint64(index)]


@inlined
def put(table: Array, index: int, value: int) -> None:
    table[np.uint64(index)] = value


@inlined
def quotient(dividend: int, divisor: int) -> int:
    """Unsigned 32-bit division: the quickest kind, and a mere shift if the divisor is BLOCK."""
    return int(np.int64(np.uint32(dividend) // np.uint32(divisor)))


@inlined
def lane_of(port: int) -> int:
    return port & BLOCK - 1


@inlined
def full_cycle(low_bits: int, now: Now) -> int:
    """The cycle near the present that ends in these 32 bits."""
    return now.cycle + int(np.int32(low_bits - now.cycle))

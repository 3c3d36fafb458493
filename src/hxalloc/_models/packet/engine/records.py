"""The records that the engine's arrays hold.

A channel is one VC of one link. Its packets stay in one queue while they pass from the sender's
output buffer to the receiver's input buffer, since a link never reorders them.
"""

from enum import IntEnum

from hxalloc._models.hop import Fault
from hxalloc._support.arrays import record

# Constant

ENDPOINT = record(
    ("switch", "u4"),
    ("first_resident", "u4"),  # where its ranks start in `Tables.residents`
    ("ranks", "u4"),
)
HOME = record(
    ("key", "i8"),  # of its random numbers
    *((name, "u4") for name in ("endpoint", "job")),
)
VC_CLASS = record(("first", "i4"), ("stop", "i4"))
JOB_TERMS = record(
    ("gap_scale", "f8"),  # 1 / log(1 - chance of a packet in a cycle)
    ("endless", "?"),
    ("follows_schedule", "?"),
    ("first_class", "i8"),
)

# Changing

# Packets and channels are 32 bytes each, so that neither straddles two cache lines.
PACKET = record(
    ("next", "u4"),
    ("rank", "u4"),  # that sent it
    ("exit", "u4"),  # the link to its target
    ("mailbox", "u4"),  # past the last one, it names a schedule's send
    ("state", "i4"),
    ("born", "i4"),  # the low bits of a cycle; see `full_cycle`
    ("arrival", "i4"),  # likewise: when its head gets to the buffer that it is bound for
    ("hops", "u2"),
    ("job", "u2"),
)

CHANNEL = record(
    ("unsent", "u4"),  # the first packet that is still in the output buffer, if any is
    ("back", "u4"),
    ("queued", "i2"),  # packets in the output buffer
    ("sent", "i2"),  # packets on the wire or in the input buffer
    ("credits", "i4"),  # whole packets, counting one whose credit is still coming in
    ("credit_cycle", "i8"),  # when the latest of them is complete
    ("free_tick", "i8"),  # when the input buffer's next packet may ask; but see `exits`
)

LINK = record(
    ("claim", "i8"),  # of the VC that sends next; an event for any other cycle is stale
    ("free_cycle", "i8"),
    ("queued", "i4"),  # packets in the output buffers of all its VCs
    ("peer", "i4"),  # as in `Tables.peers`
    ("last_vc", "i4"),
    ("last_job", "i4"),
)

# A packet at the head of an input buffer. Its candidates are kept as offers: one for each block
# and VC class, with a row of penalties.
HEAD = record(("entry", "i8"), ("switch", "u4"), ("offers", "u4"))
OFFER = record(
    ("block", "u2"),  # within the group; in an answer, within the switch
    ("vc_class", "u2"),
    ("weights", "u4"),  # where those of its ports are
)
ANSWER = record(("question", "i8"), ("state", "i4"), ("offers", "u4"))

# A node's end of the link to its switch, which its ranks share.
INTERFACE = record(
    ("wake_cycle", "i8"),  # of the node and all its ranks
    ("free_cycle", "i8"),
    ("turn", "u4"),  # the place among the node's ranks of the first to be asked for a packet
    ("wants_credit", "?"),
    ("listens", "?"),  # a rank waits for a message
    ("has_news", "?"),  # one of its ranks has sent another a message
)


class Waiting(IntEnum):
    """Why a rank is not moving."""

    TIME = 0
    INTERFACE = 1
    MESSAGE = 2
    ENDED = 3


RANK = record(
    # What every packet needs fills one cache line.
    ("ready_cycle", "i8"),  # it does nothing before this
    ("alarm_cycle", "i8"),  # but for this, when one of a schedule's calcs ends
    ("unsent", "i8"),  # packets of the message at hand
    ("target", "u4"),  # of that message, by the link that leads to its node
    ("mailbox", "u4"),
    ("serial", "i8"),  # packets sent in all
    ("created_cycle", "i8"),  # of the message at hand, or of an endless source's next
    ("sent", "i8"),  # packets within the current instruction
    ("instruction", "u4"),
    ("waiting", "u2"),
    ("has_paid", "?"),  # the overhead of its next message
    # The second line:
    ("cursor", "i8"),  # among the current instruction's destinations, or its sends and receives
    ("debt", "f8"),  # overhead that has not come to a whole cycle
    ("computed", "i8"),  # cycles
    ("end_cycle", "i8"),
    ("padding", "i8", (4,)),
)
# Of a rank's packets.
TALLY = record(
    ("delivered", "i8"),  # within the window
    ("last_cycle", "i8"),  # when the latest arrived
)

# For schedules; see `matching`.
QUEUE = record(("first", "i4"), ("last", "i4"))
PROGRESS = record(
    ("end_cycle", "i8"),  # of a calc that has started, a send that has arrived, a receive that has
    ("arrived", "i8"),  # packets of a send
    ("needs", "i4"),  # dependencies that still hold it back
    ("next", "i4"),  # in its queue
    ("partner", "i4"),  # the receive that matches a send, and the reverse
    ("is_announced", "?"),  # a send is known to its receiver
)
AGENDA = record(
    ("busy_until", "i8"),  # some cpu of the rank
    ("first", "i4"),  # operation
    ("open", "i4"),  # operations that have not ended
    ("ready", "i4"),  # how many are in its heap
    ("sending", "i4"),
    ("first_cpu", "i4"),
    ("stop_cpu", "i4"),
)

JOB = record(
    ("running_ranks", "i8"),
    ("injected", "i8"),
    ("delivered", "i8"),
    ("end_cycle", "i8"),
    # Within the window:
    ("packets", "i8"),
    ("local_packets", "i8"),  # that stayed in their node
    ("departed", "i8"),  # from their node
    ("source_wait", "f8"),  # of those, from their creation
    ("latency", "i8"),
    ("max_latency", "i8"),
    ("hops", "i8"),
    ("derouted", "i8"),
)

# An event for another region's calendar; see `post`.
LETTER = record(("event", "i8"), ("time", "i8"), ("kind", "u4"), ("next", "u4"))

# A packet's head starts over a link.
DEPARTURE = record(
    *((name, "i8") for name in ("cycle", "born")),
    *((name, "u4") for name in ("link", "rank", "target")),
    *((name, "u2") for name in ("vc", "hops")),
)


class Status(IntEnum):
    RUNNING = 0
    FINISHED = 1
    NEEDS_PACKETS = 2
    NEEDS_HEADS = 3
    NEEDS_WIDE_LANES = 4
    NO_CANDIDATE = Fault.NO_CANDIDATE.value
    BAD_CANDIDATE = Fault.BAD_CANDIDATE.value
    TOO_MANY_HOPS = Fault.TOO_MANY_HOPS.value


# Each region has one.
CLOCK = record(
    *((name, "i8") for name in ("status", "tick", "work", "last_grant_tick", "open_jobs")),
    ("epoch", "i8"),  # the cycle from which lanes count time
    ("booked_until", "i8"),  # nodes that wake before this cycle are in the calendar
    ("in_flight", "i8"),  # packets that this region's nodes sent, wherever they are
    ("packet_room", "i8"),  # how many there may be
    ("letters", "i8"),  # posted in this half of a tick
    ("counted_work", "i8"),  # of `work`, what was done before this half
    ("span", "i8"),  # the sum, over all halves, of the busiest region's work
    ("grants", "i8"),
    ("departures", "i8"),
    ("timeline_shift", "i8"),
    *((name, "i8") for name in ("free_packet", "fresh_packet", "last_packet")),
    *((name, "i8") for name in ("free_chunk", "fresh_chunk")),
)

# Scratch

GRANT = record(
    ("entry", "i8"),  # the channel that it leaves, packed with the packet
    ("link", "u4"),
    ("vc", "u2"),
    ("gauge_step", "u2"),
    ("gauge", "u4"),
    ("arrival", "i4"),  # as the packet had it
    ("crossed", "i8"),  # the tick by which its tail has
)
REQUEST = record(("ticket", "i8"), ("head", "i8"), ("output", "i8"))

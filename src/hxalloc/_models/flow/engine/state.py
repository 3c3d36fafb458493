"""Everything the flow engine knows, as flat arrays of records. Times are seconds.

A *strand* takes tasks in order. A rank has one, or one for each operation of a schedule. A task
posts *messages*, and a message is a *flow* while it is on the wire. Flows between the same two
switches share a *route*, which holds the paths that the routing offers.
"""

from enum import IntEnum
from typing import NamedTuple

from hxalloc._support.arrays import Array, record
from hxalloc._workloads.steps import Parallelism

TIERS = 3
"""Of paths, by their detours: none, one, and more."""
LOCAL_ROUTE = 0
FIRST_STRAND = 1 << 32
"""Among timers. So all that arrives at one time is there before any strand goes on."""
TALLIES = ("bytes", "packets", "hops", "derouted")
"""Of what a rank has sent to other nodes. The last two are summed over its packets."""


class Halt(IntEnum):
    """Why the engine has returned. Higher numbers are a routing's `Fault`."""

    NONE = 0
    FINISHED = 1
    AT_THE_LIMIT = 2
    """Nothing more happens until `clock.until`."""
    NEEDS_MESSAGES = 3
    NEEDS_ROUTES = 4


class Journey(IntEnum):
    """How far a message is."""

    HELD = 0
    """Until its receiver expects it."""
    DUE = 1
    """Until its sender has started the messages before it."""
    UNDER_WAY = 2
    ARRIVED = 3


class Stage(IntEnum):
    """How far a strand is."""

    RUNNING = 0
    WAITING = 1
    """For its messages."""
    NEW = 2
    QUEUED = 3
    """For its cpu, or for its rank's earlier sends."""
    ENDED = 4


class Cause(IntEnum):
    """What time is spent on, but for latency; see `blame`."""

    COMPUTATION = 0
    SUMMING = 1
    CABLES = 2
    ADAPTERS = 3
    NODES = 4


def _fields(kind: str, names: str) -> list[tuple[str, str]]:
    return [(name, kind) for name in names.split()]


CLOCK = record(
    *_fields("f8", "now until"),
    ("deadline", "f8"),  # by when rates must be shared out again; see `loop`
    ("leeway", "f8"),  # the part of a flow's time for which that may be put off
    ("least_leeway", "f8"),
    ("slowness", "f8"),  # of the flows of late, against their adapters
    ("moved", "f8"),  # bytes between nodes
    ("adapts", "?"),  # some flow of the present sharing has a choice of paths
    *_fields("f8", "caught_up watched next_watch"),
    *_fields("i8", "halt work work_limit open_jobs"),
    ("spans", "i8"),  # since the driver last took them
    ("sharing", "i4"),  # counts them, and wraps. What has this `stamp` is in the present one
    *_fields("i8", "messages fresh_message free_message"),
    # How many elements of these arrays are in use:
    *_fields(
        "i8", "flows routes paths path_links busy_routes busy_links entries listed_routes samples"
    ),
)
# A heap of these keeps its length in element 0.
EVENT = record(("time", "f8"), ("subject", "i8"))
QUEUE = record(*_fields("i4", "first last"))
SAMPLE = record(*_fields("f8", "time moved"))
TASK_SPAN = record(("task", "i8"), *_fields("f8", "start end"))
LEDGER = record(
    ("time", "f8"),
    ("spent", "f8", (len(Cause),)),
    ("covered", "f8"),  # up to when its time is among the `exposed`, or hidden by computation
    ("exposed", "f8", (len(Parallelism),)),
)
MEETING = record(("present", "i8"), ("time", "f8"))
HOLD = record(*_fields("f8", "seconds watched"))  # of a job, by a link

JOB = record(
    ("open", "i8"),  # strands and messages; and one more, if it is endless
    ("start_time", "f8"),
    ("ledger", LEDGER),
)
RANK = record(
    *_fields("i4", "job node"),
    *_fields("i4", "first_adapter adapters"),  # its share of its node's
    ("local_out", "i4"),  # the link of its copies, whose way in follows; NONE if they are free
    ("ceiling", "f8"),  # the bytes a second that it offers to each adapter, if its job is endless
    *_fields("f8", "last_arrival end_time computed busy_until"),
    *((name, "f8") for name in TALLIES),
)
STRAND = record(
    *_fields("i4", "rank position stop stage"),
    ("turn", "i4"),  # the exchange of its collective
    ("pending", "i4"),  # messages, and receives that lack some
    ("needs", "i4"),  # dependencies that hold it back
    ("resource", "i4"),  # which it holds from start to end; NONE if it needs none
    ("next", "i4"),  # in that one's queue
    ("pauses_for", "i4"),  # a `Cause`, or NONE
    ("purpose", "i8"),  # of its latest task
    ("free_time", "f8"),  # when it may start another message
    ("pause", "f8"),  # after its present wait
    ("task", "i8"),  # that it took last and `since` when, if spans are kept
    ("since", "f8"),
    ("ledger", LEDGER),
)
MAILBOX = record(("messages", QUEUE), ("receives", QUEUE))
MESSAGE = record(
    *_fields("i4", "source target terms journey next"),
    *_fields("i4", "sender receiver"),  # the strands that wait for it, or NONE
    ("stripes", "i4"),  # its flows that have not ended, one for each pair of adapters
    ("is_local", "u1"),
    ("is_paced", "?"),
    ("tag", "i8"),
    ("units", "i8"),  # that no receive has taken
    *_fields("f8", "count weight start_time"),
    ("ledger", LEDGER),
)
FLOW = record(
    *_fields("i4", "message source way_out way_in route"),  # the message is NONE once it has left
    ("next", "i4"),  # on its route
    ("is_new", "?"),  # it has had no rate yet
    ("is_open", "?"),  # its rate may still rise
    ("is_slowed", "?"),  # by cables
    ("slowed", "f4"),  # for how long it has been
    ("weight", "f8"),
    ("ceiling", "f8"),  # of its rate over its weight
    ("rate", "f8"),
    ("extra", "f8"),  # the part of its rate that comes from `adaptive`
    *_fields("f8", "want lent"),
    ("expected", "f8"),  # at its start, how long it would take
    *_fields("f8", "began since end"),  # it had `left` bytes to go at `since`
    *_fields("f8", "left uncounted packets_per_byte"),
)
ROUTE = record(  # What each sharing reads comes first, and so lies close together.
    *_fields("i4", "stamp first_flow"),
    *_fields("i4", "first stop"),  # in `path_links`, of all its shortest paths
    ("counts", "i4", (TIERS,)),  # of paths
    ("is_adaptive", "?"),
    *_fields("f8", "weight untold_weight untold_room"),  # the last two, its cables have yet to hear
    *_fields("f8", "want granted"),
    *_fields("f8", "extra extra_hops extra_derouted"),  # rates, summed over its paths
    ("key", "i8"),
    *_fields("f8", "delay hops derouted"),  # means over its shortest paths
    ("first_paths", "i4", (TIERS,)),
    ("tiers", "i4"),  # that have been needed, and so found
    *_fields("i4", "distance watched_job"),
    ("watched", "f8"),
)
PATH = record(*_fields("i4", "first stop"), *_fields("f8", "extra claim"))
LINK = record(
    ("speed", "f8"),
    ("room", "f8"),
    ("weight", "f8"),  # of the open flows, or else the claims on its room
    ("even_level", "f8"),  # if all its flows had the same
    ("stamp", "i4"),
    ("first_entry", "i4"),
)
LEVEL = record(("level", "f8"), ("link", "i8"))
# Who uses a link: a route if it is a cable, and else a flow.
ENTRY = record(*_fields("i4", "user next"))
# A path that `routes` is still following.
TRAVELLER = record(
    *_fields("i8", "switch link hops state random detours"),
    ("budget", "i8"),  # how many paths may come of it
    ("has_drawn", "?"),
)


class Constants(NamedTuple):
    seed: int
    ports: int
    cables: int  # so many links come before those of adapters
    endpoints: int
    stripes: int  # the most that a message has
    eager_bytes: int  # up to which it has one
    routing: int  # the address of its compiled function
    endpoints_read: int  # by the routing
    reads_occupancy: bool
    is_instant: bool  # messages between nodes take no time


class World(NamedTuple):
    constants: Constants
    clock: Array
    # The workload
    jobs: Array
    ranks: Array
    strands: Array
    tasks: Array
    members: Array
    exchanges: Array
    terms: Array
    first_edges: Array  # these two are the `Dependencies` of schedules
    edges: Array
    resources: Array
    mailboxes: Array
    meetings: Array
    messages: Array
    timers: Array  # a heap of messages and strands
    # The network
    links: Array
    delays: Array
    adapters: Array  # their links out, node after node
    endpoint_switches: Array
    peers: Array
    coordinates: Array
    port_dimensions: Array
    flows: Array
    finishes: Array  # a heap of flows
    routes: Array
    route_slots: Array  # a hash table of them
    paths: Array
    path_links: Array
    # Scratch for finding routes
    hop: Array
    travellers: Array
    trail: Array
    choices: Array
    penalties: Array  # for each port
    # Scratch for sharing
    busy_routes: Array
    listed_routes: Array
    busy_links: Array
    entries: Array
    levels: Array
    hungry: Array
    # Measurements
    link_bytes: Array  # for each link and job, as are the holds; or empty
    holds: Array
    samples: Array
    spans: Array  # empty, or as long as a slice has work

"""Everything the engine knows, as flat arrays of `records`.

It comes in three parts: tables that never change, the state of the run, and scratch space that
keeps nothing between ticks but a routing's answers. The switches are divided into regions, one for
each thread. A region has a `Sim` of its own, whose arrays are those of all regions unless they are
marked "own".
"""

from typing import NamedTuple

import numpy as np

from hxalloc._models.compiled.elements import at
from hxalloc._models.compiled.jit import inlined
from hxalloc._models.packet.constants import BLOCK
from hxalloc._support.arrays import Array, Record

DUMMY_SPACING = 4
"""Each region has a dummy packet, on a cache line of its own."""
_RECIPROCAL_BITS = 37
_BLOCK_BITS = BLOCK.bit_length() - 1


class Model(NamedTuple):
    """The constants of a run."""

    seed: int
    flits: int
    speedup: int
    link_delay: int
    output_packets: int
    vcs: int
    classes: int  # that the routing may name
    all_classes: int  # of all sets
    switches: int
    blocks: int  # of a switch
    network_blocks: int
    concentration: int
    dimensions: int
    first_injection_link: int
    per_vcs: int  # these three are a `reciprocal`
    per_ports: int
    per_speedup: int
    group_bits: int  # a group has 2 to this power of switches; see `heads`
    head_room: int  # of a group
    first_class_row: int  # of `Scratch.weights`; 0 if each class is one VC
    offers_per_head: int
    max_penalty: int
    horizon: int  # of the calendar; a power of two
    warmup: int
    last_cycle: int
    routing: int  # the address of its compiled function
    recalls_answers: bool
    reads_occupancy: bool
    counts_links: bool
    traces: bool
    looks_ahead: bool
    region: int
    regions: int
    first_switch: int
    stop_switch: int


class Tables(NamedTuple):
    # The fabric
    peers: Array  # for each link
    dimensions: Array  # for each link
    cabled: Array  # for each block, a bit for each port that has a live cable
    coordinates: Array  # a row for each switch; all 0 unless the fabric is a HyperX
    hops: Array  # these two are the routing's; see `hop.distance_tables`
    columns: Array
    vc_classes: Array
    endpoints: Array
    exit_shifts: Array  # for each switch, an endpoint's id less that of its exit
    owners: Array  # each switch's region
    sims: Array  # the address of each region's
    # The workload
    nodes: Array  # own: the endpoints that have ranks
    residents: Array  # the ranks, node after node
    ranks: Array
    rank_exits: Array  # the link to each addressee; apart from `ranks`, as it is read at random
    jobs: Array
    instructions: Array
    exchanges: Array
    bursts: Array  # for each exchange
    operations: Array  # these three are the `Dependencies` of schedules
    first_edges: Array
    edges: Array


class State(NamedTuple):
    clock: Array  # own
    claims: Array  # see `crew`
    # The links
    links: Array  # those that start at a switch
    channels: Array
    send_cycles: Array  # for each channel, when it next has both a packet and a credit
    packets: Array
    # The switches
    gauges: Array  # see `occupancy`
    live_vcs: Array  # for each block; all VCs from this one up are idle
    block_offers: Array  # for each block, how many offers point at it
    head_counts: Array  # for each group; own, as are the next three
    heads: Array
    offers: Array
    penalties: Array  # a row for each offer
    # The calendar and the post, all own
    bucket_tops: Array
    chunks: Array
    letters: Array
    last_letters: Array  # for each half of a tick and each region
    # The workload
    interfaces: Array  # for each endpoint
    ranks: Array
    laps: Array  # for each instruction, the counter that it has if it is a REPEAT
    mailboxes: Array
    heard_cycles: Array  # for each mailbox, when its latest packet came
    jobs: Array  # own
    # Schedules
    progress: Array  # for each operation
    agendas: Array  # for each rank
    outboxes: Array  # for each rank, the queue of its sends
    ready: Array  # for each rank, a heap that starts at its first operation
    queues: Array
    # Measurements
    tallies: Array  # for each rank
    latencies: Array  # own
    timeline: Array  # own
    link_flits: Array
    departures: Array  # since the trace was last written out


class Scratch(NamedTuple):
    """All own."""

    hop: Array
    answers: Array  # the routing's, with their offers and a row of penalties for each
    answer_offers: Array
    answer_penalties: Array
    # For the group at hand
    weights: Array
    best_tickets: Array
    lightest: Array  # for each of a word of heads
    # For the tick at hand
    requests: Array
    grants: Array
    due: Array  # the events of one kind


class Sim(NamedTuple):
    model: Model
    tables: Tables
    state: State
    scratch: Scratch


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
    half: int


def reciprocal(divisor: int) -> int:
    """With this, a multiplication and a shift divide any link, channel or lane time exactly."""
    return -(-(1 << _RECIPROCAL_BITS) // divisor)


@inlined
def link_of(sim: Sim, channel: int) -> int:
    return channel * sim.model.per_vcs >> _RECIPROCAL_BITS


@inlined
def switch_of(sim: Sim, link: int) -> int:
    """Where a link starts."""
    return link * sim.model.per_ports >> _RECIPROCAL_BITS


@inlined
def cycles_in(sim: Sim, ticks: int) -> int:
    return ticks * sim.model.per_speedup >> _RECIPROCAL_BITS


@inlined
def endpoint_of(sim: Sim, exit_link: int) -> int:
    return int(exit_link + at(sim.tables.exit_shifts, switch_of(sim, exit_link)))


@inlined
def source_switch(sim: Sim, packet: Record) -> int:
    return switch_of(sim, at(sim.tables.rank_exits, packet.rank))


@inlined
def hops_row(sim: Sim, switch: int) -> int:
    """Where the distances to a switch begin in `Tables.hops`."""
    return int(switch * sim.scratch.hop[0]._hops[2])


@inlined
def block_of(port: int) -> int:
    return port >> _BLOCK_BITS


@inlined
def lane_of(port: int) -> int:
    return port & BLOCK - 1


@inlined
def full_cycle(low_bits: int, now: Now) -> int:
    """The cycle near the present that ends in these 32 bits."""
    return now.cycle + int(np.int32(low_bits - now.cycle))

"""The collectives of MPI and of training libraries, written as patterns."""

import numpy as np

from hxalloc._arrays import Ints
from hxalloc._workloads import schema
from hxalloc._workloads.pattern import Amount, Op, Pattern


def all_to_all(pattern: Pattern, workload: schema.AllToAll, in_phase: bool) -> None:
    size = Amount(1) if workload.bytes is None else Amount(workload.bytes, in_bytes=True)
    columns = pattern._sized(size, workload.rounds * (pattern.ranks - 1))
    pattern._add_collective(Op.SWEEP, **columns)
    if in_phase:
        pattern._add_collective(Op.RECEIVE, **columns)


def all_reduce(pattern: Pattern, workload: schema.AllReduce) -> None:
    """Rabenseifner's algorithm, on the largest power of two of the ranks."""
    levels, vector = pattern.ranks.bit_length() - 1, workload.amount
    core, extra = 1 << levels, np.arange(1 << levels, pattern.ranks)

    def hand_over(senders: Ints, receivers: Ints, tag: int) -> None:
        pattern._add_message(Op.SEND, senders, receivers, vector, tag)
        pattern._add_message(Op.RECEIVE, receivers, senders, vector, tag)

    hand_over(extra, extra - core, 0)
    halves = [pattern._sized(vector.part(2 << level))["count"] for level in range(levels)]
    pattern._add(
        op=Op.EXCHANGE if workload.order == "ascending" else Op.MIRRORED_EXCHANGE,
        rank=np.arange(core),
        stride=1,
        span=core,
        tag=1 if vector.in_bytes else pattern._units.hardware.packet_bytes,
        **pattern._sized(vector) | {"count": 2 * sum(halves), "messages": 2 * levels},
    )
    hand_over(extra - core, extra, 2 * levels + 1)


def ring(pattern: Pattern, workload: schema.Ring) -> None:
    """An all-reduce goes round twice: a reduce-scatter, and then an all-gather."""
    size, ranks = pattern.ranks, np.arange(pattern.ranks)
    chunk, laps = workload.amount.part(size), 2 if workload.kind == "ring-all-reduce" else 1
    with pattern.repeat(laps * (size - 1)):
        pattern._add_message(Op.SEND, ranks, (ranks + 1) % size, chunk)
        pattern._add_message(Op.RECEIVE, ranks, (ranks - 1) % size, chunk)


def broadcast(pattern: Pattern, workload: schema.Broadcast) -> None:
    """A binomial tree from rank 0, farthest child first."""
    for level in reversed(range((pattern.ranks - 1).bit_length())):
        children = np.arange(1 << level, pattern.ranks, 2 << level)
        parents = children - (1 << level)
        pattern._add_message(Op.SEND, parents, children, workload.amount)
        pattern._add_message(Op.RECEIVE, children, parents, workload.amount)


def pipeline(pattern: Pattern, workload: schema.Pipeline) -> None:
    """All stages send at once, as in a full pipeline."""
    stages = np.arange(pattern.ranks)[:: -1 if workload.backward else 1]
    with pattern.repeat(workload.rounds):
        pattern._add_message(Op.SEND, stages[:-1], stages[1:], workload.amount)
        pattern._add_message(Op.RECEIVE, stages[1:], stages[:-1], workload.amount)

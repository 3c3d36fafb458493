"""The dependency graphs of all jobs that follow a schedule, numbered as the instructions are."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hxalloc._arrays import Ints
from hxalloc._workloads.program import Program
from hxalloc._workloads.recorded.goal import Action, Schedule
from hxalloc._workloads.script import Script

ANY = -1
NUMBER_BITS = 32
_TURNS = {Action.CALC: 0, Action.SEND: 1, Action.RECEIVE: 2}
"""Of operations that are ready together, these kinds start first; within a kind, in file order."""

OPERATION = np.dtype(
    [
        ("priority", "i8"),  # its kind's turn, and in the low NUMBER_BITS its own number
        ("tag", "i8"),
        ("rank", "i4"),
        ("source", "i4"),  # of a message; ANY if a receive takes any
        ("needs", "i4"),  # how many dependencies it has
        ("queue", "i4"),  # of a calc, its cpu's; else the first of the two in which it is matched
        ("route", "i4"),  # of a send, the queue of all those between the same two ranks
    ],
    align=True,
)


@dataclass(frozen=True)
class Dependencies:
    """All are empty unless some job follows a schedule."""

    operations: NDArray[np.void]
    first_edges: Ints
    """Where those that wait for operation i to end begin, at 2i; for it to start, at 2i + 1."""
    edges: Ints
    first_cpus: Ints
    """The queue of each rank's first cpu, and then the number of all cpus."""
    queues: int


def instruction_numbers(schedule: Schedule, first_instruction: int) -> Ints:
    """Of a job's operations. An END follows those of each rank."""
    return first_instruction + np.arange(len(schedule.rank)) + schedule.rank


def link_dependencies(
    scripts: Sequence[Script], first_ranks: Ints, program: Program
) -> Dependencies:
    jobs = [
        (s.schedule, int(first))
        for s, first in zip(scripts, first_ranks, strict=False)
        if s.schedule
    ]
    if not jobs:
        none = np.zeros(1, np.int64)
        return Dependencies(np.zeros(0, OPERATION), none, none, none, queues=0)
    size = len(program.instructions)
    operations, cpus = np.zeros(size, OPERATION), np.zeros(size, np.int64)
    kinds, receivers = np.full(size, -1), np.zeros(size, np.int64)
    waits, edges = [], []
    for schedule, first in jobs:
        at = instruction_numbers(schedule, int(program.starts[first]))
        rank, is_send = first + schedule.rank, schedule.kind == Action.SEND
        peer = np.where(schedule.peer == ANY, ANY, first + schedule.peer)
        operations["rank"][at], operations["tag"][at] = rank, schedule.tag
        operations["source"][at] = np.where(is_send, rank, peer)
        kinds[at], cpus[at], receivers[at] = (
            schedule.kind,
            schedule.cpu,
            np.where(is_send, peer, rank),
        )
        turns = np.choose(schedule.kind, [_TURNS[action] for action in Action])
        operations["priority"][at] = turns << NUMBER_BITS | at
        waits.append(2 * at[schedule.before] + schedule.on_start)
        edges.append(at[schedule.after])
    wait, edge = np.concatenate(waits), np.concatenate(edges)
    operations["needs"] = np.bincount(edge, minlength=size)
    first_cpus, queues = _number_queues(operations, kinds, cpus, receivers, int(first_ranks[-1]))
    first_edges = np.append(0, np.bincount(wait, minlength=2 * size).cumsum())
    return Dependencies(
        operations, first_edges, edge[wait.argsort(kind="stable")], first_cpus, queues
    )


def _number_queues(
    operations: NDArray[np.void], kinds: Ints, cpus: Ints, receivers: Ints, ranks: int
) -> tuple[Ints, int]:
    """Cpus first, then routes, then pairs of queues: for receives, and for early messages."""
    calcs, sends = kinds == Action.CALC, kinds == Action.SEND
    messages = sends | (kinds == Action.RECEIVE)
    operations["queue"][calcs], count = _numbered(operations["rank"][calcs], cpus[calcs])
    owners = np.zeros(count, np.int64)
    owners[operations["queue"][calcs]] = operations["rank"][calcs]
    first_cpus = owners.searchsorted(np.arange(ranks + 1))

    routes, more = _numbered(operations["rank"][sends], receivers[sends])
    operations["route"][sends], count = count + routes, count + more

    # A rank that takes any source or tag has one pair of queues to search. The others have one
    # for each source and tag, whose first entry always matches.
    is_open = (operations["source"] == ANY) | (operations["tag"] == ANY)
    is_exact = ~np.isin(receivers[messages], receivers[messages & is_open])
    keys = (operations[column][messages] * is_exact for column in ("source", "tag"))
    pairs, more = _numbered(receivers[messages], *keys)
    operations["queue"][messages] = count + 2 * pairs
    return first_cpus, count + 2 * more


def _numbered(*columns: NDArray[np.integer]) -> tuple[Ints, int]:
    """A number for each distinct row, in ascending order, and how many there are."""
    order = np.lexsort(columns[::-1])
    is_new = np.any([np.diff(column[order], prepend=-2) != 0 for column in columns], axis=0)
    numbers = np.empty(len(order), np.int64)
    numbers[order] = is_new.cumsum() - 1
    return numbers, int(is_new.sum())

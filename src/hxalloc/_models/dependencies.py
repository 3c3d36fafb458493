"""The dependency graphs of all jobs that follow a schedule, numbered as the instructions are."""

from dataclasses import dataclass

import numpy as np

from hxalloc._models.plan import Plan
from hxalloc._support.arrays import Array, Flags, Ints, record
from hxalloc._workloads.recorded.goal import Action, Schedule
from hxalloc._workloads.steps import ANY, components, numbered

NUMBER_BITS = 32
_TURNS = {Action.CALC: 0, Action.SEND: 1, Action.RECEIVE: 2, Action.COLLECTIVE: 3}
"""Of operations that are ready together, these kinds start first; within a kind, in file order."""

OPERATION = record(
    ("priority", "i8"),  # its kind's turn, and in the low NUMBER_BITS its own number
    ("tag", "i8"),
    ("rank", "i4"),
    ("source", "i4"),  # of a message; ANY if a receive takes any
    ("needs", "i4"),  # how many dependencies it has
    ("queue", "i4"),  # of a calc, its cpu's; else the first of the two in which it is matched
    ("route", "i4"),  # of a send, the queue of all between its two ranks; of a receive, its inbox
)


@dataclass(frozen=True)
class Dependencies:
    """All are empty unless some job follows a schedule."""

    operations: Array
    first_edges: Ints
    """Where those that wait for operation i to end begin, at 2i; for it to start, at 2i + 1."""
    edges: Ints
    first_cpus: Ints
    """The queue of each rank's first cpu, and then the number of all cpus."""
    queues: int


def instruction_numbers(schedule: Schedule, first_instruction: int) -> Ints:
    """Of a job's operations. An END follows those of each rank."""
    return first_instruction + np.arange(len(schedule.rank)) + schedule.rank


def link_dependencies(plan: Plan, starts: Ints, size: int) -> Dependencies:
    """For `size` instructions, among which each rank's begin at `starts`."""
    jobs = [
        (job.script.schedule, int(first))
        for job, first in zip(plan.jobs, plan.first_ranks, strict=False)
        if job.script.schedule
    ]
    if not jobs:
        none = np.zeros(1, np.int64)
        return Dependencies(np.zeros(0, OPERATION), none, none, none, queues=0)
    operations, cpus = np.zeros(size, OPERATION), np.zeros(size, np.int64)
    kinds, receivers = np.full(size, -1), np.zeros(size, np.int64)
    waits, edges = [], []
    for schedule, first in jobs:
        at = instruction_numbers(schedule, int(starts[first]))
        rank, is_send = first + schedule.rank, schedule.kind == Action.SEND
        peer = np.where(schedule.peer == ANY, ANY, first + schedule.peer)
        operations["rank"][at], operations["tag"][at] = rank, schedule.tag
        operations["source"][at] = np.where(is_send, rank, peer)
        kinds[at], cpus[at] = schedule.kind, schedule.cpu
        receivers[at] = np.where(is_send, peer, rank)
        turns = np.choose(schedule.kind, [_TURNS[action] for action in Action])
        operations["priority"][at] = turns << NUMBER_BITS | at
        waits.append(2 * at[schedule.before] + schedule.on_start)
        edges.append(at[schedule.after])
    wait, edge = np.concatenate(waits), np.concatenate(edges)
    operations["needs"] = np.bincount(edge, minlength=size)
    first_cpus, queues = _number_queues(operations, kinds, cpus, receivers, len(starts))
    first_edges = np.append(0, np.bincount(wait, minlength=2 * size).cumsum())
    followers = edge[wait.argsort(kind="stable")]
    return Dependencies(operations, first_edges, followers, first_cpus, queues)


def _number_queues(
    operations: Array, kinds: Ints, cpus: Ints, receivers: Ints, ranks: int
) -> tuple[Ints, int]:
    """Cpus and inboxes first, then routes, then pairs of queues: for receives, and for messages."""
    calcs, sends, receives = (kinds == kind for kind in (Action.CALC, Action.SEND, Action.RECEIVE))
    messages, queued = sends | receives, calcs | receives
    numbers, count = numbered(operations["rank"][queued], np.where(calcs, cpus, -1)[queued])
    operations["queue"][queued] = operations["route"][queued] = numbers
    owners = np.zeros(count, np.int64)
    owners[numbers] = operations["rank"][queued]
    first_cpus = owners.searchsorted(np.arange(ranks + 1))

    routes, more = numbered(operations["rank"][sends], receivers[sends])
    operations["route"][sends], count = count + routes, count + more

    keys = receivers[messages], operations["source"][messages], operations["tag"][messages]
    pairs, more = _rivals(*keys, sends[messages])
    operations["queue"][messages] = count + 2 * pairs
    return first_cpus, count + 2 * more


def _rivals(receivers: Ints, sources: Array, tags: Ints, is_send: Flags) -> tuple[Ints, int]:
    """Number the smallest sets of messages and receives that match only among themselves.

    Each has its own queues. Without wildcards the first entry always matches, and with them
    the search stays short.
    """
    if not ((sources == ANY) | (tags == ANY)).any():
        return numbered(receivers, sources, tags)
    anys = np.full(len(tags), ANY)
    views = np.hstack([[receivers, s, t] for s in (sources, anys) for t in (tags, anys)])
    numbers, count = numbered(*views)
    own, *wider = numbers.reshape(4, -1)
    tails, heads = np.tile(own[is_send], 3), np.hstack([each[is_send] for each in wider])
    is_asked = np.isin(heads, own[~is_send])
    return numbered(components(tails[is_asked], heads[is_asked], count, is_directed=False)[own])

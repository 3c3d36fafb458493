"""The one form of all workloads: for each rank, a list of steps, in bytes and seconds."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hxalloc._support.arrays import Flags, Ints

MAX_STEPS = 20_000_000
FOREVER = 1 << 60
ANY = -1
"""As a receive's source or tag."""
NONE = -1
"""In place of the number of a step, or of another record of an engine."""


class Op(IntEnum):
    END = 0
    SEND = 1
    """A message to `peer`. The step ends when it has left."""
    COLLECTIVE = 2
    """The group goes through `span` exchanges, the first of which has the number `tag`."""
    SWEEP = 3
    """Messages to the other members of the group, one after the other."""
    SCATTER = 4
    """Messages that each go to a random other member of the group."""
    DRAW = 5
    """Messages that each go to one of the `span` SHARE steps that follow, by chance."""
    INTERLEAVE = 6
    """The messages of the `span` SHARE steps that follow, all at once."""
    RECEIVE = 7
    """Wait for messages from `peer`, or from any member of the group."""
    COMPUTE = 8
    """With a `span` of 1 it runs aside: the rank goes on at once, until a JOIN."""
    REPEAT = 9
    """Go back `span` steps, until they have run `count` times."""
    SHARE = 10
    """So many bytes are for `peer`, or for random other members of the group."""
    POST_SEND = 11
    """A message to `peer`, which starts once it is expected there, or at once if it is eager."""
    POST_RECEIVE = 12
    WAIT = 13
    """Until all that was posted has arrived. The host then sums `bytes`, and takes `seconds`."""
    JOIN = 14
    MEET = 15
    """Until all members of the group are here. It sends nothing."""


class Parallelism(IntEnum):
    """What communication in training is for. It is the `scope` of its steps."""

    TENSOR = 1
    PIPELINE = 2
    DATA = 3
    EXPERT = 4


STEP = np.dtype(
    [
        ("rank", "i4"),
        ("op", "i4"),
        ("peer", "i4"),  # in a group, where its list starts in `Script.members`
        ("group_size", "i4"),  # 0 for a step without a group
        ("member", "i4"),  # the rank's own place in that list
        ("span", "i4"),
        ("scope", "i8"),  # keeps the tags of different phases apart
        ("tag", "i8"),
        ("count", "i8"),  # of messages, or of collectives that are folded into one
        ("bytes", "f8"),  # of all of them
        ("seconds", "f8"),
        ("runs", "f8"),  # how often the enclosing loops run the step
    ]
)
Steps = NDArray[np.void]


def new_steps(**columns: Any) -> Steps:
    """The columns broadcast. By default a step has one message, and runs once."""
    steps = np.zeros(np.broadcast(*columns.values()).shape, STEP)
    for name, values in ({"count": 1, "runs": 1} | columns).items():
        steps[name] = values
    return steps


def joined(parts: Sequence[Steps]) -> Steps:
    """As bytes, since NumPy would compare and copy the records field by field."""
    raw = [np.empty(0, np.uint8), *(part.view(np.uint8) for part in parts)]
    return np.concatenate(raw).view(STEP)


def is_among(steps: Steps, *ops: Op) -> Flags:
    return np.asarray(sum(1 << op for op in ops) >> steps["op"] & 1, bool)


def to_peers(steps: Steps) -> Flags:
    """Those that send to one other rank."""
    is_direct = is_among(steps, Op.SEND, Op.POST_SEND, Op.SHARE) & (steps["group_size"] == 0)
    return np.asarray(is_direct & (steps["rank"] != steps["peer"]))


def to_groups(steps: Steps) -> Flags:
    """Those that send evenly to a group's other members, outside a collective."""
    return np.asarray(is_among(steps, Op.SWEEP, Op.SCATTER, Op.SHARE) & (steps["group_size"] > 0))


def rewritten(steps: Steps, dropped: Flags, parts: Sequence[tuple[Ints, Steps]]) -> Steps:
    """Steps that lie rank after rank, with each new one behind the row that it names.

    Loops grow or shrink with their bodies.
    """
    kept = np.flatnonzero(~dropped)
    origins = np.concatenate([kept, *(rows for rows, _ in parts)])
    order = origins.argsort(kind="stable")
    result = joined([steps.take(kept), *(new for _, new in parts)]).take(order)
    origins = origins[order]
    loops = np.flatnonzero((result["op"] == Op.REPEAT) & (order < len(kept)))
    result["span"][loops] = loops - origins.searchsorted(origins[loops] - result["span"][loops])
    return result


def mailboxes_of(steps: Steps, seats: int) -> Ints:
    """Where each step's messages are counted; 0 if nobody waits for them.

    Each of the `seats` in the groups' lists has one, and a group's step names its first member's.
    """
    receives, in_group = is_among(steps, Op.RECEIVE, Op.POST_RECEIVE), steps["group_size"] > 0
    mailboxes = np.zeros(len(steps), np.int64)
    if not receives.any():
        return mailboxes
    is_heard = in_group & np.isin(steps["peer"], steps["peer"][in_group & receives])
    mailboxes[is_heard] = 1 + steps["peer"][is_heard]

    rows = np.flatnonzero((receives | is_among(steps, Op.SEND, Op.POST_SEND, Op.SHARE)) & ~in_group)
    ends = steps["rank"][rows], steps["peer"][rows]
    keys = (*np.where(receives[rows], ends, ends[::-1]), steps["tag"][rows], steps["scope"][rows])
    numbers, _ = numbered(*keys)
    is_awaited = np.bincount(numbers, receives[rows]) > 0
    mailboxes[rows] = (1 + seats + numbers) * is_awaited[numbers]
    return mailboxes


def numbered(*columns: NDArray[np.integer]) -> tuple[Ints, int]:
    """A number for each distinct row, in ascending order, and how many there are."""
    order = np.lexsort(columns[::-1])
    is_new = np.any([np.diff(column[order], prepend=-2) != 0 for column in columns], axis=0)
    numbers = np.empty(len(order), np.int64)
    numbers[order] = is_new.cumsum() - 1
    return numbers, int(is_new.sum())


def components(tails: Ints, heads: Ints, vertices: int, is_directed: bool) -> Ints:
    """A number for each vertex of a graph, which those that reach each other share."""
    # SciPy takes half a second to load, and every `place` imports this file.
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    graph = csr_array((np.ones(len(tails)), (tails, heads)), shape=(vertices, vertices))
    return connected_components(graph, is_directed, "strong")[1].astype(np.int64)

"""An all-reduce as one step a rank, in place of a send and a receive for each of its rounds.

The step's group is a power of two. Its `burst` and `bytes` are those of the whole vector, and its
`tag` is the unit of bytes in which that is divided. Round i of the first half goes to the member
whose bit i differs, with 1 / 2^(i+1) of the vector. The second half has those sizes in reverse
and, if it is mirrored, the partners too.
"""

from collections.abc import Iterator

import numpy as np

from hxalloc._arrays import Ints
from hxalloc._errors import InputError
from hxalloc._memory import check_fits
from hxalloc._workloads.pattern import MAX_STEPS, Op, Steps, exchanges

_BYTES_PER_STEP = 200


def rounds_of(steps: Steps) -> Ints:
    """0 for a step that is no exchange."""
    return np.asarray(steps["messages"] * exchanges(steps), np.int64)


def levels_of(steps: Steps) -> Iterator[tuple[Ints, Ints]]:
    """For each level, the exchanges that reach it, and the packets of either message there."""
    rounds = rounds_of(steps)
    for level in range(rounds.max(initial=0) // 2):
        rows = np.flatnonzero(2 * level < rounds)
        yield rows, -(-steps["burst"][rows] // (2 << level))


def spelt_out(steps: Steps) -> Steps:
    """With each exchange replaced by its sends and receives."""
    widths = np.maximum(2 * rounds_of(steps), 1)
    if (size := int(widths.sum())) == len(steps):
        return steps
    if size > MAX_STEPS:
        raise InputError(
            f"the all-reduce is past the limit of {MAX_STEPS:,} steps for anything but a "
            "simulation; use fewer ranks"
        )
    check_fits(size * _BYTES_PER_STEP, f"a pattern of {size:,} steps", "use fewer ranks")
    plain = _with_wider_loops(steps, widths).repeat(widths)
    rows = np.flatnonzero(exchanges(plain))
    places = rows - (widths.cumsum() - widths).repeat(widths)[rows]
    plain[rows] = _messages(plain[rows], places // 2, is_receive=places % 2 == 1)
    return plain


def _with_wider_loops(steps: Steps, widths: Ints) -> Steps:
    steps, by_rank = steps.copy(), steps["rank"].argsort(kind="stable")
    before = np.append(0, widths[by_rank].cumsum())
    loops = np.flatnonzero(steps["op"][by_rank] == Op.REPEAT)
    steps["span"][by_rank[loops]] = before[loops] - before[loops - steps["span"][by_rank[loops]]]
    return steps


def _messages(steps: Steps, rounds: Ints, is_receive: np.ndarray) -> Steps:
    half = rounds_of(steps) // 2
    level = np.minimum(rounds, 2 * half - 1 - rounds)
    bit = np.where(steps["op"] == Op.MIRRORED_EXCHANGE, level, rounds % half)
    member = (steps["rank"] - steps["peer"]) // steps["stride"]
    steps["peer"] += steps["stride"] * (member ^ 1 << bit)
    steps["count"] = steps["burst"] = -(-steps["burst"] // (2 << level))
    steps["bytes"] = np.ceil(steps["bytes"] / steps["tag"] / (2 << level)) * steps["tag"]
    steps["op"] = np.where(is_receive, Op.RECEIVE, Op.SEND)
    steps["tag"], steps["messages"], steps["stride"], steps["span"] = 1 + rounds, 1, 0, 0
    return steps

"""The steps of all jobs, linked into the one table that a simulator runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import gcd

import numpy as np
from numpy.typing import NDArray

from hxalloc._arrays import Floats, Ints
from hxalloc._workloads.exchanges import rounds_of
from hxalloc._workloads.pattern import CHANCES, STEP, Op, Steps, exchanges, joined, sends

# Ranks are numbered across all jobs. A mailbox counts the packets that a RECEIVE may take.
INSTRUCTION = np.dtype(
    [
        ("count", "i8"),  # of a SHARE: its packets and those of the shares before it
        ("burst", "i8"),  # the packets of one message
        ("overhead", "f8"),  # cycles before each message
        ("stride", "i8"),  # of an INTERLEAVE: from one packet to the next, among the shares'
        ("op", "i4"),
        ("peer", "i4"),
        ("span", "i4"),  # of an EXCHANGE: its rounds
        ("member", "i4"),  # the rank's own place in the group
        ("mailbox", "i4"),  # of a group's first member; 0 if nobody waits for these packets
    ],
    align=True,
)

_GOLDEN_SHARE = (5**0.5 - 1) / 2


@dataclass(frozen=True)
class Program:
    instructions: NDArray[np.void]
    """Rank after rank, each closed by an END."""
    starts: Ints
    mailboxes: int
    packets: Floats
    """How many each rank sends in all, those that stay in its node included."""
    pauses: Floats
    """How many cycles each rank computes in all."""


def link_program(jobs: Sequence[Steps], first_ranks: Ints, overhead: float) -> Program:
    """`first_ranks` numbers each job's rank 0, and ends with the number of all ranks.

    `overhead` is the cycles that a message costs its sender.
    """
    ranks = int(first_ranks[-1])
    ends = np.zeros(ranks, STEP)
    ends["rank"] = np.arange(ranks)
    steps = joined([*jobs, ends])
    shift = np.repeat(first_ranks[:-1], [len(job) for job in jobs])
    steps["rank"][:-ranks] += shift
    steps["peer"][:-ranks] += shift
    steps = steps.take(steps["rank"].argsort(kind="stable"))

    instructions = np.zeros(len(steps), INSTRUCTION)
    for column in ("count", "op", "peer", "stride", "span"):
        instructions[column] = steps[column]
    instructions["burst"] = np.maximum(steps["burst"], 1)
    if overhead:
        bursts = np.maximum(steps["count"], 1) / instructions["burst"]
        instructions["overhead"] = np.where(
            exchanges(steps), overhead, overhead * steps["messages"] / bursts
        )
    instructions["member"] = (steps["rank"] - steps["peer"]) // np.maximum(steps["stride"], 1)
    instructions["mailbox"] = mailboxes_of(steps)
    mailboxes = _link_exchanges(instructions, steps)
    _link_shares(instructions)
    totals = steps["count"] * steps["runs"]
    return Program(
        instructions,
        starts=np.searchsorted(steps["rank"], np.arange(ranks)),
        mailboxes=mailboxes,
        packets=np.bincount(steps["rank"], totals * sends(steps)).astype(float),
        pauses=np.bincount(steps["rank"], totals * (steps["op"] == Op.COMPUTE)).astype(float),
    )


def _link_exchanges(instructions: NDArray[np.void], steps: Steps) -> int:
    """Give each a mailbox for every round, member after member. Returns the number of all."""
    taken, rows = int(instructions["mailbox"].max()) + 1, np.flatnonzero(exchanges(steps))
    if not len(rows):
        return taken
    rows = rows[np.lexsort((steps["peer"][rows], steps["scope"][rows]))]
    rounds = rounds_of(steps)[rows]
    own = taken + rounds.cumsum() - rounds
    instructions["mailbox"][rows] = own - instructions["member"][rows] * rounds
    instructions["span"][rows] = rounds
    return taken + int(rounds.sum())


def _link_shares(instructions: NDArray[np.void]) -> None:
    """Line the shares' packets up. An INTERLEAVE steps through them by the golden ratio.

    A stride that has no factor in common with the count visits each once, and mixes them evenly.
    """
    ops = instructions["op"]
    for head in np.flatnonzero((ops == Op.DRAW) | (ops == Op.INTERLEAVE)).tolist():
        op, count, span = instructions[["op", "count", "span"]][head].item()
        total = CHANCES if op == Op.DRAW else count  # in a coarse run, the count is smaller
        shares = instructions["count"][head + 1 : head + 1 + span]
        ends = shares.cumsum()
        shares[:] = (ends * (total / ends[-1])).round()
        shares[-1], stride = total, max(round(total * _GOLDEN_SHARE), 1)
        while gcd(stride, total) > 1:
            stride += 1
        instructions["stride"][head] = stride


def mailboxes_of(steps: Steps) -> Ints:
    """Match sends to receives. A group's mailboxes come out consecutive, in member order."""
    receives, in_group = steps["op"] == Op.RECEIVE, steps["stride"] > 0
    mailboxes = np.zeros(len(steps), np.int64)
    if not receives.any():
        return mailboxes
    sender = np.where(
        in_group, -1 - steps["peer"], np.where(receives, steps["peer"], steps["rank"])
    )
    receiver = np.where(receives, steps["rank"], steps["peer"])
    keys = (receiver, sender, steps["tag"], steps["scope"])
    messages = np.flatnonzero(receives | sends(steps) & ~exchanges(steps) & (steps["op"] < Op.DRAW))
    messages = messages[np.lexsort([key[messages] for key in keys])]
    opens = np.any([np.diff(key[messages], prepend=-(1 << 62)) != 0 for key in keys], axis=0)
    numbers = opens.cumsum()
    is_awaited = np.bincount(numbers, receives[messages]) > 0
    mailboxes[messages] = numbers * is_awaited[numbers]
    return mailboxes

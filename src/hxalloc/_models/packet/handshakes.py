"""Exchanges as the plain sends and receives that the packet engine knows.

A message that is not eager has two more packets, both from its receiver: "ready", which its sender
waits for before it starts, and "arrived", which lets it go on.
"""

from enum import IntEnum

import numpy as np

from hxalloc._models.host import Host
from hxalloc._support.arrays import Ints
from hxalloc._workloads.steps import Op, Steps, is_among, new_steps, rewritten


class Signal(IntEnum):
    """What a message is for. Each has scopes of its own."""

    DATA = 0
    READY = 1
    ARRIVED = 2


def with_handshakes(steps: Steps, host: Host) -> tuple[Steps, Ints]:
    """The steps, in which a WAIT is now only the host's pause, and the signal of each."""
    waits = np.flatnonzero(steps["op"] == Op.WAIT)
    if not len(waits):
        return steps, np.zeros(len(steps), np.int64)
    steps = steps.copy()
    steps["scope"] *= len(Signal)
    sends, receives = (np.flatnonzero(steps["op"] == op) for op in (Op.POST_SEND, Op.POST_RECEIVE))
    long_sends, long_receives = (
        rows[~host.is_eager(steps["bytes"][rows])] for rows in (sends, receives)
    )

    def before_the_wait(rows: Ints, op: Op, signal: Signal) -> tuple[Ints, Steps]:
        new = steps[rows]
        new["op"], new["scope"] = op, new["scope"] + signal
        new["bytes"] *= signal == Signal.DATA
        return waits[waits.searchsorted(rows)], new

    # Several long messages of one step share the node's link packet by packet.
    closers, shares = before_the_wait(long_sends, Op.SHARE, Signal.DATA)
    heads, firsts, spans = np.unique(closers, return_index=True, return_counts=True)
    shares["op"][firsts[spans == 1]] = Op.SEND
    heads, sizes = heads[spans > 1], np.bincount(closers, shares["bytes"], len(steps))
    own = {key: steps[key][heads] for key in ("rank", "runs")}
    spans = spans[spans > 1]
    parts = [
        before_the_wait(long_receives, Op.SEND, Signal.READY),
        before_the_wait(np.setdiff1d(sends, long_sends), Op.SEND, Signal.DATA),
        before_the_wait(long_sends, Op.RECEIVE, Signal.READY),
        (heads, new_steps(op=Op.INTERLEAVE, span=spans, count=spans, bytes=sizes[heads], **own)),
        (closers, shares),
        before_the_wait(receives, Op.RECEIVE, Signal.DATA),
        before_the_wait(long_receives, Op.SEND, Signal.ARRIVED),
        before_the_wait(long_sends, Op.RECEIVE, Signal.ARRIVED),
        (waits, steps[waits]),
    ]
    steps = rewritten(steps, is_among(steps, Op.POST_SEND, Op.POST_RECEIVE, Op.WAIT), parts)
    return steps, steps["scope"] % len(Signal)

"""Answering from a coarser run, in which a packet stands for many and a cycle for as many.

Bandwidths stay as they are. Messages are rounded to whole coarse packets, and every hop takes the
factor times as long, so the factor may only be as large as the messages allow.
"""

from collections.abc import Sequence

import numpy as np

from hxalloc._arrays import Floats, Ints
from hxalloc._workloads.pattern import Op, Steps, sends
from hxalloc._workloads.program import mailboxes_of
from hxalloc._workloads.script import Script

TOLERANCE = 0.03
"""How far rounding and slower hops may move a rank's time."""
FEWEST_PACKETS = 16
"""In a typical coarse message, if it had more. Shorter ones mingle in the buffers."""

_FACTORS_PER_OCTAVE = 16


def coarsened(steps: Steps, factor: int) -> Steps:
    coarse = steps.copy()
    is_message, is_stream = steps["burst"] > 0, sends(steps) & (steps["burst"] == 0)
    coarse["burst"][is_message] = _rounded(steps["burst"][is_message], factor)
    messages = steps["count"][is_message] // steps["burst"][is_message]
    coarse["count"][is_message] = messages * coarse["burst"][is_message]
    coarse["count"][is_stream] = _rounded(steps["count"][is_stream], factor)
    pauses = np.flatnonzero(steps["op"] == Op.COMPUTE)
    # Rounding the running total loses no time, however short the pauses are.
    totals = (steps["count"][pauses].cumsum(dtype=float) / factor).round()
    single = steps["runs"][pauses] == 1
    coarse["count"][pauses] = np.where(
        single, np.diff(totals, prepend=0), (steps["count"][pauses] / factor).round()
    )
    return coarse


def _rounded(packets: Ints, factor: int) -> Ints:
    return np.maximum((packets + factor // 2) // factor, 1)


def choose_factor(scripts: Sequence[Script], wanted: float, flits: int, latency: float) -> int:
    """The least factor from `wanted` up that keeps within TOLERANCE, or else the largest below.

    `latency` is the cycles that a packet's head takes from one node to another.
    """
    finite = [script for script in scripts if script.load is None and len(script.steps)]
    if wanted <= 1 or not all(map(_receives_whole_messages, finite)):
        return 1
    profiles = [_Profile(script.steps, flits, latency) for script in finite]
    octaves = np.log2(wanted) + 1
    spread = np.logspace(0, octaves, int(octaves * _FACTORS_PER_OCTAVE), base=2).round()
    factors = np.union1d(spread, 2 ** np.arange(int(octaves) + 1)).astype(np.int64)
    for factor in (*factors[factors >= wanted], *factors[factors < wanted][::-1]):
        if all(profile.allows(int(factor)) for profile in profiles):
            return int(factor)
    return 1


def _receives_whole_messages(script: Script) -> bool:
    """A receive that cuts across messages would wait for other packets after rounding."""
    steps = script.steps[np.isin(script.steps["op"], (Op.SEND, Op.RECEIVE))]
    steps = steps[steps["stride"] == 0]
    if script.schedule is not None or not len(steps):
        return True
    _, kinds = np.unique(
        np.stack([mailboxes_of(steps), steps["burst"]]), axis=1, return_inverse=True
    )
    signs = np.where(steps["op"] == Op.SEND, 1, -1)
    return bool((np.bincount(kinds.ravel(), signs * steps["messages"] * steps["runs"]) >= 0).all())


class _Profile:
    """A job's steps, added up over its ranks by their size."""

    def __init__(self, steps: Steps, flits: int, latency: float) -> None:
        self._flits, self._latency = flits, latency
        sent, received = steps[sends(steps)], steps[steps["op"] == Op.RECEIVE]
        sizes = np.where(sent["burst"] > 0, sent["burst"], sent["count"])
        self._sizes, self._messages = _histogram(sizes, sent["count"] / sizes * sent["runs"])
        pauses = steps[steps["op"] == Op.COMPUTE]
        looped = pauses[pauses["runs"] > 1]
        self._pauses, self._laps = _histogram(looped["count"], looped["runs"])
        self._waits = float(received["runs"].sum())
        self._packets = float(self._sizes @ self._messages)
        self._cycles = self._packets * flits + float(pauses["count"] @ pauses["runs"])
        self._cycles += self._waits * latency
        self._senders = len(np.unique(sent["rank"]))

    def allows(self, factor: int) -> bool:
        coarse = _rounded(self._sizes, factor)
        rounding = np.abs(coarse * factor - self._sizes) @ self._messages * self._flits
        rounding += np.abs((self._pauses / factor).round() * factor - self._pauses) @ self._laps
        slower_hops = (self._waits + self._senders) * self._latency * (factor - 1)
        is_short = coarse < np.minimum(self._sizes, FEWEST_PACKETS)
        mingled = (self._sizes * self._messages)[is_short].sum() * self._flits
        return bool(
            rounding + slower_hops <= TOLERANCE * self._cycles and mingled <= self._cycles / 4
        )


def _histogram(values: Ints, weights: Floats) -> tuple[Ints, Floats]:
    distinct, which = np.unique(values, return_inverse=True)
    return distinct, np.asarray(np.bincount(which, weights, len(distinct)), float)

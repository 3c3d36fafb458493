"""Answering from a coarser run, in which a packet stands for many and a cycle for as many.

Bandwidths stay as they are. Messages are rounded to whole coarse packets, every hop takes the
factor times as long, and every buffer holds the factor times as much. So the factor may only be as
large as the messages allow. `benchmarks/coarsening.py` measures the error.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from hxalloc._arrays import Flags, Floats, Ints
from hxalloc._workloads.exchanges import levels_of, rounds_of
from hxalloc._workloads.pattern import Op, Steps, exchanges, sends
from hxalloc._workloads.program import mailboxes_of
from hxalloc._workloads.script import Script

PACKET_BUDGET = 2_000_000
TOLERANCE = 0.03
"""How far rounding and slower hops may move a rank's time."""
FEWEST_PACKETS = 16
"""In a typical coarse message, if it had more."""
FEWEST_IN_TURN = 1024
"""The same where a rank sends to several others in turn. A message that fits in the buffers lets
its sender go on to the next, which spreads traffic that would really queue for one link."""
PATIENCE = 5
"""How many times its budget a run may take, to keep FEWEST_IN_TURN."""

_FACTORS_PER_OCTAVE = 16


def coarsened(steps: Steps, factor: int) -> Steps:
    coarse = steps.copy()
    is_exchange, is_stream = exchanges(steps), sends(steps) & (steps["burst"] == 0)
    is_message = (steps["burst"] > 0) & ~is_exchange
    # The engine rounds each message of an exchange as it comes to it.
    coarse["count"][is_exchange] = 0
    for rows, packets in levels_of(steps):
        coarse["count"][rows] += 2 * _rounded(packets, factor)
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
    """The least factor from `wanted` up that the messages allow, or else the largest below.

    `latency` is the cycles that a packet's head takes from one node to another.
    """
    finite = _finite(scripts)
    if wanted <= 1 or not all(map(_receives_whole_messages, finite)):
        return 1
    profiles = [_Profile(script.compact_steps, flits, latency) for script in finite]
    octaves = np.log2(wanted) + 1
    spread = np.logspace(0, octaves, int(octaves * _FACTORS_PER_OCTAVE), base=2).round()
    factors = np.union1d(spread, 2 ** np.arange(int(octaves) + 1)).astype(np.int64)
    in_order = [*factors[factors >= wanted].tolist(), *factors[factors < wanted][::-1].tolist()]
    allowed = [each for each in in_order if all(profile.allows(each) for profile in profiles)]
    faithful = next(each for each in allowed if not any(p.blurs(each) for p in profiles))
    return int(faithful if faithful * PATIENCE >= wanted else allowed[0])


def hides_congestion(scripts: Sequence[Script], factor: int, flits: int) -> bool:
    """Whether messages that take turns fall short of FEWEST_IN_TURN."""
    return factor > 1 and any(
        _Profile(script.compact_steps, flits, latency=0).blurs(factor)
        for script in _finite(scripts)
    )


def _finite(scripts: Sequence[Script]) -> list[Script]:
    return [script for script in scripts if script.load is None and len(script.compact_steps)]


def _receives_whole_messages(script: Script) -> bool:
    """A receive that cuts across messages would wait for other packets after rounding."""
    steps = script.compact_steps[np.isin(script.compact_steps["op"], (Op.SEND, Op.RECEIVE))]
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
        sizes, messages, in_turn = map(np.concatenate, zip(*_messages_of(sent), strict=True))
        self._sizes, self._messages = _histogram(sizes, messages)
        _, self._in_turn = _histogram(sizes, in_turn)
        pauses = steps[steps["op"] == Op.COMPUTE]
        looped = pauses[pauses["runs"] > 1]
        self._pauses, self._laps = _histogram(looped["count"], looped["runs"])
        self._waits = float(received["runs"].sum() + sent["runs"].astype(float) @ rounds_of(sent))
        self._packets = float(self._sizes @ self._messages)
        self._cycles = self._packets * flits + float(pauses["count"] @ pauses["runs"])
        self._cycles += self._waits * latency
        self._senders = len(np.unique(sent["rank"]))

    def allows(self, factor: int) -> bool:
        coarse = _rounded(self._sizes, factor)
        rounding = np.abs(coarse * factor - self._sizes) @ self._messages * self._flits
        rounding += np.abs((self._pauses / factor).round() * factor - self._pauses) @ self._laps
        slower_hops = (self._waits + self._senders) * self._latency * (factor - 1)
        is_close = bool(rounding + slower_hops <= TOLERANCE * self._cycles)
        return is_close and self._short_share(self._messages, factor, FEWEST_PACKETS) <= 1 / 4

    def blurs(self, factor: int) -> bool:
        # Congestion and shared nodes may stretch them to many times their share.
        return self._short_share(self._in_turn, factor, FEWEST_IN_TURN) > TOLERANCE

    def _short_share(self, messages: Floats, factor: int, fewest: int) -> float:
        """The share of the time, on an idle network, of those left with too few packets."""
        is_short = _rounded(self._sizes, factor) < np.minimum(self._sizes, fewest)
        return float((self._sizes * messages)[is_short].sum() * self._flits / max(self._cycles, 1))


def _messages_of(sent: Steps) -> Iterator[tuple[Ints, Floats, Floats]]:
    """Sizes, how many messages have each, and how many of those take turns. A size may recur."""
    plain, takes_turns = np.flatnonzero(~exchanges(sent)), _takes_turns(sent)
    sizes = np.where(sent["burst"] > 0, sent["burst"], sent["count"])[plain]
    messages = sent["count"][plain] / sizes * sent["runs"][plain]
    yield sizes, messages, messages * takes_turns[plain]
    for rows, sizes in levels_of(sent):
        messages = 2.0 * sent["runs"][rows]
        yield *_histogram(sizes, messages), _histogram(sizes, messages * takes_turns[rows])[1]


def _takes_turns(sent: Steps) -> Flags:
    """Which sends are of a rank that has other destinations in the same phase."""
    phases = sent["scope"].astype(np.int64) << 32 | sent["rank"]
    _, firsts, which = np.unique(phases, return_index=True, return_inverse=True)
    has_one_peer = (sent["op"] == Op.SEND) | (rounds_of(sent) == 2)
    differs = ~has_one_peer | (sent["peer"] != sent["peer"][firsts][which])
    return np.asarray(np.bincount(which, differs)[which] > 0)


def _histogram(values: Ints, weights: Floats) -> tuple[Ints, Floats]:
    distinct, which = np.unique(values, return_inverse=True)
    return distinct, np.asarray(np.bincount(which, weights, len(distinct)), float)

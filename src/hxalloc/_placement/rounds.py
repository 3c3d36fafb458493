"""A workload as rounds: sets of flows that are under way at the same time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hxalloc._arrays import Flags, Floats, Ints
from hxalloc._workloads.pattern import Op, Steps
from hxalloc._workloads.script import Script

_MOST_ROUNDS = 32
_BUFFERED_PACKETS = 32
"""How far the buffers let a node run ahead, so that its messages overlap."""
_FEWEST_SHIFTS = 32

_Flows = tuple[Ints, Ints, Ints, Floats]
"""Round, source, target and packets."""


@dataclass(frozen=True)
class Rounds:
    """Flows between a job's nodes, sorted by round. A load of 1 is that of the busiest node."""

    round: Ints
    source: Ints
    target: Ints
    load: Floats
    packets: Floats
    """For each round, those of its busiest node."""
    waits: Floats
    """For each round, how often a rank waits for a message."""
    volume: Floats
    """For each round, the sum of its loads."""
    workload: Ints
    """For each round, which of several workloads it belongs to."""

    @classmethod
    def of(cls, script: Script, node_of_rank: Ints, flows: int = 150_000) -> Self:
        """Collectives with more than about so many `flows` are sampled."""
        steps = script.steps
        direct, waits = _direct(script)
        parts, weights = [direct], [np.ones(len(waits))]
        for each, stands_for in _collectives(steps, int(np.bincount(node_of_rank).max()), flows):
            parts.append((each[0] + sum(map(len, weights)), *each[1:]))
            weights.append(stands_for)
        weight = np.concatenate(weights)
        round_, source, target, packets = map(np.concatenate, zip(*parts, strict=True))
        source, target = node_of_rank[source], node_of_rank[target]
        packets = packets * (source != target)
        nodes, count = int(node_of_rank.max()) + 1, len(weight)
        busiest = np.zeros(count)
        for end in (source, target):
            by_node = np.bincount(round_ * nodes + end, packets, count * nodes)
            busiest = np.maximum(busiest, by_node.reshape(count, nodes).max(axis=1))
        load = packets / np.maximum(busiest, 1e-9)[round_]
        volume = np.asarray(np.bincount(round_, load, count), float)
        waits = np.pad(waits, (0, count - len(waits)))
        whole = cls(
            round_, source, target, load, busiest * weight, waits, volume, np.zeros(count, np.int64)
        )
        return whole.merged(np.arange(nodes), np.arange(nodes))

    @classmethod
    def joined(cls, workloads: Sequence[Self]) -> Self:
        firsts = np.cumsum([0, *(len(each.packets) for each in workloads)])
        parts = [
            vars(replace(each, round=each.round + firsts[number], workload=each.workload + number))
            for number, each in enumerate(workloads)
        ]
        return cls(**{name: np.concatenate([each[name] for each in parts]) for name in parts[0]})

    def merged(self, senders: Ints, receivers: Ints) -> Self:
        """One flow for all of a round whose ends have the same labels, and none within a sender."""
        apart = np.flatnonzero(senders[self.source] != senders[self.target])
        size = max(senders.max(), receivers.max()) + 1
        keys = (self.round * size + senders[self.source]) * size + receivers[self.target]
        _, firsts, which = np.unique(keys[apart], return_index=True, return_inverse=True)
        kept = apart[firsts]
        return replace(
            self,
            round=self.round[kept],
            source=self.source[kept],
            target=self.target[kept],
            load=np.asarray(np.bincount(which, self.load[apart]), float),
        )


def _direct(script: Script) -> tuple[_Flows, Floats]:
    """The messages from one rank to another, and each round's waits."""
    steps = script.steps
    steps = steps[np.isin(steps["op"], (Op.SEND, Op.SHARE, Op.RECEIVE)) & (steps["stride"] == 0)]
    is_sent = steps["op"] != Op.RECEIVE
    sent, count = steps[is_sent], 0
    round_ = np.zeros(len(sent), np.int64)
    if len(sent):
        round_ = _exchanges(steps, is_sent)
        if script.schedule is not None or round_.max() >= _MOST_ROUNDS:
            round_ = _stretches(sent["rank"].astype(np.int64))
        count = int(round_.max()) + 1
    waits = np.zeros(count)
    if not is_sent.all():
        np.maximum.at(waits, round_, sent["runs"])
    ends = sent["rank"].astype(np.int64), sent["peer"].astype(np.int64)
    return (round_, *ends, sent["count"] * sent["runs"]), waits


def _exchanges(steps: Steps, is_sent: Flags) -> Ints:
    """Sends go together if they have one phase and tag, and follow as many replies."""
    tags = np.unique(steps["tag"], return_inverse=True)[1]
    kinds = steps["scope"] * np.int64(tags.max() + 1) + tags
    order = np.lexsort((steps["rank"], kinds))
    opens = (np.diff(kinds[order], prepend=-1) != 0) | (
        np.diff(steps["rank"][order], prepend=-1) != 0
    )
    replies = (np.roll(is_sent[order], 1) & ~is_sent[order] & ~opens).cumsum()
    turns = np.empty_like(replies)
    turns[order] = replies - np.maximum.accumulate(replies * opens)
    return np.unique((kinds * (turns.max() + 1) + turns)[is_sent], return_inverse=True)[1]


def _stretches(senders: Ints) -> Ints:
    """Sends go together if they lie in the same part of their ranks' lists."""
    order, counts = senders.argsort(kind="stable"), np.bincount(senders)
    places = np.empty_like(order)
    places[order] = np.arange(len(order)) - (counts.cumsum() - counts).repeat(counts)
    return places * min(int(counts.max()), _MOST_ROUNDS // 4) // counts[senders]


def _collectives(steps: Steps, ranks_per_node: int, flows: int) -> Iterator[tuple[_Flows, Floats]]:
    """The flows of each phase within groups, and for how many rounds each of its own stands.

    An all-to-all's ranks move in step: all send to the rank that lies one shift further on.
    """
    steps = steps[np.isin(steps["op"], (Op.SWEEP, Op.SCATTER))]
    scopes = np.unique(steps["scope"])
    for scope in scopes:
        phase = steps[steps["scope"] == scope]
        first = phase[0]
        others = int(first["span"]) - 1
        together = max(_BUFFERED_PACKETS / ranks_per_node / max(int(first["burst"]), 1), 1)
        windows = 1 if first["op"] == Op.SCATTER else max(round(others / together), 1)
        allowed = max(flows // len(steps), _FEWEST_SHIFTS // len(scopes), 1)
        taken = min(windows, max(_MOST_ROUNDS // 2 // len(scopes), 1), allowed)
        taken = min(taken, max(allowed * windows // others, 4))
        starts = _evenly(windows, taken)[:, None] * others // windows
        shifts = 1 + starts + _evenly(others // windows, max(allowed // taken, 1))
        rank, leader, stride = (phase[key].astype(np.int64) for key in ("rank", "peer", "stride"))
        members = ((rank - leader) // stride + shifts.reshape(-1, 1)) % (others + 1)
        each = float(first["count"] * first["runs"]) / windows / shifts.shape[1]
        yield (
            (
                np.arange(taken).repeat(shifts.shape[1] * len(phase)),
                np.tile(rank, shifts.size),
                (leader + stride * members).ravel(),
                np.full(members.size, each),
            ),
            np.full(taken, windows / taken),
        )


def _evenly(count: int, most: int) -> Ints:
    """At most so many of the numbers below `count`, from the middles of equal parts."""
    taken = min(count, most)
    return (2 * np.arange(taken) + 1) * count // (2 * taken)

"""A workload as rounds: sets of flows that are under way at the same time.

A collective's exchanges are its rounds. Only plain sends have to be sorted into rounds.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import inf
from typing import NamedTuple, Self

import numpy as np

from hxalloc._support.arrays import Flags, Floats, Ints, places_among_equals
from hxalloc._workloads.exchanges import Rule
from hxalloc._workloads.script import Script
from hxalloc._workloads.steps import Op, Steps, is_among

_MOST_ROUNDS = 32
_BUFFERED_PACKETS = 32
"""How far the buffers let a node run ahead, so that its messages overlap."""
_FEWEST_SHIFTS = 32


class _Part(NamedTuple):
    """Some rounds, numbered from 0. Four arrays go by flow, and the last two by round."""

    round: Ints
    source: Ints
    target: Ints
    packets: Floats
    stands_for: Floats
    waits: Floats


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
        most = int(np.bincount(node_of_rank).max())
        parts, count = [], 0
        for part in _direct(script), *_exchanged(script), *_spread(script, most, flows):
            parts.append(part._replace(round=part.round + count))
            count += len(part.waits)
        columns = map(np.concatenate, zip(*parts, strict=True))
        round_, source, target, packets, stands_for, waits = columns
        source, target = node_of_rank[source], node_of_rank[target]
        packets = packets * (source != target)
        nodes, busiest = int(node_of_rank.max()) + 1, np.zeros(count)
        for end in (source, target):
            by_node = np.bincount(round_ * nodes + end, packets, count * nodes)
            busiest = np.maximum(busiest, by_node.reshape(count, nodes).max(axis=1))
        load = packets / np.maximum(busiest, 1e-9)[round_]
        volume = np.asarray(np.bincount(round_, load, count), float)
        workload = np.zeros(count, np.int64)
        whole = cls(round_, source, target, load, busiest * stands_for, waits, volume, workload)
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


def _direct(script: Script) -> _Part:
    """The messages from one rank to another."""
    steps = script.steps
    sends, receives = (Op.SEND, Op.POST_SEND, Op.SHARE), (Op.RECEIVE, Op.POST_RECEIVE)
    steps = steps[is_among(steps, *sends, *receives) & (steps["group_size"] == 0)]
    is_sent = is_among(steps, *sends)
    sent, count = steps[is_sent], 0
    round_ = np.zeros(len(sent), np.int64)
    if len(sent):
        round_ = _turns(steps, is_sent)
        if script.schedule is not None or round_.max() >= _MOST_ROUNDS:
            round_ = _stretches(sent["rank"].astype(np.int64))
        count = int(round_.max()) + 1
    waits = np.zeros(count)
    if not is_sent.all():
        np.maximum.at(waits, round_, sent["runs"])
    ends = sent["rank"].astype(np.int64), sent["peer"].astype(np.int64)
    packets = sent["bytes"] / script.units.packet_bytes * sent["runs"]
    return _Part(round_, *ends, packets, np.ones(count), waits)


def _exchanged(script: Script) -> Iterator[_Part]:
    """A round for each exchange of a collective, but for the all-to-alls."""
    for passage in script.passages():
        exchange, steps = passage.exchange, passage.steps
        if exchange["rule"] != Rule.SWEEP:
            peers, times = script.partners(passage, 0, True), exchange["messages"] * steps["runs"]
            ranks = steps["rank"].astype(np.int64)
            packets = exchange["bytes"] / script.units.packet_bytes * times
            ends = ranks, np.where(peers < 0, ranks, peers)
            yield _Part(np.zeros_like(ranks), *ends, packets, np.ones(1), times[:1])


def _turns(steps: Steps, is_sent: Flags) -> Ints:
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
    places, counts = places_among_equals(senders), np.bincount(senders)
    return places * min(int(counts.max()), _MOST_ROUNDS // 4) // counts[senders]


def _spread(script: Script, ranks_per_node: int, flows: int) -> Iterator[_Part]:
    """A sample of the traffic in which all members of a group send to all others.

    An all-to-all's ranks move in step: all send to the rank that lies one shift further on.
    """
    phases = list(_all_to_alls(script, ranks_per_node))
    senders = sum(len(phase) for phase, *_ in phases)
    for phase, together, packets, is_paced in phases:
        others = int(phase["group_size"][0]) - 1
        windows = max(round(others / together), 1)
        allowed = max(flows // senders, _FEWEST_SHIFTS // len(phases), 1)
        taken = min(windows, max(_MOST_ROUNDS // 2 // len(phases), 1), allowed)
        taken = min(taken, max(allowed * windows // others, 4))
        starts = _evenly(windows, taken)[:, None] * others // windows
        shifts = 1 + starts + _evenly(others // windows, max(allowed // taken, 1))
        places = (phase["member"] + shifts.reshape(-1, 1)) % (others + 1)
        yield _Part(
            round=np.arange(taken).repeat(shifts.shape[1] * len(phase)),
            source=np.tile(phase["rank"].astype(np.int64), shifts.size),
            target=script.members[phase["peer"] + places].ravel(),
            packets=np.full(places.size, packets * phase["runs"][0] / windows / shifts.shape[1]),
            stands_for=np.full(taken, windows / taken),
            waits=np.full(taken, windows / taken * phase["runs"][0] * is_paced),
        )


def _all_to_alls(script: Script, ranks_per_node: int) -> Iterator[tuple[Steps, float, float, bool]]:
    """The steps of each, to how many a rank sends at once, its packets, and whether it waits."""
    steps = script.steps[is_among(script.steps, Op.SWEEP, Op.SCATTER)]
    for scope in np.unique(steps["scope"]):
        phase = steps[steps["scope"] == scope]
        first, packets = phase[0], phase[0]["bytes"] / script.units.packet_bytes
        burst = max(packets / first["count"], 1)
        together = max(_BUFFERED_PACKETS / ranks_per_node / burst, 1)
        yield phase, inf if first["op"] == Op.SCATTER else together, packets, False
    for _, exchange, _, phase in script.passages():
        if exchange["rule"] == Rule.SWEEP:
            packets = exchange["bytes"] / script.units.packet_bytes * exchange["messages"]
            yield phase, exchange["width"], packets, True


def _evenly(count: int, most: int) -> Ints:
    """At most so many of the numbers below `count`, from the middles of equal parts."""
    taken = min(count, most)
    return (2 * np.arange(taken) + 1) * count // (2 * taken)

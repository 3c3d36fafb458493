"""What ranks do, whichever kind of workload it came from. It is the same for every model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import accumulate
from typing import Any, NamedTuple, Self

import numpy as np

from hxalloc._support.arrays import Floats, Ints
from hxalloc._support.errors import InputError
from hxalloc._support.memory import check_fits
from hxalloc._support.units import Units
from hxalloc._workloads.exchanges import EXCHANGE, Exchanges, Rule, partner
from hxalloc._workloads.recorded.calls import WholeProgram
from hxalloc._workloads.recorded.goal import Schedule
from hxalloc._workloads.steps import MAX_STEPS, Op, Steps, is_among, joined, new_steps, rewritten

_BYTES_PER_SPELT_STEP = 800


class Passage(NamedTuple):
    """One exchange, with all the steps that go through it."""

    number: int
    exchange: Any
    rows: Ints
    steps: Steps


class Sent(NamedTuple):
    """For each rank. What stays in its node counts too."""

    messages: Floats
    packets: Floats
    seconds: Floats
    """That it computes."""


@dataclass(frozen=True)
class Script:
    ranks: int
    units: Units
    steps: Steps
    members: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    """The ranks of one group after the other. Collectives share one only if they meet."""
    exchanges: Exchanges = field(default_factory=lambda: np.empty(0, EXCHANGE))
    load: float | None = None
    """What a node offers, if the job is endless."""
    schedule: Schedule | None = None
    """If there is one, its dependencies order the steps, which are its operations."""
    in_bytes: bool = False
    """Whether it is recorded, or some message was given in bytes."""
    is_timed: bool = False
    """The same, or some time was given in seconds."""
    on_gpus: bool = False
    is_training: bool = False
    """Only then has it folded collectives, meetings and computation that runs aside."""
    program: WholeProgram | None = None
    """The recording that it was written from, if that has collectives and handshakes."""

    @classmethod
    def of_all(cls, scripts: Sequence[Self]) -> Self:
        """Several jobs as one, whose steps lie rank after rank. An END closes those of each."""
        firsts = np.cumsum([(0, 0), *((each.ranks, len(each.members)) for each in scripts)], axis=0)
        ranks, lengths = int(firsts[-1, 0]), [len(each.steps) for each in scripts]
        steps = joined([*(each.steps for each in scripts), new_steps(rank=np.arange(ranks))])
        members = np.concatenate([each.members for each in scripts])
        tables = {id(each.exchanges): each.exchanges for each in scripts}  # replicas share theirs
        if len(scripts) > 1:
            own, (rank, seat) = steps[: sum(lengths)], firsts[:-1].repeat(lengths, axis=0).T
            own["rank"] += rank
            own["peer"] += np.where(own["group_size"], seat, rank)
            members += firsts[:-1, 0].repeat(np.diff(firsts[:, 1]))
            starts = dict(
                zip(tables, accumulate(map(len, tables.values()), initial=0), strict=False)
            )
            shifts = np.repeat([starts[id(each.exchanges)] for each in scripts], lengths)
            own["tag"] += shifts * (own["op"] == Op.COLLECTIVE)
        exchanges = np.concatenate([table.view(np.uint8) for table in tables.values()])
        in_order = steps.take(steps["rank"].argsort(kind="stable"))
        return cls(ranks, scripts[0].units, in_order, members, exchanges.view(EXCHANGE))

    @cached_property
    def sent(self) -> Sent:
        """Kept here, as the placer's trials share a script."""
        steps, units = self.steps, self.units

        def by_rank(rows: Steps, values: Floats) -> Floats:
            return np.asarray(np.bincount(rows["rank"], values * rows["runs"], self.ranks), float)

        kinds = Op.SEND, Op.POST_SEND, Op.SWEEP, Op.SCATTER, Op.DRAW, Op.INTERLEAVE
        counts = steps["count"] * is_among(steps, *kinds).astype(float)
        messages = by_rank(steps, counts)
        packets = by_rank(steps, counts * units.packets(steps["bytes"] / steps["count"]))
        for passage in self.passages():
            sends = self.partners(passage, 0, True) >= 0
            more = by_rank(passage.steps, sends * passage.exchange["messages"])
            messages += more
            packets += more * units.packets(passage.exchange["bytes"])
        return Sent(
            messages, packets, by_rank(steps, steps["seconds"] * (steps["op"] == Op.COMPUTE))
        )

    def passages(self) -> Iterator[Passage]:
        """Those of each collective in order. Collectives that are alike come together."""
        rows = np.flatnonzero(self.steps["op"] == Op.COLLECTIVE)
        if not len(rows):
            return
        rows = rows[self.steps["tag"][rows].argsort(kind="stable")]
        for alike in np.split(rows, np.flatnonzero(np.diff(self.steps["tag"][rows])) + 1):
            steps = self.steps.take(alike)
            first = int(steps["tag"][0])
            for number in range(first, first + steps["span"][0]):
                yield Passage(number, self.exchanges[number], alike, steps)

    def partners(self, passage: Passage, messages: Ints | int, is_sending: bool) -> Ints:
        """The ranks, or -1. `messages` broadcasts against the passage's steps."""
        steps = passage.steps
        places = partner(
            passage.exchange, messages, steps["member"], steps["group_size"][0], is_sending
        )
        return np.where(places < 0, -1, self.members[steps["peer"] + places])

    def spelt_out(self, also_unpaced: bool = False) -> Self:
        """A script of `of_all`, with its collectives as sends and receives."""
        chosen = [each for each in self.passages() if each.exchange["is_paced"] or also_unpaced]
        size = sum(3 * len(each.rows) * _different_messages(each.exchange) for each in chosen)
        if size > MAX_STEPS:
            raise InputError(
                f"jobs: the collectives are past the packet model's limit of {MAX_STEPS:,} steps; "
                'use fewer ranks, or model = "flow"'
            )
        check_fits(size * _BYTES_PER_SPELT_STEP, f"a pattern of {size:,} steps", "use fewer ranks")
        dropped, parts = np.zeros(len(self.steps), bool), []
        for passage in chosen:
            rows, steps = passage.rows, passage.steps
            if passage.number == steps["tag"][0] and steps["seconds"].any():
                own = {key: steps[key] for key in ("rank", "seconds", "runs")}
                parts.append((rows, new_steps(op=Op.WAIT, **own)))
            dropped[rows] = True
            parts += self._spelt(passage)
        return replace(self, steps=rewritten(self.steps, dropped, parts)) if parts else self

    def _spelt(self, passage: Passage) -> Iterator[tuple[Ints, Steps]]:
        exchange, rows, steps = passage.exchange, passage.rows, passage.steps
        count, width = _different_messages(exchange), int(exchange["width"])
        laps = exchange["messages"] // count
        spell = partial(new_steps, rank=steps["rank"], scope=-1 - steps["peer"], tag=passage.number)
        for first in range(0, count, width):
            messages = np.arange(first, min(first + width, count))[:, None]
            targets, sources = (
                np.atleast_2d(self.partners(passage, messages, way)) for way in (True, False)
            )
            ways = [(Op.SEND, targets), (Op.RECEIVE, sources)]
            if exchange["is_paced"]:
                ways = [(Op.POST_RECEIVE, sources), (Op.POST_SEND, targets)]
            for op, peers in ways:
                new = spell(op=op, peer=peers, bytes=exchange["bytes"], runs=steps["runs"] * laps)
                yield np.broadcast_to(rows, peers.shape)[peers >= 0], new[peers >= 0]
            if exchange["is_paced"]:
                summed = (sources >= 0).sum(axis=0) * exchange["bytes"] * exchange["sums"]
                yield rows, spell(op=Op.WAIT, bytes=summed, runs=steps["runs"] * laps)
        if laps > 1:
            yield rows, spell(op=Op.REPEAT, span=2 + exchange["is_paced"], count=laps)


def _different_messages(exchange: Any) -> int:
    return int(exchange["messages"]) if exchange["rule"] == Rule.SWEEP else 1

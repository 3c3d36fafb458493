"""How a workload is written, by us and by users: step by step, for many ranks at once."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from hxalloc._support.arrays import Ints
from hxalloc._support.errors import InputError
from hxalloc._support.units import Units, parse_bytes, parse_seconds
from hxalloc._workloads.exchanges import EXCHANGE, Exchange
from hxalloc._workloads.script import Script
from hxalloc._workloads.steps import FOREVER, MAX_STEPS, Op, Steps, joined, new_steps


@dataclass(frozen=True)
class Context:
    sides: tuple[int, ...]
    """Of the machine's switches; none unless it is a HyperX."""
    ranks_per_switch: int
    units: Units
    rng: Generator
    host: str = "mpi"
    """Its library chooses the collectives' algorithms."""
    rails: int = 1
    """The ranks of a node, if it has several adapters for them."""
    eager_bytes: int = 8192
    """A longer message waits for its receiver."""
    in_phase: bool = False
    """A phase ends, for a rank, only when the messages meant for it have arrived."""

    def rails_among(self, stride: int) -> int:
        """For a group whose ranks lie so far apart."""
        return 1 if self.rails % stride else self.rails // stride


_CHANCES = 1 << 30


class Amount(NamedTuple):
    """The size of a message, or those of many, in packets or in bytes."""

    value: Any
    in_bytes: bool = False


class Pattern:
    """What the ranks of a job do. Each rank takes its steps in the order they were added.

    Every argument may be a number or an array; arrays broadcast, and add one step an element.
    """

    def __init__(self, ranks: int, units: Units | None = None) -> None:
        self.ranks = ranks
        self._units = units or Units()
        self._in_bytes = self._in_seconds = self._has_chances = False
        self._chunks: list[Steps] = []
        self._groups: list[Ints] = []
        self._exchanges: list[Exchange] = []
        self._size = self._seats = 0
        self._scopes = 1

    def send(
        self,
        source: ArrayLike,
        destination: ArrayLike,
        packets: ArrayLike | None = None,
        tag: ArrayLike = 0,
        *,
        bytes: ArrayLike | None = None,
    ) -> None:
        """Send a message of so many `packets` or `bytes`, by default one packet.

        It goes as fast as the network takes it. The step ends when all of it has left.
        """
        self._add_message(Op.SEND, source, destination, tag, _amount(packets, bytes))

    def receive(
        self,
        rank: ArrayLike,
        source: ArrayLike,
        packets: ArrayLike | None = None,
        tag: ArrayLike = 0,
        *,
        bytes: ArrayLike | None = None,
    ) -> None:
        """Wait for so many more `packets`, or a message of `bytes`, with this source and tag."""
        self._add_message(Op.RECEIVE, rank, source, tag, _amount(packets, bytes))

    def compute(
        self, rank: ArrayLike, cycles: ArrayLike | None = None, *, seconds: ArrayLike | None = None
    ) -> None:
        """Pause for `cycles` or `seconds`. Messages keep arriving meanwhile."""
        if (cycles is None) == (seconds is None):
            raise InputError("give a pause either `cycles` or `seconds`")
        if cycles is None:
            time, self._in_seconds = np.asarray(parse_seconds(seconds), float), True
            if not ((time >= 0) & (time <= FOREVER * self._units.cycle_seconds)).all():
                raise InputError(f"seconds must be 0 or more, and finite, not {seconds!r:.60}")
        else:
            time = _whole("cycles", cycles) * self._units.cycle_seconds
        self._add(op=Op.COMPUTE, rank=self._as_ranks(rank), seconds=time, count=time > 0)

    def chances(self, matrix: ArrayLike) -> None:
        """For a workload with a `load`: how likely each rank (a row) is to pick each other.

        A row may have any sum. A rank with a row of zeros sends nothing.
        """
        weights = np.array(matrix, float)
        if weights.shape != (self.ranks,) * 2 or not (np.isfinite(weights) & (weights >= 0)).all():
            raise InputError(
                f"chances must be {self.ranks} rows of {self.ranks} numbers, 0 or more"
            )
        np.fill_diagonal(weights, 0)
        sources, destinations = np.nonzero(weights)
        shares = weights[sources, destinations] / weights.sum(axis=1)[sources]
        self._has_chances = True
        self.send(sources, destinations, np.ceil(shares * _CHANCES).astype(np.int64))

    @contextmanager
    def repeat(self, times: int) -> Iterator[None]:
        """Run the steps added inside a `with` block many times. They are stored once."""
        count, first = int(_whole("times", times)), len(self._chunks)
        yield
        body = self._chunks[first:]
        if count == 0:
            del self._chunks[first:]
        elif count > 1 and any(map(len, body)):
            for chunk in body:
                chunk["runs"] *= count
            ranks, lengths = np.unique(
                np.concatenate([c["rank"] for c in body]), return_counts=True
            )
            self._add(op=Op.REPEAT, rank=ranks, span=lengths, count=count)

    def _unit(self, amount: Amount) -> float:
        """The bytes that it counts in."""
        self._in_bytes |= amount.in_bytes
        return 1.0 if amount.in_bytes else float(self._units.packet_bytes)

    def _sized(self, amount: Amount, messages: int = 1) -> dict[str, Any]:
        """The columns of a step that has so many messages of this size."""
        size = amount.value * self._unit(amount) * messages
        if np.max(size, initial=0) / self._units.packet_bytes > FOREVER:
            raise InputError(f"a rank's step is past the limit of {FOREVER:.0e} packets; send less")
        return {"count": messages * (amount.in_bytes | (size > 0)), "bytes": size}

    def _streamed(self, amount: Amount) -> dict[str, Any]:
        """The columns of a step in which every packet is a message."""
        size = np.float64(amount.value * self._unit(amount))
        return {"count": self._units.packets(np.asarray(size)), "bytes": size}

    def _add_message(
        self, op: Op, rank: ArrayLike, peer: ArrayLike, tag: ArrayLike, amount: Amount
    ) -> None:
        ends = self._as_ranks(rank), self._as_ranks(peer)
        self._add_between(op, *ends, tag=_whole("tag", tag), **self._sized(amount))

    def _add_between(self, op: Op, rank: Ints, peer: Ints, **columns: Any) -> None:
        columns["count"] = np.where(rank == peer, 0, columns["count"])
        self._add(op=op, rank=rank, peer=peer, **columns)

    def _whole_group(self) -> dict[str, Any]:
        """The columns of a step for every rank, on a new group of all of them."""
        ranks = np.arange(self.ranks if self.ranks > 1 else 0)
        return {"rank": ranks, "member": ranks, "group_size": len(ranks), "peer": self._seat(ranks)}

    def _seat(self, members: Ints) -> int:
        """Where these members start in the list of all groups."""
        self._groups.append(members)
        self._seats += len(members)
        return self._seats - len(members)

    def _add_collective(self, exchanges: list[Exchange]) -> None:
        first, count = len(self._exchanges), len(exchanges)
        self._exchanges += exchanges
        self._add(op=Op.COLLECTIVE, tag=first, span=count, **self._whole_group())

    def _embed(self, part: "Pattern", groups: Ints) -> None:
        """Run another pattern on each row of ranks."""
        self._make_room(part._size * len(groups))
        script = part._script()
        own, steps = script.steps, np.tile(script.steps, (len(groups), 1))
        in_group, copies = own["group_size"] > 0, np.arange(len(groups))[:, None]
        seats = self._seat(groups[:, script.members].ravel()) + part._seats * copies
        steps["rank"] = groups[:, own["rank"]]
        steps["peer"] = np.where(in_group, seats + own["peer"], groups[:, own["peer"] * ~in_group])
        steps["tag"] += len(self._exchanges) * (own["op"] == Op.COLLECTIVE)
        steps["scope"] += self._scopes
        self._chunks.append(steps.ravel())
        self._exchanges += part._exchanges
        self._scopes += part._scopes
        self._in_bytes |= part._in_bytes
        self._in_seconds |= part._in_seconds

    def _script(self, load: float | None = None) -> Script:
        """Its steps are in the order they were added."""
        return Script(
            self.ranks,
            self._units,
            joined(self._chunks),
            np.concatenate([np.empty(0, np.int64), *self._groups]),
            np.array(self._exchanges, EXCHANGE),
            load,
            in_bytes=self._in_bytes,
            is_timed=self._in_bytes or self._in_seconds,
        )

    def _add(self, **columns: Any) -> None:
        """Those without a message are left out."""
        self._make_room(np.broadcast(*columns.values()).size)
        steps = new_steps(**columns)
        self._chunks.append((steps if steps["count"].all() else steps[steps["count"] > 0]).ravel())

    def _make_room(self, steps: int) -> None:
        self._check_room(steps)
        self._size += steps

    def _check_room(self, steps: int) -> None:
        if self._size + steps > MAX_STEPS:
            raise InputError(
                f"the workload is past the limit of {MAX_STEPS:,} steps; "
                "use fewer ranks, or `repeat` or `rounds`, which store their steps once"
            )

    def _as_ranks(self, values: ArrayLike) -> Ints:
        ranks = _whole("a rank", values)
        if ranks.size and ranks.max() >= self.ranks:
            raise InputError(f"rank {ranks.max()} is out of range; use 0 to {self.ranks - 1}")
        return ranks


def _whole(what: str, values: ArrayLike) -> Ints:
    array = np.asarray(values)
    if array.size and (array.dtype.kind not in "iu" or array.min() < 0 or array.max() > FOREVER):
        raise InputError(f"{what} must be a whole number, 0 or more, not {values!r:.60}")
    return array.astype(np.int64)


def _amount(packets: ArrayLike | None, size: ArrayLike | None) -> Amount:
    if size is None:
        return Amount(_whole("packets", 1 if packets is None else packets))
    if packets is not None:
        raise InputError("give a message either `packets` or `bytes`")
    return Amount(_whole("bytes", parse_bytes(size)), in_bytes=True)

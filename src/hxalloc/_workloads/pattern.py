"""A workload as data: for each rank, a list of steps that it takes in order."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hxalloc._arrays import Flags, Ints
from hxalloc._errors import InputError
from hxalloc._units import Hardware, Units, parse_bytes, parse_seconds

MAX_STEPS = 20_000_000
FOREVER = 1 << 60
CHANCES = 1 << 30
"""What the shares of a DRAW add up to."""


class Op(IntEnum):
    END = 0
    SEND = 1
    """`count` packets to `peer`."""
    EXCHANGE = 2
    """The rounds of an all-reduce in a group, each a send and a receive; see `exchanges`."""
    MIRRORED_EXCHANGE = 3
    SWEEP = 4
    """`count` packets to the other members of a group, a message to each in turn."""
    SCATTER = 5
    """`count` packets, each to a random other member of a group."""
    DRAW = 6
    """`count` packets, each for one of the `span` SHARE steps that follow, by their chances."""
    INTERLEAVE = 7
    """`count` packets, evenly mixed, for the `span` SHARE steps that follow."""
    RECEIVE = 8
    """Wait for `count` packets from `peer`, or from any member of a group."""
    COMPUTE = 9
    """Pause for `count` cycles."""
    REPEAT = 10
    """Go back `span` steps, until they have run `count` times."""
    SHARE = 11
    """`count` packets or chances are for `peer`, or for a random other member of a group."""


# A group is the `span` ranks `peer`, `peer + stride`, ...; so an all-to-all is one step a rank.
STEP = np.dtype(
    [
        ("rank", "i4"),
        ("op", "i4"),
        ("peer", "i4"),
        ("stride", "i4"),
        ("span", "i4"),
        ("scope", "i4"),  # keeps the tags of different phases apart
        ("tag", "i8"),
        ("count", "i8"),
        ("burst", "i8"),  # the packets of one message; 0 for a stream, which may be cut anywhere
        ("messages", "f8"),  # each costs its sender the overhead
        ("bytes", "f8"),  # of all of them
        ("runs", "f8"),  # how often the enclosing loops run the step
    ]
)
Steps = NDArray[np.void]


def sends(steps: Steps) -> Flags:
    return np.asarray((steps["op"] >= Op.SEND) & (steps["op"] <= Op.INTERLEAVE))


def exchanges(steps: Steps) -> Flags:
    return np.asarray((steps["op"] == Op.EXCHANGE) | (steps["op"] == Op.MIRRORED_EXCHANGE))


def joined(parts: Sequence[Steps]) -> Steps:
    """As bytes, since NumPy would compare and copy the records field by field."""
    return np.concatenate([np.empty(0, np.uint8), *(part.view(np.uint8) for part in parts)]).view(
        STEP
    )


def to_groups(steps: Steps) -> Flags:
    """Those that send evenly to a group's other members."""
    return np.asarray((steps["stride"] > 0) & (steps["op"] != Op.RECEIVE))


def to_peers(steps: Steps) -> Flags:
    """Those that send to one other rank."""
    is_direct = np.isin(steps["op"], (Op.SEND, Op.SHARE)) & (steps["stride"] == 0)
    return np.asarray(is_direct & (steps["rank"] != steps["peer"]))


class Amount(NamedTuple):
    """The size of a message, or those of many."""

    value: Any
    in_bytes: bool = False

    def part(self, parts: int) -> "Amount":
        return Amount(-(-self.value // parts), self.in_bytes)


class Pattern:
    """What the ranks of a job do. Each rank takes its steps in the order they were added.

    Every argument may be a number or an array; arrays broadcast, and add one step an element.
    """

    def __init__(self, ranks: int, units: Units | None = None) -> None:
        self.ranks = ranks
        self._units = units or Units(Hardware(), packet_flits=16)
        self._is_timed = self._has_chances = False
        self._chunks: list[Steps] = []
        self._size = 0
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

        It goes as fast as the network takes it. The step ends as the last flit leaves.
        """
        self._add_message(Op.SEND, source, destination, _amount(packets, bytes), tag)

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
        self._add_message(Op.RECEIVE, rank, source, _amount(packets, bytes), tag)

    def compute(
        self, rank: ArrayLike, cycles: ArrayLike | None = None, *, seconds: ArrayLike | None = None
    ) -> None:
        """Pause for `cycles` or `seconds`. Packets keep arriving meanwhile."""
        if (cycles is None) == (seconds is None):
            raise InputError("give a pause either `cycles` or `seconds`")
        if cycles is None:
            exact = np.asarray(parse_seconds(seconds), float) / self._units.cycle_seconds
            if not ((exact >= 0) & (exact <= FOREVER)).all():
                raise InputError(f"seconds must be 0 or more, and finite, not {seconds!r:.60}")
            cycles, self._is_timed = exact.round().astype(np.int64), True
        self._add(op=Op.COMPUTE, rank=self._as_ranks(rank), count=_whole("cycles", cycles))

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
        self.send(sources, destinations, np.ceil(shares * CHANCES).astype(np.int64))

    @contextmanager
    def repeat(self, times: int) -> Iterator[None]:
        """Run the steps added inside a `with` block many times. They are stored once."""
        count, first = int(_whole("times", times)), len(self._chunks)
        yield
        body = self._chunks[first:]
        if count == 0:
            del self._chunks[first:]
        elif count > 1 and body:
            for chunk in body:
                chunk["runs"] *= count
            ranks, lengths = np.unique(
                np.concatenate([c["rank"] for c in body]), return_counts=True
            )
            self._add(op=Op.REPEAT, rank=ranks, span=lengths, count=count)

    def _sized(self, amount: Amount, messages: int = 1) -> dict[str, Any]:
        """The columns of a step that has so many messages of this size."""
        self._is_timed |= amount.in_bytes
        burst = self._units.packets(amount.value) if amount.in_bytes else amount.value
        if messages > 1 and float(np.max(burst)) * messages > FOREVER:
            raise InputError(f"a rank's step is past the limit of {FOREVER:.0e} packets; send less")
        each = amount.value * (1.0 if amount.in_bytes else float(self._units.hardware.packet_bytes))
        return {
            "count": burst * messages,
            "burst": burst,
            "messages": messages,
            "bytes": each * messages,
        }

    def _streamed(self, amount: Amount) -> dict[str, Any]:
        """The columns of a step in which every packet is a message."""
        columns = self._sized(amount)
        return columns | {"burst": 0, "messages": columns["count"]}

    def _add_message(
        self,
        op: Op,
        rank: ArrayLike,
        peer: ArrayLike,
        amount: Amount,
        tag: ArrayLike = 0,
        messages: int = 1,
    ) -> None:
        self._add_between(op, rank, peer, tag=_whole("tag", tag), **self._sized(amount, messages))

    def _add_between(self, op: Op, rank: ArrayLike, peer: ArrayLike, **columns: Any) -> None:
        rank, peer = self._as_ranks(rank), self._as_ranks(peer)
        columns["count"] = np.where(rank == peer, 0, columns["count"])
        self._add(op=op, rank=rank, peer=peer, **columns)

    def _add_collective(self, op: Op, **columns: Any) -> None:
        """One step for every rank, on the group of all ranks."""
        if self.ranks > 1:
            self._add(op=op, rank=np.arange(self.ranks), stride=1, span=self.ranks, **columns)

    def _embed(self, part: "Pattern", firsts: Ints, stride: int) -> None:
        """Run another pattern on each group of ranks that starts at one of `firsts`."""
        self._make_room(part._size * len(firsts))
        steps = np.tile(part._steps(), (len(firsts), 1))
        for column in ("rank", "peer"):
            steps[column] = firsts[:, None] + stride * steps[column]
        steps["stride"] *= stride
        steps["scope"] += self._scopes
        self._scopes += part._scopes
        self._is_timed |= part._is_timed
        self._chunks.append(steps.ravel())

    def _steps(self) -> Steps:
        """All steps, in the order they were added."""
        return joined(self._chunks)

    def _add(self, **columns: Any) -> None:
        shape = np.broadcast(*columns.values())
        self._make_room(shape.size)
        steps = np.zeros(shape.shape, STEP)
        steps["runs"] = 1
        for name, values in columns.items():
            steps[name] = values
        self._chunks.append((steps if steps["count"].all() else steps[steps["count"] > 0]).ravel())

    def _make_room(self, steps: int) -> None:
        self._check_room(steps)
        self._size += steps

    def _check_room(self, steps: int) -> None:
        if self._size + steps > MAX_STEPS:
            raise InputError(
                f"the pattern is past the limit of {MAX_STEPS:,} steps; "
                "use `repeat` or `rounds`, which store their steps once"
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

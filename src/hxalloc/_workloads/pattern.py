"""A workload as data: for each rank, a list of steps that it takes in order."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hxalloc._arrays import Ints
from hxalloc._errors import InputError

MAX_STEPS = 20_000_000
FOREVER = 1 << 60


class Op(IntEnum):
    END = 0
    SEND = 1
    """`count` packets to `peer`."""
    SWEEP = 2
    """`count` packets to the other members of a group, in turn."""
    SCATTER = 3
    """`count` packets, each to a random other member of a group."""
    RECEIVE = 4
    """Wait for `count` packets from `peer`, or from any member of a group."""
    COMPUTE = 5
    """Pause for `count` cycles."""
    REPEAT = 6
    """Go back `span` steps, until they have run `count` times."""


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
        ("runs", "f8"),  # how often the enclosing loops run the step
    ]
)
Steps = NDArray[np.void]


def sends(steps: Steps) -> NDArray[np.bool_]:
    return np.asarray((steps["op"] >= Op.SEND) & (steps["op"] <= Op.SCATTER))


class Pattern:
    """What the ranks of a job do. Each rank takes its steps in the order they were added.

    Every argument may be a number or an array; arrays broadcast, and add one step an element.
    """

    def __init__(self, ranks: int) -> None:
        self.ranks = ranks
        self._chunks: list[Steps] = []
        self._size = 0
        self._scopes = 1

    def send(
        self, source: ArrayLike, destination: ArrayLike, packets: ArrayLike = 1, tag: ArrayLike = 0
    ) -> None:
        """Send as fast as the network takes it. The step ends as the last flit leaves."""
        self._add_message(Op.SEND, source, destination, packets, tag)

    def receive(
        self, rank: ArrayLike, source: ArrayLike, packets: ArrayLike = 1, tag: ArrayLike = 0
    ) -> None:
        """Wait until so many more packets with this tag have arrived from `source`."""
        self._add_message(Op.RECEIVE, rank, source, packets, tag)

    def compute(self, rank: ArrayLike, cycles: ArrayLike) -> None:
        """Pause. Packets keep arriving meanwhile."""
        self._add(op=Op.COMPUTE, rank=self._as_ranks(rank), count=_whole("cycles", cycles))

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

    def _add_message(
        self, op: Op, rank: ArrayLike, peer: ArrayLike, packets: ArrayLike, tag: ArrayLike
    ) -> None:
        rank, peer = self._as_ranks(rank), self._as_ranks(peer)
        count = np.where(rank == peer, 0, _whole("packets", packets))
        self._add(op=op, rank=rank, peer=peer, count=count, tag=_whole("tag", tag))

    def _add_collective(self, op: Op, count: int) -> None:
        """One step for every rank, on the group of all ranks."""
        if self.ranks > 1:
            self._add(op=op, rank=np.arange(self.ranks), stride=1, span=self.ranks, count=count)

    def _embed(self, part: "Pattern", firsts: Ints, stride: int) -> None:
        """Run another pattern on each group of ranks that starts at one of `firsts`."""
        self._make_room(part._size * len(firsts))
        steps = np.tile(part._steps(), (len(firsts), 1))
        for column in ("rank", "peer"):
            steps[column] = firsts[:, None] + stride * steps[column]
        steps["stride"] *= stride
        steps["scope"] += self._scopes
        self._scopes += part._scopes
        self._chunks.append(steps.ravel())

    def _steps(self) -> Steps:
        """All steps, in the order they were added."""
        return np.concatenate([np.empty(0, STEP), *self._chunks], dtype=STEP)

    def _add(self, **columns: Any) -> None:
        shape = np.broadcast(*columns.values())
        self._make_room(shape.size)
        steps = np.zeros(shape.shape, STEP)
        steps["runs"] = 1
        for name, values in columns.items():
            steps[name] = values
        self._chunks.append(steps[steps["count"] > 0].ravel())

    def _make_room(self, steps: int) -> None:
        self._size += steps
        if self._size > MAX_STEPS:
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

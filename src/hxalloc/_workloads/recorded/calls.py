"""A whole program: each rank's calls in order, whichever tool recorded them.

A message or a collective starts when its rank gets there, and runs beside whatever follows until
the rank waits for it. So a blocking call is `calls.wait(calls.send(...))`.
"""

from array import array
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hxalloc._support.arrays import Ints
from hxalloc._support.errors import InputError
from hxalloc._support.units import NANOSECOND
from hxalloc._workloads.recorded.goal import Action, Schedule
from hxalloc._workloads.recorded.text import MAX_AMOUNT, MAX_RANKS

MAX_OPERATIONS = 10_000_000
"""Computations, sends, receives and collectives, of all ranks together."""
_COLUMNS, _AMOUNT = 4, 2


@dataclass(frozen=True, eq=False)
class Group:
    """Its members call its collectives in one order."""

    members: tuple[int, ...]


@dataclass(eq=False, slots=True)
class Meeting:
    """One collective, with the operation of each member that has called it."""

    kind: str
    group: Group
    root: int
    bytes: int
    operations: dict[int, int]


@dataclass(frozen=True, eq=False)
class WholeProgram:
    schedule: Schedule
    """A message's tag is its own, so that it is matched as it was in the recording."""
    sends: Ints
    receives: Ints
    """The operations at the two ends of each message."""
    meetings: list[Meeting]
    remarks: tuple[str, ...]

    @property
    def ranks(self) -> int:
        return self.schedule.ranks


class Calls:
    """Give it one rank after the other, in ascending order, each after `begin`.

    What starts an operation returns its number, for `wait` and for `after`. It starts only once
    those in `after` have ended too, as on a GPU's stream.
    """

    def __init__(self, path: Path, ranks: int) -> None:
        if not 1 <= ranks <= MAX_RANKS:
            raise InputError(f"it has {ranks:,} ranks; record from 1 to {MAX_RANKS:,}")
        self._path, self._ranks, self._rank, self._latest = path, ranks, -1, -1
        self._operations = array("q")  # rows of rank, action, amount and peer
        self._edges = array("q")  # rows of before and after
        self._channels: dict[Hashable, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        self._groups: dict[Hashable, Group] = {}
        self._meetings: dict[Group, list[Meeting]] = defaultdict(list)
        self._turns: Counter[Group] = Counter()

    def begin(self, rank: int) -> None:
        assert self._rank < rank < self._ranks
        self._rank, self._latest, self._turns = rank, -1, Counter()

    def group(self, members: range | tuple[int, ...], name: Hashable = None) -> Group:
        """The name tells apart groups that have the same members."""
        key = members, name
        if key not in self._groups:
            if len(set(members)) < len(members) or not all(0 <= m < self._ranks for m in members):
                raise InputError(f"a group is not among the {self._ranks:,} ranks; record again")
            self._groups[key] = Group(tuple(members))
        return self._groups[key]

    def compute(self, seconds: float) -> None:
        if not (time := round(seconds / NANOSECOND)):
            return
        if time > 0 and self._is_last(self._latest) and self._operations[-3] == Action.CALC:
            self._operations[_COLUMNS * self._latest + _AMOUNT] += time
        else:
            self._latest = self._add(Action.CALC, time, 0, ())

    def send(self, to: int, size: int, tag: Hashable = 0, after: Iterable[int] = ()) -> int:
        """Messages with the same ends and tag match in order."""
        number = self._add(Action.SEND, size, to, after)
        self._channels[self._rank, to, tag][0].append(number)
        return number

    def receive(self, source: int, tag: Hashable = 0, after: Iterable[int] = ()) -> int:
        """For a wildcard, give the source and the tag that it took."""
        number = self._add(Action.RECEIVE, 0, source, after)
        self._channels[source, self._rank, tag][1].append(number)
        return number

    def collective(
        self, kind: str, group: Group, size: int, root: int = 0, after: Iterable[int] = ()
    ) -> int:
        """One of `collectives.ALGORITHMS`, or barrier, reduce, scan, gather or scatter.

        The size is that of the whole vector, or of an all-to-all's message; the largest that a
        member gives counts. `root` is a place in the group.
        """
        meetings, turn = self._meetings[group], self._turns[group]
        if turn == len(meetings):
            meetings.append(Meeting(kind, group, root, size, {}))
        meeting, self._turns[group] = meetings[turn], turn + 1
        if meeting.kind != kind:
            raise InputError(
                f"collective {turn + 1:,} of a group is {kind} on rank {self._rank} and "
                f"{meeting.kind} on another; give the files of one run"
            )
        meeting.bytes = max(meeting.bytes, size)
        meeting.operations[self._rank] = number = self._add(Action.COLLECTIVE, size, 0, after)
        return number

    def wait(self, *operations: int) -> None:
        # The newest operation follows all that the rank has done, so it needs no joint.
        if len(operations) == 1 and self._is_last(operations[0]):
            self._latest = operations[0]
        elif operations:
            self._latest = self._add(Action.CALC, 0, 0, operations)

    def program(self, remarks: Iterable[str] = ()) -> WholeProgram:
        if not self._operations:
            raise InputError("it has no calls; record a run that communicates")
        rank, kind, amount, peer = np.array(self._operations).reshape(-1, _COLUMNS).T
        sends, receives = self._messages()
        numbers = np.arange(len(rank))
        tag, none = numbers.copy(), np.zeros_like(numbers)
        tag[receives], amount[receives] = sends, amount[sends]
        before, after = np.array(self._edges).reshape(-1, 2).T
        columns = rank, kind, amount, peer, tag, none, numbers
        edges = before, after, np.zeros(len(before), bool)
        schedule = Schedule(self._path, self._ranks, *columns, *edges)
        return WholeProgram(schedule, sends, receives, self._whole_meetings(), tuple(remarks))

    def _is_last(self, number: int) -> bool:
        return 0 <= number == len(self._operations) // _COLUMNS - 1

    def _add(self, action: Action, amount: int, peer: int, after: Iterable[int]) -> int:
        number = len(self._operations) // _COLUMNS
        if number == MAX_OPERATIONS:
            raise InputError(
                f"it is past the limit of {MAX_OPERATIONS:,} operations; record a shorter run"
            )
        if not (0 <= amount <= MAX_AMOUNT and 0 <= peer < self._ranks):
            raise InputError(
                f"rank {self._rank} has an impossible size, time or peer; record again"
            )
        self._operations.extend((self._rank, action, amount, peer))
        for before in (self._latest, *after):
            if before >= 0:
                self._edges.extend((before, number))
        return number

    def _messages(self) -> Ints:
        """A row of sends and one of receives. A send that nobody receives is legal."""
        sends, receives = array("q"), array("q")
        for sent, received in self._channels.values():
            if len(received) > len(sent):
                target, _, _, source = self._operations[_COLUMNS * received[0] :][:_COLUMNS]
                raise InputError(
                    f"rank {target} receives more from rank {source} than that sends; "
                    "give the whole recording of one run"
                )
            sends.extend(sent[: len(received)])
            receives.extend(received)
        return np.array([sends, receives], np.int64)

    def _whole_meetings(self) -> list[Meeting]:
        meetings = [meeting for each in self._meetings.values() for meeting in each]
        for meeting in meetings:
            if odd := meeting.operations.keys() ^ meeting.group.members:
                raise InputError(
                    f"rank {min(odd)} and its group disagree on a call of {meeting.kind}; "
                    "give the whole recording of one run"
                )
        return meetings

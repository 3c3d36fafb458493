"""GOAL schedules, the format of LogGOPSim and ATLAHS.

    num_ranks 2
    rank 0 {
      l1: calc 500                    // nanoseconds
      l2: send 64b to 1 tag 7
      l3: recv 64b from -1 tag -1     /* from any rank, with any tag */
      l2 requires l1                  // starts after l1 ends
      l3 irequires l2                 // starts after l2 starts
    }
    rank 1 { ... }

Labels are optional, belong to their block, and may be used before they are defined. An operation
may end in `cpu C` and `nic K`. A tag or cpu that is left out is 0, and `nic` is ignored. Blocks
may come in any order, and a rank without one does nothing. A send that nobody receives is legal.
Tools also write "any" as an unsigned -1 of 32 or 64 bits. `text` states the limits of size; tags
have 64 bits, and cpus 18 digits.
"""

import re
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

import numpy as np

from hxalloc._support.arrays import Flags, Ints, places_among_equals
from hxalloc._support.errors import InputError, blame
from hxalloc._workloads.recorded.text import MAX_AMOUNT, MAX_RANKS, at_line, numbered_lines, quoted
from hxalloc._workloads.steps import ANY, components, numbered

_NUMBER = r"\d{1,18}+"
_WIDE = r"\d{1,20}+"
_WAYS_TO_SAY_ANY = (ANY, 2**32 - 1, 2**64 - 1)
_OPERATION = re.compile(
    rf"""(?:(\w++)\s*+:\s*+)?
    (?: send \s*+({_NUMBER})\s*+b\s*+ to \s*+(-?{_NUMBER})
      | recv \s*+({_NUMBER})\s*+b\s*+ from \s*+(-?{_WIDE})
      | calc \s*+({_NUMBER})(?!\s*+tag) )
    (?:\s*+tag\s*+(-1|{_WIDE}))? (?:\s*+cpu\s*+({_NUMBER}))? (?:\s*+nic\s*+{_NUMBER})?""",
    re.VERBOSE | re.IGNORECASE,
)
_DEPENDENCY = re.compile(r"(\w++)\s++(i?)requires\s++(\w++)", re.IGNORECASE)
_HEADING = re.compile(rf"(num_ranks|rank)\s*+(-?{_NUMBER})", re.IGNORECASE)
_COMMENT = re.compile(r"//.*|/\*.*?(?:\*/|(?P<open>$))")
_FORMS = {
    "send": "l1: send 64b to 3 tag 7 cpu 0 nic 0",
    "recv": "l2: recv 64b from 3 tag 7 cpu 0 nic 0",
    "calc": "l3: calc 500 cpu 0",
    "require": "l3 requires l2",
}


class Action(IntEnum):
    SEND = 0
    RECEIVE = 1
    CALC = 2
    COLLECTIVE = 3
    """Only in a whole program."""


@dataclass(frozen=True, eq=False)
class Schedule:
    """Operations, sorted by rank and then as in the file, and the edges between them."""

    path: Path
    ranks: int
    rank: Ints
    kind: Ints
    amount: Ints
    """Bytes, or the nanoseconds of a calc."""
    peer: Ints
    tag: Ints
    """Numbered as they first appear. Like `peer`, it is ANY where a receive takes any."""
    cpu: Ints
    line: Ints
    before: Ints
    after: Ints
    on_start: Flags
    """Whether `after` waits only for `before` to start."""

    def unmatched(self, receive: int) -> InputError:
        """For a run that cannot go on."""
        return InputError(
            f"{self.path}: line {self.line[receive]}: nothing matches this receive of rank "
            f"{self.rank[receive]}, and every other rank waits or has ended. Give it a send "
            "that does not depend on it"
        )


def read_goal(path: Path) -> Schedule:
    with blame(path):
        parser = _GoalParser(_statements(numbered_lines(path, "goal")))
        operations = np.frombuffer(parser.operations, np.int64).reshape(-1, 7)
        before, after, on_start, lines = np.frombuffer(parser.edges, np.int64).reshape(-1, 4).T
        order = operations[:, 0].argsort(kind="stable")
        places = order.argsort(kind="stable")
        rank, kind, amount, peer, tag, cpu, line = (column[order] for column in operations.T)
        edges = places[before], places[after], on_start.astype(np.bool_)
        schedule = Schedule(path, parser.ranks, rank, kind, amount, peer, tag, cpu, line, *edges)
        _check_cycles(schedule, lines)
        _check_receives(schedule, list(parser.tags))
    return schedule


def _statements(lines: Iterable[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    """Without comments. A brace is a statement of its own."""
    comment_opened = 0
    for number, line in lines:
        if comment_opened:
            _, closed, line = line.partition("*/")
            if not closed:
                continue
            comment_opened = 0
        elif "/" not in line and "{" not in line and "}" not in line:
            yield number, line.lstrip()
            continue
        if any(comment["open"] is not None for comment in _COMMENT.finditer(line)):
            comment_opened = number
        for piece in re.split("([{}])", _COMMENT.sub(" ", line)):
            if statement := piece.strip():
                yield number, statement
    if comment_opened:
        raise at_line(comment_opened, "this comment never ends; close it with */")


class _GoalParser:
    def __init__(self, statements: Iterator[tuple[int, str]]) -> None:
        self.statements = statements
        self.operations = array("q")  # rows of rank, kind, amount, peer, tag, cpu and line
        self.edges = array("q")  # rows of before, after, on_start and line
        self.tags = {0: 0}
        number, self.ranks = self._heading(*next(statements, (1, "")), "num_ranks")
        if not 1 <= self.ranks <= MAX_RANKS:
            raise at_line(number, f"num_ranks must be from 1 to the limit of {MAX_RANKS:,}")
        blocks: dict[int, int] = {}
        for statement in statements:
            number, rank = self._heading(*statement, "rank")
            if not 0 <= rank < self.ranks:
                raise self._out_of_range(number, rank)
            if rank in blocks:
                raise at_line(number, f"rank {rank} has a block at line {blocks[rank]}; join them")
            blocks[rank] = number
            if next(statements, (0, ""))[1] != "{":
                raise at_line(number, f"the block needs a brace; write `rank {rank} {{`")
            self._read_block(rank, number)
        if not self.operations:
            raise InputError("it has no operations; add a block like `rank 0 { calc 500 }`")

    @staticmethod
    def _heading(number: int, text: str, word: str) -> tuple[int, int]:
        heading = _HEADING.fullmatch(text)
        if not heading or heading[1].lower() != word:
            form = "a block, like `rank 0 {`" if word == "rank" else "`num_ranks N` to come first"
            raise at_line(number, f"expected {form}, not {quoted(text) if text else 'nothing'}")
        return number, int(heading[2])

    def _read_block(self, rank: int, opened: int) -> None:
        labels: dict[str, int] = {}
        dependencies = []
        for number, text in self.statements:
            if ":" not in text and (dependency := _DEPENDENCY.fullmatch(text)):
                dependencies.append((number, dependency.groups()))
            elif operation := _OPERATION.fullmatch(text):
                index = len(self.operations) // 7
                if (label := operation[1]) and labels.setdefault(label, index) != index:
                    first = self.operations[7 * labels[label] + 6]
                    raise at_line(
                        number, f"the label {quoted(label)} is also at line {first}; rename one"
                    )
                self._add_operation(rank, number, operation)
            elif text == "}":
                return self._add_edges(rank, labels, dependencies)
            elif _HEADING.fullmatch(text):
                break
            else:
                forms = [form for word, form in _FORMS.items() if word in text.lower()]
                examples = " or ".join(f"`{form}`" for form in forms or _FORMS.values())
                raise at_line(
                    number, f"cannot read {quoted(text)}; write one statement a line, as {examples}"
                )
        raise at_line(opened, f"the block of rank {rank} never ends; close it with }}")

    def _add_operation(self, rank: int, number: int, operation: re.Match[str]) -> None:
        _, sent, destination, received, source, time, tag, cpu = operation.groups()
        kind = Action.CALC if time else Action.SEND if sent else Action.RECEIVE
        amount, peer = int(time or sent or received), int(destination or source or 0)
        peer = ANY if source and peer in _WAYS_TO_SAY_ANY else peer
        if not (ANY if source else 0) <= peer < self.ranks:
            raise self._out_of_range(number, peer)
        if sent and tag == "-1":
            raise at_line(number, "only a receive may have any tag; give this send 0 or more")
        if (tag := int(tag or 0)) >= 2**64:
            raise at_line(number, f"the tag {tag} has more than 64 bits; choose a smaller one")
        tag = (
            ANY if source and tag in _WAYS_TO_SAY_ANY else self.tags.setdefault(tag, len(self.tags))
        )
        if amount > MAX_AMOUNT:
            raise at_line(number, f"{amount:,} is past the limit of {MAX_AMOUNT:.0e}; split it")
        self.operations.fromlist([rank, kind, amount, peer, tag, int(cpu or 0), number])

    def _add_edges(
        self, rank: int, labels: dict[str, int], dependencies: list[tuple[int, tuple[str, ...]]]
    ) -> None:
        for number, (after, on_start, before) in dependencies:
            try:
                self.edges.fromlist([labels[before], labels[after], bool(on_start), number])
            except KeyError as error:
                raise at_line(
                    number,
                    f"unknown label {quoted(error.args[0])}; "
                    f"give it to an operation in the block of rank {rank}",
                ) from None

    def _out_of_range(self, number: int, rank: int) -> InputError:
        return at_line(
            number,
            f"rank {rank} is out of range, as num_ranks allows 0 to {self.ranks - 1}; mend either",
        )


def _check_cycles(schedule: Schedule, lines: Ints) -> None:
    before, after = schedule.before, schedule.after
    if (before < after).all():
        return
    circles = components(before, after, len(schedule.rank), is_directed=True)
    is_cyclic = circles[before] == circles[after]
    for edge in np.flatnonzero(is_cyclic & (before >= after)):
        others = lines[is_cyclic & (circles[before] == circles[before[edge]])].tolist()
        others.remove(line := int(lines[edge]))
        listed = ", ".join(map(str, others[:8])) + ", …" * (len(others) > 8)
        company = f" with line{'s' * (len(others) > 1)} {listed}" if others else ""
        raise at_line(line, f"this dependency closes a cycle{company}; remove a dependency")


def _check_receives(schedule: Schedule, tags: list[int]) -> None:
    """Refuse a rank that expects more messages than it gets: of one source, one tag, or in all.

    What else keeps a receive waiting, such as ranks that wait for each other, shows in a run.
    """
    rows = np.flatnonzero(schedule.kind != Action.CALC)
    is_receive, tag = schedule.kind[rows] == Action.RECEIVE, schedule.tag[rows]
    ends = schedule.rank[rows], schedule.peer[rows]
    target, source = np.where(is_receive, ends, ends[::-1])
    # Wildcards are served last, and so take the blame.
    in_turn = ((source == ANY) | (tag == ANY)).argsort(kind="stable")
    for keys in (target, source, tag), (target, tag), (target, source), (target,):
        kinds, count = numbered(*keys)
        sent = np.bincount(kinds[~is_receive], minlength=count)
        receives = in_turn[(is_receive & np.not_equal(keys, ANY).all(axis=0))[in_turn]]
        for at in receives[places_among_equals(kinds[receives]) >= sent[kinds[receives]]]:
            sender = "any rank" if source[at] == ANY else f"rank {source[at]}"
            mark = "any tag" if tag[at] == ANY else f"tag {tags[tag[at]]}"
            raise at_line(
                int(schedule.line[rows[at]]),
                f"nothing matches this receive, as too few messages go to rank {target[at]} "
                f"from {sender} with {mark}; add the send, or mend the source or the tag",
            )

"""From a recording that has an order to its script, as this host's library would run it."""

from dataclasses import replace
from functools import cache

import numpy as np

from hxalloc._support.arrays import Ints
from hxalloc._support.memory import check_fits
from hxalloc._support.units import NANOSECOND
from hxalloc._workloads.collectives import library_exchanges
from hxalloc._workloads.exchanges import EXCHANGE, Exchange
from hxalloc._workloads.pattern import Context
from hxalloc._workloads.recorded.calls import Group, WholeProgram
from hxalloc._workloads.recorded.goal import Action, Schedule
from hxalloc._workloads.recorded.pytorch import Profile
from hxalloc._workloads.script import Script
from hxalloc._workloads.steps import Op, components, new_steps

_BYTES_PER_OPERATION = 800
"""At the peak of a run."""


def script_of(recording: Schedule | WholeProgram | Profile, ranks: int, context: Context) -> Script:
    if isinstance(recording, Schedule):
        return _of_schedule(recording, context)
    program = recording.program(ranks) if isinstance(recording, Profile) else recording
    count = len(program.schedule.rank)
    check_fits(
        count * _BYTES_PER_OPERATION, f"a program of {count:,} calls", "record a shorter run"
    )
    return _with_collectives(_of_schedule(program.schedule, context), program, context)


def _of_schedule(schedule: Schedule, context: Context) -> Script:
    steps = new_steps(
        op=np.choose(schedule.kind, [Op.SEND, Op.RECEIVE, Op.COMPUTE, Op.COLLECTIVE]),
        rank=schedule.rank,
        peer=schedule.peer,
        tag=schedule.tag,
        bytes=schedule.amount * (schedule.kind <= Action.RECEIVE),
        seconds=schedule.amount * (schedule.kind == Action.CALC) * NANOSECOND,
    )
    units = context.units
    return Script(schedule.ranks, units, steps, schedule=schedule, in_bytes=True, is_timed=True)


def _with_collectives(script: Script, program: WholeProgram, context: Context) -> Script:
    steps, schedule = script.steps, program.schedule
    exchanges: list[Exchange] = []

    @cache
    def shared(kind: str, ranks: int, size: int, rails: int) -> tuple[int, int]:
        own = library_exchanges(kind, ranks, size, context.host, rails)
        exchanges.extend(own)
        return len(exchanges) - len(own), len(own)

    @cache
    def rails_of(group: Group) -> int:
        """NCCL has a ring on each, if the group is several whole nodes."""
        members, rails = np.array(group.members), context.rails
        are_whole = len(members) > rails and not len(members) % rails
        return (
            rails if are_whole and (members % rails == np.arange(len(members)) % rails).all() else 1
        )

    seats: list[int] = []
    rows: list[tuple[int, ...]] = []
    scopes: dict[tuple[int, ...], int] = {}
    for meeting in program.meetings:
        members, root = meeting.group.members, meeting.root
        first, span = shared(meeting.kind, len(members), meeting.bytes, rails_of(meeting.group))
        scope = scopes.setdefault(members, len(scopes))
        rows.append((len(seats), len(members), first, span, scope))
        seats += [meeting.operations[rank] for rank in members[root:] + members[:root]]
    seated, table = np.array(seats, np.int64), np.array(rows, np.int64).reshape(-1, 5)
    columns = table.repeat(table[:, 1], axis=0).T
    for name, column in zip(("peer", "group_size", "tag", "span", "scope"), columns, strict=True):
        steps[name][seated] = column
    steps["member"][seated] = np.arange(len(seated)) - columns[0]
    alone = seated[columns[1] == 1]
    steps[alone] = new_steps(op=Op.WAIT, rank=schedule.rank[alone])
    return replace(
        script,
        members=schedule.rank[seated],
        exchanges=np.array(exchanges, EXCHANGE),
        schedule=_with_handshakes(program, context.eager_bytes, seated, seated[columns[0]]),
        program=program,
    )


def _with_handshakes(
    program: WholeProgram, eager_bytes: int, seated: Ints, leads: Ints
) -> Schedule:
    """A long message waits for its receive to start.

    Not where ranks would then wait for each other for ever: the recorded library buffered those.
    """
    schedule, starts = program.schedule, 2 * np.arange(len(program.schedule.rank))
    is_long = schedule.amount[program.sends] > eager_bytes
    sends, receives = program.sends[is_long], program.receives[is_long]
    # Operation i starts at the vertex 2i and ends at 2i + 1.
    needs = [
        (starts, starts + 1),
        (2 * schedule.before + 1, 2 * schedule.after),
        (2 * program.sends, 2 * program.receives + 1),
        (2 * seated, 2 * leads + 1),
        (2 * leads + 1, 2 * seated + 1),
        (2 * receives, 2 * sends),
    ]
    tails, heads = np.hstack(needs)
    circles = components(tails, heads, 2 * len(starts), is_directed=True)
    is_safe = circles[2 * receives] != circles[2 * sends]
    return replace(
        schedule,
        before=np.append(schedule.before, receives[is_safe]),
        after=np.append(schedule.after, sends[is_safe]),
        on_start=np.append(schedule.on_start, is_safe[is_safe]),
    )

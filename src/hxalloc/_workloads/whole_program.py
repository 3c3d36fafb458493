"""From a recorded program to its script, as this host's library would run it."""

from dataclasses import replace
from functools import cache

import numpy as np

from hxalloc._support.arrays import Ints
from hxalloc._support.memory import check_fits
from hxalloc._support.units import NANOSECOND
from hxalloc._workloads.collectives import algorithm_for, exchanges_of, library_exchanges
from hxalloc._workloads.context import Context
from hxalloc._workloads.exchanges import EXCHANGE, Exchange, Rule
from hxalloc._workloads.recorded.calls import Group, WholeProgram
from hxalloc._workloads.recorded.goal import Action, Schedule
from hxalloc._workloads.script import Script
from hxalloc._workloads.steps import Op, new_steps

_BYTES_PER_OPERATION = 800
"""At the peak of a run."""


def script_of(program: WholeProgram, context: Context) -> Script:
    schedule, count = program.schedule, len(program.schedule.rank)
    check_fits(
        count * _BYTES_PER_OPERATION, f"a program of {count:,} calls", "record a shorter run"
    )
    is_calc = schedule.kind == Action.CALC
    steps = new_steps(
        op=np.choose(schedule.kind, [Op.SEND, Op.RECEIVE, Op.COMPUTE, Op.COLLECTIVE]),
        rank=schedule.rank,
        peer=schedule.peer,
        tag=schedule.tag,
        bytes=schedule.amount * (schedule.kind <= Action.RECEIVE),
        seconds=schedule.amount * is_calc * NANOSECOND,
    )
    exchanges: list[Exchange] = []

    @cache
    def shared(kind: str, ranks: int, size: int, rails: int) -> tuple[int, int]:
        own = _exchanges(kind, ranks, size, context.host, rails)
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
    return Script(
        program.ranks,
        context.units,
        steps,
        schedule.rank[seated],
        np.array(exchanges, EXCHANGE),
        schedule=_with_handshakes(program, context.eager_bytes, seated, seated[columns[0]]),
        in_bytes=True,
        is_timed=True,
        program=program,
    )


def _exchanges(kind: str, ranks: int, size: int, host: str, rails: int = 1) -> list[Exchange]:
    match kind:
        case "barrier":
            return exchanges_of("all-gather", "recursive-doubling", ranks, 0)
        case "scan":
            return exchanges_of("all-reduce", "recursive-doubling", ranks, size)
        case "gather":
            doubling = exchanges_of("all-gather", "recursive-doubling", ranks, size)
            return [step._replace(rule=Rule.UP) for step in doubling]
        case "scatter":
            gather = _exchanges("gather", ranks, size, host)
            return [step._replace(rule=Rule.DOWN) for step in reversed(gather)]
        case "reduce" if algorithm_for("all-reduce", size, ranks, host) in ("rabenseifner", "ring"):
            parts = "reduce-scatter", "gather"
            return [step for part in parts for step in _exchanges(part, ranks, size, host)]
        case "reduce":
            return [step for step in exchanges_of("all-reduce", "tree", ranks, size) if step.sums]
    return library_exchanges(kind, ranks, size, host, rails)


def _with_handshakes(
    program: WholeProgram, eager_bytes: int, seated: Ints, leads: Ints
) -> Schedule:
    """A long message waits for its receive to start.

    Not where ranks would then wait for each other for ever: the recorded library buffered those.
    """
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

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
    graph = csr_array((np.ones(len(tails)), (tails, heads)), shape=(2 * len(starts),) * 2)
    _, circles = connected_components(graph, connection="strong")
    is_safe = circles[2 * receives] != circles[2 * sends]
    return replace(
        schedule,
        before=np.append(schedule.before, receives[is_safe]),
        after=np.append(schedule.after, sends[is_safe]),
        on_start=np.append(schedule.on_start, is_safe[is_safe]),
    )

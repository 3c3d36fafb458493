"""The built-in workloads, written as patterns."""

from dataclasses import replace

import numpy as np

from hxalloc import _plugins
from hxalloc._errors import InputError, blame
from hxalloc._memory import check_fits
from hxalloc._workloads import collectives, schema
from hxalloc._workloads.context import Context
from hxalloc._workloads.endless import made_endless
from hxalloc._workloads.partners import partners_of
from hxalloc._workloads.pattern import CHANCES, FOREVER, Amount, Op, Pattern
from hxalloc._workloads.stencil import inner_faces, stencil

_BYTES_PER_STEP = 330
"""At the peak, while the steps are sorted and linked."""


def build_pattern(workload: schema.Workload, ranks: int, context: Context) -> Pattern:
    pattern = Pattern(ranks, context.units)
    pattern._check_room(steps := _fewest_steps(workload, ranks))
    check_fits(steps * _BYTES_PER_STEP, f"a pattern of {steps:,} steps", "use fewer ranks")
    if workload.group_size is None and workload.group_stride == 1:
        _fill(pattern, workload, context)
    else:
        _fill_groups(pattern, workload, context)
    return (
        made_endless(pattern) if isinstance(workload, schema.Own) and workload.endless else pattern
    )


def _fewest_steps(workload: schema.Workload, ranks: int, in_phase: bool = False) -> int:
    """Enough to refuse a huge pattern before any of it is built."""
    stride = workload.group_stride
    size = workload.group_size or max(ranks // stride, 1)
    groups = ranks // (size * stride) * stride
    if not groups:
        return 0
    match workload:
        case schema.Phases():
            return groups * sum(_fewest_steps(phase, size, True) for phase in workload.phases)
        case schema.Stencil():
            return groups * inner_faces(workload, size) * (2 if in_phase or workload.wait else 1)
        case schema.Custom() | schema.Matrix():
            return 0
    return groups * (size - 1)


def _fill(pattern: Pattern, workload: schema.Workload, context: Context) -> None:
    match workload:
        case schema.Traffic():
            _traffic(pattern, workload, context)
        case schema.AllToAll():
            collectives.all_to_all(pattern, workload, context.in_phase)
        case schema.AllReduce():
            collectives.all_reduce(pattern, workload)
        case schema.Ring():
            collectives.ring(pattern, workload)
        case schema.Broadcast():
            collectives.broadcast(pattern, workload)
        case schema.Pipeline():
            collectives.pipeline(pattern, workload)
        case schema.Stencil():
            stencil(pattern, workload, context.in_phase)
        case schema.Matrix():
            _matrix(pattern, workload)
        case schema.Compute():
            pattern.compute(np.arange(pattern.ranks), workload.cycles, seconds=workload.seconds)
        case schema.Phases():
            _phases(pattern, workload, context)
        case schema.Custom():
            _custom(pattern, workload, context)


def _fill_groups(pattern: Pattern, workload: schema.Workload, context: Context) -> None:
    stride = workload.group_stride
    size = workload.group_size or max(pattern.ranks // stride, 1)
    firsts = np.arange(max(pattern.ranks - (size - 1) * stride, 0))
    firsts = firsts[firsts // stride % size == 0]
    if not len(firsts):
        raise InputError(
            f"a group of {size} ranks, {stride} apart, does not fit in {pattern.ranks} ranks; "
            "lower `group_size` or `group_stride`"
        )
    group = Pattern(size, context.units)
    _fill(group, workload, context)
    pattern._embed(group, firsts, stride)


def _phases(pattern: Pattern, workload: schema.Phases, context: Context) -> None:
    with pattern.repeat(workload.rounds):
        for index, phase in enumerate(workload.phases):
            with blame(f"phases[{index}]"):
                _fill_groups(pattern, phase, replace(context, in_phase=True))


def _custom(pattern: Pattern, workload: schema.Custom, context: Context) -> None:
    given = workload.pattern
    function = _plugins.load(given) if isinstance(given, str) else given
    with _plugins.users_code(f"pattern {_plugins.label(given)!r}"):
        returned = function(pattern, context.rng)
    if pattern._has_chances and not workload.endless:
        raise InputError("a pattern of chances is endless; add a `load` to its workload")
    if returned is not None and returned is not pattern:
        raise InputError("a pattern function adds steps to its first argument, and returns nothing")


def _traffic(pattern: Pattern, workload: schema.Traffic, context: Context) -> None:
    amount = Amount(FOREVER) if workload.endless else workload.amount
    if isinstance(workload, schema.Hotspot):
        _hotspot(pattern, workload, amount)
        return
    if workload.kind == "uniform":
        pattern._add_collective(Op.SCATTER, **pattern._streamed(amount))
        return
    ranks, partners = np.arange(pattern.ranks), partners_of(workload, pattern.ranks, context)
    columns = pattern._streamed(amount) if workload.endless else pattern._sized(amount)
    pattern._add_between(Op.SEND, ranks, partners, **columns)
    if context.in_phase:
        pattern._add_between(Op.RECEIVE, partners, ranks, **columns)


def _hotspot(pattern: Pattern, workload: schema.Hotspot, amount: Amount) -> None:
    ranks, hot = np.arange(pattern.ranks), pattern._as_ranks(workload.hotspots)
    if pattern.ranks == 1:
        return
    columns = pattern._streamed(amount)
    pattern._add(op=Op.DRAW, rank=ranks, span=len(hot) + 1, **columns)
    for share, where in (
        (workload.share / len(hot), {"rank": ranks[:, None], "peer": hot}),
        (1 - workload.share, {"rank": ranks, "stride": 1, "span": pattern.ranks}),
    ):
        weight = max(round(share * CHANCES), 1)
        pattern._add(op=Op.SHARE, count=weight, bytes=share * columns["bytes"], **where)


def _matrix(pattern: Pattern, workload: schema.Matrix) -> None:
    workload.check_ranks(pattern.ranks)
    matrix = workload.recording
    shares = pattern._sized(Amount(matrix.bytes, in_bytes=True)) | {"burst": 0}
    senders, firsts, spans = np.unique(matrix.sources, return_index=True, return_counts=True)
    count, messages = (np.add.reduceat(each, firsts) for each in (shares["count"], matrix.messages))
    pattern._add(op=Op.INTERLEAVE, rank=senders, span=spans, count=count, messages=messages)
    pattern._add(op=Op.SHARE, rank=matrix.sources, peer=matrix.destinations, **shares)

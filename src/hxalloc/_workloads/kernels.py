"""From a job's `workload` table to its script."""

from dataclasses import replace

import numpy as np

from hxalloc._support import plugins
from hxalloc._support.errors import InputError, blame
from hxalloc._support.memory import check_fits
from hxalloc._workloads import schema
from hxalloc._workloads.collectives import exchanges_of, in_ascending_order, library_exchanges
from hxalloc._workloads.partners import partners_of
from hxalloc._workloads.pattern import Amount, Context, Pattern
from hxalloc._workloads.script import Script
from hxalloc._workloads.stencil import offsets_of, stencil
from hxalloc._workloads.steps import FOREVER, Op, is_among, to_peers
from hxalloc._workloads.training import training_script
from hxalloc._workloads.whole_program import script_of

_BYTES_PER_STEP = 400
"""At the peak, while the steps are sorted and linked."""


def write_script(workload: schema.Workload | None, ranks: int, context: Context) -> Script:
    load = workload.load if isinstance(workload, schema.Traffic | schema.Own) else None
    if workload is None or not ranks:
        return Pattern(ranks, context.units)._script(load)
    if isinstance(workload, schema.Ordered):
        workload.check_ranks(ranks)
        return script_of(workload.recording, ranks, context)
    if isinstance(workload, schema.Training):
        script = training_script(workload, ranks, context)
    else:
        script = _pattern_of(workload, ranks, context)._script(load)
    _check_memory(len(script.steps))
    return script


def _check_memory(steps: int) -> None:
    check_fits(steps * _BYTES_PER_STEP, f"a workload of {steps:,} steps", "use fewer ranks")


def _pattern_of(workload: schema.Workload, ranks: int, context: Context) -> Pattern:
    pattern = Pattern(ranks, context.units)
    pattern._check_room(steps := ranks * _steps_per_rank(workload))
    _check_memory(steps)
    fill = _fill_groups if workload.in_groups else _fill
    fill(pattern, workload, context)
    is_a_rule = isinstance(workload, schema.Own) and workload.endless
    return _made_endless(pattern._script()) if is_a_rule else pattern


def _made_endless(rule: Script) -> Pattern:
    """Each packet's destination is drawn in proportion to what the `rule` sends there."""
    if is_among(rule.steps, Op.RECEIVE, Op.COMPUTE).any():
        raise InputError("with a `load`, a pattern only sends; drop its receives and pauses")
    sent = rule.steps[to_peers(rule.steps)]
    senders, which, spans = np.unique(sent["rank"], return_inverse=True, return_counts=True)
    weights = np.maximum(sent["bytes"], 1) * sent["runs"]
    shares = weights / np.bincount(which, weights)[which]

    pattern = Pattern(rule.ranks, rule.units)
    pattern._in_bytes = rule.in_bytes
    pattern._add(op=Op.DRAW, rank=senders, span=spans, **pattern._streamed(Amount(FOREVER)))
    pattern._add(op=Op.SHARE, rank=sent["rank"], peer=sent["peer"], bytes=shares)
    return pattern


def _steps_per_rank(workload: schema.Workload, in_phase: bool = False) -> int:
    """Near enough to refuse a huge workload before any of it is built."""
    match workload:
        case schema.Phases():
            return sum(_steps_per_rank(phase, True) for phase in workload.phases)
        case schema.Stencil():
            return len(offsets_of(workload)) * (2 if in_phase or workload.wait else 1)
    return 1


def _fill(pattern: Pattern, workload: schema.Workload, context: Context) -> None:
    match workload:
        case schema.Traffic():
            _traffic(pattern, workload, context)
        case schema.AllToAll():
            _all_to_all(pattern, workload, context)
        case schema.Collective():
            _collective(pattern, workload, context)
        case schema.Pipeline():
            _pipeline(pattern, workload)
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
    _fill(group, workload, replace(context, rails=context.rails_among(stride)))
    pattern._embed(group, firsts[:, None] + stride * np.arange(size))


def _phases(pattern: Pattern, workload: schema.Phases, context: Context) -> None:
    with pattern.repeat(workload.rounds):
        for index, phase in enumerate(workload.phases):
            with blame(f"phases[{index}]"):
                _fill_groups(pattern, phase, replace(context, in_phase=True))


def _custom(pattern: Pattern, workload: schema.Custom, context: Context) -> None:
    given = workload.pattern
    function = plugins.load(given) if isinstance(given, str) else given
    with plugins.users_code(f"pattern {plugins.label(given)!r}"):
        returned = function(pattern, context.rng)
    if pattern._has_chances and not workload.endless:
        raise InputError("a pattern of chances is endless; add a `load` to its workload")
    if returned is not None and returned is not pattern:
        raise InputError("a pattern function adds steps to its first argument, and returns nothing")


def _all_to_all(pattern: Pattern, workload: schema.AllToAll, context: Context) -> None:
    if workload.is_paced:
        with pattern.repeat(workload.rounds):
            _collective(pattern, workload, context)
        return
    group, others = pattern._whole_group(), pattern.ranks - 1
    in_all = pattern._sized(workload.amount, workload.rounds * others)
    with pattern.repeat(workload.rounds):
        pattern._add(op=Op.SWEEP, **pattern._sized(workload.amount, others), **group)
    if context.in_phase:
        pattern._add(op=Op.RECEIVE, **in_all, **group)


def _collective(pattern: Pattern, workload: schema.Collective, context: Context) -> None:
    kind, size, unit = workload.operation, workload.amount.value, pattern._unit(workload.amount)
    if algorithm := workload.own_algorithm:
        steps = exchanges_of(kind, algorithm, pattern.ranks, size)
    else:
        steps = library_exchanges(kind, pattern.ranks, size, context.host, context.rails)
    if isinstance(workload, schema.AllReduce) and workload.is_ascending:
        steps = in_ascending_order(steps)
    if not workload.is_paced:  # as in the paper, where receives only count packets
        steps = [step._replace(is_paced=False, sums=False) for step in steps]
        if algorithm == "ring" and steps:
            steps = [steps[0]._replace(messages=sum(step.messages for step in steps))]
    pattern._add_collective([step._replace(bytes=step.bytes * unit) for step in steps])


def _pipeline(pattern: Pattern, workload: schema.Pipeline) -> None:
    """All stages send at once, as in a full pipeline."""
    stages = np.arange(pattern.ranks)[:: -1 if workload.backward else 1]
    message = pattern._sized(workload.amount)
    with pattern.repeat(workload.rounds):
        pattern._add_between(Op.SEND, stages[:-1], stages[1:], **message)
        pattern._add_between(Op.RECEIVE, stages[1:], stages[:-1], **message)


def _traffic(pattern: Pattern, workload: schema.Traffic, context: Context) -> None:
    amount = Amount(FOREVER) if workload.endless else workload.amount
    if isinstance(workload, schema.Hotspot):
        _hotspot(pattern, workload, amount)
        return
    if workload.kind == "uniform":
        pattern._add(op=Op.SCATTER, **pattern._streamed(amount), **pattern._whole_group())
        return
    ranks, partners = np.arange(pattern.ranks), partners_of(workload, pattern.ranks, context)
    columns = pattern._streamed(amount) if workload.endless else pattern._sized(amount)
    pattern._add_between(Op.SEND, ranks, partners, **columns)
    if context.in_phase:
        pattern._add_between(Op.RECEIVE, partners, ranks, **columns)


def _hotspot(pattern: Pattern, workload: schema.Hotspot, amount: Amount) -> None:
    ranks, hot = np.arange(pattern.ranks), pattern._as_ranks(workload.hotspots)
    columns = pattern._streamed(amount)  # which also notes whether the job is in bytes
    if pattern.ranks == 1:
        return
    pattern._add(op=Op.DRAW, rank=ranks, span=len(hot) + 1, **columns)
    for share, where in (
        (workload.share / len(hot), {"rank": ranks[:, None], "peer": hot}),
        (1 - workload.share, pattern._whole_group()),
    ):
        pattern._add(op=Op.SHARE, bytes=share * columns["bytes"], **where)


def _matrix(pattern: Pattern, workload: schema.Matrix) -> None:
    workload.check_ranks(pattern.ranks)
    matrix = workload.recording
    shares = pattern._sized(Amount(matrix.bytes, True)) | {"count": matrix.messages.clip(1)}
    senders, firsts, spans = np.unique(matrix.sources, return_index=True, return_counts=True)
    sums = {column: np.add.reduceat(values, firsts) for column, values in shares.items()}
    pattern._add(op=Op.INTERLEAVE, rank=senders, span=spans, **sums)
    pattern._add(op=Op.SHARE, rank=matrix.sources, peer=matrix.destinations, **shares)

"""The built-in workloads, written as patterns."""

from dataclasses import dataclass, replace
from math import isqrt

import numpy as np
from numpy.random import Generator

from hxalloc import _plugins
from hxalloc._arrays import Ints
from hxalloc._errors import InputError, blame
from hxalloc._workloads import schema
from hxalloc._workloads.pattern import FOREVER, Op, Pattern


@dataclass(frozen=True)
class Context:
    concentration: int
    rng: Generator
    in_phase: bool = False
    """A phase ends, for a rank, only when the packets meant for it have arrived."""


def build_pattern(workload: schema.Workload, ranks: int, context: Context) -> Pattern:
    pattern = Pattern(ranks)
    if workload.group_size is None and workload.group_stride == 1:
        _fill(pattern, workload, context)
    else:
        _fill_groups(pattern, workload, context)
    return pattern


def _fill(pattern: Pattern, workload: schema.Workload, context: Context) -> None:
    match workload:
        case schema.Traffic():
            _traffic(pattern, workload, context)
        case schema.AllToAll():
            _all_to_all(pattern, workload, context)
        case schema.Stencil():
            _stencil(pattern, workload, context)
        case schema.AllReduce():
            _all_reduce(pattern, workload)
        case schema.RingAllReduce():
            _ring_all_reduce(pattern, workload)
        case schema.Compute():
            pattern.compute(np.arange(pattern.ranks), workload.cycles)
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
    group = Pattern(size)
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
    if returned is not None and returned is not pattern:
        raise InputError("a pattern function adds steps to its first argument, and returns nothing")


def _traffic(pattern: Pattern, workload: schema.Traffic, context: Context) -> None:
    packets = workload.packets or FOREVER
    if workload.kind == "uniform":
        pattern._add_collective(Op.SCATTER, packets)
        return
    ranks, partners = np.arange(pattern.ranks), _partners(workload, pattern.ranks, context)
    pattern.send(ranks, partners, packets)
    if context.in_phase:
        pattern.receive(partners, ranks, packets)


def _partners(workload: schema.Traffic, ranks: int, context: Context) -> Ints:
    """Each rank's destination; itself if it has none."""
    partners = np.arange(ranks)
    if isinstance(workload, schema.Pairs):
        if len(workload.destinations) != ranks or max(workload.destinations, default=0) >= ranks:
            raise InputError(f"`destinations` must list {ranks} ranks, each from 0 to {ranks - 1}")
        partners[:] = workload.destinations
    elif workload.kind == "involution":
        couples = context.rng.permutation(ranks)[: ranks // 2 * 2].reshape(-1, 2)
        partners[couples] = couples[:, ::-1]
    elif ranks > 1:
        size = context.concentration if workload.kind == "switch-permutation" else 1
        if ranks < 2 * size:
            raise InputError(
                f"switch-permutation needs two groups of {size} ranks, and the job has {ranks}; "
                "add ranks, or use `permutation`"
            )
        groups = partners[: ranks // size * size].reshape(-1, size)
        groups[:] = groups[_derangement(len(groups), context.rng)]
    return partners


def _derangement(size: int, rng: Generator) -> Ints:
    while True:  # about one shuffle in e has no fixed point
        shuffled = rng.permutation(size)
        if (shuffled != np.arange(size)).all():
            return shuffled


def _all_to_all(pattern: Pattern, workload: schema.AllToAll, context: Context) -> None:
    packets = workload.rounds * (pattern.ranks - 1)
    pattern._add_collective(Op.SWEEP, packets)
    if context.in_phase:
        pattern._add_collective(Op.RECEIVE, packets)


def squarest_grid(ranks: int) -> tuple[int, int]:
    rows = next(rows for rows in range(isqrt(ranks), 0, -1) if ranks % rows == 0)
    return rows, ranks // rows


def _stencil(pattern: Pattern, workload: schema.Stencil, context: Context) -> None:
    rows, columns = workload.grid or squarest_grid(pattern.ranks)
    if rows * columns != pattern.ranks:
        raise InputError(
            f"`grid` [{rows}, {columns}] holds {rows * columns} ranks and the job has "
            f"{pattern.ranks}; use {list(squarest_grid(pattern.ranks))}, or leave `grid` out"
        )
    reach = 2 if workload.neighborhood == "moore" else 1
    around = [(dx, dy) for dx in (-1, 0, 1) for dy in (-1, 0, 1) if 0 < abs(dx) + abs(dy) <= reach]
    ranks = np.arange(pattern.ranks)[:, None]
    x, y = ranks % columns + np.array(around)[:, 0], ranks // columns + np.array(around)[:, 1]
    exists = workload.periodic | ((x >= 0) & (x < columns) & (y >= 0) & (y < rows))
    neighbours = np.where(exists, y % rows * columns + x % columns, ranks)
    with pattern.repeat(workload.rounds):
        pattern.send(ranks, neighbours, workload.packets)
    if context.in_phase:
        pattern.receive(ranks, neighbours, workload.packets * workload.rounds)


def _all_reduce(pattern: Pattern, workload: schema.AllReduce) -> None:
    """Rabenseifner's algorithm, on the largest power of two of the ranks."""
    levels = pattern.ranks.bit_length() - 1
    core, extra = np.arange(1 << levels), np.arange(1 << levels, pattern.ranks)
    masks = [1 << level for level in range(levels)]
    sizes = [-(-workload.packets // (2 * mask)) for mask in masks]
    gather_masks = masks if workload.order == "ascending" else masks[::-1]
    messages = [
        (extra, extra - len(core), workload.packets),
        *((core, core ^ mask, size) for mask, size in zip(masks, sizes, strict=True)),
        *((core, core ^ mask, size) for mask, size in zip(gather_masks, sizes[::-1], strict=True)),
        (extra - len(core), extra, workload.packets),
    ]
    for tag, (senders, receivers, packets) in enumerate(messages):
        pattern.send(senders, receivers, packets, tag)
        pattern.receive(receivers, senders, packets, tag)


def _ring_all_reduce(pattern: Pattern, workload: schema.RingAllReduce) -> None:
    size, ranks = pattern.ranks, np.arange(pattern.ranks)
    chunk = -(-workload.packets // size)
    with pattern.repeat(2 * (size - 1)):
        pattern.send(ranks, (ranks + 1) % size, chunk)
        pattern.receive(ranks, (ranks - 1) % size, chunk)

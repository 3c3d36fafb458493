"""Halo exchanges on a grid of ranks, in any dimension."""

from collections.abc import Iterator
from itertools import product
from math import prod

import numpy as np

from hxalloc._support.arrays import unravelled
from hxalloc._support.errors import InputError
from hxalloc._workloads import schema
from hxalloc._workloads.pattern import Pattern
from hxalloc._workloads.steps import Op


def squarest_grid(ranks: int, dimensions: int = 2) -> tuple[int, ...]:
    """Ascending sides, whose longest is as short as can be."""
    return min(_grids(ranks, dimensions, 1), key=lambda grid: grid[::-1])


def _grids(ranks: int, dimensions: int, shortest: int) -> Iterator[tuple[int, ...]]:
    if dimensions == 1:
        yield (ranks,)
        return
    side = shortest
    while side**dimensions <= ranks:
        if ranks % side == 0:
            yield from ((side, *rest) for rest in _grids(ranks // side, dimensions - 1, side))
        side += 1


def offsets_of(workload: schema.Stencil) -> list[tuple[int, ...]]:
    """Of a rank's neighbours, ascending in (dx, dy, ...), where x is the grid's last axis."""
    dimensions = len(workload.grid) if workload.grid else workload.dimensions or 2
    reach = dimensions if workload.neighborhood == "moore" else 1
    around = product((-1, 0, 1), repeat=dimensions)
    return [offset[::-1] for offset in around if 0 < sum(map(abs, offset)) <= reach]


def stencil(pattern: Pattern, workload: schema.Stencil, in_phase: bool) -> None:
    offsets = np.array(offsets_of(workload))
    grid = workload.grid or squarest_grid(pattern.ranks, offsets.shape[1])
    if prod(grid) != pattern.ranks:
        raise InputError(
            f"`grid` {list(grid)} holds {prod(grid)} ranks and the job has {pattern.ranks}; "
            f"use {list(squarest_grid(pattern.ranks, len(grid)))}, or leave `grid` out"
        )
    ranks = np.arange(pattern.ranks)[:, None]
    places = unravelled(ranks, grid) + offsets
    exists = workload.periodic | ((places >= 0) & (places < grid)).all(axis=-1)
    wrapped = np.ravel_multi_index(tuple(np.moveaxis(places, -1, 0)), grid, mode="wrap")
    neighbours, face = np.where(exists, wrapped, ranks), pattern._sized(workload.amount)
    with pattern.repeat(workload.rounds):
        if workload.wait and workload.amount.in_bytes:
            pattern._add_between(Op.POST_RECEIVE, ranks, neighbours, **face)
            pattern._add_between(Op.POST_SEND, ranks, neighbours, **face)
            pattern._add(op=Op.WAIT, rank=ranks)
        else:
            for op in (Op.SEND, Op.RECEIVE) if workload.wait else (Op.SEND,):
                pattern._add_between(op, ranks, neighbours, **face)
    if in_phase and not workload.wait:
        in_all = pattern._sized(workload.amount, workload.rounds)
        pattern._add_between(Op.RECEIVE, ranks, neighbours, **in_all)

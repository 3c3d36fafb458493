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


def _grid_of(workload: schema.Stencil, ranks: int) -> tuple[int, ...]:
    return workload.grid or squarest_grid(ranks, workload.dimensions or 2)


def inner_faces(workload: schema.Stencil, ranks: int) -> int:
    """The messages of a round, without those that wrap around."""
    grid = _grid_of(workload, ranks)
    if prod(grid) != ranks:
        return 0
    if workload.neighborhood == "moore":
        return prod(3 * side - 2 for side in grid) - ranks
    return sum(2 * (side - 1) * ranks // side for side in grid)


def stencil(pattern: Pattern, workload: schema.Stencil, in_phase: bool) -> None:
    grid = _grid_of(workload, pattern.ranks)
    if prod(grid) != pattern.ranks:
        raise InputError(
            f"`grid` {list(grid)} holds {prod(grid)} ranks and the job has {pattern.ranks}; "
            f"use {list(squarest_grid(pattern.ranks, len(grid)))}, or leave `grid` out"
        )
    reach = len(grid) if workload.neighborhood == "moore" else 1
    # Ascending in (dx, dy, ...), where x is the grid's last axis.
    around = [
        d[::-1] for d in product((-1, 0, 1), repeat=len(grid)) if 0 < sum(map(abs, d)) <= reach
    ]
    pattern._check_room(pattern.ranks * len(around))
    ranks = np.arange(pattern.ranks)[:, None]
    places = unravelled(ranks, grid) + np.array(around)
    exists = workload.periodic | ((places >= 0) & (places < grid)).all(axis=-1)
    wrapped = np.ravel_multi_index(tuple(np.moveaxis(places, -1, 0)), grid, mode="wrap")
    neighbours, face = np.where(exists, wrapped, ranks), workload.amount
    ops = [Op.SEND, Op.RECEIVE][: 1 + workload.wait]
    is_paced = workload.wait and face.in_bytes
    with pattern.repeat(workload.rounds):
        for op in [Op.POST_RECEIVE, Op.POST_SEND] if is_paced else ops:
            pattern._add_message(op, ranks, neighbours, face)
        if is_paced:
            pattern._add(op=Op.WAIT, rank=ranks)
    if in_phase and not workload.wait:
        pattern._add_message(Op.RECEIVE, ranks, neighbours, face, messages=workload.rounds)

"""Patterns in which each rank has one destination."""

from math import prod

import numpy as np
from numpy.random import Generator

from hxalloc._support.arrays import Ints
from hxalloc._support.errors import InputError
from hxalloc._workloads import schema
from hxalloc._workloads.pattern import Context
from hxalloc._workloads.stencil import squarest_grid


def partners_of(workload: schema.Traffic, size: int, context: Context) -> Ints:
    """Each rank's destination; itself if it has none."""
    ranks, per_switch = np.arange(size), context.ranks_per_switch
    match workload:
        case schema.Pairs(destinations=listed):
            if len(listed) != size or max(listed, default=0) >= size:
                raise InputError(
                    f"`destinations` must list {size} ranks, each from 0 to {size - 1}"
                )
            return np.array(listed, np.int64)
        case schema.Shift(offset=offset):
            return (ranks + (per_switch if offset is None else offset)) % size
        case schema.OnSwitches():
            return _moved_switches(workload, size, context)
        case schema.Traffic(kind="bit-complement"):
            return size - 1 - ranks
        case schema.Traffic(kind="bit-reversal"):
            return _bits_reversed(size)
        case schema.Traffic(kind="transpose"):
            return ranks.reshape(squarest_grid(size)).T.ravel()
        case schema.Traffic(kind="involution"):
            couples = context.rng.permutation(size)[: size // 2 * 2].reshape(-1, 2)
            ranks[couples] = couples[:, ::-1]
            return ranks
    return _shuffled(size, per_switch if workload.kind == "switch-permutation" else 1, context.rng)


def _bits_reversed(size: int) -> Ints:
    bits = size.bit_length() - 1
    if size != 1 << bits:
        raise InputError(
            f"bit-reversal needs a power of two of ranks, not {size:,}; use {1 << bits:,}"
        )
    return np.arange(size).reshape([2] * bits).T.ravel()


def _moved_switches(workload: schema.OnSwitches, size: int, context: Context) -> Ints:
    """A job that does not fill the machine takes its switches for a ring, unless it has a grid."""
    per_switch = context.ranks_per_switch
    fills = context.sides and prod(context.sides) * per_switch == size
    grid = workload.grid or (context.sides if fills else (max(size // per_switch, 1),))
    if prod(grid) * per_switch != size:
        raise InputError(
            f"{workload.kind} needs whole switches: {list(grid)} of them hold "
            f"{prod(grid) * per_switch:,} ranks, and the job has {size:,}; change `ranks` or `grid`"
        )
    ranks, axes = np.arange(size).reshape(*grid, per_switch), tuple(range(len(grid)))
    if workload.kind == "tornado":
        return np.roll(ranks, [1 - (side + 1) // 2 for side in grid], axes).ravel()
    if grid != grid[::-1]:
        raise InputError(
            f"{workload.kind} swaps the first and last coordinates, so their sides must be equal, "
            f"unlike {list(grid)}; give a `grid` that reads the same backwards"
        )
    return np.flip(ranks, axes).transpose(*axes[::-1], len(grid)).ravel()


def _shuffled(size: int, together: int, rng: Generator) -> Ints:
    """Groups of ranks move as one, and none stays in its place."""
    ranks = np.arange(size)
    if size == 1:
        return ranks
    if size < 2 * together:
        raise InputError(
            f"switch-permutation needs two groups of {together} ranks, and the job has {size}; "
            "add ranks, or use `permutation`"
        )
    groups = ranks[: size // together * together].reshape(-1, together)
    while ((order := rng.permutation(len(groups))) == np.arange(len(groups))).any():
        pass  # about one shuffle in e has no fixed point
    groups[:] = groups[order]
    return ranks

"""The cut of shuffled stencils over that of ideal blocks, and the CPU time to group them.

python benchmarks/grouping.py [SHUFFLES [SHAPE ...]]

A cell holds the worst ratio over the shuffles of four stencils: with and without diagonals,
periodic and not. The last column is the longest time of the row.
"""

import sys
from itertools import product
from math import prod
from time import process_time

import numpy as np
from scipy.sparse import csr_array

from hxalloc._placement.grouping import group

SHAPES = ["8x8", "16x16", "24x24", "30x20", "64x64", "4x4x4", "8x8x8", "12x12x12", "16x16x16"]
PART_SIZES = [2, 4, 6, 8, 9, 12, 16, 24, 27, 32, 48, 64]


def stencil(shape: tuple[int, ...], diagonals: bool, periodic: bool) -> csr_array:
    points, sides = np.indices(shape).reshape(len(shape), -1), np.array(shape)[:, None]
    tails, heads = [], []
    for offset in product((-1, 0, 1), repeat=len(shape)):
        if any(offset) and (diagonals or np.count_nonzero(offset) == 1):
            moved = points + np.array(offset)[:, None]
            inside = periodic | (moved == moved % sides).all(axis=0)
            tails.append(np.flatnonzero(inside))
            heads.append(np.ravel_multi_index(moved[:, inside], shape, mode="wrap"))
    ends = np.concatenate(tails), np.concatenate(heads)
    return csr_array((np.full(len(ends[0]), 65536.0), ends))


def cut(graph: csr_array, parts: np.ndarray) -> float:
    """Not the placer's own count, which would be its own judge."""
    tails, heads = graph.nonzero()
    return graph[tails, heads] @ (parts[tails] != parts[heads]) / 2


def ideal_cut(graph: csr_array, shape: tuple[int, ...], size: int) -> float:
    """The least cut of equal rectangular blocks, or 0 if none tile the shape."""
    points = np.indices(shape).reshape(len(shape), -1)
    divisors = [[length for length in range(1, side + 1) if side % length == 0] for side in shape]
    cuts = [
        cut(graph, np.ravel_multi_index(points // np.array(block)[:, None], shape))
        for block in product(*divisors)
        if prod(block) == size
    ]
    return min(cuts, default=0)


def shuffled(graph: csr_array, seed: int) -> csr_array:
    order = np.random.default_rng(seed).permutation(graph.shape[0])
    return graph[order][:, order]


def measure(shape: tuple[int, ...], size: int, shuffles: int) -> tuple[float, float]:
    """The worst ratio and the longest time, or zeros if no blocks tile the shape."""
    ratio = seconds = 0.0
    for diagonals, periodic in product((False, True), repeat=2):
        graph = stencil(shape, diagonals, periodic)
        ideal = ideal_cut(graph, shape, size)
        for seed in range(shuffles if ideal else 0):
            mixed = shuffled(graph, seed)
            start = process_time()
            parts = group(mixed, np.full(prod(shape) // size, size))
            seconds = max(seconds, process_time() - start)
            ratio = max(ratio, cut(mixed, parts) / ideal)
    return ratio, seconds


def main(shuffles: str = "3", *names: str) -> None:
    print(f"{'parts of':10}", *(f"{size:5}" for size in PART_SIZES), "seconds")
    for name in names or SHAPES:
        shape = tuple(map(int, name.split("x")))
        results = {size: measure(shape, size, int(shuffles)) for size in PART_SIZES}
        cells = (f"{ratio:5.3f}" if ratio else "    -" for ratio, _ in results.values())
        print(f"{name:10}", *cells, f"{max(time for _, time in results.values()):7.3f}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

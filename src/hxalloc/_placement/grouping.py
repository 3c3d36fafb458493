"""Group the vertices of a graph into parts of given sizes, with little weight between them.

METIS cuts a grid into halves first, which splits blocks unless each side holds a power of two. So
a grid is tiled instead.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np
from scipy.sparse import csr_array

from hxalloc._placement.bisection import bisect_recursively
from hxalloc._placement.grids import find_grid
from hxalloc._support.arrays import Ints

SHAPES_TRIED = 8
SWAP_ROUNDS = 20
SAMPLE = 2048
WORTHWHILE_GAIN = 0.02


def regrouped(graph: csr_array, parts: Ints) -> Ints:
    """Parts of the same sizes with less weight between them, if there are any."""
    sizes = np.bincount(parts)
    if sizes.max() == 1 or len(sizes) == 1 or not graph.nnz:
        return parts
    return min(parts, group(graph, sizes), key=lambda each: cut(graph, each))


def group(graph: csr_array, sizes: Ints) -> Ints:
    """Each vertex's part, where part p has exactly `sizes[p]` vertices.

    Edges count in both directions. The same input always gives the same parts.
    """
    # METIS checks nothing, and may corrupt memory on one-way edges, loops or weights of zero.
    graph = between(csr_array(graph + graph.T, dtype=np.float64), np.arange(sizes.sum()))
    graph.eliminate_zeros()
    candidates = []
    if (points := find_grid(graph)) is not None:
        tilings = _best_blocks(graph, points, int(np.bincount(sizes).argmax()))
        candidates = [_from_blocks(graph, blocks, sizes) for blocks in tilings]
    if points is None or all(_bisection_may_beat(graph, parts, points) for parts in candidates):
        candidates.append(bisect_recursively(graph, sizes))
    return min((_swap(graph, parts) for parts in candidates), key=lambda parts: cut(graph, parts))


def cut(graph: csr_array, parts: Ints) -> float:
    """The weight of the edges between parts, each counted once."""
    edges = graph.tocoo()
    return float(edges.data[parts[edges.row] != parts[edges.col]].sum() / 2)


def between(graph: csr_array, parts: Ints) -> csr_array:
    """The graph of the parts."""
    edges, count = graph.tocoo(), int(parts.max()) + 1
    one, other = parts[edges.row], parts[edges.col]
    apart = one != other
    return csr_array((edges.data[apart], (one[apart], other[apart])), shape=(count, count))


def _best_blocks(graph: csr_array, points: Ints, size: int) -> Iterator[Ints]:
    """Each vertex's block, for the shapes of this size that cut least.

    One is the best that tiles the grid, and one the best that leaves smaller blocks at its ends.
    """
    sides = (points.max(axis=1) + 1).tolist()
    # Without diagonals, a shape's cut is the sum of those along each axis.
    axes = [between(graph, row) for row in points]

    @cache
    def slicing(axis: int, length: int) -> tuple[float, int]:
        """The least cut of slices this thick, and their offset, which on a ring is free."""
        side = sides[axis]
        slices = (np.arange(side) + np.arange(length)[:, None]) % side // length
        cuts = [cut(axes[axis], each) for each in slices]
        return min(cuts), int(np.argmin(cuts))

    def tile(shape: tuple[int, ...]) -> Ints:
        offsets = [slicing(*each)[1] for each in enumerate(shape)]
        places: Ints = (points.T + offsets) % sides // shape
        return np.asarray(np.ravel_multi_index(tuple(places.T), sides))

    shapes = sorted(_shapes(size, sides), key=lambda s: sum(slicing(*e)[0] for e in enumerate(s)))
    for is_ragged in False, True:
        if alike := [shape for shape in shapes if np.mod(sides, shape).any() == is_ragged]:
            yield min(map(tile, alike[:SHAPES_TRIED]), key=lambda blocks: cut(graph, blocks))


def _shapes(size: int, sides: list[int]) -> Iterator[tuple[int, ...]]:
    if not sides:
        yield from [()] * (size == 1)
        return
    for length in range(1, min(size, sides[0]) + 1):
        if size % length == 0:
            yield from ((length, *rest) for rest in _shapes(size // length, sides[1:]))


def _from_blocks(graph: csr_array, blocks: Ints, sizes: Ints) -> Ints:
    """Whole blocks become parts of their size, and the rest is bisected."""
    counts = np.bincount(blocks)
    whole, fitting = (np.flatnonzero(each == counts.max()) for each in (counts, sizes))
    whole, fitting = whole[: len(fitting)], fitting[: len(whole)]
    numbers, open_sizes = np.full(len(counts), -1), sizes.copy()
    numbers[whole], open_sizes[fitting] = fitting, 0
    parts = numbers[blocks]
    if len(left := np.flatnonzero(parts < 0)):
        parts[left] = bisect_recursively(graph[left][:, left], open_sizes)
    return parts


def _bisection_may_beat(graph: csr_array, parts: Ints, points: Ints) -> bool:
    """Bisection takes seconds on a large grid, so try it on a corner first."""
    if len(parts) <= 4 * SAMPLE:
        return True
    corner = points.max(axis=0).argsort(kind="stable")[:SAMPLE]
    sample = np.flatnonzero(np.isin(parts, parts[corner]))
    inside, parts = graph[sample][:, sample], parts[sample]
    bisected = bisect_recursively(inside, np.bincount(parts))
    return cut(inside, bisected) < (1 - WORTHWHILE_GAIN) * cut(inside, parts)


def _swap(graph: csr_array, parts: Ints) -> Ints:
    """Exchange vertices between pairs of parts while that lowers the cut."""
    vertices, count = np.arange(len(parts)), int(parts.max()) + 1
    for _ in range(SWAP_ROUNDS):
        membership = csr_array((np.ones(len(parts)), (vertices, parts)))
        pull = (graph @ membership).tocoo()
        home = parts[pull.row] == pull.col
        held = np.bincount(pull.row[home], pull.data[home], len(parts))
        gains = pull.data - held[pull.row]
        # A swap pays only if one of its moves does.
        sources, targets = parts[pull.row], pull.col.astype(np.int64)
        pairs = np.minimum(sources, targets) * count + np.maximum(sources, targets)
        moves = np.flatnonzero(~home & np.isin(pairs, pairs[gains > 0]))
        ways = 2 * pairs[moves] + (sources < targets)[moves]
        order = np.lexsort((-gains[moves], ways))
        # Edges go both ways, so the best move of each way is next to that of the way back.
        best = moves[order[np.unique(ways[order], return_index=True)[1]]].reshape(-1, 2)
        if not len(best):
            break
        movers = pull.row[best]
        profits = gains[best].sum(axis=1) - 2 * graph[movers[:, 0], movers[:, 1]]
        # Swaps between different parts do not change each other's profit.
        busy: set[int] = set()
        for one, other in movers[np.argsort(-profits, kind="stable")[: (profits > 0).sum()]]:
            if parts[one] not in busy and parts[other] not in busy:
                parts[one], parts[other] = parts[other], parts[one]
                busy.update((parts[one], parts[other]))
        if not busy:
            break
    return parts

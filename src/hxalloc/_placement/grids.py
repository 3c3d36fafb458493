"""Recognise a stencil's grid, however its ranks are numbered, and cut it into blocks.

METIS cuts a grid into halves first, which splits blocks unless each side holds a power of two.
"""

from collections.abc import Iterator
from functools import cache
from math import prod

import numpy as np
from scipy.sparse import csr_array, eye_array
from scipy.sparse.csgraph import connected_components, dijkstra

from hxalloc._support.arrays import Flags, Ints

HEAVY_SHARES = (0, 0.02, 0.3)
"""Edges below such a share of the heaviest may be other traffic, as of collectives."""
MOST_AXES = 8
MOST_NEIGHBOURS = 80  # four dimensions with diagonals
SHAPES_TRIED = 8


def find_grid(graph: csr_array) -> Ints | None:
    """The vertices' coordinates, a row for each axis, if the heavy edges form a grid or torus."""
    edges, tried = graph.tocoo(), {0}
    for share in HEAVY_SHARES:
        heavy = edges.data >= share * edges.data.max(initial=0)
        if (count := int(heavy.sum())) in tried or count > MOST_NEIGHBOURS * graph.shape[0]:
            continue
        tried.add(count)
        links = _only(graph, heavy)
        if np.diff(links.indptr).max() > MOST_NEIGHBOURS or connected_components(links)[0] > 1:
            continue
        for locate in _by_faces, _by_diagonals:
            if (points := locate(links)) is not None:
                return points
    return None


def best_blocks(graph: csr_array, points: Ints, size: int) -> Iterator[Ints]:
    """Each vertex's block, for the shapes of this size that cut least.

    One is the best that tiles the grid, and one the best that leaves smaller blocks at its ends.
    """
    edges, sides = graph.tocoo(), (points.max(axis=1) + 1).tolist()

    def cut(blocks: Ints) -> float:
        return float(edges.data[blocks[edges.row] != blocks[edges.col]].sum())

    # Without diagonals, a shape's cut is the sum of those along each axis.
    axes = [csr_array((edges.data, (row[edges.row], row[edges.col]))).tocoo() for row in points]

    @cache
    def slicing(axis: int, length: int) -> tuple[float, int]:
        """The least cut of slices this thick, and their offset, which on a ring is free."""
        side, between = sides[axis], axes[axis]
        slices = (np.arange(side) + np.arange(length)[:, None]) % side // length
        cuts = [between.data[each[between.row] != each[between.col]].sum() for each in slices]
        return float(min(cuts)), int(np.argmin(cuts))

    def tile(shape: tuple[int, ...]) -> Ints:
        offsets = [slicing(*each)[1] for each in enumerate(shape)]
        places: Ints = (points.T + offsets) % sides // shape
        return np.asarray(np.ravel_multi_index(tuple(places.T), sides))

    shapes = sorted(_shapes(size, sides), key=lambda s: sum(slicing(*e)[0] for e in enumerate(s)))
    for is_ragged in False, True:
        if alike := [shape for shape in shapes if np.mod(sides, shape).any() == is_ragged]:
            yield min(map(tile, alike[:SHAPES_TRIED]), key=cut)


def _shapes(size: int, sides: list[int]) -> Iterator[tuple[int, ...]]:
    if not sides:
        yield from [()] * (size == 1)
        return
    for length in range(1, min(size, sides[0]) + 1):
        if size % length == 0:
            yield from ((length, *rest) for rest in _shapes(size // length, sides[1:]))


def _by_faces(links: csr_array) -> Ints | None:
    """Walk each axis from a corner. A vertex's coordinate is that of the nearest on the axis."""

    def around(vertex: int) -> set[int]:
        return set(links.indices[links.indptr[vertex] : links.indptr[vertex + 1]].tolist())

    corner = int(np.diff(links.indptr).argmin())
    axes: list[list[int]] = []
    walked = {corner}
    for first in sorted(around(corner)):
        if first in walked:
            continue
        axis = [corner]
        ahead = [first]
        while ahead:
            axis.append(min(ahead))
            walked.add(axis[-1])
            # A turn has a second way round its square, and a step straight on has none.
            behind = around(axis[-2])
            ahead = [v for v in around(axis[-1]) - walked if len(around(v) & behind) == 1]
        axes.append(axis)
    sides = [len(axis) for axis in axes]
    if prod(sides) != links.shape[0] or not 0 < len(axes) <= MOST_AXES:
        return None
    points = np.empty((len(axes), links.shape[0]), np.int64)
    for row, axis in zip(points, axes, strict=True):
        *_, nearest = dijkstra(links, indices=axis, min_only=True, return_predecessors=True)
        if (nearest < 0).any():
            return None
        row[axis] = np.arange(len(axis))
        row[:] = row[nearest]
    is_grid = len(np.unique(np.ravel_multi_index(tuple(points), sides))) == links.shape[0]
    return points if is_grid else None


def _by_diagonals(links: csr_array) -> Ints | None:
    """Tell faces from diagonals by the overlap of their ends' neighbourhoods.

    Its cosine is a product over the axes that an edge moves along: of 2/3 for an inner step, more
    for a step to the rim, and 1 along an axis so short that all on it are neighbours.
    """
    closed = links + eye_array(links.shape[0])
    shared = csr_array((closed @ closed).multiply(links))
    edges, degrees = shared.tocoo(), closed.sum(axis=1)
    square, full = edges.data**2, degrees[edges.row] * degrees[edges.col]
    count, twins = connected_components(_only(shared, square == full))
    if np.ptp(np.bincount(twins)):
        return None
    # Two steps to the rim make 2/3 as well.
    to_rim = _only(shared, (9 * square > 4 * full) & (square < full))
    inner = _only(shared, 9 * square == 4 * full)
    faces = csr_array((to_rim + inner - inner.multiply(to_rim @ to_rim)) > 0, dtype=np.float64)
    members = twins.argsort(kind="stable").reshape(count, -1)
    points = _by_faces(faces[members[:, 0]][:, members[:, 0]])
    if points is None:
        return None
    return np.vstack([points[:, twins], members.ravel().argsort() % members.shape[1]])


def _only(graph: csr_array, kept: Flags) -> csr_array:
    """Ones for some of the edges."""
    edges = graph.tocoo()
    ends = edges.row[kept].astype(np.int32), edges.col[kept].astype(np.int32)
    return csr_array((np.ones(len(ends[0])), ends), shape=graph.shape)

"""Recognise a stencil's grid, however its ranks are numbered."""

from math import prod

import numpy as np
from scipy.sparse import csr_array, eye_array
from scipy.sparse.csgraph import connected_components, dijkstra

from hxalloc._support.arrays import Flags, Ints

HEAVY_SHARES = (0, 0.02, 0.3)
"""Edges below such a share of the heaviest may be other traffic, as of collectives."""
MOST_AXES = 8
MOST_NEIGHBOURS = 80  # four dimensions with diagonals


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

"""Parts of exact sizes from the top down, by recursive bisection."""

from importlib.util import find_spec
from threading import Lock

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import reverse_cuthill_mckee

from hxalloc._support.arrays import Flags, Floats, Ints

ATTEMPTS = 4
MANY_PARTS = 2048
"""Past this, each cut is tried only once."""
HAS_METIS = find_spec("pymetis") is not None
"""It has no wheel for Linux on Arm."""
_SMOOTHING_STEPS = (64, 8, 4, 2)
# METIS seeds and draws from the C library's one generator.
_METIS_LOCK = Lock()


def bisect_recursively(graph: csr_array, sizes: Ints) -> Ints:
    """Each vertex's part, where part p has `sizes[p]` vertices, which may be none."""
    parts = np.empty(graph.shape[0], dtype=np.int64)
    attempts = ATTEMPTS if np.count_nonzero(sizes) <= MANY_PARTS else 1

    # Plain arrays, because slicing a sparse matrix costs more than METIS does on small graphs.
    def divide(vertices: Ints, tails: Ints, heads: Ints, weights: Floats, numbers: Ints) -> None:
        if len(numbers) == 1 or len(vertices) == 2 or not len(weights):
            parts[vertices] = np.repeat(numbers, sizes[numbers])
            return
        lower, upper = numbers[: len(numbers) // 2], numbers[len(numbers) // 2 :]
        cut = tails, heads, weights, len(vertices), int(sizes[upper].sum())
        in_upper = _bisect(*cut, attempts) if HAS_METIS else _bisect_by_order(*cut)
        for inside, half in (~in_upper, lower), (in_upper, upper):
            kept = inside[tails] & inside[heads]
            index = np.cumsum(inside) - 1
            divide(vertices[inside], index[tails[kept]], index[heads[kept]], weights[kept], half)

    edges = graph.tocoo()
    tails, heads = edges.row.astype(np.int64), edges.col.astype(np.int64)
    divide(np.arange(len(parts)), tails, heads, edges.data, np.flatnonzero(sizes))
    return parts


def _bisect_by_order(tails: Ints, heads: Ints, weights: Floats, count: int, wanted: int) -> Flags:
    """Lay the vertices on a line, let each drift towards its neighbours, and cut the line."""
    graph = csr_array((weights / weights.max(), (tails, heads)), shape=(count, count))
    places = reverse_cuthill_mckee(graph, symmetric_mode=True).argsort().astype(float)
    degrees = graph.sum(axis=1) + np.finfo(float).tiny
    for steps in _SMOOTHING_STEPS:  # from a cut, the drift moves it to where few edges are
        for _ in range(steps):
            places = (places + graph @ places / degrees) / 2
            places -= places.mean()
        places = (places.argsort(kind="stable").argsort() >= wanted).astype(float)
    return np.asarray(places == 0)


def _bisect(
    tails: Ints, heads: Ints, weights: Floats, count: int, wanted: int, attempts: int
) -> Flags:
    """Choose exactly `wanted` of `count` vertices, given the edges sorted by tail."""
    import pymetis

    integer = pymetis.zero_copy_dtype()
    starts = np.searchsorted(tails, np.arange(count + 1))
    # No sum may overflow. Light edges round up, and regain their detail in lighter subgraphs.
    scaled = np.ceil(weights / weights.sum() * (np.iinfo(integer).max >> 4))
    with _METIS_LOCK:
        _, sides = pymetis.part_graph(
            2,
            pymetis.CSRAdjacency(starts.astype(integer), heads.astype(integer)),
            eweights=scaled.astype(integer),
            tpwgts=[1 - wanted / count, wanted / count],
            recursive=True,
            options=pymetis.Options(ncuts=attempts, seed=0),
        )
    chosen = np.array(sides, dtype=np.bool_)

    # METIS only comes close to the sizes, so move the vertices that cost least.
    if excess := int(chosen.sum()) - wanted:
        crowded = chosen == (excess > 0)
        pulls = np.bincount(tails, np.where(crowded[heads], -weights, weights), count)
        gains: Floats = np.where(crowded, pulls, -np.inf)
        for _ in range(abs(excess)):
            vertex = gains.argmax()
            chosen[vertex] = not chosen[vertex]
            row = slice(starts[vertex], starts[vertex + 1])
            gains[heads[row]] += 2 * weights[row]
            gains[vertex] = -np.inf
    return chosen

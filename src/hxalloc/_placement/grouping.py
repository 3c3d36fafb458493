"""Group the vertices of a graph into parts of given sizes, with little weight between them."""

import numpy as np
from scipy.sparse import csr_array

from hxalloc._arrays import Ints
from hxalloc._placement.bisection import bisect_recursively
from hxalloc._placement.clusters import cluster

SWAP_ROUNDS = 20


def group(graph: csr_array, sizes: Ints) -> Ints:
    """Each vertex's part, where part p has exactly `sizes[p]` vertices.

    The graph is symmetric and has no diagonal. Parts with near numbers are near in the graph.
    """
    if (sizes < 1).any() or graph.shape != (sizes.sum(), sizes.sum()):
        raise ValueError("sizes must be positive and add up to the number of vertices")
    if not (np.isfinite(graph.data) & (graph.data >= 0)).all():
        raise ValueError("weights must be finite and not negative")
    # METIS checks nothing, and may corrupt memory on one-way edges, loops or weights of zero.
    graph = _between_parts(csr_array(graph + graph.T, dtype=np.float64))
    # Bisection suits irregular traffic, but on regular traffic its early cuts split blocks.
    candidates = [bisect_recursively(graph, sizes)]
    if graph.nnz and len(sizes) > 1 and (steps := _steps(int(np.bincount(sizes).argmax()))):
        candidates.append(_merge_upward(graph, sizes, steps))
    return min((_swap(graph, parts) for parts in candidates), key=lambda parts: cut(graph, parts))


def cut(graph: csr_array, parts: Ints) -> float:
    """The weight of the edges between parts, each counted once."""
    edges = graph.tocoo()
    return float(edges.data[parts[edges.row] != parts[edges.col]].sum() / 2)


def _between_parts(graph: csr_array) -> csr_array:
    edges = graph.tocoo()
    kept = (edges.row != edges.col) & (edges.data > 0)
    return csr_array((edges.data[kept], (edges.row[kept], edges.col[kept])), shape=graph.shape)


def _steps(size: int) -> list[int]:
    """The small prime factors of a size. Doubling comes last too, as it evens out a shape."""
    factors = []
    for prime in 2, 3, 5, 7:
        while size % prime == 0:
            factors.append(prime)
            size //= prime
    return factors[:1] + factors[:0:-1]


def _membership(vertices: Ints, owners: Ints, shape: tuple[int, int]) -> csr_array:
    return csr_array((np.ones(len(vertices)), (vertices, owners)), shape=shape)


def _merge_upward(graph: csr_array, sizes: Ints, steps: list[int]) -> Ints:
    """Merge vertices into clusters of `steps[0]`, those into clusters of `steps[1]`, and so on."""
    if not steps:
        return bisect_recursively(graph, sizes)
    step, *later = steps
    whole, spare = np.divmod(sizes, step)
    count = int(whole.sum())
    members = cluster(graph, step, count).ravel()
    owners = np.arange(count).repeat(step)
    merge = _membership(members, owners, (graph.shape[0], count))
    coarse = csr_array(merge.T @ graph @ merge)
    parts = np.full(graph.shape[0], -1)
    # Rounding may leave the sums a little asymmetric.
    parts[members] = _merge_upward(_between_parts(coarse + coarse.T), whole, later)[owners]
    if spare.any():
        left = np.flatnonzero(parts < 0)
        parts[left] = bisect_recursively(graph[left][:, left], spare)
    return parts


def _swap(graph: csr_array, parts: Ints) -> Ints:
    """Exchange vertices between pairs of parts while that lowers the cut."""
    vertices, count = np.arange(len(parts)), int(parts.max()) + 1
    for _ in range(SWAP_ROUNDS):
        pull = (graph @ _membership(vertices, parts, (len(parts), count))).tocoo()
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

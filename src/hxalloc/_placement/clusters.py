"""Small clusters of equal size from the bottom up, each lined up with those beside it.

Where many edges weigh the same, clusters that break the ties at random fit together badly.
Clusters that lie side by side are joined by heavy edges, which the next round can hide.
"""

from collections import Counter, deque
from heapq import heapify, heappop, heappush
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

from hxalloc._arrays import Floats, Ints

NEARLY = 0.75
MOST_BONDS = 32


def cluster(graph: csr_array, size: int, count: int) -> Ints:
    """The vertices of `count` disjoint clusters, as rows of `size`."""
    # Clusters form along heavy edges, but line up across light ones too.
    bonded = _closest(_nearly_best(graph, graph.data, NEARLY))
    beside = _closest(_nearly_best(graph, graph.data, 0))
    free = set(range(len(bonded)))
    open_bonds = [len(others) for others in bonded]
    # Clusters start beside others if they can, in the tightest corner, so as to leave no gaps.
    seeds = [(MOST_BONDS + (left or np.inf), vertex) for vertex, left in enumerate(open_bonds)]
    heapify(seeds)
    clusters: list[list[int]] = []
    models: deque[list[int]] = deque()

    def rim(members: list[int]) -> list[int]:
        return [other for vertex in members for other in bonded[vertex] if other in free]

    def add(members: list[int]) -> None:
        free.difference_update(members)
        clusters.append(members)
        models.append(members)
        for other in rim(members):
            open_bonds[other] -= 1
            if open_bonds[other]:
                heappush(seeds, (open_bonds[other], other))

    def copy_beside(model: list[int], first: int) -> None:
        members = [first]
        for vertex in model[1:]:
            fitting = set(rim(members)).intersection(beside[vertex]).difference(members)
            if not fitting:
                return
            members.append(min(fitting))
        add(members)

    def grow(members: list[int]) -> None:
        while len(members) < size:
            free.difference_update(members)
            if near := Counter(rim(members)):
                # Straight on and away from other clusters, which leaves the widest flanks.
                behind = {v for member in members for v in bonded[member]} - near.keys()
                flanks = {v for taken in behind for v in bonded[taken]}.difference(members)
                ranked = ((-near[v], len(flanks.intersection(bonded[v])), v) for v in near)
                members.append(min(ranked)[-1])
            else:
                members.append(_heaviest_neighbour(graph, members, free))
        add(members)

    while len(clusters) < count:
        if models:
            model = models.popleft()
            for first in beside[model[0]]:
                if first in free:
                    copy_beside(model, first)
        elif (seed := heappop(seeds)[1]) in free:
            grow([seed])
    return np.array(clusters[:count], dtype=np.int64)


def _heaviest_neighbour(graph: csr_array, members: list[int], free: set[int]) -> int:
    """The free vertex most tied to the members, or any if none is."""
    pull: dict[int, float] = {}
    for vertex in members:
        row = slice(graph.indptr[vertex], graph.indptr[vertex + 1])
        for other, weight in zip(
            graph.indices[row].tolist(), graph.data[row].tolist(), strict=True
        ):
            if other in free:
                pull[other] = pull.get(other, 0) + weight
    return max(pull, key=pull.__getitem__) if pull else free.pop()


def _closest(links: csr_array) -> list[list[int]]:
    """For each vertex, the neighbours with which it shares most others."""
    shared = csr_array((links @ links).multiply(links) + 2 * links)
    degrees = np.diff(shared.indptr)
    larger = np.maximum(np.repeat(degrees, degrees), degrees[shared.indices])
    closest = _nearly_best(shared, shared.data / (larger + 1), NEARLY)
    return [closest.indices[start:end].tolist() for start, end in pairwise(closest.indptr.tolist())]


def _nearly_best(graph: csr_array, scores: Floats, share: float) -> csr_array:
    """Ones for the edges that reach a share of the best score at both ends, but only so many."""
    edges = graph.tocoo()
    best = np.zeros(graph.shape[0])
    np.maximum.at(best, edges.row, scores)
    good = scores >= share * best[edges.row]
    tails, heads = edges.row[good], edges.col[good]
    heads = heads[np.lexsort((-scores[good], tails))]
    kept = np.arange(len(tails)) - np.searchsorted(tails, tails) < MOST_BONDS
    chosen = csr_array((np.ones(kept.sum()), (tails[kept], heads[kept])), shape=graph.shape)
    return csr_array(chosen.multiply(chosen.T))

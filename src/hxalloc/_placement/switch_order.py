"""Which group of ranks goes on which switch, so that the heaviest traffic has the fewest hops."""

import numpy as np
from scipy.sparse import csr_array

from hxalloc._network.fabric import Fabric
from hxalloc._support.arrays import Ints

_MOST_SWITCHES = 4096
_MOST_WORK = 100_000_000
"""In table entries, so that the answer does not depend on the clock. About two seconds."""


def order_switches(
    fabric: Fabric, switches: Ints, graph: "csr_array[np.float64]", sizes: Ints
) -> Ints:
    """For each group, its place among the `switches`. Groups of one size swap while that pays."""
    count, seats = len(switches), np.arange(len(switches))
    if count > _MOST_SWITCHES or not graph.nnz:
        return seats
    hops, edges = fabric.hops(switches[:, None], switches), graph.tocoo()
    idle = 0
    for turn in range(_MOST_WORK // (count * (graph.nnz // count + 1) + 4 * graph.nnz)):
        mover = turn % count
        row = slice(graph.indptr[mover], graph.indptr[mover + 1])
        partners, weights = graph.indices[row], graph.data[row]
        to_movers_seat = hops[seats[mover], seats]
        now = np.bincount(edges.row, edges.data * hops[seats[edges.row], seats[edges.col]], count)
        change = (
            (weights @ hops[seats[partners]])[seats] - now[mover] + graph @ to_movers_seat - now
        )
        change[partners] += 2 * weights * to_movers_seat[partners]  # the two stay as far apart
        change[sizes != sizes[mover]] = 0
        other = int(change.argmin())
        if change[other] < -1e-9 * now[mover]:
            seats[[mover, other]], idle = seats[[other, mover]], 0
        elif (idle := idle + 1) == count:
            break
    return seats

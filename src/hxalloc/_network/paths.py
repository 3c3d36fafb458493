"""Searches over a table of ports, which gives the switch behind each port of each switch."""

import numpy as np
from numpy.typing import NDArray

from hxalloc._support.arrays import Ints
from hxalloc._support.errors import InputError

Peers = NDArray[np.int32]
Hops = NDArray[np.uint8]

NO_PEER = -1
UNREACHABLE = 255
MAX_DISTANCE = 250
MAX_SWITCHES = 1 << 14
"""Of a fabric whose distances are kept as a table, which then takes 256 MiB."""

_ORIGINS_AT_ONCE = 1024


def hops_from(peers: Peers, origins: Ints) -> Hops:
    """Shortest distances, with a row for each switch and a column for each origin."""
    table = np.empty((len(peers), len(origins)), np.uint8)
    for start in range(0, len(origins), _ORIGINS_AT_ONCE):
        some = slice(start, start + _ORIGINS_AT_ONCE)
        table[:, some] = _search(peers, origins[some])
    return table


def _search(peers: Peers, origins: Ints) -> Hops:
    """Breadth first, with a bit for each origin: 0.2 s for all pairs of 16x16x16."""
    # NO_PEER indexes the extra last row, which nothing reaches.
    start = np.zeros((len(peers) + 1, len(origins)), bool)
    start[origins, np.arange(len(origins))] = True
    reached = np.packbits(start, axis=1)
    hops = np.zeros((len(peers), len(origins)), np.uint8)
    for _ in range(MAX_DISTANCE + 1):
        before = reached[:-1].copy()
        is_further = np.unpackbits(~before, axis=1, count=len(origins))
        hops += is_further
        grown = before.copy()
        for port in peers.T:
            grown |= reached[port]
        if np.array_equal(grown, before):
            hops[is_further.view(bool)] = UNREACHABLE
            return hops
        reached[:-1] = grown
    raise InputError(
        f"some switches are past the limit of {MAX_DISTANCE} hops apart; add cables between them"
    )


def islands(peers: Peers) -> Ints:
    """For each switch, the lowest one that it can reach."""
    lowest = np.arange(len(peers))
    neighbours = np.where(peers == NO_PEER, lowest[:, None], peers)
    while ((nearer := lowest[np.minimum(lowest, lowest[neighbours].min(axis=1))]) != lowest).any():
        lowest = nearer
    return lowest


def spare_cables(switches: int, cables: Ints) -> Ints:
    """The rows that can all go without cutting any switch off. Later rows are kept first."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import minimum_spanning_tree

    pairs, rows_after = np.unique(cables[::-1], axis=0, return_index=True)
    weights = coo_array((rows_after + 1, pairs.T.astype(np.int32)), shape=(switches, switches))
    return np.delete(cables, -minimum_spanning_tree(weights).data.astype(int), axis=0)

"""Placements that are worth a trial: ranks that talk come together, or spread over the links."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator
from scipy.sparse import csr_array

from hxalloc._network.fabric import Fabric
from hxalloc._placement.grouping import between, regrouped
from hxalloc._placement.load_model import LoadModel
from hxalloc._placement.search import improve
from hxalloc._support.arrays import Ints, distinct

_SEARCHED = 3
_MOST_SWITCHES = 4096
_MOST_WORK = 100_000_000
"""Of ordering them, in table entries. About two seconds."""


def numbered(values: Ints) -> Ints:
    """Each value's place among the distinct ones, in the order of their first appearance."""
    _, firsts, which = np.unique(values, return_index=True, return_inverse=True)
    return firsts.argsort().argsort()[which]


def plain_orders(
    fabric: Fabric, choices: list[Ints], graph: csr_array, rng: Generator
) -> Iterator[Ints]:
    """Orders of each choice of endpoints, for the nodes between which `graph` has the traffic."""
    grouped: dict[bytes, Ints] = {}
    for endpoints in choices:
        yield endpoints
        homes = numbered(fabric.switch_of(endpoints))
        sizes, in_turn = np.bincount(homes), endpoints[homes.argsort(kind="stable")]
        if len(sizes) == 1:
            continue
        yield in_turn
        if sizes.tobytes() not in grouped:
            grouped[sizes.tobytes()] = regrouped(graph, np.sort(homes))
        groups, switches = grouped[sizes.tobytes()], distinct(fabric.switch_of(endpoints))
        near = _order_switches(fabric, switches, between(graph, groups), sizes)
        for switch_of_node in (groups, near[groups]):
            yield in_turn[switch_of_node.argsort(kind="stable").argsort()]
        offsets = np.arange(len(in_turn)) - (sizes.cumsum() - sizes).repeat(sizes)
        yield in_turn[offsets.argsort(kind="stable")]  # dealt over the switches
        yield rng.permutation(endpoints)


def _order_switches(fabric: Fabric, switches: Ints, graph: csr_array, sizes: Ints) -> Ints:
    """For each group, its place among the `switches`, so that heavy traffic has the fewest hops.

    Groups of one size swap while that pays.
    """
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


def searched(
    model: LoadModel, starts: list[Ints], free: Ints, work: float, rng: Generator
) -> Iterator[Ints]:
    """What the load model makes of the most promising starts."""
    by_strain = {model.strain(each): each for each in starts[::-1]}
    promising, half = sorted(by_strain)[:_SEARCHED], model.forwarding.nodes.half_switch
    for seats in map(by_strain.__getitem__, promising):
        for part in (0, 0) if model.forwarding.deroutes else (0, half, 1, 0):
            seats = improve(model, seats, free, work / len(promising) / 4, rng, part)
        yield seats

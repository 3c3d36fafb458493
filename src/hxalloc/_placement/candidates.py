"""Placements that are worth a trial: ranks that talk come together, or spread over the links."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator
from scipy.sparse import csr_array

from hxalloc._network.fabric import Fabric
from hxalloc._placement.grouping import group
from hxalloc._placement.load_model import LoadModel
from hxalloc._placement.search import Blocks, improve
from hxalloc._placement.switch_order import order_switches
from hxalloc._support.arrays import Ints, distinct

_SEARCHED = 3


def numbered(values: Ints) -> Ints:
    """Each value's place among the distinct ones, in the order of their first appearance."""
    _, firsts, which = np.unique(values, return_index=True, return_inverse=True)
    return firsts.argsort().argsort()[which]


def regrouped(graph: "csr_array[np.float64]", parts: Ints) -> Ints:
    """Parts of the same sizes with less traffic between them, if there are any."""
    sizes = np.bincount(parts)
    if sizes.max() == 1 or len(sizes) == 1 or not graph.nnz:
        return parts
    return min(parts, group(graph, sizes), key=lambda each: between(graph, each).sum())


def between(graph: "csr_array[np.float64]", parts: Ints) -> "csr_array[np.float64]":
    """The traffic between parts."""
    edges, count = graph.tocoo(), int(parts.max()) + 1
    one, other = parts[edges.row], parts[edges.col]
    apart = one != other
    return csr_array((edges.data[apart], (one[apart], other[apart])), shape=(count, count))


def plain_orders(
    fabric: Fabric, choices: list[Ints], graph: "csr_array[np.float64]", rng: Generator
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
        near = order_switches(fabric, switches, between(graph, groups), sizes)
        for switch_of_node in (groups, near[groups]):
            yield in_turn[switch_of_node.argsort(kind="stable").argsort()]
        offsets = np.arange(len(in_turn)) - (sizes.cumsum() - sizes).repeat(sizes)
        yield in_turn[offsets.argsort(kind="stable")]
        yield rng.permutation(endpoints)


def searched(
    model: LoadModel,
    fabric: Fabric,
    starts: list[Ints],
    switches: Blocks,
    work: float,
    rng: Generator,
) -> list[Ints]:
    """What the load model makes of the most promising starts."""
    by_strain = {model.strain(each): each for each in starts[::-1]}
    promising, found = sorted(by_strain)[:_SEARCHED], []
    half = -(-model.table.nodes.per_switch // 2)
    for seats in map(by_strain.__getitem__, promising):
        for most in (0, 0) if model.deroutes else (0, half, 1, 0):
            blocks = Blocks.of_parts(seats, fabric.switch_of(seats), most) if most else switches
            seats = improve(model, seats, blocks, work / len(promising) / 4, rng)
        found.append(seats)
    return found

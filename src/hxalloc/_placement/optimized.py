"""The `optimized` mapping: ranks that talk share a node, then a switch, then a short route."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from hxalloc._arrays import Ints, distinct
from hxalloc._metrics.volume import carried
from hxalloc._network.fabric import Fabric
from hxalloc._network.machine import Machine
from hxalloc._placement.grouping import group
from hxalloc._placement.judge import Judge
from hxalloc._placement.ranks import Ranks
from hxalloc._placement.switch_order import order_switches

KEPT_LINEAR = "no order that was tried beats the linear mapping, so it is kept"
_CLEAR_TIME = 0.99
_CLEAR_BYTES = 0.95
_LARGE_JOB = 4096
"""With more ranks, an order that halves the traffic is taken without a trial."""


def optimize(machine: Machine, linear: Ints, job: Ranks, seed: int) -> tuple[Ints, str]:
    """The endpoint of each rank, and a remark if `linear` could not be beaten."""
    fabric = machine.topology
    found = {each.tobytes(): each for each in _orders(fabric, linear, job)}
    orders = [each for each in found.values() if not np.array_equal(each, linear)]
    if not orders:
        return linear, KEPT_LINEAR
    before = np.maximum(carried(fabric, linear, job.volumes), 1)
    shares = [carried(fabric, each, job.volumes) / before for each in orders]
    lightest = min(range(len(orders)), key=lambda index: tuple(shares[index]))
    is_lighter = [share.max() <= 1 and share.min() <= _CLEAR_BYTES for share in shares]
    judge = Judge(machine, job.script, seed)
    if (job.ranks > _LARGE_JOB and shares[lightest][1] <= 0.5) or not judge.can_time(linear):
        return (orders[lightest], "") if is_lighter[lightest] else (linear, KEPT_LINEAR)

    baseline = judge.cycles(linear)
    winners = [
        (cycles, index)
        for index, cycles in enumerate(map(judge.cycles, orders))
        if cycles < _CLEAR_TIME * baseline or (cycles <= baseline and is_lighter[index])
    ]
    return (orders[min(winners)[1]], "") if winners else (linear, KEPT_LINEAR)


def _orders(fabric: Fabric, linear: Ints, job: Ranks) -> Iterator[Ints]:
    """They all put the same ranks together on a node."""
    graph, nodes = job.volumes.graph(), distinct(linear)
    node_of_rank = _regrouped(graph, _numbered(linear))
    switches = fabric.switch_of(nodes)
    yield nodes[node_of_rank]

    graph = _merged(graph, node_of_rank)
    # Nodes with fewer ranks may move too: a node is full at `ranks_per_node`, wherever it is.
    switch_of_node = _regrouped(graph, homes := _numbered(switches))
    seats = order_switches(
        fabric, distinct(switches), _merged(graph, switch_of_node), np.bincount(homes)
    )
    for chosen in (switch_of_node, seats[switch_of_node]):
        moved = np.empty_like(nodes)
        moved[chosen.argsort(kind="stable")] = nodes[homes.argsort(kind="stable")]
        yield moved[node_of_rank]


def _numbered(values: Ints) -> Ints:
    """Each value's place among the distinct ones, in the order of their first appearance."""
    _, firsts, which = np.unique(values, return_index=True, return_inverse=True)
    return firsts.argsort().argsort()[which]


def _regrouped(graph: "csr_array[np.float64]", parts: Ints) -> Ints:
    """Parts of the same sizes with less traffic between them, if there are any."""
    sizes = np.bincount(parts)
    if sizes.max() == 1 or len(sizes) == 1 or not graph.nnz:
        return parts
    return min(parts, group(graph, sizes), key=lambda each: _merged(graph, each).sum())


def _merged(graph: "csr_array[np.float64]", parts: Ints) -> "csr_array[np.float64]":
    """The traffic between parts."""
    edges, count = graph.tocoo(), int(parts.max()) + 1
    one, other = parts[edges.row], parts[edges.col]
    apart = one != other
    return csr_array((edges.data[apart], (one[apart], other[apart])), shape=(count, count))

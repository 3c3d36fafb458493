"""A better order for ranks that a launcher has already dealt out to nodes.

Every node keeps its number of ranks. Rank 0 keeps its node too, since PyTorch, JAX and many job
scripts look for it on the job's first.
"""

from typing import Any

import numpy as np

from hxalloc._network.fabric import Fabric
from hxalloc._network.machine import Machine
from hxalloc._placement.balanced import balanced
from hxalloc._placement.common_workloads import common_model
from hxalloc._placement.link_table import Forwarding
from hxalloc._placement.ranks import Ranks, script_for, usual_ranks_per_node
from hxalloc._support.arrays import Ints, distinct
from hxalloc._support.errors import InputError
from hxalloc._support.seeds import Stream, generator
from hxalloc._workloads.given import own_ranks, workload_name, workload_table

_SEED = 1


def reorder(machine: Machine, usual: Ints) -> Ints:
    """The endpoint of each rank, given its `usual` one: node after node, as `balanced` has them."""
    nodes = distinct(usual)
    best = balanced(machine, nodes, len(nodes))
    if best[0] != usual[0]:
        orders = _starting_at(machine.topology, best, usual[0])
        model = common_model(Forwarding.of(machine), [nodes], np.sort(nodes))
        if model is None:
            return _filled(orders[0], usual)
        best = min([nodes, *orders], key=model.against(nodes).rate)
    return _filled(best, usual)


def reorder_for(
    machine: Machine,
    usual: Ints,
    given: Any,
    packets: int | None,
    size: str | None,
    together: bool | None = None,
) -> tuple[Ints, str, float | None, str | None]:
    """The same for a workload, with its name and, if that can be predicted, the speed-up and model.

    With `together`, each node's ranks are consecutive. For a workload on GPUs, a node's only task
    is taken for a launcher such as torchrun, which starts all that node's ranks.
    """
    from hxalloc._placement.judge import Judge
    from hxalloc._placement.optimized import optimize

    workload = workload_table(given, len(usual), packets, size)
    own, per_task = own_ranks(given, size), 1
    if workload.on_gpus and len(distinct(usual)) == len(usual):
        per_task = max(own // len(usual), 1) if own else usual_ranks_per_node(machine, workload)
        usual, together = usual.repeat(per_task), True
    if own not in (None, len(usual)):
        raise InputError(f"the workload has {own:,} ranks, not {len(usual):,}; start that many")
    name, most = workload_name(given, workload), int(np.bincount(usual).max())
    script = script_for(machine, workload, len(usual), most, generator(_SEED, Stream.PATTERN))
    judge, start = Judge(machine, script, _SEED), reorder(machine, usual)
    job = Ranks(script, most, together)
    found, _ = optimize(judge, start, job)
    orders = [
        _filled(distinct(order), usual) if job.stay_together else order
        for refilled in _with_counts_of(usual, found)
        for order in _starting_at(machine.topology, refilled, usual[0])
    ]
    speedups = [
        (prediction.speedup, order)
        for order in [usual, start, *orders]
        for prediction in judge.predict(name, order, usual)
    ]
    speedup, best = max(speedups, key=lambda each: each[0], default=(None, orders[0]))
    return best[::per_task], name, speedup, judge.trial.model if judge.trial else None


def _filled(nodes: Ints, usual: Ints) -> Ints:
    return nodes.repeat(np.bincount(usual)[nodes])


def _with_counts_of(usual: Ints, order: Ints) -> list[Ints]:
    """Orders like this one in which each node has its usual number of ranks.

    Either the borders between nodes shift, or just the ranks move that a node has too many.
    """
    nodes, wanted = distinct(order), np.bincount(usual)
    turn = np.zeros(len(wanted), np.int64)
    turn[nodes] = np.arange(len(nodes))
    by_node = turn[order].argsort(kind="stable")
    shifted = np.empty_like(order)
    shifted[by_node] = _filled(nodes, usual)
    turns, moved = turn[order[by_node]], order.copy()
    is_surplus = np.arange(len(order)) - turns.searchsorted(turns) >= wanted[order[by_node]]
    moved[by_node[is_surplus]] = nodes.repeat((wanted - np.bincount(order))[nodes].clip(0))
    return [shifted, moved]


def _starting_at(fabric: Fabric, order: Ints, first: int) -> list[Ints]:
    """Orders like this one that have rank 0 on the endpoint `first`.

    A rotation changes nothing for rings and all-to-alls, nor an exclusive or for butterflies.
    Exchanging two switches' ranks, or two nodes', disturbs other traffic the least.
    """
    if order[0] == first:
        return [order]
    ranks, rank = np.arange(len(order)), int((order == first).argmax())
    orders = [
        np.roll(order, -rank),
        order[np.where(ranks ^ rank < len(order), ranks ^ rank, ranks)],
    ]
    for homes in (fabric.switch_of(order), order):
        if homes[0] != homes[rank]:
            one, other = np.flatnonzero(homes == homes[0]), np.flatnonzero(homes == homes[rank])
            one, other = (
                each[(order[each] != node).argsort(kind="stable")][: min(len(one), len(other))]
                for each, node in ((one, order[0]), (other, first))
            )
            orders.append(order.copy())
            orders[-1][one], orders[-1][other] = order[other], order[one]
    return orders

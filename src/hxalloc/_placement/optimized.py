"""The placer when it is told the workload. A load model proposes, and the simulator decides."""

from functools import partial

import numpy as np
from numpy.random import Generator

from hxalloc._arrays import Ints, distinct
from hxalloc._metrics.volume import carried
from hxalloc._network.fabric import Fabric
from hxalloc._placement.candidates import between, numbered, plain_orders, regrouped, searched
from hxalloc._placement.judge import Judge
from hxalloc._placement.link_table import Forwarding
from hxalloc._placement.load_model import LoadModel
from hxalloc._placement.locality import on_one_island, plain_placements
from hxalloc._placement.ranks import Ranks
from hxalloc._placement.rounds import Rounds
from hxalloc._placement.search import Blocks

KEPT_LINEAR = "no order that was tried beats the linear mapping, so it is kept"

_CLEAR_TIME = 0.995
_CLEAR_ESTIMATE = 0.93
_CLEAR_BYTES = 0.95
_SEARCH_WORK_PER_NODE = 50_000
_MOST_SEARCH_WORK = 12_000_000
_TRIAL_WORK = 1_200_000
_MOST_TRIALS = {False: 10, True: 32}
"""By whether the routing deroutes, which the load model only guesses at."""


def optimize(judge: Judge, linear: Ints, job: Ranks, free: Ints | None = None) -> tuple[Ints, str]:
    """The endpoint of each rank, and a remark if `linear` could not be beaten.

    The job keeps its nodes, unless it is offered the `free` ones, among which its own are.
    """
    fabric, rng = judge.machine.topology, np.random.default_rng(0)
    nodes, graph = distinct(linear), job.volumes.graph()
    pool = np.sort(nodes) if free is None else on_one_island(fabric, free, len(nodes))
    choices = [nodes, *plain_placements(fabric, pool, len(nodes))[::-1]]
    bytes_of = partial(carried, fabric, volumes=job.volumes)
    in_blocks = numbered(linear)
    node_of_rank = regrouped(graph, in_blocks)
    before = bytes_of(linear)
    if node_of_rank is not in_blocks and bytes_of(nodes[node_of_rank])[0] >= before.node_bytes:
        node_of_rank = in_blocks
    orders = _unique([*plain_orders(fabric, choices, between(graph, node_of_rank), rng)])

    def is_lighter(endpoints: Ints) -> bool:
        shares = np.add(bytes_of(endpoints), 1) / np.add(before, 1)
        return bool(shares.max() <= 1 and shares.min() <= _CLEAR_BYTES)

    forwarding, work = Forwarding.of(judge.machine), judge.work(linear)
    table = forwarding.table_around(choices, pool)
    if table is None or not len(job.script.steps):
        orders.sort(key=lambda each: bytes_of(each[node_of_rank]))
        best = orders[0][node_of_rank]
        is_better = is_lighter(best)
    else:
        model = LoadModel(table, Rounds.of(job.script, node_of_rank), forwarding.deroutes)
        effort = min(_SEARCH_WORK_PER_NODE * len(nodes), _MOST_SEARCH_WORK)
        switches = Blocks.of_switches(fabric, pool, table.switches)
        orders = _unique(orders + searched(model, fabric, orders, switches, effort, rng))
        orders.sort(key=model.time)
        best = orders[0][node_of_rank]
        plain = (
            model.with_rounds(Rounds.of(job.script, in_blocks))
            if node_of_rank is not in_blocks
            else model
        )
        share = model.time(orders[0]) / plain.time(nodes)
        is_better = share < _CLEAR_ESTIMATE or (share <= 1 and is_lighter(best))

    if work is not None and len(orders) + (node_of_rank is not in_blocks) > 1:
        rivals = [each[in_blocks] for each in choices[1:]]
        queue = _unique([linear, best, *rivals, *(each[node_of_rank] for each in orders)])
        trials = max(min(int(_TRIAL_WORK / work), _MOST_TRIALS[forwarding.deroutes]), 2)
        best = min(queue[1:trials] or queue, key=judge.cycles)
        if forwarding.deroutes:
            best = _climb(judge, fabric, best, trials - len(queue), rng)
        share = judge.cycles(best) / max(judge.cycles(linear), 1)
        is_better = share < _CLEAR_TIME or (share <= 1 and is_lighter(best))
    return (best, "") if is_better and not np.array_equal(best, linear) else (linear, KEPT_LINEAR)


def _unique(placements: list[Ints]) -> list[Ints]:
    return list({each.tobytes(): each for each in placements}.values())


def _climb(judge: Judge, fabric: Fabric, best: Ints, trials: int, rng: Generator) -> Ints:
    """Spend the trials that are left on swapping the ranks of two switches."""
    nodes = np.unique(best)
    switches = Blocks.of_switches(fabric, nodes, fabric.switch_of(nodes))
    alike = np.flatnonzero(switches.sizes == np.bincount(switches.sizes).argmax())
    blocks = np.split(np.arange(len(nodes)), switches.sizes.cumsum()[:-1])
    for _ in range(trials if len(alike) > 2 else 0):
        one, other = (blocks[each] for each in rng.choice(alike, 2, replace=False))
        moved = nodes.copy()
        moved[one], moved[other] = nodes[other], nodes[one]
        best = min(best, moved[nodes.searchsorted(best)], key=judge.cycles)
    return best

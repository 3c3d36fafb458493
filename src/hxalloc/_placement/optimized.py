"""The placer when it is told the workload. A score proposes, and a simulation decides."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import takewhile

import numpy as np
from numpy.random import Generator
from scipy.sparse import csr_array

from hxalloc._metrics.volume import carried
from hxalloc._network.fabric import Fabric
from hxalloc._placement.balanced import plain_placements
from hxalloc._placement.grouping import between, regrouped
from hxalloc._placement.judge import Judge
from hxalloc._placement.link_table import Forwarding
from hxalloc._placement.load_model import CLEAR_GUESS, LoadModel
from hxalloc._placement.ranks import Ranks
from hxalloc._placement.rounds import Rounds
from hxalloc._placement.search import improve
from hxalloc._support.arrays import Ints, distinct

KEPT_LINEAR = "no order that was tried beats the linear mapping, so it is kept"

_CLEAR_GAIN = 1.005
"""In a trial by the job's own model. One that stands in is believed no more than the score."""
_CLEAR_BYTES = 0.95
_SEARCH_WORK_PER_NODE = 50_000
_MOST_SEARCH_WORK = 12_000_000
_MOST_NODES_TO_VARY = 4096
"""A larger job is ordered only on the switches that it has."""
_TRIALS_COST = 1.72
"""Of all trials together, but there are at least two."""
_MOST_TRIALS = {False: 10, True: 24}
"""By whether the routing deroutes, which the load model only guesses at."""
_MOST_FINALISTS = 4
_SEARCHED_STARTS = 3
_MOST_ORDERED_SWITCHES = 4096
_MOST_ORDERING_WORK = 100_000_000
"""In table entries. About two seconds."""


def optimize(judge: Judge, linear: Ints, job: Ranks, free: Ints | None = None) -> tuple[Ints, str]:
    """The endpoint of each rank, and a remark if `linear` could not be beaten.

    The job keeps its nodes, unless it is offered the `free` ones, among which its own are. It
    then takes the fewest switches, unless it would run faster on first fit.
    """
    nodes = distinct(linear)
    pool = np.sort(nodes if free is None else free)
    best, first_fit = _best_order(judge, linear, job, pool), pool[_numbered(linear)]
    if free is not None and judge.is_harmed(best, first_fit):
        best = _best_order(judge, first_fit, job, pool[: len(nodes)])
    return best, KEPT_LINEAR if np.array_equal(best, linear) else ""


def _best_order(judge: Judge, linear: Ints, job: Ranks, pool: Ints) -> Ints:
    fabric, rng = judge.machine.topology, np.random.default_rng(0)
    nodes, graph = distinct(linear), job.volumes.graph()
    forwarding, choices = Forwarding.of(judge.machine), [nodes]
    for some in forwarding.nodes.pools(pool, len(nodes)):
        choices += plain_placements(fabric, some, len(nodes))[::-1]

    # Which ranks share a node, and then orders of those nodes.
    bytes_of = partial(carried, judge.machine, volumes=job.volumes)
    in_blocks = _numbered(linear)
    node_of_rank = in_blocks if job.stay_together else regrouped(graph, in_blocks)
    before = bytes_of(linear)
    if node_of_rank is not in_blocks and bytes_of(nodes[node_of_rank])[0] >= before.node_bytes:
        node_of_rank = in_blocks
    varied = _unique(choices)[: 1 if len(nodes) > _MOST_NODES_TO_VARY else None]
    orders = _unique([*_plain_orders(fabric, varied, between(graph, node_of_rank), rng)])

    def is_lighter(endpoints: Ints) -> bool:
        shares = np.add(bytes_of(endpoints), 1) / np.add(before, 1)
        return bool(shares.max() <= 1 and shares.min() <= _CLEAR_BYTES)

    # The score ranks them or, for a job too large for it, their bytes do.
    table = forwarding.table_around(choices, pool)
    if table is None or not len(job.script.steps):
        orders.sort(key=lambda each: (forwarding.nodes.flaws(each), bytes_of(each[node_of_rank])))
        gain = 1.0
    else:
        plain = model = LoadModel(table, Rounds.of(job.script, node_of_rank))
        if node_of_rank is not in_blocks:
            plain = LoadModel(table, Rounds.of(job.script, in_blocks))
        effort = min(_SEARCH_WORK_PER_NODE * len(nodes), _MOST_SEARCH_WORK)
        orders = _unique([*orders, *_searched(model, orders, pool, effort, rng)])
        orders.sort(key=model.strain)
        gain = plain.strain(nodes) / model.strain(orders[0])
    best, clear = orders[0][node_of_rank], CLEAR_GUESS

    # Where trials are affordable, they have the last word.
    has_choice = len(orders) + (node_of_rank is not in_blocks) > 1
    if has_choice and (trial := judge.trial) and judge.can_time(linear):
        rivals = [each[in_blocks] for each in choices[1:]]
        queue = _unique([linear, best, *rivals, *(each[node_of_rank] for each in orders)])
        trials = max(min(int(_TRIALS_COST / trial.cost), _MOST_TRIALS[forwarding.deroutes]), 2)
        best = _fastest(judge, queue, rivals, trials)
        gain, clear = judge.speedup(best, linear), CLEAR_GUESS if trial.stands_in else _CLEAR_GAIN
    return best if gain > clear or (gain >= 1 and is_lighter(best)) else linear


def _unique(placements: list[Ints]) -> list[Ints]:
    return list({each.tobytes(): each for each in placements}.values())


def _fastest(judge: Judge, queue: list[Ints], rivals: list[Ints], trials: int) -> Ints:
    """The queue starts with the linear order. If times are random, leaders get two more seeds."""
    finalists = min(trials // 4, _MOST_FINALISTS) if judge.is_random else 0
    tried = queue[: trials - 2 * finalists] if finalists > 1 else queue[:trials]
    leaders = sorted([*takewhile(judge.can_time, tried[1:])] or queue[:1], key=judge.seconds)
    if finalists < 2:
        return leaders[0]
    plain = min([queue[0], *rivals], key=judge.seconds)
    leaders = [each for each in leaders if judge.speedup(each, queue[0]) >= 1]
    judges = [replace(judge, seed=judge.seed + more) for more in range(3)]
    final = _unique([plain, *leaders])[:finalists]
    return min(final, key=lambda endpoints: sum(each.seconds(endpoints) for each in judges))


def _numbered(values: Ints) -> Ints:
    """Each value's place among the distinct ones, in the order of their first appearance."""
    _, firsts, which = np.unique(values, return_index=True, return_inverse=True)
    return firsts.argsort().argsort()[which]


def _plain_orders(
    fabric: Fabric, choices: list[Ints], graph: csr_array, rng: Generator
) -> Iterator[Ints]:
    """Orders of each choice of endpoints, for the nodes between which `graph` has the traffic."""
    grouped: dict[bytes, Ints] = {}
    for endpoints in choices:
        yield endpoints
        homes = _numbered(fabric.switch_of(endpoints))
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
    if count > _MOST_ORDERED_SWITCHES or not graph.nnz:
        return seats
    hops, edges = fabric.hops(switches[:, None], switches), graph.tocoo()
    idle = 0
    for turn in range(_MOST_ORDERING_WORK // (count * (graph.nnz // count + 1) + 4 * graph.nnz)):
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


def _searched(
    model: LoadModel, starts: list[Ints], free: Ints, work: float, rng: Generator
) -> Iterator[Ints]:
    """What the load model makes of the most promising starts."""
    by_strain = {model.strain(each): each for each in starts[::-1]}
    promising, half = sorted(by_strain)[:_SEARCHED_STARTS], model.forwarding.nodes.half_switch
    for seats in map(by_strain.__getitem__, promising):
        for part in (0, 0) if model.forwarding.deroutes else (0, half, 1, 0):
            seats = improve(model, seats, free, work / len(promising) / 4, rng, part)
        yield seats

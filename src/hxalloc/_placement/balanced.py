"""The placer when it is told nothing: whole switches, chosen and ordered for common workloads."""

from dataclasses import replace
from functools import lru_cache
from math import log

import numpy as np

from hxalloc._metrics.crossings import Split
from hxalloc._network.fabric import Fabric
from hxalloc._network.hyperx import HyperX
from hxalloc._network.machine import Machine
from hxalloc._placement.common_workloads import common_model, common_rounds, common_rounds_in_blocks
from hxalloc._placement.link_table import Forwarding, LinkTable
from hxalloc._placement.load_model import CLEAR_GUESS, LoadModel
from hxalloc._placement.orders import diagonal_lines
from hxalloc._placement.search import improve
from hxalloc._support.arrays import Ints

_WORK_PER_NODE = 50_000
_MOST_WORK = 5_000_000
_QUICK_WORK = 40_000
_DOUBT = 0.05
"""With deroutes the model overrates rows, so it must show a clear lead to reject diagonals."""
_TIE = 0.02
"""The model does not see all flaws, so they are accepted only for a larger lead."""


def balanced(machine: Machine, free: Ints, size: int, *, quick: bool = False) -> Ints:
    """`size` of the `free` endpoints, in rank order. `quick` is for placing thousands of jobs."""
    free = np.sort(np.asarray(free, np.int64))
    return _remembered(Forwarding.of(machine), free.tobytes(), size, quick).copy()


@lru_cache(maxsize=16)
def _remembered(forwarding: Forwarding, free_bytes: bytes, size: int, quick: bool) -> Ints:
    """Studies place the same job for every seed and workload."""
    fabric = forwarding.fabric
    free = _fastest_pool(forwarding, np.frombuffer(free_bytes, np.int64), size)
    plain = plain_placements(fabric, free, size)
    if np.ptp(fabric.switch_of(plain[0])) == 0:
        return plain[0]
    if forwarding.split is Split.CABLES and not fabric.slow_cables:
        return _without_search(forwarding, plain[-1], free)
    if forwarding.targets and not isinstance(fabric, HyperX):
        return _ascending_unless_beaten(forwarding, plain[0], free, quick)
    table = forwarding.table_around(plain, free)
    return plain[-1] if table is None else _best_for_all(table, plain, free, quick)


def _fastest_pool(forwarding: Forwarding, free: Ints, size: int) -> Ints:
    """Leave out the nodes with flaws, unless the job would lose more by going round them."""
    pools = forwarding.nodes.pools(free, size)
    if len(pools) == 1 or size == 1:
        return pools[0]
    plain = [plain_placements(forwarding.fabric, pool, size) for pool in pools]
    model = common_model(forwarding, [seats for each in plain for seats in each], free)
    if model is None:
        return pools[0]
    scores = [min(map(model.rate, each)) for each in plain]
    return next(p for p, score in zip(pools, scores, strict=True) if score <= min(scores) + _TIE)


def _without_search(forwarding: Forwarding, plain: Ints, free: Ints) -> Ints:
    """Hashed paths collide by chance, which no order of switches can foresee.

    So nothing makes up for crowded links, and more switches are taken if they score better.
    """
    size, first_fit = len(plain), free[: len(plain)]
    near = plain_placements(forwarding.fabric, forwarding.nodes.in_one_pod(free, size), size)[-1]
    model = common_model(forwarding, [plain, near, first_fit], free)
    if model is None:
        return plain
    return min(plain, near, first_fit, key=model.against(first_fit).rate)


def _ascending_unless_beaten(forwarding: Forwarding, plain: Ints, free: Ints, quick: bool) -> Ints:
    """A tree's routes are made for ranks in ascending order, whatever their pattern.

    Another order gains on our six workloads at the cost of others, so it must gain clearly.
    """
    first_fit = free[: len(plain)]
    fewest, used = (len(np.unique(forwarding.fabric.switch_of(e))) for e in (plain, first_fit))
    ascending = [np.sort(plain), first_fit] if used == fewest else [np.sort(plain)]
    model = common_model(forwarding, [plain, first_fit], free)
    if model is None:
        return ascending[-1]
    model = model.against(first_fit)
    usual = min(ascending, key=model.rate)
    found = _searched(model, min(usual, plain, key=model.rate), free, quick)
    return found if model.rate(usual) - model.rate(found) > log(CLEAR_GUESS) else usual


def _best_for_all(table: LinkTable, plain: list[Ints], free: Ints, quick: bool) -> Ints:
    """Improve the best `plain` placement, and hold each workload to its time on the first."""
    forwarding, size = table.forwarding, len(plain[0])
    sizes = np.unique(forwarding.fabric.switch_of(plain[0]), return_counts=True)[1]
    in_turn = tuple(sorted(sizes.tolist(), reverse=True))
    rounds = common_rounds(size) if forwarding.targets else common_rounds_in_blocks(in_turn)
    model = LoadModel(table, rounds)
    loaded = [model.load(each)[0] for each in plain]
    scores = [model.score(each) for each in loaded]
    start = 0 if scores[0] + _DOUBT * forwarding.deroutes <= scores[-1] else -1
    seats, model = plain[start], replace(model, reference=loaded[0])
    if forwarding.deroutes and model.score(loaded[start]) > scores[start]:
        model = replace(model, reference=loaded[start])
    return _searched(model, seats, free, quick)


def _searched(model: LoadModel, seats: Ints, free: Ints, quick: bool) -> Ints:
    forwarding, size, rng = model.forwarding, len(seats), np.random.default_rng(0)
    work = _QUICK_WORK if quick else min(_WORK_PER_NODE * size, _MOST_WORK)
    if forwarding.deroutes or quick:
        return improve(model, seats, free, work, rng)
    # Without deroutes, all that one switch sends to another takes the same few links. If its two
    # halves have different partners, they take different ones.
    seats = improve(model, seats, free, 0.3 * work, rng)
    model = replace(model, rounds=common_rounds(size))
    seats = improve(model, seats, free, 0.5 * work, rng, forwarding.nodes.half_switch)
    return improve(model, seats, free, 0.2 * work, rng)


def plain_placements(fabric: Fabric, free: Ints, size: int) -> list[Ints]:
    """`row` and, on a HyperX, `diagonal`, on as few switches as possible."""
    orders = [np.arange(fabric.switches)]
    if isinstance(fabric, HyperX):
        orders.append(diagonal_lines(fabric).ravel())
    return [_on_fewest_switches(fabric, free, size, order) for order in orders]


def _on_fewest_switches(fabric: Fabric, free: Ints, size: int, order: Ints) -> Ints:
    """Empty the roomiest switches, the first in `order` among equals. `free` is ascending.

    The remainder goes where it fits best.
    """
    room = np.bincount(fabric.switch_of(free), minlength=fabric.switches)
    order = order[np.argsort(-room[order], kind="stable")]
    emptied = int(room[order].cumsum().searchsorted(size, side="right"))
    chosen, rest = order[:emptied], order[emptied:]
    if left := size - int(room[chosen].sum()):
        chosen = np.append(chosen, rest[np.where(room[rest] >= left, room[rest], np.inf).argmin()])
    counts = room[chosen]
    shifts = (room.cumsum() - room)[chosen] - (counts.cumsum() - counts)
    return np.asarray(free[shifts.repeat(counts)[:size] + np.arange(size)])

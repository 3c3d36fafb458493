"""The placer when it is told nothing: whole switches, chosen and ordered for common workloads."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from hxalloc._network.fabric import Fabric
from hxalloc._network.machine import Machine
from hxalloc._placement.common_workloads import common_rounds, common_rounds_in_blocks
from hxalloc._placement.link_table import Forwarding, LinkTable
from hxalloc._placement.load_model import LoadModel
from hxalloc._placement.locality import on_one_island, plain_placements
from hxalloc._placement.search import Blocks, improve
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
    free = on_one_island(machine.topology, np.sort(np.asarray(free, np.int64)), size)
    return _remembered(Forwarding.of(machine), free.tobytes(), size, quick).copy()


@lru_cache(maxsize=16)
def _remembered(forwarding: Forwarding, free_bytes: bytes, size: int, quick: bool) -> Ints:
    """Studies place the same job for every seed and workload."""
    fabric = forwarding.fabric
    free = _fastest_pool(forwarding, np.frombuffer(free_bytes, np.int64), size)
    plain = plain_placements(fabric, free, size)
    if np.ptp(fabric.switch_of(plain[0])) == 0:
        return plain[0]
    # Hashed paths collide by chance, which no order of switches can foresee.
    is_chance = forwarding.is_hashed and not fabric.slow_cables
    table = None if is_chance else forwarding.table_around(plain, free)
    if table is None:
        return plain[-1]
    return best_for_all(fabric, table, forwarding.deroutes, plain, free, quick)


def _fastest_pool(forwarding: Forwarding, free: Ints, size: int) -> Ints:
    """Leave out the nodes with flaws, unless the job would lose more by going round them."""
    pools = forwarding.nodes.pools(free, size)
    if len(pools) == 1 or size == 1:
        return pools[0]
    plain = [plain_placements(forwarding.fabric, pool, size) for pool in pools]
    table = forwarding.table_around([seats for each in plain for seats in each], free)
    if table is None:
        return pools[0]
    model = LoadModel(table, common_rounds(size), forwarding.deroutes)
    scores = [min(model.score(model.weigh(seats)) for seats in each) for each in plain]
    return next(p for p, score in zip(pools, scores, strict=True) if score <= min(scores) + _TIE)


def best_for_all(
    fabric: Fabric, table: LinkTable, deroutes: bool, plain: list[Ints], free: Ints, quick: bool
) -> Ints:
    """Improve the best `plain` placement, and hold each workload to its time on the first."""
    size, rng = len(plain[0]), np.random.default_rng(0)
    sizes = np.unique(fabric.switch_of(plain[0]), return_counts=True)[1]
    in_turn = tuple(sorted(sizes.tolist(), reverse=True))
    rounds = common_rounds(size) if table.by_node else common_rounds_in_blocks(in_turn)
    model = LoadModel(table, rounds, deroutes)
    loaded = [model.load(each)[0] for each in plain]
    scores = [model.score(each) for each in loaded]
    start = 0 if scores[0] + _DOUBT * deroutes <= scores[-1] else -1
    seats, model = plain[start], replace(model, reference=loaded[0])
    if deroutes and model.score(loaded[start]) > scores[start]:
        model = replace(model, reference=loaded[start])
    switches = Blocks.of_switches(fabric, free, table.switches)
    work = _QUICK_WORK if quick else min(_WORK_PER_NODE * size, _MOST_WORK)
    if deroutes or quick:
        return improve(model, seats, switches, work, rng)
    # Without deroutes, all that one switch sends to another takes the same few links. If its two
    # halves have different partners, they take different ones.
    seats = improve(model, seats, switches, 0.3 * work, rng)
    model = model.with_rounds(common_rounds(size))
    halves = Blocks.of_parts(seats, fabric.switch_of(seats), -(-table.nodes.per_switch // 2))
    seats = improve(model, seats, halves, 0.5 * work, rng)
    return improve(model, seats, switches, 0.2 * work, rng)

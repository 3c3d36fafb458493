"""The placer when it is told nothing: whole switches, chosen and ordered for common workloads."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from hxalloc._arrays import Ints
from hxalloc._network.machine import Machine
from hxalloc._placement.common_workloads import common_rounds
from hxalloc._placement.link_table import Forwarding, LinkTable
from hxalloc._placement.load_model import LoadModel
from hxalloc._placement.locality import on_one_island, plain_placements
from hxalloc._placement.search import Blocks, improve

FULL_WORK = 12_000_000
QUICK_WORK = 60_000
"""For those who place thousands of jobs."""
SPLIT = 2


def balanced(machine: Machine, free: Ints, size: int, work: int = FULL_WORK) -> Ints:
    """`size` of the `free` endpoints, which are ascending, in rank order."""
    free = on_one_island(machine.topology, np.asarray(free, np.int64), size)
    return _remembered(Forwarding.of(machine), free.tobytes(), size, work).copy()


@lru_cache(maxsize=16)
def _remembered(forwarding: Forwarding, free_bytes: bytes, size: int, work: int) -> Ints:
    """Studies place the same job for every seed."""
    fabric, free = forwarding.fabric, np.frombuffer(free_bytes, np.int64)
    plain = plain_placements(fabric, free, size)
    if np.ptp(fabric.switch_of(plain[0])) == 0:
        return plain[0]
    table = table_around(forwarding, plain, free)
    return plain[-1] if table is None else search_common(forwarding, table, plain, free, work)


def table_around(forwarding: Forwarding, placements: list[Ints], free: Ints) -> LinkTable | None:
    """For the switches of some placements, and for others with as much room."""
    fabric = forwarding.fabric
    needed = np.unique(fabric.switch_of(np.concatenate(placements)))
    room = np.bincount(fabric.switch_of(free), minlength=fabric.switches)
    is_spare = np.isin(room, room[needed])
    is_spare[needed] = False
    return forwarding.table(needed, np.random.default_rng(0).permutation(np.flatnonzero(is_spare)))


def switch_blocks(forwarding: Forwarding, table: LinkTable, free: Ints) -> Blocks:
    switches = forwarding.fabric.switch_of(free)
    is_known = np.isin(switches, table.switches)
    return Blocks.of_switches(free[is_known], switches[is_known])


def search_common(
    forwarding: Forwarding, table: LinkTable, plain: list[Ints], free: Ints, work: int
) -> Ints:
    fabric, rng = forwarding.fabric, np.random.default_rng(0)
    model = LoadModel(table, common_rounds(len(plain[0])), forwarding.deroutes)
    loaded = [model.load(each)[0] for each in plain]
    seats = plain[int(np.argmin([model.score(each) for each in loaded]))]
    model = replace(model, reference=loaded[0])
    switches, by_node = switch_blocks(forwarding, table, free), forwarding.tables is not None
    if forwarding.deroutes:
        return improve(model, seats, switches, work, rng, by_node)
    seats = improve(model, seats, switches, work * 0.3, rng, by_node)
    if SPLIT > 1:
        halves = Blocks.of_parts(seats, fabric.switch_of(seats), -(-fabric.concentration // SPLIT))
        seats = improve(model, seats, halves, work * 0.5, rng, by_node)
    return improve(model, seats, switches, work * 0.2, rng, by_node)

"""Where each strategy puts a job's ranks, once the scheduler starts it."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

import numpy as np

from hxalloc._network.machine import Machine
from hxalloc._placement.groupings import Groups, cut, grouping_names
from hxalloc._placement.locality import on_one_island, plain_placements
from hxalloc._placement.slurm_selection import Selection
from hxalloc._placement.strategies import NAMES, Strategy, allocate
from hxalloc._replay.options import BALANCED, FIRST_FIT, SITE_BY_LEAF, SITE_SRUN, ReplayOptions
from hxalloc._runs.job_queue import LoggedJob
from hxalloc._runs.moments import Timer
from hxalloc._runs.scheduler import Placer, first_fit
from hxalloc._runs.site_trial import candidates, try_groups
from hxalloc._support.arrays import Flags, Ints
from hxalloc._support.errors import SimulationError
from hxalloc._support.seeds import Stream, generator

_CACHED_ENDPOINTS = 1 << 26
_SEARCHED_PART, _ALWAYS_SEARCHED = 0.7, 1000


def searched(jobs: Sequence[LoggedJob]) -> list[bool]:
    """`balanced` searches only for the greatest jobs. Most have next to none of the node-hours."""
    work = np.array([job.nodes * job.run_time for job in jobs], float)
    order = np.argsort(-work, kind="stable")
    count = int(work[order].cumsum().searchsorted(_SEARCHED_PART * work.sum())) + 1
    chosen: list[bool] = ((order.argsort() < max(count, _ALWAYS_SEARCHED)) & (work > 0)).tolist()
    return chosen


def strategy_placer(
    machine: Machine, strategy: str | Strategy, seed: int, is_searched: list[bool]
) -> Placer:
    if strategy == FIRST_FIT:
        return first_fit
    is_ours = strategy in NAMES
    running_rng = generator(seed, Stream.PLACEMENT)

    def pick(free_bits: bytes, size: int, is_plain: bool) -> Ints:
        fabric = machine.topology
        free = np.flatnonzero(np.unpackbits(np.frombuffer(free_bits, np.uint8)))
        if is_plain:
            return plain_placements(fabric, on_one_island(fabric, free, size), size)[-1]
        # Each of our random strategies is one order of the machine, the same for every job.
        rng = generator(seed, Stream.PLACEMENT) if is_ours else running_rng
        return allocate(strategy, machine, free, size, rng, quick=True)

    # A user's strategy may keep state, so it is asked every time.
    kept = lru_cache(_CACHED_ENDPOINTS // machine.topology.endpoints if is_ours else 0)(pick)

    def placer(job: int, is_free: Flags, size: int) -> Ints:
        is_plain = strategy == BALANCED and not is_searched[job]
        return kept(np.packbits(is_free).tobytes(), size, is_plain)

    return placer


def chosen_groups(machine: Machine, options: ReplayOptions) -> tuple[Groups, list[str]]:
    """The best in the trial of `slurm config` or, without the simulator, the usual; and remarks."""
    names = grouping_names(machine)
    if options.moments:
        with suppress(SimulationError):  # the moments meet the same fault, and report it
            best = try_groups(Timer(machine, options.workers), candidates(machine, names))[0]
            remark = (
                "On its own mix of jobs, hxalloc slurm config finds no gain, so it writes "
                f"the topology of `site` only with --groups {best.groups.name}."
            )
            return best.groups, [] if best.gains else [remark]
    return cut(machine, names[0]), []


def slurm_placer(
    machine: Machine, groups: Groups | None, name: str, is_searched: list[bool]
) -> Placer:
    selection = Selection(machine, groups, is_recent=name == SITE_BY_LEAF)
    balanced = strategy_placer(machine, BALANCED, 0, is_searched)

    def placer(job: int, is_free: Flags, size: int) -> Ints:
        picked = selection.pick(is_free, size)
        if name != SITE_SRUN:
            return picked
        is_own = np.zeros_like(is_free)
        is_own[picked] = True
        return balanced(job, is_own, size)

    return placer

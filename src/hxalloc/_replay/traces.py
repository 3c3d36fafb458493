"""When, where and for how long every job of a log runs: under a strategy, or as it really did."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from heapq import heappop, heappush
from math import isnan, nan
from reprlib import repr as abridged
from typing import TypeVar

import numpy as np

from hxalloc._models.run import Progress
from hxalloc._network.hostlist import count_hosts, expand
from hxalloc._network.machine import Machine
from hxalloc._placement.balanced import plain_placements
from hxalloc._placement.groupings import Groups, cut, grouping_names
from hxalloc._placement.slurm_selection import Selection
from hxalloc._placement.strategies import NAMES, Strategy, allocate
from hxalloc._replay.options import (
    AS_RUN,
    BALANCED,
    FIRST_FIT,
    PLAIN,
    SITE_BY_LEAF,
    SITE_SRUN,
    SITES,
    ReplayOptions,
)
from hxalloc._runs.moments import Stay, Timer
from hxalloc._runs.scheduler import LoggedJob, Placer, Start, first_fit, schedule
from hxalloc._runs.site_trial import candidates, try_groups
from hxalloc._support.arrays import Flags, Floats, Ints
from hxalloc._support.errors import InputError, SimulationError, blame
from hxalloc._support.seeds import Stream, generator

HOUR = 3600
SIMULATING = 8
"""The trial and the moments each take about as long as so many passes over a log."""
_CACHED_ENDPOINTS = 1 << 26
_SEARCHED_PART, _ALWAYS_SEARCHED = 0.7, 1000
_NO_ROOM: Ints = np.empty(0, np.int64)

_Item = TypeVar("_Item")


class NothingToScore(InputError):
    """The log's own placements do not apply to this machine."""


@dataclass(frozen=True, eq=False, slots=True)
class StartedJob(Stay):
    """Its start is NaN where the log names its nodes but not that."""

    job: LoggedJob
    index: int
    """Into the log."""

    @property
    def wait(self) -> float:
        # In a log of local times, the end of summer time can put a start before its submission.
        return max(self.start - self.job.submit, 0.0)


Trace = list[StartedJob]
"""In order of start."""


@dataclass
class Meter:
    """Progress through steps that follow one another. A pass over the log weighs 1."""

    progress: Progress
    total: float
    done: float = 0

    def step(self, weight: float) -> Progress:
        first, self.done = self.done, self.done + weight
        return lambda done, total: self.progress(first + weight * done / total, self.total)

    def over(self, items: Iterable[_Item], count: int) -> Iterator[_Item]:
        show = self.step(1)
        for done, item in enumerate(items):
            if done % 64 == 0:
                show(done, count)
            yield item


def searched(jobs: Sequence[LoggedJob]) -> list[bool]:
    """`balanced` searches only for the greatest jobs. Most have next to none of the node-hours."""
    work = np.array([job.nodes * job.run_time for job in jobs], float)
    order = np.argsort(-work, kind="stable")
    count = int(work[order].cumsum().searchsorted(_SEARCHED_PART * work.sum())) + 1
    chosen: list[bool] = ((order.argsort() < max(count, _ALWAYS_SEARCHED)) & (work > 0)).tolist()
    return chosen


class Tracer:
    def __init__(
        self, jobs: Sequence[LoggedJob], machine: Machine, options: ReplayOptions, meter: Meter
    ) -> None:
        self.jobs, self.machine, self.options, self.meter = jobs, machine, options, meter
        self.remarks: list[str] = []
        self.nodes = np.array([job.nodes for job in jobs])
        self.logged_times: Floats = np.array([job.run_time for job in jobs], float)
        self._has_node = np.isin(np.arange(machine.topology.endpoints), machine.endpoints)
        self._is_searched = searched(jobs)
        self._slurm = Selection(machine)

    @cached_property
    def groups(self) -> Groups:
        """The best in the trial of `slurm config` or, without the simulator, the usual."""
        machine, names = self.machine, grouping_names(self.machine)
        if self.options.moments:
            timer, progress = Timer(machine, self.options.workers), self.meter.step(SIMULATING)
            with suppress(SimulationError):  # the moments meet the same fault, and report it
                best = try_groups(timer, candidates(machine, names), progress=progress)[0]
                if not best.gains:
                    self.remarks.append(
                        "On its own mix of jobs, hxalloc slurm config finds no gain, so it writes "
                        f"the topology of `site` only with --groups {best.groups.name}."
                    )
                return best.groups
        return cut(machine, names[0])

    @cached_property
    def _plain(self) -> dict[int, Ints]:
        """With the logged times, jobs start at the same times under every placer."""
        starts = schedule(self.jobs, self._has_node, self._placer(PLAIN))
        return {start.job: start.endpoints for start in starts}

    def mean_wait(self, run_times: Floats) -> float:
        starts = schedule(self.jobs, self._has_node, run_times=run_times.tolist())
        return float(np.mean([start.time - self.jobs[start.job].submit for start in starts]))

    def trace(self, strategy: str | Strategy, run_times: Floats) -> Trace:
        if strategy == AS_RUN:
            return self._beside_plain_slurm(self._logged_starts())
        times = run_times.tolist()
        starts = schedule(self.jobs, self._has_node, self._placer(strategy), times)
        return [
            StartedJob(time, times[job], endpoints, self._plain[job], self.jobs[job], job)
            for job, time, endpoints in self.meter.over(starts, len(times))
        ]

    def _placer(self, strategy: str | Strategy) -> Placer:
        if strategy == FIRST_FIT:
            return first_fit
        if strategy in NAMES:
            return self._cached_placer(strategy)
        if strategy not in (PLAIN, *SITES):
            return self._users_placer(strategy)
        groups = None if strategy == PLAIN else self.groups
        selection = Selection(self.machine, groups, is_recent=strategy == SITE_BY_LEAF)
        balanced = self._cached_placer(BALANCED)

        def placer(job: int, is_free: Flags, size: int) -> Ints:
            picked = selection.pick(is_free, size)
            if strategy != SITE_SRUN:
                return picked
            is_own = np.zeros_like(is_free)
            is_own[picked] = True
            return balanced(job, is_own, size)

        return placer

    def _cached_placer(self, strategy: str | Strategy) -> Placer:
        fabric = self.machine.topology

        @lru_cache(_CACHED_ENDPOINTS // fabric.endpoints)
        def pick(free_bits: bytes, size: int, is_plain: bool) -> Ints:
            free = np.flatnonzero(np.unpackbits(np.frombuffer(free_bits, np.uint8)))
            if is_plain:
                return plain_placements(fabric, free, size)[-1]
            # Each of our random strategies is one order of the machine, the same for every job.
            rng = generator(self.options.seed, Stream.PLACEMENT)
            return allocate(strategy, self.machine, free, size, rng, quick=True)

        def placer(job: int, is_free: Flags, size: int) -> Ints:
            is_plain = strategy == BALANCED and not self._is_searched[job]
            return pick(np.packbits(is_free).tobytes(), size, is_plain)

        return placer

    def _users_placer(self, strategy: str | Strategy) -> Placer:
        """It may keep state, so it is asked every time."""
        rng = generator(self.options.seed, Stream.PLACEMENT)

        def placer(job: int, is_free: Flags, size: int) -> Ints:
            with blame(f"job {self.jobs[job].id}"):
                return allocate(strategy, self.machine, np.flatnonzero(is_free), size, rng)

        return placer

    def _logged_starts(self) -> list[Start]:
        """Of the jobs that the log puts on this machine's nodes."""
        if self.options.scale != 1:
            raise NothingToScore("as-run needs the jobs at their own size, without --scale.")
        starts, example = [], ""
        for index, job in enumerate(self.meter.over(self.jobs, len(self.jobs))):
            if names := self._names_here(job.hostlist or ""):
                time = nan if job.logged_start is None else job.logged_start
                starts.append(Start(index, time, self.machine.endpoints_of(names)))
            elif not example:
                example = f"job {job.id} ran on {abridged(job.hostlist or 'no named node')}"
        if not starts:
            raise NothingToScore(f"as-run needs the machine file's nodes, but {example}.")
        if example:
            self.remarks.append(
                f"Only {len(starts):,} of {len(self.jobs):,} jobs ran on the machine file's nodes "
                f"({example}). as-run scores these, and the strategies replay all; to compare "
                "like with like, export only this machine's partitions with sacct -r."
            )
        return sorted(starts, key=lambda start: (isnan(start.time), start.time))

    def _names_here(self, hostlist: str) -> list[str]:
        """Empty unless all are this machine's. A few bytes could take long to spell out."""
        with suppress(InputError):
            if count_hosts(hostlist) <= len(self.machine.nodes):
                names = dict.fromkeys(expand(hostlist))
                return list(names) if names.keys() <= self.machine.nodes.keys() else []
        return []

    def _beside_plain_slurm(self, starts: list[Start]) -> Trace:
        """It may have no room for a job at its logged start, as real jobs can share nodes."""
        is_free, running, trace = self._has_node.copy(), list[tuple[float, int, Ints]](), Trace()
        for index, time, endpoints in starts:
            while running and running[0][0] <= time:
                is_free[heappop(running)[2]] = True
            job, plain = self.jobs[index], _NO_ROOM
            if not isnan(time) and np.count_nonzero(is_free) >= len(endpoints):
                plain = self._slurm.pick(is_free, len(endpoints))
                is_free[plain] = False
                heappush(running, (time + job.run_time, index, plain))
            trace.append(StartedJob(time, job.run_time, endpoints, plain, job, index))
        return trace

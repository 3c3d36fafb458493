"""When, where and for how long every job of a log runs: under a strategy, or as it really did."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from heapq import heappop, heappush
from math import isnan, nan

import numpy as np

from hxalloc._network.hostlist import expand
from hxalloc._network.machine import Machine
from hxalloc._placement.slurm_selection import Selection
from hxalloc._runs.job_queue import LoggedJob
from hxalloc._runs.moments import Stay
from hxalloc._runs.scheduler import Placer, Start, schedule
from hxalloc._support.arrays import Flags, Floats, Ints
from hxalloc._support.errors import InputError, blame

Tick = Callable[[], None]
"""Called once for each job."""

HOUR = 3600
_NO_ROOM: Ints = np.empty(0, np.int64)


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


class Tracer:
    def __init__(self, jobs: Sequence[LoggedJob], machine: Machine, tick: Tick) -> None:
        self.jobs, self._machine, self._tick = jobs, machine, tick
        self.nodes = np.array([job.nodes for job in jobs])
        self.logged_times: Floats = np.array([job.run_time for job in jobs], float)
        self._has_node = np.isin(np.arange(machine.topology.endpoints), machine.endpoints)
        self._slurm = Selection(machine)

    @cached_property
    def _plain(self) -> dict[int, Ints]:
        """With the logged times, jobs start at the same times under every placer."""
        starts = schedule(self.jobs, self._has_node, lambda _, *ask: self._slurm.pick(*ask))
        return {start.job: start.endpoints for start in starts}

    def scheduled(self, place: Placer, run_times: Floats) -> Trace:
        def placer(job: int, is_free: Flags, size: int) -> Ints:
            self._tick()
            with blame(f"job {self.jobs[job].id}"):
                return place(job, is_free, size)

        times = run_times.tolist()
        return [
            StartedJob(time, times[job], endpoints, self._plain[job], self.jobs[job], job)
            for job, time, endpoints in schedule(self.jobs, self._has_node, placer, times)
        ]

    def mean_wait(self, run_times: Floats) -> float:
        starts = schedule(self.jobs, self._has_node, run_times=run_times.tolist())
        return float(np.mean([start.time - self.jobs[start.job].submit for start in starts]))

    def as_run(self) -> tuple[Trace, LoggedJob | None]:
        """The jobs that the log puts on this machine's nodes, and the first that it does not."""
        starts, stray = [], None
        for index, job in enumerate(self.jobs):
            names = _names(job.hostlist)
            if names and all(name in self._machine.nodes for name in names):
                time = nan if job.logged_start is None else job.logged_start
                starts.append(Start(index, time, self._machine.endpoints_of(names)))
            else:
                stray = stray or job
            self._tick()
        starts.sort(key=lambda start: (isnan(start.time), start.time))
        return self._beside_plain_slurm(starts), stray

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


def _names(hostlist: str | None) -> list[str]:
    try:
        return list(dict.fromkeys(expand(hostlist or "")))
    except InputError:
        return []

"""When, where and for how long every job of a log runs: under a strategy, or as it really did."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from math import fsum, isnan, nan

import numpy as np

from hxalloc._arrays import Flags, Ints
from hxalloc._errors import InputError, blame
from hxalloc._network.hostlist import expand
from hxalloc._network.machine import Machine
from hxalloc._placement.slurm_selection import Selection
from hxalloc._replay.effort import estimated
from hxalloc._replay.estimate import Estimator
from hxalloc._replay.twin import Twin
from hxalloc._runs.job_queue import LoggedJob
from hxalloc._runs.moments import Stay
from hxalloc._runs.scheduler import Placer, Start, schedule

Tick = Callable[[], None]
"""Called once for each job."""

HOUR = 3600


@dataclass(frozen=True, eq=False, slots=True)
class StartedJob(Stay):
    """Its start is NaN where the log names its nodes but not that."""

    job: LoggedJob
    index: int
    """Into the log."""
    speedup: float
    """Of its communication over plain Slurm, by the quick estimate."""

    @property
    def wait(self) -> float:
        # In a log of local times, the end of summer time can put a start before its submission.
        return max(self.start - self.job.submit, 0.0)


Trace = list[StartedJob]
"""In order of start."""


class Tracer:
    def __init__(
        self, jobs: Sequence[LoggedJob], machine: Machine, estimator: Estimator, tick: Tick
    ) -> None:
        self.jobs, self._machine, self._tick = jobs, machine, tick
        self._has_node = np.zeros(machine.topology.endpoints, bool)
        self._has_node[machine.endpoints] = True
        self._twin = partial(Twin, self._has_node, Selection(machine), estimator)
        self._is_estimated = estimated(jobs)
        self._logged_speedups = [1.0] * len(jobs)

    def run_time(self, job: int, speedup: float, share: float) -> float:
        """The logged time already has whatever the job gained on its real nodes."""
        return self.jobs[job].run_time * (1 + share * (self._logged_speedups[job] / speedup - 1))

    def scheduled(self, place: Placer, share: float, *, is_plain: bool) -> Trace:
        twin, trace = self._twin(), Trace()

        def placer(job: int, is_free: Flags, size: int) -> Ints:
            with blame(f"job {self.jobs[job].id}"):
                return place(job, is_free, size)

        def pace(starts: list[Start]) -> list[float]:
            runs = self._start(twin, starts, share, is_plain=is_plain)
            trace.extend(runs)
            return [run.run_time for run in runs]

        for _ in schedule(self.jobs, self._has_node, placer, pace):
            self._tick()
        return trace

    def mean_wait(self, run_times: Sequence[float]) -> float:
        """The queue alone, with each job's time given."""

        def pace(starts: list[Start]) -> list[float]:
            return [run_times[start.job] for start in starts]

        starts = schedule(self.jobs, self._has_node, pace=pace)
        return float(np.mean([start.time - self.jobs[start.job].submit for start in starts]))

    def as_run(self) -> tuple[Trace, LoggedJob | None]:
        """The jobs that the log puts on this machine's nodes, and the first that it does not.

        From here on, the logged times count as those of these placements, and not of plain Slurm.
        """
        starts, stray = [], None
        for index, job in enumerate(self.jobs):
            names = _names(job.hostlist)
            if names and all(name in self._machine.nodes for name in names):
                time = nan if job.logged_start is None else job.logged_start
                starts.append(Start(index, time, self._machine.endpoints_of(names)))
            else:
                stray = stray or job
            self._tick()
        twin, trace = self._twin(), Trace()
        timed = sorted((each for each in starts if not isnan(each.time)), key=lambda s: s.time)
        for _, together in groupby(timed, lambda start: start.time):
            trace += self._start(twin, list(together), 0)
        for start in starts:
            if isnan(start.time):  # its neighbours are unknown, so it is estimated alone
                trace += self._start(self._twin(), [start], 0)
        for run in trace:
            self._logged_speedups[run.index] = run.speedup
        return trace, stray

    def _start(
        self, twin: Twin, starts: list[Start], share: float, *, is_plain: bool = False
    ) -> Trace:
        """Jobs that start at one instant are each other's neighbours."""
        twin.advance(starts[0].time)
        pairs = [
            twin.start(
                nodes,
                lasts=self.jobs[job].run_time > 0,
                is_estimated=self._is_estimated[job] and not is_plain,
            )
            for job, _, nodes in starts
        ]
        runs = []
        for (job, time, nodes), pair in zip(starts, pairs, strict=True):
            is_known = pair.traffic is not None or is_plain
            speedup = twin.speedup(pair) if is_known else self._logged_speedups[job]
            run_time = self.run_time(job, speedup, share)
            twin.end_at(time + run_time, pair)
            runs.append(StartedJob(time, run_time, nodes, pair.plain, self.jobs[job], job, speedup))
        return runs


def _names(hostlist: str | None) -> list[str]:
    try:
        return list(dict.fromkeys(expand(hostlist or "")))
    except InputError:
        return []


def node_hours(trace: Trace) -> float:
    return fsum(len(run.endpoints) * run.run_time for run in trace) / HOUR

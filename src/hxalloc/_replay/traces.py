"""When, where and for how long every job of a log runs: under a policy, or as it really did."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from math import fsum, isnan, nan

import numpy as np

from hxalloc._arrays import Floats, Ints
from hxalloc._errors import InputError, blame
from hxalloc._network.hostlist import expand
from hxalloc._network.machine import Machine
from hxalloc._replay.effort import estimated
from hxalloc._replay.estimate import Estimator
from hxalloc._replay.log import LoggedJob
from hxalloc._replay.policies import Policy
from hxalloc._replay.scheduler import Mask, Rules, Start, schedule
from hxalloc._replay.twin import Twin

Tick = Callable[[], None]
"""Called once for each job."""

HOUR = 3600


@dataclass(frozen=True, eq=False, slots=True)
class StartedJob:
    job: LoggedJob
    index: int
    """Into the log."""
    start: float
    """NaN where the log names a job's nodes but not its start."""
    run_time: float
    endpoints: Ints
    """In rank order."""
    first_fit: Ints
    """Where first fit would have put it at the same start times. Empty if it had no room."""
    speedup: float
    """Of its communication over that, by the quick estimate."""

    @property
    def wait(self) -> float:
        # In a log of local times, the end of summer time can put a start before its submission.
        return max(self.start - self.job.submit, 0.0)

    @property
    def end(self) -> float:
        return self.start + self.run_time


Trace = list[StartedJob]
"""In order of start."""


class Tracer:
    def __init__(
        self, jobs: Sequence[LoggedJob], machine: Machine, estimator: Estimator, tick: Tick
    ) -> None:
        self.jobs, self._machine, self._estimator, self._tick = jobs, machine, estimator, tick
        self._has_node = np.zeros(machine.topology.endpoints, bool)
        self._has_node[machine.endpoints] = True
        self._is_estimated = estimated(jobs)
        self._logged_speedups = [1.0] * len(jobs)

    def run_time(self, job: int, speedup: float, share: float) -> float:
        """The logged time already has whatever the job gained on its real nodes."""
        return self.jobs[job].run_time * (1 + share * (self._logged_speedups[job] / speedup - 1))

    def scheduled(self, policy: Policy, share: float) -> Trace:
        twin, trace = Twin(self._has_node, self._estimator), Trace()

        def placer(job: int, is_free: Mask, picked: Ints) -> Ints:
            with blame(f"job {self.jobs[job].id}"):
                return policy.placer(job, is_free, picked)

        def pace(starts: list[Start]) -> list[float]:
            runs = self._start(twin, starts, share, is_first_fit=policy.is_first_fit)
            trace.extend(runs)
            return [run.run_time for run in runs]

        for _ in schedule(self.jobs, self._has_node, policy.rules, placer, pace):
            self._tick()
        return trace

    def mean_wait(self, rules: Rules, run_times: Sequence[float]) -> float:
        """The queue alone, with each job's time given."""

        def pace(starts: list[Start]) -> list[float]:
            return [run_times[start.job] for start in starts]

        starts = schedule(self.jobs, self._has_node, rules, pace=pace)
        return float(np.mean([start.time - self.jobs[start.job].submit for start in starts]))

    def as_run(self) -> tuple[Trace, LoggedJob | None]:
        """The jobs that the log puts on this machine's nodes, and the first that it does not.

        From here on, the logged times count as those of these placements, and not of first fit.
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
        twin, trace = Twin(self._has_node, self._estimator), Trace()
        timed = sorted((each for each in starts if not isnan(each.time)), key=lambda s: s.time)
        for _, together in groupby(timed, lambda start: start.time):
            trace += self._start(twin, list(together), 0)
        for start in starts:
            if isnan(start.time):  # its neighbours are unknown, so it is estimated alone
                trace += self._start(Twin(self._has_node, self._estimator), [start], 0)
        for run in trace:
            self._logged_speedups[run.index] = run.speedup
        return trace, stray

    def _start(
        self, twin: Twin, starts: list[Start], share: float, *, is_first_fit: bool = False
    ) -> Trace:
        """Jobs that start at one instant are each other's neighbours."""
        twin.advance(starts[0].time)
        pairs = [
            twin.start(
                nodes,
                lasts=self.jobs[job].run_time > 0,
                is_estimated=self._is_estimated[job] and not is_first_fit,
            )
            for job, _, nodes in starts
        ]
        runs = []
        for (job, time, nodes), pair in zip(starts, pairs, strict=True):
            is_known = pair.traffic is not None or is_first_fit
            speedup = twin.speedup(pair) if is_known else self._logged_speedups[job]
            run_time = self.run_time(job, speedup, share)
            twin.end_at(time + run_time, pair)
            runs.append(
                StartedJob(self.jobs[job], job, time, run_time, nodes, pair.first_fit, speedup)
            )
        return runs


def _names(hostlist: str | None) -> list[str]:
    try:
        return list(dict.fromkeys(expand(hostlist or "")))
    except InputError:
        return []


def times(trace: Trace) -> tuple[Floats, Floats]:
    """The starts and the ends."""
    return np.array([run.start for run in trace]), np.array([run.end for run in trace])


def node_hours(trace: Trace) -> float:
    return fsum(len(run.endpoints) * run.run_time for run in trace) / HOUR

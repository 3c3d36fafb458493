"""What each way to deploy hxalloc saves against today, over the plausible shares."""

from collections.abc import Mapping
from math import exp, fsum, hypot, log

from hxalloc._replay.figures import Deployment, Saving, Speedup
from hxalloc._replay.options import AS_RUN, BALANCED, SITE, SITE_BY_LEAF, SITE_SRUN
from hxalloc._replay.traces import HOUR, Trace, Tracer

PLAUSIBLE_SHARES = (0.1, 0.5)
NO_GAIN = 0.001
"""A smaller part of the node-hours is not called a saving."""

SimulatedCut = tuple[float | None, float | None, float | None]
"""The part of today's communication time that is saved, and its interval."""


class Today:
    """The jobs as logged, under the replay's scheduler."""

    def __init__(self, tracer: Tracer, stated_share: float | None) -> None:
        self._tracer, self._stated_share = tracer, stated_share
        logged = [job.run_time for job in tracer.jobs]
        self.node_hours, self.mean_wait = self._node_hours(logged), tracer.mean_wait(logged)

    def _node_hours(self, run_times: list[float]) -> float:
        pairs = zip(self._tracer.jobs, run_times, strict=True)
        return fsum(job.nodes * time for job, time in pairs) / HOUR

    def part(self, trace: Trace, smallest: int) -> float:
        """Of today's node-hours, that of a trace's jobs that are large enough to communicate."""
        jobs = (run.job for run in trace if len(run.plain) >= smallest)
        return fsum(job.nodes * job.run_time for job in jobs) / HOUR / (self.node_hours or 1)

    def savings(self, trace: Trace, simulated: SimulatedCut, *, requeue: bool) -> list[Saving]:
        """At other shares than stated, jobs keep their speed-ups, and may `requeue`."""
        in_order, stated = sorted(trace, key=lambda run: run.index), self._stated_share
        savings = []
        for share in sorted({*PLAUSIBLE_SHARES, *([] if stated is None else [stated])}):
            times = [self._tracer.run_time(run.index, run.speedup, share) for run in in_order]
            sooner = None
            if share == stated:
                sooner = self.mean_wait - fsum(run.wait for run in trace) / len(trace)
            elif requeue:
                sooner = self.mean_wait - self._tracer.mean_wait(times)
            saved = self.node_hours - self._node_hours(times)
            fraction = saved / self.node_hours if self.node_hours else 0.0
            checks = (None if cut is None else share * cut for cut in simulated)
            savings.append(Saving(share, saved, fraction, sooner, *checks))
        return savings


def simulated_cut(
    name: str, speedups: Mapping[str, Speedup], parts: Mapping[str, float]
) -> SimulatedCut:
    """Speed-ups are over plain Slurm, so any that the log's own nodes have is taken off.

    `parts` has, for each trace, the part of the node-hours that its speed-up is about.
    """
    ours, real = speedups.get(name), speedups.get(AS_RUN)
    if ours is None or (real is None and AS_RUN in parts):
        return None, None, None
    weight = parts.get(AS_RUN, 0) / parts[name]
    centre = log(ours.mean) - (weight * log(real.mean) if real else 0)

    def cut(margin: float) -> float:
        return parts[name] * (1 - exp(-centre - margin))

    if ours.high is None:
        return cut(0), None, None
    theirs = weight * log(real.high / real.mean) if real and real.high else 0
    margin = hypot(log(ours.high / ours.mean), theirs)
    return cut(0), cut(-margin), cut(margin)


def deployments(
    savings: Mapping[str, list[Saving]], speedups: Mapping[str, Speedup]
) -> dict[str, Deployment]:
    most = {name: each[-1].fraction for name, each in savings.items()}
    lost = most[BALANCED] - most[SITE] if {SITE, BALANCED} <= most.keys() else 0
    remedies = (SITE_BY_LEAF, SITE_SRUN) if lost > NO_GAIN else ()
    return {
        name: Deployment(
            each, speedups.get(name), (most[name] - most[SITE]) / lost if name in remedies else None
        )
        for name, each in savings.items()
    }

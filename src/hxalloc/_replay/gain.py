"""What each way to deploy hxalloc saves against today, over the plausible shares."""

from collections.abc import Mapping
from math import fsum

from hxalloc._replay.figures import Deployment, Saving, Speedup
from hxalloc._replay.options import BALANCED, SITE, SITE_BY_LEAF, SITE_SRUN
from hxalloc._replay.scheduler import Rules
from hxalloc._replay.traces import HOUR, Trace, Tracer

PLAUSIBLE_SHARES = (0.1, 0.5)
NO_GAIN = 0.001
"""A smaller part of the node-hours is not called a saving."""


class Today:
    """The jobs as logged, under the replay's scheduler."""

    def __init__(self, tracer: Tracer, rules: Rules, stated_share: float | None) -> None:
        self._tracer, self._stated_share = tracer, stated_share
        logged = [job.run_time for job in tracer.jobs]
        self.node_hours, self.mean_wait = self._node_hours(logged), tracer.mean_wait(rules, logged)

    def _node_hours(self, run_times: list[float]) -> float:
        pairs = zip(self._tracer.jobs, run_times, strict=True)
        return fsum(job.nodes * time for job, time in pairs) / HOUR

    def savings(self, trace: Trace, rules: Rules) -> list[Saving]:
        """For shares other than the stated one, jobs keep their speed-ups and only queue anew."""
        in_order, stated = sorted(trace, key=lambda run: run.index), self._stated_share
        savings = []
        for share in sorted({*PLAUSIBLE_SHARES, *([] if stated is None else [stated])}):
            times = [self._tracer.run_time(run.index, run.speedup, share) for run in in_order]
            if share == stated:
                wait = fsum(run.wait for run in trace) / len(trace)
            else:
                wait = self._tracer.mean_wait(rules, times)
            saved = self.node_hours - self._node_hours(times)
            fraction = saved / self.node_hours if self.node_hours else 0.0
            savings.append(Saving(share, saved, fraction, self.mean_wait - wait))
        return savings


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

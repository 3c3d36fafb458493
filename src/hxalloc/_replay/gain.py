"""What each way to deploy hxalloc saves against today, over the plausible shares."""

from collections.abc import Mapping
from math import hypot, log

import numpy as np

from hxalloc._replay.figures import Deployment, Gain, Saving
from hxalloc._replay.options import AS_RUN, BALANCED, PLAIN, SITE, SITE_BY_LEAF, SITE_SRUN, SITES
from hxalloc._replay.speedups import Simulated
from hxalloc._replay.traces import HOUR, Trace, Tracer
from hxalloc._support.arrays import Floats

PLAUSIBLE_SHARES = (0.1, 0.5)
NO_GAIN = 0.001
"""A smaller part of the node-hours is not called a saving."""
_NOTABLE_PART = 0.01


class Today:
    """The jobs as logged, under the replay's scheduler."""

    def __init__(
        self, tracer: Tracer, simulated: Mapping[str, Simulated], traces: Mapping[str, Trace]
    ) -> None:
        self._tracer, self._simulated, self._traces = tracer, simulated, traces
        self._hours = tracer.nodes * tracer.logged_times / HOUR
        self.node_hours = float(self._hours.sum())
        self.mean_wait = tracer.mean_wait(tracer.logged_times)
        # The logged times already have whatever the jobs gained on their real nodes.
        self._gained = np.ones(len(tracer.jobs))
        if AS_RUN in simulated:
            here = [run.index for run in traces[AS_RUN]]
            self._gained[here] = simulated[AS_RUN].by_job[here]
        unknown = self._hours @ np.isnan(self._ratios(SITE))
        if simulated and unknown > _NOTABLE_PART * self.node_hours:
            tracer.remarks.append(
                f"Jobs with {unknown / self.node_hours:.0%} of the node-hours are of sizes that no "
                "moment had, and keep their logged run times. More --moments would take them in."
            )

    def _ratios(self, name: str) -> Floats:
        """Each job's time in communication over today's. NaN where that is not known."""
        found = self._simulated.get(name)
        return self._gained / (found.by_job if found else np.nan)

    def run_times(self, name: str, share: float) -> Floats:
        factors: Floats = 1 + share * np.nan_to_num(self._ratios(name) - 1)
        return self._tracer.logged_times * factors

    def _margin(self, name: str) -> float | None:
        """Of the logarithm of the speed-up over today. The log's own moments are other ones."""
        both = [self._simulated[each].speedup for each in (name, AS_RUN) if each in self._simulated]
        margins = [log(each.high / each.mean) for each in both if each.high]
        return hypot(*margins) if len(margins) == len(both) else None

    def _saving(self, name: str, share: float, *, requeue: bool) -> Saving:
        ratios, margin = self._ratios(name), self._margin(name)

        def saved(error: float) -> float:
            cuts = np.nan_to_num(1 - ratios * np.exp(error * self._simulated[name].communicates))
            return share * float(self._hours @ cuts) / self.node_hours

        low, high = (None, None) if margin is None else (saved(margin), saved(-margin))
        sooner = None
        if requeue:
            sooner = self.mean_wait - self._tracer.mean_wait(self.run_times(name, share))
        return Saving(share, saved(0) * self.node_hours, saved(0), sooner, saved(0), low, high)

    def gain(self) -> Gain:
        stated, groups = self._tracer.options.communication_share, self._tracer.groups.name
        shares = sorted({*PLAUSIBLE_SHARES, *([] if stated is None else [stated])})
        savings = {
            name: [self._saving(name, s, requeue=name == SITE or s == stated) for s in shares]
            for name in (*SITES, BALANCED)
            if name in self._simulated
        }
        most = {name: each[-1].fraction for name, each in savings.items()}
        lost = most[BALANCED] - most[SITE] if BALANCED in most else 0
        remedies = (SITE_BY_LEAF, SITE_SRUN) if lost > NO_GAIN else ()
        deployments = {
            name: Deployment(
                savings.get(name, []),
                self._simulated[name].speedup if name in savings else None,
                (most[name] - most[SITE]) / lost if name in remedies else None,
            )
            for name in (*SITES, BALANCED)
            if name in self._traces
        }
        today = AS_RUN if AS_RUN in (self._simulated or self._traces) else PLAIN
        return Gain(today, self.node_hours, self.mean_wait, SITE, groups, deployments)

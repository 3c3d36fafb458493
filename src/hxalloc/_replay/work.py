"""The steps of a replay, for the strategies that were named and for what a site would deploy."""

from collections.abc import Callable, Mapping
from functools import cached_property
from math import isnan
from reprlib import repr as abridged

import pandas as pd

from hxalloc._errors import InputError, SimulationError
from hxalloc._network.machine import Machine
from hxalloc._placement.groupings import Groups
from hxalloc._placement.orders import UnsuitedShape
from hxalloc._placement.strategies import Strategy
from hxalloc._plugins import label
from hxalloc._replay import scores
from hxalloc._replay.effort import searched
from hxalloc._replay.estimate import Estimator
from hxalloc._replay.figures import Gain, Speedup, StrategyResult
from hxalloc._replay.gain import Today, deployments, simulated_cut
from hxalloc._replay.options import AS_RUN, BALANCED, PLAIN, SITE, SITE_SRUN, SITES, ReplayOptions
from hxalloc._replay.policies import chosen_groups, slurm_placer, strategy_placer
from hxalloc._replay.records import Reason
from hxalloc._replay.speedup import simulate_traces
from hxalloc._replay.traces import Trace, Tracer, node_hours
from hxalloc._runs.job_queue import LoggedJob
from hxalloc._runs.scheduler import Placer

_SIMULATIONS_SHARE = 0.4  # of the progress bar


class _NothingToScore(InputError):
    """The log's own placements do not apply to this machine."""


class Work:
    def __init__(
        self,
        machine: Machine,
        jobs: list[LoggedJob],
        options: ReplayOptions,
        progress: Callable[[float, float], None],
    ) -> None:
        self._machine, self._jobs, self._options, self._progress = machine, jobs, options, progress
        self.remarks: list[str] = []
        self._named = {label(each): each for each in options.strategies}
        if any(job.hostlist for job in jobs):
            self._named.setdefault(AS_RUN, AS_RUN)
        # `srun` costs as much to replay as `balanced`, so whoever drops that is spared both.
        sites = [each for each in SITES if each != SITE_SRUN or BALANCED in self._named]
        self._wanted = self._named | {name: name for name in sites}
        self._ticks, self._all_ticks = 0, len(jobs) * (len(self._wanted) + len(self._named))
        self._placing_share = 1 - _SIMULATIONS_SHARE * bool(options.moments)
        self._smallest = options.smallest_job(machine)
        self._is_searched = searched(jobs)
        self._estimator = Estimator(machine, options)
        self._tracer = Tracer(jobs, machine, self._estimator, self._tick)
        self._today = Today(self._tracer, options.communication_share)
        self._traces: dict[str, Trace] = {}

    def _tick(self) -> None:
        self._ticks += 1
        if self._ticks % 64 == 0:
            self._progress(self._placing_share * self._ticks / self._all_ticks, 1.0)

    def schedule(self) -> None:
        left_out = []
        # The real placements come first, as the logged run times were measured on them.
        for name in sorted(self._wanted, key=lambda name: name != AS_RUN):
            try:
                self._traces[name] = self._trace(self._wanted[name])
            except (UnsuitedShape, _NothingToScore) as error:
                left_out += [error] if name in self._named else []
        if self._traces.keys().isdisjoint(self._named):
            raise left_out[0]
        self.remarks += dict.fromkeys(f"Left out: {error}" for error in left_out)
        self.remarks += self._estimator.remarks()

    def _trace(self, strategy: str | Strategy) -> Trace:
        if strategy == AS_RUN:
            return self._as_run()
        share = self._options.communication_share or 0
        return self._tracer.scheduled(self._placer(strategy), share, is_plain=strategy == PLAIN)

    def _placer(self, strategy: str | Strategy) -> Placer:
        if strategy in (PLAIN, *SITES):
            groups = None if strategy == PLAIN else self._groups
            return slurm_placer(self._machine, groups, str(strategy), self._is_searched)
        return strategy_placer(self._machine, strategy, self._options.seed, self._is_searched)

    @cached_property
    def _groups(self) -> Groups:
        groups, remarks = chosen_groups(self._machine, self._options)
        self.remarks += remarks
        return groups

    def _as_run(self) -> Trace:
        if self._options.scale != 1:
            raise _NothingToScore("as-run needs the jobs at their own size, without --scale.")
        trace, stray = self._tracer.as_run()
        if stray is not None:
            example = f"job {stray.id} ran on {abridged(stray.hostlist or 'no named node')}"
            if not trace:
                raise _NothingToScore(f"as-run needs the machine file's nodes, but {example}.")
            self.remarks.append(
                f"Only {len(trace):,} of {len(self._jobs):,} jobs ran on the machine file's nodes "
                f"({example}). as-run scores these, and the strategies replay all; to compare "
                "like with like, export only this machine's partitions with sacct -r."
            )
        return trace

    def score(self, scorer: scores.Scorer) -> dict[str, tuple[Trace, pd.DataFrame]]:
        origin = self._jobs[0].submit
        return {
            name: (trace, scores.job_table(trace, scorer, origin, self._tick))
            for name in self._named
            if (trace := self._traces.get(name))
        }

    def simulate(self) -> dict[str, Speedup]:
        machine, options = self._machine, self._options
        if not options.moments:
            return {}

        def advance(done: float, total: float) -> None:
            self._progress(self._placing_share + _SIMULATIONS_SHARE * done / total, 1.0)

        timed = {
            name: trace
            for name, trace in self._traces.items()
            if not any(isnan(run.start) for run in trace)
        }
        try:
            return simulate_traces(timed, machine, options, advance)
        except SimulationError as error:
            self.remarks.append(f"No speed-ups, as a moment could not be simulated: {error}")
            return {}

    def gain(self, speedups: Mapping[str, Speedup]) -> Gain:
        today, traces = self._today, self._traces
        parts = {name: today.part(trace, self._smallest) for name, trace in traces.items()}
        savings = {
            name: today.savings(
                traces[name], simulated_cut(name, speedups, parts), requeue=name == SITE
            )
            for name in (*SITES, BALANCED)
            if name in traces
        }
        return Gain(
            today=AS_RUN if AS_RUN in self._traces else PLAIN,
            node_hours=today.node_hours,
            mean_wait=today.mean_wait,
            deployed=SITE,
            groups=self._groups.name,
            deployments=deployments(savings, speedups),
        )

    def summarise(
        self, trace: Trace, jobs: pd.DataFrame, speedup: Speedup | None
    ) -> StrategyResult:
        concentration = self._machine.topology.concentration
        share = self._options.communication_share
        used, sharing = scores.occupancy(trace, self._machine)
        if sharing:
            self.remarks.append(
                f"Jobs that shared a node in the log: {sharing:,}. A replay gives each job whole "
                "nodes, so its machine is busier than the real one was."
            )
        span = (jobs["start"] + jobs["run_time"]).max()
        elsewhere = len(self._jobs) - len(jobs)
        return StrategyResult(
            **vars(scores.placements(jobs[jobs["nodes"] > concentration], concentration)),
            jobs=len(jobs),
            utilization=scores.known(used / span / len(self._machine.nodes) if span else 0),
            mean_wait=scores.known(jobs["wait"].mean()),
            added_wait=scores.known(round(jobs["wait"].mean() - self._today.mean_wait, 6)),
            wait_percentiles=scores.percentiles(jobs["wait"], (50, 90, 99, 100)),
            speedup=speedup,
            application_speedup=speedup.diluted(share) if speedup and share is not None else None,
            skipped={Reason.ELSEWHERE.value: elsewhere} if elsewhere else {},
            by_size=scores.size_classes(jobs, concentration),
            node_hours=node_hours(trace),
        )

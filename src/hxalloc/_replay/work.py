"""The steps of a replay, for the strategies that were named and for what a site would deploy."""

from collections.abc import Callable
from functools import cached_property
from reprlib import repr as abridged

import numpy as np
import pandas as pd

from hxalloc._network.machine import Machine
from hxalloc._placement.groupings import Groups
from hxalloc._placement.orders import UnsuitedShape
from hxalloc._placement.strategies import Strategy
from hxalloc._replay import scores
from hxalloc._replay.figures import Gain, StrategyResult
from hxalloc._replay.gain import Today
from hxalloc._replay.options import AS_RUN, BALANCED, PLAIN, SITE, SITE_SRUN, SITES, ReplayOptions
from hxalloc._replay.policies import chosen_groups, searched, slurm_placer, strategy_placer
from hxalloc._replay.records import Reason
from hxalloc._replay.speedups import Sampler, Simulated
from hxalloc._replay.traces import HOUR, Trace, Tracer
from hxalloc._runs.job_queue import LoggedJob
from hxalloc._runs.scheduler import Placer
from hxalloc._support.errors import InputError, SimulationError
from hxalloc._support.plugins import label

_SIMULATIONS_SHARE = 0.4  # of the progress bar
_NOTABLE_PART = 0.01  # of the node-hours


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
        passes = len(self._wanted) + len(self._named) * (1 + bool(options.communication_share))
        self._ticks, self._all_ticks, self._simulated_share = 0, len(jobs) * passes, 0.0
        self._is_searched = searched(jobs)
        self._tracer = Tracer(jobs, machine, self._tick)
        self.sampler = Sampler(machine, options, self._tracer.nodes)
        self._traces: dict[str, Trace] = {}
        self._simulated: dict[str, Simulated] = {}

    def _tick(self) -> None:
        self._ticks += 1
        if self._ticks % 64 == 0:
            self._show_progress()

    def _show_progress(self) -> None:
        weight = _SIMULATIONS_SHARE * bool(self._options.moments)
        placed = self._ticks / self._all_ticks
        self._progress((1 - weight) * placed + weight * self._simulated_share, 1.0)

    def schedule(self) -> None:
        """With the logged run times, so that all strategies have the same moments."""
        left_out = []
        for name, strategy in self._wanted.items():
            try:
                self._traces[name] = self._trace(strategy)
            except (UnsuitedShape, _NothingToScore) as error:
                left_out += [error] if name in self._named else []
        if self._traces.keys().isdisjoint(self._named):
            raise left_out[0]
        self.remarks += dict.fromkeys(f"Left out: {error}" for error in left_out)

    def _trace(self, strategy: str | Strategy) -> Trace:
        if strategy == AS_RUN:
            return self._as_run()
        return self._tracer.scheduled(self._placer(strategy), self._tracer.logged_times)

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

    def simulate(self) -> None:
        def advance(done: float, total: float) -> None:
            self._simulated_share = done / total
            self._show_progress()

        if not self._options.moments:
            return
        try:
            self._simulated = self.sampler.simulate(self._traces, advance)
        except SimulationError as error:
            self.remarks.append(f"No speed-ups, as a moment could not be simulated: {error}")
        self.remarks += self.sampler.remarks
        if self._simulated and (unknown := self._today.unknown_part(SITE)) > _NOTABLE_PART:
            self.remarks.append(
                f"Jobs with {unknown:.0%} of the node-hours are of sizes that no moment had, and "
                "keep their logged run times. More --moments would take them in."
            )

    @cached_property
    def _today(self) -> Today:
        return Today(self._tracer, self._simulated, self._traces)

    def gain(self) -> Gain:
        return self._today.gain(self._options.communication_share, self._groups.name)

    def score(self, scorer: scores.Scorer) -> dict[str, tuple[Trace, pd.DataFrame]]:
        """Each named strategy's jobs, with the run times that their speed-ups give them."""
        runs, share = {}, self._options.communication_share
        for name, strategy in self._named.items():
            if trace := self._traces.get(name):
                found = self._simulated.get(name)
                if found and share and name != AS_RUN:
                    times = self._today.run_times(name, share)
                    trace = self._tracer.scheduled(self._placer(strategy), times)
                speedups = found.by_job if found else np.full(len(self._jobs), np.nan)
                origin = self._jobs[0].submit
                runs[name] = trace, scores.job_table(trace, speedups, scorer, origin, self._tick)
        return runs

    def summarise(self, name: str, trace: Trace, jobs: pd.DataFrame) -> StrategyResult:
        speedup = self._simulated[name].speedup if name in self._simulated else None
        concentration = self._machine.nodes_per_switch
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
            node_hours=float(jobs["nodes"] @ jobs["run_time"]) / HOUR,
        )

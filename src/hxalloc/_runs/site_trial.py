"""Which groups should a site give Slurm, and do they gain anything? Short simulations tell."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, median_low

import numpy as np

from hxalloc._arrays import Ints
from hxalloc._network.hostlist import name_order
from hxalloc._network.machine import Machine
from hxalloc._placement.site_rules import SiteRules
from hxalloc._scenarios.simulate import simulate
from hxalloc._simulation.run import Progress

MIN_GAIN = 1.05
MAX_LOSS = 0.9
"""A gain is a product, so this is 5% slower both alone and together."""
_HEAD_START = 1.03
"""Of the first candidate. It exceeds the trial's noise, so an update keeps its groups."""
_PACKETS = 128
_JOBS_ALONE = 4
_MAX_RANKS = 4096
"""A larger machine is filled only so far, which keeps the trial short."""


@dataclass(frozen=True)
class SizeTrial:
    """Speed-ups of an all-to-all over consecutive nodes, the best that Slurm gives by itself."""

    nodes: int
    alone: float
    together: float
    jobs: int
    """How many ran together."""

    @property
    def gain(self) -> float:
        """A full machine is bound by its bisection, so there groups need only not lose much."""
        return self.alone * min(self.together, 1)


@dataclass(frozen=True)
class GroupingTrial:
    rules: SiteRules
    usual: SizeTrial
    """Of jobs as large as a diagonal."""
    others: list[SizeTrial]
    """Of half and twice that size. Tried only if the grouping stands a chance."""

    @property
    def worst(self) -> float:
        return min(each.gain for each in (self.usual, *self.others))

    @property
    def wins(self) -> bool:
        return self.usual.gain >= MIN_GAIN and self.worst >= MAX_LOSS


def try_groupings(
    machine: Machine, candidates: Sequence[SiteRules], progress: Progress | None = None
) -> list[GroupingTrial]:
    """The trial of each candidate, the chosen one first.

    That is the fastest for the usual job among those that slow no size down or, if all do, the
    one that does least harm.
    """
    bench = _Bench(machine)
    size = min(median_low(map(len, rules.groups)) for rules in candidates)
    sizes = [each for each in (size // 2, size * 2) if 2 <= each <= len(machine.endpoints)]
    trials = []
    for rules in candidates:
        trials.append(GroupingTrial(rules, bench.compare(rules, size), []))
        if progress:
            progress(len(trials), len(candidates) + 1)

    def merit(trial: GroupingTrial) -> float:
        return trial.usual.gain * (_HEAD_START if trial.rules is candidates[0] else 1)

    trials.sort(key=merit, reverse=True)
    for trial in trials:
        trial.others.extend(bench.compare(trial.rules, each) for each in sizes)
        if trial.worst >= MAX_LOSS:
            break
    chosen = max((each for each in trials if each.others or each is trial), key=lambda t: t.worst)
    return [chosen, *(each for each in trials if each is not chosen)]


class _Bench:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._by_name = machine.endpoints_of(sorted(machine.nodes, key=name_order))
        self._times: dict[tuple[int, bytes], tuple[float, float]] = {}

    def compare(self, rules: SiteRules, size: int) -> SizeTrial:
        count = max(min(len(self._by_name), _MAX_RANKS) // size, 1)
        plain = self._mean_times(self._by_name[: count * size].reshape(count, size))
        ruled = self._mean_times(self._fill(rules, size, count))
        return SizeTrial(size, plain[0] / ruled[0], plain[1] / ruled[1], count)

    def _fill(self, rules: SiteRules, size: int, count: int) -> Ints:
        """What Slurm gives one job after another, with ranks in the order of the nodes' names."""
        is_free, jobs = np.ones(self._machine.topology.endpoints, bool), []
        for _ in range(count):
            picked = rules.pick(is_free, size, waited=np.inf)
            assert picked is not None
            is_free[picked] = False
            jobs.append(self._by_name[np.isin(self._by_name, picked)])
        return np.array(jobs)

    def _mean_times(self, jobs: Ints) -> tuple[float, float]:
        """A job's time on an idle machine, and beside all the others."""
        key = len(jobs), jobs.tobytes()
        if key not in self._times:
            samples = jobs[:: -(-len(jobs) // _JOBS_ALONE)]
            alone = fmean(self._run(job[None], seed) for seed, job in enumerate(samples, 1))
            self._times[key] = alone, self._run(jobs, 1) if len(jobs) > 1 else alone
        return self._times[key]

    def _run(self, jobs: Ints, seed: int) -> float:
        workload = {"kind": "all-to-all", "rounds": max(_PACKETS // jobs.shape[1], 1)}
        tables = [{"endpoints": job.tolist(), "workload": workload} for job in jobs]
        result = simulate({"machine": self._machine, "jobs": tables}, seed=seed)
        return max(fmean(job.cycles for job in result.jobs), 1)

"""Which groups should a site give Slurm, and do they gain? A made-up busy machine tells."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate

import numpy as np

from hxalloc._models.run import Progress
from hxalloc._network.machine import Machine
from hxalloc._placement.groupings import Groups, cut
from hxalloc._placement.slurm_selection import Selection
from hxalloc._runs.moments import Scene, Stay, Timer, by_nodes, large_messages, sample_moments
from hxalloc._runs.scheduler import LoggedJob, Start, schedule
from hxalloc._runs.statistics import Estimate, geometric_interval
from hxalloc._support.arrays import Floats

WORKLOADS = ("all-to-all", "all-reduce", "stencil")
MIN_GAIN = 1.02
"""Less is not worth a restart of Slurm."""
_HEAD_START = 1.02
"""Of the first candidate, so that an update does not change the groups for next to nothing."""

_SMALL_SHARE = 0.75
_LARGEST_JOB = 512
_LOAD = 0.95
_RUN_TIMES_PER_MOMENT = 3

_ROUNDS = 3
_MOMENTS_PER_ROUND = 2, 8
_NODES_PER_ROUND = 3072
"""A large machine shows as many jobs in fewer moments."""
_NODES_PER_MOMENT = 4096
_JOBS_ALONE = 3


@dataclass(frozen=True, eq=False)
class GroupingTrial:
    groups: Groups
    speedups: Floats
    """Over plain Slurm: by moment, by workload, and alone or together."""

    @property
    def gain(self) -> Estimate:
        return geometric_interval(np.exp(np.log(self.speedups).mean(axis=(1, 2))))

    @property
    def by_workload(self) -> Floats:
        return np.asarray(np.exp(np.log(self.speedups).mean(axis=0)))

    @property
    def gains(self) -> bool:
        """Some workload clearly does, alone or together, and the others do not cancel that."""
        cases = self.speedups.reshape(len(self.speedups), -1).T
        return self.gain.mean > 1 and any(geometric_interval(c).low > MIN_GAIN for c in cases)


def candidates(machine: Machine, groupings: Iterable[str]) -> list[Groups]:
    """One for each distinct way to cut the machine."""
    distinct: dict[tuple[frozenset[bytes], bool], Groups] = {}
    for groups in (cut(machine, name) for name in groupings):
        leaves = frozenset(leaf.tobytes() for leaf in groups.leaves)
        distinct.setdefault((leaves, groups.pods is None), groups)
    return list(distinct.values())


def try_groups(
    timer: Timer,
    tried: Sequence[Groups],
    *,
    is_recent: bool = False,
    progress: Progress | None = None,
) -> list[GroupingTrial]:
    """The trial of each, the best first. After each round, only the better half goes on."""
    machine = timer.machine
    count = _ROUNDS * int(np.clip(_NODES_PER_ROUND // len(machine.nodes), *_MOMENTS_PER_ROUND))
    jobs = busy_log(machine, count * _RUN_TIMES_PER_MOMENT)
    plain = _starts(machine, jobs, Selection(machine))
    moments = {}
    for groups in tried:
        starts = _starts(machine, jobs, Selection(machine, groups, is_recent=is_recent))
        moments[groups] = list(enumerate(_moments(jobs, starts, plain, count)))
    trials = [GroupingTrial(groups, np.empty((0, len(WORKLOADS), 2))) for groups in tried]
    beaten: list[GroupingTrial] = []
    for turn in range(_ROUNDS):
        if turn:
            half = (len(trials) + 1) // 2
            trials, beaten = trials[:half], trials[half:] + beaten
        due = [moment for each in trials for moment in moments[each.groups][turn::_ROUNDS]]
        found = _measure(timer, due, progress and partial(_advance, progress, turn))
        trials = [
            GroupingTrial(each.groups, np.concatenate([each.speedups, more]))
            for each, more in zip(trials, np.split(found, len(trials)), strict=True)
        ]
        trials.sort(key=lambda t: -t.gain.mean * (_HEAD_START if t.groups is tried[0] else 1))
    return sorted(trials, key=lambda trial: not trial.gains) + beaten


def _advance(progress: Progress, turn: int, done: float, total: float) -> None:
    """Each round takes about half as long as the last."""
    progress(2 - (2 - done / total) / 2**turn, 2 - 2 ** (1 - _ROUNDS))


def busy_log(machine: Machine, duration: float, seed: int = 1) -> list[LoggedJob]:
    """Most jobs fit on a switch, and the others take up to 30% of the machine.

    They run for 1 on average, and arrive for `duration`.
    """
    nodes, switch = len(machine.nodes), machine.nodes_per_switch
    largest = min(max(int(0.3 * nodes), 4 * switch), _LARGEST_JOB, nodes)
    small = min(switch, largest)
    rng, jobs, submit = np.random.default_rng(seed), list[LoggedJob](), 0.0
    while submit < duration:
        least, most = (1, small) if rng.random() < _SMALL_SHARE else (small, largest)
        size = int(rng.integers(least, most + 1))
        run_time = rng.uniform(0.2, 1.8)
        jobs.append(LoggedJob(str(len(jobs)), submit, run_time, run_time, size))
        submit += size / nodes / _LOAD
    return jobs


def _starts(machine: Machine, jobs: list[LoggedJob], selection: Selection) -> list[Start]:
    has_node = np.isin(np.arange(machine.topology.endpoints), machine.endpoints)
    return list(schedule(jobs, has_node, lambda _, free, size: selection.pick(free, size)))


def _moments(
    jobs: list[LoggedJob], ours: list[Start], plain: list[Start], count: int
) -> list[list[Stay]]:
    history = [
        Stay(time, jobs[job].run_time, endpoints, theirs.endpoints)
        for (job, time, endpoints), theirs in zip(ours, plain, strict=True)
    ]
    return [_cut_short(each) for each in sample_moments(history, count=count, seed=1)]


def _cut_short(moment: list[Stay]) -> list[Stay]:
    totals = accumulate(len(job.endpoints) for job in moment)
    return [job for job, total in zip(moment, totals, strict=True) if total <= _NODES_PER_MOMENT]


def _measure(
    timer: Timer, moments: list[tuple[int, list[Stay]]], progress: Progress | None
) -> Floats:
    scenes = [
        Scene(jobs, partial(large_messages, name), seed)
        for seed, moment in moments
        for name in WORKLOADS
        for jobs in (*([job] for job in _some_by_nodes(moment)), moment)
    ]
    means = list(map(by_nodes, scenes, timer.speedups(scenes, progress)))
    found = np.reshape(means, (len(moments), len(WORKLOADS), -1))
    alone, together = np.exp(np.log(found[..., :-1]).mean(axis=2)), found[..., -1]
    return np.stack([alone, together], axis=2)


def _some_by_nodes(moment: list[Stay]) -> list[Stay]:
    """The jobs of evenly spaced nodes, so that each node has the same chance."""
    owners = [job for job in moment for _ in job.endpoints]
    return [owners[int((n + 0.5) / _JOBS_ALONE * len(owners))] for n in range(_JOBS_ALONE)]

"""How much faster jobs communicate than under plain Slurm, from moments of a machine's history.

A moment is drawn with a probability proportional to the nodes that communicate in it, and its
figure is the node-weighted geometric mean over its jobs. So each node-hour counts the same.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from hxalloc._arrays import Ints
from hxalloc._errors import SimulationError
from hxalloc._models.run import Progress
from hxalloc._network.machine import Machine
from hxalloc._runs.runner import run_all


@dataclass(frozen=True, eq=False, slots=True)
class Stay:
    """A job's time on the machine."""

    start: float
    run_time: float
    endpoints: Ints
    """In rank order."""
    plain: Ints
    """Where plain Slurm would have put it at the same start times. Empty if it had no room."""

    @property
    def end(self) -> float:
        return self.start + self.run_time


AnyStay = TypeVar("AnyStay", bound=Stay)


class Scene(NamedTuple):
    """Jobs that communicate at the same time."""

    jobs: Sequence[Stay]
    workload: Callable[[int], Any]
    """For a job of so many nodes."""
    seed: int

    @property
    def differs(self) -> bool:
        return not all(np.array_equal(job.endpoints, job.plain) for job in self.jobs)


def sample_moments(
    history: Sequence[AnyStay], *, count: int, smallest: int, seed: int
) -> list[list[AnyStay]]:
    """The jobs that run at one moment in each of `count` equal parts of the node-hours."""
    jobs = [job for job in history if len(job.plain) >= smallest]
    starts, ends = np.array([job.start for job in jobs]), np.array([job.end for job in jobs])
    sizes = np.array([len(job.endpoints) for job in jobs])
    work = np.cumsum(sizes * (ends - starts))
    if not jobs or not work[-1] > 0:
        return []
    draws = (np.arange(count) + np.random.default_rng(seed).random(count)) / count * work[-1]
    drawn = np.searchsorted(work, draws, side="right")
    moments = []
    for time in ends[drawn] - (work[drawn] - draws) / sizes[drawn]:
        running = [jobs[index] for index in np.flatnonzero((starts <= time) & (time < ends))]
        moments.append(_disjoint(running))
    return [moment for moment in moments if moment]


def _disjoint(jobs: list[AnyStay]) -> list[AnyStay]:
    """Real jobs may share a node, which simulated ones cannot: the earlier job keeps it."""
    taken: set[int] = set()
    kept = []
    for job in jobs:
        if taken.isdisjoint(endpoints := job.endpoints.tolist()):
            taken.update(endpoints)
            kept.append(job)
    return kept


def speedups(
    machine: Machine,
    scenes: Sequence[Scene],
    workers: int | None = None,
    progress: Progress | None = None,
) -> list[float]:
    """Of each scene's jobs, over the same jobs where plain Slurm puts them."""
    runs = [
        (scene, placements)
        for scene in scenes
        if scene.differs
        for placements in ([j.plain for j in scene.jobs], [j.endpoints for j in scene.jobs])
    ]
    times = iter(time_jobs(machine, runs, workers, progress))
    return [
        by_nodes(np.divide(next(times), next(times)).tolist(), scene.jobs) if scene.differs else 1.0
        for scene in scenes
    ]


def by_nodes(ratios: Sequence[float], jobs: Sequence[Stay]) -> float:
    """The geometric mean of a ratio for each job."""
    return float(np.exp(np.average(np.log(ratios), weights=[len(job.endpoints) for job in jobs])))


def time_jobs(
    machine: Machine,
    runs: Sequence[tuple[Scene, list[Ints]]],
    workers: int | None,
    progress: Progress | None,
) -> list[list[float]]:
    """For each scene on some placements, its jobs' times. Equal runs are simulated once."""
    scenarios = [
        {
            "seed": scene.seed,
            "machine": machine,
            "jobs": [{"endpoints": e.tolist(), "workload": scene.workload(len(e))} for e in nodes],
        }
        for scene, nodes in runs
    ]
    outcomes = run_all(scenarios, workers=workers, progress=progress)
    if failed := next((outcome for outcome in outcomes if outcome.run is None), None):
        raise SimulationError(failed.problem)
    # A user's pattern may give a job nothing to do.
    return [[max(job.cycles, 1) for job in each.unwrap().result.jobs] for each in outcomes]

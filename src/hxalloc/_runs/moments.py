"""How much faster jobs communicate than under plain Slurm, from moments of a machine's history.

A moment is drawn with a probability proportional to the nodes that communicate in it, and its
figure is the node-weighted geometric mean over its jobs. So each node-hour counts the same.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, NamedTuple, TypeVar

import numpy as np

from hxalloc._models.result import SimulationResult
from hxalloc._models.run import Progress
from hxalloc._network.adapters import with_large_packets
from hxalloc._network.machine import Machine
from hxalloc._runs.runner import run_all
from hxalloc._support.arrays import Floats, Ints
from hxalloc._support.errors import SimulationError
from hxalloc._workloads.sizes import sized_workload

_MESSAGE_BYTES = 1 << 20
_ALL_TO_ALL_BYTES = 128 << 20
"""From each node. Jobs of all sizes then take about as long, and so stay neighbours."""
_MOST_NODES_AT_ONCE = 512
"""A larger job's messages would not all fit in memory."""


def large_messages(kernel: str, nodes: int) -> dict[str, Any]:
    """A job's workload where no size is given: one whose time is the network's, not the host's."""
    if kernel != "all-to-all":
        return sized_workload(kernel, nodes, 0, _MESSAGE_BYTES)
    algorithm = "at-once" if nodes <= _MOST_NODES_AT_ONCE else "batched"
    return {"kind": kernel, "bytes": _ALL_TO_ALL_BYTES // nodes, "algorithm": algorithm}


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
    def sizes(self) -> Ints:
        return np.array([len(job.endpoints) for job in self.jobs])


def sample_moments(jobs: Sequence[AnyStay], *, count: int, seed: int) -> list[list[AnyStay]]:
    """The jobs that run at one moment in each of `count` equal parts of the node-hours."""
    starts, ends = np.array([job.start for job in jobs]), np.array([job.end for job in jobs])
    sizes = np.array([len(job.endpoints) for job in jobs])
    work = np.cumsum(sizes * (ends - starts))
    if not jobs or not work[-1] > 0:
        return []
    draws = (np.arange(count) + np.random.default_rng(seed).random(count)) / count * work[-1]
    drawn = np.searchsorted(work, draws, side="right")
    moments = []
    for time in ends[drawn] - (work[drawn] - draws) / sizes[drawn]:
        running = list(compress(jobs, (starts <= time) & (time < ends)))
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


def by_nodes(scene: Scene, ratios: Floats) -> float:
    """The geometric mean of a ratio for each job."""
    return float(np.exp(np.average(np.log(ratios), weights=scene.sizes)))


@dataclass
class Timer:
    """Simulates scenes. Once it has, `model` and `host` say what told their times."""

    machine: Machine
    workers: int | None = None
    model: str | None = None
    host: str | None = None

    def speedups(self, scenes: Sequence[Scene], progress: Progress | None = None) -> list[Floats]:
        """Of each job of each scene, over the same jobs where plain Slurm puts them."""
        runs = [
            (scene, placements)
            for scene in scenes
            for placements in ([j.plain for j in scene.jobs], [j.endpoints for j in scene.jobs])
        ]
        times = iter(self.seconds(runs, progress))
        return [next(times) / next(times) for _ in scenes]

    def seconds(
        self, runs: Sequence[tuple[Scene, list[Ints]]], progress: Progress | None = None
    ) -> list[Floats]:
        """For each scene on some placements, its jobs' times. Equal runs are simulated once."""
        scenarios = [
            {
                "seed": scene.seed,
                "machine": with_large_packets(self.machine),
                "packet_budget": 1,  # so that one model takes all scenes, whatever their size
                "jobs": [{"endpoints": e.tolist(), "workload": scene.workload(len(e))} for e in on],
            }
            for scene, on in runs
        ]
        outcomes = run_all(scenarios, workers=self.workers, progress=progress)
        if failed := next((outcome for outcome in outcomes if outcome.run is None), None):
            raise SimulationError(failed.problem)
        return [self._read(outcome.unwrap().result) for outcome in outcomes]

    def _read(self, result: SimulationResult) -> Floats:
        self.model, self.host = result.model, result.host
        cycle = self.machine.units.cycle_seconds  # a user's pattern may give a job nothing to do
        return np.array([job.seconds or max(job.cycles, 1) * cycle for job in result.jobs])

"""From a scenario's job tables to jobs that have endpoints and a pattern."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.random import Generator

from hxalloc._arrays import Ints
from hxalloc._errors import InputError, blame
from hxalloc._network.hyperx import HyperX
from hxalloc._network.routings import find_routing
from hxalloc._placement.strategies import allocate
from hxalloc._plugins import label
from hxalloc._scenarios.schema import Job, Scenario
from hxalloc._workloads.kernels import Context, build_pattern
from hxalloc._workloads.pattern import STEP, Steps
from hxalloc._workloads.schema import Workload

_FREE = -1


class Stream(IntEnum):
    """Independent uses of the seed: a change of strategy leaves the traffic as it was."""

    PLACEMENT = 0
    MAPPING = 1
    PATTERN = 2


def generator(seed: int, stream: Stream, job: int = 0) -> Generator:
    return np.random.default_rng([stream, job, seed])


@dataclass(frozen=True)
class PlacedJob:
    """One replica of a job."""

    name: str
    table: int
    """Which of the scenario's `jobs` it comes from."""
    strategy: str | None
    endpoints: Ints
    """In rank order. Empty for a `rest` job on a full machine."""
    workload: Workload | None


def place_jobs(scenario: Scenario) -> list[PlacedJob]:
    """Place the jobs in the order written."""
    machine = scenario.topology.build()
    static_routing = find_routing(scenario.routing).static
    owners = np.full(machine.endpoints, _FREE)
    placed: list[PlacedJob] = []
    for table, job in enumerate(scenario.jobs):
        with blame(f"jobs[{table}].ranks"):
            _check_room(job, int((owners == _FREE).sum()), machine)
        with blame(f"jobs[{table}].endpoints"):
            _check_listed(job.endpoints or (), owners, machine)
        for replica in range(job.replicas):
            with blame(f"jobs[{table}].strategy"):
                free = np.flatnonzero(owners == _FREE)
                endpoints = _pick(job, machine, free, scenario.seed, static_routing)
            owners[endpoints] = table
            if job.mapping == "random":
                generator(scenario.seed, Stream.MAPPING, len(placed)).shuffle(endpoints)
            strategy = None if job.strategy is None else label(job.strategy)
            name = job.name or strategy or f"job {table}"
            name += f" #{replica}" if job.replicas > 1 else ""
            placed.append(PlacedJob(name, table, strategy, endpoints, job.workload))
    return placed


def job_steps(job: PlacedJob, machine: HyperX, seed: int, index: int) -> Steps:
    """The steps of the scenario's `index`th placed job."""
    if job.workload is None or not len(job.endpoints):
        return np.empty(0, STEP)
    context = Context(machine.concentration, generator(seed, Stream.PATTERN, index))
    with blame(f"jobs[{job.table}].workload"):
        return build_pattern(job.workload, len(job.endpoints), context)._steps()


def _pick(job: Job, machine: HyperX, free: Ints, seed: int, static_routing: bool) -> Ints:
    if job.strategy is None:
        return np.array(job.endpoints)
    if job.ranks is None:
        return free
    # Every job sees the same generator, so that a random strategy is one order of the machine.
    rng = generator(seed, Stream.PLACEMENT)
    return allocate(job.strategy, machine, free, job.ranks, rng, static_routing=static_routing)


def _check_room(job: Job, free: int, machine: HyperX) -> None:
    if job.strategy is not None and job.ranks is not None and job.ranks * job.replicas > free:
        copies = f"{job.replicas:,} replicas of " if job.replicas > 1 else ""
        raise InputError(
            f"{copies}{job.ranks:,} ranks do not fit: {machine} has {machine.endpoints:,} "
            f"endpoints, of which {free:,} are free. Use fewer ranks or a larger machine"
        )


def _check_listed(endpoints: tuple[int, ...], owners: Ints, machine: HyperX) -> None:
    if max(endpoints, default=0) >= machine.endpoints:
        raise InputError(
            f"endpoint {max(endpoints)} is out of range; "
            f"{machine} has endpoints 0 to {machine.endpoints - 1}"
        )
    distinct, counts = np.unique(np.array(endpoints, np.int64), return_counts=True)
    for endpoint in distinct[counts > 1]:
        raise InputError(f"endpoint {endpoint} is listed twice; each rank needs its own")
    for endpoint in distinct[owners[distinct] != _FREE]:
        raise InputError(
            f"endpoint {endpoint} overlaps jobs[{owners[endpoint]}], which was placed before; "
            "list a free one, or put this job first"
        )

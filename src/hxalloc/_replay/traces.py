"""When and where every job of a log runs: under a strategy, under rules, or as it really did."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from heapq import heappop, heappush
from math import nan

import numpy as np

from hxalloc._arrays import Floats, Ints
from hxalloc._errors import InputError, blame
from hxalloc._network.hostlist import expand
from hxalloc._network.machine import Machine
from hxalloc._placement.strategies import NAMES, Strategy, allocate
from hxalloc._replay.log import LoggedJob
from hxalloc._replay.scheduler import Mask, Rules, schedule
from hxalloc._seeds import Stream, generator

Tick = Callable[[], None]
"""Called once for each job."""

_CACHED_ENDPOINTS = 1 << 26


@dataclass(frozen=True, eq=False)
class StartedJob:
    job: LoggedJob
    start: float
    """NaN where the log names a job's nodes but not its start."""
    endpoints: Ints
    """In rank order."""

    @property
    def wait(self) -> float:
        # In a log of local times, the end of summer time can put a start before its submission.
        return max(self.start - self.job.submit, 0.0)

    @property
    def end(self) -> float:
        return self.start + self.job.run_time


Trace = list[StartedJob]
"""In order of start."""


def _has_node(machine: Machine) -> Mask:
    mask = np.zeros(machine.topology.endpoints, bool)
    mask[machine.endpoints] = True
    return mask


def scheduled(jobs: Sequence[LoggedJob], machine: Machine, rules: Rules, tick: Tick) -> Trace:
    trace = []
    for index, time, endpoints in schedule(jobs, _has_node(machine), rules):
        trace.append(StartedJob(jobs[index], time, endpoints))
        tick()
    return trace


def placed(
    trace: Iterable[StartedJob], machine: Machine, strategy: str | Strategy, seed: int, tick: Tick
) -> Trace:
    """The same jobs at the same times, on the endpoints that a strategy picks.

    A job that finds no room is left out. Only a real log, whose jobs shared nodes, has those.
    """
    pick = _picker(machine, strategy, seed)
    is_free = _has_node(machine)
    running: list[tuple[float, int, Ints]] = []
    moved = []
    for order, run in enumerate(trace):
        while running and running[0][0] <= run.start:
            is_free[heappop(running)[2]] = True
        if len(run.endpoints) <= np.count_nonzero(is_free):
            with blame(f"job {run.job.id}"):
                endpoints = pick(np.packbits(is_free).tobytes(), len(run.endpoints))
            is_free[endpoints] = False
            heappush(running, (run.end, order, endpoints))
            moved.append(StartedJob(run.job, run.start, endpoints))
        tick()
    return moved


def _picker(machine: Machine, strategy: str | Strategy, seed: int) -> Callable[[bytes, int], Ints]:
    """A function of the free endpoints, as packed bits, and a size."""
    is_ours = strategy in NAMES
    running_rng = generator(seed, Stream.PLACEMENT)

    def pick(free_bits: bytes, size: int) -> Ints:
        free = np.flatnonzero(np.unpackbits(np.frombuffer(free_bits, np.uint8)))
        # Each of our random strategies is one order of the machine, the same for every job.
        rng = generator(seed, Stream.PLACEMENT) if is_ours else running_rng
        return allocate(strategy, machine, free, size, rng, quick=True)

    # A user's strategy may keep state, so it is asked every time.
    return lru_cache(_CACHED_ENDPOINTS // machine.topology.endpoints)(pick) if is_ours else pick


def as_run(
    jobs: Iterable[LoggedJob], machine: Machine, tick: Tick
) -> tuple[Trace, LoggedJob | None]:
    """The jobs that the log puts on this machine's nodes, and the first that it does not."""
    trace, stray = [], None
    for job in jobs:
        names = _names(job.hostlist)
        if names and all(name in machine.nodes for name in names):
            start = nan if job.logged_start is None else job.logged_start
            trace.append(StartedJob(job, start, machine.endpoints_of(names)))
        else:
            stray = stray or job
        tick()
    return sorted(trace, key=lambda run: run.start), stray


def _names(hostlist: str | None) -> list[str]:
    try:
        return list(dict.fromkeys(expand(hostlist or "")))
    except InputError:
        return []


def times(trace: Trace) -> tuple[Floats, Floats]:
    """The starts and the ends."""
    return np.array([run.start for run in trace]), np.array([run.end for run in trace])

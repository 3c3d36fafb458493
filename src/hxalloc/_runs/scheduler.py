"""First come, first served with EASY backfill.

Jobs start in order of submission. When the first in the queue cannot, it gets a reservation at
the earliest time that the running jobs' estimates allow. A later job may pass it only if it ends
by then, or leaves the reservation intact.
"""

from bisect import bisect_right, insort
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from heapq import heappop, heappush
from math import inf
from sys import float_info
from typing import NamedTuple

import numpy as np

from hxalloc._support.arrays import Flags, Ints

_FREE = -inf
_ANY_LENGTH = float_info.max


@dataclass(frozen=True, slots=True)
class LoggedJob:
    """A job to schedule. Times are seconds on the log's clock."""

    id: str
    submit: float
    run_time: float
    estimate: float
    """What the scheduler plans with. Never below the run time."""
    nodes: int
    logged_start: float | None = None
    hostlist: str | None = None


class Start(NamedTuple):
    job: int
    """An index into the log."""
    time: float
    endpoints: Ints


Placer = Callable[[int, Flags, int], Ints]
"""(job, free endpoints, size) -> the endpoints that it runs on, in rank order."""


def first_fit(job: int, is_free: Flags, size: int) -> Ints:
    return is_free.nonzero()[0][:size].copy()


def schedule(
    jobs: Sequence[LoggedJob],
    has_node: Flags,
    placer: Placer = first_fit,
    run_times: Sequence[float] | None = None,
) -> Iterator[Start]:
    """Every job's start, in order of time. `jobs` are in order of submission, and all fit.

    They run for `run_times`, or else as logged. The placer has no say in when they start.
    """
    return _Scheduler(jobs, has_node).run(placer, run_times or [job.run_time for job in jobs])


class _Scheduler:
    def __init__(self, jobs: Sequence[LoggedJob], has_node: Flags) -> None:
        self._jobs = jobs
        self._queue = Queue(jobs)
        self._due = np.where(has_node, _FREE, inf)  # when each endpoint is free, by the estimates
        self._idle = int(has_node.sum())
        self._running: list[tuple[float, int, Ints]] = []  # a heap of true ends
        self._submitted = 0
        self._now = 0.0

    def run(self, placer: Placer, run_times: Sequence[float]) -> Iterator[Start]:
        while self._submitted < len(self._jobs) or self._queue.head() is not None:
            self._advance()
            while (job := self._next_to_start()) is not None:
                endpoints = placer(job, self._due == _FREE, self._jobs[job].nodes)
                start = Start(job, self._now, endpoints)
                self._occupy(start, run_times[job])
                yield start

    def _advance(self) -> None:
        """Go to the next time when a job arrives or ends."""
        jobs, running = self._jobs, self._running
        self._now = min(
            jobs[self._submitted].submit if self._submitted < len(jobs) else inf,
            running[0][0] if running else inf,
        )
        while running and running[0][0] <= self._now:
            endpoints = heappop(running)[2]
            self._due[endpoints] = _FREE
            self._idle += len(endpoints)
        while self._submitted < len(jobs) and jobs[self._submitted].submit <= self._now:
            self._queue.add(self._submitted)
            self._submitted += 1

    def _occupy(self, start: Start, run_time: float) -> None:
        """A job that its placement slows past its request runs on, as one in the log may."""
        job = self._jobs[start.job]
        self._queue.remove(start.job)
        if run_time:
            self._due[start.endpoints] = start.time + max(job.estimate, run_time)
            self._idle -= job.nodes
            heappush(self._running, (start.time + run_time, start.job, start.endpoints))

    def _next_to_start(self) -> int | None:
        """The head of the queue or else the first job that can start without delaying it."""
        head, sizes = self._queue.head(), self._queue.sizes(up_to=self._idle)
        if head is None or not sizes:
            return None
        if (needed := self._jobs[head].nodes) <= self._idle:
            return head
        reserved = float(np.partition(self._due, needed - 1)[needed - 1])
        extra = int(np.count_nonzero(self._due <= reserved)) - needed
        window = reserved - self._now
        oldest = (self._queue.first(n, _ANY_LENGTH if n <= extra else window) for n in sizes)
        return min((job for job in oldest if job is not None), default=None)


class Queue:
    """Waiting jobs, as indices into a log, added in ascending order. Backfill never walks it."""

    def __init__(self, jobs: Sequence[LoggedJob]) -> None:
        by_size = defaultdict(list)
        for index, job in enumerate(jobs):
            by_size[job.nodes].append(index)
        self._jobs = jobs
        self._lanes = {size: _Lane(indices) for size, indices in by_size.items()}
        self._sizes: list[int] = []
        self._is_waiting: list[bool] = []
        self._head = 0

    def add(self, job: int) -> None:
        size = self._jobs[job].nodes
        if self._lanes[size].empty:
            insort(self._sizes, size)
        self._lanes[size].set(job, self._jobs[job].estimate)
        self._is_waiting.append(True)

    def remove(self, job: int) -> None:
        size = self._jobs[job].nodes
        self._lanes[size].set(job, inf)
        if self._lanes[size].empty:
            self._sizes.remove(size)
        self._is_waiting[job] = False

    def head(self) -> int | None:
        while self._head < len(self._is_waiting):
            if self._is_waiting[self._head]:
                return self._head
            self._head += 1
        return None

    def sizes(self, up_to: int) -> list[int]:
        """The sizes of which some job waits."""
        return self._sizes[: bisect_right(self._sizes, up_to)]

    def first(self, size: int, within: float) -> int | None:
        """The first waiting job of a size whose estimate is at most `within`."""
        return self._lanes[size].first(within)


class _Lane:
    """The jobs of one size in order of submission, under a tree of their least estimates."""

    def __init__(self, jobs: list[int]) -> None:
        self.jobs = jobs
        self.leaves = 1 << (len(jobs) - 1).bit_length()
        self.least = [inf] * (2 * self.leaves)

    @property
    def empty(self) -> bool:
        return self.least[1] == inf

    def set(self, job: int, estimate: float) -> None:
        least = self.least
        node = self.leaves + bisect_right(self.jobs, job) - 1
        while node and least[node] != estimate:
            least[node] = estimate
            estimate = min(estimate, least[node ^ 1])
            node //= 2

    def first(self, within: float) -> int | None:
        least, node = self.least, 1
        if least[node] > within:
            return None
        while node < self.leaves:
            node = 2 * node + (least[2 * node] > within)
        return self.jobs[node - self.leaves]

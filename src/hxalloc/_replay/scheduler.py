"""First come, first served with EASY backfill.

Jobs start in order of submission. When the first in the queue cannot, it gets a reservation at
the earliest time that the running jobs' estimates allow. A later job may pass it only if it ends
by then, or leaves the reservation intact.
"""

from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from heapq import heappop, heappush
from math import inf
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from hxalloc._arrays import Ints
from hxalloc._replay.log import LoggedJob
from hxalloc._replay.waiting import ANY_LENGTH, Queue

Mask = NDArray[np.bool_]

_FREE = -inf


class Rules(Protocol):
    """Which nodes a job may start on. More free nodes, or more waiting, never hold it back."""

    @property
    def max_wait(self) -> float:
        """Seconds after which a job takes any free nodes."""

    def pick(self, is_free: Mask, size: int, waited: float) -> Ints | None: ...


class FirstFit:
    """Never holds back a job that fits. It only counts nodes, so any free ones will do."""

    max_wait = 0.0

    def pick(self, is_free: Mask, size: int, waited: float) -> Ints | None:
        free = is_free.nonzero()[0]
        return free[:size].copy() if len(free) >= size else None


class Start(NamedTuple):
    job: int
    """An index into the log."""
    time: float
    endpoints: Ints


Placer = Callable[[int, Mask, Ints], Ints]
"""(job, free endpoints, the rules' pick) -> the endpoints that it runs on, in rank order."""
Pace = Callable[[list[Start]], list[float]]
"""The run times of the jobs that start at one instant."""


class _Reservation(NamedTuple):
    job: int
    time: float
    available: Mask
    """The endpoints that will be free by then."""
    endpoints: Ints


def schedule(
    jobs: Sequence[LoggedJob],
    has_node: Mask,
    rules: Rules,
    placer: Placer = lambda job, is_free, picked: picked,
    pace: Pace | None = None,
) -> Iterator[Start]:
    """Every job's start, in order of time. `jobs` are in order of submission, and all fit.

    Without a `pace`, they run for as long as logged.
    """

    def as_logged(starts: list[Start]) -> list[float]:
        return [jobs[start.job].run_time for start in starts]

    return _Scheduler(jobs, has_node, rules).run(placer, pace or as_logged)


class _Scheduler:
    def __init__(self, jobs: Sequence[LoggedJob], has_node: Mask, rules: Rules) -> None:
        self._jobs, self._rules = jobs, rules
        self._queue = Queue(jobs)
        self._due = np.where(has_node, _FREE, inf)  # when each endpoint is free, by the estimates
        self._idle = int(has_node.sum())
        self._running: list[tuple[float, int, Ints]] = []  # a heap of true ends
        self._patient: deque[int] = deque()  # jobs that the rules may still hold back
        self._submitted = 0
        self._now = 0.0

    def run(self, placer: Placer, pace: Pace) -> Iterator[Start]:
        while self._submitted < len(self._jobs) or self._queue.head() is not None:
            self._advance()
            starts = []
            while found := self._start_head() or self._backfill():
                endpoints = placer(found.job, self._due == _FREE, found.endpoints)
                starts.append(Start(found.job, found.time, endpoints))
                self._occupy(starts[-1])
            for start, run_time in zip(starts, pace(starts) if starts else [], strict=True):
                self._set_end(start, run_time)
                yield start

    def _deadline(self, job: int) -> float:
        return self._jobs[job].submit + self._rules.max_wait

    def _advance(self) -> None:
        """Go to the next time when a job arrives, ends or runs out of patience."""
        jobs, running, patient = self._jobs, self._running, self._patient
        while patient and (
            patient[0] not in self._queue or self._deadline(patient[0]) <= self._now
        ):
            patient.popleft()
        self._now = min(
            jobs[self._submitted].submit if self._submitted < len(jobs) else inf,
            running[0][0] if running else inf,
            self._deadline(patient[0]) if patient else inf,
        )
        while running and running[0][0] <= self._now:
            endpoints = heappop(running)[2]
            self._due[endpoints] = _FREE
            self._idle += len(endpoints)
        while self._submitted < len(jobs) and jobs[self._submitted].submit <= self._now:
            self._queue.add(self._submitted)
            patient.append(self._submitted)
            self._submitted += 1

    def _occupy(self, start: Start) -> None:
        job = self._jobs[start.job]
        self._queue.remove(start.job)
        if job.run_time:
            self._due[start.endpoints] = start.time + job.estimate
            self._idle -= job.nodes

    def _set_end(self, start: Start, run_time: float) -> None:
        """A job that its placement slows past its request runs on, as one in the log may."""
        job = self._jobs[start.job]
        if job.run_time:
            self._due[start.endpoints] = start.time + max(job.estimate, run_time)
            heappush(self._running, (start.time + run_time, start.job, start.endpoints))

    def _pick(self, job: int, is_free: Mask, time: float) -> Ints | None:
        # Rounding must not leave a job just short of its deadline at the deadline itself.
        waited = inf if time >= self._deadline(job) else time - self._jobs[job].submit
        return self._rules.pick(is_free, self._jobs[job].nodes, waited)

    def _start_head(self) -> Start | None:
        head = self._queue.head()
        if head is None or self._jobs[head].nodes > self._idle:
            return None
        endpoints = self._pick(head, self._due == _FREE, self._now)
        return None if endpoints is None else Start(head, self._now, endpoints)

    def _reserve(self, job: int) -> _Reservation:
        size = self._jobs[job].nodes
        time = max(float(np.partition(self._due, size - 1)[size - 1]), self._now)
        if time < (deadline := self._deadline(job)):
            # There are enough nodes by then, but the rules may want others.
            times = np.unique(np.append(self._due.clip(time, deadline), deadline)).tolist()
            first = bisect_left(
                times, True, key=lambda at: self._pick(job, self._due <= at, at) is not None
            )
            time = times[first]
        available = self._due <= time
        endpoints = self._pick(job, available, time)
        assert endpoints is not None
        return _Reservation(job, time, available, endpoints)

    def _backfill(self) -> Start | None:
        """The first job in the queue that can start without delaying the head."""
        head, sizes = self._queue.head(), self._queue.sizes(up_to=self._idle)
        if head is None or not sizes:
            return None
        reservation = self._reserve(head)
        window = reservation.time - self._now
        extra = int(np.count_nonzero(reservation.available)) - self._jobs[head].nodes
        # Of the jobs of one size, only the oldest and the oldest short one have a chance.
        short = {self._queue.first(size, window) for size in sizes}
        long = {self._queue.first(size, ANY_LENGTH) for size in sizes if size <= extra}
        is_free = self._due == _FREE
        for job in sorted(job for job in short | long if job is not None and job != head):
            if job in short:
                endpoints = self._pick(job, is_free, self._now)
            else:
                endpoints = self._pick_beside(reservation, job, is_free)
            if endpoints is not None:
                return Start(job, self._now, endpoints)
        return None

    def _pick_beside(self, reservation: _Reservation, job: int, is_free: Mask) -> Ints | None:
        """Nodes that a job may keep past the time of the reservation."""
        endpoints = self._pick(job, is_free, self._now)
        if endpoints is None:
            return None
        left = _without(reservation.available, endpoints)
        if self._pick(reservation.job, left, reservation.time) is not None:
            return endpoints
        return self._pick(job, _without(is_free, reservation.endpoints), self._now)


def _without(mask: Mask, endpoints: Ints) -> Mask:
    rest = mask.copy()
    rest[endpoints] = False
    return rest
